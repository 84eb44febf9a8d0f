//! Finds the runtime's parallel form of an operator, and its type arguments, from the types of its operands.

use super::calls::Family;
use crate::intrinsics::{helper_class, instantiate};
use crate::types::{Method, Ty, Types};

pub struct Overloads<'a> {
    types: &'a Types<'a>,
    operators: Ty,
    parallel_operators: Ty,
    sorts: Ty,
}

impl<'a> Overloads<'a> {
    /// `None` with Hybridizer's runtime.
    pub fn new(types: &'a Types<'a>) -> Option<Overloads<'a>> {
        let class = |name| helper_class(types, &format!("Queries.{name}"), &[]);
        let (operators, parallel_operators, sorts) =
            (class("Operators")?, class("ParallelOperators")?, class("Sorts")?);
        Some(Overloads { types, operators, parallel_operators, sorts })
    }

    /// The first that takes these operands, and perhaps a comparer after them.
    pub fn find(&self, family: Family, name: &str, operands: &[Ty]) -> Option<Method> {
        let classes: &[Ty] = match family {
            Family::Linq => &[self.operators],
            Family::Plinq => &[self.parallel_operators, self.operators],
            Family::Sort => &[self.sorts],
        };
        let mut candidates = classes.iter().flat_map(|&class| self.types.methods_named(class, name));
        candidates.find_map(|method| self.instantiate(method, operands))
    }

    fn instantiate(&self, open: Method, operands: &[Ty]) -> Option<Method> {
        let (types, signature) = (self.types, self.types.signature(open).ok()?);
        let (given, left_out) = signature.parameters.split_at_checked(operands.len())?;
        let is_comparer = |&ty: &Ty| {
            ["IComparer`1", "IEqualityComparer`1"]
                .iter()
                .any(|name| types.is(ty, &format!("System.Collections.Generic.{name}")))
        };
        let pairs: Vec<_> = given.iter().copied().zip(operands.iter().copied()).collect();
        instantiate(types, open, &pairs).filter(|_| left_out.iter().all(is_comparer))
    }
}
