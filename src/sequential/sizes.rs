//! Guesses how much work a loop is, to tell whether it repays a launch. Only speed depends on it.

use crate::analysis::{LoopId, Loops, dependents, is_computable};
use crate::ir::{Binary, Builder, Op, Value};
use crate::nest::Draft;
use crate::opt::Recomputer;
use crate::types::Ty;

/// One thread runs about this many iterations in the time of a launch.
pub const MIN_LAUNCHED_WORK: u64 = 64;
/// A loop of a constant length up to this is no slower on one thread.
pub const MAX_SHORT_TRIPS: i128 = 32;
/// Keeps products from overflowing.
const MAX_COUNTED_WORK: u64 = 1 << 30;

pub fn is_short(loops: &Loops, id: LoopId) -> bool {
    short_work(loops, id).is_some()
}

/// Its iterations times those of the loops inside it, if that is a small constant.
pub fn short_work(loops: &Loops, id: LoopId) -> Option<i128> {
    constant_work(loops, id).filter(|&work| work <= MAX_SHORT_TRIPS)
}

pub fn has_few_turns(loops: &Loops, id: LoopId) -> bool {
    most_trips(loops, id).is_some_and(|trips| trips <= MAX_SHORT_TRIPS)
}

fn most_trips(loops: &Loops, id: LoopId) -> Option<i128> {
    loops.limits(id).filter_map(|counter| counter.trips(loops.func)).min()
}

fn constant_work(loops: &Loops, id: LoopId) -> Option<i128> {
    let inner = loops.children(Some(id)).try_fold(1, |most, inner| Some(constant_work(loops, inner)?.max(most)))?;
    Some(most_trips(loops, id)?.saturating_mul(inner))
}

/// Whether a loop's counters choose elements, as those of a time loop seldom do.
pub fn indexes_memory(loops: &Loops, id: LoopId) -> bool {
    let (func, mut counters) = (loops.func, loops.func[loops[id].header].params.clone());
    counters.retain(|&param| loops.induction(id, param).is_some());
    let varies = dependents(func, &counters);
    loops.insts(id).into_iter().any(|inst| func[inst].op == Op::Index && varies[func[inst].args[1].index()])
}

/// For a nest of one point whose body is a loop: the iterations of the longest loop inside that, in a turn halfway through,
/// as a `long` of the parent. `None` if the parent cannot tell for any.
pub fn work_of_a_turn(b: &mut Builder, draft: &Draft) -> Option<Value> {
    let loops = Loops::new(&draft.body);
    let outermost = loops.children(None).next()?;
    let mut guess = Guess { loops: &loops, to_parent: draft.to_parent(), known: draft.captured().to_vec() };
    guess.enter(b, outermost);
    guess.longest_inside(b, outermost)
}

struct Guess<'a> {
    loops: &'a Loops<'a>,
    to_parent: Recomputer<'a>,
    /// The values of the body that have a stand-in in the parent.
    known: Vec<Value>,
}

impl Guess<'_> {
    fn is_known(&self, value: Value) -> bool {
        is_computable(self.loops.func, value, |value| self.known.contains(&value))
    }

    /// Takes a loop's counters to be halfway, and its other variables to be as they start. Gives its length.
    fn enter(&mut self, b: &mut Builder, id: LoopId) -> Option<Value> {
        let loops = self.loops;
        let is_known = |counter: &crate::analysis::Counter| {
            counter.induction.start.is_some() && counter.values().all(|value| self.is_known(value))
        };
        let trips = loops.limits(id).find(is_known).map(|counter| self.to_parent.trips(b, &counter));
        let (_, way_in) = loops.entries(id).next()?;
        for (&param, &start) in loops.func[loops[id].header].params.iter().zip(&way_in.args) {
            if !self.is_known(start) {
                continue;
            }
            let induction = loops.induction(id, param).filter(|induction| {
                induction.start.is_some() && induction.step.values().all(|value| self.is_known(value))
            });
            let typical = match induction.zip(trips) {
                Some((induction, trips)) => {
                    let half = b.binary_with(Binary::Shr, trips, 1);
                    self.to_parent.after(b, &induction, half)
                }
                None => self.to_parent.value(b, start),
            };
            self.to_parent.bind(param, typical);
            self.known.push(param);
        }
        trips
    }

    fn longest_inside(&mut self, b: &mut Builder, parent: LoopId) -> Option<Value> {
        let mut longest = None;
        for id in self.loops.children(Some(parent)).filter(|&id| !is_short(self.loops, id)).collect::<Vec<_>>() {
            let Some(trips) = self.enter(b, id) else { continue };
            let trips = b.binary_with(Binary::Min, trips, MAX_COUNTED_WORK);
            let (trips, inner) = (b.convert(trips, Ty::I64), self.longest_inside(b, id));
            let work = inner.map_or(trips, |inner| b.binary(Binary::Mul, trips, inner));
            let work = b.binary_with(Binary::Min, work, MAX_COUNTED_WORK);
            longest = Some(longest.map_or(work, |other| b.binary(Binary::Max, work, other)));
        }
        longest
    }
}
