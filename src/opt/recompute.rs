//! Computes a value again somewhere else: before a loop, in a loop's caller, or on the host before the launch.

use crate::analysis::{Atom, Counter, Poly, Sum};
use crate::ir::{Binary, Builder, Compare, Function, Inst, Op, Value, eval};
use crate::types::Ty;
use rustc_hash::FxHashMap;

/// Copies the instructions behind values of `source`, back to those for which there is a stand-in. The caller has made
/// sure that they are speculatable.
pub struct Recomputer<'a> {
    source: &'a Function,
    stand_in: Box<dyn Fn(Value) -> Option<Value> + 'a>,
    copies: FxHashMap<Value, Value>,
}

impl<'a> Recomputer<'a> {
    /// Into another function, in which `values` stand for `params`.
    pub fn new(source: &'a Function, params: &[Value], values: &[Value]) -> Recomputer<'a> {
        let copies = params.iter().copied().zip(values.iter().copied()).collect();
        Recomputer { source, stand_in: Box::new(|_| None), copies }
    }

    /// Into the function that `source` is a clone of, at a place where some values are available.
    pub fn in_place(source: &'a Function, is_available: impl Fn(Value) -> bool + 'a) -> Recomputer<'a> {
        Recomputer {
            source,
            stand_in: Box::new(move |value| is_available(value).then_some(value)),
            copies: FxHashMap::default(),
        }
    }

    pub fn bind(&mut self, value: Value, stand_in: Value) {
        self.copies.insert(value, stand_in);
    }

    pub fn value(&mut self, b: &mut Builder, value: Value) -> Value {
        if let Some(known) = self.copies.get(&value).copied().or_else(|| (self.stand_in)(value)) {
            return known;
        }
        let data = &self.source[value];
        assert!(data.op != Op::Param, "a value depends on one that is not available");
        let args: Vec<_> = data.args.iter().map(|&arg| self.value(b, arg)).collect();
        let copy = b.ins(speculated(data), &args, data.ty);
        b.func.suggest_name(copy, data.name.as_deref().map(Into::into));
        self.copies.insert(value, copy);
        copy
    }

    fn converted(&mut self, b: &mut Builder, value: Value, ty: Ty) -> Value {
        let copy = self.value(b, value);
        b.convert(copy, ty)
    }

    pub fn sum(&mut self, b: &mut Builder, sum: &Sum, ty: Ty) -> Value {
        let added = sum.added.iter().map(|&value| (Binary::Add, value));
        added.chain(sum.subtracted.iter().map(|&value| (Binary::Sub, value))).fold(b.zero(ty), |total, (op, value)| {
            let term = self.converted(b, value, ty);
            b.binary(op, total, term)
        })
    }

    /// As an `int`. The polynomial holds no iteration number.
    pub fn poly(&mut self, b: &mut Builder, poly: &Poly) -> Value {
        // Products first and the constant last, as people write it.
        let mut terms: Vec<_> = poly.terms().collect();
        terms.sort_by_key(|(product, factor)| (product.is_empty(), *factor < 0, std::cmp::Reverse(product.len())));
        terms.into_iter().fold(b.int(0), |total, (product, factor)| {
            let term = product.iter().fold(b.int(factor.wrapping_abs()), |term, atom| {
                let Atom::Value(value) = *atom else { panic!("an iteration number has no value outside its loop") };
                let value = self.converted(b, value, Ty::I32);
                b.binary(Binary::Mul, term, value)
            });
            b.binary(if factor < 0 { Binary::Sub } else { Binary::Add }, total, term)
        })
    }

    /// How far a counter moves towards its bound in each iteration, as a signed number.
    fn stride(&mut self, b: &mut Builder, counter: &Counter) -> Value {
        let ty = self.source[counter.bound].ty.with_sign(true);
        let step = self.sum(b, &counter.induction.step, ty);
        if counter.goes_up(self.source) { step } else { b.ins(Op::Negate, &[step], ty) }
    }

