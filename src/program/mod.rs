//! The closed world: everything that the entry points can reach, and what in it still cannot be compiled.

mod application;
mod boxed_arrays;
mod budget;
pub mod calls;
mod candidates;
mod closed_world;
pub mod collectives;
pub mod crossing;
mod dispatch;
mod entry;
mod execution;
mod float_mode;
mod growth;
mod hazards;
mod host;
mod host_writes;
mod initializers;
mod launch_needs;
mod library_classes;
mod messages;
mod problems;
mod queries;
mod reach;
mod static_constructors;
mod statics;
mod subtype_test;
mod subtypes;
mod traffic;
mod type_hashes;
mod vetting;

use crate::analysis::summarize;
use crate::diag::{Problem, Result};
use crate::intrinsics::{Intrinsics, depends_on_vector_width, is_ignored};
use crate::ir::{Block, Builder, FuncId, Function, GlobalId, Module, Role};
use crate::metadata::{AssemblyId, Il, Instruction};
use crate::types::{Def, Field, FieldRef, Memo, Method, Ty};
use crate::{interp, lift, opt, problem, refuse};
use application::Application;
use budget::{Allowance, Attempt, Budget};
pub use closed_world::ClosedWorld;
pub use dispatch::{delegate_signature, fits_delegate};
pub use entry::{Argument, EntryPoint, Source, entry_attribute, find_entry_points};
pub use execution::Execution;
pub use float_mode::FloatMode;
use host::HostUses;
pub use host::may_set_grid;
use host_writes::HostWrites;
pub use launch_needs::{HostData, LaunchNeeds};
pub use reach::Tag;
use rustc_hash::{FxHashMap, FxHashSet};
pub use static_constructors::Initialization;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
pub use subtype_test::define_subtype_test;

const MAX_CALL_DEPTH: usize = 5000;
/// A generic method can call itself with ever new arguments while none of them grows large.
const MAX_INSTANCES: u32 = 20_000;
const MAX_DEEP_INSTANCES: u32 = 1000;
const MAX_NESTED_INSTANCES: u32 = 64;

/// Of one method.
#[derive(Default)]
struct Instances {
    total: u32,
    /// Those with deeply nested type arguments.
    deep: u32,
    /// Those that are being compiled, each called by the one before.
    nested: u32,
    expands: bool,
}

/// Whose code a function is.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Application,
    Package,
    Library,
}

/// Compiles functions as they are asked for.
pub struct Program<'a> {
    pub module: &'a Module<'a>,
    intrinsics: &'a Intrinsics<'a>,
    budget: Budget,
    /// Of the innermost function that is being compiled.
    caller: Cell<Option<Author>>,
    in_progress: RefCell<FxHashSet<FuncId>>,
    is_finished: RefCell<FxHashSet<FuncId>>,
    /// What the finished functions that dispatch were before.
    unfinished: RefCell<FxHashMap<FuncId, Rc<Function>>>,
    instances: RefCell<FxHashMap<Def, Instances>>,
    lifted: Memo<FuncId, Option<Rc<Function>>>,
    has_static_constructor: Memo<Ty, bool>,
    initialized: Memo<Ty, Option<Rc<interp::Outcome>>>,
    constants: Memo<FieldRef, Option<GlobalId>>,
    can_cross: Memo<Ty, bool>,
    application: OnceCell<Application>,
    host: OnceCell<Rc<HostUses>>,
    package_uses: Memo<AssemblyId, Rc<HostUses>>,
    host_writes: Memo<AssemblyId, Rc<HostWrites>>,
}

