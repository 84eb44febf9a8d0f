//! Gives a thread a few rows of one column.

use super::Team;
use super::space::{Space, groups, product, repeat, share, split};
use super::stencil::Stencil;
use crate::ir::{Binary, Builder, Op, Value};
use crate::types::Ty;

/// A thread takes up to 32 rows of a column: twice as many for each 2^22 points, so that a small loop keeps its threads.
const MAX_ROWS_LOG2: u64 = 5;
const POINTS_PER_DOUBLING_LOG2: u64 = 22;

impl Space<'_> {
    /// An item is a few rows of one column, which spreads the cost of finding it. A warp stays on neighbouring columns.
    pub fn in_strips(&self, b: &mut Builder, stencil: Option<&Stencil>) -> Value {
        let (planes, &[rows, columns]) = self.sizes.split_last_chunk().expect("there are two dimensions");
        let (count, one) = (self.count(b), b.constant(Ty::I64, 1));
        let wanted = b.binary_with(Binary::Shr, count, POINTS_PER_DOUBLING_LOG2);
        // More threads keep more loads in flight, and taller strips take fewer instructions.
        let most =
            stencil.filter(|stencil| !stencil.is_of_bytes).map_or(MAX_ROWS_LOG2, |stencil| stencil.rows.ilog2().into());
        let shift = b.binary_with(Binary::Min, wanted, most);
        let shift = b.binary_with(Binary::Max, shift, stencil.map_or(0, |stencil| stencil.rows.ilog2().into()));
        let shift = b.convert(shift, Ty::I32);
        b.named("height_log2", shift);
        let (height, bands) = (b.binary(Binary::Shl, one, shift), groups(b, rows, shift));
        let (height, bands) = (b.named("strip_height", height), b.named("bands", bands));
        let sizes = [planes, &[bands, columns]].concat();
        let strips = product(b, &sizes);
        let share = share(b, Team::Launch(None), strips);
        b.named("strips", strips);
        repeat(b, "strip", share, |b, strip| {
            let mut offsets = split(b, strip, &sizes);
            let top = b.binary(Binary::MulExact, offsets[planes.len()], height);
            let bottom = b.binary(Binary::AddExact, top, height);
            let bottom = b.binary(Binary::Min, bottom, rows);
            let ty = b.ty(self.starts[planes.len()]).with_sign(false);
            b.named("top", top);
            let mut range = [top, bottom, one].map(|value| b.convert(value, ty));
            b.named("bottom", range[1]);
            b.named("column", offsets[planes.len() + 1]);
            if let Some(stencil) = stencil {
                range[0] = self.run_rows_together(b, stencil, &mut offsets, [range[0], range[1]]);
            }
            repeat(b, "row", range, |b, row| {
                offsets[planes.len()] = row;
                match stencil {
                    Some(stencil) => self.run_stencil(b, stencil, &[offsets.clone()]),
                    None => self.run(b, self.body, &offsets),
                }
            });
        });
        strips
    }

    /// Runs the whole groups of rows in a strip, and gives the first row that is left.
    fn run_rows_together(
        &self,
        b: &mut Builder,
        stencil: &Stencil,
        offsets: &mut [Value],
        [top, bottom]: [Value; 2],
    ) -> Value {
        let (height, step) = (b.binary(Binary::Sub, bottom, top), b.constant(b.ty(top), stencil.rows));
        let whole = b.binary_with(Binary::And, height, stencil.rows.wrapping_neg());
        let end = b.binary(Binary::Add, top, whole);
        b.named("grouped", end);
        repeat(b, "row", [top, end, step], |b, row| {
            let point = |below| {
                offsets[offsets.len() - 2] = b.binary_with(Binary::Add, row, below);
                offsets.to_vec()
            };
            let points: Vec<_> = (0..stencil.rows).map(point).collect();
            self.run_stencil(b, stencil, &points);
        });
        end
    }

    fn run_stencil(&self, b: &mut Builder, stencil: &Stencil, points: &[Vec<Value>]) {
        let result = b.module.function(stencil.compute).result;
        let compute = |offsets: &Vec<Value>| {
            let mut args: Vec<_> =
                offsets.iter().enumerate().map(|(dim, &offset)| self.index(b, dim, offset)).collect();
            args.extend(self.captures);
            args.push(b.ins(Op::Call(stencil.compute), &args, result));
            args
        };
        for args in points.iter().map(compute).collect::<Vec<_>>() {
            b.ins(Op::Call(stencil.store), &args, Ty::VOID);
        }
    }
}
