//! Applies the passes of [`crate::schedule`], each by the kernel's geometry.

use super::{State, float_mode_of};
use crate::analysis::Loops;
use crate::ir::{Builder, Graph, Module, Op, Target, has_cycle};
use crate::lower;
use crate::nest::{self, Draft};
use crate::plan::{Geometry, Kernel, Purpose, Variant};
use crate::report::Report;
use crate::schedule::{self, Gathering, Team, Teamwork};
use rustc_hash::FxHashSet;

pub fn distribute(state: &mut State) {
    let (module, roots) = (state.module, state.roots());
    // A loop in a recursive or a virtual method runs on the thread that meets it.
    for id in
        state.functions().into_iter().filter(|id| module.function(*id).nests().next().is_some() && !roots.contains(id))
    {
        module.edit(id, |func| schedule::distribute(module, func, Team::Alone, &mut Report::default()));
    }
    for kernel in std::mem::take(&mut state.out.variants) {
        let copies = distribute_copy(module, kernel);
        state.out.variants.extend(copies);
    }
    for kernel in &mut state.out.kernels {
        distribute_kernel(module, kernel, None);
    }
}

/// Gathering additions gains too much to be lost to a misaligned array, and sharing loops too much to be lost to a long
/// array of bins. So such a kernel gets a second copy.
fn distribute_copy(module: &Module, mut kernel: Kernel) -> Vec<Kernel> {
    if variant_of(&mut kernel).purpose == Purpose::Small {
        let (id, report) = (kernel.id(), &mut kernel.report);
        kernel.iterations = module.edit(id, |func| schedule::distribute(module, func, Team::Few, report));
        return vec![kernel];
    }
    let func = module.function(kernel.id());
    let pack = (kernel.geometry == Geometry::Loop).then(|| schedule::choose_pack(module, &func)).flatten();
    let (plain, has_sums) = (kernel.clone(), func.nests().any(|(_, nest)| !nest.reductions.is_empty()));
    let variant = kernel.variant.as_mut().expect("a copy has a guard");
    let needs_alignment =
        pack.as_ref().is_some_and(|pack| schedule::require_alignment(module, &func, pack, &mut variant.guard));
    let second =
        if needs_alignment { Some(Purpose::Unaligned) } else { variant.is_faster.then_some(Purpose::Ungathered) };
    let mut second = second.filter(|_| has_sums).map(|purpose| plain.copy(module, purpose));
    variant.is_faster |= pack.is_some();
    distribute_kernel(module, &mut kernel, pack.as_ref());
    second.iter_mut().for_each(|second| distribute_kernel(module, second, None));
    [kernel].into_iter().chain(second).collect()
}

fn distribute_kernel(module: &Module, kernel: &mut Kernel, pack: Option<&schedule::Pack>) {
    let (id, report) = (kernel.id(), &mut kernel.report);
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
        if module.edit(kernel.id(), |func| schedule::unswitch(module, func, &mut kernel.report)) {
            kernel.variant.iter_mut().for_each(|variant| variant.is_faster = true);
        } else if kernel.geometry == Geometry::Threads {
            out.variants.extend(schedule::copies_for_block_shapes(module, &kernel));
        }
        out.variants.push(kernel);
    }
    state.drop_idle_copies(|func| func.has(Op::is_atomic_addition));
}

pub fn gather_additions(state: &mut State) {
    for kernel in &mut state.out.variants {
        // The gathered sums meet in atomics, whose order differs from run to run. Only fast math allows that.
        let reorders_floats = float_mode_of(kernel, state.settings).is_fast;
        let (id, how) = (kernel.id(), Gathering { owns_block: kernel.geometry == Geometry::Loop, reorders_floats });
        let variant = kernel.variant.as_mut().expect("a copy has a guard");
        if variant.purpose != Purpose::Ungathered
            && schedule::gather_additions(state.module, id, &how, &mut variant.guard, &mut kernel.report)
        {
            // Each thread or block ends with an atomic of its own, so there should be few.
            (variant.is_faster, kernel.iterations) = (true, None);
        }
    }
    state.drop_idle_copies(|_| false);
}

pub fn merge_accumulators(state: &mut State) {
    schedule::merge_accumulators(state.module, state.out.kernels.iter_mut().chain(&mut state.out.variants).collect());
}

/// A loop that a plan repeats takes a microsecond or two if it is small, and most of that is the time of one thread. So the
/// schedules that give a thread several points would double it.
pub fn copy_for_small_steps(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    let mut repeated = FxHashSet::default();
    for plan in out.plans.values().map(|plan| &plan.func).filter(|_| module.options.target == Target::Gpu) {
        let insts =
            Graph::new(plan).loops().into_iter().flat_map(|found| found.blocks).flat_map(|block| &plan[block].insts);
        repeated.extend(insts.flat_map(|&inst| plan[inst].op.callees()).copied());
    }
    for mut kernel in std::mem::take(&mut out.variants) {
        let variant = variant_of(&mut kernel);
        // Behind a lost bet, a light loop has nothing better either.
        if matches!(variant.purpose, Purpose::Fast | Purpose::Checked) && repeated.contains(&variant.of) {
            let mut copy = kernel.copy(module, Purpose::Small);
            let (func, variant) = (module.function(copy.id()), variant_of(&mut copy));
            variant.is_faster = true;
            let is_useful = schedule::require_few_points(module, &func, &mut variant.guard);
            out.variants.extend(is_useful.then_some(copy));
        }
        out.variants.push(kernel);
    }
}

