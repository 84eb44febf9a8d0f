//! Shares out the iterations of a parallel loop among threads, as an ordinary loop on each.

use super::interleave::Pack;
use super::slice::{host_function, is_known_at_launch, recompute};
use crate::analysis::Users;
use crate::ir::{Binary, Block, Builder, Compare, Effects, Function, Module, Op, Register, Value};
use crate::opt;
use crate::types::{Flavor, Ty};

/// A thread takes up to this many rows of a column: twice as many for each 2^22 iterations, so a small loop keeps its threads.
const MAX_ROWS: u64 = 32;
const ITERATIONS_PER_DOUBLING_LOG2: u64 = 22;

#[derive(Clone, Copy)]
pub enum Team<'a> {
    /// The thread that meets the loop runs all of it.
    Alone,
    /// The grid that the user chose, of any shape.
    Grid,
    /// A grid that the launch chooses for this loop.
    Launch(Option<&'a Pack>),
}

/// Replaces the function's parallel loops. Gives how many threads the last one can keep busy, if the host can tell.
pub fn share_out(module: &Module, func: &mut Function, team: Team) -> Option<Function> {
    let mut threads = None;
    Builder::rewrite(module, func, |b, inst| {
        let (Op::ParallelFor(id), args) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else { return None };
        let (body, count) = (module.function(id), distance(b, args[0], args[1]));
        let sharer = Sharer { team, from: args[0], captures: &args[2..] };
        threads = Some(match (team, as_planar(module, &body)) {
            (Team::Launch(Some(pack)), _) => sharer.in_packs(b, &body, pack, count),
            (Team::Launch(None), Some(planar))
                if b.func.bits(args[0]) == Some(0) && planar.fits(b, &args[2..], count) =>
            {
                sharer.in_rows(b, &planar, has_loops(module, id), count)
            }
            _ => sharer.one_by_one(b, &body, count),
        });
        Some(b.nothing())
    });
    let threads = threads.filter(|&threads| is_known_at_launch(func, threads));
    let threads =
        threads.map(|threads| host_function(module, func, |b| recompute(b, func, threads, &mut Default::default())));
    opt::tidy(module, func);
    threads
}

pub fn has_loops(module: &Module, root: crate::ir::FuncId) -> bool {
    module.summary(root).is_none_or(|summary| summary.loops)
}

/// `max(to - from, 0)`.
fn distance(b: &mut Builder, from: Value, to: Value) -> Value {
    let (has_some, count, none) = (b.compare(Compare::Gt, to, from), b.binary(Binary::Sub, to, from), b.zero(Ty::I64));
    let count = if b.func.range(to).0 >= 0 && b.func.bits(from) == Some(0) || is_product_of_sizes(b, count) {
        count
    } else {
        b.select(has_some, count, none)
    };
    b.func.suggest_name(count, Some("count".into()));
    count
}

/// Rows times columns, as `Parallel2D.For` computes it from two `int` ranges.
fn is_product_of_sizes(b: &Builder, count: Value) -> bool {
    let is_size = |&size: &Value| match (&b.func[size].op, &b.func[size].args[..]) {
        (Op::Const(bits), _) => *bits <= u32::MAX.into(),
        (Op::Select, &[is_empty, none, length]) => {
            let (test, length_args) = (&b.func[is_empty], &b.func[length].args);
            let is_difference = test.args.first() == Some(&length) && b.func.bits(test.args[1]) == Some(0)
                || b.func[length].op == Op::Binary(Binary::Sub) && *length_args == test.args;
            b.func.bits(none) == Some(0)
                && test.op == Op::Compare(Compare::Le)
                && is_difference
                && test
                    .args
                    .iter()
                    .all(|&end| b.func.range(end).1 <= i32::MAX.into() && b.func.range(end).0 >= i32::MIN.into())
        }
        _ => false,
    };
    b.func[count].op == Op::Binary(Binary::Mul) && b.func[count].args.iter().all(is_size)
}

fn register(b: &mut Builder, register: Register) -> Value {
    let value = b.ins(Op::Register(register, 0), &[], Ty::U32);
    b.convert(value, Ty::I64)
}

fn select_if(b: &mut Builder, op: Compare, x: Value, y: Value) -> Value {
    let holds = b.compare(op, x, y);
    b.select(holds, x, y)
}

fn repeat(b: &mut Builder, (first, end, step): (Value, Value, Value), body: impl FnOnce(&mut Builder, Value)) {
    let run = |b: &mut Builder, counter| {
        body(b, counter);
        Ok(())
    };
    b.counted_loop(first, end, step, run).expect("the body cannot fail");
}

