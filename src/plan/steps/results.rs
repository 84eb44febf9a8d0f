//! Lets a slot in which a reduction leaves its result be that value's cell, so that no launch has to copy it.
//!
//! Legality: the slot is stored before it is loaded, and not after. In a loop that must hold for each turn, which gets new
//! memory in the slot's place.

use super::FixedLoads;
use crate::analysis::{Loops, Users};
use crate::ir::{Access, Block, Builder, ExitKind, Function, Graph, Loc, Module, Op, Value};
use crate::types::Ty;
use rustc_hash::FxHashSet;

/// The address from which a value is loaded, if that may be passed on in its place.
pub fn cell_of(module: &Module, func: &mut Function, fixed: &FixedLoads, value: Value) -> Option<Value> {
    let is_load = func[value].op == Op::Load(Access::Plain) && fixed.contains(func, value);
    let slot = is_load.then(|| func[value].args[0]).filter(|&slot| func[slot].op == Op::Slot(1))?;
    let (loops, users) = (Loops::new(func), Users::new(module, func));
    let uses: Vec<_> = users.of(slot).collect::<Option<_>>()?;
    let (writers, loads): (Vec<(Value, usize)>, Vec<_>) =
        uses.iter().partition(|&&(user, at)| always_stores(module, func, user, at));
    loads.iter().all(|&(user, _)| func[user].op == Op::Load(Access::Plain)).then_some(())?;
    let blocks: Vec<_> = uses.iter().filter_map(|&(user, _)| loops.block_of(user)).collect();
    let mut above = std::iter::successors(blocks.first().copied(), |&block| loops.graph.parent(block));
    let start = above.find(|&start| blocks.iter().all(|&block| loops.graph.dominates(start, block)))?;
    let [writers, loads] = [writers, loads].map(|uses| uses.into_iter().map(|(user, _)| user).collect::<Vec<_>>());
    let after_load =
        loops.block_of(value).zip(func[loops.block_of(value)?].insts.iter().position(|&inst| inst == value))?;
    if reaches(func, (start, 0), &loads, &writers, start) || reaches(func, after_load, &writers, &[], start) {
        return None;
    } else if !loops.graph.is_on_cycle(start) {
        return Some(slot);
    }
    drop(users);
    let (ty, name) = (func[slot].ty, func[slot].name.clone());
    let cell = Builder::insert(module, func, start, 0, Loc::NONE, |b| {
        let operands = [b.constant(Ty::I64, 1), b.bool(true)];
        b.ins(Op::Allocate, &operands, ty)
    });
    func[cell].name = name;
    uses.into_iter().for_each(|(user, at)| func[user].args[at] = cell);
    Some(cell)
}

/// Whether a path from a position in a block comes to one of `wanted`, before it meets one of `stops` or enters `end`.
fn reaches(func: &Function, from: (Block, usize), wanted: &[Value], stops: &[Value], end: Block) -> bool {
    let (mut work, mut seen) = (vec![from], FxHashSet::from_iter([end]));
    while let Some((block, position)) = work.pop() {
        match func[block].insts[position..].iter().find(|inst| wanted.contains(inst) || stops.contains(inst)) {
            Some(first) if wanted.contains(first) => return true,
            Some(_) => {}
            None => {
                work.extend(func[block].exit.edges.iter().filter(|edge| seen.insert(edge.to)).map(|edge| (edge.to, 0)))
            }
        }
    }
    false
}

/// Whether an operand of an instruction is an address that it stores to on every path, and does nothing else with.
pub fn always_stores(module: &Module, func: &Function, inst: Value, position: usize) -> bool {
    let Op::Parallel(nest) = &func[inst].op else { return false };
    let body = module.function(nest.body);
    let (graph, param) = (Graph::new(&body), body.params()[position - nest.dims.len()]);
    let stores = |inst: &Value| body[*inst].op == Op::Store(Access::Plain) && body[*inst].args[0] == param;
    let is_on_all_paths = |block: Block| {
        graph.order.iter().all(|&end| body[end].exit.kind != ExitKind::Return || graph.dominates(block, end))
    };
    nest.has_one_point(func, inst)
        && func[inst].args.iter().filter(|&&arg| arg == func[inst].args[position]).count() == 1
        && body.operands().filter(|&value| value == param).count() == 1
        && graph.order.iter().any(|&block| body[block].insts.iter().any(stores) && is_on_all_paths(block))
}
