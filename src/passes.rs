//! The middle end: the one ordered list of passes. After each, summaries are renewed and what changed is verified.
//! `docs/compiler.md` follows a kernel through them.

use crate::analysis::{Addresses, reachable, refresh_summaries};
use crate::diag::Diagnostics;
use crate::ir::{Access, Builder, Effects, FuncId, Function, Module, Op, Target, verify};
use crate::lower::Lowered;
use crate::nest::{Draft, Guard};
use crate::plan::{FieldUses, Geometry, Kernel, Purpose, Static};
use crate::program::collectives::Collective;
use crate::program::{EntryPoint, FloatMode};
use crate::report::Report;
use crate::schedule::{Gathering, Team};
use crate::{check, lower, nest, opt, plan, schedule};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub struct Pass {
    pub name: &'static str,
    run: fn(&mut State),
}

pub const PASSES: [Pass; 24] = [
    // Which launches there are.
    Pass { name: "closed-world", run: |_| {} },
    Pass { name: "barriers", run: |state| check::warn_of_divergence(state.module, &state.roots(), state.diagnostics) },
    Pass { name: "polling", run: |state| check::warn_of_polling(state.module, &state.roots(), state.diagnostics) },
    Pass { name: "statics", run: |state| state.statics = plan::pass_statics(state.module, &state.roots()) },
    Pass { name: "kernels", run: make_kernels },
    // Which loops there are. Reductions are found while the body is still whole.
    Pass { name: "normalize", run: normalize },
    Pass { name: "reductions", run: find_reductions },
    Pass { name: "share-loops", run: share_loops },
    Pass { name: "delinearize", run: delinearize },
    Pass { name: "interchange", run: interchange },
    Pass { name: "vectorize", run: vectorize },
    // Which thread does what.
    Pass { name: "distribute", run: distribute },
    Pass { name: "specialize", run: specialize },
    // Loops on one thread. Versioning needs counters proved, and leaves loops whose indices can be widened.
    Pass { name: "narrow-math", run: narrow_math },
    Pass { name: "counters", run: prove_counters },
    Pass { name: "version-loops", run: version_loops },
    Pass { name: "widen-indices", run: |state| state.edit_all(has_loops, opt::widen_indices) },
    // After versioning, since it turns faults into ways out of their loops.
    Pass { name: "gather-additions", run: gather_additions },
    // What makes the code legal. Shared memory goes before the arena, which would take it for an allocation.
    Pass { name: "expand", run: |state| state.edit_all(has_abstractions, lower::expand_abstractions) },
    Pass { name: "shared-memory", run: lay_out_shared_memory },
    Pass { name: "arena", run: release_arena },
    Pass { name: "alignment", run: |state| lower::guard_misaligned(state.module, &state.functions()) },
    Pass { name: "services", run: |state| state.out.sites = lower::call_support_code(state.module, &state.roots()) },
    Pass { name: "operators", run: take_operators },
];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// That of the command line; a kernel may have its own.
    pub float_mode: FloatMode,
    /// Makes no specialised copies of kernels or loops.
    pub general_only: bool,
    /// The name of a pass after which the IR is printed to standard error.
    pub dump_ir_after: Option<String>,
}

struct State<'a> {
    module: &'a Module<'a>,
    settings: &'a Settings,
    diagnostics: &'a mut Diagnostics,
    collectives: &'a [Collective],
    /// Until they have become kernels.
    entries: Vec<EntryPoint>,
    statics: FxHashMap<FuncId, Vec<Static>>,
    /// The collectives' operators, once they are no longer among the kernels.
    operators: Vec<FuncId>,
    out: Lowered,
}

pub fn run<'a>(
    module: &'a Module<'a>,
    entries: Vec<EntryPoint>,
    collectives: &'a [Collective],
    settings: &'a Settings,
    diagnostics: &'a mut Diagnostics,
) -> Lowered {
    let (statics, operators, out) = Default::default();
    let mut state = State { module, settings, diagnostics, collectives, entries, statics, operators, out };
    for pass in &PASSES {
        (pass.run)(&mut state);
        for id in refresh_summaries(module, &state.roots()) {
            verify(module, &module.function(id), pass.name);
        }
        if settings.dump_ir_after.as_deref() == Some(pass.name) {
            state.roots().into_iter().for_each(|root| eprintln!("{}", dump(module, root)));
        }
    }
    Lowered { functions: state.functions(), ..state.out }
}

/// A kernel, and then all that it calls.
fn dump(module: &Module, kernel: FuncId) -> String {
    let function = |id: FuncId| {
        let word = if id == kernel { "kernel" } else { "function" };
        format!("{word} {}\n{}", module.display_function(id), module.function(id).display_blocks(module))
    };
    reachable(module, &[kernel]).into_iter().rev().map(function).collect()
}

