//! Makes the indices of an innermost loop signed and 64 bits wide, so that nvcc and g++ can step pointers and vectorise.
//!
//! An `int` index may wrap, so `b[k * cols + j]` has to be computed afresh in each iteration. But an index that is used
//! is from 0 to 2^31, or the program has gone wrong. So if an access runs in every iteration, and its index grows by the
//! same each time in wrapping arithmetic, it grows by just that in exact arithmetic too.

use super::{Recomputer, add_preheaders, simplify};
use crate::analysis::{Affine, LoopId, Loops, Poly, array_behind, is_computable};
use crate::ir::{Access, Binary, Builder, Function, Loc, LoopKind, Module, Name, Op, Target, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;

/// Each takes two registers.
const MAX_POSITIONS: usize = 8;
const MAX_LOOP_SIZE: usize = 600;

/// A running index, and the addresses whose index is that plus a constant.
struct Position {
    /// The first index of the kind.
    index: Value,
    /// Its start and slope; for a `T[,]`, those of each subscript and length.
    lines: Vec<(Poly, Poly)>,
    /// Of the array, if all the addresses are in one.
    name: Option<Name>,
    addresses: Vec<(Value, i32)>,
}

impl Position {
    fn offset_to(&self, lines: &[(Poly, Poly)]) -> Option<i32> {
        let (((own_start, own_slope), own_rest), ((start, slope), rest)) =
            self.lines.split_last().zip(lines.split_last())?;
        start.minus(own_start).as_constant().filter(|_| slope == own_slope && rest == own_rest)
    }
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
    let is_gpu_share = loops.kind(id) == LoopKind::Share && module.options.target == Target::Gpu;
    if is_gpu_share && !is_narrow {
        return positions;
    }
    let is_given = |value| {
        !loops.is_inside(value, id) || loops.headed_by(value).is_some_and(|id| loops.induction(id, value).is_some())
    };
    // A check keeps the loop from being unrolled, and needs the narrow index anyway.
    if insts.len() > MAX_LOOP_SIZE || insts.iter().any(|&inst| matches!(func[inst].op, Op::Fault(_))) {
        return positions;
    }
    // A speculative load may have any index.
    let is_access = |&&inst: &&Value| {
        matches!(func[inst].op, Op::Load(access) | Op::Store(access) if access != Access::Speculative)
            && loops.always_runs(inst, id)
    };
    for &access in insts.iter().filter(is_access) {
        let mut address = func[access].args[0];
        while let Op::FieldAddress(_) = func[address].op {
            address = func[address].args[0];
        }
        let (Op::Index, &[base, index]) = (&func[address].op, &func[address].args[..]) else { continue };
        let Some(array) = array_behind(module, func, base) else { continue };
        let is_rank_one = module.types.as_array(func[array].ty).is_some_and(|(_, rank)| rank == 1);
        let parts = match func[index].op {
            Op::Subscripts => &func[index].args[..],
            _ if is_rank_one && !is_plain(loops, index) => std::slice::from_ref(&index),
            _ => continue,
        };
        let line = |&part: &Value| affine.line(part, id).filter(|_| func[part].ty == Ty::I32);
        let Some(lines) = parts.iter().map(line).collect::<Option<Vec<_>>>() else { continue };
        let has_fixed_lengths = lines.iter().skip(1).step_by(2).all(|(_, slope)| slope.is_zero());
        if lines.iter().all(|(_, slope)| slope.is_zero()) || !has_fixed_lengths || !is_computable(func, index, is_given)
        {
            continue;
        }
        match positions.iter_mut().find_map(|known| Some((known.offset_to(&lines)?, known))) {
            Some((offset, known)) => {
                known.name.take_if(|name| Some(&*name) != func[array].name.as_ref());
                known.addresses.push((address, offset));
            }
            None => {
                positions.push(Position { index, lines, name: func[array].name.clone(), addresses: vec![(address, 0)] })
            }
        }
    }
    // A thread's few rows repay the registers only if neighbours can then be reached by a constant offset.
    let has_neighbours = positions.iter().flat_map(|position| &position.addresses).any(|&(_, offset)| offset != 0);
    if is_gpu_share && !has_neighbours { Vec::new() } else { positions }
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
    let (mut steps, mut widened) = (FxHashMap::default(), FxHashMap::default());
    for (number, position) in positions.iter().enumerate() {
        let b = &mut Builder::new(module, func, preheader, loops.loc(id));
        let start = at_start.value(b, position.index);
        let start = b.convert(start, Ty::I64);
        let step = match &position.lines[..] {
            [(_, slope)] => *steps.entry(slope).or_insert_with(|| at_start.poly(b, slope)),
            [(_, first), rest @ ..] => {
                let mut wide = |b: &mut Builder, poly| {
                    let value = at_start.poly(b, poly);
                    b.convert(value, Ty::I64)
                };
                rest.chunks(2).fold(wide(b, first), |rows, pair| {
                    let (length, columns) = (wide(b, &pair[0].0), wide(b, &pair[1].1));
                    let skipped = b.binary(Binary::Mul, rows, length);
                    b.binary(Binary::Add, skipped, columns)
                })
            }
            [] => unreachable!("an index has a line"),
        };
        let step = *widened.entry(step).or_insert_with(|| b.convert(step, Ty::I64));
        b.named("step", step);
        // Before the loop's own parameters, so that its counter is stepped last and it still prints as a `for`.
        let running = b.func.add(Op::Param, &[], Ty::I64, Loc::NONE);
        b.named(&position.name.as_ref().map_or("at".into(), |array| format!("in_{array}")), running);
        b.func[header].params.insert(number, running);
        b.func[preheader].exit.edges[0].args.insert(number, start);
        for &latch in &loops[id].latches {
            let steps_counter = func[latch]
                .insts
                .last()
                .zip(loops.tested_counter(id))
                .is_some_and(|(&last, counter)| last == counter.induction.next);
            let at = func[latch].insts.len() - usize::from(steps_counter);
            let next =
                Builder::insert(module, func, latch, at, loops.loc(id), |b| b.binary(Binary::AddExact, running, step));
            func[next].name = func[running].name.clone();
            func[latch]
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
