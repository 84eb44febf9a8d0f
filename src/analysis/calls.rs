//! The call graph.

use super::summarize;
use crate::ir::{FuncId, Module, Summary, Usage};
use petgraph::Directed;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::GraphMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The functions that some roots lead to, each after the ones that it calls, recursion aside.
pub fn reachable(module: &Module, roots: &[FuncId]) -> Vec<FuncId> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((id, is_finished)) = stack.pop() {
        if is_finished {
            order.push(id);
        } else if seen.insert(id) {
            stack.push((id, true));
            stack.extend(module.callees(id).iter().rev().map(|&callee| (callee, false)));
        }
    }
    order
}

/// The reachable functions, callees first. Those that call each other form one group.
pub fn call_groups(module: &Module, roots: &[FuncId]) -> Vec<Vec<FuncId>> {
    let mut calls = GraphMap::<FuncId, (), Directed, FxBuildHasher>::default();
    for id in reachable(module, roots) {
        calls.add_node(id);
        module.callees(id).iter().for_each(|&callee| _ = calls.add_edge(id, callee, ()));
    }
    tarjan_scc(&calls)
}

fn is_recursive(module: &Module, group: &[FuncId]) -> bool {
    group.len() > 1 || module.callees(group[0]).contains(&group[0])
}

pub fn recursive_functions(module: &Module, roots: &[FuncId]) -> FxHashSet<FuncId> {
    call_groups(module, roots).into_iter().filter(|group| is_recursive(module, group)).flatten().collect()
}

/// Renews the summaries of the functions that have changed, and of their callers. Gives the former.
pub fn refresh_summaries(module: &Module, roots: &[FuncId]) -> Vec<FuncId> {
    let (mut edited, mut renewed) = (Vec::new(), FxHashSet::default());
    for group in call_groups(module, roots) {
        let known = edited.len();
        edited.extend(group.iter().filter(|&&id| module.take_stale(id)));
        let calls_renewed = |&id: &FuncId| module.callees(id).iter().any(|id| renewed.contains(id));
        if edited.len() > known || !renewed.is_empty() && group.iter().any(calls_renewed) {
            let before: Vec<_> = group.iter().map(|&id| module.summary(id)).collect();
            summarize_group(module, &group);
            renewed
                .extend(group.iter().zip(before).filter(|(id, old)| module.summary(**id) != *old).map(|(&id, _)| id));
        }
    }
    edited
}

/// Functions that call each other start from doing nothing, and grow until they agree.
fn summarize_group(module: &Module, group: &[FuncId]) {
    let repeats = is_recursive(module, group);
    for &id in group {
        let params = vec![Usage::default(); module.function(id).params().len()];
        module.set_summary(id, Summary { params, loops: repeats, ..Summary::default() });
    }
    let update = |&id: &FuncId| {
        let summary = summarize(module, &module.function(id));
        let changed = module.summary(id).as_deref() != Some(&summary);
        module.set_summary(id, summary);
        changed
    };
    while group.iter().filter(|id| update(id)).count() > 0 && repeats {}
}
