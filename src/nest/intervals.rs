//! Interval arithmetic for a guard: code that bounds a loop's integers over all of its iterations.
//!
//! It heeds the branches that lead to a check, so `if (x > 0) a[x - 1]` is seen to stay inside. The bounds may be wider
//! than the values, so a guard made of them can fail where nothing would throw.
//!
//! An `int` is taken as its polynomial, which is right modulo 2^32, so it lies in the polynomial's bounds if those fit
//! its type. Such things become assumptions, which the guard tests too. Bounds are `long`s.

use crate::analysis::{Affine, Atom, Counter, LoopId, Poly};
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Function, Op, Register, Value, eval};
use crate::opt::Recomputer;
use crate::types::Ty;

/// How many values one check may look at.
const MAX_STEPS: u32 = 200;

type Interval = [Value; 2];
/// The least and the greatest value, as far as they are known.
type Bounds = [Option<Value>; 2];

/// A test and its outcome.
type Fact = (Value, bool);

pub struct Intervals<'a, 'b> {
    /// Builds in the guard.
    b: Builder<'b>,
    affine: &'a Affine<'a>,
    func: &'a Function,
    is_uniform: &'a dyn Fn(Value) -> bool,
    recomputer: Recomputer<'a>,
    /// The parallel loop's indices, each with its `from` and `to`.
    indices: &'a [(Value, [Value; 2])],
    block: Block,
    facts: Vec<Fact>,
    assumed: Vec<Value>,
    steps: u32,
}

impl<'a, 'b> Intervals<'a, 'b> {
    /// The builder's function has the parameters of the one that `affine` describes.
    pub fn new(
        b: Builder<'b>,
        affine: &'a Affine<'a>,
        is_uniform: &'a dyn Fn(Value) -> bool,
        indices: &'a [(Value, [Value; 2])],
    ) -> Self {
        let (func, block, facts, assumed) = (affine.loops.func, Block::ENTRY, Vec::new(), Vec::new());
        let recomputer = Recomputer::new(func, func.params(), b.func.params());
        Intervals { b, affine, func, is_uniform, recomputer, indices, block, facts, assumed, steps: 0 }
    }

    /// A condition under which a check never fails, or is never reached.
    pub fn passes(&mut self, check: Value) -> Option<Value> {
        self.steps = 0;
        let holds = self.in_block(self.affine.loops.block_of(check)?, |this| {
            let mut ways = vec![this.always(this.func[check].args[0], false)?];
            for (test, outcome) in this.facts.clone() {
                ways.extend((this.is_uniform)(test).then(|| this.always(test, !outcome)).flatten());
            }
            this.any(ways)
        });
        holds.filter(|&holds| self.b.func.bits(holds) != Some(0))
    }

    fn in_block<T>(&mut self, block: Block, query: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (std::mem::replace(&mut self.block, block), std::mem::take(&mut self.facts));
        let loops = self.affine.loops;
        // What a loop's own test says is in its counter's bounds already.
        let is_loop_test = |test| {
            loops.ids().any(|id| loops.func[loops[id].header].exit.value == Some(test) && self.counter(id).is_some())
        };
        let branches: Vec<_> = loops.branches_to(block).filter(|&(test, _)| !is_loop_test(test)).collect();
        branches.into_iter().for_each(|fact| self.learn(fact));
        let result = query(self);
        (self.block, self.facts) = outer;
        result
    }

    fn given<T>(&mut self, fact: Fact, query: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.facts.len();
        self.learn(fact);
        let result = query(self);
        self.facts.truncate(known);
        result
    }

    fn learn(&mut self, (test, outcome): Fact) {
        match (&self.func[test].op, outcome) {
            (Op::Not, _) => self.learn((self.func[test].args[0], !outcome)),
            (Op::Binary(Binary::And), true) | (Op::Binary(Binary::Or), false) => {
                self.func[test].args.iter().for_each(|&part| self.learn((part, outcome)))
            }
            _ => self.facts.push((test, outcome)),
        }
    }

    /// A condition under which a `bool` always has this value. It includes what it assumes.
    fn always(&mut self, test: Value, wanted: bool) -> Option<Value> {
        let outer = std::mem::take(&mut self.assumed);
        let holds = self.decide(test, wanted);
        let assumed = std::mem::replace(&mut self.assumed, outer);
        Some(assumed.into_iter().fold(holds?, |all, assumption| self.b.binary(Binary::And, all, assumption)))
    }

