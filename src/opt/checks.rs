//! Removes what is done twice.

use crate::analysis::{Numbers, is_speculatable};
use crate::ir::{Block, Effects, Function, Graph, Op, Value};
use rustc_hash::FxHashSet;

/// Removes a check that an equal one has already made on every path. Other equal values are not merged, which would
/// only add temporaries to the output.
pub fn remove_repeated_checks(func: &mut Function) {
    let graph = Graph::new(func);
    let is_pure = |inst: Value| {
        let op = &func[inst].op;
        op.own_effects() == Effects::NONE && op.callees().is_empty() || is_speculatable(func, inst)
    };
    let numbers = Numbers::among(
        func,
        graph.order.iter().flat_map(|&block| &func[block].insts).copied().filter(|&inst| is_pure(inst)),
    );
    let (mut passed, mut scopes) = (FxHashSet::default(), Vec::<Vec<Value>>::new());
    for (block, is_leaving) in graph.walk() {
        if is_leaving {
            scopes.pop().into_iter().flatten().for_each(|condition| _ = passed.remove(&condition));
            continue;
        }
        let mut scope = Vec::new();
        let mut insts = std::mem::take(&mut func[block].insts);
        insts.retain(|&inst| {
            let (Op::Fault(_), &[condition, ..]) = (&func[inst].op, &func[inst].args[..]) else { return true };
            let is_new = passed.insert(numbers.of(condition));
            scope.extend(is_new.then_some(numbers.of(condition)));
            is_new || func.bits(condition).is_some()
        });
        func[block].insts = insts;
        scopes.push(scope);
    }
}

/// Keeps one of each set of equal values in the entry block, where passes put what they work out in advance.
pub fn merge_entry_values(func: &mut Function) {
    let numbers = Numbers::new(func);
    for inst in func[Block::ENTRY].insts.clone() {
        func.replace(inst, numbers.of(inst));
    }
    func.apply_replacements();
}
