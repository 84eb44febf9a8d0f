//! Makes the indices of an innermost loop signed and 64 bits wide, so that nvcc and g++ can step pointers and vectorise.
//!
//! An `int` index may wrap, so `b[k * cols + j]` has to be computed afresh in each iteration. But an index that is used
//! is from 0 to 2^31, or the program has gone wrong. So if an access runs in every iteration, and its index grows by the
//! same each time in wrapping arithmetic, it grows by just that in exact arithmetic too.

use super::{Recomputer, add_preheaders, simplify};
use crate::analysis::{Affine, LoopId, Loops, Poly, array_behind, is_computable};
use crate::ir::{Binary, Builder, Function, Loc, LoopKind, Module, Op, Target, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;

/// Each takes two registers.
const MAX_POSITIONS: usize = 8;
const MAX_LOOP_SIZE: usize = 600;

/// A running index, and the addresses whose index is that plus a constant.
struct Position {
    /// The first index of the kind, and its first value.
    index: Value,
    start: Poly,
    slope: Poly,
    array: Value,
    addresses: Vec<(Value, i32)>,
}

pub fn widen_indices(module: &Module, func: &mut Function) {
    if !crate::ir::has_cycle(func) {
        return;
    }
    let mut source = func.clone();
    add_preheaders(&mut source);
    let loops = Loops::new(&source);
    let found = loops.ids().filter(|&id| loops.is_innermost(id)).map(|id| (id, positions(module, &loops, id)));
    let found: Vec<_> = found.filter(|(_, positions)| !positions.is_empty()).collect();
    if found.is_empty() {
        return;
    }
    *func = source.clone();
    for (id, positions) in found {
        add_positions(module, func, &loops, id, &positions[..positions.len().min(MAX_POSITIONS)]);
    }
    simplify(module, func);
}

fn positions(module: &Module, loops: &Loops, id: LoopId) -> Vec<Position> {
    let (func, insts, affine) = (loops.func, loops.insts(id), Affine::in_loop(loops, id));
    let mut positions = Vec::<Position>::new();
    // On the GPU, a thread's share of the whole loop is seldom more than one iteration.
    let is_narrow = loops.counter(id).is_some_and(|counter| func[counter.bound].ty.bits() == 32);
    if loops.kind(id) == LoopKind::Share && module.options.target == Target::Gpu && !is_narrow {
        return positions;
    }
    let is_given = |value| {
        !loops.is_inside(value, id) || loops.headed_by(value).is_some_and(|id| loops.induction(id, value).is_some())
    };
    // A check keeps the loop from being unrolled, and needs the narrow index anyway.
    if insts.len() > MAX_LOOP_SIZE || insts.iter().any(|&inst| matches!(func[inst].op, Op::Fault(_))) {
        return positions;
    }
    let is_access =
        |&&inst: &&Value| matches!(func[inst].op, Op::Load(_) | Op::Store(_)) && loops.always_runs(inst, id);
    for &access in insts.iter().filter(is_access) {
        let mut address = func[access].args[0];
        while let Op::FieldAddress(_) = func[address].op {
            address = func[address].args[0];
        }
        let (Op::Index, &[base, index]) = (&func[address].op, &func[address].args[..]) else { continue };
        let Some((array, (start, slope))) = array_behind(module, func, base).zip(affine.line(index, id)) else {
            continue;
        };
        let is_rank_one = module.types.as_array(func[array].ty).is_some_and(|(_, rank)| rank == 1);
        if func[index].ty != Ty::I32
            || !is_rank_one
            || slope.is_zero()
            || is_plain(loops, index)
            || !is_computable(func, index, is_given)
        {
            continue;
        }
        let offset = |known: &Position| start.minus(&known.start).as_constant().filter(|_| known.slope == slope);
        match positions.iter_mut().find_map(|known| Some((offset(known)?, known))) {
            Some((offset, known)) => known.addresses.push((address, offset)),
            None => positions.push(Position { index, start, slope, array, addresses: vec![(address, 0)] }),
        }
    }
    positions
}

/// Whether an index is a loop's own counter, or a sum that is known not to wrap.
fn is_plain(loops: &Loops, index: Value) -> bool {
    let data = &loops.func[index];
    let is_counter = |id| loops.tested_counter(id).is_some_and(|counter| counter.induction.param == index);
    data.op == Op::Binary(Binary::AddExact) && is_plain(loops, data.args[0])
        || loops.headed_by(index).is_some_and(is_counter)
}

fn add_positions(module: &Module, func: &mut Function, loops: &Loops, id: LoopId, positions: &[Position]) {
    let (source, header) = (loops.func, loops[id].header);
    let preheader = loops.preheader(id).expect("preheaders were added");
    let mut at_start = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    source[header]
        .params
        .iter()
        .zip(&source[preheader].exit.edges[0].args)
        .for_each(|(&param, &start)| at_start.bind(param, start));
    let mut steps = FxHashMap::default();
    for (number, position) in positions.iter().enumerate() {
        let b = &mut Builder::new(module, func, preheader, loops.loc(id));
        let start = at_start.value(b, position.index);
        let start = b.convert(start, Ty::I64);
        let step = *steps.entry(&position.slope).or_insert_with(|| {
            let step = at_start.poly(b, &position.slope);
            let step = b.convert(step, Ty::I64);
            b.named("step", step)
        });
        // Before the loop's own parameters, so that its counter is stepped last and it still prints as a `for`.
        let running = b.func.add(Op::Param, &[], Ty::I64, Loc::NONE);
        b.named(
            &source[position.array].name.as_ref().map_or("position".into(), |array| format!("in_{array}")),
            running,
        );
        b.func[header].params.insert(number, running);
        b.func[preheader].exit.edges[0].args.insert(number, start);
        for &latch in &loops[id].latches {
            b.block = latch;
            let next = b.binary(Binary::AddExact, running, step);
            b.func[latch]
                .exit
                .edges
                .iter_mut()
                .filter(|edge| edge.to == header)
                .for_each(|edge| edge.args.insert(number, next));
        }
        for &(address, offset) in &position.addresses {
            let block = loops.block_of(address).expect("an address is computed in a block");
            let at = func[block].insts.iter().position(|&inst| inst == address).expect("it is in its block");
            func[address].args[1] = Builder::insert(module, func, block, at, source[address].loc, |b| {
                b.binary_with(Binary::AddExact, running, i64::from(offset) as u64)
            });
        }
    }
}