    fn decide(&mut self, test: Value, wanted: bool) -> Option<Value> {
        self.step()?;
        if (self.is_uniform)(test) {
            let value = self.recomputer.value(&mut self.b, test);
            return Some(if wanted { value } else { self.b.not(value) });
        }
        let func = self.func;
        match (&func[test].op, &func[test].args[..]) {
            (Op::Not, &[inner]) => self.always(inner, !wanted),
            (&Op::Binary(op @ (Binary::And | Binary::Or)), &[first, second]) => {
                let one = self.always(first, wanted);
                let other = self.given((first, op == Binary::And), |this| this.always(second, wanted));
                match (op == Binary::And) == wanted {
                    true => Some(self.b.binary(Binary::And, one?, other?)),
                    // A flag that turns a check on is no safe bet, but that an array is not null is.
                    false if other.is_none() && (self.is_uniform)(first) && !is_null_test(func, first) => None,
                    false => self.any(one.into_iter().chain(other).collect()),
                }
            }
            (&Op::Compare(op), &[left, right]) if func[left].ty.is_integer() => {
                let (left, right) = (self.of_operand(left), self.of_operand(right));
                let mut below = |a: Bounds, op, b: Bounds| Some(self.b.compare(op, a[1]?, b[0]?));
                match if wanted { op } else { op.negated() } {
                    op @ (Compare::Lt | Compare::Le) => below(left, op, right),
                    op @ (Compare::Gt | Compare::Ge) => below(right, op.swapped(), left),
                    Compare::Ne => {
                        let sides = [below(left, Compare::Lt, right), below(right, Compare::Lt, left)];
                        self.any(sides.into_iter().flatten().collect())
                    }
                    Compare::Eq => None,
                }
            }
            _ => None,
        }
    }

    fn any(&mut self, ways: Vec<Value>) -> Option<Value> {
        ways.into_iter().reduce(|one, other| self.b.binary(Binary::Or, one, other))
    }

    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    fn number(&mut self, value: i128) -> Value {
        self.b.constant(Ty::I64, value as u64)
    }

    fn assume(&mut self, value: Value, op: Compare, limit: i128) {
        let holds = self.b.compare_with(op, value, limit as u64);
        self.assumed.push(holds);
    }

    /// No index needs more than 32 bits, and the product of two numbers that fit them cannot overflow a bound.
    fn fitted(&mut self, [low, high]: Interval, ty: Ty) -> Interval {
        self.assume(low, Compare::Ge, eval::range(ty).0.max(i32::MIN.into()));
        self.assume(high, Compare::Le, eval::range(ty).1.min(i32::MAX.into()));
        [low, high]
    }

    fn both(&mut self, value: Value) -> Option<Interval> {
        let [low, high] = self.of(value);
        Some([low?, high?])
    }

    /// The same as [`Self::of`], but after `if (i % w > 0 && i / w > 0)` it takes `i` for `i / w * w + i % w`.
    fn of_operand(&mut self, value: Value) -> Bounds {
        let (func, affine) = (self.func, self.affine);
        let tested = self.facts.iter().flat_map(|&(test, _)| &func[test].args);
        let tested: Vec<_> = tested.flat_map(|&side| values_in(&affine.of(side))).collect();
        let (mut poly, is_int) = (affine.of(value), func[value].ty.bits() == 32);
        for &remainder in tested.iter().filter(|&&part| is_int && func[part].op == Op::Binary(Binary::Rem)) {
            let (whole, args) = (Atom::Value(func[remainder].args[0]), &func[remainder].args);
            let Some((factor, rest)) = poly.split(whole).filter(|(factor, _)| !factor.is_zero()) else { continue };
            let is_quotient = |&&part: &&Value| func[part].op == Op::Binary(Binary::Div) && func[part].args == *args;
            // Without the quotient, the bounds would be too wide for any launch.
            let Some(&quotient) = tested.iter().find(is_quotient) else { return [None; 2] };
            poly =
                rest.plus(&factor.times(&affine.of(quotient).times(&affine.of(args[1])).plus(&affine.of(remainder))));
        }
        if poly == affine.of(value) { self.of(value) } else { self.of_int(&poly, func[value].ty) }
    }

    /// Bounds that fit the value's type and an `int`.
    fn of(&mut self, value: Value) -> Bounds {
        let (ty, known) = (self.func[value].ty, self.assumed.len());
        let bounds = match () {
            () if self.step().is_none() || !ty.is_integer() => [None; 2],
            () if (self.is_uniform)(value) => {
                let own = self.recomputer.value(&mut self.b, value);
                let own = self.b.convert(own, Ty::I64);
                self.fitted([own; 2], ty).map(Some)
            }
            () if ty.bits() == 32 => self.of_int(&self.affine.of(value), ty),
            () => self.of_atom(value),
        };
        if bounds == [None; 2] {
            self.assumed.truncate(known);
        }
        bounds
    }

    fn of_int(&mut self, poly: &Poly, ty: Ty) -> Bounds {
        let poly = self.with_counters(poly);
        match only_atom(&poly) {
            Some(Atom::Value(atom)) if self.func[atom].ty == ty && !(self.is_uniform)(atom) => self.of_form(&poly),
            _ => self.of_sum(&poly).map_or([None; 2], |sum| self.fitted(sum, ty).map(Some)),
        }
    }

