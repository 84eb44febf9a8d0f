//! Bounds what a polynomial does not take apart: indices, counters, choices, quotients and 64-bit arithmetic.

use super::{Bounds, Interval, Intervals};
use crate::analysis::{Atom, Counter, LoopId, Poly};
use crate::ir::{Binary, Compare, ExitKind, Op, Register, Value};
use crate::types::Ty;

impl Intervals<'_, '_> {
    /// Of a value that is no sum of others, or is not of 32 bits.
    pub(super) fn of_atom(&mut self, value: Value) -> Bounds {
        let (func, loops) = (self.func, self.affine.loops);
        if let Some(&(_, [from, to])) = self.indices.iter().find(|&&(index, _)| index == value) {
            let ([low, _], [_, end]) = (self.of(from), self.of(to));
            return [low, end.map(|end| self.b.binary_with(Binary::Sub, end, 1))];
        }
        let (least, greatest) = func.range(value);
        let found = match (&func[value].op, &func[value].args[..]) {
            (&Op::Binary(op @ (Binary::Min | Binary::Max)), &[a, b]) => {
                let (a, b, cut) = (self.of(a), self.of(b), usize::from(op == Binary::Min));
                let mut bounds = self.union(a, b);
                bounds[cut] = self.either(op, a[cut], b[cut]);
                bounds
            }
            (Op::Select, &[test, then, otherwise]) => {
                let then = self.given((test, true), |this| this.of(then));
                let otherwise = self.given((test, false), |this| this.of(otherwise));
                self.union(then, otherwise)
            }
            (Op::Param, _) if loops.headed_by(value).is_none() => self.of_join(value).unwrap_or_default(),
            _ => self.of_operation(value).map_or([None; 2], |found| found.map(Some)),
        };
        // A byte may index a table of 256, but no one sizes an array by the range of an `int`.
        let is_narrow = least >= -(1 << 15) && greatest < 1 << 16;
        if is_narrow && found.contains(&None) { [least, greatest].map(|bound| Some(self.number(bound))) } else { found }
    }

    /// Of a value that depends on the branch taken.
    fn of_join(&mut self, param: Value) -> Option<Bounds> {
        let (func, loops) = (self.func, self.affine.loops);
        let join = loops.block_of(param).filter(|&block| !loops.graph.is_returned_to(block))?;
        let (position, mut all) = (func[join].params.iter().position(|&other| other == param)?, None);
        for &pred in loops.graph.preds(join) {
            let exit = &func[pred].exit;
            for (side, edge) in exit.edges.iter().enumerate().filter(|(_, edge)| edge.to == join) {
                let own = self.in_block(pred, |this| match exit.value.filter(|_| exit.kind == ExitKind::Branch) {
                    Some(test) => this.given((test, side == 0), |this| this.of(edge.args[position])),
                    None => this.of(edge.args[position]),
                });
                all = Some(all.map_or(own, |all| self.union(all, own)));
            }
        }
        all
    }

    fn of_operation(&mut self, value: Value) -> Option<Interval> {
        let data = &self.func[value];
        let (op, a, b) = match (&data.op, &data.args[..]) {
            (Op::Param, _) => return self.of_counter(value),
            (&Op::Register(index, axis), _) => {
                let size = if index == Register::ThreadIdx { Register::BlockDim } else { Register::GridDim };
                let size = self.b.ins(Op::Register(size, axis), &[], Ty::U32);
                let size = self.b.convert(size, Ty::I64);
                return Some([self.number(0), self.b.binary_with(Binary::Sub, size, 1)]);
            }
            (Op::Convert, &[a]) if data.ty.bits() >= 32 => return self.both(a).map(|all| self.fitted(all, data.ty)),
            (&Op::Binary(op), &[a, b]) => (op, a, b),
            _ => return None,
        };
        let zero = self.number(0);
        let found = match op {
            Binary::And => {
                let [low, high] =
                    self.both(if (self.is_uniform)(b) { b } else { (self.is_uniform)(a).then_some(a)? })?;
                self.assume(low, Compare::Ge, 0);
                [zero, high]
            }
            Binary::Rem | Binary::Div => {
                let (divisor, dividend) = (self.both(b).filter(|_| (self.is_uniform)(b))?[0], self.of(a));
                self.assume(divisor, Compare::Gt, 0);
                let divisor = self.b.binary_with(Binary::Max, divisor, 1);
                if op == Binary::Div {
                    return Some([dividend[0]?, dividend[1]?].map(|bound| self.b.binary(Binary::Div, bound, divisor)));
                }
                // A remainder has its dividend's sign.
                let last = self.b.binary_with(Binary::Sub, divisor, 1);
                let first = self.b.ins(Op::Negate, &[last], Ty::I64);
                let low = if data.ty.is_signed() { self.b.binary(Binary::Min, dividend[0]?, zero) } else { zero };
                let high = dividend[1].map(|high| self.b.binary(Binary::Max, high, zero));
                [self.b.binary(Binary::Max, low, first), self.either(Binary::Min, high, Some(last))?]
            }
            Binary::Shr => {
                let count = self.func.bits(b).filter(|&count| count < 32)?;
                self.both(a)?.map(|bound| self.b.binary_with(Binary::Shr, bound, count))
            }
            Binary::Add | Binary::AddExact | Binary::Sub | Binary::Mul | Binary::MulExact if data.ty.bits() == 64 => {
                let (a, b) = (self.both(a)?, self.both(b)?);
                let (op, b) = match op {
                    Binary::Sub => (op, [b[1], b[0]]),
                    Binary::Add | Binary::AddExact => (Binary::Add, b),
                    _ => {
                        [a[0], b[0]].into_iter().for_each(|low| self.assume(low, Compare::Ge, 0));
                        (Binary::Mul, b)
                    }
                };
                let whole = [0, 1].map(|side| self.b.binary(op, a[side], b[side]));
                self.fitted(whole, data.ty)
            }
            _ => return None,
        };
        Some(found)
    }

