//! Exceptions in loops that would be spread over threads.
//!
//! .NET throws for the first iteration that fails, and runs no later one. Threads run them all, and any may be the one
//! to report. So the checks that remain must all raise the same exception, and a later iteration must be harmless: it
//! must end, and stay inside its arrays. What can be decided beforehand becomes a condition, and the rest is checked.
//! Checks with [`ranks`](super::ranks) need none of this.

use super::bounds::BoundsCheck;
use super::legality::{Facts, Group, Obstacle};
use super::ranges::{always_passes, is_in_bounds};
use super::ranks::is_ranked;
use crate::analysis::{Condition, Counter, LoopId, Loops, Memory, MemoryAccess, reachable, recursive_functions};
use crate::ir::{Binary, Builder, Cause, Compare, Effects, Fault, Function, Inst, Loc, LoopKind, Module, Op, Value};
use std::rc::Rc;

#[derive(Default)]
pub struct Verdict {
    /// Checks that cannot fail if the conditions hold.
    pub dropped: Vec<Value>,
    pub conditions: Vec<Condition>,
    added: Vec<BoundsCheck>,
    /// What those raise.
    raised: Option<(Rc<Fault>, Loc)>,
}

impl Verdict {
    /// Drops and adds the checks.
    pub fn apply(&self, module: &Module, body: &mut Function) {
        body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !self.dropped.contains(inst)));
        let Some((fault, loc)) = &self.raised else { return };
        Builder::rewrite(module, body, |b, inst| {
            self.added.iter().find(|check| check.access == inst)?.build(b, fault, *loc);
            None
        });
    }

    /// Drops the checks for which `test` has a condition.
    fn drop_checks(&mut self, facts: &Facts, checks: &mut Vec<Value>, test: impl Fn(Value) -> Condition) {
        checks.retain(|&inst| {
            let condition = facts.testable(test(inst));
            let stays = condition == Condition::FALSE;
            self.dropped.extend((!stays).then_some(inst));
            self.conditions.extend((!stays).then_some(condition));
            stays
        });
    }

    /// A condition on an access that some iterations pass over, as at a border, would fail where nothing is wrong.
    fn keep_in_bounds(&mut self, facts: &Facts, access: &MemoryAccess) {
        let condition = is_in_bounds(facts, access);
        let is_fair = condition == Condition::TRUE
            || condition != Condition::FALSE && facts.loops.unconditional_from(access.inst, None).is_some();
        match BoundsCheck::new(facts, access.inst).filter(|_| !is_fair) {
            Some(check) => self.added.push(check),
            None => self.conditions.push(condition),
        }
    }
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
        let are_ranked = func.has(is_ranked);
        !may_race(checks)
            || !checks.iter().any(|&inst| is_in_header(inst))
                && (are_ranked || are_alike(facts.module, func, checks) && all_end(facts.module, loops))
    };
    let is_done = |checks: &[Value]| is_safe(checks) && facts.module.options.checked || !may_race(checks);
    if !is_done(&checks) {
        verdict.drop_checks(facts, &mut checks, |check| never_fails(facts, check));
    }
    if !is_done(&checks) {
        verdict.drop_checks(facts, &mut checks, |check| match loops.unconditional_from(check, None) {
            Some(_) => always_passes(facts, &[], check),
            None => Condition::FALSE,
        });
    }
    // These conditions can fail where nothing throws, so they are the last resort.
    if !is_safe(&checks) {
        verdict.drop_checks(facts, &mut checks, |check| {
            Condition::any([always_passes(facts, &[], check), lacks_a_cause(func, check)])
        });
    }
    if may_race(&checks) && !facts.module.options.checked {
        verdict.raised = faults_of(facts.module, func, &checks).into_iter().next();
        accesses
            .iter()
            .filter(|access| comes_after(access.inst) && access.memory != Memory::Partial)
            .for_each(|access| verdict.keep_in_bounds(facts, access));
    }
    let can_raise = verdict.added.is_empty() || verdict.raised.is_some();
    if is_safe(&checks) && can_raise && !verdict.conditions.contains(&Condition::FALSE) {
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

/// Of these checks and calls, with their places.
fn faults_of(module: &Module, func: &Function, checks: &[Value]) -> Vec<(Rc<Fault>, Loc)> {
    let fault_of = |data: &Inst| if let Op::Fault(fault) = &data.op { Some((fault.clone(), data.loc)) } else { None };
    let mut faults: Vec<_> = checks.iter().filter_map(|&inst| fault_of(&func[inst])).collect();
    let callees: Vec<_> = checks.iter().flat_map(|&inst| func[inst].op.callees()).copied().collect();
    for callee in reachable(module, &callees).into_iter().map(|id| module.function(id)) {
        faults.extend(callee.insts().filter_map(|inst| fault_of(&callee[inst])));
    }
    faults
}

/// Whether it could not be told which of these raised an exception, apart from the index in a message of ours.
pub fn are_alike(module: &Module, func: &Function, checks: &[Value]) -> bool {
    let faults = faults_of(module, func, checks);
    let is_plain = |fault: &Fault| fault.cause != Cause::Thrown || fault.message.value_types().next().is_none();
    faults.iter().all(|(fault, _)| {
        let first = &faults[0].0;
        is_plain(fault) && (fault == first || fault.cause == Cause::Index && first.cause == Cause::Index)
    })
}

/// Whether these loops end, and those in all that their function calls.
pub fn all_end(module: &Module, loops: &Loops) -> bool {
    let own_end = |loops: &Loops| !loops.graph.is_irreducible() && loops.ids().all(|id| ends(loops, id));
    let callees: Vec<_> = loops.func.insts().flat_map(|inst| loops.func[inst].op.callees()).copied().collect();
    let callee_ends = |id| {
        let callee = module.function(id);
        callee.nests().next().is_none() && own_end(&Loops::new(&callee))
    };
    own_end(loops)
        && recursive_functions(module, &callees).is_empty()
        && reachable(module, &callees).into_iter().all(callee_ends)
}

/// `i <= n` is taken to end too: it does unless `n` is the greatest value of its type. `i < start[row + 1]` ends whatever
/// that holds in each iteration.
pub fn ends(loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    let cannot_wrap = |counter: Counter| (counter.op, counter.step(func)) == (Compare::Lt, Some(1));
    loops.kind(id) == LoopKind::Share
        || loops.tested_counter(id).is_some_and(cannot_wrap)
        || loops.limits(id).any(|counter| counter.always_ends(func) || matches!(counter.step(func), Some(1 | -1)))
}

/// When a check passes, or is not reached because of a branch before it.
pub fn never_fails(facts: &Facts, check: Value) -> Condition {
    let (loops, func) = (facts.loops, facts.loops.func);
    let (Op::Fault(fault), &[fails, ..]) = (&func[check].op, &func[check].args[..]) else { return Condition::FALSE };
    // A check that was taken out of a branch has that branch's condition before its own. All of a `throw`'s is its own.
    let (mut own, mut branches) = (fails, Vec::new());
    while fault.cause != Cause::Thrown && func[own].op == Op::Binary(Binary::And) {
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

/// When one of the things that must come together for a check to fail is not so, as a divisor of -1 is for an overflow.
fn lacks_a_cause(func: &Function, check: Value) -> Condition {
    let mut causes = Vec::from_iter(matches!(func[check].op, Op::Fault(_)).then(|| func[check].args[0]));
    let mut ways = Vec::new();
    while let Some(cause) = causes.pop() {
        match func[cause].op {
            Op::Binary(Binary::And) => causes.extend(&func[cause].args),
            _ => ways.extend(func.bits(cause).is_none().then_some(Condition::Is(cause, false))),
        }
    }
    Condition::any(ways)
}
