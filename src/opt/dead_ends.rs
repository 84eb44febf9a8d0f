//! A `throw` in a loop's body is a way out of the loop, which keeps it from being spread. Since control never gets past
//! the `throw`, it can as well be followed by the next iteration.

use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Block, Builder, Edge, ExitKind, Function, Module, Op, Value};

/// The blocks at which an iteration's paths end, if the loop has no other way out than those and its test.
pub fn dead_ends(loops: &Loops, id: LoopId) -> Option<Vec<Block>> {
    let (func, graph, header) = (loops.func, &loops.graph, loops[id].header);
    let first = func[header].exit.edges.iter().find(|edge| loops[id].contains(edge.to))?.to;
    let body: Vec<_> = graph.order.iter().copied().filter(|&block| graph.dominates(first, block)).collect();
    let stays = |edge: &Edge| edge.to == header || graph.dominates(first, edge.to);
    let is_closed =
        |&block: &Block| func[block].exit.kind != ExitKind::Return && func[block].exit.edges.iter().all(stays);
    let is_dead_end = |block: &Block| func[*block].exit.kind == ExitKind::Unreachable;
    (first != header && body.iter().all(is_closed)).then(|| body.into_iter().filter(is_dead_end).collect())
}

/// For a loop whose variables all go up by 1. Simplifying undoes it.
pub fn absorb_dead_ends(module: &Module, func: &mut Function, header: Block) -> Option<()> {
    let source = func.clone();
    let loops = Loops::new(&source);
    let id = loops.ids().find(|&id| loops[id].header == header)?;
    let ends = dead_ends(&loops, id).filter(|ends| !ends.is_empty())?;
    let params = &source[header].params;
    let goes_up = |(&next, &param): (&Value, &Value)| {
        let data = &source[next];
        data.op == Op::Binary(Binary::Add) && data.args[0] == param && source.bits(data.args[1]) == Some(1)
    };
    let edges = loops[id].latches.iter().flat_map(|&latch| &source[latch].exit.edges);
    edges.filter(|edge| edge.to == header).all(|edge| edge.args.iter().zip(params).all(goes_up)).then_some(())?;
    let latch = func.add_block();
    for &block in &loops[id].latches {
        let back_edges = func[block].exit.edges.iter_mut().filter(|edge| edge.to == header);
        back_edges.for_each(|edge| *edge = Edge { to: latch, args: Vec::new() });
    }
    let b = &mut Builder::new(module, func, latch, loops.loc(id));
    let next: Vec<_> = params.iter().map(|&param| b.binary_with(Binary::Add, param, 1)).collect();
    b.jump(header, &next);
    for end in ends {
        b.block = end;
        b.jump(latch, &[]);
    }
    Some(())
}
