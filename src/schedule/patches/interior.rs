//! Takes out of a body what only a border needs: its tests, clamps and remainders, and then its bounds checks.
//!
//! Legality: each change adds to a [`Region`] the assumptions under which it changes nothing.

use super::plane::{Linear, Plane};
use super::region::{Assumption, Limit, Region, Side};
use super::typical::Typical;
use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Block, Builder, Compare, Function, Module, Op, Value, eval};
use crate::nest::{Draft, close_inductions};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

/// Each round sees through one more level of clamps.
const MAX_ROUNDS: usize = 12;
/// Two numbers below this have a difference that does not wrap.
const MAX_COUNTER: i64 = 1 << 29;

#[derive(Clone)]
pub struct Interior {
    /// Takes what a [`Plane`]'s function takes.
    pub func: Function,
    pub region: Region,
    /// Whether anything but checks was taken out.
    pub has_border: bool,
}

/// What takes an instruction's place.
enum Simpler {
    Operand(Value),
    Constant(u64),
    Difference(Value, Value),
}

type Assumed<T> = Option<(T, Vec<Assumption>)>;

impl Interior {
    pub fn new(module: &Module, parent: &Function, draft: &Draft, whole: &Function) -> Interior {
        let mut interior = Interior { func: whole.clone(), region: Region::default(), has_border: false };
        for _ in 0..MAX_ROUNDS {
            let source = interior.func.clone();
            let loops = Loops::new(&source);
            let plane = &Plane::new(&loops);
            let mut guide = Guide { module, plane, typical: Typical::new(parent, draft, plane) };
            let changed = interior.simplify(module, |inst| guide.at_border(inst))
                || loops.ids().any(|id| interior.count_from_zero(module, plane, id).is_some());
            if !changed {
                // Last, since a check in a branch that the interior never takes would only shrink it.
                let needless = |&inst: &Value| {
                    let is_check = matches!(source[inst].op, Op::Fault(_)) && !is_optional(plane, draft, inst);
                    let assumed = is_check.then(|| guide.outcome(source[inst].args[0], false, inst)).flatten();
                    assumed.map(|assumptions| interior.region.assume(assumptions)).is_some()
                };
                let needless: Vec<_> = source.insts().filter(needless).collect();
                interior.func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !needless.contains(inst)));
            }
            // A loop may only now be known to end, so that a running index such as `tap++` gets a formula.
            opt::simplify(module, &mut interior.func);
            changed.then(|| close_inductions(module, &mut interior.func));
            opt::simplify(module, &mut interior.func);
            interior.has_border |= changed;
            if !changed {
                break;
            }
        }
        interior
    }

    fn simplify(&mut self, module: &Module, mut choose: impl FnMut(Value) -> Assumed<Simpler>) -> bool {
        Builder::rewrite(module, &mut self.func, |b, inst| {
            let (simpler, assumptions) = choose(inst)?;
            self.region.assume(assumptions);
            Some(match simpler {
                Simpler::Operand(value) => value,
                Simpler::Constant(bits) => b.constant(b.ty(inst), bits),
                Simpler::Difference(one, other) => b.binary(Binary::Sub, one, other),
            })
        })
    }

    /// Gives `for (u = x - r; u <= x + r; u++)` a counter whose bounds are the same at all points.
    fn count_from_zero(&mut self, module: &Module, plane: &Plane, id: LoopId) -> Option<()> {
        let (source, header, counter) = (plane.func, plane.loops[id].header, plane.loops.counter(id)?);
        let (start, test) = (counter.induction.start?, source[header].exit.value?);
        let step =
            counter.step(source).filter(|step| step.abs() < MAX_COUNTER && (*step > 0) == counter.goes_up(source))?;
        let ends = [plane.affine.of(start).plus(&plane.affine.of_sum(&counter.offset)), plane.affine.of(counter.bound)];
        let distance = ends[1].minus(&ends[0]);
        let is_plain = source[counter.bound].ty == Ty::I32 && counter.op != Compare::Ne;
        if !is_plain || !plane.moves(start) || !plane.is_uniform_poly(&distance) {
            return None;
        }
        for end in [plane.linear(&ends[0], test)?, plane.linear(&ends[1], test)?] {
            self.region.assume(is_moderate(&end));
        }
        let (func, loc) = (&mut self.func, plane.loops.loc(id));
        let distance = Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
            Recomputer::in_place(source, |value| source.params().contains(&value)).poly(b, &distance)
        });
        let moved = func.add_param(header, Ty::I32, Some("moved".into()));
        for &pred in plane.loops.graph.preds(header) {
            let b = &mut Builder::new(module, func, pred, loc);
            let next =
                if plane.loops[id].contains(pred) { b.binary_with(Binary::Add, moved, step as u64) } else { b.int(0) };
            let edges = func[pred].exit.edges.iter_mut().filter(|edge| edge.to == header);
            edges.for_each(|edge| edge.args.splice(source[header].params.len().., [next]).for_each(drop));
        }
        let op = if source[header].exit.edges[0].to == counter.body { counter.op } else { counter.op.negated() };
        func[header].exit.value = Some(Builder::new(module, func, header, loc).compare(op, moved, distance));
        Some(())
    }
}