    fn varies(&self, atom: Atom) -> bool {
        !matches!(atom, Atom::Value(value) if (self.is_uniform)(value))
    }

    fn is_fixed(&self, poly: &Poly) -> bool {
        !poly.atoms().any(|atom| self.varies(atom))
    }

    fn fixed(&mut self, poly: &Poly) -> Value {
        let value = self.recomputer.poly(&mut self.b, poly);
        self.b.convert(value, Ty::I64)
    }

    /// A polynomial's terms that vary, and the others.
    fn parts(&self, poly: &Poly) -> (Poly, Poly) {
        let varying = poly.atoms().filter(|&atom| self.varies(atom));
        let rest = varying.fold(poly.clone(), |rest, atom| rest.split(atom).map_or(rest, |(_, without)| without));
        (poly.minus(&rest), rest)
    }

    /// A sum is taken apart into forms: the sums that a branch has tested, such as `y + dy`, and else single atoms.
    fn of_sum(&mut self, poly: &Poly) -> Option<Interval> {
        let tested = self.comparisons().into_iter().map(|(side, ..)| self.parts(&side).0);
        let multiple = |form: Poly| {
            let (product, sign) = form.terms().find(|&(product, sign)| product.len() == 1 && sign.abs() == 1)?;
            let factor = poly.split(product[0])?.0.times(&Poly::constant(sign));
            let rest = poly.minus(&factor.times(&form));
            let is_whole = !rest.atoms().any(|atom| self.varies(atom) && form.atoms().any(|own| own == atom));
            (is_whole && !factor.is_zero() && self.is_fixed(&factor)).then_some((form, factor, rest))
        };
        let found = tested.filter(|form| form.terms().count() > 1).find_map(multiple);
        self.sum_with(poly, found)
    }

    fn sum_with(&mut self, poly: &Poly, form: Option<(Poly, Poly, Poly)>) -> Option<Interval> {
        let Some(atom) = poly.atoms().find(|&atom| self.varies(atom)) else { return Some([self.fixed(poly); 2]) };
        let single = || poly.split(atom).map(|(factor, rest)| (Poly::atom(atom), factor, rest));
        let (form, factor, rest) = form.or_else(single).filter(|(_, factor, _)| self.is_fixed(factor))?;
        let [low, high] = self.of_form(&form);
        let is_falling = factor.terms().all(|(_, factor)| factor < 0);
        let size = self.fixed(&factor.times(&Poly::constant(if is_falling { -1 } else { 1 })));
        self.assume(size, Compare::Ge, 0);
        let mut product = [low?, high?].map(|bound| self.b.binary(Binary::Mul, bound, size));
        if self.b.func.bits(size) != Some(1) {
            product = self.fitted(product, Ty::I32);
        }
        let rest = self.of_sum(&rest)?;
        Some([0, 1].map(|side| match is_falling {
            true => self.b.binary(Binary::Sub, rest[side], product[1 - side]),
            false => self.b.binary(Binary::Add, rest[side], product[side]),
        }))
    }

    /// The facts that compare something that varies with a uniform limit.
    fn comparisons(&self) -> Vec<(Poly, Compare, Value)> {
        let compared = |&(test, outcome): &Fact| {
            let (&Op::Compare(op), &[left, right]) = (&self.func[test].op, &self.func[test].args[..]) else {
                return None;
            };
            let op = if outcome { op } else { op.negated() };
            let (side, op, limit) =
                if (self.is_uniform)(left) { (right, op.swapped(), left) } else { (left, op, right) };
            let is_usable = [Ty::I32, Ty::U32].contains(&self.func[side].ty) && (self.is_uniform)(limit);
            is_usable.then(|| (self.with_counters(&self.affine.of(side)), op, limit))
        };
        self.facts.iter().filter_map(compared).collect()
    }

    /// Of an atom or a sum of atoms that vary, narrowed by the facts about it.
    fn of_form(&mut self, form: &Poly) -> Bounds {
        let mut is_int = true;
        let mut bounds = match only_atom(form) {
            Some(Atom::Value(value)) => {
                is_int = self.func[value].ty == Ty::I32;
                self.of_atom(value)
            }
            Some(Atom::Iteration(id)) => self.of_iteration(id).map_or([None; 2], |all| all.map(Some)),
            None => self.sum_with(form, None).map_or([None; 2], |sum| self.fitted(sum, Ty::I32).map(Some)),
        };
        for (side, op, limit) in self.comparisons() {
            let (varying, offset) = self.parts(&side);
            let cannot_wrap = offset.is_zero() && is_int;
            if varying == *form && (cannot_wrap || !bounds.contains(&None)) {
                let offset = self.fixed(&offset);
                let mut moved = bounds.map(|bound| Some(self.b.binary(Binary::Add, bound?, offset)));
                if let ([Some(low), Some(high)], false) = (moved, cannot_wrap) {
                    self.fitted([low, high], Ty::I32);
                }
                self.narrow(&mut moved, op, limit);
                bounds = moved.map(|bound| Some(self.b.binary(Binary::Sub, bound?, offset)));
            }
        }
        bounds
    }

