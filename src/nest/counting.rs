//! Gives a loop the plain form that the schedules look for: an `int` that counts to a bound and cannot wrap.
//!
//! Legality: the guard tests that the old counter would not have wrapped, or the loop would have thrown before it did.

use super::conditions::assume;
use super::legality::Facts;
use super::ranges::stays_within;
use super::{Guard, Requirement};
use crate::analysis::{Atom, Condition, Counter, LoopId, Memory, MemoryAccess, Poly, Term, accesses};
use crate::ir::{Binary, Builder, Compare, Function, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

/// `body` is a clone of the facts' own, and `ranges` are the parallel loop's, as values of it.
pub fn make_plain(
    b: &mut Builder,
    facts: &Facts,
    ranges: &[[Value; 2]],
    id: LoopId,
    body: &mut Function,
    launch: &mut Guard,
) -> Option<()> {
    // One that can end early may well count to `int.MaxValue`.
    facts.loops.has_one_exit(id).then_some(())?;
    count_from_zero(b, facts, ranges, id, body, launch)
        .or_else(|| count_in_int(b, facts, id, body, launch))
        .or_else(|| exclude_bound(b, facts, ranges, id, body, launch))
}

/// A `uint` that counts to `(uint)n` becomes an `int`, so that its loop is seen to be as long as one that counts to `n`.
fn count_in_int(b: &mut Builder, facts: &Facts, id: LoopId, body: &mut Function, launch: &mut Guard) -> Option<()> {
    let (loops, func, counter) = (facts.loops, facts.loops.func, facts.loops.counter(id)?);
    let (old, start) = (counter.induction.param, func.bits(counter.induction.start?)?);
    let is_plain = (counter.op, counter.step(func), func[old].ty) == (Compare::Lt, Some(1), Ty::U32)
        && counter.offset.values().next().is_none();
    let bound = Some(facts.affine.of(counter.bound))
        .filter(|_| is_plain && start <= 1 && func[counter.bound].op == Op::Convert)?;
    let is_length = facts.testable(Condition::less(Term::Const(-1), Term::signed(&bound)));
    assume(b, facts.draft, loops, &is_length, Requirement::NoWrapping, launch).then_some(())?;
    let b = &mut Builder::new(b.module, body, loops.preheader(id)?, loops.loc(id));
    let bound = Recomputer::in_place(func, |value| func.params().contains(&value)).poly(b, &bound);
    let start = b.int(start as i32);
    let new = opt::add_counter(b, loops, id, start, func[old].name.clone());
    let converted = Builder::insert(b.module, b.func, loops[id].header, 0, b.loc, |b| b.convert(new, Ty::U32));
    opt::set_loop_test(b, loops, id, (new, Compare::Lt, bound));
    body.replace(old, converted);
    body.apply_replacements();
    Some(())
}

/// `k <= last[row]` becomes `k < last[row] + 1`, if an index would leave its array before `k` came near `int.MaxValue`.
fn exclude_bound(
    b: &mut Builder,
    facts: &Facts,
    ranges: &[[Value; 2]],
    id: LoopId,
    body: &mut Function,
    launch: &mut Guard,
) -> Option<()> {
    let (loops, func, counter) = (facts.loops, facts.loops.func, facts.loops.tested_counter(id)?);
    let (param, starts_low) = (counter.induction.param, func.range(counter.induction.start?).1 <= 1);
    let is_plain = (counter.op, counter.step(func), func[param].ty) == (Compare::Le, Some(1), Ty::I32)
        && counter.offset.values().next().is_none();
    let runs_out = |access: &MemoryAccess| {
        let Some(element) = access.element.as_ref().filter(|element| element.origin.is_none()) else { return false };
        let has_unit_step = element.index.split(Atom::Iteration(id)).is_some_and(|(slope, rest)| {
            let is_fixed = |atom| !matches!(atom, Atom::Value(value) if !loops.is_invariant(value, id));
            slope == Poly::constant(1) && rest.atoms().all(is_fixed)
        });
        matches!(access.memory, Memory::Array(_))
            && loops.always_runs(access.inst, id)
            && loops.around(access.inst).next() == Some(id)
            && (element.index == facts.affine.of(param) || starts_low && has_unit_step)
    };
    // An index of the parallel loop is below its own bound.
    let has_room = facts.draft.indices().contains(&counter.bound);
    let is_cut_short = || accesses(b.module, facts.affine, loops.insts(id).into_iter()).iter().any(runs_out);
    if !is_plain || counter.always_ends(func) || !has_room && !is_cut_short() {
        return None;
    }
    // From `int.MaxValue`, the new loop would not run, and so not throw.
    let start = counter.induction.start?;
    if !has_room && b.module.options.checked && func.range(start).1 == i32::MAX.into() {
        let allowed = [i32::MIN, i32::MAX].map(|end| Term::Const(end.into()));
        let is_below =
            stays_within(facts, ranges, facts.affine.of(start), allowed, func[loops[id].header].exit.value?)?;
        assume(b, facts.draft, loops, &facts.testable(is_below), Requirement::NoWrapping, launch).then_some(())?;
    }
    let b = &mut Builder::new(b.module, body, loops[id].header, loops.loc(id));
    let last = if has_room { counter.bound } else { b.binary_with(Binary::Min, counter.bound, (i32::MAX - 1) as u64) };
    let end = b.binary_with(Binary::Add, last, 1);
    opt::set_loop_test(b, loops, id, (param, Compare::Lt, end));
    Some(())
}

/// Rewrites a loop that has the same length for all iterations only as long as nothing wraps, such as
/// `for (k = at; k < at + n; k++)`, `for (k = 0; k <= n; k++)` or `for (at = column; at < rows * n; at += n)`.
fn count_from_zero(
    b: &mut Builder,
    facts: &Facts,
    ranges: &[[Value; 2]],
    id: LoopId,
    body: &mut Function,
    launch: &mut Guard,
) -> Option<()> {
    let (loops, counter) = (facts.loops, facts.loops.counter(id)?);
    let is_plain = counter.always_ends(loops.func) && counter.values().all(|value| facts.draft.is_uniform(value));
    if is_plain || loops.func[counter.bound].ty != Ty::I32 {
        return None;
    }
    let first = facts.affine.of(counter.induction.start?).plus(&facts.affine.of_sum(&counter.offset));
    let (distance, test) = (facts.affine.of(counter.bound).minus(&first), loops.func[loops[id].header].exit.value?);
    let extent = Extent { facts, ranges, test, counter, first, distance };
    let (condition, trips) = extent.with_fixed_step().or_else(|| extent.down_a_column())?;
    if !assume(b, facts.draft, loops, &facts.testable(condition), Requirement::NoWrapping, launch) {
        return None;
    }
    extent.count(&mut Builder::new(b.module, body, loops.preheader(id)?, loops.loc(id)), id, &trips);
    Some(())
}

/// How far a counter has to go.
struct Extent<'a> {
    facts: &'a Facts<'a>,
    ranges: &'a [[Value; 2]],
    test: Value,
    counter: Counter,
    /// The value that is tested first, and the bound minus that.
    first: Poly,
    distance: Poly,
}

