//! Applies the schedules for stencils, images and transposes.

use super::State;
use crate::ir::{Builder, Module, Op, Target, has_cycle};
use crate::nest::{self, Draft, Guard, WINDOW_SIZES};
use crate::plan::{Geometry, Kernel, Purpose};
use crate::report::{Remark, Report};
use crate::schedule;

/// Copies for longer windows would not repay nvcc's time if each is made for several numbers of channels, or if it only
/// unrolls.
const MAX_WINDOW_WITH_CHANNELS: i128 = 5;
const MAX_WINDOW_WITHOUT_PATCHES: i128 = 7;

/// Puts its copies before each fast kernel, which stays for the sizes that they do not suit.
pub fn in_patches(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    let is = |kernel: &Kernel, purpose| kernel.variant.as_ref().is_some_and(|variant| variant.purpose == purpose);
    let mut rest = std::mem::take(&mut out.variants).into_iter().peekable();
    while let Some(kernel) = rest.next() {
        let is_open = module.options.target == Target::Gpu && kernel.geometry == Geometry::Loop;
        if is_open && is(&kernel, Purpose::Fast) && kernel.entry.launch_bounds.0 == 0 {
            // A patch makes no checks anyway, so it is better off without a bet on them that a border could lose. But it
            // cannot see through the loops that ranking the checks has doubled.
            let is_ranked = |copy: &Kernel| {
                module
                    .function(copy.id())
                    .nests()
                    .any(|(_, nest)| module.function(nest.body).has(|op| matches!(op, Op::Record(_))))
            };
            let cautious = rest.peek().filter(|next| is(next, Purpose::Checked) && !is_ranked(next));
            let copies = cautious.into_iter().chain([&kernel]).find_map(|source| copies_of(module, source));
            out.variants
                .extend(copies.unwrap_or_else(|| with_windows(module, &kernel, None, MAX_WINDOW_WITHOUT_PATCHES)));
        }
        out.variants.push(kernel);
    }
}

/// `None` if the loop is of no kind that these schedules are for.
fn copies_of(module: &Module, kernel: &Kernel) -> Option<Vec<Kernel>> {
    let has_dimensions = module.function(kernel.id()).nests().any(|(_, nest)| nest.dims.len() > 1);
    let in_patches = |plain: Kernel, channels, longest| {
        let copies = with_windows(module, &plain, channels, longest).into_iter().chain([plain]);
        let copies: Vec<_> = copies.filter_map(|copy| changed(module, copy, schedule::in_patches)).collect();
        (!copies.is_empty()).then_some(copies)
    };
    if has_dimensions {
        let with_channels = |count| {
            let copy = kernel.copy(module, Purpose::Channels(count, None));
            let copy = changed(module, copy, |b, draft, guard, _| nest::fix_channels(b, draft, count, guard))?;
            in_patches(copy, Some(count), MAX_WINDOW_WITH_CHANNELS)
        };
        if let Some(copies) = nest::CHANNEL_COUNTS.into_iter().map(with_channels).collect::<Option<Vec<_>>>() {
            return Some(copies.concat());
        }
        if let Some(copy) = changed(module, kernel.copy(module, Purpose::Transposed), schedule::through_tiles) {
            return Some(vec![copy]);
        }
    }
    in_patches(kernel.copy(module, Purpose::Patches), None, i128::MAX)
}

/// A copy for each usual size of the window that the loop slides, if it has one.
fn with_windows(module: &Module, kernel: &Kernel, channels: Option<u32>, longest: i128) -> Vec<Kernel> {
    let has_loops = module.function(kernel.id()).nests().any(|(_, nest)| has_cycle(&module.function(nest.body)));
    let with_window = |trips| {
        let purpose = channels.map_or(Purpose::Window(trips), |count| Purpose::Channels(count, Some(trips)));
        let copy = changed(module, kernel.copy(module, purpose), |b, draft, guard, _| {
            nest::fix_window(b, draft, trips, guard)
        })?;
        Some((trips, copy))
    };
    let sizes = WINDOW_SIZES.into_iter().take_while(|&trips| has_loops && trips <= longest);
    let (sizes, mut copies): (Vec<_>, Vec<_>) = sizes.map_while(with_window).unzip();
    for copy in &mut copies {
        let func = module.function(copy.id());
        func.nests().for_each(|(nest, _)| copy.report.remarks(func[nest].loc, Remark::Windows(sizes.clone())));
    }
    copies
}

fn changed(
    module: &Module,
    mut copy: Kernel,
    pass: impl Fn(&mut Builder, &mut Draft, &mut Guard, &mut Report) -> Option<()>,
) -> Option<Kernel> {
    let (id, variant) = (copy.id(), copy.variant.as_mut()?);
    variant.is_faster = module.edit(id, |func| {
        nest::rewrite_nests(module, func, |b, draft| pass(b, draft, &mut variant.guard, &mut copy.report).is_some())
    });
    variant.is_faster.then_some(copy)
}
