//! Gives a flat index that the body takes apart with `/` and `%` the two dimensions that it stands for.
//!
//! Legality: for `k` from 0, `k = row * columns + column` meets each index once, and the division gives just these two.

use super::{Draft, Guard, Requirement};
use crate::analysis::{Numbers, is_known_at_launch};
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Op, Value};
use crate::opt::Recomputer;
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

/// The same where the index is a row and a column, so that the guard can ask for whole rows. The body then needs no test,
/// and looks as if it had been written with two loops.
pub fn delinearize_whole_rows(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let before = draft.dims.len();
    while draft.dims.len() < MAX_DIMS && (0..draft.dims.len()).any(|dim| split_whole(b, draft, dim, launch).is_some()) {
    }
    draft.dims.len() > before
}

fn split_whole(parent: &mut Builder, draft: &mut Draft, dim: usize, launch: &mut Guard) -> Option<()> {
    let (module, flat, divisor) = (parent.module, draft.indices()[dim], divisor_of(parent, draft, dim)?);
    let (source, numbers, divisions) =
        (draft.body.clone(), Numbers::new(&draft.body), divisions_by(draft, flat, divisor));
    let is_divisor = |value: Value| numbers.of(value) == numbers.of(divisor);
    let is_quotient = |value: Value| divisions.contains(&(value, Binary::Div));
    // As in `column = k - row * columns`.
    let is_remainder = |inst: Value| match (&source[inst].op, &source[inst].args[..]) {
        (Op::Binary(Binary::Sub), &[whole, part]) if whole == flat && source[part].op == Op::Binary(Binary::Mul) => {
            let factors = &source[part].args;
            factors.iter().any(|&factor| is_quotient(factor)) && factors.iter().any(|&factor| is_divisor(factor))
        }
        _ => divisions.contains(&(inst, Binary::Rem)),
    };
    let remainders: Vec<_> = source.insts().filter(|&inst| is_remainder(inst)).collect();
    let (columns, count) = (draft.to_parent().value(parent, divisor), draft.ranges[dim][1]);
    let is_factor = parent.func[count].op == Op::Binary(Binary::Mul) && parent.func[count].args.contains(&columns);
    // A constant often cuts a run of any length into blocks.
    let is_coordinate = is_factor || !remainders.is_empty() && parent.func.bits(columns).is_none();
    if !is_coordinate || ![columns, count].iter().all(|&size| is_known_at_launch(parent.func, size)) {
        return None;
    }
    launch.require(module, Requirement::WholeRows, (parent.func, parent.func.params()), |host, recomputer| {
        let [columns, count] = [columns, count].map(|size| recomputer.value(host, size));
        let rest = host.binary(Binary::Rem, count, columns);
        let (is_positive, is_whole) =
            (host.compare_with(Compare::Gt, columns, 0), host.compare_with(Compare::Eq, rest, 0));
        host.binary(Binary::And, is_positive, is_whole)
    });
    let positive = parent.binary_with(Binary::Max, columns, 1);
    let rows = parent.binary(Binary::Div, count, positive);
    let [row, column] = replace_dim(parent, draft, dim, [rows, columns]);
    let mut recomputer = Recomputer::in_place(&source, |value| source.params().contains(&value));
    Builder::insert(module, &mut draft.body, Block::ENTRY, 0, draft.dims[dim].loc, |b| {
        let columns = recomputer.value(b, divisor);
        let start = b.binary(Binary::Mul, row, columns);
        let index = b.binary(Binary::Add, start, column);
        b.func.replace(flat, index);
    });
    let never = draft.body.constant(Op::Const(0), Ty::BOOL);
    for inst in source.insts() {
        let is_trap = |bits: u64| matches!(bits as i32, 0 | -1);
        match (&source[inst].op, &source[inst].args[..]) {
            _ if remainders.contains(&inst) => draft.body.replace(inst, column),
            _ if is_quotient(inst) => draft.body.replace(inst, row),
            (Op::Compare(Compare::Eq), &[value, other])
                if is_divisor(value) && source.bits(other).is_some_and(is_trap) =>
            {
                draft.body.replace(inst, never)
            }
            _ => {}
        }
    }
    draft.body.apply_replacements();
    crate::opt::simplify(module, &mut draft.body);
    Some(())
}

fn divisions_by(draft: &Draft, index: Value, divisor: Value) -> Vec<(Value, Binary)> {
    let numbers = Numbers::new(&draft.body);
    let by_divisor = |inst| division(draft, inst, index).filter(|&(_, other)| numbers.of(other) == numbers.of(divisor));
    draft.body.insts().filter_map(|inst| Some((inst, by_divisor(inst)?.0))).collect()
}

/// Puts two dimensions of these sizes in the place of one, and gives their indices.
fn replace_dim(parent: &mut Builder, draft: &mut Draft, dim: usize, [rows, columns]: [Value; 2]) -> [Value; 2] {
    let (old, _, zero) = (draft.dims.remove(dim), draft.ranges.remove(dim), parent.int(0));
    draft.body[Block::ENTRY].params.remove(dim);
    let [column, row] = [columns, rows].map(|size| draft.add_dim(parent, dim, old, [zero, size]));
    [row, column]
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
    let (module, flat) = (parent.module, draft.indices()[dim]);
    let divisions = divisions_by(draft, flat, divisor);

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
    let is_negative = parent.compare_with(Compare::Lt, divisor, 0);

    let [row, column] = replace_dim(parent, draft, dim, [rows, columns]);
    let [columns, count, is_negative] = [columns, count, is_negative].map(|value| draft.capture(parent, value));
    let quotient = Builder::insert(module, &mut draft.body, Block::ENTRY, 0, draft.dims[dim].loc, |b| {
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
    for (inst, op) in divisions {
        draft.body.replace(inst, if op == Binary::Div { quotient } else { column });
    }
    draft.body.apply_replacements();
    crate::opt::simplify(module, &mut draft.body);
}
