//! Gives a flat index that the body takes apart with `/` and `%` the two dimensions that it stands for.
//!
//! Legality: for `k` from 0, `k = row * columns + column` meets each index once, and the division gives just these two.

use super::{Draft, Guard, Requirement};
use crate::analysis::{Numbers, is_known_at_launch};
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Function, Op, Value};
use crate::opt::Recomputer;
use crate::types::Ty;

/// A smaller constant divides cheaply, and makes rows that are too short for a warp.
const MIN_COLUMNS: u64 = 32;
const MAX_DEPTH: u32 = 4;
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
    let (module, flat, divisor) = (parent.module, draft.indices()[dim], row_length(parent, draft, dim)?);
    let (source, numbers, divisions) =
        (draft.body.clone(), Numbers::new(&draft.body), divisions_by(draft, flat, divisor));
    let is_divisor = |value: Value| numbers.of(value) == numbers.of(divisor);
    let is_quotient = |value: Value| divisions.contains(&(value, Binary::Div));
    // In three dimensions, `k / (columns * rows)` is the row's number over the other factor.
    let planes: Vec<_> = (source.insts())
        .filter_map(|inst| {
            let (Binary::Div, area) = division(draft, inst, flat)? else { return None };
            let (Op::Binary(Binary::Mul), &[one, other]) = (&source[area].op, &source[area].args[..]) else {
                return None;
            };
            let factor = [(one, other), (other, one)].into_iter().find(|&(columns, _)| is_divisor(columns))?.1;
            draft.is_uniform(factor).then_some((inst, area, factor))
        })
        .collect();
    let mut to_parent = draft.to_parent();
    let (columns, [from, to]) = (to_parent.value(parent, divisor), draft.ranges[dim]);
    let factors: Vec<_> = planes.iter().map(|&(_, _, factor)| to_parent.value(parent, factor)).collect();
    drop(to_parent);
    if ![columns, from, to].iter().chain(&factors).all(|&size| is_known_at_launch(parent.func, size)) {
        return None;
    }
    let mut require = |holds: &dyn Fn(&mut Builder, Value, Value) -> Value, size: Value| {
        launch.require(module, Requirement::WholeRows, (parent.func, parent.func.params()), |host, recomputer| {
            let [size, columns] = [size, columns].map(|size| recomputer.value(host, size));
            holds(host, size, columns)
        })
    };
    require(&|host, _, columns| host.compare_with(Compare::Gt, columns, 0), columns);
    require(&|host, from, _| host.compare_with(Compare::Ge, from, 0), from);
    [from, to].into_iter().for_each(|bound| require(&is_multiple, bound));
    factors.into_iter().for_each(|factor| require(&is_area, factor));

    let positive = parent.binary_with(Binary::Max, columns, 1);
    let rows = [from, to].map(|bound| {
        if parent.func.bits(bound) == Some(0) { bound } else { parent.binary(Binary::Div, bound, positive) }
    });
    let [row, column] = replace_dim(parent, draft, dim, rows, columns);
    let remainders: Vec<_> =
        source.insts().filter(|&inst| is_remainder(&source, &numbers, inst, flat, divisor)).collect();
    planes.iter().for_each(|&(inst, _, factor)| draft.body[inst].args = [row, factor].into_iter().collect());
    let is_positive =
        |value: Value| is_divisor(value) || planes.iter().any(|&(_, area, _)| numbers.of(area) == numbers.of(value));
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
                if is_positive(value) && source.bits(other).is_some_and(is_trap) =>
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

fn is_multiple(b: &mut Builder, size: Value, columns: Value) -> Value {
    if b.func.bits(size) == Some(0) {
        return b.bool(true);
    }
    let rest = b.binary(Binary::Rem, size, columns);
    b.compare_with(Compare::Eq, rest, 0)
}

/// Whether a product is positive, and fits an `int`.
fn is_area(b: &mut Builder, rows: Value, columns: Value) -> Value {
    let [rows, columns] = [rows, columns].map(|size| b.convert(size, Ty::I64));
    let area = b.binary(Binary::Mul, rows, columns);
    let (is_positive, fits) =
        (b.compare_with(Compare::Gt, area, 0), b.compare_with(Compare::Le, area, i32::MAX as u64));
    b.binary(Binary::And, is_positive, fits)
}

