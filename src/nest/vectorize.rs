//! Marks the innermost loops whose iterations are independent, so that the C++ compiler may use the CPU's vectors.

use super::conditions::{move_to_launch, require, testable};
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Memory, Mode, Relation, accesses};
use crate::ir::{Builder, Effects, LoopKind, Op};
use crate::report::Report;

const MAX_ACCESSES: usize = 64;

/// Only what the host can test before the launch is relied on.
pub fn mark_vector_loops(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> bool {
    let source = draft.clone();
    let (loops, params) = (Loops::new(&source.body), source.body.params());
    let (affine, mut changed) = (Affine::in_function(&loops), false);
    for id in loops.ids().filter(|&id| loops.is_innermost(id) && loops.kind(id) != LoopKind::Share) {
        let condition = testable(independence(b, &source, &affine, id), &loops, params);
        let (mut tests, mut extended) = (Guard::new(&source.body), launch.clone());
        require(b, &mut tests, &loops, params, &condition, Requirement::Independent);
        move_to_launch(b, &source, &mut tests, &mut extended);
        if condition != Condition::FALSE && tests.required.is_empty() {
            (*launch, changed) = (extended, true);
            draft.body[loops[id].header].loop_kind = LoopKind::Vector;
            report.applied(
                b.func.method,
                loops.loc(id),
                "this loop's iterations are independent, so it can use vector instructions",
            );
        }
    }
    changed
}

fn independence(b: &Builder, draft: &Draft, affine: &Affine, id: LoopId) -> Condition {
    let (loops, insts) = (affine.loops, affine.loops.insts(id));
    let all = accesses(b.module, affine, insts.iter().copied());
    let is_plain = |&inst: &crate::ir::Value| {
        let op = &loops.func[inst].op;
        matches!(op, Op::Load(_) | Op::Store(_)) || !b.module.effects(op).any(Effects::OBSERVABLE | Effects::READS)
    };
    let writes: Vec<_> = all.iter().filter(|access| access.mode != Mode::Read).collect();
    let is_counted = loops
        .counter(id)
        .is_some_and(|counter| counter.always_ends(loops.func) && loops.func[counter.bound].ty.bits() == 32);
    let writes_arrays = !writes.is_empty() && writes.iter().all(|write| matches!(write.memory, Memory::Array(_)));
    if !is_counted
        || !loops.has_one_exit(id)
        || !insts.iter().all(is_plain)
        || !writes_arrays
        || all.len() > MAX_ACCESSES
    {
        return Condition::FALSE;
    }
    let dependence = Dependence {
        module: b.module,
        affine,
        is_settled: &|other| other != id,
        is_uniform: &|value| draft.is_uniform(value),
    };
    let pairs = writes.iter().flat_map(|write| all.iter().map(move |other| (write, other)));
    Condition::all(
        pairs.map(|(write, other)| dependence.independent(write, other, Relation::DifferentIterations(id, id))),
    )
}
