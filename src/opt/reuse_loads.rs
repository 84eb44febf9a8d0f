//! Replaces a load with an earlier one of the same address, where nothing can have been written in between, and drops a
//! check that has been made already.
//!
//! nvcc does this too. We need it first, so that `if (a[i] > best) best = a[i];` has one term and no branch.

use crate::analysis::{Loops, Numbers, is_harmless};
use crate::ir::{Access, Block, Effects, Function, Graph, Module, Op, Value};
use rustc_hash::FxHashMap;

/// The state of memory, named by what last may have changed it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Version {
    After(Value),
    AtStartOf(Block),
}

pub fn reuse_loads(module: &Module, func: &mut Function) {
    reuse(module, func, false);
}

/// The same, and a load takes the value that has just been stored at its address.
pub fn forward_stores(module: &Module, func: &mut Function) {
    reuse(module, func, true);
}

fn reuse(module: &Module, func: &mut Function, forwards: bool) {
    // An address or a check can depend on a load, as in a jagged array.
    while reuse_once(module, func, forwards) {
        func.apply_replacements();
        super::simplify(module, func);
    }
}

fn reuse_once(module: &Module, func: &mut Function, forwards: bool) -> bool {
    let (loops, mut replaced) = (Loops::new(func), Vec::new());
    let (graph, numbers) = (&loops.graph, Numbers::new(func));
    let (mut at_end, mut seen) = (FxHashMap::<Block, Version>::default(), FxHashMap::<_, Vec<_>>::default());
    for &block in &graph.order {
        // A loop's header has a predecessor that has not been seen yet, and so a version of its own.
        let incoming: Vec<_> = graph.preds(block).iter().map(|pred| at_end.get(pred).copied()).collect();
        let common = incoming.first().copied().flatten().filter(|_| incoming.iter().all(|other| *other == incoming[0]));
        let mut version = common.unwrap_or(Version::AtStartOf(block));
        for &inst in &func[block].insts {
            let (data, changes) = (&func[inst], Effects::OBSERVABLE.without(Effects::FAULTS) | Effects::ALLOCATES);
            let key = match data.op {
                Op::Load(Access::Plain) => Some(version),
                Op::Fault(_) if func.bits(data.args[0]).is_none() => None,
                ref op => {
                    if matches!(op, Op::Load(Access::Volatile)) || module.effects(op).any(changes) {
                        version = Version::After(inst);
                    }
                    if let (Op::Store(Access::Plain), &[address, value], true) = (op, &data.args[..], forwards) {
                        seen.insert((Some(version), numbers.of(address), func[value].ty), vec![(block, value)]);
                    }
                    continue;
                }
            };
            let same = seen.entry((key, numbers.of(data.args[0]), data.ty)).or_default();
            match same.iter().find(|&&(home, _)| graph.dominates(home, block)) {
                Some(&(_, earlier)) => replaced.push((block, inst, earlier)),
                None => same.push((block, inst)),
            }
        }
        at_end.insert(block, version);
    }
    for &(block, inst, earlier) in &replaced {
        func[block].insts.retain(|&other| other != inst);
        func.replace(inst, earlier);
    }
    !replaced.is_empty()
}

/// Does the same for arithmetic, where a schedule would otherwise hand one number from thread to thread twice.
pub fn reuse_values(module: &Module, func: &mut Function) {
    let (graph, mut seen) = (Graph::new(func), FxHashMap::<_, Vec<_>>::default());
    let insts = graph.order.iter().flat_map(|&block| &func[block].insts).copied();
    let numbers = Numbers::among(func, insts.filter(|&inst| is_harmless(func, inst)));
    for &block in &graph.order {
        for inst in func[block].insts.clone() {
            let same = seen.entry(numbers.of(inst)).or_default();
            match same.iter().find(|&&(home, _)| graph.dominates(home, block)) {
                Some(&(_, earlier)) => func.replace(inst, earlier),
                None => same.push((block, inst)),
            }
        }
    }
    func.apply_replacements();
    super::simplify(module, func);
}
