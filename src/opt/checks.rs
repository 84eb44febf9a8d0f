//! Removes the checks that cannot fail, and what is done twice.

use super::{add_preheaders, simplify};
use crate::analysis::{Loops, Numbers, is_speculatable};
use crate::ir::{Binary, Block, Compare, Effects, Function, Graph, Module, Op, Value};
use crate::types::Ty;
use rustc_hash::FxHashSet;

/// Leaves few checks in loops, for the passes to which any check there is an obstacle.
pub fn thin_out_checks(module: &Module, func: &mut Function) {
    add_preheaders(func);
    hoist_checks_from_headers(func);
    remove_needless_checks(func);
    simplify(module, func);
}

pub fn remove_needless_checks(func: &mut Function) {
    if func.has(|op| matches!(op, Op::Fault(_))) {
        remove_repeated_checks(func);
        remove_checks_of_counters(func);
    }
}

/// A header runs at least once, so the invariant checks that it starts with, as in `j < row.Length`, can go before it.
fn hoist_checks_from_headers(func: &mut Function) {
    let source = func.clone();
    let loops = Loops::new(&source);
    for id in loops.ids() {
        let (header, mut moved) = (loops[id].header, Vec::new());
        for &inst in &source[header].insts {
            let is_ready = source[inst].args.iter().all(|arg| moved.contains(arg) || !loops.is_inside(*arg, id));
            match is_speculatable(&source, inst) {
                true => moved.extend(is_ready.then_some(inst)),
                false if is_ready && matches!(source[inst].op, Op::Fault(_)) => moved.push(inst),
                false => break,
            }
        }
        if moved.iter().any(|&inst| matches!(source[inst].op, Op::Fault(_))) {
            func[header].insts.retain(|inst| !moved.contains(inst));
            func[loops.preheader(id).expect("preheaders were added")].insts.extend(moved);
        }
    }
}

/// In `for (int i = 0; i < a.Length; i++)`, `a[i]` needs no check.
fn remove_checks_of_counters(func: &mut Function) {
    let (loops, numbers) = (Loops::new(func), Numbers::new(func));
    let as_int = |value: Value| {
        let int = *func[value].args.first().filter(|_| func[value].op == Op::Convert && func[value].ty == Ty::U32)?;
        (func[int].ty == Ty::I32).then(|| numbers.of(int))
    };
    let is_needless = |check: Value| {
        let fails = &func[*func[check].args.first().filter(|_| matches!(func[check].op, Op::Fault(_)))?];
        let (Op::Compare(Compare::Ge), &[index, length]) = (&fails.op, &fails.args[..]) else { return None };
        let (index, length) = (as_int(index)?, as_int(length)?);
        let id = loops.headed_by(index)?;
        let (counter, block) = (loops.tested_counter(id)?, loops.block_of(check)?);
        let lesser_of = func[counter.bound].args.iter().filter(|_| func[counter.bound].op == Op::Binary(Binary::Min));
        let counts_up =
            counter.op == Compare::Lt && counter.step(func) == Some(1) && func.range(counter.induction.start?).0 >= 0;
        let is_tested = counter.induction.param == index
            && counter.offset.values().next().is_none()
            && func[counter.bound].ty == Ty::I32;
        let is_in_body = loops[id].contains(block) && block != loops[id].header;
        Some(
            counts_up
                && is_tested
                && is_in_body
                && lesser_of.chain([&counter.bound]).any(|&bound| numbers.of(bound) == length),
        )
    };
    let needless: FxHashSet<_> = func.insts().filter(|&inst| is_needless(inst) == Some(true)).collect();
    func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !needless.contains(inst)));
}

/// Removes a check that an equal one has already made on every path. Other equal values are not merged, which would
/// only add temporaries to the output.
fn remove_repeated_checks(func: &mut Function) {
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
