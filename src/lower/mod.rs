//! Turns the closed world into what CUDA C++ can say: kernels with their launch needs, and calls to the support code.

mod access;
mod alignment;
mod arena;
mod barriers;
mod interleave;
mod parallel;
mod polling;
mod privatize;
mod report;
mod services;
mod shared;
mod sharing;
mod slice;
mod specialize;
mod statics;
mod survivors;
mod transpose;

use crate::analysis::{Addresses, reachable, summarize_all};
use crate::diag::Diagnostics;
use crate::ir::{FuncId, Function, Module, Usage, verify};
use crate::opt;
use crate::program::{EntryPoint, FloatMode, Program};
use crate::types::FieldRef;
pub use access::{FieldUse, ParameterUse};
use report::Report;
use rustc_hash::FxHashMap;
pub use services::Site;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    /// Reads thread indices, and runs once per thread.
    Threads,
    /// Runs once per thread, but cannot tell them apart.
    Any,
    /// One parallel loop, whose set-up every thread repeats.
    Loop,
    /// Sequential code on one thread, which hands its loops to the others.
    Fork,
}

/// A static field that the host sends with each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Static {
    pub field: FieldRef,
    pub by_ref: bool,
}

/// A copy of a kernel for some of its launches.
#[derive(Clone)]
pub struct Variant {
    pub of: FuncId,
    /// A host function like those of [`Kernel`], which gives 0 if this copy must not run.
    pub guard: Function,
}

#[derive(Clone)]
pub struct Kernel {
    pub entry: EntryPoint,
    /// They follow the method's parameters.
    pub statics: Vec<Static>,
    /// For each parameter and static.
    pub usages: Vec<Usage>,
    pub parameter_uses: Vec<ParameterUse>,
    pub fields: Vec<FieldUse>,
    pub geometry: Geometry,
    /// Host functions of the kernel's parameters and the geometry: the bytes of shared memory, and the trip count.
    pub shared_bytes: Option<Function>,
    pub iterations: Option<Function>,
    pub has_unsized_shared: bool,
    pub variant: Option<Variant>,
}

pub struct Lowered {
    pub kernels: Vec<Kernel>,
    /// Best first.
    pub variants: Vec<Kernel>,
    pub report: Report,
    /// Callees first.
    pub functions: Vec<FuncId>,
    pub float_modes: FxHashMap<FuncId, FloatMode>,
    pub sites: Vec<Site>,
    pub addresses: Addresses,
}

pub fn lower(
    program: &Program,
    entries: Vec<EntryPoint>,
    float_mode: FloatMode,
    specializes: bool,
    diagnostics: &mut Diagnostics,
) -> Lowered {
    let module = program.module;
    let roots: Vec<_> = entries.iter().map(|entry| entry.kernel).collect();
    summarize_all(module, &roots);
    barriers::warn_of_divergence(module, &roots, diagnostics);
    polling::warn_of_polling(module, &roots, diagnostics);
    let mut report = Report::default();
    for id in reachable(module, &roots).into_iter().filter(|&id| parallel::loops(&module.function(id)).next().is_some())
    {
        module.edit(id, |func| transpose::transpose_loops(module, func, &mut report));
    }
    let mut statics = statics::pass_statics(module, &roots);
    summarize_all(module, &roots);
    let uses = access::FieldUses::new(module, &roots);
    let addresses = Addresses::new(module, &reachable(module, &roots));
    let mut kernels: Vec<_> = entries
        .into_iter()
        .map(|entry| {
            access::describe(
                module,
                &uses,
                &addresses,
                statics.remove(&entry.kernel).unwrap_or_default(),
                entry,
                diagnostics,
            )
        })
        .collect();

    parallel::choose_geometries(module, &uses, &mut kernels, diagnostics);

    let mode_of = |kernel: &Kernel| kernel.entry.float_mode.unwrap_or(float_mode);
    let mut variants = Vec::new();
    for kernel in &mut kernels {
        variants.extend(
            specializes
                .then(|| specialize::variants(module, kernel, mode_of(kernel), &mut report))
                .into_iter()
                .flatten(),
        );
        parallel::finish(module, kernel, &mut report);
    }
    let general = kernels.len();
    kernels.extend(variants);
    let roots: Vec<_> = kernels.iter().map(|kernel| kernel.entry.kernel).collect();

    // A function that several kernels share is held to the strictest of their modes.
    let mut float_modes = FxHashMap::default();
    for mode in kernels.iter().map(mode_of).collect::<BTreeSet<_>>().into_iter().rev() {
        let roots: Vec<_> =
            kernels.iter().filter(|kernel| mode_of(kernel) == mode).map(|kernel| kernel.entry.kernel).collect();
        float_modes.extend(reachable(module, &roots).into_iter().map(|id| (id, mode)));
    }
    shared::lay_out(module, &mut kernels, diagnostics);
    let recursive = summarize_all(module, &roots);
    for id in reachable(module, &roots) {
        module.edit(id, |func| {
            arena::release_early(module, func);
            verify(module, func, "releasing the arena");
            tune(module, func, float_modes[&id], specializes, &mut report);
        });
    }
    alignment::guard_misaligned(module, &reachable(module, &roots));
    let sites = services::call_support_code(module, &roots, &recursive);
    summarize_all(module, &roots);
    let variants = kernels.split_off(general);
    Lowered { kernels, variants, report, functions: reachable(module, &roots), float_modes, sites, addresses }
}

/// The passes that only make code faster.
fn tune(module: &Module, func: &mut Function, float_mode: FloatMode, copies_loops: bool, report: &mut Report) {
    let method = func.method;
    for loc in opt::narrow_math(module, func, float_mode == FloatMode::FastMath) {
        report.applied(method, loc, "double arithmetic is done in float");
    }
    opt::remove_repeated_checks(func);
    opt::drop_first_clears(func);
    opt::clean_up(module, func);
    opt::prove_counters(module, func);
    for (loc, outcome) in copies_loops.then(|| opt::version_loops(module, func)).into_iter().flatten() {
        match outcome {
            Ok(()) => report.applied(method, loc, "this loop's checks are made once, before or after it"),
            Err(why) => report.blocked(method, loc, "taking the checks out of this loop", why),
        }
    }
    verify(module, func, "tuning");
}