    /// Of a loop in whose body the block lies, if it tests its variable itself.
    pub(super) fn counter(&self, id: LoopId) -> Option<Counter> {
        let loops = self.affine.loops;
        loops.tested_counter(id).filter(|counter| {
            counter.op != Compare::Ne
                && counter.induction.start.is_some()
                && counter.offset.values().next().is_none()
                && self.func[counter.bound].ty.is_signed()
                && self.is_in_body(id)
        })
    }

    fn is_in_body(&self, id: LoopId) -> bool {
        let found = &self.affine.loops[id];
        found.contains(self.block) && found.header != self.block
    }

    /// Branches test a loop's variable, and its bounds are known even where its number of iterations varies.
    pub(super) fn with_counters(&self, poly: &Poly) -> Poly {
        let replaced = |poly: &Poly, id: LoopId| {
            let (slope, rest) = poly.split(Atom::Iteration(id)).filter(|(slope, _)| !slope.is_zero())?;
            let counter = self.counter(id)?;
            let is_dense = matches!(counter.step(self.func), Some(1 | -1));
            let start = counter.induction.start.filter(|_| is_dense || !counter.values().all(self.is_uniform))?;
            let moved = Poly::atom(Atom::Value(counter.induction.param)).minus(&self.affine.of(start));
            Some(rest.plus(&slope.divided_by(&self.affine.of_sum(&counter.induction.step))?.times(&moved)))
        };
        // Inner loops come first, since their starts may bring in outer ones.
        let next_loop = |poly: &Poly, done: Option<LoopId>| {
            let ids = poly.atoms().filter_map(|atom| if let Atom::Iteration(id) = atom { Some(id) } else { None });
            ids.filter(|&id| done.is_none_or(|done| id < done)).max()
        };
        let (mut poly, mut done) = (poly.clone(), None);
        while let Some(id) = next_loop(&poly, done) {
            (poly, done) = (replaced(&poly, id).unwrap_or(poly), Some(id));
        }
        poly
    }

    pub(super) fn of_counter(&mut self, param: Value) -> Option<Interval> {
        let id = self.affine.loops.headed_by(param)?;
        let counter = self.counter(id).filter(|counter| counter.induction.param == param)?;
        let (goes_up, step) = (counter.goes_up(self.func), &counter.induction.step);
        // What only this iteration knows says nothing of those before it.
        self.in_block(self.affine.loops[id].header, |this| {
            let mut steps = [this.number(0); 2];
            for (values, op) in [(&step.added, Binary::Add), (&step.subtracted, Binary::Sub)] {
                for &value in values {
                    let own = this.both(value)?;
                    let own = if op == Binary::Sub { [own[1], own[0]] } else { own };
                    steps = [0, 1].map(|side| this.b.binary(op, steps[side], own[side]));
                }
            }
            let (far, inwards) = if goes_up { (1, Binary::Sub) } else { (0, Binary::Add) };
            let (first, bound) = (this.of(counter.induction.start?)[1 - far]?, this.of(counter.bound)[far]?);
            let last = this.b.binary_with(inwards, bound, (!counter.includes_bound()).into());
            // It must move towards its bound, and not wrap when it steps past it.
            this.assume(steps[1 - far], if goes_up { Compare::Ge } else { Compare::Le }, 0);
            let after = this.b.binary(Binary::Add, last, steps[far]);
            this.fitted([after; 2], Ty::I32);
            Some(if goes_up { [first, last] } else { [last, first] })
        })
    }

    pub(super) fn of_iteration(&mut self, id: LoopId) -> Option<Interval> {
        let counter = self.affine.loops.counter(id)?;
        (self.is_in_body(id) && counter.values().all(self.is_uniform)).then_some(())?;
        let (ends, trips) = (self.recomputer.ends(&mut self.b, &counter), self.recomputer.trips(&mut self.b, &counter));
        self.assumed.push(ends);
        let trips = self.b.convert(trips, Ty::I64);
        let all = [self.number(0), self.b.binary_with(Binary::Sub, trips, 1)];
        Some(self.fitted(all, Ty::I32))
    }
}