/// `k % columns`, or `k - k / columns * columns`.
fn is_remainder(func: &Function, numbers: &Numbers, inst: Value, flat: Value, divisor: Value) -> bool {
    let is_divisor = |value: Value| numbers.of(value) == numbers.of(divisor);
    let divides = |value: Value, op| {
        func[value].op == Op::Binary(op) && func[value].args[0] == flat && is_divisor(func[value].args[1])
    };
    match (&func[inst].op, &func[inst].args[..]) {
        (Op::Binary(Binary::Sub), &[whole, part]) if whole == flat && func[part].op == Op::Binary(Binary::Mul) => {
            matches!(func[part].args[..], [row, columns] | [columns, row] if divides(row, Binary::Div) && is_divisor(columns))
        }
        _ => divides(inst, Binary::Rem),
    }
}

/// What the body divides an index by, if the range looks as if it were made of such rows. A remainder is the best sign.
fn row_length(parent: &mut Builder, draft: &Draft, dim: usize) -> Option<Value> {
    let (body, flat, [from, to]) = (&draft.body, draft.indices()[dim], draft.ranges[dim]);
    let numbers = Numbers::new(body);
    let mut divisions = worthy_divisions(draft, flat);
    let has_remainder = |divisor| body.insts().any(|inst| is_remainder(body, &numbers, inst, flat, divisor));
    divisions.sort_by_key(|&(_, divisor)| !has_remainder(divisor));
    let is_row_length = |&(op, divisor): &(Binary, Value)| {
        let columns = draft.to_parent().value(parent, divisor);
        let is_made_of_rows = |bound: Value| has_factor(parent.func, bound, columns, MAX_DEPTH);
        // A constant often cuts a run of any length into blocks.
        let is_coordinate = op == Binary::Div && has_remainder(divisor) && body.bits(divisor).is_none();
        is_made_of_rows(from) && (is_made_of_rows(to) || is_coordinate)
    };
    divisions.into_iter().find(is_row_length).map(|(_, divisor)| divisor)
}

/// Judges by the spelling. Only speed depends on it.
fn has_factor(func: &Function, product: Value, factor: Value, depth: u32) -> bool {
    let (data, has_it) = (&func[product], |&part: &Value| depth > 0 && has_factor(func, part, factor, depth - 1));
    match data.op {
        _ if product == factor || func.bits(product) == Some(0) => true,
        Op::Binary(Binary::Mul) => data.args.iter().any(has_it),
        Op::Binary(Binary::Add | Binary::Sub) if data.args.iter().all(has_it) => true,
        Op::Binary(_) | Op::Extract(_) => (&data.op, &data.args) == (&func[factor].op, &func[factor].args),
        _ => false,
    }
}

/// The operations and the divisors.
fn worthy_divisions(draft: &Draft, index: Value) -> Vec<(Binary, Value)> {
    let is_worthy = |&(_, divisor): &(Binary, Value)| {
        draft.is_uniform(divisor) && draft.body.bits(divisor).is_none_or(|bits| bits as i64 >= MIN_COLUMNS as i64)
    };
    let divisions = draft.body.insts().filter_map(|inst| division(draft, inst, index));
    divisions.filter(|division| draft.body[index].ty == Ty::I32 && is_worthy(division)).collect()
}

fn divisions_by(draft: &Draft, index: Value, divisor: Value) -> Vec<(Value, Binary)> {
    let numbers = Numbers::new(&draft.body);
    let by_divisor = |inst| division(draft, inst, index).filter(|&(_, other)| numbers.of(other) == numbers.of(divisor));
    draft.body.insts().filter_map(|inst| Some((inst, by_divisor(inst)?.0))).collect()
}

/// Puts two dimensions in the place of one, and gives their indices.
fn replace_dim(parent: &mut Builder, draft: &mut Draft, dim: usize, rows: [Value; 2], columns: Value) -> [Value; 2] {
    let (old, _, zero) = (draft.dims.remove(dim), draft.ranges.remove(dim), parent.int(0));
    draft.body[Block::ENTRY].params.remove(dim);
    let [column, row] = [[zero, columns], rows].map(|range| draft.add_dim(parent, dim, old, range));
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
    let index = draft.indices()[dim];
    let divisions = worthy_divisions(draft, index);
    if divisions.is_empty() || b.func.bits(draft.ranges[dim][0]) != Some(0) {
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

    let zero = parent.int(0);
    let [row, column] = replace_dim(parent, draft, dim, [zero, rows], columns);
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
