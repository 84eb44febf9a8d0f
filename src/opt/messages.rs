//! Keeps the message of `throw new X(c ? "a" : "b")`. The host cannot read a string that a fault hands it, but it knows
//! the constant text of each fault, so there is one fault for each text.

use crate::ir::{Binary, Block, Builder, Compare, Function, Module, Op, Value};
use crate::types::Ty;
use indexmap::IndexSet;

/// With more choices, the message is left out.
const MAX_FAULTS: usize = 32;

/// Says whether anything changed.
pub fn split_chosen_messages(module: &Module, func: &mut Function) -> bool {
    let is_text = |&value: &Value| module.types.class_of(func[value].ty).is_some();
    let faults =
        func.insts().filter(|&inst| matches!(func[inst].op, Op::Fault(_)) && func[inst].args.iter().any(is_text));
    let choices_of = |fault: Value| {
        let operands = func[fault].args.iter().enumerate().filter(|(_, value)| is_text(value));
        let choices: Vec<_> =
            operands.filter_map(|(at, &value)| Some((at, literals_behind(module, func, value)?))).collect();
        let count = choices.iter().fold(1, |count: usize, (_, literals)| count.saturating_mul(literals.len()));
        (2..=MAX_FAULTS).contains(&count).then_some((fault, choices))
    };
    let chosen: Vec<_> = faults.filter_map(choices_of).collect();
    !chosen.is_empty()
        && Builder::rewrite(module, func, |b, inst| {
            let ((_, choices), data) = (chosen.iter().find(|(fault, _)| *fault == inst)?, b.func[inst].clone());
            raise_each(b, &data.op, data.args.to_vec(), choices);
            Some(b.nothing())
        })
}

/// The string literals of which a value is one, if that is all that it can be.
fn literals_behind(module: &Module, func: &Function, value: Value) -> Option<Vec<Value>> {
    let (mut work, mut seen, mut literals) = (vec![value], IndexSet::new(), Vec::new());
    while let Some(value) = work.pop().map(|value| func.uncast(value)) {
        match func[value].op {
            _ if !seen.insert(value) => {}
            Op::Const(0) => literals.push(value),
            Op::Global(id) if module.string_units(id).is_some() => literals.push(value),
            Op::Select => work.extend(&func[value].args[1..]),
            Op::Param if !func.params().contains(&value) => {
                let position = |block: Block| func[block].params.iter().position(|&param| param == value);
                let edges = func.blocks.iter().flat_map(|block| &block.exit.edges);
                work.extend(edges.filter_map(|edge| Some(edge.args[position(edge.to)?])));
            }
            _ => return None,
        }
    }
    Some(literals)
}

/// `choices` are positions among the fault's operands, each with what can stand there.
fn raise_each(b: &mut Builder, fault: &Op, args: Vec<Value>, choices: &[(usize, Vec<Value>)]) {
    let Some((&(at, ref literals), rest)) = choices.split_first() else {
        b.ins(fault.clone(), &args, Ty::VOID);
        return;
    };
    for (number, &literal) in (1..).zip(literals) {
        let mut known = args.clone();
        known[at] = b.convert(literal, b.ty(args[at]));
        // The last is all that is left, and later code may count on a `throw` to end the thread.
        if number < literals.len() {
            let is_it = b.compare(Compare::Eq, args[at], known[at]);
            known[0] = b.binary(Binary::And, args[0], is_it);
        }
        raise_each(b, fault, known, rest);
    }
}