fn is_moderate(number: &Linear) -> Vec<Assumption> {
    Assumption::between(number, &Limit::constant(-MAX_COUNTER), &Limit::constant(MAX_COUNTER))
}

/// Whether an instruction may be passed over by a whole launch, or by a part of the plane, as the use of a mask is when
/// there is none. Nothing should then be assumed of its operands.
pub fn is_optional(plane: &Plane, draft: &Draft, inst: Value) -> bool {
    let (loops, func) = (plane.loops, plane.func);
    let is_loop_test = |test| loops.around(inst).any(|id| func[loops[id].header].exit.value == Some(test));
    let is_given = |value| func.params()[draft.dims.len() - 2..].contains(&value);
    let is_placed =
        |value| is_given(value) || loops.headed_by(value).is_some_and(|id| loops.induction(id, value).is_some());
    loops.branches_to(loops.block_of(inst).expect("an instruction is in a block")).any(|(test, _)| {
        let follows_from = |given: &dyn Fn(Value) -> bool| crate::analysis::is_computable(func, test, given);
        !is_loop_test(test) && (follows_from(&is_given) || plane.moves(test) && follows_from(&is_placed))
    })
}

struct Guide<'a> {
    module: &'a Module<'a>,
    plane: &'a Plane<'a>,
    typical: Typical<'a>,
}

