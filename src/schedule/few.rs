//! Gives each point a thread, with the least work before its first load, where the points are too few to fill a GPU.

use super::Team;
use super::distribute::is_long;
use super::space::{Space, repeat, share, split};
use crate::analysis::is_known_at_launch;
use crate::ir::{Binary, Builder, Compare, Function, Module, Value};
use crate::nest::{Guard, Requirement, size_of};
use crate::types::Ty;

/// Up to this many points of an image, and of a flat loop, whose packs cost less to set up.
const MAX_POINTS: u64 = 1 << 19;
const MAX_FLAT_POINTS: u64 = 1 << 16;
/// A pack of a shorter body takes no longer than one point.
const MIN_FLAT_SIZE: usize = 30;

/// Says whether a kernel's loop is of a kind that gains.
pub fn require_few_points(module: &Module, kernel: &Function, guard: &mut Guard) -> bool {
    let mut nests = kernel.nests();
    let (Some((parallel, nest)), None) = (nests.next(), nests.next()) else { return false };
    let (body, ranges) = (module.function(nest.body), nest.ranges(&kernel[parallel].args));
    let is_open = !is_long(module, &body) && nest.reductions.is_empty() && !nest.has_teams();
    let is_known = ranges.as_flattened().iter().all(|&bound| is_known_at_launch(kernel, bound));
    if !is_open || !is_known || ranges.len() == 1 && body.size() < MIN_FLAT_SIZE {
        return false;
    }
    guard.require(module, Requirement::Size, (kernel, kernel.params()), |b, recomputer| {
        let most = if ranges.len() == 1 { MAX_FLAT_POINTS } else { MAX_POINTS };
        let count = ranges.iter().fold(b.constant(Ty::I64, 1), |count, range| {
            let range = range.map(|bound| recomputer.value(b, bound));
            // Each factor is cut short, so that the product cannot overflow.
            let [count, size] = [count, size_of(b, range)].map(|factor| b.binary_with(Binary::Min, factor, most + 1));
            b.binary(Binary::MulExact, count, size)
        });
        b.compare_with(Compare::Le, count, most)
    });
    true
}

impl Space<'_> {
    /// An item is a point, and is numbered in 32 bits.
    pub fn few(&self, b: &mut Builder) -> Value {
        let count = self.count(b);
        let share = share(b, Team::Few, count).map(|value| b.convert(value, Ty::U32));
        let sizes: Vec<_> = self.sizes.iter().map(|&size| b.convert(size, Ty::U32)).collect();
        repeat(b, "index", share, |b, number| {
            let offsets = split(b, number, &sizes);
            self.run(b, self.body, &offsets);
        });
        count
    }
}
