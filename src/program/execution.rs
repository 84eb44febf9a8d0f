//! Decides how often an entry point runs. That is part of its meaning, so it must not depend on code that the launch
//! cannot reach, nor on whether the optimiser has found a `Parallel.For` to be dead.

use super::host::instructions;
use super::reach::{CallGraph, Reach};
use super::{EntryPoint, entry_attribute};
use crate::analysis::reachable;
use crate::diag::Diagnostics;
use crate::intrinsics::is_ignored;
use crate::ir::{Effects, FuncId, Module, Op};
use crate::metadata::Il;
use crate::problem;
use crate::types::{Def, Generics, Memo, RUNTIME, Types};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Execution {
    /// It has a `Parallel.For` in its source, and means what it means in .NET under any launch geometry. No loop need
    /// be left in its IR.
    Once,
    /// It reads thread indices, and runs once per thread.
    PerThread,
    /// It does neither: it runs once per thread, and there is one thread unless the caller asks for more.
    AsLaunched,
    /// Like `AsLaunched`, but the host may pass an object or a delegate whose method reads thread indices. It is
    /// compiled as `PerThread`, and the runtime looks at what is passed.
    ByArguments,
}

pub struct Classifier<'a> {
    graph: &'a CallGraph<'a>,
    own_effects: Memo<FuncId, Effects>,
    /// Of all that each dispatcher leads to. Many kernels can share one.
    dispatch_effects: Memo<FuncId, Effects>,
    /// Methods from which no chain of calls in the IL leads to a parallel loop.
    sequential: FxHashSet<Def>,
}

impl<'a> Classifier<'a> {
    pub fn new(graph: &'a CallGraph<'a>) -> Classifier<'a> {
        let (own_effects, dispatch_effects, sequential) = Default::default();
        Classifier { graph, own_effects, dispatch_effects, sequential }
    }

    /// `reach` is what the entry point runs whatever is passed.
    pub fn classify(&mut self, entry: &EntryPoint, reach: &Reach, diagnostics: &mut Diagnostics) -> Execution {
        let (module, kernel) = (self.graph.module, entry.kernel);
        let possible = || self.possible_effects(kernel);
        // Upstream's runtime cannot look at what is passed.
        let effects = match module.options.host.inspects_arguments {
            true => self.effects(reach.functions.iter().copied()),
            false => possible(),
        };
        let has_loop = effects.any(Effects::LOOPS_IN_PARALLEL);
        if effects.any(Effects::LANE) && (!has_loop || self.effects(self.called_directly(kernel)).any(Effects::LANE)) {
            if has_loop {
                self.refuse_hidden_loops(kernel, reach, diagnostics);
            }
            return Execution::PerThread;
        }
        let may_read_thread_index = !has_loop && possible().any(Effects::LANE);
        let is_kernel = entry.call.is_some() || entry_attribute(module, entry.method.def).is_some();
        if has_loop || is_kernel && self.has_loop_in_source(&reach.functions) {
            Execution::Once
        } else if may_read_thread_index {
            Execution::ByArguments
        } else {
            Execution::AsLaunched
        }
    }

    /// What a function and its callees do, whichever way each dispatch goes.
    fn possible_effects(&self, root: FuncId) -> Effects {
        let Reach { functions, dispatchers, .. } = self.graph.direct_reach(root);
        let behind = |id| self.dispatch_effects.get(id, || self.effects(reachable(self.graph.module, &[id])));
        dispatchers.into_iter().fold(self.effects(functions), |effects, id| effects | behind(id))
    }

    /// What these functions do, without their callees.
    pub fn effects(&self, functions: impl IntoIterator<Item = FuncId>) -> Effects {
        let own = |id| {
            let func = self.graph.module.function(id);
            func.insts().fold(Effects::NONE, |effects, inst| effects | func[inst].op.own_effects())
        };
        functions.into_iter().fold(Effects::NONE, |effects, id| effects | self.own_effects.get(id, || own(id)))
    }

    /// The functions that a kernel leads to with no virtual or delegate call on the way.
    fn called_directly(&self, kernel: FuncId) -> IndexSet<FuncId> {
        let (mut found, mut work) = (IndexSet::new(), vec![kernel]);
        while let Some(id) = work.pop() {
            if !self.graph.is_dispatcher(id) && found.insert(id) {
                let func = self.graph.module.function(id);
                work.extend(func.insts().flat_map(|inst| func[inst].op.callees()));
            }
        }
        found
    }

    /// Only a loop that is inlined into the kernel can be shared out over the threads that run it.
    fn refuse_hidden_loops(&self, kernel: FuncId, reach: &Reach, diagnostics: &mut Diagnostics) {
        let (module, func) = (self.graph.module, self.graph.module.function(kernel));
        for inst in func.insts() {
            let Op::Call(callee) = func[inst].op else { continue };
            let effects = match module.options.host.inspects_arguments {
                true => self.effects(self.graph.reach(callee, &reach.made).functions),
                false => self.possible_effects(callee),
            };
            if effects.any(Effects::LOOPS_IN_PARALLEL) {
                let problem = problem!(
                    ParallelLoop,
                    "this kernel reads thread indices, and reaches a parallel loop by a recursive or virtual call; move the loop out of it"
                );
                diagnostics.push(module.locate(problem, &[func[inst].loc]));
            }
        }
    }

    /// Whether the IL of these functions, or of what it calls on any branch, starts a parallel loop.
    fn has_loop_in_source(&mut self, functions: &IndexSet<FuncId>) -> bool {
        let (module, types) = (self.graph.module, self.graph.module.types);
        let written = functions.iter().filter(|&&id| !self.graph.is_dispatcher(id));
        let mut work: Vec<_> = written.flat_map(|&id| source_methods(module, id)).collect();
        let mut seen = FxHashSet::default();
        while let Some(def) = work.pop() {
            if self.sequential.contains(&def) || !seen.insert(def) {
                continue;
            }
            if is_parallel_loop(types, def) {
                return true;
            }
            work.extend(callees_in_source(types, def));
        }
        self.sequential.extend(seen);
        false
    }
}