impl<'a> Program<'a> {
    pub fn new(module: &'a Module<'a>, intrinsics: &'a Intrinsics<'a>) -> Program<'a> {
        Program {
            module,
            intrinsics,
            budget: Budget::default(),
            caller: Cell::default(),
            in_progress: RefCell::default(),
            is_finished: RefCell::default(),
            unfinished: RefCell::default(),
            instances: RefCell::default(),
            lifted: Memo::default(),
            has_static_constructor: Memo::default(),
            initialized: Memo::default(),
            constants: Memo::default(),
            can_cross: Memo::default(),
            application: OnceCell::new(),
            host: OnceCell::new(),
            package_uses: Memo::default(),
            host_writes: Memo::default(),
        }
    }

    fn application(&self) -> &Application {
        self.application.get_or_init(|| Application::new(self.module.types))
    }

    /// What the application's own assemblies use.
    fn host(&self) -> Rc<HostUses> {
        let application = self.application();
        self.host.get_or_init(|| Rc::new(HostUses::find(self.module.types, application, &application.own))).clone()
    }

    fn package_uses(&self, id: AssemblyId) -> Rc<HostUses> {
        self.package_uses.get(id, || Rc::new(HostUses::find(self.module.types, self.application(), &[id])))
    }

    fn host_writes(&self, id: AssemblyId) -> Rc<HostWrites> {
        self.host_writes.get(id, || Rc::new(HostWrites::find(self.module.types, id)))
    }

    /// Does work on the host's code, which the function being compiled must not pay for.
    fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let caller = self.caller.take();
        let result = self.budget.aside(work);
        self.caller.set(caller);
        result
    }

    /// Gives `None` if a caller's budget runs out. Nothing half done is kept, so others can still use the function.
    fn compile_within_budget(&self, id: FuncId) -> Option<Function> {
        let method = self.module.method(id).unwrap_or_else(|| self.module.function(id).method);
        let author = match self.module.types.is_library(method.owner) {
            true => Author::Library,
            false if self.application().is_package(method.def.assembly) => Author::Package,
            false => Author::Application,
        };
        let caller = self.caller.replace(Some(author));
        let allowance = match (caller, author) {
            (None | Some(Author::Application | Author::Package), Author::Library) => Some(Allowance::LibraryCall),
            (None | Some(Author::Application), Author::Package) => Some(Allowance::PackageCall),
            (None, Author::Application) => Some(Allowance::Root),
            _ => None,
        };
        let func = match allowance.map(|allowance| self.budget.attempt(allowance, || self.compile(id))) {
            None => Some(self.compile(id)).filter(|_| !self.budget.is_exhausted()),
            Some(Attempt::Done(func)) => Some(func),
            Some(Attempt::Interrupted) => None,
            Some(Attempt::Overran(mut func)) => {
                let name = self.module.types.display_method(method);
                let problem = match author {
                    Author::Library => problem!(HostOnly, "it leads to far more of .NET than a kernel can hold"),
                    Author::Application | Author::Package => problem!(
                        Limit,
                        "'{name}' leads to more code than a kernel can hold; move what the device does not need to the host"
                    ),
                };
                self.replace_by_problem(&mut func, problem);
                opt::clean_up(self.module, &mut func);
                func.compact();
                Some(func)
            }
        };
        self.caller.set(caller);
        func
    }

    fn compile(&self, id: FuncId) -> Function {
        let handlers = self.module.handlers(id);
        let lift = |method| {
            let mut func = lift::lift_under(self.module, self.intrinsics, method, handlers.clone());
            self.mark_initializations(&mut func);
            func
        };
        let mut func = match self.module.method(id) {
            Some(method) if !handlers.is_empty() => lift(method),
            Some(method) => opt::join_tail_calls(self.module, lift(method), lift),
            None => Function::clone(&self.module.function(id)),
        };
        self.budget.spend(func.values.len());
        if let Err(problem) = self.admit(&func) {
            self.replace_by_problem(&mut func, problem);
        }
        let def = func.method.def;
        self.instances.borrow_mut().entry(def).or_default().nested += 1;
        self.drop_host_only_text(&mut func);
        opt::optimize(self.module, self, &mut func);
        self.instances.borrow_mut().entry(def).or_default().nested -= 1;
        // Once more for what was inlined.
        self.budget.spend(func.values.len());
        func
    }

    fn replace_by_problem(&self, func: &mut Function, problem: Problem) {
        func.blocks.truncate(1);
        func[Block::ENTRY].insts.clear();
        let (loc, ty) = (self.module.start_of(func.method), func.result);
        let b = &mut Builder::new(self.module, func, Block::ENTRY, loc);
        let result = b.unsupported(problem, ty);
        b.ret(result);
    }

    /// Whether the device's version of a method leaves out or replaces something that the host's version runs.
    fn differs_on_host(&self, method: Method) -> bool {
        let types = self.module.types;
        // Upstream's runtime cannot send the value instead, so there we take a native for the equal of its C# body.
        let is_replaced = |def| {
            self.module.options.host.sends_statics && types.flavored_attribute(def, "IntrinsicFunction").is_some()
        };
        let differs = |method: Method| {
            !types.is_library(method.owner) && (is_ignored(types, method.def) || is_replaced(method.def))
        };
        let calls_one = |instruction: Instruction| match instruction.il {
            Il::Call(token) | Il::CallVirtual(token) | Il::NewObject(token) => {
                types.resolve_method(method.def.assembly, token, types.generics(method)).is_ok_and(differs)
            }
            _ => false,
        };
        !types.is_library(method.owner)
            && (differs(method) || host::instructions(types, method.def).into_iter().any(calls_one))
    }

    fn admit(&self, func: &Function) -> Result<()> {
        let (types, mut all) = (self.module.types, self.instances.borrow_mut());
        let instances = all.entry(func.method.def).or_default();
        instances.total += u32::from(func.role == Role::Method);
        instances.deep += u32::from(func.role == Role::Method && types.has_deep_arguments(func.method));
        let grows = instances.nested >= MAX_NESTED_INSTANCES || instances.deep > MAX_DEEP_INSTANCES;
        // Once a method is found to expand, none of its other branches is followed: there can be 2^64.
        instances.expands |= instances.total > MAX_INSTANCES || grows && !types.is_library(func.method.owner);
        if instances.expands {
            refuse!(
                Limit,
                "this needs ever more instantiations; a generic method or type must not use itself with a larger argument"
            );
        }
        if self.in_progress.borrow().len() > MAX_CALL_DEPTH {
            refuse!(Limit, "calls nest over {MAX_CALL_DEPTH} deep here; turn some of them into a loop");
        }
        Ok(())
    }
}

