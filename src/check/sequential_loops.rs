//! Warns of the long loops that one GPU thread is left to run, outside any parallel loop.
//!
//! Sizes are not known here, so the shape must say that a loop is long: it walks through an array, or it counts to a bound
//! that is not small and does some work. A time loop is never the one to blame.

use crate::analysis::{Counter, LoopId, Loops, dependents};
use crate::diag::Diagnostics;
use crate::intrinsics::is_brief_code;
use crate::ir::{Compare, FuncId, Function, Loc, LoopKind, Module, Nest, Op, Place, Value};
use crate::problem;
use crate::report::{Effect, Obstacle, Report, Run};
use rustc_hash::FxHashSet;

/// A loop of a known length below this loses too little.
const MIN_TRIPS: i128 = 512;
/// A loop with fewer instructions, and no array, most often works out a size or a power.
const MIN_WORK: usize = 12;
/// Their loops go through the exceptions of a parallel loop.
const GATHERERS: [&str; 2] = ["System.AggregateException", "Hybridizer.Runtime.CUDAImports.Substitutes.Failures"];
const TASKS: &str = "Hybridizer.Runtime.CUDAImports.Substitutes.Tasks";
/// The method there whose loop calls `localFinally` for each task.
const FINISHER: &str = "RunSeveral";

/// `program` has had its loops spread, and `report` says why the others were not.
pub fn warn_of_sequential_loops(module: &Module, program: FuncId, report: &Report, diagnostics: &mut Diagnostics) {
    Walk { module, report, diagnostics, calls: Vec::new(), seen: FxHashSet::default(), is_in_finaliser: false }
        .function(program);
}

/// For a step that was left to the schedules as a nest of one point, if none has taken it. `report` is that of its best copy.
pub fn warn_of_unshared_step(module: &Module, step: &Function, report: &Report, diagnostics: &mut Diagnostics) {
    let is_lone = |&(inst, nest): &(Value, &Nest)| !nest.is_fallback && nest.has_one_point(step, inst);
    let Some((_, nest)) = step.nests().find(is_lone).filter(|_| step.nests().count() == 1) else { return };
    warn_of_sequential_loops(module, nest.body, report, diagnostics);
}

struct Walk<'a> {
    module: &'a Module<'a>,
    report: &'a Report,
    diagnostics: &'a mut Diagnostics,
    /// Those that lead to the function in hand, innermost first.
    calls: Vec<Loc>,
    seen: FxHashSet<FuncId>,
    is_in_finaliser: bool,
}