impl State<'_> {
    fn roots(&self) -> Vec<FuncId> {
        let kernels = self.out.kernels.iter().chain(&self.out.variants).map(Kernel::id);
        self.entries.iter().map(|entry| entry.kernel).chain(kernels).chain(self.operators.iter().copied()).collect()
    }

    fn functions(&self) -> Vec<FuncId> {
        reachable(self.module, &self.roots())
    }

    fn edit_all(&self, is_concerned: impl Fn(&Function) -> bool, mut change: impl FnMut(&Module, &mut Function)) {
        for id in self.functions().into_iter().filter(|&id| is_concerned(&self.module.function(id))) {
            self.module.edit(id, |func| change(self.module, func));
        }
    }

    /// Offers a nest pass the loops that we may rearrange: those of each copy, whose guard it gets, and those of forking
    /// kernels, which have no copy. It says what it did.
    fn change_nests(&mut self, mut change: impl FnMut(Nested) -> Change) {
        let (module, settings, out) = (self.module, self.settings, &mut self.out);
        let is_ours = |kernel: &&mut Kernel| match kernel.variant {
            Some(_) => kernel.geometry == Geometry::Loop,
            None => kernel.geometry == Geometry::Fork && !settings.general_only,
        };
        for kernel in out.kernels.iter_mut().chain(&mut out.variants).filter(is_ours) {
            let (id, float_mode) = (kernel.id(), float_mode_of(kernel, settings));
            module.edit(id, |func| {
                nest::rewrite_nests(module, func, |b, draft| {
                    let guard = kernel.variant.as_mut().map(|variant| &mut variant.guard);
                    let change = change(Nested { b, draft, guard, float_mode, report: &mut out.report });
                    kernel.variant.iter_mut().for_each(|variant| variant.is_faster |= change == Change::Faster);
                    change != Change::None
                })
            });
        }
    }

    /// Drops the copies that no pass has sped up, unless one still may.
    fn drop_idle_copies(&mut self, may_yet_gain: impl Fn(&Function) -> bool) {
        let is_faster = |kernel: &Kernel| kernel.variant.as_ref().is_some_and(|variant| variant.is_faster);
        self.out.variants.retain(|kernel| is_faster(kernel) || may_yet_gain(&self.module.function(kernel.id())));
    }
}

/// One parallel loop, as a nest pass gets it.
struct Nested<'a, 'b> {
    b: &'a mut Builder<'b>,
    draft: &'a mut Draft,
    guard: Option<&'a mut Guard>,
    float_mode: FloatMode,
    report: &'a mut Report,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// Only for the sake of later passes.
    Prepared,
    Faster,
}

impl Change {
    fn when(self, changed: bool) -> Change {
        if changed { self } else { Change::None }
    }
}

fn float_mode_of(kernel: &Kernel, settings: &Settings) -> FloatMode {
    kernel.entry.float_mode.unwrap_or(settings.float_mode)
}

fn has_loops(func: &Function) -> bool {
    crate::ir::has_cycle(func)
}

fn has_abstractions(func: &Function) -> bool {
    func.has(|op| matches!(op, Op::Subscripts | Op::Load(Access::Speculative)))
}

fn make_kernels(state: &mut State) {
    let (module, uses) = (state.module, FieldUses::new(state.module, &state.roots()));
    state.out.addresses = Addresses::new(module, &state.functions());
    for entry in std::mem::take(&mut state.entries) {
        // A kernel that uses no static has no entry.
        let statics = state.statics.remove(&entry.kernel).unwrap_or_default();
        let kernel = Kernel::new(module, &uses, &state.out.addresses, statics, entry, state.diagnostics);
        if kernel.geometry == Geometry::Threads {
            check::refuse_written_captures(module, &uses, kernel.id(), state.diagnostics);
        }
        let copy = (!state.settings.general_only).then(|| plan::fast_copy(module, &uses, &kernel)).flatten();
        if kernel.geometry == Geometry::Fork && copy.is_none() {
            let (method, why) =
                (kernel.entry.method, "it has several loops, or code around its loop that must run only once");
            state.out.report.blocked(method, module.start_of(method), "a thread for each iteration", why);
        }
        state.out.kernels.push(kernel);
        state.out.variants.extend(copy);
    }
}

fn normalize(state: &mut State) {
    state.change_nests(|nested| {
        // A forking kernel has no plain form to keep for the reader, so a loop that cannot gain stays as it is.
        let may_gain = nested.guard.is_some() || nested.draft.may_gain_dimensions(nested.b.module);
        Change::Prepared.when(may_gain && nest::normalize(nested.b, nested.draft))
    });
    // A helper that could throw would keep a kernel's additions from being gathered.
    for kernel in state.out.variants.iter().filter(|kernel| kernel.geometry != Geometry::Loop) {
        if state.module.function(kernel.id()).has(Op::is_atomic_addition)
            && state.module.effects_of(kernel.id()).any(Effects::FAULTS)
        {
            state.module.edit(kernel.id(), |func| nest::inline_helpers(state.module, func));
        }
    }
}

