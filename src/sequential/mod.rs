//! Spreads the plain loops of a program, those outside any parallel loop, over threads.
//!
//! Loops are taken from the outside in. Each is cut out as a nest of one point, and gets the first form that it can have:
//!
//! | Form | For a loop |
//! | --- | --- |
//! | a parallel loop, as if the author had written `Parallel.For` | whose iterations are independent |
//! | the nest of one point | that teams or shared loops can take, such as a sum |
//! | a parallel loop of atomic additions | that counts into bins |
//! | a parallel loop that stores terms, and a sum of those | that carries something past loops of its own |
//! | a parallel loop that lists updates, and one over the elements that take them | that adds floats to places that it loads |
//! | a reduction that finds where it ends, and that iteration | that only reads, and may end early |
//! | a loop on the host | with long inner loops that have one of these forms |
//!
//! Any other stays on one thread, and the report says why.

mod copies;
mod fields;
mod helpers;
mod long_loops;
mod outline;
mod queries;
mod scatter;
mod sizes;
mod strips;
mod terms;
mod trial;

use crate::analysis::{LoopId, Loops};
use crate::ir::{Block, Builder, Compare, ExitKind, Function, LoopKind, Module, Op};
use crate::nest::{self, Draft, Search};
use crate::opt;
use crate::report::{Obstacle, Remark, Report, Run};
pub use helpers::expose_loops;
use outline::Outlined;
pub use queries::{keep_queries_in_order, spread_queries};
use sizes::MIN_LAUNCHED_WORK;
pub use trial::is_split_over_teams;

/// [`expose_loops`] goes first.
pub fn parallelize(module: &Module, program: &mut Function, report: &mut Report) {
    opt::add_preheaders(program);
    opt::take_unchanged_from_preheaders(program);
    let mut draft = Program { module, func: program.clone(), report: report.clone() };
    if !Loops::new(program).graph.is_irreducible() {
        draft.improve_inside(None);
    }
    (*program, *report) = (draft.func, draft.report);
    opt::clean_up(module, program);
}

/// A change is made to a clone, which is kept if it succeeds. Blocks keep their numbers, so a header names its loop.
#[derive(Clone)]
struct Program<'a> {
    module: &'a Module<'a>,
    func: Function,
    report: Report,
}

