//! Applies the schedules for stencils, images and transposes.

use super::State;
use crate::ir::{Builder, Module, Target};
use crate::nest::{self, Draft, Guard};
use crate::plan::{Geometry, Kernel, Purpose};
use crate::report::Report;
use crate::schedule;

type Schedule = fn(&mut Builder, &mut Draft, &mut Guard, &mut Report) -> Option<()>;

/// A fast kernel gains a copy, and stays for small sizes. A copy for a window is replaced, since it has that to fall back on.
pub fn in_patches(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for kernel in std::mem::take(&mut out.variants) {
        let is_open = module.options.target == Target::Gpu
            && kernel.geometry == Geometry::Loop
            && kernel.entry.launch_bounds.0 == 0;
        let copy = |purpose, schedule| copy_with(module, &kernel, purpose, schedule);
        match kernel.variant.as_ref().map(|variant| variant.purpose).filter(|_| is_open) {
            Some(Purpose::Fast) => {
                let found = copy(Purpose::Transposed, schedule::through_tiles)
                    .or_else(|| copy(Purpose::Patches, schedule::in_patches));
                out.variants.extend(found.into_iter().chain([kernel]));
            }
            Some(window @ Purpose::Window(_)) => {
                out.variants.push(copy(window, schedule::in_patches).unwrap_or(kernel))
            }
            _ => out.variants.push(kernel),
        }
    }
}

fn copy_with(module: &Module, kernel: &Kernel, purpose: Purpose, schedule: Schedule) -> Option<Kernel> {
    module.function(kernel.id()).nests().find(|(_, nest)| nest.dims.len() > 1 && !nest.has_teams())?;
    let mut copy = kernel.copy(module, purpose);
    let (id, variant) = (copy.id(), copy.variant.as_mut()?);
    variant.is_faster = module.edit(id, |func| {
        nest::rewrite_nests(module, func, |b, draft| schedule(b, draft, &mut variant.guard, &mut copy.report).is_some())
    });
    variant.is_faster.then_some(copy)
}
