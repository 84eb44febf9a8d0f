//! What a faster form of a body assumes, and the code that finds the rectangle of points where all of that is true.

use super::plane::{Extent, Line, Linear};
use crate::analysis::Poly;
use crate::ir::{Binary, Builder, Compare, Function, Op, Value};
use crate::nest::are_apart;
use crate::opt::Recomputer;
use crate::types::Ty;

/// Sums of a few `long`s below this cannot overflow.
const MAX_MAGNITUDE: u64 = 1 << 40;
const MAX_TRIPS: u64 = 1 << 16;

/// Of uniform values, in whole numbers. An array stands for the number of its elements.
#[derive(Clone, Default, PartialEq)]
pub struct Limit {
    pub added: Vec<Value>,
    pub subtracted: Vec<Value>,
    pub constant: i64,
}

impl Limit {
    pub fn constant(constant: i64) -> Limit {
        Limit { constant, ..Limit::default() }
    }

    pub fn of(value: Value) -> Limit {
        Limit { added: vec![value], ..Limit::default() }
    }

    pub fn plus(&self, constant: i64) -> Limit {
        Limit { constant: self.constant + constant, ..self.clone() }
    }

    pub fn minus(&self, other: &Limit) -> Limit {
        Limit {
            added: [&self.added[..], &other.subtracted].concat(),
            subtracted: [&self.subtracted[..], &other.added].concat(),
            constant: self.constant - other.constant,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    AtLeast,
    AtMost,
}

#[derive(Clone, PartialEq)]
pub enum Assumption {
    /// A uniform `bool` has this value.
    Is(Value, bool),
    /// A uniform number is one less than a power of two.
    IsMask(Value),
    Apart(Value, Value),
    /// The line, moved by any of these rows, stays on one side of the limit.
    Bounded(Line, Extent, Side, Limit),
}

impl Assumption {
    pub fn bounded(linear: &Linear, side: Side, limit: &Limit) -> Assumption {
        let nearest = if side == Side::AtLeast { linear.offsets.0 } else { linear.offsets.1 };
        Assumption::Bounded(linear.line.clone(), linear.rows, side, limit.plus(-nearest))
    }

    pub fn between(linear: &Linear, least: &Limit, most: &Limit) -> Vec<Assumption> {
        vec![Assumption::bounded(linear, Side::AtLeast, least), Assumption::bounded(linear, Side::AtMost, most)]
    }

    /// Becomes a bound that implies both, if the two differ only in constants.
    fn absorb(&mut self, other: &Assumption) -> bool {
        let (Assumption::Bounded(line, rows, side, limit), Assumption::Bounded(its_line, its_rows, its_side, its)) =
            (&mut *self, other)
        else {
            return self == other;
        };
        let is_alike =
            (&*line, *side, &limit.added, &limit.subtracted) == (its_line, *its_side, &its.added, &its.subtracted);
        if is_alike {
            *rows = rows.union(*its_rows);
            limit.constant = if *side == Side::AtLeast { i64::max } else { i64::min }(limit.constant, its.constant);
        }
        is_alike
    }
}

#[derive(Clone, Default)]
pub struct Region(Vec<Assumption>);

impl Region {
    pub fn assume(&mut self, assumptions: Vec<Assumption>) {
        for new in assumptions {
            if !self.0.iter_mut().any(|known| known.absorb(&new)) {
                self.0.push(new);
            }
        }
    }

    /// The top, bottom, left and right of the rectangle, in a plane of fewer than 2^31 points. It may be empty.
    pub fn build(&self, b: &mut Builder, source: &Function, inputs: &[Value], sizes: [Value; 2]) -> [Value; 4] {
        let recomputer = Recomputer::new(source, source.params(), inputs);
        let mut code = Code { recomputer, source, holds: b.bool(true) };
        let sizes = sizes.map(|size| b.convert(size, Ty::I64));
        let mut ranges = sizes.map(|size| [b.zero(Ty::I64), size]);
        let (mut by_rows, mut at_corners) = (Vec::new(), Vec::new());
        for assumption in &self.0 {
            match assumption {
                &Assumption::Is(flag, wanted) => {
                    let flag = code.recomputer.value(b, flag);
                    let holds = if wanted { flag } else { b.not(flag) };
                    code.require(b, holds);
                }
                &Assumption::IsMask(mask) => {
                    let mask = code.recomputer.value(b, mask);
                    let next = b.binary_with(Binary::Add, mask, 1);
                    let common = b.binary(Binary::And, mask, next);
                    let holds = b.compare_with(Compare::Eq, common, 0);
                    code.require(b, holds);
                }
                &Assumption::Apart(one, other) => {
                    let [one, other] = [one, other].map(|array| code.recomputer.value(b, array));
                    let holds = are_apart(b, one, other);
                    code.require(b, holds);
                }
                Assumption::Bounded(line, rows, side, limit) => {
                    let room = code.room(b, line, *side, limit);
                    match [&line.pitch, &line.step].map(Poly::as_constant) {
                        [Some(0), Some(slope)] if slope != 0 => narrow(b, &mut ranges[1], slope, *side, room),
                        [Some(pitch), _] if pitch != 0 => by_rows.push((line, pitch, *rows, *side, room)),
                        _ => at_corners.push((line, *rows, *side, room)),
                    }
                }
            }
        }
        let within = |b: &mut Builder, [first, end]: [Value; 2], size: Value| {
            [b.binary(Binary::Min, first, size), b.binary_with(Binary::Max, end, 0)]
                .map(|bound| b.convert(bound, Ty::I32))
        };
        let [left, right] = within(b, ranges[1], sizes[1]);
        for (line, pitch, rows, side, room) in by_rows {
            let across = code.extreme(b, &line.step, [(left, 0), (right, -1)], side);
            let moved = [rows.0, rows.1].map(|rows| rows * i64::from(pitch));
            let moved = if side == Side::AtLeast { moved[0].min(moved[1]) } else { moved[0].max(moved[1]) };
            let room = b.binary(Binary::Sub, room, across);
            let room = b.binary_with(Binary::Sub, room, moved as u64);
            narrow(b, &mut ranges[0], pitch, side, room);
        }
        // A wide load reaches a little beyond its elements, which the first and the last row may have no room for.
        let trimmed = [b.binary_with(Binary::Add, ranges[0][0], 1), b.binary_with(Binary::Sub, ranges[0][1], 1)];
        let [top, bottom] = within(b, trimmed, sizes[0]);
        for (name, bound) in [("first_row", top), ("end_row", bottom), ("first_column", left), ("end_column", right)] {
            b.named(name, bound);
        }
        for (line, rows, side, room) in at_corners {
            let down = code.extreme(b, &line.pitch, [(top, rows.0), (bottom, rows.1 - 1)], side);
            let across = code.extreme(b, &line.step, [(left, 0), (right, -1)], side);
            let reach = b.binary(Binary::Add, down, across);
            let holds = b.compare(if side == Side::AtLeast { Compare::Ge } else { Compare::Le }, reach, room);
            code.require(b, holds);
        }
        let none = b.int(0);
        let holds = b.named("has_interior", code.holds);
        let bottom = b.select(holds, bottom, none);
        [("top", top), ("bottom", bottom), ("left", left), ("right", right)].map(|(name, bound)| {
            let bound = b.convert(bound, Ty::U32);
            b.named(name, bound)
        })
    }
}

/// Keeps the positions for which `slope * position` is on one side of `room`.
fn narrow(b: &mut Builder, [first, end]: &mut [Value; 2], slope: i32, side: Side, room: Value) {
    let (room, magnitude) =
        (if slope < 0 { b.ins(Op::Negate, &[room], Ty::I64) } else { room }, slope.unsigned_abs().into());
    let is_lower = (side == Side::AtLeast) == (slope > 0);
    let padded = b.binary_with(Binary::Add, room, magnitude - u64::from(is_lower));
    // Division rounds a negative number up, but never above 0.
    let bound = b.binary_with(Binary::Div, padded, magnitude);
    if is_lower { *first = b.binary(Binary::Max, *first, bound) } else { *end = b.binary(Binary::Min, *end, bound) }
}

struct Code<'a> {
    source: &'a Function,
    recomputer: Recomputer<'a>,
    holds: Value,
}

impl Code<'_> {
    fn require(&mut self, b: &mut Builder, condition: Value) {
        self.holds = b.binary(Binary::And, self.holds, condition);
    }