impl Guide<'_> {
    fn at_border(&mut self, inst: Value) -> Assumed<Simpler> {
        let (plane, data) = (self.plane, &self.plane.func[inst]);
        if !plane.moves(inst) {
            return None;
        }
        let distance = |one, other| plane.affine.of(one).minus(&plane.affine.of(other)).as_constant();
        match (&data.op, &data.args[..]) {
            // The next two work out how many points a window has, once its ends are no longer clamped.
            (Op::Binary(Binary::Sub), &[one, other]) if data.ty == Ty::I32 => {
                Some((Simpler::Constant(distance(one, other)? as u64), Vec::new()))
            }
            (&Op::Binary(op @ (Binary::Min | Binary::Max)), &[one, other])
                if let (Ty::I32, Some(distance)) = (data.ty, distance(one, other)) =>
            {
                let kept = if (distance < 0) == (op == Binary::Min) { one } else { other };
                Some((
                    Simpler::Operand(kept),
                    [is_moderate(&self.linear(one, inst)?), is_moderate(&self.linear(other, inst)?)].concat(),
                ))
            }
            (Op::Compare(_), _) => {
                let outcome = match self.typical.is_known(inst) {
                    true => self.typical.constant(inst)? != 0,
                    false => self.way_to_stores(inst)?,
                };
                Some((Simpler::Constant(outcome.into()), self.outcome(inst, outcome, inst)?))
            }
            (&Op::Binary(op @ (Binary::Min | Binary::Max)), &[one, other]) => {
                let [moving, edge] = if plane.is_uniform(other) { [one, other] } else { [other, one] };
                let op = if op == Binary::Min { Compare::Le } else { Compare::Ge };
                let is_kept = self.typical.agreed([moving, edge], |[a, b]| Some(eval::compare(op, a, b)));
                let is_guessed = self.typical.is_known(moving) && self.typical.is_known(edge);
                is_kept.or((!is_guessed).then_some(true)).filter(|&is_kept| is_kept)?;
                Some((Simpler::Operand(moving), self.ordered(moving, op, edge, inst)?))
            }
            (Op::Binary(Binary::Rem), &[number, side]) => {
                let laps = self.typical.agreed([number, side], |[number, side]| number.checked_div(side))?;
                let (linear, side_limit) = (self.linear(number, inst)?, self.limit(side)?);
                let zero = Limit::constant(0);
                let (simpler, least, end) = match laps {
                    0 => (Simpler::Operand(number), zero, side_limit),
                    1 => (
                        Simpler::Difference(number, side),
                        side_limit.clone(),
                        side_limit.minus(&zero.minus(&side_limit)),
                    ),
                    _ => return None,
                };
                let fits = Assumption::bounded(&linear, Side::AtMost, &Limit::constant(i32::MAX.into()));
                Some((simpler, [Assumption::between(&linear, &least, &end.plus(-1)), vec![fits]].concat()))
            }
            (Op::Binary(Binary::And), &[number, mask]) if data.ty.is_integer() => {
                self.typical.agreed([number, mask], |[number, mask]| (0..=mask).contains(&number).then_some(()))?;
                let within = Assumption::between(&self.linear(number, inst)?, &Limit::constant(0), &self.limit(mask)?);
                Some((Simpler::Operand(number), [within, vec![Assumption::IsMask(mask)]].concat()))
            }
            (Op::Select, &[condition, then, otherwise]) if data.ty.is_integer() && plane.is_uniform(condition) => {
                let outcome = self.typical.constant(condition)? != 0;
                Some((
                    Simpler::Operand(if outcome { then } else { otherwise }),
                    vec![Assumption::Is(condition, outcome)],
                ))
            }
            _ => None,
        }
    }

    /// The outcome of a test without which the body stores nothing.
    fn way_to_stores(&self, test: Value) -> Option<bool> {
        let (loops, func) = (self.plane.loops, self.plane.func);
        let outcome_for = |store: Value| {
            let mut needed: Vec<_> = loops.branches_to(loops.block_of(store)?).collect();
            while let Some((condition, outcome)) = needed.pop() {
                match func[condition].op {
                    _ if condition == test => return Some(outcome),
                    Op::Binary(Binary::And) if outcome => {
                        needed.extend(func[condition].args.iter().map(|&part| (part, true)))
                    }
                    _ => {}
                }
            }
            None
        };
        let mut outcomes = func.insts().filter(|&inst| matches!(func[inst].op, Op::Store(_))).map(outcome_for);
        let first = outcomes.next()??;
        outcomes.all(|other| other == Some(first)).then_some(first)
    }

    /// What makes a `bool` come out so where `user` is.
    fn outcome(&mut self, flag: Value, wanted: bool, user: Value) -> Option<Vec<Assumption>> {
        let data = &self.plane.func[flag];
        match (&data.op, &data.args[..]) {
            (Op::Const(_), _) => None,
            _ if self.plane.is_uniform(flag) => Some(vec![Assumption::Is(flag, wanted)]),
            (Op::Not, &[inner]) => self.outcome(inner, !wanted, user),
            (&Op::Binary(op @ (Binary::And | Binary::Or)), &[first, second]) => match (op == Binary::And) == wanted {
                true => Some([self.outcome(first, wanted, user)?, self.outcome(second, wanted, user)?].concat()),
                // A check that was taken out of a branch has its own condition second.
                false => self.outcome(second, wanted, user),
            },
            (&Op::Compare(op), &[one, other]) => {
                let op = match if wanted { op } else { op.negated() } {
                    Compare::Eq => return None,
                    Compare::Ne => self
                        .typical
                        .agreed([one, other], |[a, b]| Some(if a < b { Compare::Lt } else { Compare::Gt }))?,
                    op => op,
                };
                match self.plane.is_uniform(other) {
                    true => self.ordered(one, op, other, user),
                    false => self.ordered(other, op.swapped(), one, user),
                }
            }
            _ => None,
        }
    }

    /// What makes `moving <op> edge` true, for an order and a uniform edge.
    fn ordered(&self, mut moving: Value, op: Compare, edge: Value, user: Value) -> Option<Vec<Assumption>> {
        let (func, mut limit) = (self.plane.func, self.limit(edge)?);
        let (is_wide, is_unsigned) = (func[moving].ty.bits() == 64, !func[moving].ty.is_signed());
        // A `long` is followed back to the narrow number that it was made from.
        while func[moving].ty.bits() == 64 {
            moving = match (&func[moving].op, &func[moving].args[..]) {
                (Op::Convert, &[narrow]) if func[narrow].ty.is_integer() && func[narrow].ty.bits() == 32 => narrow,
                (Op::Binary(Binary::Add | Binary::AddExact), &[one, other]) => {
                    let [rest, offset] = if self.plane.is_uniform(other) { [one, other] } else { [other, one] };
                    limit = limit.minus(&self.limit(offset)?);
                    rest
                }
                _ => return None,
            };
        }
        let (linear, (least, most)) = (self.linear(moving, user)?, eval::range(func[moving].ty));
        let [least, most] = [if is_unsigned { 0 } else { least }, most].map(|end| Limit::constant(end as i64));
        let mut assumptions = match op {
            Compare::Lt | Compare::Le => {
                Assumption::between(&linear, &least, &limit.plus(-i64::from(op == Compare::Lt)))
            }
            _ => Assumption::between(&linear, &limit.plus((op == Compare::Gt).into()), &most),
        };
        // An edge of the number's own type keeps it within that type on that side.
        assumptions.extend(Assumption::between(&linear, &least, &most).into_iter().filter(|_| is_wide));
        Some(assumptions)
    }

    fn linear(&self, value: Value, user: Value) -> Option<Linear> {
        let ty = self.plane.func[value].ty;
        let poly = (ty.is_integer() && ty.bits() == 32).then(|| self.plane.affine.of(value))?;
        self.plane.linear(&poly, user)
    }

    /// In one form for all that are equal, so that their assumptions merge.
    fn limit(&self, value: Value) -> Option<Limit> {
        let (func, data) = (self.plane.func, &self.plane.func[value]);
        if !data.ty.is_integer() || !self.plane.is_uniform(value) {
            return None;
        }
        let inner = if data.op == Op::Convert && data.ty.bits() >= 32 { &func[data.args[0]] } else { data };
        let is_vector = |array: Value| self.module.types.as_array(func[array].ty).is_some_and(|(_, rank)| rank == 1);
        Some(match (&data.op, &inner.op) {
            (&Op::Const(bits), _) if let Ok(small) = i32::try_from(eval::to_integer(data.ty, bits)) => {
                Limit::constant(small.into())
            }
            (_, Op::Extract(1)) if is_vector(inner.args[0]) => Limit::of(self.plane.affine.canonical(inner.args[0])),
            _ => Limit::of(self.plane.affine.canonical(value)),
        })
    }
}
