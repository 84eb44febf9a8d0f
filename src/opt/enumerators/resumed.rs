//! Makes the loop that an enumerator resumes look like the `for` that the author would have written.
//!
//! Legality: the same instructions run in the same order, but for an addition that is made again later.

use super::split::{Split, Version};
use super::{Origin, origin};
use crate::analysis::{LoopId, Loops, is_speculatable};
use crate::ir::{Binary, Block, Builder, Function, Module, Op, Value};

const MAX_HEADER_SIZE: usize = 8;

/// A `MoveNext` that looks for its next item has a loop, which each turn of the `foreach` goes on with. If the outer header
/// gets a copy for the way in, the two are one loop.
pub fn merge_resumed_loops(module: &Module, func: &mut Function) -> bool {
    let (loops, mut split) = (Loops::new(func), Split::default());
    let mut merged = Vec::new();
    for inner in loops.ids().filter(|&id| origin(module, func, loops[id].header) == Origin::Step) {
        let Some(outer) = loops.parent(inner).filter(|&outer| resumes(&loops, outer, inner)) else { continue };
        // The edges of a header that is split would be those into another.
        let header = loops[outer].header;
        if merged.iter().any(|&other: &LoopId| {
            loops[other].contains(header) || loops.graph.preds(header).contains(&loops[other].header)
        }) {
            continue;
        }
        merged.push(outer);
        for &from in loops.graph.preds(header) {
            let version = split.versions.len() + usize::from(loops[outer].contains(from));
            let edges = func[from].exit.edges.iter().enumerate().filter(|(_, edge)| edge.to == header);
            split.entries.extend(edges.map(|(position, _)| (from, position, version)));
        }
        let version =
            || Version { of: header, edges: (0..func[header].exit.edges.len()).map(|at| (at, None)).collect() };
        split.versions.extend([version(), version()]);
    }
    if !merged.is_empty() {
        split.apply(module, func);
    }
    !merged.is_empty()
}

/// Whether the outer header does no more than to leave, or to go on with the inner loop where that left off.
fn resumes(loops: &Loops, outer: LoopId, inner: LoopId) -> bool {
    let (func, header) = (loops.func, &loops.func[loops[outer].header]);
    let mut onward = header.exit.edges.iter().filter(|edge| loops[outer].contains(edge.to));
    let (Some(edge), None) = (onward.next(), onward.next()) else { return false };
    edge.to == loops[inner].header
        && loops.entries(inner).count() == 1
        && edge.args.iter().all(|arg| header.params.contains(arg))
        && header.insts.len() <= MAX_HEADER_SIZE
        && header.insts.iter().all(|&inst| is_speculatable(func, inst))
}

/// An enumerator counts before it gives its item, and a filter goes round by a way of its own. The loop passes expect one
/// way round, which counts.
pub fn count_in_latches(module: &Module, func: &mut Function) -> bool {
    let loops = Loops::new(func);
    let untidy = |id: LoopId| {
        let header = loops[id].header;
        let is_step = |next: Value| {
            func[next].op == Op::Binary(Binary::Add)
                && func[header].params.contains(&func[next].args[0])
                && func.bits(func[next].args[1]).is_some()
        };
        let next_of = |&param: &Value| loops.induction(id, param).map(|found| found.next).filter(|&next| is_step(next));
        let steps: Vec<_> = func[header].params.iter().map(next_of).collect();
        let ways_round: Vec<_> =
            loops.graph.preds(header).iter().copied().filter(|&from| loops[id].contains(from)).collect();
        let is_tidy = |&next: &Value| ways_round == [loops.block_of(next).expect("it is in the loop")];
        (!steps.iter().flatten().all(is_tidy)).then(|| (header, loops[id].latches.clone(), steps))
    };
    let resumed = loops.ids().filter(|&id| origin(module, func, loops[id].header) == Origin::Step);
    let found: Vec<_> = resumed.filter_map(untidy).collect();
    found.iter().for_each(|(header, latches, steps)| add_latch(module, func, *header, latches, steps));
    !found.is_empty()
}

fn add_latch(module: &Module, func: &mut Function, header: Block, latches: &[Block], steps: &[Option<Value>]) {
    let (latch, loc) = (func.add_block(), func[header].exit.loc);
    for &from in latches {
        func[from].exit.edges.iter_mut().filter(|edge| edge.to == header).for_each(|edge| edge.to = latch);
    }
    let params = func[header].params.clone();
    let b = &mut Builder::new(module, func, latch, loc);
    let next = |(param, step): (Value, &Option<Value>)| {
        let passed = b.func.add_param(latch, b.ty(param), b.func[param].name.clone());
        step.map_or(passed, |step| {
            let again = b.binary(Binary::Add, param, b.func[step].args[1]);
            b.func.suggest_name(again, b.func[param].name.clone());
            again
        })
    };
    let args: Vec<_> = params.into_iter().zip(steps).map(next).collect();
    b.jump(header, &args);
}
