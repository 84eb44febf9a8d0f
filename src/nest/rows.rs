//! Takes jagged arrays for rectangular, which most are. No row is then null, and one length stands for all of them.
//!
//! Legality: the runtime has seen that this is so of all the arguments, and the kernel stores no reference.

use super::share::non_rows;
use super::{Draft, Guard};
use crate::analysis::{Loops, element_of};
use crate::ir::{Access, Builder, Cause, Compare, Op, Value};
use crate::opt;

/// Says whether the loop has a check on a row, and so now relies on this.
pub fn assume_even_rows(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let (module, source) = (b.module, draft.clone());
    let (Some(sent), func) = (non_rows(b, draft, launch), &source.body) else { return false };
    let jagged_of = |row: Value| {
        let is_row = matches!(func[row].op, Op::Load(_)) && module.types.as_array(func[row].ty)?.1 == 1;
        Some(element_of(module, func, *func[row].args.first().filter(|_| is_row)?)?.0)
    };
    let row_of = |part: Value, field: u32| {
        let row = *func[part].args.first().filter(|_| func[part].op == Op::Extract(field))?;
        std::iter::successors(jagged_of(row), |&outer| jagged_of(outer))
            .any(|outer| sent.contains(&outer))
            .then_some(row)
    };
    // Each use of a row follows the check of the index that fetched it, or is harmless if that fails.
    let is_null_test = |inst: Value| match (&func[inst].op, &func[inst].args[..]) {
        (Op::Compare(Compare::Eq), &[data, null]) => func.bits(null) == Some(0) && row_of(data, 0).is_some(),
        _ => false,
    };
    let null_checks: Vec<_> = func
        .insts()
        .filter(|&inst| matches!(func[inst].op, Op::Fault(_)) && is_null_test(func[inst].args[0]))
        .collect();
    // A check before the inner loops stands in no schedule's way.
    let loops = Loops::new(func);
    let is_hot = |inst: Value| source.dims.len() > 1 || loops.around(inst).next().is_some();
    let tests_length = |inst: Value| {
        matches!(&func[inst].op, Op::Fault(fault) if fault.cause == Cause::Index)
            && func[inst].args.last().is_some_and(|&length| row_of(length, 1).is_some())
    };
    if !func.insts().any(|inst| is_hot(inst) && (null_checks.contains(&inst) || tests_length(inst))) {
        return false;
    }
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !null_checks.contains(inst)));
    for (&param, &jagged) in source.captured().iter().zip(&source.captures) {
        // The length of a row of references also says which of those may be loaded early.
        let holds_numbers = |row: Value| {
            module.types.as_array(func[row].ty).is_some_and(|(element, _)| !module.types.holds_pointers(element))
        };
        let is_length =
            |&inst: &Value| row_of(inst, 1).is_some_and(|row| jagged_of(row) == Some(param) && holds_numbers(row));
        let lengths: Vec<_> = func.insts().filter(is_length).collect();
        if !lengths.is_empty() {
            let length = first_length(b, jagged, launch);
            let length = draft.capture(b, length);
            lengths.into_iter().for_each(|own| draft.body.replace(own, length));
        }
    }
    draft.body.apply_replacements();
    opt::simplify(module, &mut draft.body);
    launch.needs_even_rows = true;
    true
}

fn first_length(b: &mut Builder, jagged: Value, launch: &Guard) -> Value {
    let first = launch.first_rows.get(&jagged).copied().unwrap_or_else(|| {
        let (rows, count) = (b.extract(jagged, 0), b.extract(jagged, 1));
        let has_rows = b.is_set(count);
        b.ins(Op::Load(Access::Speculative), &[rows, has_rows], b.pointee(rows))
    });
    let length = b.extract(first, 1);
    b.named("row_length", length)
}