/// For each purpose, puts before each fast loop kernel a copy on which `change` succeeds.
fn add_copies(
    state: &mut State,
    purposes: &[Purpose],
    mut change: impl FnMut(&mut Builder, &mut Draft, &mut Kernel, &mut Report) -> bool,
) {
    let (module, out) = (state.module, &mut state.out);
    for kernel in std::mem::take(&mut out.variants) {
        // Behind a lost bet, only teams gain enough to be worth more copies.
        let is_fast = kernel.variant.as_ref().is_some_and(|variant| {
            variant.purpose == Purpose::Fast
                || variant.purpose == Purpose::Checked && matches!(purposes[0], Purpose::Teams | Purpose::Parts)
        });
        // These schedules need blocks of their own size, and are for points that have loops.
        let has_loops = module.function(kernel.id()).nests().any(|(_, nest)| has_cycle(&module.function(nest.body)));
        let is_open = is_fast && has_loops && kernel.geometry == Geometry::Loop && kernel.entry.launch_bounds.0 == 0;
        for &purpose in purposes.iter().filter(|_| is_open && module.options.target == Target::Gpu) {
            let mut copy = kernel.copy(module, purpose);
            let mut report = std::mem::take(&mut copy.report);
            if module.edit(copy.id(), |func| {
                nest::rewrite_nests(module, func, |b, draft| change(b, draft, &mut copy, &mut report))
            }) {
                variant_of(&mut copy).is_faster = true;
                out.variants.push(Kernel { report, ..copy });
            }
        }
        out.variants.push(kernel);
    }
}

fn variant_of(kernel: &mut Kernel) -> &mut Variant {
    kernel.variant.as_mut().expect("a copy has a guard")
}

/// For a body that reduces a row and then maps it. Once the map is shared out, each of its threads repeats the reduction.
pub fn form_teams_for_rows(state: &mut State) {
    form_teams_where(state, Purpose::Teams, |_, draft, _| {
        let loops = Loops::new(&draft.body);
        let carries: Vec<_> = loops.ids().map(|id| loops.carries(id)).collect();
        loops.ids().all(|id| loops.is_innermost(id)) && carries.contains(&true) && carries.contains(&false)
    });
}

pub fn form_teams(state: &mut State) {
    let kernels_with = |state: &State, purpose| -> Vec<_> {
        let variants = state.out.variants.iter().filter_map(|copy| copy.variant.as_ref());
        variants.filter(|variant| variant.purpose == purpose).map(|variant| variant.of).collect()
    };
    let done = kernels_with(state, Purpose::Teams);
    form_teams_where(state, Purpose::Parts, |_, _, variant| !done.contains(&variant.of));
    // For one point, that copy suits every length.
    let split = kernels_with(state, Purpose::Parts);
    form_teams_where(state, Purpose::Teams, |b, draft, variant| {
        !(done.contains(&variant.of) || split.contains(&variant.of) && draft.has_one_point(b.func))
    });
}

fn form_teams_where(state: &mut State, purpose: Purpose, is_chosen: impl Fn(&Builder, &Draft, &Variant) -> bool) {
    let settings = state.settings;
    add_copies(state, &[purpose], |b, draft, copy, report| {
        if !is_chosen(b, draft, variant_of(copy)) {
            return false;
        }
        let reorders_floats = float_mode_of(copy, settings).reassociates;
        // While a team's owners take their steps, other teams must keep the memory busy.
        copy.entry.launch_bounds = (schedule::TEAM_THREADS, 4);
        let how = Teamwork { reorders_floats, is_split: purpose == Purpose::Parts };
        schedule::form_teams(b, draft, how, &mut variant_of(copy).guard, report).is_some()
    });
}

pub fn tile(state: &mut State) {
    add_copies(state, &schedule::TILE_SHAPES.map(Purpose::Tiles), |b, draft, copy, report| {
        let Variant { purpose: Purpose::Tiles(shape), guard, .. } = variant_of(copy) else {
            unreachable!("the copy is for tiles")
        };
        let blocks = schedule::tile(b, draft, *shape, guard, report);
        blocks.map(|blocks| copy.entry.launch_bounds = (schedule::TILE_THREADS, blocks)).is_some()
    });
    // Where the sizes allow tiles, nothing else is as fast.
    state
        .out
        .variants
        .sort_by_key(|copy| !copy.variant.as_ref().is_some_and(|variant| matches!(variant.purpose, Purpose::Tiles(_))));
}