/// A number of iterations, as a quotient of uniform values that is rounded towards zero.
struct Trips(Poly, Poly);

impl Extent<'_> {
    fn is_uniform(&self, poly: &Poly) -> bool {
        poly.atoms().all(|atom| matches!(atom, Atom::Value(value) if self.facts.draft.is_uniform(value)))
    }

    fn first_is_within(&self, allowed: [Term; 2]) -> Option<Condition> {
        stays_within(self.facts, self.ranges, self.first.clone(), allowed, self.test)
    }

    /// The bound must be the first value plus the distance, with room for a step beyond both.
    fn with_fixed_step(&self) -> Option<(Condition, Trips)> {
        let (func, counter) = (self.facts.loops.func, &self.counter);
        let step: i32 = i16::try_from(counter.step(func)?).ok()?.into();
        if step == 0 || counter.goes_up(func) != (step > 0) || !self.is_uniform(&self.distance) {
            return None;
        }
        let (distance, room) = (Term::signed(&self.distance), Term::Const((1 << 31) - 1 - i64::from(step.abs())));
        let least = room.clone().negated().plus(distance.clone().negated().max(Term::Const(0)));
        let stays = self.first_is_within([least, room.clone().minus(distance.clone().max(Term::Const(0)))])?;
        // A loop that tests for equality would otherwise go all the way round.
        let onward = self.distance.times(&Poly::constant(step.signum()));
        let is_ahead = Condition::less(Term::Const(-1), Term::signed(&onward));
        let is_ahead = if counter.op == Compare::Ne { is_ahead } else { Condition::TRUE };
        let reach = onward.plus(&Poly::constant(step.abs() - i32::from(!counter.includes_bound())));
        Some((
            Condition::all([stays, is_ahead, Condition::less(distance.abs(), room)]),
            Trips(reach, Poly::constant(step.abs())),
        ))
    }

    /// The counter must start within the first step, and the bound be a whole number of steps.
    fn down_a_column(&self) -> Option<(Condition, Trips)> {
        let (affine, counter) = (self.facts.affine, &self.counter);
        let (step, bound) = (affine.of_sum(&counter.induction.step), affine.of(counter.bound));
        let rows = bound.divided_by(&step).filter(|_| counter.op == Compare::Lt && step.as_constant().is_none())?;
        if !self.is_uniform(&step) || !self.is_uniform(&rows) {
            return None;
        }
        let (stride, count) = (Term::signed(&step), Term::signed(&rows));
        let beyond = stride.clone().max(Term::Const(0)).times(count.clone().max(Term::Const(0)).plus(Term::Const(1)));
        let is_sane = [Condition::less(Term::Const(-1), count), Condition::less(beyond, Term::Const(1 << 31))];
        let condition = Condition::all(is_sane.into_iter().chain([self.first_is_within([Term::Const(0), stride])?]));
        Some((condition, Trips(rows, Poly::constant(1))))
    }

    /// Goes on from the loop's preheader.
    fn count(&self, b: &mut Builder, id: LoopId, trips: &Trips) {
        let (loops, source, counter) = (self.facts.loops, self.facts.loops.func, &self.counter);
        let mut recomputer = Recomputer::in_place(source, |value| source.params().contains(&value));
        if let Some(step @ (1 | -1)) = counter.step(source)
            && counter.includes_bound()
            && counter.values().all(|value| self.facts.draft.is_uniform(value))
        {
            let (bound, tested) = (recomputer.value(b, counter.bound), other_operand(source, self.test, counter.bound));
            let end = b.binary_with(Binary::Add, bound, step as u64);
            return opt::set_loop_test(b, loops, id, (tested, if step > 0 { Compare::Lt } else { Compare::Gt }, end));
        }
        let [reach, stride, step] = [&trips.0, &trips.1, &self.facts.affine.of_sum(&counter.induction.step)]
            .map(|poly| recomputer.poly(b, poly));
        let (trips, zero) = (b.binary(Binary::Div, reach, stride), b.int(0));
        let number = opt::add_counter(b, loops, id, zero, Some("iteration".into()));
        let old = Builder::insert(b.module, b.func, loops[id].header, 0, b.loc, |b| {
            let moved = b.binary(Binary::Mul, number, step);
            b.binary(Binary::Add, counter.induction.start.expect("a counter has one start"), moved)
        });
        b.func.suggest_name(old, source[counter.induction.param].name.clone());
        opt::set_loop_test(b, loops, id, (number, Compare::Lt, trips));
        b.func.replace(counter.induction.param, old);
        b.func.apply_replacements();
    }
}

fn other_operand(func: &Function, test: Value, operand: Value) -> Value {
    func[test].args[usize::from(func[test].args[0] == operand)]
}
