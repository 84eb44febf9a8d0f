//! Runs each point of one loop just before the same point of the next.
//!
//! Legality: the ranges are equal, and what one of the two writes at a point, the other touches at no other point.

use super::Planner;
use super::independence::{Pairs, require_own_elements};
use super::unit::{Kind, Unit};
use crate::analysis::{Affine, Loops};
use crate::ir::{Compare, Value};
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

pub fn are_related(planner: &Planner, first: &Unit, second: &Unit) -> bool {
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
    let loops = Loops::new(planner.b.func);
    let affine = Affine::in_function(&loops);
    affine.of(one).minus(&affine.of(other)).as_constant()
}

/// `None` if some pair is known to differ.
pub fn require_equal(
    planner: &mut Planner,
    unit: &mut Unit,
    pairs: impl Iterator<Item = (Value, Value)>,
) -> Option<()> {
    let numbers = planner.numbers;
    for (one, other) in pairs.filter(|&(one, other)| numbers.of(one) != numbers.of(other)) {
        distance(planner, one, other).is_none_or(|distance| distance == 0).then_some(())?;
        let is_equal = planner.b.compare(Compare::Eq, one, other);
        unit.require_coverage(planner, is_equal);
    }
    Some(())
}

fn join(planner: &mut Planner, first: &Unit, second: &Unit) -> Option<Unit> {
    if [first.kind, second.kind] != [Kind::Map; 2] || first.draft.dims.len() != second.draft.dims.len() {
        return None;
    }
    let parts = [&first.draft, &second.draft];
    let mut unit = Unit::merged(planner, first, second, planner.in_sequence(&parts))?;
    require_equal(planner, &mut unit, bounds(first, second))?;
    require_own_elements(planner, &mut unit, parts, Pairs::All)?;
    opt::forward_stores(planner.b.module, &mut unit.draft.body);
    Some(unit)
}
