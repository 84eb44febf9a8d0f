//! Turns the closed world into what CUDA C++ can say: kernels with their launch needs, and calls to the support code.

mod access;
mod alignment;
mod arena;
mod parallel;
mod services;
mod shared;
mod slice;
mod statics;
mod survivors;

use crate::diag::Diagnostics;
use crate::ir::{Effects, FuncId, Function, Module, Usage, verify};
use crate::opt;
use crate::program::{EntryPoint, FloatMode, Program, reachable};
use crate::types::FieldRef;
pub use access::FieldUse;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;
pub use services::Site;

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

pub struct Kernel {
    pub entry: EntryPoint,
    /// They follow the method's parameters.
    pub statics: Vec<Static>,
    /// For each parameter and static.
    pub usages: Vec<Usage>,
    pub fields: Vec<FieldUse>,
    pub geometry: Geometry,
    /// Host functions of the kernel's parameters and the geometry: the bytes of shared memory, and the trip count.
    pub shared_bytes: Option<Function>,
    pub iterations: Option<Function>,
    pub has_unsized_shared: bool,
}

pub struct Lowered {
    pub kernels: Vec<Kernel>,
    /// Callees first.
    pub functions: Vec<FuncId>,
    pub float_modes: FxHashMap<FuncId, FloatMode>,
    pub sites: Vec<Site>,
}

pub fn lower(
    program: &Program,
    entries: Vec<EntryPoint>,
    float_mode: FloatMode,
    diagnostics: &mut Diagnostics,
) -> Lowered {
    let module = program.module;
    let roots: Vec<_> = entries.iter().map(|entry| entry.kernel).collect();
    let each_function = |pass: &str, change: &mut dyn FnMut(&mut Function)| {
        for id in reachable(module, &roots) {
            module.edit(id, &mut *change);
            verify(module, &module.function(id), pass);
        }
    };

    summarize_all(module, &roots);
    let mut statics = statics::pass_statics(module, &roots);
    summarize_all(module, &roots);
    let mut kernels: Vec<_> = entries
        .into_iter()
        .map(|entry| access::describe(module, statics.remove(&entry.kernel).unwrap_or_default(), entry, diagnostics))
        .collect();

    parallel::lower_loops(program, &mut kernels, diagnostics);
    shared::lay_out(module, &mut kernels, diagnostics);
    let recursive = summarize_all(module, &roots);
    let extended = survivors::Extended::find(module, &reachable(module, &roots));
    each_function("releasing the arena", &mut |func| arena::release_early(module, func, &extended));
    each_function("loop analysis", &mut |func| {
        opt::remove_repeated_checks(func);
        opt::simplify(module, func);
        opt::prove_counters(module, func);
    });
    alignment::guard_misaligned(module, &reachable(module, &roots));
    let sites = services::call_support_code(module, &roots, &recursive);
    summarize_all(module, &roots);

    // A function that several kernels share is held to the strictest of their modes.
    let mut float_modes = FxHashMap::default();
    for kernel in &kernels {
        let mode = kernel.entry.float_mode.unwrap_or(float_mode);
        for id in reachable(module, &[kernel.entry.kernel]) {
            float_modes.entry(id).and_modify(|other: &mut FloatMode| *other = mode.min(*other)).or_insert(mode);
        }
    }
    Lowered { kernels, functions: reachable(module, &roots), float_modes, sites }
}

/// Recomputes every summary, now that all callees are known. Gives the recursive functions.
fn summarize_all(module: &Module, roots: &[FuncId]) -> Vec<FuncId> {
    let mut calls = DiGraphMap::<FuncId, ()>::new();
    for id in reachable(module, roots) {
        let func = module.function(id);
        calls.add_node(id);
        func.insts().flat_map(|inst| func[inst].op.callees()).for_each(|&callee| _ = calls.add_edge(id, callee, ()));
    }
    let mut recursive = Vec::new();
    for group in tarjan_scc(&calls) {
        let is_recursive = group.len() > 1 || calls.contains_edge(group[0], group[0]);
        for &id in &group {
            let params = vec![Usage::default(); module.function(id).params().len()];
            module.set_summary(id, crate::ir::Summary { effects: Effects::NONE, params });
        }
        let update = |&id: &FuncId| {
            let summary = opt::summarize(module, &module.function(id));
            let changed = module.summary(id).as_deref() != Some(&summary);
            module.set_summary(id, summary);
            changed
        };
        while group.iter().filter(|id| update(id)).count() > 0 && is_recursive {}
        recursive.extend(group.into_iter().filter(|_| is_recursive));
    }
    recursive
}
