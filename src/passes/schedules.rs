//! Applies the passes of [`crate::schedule`], each by the kernel's geometry.

use super::{State, float_mode_of};
use crate::ir::{Module, Op};
use crate::lower;
use crate::plan::{Geometry, Kernel, Purpose};
use crate::program::FloatMode;
use crate::report::Report;
use crate::schedule::{self, Gathering, Team};

pub fn distribute(state: &mut State) {
    let (module, roots) = (state.module, state.roots());
    // A loop in a recursive or a virtual method runs on the thread that meets it.
    for id in
        state.functions().into_iter().filter(|id| module.function(*id).nests().next().is_some() && !roots.contains(id))
    {
        module.edit(id, |func| schedule::distribute(module, func, Team::Alone, &mut Report::default()));
    }
    for kernel in std::mem::take(&mut state.out.variants) {
        let copies = distribute_copy(module, kernel, &mut state.out.report);
        state.out.variants.extend(copies);
    }
    for kernel in &mut state.out.kernels {
        // The report is about the form that runs.
        let is_replaced = state
            .out
            .variants
            .iter()
            .any(|copy| copy.variant.as_ref().is_some_and(|variant| variant.of == kernel.id()));
        let report = if is_replaced { &mut Report::default() } else { &mut state.out.report };
        distribute_kernel(module, kernel, None, report);
    }
}

/// Gathering additions gains too much to be lost to a misaligned array, and sharing loops too much to be lost to a long
/// array of bins. So such a kernel gets a second copy.
fn distribute_copy(module: &Module, mut kernel: Kernel, report: &mut Report) -> Vec<Kernel> {
    let func = module.function(kernel.id());
    let pack = (kernel.geometry == Geometry::Loop).then(|| schedule::choose_pack(module, &func, report)).flatten();
    let (plain, has_sums) = (kernel.clone(), func.nests().any(|(_, nest)| !nest.reductions.is_empty()));
    let variant = kernel.variant.as_mut().expect("a copy has a guard");
    let needs_alignment =
        pack.as_ref().is_some_and(|pack| schedule::require_alignment(module, &func, pack, &mut variant.guard));
    let second =
        if needs_alignment { Some(Purpose::Unaligned) } else { variant.is_faster.then_some(Purpose::Ungathered) };
    let mut second = second.filter(|_| has_sums).map(|purpose| plain.copy(module, purpose));
    variant.is_faster |= pack.is_some();
    distribute_kernel(module, &mut kernel, pack.as_ref(), report);
    second.iter_mut().for_each(|second| distribute_kernel(module, second, None, report));
    [kernel].into_iter().chain(second).collect()
}

fn distribute_kernel(module: &Module, kernel: &mut Kernel, pack: Option<&schedule::Pack>, report: &mut Report) {
    let id = kernel.id();
    match kernel.geometry {
        Geometry::Loop => {
            kernel.iterations = module.edit(id, |func| schedule::distribute(module, func, Team::Launch(pack), report))
        }
        Geometry::Fork => module.edit(id, |func| {
            schedule::flatten(module, func);
            lower::fork(module, func);
        }),
        _ if module.function(id).nests().next().is_none() => {}
        Geometry::Threads | Geometry::Any => {
            _ = module.edit(id, |func| schedule::distribute(module, func, Team::Grid, report))
        }
    }
}

pub fn specialize(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for mut kernel in std::mem::take(&mut out.variants) {
        if module.edit(kernel.id(), |func| schedule::unswitch(module, func, &mut out.report)) {
            kernel.variant.iter_mut().for_each(|variant| variant.is_faster = true);
        } else if kernel.geometry == Geometry::Threads {
            out.variants.extend(schedule::copies_for_block_shapes(module, &kernel, &mut out.report));
        }
        out.variants.push(kernel);
    }
    state.drop_idle_copies(|func| func.has(Op::is_atomic_addition));
}

pub fn gather_additions(state: &mut State) {
    for kernel in &mut state.out.variants {
        let reorders_floats = float_mode_of(kernel, state.settings) == FloatMode::FastMath;
        let (id, how) = (kernel.id(), Gathering { owns_block: kernel.geometry == Geometry::Loop, reorders_floats });
        let variant = kernel.variant.as_mut().expect("a copy has a guard");
        if variant.purpose != Purpose::Ungathered
            && schedule::gather_additions(state.module, id, &how, &mut variant.guard, &mut state.out.report)
        {
            // Each thread or block ends with an atomic of its own, so there should be few.
            (variant.is_faster, kernel.iterations) = (true, None);
        }
    }
    state.drop_idle_copies(|_| false);
}
