//! Lets several teams share one point's reduction, where the points are too few to fill a GPU.
//!
//! The owner of each team runs the code before the loop, and only that of the last team to finish runs the code after it.
//!
//! Legality: the body has one long loop, whose terms may be [merged](super::merge) in any order. Nothing is written
//! before it, or on a path around it. The loop writes nothing that is read there.

use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Builder, Compare, Effects, Module, Value};
use crate::types::Ty;

/// As in `hyb::workspace_header`.
const MAX_POINTS: u64 = 256;
/// Four for each multiprocessor of a large GPU. It is the same on all, so that they round a float sum alike.
const MAX_TEAMS: u64 = 512;
const TRIPS_PER_TEAM: u64 = 2048;
/// One team gets through this many in the time that merging the parts would take.
const MAX_TRIPS_OF_ONE_TEAM: u64 = 4096;
/// Several points have another copy, in which a team takes whole rows.
const MIN_TRIPS_OF_ROWS: u64 = 16384;

/// The instructions that every team's owner may run. `None` if one of them writes, or if there are several loops.
pub fn repeated_code(module: &Module, loops: &Loops, shared: &[LoopId]) -> Option<Vec<Value>> {
    let (func, &[id]) = (loops.func, shared) else { return None };
    let is_early = |&inst: &Value| loops.block_of(inst).is_some_and(|at| !loops.graph.dominates(loops[id].header, at));
    let repeated: Vec<_> = func.insts().filter(is_early).collect();
    (!repeated.iter().any(|&inst| module.effects(&func[inst].op).any(Effects::WRITES))).then_some(repeated)
}

/// The teams for each of some `points`, as a `uint`, and whether that pays.
pub fn count_parts(b: &mut Builder, points: Value, trips: Value) -> (Value, Value) {
    let some = b.binary_with(Binary::Min, points, MAX_POINTS);
    let (some, all) = (b.convert(some, Ty::U32), b.constant(Ty::U32, MAX_TEAMS));
    let some = b.binary_with(Binary::Max, some, 1);
    let (most, useful) = (b.binary(Binary::Div, all, some), b.binary_with(Binary::Div, trips, TRIPS_PER_TEAM));
    let (several, one) = (b.binary(Binary::Min, most, useful), b.constant(Ty::U32, 1));
    let is_long = b.compare_with(Compare::Gt, trips, MAX_TRIPS_OF_ONE_TEAM);
    let parts = b.select(is_long, several, one);
    if b.func.bits(points) == Some(1) {
        return (b.named("parts", parts), b.bool(true));
    }
    let are_few = b.compare_with(Compare::Le, points, MAX_POINTS);
    let are_long = b.compare_with(Compare::Ge, trips, MIN_TRIPS_OF_ROWS);
    (b.named("parts", parts), b.binary(Binary::And, are_few, are_long))
}