impl opt::World for Program<'_> {
    fn body(&self, id: FuncId) -> Option<Rc<Function>> {
        let is_dispatcher = || self.module.body(id).is_some_and(|func| func.role == Role::Dispatcher);
        if self.module.summary(id).is_none() && !is_dispatcher() {
            if self.budget.is_exhausted() || !self.in_progress.borrow_mut().insert(id) {
                return None;
            }
            let func = self.budget.compile(id, || self.compile_within_budget(id));
            self.in_progress.borrow_mut().remove(&id);
            let func = func?;
            self.module.set_summary(id, summarize(self.module, &func));
            self.module.define(id, func);
        }
        self.module.body(id)
    }

    fn body_to_inline(&self, id: FuncId) -> Option<Rc<Function>> {
        let unfinished = self.unfinished.borrow().get(&id).cloned();
        unfinished.or_else(|| self.body(id))
    }

    fn intrinsics(&self) -> &Intrinsics<'_> {
        self.intrinsics
    }

    fn constant(&self, field: FieldRef) -> Option<GlobalId> {
        self.constants.get_acyclic(field, || None, || self.evaluate(field))
    }

    fn surely_compiles(&self, id: FuncId) -> bool {
        self.is_sound(id, messages::Dispatch::Suspect)
    }

    fn is_stable(&self, field: Field) -> bool {
        let types = self.module.types;
        let is_closure = types.class_of_image(field.owner).is_some_and(|class| types.is_closure(class));
        is_closure
            && types
                .field(field)
                .def
                .is_some_and(|def| !self.host_writes(def.assembly).written_by_lambdas.contains(&def))
    }
}

impl interp::World for Program<'_> {
    fn lifted(&self, id: FuncId) -> Option<Rc<Function>> {
        self.lifted.get(id, || {
            let method = self.module.method(id).filter(|&method| !self.differs_on_host(method))?;
            let func = lift::lift_under(self.module, self.intrinsics, method, self.module.handlers(id));
            // A constant would leave no trace of the width for the runtime to check, so the host computes the value.
            let is_for_host =
                self.module.options.host.sends_statics && depends_on_vector_width(self.module.types, &func);
            (!is_for_host).then(|| Rc::new(func))
        })
    }

    fn needs_host_to_initialize(&self, method: Method) -> bool {
        self.call_initializes(method)
    }

    fn constant(&self, field: FieldRef) -> Option<GlobalId> {
        opt::World::constant(self, field)
    }
}
