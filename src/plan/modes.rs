//! Gives each float mode its own copy of the helpers that kernels in different modes share.

use crate::analysis::{call_groups, reachable};
use crate::ir::{FuncId, Function, Module, Op};
use crate::program::FloatMode;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Afterwards, a function that computes with floats, or leads to one that does, is reached in one mode only.
pub fn separate_float_modes(module: &Module, kernels: &[(FloatMode, FuncId)]) {
    let mut by_mode = BTreeMap::<_, Vec<_>>::new();
    kernels.iter().for_each(|&(mode, kernel)| by_mode.entry(mode).or_default().push(kernel));
    if by_mode.len() < 2 {
        return;
    }
    let mut taken = FxHashSet::default();
    for roots in by_mode.values() {
        let (functions, concerned) = (reachable(module, roots), leading_to_floats(module, roots));
        let shared = functions.iter().filter(|id| concerned.contains(id) && !taken.insert(**id));
        let copies: FxHashMap<_, _> =
            shared.map(|&id| (id, module.add(Function::clone(&module.function(id))))).collect();
        for id in functions.iter().map(|id| *copies.get(id).unwrap_or(id)) {
            if module.function(id).has(|op| op.callees().iter().any(|callee| copies.contains_key(callee))) {
                module.edit(id, |func| call_copies(func, &copies));
            }
        }
    }
}

fn leading_to_floats(module: &Module, roots: &[FuncId]) -> FxHashSet<FuncId> {
    let mut found = FxHashSet::default();
    for group in call_groups(module, roots) {
        let is_concerned = |&id: &FuncId| {
            let func = module.function(id);
            func.insts().any(|inst| match &func[inst].op {
                Op::Binary(_) | Op::Native(_) if func[inst].ty.is_float() => true,
                op => op.callees().iter().any(|callee| found.contains(callee)),
            })
        };
        if group.iter().any(is_concerned) {
            found.extend(group);
        }
    }
    found
}

fn call_copies(func: &mut Function, copies: &FxHashMap<FuncId, FuncId>) {
    for inst in func.insts().collect::<Vec<_>>() {
        let callees = match &mut func[inst].op {
            Op::Call(callee) | Op::Lambda(callee) => std::slice::from_mut(callee),
            Op::Parallel(nest) => std::slice::from_mut(&mut Rc::make_mut(nest).body),
            Op::Native(native) if !native.functions.is_empty() => &mut Rc::make_mut(native).functions,
            _ => continue,
        };
        callees.iter_mut().for_each(|callee| *callee = *copies.get(callee).unwrap_or(callee));
    }
}
