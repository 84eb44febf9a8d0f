//! Gathers what the passes have said of the loops in the kernels and their copies: for `--report`, and for a warning.

use super::State;
use crate::analysis::{Loops, reachable};
use crate::check;
use crate::ir::{Module, Target};
use crate::nest::{Guard, Requirement};
use crate::plan::{Geometry, Kernel};
use crate::report::{self, Alternative, Launch, Need, Subject, Test};

/// The copies of a kernel in the order in which they are tried, and then the kernel itself.
fn forms<'s>(state: &'s State, general: &'s Kernel) -> Vec<&'s Kernel> {
    let is_copy = |copy: &&Kernel| copy.variant.as_ref().is_some_and(|variant| variant.of == general.id());
    state.out.variants.iter().filter(is_copy).chain([general]).collect()
}

/// Helpers have been inlined, and no loop has been rearranged.
pub fn survey(state: &mut State) {
    if state.settings.reports {
        let loops_of = |kernel: &Kernel| (kernel.id(), report::survey(state.module, forms(state, kernel)[0].id()));
        state.loops = state.out.kernels.iter().map(loops_of).collect();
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
    let subject = |general: &Kernel| {
        let (loops, forms) = (state.loops.get(&general.id())?, forms(state, general));
        let launch = match forms[0].geometry {
            Geometry::Threads | Geometry::Any => Launch::EachThread,
            Geometry::Loop => Launch::Loop,
            Geometry::Fork => Launch::OneThread,
        };
        let alternatives = forms.iter().map(|form| {
            let needs = form.variant.as_ref().map(|variant| needs_of(state.module, &variant.guard));
            Alternative { needs: needs.unwrap_or_default(), report: &form.report }
        });
        let run = reachable(state.module, &[forms[0].id()]);
        let functions = run.iter().filter_map(|id| state.function_reports.get(id)).collect();
        let (method, alternatives) = (general.entry.method, alternatives.collect());
        Some(report::render(state.module, &Subject { method, launch, loops, alternatives, functions }))
    };
    state.out.report_text = state.out.kernels.iter().filter_map(subject).collect();
}

fn needs_of(module: &Module, guard: &Guard) -> Vec<Need> {
    let (test, mut needs) = (Test { module, func: &guard.func }, Vec::new());
    for &(condition, requirement) in &guard.required {
        let (tells_sizes, other) = match requirement {
            Requirement::Independent => (false, "different iterations use different elements".into()),
            Requirement::NoFault => (false, "nothing would throw".into()),
            Requirement::Aligned => (false, "the arrays are aligned".into()),
            Requirement::FewBins => (false, "the array that it adds to is short".into()),
            Requirement::Size => (true, "there is enough work for that".into()),
            Requirement::WindowSize(_) | Requirement::Channels(_) => (true, requirement.to_string()),
            _ => (false, requirement.to_string()),
        };
        needs.extend(test.needs(condition, tells_sizes, &other));
    }
    needs.extend(guard.needs_even_rows.then(|| Need::Other("the rows of each jagged array have one length".into())));
    needs.extend(guard.needs_unshared_rows.then(|| Need::Other("no two rows are the same array".into())));
    needs
}
