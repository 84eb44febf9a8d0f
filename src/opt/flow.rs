//! Takes the needless blocks out of the control-flow graph.

use super::simplify::incoming;
use crate::ir::{Block, Edge, ExitKind, Function, Op, Value, eval, reverse_postorder};

/// Drops unreachable blocks, and numbers the rest in reverse postorder: an edge goes back if it does not go up.
pub fn renumber(func: &mut Function) {
    let order = reverse_postorder(func);
    let mut numbers = vec![Block::ENTRY; func.blocks.len()];
    order.iter().zip(0..).for_each(|(block, number)| numbers[block.index()] = Block(number));
    func.blocks = order.iter().map(|&block| std::mem::take(&mut func[block])).collect();
    for edge in func.blocks.iter_mut().flat_map(|block| &mut block.exit.edges) {
        edge.to = numbers[edge.to.index()];
    }
}

/// The blocks must be numbered by [`renumber`].
pub fn shorten(func: &mut Function) -> bool {
    let merged = merge(func);
    renumber(func);
    thread(func) || merged
}

/// Appends a block to its only predecessor, if that only goes to it.
fn merge(func: &mut Function) -> bool {
    let incoming = incoming(func);
    let mut changed = false;
    for block in func.block_ids() {
        while let (ExitKind::Jump, [edge]) = (&func[block].exit.kind, &func[block].exit.edges[..])
            && edge.to != block
            && incoming[edge.to.index()].len() == 1
        {
            let edge = edge.clone();
            let next = std::mem::take(&mut func[edge.to]);
            next.params.into_iter().zip(edge.args).for_each(|(param, arg)| func.replace(param, arg));
            func[block].insts.extend(next.insts);
            func[block].exit = next.exit;
            changed = true;
        }
    }
    func.apply_replacements();
    changed
}

/// Sends an edge past a block that only passes it on, or only tests a value that this edge makes constant. That is how
/// Debug builds spell `&&`, and how a `finally` picks where to go on.
fn thread(func: &mut Function) -> bool {
    let (uses, incoming) = (func.use_counts(), incoming(func));
    let is_passage: Vec<bool> = func
        .block_ids()
        .map(|block| {
            let data = &func[block];
            let is_loop_head = incoming[block.index()].iter().any(|&(from, _)| from >= block);
            let tests_only = match data.insts[..] {
                [] => true,
                [test] => {
                    matches!(func[test].op, Op::Compare(_)) && data.exit.value == Some(test) && uses[test.index()] == 1
                }
                _ => false,
            };
            let local_uses = |param: Value| {
                data.exit
                    .operands()
                    .chain(data.insts.iter().flat_map(|&inst| func[inst].args.clone()))
                    .filter(|&used| used == param)
                    .count()
            };
            !is_loop_head
                && tests_only
                && !data.exit.edges.is_empty()
                && data.params.iter().all(|&param| uses[param.index()] as usize == local_uses(param))
        })
        .collect();
    let mut changed = false;
    // Backwards, so that the edges of a passage have been sent on before it is passed.
    // An unrolled loop keeps a plain way out, and so prints as a `for`.
    let may_change = |&block: &Block| func[block].loop_kind != crate::ir::LoopKind::Unrolled;
    for block in func.block_ids().filter(may_change).collect::<Vec<_>>().into_iter().rev() {
        for position in 0..func[block].exit.edges.len() {
            let edge = &func[block].exit.edges[position];
            if let Some(onward) = is_passage[edge.to.index()].then(|| pass_through(func, edge)).flatten() {
                func[block].exit.edges[position] = onward;
                changed = true;
            }
        }
    }
    changed
}

fn pass_through(func: &Function, edge: &Edge) -> Option<Edge> {
    let block = &func[edge.to];
    let bound = |value: Value| {
        block.params.iter().position(|&param| param == value).map_or(value, |position| edge.args[position])
    };
    let bits = match (block.exit.value, &block.insts[..]) {
        (None, _) => 0,
        (Some(value), []) => func.bits(bound(value))?,
        (Some(test), _) => {
            let operands: Option<Vec<_>> =
                func[test].args.iter().map(|&arg| Some((func[arg].ty, func.bits(bound(arg))?))).collect();
            eval::evaluate(&func[test].op, func[test].ty, &operands?)?
        }
    };
    let onward = block.exit.edge_for(bits);
    Some(Edge { to: onward.to, args: onward.args.iter().map(|&arg| bound(arg)).collect() })
}
