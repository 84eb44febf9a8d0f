//! Warns where a kernel leaves shared memory for the host, which it has ended before the host can look.

use crate::analysis::reachable;
use crate::diag::Diagnostics;
use crate::ir::{Function, Module, Op, Value};
use crate::problem;
use crate::program::EntryPoint;

pub fn warn_of_shared_results(module: &Module, entries: &[EntryPoint], diagnostics: &mut Diagnostics) {
    let types = module.types;
    for id in reachable(module, &Vec::from_iter(entries.iter().map(|entry| entry.kernel))) {
        let func = &*module.function(id);
        let is_shared = |array: Value| {
            func[array].op == Op::Aggregate
                && types.as_array(func[array].ty).is_some()
                && matches!(func[func.base(func[array].args[0])].op, Op::AllocateShared(_))
        };
        let stores = || func.insts().filter(|&inst| matches!(func[inst].op, Op::Store(_)));
        // The author may take it out again, as in `tile = null`.
        let is_only = |store: Value| {
            let place = |store: Value| (&func[func[store].args[0]].op, func[func[store].args[1]].ty);
            stores().all(|other| place(other) != place(store) || is_shared(func[other].args[1]))
        };
        for store in stores().filter(|&store| is_shared(func[store].args[1]) && is_only(store)) {
            let root = root_of(func, func[store].args[0]);
            let is_result = |entry: &EntryPoint| id == entry.kernel && comes_back(module, entry, root);
            if matches!(func[root].op, Op::Static(_)) || entries.iter().any(is_result) {
                let problem = problem!(
                    CannotComeBack,
                    "this leaves shared memory for the host, so the call will throw";
                    "keep it in a local variable, or copy it to an ordinary array"
                );
                diagnostics.push(module.locate(problem, &[func[store].loc]));
            }
        }
    }
}

/// What an address is reached from.
fn root_of(func: &Function, mut value: Value) -> Value {
    while matches!(func[value].op, Op::Convert | Op::FieldAddress(_) | Op::Index | Op::Extract(_) | Op::Load(_)) {
        value = func[value].args[0];
    }
    value
}

/// Whether a value is a parameter that is not marked `[In]`.
fn comes_back(module: &Module, entry: &EntryPoint, value: Value) -> bool {
    let Some(position) = module.function(entry.kernel).params().iter().position(|&param| param == value) else {
        return false;
    };
    let crate::program::Source::Parameter(position) = entry.arguments[position].source else { return true };
    let assembly = module.types.assembly(entry.method.def);
    assembly.parameter(entry.method.def.row(), position).is_none_or(|row| row.is_out || !row.is_in)
}
