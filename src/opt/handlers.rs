//! Removes the tests for an exception that calls under a handler turn out not to need.

use super::outline::operands_in;
use crate::ir::{Block, Builder, Builtin, Edge, Exit, Function, Graph, Loc, Module, Op, Value, eval};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// Whether a function has any such test.
pub fn has_guards(module: &Module, func: &Function) -> bool {
    func.has(|op| match op {
        Op::Under(_) => true,
        Op::Call(callee) => !module.handlers(*callee).is_empty(),
        _ => op.builtin() == Some(Builtin::HasFailures),
    })
}

/// Says whether anything changed.
pub fn drop_needless_tests(module: &Module, func: &mut Function) -> bool {
    withhold_unused_operands(module, func) | bypass_known_tests(module, func) | drop_stop_test(module, func)
}

/// A callee that cannot throw, or searches no filters, gets null for that. The caller's slots can then be promoted.
fn withhold_unused_operands(module: &Module, func: &mut Function) -> bool {
    let mut changed = false;
    for inst in func.insts().collect::<Vec<_>>() {
        let Op::Call(id) = func[inst].op else { continue };
        let (count, total) = (module.handlers(id).parameter_count(), func[inst].args.len());
        let Some(callee) = module.body(id).filter(|_| count > 0 && module.summary(id).is_some()) else { continue };
        let is_used = |position: usize| callee.operands().any(|operand| operand == callee.params()[position]);
        for position in total - count..total {
            let operand = func[inst].args[position];
            if func.bits(operand).is_none() && !is_used(position) {
                func[inst].args[position] = func.zero(func[operand].ty);
                changed = true;
            }
        }
    }
    changed
}

/// An iteration that cannot throw need not look whether another has.
pub fn drop_stop_test(module: &Module, func: &mut Function) -> bool {
    let is_test = |op: &Op| op.builtin() == Some(Builtin::HasFailures);
    func.has(is_test)
        && !func.has(|op| op.builtin() == Some(Builtin::NoteFailure))
        && Builder::rewrite(module, func, |b, inst| is_test(&b.func[inst].op).then(|| b.bool(false)))
}

/// The returns of an inlined callee meet in a block that asks whether it has thrown, which each of them knows. They go
/// past that block, with its parameters in slots until those are promoted again.
pub fn bypass_known_tests(module: &Module, func: &mut Function) -> bool {
    bypass(module, func, outcome)
}

/// The same for the flags of a `finally` under a handler, which say whether a lock was taken and where to go on. Each path
/// then plainly leaves the locks that it enters.
pub fn bypass_known_flags(module: &Module, func: &mut Function) {
    while bypass(module, func, flag) {
        super::clean_up(module, func);
    }
}

fn bypass(module: &Module, func: &mut Function, outcome: fn(&Function, &[u32], &Edge) -> Option<u64>) -> bool {
    let (graph, uses) = (Graph::new(func), func.use_counts());
    let is_bypassed = |&block: &Block| {
        let mut edges = graph.preds(block).iter().flat_map(|&pred| &func[pred].exit.edges);
        !graph.is_returned_to(block) && edges.any(|edge| edge.to == block && outcome(func, &uses, edge).is_some())
    };
    let blocks: Vec<_> = graph.order.iter().copied().filter(is_bypassed).collect();
    let mut slots = Vec::new();
    for &block in &blocks {
        let params = func[block].params.clone();
        let b = &mut Builder::new(module, func, block, Loc::NONE);
        slots.extend(params.into_iter().map(|param| {
            let slot = b.slot(b.ty(param));
            b.func[slot].name = b.func[param].name.clone();
            (block, param, slot)
        }));
    }
    // All the edges are decided first, since loads then take the place of the constants' parameters.
    let mut detours = Vec::new();
    for &from in &graph.order {
        for (position, edge) in func[from].exit.edges.iter().enumerate().filter(|(_, edge)| blocks.contains(&edge.to)) {
            detours.push((
                from,
                position,
                outcome(func, &uses, edge).map(|bits| func[edge.to].exit.edge_for(bits).clone()),
            ));
        }
    }
    // Where one such block leads straight to another, the next round goes on.
    detours.iter_mut().for_each(|(.., onward)| _ = onward.take_if(|edge| blocks.contains(&edge.to)));
    let changed = detours.iter().any(|(.., onward)| onward.is_some());
    if !changed {
        return false;
    }
    for (from, position, onward) in detours {
        let (edge, loc, [stores, goes]) =
            (func[from].exit.edges[position].clone(), func[from].exit.loc, [(); 2].map(|()| func.add_block()));
        let own = slots.iter().filter(|(block, ..)| *block == edge.to);
        let b = &mut Builder::new(module, func, stores, loc);
        own.zip(&edge.args).for_each(|(&(.., slot), &arg)| _ = b.store(slot, arg));
        b.jump(goes, &[]);
        let onward = onward.unwrap_or(edge);
        func[goes].exit = Exit::jump(onward.to, onward.args, loc);
        func[from].exit.edges[position] = Edge { to: stores, args: Vec::new() };
    }
    load_at_each_use(module, func, &slots);
    true
}

/// The value that an edge's target branches on, if that is all that it does, and the edge decides it.
fn outcome(func: &Function, uses: &[u32], edge: &Edge) -> Option<u64> {
    let block = &func[edge.to];
    let test = block.exit.value.filter(|&test| block.insts == [test] && uses[test.index()] == 1)?;
    let known = |&operand: &Value| {
        let passed = block.params.iter().position(|&param| param == operand).map_or(operand, |at| edge.args[at]);
        Some((func[operand].ty, func.bits(passed)?))
    };
    let operands: Option<Vec<_>> = func[test].args.iter().map(known).collect();
    let is_branch = matches!(func[test].op, Op::Compare(_)) && block.exit.edges.len() == 2;
    is_branch.then(|| eval::evaluate(&func[test].op, func[test].ty, &operands?))?
}

/// The constant that an edge passes, if its target only branches on that.
fn flag(func: &Function, _: &[u32], edge: &Edge) -> Option<u64> {
    let block = Some(&func[edge.to]).filter(|block| block.insts.is_empty() && block.exit.edges.len() > 1)?;
    func.bits(edge.args[block.params.iter().position(|&param| Some(param) == block.exit.value)?])
}

fn load_at_each_use(module: &Module, func: &mut Function, slots: &[(Block, Value, Value)]) {
    let slot_of: FxHashMap<_, _> = slots.iter().map(|&(_, param, slot)| (param, slot)).collect();
    for block in func.block_ids() {
        let used: IndexSet<_> = operands_in(func, &[block]).filter(|value| slot_of.contains_key(value)).collect();
        let loads: Vec<_> = Builder::insert(module, func, block, 0, Loc::NONE, |b| {
            used.iter().map(|param| b.load(slot_of[param])).collect()
        });
        func.substitute_in(block, |value| used.get_index_of(&value).map_or(value, |position| loads[position]));
    }
}
