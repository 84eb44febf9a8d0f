//! When a check passes, or an access stays inside its memory, in all the iterations around it.

use super::legality::Facts;
use crate::analysis::{Atom, Condition, Counter, Memory, MemoryAccess, Poly, Term};
use crate::ir::{Binary, Compare, Function, Op, Value, eval};
use crate::types::Ty;

const MAX_SUMMANDS: usize = 6;

/// For a check that compares integers. With the parallel loop's `ranges`, as values of the body, it covers all of that
/// loop's iterations too.
pub fn always_passes(facts: &Facts, ranges: &[[Value; 2]], check: Value) -> Condition {
    let func = facts.loops.func;
    let (Op::Fault(_), Some(&fails)) = (&func[check].op, func[check].args.first()) else { return Condition::FALSE };
    if facts.draft.is_uniform(fails) {
        return Condition::FALSE;
    }
    facts.testable(Place { facts, ranges, inst: check }.is_always(fails, false))
}

/// An instruction, in all the iterations that come to it.
struct Place<'a> {
    facts: &'a Facts<'a>,
    ranges: &'a [[Value; 2]],
    inst: Value,
}

/// A 32-bit integer that is added to a sum that does not wrap, or subtracted.
type Summand = (Value, bool);

impl Place<'_> {
    fn is_always(&self, test: Value, outcome: bool) -> Condition {
        let (func, is_uniform) = (self.facts.loops.func, |value| self.facts.draft.is_uniform(value));
        match (&func[test].op, &func[test].args[..]) {
            _ if is_uniform(test) => Condition::Is(test, outcome),
            (Op::Not, &[inner]) => self.is_always(inner, !outcome),
            (&Op::Binary(op @ (Binary::And | Binary::Or)), &[a, b]) => {
                let parts = [a, b].map(|part| self.facts.testable(self.is_always(part, outcome)));
                // One side alone may fail where the whole never does, as at a border, unless the other is uniform.
                let is_fair = (is_uniform(a) || is_uniform(b)) && !parts.contains(&Condition::FALSE);
                match (op == Binary::And) == outcome {
                    true => Condition::all(parts),
                    false if is_fair || parts.contains(&Condition::TRUE) => Condition::any(parts),
                    false => Condition::FALSE,
                }
            }
            (&Op::Compare(op), &[a, b]) if func[a].ty.is_integer() => match if outcome { op } else { op.negated() } {
                Compare::Lt => self.is_below(a, b, 1),
                Compare::Le => self.is_below(a, b, 0),
                Compare::Gt => self.is_below(b, a, 1),
                Compare::Ge => self.is_below(b, a, 0),
                Compare::Eq | Compare::Ne => None,
            }
            .unwrap_or(Condition::FALSE),
            _ => Condition::FALSE,
        }
    }

    /// When `low + gap <= high`.
    fn is_below(&self, low: Value, high: Value, gap: i64) -> Option<Condition> {
        let (facts, func) = (self.facts, self.facts.loops.func);
        // `(a | b) >= 0` tests two signs at once.
        if let (Op::Binary(Binary::Or), Some(0), 0) = (&func[high].op, func.bits(low), gap) {
            let parts: Option<Vec<_>> = func[high].args.iter().map(|&part| self.is_below(low, part, 0)).collect();
            return parts.filter(|_| func[high].ty.is_signed()).map(Condition::all);
        }
        if gap == 1 && self.is_counter_and_bound(low, high) {
            return Some(Condition::TRUE);
        }
        let (mut summands, mut rest) = (Vec::new(), Term::Const(-gap));
        for (value, is_added) in [(high, true), (low, false)] {
            add_summands(func, value, is_added, &mut summands, &mut rest)?;
        }
        let (uniform, varying): (Vec<_>, Vec<_>) =
            summands.into_iter().partition(|&(value, _)| facts.draft.is_uniform(value));
        for (value, is_added) in uniform {
            let poly = facts.affine.of(value);
            let term = if func[value].ty.is_signed() { Term::signed(&poly) } else { Term::unsigned(&poly) };
            rest = if is_added { rest.plus(term) } else { rest.minus(term) };
        }
        let within = |poly: Poly, allowed| stays_within(facts, self.ranges, poly, allowed, self.inst);
        let (end, least) = (Term::Const(1 << 31), |value: Value| Term::Const(eval::range(func[value].ty).0 as i64));
        match varying[..] {
            [] => Some(Condition::less(Term::Const(-1), rest)),
            [(value, true)] => within(facts.affine.of(value), [rest.negated().max(least(value)), end]),
            [(value, false)] => within(facts.affine.of(value), [least(value), rest.plus(Term::Const(1)).min(end)]),
            // Two numbers below 2^31 add up to a `uint` without wrapping.
            [(greater, true), (lesser, false)] if [greater, lesser] == [high, low] && func[low].ty == Ty::U32 => {
                let distance = facts.affine.of(high).minus(&facts.affine.of(low));
                let is_small = within(facts.affine.of(low), [Term::Const(0), end.clone()])?;
                Some(Condition::all([is_small, within(distance, [Term::Const(gap), end])?]))
            }
            _ => None,
        }
    }

    /// As in `for (i = 0; i < span.Length; i++) span[i]`, whatever the length.
    fn is_counter_and_bound(&self, index: Value, length: Value) -> bool {
        let (loops, func, of) = (self.facts.loops, self.facts.loops.func, |value| self.facts.affine.of(value));
        let is_its = |counter: Counter| {
            let starts_inside = counter.induction.start.is_some_and(|start| func.range(start).0 >= 0);
            (counter.op, counter.step(func), func[counter.bound].ty) == (Compare::Lt, Some(1), Ty::I32)
                && starts_inside
                && counter.offset.values().next().is_none()
                && (of(index), of(length)) == (of(counter.induction.param), of(counter.bound))
        };
        let inside = loops.around(self.inst).filter(|&id| loops.block_of(self.inst) != Some(loops[id].header));
        func[index].ty.bits() == 32 && inside.filter_map(|id| loops.counter(id)).any(is_its)
    }
}

