//! Applies the schedules for stencils, images and transposes.

use super::State;
use crate::ir::{Builder, Module, Target};
use crate::nest::{self, Draft, Guard};
use crate::plan::{Geometry, Kernel, Purpose};
use crate::report::Report;
use crate::schedule;

/// With the channels fixed too, copies for longer windows would not repay nvcc's time.
const MAX_WINDOW_WITH_CHANNELS: i128 = 5;

pub fn in_patches(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for kernel in std::mem::take(&mut out.variants) {
        let is_open = module.options.target == Target::Gpu
            && kernel.geometry == Geometry::Loop
            && kernel.entry.launch_bounds.0 == 0;
        match kernel.variant.as_ref().map(|variant| variant.purpose).filter(|_| is_open) {
            // It stays, for the sizes that its copies do not suit.
            Some(Purpose::Fast) => {
                out.variants.extend(copies_of(module, &kernel, None).into_iter().flatten().chain([kernel]))
            }
            Some(Purpose::Window(trips)) => {
                out.variants.extend(copies_of(module, &kernel, Some(trips)).unwrap_or(vec![kernel]))
            }
            _ => out.variants.push(kernel),
        }
    }
}

/// `None` if the loop is of no kind that these schedules are for.
fn copies_of(module: &Module, kernel: &Kernel, window: Option<i128>) -> Option<Vec<Kernel>> {
    let with_channels = |count| {
        let mut copy = kernel.copy(module, Purpose::Channels(count, window));
        change(module, &mut copy, |b, draft, guard, _| nest::fix_channels(b, draft, count, guard))?;
        change(module, &mut copy, schedule::in_patches).map(|()| copy)
    };
    if let Some(copies) = nest::CHANNEL_COUNTS.into_iter().map(with_channels).collect::<Option<Vec<_>>>() {
        return Some(if window.is_none_or(|trips| trips <= MAX_WINDOW_WITH_CHANNELS) { copies } else { Vec::new() });
    }
    let (mut transposed, mut patched) = (
        kernel.copy(module, Purpose::Transposed),
        kernel.copy(module, window.map_or(Purpose::Patches, Purpose::Window)),
    );
    match window.is_none().then(|| change(module, &mut transposed, schedule::through_tiles)).flatten() {
        Some(()) => Some(vec![transposed]),
        None => change(module, &mut patched, schedule::in_patches).map(|()| vec![patched]),
    }
}

fn change(
    module: &Module,
    copy: &mut Kernel,
    pass: impl Fn(&mut Builder, &mut Draft, &mut Guard, &mut Report) -> Option<()>,
) -> Option<()> {
    let (id, variant) = (copy.id(), copy.variant.as_mut()?);
    variant.is_faster = module.edit(id, |func| {
        nest::rewrite_nests(module, func, |b, draft| pass(b, draft, &mut variant.guard, &mut copy.report).is_some())
    });
    variant.is_faster.then_some(())
}
