//! Gives all objects one lock where telling them apart could go wrong. `builtins/common/locks.h` has the locks.
//!
//! Objects share the locks of a table, so two threads that each hold one and want another could deadlock, although the
//! author takes them in a fixed order. And an array has several addresses once it is boxed as an interface.

use crate::analysis::{CriticalSections, reachable};
use crate::ir::{Effects, FuncId, Function, Module, Op, Value};
use rustc_hash::FxHashSet;

pub fn choose_locks(module: &Module, kernels: &[FuncId]) {
    let locking = kernels.iter().filter(|&&id| module.effects_of(id).any(Effects::LOCKS));
    let mut rest: Vec<_> = locking.map(|&id| reachable(module, &[id])).collect();
    let locks = |&id: &FuncId| module.function(id).has(|op| op.lock().is_some());
    let mut with_one_lock = FxHashSet::default();
    // All the functions of a kernel must agree, and kernels share functions.
    while let Some(position) = rest.iter().position(|functions| {
        functions.iter().any(|id| with_one_lock.contains(id)) || needs_one_lock(module, functions)
    }) {
        with_one_lock.extend(rest.swap_remove(position).into_iter().filter(locks));
    }
    for id in with_one_lock {
        module.edit(id, |func| {
            for inst in locks_in(func) {
                func[inst].args[0] = func.zero(func[func[inst].args[0]].ty);
            }
            crate::opt::simplify(module, func);
        });
    }
}

fn locks_in(func: &Function) -> Vec<Value> {
    func.insts().filter(|&inst| func[inst].op.lock().is_some()).collect()
}

fn needs_one_lock(module: &Module, functions: &[FuncId]) -> bool {
    let types = module.types;
    let (mut has_any_object, mut has_array) = (false, false);
    for func in functions.iter().map(|&id| module.function(id)) {
        if CriticalSections::find(module, &func).is_none_or(|sections| sections.nest) {
            return true;
        }
        for object in locks_in(&func).into_iter().map(|inst| func.uncast(func[inst].args[0])) {
            let class = types.class_of(func[object].ty).filter(|&class| types.as_array(class).is_none());
            has_any_object |= class == Some(types.object);
            has_array |= class.is_none() && func.bits(object).is_none();
        }
        has_array |= func.operands().any(|it| matches!(func[it].op, Op::TypeId(ty) if types.as_array(ty).is_some()));
    }
    has_any_object && has_array
}
