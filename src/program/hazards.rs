//! Finds where it can show that a static constructor runs before the launch, and not at its class's first use.
//!
//! That is a *hazard*: the constructor shares a static field with the part of the kernel before that use, or it changes
//! another class's field though the kernel may not get to that use.

use super::Program;
use super::host::instructions;
use super::host_writes::only_reads_array;
use super::static_constructors::{certain_callees, classes_used_by, constructor_of, is_precise, statics_used_by};
use crate::analysis::Users;
use crate::diag::Diagnostic;
use crate::ir::{Block, ExitKind, FuncId, Function, Loc, Module, Op, Value};
use crate::metadata::Il;
use crate::problem;
use crate::types::{Def, FieldRef, Generics, Memo, Ty};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

pub struct Hazards<'a> {
    program: &'a Program<'a>,
    footprints: Memo<Ty, Rc<Footprint>>,
}

/// The static fields of other classes that a static constructor touches.
#[derive(Default)]
struct Footprint {
    touched: IndexSet<Def>,
    assigned: IndexSet<FieldRef>,
    /// Those whose arrays or objects it may change.
    handed_on: IndexSet<FieldRef>,
}

impl<'a> Hazards<'a> {
    pub fn new(program: &'a Program<'a>) -> Hazards<'a> {
        Hazards { program, footprints: Memo::default() }
    }

    /// Whether a class's static constructor shares any static field with other classes.
    pub fn is_possible(&self, class: Ty) -> bool {
        !self.footprint(class).touched.is_empty()
    }

    /// Why running a class's static constructor before this kernel may change a result. With `functions`, the kernel
    /// runs only those. Without, it is passed something that uses the class.
    pub fn find(&self, kernel: FuncId, class: Ty, functions: Option<&IndexSet<FuncId>>) -> Option<Diagnostic> {
        let (module, types, footprint) = (self.program.module, self.program.module.types, self.footprint(class));
        if footprint.touched.is_empty() {
            return None;
        }
        let (walk, is_precise) = (self.walk(kernel, class, functions), is_precise(types, class));
        let warn = |reason: String, loc| {
            let class = types.display(class);
            let problem = problem!(
                EarlyStaticConstructor,
                "the static constructor of '{class}' runs before the launch, not at the class's first use, and {reason}; use the class on the host first, or pass the value"
            );
            module.locate(problem, &[loc])
        };
        for (&field, &FieldAccess { writes, loc }) in &walk.earlier {
            let name = types.display_field(field);
            if writes && footprint.touched.contains(&field.def) {
                return Some(warn(format!("so before this changes '{name}', which it uses"), loc));
            }
            let is_among = |fields: &IndexSet<FieldRef>| fields.iter().any(|other| other.def == field.def);
            if is_among(&footprint.assigned) || is_precise && is_among(&footprint.handed_on) {
                return Some(warn(format!("so may change '{name}' before this reads it"), loc));
            }
        }
        let changed = footprint.assigned.first().or(footprint.handed_on.first());
        let changed = changed.filter(|_| walk.may_skip && is_precise && functions.is_some())?;
        Some(warn(
            format!("may change '{}' even if the kernel does not get here", types.display_field(*changed)),
            walk.first_use?,
        ))
    }

    fn walk(&self, root: FuncId, class: Ty, functions: Option<&IndexSet<FuncId>>) -> BeforeUse {
        let (result, may_return) = Default::default();
        let mut walker = Walker { module: self.program.module, class, functions, may_return, result };
        walker.result.may_skip = walker.may_return_without_use(root);
        walker.result
    }

    fn footprint(&self, class: Ty) -> Rc<Footprint> {
        self.footprints.get(class, || Rc::new(find_footprint(self.program, class)))
    }
}

#[derive(Clone, Copy)]
struct FieldAccess {
    writes: bool,
    loc: Loc,
}

/// What can happen before the first use of a class.
#[derive(Default)]
struct BeforeUse {
    may_skip: bool,
    earlier: IndexMap<FieldRef, FieldAccess>,
    first_use: Option<Loc>,
}

/// Follows every path until it uses a class.
struct Walker<'a> {
    module: &'a Module<'a>,
    class: Ty,
    /// The only functions that can run; `None` for all.
    functions: Option<&'a IndexSet<FuncId>>,
    may_return: FxHashMap<FuncId, bool>,
    result: BeforeUse,
}

