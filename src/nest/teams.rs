//! Decides whether a team of threads can run one point of a parallel loop together.
//!
//! Legality: all of the team run the code outside the innermost loops alike, and one makes its stores. They share the
//! iterations of each of those loops and wait for each other after it, so a loop may read what an earlier one wrote. Within
//! a loop, no iteration may touch what another writes. A value that it carries is the schedule's concern.

use super::conditions::{move_to_launch, move_to_parent, require};
use super::legality::Facts;
use super::{Draft, Guard, Requirement, faults};
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Mode, Relation, accesses};
use crate::ir::{Access, Builder, Effects, Op, Value};

const MAX_ACCESSES: usize = 100;
/// A loop of a constant length up to this is left to each thread.
const MAX_UNSHARED_TRIPS: i128 = 8;

pub struct LoopsInTeam {
    pub shared: Vec<LoopId>,
    /// Those outside the shared loops, to memory that the team has in common.
    pub stores: Vec<Value>,
    condition: Condition,
}

impl LoopsInTeam {
    /// `affine` is of the draft's body.
    pub fn find(b: &Builder, draft: &Draft, affine: &Affine) -> Option<LoopsInTeam> {
        let (module, loops, func) = (b.module, affine.loops, affine.loops.func);
        let is_short = |id| {
            loops.counter(id).and_then(|counter| counter.trips(func)).is_some_and(|trips| trips <= MAX_UNSHARED_TRIPS)
        };
        let shared: Vec<_> = loops.ids().filter(|&id| loops.is_innermost(id) && !is_short(id)).collect();
        let is_shared = |inst: Value| loops.around(inst).any(|id| shared.contains(&id));
        let is_refused = |op: &Op| {
            module
                .effects(op)
                .any(Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::PRINTS | Effects::FOREIGN)
        };
        let all = Some(accesses(module, affine, func.insts()))
            .filter(|all| all.len() <= MAX_ACCESSES && !func.has(is_refused))?;
        let writes = all.iter().filter(|access| access.mode != Mode::Read && !is_shared(access.inst));
        let stores: Vec<_> = writes.map(|access| access.inst).collect();
        let facts = Facts { module, draft, loops, affine, params: func.params(), hoisted: &[], non_rows: None };
        let checks: Vec<_> = func.insts().filter(|&inst| module.effects(&func[inst].op).any(Effects::FAULTS)).collect();
        let can_fail = !checks.iter().any(|&inst| is_shared(inst))
            || module.options.checked && faults::are_alike(&facts, &checks) && faults::all_end(&facts);
        let has_locals = func.operands().any(|value| matches!(func[value].op, Op::Slot(_)));
        if !can_fail
            || has_locals
            || stores.iter().any(|&inst| func[inst].op != Op::Store(Access::Plain))
            || !shared.iter().all(|&id| has_plain_form(b, loops, id))
        {
            return None;
        }
        let independent = |&id: &LoopId| {
            let dependence = Dependence {
                module,
                affine,
                is_settled: &|other| other != id,
                is_uniform: &|value| draft.is_uniform(value),
            };
            let inside: Vec<_> = all.iter().filter(|access| loops.is_inside(access.inst, id)).collect();
            let pairs = inside.iter().flat_map(|one| inside.iter().map(move |other| (one, other)));
            Condition::all(
                pairs.map(|(one, other)| dependence.independent(one, other, Relation::DifferentIterations(id, id))),
            )
        };
        let condition =
            super::conditions::testable(Condition::all(shared.iter().map(independent)), loops, draft.captured());
        (condition != Condition::FALSE).then_some(LoopsInTeam { shared, stores, condition })
    }
}

fn has_plain_form(b: &Builder, loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    loops.has_one_exit(id)
        && loops.counter(id).is_some_and(|counter| counter.always_ends(func) && func[counter.bound].ty.bits() == 32)
        && func[loops[id].header].insts.iter().all(|&inst| !b.module.effects(&func[inst].op).any(Effects::OBSERVABLE))
}

/// Makes `draft` run only where the team's loops are independent, and `original` otherwise.
pub fn guard_team(
    b: &mut Builder,
    draft: &mut Draft,
    original: &Draft,
    loops: &Loops,
    team: &LoopsInTeam,
    launch: &mut Guard,
) {
    let mut tests = Guard::new(loops.func);
    require(b, &mut tests, loops, loops.func.params(), &team.condition, Requirement::Independent);
    move_to_launch(b, original, &mut tests, launch);
    move_to_parent(b, draft, original, &mut tests);
}