    /// The number of iterations of a loop that ends, in the unsigned form of its counter's type.
    pub fn trips(&mut self, b: &mut Builder, counter: &Counter) -> Value {
        let (ty, bound) = (self.source[counter.bound].ty, self.value(b, counter.bound));
        let start = self.value(b, counter.induction.start.expect("a counter has one start"));
        let offset = self.sum(b, &counter.offset, ty);
        let first = b.binary(Binary::Add, start, offset);
        let (low, high) = if counter.goes_up(self.source) { (first, bound) } else { (bound, first) };
        let end = if counter.op == Compare::Ne { high } else { b.binary(Binary::Max, high, low) };
        let (distance, stride) = (b.binary(Binary::Sub, end, low), self.stride(b, counter));
        // Unsigned, since a step of `int.MinValue` has no negation.
        let [distance, stride] = [distance, stride].map(|value| b.convert(value, ty.with_sign(false)));
        let stride = b.binary_with(Binary::Max, stride, 1);
        if b.func.bits(stride) == Some(1) && !counter.includes_bound() {
            return distance;
        }
        let span = b.binary_with(Binary::Sub, distance, (!counter.includes_bound()).into());
        let steps = b.binary(Binary::Div, span, stride);
        let (some, none) = (b.binary_with(Binary::Add, steps, 1), b.zero(b.ty(steps)));
        let runs = b.compare(counter.op, first, bound);
        b.select(runs, some, none)
    }

    /// Whether a counter meets its bound without wrapping, in fewer than 2^32 iterations.
    pub fn ends(&mut self, b: &mut Builder, counter: &Counter) -> Value {
        let (ty, mut holds) = (self.source[counter.bound].ty, b.bool(true));
        if !counter.always_ends(self.source) {
            let (bound, stride) = (self.value(b, counter.bound), self.stride(b, counter));
            let overshoot = b.binary_with(Binary::Sub, stride, (!counter.includes_bound()).into());
            let (overshoot, (least, greatest)) = (b.convert(overshoot, ty), eval::range(ty));
            let (edge, inwards, op) = match counter.goes_up(self.source) {
                true => (b.constant(ty, greatest as u64), Binary::Sub, Compare::Le),
                false => (b.constant(ty, least as u64), Binary::Add, Compare::Ge),
            };
            let limit = b.binary(inwards, edge, overshoot);
            let (moves, has_room) = (b.compare_with(Compare::Gt, stride, 0), b.compare(op, bound, limit));
            holds = b.binary(Binary::And, moves, has_room);
        }
        if ty.bits() == 64 {
            let trips = self.trips(b, counter);
            let is_short = b.compare_with(Compare::Le, trips, u32::MAX.into());
            holds = b.binary(Binary::And, holds, is_short);
        }
        holds
    }

    /// What an induction variable holds after some iterations, whose number is unsigned.
    pub fn after(&mut self, b: &mut Builder, induction: &crate::analysis::Induction, iterations: Value) -> Value {
        let start = self.value(b, induction.start.expect("the loop has a preheader"));
        let is_pointer = b.ty(start).primitive().is_none();
        let ty = if is_pointer { Ty::I64 } else { b.ty(start) };
        let (step, iterations) = (self.sum(b, &induction.step, ty), b.convert(iterations, ty));
        if b.func.bits(step) == Some(eval::normalize(ty, u64::MAX)) && !is_pointer {
            return b.binary(Binary::Sub, start, iterations);
        }
        let moved = b.binary(Binary::Mul, iterations, step);
        if is_pointer { b.index(start, moved) } else { b.binary(Binary::Add, start, moved) }
    }
}

/// An instruction's operation, for a place where it might not have run. A counter's step may overflow there. Exact
/// operations in 64 bits are on sizes, which never do.
pub(super) fn speculated(data: &Inst) -> Op {
    if data.op == Op::Binary(Binary::AddExact) && data.ty == Ty::I32 {
        Op::Binary(Binary::Add)
    } else {
        data.op.clone()
    }
}
