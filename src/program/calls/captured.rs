//! Which captured variables a lambda uses. They become the kernel's parameters, and the kernel makes its own closure of them.
//! The optimiser takes that apart, so the code is that of an entry point with such parameters, and a call sends no object.
//!
//! Legality: all the code that can touch the closure is in sight, and nothing can tell its copy from the host's.

use super::CallKind;
use crate::analysis::Users;
use crate::ir::{FuncId, Function, Op, Value};
use crate::opt::World;
use crate::program::Program;
use crate::types::{Category, Def, Field, Ty, Types};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;

pub struct Captured {
    /// The closure's class, and then those of the scopes around it that lead to a variable. Each of those has the field
    /// that holds it.
    pub scopes: IndexMap<Ty, Option<Field>>,
    pub variables: IndexMap<Field, Passing>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    /// The code only reads it.
    ByValue,
    /// The kernel has a copy, which it stores through a reference at its end.
    Returned,
    /// Many threads use it in place, through a reference that the lambda gets as one more parameter.
    Shared,
}

/// `None` if the closure has to cross as an object.
pub fn find(program: &Program, kind: CallKind, lambda: &Function) -> Option<Captured> {
    let (module, types) = (program.module, program.module.types);
    let mut scopes = scopes_of(types, lambda.method.owner)?;
    let (mut variables, mut dispatches) = (IndexMap::<Field, bool>::new(), false);
    let mut callees: IndexSet<FuncId> = lambda.insts().flat_map(|inst| lambda[inst].op.callees()).copied().collect();
    // The variables that some code may reach by another way than from the lambda's own target.
    let mut hidden = FxHashSet::default();
    let mut visit = |func: &Function, is_lambda: bool| {
        let users = Users::new(module, func);
        let is_scope = |value: Value| types.class_of(func[value].ty).is_some_and(|class| scopes.contains_key(&class));
        for inst in func.insts() {
            dispatches |= matches!(func[inst].op, Op::CallVirtual(_) | Op::CallDelegate);
            if func[inst].args.iter().any(|&arg| is_scope(arg)) && !keeps_in_sight(types, func, &users, inst) {
                return None;
            }
            if let Op::FieldAddress(field) = func[inst].op
                && types.class_of_image(field.owner).is_some_and(|class| scopes.contains_key(&class))
                && !is_link(types, field)
            {
                let usage = users.trace(inst).usage;
                *variables.entry(field).or_default() |= usage.writes || usage.captures || usage.returns;
                hidden.extend((!is_lambda || !is_own_scope(types, func, func[inst].args[0])).then_some(field));
            }
        }
        Some(())
    };
    visit(lambda, true)?;
    let mut next = 0;
    while let Some(&id) = callees.get_index(next) {
        let func = program.body(id)?;
        visit(&func, false)?;
        callees.extend(func.insts().flat_map(|inst| func[inst].op.callees()));
        next += 1;
    }
    // A delegate that the host passes may be another lambda on the same closure.
    let may_change = |field: &Field| {
        let is_readonly = |def: Def| types.assembly(def).field(def.row()).is_readonly();
        !program.is_stable(*field) && !types.field(*field).def.is_some_and(is_readonly)
    };
    if dispatches && variables.keys().any(may_change) {
        return None;
    }
    let passing = |(field, is_assigned): (Field, bool)| match kind {
        _ if !is_assigned => Some((field, Passing::ByValue)),
        CallKind::For | CallKind::Launch if !hidden.contains(&field) => Some((field, Passing::Shared)),
        // Each thread would have a copy of its own.
        CallKind::Launch => None,
        CallKind::For | CallKind::Run => Some((field, Passing::Returned)),
    };
    let variables: IndexMap<_, _> = variables.into_iter().map(passing).collect::<Option<_>>()?;
    let holds_variable = |class: Ty| variables.keys().any(|field| field.owner == types.image(class));
    while scopes.len() > 1 && scopes.last().is_some_and(|(&class, _)| !holds_variable(class)) {
        scopes.pop();
    }
    Some(Captured { scopes, variables })
}

/// Whether a closure is the function's target, or one that its links lead to.
fn is_own_scope(types: &Types, func: &Function, closure: Value) -> bool {
    let closure = func.uncast(closure);
    match (&func[closure].op, &func[closure].args[..]) {
        (Op::Load(_), &[address]) => {
            matches!(func[address].op, Op::FieldAddress(link) if is_link(types, link))
                && is_own_scope(types, func, func[address].args[0])
        }
        _ => func.params().first() == Some(&closure),
    }
}

/// `None` unless the class is a compiler's closure.
fn scopes_of(types: &Types, class: Ty) -> Option<IndexMap<Ty, Option<Field>>> {
    let is_closure = types.is_generated(class) && !types.is_library(class) && types.lineage(class).ok()?.len() == 2;
    let (mut scopes, mut next) = (IndexMap::from([(is_closure.then_some(class)?, None)]), 0);
    while let Some((&class, _)) = scopes.get_index(next) {
        let owner = types.image(class);
        let fields = (0..types.layout(owner).ok()?.fields.len() as u32).map(|index| Field { owner, index });
        for link in fields.filter(|&field| is_link(types, field)) {
            // The runtime follows one link from each scope.
            (scopes.len() == next + 1).then_some(())?;
            scopes.insert(types.field(link).declared, Some(link)).is_none().then_some(())?;
        }
        next += 1;
    }
    Some(scopes)
}

/// Whether a closure's field holds the closure of a scope around it.
fn is_link(types: &Types, field: Field) -> bool {
    let field = types.field(field);
    // Visual Basic gives the same name to a delegate that it wraps in another.
    ["CS$<>8__locals", "$VB$NonLocal_"].iter().any(|prefix| field.name.starts_with(prefix))
        && types.category(field.declared) == Some(Category::Class)
}

/// Whether an instruction that takes a closure leaves it where only code of its own type can find it.
fn keeps_in_sight(types: &Types, func: &Function, users: &Users, inst: Value) -> bool {
    match func[inst].op {
        Op::FieldAddress(_) | Op::Compare(_) | Op::Select | Op::Call(_) | Op::Parallel(_) | Op::Lambda(_) => true,
        Op::Store(_) => matches!(func[func[inst].args[0]].op, Op::FieldAddress(field) if is_link(types, field)),
        Op::Convert => {
            users.of(inst).all(|user| user.is_some_and(|(it, _)| matches!(func[it].op, Op::FieldAddress(_))))
        }
        _ => false,
    }
}
