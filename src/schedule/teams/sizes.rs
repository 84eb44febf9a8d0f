//! Chooses how a team's threads lie over its points and their iterations, and for which sizes that pays. Only speed
//! depends on it.

use super::TEAM_THREADS;
use crate::analysis::{Affine, LoopId, Loops, SCATTERED, Strides, accesses, dependents, is_known_at_launch};
use crate::ir::{Binary, Builder, Builtin, Compare, LoopKind, Module, Op, Value};
use crate::nest::{Draft, size_of};
use crate::types::Ty;

/// The threads that keep a large GPU's memory busy.
const ENOUGH_THREADS: u64 = 1 << 17;
/// The points that keep it busy with a thread each, if their loops mostly compute.
const ENOUGH_TO_COMPUTE: u64 = 1 << 14;
/// Teams whose points differ in length even out only if there are several for each multiprocessor.
const ENOUGH_RAGGED_TEAMS: u64 = 2048;
/// A thread should have about this many iterations of a loop.
const TRIPS_PER_LANE: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Neighbouring threads take neighbouring iterations of one point.
    Along,
    /// They take the same iteration of neighbouring points.
    Across,
    /// As `Along`, with the iterations of all the points laid end to end, since their numbers differ.
    Ragged,
}

impl Layout {
    pub fn of(module: &Module, draft: &Draft, affine: &Affine, id: LoopId) -> Layout {
        let counter = affine.loops.counter(id).expect("the loop is counted");
        let [along, across] =
            [counter.induction.param, draft.indices()[draft.dims.len() - 1]].map(|index| Strides::new(affine, index));
        let runs_along_memory = accesses(module, affine, affine.loops.insts(id).into_iter())
            .iter()
            .any(|access| (1..=SCATTERED / 2).contains(&along.cost(access)) && across.cost(access) == SCATTERED);
        match (runs_along_memory, counter.values().all(|value| draft.is_uniform(value))) {
            (false, _) => Layout::Across,
            (true, true) => Layout::Along,
            (true, false) => Layout::Ragged,
        }
    }
}

/// Values of the parent.
pub struct Sizes {
    /// Of the whole parallel loop, as a `long`.
    pub points: Value,
    /// How many one team takes, as an `int`.
    pub points_log2: Value,
    /// How many teams one point has, as a `uint`, if it may have several.
    pub parts: Option<Value>,
    pub pays: Value,
}

impl Sizes {
    /// It goes by a loop that carries something, or else by one along a row that could not become a dimension.
    pub fn choose(b: &mut Builder, draft: &Draft, affine: &Affine, layouts: &[(LoopId, Layout)]) -> Option<Sizes> {
        let loops = affine.loops;
        let reductions = layouts.iter().filter(|&&(id, _)| !carried(loops, id).is_empty());
        let is_row = |&&(id, layout): &&(LoopId, Layout)| layout == Layout::Along && loops.kind(id) != LoopKind::Share;
        let only_row = || layouts.iter().find(is_row).filter(|_| draft.dims.len() == 1);
        let &(id, layout) = reductions.min_by_key(|&&(_, layout)| layout == Layout::Across).or_else(only_row)?;
        let counter = loops.counter(id).expect("the loop is counted");
        let mut trips =
            counter.values().all(|value| draft.is_uniform(value)).then(|| draft.to_parent().trips(b, &counter));
        if carried(loops, id).is_empty() {
            // The row may have been split.
            for &(other, _) in layouts.iter().filter(is_row).filter(|&&(other, _)| other != id) {
                let more = draft.to_parent().trips(b, &loops.counter(other)?);
                trips = trips.map(|trips| b.binary(Binary::Max, trips, more));
            }
        }
        let points = count_points(b, draft);

        // 16 owners side by side leave most instructions to the terms. A second loop finds its rows in the cache only if
        // fewer are under way.
        let (threads, least, most) = match layout {
            Layout::Along if layouts.len() > 1 => (ENOUGH_THREADS, 32, TEAM_THREADS.into()),
            Layout::Along => (ENOUGH_THREADS, 16, TEAM_THREADS.into()),
            Layout::Across => (ENOUGH_THREADS, 4, 16),
            Layout::Ragged => (ENOUGH_RAGGED_TEAMS * u64::from(TEAM_THREADS), 1, TEAM_THREADS.into()),
        };
        // Every thread repeats this, and a division of 64 bits is slow.
        let some = b.binary_with(Binary::Min, points, threads);
        let some = b.convert(some, Ty::U32);
        let (threads, some) = (b.constant(Ty::U32, threads), b.binary_with(Binary::Max, some, 1));
        let mut lanes = b.binary(Binary::Div, threads, some);
        lanes = b.binary_with(Binary::Max, lanes, least);
        lanes = b.binary_with(Binary::Min, lanes, most);
        if let Some(trips) = trips {
            let useful = b.binary_with(Binary::Div, trips, TRIPS_PER_LANE);
            lanes = b.binary(Binary::Min, lanes, useful);
        }
        let (all, lanes_log2) = (b.int(TEAM_THREADS.ilog2() as i32), log2(b, lanes));
        let points_log2 = b.binary(Binary::Sub, all, lanes_log2);
        b.named("points_log2", points_log2);

        let least_trips = if layout == Layout::Across { 8 * TRIPS_PER_LANE } else { 2 * TRIPS_PER_LANE };
        let is_long = trips.map(|trips| b.compare_with(Compare::Ge, trips, least_trips));
        // Short rows lose little, so they are not worth a second form inside the kernel.
        let is_long = is_long.filter(|&is_long| layout == Layout::Across || is_known_at_launch(b.func, is_long));
        let mut pays = is_long.unwrap_or(b.bool(true));
        if layout == Layout::Across {
            let enough = match () {
                () if streams(b.module, draft, affine, id) => ENOUGH_THREADS,
                () if has_slow_terms(loops, id) => ENOUGH_THREADS / 2,
                () => ENOUGH_TO_COMPUTE,
            };
            let are_few = b.compare_with(Compare::Lt, points, enough);
            pays = b.binary(Binary::And, pays, are_few);
        }
        (b.func.bits(pays) != Some(0)).then_some(Sizes { points, points_log2, parts: None, pays })
    }