impl Walk<'_> {
    /// Says whether it has warned, as the next two do.
    fn function(&mut self, id: FuncId) -> bool {
        let has_loops = self.module.summary(id).is_some_and(|summary| summary.loops);
        // A hash table that grows looks for its next size, which takes next to no time.
        let is_brief = self.module.types.is(self.module.function(id).method.owner, "System.Collections.HashHelpers");
        has_loops && !is_brief && self.seen.insert(id) && self.inside(&Loops::new(&self.module.function(id)), None)
    }

    fn is_in_brief_code(&self, loc: Loc) -> bool {
        let mut places = [loc].into_iter().chain(self.calls.iter().copied()).flat_map(|loc| self.module.places(loc));
        places.any(|place| is_brief_code(self.module.types, place.method))
    }

    fn inside(&mut self, loops: &Loops, parent: Option<LoopId>) -> bool {
        let func = loops.func;
        let mut has_warned = loops.children(parent).fold(false, |has_warned, id| self.one(loops, id) | has_warned);
        for inst in func.insts().filter(|&inst| loops.around(inst).next() == parent) {
            match func[inst].op {
                Op::Call(callee) => {
                    self.calls.insert(0, func[inst].loc);
                    has_warned |= self.function(callee);
                    self.calls.remove(0);
                }
                Op::Parallel(_) if !self.calls.is_empty() => {
                    self.warn(func[inst].loc);
                    has_warned = true;
                }
                _ => {}
            }
        }
        has_warned
    }

    fn one(&mut self, loops: &Loops, id: LoopId) -> bool {
        let (func, loc, insts) = (loops.func, loops.loc(id), loops.insts(id));
        let most_trips = loops.limits(id).filter_map(|counter| most_trips(func, &counter)).min();
        let is_long = most_trips.is_none_or(|trips| trips >= MIN_TRIPS);
        let gathers_exceptions =
            |place: Place| GATHERERS.iter().any(|class| self.module.types.is(place.method.owner, class));
        // The author's `localInit` and `localFinally` are called from there too.
        let is_in_library = |place: &Place| self.module.types.is_library(place.method.owner);
        // The author has asked for one thread, or the runtime's C# goes through a few tasks.
        let is_of_tasks = self.module.place(loc).is_some_and(|place| self.module.types.is(place.method.owner, TASKS));
        if is_of_tasks
            && self.module.place(loc).is_some_and(|it| &*self.module.types.method_name(it.method) == FINISHER)
        {
            self.is_in_finaliser = true;
            let has_warned = self.inside(loops, Some(id));
            self.is_in_finaliser = false;
            return has_warned;
        } else if loops.kind(id) == LoopKind::Rolled
            || is_of_tasks
            || self.module.places(loc).take_while(is_in_library).any(gathers_exceptions)
            || self.is_in_brief_code(loc)
        {
            return false;
        } else if insts.iter().any(|&inst| matches!(func[inst].op, Op::Parallel(_))) {
            let scatters = match self.report.run(loc) {
                Some(Run::Launches | Run::LaunchesIfLong { .. }) => {
                    is_long && matches!(self.report.obstacle(loc), Some(Obstacle::Scatters(_)))
                }
                run => run == Some(Run::ByElements),
            };
            scatters.then(|| self.warn_of_scattering(loc));
            return self.inside(loops, Some(id)) || scatters;
        }
        let walks = is_long && walks_memory(loops, id);
        if !walks && self.inside(loops, Some(id)) {
            return true;
        }
        let is_to_blame = walks || is_long && loops.limits(id).next().is_some() && insts.len() >= MIN_WORK;
        is_to_blame.then(|| self.warn(loc));
        is_to_blame
    }

    fn warn(&mut self, loc: Loc) {
        let (module, slower) = (self.module, "which can be a thousand times slower");
        let problem = match self.report.obstacle(loc) {
            _ if self.is_in_finaliser => problem!(
                SequentialLoop,
                "one GPU thread runs this loop for each of up to 2,048 thread-local values, {slower}";
                "keep those in numbers and in arrays that are not jagged, and only add to them; localFinally then runs once"
            ),
            _ if module.place(loc) != module.user_place(loc) => problem!(
                SequentialLoop,
                "one GPU thread runs all of the loop in this call, {slower}";
                "write it as a loop with independent iterations, or call it on the host"
            ),
            _ if !self.calls.is_empty() => problem!(
                SequentialLoop,
                "one GPU thread runs all of this loop, {slower}, because its method could not be inlined";
                "move the loop into the entry point, or into a method that does not call itself"
            ),
            Some(obstacle) => {
                let advice = advice(obstacle);
                problem!(SequentialLoop, "one GPU thread runs all of this loop, {slower}, because {obstacle}"; "{advice}")
            }
            None => problem!(
                SequentialLoop,
                "one GPU thread runs all of this loop, {slower}";
                "if its iterations are independent, make it a Parallel.For"
            ),
        };
        self.diagnostics.push(module.locate(problem, &[&[loc], &self.calls[..]].concat()));
    }

    fn warn_of_scattering(&mut self, loc: Loc) {
        let problem = problem!(
            ScatteredUpdates,
            "this loop writes at indices that it loads, and keeping its order leaves most of the GPU idle";
            "if the order does not matter, make it a Parallel.For with atomic additions"
        );
        self.diagnostics.push(self.module.locate(problem, &[loc]));
    }
}

/// Also of a loop that counts from 0 to a bound such as `Math.Min(count, 100)`.
fn most_trips(func: &Function, counter: &Counter) -> Option<i128> {
    counter.trips(func).or_else(|| {
        let starts_at_zero = func.bits(counter.induction.start?) == Some(0) && counter.offset.values().next().is_none();
        (starts_at_zero && counter.op == Compare::Lt && counter.step(func) == Some(1))
            .then(|| func.range(counter.bound).1)
    })
}

fn advice(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Uncounted => "count to a bound that the loop does not change",
        Obstacle::Exits => "find where it ends in a loop of its own that only reads, and count to there",
        Obstacle::Carries(_) | Obstacle::CarriesSeveral(_) => {
            "compute it from the loop's index, or use a scan, so that no store or test depends on it"
        }
        Obstacle::CarriesBuffer | Obstacle::Outlives(_) => "declare that inside the loop",
        Obstacle::Effect(Effect::Prints, _) => "print on the host",
        Obstacle::Reads { .. } => {
            "write to a second array or, if the iterations are independent, make it a Parallel.For"
        }
        Obstacle::Throws(_) => "make that test in a loop of its own, or make this one a Parallel.For",
        Obstacle::Scatters(_) => "make it a Parallel.For, with atomic additions if iterations can meet",
        _ => "if its iterations are independent, make it a Parallel.For",
    }
}

/// Whether what changes from one iteration to the next chooses elements of an array that may be long.
fn walks_memory(loops: &Loops, id: LoopId) -> bool {
    let (func, mut counters) = (loops.func, loops.func[loops[id].header].params.clone());
    counters.retain(|&param| loops.induction(id, param).is_some());
    let varies = dependents(func, &counters);
    let is_short = |address: Value| match func[func.base(address)].op {
        Op::Slot(count) => i128::from(count) < MIN_TRIPS,
        ref op => op.is_constant(),
    };
    let moves = |inst: Value| {
        let args = &func[inst].args;
        func[inst].op == Op::Index && (varies[args[1].index()] || counters.contains(&args[0])) && !is_short(inst)
    };
    loops.insts(id).into_iter().any(moves)
}
