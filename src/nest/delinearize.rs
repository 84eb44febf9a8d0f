//! Gives a flat index that the body takes apart with `/` and `%` the two dimensions that it stands for.
//!
//! Legality: for `k` from 0, `k = row * columns + column` meets each index once, and the division gives just these two.

use super::Draft;
use crate::analysis::Numbers;
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Op, Value};
use crate::types::Ty;

/// A smaller constant divides cheaply, and makes rows that are too short for a warp.
const MIN_COLUMNS: u64 = 32;
const MAX_DIMS: usize = 4;

pub fn delinearize(b: &mut Builder, draft: &mut Draft) -> bool {
    let before = draft.dims.len();
    while draft.dims.len() < MAX_DIMS
        && let Some((dim, divisor)) = (0..draft.dims.len()).find_map(|dim| Some((dim, divisor_of(b, draft, dim)?)))
    {
        split(b, draft, dim, divisor);
    }
    draft.dims.len() > before
}

/// The operation and the divisor, if an instruction divides an index.
fn division(draft: &Draft, inst: Value, index: Value) -> Option<(Binary, Value)> {
    match (&draft.body[inst].op, &draft.body[inst].args[..]) {
        (&Op::Binary(op @ (Binary::Div | Binary::Rem)), &[dividend, divisor]) if dividend == index => {
            Some((op, divisor))
        }
        _ => None,
    }
}

/// What the body divides an index by, preferring a divisor whose remainder it takes too.
fn divisor_of(b: &Builder, draft: &Draft, dim: usize) -> Option<Value> {
    let (body, index) = (&draft.body, draft.indices()[dim]);
    let is_worthy = |&(_, divisor): &(Binary, Value)| {
        draft.is_uniform(divisor) && body.bits(divisor).is_none_or(|bits| bits as i64 >= MIN_COLUMNS as i64)
    };
    let divisions: Vec<_> = body.insts().filter_map(|inst| division(draft, inst, index)).filter(is_worthy).collect();
    if divisions.is_empty() || body[index].ty != Ty::I32 || b.func.bits(draft.ranges[dim][0]) != Some(0) {
        return None;
    }
    let numbers = Numbers::new(&draft.body);
    let has_remainder = |divisor: Value| {
        divisions.iter().any(|&(op, other)| op == Binary::Rem && numbers.of(other) == numbers.of(divisor))
    };
    divisions
        .iter()
        .filter(|(op, _)| *op == Binary::Div)
        .map(|&(_, divisor)| divisor)
        .min_by_key(|&divisor| !has_remainder(divisor))
}

fn split(parent: &mut Builder, draft: &mut Draft, dim: usize, divisor: Value) {
    let (module, flat, numbers) = (parent.module, draft.indices()[dim], Numbers::new(&draft.body));
    let is_ours = |&(_, (_, other)): &(Value, (Binary, Value))| numbers.of(other) == numbers.of(divisor);
    let divisions: Vec<_> =
        draft.body.insts().filter_map(|inst| Some((inst, division(draft, inst, flat)?))).filter(is_ours).collect();

    // A divisor of 0 stops the body by itself, and one beyond the count leaves a single row.
    let divisor = draft.to_parent().value(parent, divisor);
    let (count, wide) = (super::size_of(parent, draft.ranges[dim]), parent.convert(divisor, Ty::I64));
    let negated = parent.ins(Op::Negate, &[wide], Ty::I64);
    let magnitude = parent.binary(Binary::Max, wide, negated);
    let columns = parent.binary(Binary::Min, magnitude, count);
    let columns = parent.binary_with(Binary::Max, columns, 1);
    let padded = parent.binary(Binary::Add, count, columns);
    let padded = parent.binary_with(Binary::Sub, padded, 1);
    let rows = parent.binary(Binary::Div, padded, columns);
    let [rows, columns, count] = [rows, columns, count].map(|size| parent.convert(size, Ty::I32));
    let (zero, is_negative) = (parent.int(0), parent.compare_with(Compare::Lt, divisor, 0));

    let (old, _) = (draft.dims.remove(dim), draft.ranges.remove(dim));
    draft.body[Block::ENTRY].params.remove(dim);
    let [column, row] = [columns, rows].map(|size| draft.add_dim(parent, dim, old, [zero, size]));
    let [columns, count, is_negative] = [columns, count, is_negative].map(|value| draft.capture(parent, value));
    let quotient = Builder::insert(module, &mut draft.body, Block::ENTRY, 0, old.loc, |b| {
        let start = b.binary(Binary::Mul, row, columns);
        let index = b.binary(Binary::Add, start, column);
        b.func.replace(flat, index);
        // The last row may be short, and its indices may pass 2^31.
        let [index, count] = [index, count].map(|value| b.convert(value, Ty::U32));
        let (is_inside, inside, outside) =
            (b.compare(Compare::Lt, index, count), b.func.add_block(), b.func.add_block());
        b.exit(ExitKind::Branch, Some(is_inside), &[inside, outside]);
        b.block = outside;
        b.exit(ExitKind::Return, None, &[]);
        b.block = inside;
        let negated = b.ins(Op::Negate, &[row], Ty::I32);
        b.select(is_negative, negated, row)
    });
    for (inst, (op, _)) in divisions {
        draft.body.replace(inst, if op == Binary::Div { quotient } else { column });
    }
    draft.body.apply_replacements();
    crate::opt::simplify(module, &mut draft.body);
}
