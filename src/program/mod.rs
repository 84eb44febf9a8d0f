//! The closed world: everything that the entry points can reach, and what in it still cannot be compiled.

mod closure;
pub mod collectives;
mod crossing;
mod dispatch;
mod entry;
mod execution;
mod field_uses;
mod host;
mod initializers;
mod problems;
mod reach;
mod statics;
mod subtype_test;

use crate::analysis::summarize;
use crate::diag::Result;
use crate::intrinsics::Intrinsics;
use crate::ir::{Block, Builder, FuncId, Function, GlobalId, Module, Role};
use crate::types::{Field, FieldRef, Memo, Method, Ty};
use crate::{interp, lift, opt, refuse};
pub use closure::ClosedWorld;
pub use entry::{EntryPoint, FloatMode, entry_attribute, find_entry_points};
pub use execution::Execution;
use rustc_hash::FxHashSet;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
pub use subtype_test::define_subtype_test;

const MAX_CALL_DEPTH: usize = 5000;
/// A generic method can call itself with ever new arguments while none of them grows large.
const MAX_INSTANCES: u32 = 20_000;
const MAX_ELABORATE_INSTANCES: u32 = 1000;
const MAX_NESTED_INSTANCES: u32 = 64;

/// Of one method.
#[derive(Default)]
struct Instances {
    total: u32,
    elaborate: u32,
    /// Those that are being compiled, each called by the one before.
    nested: u32,
    expands: bool,
}

/// Compiles functions as they are asked for.
pub struct Program<'a> {
    pub module: &'a Module<'a>,
    intrinsics: &'a Intrinsics<'a>,
    in_progress: RefCell<FxHashSet<FuncId>>,
    is_finished: RefCell<FxHashSet<FuncId>>,
    instances: RefCell<rustc_hash::FxHashMap<crate::types::Def, Instances>>,
    lifted: Memo<FuncId, Option<Rc<Function>>>,
    initialized: Memo<Ty, Option<Rc<interp::Outcome>>>,
    constants: Memo<FieldRef, Option<GlobalId>>,
    host: OnceCell<host::HostUses>,
    field_uses: OnceCell<field_uses::FieldUses>,
}

impl<'a> Program<'a> {
    pub fn new(module: &'a Module<'a>, intrinsics: &'a Intrinsics<'a>) -> Program<'a> {
        let (in_progress, is_finished, instances, lifted, initialized, constants, host, field_uses) =
            Default::default();
        Program {
            module,
            intrinsics,
            in_progress,
            is_finished,
            instances,
            lifted,
            initialized,
            constants,
            host,
            field_uses,
        }
    }

    fn host(&self) -> &host::HostUses {
        self.host.get_or_init(|| host::HostUses::find(self.module.types))
    }

    /// The methods that the application makes delegates of.
    pub fn delegated_methods(&self) -> impl Iterator<Item = Method> {
        self.host().delegates.iter().map(|&(method, _)| method)
    }

    fn field_uses(&self) -> &field_uses::FieldUses {
        self.field_uses.get_or_init(|| field_uses::FieldUses::find(self.module.types))
    }

    fn compile(&self, id: FuncId) -> Function {
        let lift = |method| lift::lift(self.module, self.intrinsics, method);
        let mut func = match self.module.method(id) {
            Some(method) => opt::join_tail_calls(self.module, lift(method), lift),
            None => Function::clone(&self.module.function(id)),
        };
        if let Err(problem) = self.admit(&func) {
            func.blocks.truncate(1);
            func[Block::ENTRY].insts.clear();
            let (loc, ty) = (self.module.start_of(func.method), func.result);
            let b = &mut Builder::new(self.module, &mut func, Block::ENTRY, loc);
            let result = b.unsupported(problem, ty);
            b.ret(result);
        }
        let def = func.method.def;
        self.instances.borrow_mut().entry(def).or_default().nested += 1;
        opt::optimize(self.module, self, &mut func);
        self.instances.borrow_mut().entry(def).or_default().nested -= 1;
        func
    }

    fn admit(&self, func: &Function) -> Result<()> {
        let (types, mut all) = (self.module.types, self.instances.borrow_mut());
        let instances = all.entry(func.method.def).or_default();
        instances.total += u32::from(func.role == Role::Method);
        instances.elaborate += u32::from(func.role == Role::Method && types.is_elaborate(func.method));
        let grows = instances.nested >= MAX_NESTED_INSTANCES || instances.elaborate > MAX_ELABORATE_INSTANCES;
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
            if !self.in_progress.borrow_mut().insert(id) {
                return None;
            }
            let func = self.compile(id);
            self.module.set_summary(id, summarize(self.module, &func));
            self.module.define(id, func);
            self.in_progress.borrow_mut().remove(&id);
        }
        self.module.body(id)
    }

    fn constant(&self, field: FieldRef) -> Option<GlobalId> {
        self.constants.get_acyclic(field, || None, || self.evaluate(field))
    }

    fn is_stable(&self, field: Field) -> bool {
        let types = self.module.types;
        let is_closure = types.imaged(field.owner).is_some_and(|class| types.is_closure(class));
        is_closure && types.field(field).def.is_some_and(|def| !self.field_uses().written_by_lambdas.contains(&def))
    }
}

impl interp::World for Program<'_> {
    fn lifted(&self, id: FuncId) -> Option<Rc<Function>> {
        self.lifted.get(id, || Some(Rc::new(lift::lift(self.module, self.intrinsics, self.module.method(id)?))))
    }

    fn constant(&self, field: FieldRef) -> Option<GlobalId> {
        opt::World::constant(self, field)
    }
}