    /// For a loop that carries something, and has the same length at all points.
    pub fn in_parts(b: &mut Builder, draft: &Draft, affine: &Affine, id: LoopId) -> Option<Sizes> {
        let counter = affine.loops.counter(id).expect("the loop is counted");
        (affine.loops.carries(id) && counter.values().all(|value| draft.is_uniform(value))).then_some(())?;
        let (points, trips) = (count_points(b, draft), draft.to_parent().trips(b, &counter));
        let (parts, pays) = super::parts::count_parts(b, points, trips);
        // With several points, the copy is worth its code only if the host can choose it.
        let is_useful = is_known_at_launch(b.func, pays) && b.func.bits(pays) != Some(0);
        let is_useful =
            is_useful && (draft.has_one_point(b.func) || Layout::of(b.module, draft, affine, id) == Layout::Along);
        is_useful.then(|| Sizes { points, points_log2: b.int(0), parts: Some(parts), pays })
    }
}

fn count_points(b: &mut Builder, draft: &Draft) -> Value {
    let points = draft.ranges.iter().fold(b.constant(Ty::I64, 1), |points, &range| {
        let size = size_of(b, range);
        b.binary(Binary::MulExact, points, size)
    });
    b.named("points", points)
}

/// Whether the loop loads something that no other iteration or point does, and so waits for memory.
fn streams(module: &Module, draft: &Draft, affine: &Affine, id: LoopId) -> bool {
    let counter = affine.loops.counter(id).expect("the loop is counted").induction.param;
    let all: Vec<_> = draft.indices().iter().chain([&counter]).map(|&index| Strides::new(affine, index)).collect();
    accesses(module, affine, affine.loops.insts(id).into_iter())
        .iter()
        .any(|access| all.iter().all(|strides| strides.cost(access) > 0))
}

/// Whether the loop's divisions and functions all need no state. One thread would wait for each, and a team overlaps them.
fn has_slow_terms(loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    let waits = dependents(func, &carried(loops, id));
    let is_slow = |&inst: &Value| match func[inst].op {
        Op::Binary(Binary::Div | Binary::Rem) | Op::Call(_) => true,
        ref op => matches!(op.builtin(), Some(Builtin::Math(_))),
    };
    let slow: Vec<_> = loops.insts(id).into_iter().filter(is_slow).collect();
    !slow.is_empty() && !slow.iter().any(|inst| waits[inst.index()])
}

fn carried(loops: &Loops, id: LoopId) -> Vec<Value> {
    loops.func[loops[id].header].params.iter().copied().filter(|&param| loops.induction(id, param).is_none()).collect()
}

/// Of a `uint` from 0 to 256, rounded down, as an `int`. The host must be able to work it out, so it is plain arithmetic.
fn log2(b: &mut Builder, value: Value) -> Value {
    b.named("lanes", value);
    (1..=TEAM_THREADS.ilog2()).fold(b.int(0), |log, bit| {
        let reaches = b.compare_with(Compare::Ge, value, 1 << bit);
        let one = b.convert(reaches, Ty::I32);
        b.binary(Binary::AddExact, log, one)
    })
}
