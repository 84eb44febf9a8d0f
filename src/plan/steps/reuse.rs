//! Tells an executor when the scratch memory that a loop took in an earlier turn can serve again.

use super::plan_op;
use crate::analysis::Users;
use crate::ir::{Block, Builder, Function, Graph, Module, PlanOp, Value};
use crate::types::{Field, Ty};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// Gives each `hyb::take_scratch` in a loop the live pointers that may lead into what it took before. One that is in no loop, or
/// whose memory a step of its loop may keep a pointer to, gets the site -1.
pub fn note_live_pointers(module: &Module, plan: &mut Function) {
    let source = plan.clone();
    let (graph, users, homes) = (Graph::new(&source), Users::new(module, &source), source.defining_blocks());
    for scratch in source.insts().filter(|&inst| plan_op(&source[inst].op) == Some(PlanOp::Scratch)) {
        let block = homes[scratch.index()].expect("an instruction is in a block");
        let position = plan[block].insts.iter().position(|&inst| inst == scratch).expect("it is in its block");
        Builder::insert(module, plan, block, position, source[scratch].loc, |b| {
            let (holders, earlier) = (holders(module, &source, &users, scratch), blocks_before(&graph, block));
            // After the loop, a step may well hand the last turn's array to the host.
            let keeps = |(inst, position): (Value, usize)| {
                homes[inst.index()].is_some_and(|home| earlier.contains(&home))
                    && users.usage_by(inst, position).captures
            };
            let is_kept = || holders.iter().chain([&scratch]).flat_map(|&it| users.of(it)).flatten().any(keeps);
            if !graph.is_on_cycle(block) || users.trace(scratch).usage.captures && is_kept() {
                return b.func[scratch].args[0] = b.int(-1);
            }
            let is_live = |&value: &Value| is_live_at(&source, &graph, &homes, value, scratch);
            for holder in holders.iter().copied().filter(is_live) {
                let pointers = pointers_in(b, holder);
                b.func[scratch].args.extend(pointers);
            }
        });
    }
}

/// Those from which some path leads to a block.
fn blocks_before(graph: &Graph, block: Block) -> FxHashSet<Block> {
    let (mut found, mut work) = (FxHashSet::default(), vec![block]);
    while let Some(block) = work.pop() {
        work.extend(graph.preds(block).iter().filter(|&&pred| found.insert(pred)));
    }
    found
}

/// The values that may hold a pointer which comes from `root`.
fn holders(module: &Module, func: &Function, users: &Users, root: Value) -> IndexSet<Value> {
    let (mut found, mut work) = (IndexSet::new(), vec![root]);
    while let Some(value) = work.pop() {
        let computed =
            users.of(value).flatten().map(|(inst, _)| inst).filter(|&inst| plan_op(&func[inst].op).is_none());
        let next = computed.chain(users.passed_to(value)).filter(|&next| module.types.holds_pointers(func[next].ty));
        work.extend(next.filter(|&next| found.insert(next)));
    }
    found
}

/// Whether some path leads from an instruction to a use of a value, and not through its definition.
fn is_live_at(func: &Function, graph: &Graph, homes: &[Option<Block>], value: Value, at: Value) -> bool {
    let (start, home) =
        (homes[at.index()].expect("it is in a block"), homes[value.index()].expect("it is no constant"));
    let after = func[start].insts.iter().position(|&inst| inst == at).expect("it is in its block");
    if !graph.dominates(home, start) || func[start].insts[after..].contains(&value) {
        return false;
    }
    let (mut seen, mut work) = (FxHashSet::from_iter([home]), vec![(start, after)]);
    while let Some((block, first)) = work.pop() {
        let operands = func[block].insts[first..].iter().flat_map(|&inst| &func[inst].args).copied();
        if operands.chain(func[block].exit.operands()).any(|operand| operand == value) {
            return true;
        }
        work.extend(func[block].exit.edges.iter().filter(|edge| seen.insert(edge.to)).map(|edge| (edge.to, 0)));
    }
    false
}

fn pointers_in(b: &mut Builder, value: Value) -> Vec<Value> {
    let (types, owner) = (b.types(), b.ty(value));
    if types.is_scalar(owner) {
        return vec![b.cast_pointer(value, Ty::VOID)];
    }
    let fields = 0..types.layout_or_opaque(owner).fields.len() as u32;
    let parts = fields.filter(|&index| types.holds_pointers(types.field(Field { owner, index }).ty));
    let parts: Vec<_> = parts.map(|index| b.extract(value, index)).collect();
    parts.into_iter().flat_map(|part| pointers_in(b, part)).collect()
}
