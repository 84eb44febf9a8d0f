//! The call graph.

use super::summarize;
use crate::ir::{FuncId, Module, Summary, Usage};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

/// The functions that some roots lead to, each after the ones that it calls, recursion aside.
pub fn reachable(module: &Module, roots: &[FuncId]) -> Vec<FuncId> {
    let (mut order, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
    let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((id, is_finished)) = stack.pop() {
        if is_finished {
            order.push(id);
        } else if seen.insert(id) {
            stack.push((id, true));
            let (func, start) = (module.function(id), stack.len());
            stack.extend(func.insts().flat_map(|inst| func[inst].op.callees()).map(|&callee| (callee, false)));
            stack[start..].reverse();
        }
    }
    order
}

/// The reachable functions, callees first. Those that call each other form one group.
pub fn call_groups(module: &Module, roots: &[FuncId]) -> Vec<Vec<FuncId>> {
    let mut calls = DiGraphMap::<FuncId, ()>::new();
    for id in reachable(module, roots) {
        let func = module.function(id);
        calls.add_node(id);
        func.insts().flat_map(|inst| func[inst].op.callees()).for_each(|&callee| _ = calls.add_edge(id, callee, ()));
    }
    tarjan_scc(&calls)
}

/// Recomputes every summary, now that all callees are known. Gives the recursive functions.
pub fn summarize_all(module: &Module, roots: &[FuncId]) -> Vec<FuncId> {
    let mut recursive = Vec::new();
    for group in call_groups(module, roots) {
        let is_recursive = group.len() > 1 || module.function(group[0]).has(|op| op.callees().contains(&group[0]));
        for &id in &group {
            let params = vec![Usage::default(); module.function(id).params().len()];
            module.set_summary(id, Summary { params, ..Summary::default() });
        }
        let update = |&id: &FuncId| {
            let summary = summarize(module, &module.function(id));
            let changed = module.summary(id).as_deref() != Some(&summary);
            module.set_summary(id, summary);
            changed
        };
        while group.iter().filter(|id| update(id)).count() > 0 && is_recursive {}
        recursive.extend(group.into_iter().filter(|_| is_recursive));
    }
    recursive
}
