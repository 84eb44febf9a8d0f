//! Applies the passes that work on one function at a time.

use super::{State, float_mode_of};
use crate::analysis::{LoopDepths, reachable};
use crate::ir::{Access, Effects, FuncId, Function, Loc, Op, Target, has_cycle};
use crate::plan::{Geometry, Kernel, Purpose};
use crate::report::{Remark, Run};
use crate::{lower, opt};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

pub fn narrow_math(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    // What kernels in different modes still share computes no floats.
    let kernels =
        || out.kernels.iter().chain(&out.variants).map(|kernel| (float_mode_of(kernel, state.settings), kernel.id()));
    for mode in kernels().map(|(mode, _)| mode).collect::<BTreeSet<_>>().into_iter().rev() {
        let roots: Vec<_> = kernels().filter(|&(own, _)| own == mode).map(|(_, id)| id).collect();
        out.float_modes.extend(reachable(module, &roots).into_iter().map(|id| (id, mode)));
    }
    let widens = |func: &Function| func.insts().any(|inst| func[inst].ty == crate::types::Ty::F64);
    for id in state.functions().into_iter().filter(|&id| widens(&module.function(id))) {
        let narrowed = module.edit(id, |func| opt::narrow_math(module, func, state.out.float_modes[&id].is_fast));
        remark(state, id, narrowed.into_iter().map(|loc| (loc, Remark::NarrowedMath)));
    }
}

fn remark(state: &mut State, id: FuncId, remarks: impl Iterator<Item = (Loc, Remark)>) {
    remarks.for_each(|(loc, remark)| state.function_reports.entry(id).or_default().remarks(loc, remark));
}

pub fn batch_exits(state: &mut State) {
    let module = state.module;
    if module.options.target != Target::Gpu || state.settings.general_only {
        return;
    }
    for id in state.functions().into_iter().filter(|&id| has_cycle(&module.function(id))) {
        let batched = module.edit(id, |func| opt::batch_exits(module, func));
        remark(state, id, batched.into_iter().map(|loc| (loc, Remark::BatchedExits(opt::BATCH_STEPS))));
    }
}

pub fn prove_counters(state: &mut State) {
    state.edit_all(
        |_| true,
        |module, func| {
            opt::remove_needless_checks(func);
            opt::drop_first_clears(func);
            opt::clean_up(module, func);
            opt::prove_counters(module, func);
        },
    );
}

pub fn version_loops(state: &mut State) {
    let module = state.module;
    let is_concerned = |&id: &FuncId| !state.settings.general_only && has_cycle(&module.function(id));
    for id in state.functions().into_iter().filter(is_concerned).collect::<Vec<_>>() {
        let outcomes = module.edit(id, |func| opt::version_loops(module, func)).into_iter();
        remark(
            state,
            id,
            outcomes
                .map(|(loc, outcome)| (loc, outcome.map_or_else(Remark::ChecksStay, |()| Remark::ChecksOutsideLoop))),
        );
    }
}

/// For the parallel loops whose inner loops no schedule has shared out, so that each thread is left with much to do.
pub fn speed_up_long_iterations(state: &mut State) {
    /// Such loops often have few iterations, and larger blocks would leave most multiprocessors without one.
    const BLOCK_THREADS: u32 = 64;
    let (module, out) = (state.module, &mut state.out);
    if module.options.target != Target::Gpu || state.settings.general_only {
        return;
    }
    let copied: FxHashSet<_> = out.variants.iter().filter_map(|copy| Some(copy.variant.as_ref()?.of)).collect();
    let scheduled = out.variants.iter().filter(|copy| copy.entry.launch_bounds.0 != 0);
    let scheduled: FxHashSet<_> = scheduled.filter_map(|copy| Some(copy.variant.as_ref()?.of)).collect();
    let is_usual = |kernel: &&mut Kernel| match &kernel.variant {
        Some(variant) => {
            matches!(variant.purpose, Purpose::Fast | Purpose::Checked) && !scheduled.contains(&variant.of)
        }
        None => !copied.contains(&kernel.id()),
    };
    let mut depths = LoopDepths::default();
    let mut kernels: Vec<_> = out.kernels.iter_mut().chain(&mut out.variants).filter(is_usual).collect();
    kernels.retain(|kernel| {
        kernel.geometry == Geometry::Loop && kernel.entry.launch_bounds.0 == 0 && depths.of(module, kernel.id()) > 1
    });
    let (roots, mut has_wide_loads): (Vec<_>, _) =
        (kernels.iter().map(|kernel| kernel.id()).collect(), FxHashSet::default());
    for id in reachable(module, &roots) {
        let has_loops = has_cycle(&module.function(id));
        let widened = if has_loops { module.edit(id, |func| opt::widen_loads(module, func)) } else { Vec::new() };
        if !widened.is_empty() || module.callees(id).iter().any(|callee| has_wide_loads.contains(callee)) {
            has_wide_loads.insert(id);
        }
        widened
            .into_iter()
            .for_each(|loc| state.function_reports.entry(id).or_default().remarks(loc, Remark::WideLoads));
    }
    // Gathered additions are best with few blocks.
    for kernel in kernels.into_iter().filter(|kernel| !module.function(kernel.id()).has(Op::is_atomic_addition)) {
        // Unless it is told that few blocks will do, ptxas saves registers by keeping only four loads in flight.
        kernel.entry.launch_bounds = (BLOCK_THREADS, if has_wide_loads.contains(&kernel.id()) { 4 } else { 0 });
    }
}

pub fn widen_indices(state: &mut State) {
    state.edit_all(has_cycle, opt::widen_indices);
}

pub fn split_sums(state: &mut State) {
    if state.module.options.target != Target::Cpu || state.settings.general_only {
        return;
    }
    for id in state.functions().into_iter().filter(|id| state.out.float_modes[id].reassociates).collect::<Vec<_>>() {
        let split = state.module.edit(id, |func| opt::split_sums(state.module, func));
        split.into_iter().for_each(|loc| state.function_reports.entry(id).or_default().runs(loc, Run::PartialSums));
    }
}

pub fn expand(state: &mut State) {
    let has_abstractions = |func: &Function| {
        func.has(|op| matches!(op, Op::Subscripts | Op::Load(Access::Speculative)))
            || func.insts().any(|inst| func[inst].op == Op::Allocate && func[inst].args.len() > 1)
    };
    state.edit_all(has_abstractions, lower::expand_abstractions);
}

pub fn release_arena(state: &mut State) {
    let (module, functions) = (state.module, state.functions());
    let bodies = |&id: &FuncId| module.function(id).nests().map(|(_, nest)| nest.body).collect::<Vec<_>>();
    let started: BTreeSet<_> = functions.iter().flat_map(bodies).chain(state.roots()).collect();
    for id in functions.into_iter().filter(|&id| module.effects_of(id).any(Effects::ALLOCATES)) {
        let scope = match started.contains(&id) {
            true => lower::Scope::Whole { may_wait_for_others: lower::may_wait_for_others(module, id) },
            false => lower::Scope::Callee,
        };
        module.edit(id, |func| {
            lower::release_early(module, func, scope);
            opt::clean_up(module, func);
        });
    }
}

pub fn publish_lazy_values(state: &mut State) {
    let kernels = state.out.kernels.iter().chain(&state.out.variants);
    let roots: Vec<_> = kernels.filter(|kernel| kernel.geometry != Geometry::Any).map(Kernel::id).collect();
    lower::publish_lazy_values(state.module, &roots);
}