fn find_reductions(state: &mut State) {
    state.change_nests(|nested| {
        Change::Prepared.when(nest::find_reductions(
            nested.b.module,
            nested.draft,
            nested.float_mode == FloatMode::FastMath,
        ))
    });
}

fn share_loops(state: &mut State) {
    state.change_nests(|nested| {
        Change::Faster.when(nest::share_inner_loops(nested.b, nested.draft, nested.guard, nested.report))
    });
}

/// A forking kernel would only flatten the loop again.
fn delinearize(state: &mut State) {
    state.change_nests(|nested| {
        Change::Faster.when(nested.guard.is_some() && nest::delinearize(nested.b, nested.draft))
    });
}

/// This needs no guard, so the general kernels get it too.
fn interchange(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for kernel in out.kernels.iter_mut().chain(&mut out.variants) {
        if module.function(kernel.id()).nests().all(|(_, nest)| nest.dims.len() == 1) {
            continue;
        }
        let changed = module.edit(kernel.id(), |func| {
            nest::rewrite_nests(module, func, |b, draft| {
                let changed = nest::interchange(module, draft);
                changed.then(|| {
                    out.report.applied(
                        b.func.method,
                        b.loc,
                        "neighbouring threads take neighbouring values of an outer range",
                    )
                });
                changed
            })
        });
        kernel.variant.iter_mut().for_each(|variant| variant.is_faster |= changed);
    }
}

fn vectorize(state: &mut State) {
    if state.module.options.target == Target::Cpu {
        state.change_nests(|Nested { b, draft, guard, report, .. }| {
            Change::Faster.when(guard.is_some_and(|guard| nest::mark_vector_loops(b, draft, guard, report)))
        });
    }
}

fn distribute(state: &mut State) {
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

fn specialize(state: &mut State) {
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

fn narrow_math(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    // A function that several kernels share is held to the strictest of their modes.
    let kernels =
        || out.kernels.iter().chain(&out.variants).map(|kernel| (float_mode_of(kernel, state.settings), kernel.id()));
    for mode in kernels().map(|(mode, _)| mode).collect::<BTreeSet<_>>().into_iter().rev() {
        let roots: Vec<_> = kernels().filter(|&(own, _)| own == mode).map(|(_, id)| id).collect();
        out.float_modes.extend(reachable(module, &roots).into_iter().map(|id| (id, mode)));
    }
    let widens = |func: &Function| func.insts().any(|inst| func[inst].ty == crate::types::Ty::F64);
    for id in state.functions().into_iter().filter(|&id| widens(&module.function(id))) {
        let (is_fast, report) = (state.out.float_modes[&id] == FloatMode::FastMath, &mut state.out.report);
        module.edit(id, |func| {
            opt::narrow_math(module, func, is_fast)
                .into_iter()
                .for_each(|loc| report.applied(func.method, loc, "double arithmetic is done in float"))
        });
    }
}

fn prove_counters(state: &mut State) {
    state.edit_all(
        |_| true,
        |module, func| {
            opt::remove_repeated_checks(func);
            opt::drop_first_clears(func);
            opt::clean_up(module, func);
            opt::prove_counters(module, func);
        },
    );
}

fn version_loops(state: &mut State) {
    let mut report = std::mem::take(&mut state.out.report);
    state.edit_all(
        |func| !state.settings.general_only && has_loops(func),
        |module, func| {
            for (loc, outcome) in opt::version_loops(module, func) {
                match outcome {
                    Ok(()) => report.applied(func.method, loc, "this loop's checks are made once, before or after it"),
                    Err(why) => report.blocked(func.method, loc, "taking the checks out of this loop", why),
                }
            }
        },
    );
    state.out.report = report;
}

fn gather_additions(state: &mut State) {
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

fn lay_out_shared_memory(state: &mut State) {
    let kernels = state.out.kernels.iter_mut().chain(&mut state.out.variants).collect();
    lower::lay_out_shared_memory(state.module, kernels, state.diagnostics);
}

fn release_arena(state: &mut State) {
    state.edit_all(
        |func| func.has(|op| state.module.effects(op).any(Effects::ALLOCATES)),
        |module, func| {
            lower::release_early(module, func);
            opt::clean_up(module, func);
        },
    );
}

/// The collectives' operators have gone through the passes as kernels, but are not launched.
fn take_operators(state: &mut State) {
    for collective in state.collectives {
        let is_operator = |kernel: &mut Kernel| collective.custom_operator() == Some(kernel.id());
        for operator in state.out.kernels.extract_if(.., is_operator).collect::<Vec<_>>() {
            check::check_operator(state.module, collective, &operator, state.diagnostics);
            state.operators.push(operator.id());
        }
    }
}