/// A body that uses its index only as `index / width` and `index % width`, with those two as its first parameters.
pub struct Planar {
    pub body: Function,
    /// The capture that is the width, or else its value.
    width: Result<usize, u64>,
}

impl Planar {
    /// Whether the width is positive whenever the loop runs at all.
    fn fits(&self, b: &Builder, captures: &[Value], count: Value) -> bool {
        self.width
            .map_or(true, |capture| is_product_of_sizes(b, count) && b.func[count].args.contains(&captures[capture]))
    }

    fn width(&self, b: &mut Builder, captures: &[Value]) -> Value {
        self.width.map_or_else(|bits| b.constant(Ty::I64, bits), |capture| captures[capture])
    }

    /// The rows and the columns, if the loop covers whole rows.
    pub fn sides(&self, b: &mut Builder, captures: &[Value], count: Value) -> Option<(Value, Value)> {
        let width = self.width(b, captures);
        let rows = match (&b.func[count].args[..], b.func.bits(count), self.width) {
            (&[rows, columns] | &[columns, rows], ..) if columns == width && is_product_of_sizes(b, count) => rows,
            (_, Some(count), Err(width)) if count as i64 >= 0 && count % width == 0 => {
                b.constant(Ty::I64, count / width)
            }
            _ => return None,
        };
        Some((rows, width))
    }
}

pub fn as_planar(module: &Module, body: &Function) -> Option<Planar> {
    let index = body.params()[0];
    let users: Vec<_> = Users::new(module, body).of(index).collect::<Option<_>>()?;
    let width = *body[users.first()?.0].args.get(1)?;
    let splits = |&(inst, _): &(Value, usize)| {
        matches!(body[inst].op, Op::Binary(Binary::Div | Binary::Rem)) && body[inst].args[..] == [index, width]
    };
    let width = body
        .bits(width)
        .filter(|&bits| bits as i64 > 0)
        .map(Err)
        .or(body.params()[1..].iter().position(|&param| param == width).map(Ok))?;
    users.iter().all(splits).then(|| {
        let mut body = body.clone();
        let column = body.add(Op::Param, &[], Ty::I64, crate::ir::Loc::NONE);
        body[Block::ENTRY].params.insert(1, column);
        Builder::rewrite(module, &mut body, |b, inst| {
            users
                .iter()
                .any(|&(user, _)| user == inst)
                .then(|| if b.func[inst].op == Op::Binary(Binary::Div) { index } else { column })
        });
        Planar { body, width }
    })
}

struct Sharer<'a> {
    team: Team<'a>,
    from: Value,
    captures: &'a [Value],
}

