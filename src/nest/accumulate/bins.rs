//! Thread-local arrays of sums that atomics cannot keep: floats, which would round differently on each run, and structs.
//!
//! Each of many tasks gets a copy that starts as zeros, and two more loops add the copies to the array, in a fixed order.
//!
//! Legality: an element is loaded only to be stored back with something added, so what it gains does not depend on it.

use crate::analysis::{Affine, Users, dependents};
use crate::ir::{Binary, Block, Builder, Dim, Function, LoopKind, Module, Op, Value};
use crate::nest::{Draft, size_of};
use crate::opt;
use crate::types::{Storage, Ty, TyKind, Types};
use rustc_hash::FxHashSet;

const MOST_TASKS: u64 = 1 << 15;
const FEWEST_TASKS: u64 = 16;
/// For all the copies together, as far as the fewest tasks allow.
const MAX_BYTES: u64 = 1 << 28;
/// The first loop adds the copies up to so many.
const SUBTOTALS: u64 = 128;

/// Whether these loads and stores of an array's elements only add to them.
pub fn only_adds(module: &Module, affine: &Affine, users: &Users, element: Ty, accesses: &[Value]) -> bool {
    let func = affine.loops.func;
    let (stores, loads): (Vec<_>, Vec<_>) = accesses.iter().partition(|&&it| matches!(func[it].op, Op::Store(_)));
    let follows = dependents(func, &loads);
    let mut sums = Sums { affine, follows: &follows, parts: FxHashSet::default() };
    let adds = stores.iter().all(|&store| sums.adds_to(func[store].args[0], &[], func[store].args[1]));
    let is_in_sum = |(user, position)| sums.parts.contains(&user) || position == 1 && stores.contains(&user);
    adds && has_only_numbers(module.types, element)
        && accesses.iter().all(|&access| has_no_cast(func, func[access].args[0]))
        && sums.parts.iter().chain(&loads).all(|&value| users.of(value).all(|user| user.is_some_and(is_in_sum)))
}

struct Sums<'a> {
    affine: &'a Affine<'a>,
    /// For each value, whether it follows from a load of the array.
    follows: &'a [bool],
    /// Those on the way from such a load to its store.
    parts: FxHashSet<Value>,
}

impl Sums<'_> {
    /// Whether a value is what lay at an address, or in these nested fields there, plus terms that owe nothing to the array.
    fn adds_to(&mut self, address: Value, fields: &[u32], value: Value) -> bool {
        let (func, follows) = (self.affine.loops.func, self.follows);
        self.parts.insert(value);
        match (&func[value].op, &func[value].args[..], fields) {
            (Op::Load(_), &[from], []) => self.affine.canonical(from) == self.affine.canonical(address),
            (Op::Extract(field), &[whole], [outer @ .., last]) => field == last && self.adds_to(address, outer, whole),
            (Op::Aggregate, parts, _) => {
                parts.iter().zip(0..).all(|(&part, field)| self.adds_to(address, &[fields, &[field]].concat(), part))
            }
            (Op::Binary(Binary::Add | Binary::Sub), &[old, term], _) if !follows[term.index()] => {
                self.adds_to(address, fields, old)
            }
            (Op::Binary(Binary::Add), &[term, old], _) if !follows[term.index()] => self.adds_to(address, fields, old),
            _ => false,
        }
    }
}

fn has_only_numbers(types: &Types, ty: Ty) -> bool {
    if ty.primitive().is_some() {
        return ty.bits() >= 32;
    }
    let layout = matches!(types.kind(ty), TyKind::Named(..)).then(|| types.layout_or_opaque(ty));
    layout.is_some_and(|layout| {
        layout.storage == Storage::Fields
            && layout.fields.iter().all(|field| field.count.is_none() && has_only_numbers(types, field.ty))
    })
}

fn has_no_cast(func: &Function, address: Value) -> bool {
    match func[address].op {
        Op::FieldAddress(_) | Op::Index => has_no_cast(func, func[address].args[0]),
        ref op => *op == Op::Extract(0),
    }
}

/// The copies of one array, which lie one after another.
struct Copies {
    /// Among the loop's captures.
    position: usize,
    length: Value,
    first: Value,
}