impl Program<'_> {
    fn improve_inside(&mut self, parent: Option<Block>) -> bool {
        let mut changed = false;
        for header in self.children(parent) {
            changed |= copies::separate_overlap(self.module, &mut self.func, header);
        }
        self.children(parent).into_iter().fold(changed, |changed, header| self.improve(header) | changed)
    }

    fn children(&self, parent: Option<Block>) -> Vec<Block> {
        let loops = Loops::new(&self.func);
        loops.children(parent.map(|header| headed(&loops, header))).map(|id| loops[id].header).collect()
    }

    fn improve(&mut self, header: Block) -> bool {
        let source = self.func.clone();
        let loops = Loops::new(&source);
        let (id, module) = (headed(&loops, header), self.module);
        let (loc, kind) = (loops.loc(id), loops.kind(id));
        if kind == LoopKind::Rolled {
            return false;
        } else if loops.insts(id).into_iter().any(|inst| matches!(self.func[inst].op, Op::Parallel(_))) {
            return self.improve_inside(Some(header));
        } else if let Some(work) = sizes::short_work(&loops, id) {
            self.report.stays_in_order(loc, Obstacle::Short(work));
            return false;
        }
        let (mut cut, form_obstacle) = (self.clone(), Obstacle::in_form(&loops, id));
        let outlined = Outlined::new(module, &mut cut.func, header);
        let obstacle = match outlined.as_ref().map(|outlined| cut.as_nest(outlined)) {
            Some(Ok(improved)) => {
                *self = improved;
                if module.place(loc) != module.user_place(loc) || kind != LoopKind::Written {
                    self.report.remarks(loc, Remark::ParallelCall);
                }
                return true;
            }
            Some(Err(obstacle)) => Some(obstacle),
            None => form_obstacle,
        };
        let mut in_strips = self.clone();
        if long_loops::cut_into_strips(module, &mut in_strips.func, header).is_some() && in_strips.improve(header) {
            *self = in_strips;
            return true;
        }
        self.report.stays_in_order(loc, obstacle.unwrap_or(Obstacle::TooLarge));
        cut.report = self.report.clone();
        !loops.is_innermost(id) && self.launch_inner_loops(header, cut, outlined)
    }

    /// The program with the loop in the first form that needs no loop on the host.
    fn as_nest(&self, outlined: &Outlined) -> Result<Self, Obstacle> {
        outlined.check_throws(self.module)?;
        let attempt = |build: &dyn Fn(&mut Builder, &Draft, &mut Report) -> Result<(), Obstacle>| {
            let mut program = self.clone();
            let b = &mut Builder::new(self.module, &mut program.func, outlined.before, outlined.loc);
            build(b, &outlined.draft, &mut program.report)?;
            outlined.leave(b);
            outlined.remove_loop(&mut program.func);
            Ok(program)
        };
        let or_else = |emit: fn(&mut Builder, &Draft, &mut Report) -> Option<()>| {
            move |obstacle: Obstacle| attempt(&|b, draft, report| emit(b, draft, report).ok_or(obstacle.clone()))
        };
        attempt(&emit_in_parallel)
            .or_else(or_else(terms::emit_in_two_loops))
            .or_else(or_else(scatter::emit_by_elements))
            .or_else(or_else(emit_as_search))
    }

    /// Has the host run a loop, and launch those inside it. Launches cost more than short inner loops
    /// do, so for those one thread still runs it all. `cut` is the program that `outlined` belongs to.
    fn launch_inner_loops(&mut self, header: Block, mut cut: Self, outlined: Option<Outlined>) -> bool {
        let loops = Loops::new(&self.func);
        let (id, loc) = (headed(&loops, header), self.func[header].exit.loc);
        let needs_test = !sizes::has_few_turns(&loops, id);
        let tested = outlined.filter(|_| needs_test).and_then(|outlined| {
            let b = &mut Builder::new(self.module, &mut cut.func, outlined.before, loc);
            let work = sizes::work_of_a_turn(b, &outlined.draft)?;
            let is_long = b.compare_with(Compare::Ge, work, MIN_LAUNCHED_WORK);
            let (launches, alone) = (b.func.add_block(), b.func.add_block());
            b.named("is_worth_launches", is_long);
            b.exit(ExitKind::Branch, Some(is_long), &[launches, alone]);
            b.func[launches].exit = outlined.way_in.clone();
            b.block = alone;
            outlined.draft.clone().emit(b, true);
            outlined.leave(b);
            Some(())
        });
        // A loop over data, such as the rows of a sparse matrix, most often has short inner loops.
        let (mut program, run) = match tested {
            Some(()) => (cut, Run::LaunchesIfLong { iterations: MIN_LAUNCHED_WORK }),
            None if needs_test && sizes::indexes_memory(&loops, id) => return false,
            None => (self.clone(), Run::Launches),
        };
        program.report.runs(loc, run);
        if !program.improve_inside(Some(header)) {
            self.report.inherit_obstacles(program.report);
            return false;
        }
        *self = program;
        true
    }
}

/// Emits a nest of one point, whose body is a loop, as one launch on many threads.
fn emit_in_parallel(b: &mut Builder, draft: &Draft, report: &mut Report) -> Result<(), Obstacle> {
    let spread = |b: &mut Builder, draft: &Draft, original: &Draft, report: &mut Report| {
        let mut func = b.func.clone();
        let mut attempt = Builder::new(b.module, &mut func, b.block, b.loc);
        nest::spread_loop(&mut attempt, draft, original, report)?.finish(&mut attempt);
        b.block = attempt.block;
        *b.func = func;
        Ok(())
    };
    let Err(obstacle) = spread(b, draft, draft, report) else { return Ok(()) };
    if trial::gains_from_schedules(b.module, draft) {
        draft.clone().finish(b);
        return Ok(());
    }
    let counting = nest::with_atomic_additions(b.module, draft);
    counting.and_then(|counting| spread(b, &counting, draft, report).ok()).ok_or(obstacle)
}

fn emit_as_search(b: &mut Builder, draft: &Draft, report: &mut Report) -> Option<()> {
    Search::new(b, draft).filter(|search| trial::gains_from_schedules(b.module, &search.reduction))?.emit(b);
    report.runs(b.loc, Run::Search);
    Some(())
}

fn headed(loops: &Loops, header: Block) -> LoopId {
    loops.ids().find(|&id| loops[id].header == header).expect("the loop is still there")
}
