//! Marks the innermost loops whose iterations are independent, so that the C++ compiler may use the CPU's vectors.

use super::conditions::{move_all_to_launch, require, testable};
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Memory, Mode, Relation, accesses};
use crate::ir::{Builder, Effects, Function, LoopKind, Module, Op};
use crate::opt::{self, Recomputer};
use crate::report::{Report, Run};

const MAX_ACCESSES: usize = 64;

/// Only what the host can test before the launch is relied on.
pub fn mark_vector_loops(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> bool {
    opt::add_preheaders(&mut draft.body);
    let source = draft.clone();
    let (loops, params) = (Loops::new(&source.body), source.body.params());
    let (affine, mut changed) = (Affine::in_function(&loops), false);
    for id in loops.ids().filter(|&id| loops.is_innermost(id) && loops.kind(id) != LoopKind::Share) {
        let condition = testable(independence(b, &source, &affine, id), &loops, params);
        let mut tests = Guard::new(&source.body);
        require(b, &mut tests, &loops, params, &condition, Requirement::Independent);
        if condition != Condition::FALSE && move_all_to_launch(b, &source, tests, launch) {
            changed = true;
            mark(b.module, &mut draft.body, &loops, id);
            report.runs(loops.loc(id), Run::Vector);
        }
    }
    changed
}

/// g++ heeds the mark only on a loop whose test has no branch, so the bound is worked out beforehand.
fn mark(module: &Module, body: &mut Function, loops: &Loops, id: LoopId) {
    let (header, bound) = (loops[id].header, loops.counter(id).expect("the loop is counted").bound);
    let b = &mut Builder::new(module, body, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
    let early = Recomputer::in_place(loops.func, |value| !loops.is_inside(value, id)).value(b, bound);
    let test = body[header].exit.value.expect("the header tests its counter");
    body[test].args.iter_mut().filter(|operand| **operand == bound).for_each(|operand| *operand = early);
    body[header].loop_kind = LoopKind::Vector;
}

fn independence(b: &Builder, draft: &Draft, affine: &Affine, id: LoopId) -> Condition {
    let (loops, insts) = (affine.loops, affine.loops.insts(id));
    let all = accesses(b.module, affine, insts.iter().copied());
    let is_plain = |&inst: &crate::ir::Value| {
        let op = &loops.func[inst].op;
        matches!(op, Op::Load(_) | Op::Store(_)) || !b.module.effects(op).any(Effects::OBSERVABLE | Effects::READS)
    };
    let writes: Vec<_> = all.iter().filter(|access| access.mode != Mode::Read).collect();
    let is_counted = loops.counter(id).is_some_and(|counter| {
        counter.always_ends(loops.func)
            && counter.offset.values().next().is_none()
            && loops.func[counter.bound].ty.bits() == 32
    });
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