/// Emits the loop, whose captures at these positions are such arrays.
pub fn run_with_copies(b: &mut Builder, draft: &Draft, positions: &[usize]) {
    let (iterations, mut bytes, mut arrays) = (size_of(b, draft.ranges[0]), b.constant(Ty::I64, 1), Vec::new());
    for &position in positions {
        let (data, length) = (b.extract(draft.captures[position], 0), b.element_count(draft.captures[position]));
        let length = b.convert(length, Ty::I64);
        let own_bytes = b.binary_with(Binary::Mul, length, b.types().size(b.pointee(data)).into());
        bytes = b.binary(Binary::Add, bytes, own_bytes);
        arrays.push((position, data, length));
    }
    let room = b.constant(Ty::I64, MAX_BYTES);
    let tasks = b.binary(Binary::Div, room, bytes);
    let tasks = b.binary_with(Binary::Max, tasks, FEWEST_TASKS);
    let tasks = b.binary_with(Binary::Min, tasks, MOST_TASKS);
    let tasks = b.binary(Binary::Min, tasks, iterations);
    b.named("tasks", tasks);
    let allocate = |&(position, data, length): &(usize, Value, Value)| {
        let count = b.binary(Binary::Mul, tasks, length);
        let first = b.ins(Op::Allocate, &[count], b.ty(data));
        Copies { position, length, first: b.named("copies", first) }
    };
    let all: Vec<_> = arrays.iter().map(allocate).collect();
    run_tasks(b, draft, [tasks, iterations], &all);

    let subtotals = b.binary_with(Binary::Min, tasks, SUBTOTALS);
    for (copies, &(_, data, length)) in all.iter().zip(&arrays) {
        let [end, kept] = [tasks, subtotals].map(|count| b.binary(Binary::Mul, count, length));
        let zero = b.zero(Ty::I64);
        add_rows(b, copies.first, kept, copies.first, [kept, end]);
        add_rows(b, data, length, copies.first, [zero, kept]);
    }
}

/// Neighbouring tasks take neighbouring iterations.
fn run_tasks(b: &mut Builder, draft: &Draft, [tasks, iterations]: [Value; 2], all: &[Copies]) {
    let (mut nest, task) = nest_over(b, tasks, "task");
    nest.body.label = draft.body.label.clone();
    let [from, tasks, iterations] = [draft.ranges[0][0], tasks, iterations].map(|value| nest.capture(b, value));
    let mut captured: Vec<_> = draft.captures.iter().map(|&value| nest.capture(b, value)).collect();
    let all: Vec<_> =
        all.iter().map(|it| (it.position, nest.capture(b, it.first), nest.capture(b, it.length))).collect();
    let inner = &mut Builder::new(b.module, &mut nest.body, Block::ENTRY, b.loc);
    for (position, first, length) in all {
        let (array, offset) = (captured[position], inner.binary(Binary::Mul, task, length));
        let mut parts = vec![inner.index(first, offset)];
        parts.extend((1..b.func[draft.captures[position]].args.len() as u32).map(|part| inner.extract(array, part)));
        captured[position] = inner.ins(Op::Aggregate, &parts, inner.ty(array));
    }
    inner.carrying_loop(LoopKind::Generated, [task, iterations, tasks], &[], |b, number, _| {
        let number = b.convert(number, b.ty(from));
        let index = b.binary(Binary::Add, from, number);
        opt::inline(b, &draft.body, &[&[index], &captured[..]].concat());
        Some(Vec::new())
    });
    let nothing = inner.nothing();
    inner.ret(nothing);
    nest.drop_unused_captures(b.module);
    nest.finish(b);
}

/// Adds to a row the rows of the same width that lie in a range of `rows`.
fn add_rows(b: &mut Builder, row: Value, width: Value, rows: Value, [start, end]: [Value; 2]) {
    let (mut nest, column) = nest_over(b, width, "bin");
    let [row, width, rows, start, end] = [row, width, rows, start, end].map(|value| nest.capture(b, value));
    let inner = &mut Builder::new(b.module, &mut nest.body, Block::ENTRY, b.loc);
    let (address, first) = (inner.index(row, column), inner.binary(Binary::Add, start, column));
    let old = inner.load(address);
    let sum = inner.carrying_loop(LoopKind::Generated, [first, end, width], &[old], |b, at, sum| {
        let address = b.index(rows, at);
        let term = b.load(address);
        Some(vec![add(b, sum[0], term)])
    });
    let nothing = inner.store(address, sum.expect("the body gives a state")[0]);
    inner.ret(nothing);
    nest.finish(b);
}

fn nest_over(b: &mut Builder, count: Value, name: &str) -> (Draft, Value) {
    let (mut nest, zero) = (Draft::empty(b.func.method), b.zero(Ty::I64));
    let index = nest.add_dim(b, 0, Dim::free(b.loc), [zero, count]);
    nest.body[index].name = Some(name.into());
    (nest, index)
}

/// Field by field.
fn add(b: &mut Builder, one: Value, other: Value) -> Value {
    let ty = b.ty(one);
    if ty.primitive().is_some() {
        return b.binary(Binary::Add, one, other);
    }
    let fields = b.types().layout_or_opaque(ty).fields.len() as u32;
    let add_field = |field| {
        let [one, other] = [one, other].map(|whole| b.extract(whole, field));
        add(b, one, other)
    };
    let parts: Vec<_> = (0..fields).map(add_field).collect();
    b.ins(Op::Aggregate, &parts, ty)
}
