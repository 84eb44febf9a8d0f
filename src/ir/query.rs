//! What the runtime's `Substitutes/Queries` leave in the IR, until the pass `queries` has decided how each query runs.

use super::{Builtin, Effects, Function, Loc, Module, Native, Op};
use crate::types::{Method, Types};

/// The namespace of that code.
pub const QUERIES: &str = "Hybridizer.Runtime.CUDAImports.Substitutes.Queries";

/// `Spread.cs` there says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QueryMark {
    /// A `bool`: whether the marked loops that it guards can be spread.
    Succeeds(Demand),
    Loop,
    TunedLoop,
    Reduction,
    Alone,
    AtTop,
}

/// What the author's code in a query must be, for the query to run in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Demand {
    /// PLINQ promises no order.
    Nothing,
    /// It changes nothing but what it has made itself.
    Pure,
    /// It cannot throw either, since it may run for items that .NET never comes to.
    Harmless,
}

impl QueryMark {
    /// It counts as a write, so that no pass moves or drops it.
    pub fn op(self) -> Op {
        let native = Native::new(&format!("query.{self:?}"), Effects::WRITES);
        Op::Native(Native { builtin: Some(Builtin::Query(self)), ..native }.into())
    }
}

impl Op {
    pub fn query_mark(&self) -> Option<QueryMark> {
        if let Some(Builtin::Query(mark)) = self.builtin() { Some(mark) } else { None }
    }
}

impl Function {
    /// If so, its plain loops may yet be spread over threads, whatever they do.
    pub fn has_queries(&self) -> bool {
        self.has(|op| op.query_mark().is_some())
    }
}

pub fn is_query_code(types: &Types, method: Method) -> bool {
    types.def(method.owner).is_some_and(|def| types.info(def).full_name.starts_with(QUERIES))
}

/// Whether a place is in the operators' own code, and not in the author's that they call.
pub fn is_in_query(module: &Module, loc: Loc) -> bool {
    module.place(loc).is_some_and(|place| is_query_code(module.types, place.method))
}
