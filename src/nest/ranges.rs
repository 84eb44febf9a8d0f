//! When a check passes, or an access stays inside its memory, in all the iterations around it.

use super::legality::Facts;
use crate::analysis::{Atom, Condition, Memory, MemoryAccess, Poly, Term};
use crate::ir::{Binary, Compare, Op, Value};
use crate::types::Ty;

/// For a check that compares two `int`s, or an index with a length. With the parallel loop's `ranges`, as values of
/// the body, it covers all of that loop's iterations too.
pub fn always_passes(facts: &Facts, ranges: &[[Value; 2]], check: Value) -> Condition {
    let func = facts.loops.func;
    let (Op::Fault(_), Some(&fails)) = (&func[check].op, func[check].args.first()) else { return Condition::FALSE };
    let (&Op::Compare(op), &[left, right]) = (&func[fails].op, &func[fails].args[..]) else { return Condition::FALSE };
    Condition::any([(left, op, right), (right, op.swapped(), left)].into_iter().filter_map(|(tested, op, limit)| {
        let (limit, one) = (Term::signed(&facts.affine.of(limit)), Term::Const(1));
        let (least, end) = (Term::Const(i32::MIN.into()), Term::Const(1 << 31));
        let allowed = match (func[tested].ty, op) {
            _ if facts.draft.is_uniform(tested) => return None,
            (Ty::U32, Compare::Ge) => [Term::Const(0), limit],
            (Ty::I32, Compare::Ge) => [least, limit],
            (Ty::I32, Compare::Gt) => [least, limit.plus(one)],
            (Ty::I32, Compare::Lt) => [limit, end],
            (Ty::I32, Compare::Le) => [limit.plus(one), end],
            _ => return None,
        };
        Some(facts.testable(stays_within(facts, ranges, facts.affine.of(tested), allowed, check)?))
    }))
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

fn stays_within(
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
        return Some((of(from), of(to).minus(&Poly::constant(1))));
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
