//! The calls of .NET's operators and sorts, as the lifter leaves them.

use crate::ir::{Function, Inst, Module, Op, Value};
use crate::types::{Def, Method, Ty, Types};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Linq,
    Plinq,
    Sort,
}

impl Family {
    pub fn of(types: &Types, method: Def) -> Option<Family> {
        let owner = types.info(types.def(types.declaring_type(method).ok()?)?);
        match (owner.is_library.then_some(owner.full_name.as_str())?, types.assembly(method).method(method.row()).name)
        {
            ("System.Linq.Enumerable", _) => Some(Family::Linq),
            ("System.Linq.ParallelEnumerable", _) => Some(Family::Plinq),
            ("System.Array" | "System.MemoryExtensions" | "System.Collections.Generic.List`1", "Sort") => {
                Some(Family::Sort)
            }
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct QueryCall {
    pub inst: Value,
    pub family: Family,
    pub name: String,
    /// Each with its declared type.
    pub operands: Vec<(Value, Ty)>,
    pub result: Ty,
}

impl QueryCall {
    /// `None` too for a call under a `catch`, which has more operands.
    pub fn at(module: &Module, func: &Function, inst: Value) -> Option<QueryCall> {
        let (types, method) = (module.types, method_called(module, func, inst)?);
        let family = Family::of(types, method.def)?;
        let parameters = types.parameters(method).ok().filter(|all| all.len() == func[inst].args.len())?;
        let operands = func[inst].args.iter().copied().zip(parameters).collect();
        Some(QueryCall {
            inst,
            family,
            name: types.method_name(method),
            operands,
            result: types.signature(method).ok()?.result,
        })
    }

    /// How many of its first operands are sequences that it reads.
    pub fn source_count(&self) -> usize {
        match &*self.name {
            _ if self.family == Family::Sort => 0,
            "Range" | "Repeat" | "Empty" | "Sequence" | "InfiniteSequence" => 0,
            "Zip" => 2,
            _ => 1,
        }
    }

    /// Whether it only describes a query, which a later call runs.
    pub fn is_deferred(&self, module: &Module, func: &Function) -> bool {
        // The items of `First` may themselves be sequences, so it is the open signature that tells.
        let method = method_called(module, func, self.inst).expect("it is a call");
        let open = module.types.signature(Method { arguments: crate::types::TyList::EMPTY, ..method });
        open.is_ok_and(|open| is_sequence(module.types, open.result))
    }

    /// Whether it reads all of its source before it gives its first item.
    pub fn is_blocking(&self) -> bool {
        self.name.starts_with("Order")
            || self.is_then_by()
            || matches!(&*self.name, "GroupBy" | "CountBy" | "AggregateBy")
    }

    pub fn is_then_by(&self) -> bool {
        self.name.starts_with("ThenBy")
    }
}

pub fn method_called(module: &Module, func: &Function, inst: Value) -> Option<Method> {
    match func[inst].op {
        Op::Call(callee) => module.method(callee),
        Op::CallVirtual(method) => Some(method),
        _ => None,
    }
}

pub fn is_sequence(types: &Types, ty: Ty) -> bool {
    let names = [
        "Collections.Generic.IEnumerable",
        "Linq.IOrderedEnumerable",
        "Linq.ParallelQuery",
        "Linq.OrderedParallelQuery",
    ];
    names.iter().any(|name| types.is(ty, &format!("System.{name}`1")))
}

/// The array that has been converted to an interface, and its declared type.
pub fn boxed_array(module: &Module, func: &Function, sequence: Value) -> Option<(Value, Ty)> {
    let (types, object) = (module.types, func.unless_null(sequence));
    let declared = types.class_of(func[object].ty).filter(|&class| types.as_array(class).is_some())?;
    let fills = |data: &&Inst| matches!(data.op, Op::Store(_)) && func.base(data.args[0]) == object;
    let mut stored = func.insts().map(|inst| &func[inst]).filter(fills).map(|store| store.args[1]);
    stored.find(|&value| func[value].ty == types.repr(declared)).map(|array| (array, declared))
}
