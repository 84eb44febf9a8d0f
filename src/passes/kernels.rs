//! The passes that make the list of kernels, or need all of it.

use super::State;
use crate::analysis::Addresses;
use crate::ir::Target;
use crate::plan::{FieldUses, Gap, Geometry, Kernel, RegisterUses};
use crate::program::{EntryPoint, may_set_grid};
use crate::{check, lower, opt, plan};
use std::cell::LazyCell;

/// Hybridizer's runtime copies no reference back.
pub fn warn_of_shared_results(state: &mut State) {
    if state.module.options.host.inspects_arguments {
        check::warn_of_shared_results(state.module, &state.entries, state.diagnostics);
    }
}

pub fn separate_float_modes(state: &mut State) {
    let mode_of = |entry: &EntryPoint| (entry.float_mode.unwrap_or(state.settings.float_mode), entry.kernel);
    plan::separate_float_modes(state.module, &state.entries.iter().map(mode_of).collect::<Vec<_>>());
}

/// In a kernel with no parallel loop, such an array is on the stack already.
pub fn make_constant_tables(state: &mut State) {
    let module = state.module;
    for id in state.roots().into_iter().filter(|&id| module.function(id).nests().next().is_some()) {
        module.edit(id, |func| opt::make_constant_tables(module, func));
    }
}

pub fn make_kernels(state: &mut State) {
    let (module, uses) = (state.module, FieldUses::new(state.module, &state.roots()));
    state.out.addresses = Addresses::new(module, &state.functions());
    for entry in std::mem::take(&mut state.entries) {
        // A kernel that uses no static has no entry.
        let statics = state.statics.remove(&entry.kernel).unwrap_or_default();
        let kernel = Kernel::new(module, &uses, &state.out.addresses, statics, entry, state.diagnostics);
        check::refuse_overlaid_fields(module, &kernel, state.diagnostics);
        if kernel.geometry == Geometry::Threads {
            check::refuse_written_captures(module, &uses, kernel.id(), state.diagnostics);
        }
        state.out.kernels.push(kernel);
    }
}

pub fn keep_large_values_in_memory(state: &mut State) {
    let module = state.module;
    let reading = state.out.kernels.iter().filter(|kernel| kernel.block.address_offset.is_some());
    let blocks = reading.filter_map(|kernel| Some((kernel.id(), *module.function(kernel.id()).params().last()?)));
    plan::keep_in_memory(module, &state.roots(), &blocks.collect());
    state.out.kernels.iter_mut().for_each(|kernel| plan::fork_for_large_locals(module, kernel));
}

pub fn find_covers(state: &mut State) {
    let (module, roots) = (state.module, state.roots());
    let known = LazyCell::new(|| (FieldUses::new(module, &roots), RegisterUses::new(module, &roots)));
    // Hybridizer's runtime always gives a grid. Ours tells of a gap at the launch, if it is given none.
    let warns = LazyCell::new(|| module.options.host.inspects_arguments && !may_set_grid(module.types));
    for kernel in state.out.kernels.iter_mut().filter(|kernel| kernel.geometry == Geometry::Threads) {
        let cover = plan::find_cover(module, &known.0, &known.1, kernel);
        if let Some(gap @ Gap::UnknownBound(_)) = cover.gap.filter(|_| *warns) {
            state.diagnostics.push(gap.describe(module));
        }
        kernel.cover = Some(cover.into());
    }
}

/// An array that the kernel only writes still has to be uploaded, unless every element is written.
pub fn find_overwritten_arrays(state: &mut State) {
    let module = state.module;
    if module.options.target != Target::Gpu || !module.options.host.inspects_arguments || state.settings.general_only {
        return;
    }
    for kernel in &state.out.kernels {
        if !matches!(kernel.geometry, Geometry::Loop | Geometry::Fork) || kernel.block.address_offset.is_some() {
            continue;
        }
        let func = module.function(kernel.id());
        let is_only_written = |&position: &usize| {
            let usage = kernel.usages[position];
            usage.may_write() && !usage.may_read() && module.types.as_array(func[func.params()[position]].ty).is_some()
        };
        let positions: Vec<_> = (0..kernel.usages.len()).filter(is_only_written).collect();
        if !positions.is_empty() {
            state.out.overwrites.insert(kernel.id(), crate::nest::overwritten_parameters(module, &func, &positions));
        }
    }
}

pub fn make_fast_copies(state: &mut State) {
    let (module, uses) = (state.module, FieldUses::new(state.module, &state.roots()));
    let kernels = state.out.kernels.iter().filter(|_| !state.settings.general_only);
    state.out.variants.extend(kernels.filter_map(|kernel| plan::fast_copy(module, &uses, kernel)));
}

pub fn read_fields_on_host(state: &mut State) {
    state.out.variants.iter_mut().for_each(|copy| plan::read_fields_on_host(state.module, copy));
}

pub fn lay_out_shared_memory(state: &mut State) {
    let kernels = state.out.kernels.iter_mut().chain(&mut state.out.variants).collect();
    lower::lay_out_shared_memory(state.module, kernels, state.diagnostics);
}

/// The collectives' operators have gone through the passes as kernels, but are not launched.
pub fn take_operators(state: &mut State) {
    for collective in state.collectives {
        let is_operator = |kernel: &mut Kernel| collective.custom_operator() == Some(kernel.id());
        for operator in state.out.kernels.extract_if(.., is_operator).collect::<Vec<_>>() {
            check::check_operator(state.module, collective, &operator, state.diagnostics);
            state.operators.push(operator.id());
        }
    }
}
