//! The ways to group the points of a parallel loop into *items*, and to give each thread its share of those.
//!
//! Items are numbered so that neighbouring ones touch neighbouring memory.

use super::{Pack, Team};
use crate::ir::{Binary, Builder, Builtin, Compare, Effects, Function, LoopKind, Op, Register, Target, Value};
use crate::nest::size_of;
use crate::opt;
use crate::types::Ty;

/// A block of 256 threads takes 32 columns of 8 rows, so that it finds in its cache what the neighbouring rows loaded.
const TILE_COLUMNS_LOG2: u64 = 5;
const TILE_ROWS_LOG2: u64 = 3;
/// In narrower rows, a block covers several anyway, and the last tile of each would be a large waste.
const MIN_TILED_COLUMNS: u64 = 256;

/// The points of a parallel loop. Sizes, offsets and the numbers of items are `long`s.
pub struct Space<'a> {
    pub body: &'a Function,
    pub starts: Vec<Value>,
    pub sizes: Vec<Value>,
    pub captures: &'a [Value],
}

/// The offsets along each dimension of the point with this number.
pub fn split(b: &mut Builder, mut number: Value, sizes: &[Value]) -> Vec<Value> {
    let mut offsets = Vec::new();
    for &size in sizes[1..].iter().rev() {
        offsets.insert(0, b.binary(Binary::Rem, number, size));
        number = b.binary(Binary::Div, number, size);
    }
    offsets.insert(0, number);
    offsets
}

pub fn product(b: &mut Builder, sizes: &[Value]) -> Value {
    sizes.iter().fold(b.constant(Ty::I64, 1), |product, &size| b.binary(Binary::MulExact, product, size))
}

/// How many groups of `1 << shift` it takes to hold `count`.
pub fn groups(b: &mut Builder, count: Value, shift: Value) -> Value {
    let last = minus_one(b, count);
    let last = b.binary(Binary::Shr, last, shift);
    b.binary_with(Binary::AddExact, last, 1)
}

fn minus_one(b: &mut Builder, size: Value) -> Value {
    b.binary_with(Binary::AddExact, size, -1i64 as u64)
}

/// This thread's first item below `count`, its end and its step.
pub fn share(b: &mut Builder, team: Team, count: Value) -> [Value; 3] {
    let [rank, step] = match (team, b.module.options.target) {
        (Team::Alone | Team::Grid, _) => {
            ["hyb::grid_rank", "hyb::grid_size"].map(|name| b.native(name, Effects::LANE, &[], Ty::U32))
        }
        // The launch keeps its grid below 2^31 threads.
        (Team::Few, _) | (Team::Launch(_), Target::Gpu) => {
            let [thread, block, size, size_again, blocks] =
                [Register::ThreadIdx, Register::BlockIdx, Register::BlockDim, Register::BlockDim, Register::GridDim]
                    .map(|which| register(b, which));
            let start = b.binary(Binary::Mul, block, size);
            [b.binary(Binary::Add, start, thread), b.binary(Binary::Mul, size_again, blocks)]
        }
        // On the CPU a block is one thread, and runs through memory in order.
        (Team::Launch(_), Target::Cpu) => {
            let [block, blocks] = [Register::BlockIdx, Register::GridDim].map(|which| register(b, which));
            let [block, blocks] = [block, blocks].map(|value| b.convert(value, Ty::I64));
            let [first, end] =
                [("first", block), ("end", b.binary_with(Binary::Add, block, 1))].map(|(name, position)| {
                    let scaled = b.binary(Binary::MulExact, count, position);
                    let item = b.binary(Binary::Div, scaled, blocks);
                    b.named(name, item)
                });
            return [first, end, b.constant(Ty::I64, 1)];
        }
    };
    let [rank, step] = [rank, step].map(|value| b.convert(value, Ty::I64));
    [rank, count, b.named("stride", step)]
}

fn register(b: &mut Builder, register: Register) -> Value {
    b.ins(Op::Register(register, 0), &[], Ty::U32)
}

