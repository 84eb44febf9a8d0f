//! Decides whether a team of threads can share the inner loops of a parallel loop's point.
//!
//! Legality: one thread runs the code around those loops, and the team waits for each other before and after each, so a
//! loop may read what an earlier one wrote. Within a loop, no iteration may touch what another writes. A value that it
//! carries is the schedule's concern.

use super::conditions::{move_to_launch, move_to_parent, require, testable};
use super::{Draft, Guard, Requirement, faults};
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Relation, accesses};
use crate::ir::{Builder, Effects, Module, Op, Value};

const MAX_ACCESSES: usize = 100;
/// A loop of a constant length up to this is left to one thread.
const MAX_UNSHARED_TRIPS: i128 = 8;

pub struct LoopsInTeam {
    /// In an order in which they can run.
    pub shared: Vec<LoopId>,
    condition: Condition,
}

impl LoopsInTeam {
    /// `affine` is of the draft's body, in which the `hoisted` loads have moved from loops' headers to their preheaders.
    pub fn find(module: &Module, draft: &Draft, affine: &Affine, hoisted: &[Value]) -> Option<LoopsInTeam> {
        let (loops, func) = (affine.loops, affine.loops.func);
        let is_short = |id| {
            loops.counter(id).and_then(|counter| counter.trips(func)).is_some_and(|trips| trips <= MAX_UNSHARED_TRIPS)
        };
        let mut shared: Vec<_> = loops.ids().filter(|&id| !is_short(id)).collect();
        shared.sort_by_key(|&id| loops.graph.position(loops[id].header));
        let refused =
            Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::PRINTS | Effects::FOREIGN | Effects::LOCKS;
        // Another thread cannot reach the locals of the one that runs the code around the loops.
        if func.has(|op| module.effects(op).any(refused))
            || func.operands().any(|value| matches!(func[value].op, Op::Slot(_)))
            || loops.graph.is_irreducible()
            || !shared.iter().all(|&id| has_plain_form(module, loops, id) && fails_as_written(module, loops, id))
        {
            return None;
        }
        let independent = |&id: &LoopId| {
            let (is_settled, is_uniform) = (&|other| other != id, &|value| draft.is_uniform(value));
            let dependence = Dependence { module, affine, is_settled, is_uniform };
            let all = accesses(module, affine, loops.insts(id).into_iter());
            let pairs = all.iter().flat_map(|one| all.iter().map(move |other| (one, other)));
            let apart = |(one, other)| dependence.independent(one, other, Relation::DifferentIterations(id, id));
            let is_own = |&load: &Value| loops.block_of(load) == loops.preheader(id);
            let bounds = accesses(module, affine, hoisted.iter().copied().filter(is_own));
            let with_bounds = bounds.iter().flat_map(|bound| all.iter().map(move |other| (bound, other)));
            let stays = |(bound, other)| dependence.independent(bound, other, Relation::All);
            match all.len() > MAX_ACCESSES {
                true => Condition::FALSE,
                false => Condition::all(pairs.map(apart).chain(with_bounds.map(stays))),
            }
        };
        let condition = testable(Condition::all(shared.iter().map(independent)), loops, draft.captured());
        (condition != Condition::FALSE).then_some(LoopsInTeam { shared, condition })
    }

    /// Also asks that the loops write nothing that these loads read. `None` if they might.
    pub fn sparing(mut self, module: &Module, draft: &Draft, affine: &Affine, loads: &[Value]) -> Option<LoopsInTeam> {
        let (loops, is_uniform) = (affine.loops, &|value| draft.is_uniform(value));
        let dependence = Dependence { module, affine, is_settled: &|_| false, is_uniform };
        let inside = accesses(module, affine, self.shared.iter().flat_map(|&id| loops.insts(id)));
        let loads = accesses(module, affine, loads.iter().copied());
        let pairs = loads.iter().flat_map(|load| inside.iter().map(move |other| (load, other)));
        let stay = pairs.map(|(load, other)| dependence.independent(load, other, Relation::All));
        self.condition = testable(Condition::all(stay.chain([self.condition])), loops, draft.captured());
        (self.condition != Condition::FALSE).then_some(self)
    }

    /// Makes `draft` run only where the loops are independent, and `original` otherwise.
    pub fn guard(&self, b: &mut Builder, draft: &mut Draft, original: &Draft, loops: &Loops, launch: &mut Guard) {
        let mut tests = Guard::new(loops.func);
        require(b, &mut tests, loops, loops.func.params(), &self.condition, Requirement::Independent);
        move_to_launch(b, original, &mut tests, launch);
        move_to_parent(b, draft, original, &mut tests);
    }
}

/// Atomic additions gain more from being gathered.
fn has_plain_form(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    loops.parent(id).is_none()
        && loops.is_innermost(id)
        && loops.has_one_exit(id)
        && loops.counter(id).is_some_and(|counter| counter.always_ends(func) && func[counter.bound].ty.bits() == 32)
        && func[loops[id].header].insts.iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::OBSERVABLE))
        && !loops.insts(id).into_iter().any(|inst| func[inst].op.is_atomic_addition())
}

/// Whether the team would throw what the first iteration that fails does. The later ones must be harmless, so checked.
fn fails_as_written(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let can_fail = |&inst: &Value| module.effects(&loops.func[inst].op).any(Effects::FAULTS);
    let checks: Vec<_> = loops.insts(id).into_iter().filter(can_fail).collect();
    let is_told_apart = || can_check_again(module, loops, id) || faults::are_alike(module, loops.func, &checks);
    checks.is_empty() || module.options.checked && faults::all_end(module, loops) && is_told_apart()
}

/// Whether a loop changes nothing and makes all its checks itself, so that it can be run again to see which fails first.
pub fn can_check_again(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let is_quiet = |op: &Op| matches!(op, Op::Fault(_)) || !module.effects(op).any(Effects::OBSERVABLE);
    loops.insts(id).into_iter().all(|inst| is_quiet(&loops.func[inst].op))
}
