//! Drops what the runtime could not launch from the manifest: a copy, or a plan, that needs a host function with an
//! operation that routines lack. The general kernel is always there, so that costs only speed, and the report says so.

use super::State;
use crate::ir::{FuncId, Function, Target};
use crate::plan::{Kernel, routine};
use crate::report::Remark;

pub fn drop_what_cannot_run(state: &mut State) {
    let (module, out, lacking) = (state.module, &mut state.out, state.settings.without_instruction.as_deref());
    if module.options.target != Target::Gpu {
        return;
    }
    let runs = |func: &Function, steps: &[FuncId]| {
        let encoded = routine::encode(module.types, &|_| 0, func, steps);
        encoded.is_some_and(|encoded| lacking.is_none_or(|name| !encoded.has_instruction(name)))
    };
    let mut remarks = Vec::new();

    let steps_of = |general: FuncId| out.steps_of(general).map(Kernel::id).collect::<Vec<_>>();
    let bad_plans: Vec<_> =
        out.plans.iter().filter(|(id, plan)| !runs(&plan.func, &steps_of(**id))).map(|(&id, _)| id).collect();
    for general in bad_plans {
        let steps: Vec<_> = out.steps_of(general).map(Kernel::id).collect();
        out.kernels.retain(|kernel| !steps.contains(&kernel.id()));
        out.variants.retain(|copy| copy.variant.as_ref().is_none_or(|variant| !steps.contains(&variant.of)));
        out.plans.shift_remove(&general);
        remarks.push((general, Remark::PlanDropped));
    }

    let is_bad = |copy: &mut Kernel| {
        let guard = copy.variant.as_ref().map(|variant| variant.guard.for_host(module));
        guard.iter().chain(&copy.shared_bytes).any(|func| !runs(func, &[]))
    };
    remarks
        .extend(out.variants.extract_if(.., is_bad).filter_map(|copy| Some((copy.variant?.of, Remark::CopyDropped))));

    // A loop is right under any grid, and an array that is not known to be overwritten is only sent.
    for kernel in out.kernels.iter_mut().chain(&mut out.variants) {
        kernel.iterations.take_if(|func| !runs(func, &[]));
    }
    out.overwrites.values_mut().for_each(|tests| tests.retain(|(_, test)| runs(test, &[])));

    for (general, remark) in remarks {
        let is_form = |kernel: &&mut Kernel| kernel.variant.as_ref().map_or(kernel.id(), |it| it.of) == general;
        let first = out.variants.iter_mut().chain(&mut out.kernels).find(is_form).expect("the general kernel stays");
        first.report.remarks(module.start_of(first.entry.method), remark);
    }
}
