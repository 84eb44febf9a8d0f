//! Exceptions in loops that would be spread over threads.
//!
//! .NET throws for the first iteration that fails, and runs no later one. Threads run them all, and any may be the one
//! to report. So the checks that remain must all raise the same exception, and a later iteration must be harmless: it
//! must end, and stay inside its arrays. A check that can be decided beforehand becomes a condition instead.

use super::legality::{Facts, Group, Obstacle};
use crate::analysis::{Condition, MemoryAccess, Poly, Term, reachable};
use crate::ir::{Cause, Compare, Effects, Fault, Op, Value};
use crate::types::Ty;
use std::rc::Rc;

#[derive(Default)]
pub struct Verdict {
    /// Checks that cannot fail if the conditions hold.
    pub dropped: Vec<Value>,
    pub conditions: Vec<Condition>,
}

pub fn check(facts: &Facts, group: &Group, accesses: &[MemoryAccess]) -> Result<Verdict, Obstacle> {
    let (loops, func, mut verdict) = (facts.loops, facts.loops.func, Verdict::default());
    let comes_after = |inst: Value| loops.block_of(inst).is_some_and(|block| group.follows[block.index()]);
    let can_fail = |&inst: &Value| comes_after(inst) && facts.module.effects(&func[inst].op).any(Effects::FAULTS);
    let mut checks: Vec<_> = func.insts().filter(can_fail).collect();
    let is_spread = |inst: Value| group.owner(loops, inst).is_some();
    let is_in_header = |inst: Value| group.loops.iter().any(|&id| loops.block_of(inst) == Some(loops[id].header));
    let may_race = |checks: &[Value]| match group.is_unordered(loops) {
        true => {
            checks.iter().any(|&inst| is_spread(inst))
                && (checks.iter().any(|&inst| !is_spread(inst)) || runs_after(facts, group))
        }
        false => checks.iter().any(|&inst| is_spread(inst)),
    };
    let is_safe = |checks: &[Value]| {
        !may_race(checks)
            || !checks.iter().any(|&inst| is_in_header(inst)) && are_alike(facts, checks) && all_end(facts)
    };
    let tests: [fn(&Facts, Value) -> Condition; 2] = [never_fails, index_in_range];
    for test in tests {
        if is_safe(&checks) && facts.module.options.checked || !may_race(&checks) {
            break;
        }
        checks.retain(|&inst| {
            let condition = facts.testable(test(facts, inst));
            let stays = condition == Condition::FALSE;
            verdict.dropped.extend((!stays).then_some(inst));
            verdict.conditions.extend((!stays).then_some(condition));
            stays
        });
    }
    if may_race(&checks) && !facts.module.options.checked {
        let later = accesses.iter().filter(|access| comes_after(access.inst));
        verdict.conditions.extend(
            later.map(|access| facts.testable(facts.with_dependence(|dependence| dependence.is_in_bounds(access)))),
        );
    }
    if is_safe(&checks) && !verdict.conditions.contains(&Condition::FALSE) {
        Ok(verdict)
    } else {
        Err(Obstacle::Faults)
    }
}

/// Whether anything but a return comes after the loops.
fn runs_after(facts: &Facts, group: &Group) -> bool {
    let (loops, func) = (facts.loops, facts.loops.func);
    func.insts().any(|inst| {
        let block = loops.block_of(inst).expect("an instruction is in a block").index();
        group.follows[block]
            && group.owner(loops, inst).is_none()
            && facts.module.effects(&func[inst].op).any(Effects::MEMORY)
    })
}

/// Whether it could not be told which of these raised an exception, apart from the index in a message of ours.
fn are_alike(facts: &Facts, checks: &[Value]) -> bool {
    let (module, func) = (facts.module, facts.loops.func);
    let fault_of = |op: &Op| if let Op::Fault(fault) = op { Some(fault.clone()) } else { None };
    let mut faults: Vec<Rc<Fault>> = checks.iter().filter_map(|&inst| fault_of(&func[inst].op)).collect();
    let callees: Vec<_> = checks.iter().flat_map(|&inst| func[inst].op.callees()).copied().collect();
    for callee in reachable(module, &callees).into_iter().map(|id| module.function(id)) {
        faults.extend(callee.insts().filter_map(|inst| fault_of(&callee[inst].op)));
    }
    let is_plain = |fault: &Fault| fault.cause != Cause::Thrown || fault.message.value_types().next().is_none();
    faults.iter().all(|fault| {
        is_plain(fault) && (fault == &faults[0] || fault.cause == Cause::Index && faults[0].cause == Cause::Index)
    })
}

fn all_end(facts: &Facts) -> bool {
    let (loops, func) = (facts.loops, facts.loops.func);
    let has_loops = |&callee: &_| facts.module.summary(callee).is_none_or(|summary| summary.loops);
    let is_ours = |id| loops.kind(id) == crate::ir::LoopKind::Share;
    // `i <= n` is taken to end too: it does unless `n` is the greatest value of its type.
    let ends = |id| {
        loops.counter(id).is_some_and(|counter| counter.always_ends(func) || matches!(counter.step(func), Some(1 | -1)))
    };
    loops.ids().all(|id| is_ours(id) || ends(id)) && !func.has(|op| op.callees().iter().any(has_loops))
}

/// When a check passes, or is not reached because of a branch before it.
pub fn never_fails(facts: &Facts, check: Value) -> Condition {
    let (loops, func) = (facts.loops, facts.loops.func);
    let (Op::Fault(fault), &[fails, ..]) = (&func[check].op, &func[check].args[..]) else { return Condition::FALSE };
    // A check that was taken out of a branch has that branch's condition before its own. All of a `throw`'s is its own.
    let (mut own, mut branches) = (fails, Vec::new());
    while fault.cause != Cause::Thrown && func[own].op == Op::Binary(crate::ir::Binary::And) {
        branches.push(Condition::Is(func[own].args[0], false));
        own = func[own].args[1];
    }
    let passes = facts.testable(Condition::Is(own, false));
    if passes == Condition::FALSE || func.bits(own).is_some() {
        return Condition::FALSE;
    }
    let block = loops.block_of(check).expect("an instruction is in a block");
    let turns_away = loops.branches_to(block).map(|(test, outcome)| Condition::Is(test, !outcome));
    Condition::any([passes].into_iter().chain(branches).chain(turns_away))
}

/// When a check of an affine index passes in all iterations.
fn index_in_range(facts: &Facts, check: Value) -> Condition {
    let Some((index, length)) = checked_index(facts, check) else { return Condition::FALSE };
    facts.with_dependence(|dependence| dependence.stays_below(&index, &[], length, check))
}

/// The index and the length, if an instruction checks the one against the other.
pub fn checked_index(facts: &Facts, check: Value) -> Option<(Poly, Term)> {
    let func = facts.loops.func;
    let condition = matches!(func[check].op, Op::Fault(_)).then(|| &func[func[check].args[0]])?;
    let (Op::Compare(Compare::Ge), &[index, length]) = (&condition.op, &condition.args[..]) else { return None };
    (func[index].ty == Ty::U32).then(|| (facts.affine.of(index), Term::signed(&facts.affine.of(length))))
}