impl Sharer<'_> {
    /// This thread's first number below `count`, its end and its step.
    fn share(&self, b: &mut Builder, count: Value) -> (Value, Value, Value) {
        let one = b.constant(Ty::I64, 1);
        match (self.team, b.types().flavor) {
            (Team::Alone, _) => (b.zero(Ty::I64), count, one),
            (Team::Grid, _) => {
                let [rank, size] = ["hyb::grid_rank", "hyb::grid_size"].map(|name| {
                    let value = b.native(name, Effects::LANE, &[], Ty::U32);
                    b.convert(value, Ty::I64)
                });
                (rank, count, size)
            }
            // The launch keeps its grid below 2^31 threads.
            (Team::Launch(_), Flavor::Cuda) => {
                let [thread, block, size, size_again, blocks] = [
                    Register::ThreadIdx,
                    Register::BlockIdx,
                    Register::BlockDim,
                    Register::BlockDim,
                    Register::GridDim,
                ]
                .map(|which| b.ins(Op::Register(which, 0), &[], Ty::U32));
                let start = b.binary(Binary::Mul, block, size);
                let (rank, step) = (b.binary(Binary::Add, start, thread), b.binary(Binary::Mul, size_again, blocks));
                let (rank, step) = (b.convert(rank, Ty::I64), b.convert(step, Ty::I64));
                b.func.suggest_name(step, Some("stride".into()));
                (rank, count, step)
            }
            // On the CPU a block is one thread, and runs through memory in order.
            (Team::Launch(_), Flavor::Omp) => {
                let (block, blocks) = (register(b, Register::BlockIdx), register(b, Register::GridDim));
                let next = b.binary_with(Binary::Add, block, 1);
                let [first, end] = [block, next].map(|position| {
                    let scaled = b.binary(Binary::Mul, count, position);
                    b.binary(Binary::Div, scaled, blocks)
                });
                (first, end, one)
            }
        }
    }

    fn run(&self, b: &mut Builder, body: &Function, indices: &[Value]) {
        let first = b.binary(Binary::Add, self.from, indices[0]);
        opt::inline(b, body, &[&[first], &indices[1..], self.captures].concat());
    }

    fn one_by_one(&self, b: &mut Builder, body: &Function, count: Value) -> Value {
        let share = self.share(b, count);
        repeat(b, share, |b, index| self.run(b, body, &[index]));
        count
    }

    /// Whole packs, and then the iterations that are left over.
    fn in_packs(&self, b: &mut Builder, body: &Function, pack: &Pack, count: Value) -> Value {
        let packs = b.binary_with(Binary::Shr, count, pack.size.ilog2().into());
        b.func.suggest_name(packs, Some("packs".into()));
        let share = self.share(b, packs);
        repeat(b, share, |b, number| {
            let indices = if pack.wide.is_empty() {
                [number, packs]
            } else {
                [b.binary_with(Binary::Mul, number, pack.size.into()), packs]
            };
            self.run(b, &pack.body, &indices);
        });
        let (done, left) = (
            b.binary_with(Binary::Mul, packs, pack.size.into()),
            b.binary_with(Binary::And, count, (pack.size - 1).into()),
        );
        let share = self.share(b, left);
        repeat(b, share, |b, number| {
            let index = b.binary(Binary::Add, done, number);
            self.run(b, body, &[index]);
        });
        b.binary_with(Binary::Add, packs, 1)
    }

    /// Spares each iteration its division.
    fn in_rows(&self, b: &mut Builder, planar: &Planar, is_long: bool, count: Value) -> Value {
        let width = planar.width(b, self.captures);
        let one = b.constant(Ty::I64, 1);
        let divisor = select_if(b, Compare::Gt, width, one);
        if b.types().flavor == Flavor::Omp {
            let (first, end, _) = self.share(b, count);
            let (top, padded) = (b.binary(Binary::Div, first, divisor), b.binary(Binary::Add, end, divisor));
            let last = b.binary(Binary::Sub, padded, one);
            let bottom = b.binary(Binary::Div, last, divisor);
            repeat(b, (top, bottom, one), |b, row| {
                let (start, zero) = (b.binary(Binary::Mul, row, divisor), b.zero(Ty::I64));
                let (left, right) = (b.binary(Binary::Sub, first, start), b.binary(Binary::Sub, end, start));
                let columns = (select_if(b, Compare::Gt, left, zero), select_if(b, Compare::Lt, right, divisor), one);
                repeat(b, columns, |b, column| self.run(b, &planar.body, &[row, column]));
            });
            return count;
        }
        // A thread goes down a column, so that a warp stays on neighbouring columns. A long body needs no more work.
        let Some((rows, _)) = planar.sides(b, self.captures, count) else {
            return self.by_division(b, planar, count, width);
        };
        let (wanted, most) = (
            b.binary_with(Binary::Shr, count, ITERATIONS_PER_DOUBLING_LOG2),
            b.constant(Ty::I64, MAX_ROWS.ilog2().into()),
        );
        let shift = if is_long { b.zero(Ty::I64) } else { select_if(b, Compare::Lt, wanted, most) };
        let shift = b.convert(shift, Ty::I32);
        let (height, last) = (b.binary(Binary::Shl, one, shift), b.binary(Binary::Sub, rows, one));
        let bands = b.binary(Binary::Shr, last, shift);
        let bands = b.binary(Binary::Add, bands, one);
        let strips = b.binary(Binary::Mul, bands, width);
        let share = self.share(b, strips);
        repeat(b, share, |b, strip| {
            let (band, column) = (b.binary(Binary::Div, strip, width), b.binary(Binary::Rem, strip, width));
            if is_long {
                return self.run(b, &planar.body, &[band, column]);
            }
            let top = b.binary(Binary::Shl, band, shift);
            let bottom = b.binary(Binary::Add, top, height);
            let bottom = select_if(b, Compare::Lt, bottom, rows);
            // There are fewer than 2^32 rows.
            let [top, bottom, step] = [top, bottom, one].map(|value| b.convert(value, Ty::U32));
            repeat(b, (top, bottom, step), |b, row| {
                let row = b.convert(row, Ty::I64);
                self.run(b, &planar.body, &[row, column]);
            });
        });
        strips
    }

    fn by_division(&self, b: &mut Builder, planar: &Planar, count: Value, width: Value) -> Value {
        let share = self.share(b, count);
        repeat(b, share, |b, index| {
            let indices = [Binary::Div, Binary::Rem].map(|op| b.binary(op, index, width));
            self.run(b, &planar.body, &indices);
        });
        count
    }
}