pub fn repeat(b: &mut Builder, name: &str, range: [Value; 3], body: impl FnOnce(&mut Builder, Value)) {
    b.counted_loop(LoopKind::Share, range, |b, counter| {
        b.func[counter].name = Some(name.into());
        body(b, counter)
    });
}

impl<'a> Space<'a> {
    pub fn new(b: &mut Builder, body: &'a Function, ranges: &[[Value; 2]], captures: &'a [Value]) -> Space<'a> {
        let names: &[&str] = if ranges.len() == 1 { &["count"] } else { &["columns", "rows"] };
        let size = |(from_last, &range): (usize, &[Value; 2])| {
            let size = size_of(b, range);
            b.named(names.get(from_last).unwrap_or(&"planes"), size)
        };
        let sizes = (0..ranges.len()).rev().zip(ranges).map(size).collect();
        Space { body, starts: ranges.iter().map(|range| range[0]).collect(), sizes, captures }
    }

    pub fn count(&self, b: &mut Builder) -> Value {
        let count = product(b, &self.sizes);
        b.named("count", count)
    }

    pub fn index(&self, b: &mut Builder, dim: usize, offset: Value) -> Value {
        let offset = b.convert(offset, b.ty(self.starts[dim]));
        let index = b.binary(Binary::Add, self.starts[dim], offset);
        b.func.suggest_name(index, self.body[self.body.params()[dim]].name.as_deref().map(Into::into));
        index
    }

    pub fn run(&self, b: &mut Builder, body: &Function, offsets: &[Value]) {
        let indices: Vec<_> = offsets.iter().enumerate().map(|(dim, &offset)| self.index(b, dim, offset)).collect();
        opt::inline(b, body, &[&indices, self.captures].concat());
    }

    /// Runs a point, given its row among those of all the outer dimensions.
    fn run_at(&self, b: &mut Builder, row: Value, column: Value) {
        let outer = split(b, row, &self.sizes[..self.sizes.len() - 1]);
        self.run(b, self.body, &[&outer[..], &[column]].concat());
    }

    /// An item is a point.
    pub fn one_by_one(&self, b: &mut Builder, team: Team) -> Value {
        let count = self.count(b);
        let share = share(b, team, count);
        repeat(b, "index", share, |b, number| {
            let offsets = split(b, number, &self.sizes);
            self.run(b, self.body, &offsets);
        });
        count
    }

    /// An item is a pack, and then one of the points that are left over.
    pub fn in_packs(&self, b: &mut Builder, pack: &Pack) -> Value {
        let (count, team) = (self.sizes[0], Team::Launch(Some(pack)));
        let packs = b.binary_with(Binary::Shr, count, pack.size.ilog2().into());
        b.named("packs", packs);
        let whole = share(b, team, packs);
        repeat(b, "pack", whole, |b, number| {
            let first =
                if pack.wide.is_empty() { number } else { b.binary_with(Binary::MulExact, number, pack.size.into()) };
            let first = self.index(b, 0, first);
            let distance = b.convert(packs, b.ty(first));
            opt::inline(b, &pack.body, &[&[first, distance], self.captures].concat());
        });
        drop_clears_of_wide_buffers(b.func);
        let (done, left) = (
            b.binary_with(Binary::MulExact, packs, pack.size.into()),
            b.binary_with(Binary::And, count, (pack.size - 1).into()),
        );
        let (done, left) = (b.named("packed", done), b.named("left_over", left));
        let rest = share(b, team, left);
        repeat(b, "index", rest, |b, number| {
            let offset = b.binary(Binary::AddExact, done, number);
            self.run(b, self.body, &[offset]);
        });
        b.binary_with(Binary::AddExact, packs, 1)
    }

    /// An item is a point, and a thread's items are neighbours. It divides only where a row begins.
    pub fn in_runs(&self, b: &mut Builder) -> Value {
        let (count, one) = (self.count(b), b.constant(Ty::I64, 1));
        let columns = b.binary(Binary::Max, self.sizes[self.sizes.len() - 1], one);
        let [first, end, _] = share(b, Team::Launch(None), count);
        let (top, padded) = (b.binary(Binary::Div, first, columns), b.binary(Binary::AddExact, end, columns));
        let last = minus_one(b, padded);
        let bottom = b.binary(Binary::Div, last, columns);
        b.named("bottom", bottom);
        repeat(b, "row", [top, bottom, one], |b, row| {
            let start = b.binary(Binary::MulExact, row, columns);
            let (left, right) = (b.binary(Binary::Sub, first, start), b.binary(Binary::Sub, end, start));
            let (left, right) = (b.binary_with(Binary::Max, left, 0), b.binary(Binary::Min, right, columns));
            let (right, outer) = (b.named("right", right), split(b, row, &self.sizes[..self.sizes.len() - 1]));
            repeat(b, "column", [left, right, one], |b, column| {
                self.run(b, self.body, &[&outer[..], &[column]].concat())
            });
        });
        count
    }

    /// An item is a point, and the points are numbered tile by tile. A narrow loop has tiles of one point.
    pub fn in_tiles(&self, b: &mut Builder) -> Value {
        let (&columns, outer) = self.sizes.split_last().expect("there is a dimension");
        let rows = product(b, outer);
        let (is_wide, is_tall) = (
            b.compare_with(Compare::Ge, columns, MIN_TILED_COLUMNS),
            b.compare_with(Compare::Ge, rows, 1 << TILE_ROWS_LOG2),
        );
        let is_tiled = b.binary(Binary::And, is_wide, is_tall);
        b.named("is_tiled", is_tiled);
        let [(across, width), (down, height)] = [("tile_width", TILE_COLUMNS_LOG2), ("tile_height", TILE_ROWS_LOG2)]
            .map(|(name, log2)| {
                let [shift, none, size, one] = [(Ty::I32, log2), (Ty::I32, 0), (Ty::I64, 1 << log2), (Ty::I64, 1)]
                    .map(|(ty, bits)| b.constant(ty, bits));
                let (shift, size) = (b.select(is_tiled, shift, none), b.select(is_tiled, size, one));
                (b.named(&format!("{name}_log2"), shift), b.named(name, size))
            });
        let (tiles_across, tiles_down) = (groups(b, columns, across), groups(b, rows, down));
        let items = product(b, &[tiles_across, tiles_down, width, height]);
        for (name, value) in [("all_rows", rows), ("tiles_across", tiles_across), ("items", items)] {
            b.named(name, value);
        }
        let share = share(b, Team::Launch(None), items);
        repeat(b, "item", share, |b, item| {
            let line = b.binary(Binary::Shr, item, across);
            let tile = b.binary(Binary::Shr, line, down);
            b.named("line", line);
            b.named("tile", tile);
            let place = split(b, tile, &[tiles_down, tiles_across]);
            let [row, column] = [("row", place[0], line, height), ("column", place[1], item, width)].map(
                |(name, tile, low_bits, size)| {
                    let (start, mask) = (b.binary(Binary::MulExact, tile, size), minus_one(b, size));
                    let within = b.binary(Binary::And, low_bits, mask);
                    let offset = b.binary(Binary::AddExact, start, within);
                    b.named(name, offset)
                },
            );
            let (has_row, has_column) = (b.compare(Compare::Lt, row, rows), b.compare(Compare::Lt, column, columns));
            let is_inside = b.binary(Binary::And, has_row, has_column);
            b.when(is_inside, |b| self.run_at(b, row, column));
        });
        items
    }
}

/// Inlining zeroes a body's locals, but a wide access fills all of its buffer.
fn drop_clears_of_wide_buffers(func: &mut Function) {
    let is_wide = |&inst: &Value| func[inst].op.builtin() == Some(Builtin::WideAccess);
    let buffers: Vec<_> = func.insts().filter(is_wide).map(|inst| func[inst].args[1]).collect();
    let clears: Vec<_> =
        func.insts().filter(|&inst| func[inst].op == Op::Clear && buffers.contains(&func[inst].args[0])).collect();
    func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !clears.contains(inst)));
}