/// A function's own method, and those that are inlined into it.
fn source_methods(module: &Module, id: FuncId) -> IndexSet<Def> {
    let func = module.function(id);
    let locs: IndexSet<_> = func.insts().map(|inst| func[inst].loc).collect();
    let inlined = locs.into_iter().flat_map(|loc| module.places(loc)).map(|place| place.method.def);
    inlined.chain([func.method.def]).collect()
}

fn is_parallel_loop(types: &Types, def: Def) -> bool {
    let Ok(owner) = types.declaring_type(def) else { return false };
    types.is(owner, "System.Threading.Tasks.Parallel")
        || types.is(owner, "System.Linq.ParallelEnumerable")
        || types.assembly(def).method(def.row()).name == "For"
            && ["Parallel2D", "HybRunner"].iter().any(|class| types.is(owner, &format!("{RUNTIME}.{class}")))
}

/// None for a method of the library, or for one whose C# body is not what the device runs.
pub(super) fn callees_in_source(types: &Types, def: Def) -> Vec<Def> {
    let is_users = types.declaring_type(def).is_ok_and(|owner| !types.is_library(owner));
    if !is_users || is_ignored(types, def) || types.flavored_attribute(def, "IntrinsicFunction").is_some() {
        return Vec::new();
    }
    let callee = |il: Il| match il {
        // A dead branch may name what we cannot load.
        Il::Call(token) | Il::CallVirtual(token) | Il::NewObject(token) | Il::MethodAddress(token) => {
            types.resolve_method(def.assembly, token, Generics::OPEN).ok()
        }
        _ => None,
    };
    instructions(types, def)
        .into_iter()
        .filter_map(|instruction| callee(instruction.il))
        .map(|found| found.def)
        .collect()
}
