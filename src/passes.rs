//! The middle end: the one ordered list of passes. After each, summaries are renewed and what changed is verified.
//! `docs/compiler.md` follows a kernel through them.

mod checks;
mod functions;
mod fusion;
mod images;
mod kernels;
mod loops;
mod nests;
mod programs;
mod report;
mod routines;
mod schedules;
mod sequential;

use crate::analysis::{reachable, refresh_summaries};
use crate::diag::Diagnostics;
use crate::ir::{FuncId, Function, Loc, Module, verify};
use crate::lower::Lowered;
use crate::plan::{Kernel, Static};
use crate::program::collectives::Collective;
use crate::program::{EntryPoint, FloatMode};
use crate::report::{Report, SourceLoop};
use crate::{check, lower, plan};
use rustc_hash::FxHashMap;

pub struct Pass {
    pub name: &'static str,
    run: fn(&mut State),
}

pub const PASSES: &[Pass] = &[
    // Which launches there are.
    Pass { name: "closed-world", run: |_| {} },
    Pass { name: "own-loops", run: loops::settle_kernels },
    Pass { name: "operator-checks", run: checks::drop_from_operators },
    Pass { name: "barriers", run: |state| check::warn_of_divergence(state.module, &state.roots(), state.diagnostics) },
    Pass { name: "polling", run: |state| check::warn_of_polling(state.module, &state.roots(), state.diagnostics) },
    Pass { name: "shared-results", run: kernels::warn_of_shared_results },
    Pass { name: "float-modes", run: kernels::separate_float_modes },
    Pass { name: "statics", run: |state| state.statics = plan::pass_statics(state.module, &state.roots()) },
    Pass { name: "tables", run: kernels::make_constant_tables },
    Pass { name: "kernels", run: kernels::make_kernels },
    Pass { name: "large-values", run: kernels::keep_large_values_in_memory },
    Pass { name: "cover", run: kernels::find_covers },
    Pass { name: "overwrites", run: kernels::find_overwritten_arrays },
    Pass { name: "copies", run: kernels::make_fast_copies },
    Pass { name: "programs", run: programs::make_programs },
    Pass { name: "queries", run: sequential::spread_queries },
    Pass { name: "program-locks", run: loops::drop_locks_in_programs },
    Pass { name: "expose-loops", run: sequential::expose_loops },
    Pass { name: "normalize-programs", run: programs::normalize },
    Pass { name: "tasks", run: loops::choose_tasks },
    Pass { name: "races", run: loops::warn_of_races },
    Pass { name: "promote-fields", run: fusion::promote_fields },
    Pass { name: "parallelize", run: sequential::parallelize },
    Pass { name: "skip-zeroing", run: fusion::skip_zeroing },
    Pass { name: "fuse", run: fusion::fuse },
    Pass { name: "steps", run: programs::cut_into_steps },
    Pass { name: "busy-locks", run: loops::warn_of_busy_locks },
    // Which loops there are. Reductions are found while the body is still whole.
    Pass { name: "caught-loops", run: checks::assume_nothing_throws },
    Pass { name: "normalize", run: nests::normalize },
    Pass { name: "host-fields", run: kernels::read_fields_on_host },
    Pass { name: "survey", run: report::survey },
    Pass { name: "whole-rows", run: nests::delinearize_whole_rows },
    Pass { name: "usual-case", run: nests::assume_usual_case },
    Pass { name: "reductions", run: nests::find_reductions },
    Pass { name: "launch-checks", run: checks::check_at_launch },
    Pass { name: "chunks", run: nests::merge_chunks },
    Pass { name: "cells", run: |state| nests::keep_cells(state, false) },
    Pass { name: "split-loops", run: nests::split_loops },
    Pass { name: "row-teams", run: schedules::form_teams_for_rows },
    Pass { name: "share-loops", run: nests::share_loops },
    Pass { name: "ranks", run: checks::record_ranks },
    Pass { name: "serial-loops", run: report::warn_of_serial_loops },
    Pass { name: "shared-chunks", run: nests::merge_chunks },
    Pass { name: "delinearize", run: nests::delinearize },
    Pass { name: "interchange", run: nests::interchange },
    Pass { name: "shared-cells", run: |state| nests::keep_cells(state, true) },
    Pass { name: "vectorize", run: nests::vectorize },
    // Which thread does what.
    Pass { name: "small-steps", run: schedules::copy_for_small_steps },
    Pass { name: "tiles", run: schedules::tile },
    Pass { name: "patches", run: images::in_patches },
    Pass { name: "teams", run: schedules::form_teams },
    Pass { name: "unshared-steps", run: sequential::warn_of_unshared_steps },
    Pass { name: "note-tests", run: report::note_tests },
    Pass { name: "distribute", run: schedules::distribute },
    Pass { name: "specialize", run: schedules::specialize },
    // Loops on one thread. Versioning needs counters proved, and leaves loops whose indices can be widened.
    Pass { name: "narrow-math", run: functions::narrow_math },
    Pass { name: "batch-exits", run: functions::batch_exits },
    Pass { name: "counters", run: functions::prove_counters },
    Pass { name: "version-loops", run: functions::version_loops },
    Pass { name: "long-iterations", run: functions::speed_up_long_iterations },
    Pass { name: "widen-indices", run: functions::widen_indices },
    Pass { name: "partial-sums", run: functions::split_sums },
    // After versioning, since it turns faults into ways out of their loops.
    Pass { name: "gather-additions", run: schedules::gather_additions },
    Pass { name: "accumulators", run: schedules::merge_accumulators },
    // What makes the code legal. Shared memory goes before the arena, which would take it for an allocation.
    Pass { name: "locks", run: |state| lower::choose_locks(state.module, &state.roots()) },
    Pass { name: "expand", run: functions::expand },
    Pass { name: "shared-memory", run: kernels::lay_out_shared_memory },
    Pass { name: "frames", run: |state| lower::limit_frames(state.module, &state.roots()) },
    Pass { name: "arena", run: functions::release_arena },
    Pass { name: "publish", run: functions::publish_lazy_values },
    Pass { name: "alignment", run: |state| lower::guard_misaligned(state.module, &state.functions()) },
    Pass { name: "services", run: |state| state.out.sites = lower::call_support_code(state.module, &state.roots()) },
    Pass { name: "stops", run: programs::stop_after_failures },
    Pass { name: "operators", run: kernels::take_operators },
    Pass { name: "routines", run: routines::drop_what_cannot_run },
    Pass { name: "report", run: report::write },
];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// That of the command line; a kernel may have its own.
    pub float_mode: FloatMode,
    /// Makes no specialised copies of kernels or loops.
    pub general_only: bool,
    /// Says how each loop runs, in [`Lowered::report_text`].
    pub reports: bool,
    /// The name of a pass after which the IR is printed to standard error.
    pub dump_ir_after: Option<String>,
    /// For tests: an instruction that routines are taken to lack.
    pub without_instruction: Option<String>,
}

