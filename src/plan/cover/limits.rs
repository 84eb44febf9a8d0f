//! Solves a test such as `blockIdx.x * blockDim.x + threadIdx.x < n` for the number of blocks that can pass it.

use super::known::{End, Known, MAX_DEPTH};
use crate::ir::{Binary, Compare, Function, Op, Value};
use rustc_hash::FxHashSet;

/// A larger factor may be a hash's, which wraps.
const MAX_FACTOR: i128 = 1 << 16;

/// How many blocks along an axis have a thread for which a condition holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Never,
    /// At most this `long` of the host's function.
    Blocks(Value, Trust),
    /// Only so many, but the host cannot tell how many.
    Unknown,
    Any,
}

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Plain,
    /// The index is multiplied by a number that can be large, so it may be a hash that wraps.
    Scaled,
    /// It is summed with the index along another axis, so this may be far more than are needed.
    Mixed,
}

/// The values that grow or fall with `blockIdx` along one axis, and those that depend on `gridDim` along it.
pub struct Axis {
    pub number: u8,
    pub positions: FxHashSet<Value>,
    pub of_grid_size: FxHashSet<Value>,
}

pub struct Solver<'a, 'k> {
    pub func: &'a Function,
    pub known: &'a mut Known<'k>,
    pub axes: &'a [Axis; 3],
    pub axis: &'a Axis,
    /// An expression that shares its parts could take exponential time.
    pub steps_left: u32,
}

impl Solver<'_, '_> {
    /// Where both conditions hold.
    pub fn both(&mut self, one: Limit, other: Limit) -> Limit {
        match (one, other) {
            (Limit::Never, _) | (_, Limit::Never) => Limit::Never,
            (Limit::Blocks(a, Trust::Plain), Limit::Blocks(b, Trust::Plain)) if a != b => {
                Limit::Blocks(self.known.binary(Binary::Min, a, b), Trust::Plain)
            }
            (Limit::Blocks(_, first), Limit::Blocks(_, second)) if second < first => other,
            (Limit::Blocks(..), _) | (_, Limit::Any) => one,
            _ => other,
        }
    }

    /// Where one of them holds.
    pub fn either(&mut self, one: Limit, other: Limit) -> Limit {
        match (one, other) {
            (Limit::Never, limit) | (limit, Limit::Never) => limit,
            (Limit::Blocks(a, first), Limit::Blocks(b, second)) => {
                Limit::Blocks(if a == b { a } else { self.known.binary(Binary::Max, a, b) }, first.max(second))
            }
            (Limit::Any, _) | (_, Limit::Any) => Limit::Any,
            _ => Limit::Unknown,
        }
    }

