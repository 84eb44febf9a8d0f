//! Spreads a float sum over several partial sums, so that a C++ compiler can keep them in the CPU's vectors.
//!
//! Legality: the float mode lets sums be reassociated, and the loop does nothing with the sum but add to it. The
//! iterations still run in the author's order, so what else they do cannot tell. Iteration `k` adds to partial sum
//! `k % 16` on every machine, and the loop as written takes the iterations that are left over.

use super::groups::{self, copy_iteration, repeat};
use super::{add_preheaders, hoist_from_headers, simplify};
use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Block, Builder, Builtin, Compare, Effects, Function, Loc, LoopKind, MathFn};
use crate::ir::{Module, Op, Value, eval};
use rustc_hash::{FxHashMap, FxHashSet};

/// Enough to fill several vectors, which hides the latency of an addition.
const PARTS: u32 = 16;
/// A shorter loop would gain less than it costs to add up the parts.
const MIN_TRIPS: u32 = 2 * PARTS;
const MAX_LOOP_SIZE: usize = 400;

/// Gives the loops that changed.
pub fn split_sums(module: &Module, func: &mut Function) -> Vec<Loc> {
    let mut source = func.clone();
    add_preheaders(&mut source);
    hoist_from_headers(&mut source, |loops, id| {
        Some(
            !loops
                .insts(id)
                .iter()
                .any(|&inst| module.effects(&loops.func[inst].op).any(Effects::WRITES | Effects::SYNCS)),
        )
    });
    let loops = Loops::new(&source);
    let sums_in = |id| (0..source[loops[id].header].params.len()).filter(|&at| is_sum(&loops, id, at)).collect();
    let found = loops.ids().filter(|&id| can_gain(module, &loops, id)).map(|id| (id, sums_in(id)));
    let chosen: Vec<(LoopId, Vec<usize>)> = found.filter(|(_, sums): &(_, Vec<_>)| !sums.is_empty()).collect();
    if !chosen.is_empty() {
        *func = source.clone();
        chosen.iter().for_each(|(id, sums)| split(module, func, &loops, *id, sums));
        simplify(module, func);
        // Or each loop would start the next one from its own test, and not read as a `for`.
        add_preheaders(func);
    }
    chosen.iter().map(|&(id, _)| loops.loc(id)).collect()
}

fn can_gain(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let (func, insts) = (loops.func, loops.insts(id));
    let is_refused = |&inst: &Value| module.effects(&func[inst].op).any(Effects::FAULTS | Effects::SYNCS);
    let is_long = loops.counter(id).is_some_and(|counter| {
        counter.always_ends(func) && counter.trips(func).is_none_or(|trips| trips >= MIN_TRIPS.into())
    });
    let is_simple = loops.is_innermost(id) && loops.has_one_exit(id) && insts.len() <= MAX_LOOP_SIZE;
    is_long && is_simple && !insts.iter().any(is_refused)
}

/// Whether the header's parameter at a position is a float that the iterations only add to, or subtract from.
fn is_sum(loops: &Loops, id: LoopId, position: usize) -> bool {
    let (func, header, blocks) = (loops.func, loops[id].header, loops.blocks(id));
    let sum = func[header].params[position];
    let edges_to = |to: Block| blocks.iter().flat_map(|&from| &func[from].exit.edges).filter(move |edge| edge.to == to);
    // The values that are the sum so far.
    let mut totals = FxHashSet::from_iter([sum]);
    for &block in &blocks {
        for (at, &param) in func[block].params.iter().enumerate().filter(|_| block != header) {
            match edges_to(block).filter(|edge| totals.contains(&edge.args[at])).count() {
                0 => {}
                count if count == edges_to(block).count() => _ = totals.insert(param),
                _ => return false,
            }
        }
        for &inst in &func[block].insts {
            let uses: Vec<_> = func[inst].args.iter().map(|arg| totals.contains(arg)).collect();
            match (&func[inst].op, &uses[..]) {
                _ if !uses.contains(&true) => continue,
                (Op::Binary(Binary::Add), [true, false] | [false, true]) => {}
                (Op::Binary(Binary::Sub), [true, false]) | (Op::Select, [false, true, true]) => {}
                (op, [false, false, true]) if op.builtin() == Some(Builtin::Math(MathFn::Fma)) => {}
                _ => return false,
            }
            totals.insert(inst);
        }
    }
    let hands_on = |args: &[Value]| args.iter().enumerate().all(|(at, arg)| totals.contains(arg) == (at == position));
    func[sum].ty.is_float() && edges_to(header).all(|edge| hands_on(&edge.args))
}

/// Puts a loop over whole groups of iterations before the loop. `sums` are positions among the header's parameters.
fn split(module: &Module, func: &mut Function, loops: &Loops, id: LoopId, sums: &[usize]) {
    let (source, header) = (loops.func, loops[id].header);
    let (_, mut b, trips) = groups::before(module, func, loops, id);
    let is_long = b.compare_with(Compare::Ge, trips, MIN_TRIPS.into());
    groups::run_first(&mut b, loops, id, is_long, |b, initial| {
        let groups = b.binary_with(Binary::Div, trips, PARTS.into());
        b.named("groups", groups);
        let parts: Vec<_> = sums.iter().map(|&at| new_parts(b, source[header].params[at])).collect();
        let (count, like) = (b.int(PARTS as i32), &source[header].params);
        let mut state = repeat(b, (LoopKind::Generated, "group"), groups, initial, like, |b, _, state| {
            repeat(b, (LoopKind::Generated, "part"), count, state, like, |b, part, state| {
                let cells: Vec<_> = parts.iter().map(|&parts| b.index(parts, part)).collect();
                let mut args = state.to_vec();
                sums.iter().zip(&cells).for_each(|(&at, &cell)| args[at] = b.load(cell));
                let mut next = copy_iteration(b, loops, id, &args, &FxHashMap::default());
                for (&at, &cell) in sums.iter().zip(&cells) {
                    b.store(cell, next[at]);
                    next[at] = state[at];
                }
                next
            })
        });
        for (&at, &parts) in sums.iter().zip(&parts) {
            let add = |b: &mut Builder, part, total: &[Value]| {
                let cell = b.index(parts, part);
                let term = b.load(cell);
                vec![b.binary(Binary::Add, total[0], term)]
            };
            state[at] = repeat(b, (LoopKind::Generated, "part"), count, &initial[at..=at], &like[at..=at], add)[0];
        }
        state
    });
}

/// They start at -0, which is the one number that adds nothing to every other.
fn new_parts(b: &mut Builder, sum: Value) -> Value {
    let ty = b.ty(sum);
    let parts = b.ins(Op::Slot(PARTS), &[], b.types().pointer(ty));
    let (range, nothing) = ([0, PARTS as i32, 1].map(|bound| b.int(bound)), b.constant(ty, eval::from_float(ty, -0.0)));
    b.counted_loop(LoopKind::Generated, range, |b, part| {
        let cell = b.index(parts, part);
        b.store(cell, nothing)
    });
    b.named(&format!("{}_parts", b.func[sum].name.as_deref().unwrap_or("sum")), parts)
}