struct State<'a> {
    module: &'a Module<'a>,
    settings: &'a Settings,
    diagnostics: &'a mut Diagnostics,
    collectives: &'a [Collective],
    /// Until they have become kernels.
    entries: Vec<EntryPoint>,
    statics: FxHashMap<FuncId, Vec<Static>>,
    /// Each with its general kernel, until they have been cut into steps.
    programs: Vec<(FuncId, Kernel)>,
    /// The collectives' operators, once they are no longer among the kernels.
    operators: Vec<FuncId>,
    /// For the report: the loops in the source of each general kernel, and the notes of the passes on one function.
    loops: FxHashMap<FuncId, Vec<SourceLoop>>,
    function_reports: FxHashMap<FuncId, Report>,
    /// Likewise: the notes on each general kernel's program, and each step's loop, with whether it has only one point.
    program_reports: FxHashMap<FuncId, Report>,
    step_loops: FxHashMap<FuncId, (Loc, bool)>,
    out: Lowered,
}

pub fn run<'a>(
    module: &'a Module<'a>,
    entries: Vec<EntryPoint>,
    collectives: &'a [Collective],
    settings: &'a Settings,
    diagnostics: &'a mut Diagnostics,
) -> Lowered {
    let (statics, programs, operators, loops, function_reports, out) = Default::default();
    let mut state = State {
        module,
        settings,
        diagnostics,
        collectives,
        entries,
        statics,
        programs,
        operators,
        loops,
        function_reports,
        program_reports: FxHashMap::default(),
        step_loops: FxHashMap::default(),
        out,
    };
    for pass in PASSES {
        (pass.run)(&mut state);
        for id in refresh_summaries(module, &state.roots()) {
            verify(module, &module.function(id), pass.name);
        }
        if settings.dump_ir_after.as_deref() == Some(pass.name) {
            state.roots().into_iter().for_each(|root| eprintln!("{}", dump(module, root)));
            for (kernel, plan) in state.out.kernels.iter().filter_map(|it| Some((it, state.out.plans.get(&it.id())?))) {
                eprintln!("kernel {}_plan\n{}", kernel.entry.name(module), plan.func.display_blocks(module));
            }
        }
    }
    Lowered { functions: state.functions(), ..state.out }
}

/// A kernel, and then all that it calls.
fn dump(module: &Module, kernel: FuncId) -> String {
    let function = |id: FuncId| {
        let word = if id == kernel { "kernel" } else { "function" };
        format!("{word} {}\n{}", module.display_function(id), module.function(id).display_blocks(module))
    };
    reachable(module, &[kernel]).into_iter().rev().map(function).collect()
}

impl State<'_> {
    fn roots(&self) -> Vec<FuncId> {
        let programs = self.programs.iter().map(|(_, program)| program);
        let kernels = self.out.kernels.iter().chain(&self.out.variants).chain(programs).map(Kernel::id);
        self.entries.iter().map(|entry| entry.kernel).chain(kernels).chain(self.operators.iter().copied()).collect()
    }

    fn functions(&self) -> Vec<FuncId> {
        reachable(self.module, &self.roots())
    }

    fn edit_all(&self, is_concerned: impl Fn(&Function) -> bool, mut change: impl FnMut(&Module, &mut Function)) {
        for id in self.functions().into_iter().filter(|&id| is_concerned(&self.module.function(id))) {
            self.module.edit(id, |func| change(self.module, func));
        }
    }

    /// Drops the copies that no pass has sped up, unless one still may.
    fn drop_idle_copies(&mut self, may_yet_gain: impl Fn(&Function) -> bool) {
        let is_faster = |kernel: &Kernel| kernel.variant.as_ref().is_some_and(|variant| variant.is_faster);
        let is_idle = |kernel: &mut Kernel| !is_faster(kernel) && !may_yet_gain(&self.module.function(kernel.id()));
        for copy in self.out.variants.extract_if(.., is_idle) {
            let of = copy.variant.expect("a copy has a guard").of;
            let general = self.out.kernels.iter_mut().find(|kernel| kernel.id() == of).expect("a copy has its kernel");
            general.report.inherit_obstacles(copy.report);
        }
    }
}

fn float_mode_of(kernel: &Kernel, settings: &Settings) -> FloatMode {
    kernel.entry.float_mode.unwrap_or(settings.float_mode)
}
