//! What a function knows of the `catch` clauses around its callers.
//!
//! A method has a function of its own for each set of handlers that it is called under. There, an exception that one of
//! them may catch makes it return early, and tell its caller through some last parameters. Any other ends the thread.

use super::{Builder, Op, Value};
use crate::types::{Method, Ty, Types};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Catch {
    pub class: Ty,
    /// Whether the handler looks at the exception. If not, a constant object of `class` stands for all that it catches.
    pub is_read: bool,
}

/// A clause, as the search for an exception's handler meets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Searched {
    Class(Ty),
    /// By its position among the method's clauses.
    Filter(Method, usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handlers {
    /// Each comes before its bases, and the first that fits an exception decides.
    pub catches: Vec<Catch>,
    /// The filters, and the clauses inside them. Sorted.
    pub searched: Vec<Searched>,
    /// In unchecked mode, the classes whose checks are made all the same. Sorted.
    pub checked: Vec<Ty>,
}

impl Handlers {
    pub fn is_empty(&self) -> bool {
        self.catches.is_empty()
    }

    pub fn has_filters(&self) -> bool {
        !self.searched.is_empty()
    }

    pub fn catch_of(&self, types: &Types, class: Ty) -> Option<Catch> {
        self.catches.iter().copied().find(|catch| types.is_assignable(class, catch.class) == Ok(true))
    }

    /// Whether the checks that throw this class are made in unchecked mode.
    pub fn keeps_check(&self, types: &Types, class: Ty) -> bool {
        self.checked.iter().any(|&caught| types.is_assignable(class, caught) == Ok(true))
    }

    /// Adds a clause inside all the others, which then get nothing of its class but from it.
    pub fn add_inside(&mut self, types: &Types, catch: Catch) {
        self.catches.retain(|outer| types.is_assignable(outer.class, catch.class) != Ok(true));
        self.catches.push(catch);
        let depth = |class: Ty| types.lineage(class).map_or(0, |lineage| lineage.len());
        self.catches.sort_by_key(|catch| (std::cmp::Reverse(depth(catch.class)), catch.class));
    }

    /// The types of the parameters that a function gets after its method's: where it says that it has thrown, where it
    /// leaves the exception, and, under a filter, the innermost clause.
    pub fn parameters(&self, types: &Types) -> Vec<(&'static str, Ty)> {
        if self.is_empty() {
            return Vec::new();
        }
        let exception = types.pointer(types.repr(types.exception()));
        let mut parameters = vec![("thrown", types.pointer(Ty::I32)), ("exception", exception)];
        parameters.extend(self.has_filters().then(|| ("clauses", types.pointer(types.pointer(Ty::U8)))));
        parameters
    }

    pub fn parameter_count(&self) -> usize {
        if self.is_empty() { 0 } else { 2 + usize::from(self.has_filters()) }
    }
}

/// The operands of a call whose target is not known yet.
pub struct CallOperands<'v> {
    pub own: &'v [Value],
    pub handlers: Rc<Handlers>,
    /// For [`Handlers::parameters`].
    pub extra: Vec<Value>,
}

impl Builder<'_> {
    /// Takes off the [`Op::Under`] that ends a call's operands, if there is one.
    pub fn call_operands<'v>(&self, args: &'v [Value]) -> CallOperands<'v> {
        if let Some((&last, own)) = args.split_last()
            && let Op::Under(handlers) = &self.func[last].op
        {
            return CallOperands { own, handlers: handlers.clone(), extra: self.func[last].args.to_vec() };
        }
        CallOperands { own: args, handlers: Rc::default(), extra: Vec::new() }
    }

    /// The last operand of a call that is bound later. `None` if there are no handlers.
    pub fn under(&mut self, handlers: &Rc<Handlers>, extra: &[Value]) -> Option<Value> {
        (!handlers.is_empty()).then(|| self.ins(Op::Under(handlers.clone()), extra, self.types().pointer(Ty::VOID)))
    }

    /// Whether to make checked mode's checks. Under a handler, the lifter drops again those that it cannot catch.
    pub fn makes_checks(&self) -> bool {
        self.module.options.checked || self.handlers.is_some()
    }
}
