//! Applies the passes of [`crate::nest`] to the kernels that may have them.

use super::{State, float_mode_of};
use crate::ir::{Builder, Effects, Op, Target};
use crate::nest::{self, Draft, Guard};
use crate::plan::{Geometry, Kernel};
use crate::program::FloatMode;
use crate::report::{Remark, Report};

/// One parallel loop, as a nest pass gets it.
struct Nested<'a, 'b> {
    b: &'a mut Builder<'b>,
    draft: &'a mut Draft,
    guard: Option<&'a mut Guard>,
    float_mode: FloatMode,
    report: &'a mut Report,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// Only for the sake of later passes.
    Prepared,
    Faster,
}

impl Change {
    fn when(self, changed: bool) -> Change {
        if changed { self } else { Change::None }
    }
}

/// Offers a nest pass the loops that we may rearrange: those of each copy, whose guard it gets, and those of forking
/// kernels that have neither a copy nor a plan. It says what it did.
fn change_nests(state: &mut State, mut change: impl FnMut(Nested) -> Change) {
    let (module, settings, out) = (state.module, state.settings, &mut state.out);
    let is_ours = |kernel: &&mut Kernel| match kernel.variant {
        Some(_) => kernel.geometry == Geometry::Loop,
        None => kernel.geometry == Geometry::Fork && !settings.general_only && !out.plans.contains_key(&kernel.id()),
    };
    for kernel in out.kernels.iter_mut().chain(&mut out.variants).filter(is_ours) {
        let (id, float_mode) = (kernel.id(), float_mode_of(kernel, settings));
        module.edit(id, |func| {
            nest::rewrite_nests(module, func, |b, draft| {
                let guard = kernel.variant.as_mut().map(|variant| &mut variant.guard);
                let change = change(Nested { b, draft, guard, float_mode, report: &mut kernel.report });
                kernel.variant.iter_mut().for_each(|variant| variant.is_faster |= change == Change::Faster);
                change != Change::None
            })
        });
    }
}

pub fn normalize(state: &mut State) {
    // The host can work out a size that a select chooses, but not one that a branch does.
    for kernel in state.out.variants.iter().filter(|kernel| kernel.geometry == Geometry::Loop) {
        state.module.edit(kernel.id(), |func| crate::opt::branches_to_selects(state.module, func));
    }
    change_nests(state, |nested| {
        // A forking kernel has no plain form to keep for the reader, so a loop that cannot gain stays as it is.
        let may_gain = nested.guard.is_some() || nested.draft.may_gain_dimensions(nested.b.module);
        Change::Prepared.when(may_gain && nest::normalize(nested.b, nested.draft))
    });
    // A helper that could throw would keep a kernel's additions from being gathered.
    for kernel in state.out.variants.iter().filter(|kernel| kernel.geometry != Geometry::Loop) {
        if state.module.function(kernel.id()).has(Op::is_atomic_addition)
            && state.module.effects_of(kernel.id()).any(Effects::FAULTS)
        {
            state.module.edit(kernel.id(), |func| nest::inline_helpers(state.module, func));
        }
    }
}

pub fn delinearize_whole_rows(state: &mut State) {
    change_nests(state, |Nested { b, draft, guard, .. }| {
        Change::Faster.when(guard.is_some_and(|guard| nest::delinearize_whole_rows(b, draft, guard)))
    });
}

pub fn assume_usual_case(state: &mut State) {
    change_nests(state, |Nested { b, draft, guard, .. }| {
        Change::Prepared.when(guard.is_some_and(|guard| nest::assume_usual_case(b, draft, guard)))
    });
}

/// On the CPU, the author's chunks are what suits its threads and its caches.
pub fn merge_chunks(state: &mut State) {
    if state.module.options.target == Target::Gpu {
        change_nests(state, |Nested { b, draft, guard, .. }| {
            Change::Faster.when(guard.is_some_and(|guard| nest::merge_chunks(b, draft, guard)))
        });
    }
}

/// Only a team can run the parts in turn.
pub fn split_loops(state: &mut State) {
    if state.module.options.target == Target::Gpu {
        change_nests(state, |Nested { b, draft, guard, .. }| {
            Change::Prepared.when(guard.is_some() && nest::split_at_conflict(b, draft))
        });
    }
}

pub fn find_reductions(state: &mut State) {
    change_nests(state, |nested| {
        Change::Prepared.when(nest::find_reductions(nested.b.module, nested.draft, nested.float_mode.is_fast))
    });
}

pub fn share_loops(state: &mut State) {
    change_nests(state, |nested| {
        if let Some(ranked) = nest::with_ranks(nested.b.module, nested.draft) {
            *nested.draft = ranked;
        }
        let had_one_point = nested.draft.has_one_point(nested.b.func);
        let changed = nest::share_inner_loops(nested.b, nested.draft, nested.guard, nested.report);
        if changed && had_one_point {
            nested.draft.drop_first_dim();
        }
        Change::Faster.when(changed)
    });
}

/// A forking kernel would only flatten the loop again.
pub fn delinearize(state: &mut State) {
    change_nests(state, |nested| {
        Change::Faster.when(nested.guard.is_some() && nest::delinearize(nested.b, nested.draft))
    });
}

/// This needs no guard, so the general kernels get it too.
pub fn interchange(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for kernel in out.kernels.iter_mut().chain(&mut out.variants) {
        if module.function(kernel.id()).nests().all(|(_, nest)| nest.dims.len() == 1) {
            continue;
        }
        let changed = module.edit(kernel.id(), |func| {
            nest::rewrite_nests(module, func, |b, draft| {
                let changed = nest::interchange(module, draft);
                changed.then(|| kernel.report.remarks(b.loc, Remark::Interchanged));
                changed
            })
        });
        kernel.variant.iter_mut().for_each(|variant| variant.is_faster |= changed);
    }
}

pub fn vectorize(state: &mut State) {
    if state.module.options.target == Target::Cpu {
        change_nests(state, |Nested { b, draft, guard, report, .. }| {
            Change::Faster.when(guard.is_some_and(|guard| nest::mark_vector_loops(b, draft, guard, report)))
        });
    }
}

/// Once for the sums of a point, and again for those that only sharing a loop has made a point's own. Those of a
/// single loop wait for the last time, since they would hide the others.
pub fn keep_cells(state: &mut State, is_last: bool) {
    change_nests(state, |Nested { b, draft, guard, .. }| {
        Change::Faster.when(guard.is_some_and(|guard| nest::keep_cells_in_locals(b, draft, guard, is_last)))
    });
}
