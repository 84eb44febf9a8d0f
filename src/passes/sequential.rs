//! Applies [`crate::sequential`] to the programs. A CPU runs a plain loop as fast as .NET does, so there they stay.

use super::State;
use crate::ir::{FuncId, Function, Target};
use crate::plan::Kernel;
use crate::report::{self, Report};
use crate::{check, sequential};

/// Only a program can give a query to the whole GPU. Its general kernel runs the query as one thread would.
pub fn spread_queries(state: &mut State) {
    let module = state.module;
    for (_, program) in state.programs.iter_mut().filter(|(_, it)| module.function(it.id()).has_queries()) {
        module.edit(program.id(), |func| sequential::spread_queries(module, func, &mut program.report));
    }
    state.edit_all(Function::has_queries, sequential::keep_queries_in_order);
}

pub fn expose_loops(state: &mut State) {
    let module = state.module;
    for (_, program) in state.programs.iter().filter(|_| module.options.target == Target::Gpu) {
        let statics = super::fusion::statics_by_reference(program, &module.function(program.id()));
        module.edit(program.id(), |func| sequential::expose_loops(module, func, &statics));
    }
}

pub fn parallelize(state: &mut State) {
    let module = state.module;
    for (of, program) in &mut state.programs {
        state.loops.extend(state.settings.reports.then(|| (*of, report::survey(module, program.id()))));
        if module.options.target == Target::Gpu {
            module.edit(program.id(), |func| sequential::parallelize(module, func, &mut program.report));
        }
    }
}

/// A program that is not cut into steps leaves its general kernel to run, with every plain loop on one thread.
pub fn tell_what_is_left(state: &mut State, general: FuncId, program: &Kernel, is_cut: bool) {
    let module = state.module;
    let runs_as_it_is = is_cut || module.function(program.id()).nests().next().is_none();
    let (run, report) =
        if runs_as_it_is { (program.id(), program.report.clone()) } else { (general, Report::default()) };
    if module.options.target == Target::Gpu {
        check::warn_of_sequential_loops(module, run, &report, state.diagnostics);
    }
    state.program_reports.insert(general, report);
}

/// The schedules have had their turn.
pub fn warn_of_unshared_steps(state: &mut State) {
    let (module, out) = (state.module, &state.out);
    for step in out.kernels.iter().filter(|kernel| kernel.step.is_some() && module.options.target == Target::Gpu) {
        let best = out.forms_of(step).next().unwrap_or(step);
        check::warn_of_unshared_step(module, &module.function(best.id()), &best.report, state.diagnostics);
    }
}