    fn poly(&mut self, b: &mut Builder, poly: &Poly) -> Value {
        let value = self.recomputer.poly(b, poly);
        b.convert(value, Ty::I64)
    }

    /// The limit, less what the origin and the sweeps can take of it.
    fn room(&mut self, b: &mut Builder, line: &Line, side: Side, limit: &Limit) -> Value {
        let added = limit.added.iter().map(|&value| (Binary::Add, value));
        let terms = added.chain(limit.subtracted.iter().map(|&value| (Binary::Sub, value)));
        let mut room = terms.fold(b.constant(Ty::I64, limit.constant as u64), |sum, (op, value)| {
            let term = self.whole_number(b, value);
            b.binary(op, sum, term)
        });
        for sweep in &line.sweeps {
            let (ends, trips) = (self.recomputer.ends(b, &sweep.counter), self.recomputer.trips(b, &sweep.counter));
            let is_short = b.compare_with(Compare::Le, trips, MAX_TRIPS);
            [ends, is_short].into_iter().for_each(|holds| self.require(b, holds));
            let (first, end) = (b.int(0), b.binary_with(Binary::Max, trips, 1));
            let taken = self.extreme(b, &sweep.slope, [(first, 0), (end, -1)], side);
            room = b.binary(Binary::Sub, room, taken);
        }
        let origin = self.poly(b, &line.origin);
        b.binary(Binary::Sub, room, origin)
    }

    fn whole_number(&mut self, b: &mut Builder, value: Value) -> Value {
        let (copy, ty) = (self.recomputer.value(b, value), self.source[value].ty);
        let number = if ty.is_integer() { copy } else { b.element_count(copy) };
        let number = b.convert(number, Ty::I64);
        if ty.is_integer() && ty.bits() == 64 {
            let least = if ty.is_signed() { MAX_MAGNITUDE.wrapping_neg() } else { 0 };
            let tests =
                [b.compare_with(Compare::Ge, number, least), b.compare_with(Compare::Le, number, MAX_MAGNITUDE)];
            tests.into_iter().for_each(|holds| self.require(b, holds));
        }
        number
    }

    /// The least or the greatest product of a slope and a number between two ends, each a value plus a constant.
    fn extreme(&mut self, b: &mut Builder, slope: &Poly, ends: [(Value, i64); 2], side: Side) -> Value {
        let (slope, wants_low) = (self.poly(b, slope), side == Side::AtLeast);
        let [low, high] = ends.map(|(end, offset)| {
            let end = b.convert(end, Ty::I64);
            b.binary_with(Binary::Add, end, offset as u64)
        });
        let rises = b.compare_with(Compare::Ge, slope, 0);
        b.named("rises", rises);
        let end = if wants_low { b.select(rises, low, high) } else { b.select(rises, high, low) };
        b.binary(Binary::Mul, slope, end)
    }
}
