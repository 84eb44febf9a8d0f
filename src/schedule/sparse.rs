//! Leaves lanes idle between the points of a loop that has few, if each of them follows indices through memory.
//!
//! Such points share no cache line and seldom a branch, so a warp runs them in turns. Apart, they use all multiprocessors.

use super::Team;
use super::space::{Space, repeat, share};
use crate::analysis::{Loops, dependents};
use crate::ir::{Binary, Builder, Compare, Effects, Function, Op, Value};
use crate::types::Ty;

const WARP: u64 = 32;
/// With more, the idle lanes would cost turns at the schedulers.
const THREADS_PER_MULTIPROCESSOR: u64 = 512;
/// For the launch, which does not know the GPU here.
const MAX_MULTIPROCESSORS: u64 = 256;

/// Whether one of the deepest loops, where the time goes, loads from an address that follows from what it has loaded
/// in a place that moves.
pub fn follows_indices(body: &Function) -> bool {
    let loops = Loops::new(body);
    let depth = |id| std::iter::successors(Some(id), |&id| loops.parent(id)).count();
    let deepest = loops.ids().map(depth).max();
    loops.ids().filter(|&id| Some(depth(id)) == deepest).any(|id| {
        let is_moving =
            |&inst: &Value| matches!(body[inst].op, Op::Load(_)) && !loops.is_invariant(body[inst].args[0], id);
        let loads: Vec<_> = loops.insts(id).into_iter().filter(is_moving).collect();
        let is_loaded = dependents(body, &loads);
        let is_short = loops.counter(id).is_some_and(|counter| counter.trips(body).is_some_and(|trips| trips < 64));
        !is_short && loads.iter().any(|&load| is_loaded[body[load].args[0].index()])
    })
}

impl Space<'_> {
    /// An item is a point or an idle lane. Where there are any of those, no thread has a second point.
    pub fn sparsely(&self, b: &mut Builder) -> Value {
        let count = self.count(b);
        let [rank, _, threads] = share(b, Team::Launch(None), count);
        let multiprocessors = b.native("hyb::sm_count", Effects::LANE, &[], Ty::U32);
        let multiprocessors = b.convert(multiprocessors, Ty::I64);
        let room = b.binary_with(Binary::MulExact, multiprocessors, THREADS_PER_MULTIPROCESSOR);
        let room = b.binary(Binary::Min, room, threads);
        let half = b.binary_with(Binary::Shr, room, 1);
        let are_few = b.compare(Compare::Le, count, half);
        let first = b.conditional(are_few, |b| Ok(spaced(b, rank, count, room)), |_| Ok(rank));
        let first = first.expect("neither way fails");
        repeat(b, "index", [first, count, threads], |b, number| self.run(b, self.body, &[number]));

        let most = THREADS_PER_MULTIPROCESSOR * MAX_MULTIPROCESSORS;
        let warps = b.binary_with(Binary::Min, count, most / WARP);
        let lanes = b.binary_with(Binary::MulExact, warps, WARP);
        b.binary(Binary::Max, lanes, count)
    }
}

/// A thread's point, or `count` if it has none.
fn spaced(b: &mut Builder, rank: Value, count: Value, room: Value) -> Value {
    let points = b.binary_with(Binary::Max, count, 1);
    let spacing = b.binary(Binary::Div, room, points);
    let spacing = b.binary_with(Binary::Min, spacing, WARP);
    let spacing = b.binary_with(Binary::Max, spacing, 1);
    b.named("spacing", spacing);
    let (own, offset) = (b.binary(Binary::Div, rank, spacing), b.binary(Binary::Rem, rank, spacing));
    let is_idle = b.compare_with(Compare::Ne, offset, 0);
    b.select(is_idle, count, own)
}
