//! Fuses the parallel loops that follow each other in a program, and leaves out the temporary arrays between them.
//!
//! | File | Job |
//! | --- | --- |
//! | `runs` | finds loops with nothing but arithmetic, checks and `new` between them |
//! | `unit` | one or more of those as a single loop with no checks, and the tests on which it may run |
//! | `pointwise` | runs each point of one unit just before that point of the next |
//! | `producers` | computes an element of a temporary again wherever the next unit reads it, at the point that `points` finds |
//! | `reductions` | runs each point of one unit inside the reduction after it |
//! | `temporaries` | keeps in a local the one element of a temporary that a point uses |
//! | `versions` | writes `if (tests) fused else originals` |
//! | `zeroing` | finds the new arrays that a loop overwrites |
//!
//! Legality, as to faults: the fused loop runs only if no check in or between the originals would fail.

mod independence;
mod points;
mod pointwise;
mod producers;
mod reductions;
mod runs;
mod temporaries;
mod unit;
mod versions;
mod zeroing;

use super::Draft;
use crate::analysis::{Loops, Numbers, follows_from_arguments};
use crate::ir::{Builder, Function, Loc, Module, Value};
use crate::opt;
use crate::report::Report;
use runs::Member;
use temporaries::Temporaries;
pub(super) use temporaries::addresses_in;
use unit::Unit;
pub use zeroing::skip_zeroing;

/// What is known of the program, while fusions are tried out.
struct Planner<'a> {
    /// Builds the tests in a clone of the program, in a block that nothing leads to.
    b: Builder<'a>,
    /// Of the program as it was.
    loops: &'a Loops<'a>,
    numbers: &'a Numbers,
    temporaries: &'a Temporaries,
    run: &'a [Member],
    is_shared_by_all: &'a dyn Fn(&Draft) -> bool,
}

type Merge = fn(&mut Planner, &Unit, &Unit) -> Option<Unit>;

/// `is_shared_by_all` says whether the whole GPU would share the loop in a nest of one point.
pub fn fuse(module: &Module, func: &mut Function, is_shared_by_all: &dyn Fn(&Draft) -> bool, report: &mut Report) {
    if func.nests().count() < 2 {
        return;
    }
    runs::add_joins(func);
    temporaries::merge_views(module, func);
    let (source, mut plan) = (func.clone(), func.clone());
    let (loops, temporaries) = (Loops::new(&source), Temporaries::new(module, &source));
    let insts = loops.graph.order.iter().flat_map(|&block| &source[block].insts).copied();
    let is_pure = |&inst: &Value| runs::is_arithmetic(&source, inst);
    let (numbers, aside) = (Numbers::among(&source, insts.filter(is_pure)), plan.add_block());
    let (runs, mut fused) = (runs::find(&loops), Vec::new());
    for run in runs.iter().filter(|_| !loops.graph.is_irreducible()) {
        let b = Builder::new(module, &mut plan, aside, Loc::NONE);
        let units =
            Planner { b, loops: &loops, numbers: &numbers, temporaries: &temporaries, run, is_shared_by_all }.units();
        fused.extend(units.into_iter().map(|unit| (&run[unit.members.clone()], unit)));
    }
    // From the last, so that the positions of the others stay right.
    for (members, unit) in fused.into_iter().rev() {
        versions::add_version(module, func, &plan, source.values.len(), members, unit, report);
    }
    func.apply_replacements();
    opt::simplify(module, func);
    temporaries::make_where_used(module, func);
}

impl Planner<'_> {
    /// Those that stand for several loops.
    fn units(&mut self) -> Vec<Unit> {
        let mut units: Vec<_> = (0..self.run.len()).filter_map(|position| Unit::new(self, position)).collect();
        // What saves memory traffic comes first, since a loop that has taken in another may no longer be a mere producer.
        let merges: [Merge; 4] =
            [pointwise::join_related, producers::recompute, reductions::absorb, pointwise::join_unrelated];
        let mut refused = rustc_hash::FxHashSet::default();
        'again: loop {
            for (kind, merge) in merges.iter().enumerate() {
                for at in 1..units.len() {
                    let (first, second) = (&units[at - 1], &units[at]);
                    let is_new = refused.insert((kind, first.members.clone(), second.members.clone()));
                    let are_next = first.members.end == second.members.start;
                    let merged = (is_new && are_next).then(|| merge(self, first, second)).flatten();
                    if let Some(mut unit) = merged.filter(|unit| self.can_test(&unit.tests)) {
                        temporaries::keep_in_locals(self, &mut unit);
                        units.splice(at - 1..=at, [unit]);
                        continue 'again;
                    }
                }
            }
            units.retain(|unit| unit.members.len() > 1);
            return units;
        }
    }

    /// A test of what the device computes would make the host wait.
    fn can_test(&self, tests: &[Value]) -> bool {
        tests.iter().all(|&test| self.b.func.bits(test) != Some(0) && follows_from_arguments(self.b.func, test))
    }
}