impl Walker<'_> {
    fn may_return_without_use(&mut self, id: FuncId) -> bool {
        if self.functions.is_some_and(|functions| !functions.contains(&id)) {
            return true;
        }
        if let Some(&known) = self.may_return.get(&id) {
            return known;
        }
        // For a recursive call.
        self.may_return.insert(id, true);
        let (module, func) = (self.module, self.module.function(id));
        let users = std::cell::LazyCell::new(|| Users::new(module, &func));
        let (mut work, mut seen, mut may_return) = (vec![Block::ENTRY], FxHashSet::default(), false);
        while let Some(block) = work.pop() {
            let writes = |address| users.trace(address).usage.may_write();
            if !seen.insert(block) || !func[block].insts.iter().all(|&inst| self.passes(&func, inst, &writes)) {
                continue;
            }
            // A kernel that throws has not used the class either, but a failed launch has no result to spoil.
            may_return |= func[block].exit.kind == ExitKind::Return;
            work.extend(func[block].exit.edges.iter().map(|edge| edge.to));
        }
        self.may_return.insert(id, may_return);
        may_return
    }

    /// Whether control can get past an instruction without a use of the class.
    fn passes(&mut self, func: &Function, inst: Value, writes: &dyn Fn(Value) -> bool) -> bool {
        let loc = func[inst].loc;
        if classes_used_by(func, inst).any(|class| class == self.class) {
            self.result.first_use.get_or_insert(loc);
            return false;
        }
        for (address, field) in statics_used_by(func, inst) {
            let is_plain_load =
                matches!(func[inst].op, Op::Load(_)) && !self.module.types.holds_pointers(func[inst].ty);
            let access = FieldAccess { writes: !is_plain_load && writes(address), loc };
            let known = self.result.earlier.entry(field).or_insert(access);
            if access.writes && !known.writes {
                *known = access;
            }
        }
        let op = &func[inst].op;
        op.callees().iter().all(|&callee| self.may_return_without_use(callee)) || certain_callees(op).is_empty()
    }
}

/// Reads the IL of a static constructor, of what it calls, and of the static constructors that this starts.
fn find_footprint(program: &Program, class: Ty) -> Footprint {
    let (types, mut footprint) = (program.module.types, Footprint::default());
    let home = types.def(class).expect("it has a static constructor").assembly;
    let constructor = |class: Ty| constructor_of(types, class).map(|method| (method.def, types.def(class)));
    // Each method, and the class that is being initialised when it runs.
    let (mut work, mut seen) = (Vec::from_iter(constructor(class)), FxHashSet::default());
    while let Some((def, initialized)) = work.pop() {
        let may_name_fields = def.assembly == home || program.application().own.contains(&def.assembly);
        if !may_name_fields || !seen.insert((def, initialized)) {
            continue;
        }
        let code = instructions(types, def);
        for (at, instruction) in code.iter().enumerate() {
            match instruction.il {
                Il::Call(token) | Il::CallVirtual(token) | Il::NewObject(token) | Il::MethodAddress(token) => {
                    let Ok(callee) = types.resolve_method(def.assembly, token, Generics::OPEN) else { continue };
                    work.push((callee.def, initialized));
                    work.extend(is_precise(types, callee.owner).then(|| constructor(callee.owner)).flatten());
                }
                Il::LoadStatic(token) | Il::StoreStatic(token) | Il::StaticAddress(token) => {
                    let Ok(field) = types.resolve_field(def.assembly, token, Generics::OPEN) else { continue };
                    let is_own = [initialized, types.def(class)].contains(&types.def(field.owner));
                    if is_own || types.is_library(field.owner) || types.is_generated(field.owner) {
                        continue;
                    }
                    work.extend(constructor(field.owner));
                    footprint.touched.insert(field.def);
                    let can_change = |ty: Ty| ty != types.string && types.holds_references(ty) != Ok(false);
                    match instruction.il {
                        Il::StoreStatic(_) => _ = footprint.assigned.insert(field),
                        Il::LoadStatic(_)
                            if only_reads_array(&code, at) || !types.field_type(field).is_ok_and(can_change) => {}
                        _ => _ = footprint.handed_on.insert(field),
                    }
                }
                _ => {}
            }
        }
    }
    footprint
}