    fn may_go_on(&mut self, depth: u32) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0 && depth <= MAX_DEPTH
    }

    /// Where a `bool` has this outcome.
    pub fn condition(&mut self, value: Value, outcome: bool, depth: u32) -> Limit {
        let (func, depth) = (self.func, depth + 1);
        match (&func[value].op, &func[value].args[..]) {
            _ if !self.may_go_on(depth) => Limit::Any,
            (&Op::Const(bits), _) if (bits != 0) != outcome => Limit::Never,
            (Op::Not, &[a]) => self.condition(a, !outcome, depth),
            (&Op::Binary(op @ (Binary::And | Binary::Or)), &[a, b]) => {
                let [a, b] = [a, b].map(|part| self.condition(part, outcome, depth));
                if (op == Binary::And) == outcome { self.both(a, b) } else { self.either(a, b) }
            }
            (Op::Select, &[test, a, b]) => {
                let [a, b] = [(true, a), (false, b)].map(|(side, arm)| {
                    let (test, arm) = (self.condition(test, side, depth), self.condition(arm, outcome, depth));
                    self.both(test, arm)
                });
                self.either(a, b)
            }
            _ if self.axis.of_grid_size.contains(&value) => Limit::Any,
            (&Op::Compare(op), &[a, b]) => match if outcome { op } else { op.negated() } {
                Compare::Lt => self.ordered(a, b, 1),
                Compare::Le => self.ordered(a, b, 0),
                Compare::Gt => self.ordered(b, a, 1),
                Compare::Ge => self.ordered(b, a, 0),
                Compare::Eq => {
                    let (up, down) = (self.ordered(a, b, 0), self.ordered(b, a, 0));
                    self.both(up, down)
                }
                Compare::Ne => Limit::Any,
            },
            _ => Limit::Any,
        }
    }

    /// Where `low + gap <= high`.
    fn ordered(&mut self, low: Value, high: Value, gap: i64) -> Limit {
        let sides = [(low, End::Greatest, high, -gap), (high, End::Least, low, gap)];
        let [first, second] = sides.map(|(index, end, other, offset)| {
            if !self.axis.positions.contains(&index) {
                return Limit::Any;
            }
            let bound = self.known.end(other, end, 0).map(|bound| self.known.plus(bound, offset));
            self.solve(index, end, bound, 0)
        });
        self.both(first, second)
    }

    /// Where `bound` is the least or the greatest that `index` may be. `None` is a bound that the host does not know.
    fn solve(&mut self, index: Value, end: End, bound: Option<Value>, depth: u32) -> Limit {
        let (func, axis, depth) = (self.func, self.axis, depth + 1);
        let (is_position, ty) = (|value: Value| axis.positions.contains(&value), func[index].ty);
        // Below zero, an unsigned number is large.
        let may_wrap = end == End::Least && ty.is_integer() && !ty.is_signed();
        let bound = bound.filter(|_| ty.is_integer());
        let position_first = |a, b| if is_position(a) { (a, b) } else { (b, a) };
        match (&func[index].op, &func[index].args[..]) {
            _ if !is_position(index) || may_wrap || !self.may_go_on(depth) => Limit::Any,
            (Op::Register(..), _) if end == End::Greatest => {
                bound.map_or(Limit::Unknown, |last| Limit::Blocks(self.known.plus(last, 1), Trust::Plain))
            }
            (Op::Convert, &[a]) => self.solve(a, end, bound, depth),
            (Op::Negate, &[a]) => {
                let bound = bound.map(|bound| self.known.negated(bound));
                self.solve(a, end.opposite(), bound, depth)
            }
            (Op::Binary(Binary::Add | Binary::AddExact | Binary::Or), &[a, b]) => {
                let (a, b) = position_first(a, b);
                let rest = self.known.end(b, end.opposite(), 0);
                let bound = self.combine(Binary::Sub, bound, rest);
                let is_mixed =
                    self.axes.iter().any(|other| other.number != axis.number && other.positions.contains(&b));
                distrust(self.solve(a, end, bound, depth), is_mixed.then_some(Trust::Mixed))
            }
            (Op::Binary(Binary::Sub), &[a, b]) if is_position(a) => {
                let rest = self.known.end(b, end, 0);
                let bound = self.combine(Binary::Add, bound, rest);
                self.solve(a, end, bound, depth)
            }
            (Op::Binary(Binary::Sub), &[a, b]) => {
                let whole = self.known.end(a, end.opposite(), 0);
                let bound = self.combine(Binary::Sub, whole, bound);
                self.solve(b, end.opposite(), bound, depth)
            }
            (&Op::Binary(op @ (Binary::Mul | Binary::MulExact | Binary::Shl)), &[a, b]) => {
                let (a, b) = position_first(a, b);
                let factor = self.known.factor(op, b);
                let is_small = factor.is_some_and(|factor| self.known.host.range(factor).1 <= MAX_FACTOR);
                let bound = self.combine(Binary::Div, bound, factor);
                distrust(self.solve(a, end, bound, depth), (!is_small).then_some(Trust::Scaled))
            }
            (&Op::Binary(op @ (Binary::Div | Binary::Shr)), &[a, b]) => {
                // One step further out is beyond all that round to the bound.
                let outwards = if end == End::Greatest { 1 } else { -1 };
                let (beyond, factor) = (bound.map(|bound| self.known.plus(bound, outwards)), self.known.factor(op, b));
                let bound = self.combine(Binary::Mul, beyond, factor).map(|bound| self.known.plus(bound, -outwards));
                self.solve(a, end, bound, depth)
            }
            (op @ (Op::Binary(Binary::Min | Binary::Max) | Op::Select), &[.., a, b]) => {
                let [a, b] = [a, b].map(|part| self.solve(part, end, bound, depth));
                let of_both = Op::Binary(if end == End::Greatest { Binary::Max } else { Binary::Min });
                if *op == of_both { self.both(a, b) } else { self.either(a, b) }
            }
            (Op::Param, _) => match self.known.start_at(index, end.opposite()) {
                Some(start) => self.solve(start, end, bound, depth),
                None => Limit::Any,
            },
            _ => Limit::Any,
        }
    }

    fn combine(&mut self, op: Binary, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        Some(self.known.binary(op, a?, b?))
    }
}

fn distrust(limit: Limit, reason: Option<Trust>) -> Limit {
    match (limit, reason) {
        (Limit::Blocks(blocks, trust), Some(reason)) => Limit::Blocks(blocks, trust.max(reason)),
        _ => limit,
    }
}
