//! Gives arena memory back at the end of each turn of a loop, or of a call, if nothing made there can still be reached.
//! What a loop hands to its next turn is left to [`survivors`].

use super::containment::Region;
use super::survivors::{self, Made};
use crate::analysis::{Users, reachable};
use crate::ir::{
    Access, AtomicOp, Binary, Block, Builder, Builtin, Effects, ExitKind, FuncId, Function, Graph, Loop, Module, Op,
    Role, Value,
};
use crate::types::Ty;

/// Where a function stands in a thread's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Callee,
    /// It is all that a thread does, or one iteration of a forked loop.
    Whole {
        may_wait_for_others: bool,
    },
}

/// Whether a thread that runs this may wait for another, which could then be waiting for its memory.
pub fn may_wait_for_others(module: &Module, id: FuncId) -> bool {
    // A loop that only tries an atomic again ends whatever the others do, but is not told apart from a lock.
    let may_spin = |id: FuncId| {
        let (func, is_atomic) = (module.function(id), |op: &Op| op.builtin() == Some(Builtin::Atomic(AtomicOp::Other)));
        func.operands().any(|value| func[value].op == Op::Load(Access::Volatile) || is_atomic(&func[value].op))
    };
    let waits = Effects::SYNCS | Effects::LOCKS | Effects::FOREIGN | Effects::LOOPS_IN_PARALLEL;
    module.function(id).has(|op| !merges_blocks(op) && module.effects(op).any(waits))
        || reachable(module, &[id]).into_iter().any(may_spin)
}

/// A thread has given back its memory by then.
fn merges_blocks(op: &Op) -> bool {
    op.builtin() == Some(Builtin::MergeBlocks)
}

/// Lets an iteration that keeps a result still free its other allocations, by taking the result from elsewhere in the
/// arena. Says whether it has.
fn set_results_aside(module: &Module, func: &mut Function) -> bool {
    let all: Vec<_> = func.block_ids().collect();
    if Region::new(module, func, &all, None).is_contained() {
        return false;
    }
    let (users, mut loops) = (Users::new(module, func), Graph::new(func).loops());
    loops.retain(|found| Region::new(module, func, &found.blocks, Some(found)).is_contained());
    let blocks = all.iter().filter(|&&block| !loops.iter().any(|found| found.contains(block)));
    let is_kept = |&inst: &Value| func[inst].op == Op::Allocate && users.trace(inst).usage.captures;
    let results: Vec<_> = blocks.flat_map(|&block| &func[block].insts).copied().filter(is_kept).collect();
    let mut changed = func.clone();
    Builder::rewrite(module, &mut changed, |b, inst| {
        results.contains(&inst).then(|| {
            let bytes = b.binary_with(Binary::Mul, b.func[inst].args[0], b.types().size(b.pointee(inst)).into());
            let effects = Effects::ALLOCATES | Effects::CONTEXT | Effects::FAULTS;
            let args = [bytes, b.bool(true)];
            let memory = b.native("hyb::allocate_lasting", effects, &args, b.types().pointer(Ty::VOID));
            b.convert(memory, b.ty(inst))
        })
    });
    let has_others = changed.has(|op| module.effects(op).any(Effects::ALLOCATES) && op.builtin().is_none());
    let gains = has_others && Region::new(module, &changed, &all, None).is_contained();
    if gains {
        *func = changed;
    }
    gains
}

pub fn release_early(module: &Module, func: &mut Function, scope: Scope) {
    let allocates = |func: &Function, blocks: &[Block]| {
        blocks
            .iter()
            .flat_map(|&block| &func[block].insts)
            .any(|&inst| module.effects(&func[inst].op).any(Effects::ALLOCATES))
    };
    let all: Vec<_> = func.block_ids().collect();
    if !allocates(func, &all) {
        return;
    }
    let keeps_results = scope != Scope::Callee && func.nests().next().is_none() && set_results_aside(module, func);
    let graph = Graph::new(func);
    let releasable = |found: Loop| {
        let mut region = Region::new(module, func, &found.blocks, Some(&found));
        if !region.is_contained() {
            return None;
        }
        let mut carried = func[found.header].params.clone();
        carried.retain(|&param| region.age(param).fresh);
        // What another thread makes stays where it is, and could lead to what we move.
        let others_allocate = found.blocks.iter().flat_map(|&block| &func[block].insts).any(|&inst| {
            matches!(func[inst].op, Op::Parallel(ref nest) if module.summary(nest.body).is_none_or(|summary| summary.params.iter().any(|usage| usage.links)))
        });
        let made = Made::find(module, func, &found.blocks);
        let can_move = !others_allocate && made.can_move(module.types, carried.iter().map(|&param| func[param].ty));
        (carried.is_empty() || can_move).then_some((found, carried, made))
    };
    let loops: Vec<_> =
        graph.loops().into_iter().filter(|found| allocates(func, &found.blocks)).filter_map(releasable).collect();
    let is_contained = Region::new(module, func, &all, None).is_contained();
    let mut collections = Vec::new();
    for (found, carried, made) in loops {
        let before = preheader(func, &graph, &found);
        let mark = service(module, func, before, func[before].insts.len(), "hyb::mark", None);
        if carried.is_empty() {
            service(module, func, found.header, 0, "hyb::release", Some(mark));
        } else {
            collections.push((found.header, carried, made, mark));
        }
    }
    // Only now, since this splits blocks that the graph knows.
    collections
        .into_iter()
        .for_each(|(header, carried, made, mark)| survivors::collect(module, func, header, &carried, &made, mark));
    if is_contained && !keeps_results && scope == (Scope::Whole { may_wait_for_others: false }) {
        service(module, func, Block::ENTRY, 0, "hyb::allow_waiting", None);
    }
    if is_contained {
        let is_kernel = func.role == Role::Kernel;
        let mark = (!is_kernel).then(|| service(module, func, Block::ENTRY, 0, "hyb::mark", None));
        for block in all.into_iter().filter(|&block| func[block].exit.kind == ExitKind::Return).collect::<Vec<_>>() {
            let end = func[block].insts.iter().take_while(|&&inst| !merges_blocks(&func[inst].op)).count();
            service(module, func, block, end, if is_kernel { "hyb::retire" } else { "hyb::release" }, mark);
        }
    }
}

fn service(
    module: &Module,
    func: &mut Function,
    block: Block,
    position: usize,
    name: &str,
    mark: Option<Value>,
) -> Value {
    let ty = if name == "hyb::mark" { module.types.pointer(Ty::VOID) } else { Ty::VOID };
    let value = Builder::insert(module, func, block, position, func[block].exit.loc, |b| {
        b.native(name, Effects::MEMORY | Effects::CONTEXT, mark.as_slice(), ty)
    });
    func[value].name = (ty != Ty::VOID).then(|| "mark".into());
    value
}

/// A new block that all the edges into a loop pass through.
fn preheader(func: &mut Function, graph: &Graph, found: &Loop) -> Block {
    let block = func.add_block();
    let args = func[found.header]
        .params
        .clone()
        .into_iter()
        .map(|param| func.add_param(block, func[param].ty, func[param].name.clone()))
        .collect();
    func[block].exit = crate::ir::Exit::jump(found.header, args, func[found.header].exit.loc);
    for &pred in graph.preds(found.header).iter().filter(|&&pred| !found.contains(pred)) {
        func[pred].exit.edges.iter_mut().filter(|edge| edge.to == found.header).for_each(|edge| edge.to = block);
    }
    block
}
