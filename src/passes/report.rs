//! Gathers what the passes have said of the loops in the kernels and their copies: for `--report`, and for a warning.

use super::State;
use crate::analysis::{Loops, reachable};
use crate::check;
use crate::ir::{Module, Target};
use crate::nest::{Guard, Requirement};
use crate::plan::{Geometry, Kernel};
use crate::program::calls::CallKind;
use crate::report::{self, Alternative, Launch, Need, Step, Subject, Test};

/// Helpers have been inlined, and no loop has been rearranged. Those of a plan were listed before it was cut into steps.
pub fn survey(state: &mut State) {
    let (module, out) = (state.module, &state.out);
    for kernel in out.kernels.iter().filter(|_| state.settings.reports) {
        let func = module.function(kernel.id());
        if kernel.step.is_some() {
            let nests = func.nests().filter(|(_, nest)| !nest.is_fallback);
            state
                .step_loops
                .extend(nests.map(|(inst, nest)| (kernel.id(), (func[inst].loc, nest.has_one_point(&func, inst)))));
        } else if !out.plans.contains_key(&kernel.id()) {
            let first = out.forms_of(kernel).next().unwrap_or(kernel);
            state.loops.insert(kernel.id(), report::survey(module, first.id()));
        }
    }
}

pub fn warn_of_serial_loops(state: &mut State) {
    let module = state.module;
    for kernel in state.out.kernels.iter().chain(&state.out.variants).filter(|_| module.options.target == Target::Gpu) {
        check::warn_of_serial_rows(module, &module.function(kernel.id()), &kernel.report, state.diagnostics);
    }
}

/// Notes the tests by which a kernel itself chooses between a parallel loop and its fallback.
pub fn note_tests(state: &mut State) {
    let module = state.module;
    for kernel in state.out.kernels.iter_mut().chain(&mut state.out.variants).filter(|_| state.settings.reports) {
        let func = module.function(kernel.id());
        let loops = Loops::new(&func);
        for (fallback, _) in func.nests().filter(|(_, nest)| nest.is_fallback) {
            let block = loops.block_of(fallback).expect("an instruction is in a block");
            let Some((condition, false)) = loops.branches_to(block).next() else { continue };
            let needs = Test { module, func: &func }.needs(condition, true, "a test of the sizes passes");
            kernel.report.needs(func[fallback].loc, needs);
        }
    }
}

pub fn write(state: &mut State) {
    let subjects = state.out.entry_points().filter_map(|general| subject(state, general));
    state.out.report_text = subjects.map(|subject| report::render(state.module, &subject)).collect();
}

fn subject<'s>(state: &'s State, general: &'s Kernel) -> Option<Subject<'s>> {
    let (module, out, loops) = (state.module, &state.out, state.loops.get(&general.id())?);
    let first_form = |kernel: &'s Kernel| out.forms_of(kernel).next().unwrap_or(kernel);
    let alternatives_of = |kernel: &'s Kernel| {
        let needs = |form: &Kernel| form.variant.as_ref().map(|variant| needs_of(module, &variant.guard));
        out.forms_of(kernel)
            .map(|form| Alternative { needs: needs(form).unwrap_or_default(), report: &form.report })
            .collect()
    };
    let (plan, program) = (out.plans.get(&general.id()), state.program_reports.get(&general.id()));
    let launch = match (plan, first_form(general).geometry) {
        (Some(plan), _) if plan.needs_one_thread && general.entry.call != Some(CallKind::Run) => {
            Launch::PlanForOneThread
        }
        (Some(_), _) => Launch::Plan,
        (None, Geometry::Threads | Geometry::Any) => Launch::EachThread,
        (None, Geometry::Loop) => Launch::Loop,
        (None, Geometry::Fork) => Launch::OneThread,
    };
    let step = |step: &'s Kernel| {
        let &(loc, has_one_point) = state.step_loops.get(&step.id())?;
        Some(Step { loc, has_one_point, alternatives: alternatives_of(step) })
    };
    let is_usual = |step: &&Kernel| step.geometry == Geometry::Any || state.step_loops.contains_key(&step.id());
    let launched = out.steps_of(general.id()).filter(is_usual).chain(plan.is_none().then_some(general));
    let run = reachable(module, &launched.map(|kernel| first_form(kernel).id()).collect::<Vec<_>>());
    Some(Subject {
        method: general.entry.method,
        launch,
        loops,
        // The general kernel behind a plan is not told of.
        alternatives: match program.filter(|_| plan.is_some()) {
            Some(report) => vec![Alternative { needs: Vec::new(), report }],
            None => alternatives_of(general),
        },
        functions: run.iter().filter_map(|id| state.function_reports.get(id)).chain(program).collect(),
        steps: out.steps_of(general.id()).filter_map(step).collect(),
    })
}

fn needs_of(module: &Module, guard: &Guard) -> Vec<Need> {
    let (test, mut needs) = (Test { module, func: &guard.func }, Vec::new());
    for &(condition, requirement) in &guard.required {
        let tells_sizes =
            matches!(requirement, Requirement::Size | Requirement::WindowSize(_) | Requirement::Channels(_));
        needs.extend(test.needs(condition, tells_sizes, &requirement.to_author()));
    }
    needs.extend(guard.needs_even_rows.then(|| Need::Other("the rows of each jagged array have one length".into())));
    needs.extend(guard.needs_unshared_rows.then(|| Need::Other("no two rows are the same array".into())));
    needs
}