    /// The bounds are of an `int`, which may have been compared as a `uint`.
    fn narrow(&mut self, bounds: &mut Bounds, op: Compare, limit: Value) {
        let is_unsigned = self.func[limit].ty == Ty::U32;
        if is_unsigned && matches!(op, Compare::Gt | Compare::Ge) {
            return;
        }
        let Some([limit, _]) = self.both(limit) else { return };
        let [below, above] = [Binary::Sub, Binary::Add].map(|op| self.b.binary_with(op, limit, 1));
        let zero = is_unsigned.then(|| self.number(0));
        let limits = match op {
            Compare::Lt => [zero, Some(below)],
            Compare::Le => [zero, Some(limit)],
            Compare::Gt => [Some(above), None],
            Compare::Ge => [Some(limit), None],
            Compare::Eq => [Some(limit); 2],
            Compare::Ne => [(bounds[0], above), (bounds[1], below)].map(|(bound, next)| {
                let is_excluded = self.b.compare(Compare::Eq, bound?, limit);
                Some(self.b.select(is_excluded, next, bound?))
            }),
        };
        for (side, tighter) in [Binary::Max, Binary::Min].into_iter().enumerate() {
            let known = bounds[side].filter(|_| op != Compare::Ne);
            bounds[side] = self.either(tighter, known, limits[side]);
        }
    }

    /// The lesser or the greater of those that are known.
    fn either(&mut self, op: Binary, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        a.into_iter().chain(b).reduce(|a, b| self.b.binary(op, a, b))
    }

    fn union(&mut self, a: Bounds, b: Bounds) -> Bounds {
        [(0, Binary::Min), (1, Binary::Max)].map(|(side, op)| Some(self.b.binary(op, a[side]?, b[side]?)))
    }

    /// Of a value that is no sum of others, or is not of 32 bits.
    fn of_atom(&mut self, value: Value) -> Bounds {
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
                let first = if data.ty.is_signed() { self.b.ins(Op::Negate, &[last], Ty::I64) } else { zero };
                let low = dividend[0].map(|low| self.b.binary(Binary::Min, low, zero));
                let high = dividend[1].map(|high| self.b.binary(Binary::Max, high, zero));
                [self.either(Binary::Max, low, Some(first))?, self.either(Binary::Min, high, Some(last))?]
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
    fn counter(&self, id: LoopId) -> Option<Counter> {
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
    fn with_counters(&self, poly: &Poly) -> Poly {
        let replaced = |poly: &Poly, id: LoopId| {
            let (slope, rest) = poly.split(Atom::Iteration(id)).filter(|(slope, _)| !slope.is_zero())?;
            let counter = self.counter(id)?;
            let is_dense = matches!(counter.step(self.func), Some(1 | -1));
            let start = counter.induction.start.filter(|_| is_dense || !counter.values().all(self.is_uniform))?;
            let moved = Poly::atom(Atom::Value(counter.induction.param)).minus(&self.affine.of(start));
            Some(rest.plus(&slope.divided_by(&self.affine.of_sum(&counter.induction.step))?.times(&moved)))
        };
        self.affine.loops.ids().rev().fold(poly.clone(), |poly, id| replaced(&poly, id).unwrap_or(poly))
    }

    fn of_counter(&mut self, param: Value) -> Option<Interval> {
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

    fn of_iteration(&mut self, id: LoopId) -> Option<Interval> {
        let counter = self.affine.loops.counter(id)?;
        (self.is_in_body(id) && counter.values().all(self.is_uniform)).then_some(())?;
        let (ends, trips) = (self.recomputer.ends(&mut self.b, &counter), self.recomputer.trips(&mut self.b, &counter));
        self.assumed.push(ends);
        let trips = self.b.convert(trips, Ty::I64);
        let all = [self.number(0), self.b.binary_with(Binary::Sub, trips, 1)];
        Some(self.fitted(all, Ty::I32))
    }
}

fn is_null_test(func: &Function, test: Value) -> bool {
    func[test].op == Op::Compare(Compare::Eq) && func[func[test].args[0]].ty.primitive().is_none()
}

fn only_atom(poly: &Poly) -> Option<Atom> {
    poly.atoms().next().filter(|&atom| *poly == Poly::atom(atom))
}

fn values_in(poly: &Poly) -> Vec<Value> {
    poly.atoms().filter_map(|atom| if let Atom::Value(value) = atom { Some(value) } else { None }).collect()
}
