//! Makes every path through a function come to one block, as a barrier needs, and mends the SSA form afterwards.

use crate::ir::{Block, Builder, Compare, Exit, ExitKind, Function, Graph, Loc, Module, Op, Value};
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// Makes all paths pass `stops` in that order, which must be one in which they can run. A path that did not come to a stop
/// now gives it zeros for its parameters, and goes on from there to where it was going. A stop must be on no cycle and
/// end in a jump, and the function must have one return.
pub fn route_through(module: &Module, func: &mut Function, stops: &[Block]) {
    for (position, &stop) in stops.iter().enumerate() {
        let (later, loc) = (reachable_from(func, &stops[position..]), func[stop].exit.loc);
        let zeros: Vec<_> = func[stop].params.clone().into_iter().map(|param| func.zero(func[param].ty)).collect();
        let mut ways_on = vec![func.add_block()];
        func[ways_on[0]].exit = std::mem::take(&mut func[stop].exit);
        for block in Graph::new(func).order.into_iter().filter(|block| !later.contains(block)) {
            for index in 0..func[block].exit.edges.len() {
                let mut edge = func[block].exit.edges[index].clone();
                let mut way = 0;
                if edge.to != stop && later.contains(&edge.to) {
                    let (on, args) = (func.add_block(), std::mem::replace(&mut edge.args, zeros.clone()));
                    func[on].exit = Exit::jump(std::mem::replace(&mut edge.to, stop), args, loc);
                    way = ways_on.len();
                    ways_on.push(on);
                }
                if edge.to == stop {
                    edge.args.push(func.constant(Op::Const(way as u64), Ty::I32));
                    func[block].exit.edges[index] = edge;
                }
            }
        }
        let way = func.add_param(stop, Ty::I32, Some("way_on".into()));
        let b = &mut Builder::new(module, func, stop, loc);
        for (number, &on) in (0..).zip(&ways_on[..ways_on.len() - 1]) {
            let (is_this, other) = (b.compare_with(Compare::Eq, way, number), b.func.add_block());
            b.exit(ExitKind::Branch, Some(is_this), &[on, other]);
            b.block = other;
        }
        b.jump(ways_on[ways_on.len() - 1], &[]);
    }
    repair_ssa(module, func);
}

fn reachable_from(func: &Function, starts: &[Block]) -> IndexSet<Block> {
    let (mut work, mut seen) = (starts.to_vec(), IndexSet::new());
    while let Some(block) = work.pop() {
        if seen.insert(block) {
            work.extend(func[block].exit.edges.iter().map(|edge| edge.to));
        }
    }
    seen
}

/// Passes each value that no longer dominates a use through a slot, which cleaning up promotes. On a path that does not
/// define it, the value is zero. Values of blocks that cannot be reached are left alone.
pub fn repair_ssa(module: &Module, func: &mut Function) {
    func.apply_replacements();
    let (graph, defining_blocks) = (Graph::new(func), func.defining_blocks());
    let reached: IndexSet<_> = graph.order.iter().copied().collect();
    let mut slots = IndexMap::<Value, Value>::new();
    for &block in &graph.order {
        let is_lost = |value: &Value| {
            defining_blocks[value.index()].is_some_and(|home| reached.contains(&home) && !graph.dominates(home, block))
        };
        let lost: IndexSet<_> = super::outline::operands_in(func, &[block]).filter(is_lost).collect();
        let (old_insts, mut loads) = (func[block].insts.clone(), IndexMap::new());
        Builder::insert(module, func, block, 0, Loc::NONE, |b| {
            for value in lost {
                let slot = *slots.entry(value).or_insert_with(|| b.slot(b.ty(value)));
                b.func[slot].name = b.func[value].name.clone();
                loads.insert(value, b.load(slot));
            }
        });
        let mend = |operand: &mut Value| *operand = loads.get(operand).copied().unwrap_or(*operand);
        old_insts.into_iter().for_each(|inst| func[inst].args.iter_mut().for_each(mend));
        func[block].exit.operands_mut().for_each(mend);
    }
    for (value, slot) in slots {
        let home = defining_blocks[value.index()].expect("a lost value has a block");
        let end = func[home].insts.len();
        Builder::insert(module, func, home, end, Loc::NONE, |b| b.store(slot, value));
    }
}
