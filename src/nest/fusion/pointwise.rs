//! Runs each point of one loop just before the same point of the next.
//!
//! Legality: the ranges are equal, and what one of the two writes at a point, the other touches at no other point.

use super::Planner;
use super::independence::{Pairs, require_own_elements};
use super::unit::Unit;
use crate::analysis::Affine;
use crate::ir::{Binary, Compare, Value};
use crate::opt;

/// Of loops that use the same array, whose ranges are then likely to be equal.
pub fn join_related(planner: &mut Planner, first: &Unit, second: &Unit) -> Option<Unit> {
    are_related(planner, first, second).then(|| join(planner, first, second))?
}

/// This saves only a launch, which is not worth a bet on the ranges.
pub fn join_unrelated(planner: &mut Planner, first: &Unit, second: &Unit) -> Option<Unit> {
    let are_equal = bounds(first, second).all(|(one, other)| distance(planner, one, other) == Some(0));
    (are_equal && !are_related(planner, first, second)).then(|| join(planner, first, second))?
}

fn are_related(planner: &Planner, first: &Unit, second: &Unit) -> bool {
    let is_shared = |&value: &Value| {
        let is_same = |&other: &Value| planner.numbers.of(other) == planner.numbers.of(value);
        planner.b.types().holds_pointers(planner.b.ty(value)) && second.draft.captures.iter().any(is_same)
    };
    first.draft.captures.iter().any(is_shared)
}

fn bounds<'a>(first: &'a Unit, second: &'a Unit) -> impl Iterator<Item = (Value, Value)> + 'a {
    first.draft.ranges.as_flattened().iter().copied().zip(second.draft.ranges.as_flattened().iter().copied())
}

/// Between two `int`s of the program, if it is a constant. This only guides the choice.
fn distance(planner: &Planner, one: Value, other: Value) -> Option<i32> {
    let loops = crate::analysis::Loops::new(planner.b.func);
    let affine = Affine::in_function(&loops);
    affine.of(one).minus(&affine.of(other)).as_constant()
}

fn join(planner: &mut Planner, first: &Unit, second: &Unit) -> Option<Unit> {
    let differs = |(one, other)| distance(planner, one, other).is_some_and(|distance| distance != 0);
    if first.draft.dims.len() != second.draft.dims.len() || bounds(first, second).any(differs) {
        return None;
    }
    let parts = [&first.draft, &second.draft];
    let mut unit = Unit::merged(planner, first, second, planner.in_sequence(&parts))?;
    let mut are_equal = planner.b.bool(true);
    for (one, other) in
        bounds(first, second).filter(|&(one, other)| planner.numbers.of(one) != planner.numbers.of(other))
    {
        let is_equal = planner.b.compare(Compare::Eq, one, other);
        are_equal = planner.b.binary(Binary::And, are_equal, is_equal);
    }
    unit.require_coverage(planner, are_equal);
    require_own_elements(planner, &mut unit, parts, Pairs::All)?;
    opt::forward_stores(planner.b.module, &mut unit.draft.body);
    Some(unit)
}