/// Takes apart a sum of 32-bit integers that was made in 64 bits, as spans and `Array.Copy` test their ranges.
fn add_summands(
    func: &Function,
    value: Value,
    is_added: bool,
    summands: &mut Vec<Summand>,
    constant: &mut Term,
) -> Option<()> {
    let (data, ty) = (&func[value], func[value].ty);
    // A `ulong` would wrap below zero.
    let is_exact = |part: Value| ty.is_signed() || !func[part].ty.is_signed();
    match (&data.op, &data.args[..]) {
        _ if !ty.is_integer() || summands.len() > MAX_SUMMANDS => return None,
        (&Op::Const(bits), _) => {
            let number = i32::try_from(eval::to_integer(ty, bits)).ok()?;
            *constant = constant.clone().plus(Term::Const(i64::from(number) * if is_added { 1 } else { -1 }));
        }
        _ if ty.bits() == 32 => summands.push((value, is_added)),
        _ if ty.bits() != 64 => return None,
        (Op::Convert, &[narrow]) if func[narrow].ty.bits() == 32 && is_exact(narrow) => {
            add_summands(func, narrow, is_added, summands, constant)?
        }
        (&Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) if op == Binary::Add || ty.is_signed() => {
            add_summands(func, a, is_added, summands, constant)?;
            add_summands(func, b, is_added == (op == Binary::Add), summands, constant)?;
        }
        _ => return None,
    }
    Some(())
}

/// When an access certainly stays inside its array, its local or its constant.
pub fn is_in_bounds(facts: &Facts, access: &MemoryAccess) -> Condition {
    let length = match access.memory {
        Memory::Local(start) | Memory::Constant(start) => {
            fixed_length(facts, start).map(|count| Term::Const(count.into()))
        }
        Memory::Array(array) => Some(Term::Length(array)),
        _ => None,
    };
    let element = access.element.as_ref().filter(|element| element.origin.is_none());
    let condition = length.zip(element).and_then(|(length, element)| {
        stays_within(facts, &[], element.index.clone(), [Term::Const(0), length], access.inst)
    });
    condition.map_or(Condition::FALSE, |condition| facts.testable(condition))
}

/// The number of elements of a slot or a global.
pub fn fixed_length(facts: &Facts, start: Value) -> Option<u32> {
    match facts.loops.func[start].op {
        Op::Slot(count) => Some(count),
        Op::Global(id) => Some(facts.module.global(id).count.unwrap_or(1)),
        _ => None,
    }
}

/// When an `int` is from the first of `allowed` to below the second, in all iterations that come to `inst`.
pub(super) fn stays_within(
    facts: &Facts,
    ranges: &[[Value; 2]],
    mut index: Poly,
    allowed: [Term; 2],
    inst: Value,
) -> Option<Condition> {
    let mut others = Vec::new();
    loop {
        let bounded = index.atoms().find_map(|atom| Some((atom, bounds(facts, ranges, atom)?)));
        let Some((atom, (low, high))) = bounded else { break };
        let (factor, rest) = index.split(atom)?;
        index = rest.plus(&factor.times(&low));
        others.push((factor, Term::unsigned(&high.minus(&low))));
    }
    Some(facts.with_dependence(|dependence| dependence.stays_within(&index, &others, allowed, inst)))
}

/// The least and the greatest value of an atom that varies between bounds that do not.
fn bounds(facts: &Facts, ranges: &[[Value; 2]], atom: Atom) -> Option<(Poly, Poly)> {
    let (Atom::Value(value), func, of) = (atom, facts.loops.func, |value| facts.affine.of(value)) else { return None };
    if let Some((_, &[from, to])) = facts.draft.indices().iter().zip(ranges).find(|&(&index, _)| index == value) {
        // The low halves of two `long`s do not say how far apart they are.
        return (func[value].ty.bits() == 32).then(|| (of(from), of(to).minus(&Poly::constant(1))));
    }
    // The operand that is limited, and the limit.
    let limited = |value: Value, op: Binary| {
        let (true, &[a, b]) = (func[value].op == Op::Binary(op), &func[value].args[..]) else { return None };
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(operand, limit)| facts.draft.is_uniform(limit) && !facts.draft.is_uniform(operand))
    };
    let low_first = limited(value, Binary::Min).and_then(|(inner, high)| Some((limited(inner, Binary::Max)?.1, high)));
    let high_first = limited(value, Binary::Max).and_then(|(inner, low)| Some((low, limited(inner, Binary::Min)?.1)));
    low_first.or(high_first).filter(|_| func[value].ty.bits() == 32).map(|(low, high)| (of(low), of(high)))
}
