//! Bounds a polynomial by taking it apart, and narrows each part by what the branches and loops around say of it.

use super::{Bounds, Fact, Interval, Intervals};
use crate::analysis::{Atom, Counter, Poly};
use crate::ir::{Binary, Compare, Op, Value};
use crate::types::Ty;

/// What is known where a check stands: `side <op> limit`.
struct Comparison {
    side: Poly,
    op: Compare,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    Uniform(Value),
    /// 0, where the side is the difference of these two.
    Zero([Value; 2]),
}

impl Intervals<'_, '_> {
    /// The same as [`Self::of`], but after `if (i % w > 0 && i / w > 0)` it takes `i` for `i / w * w + i % w`.
    pub(super) fn of_operand(&mut self, value: Value) -> Bounds {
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

    pub(super) fn of_int(&mut self, poly: &Poly, ty: Ty) -> Bounds {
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
        let fixed = poly.terms().filter(|(product, _)| !product.iter().any(|&atom| self.varies(atom)));
        let rest = fixed.fold(Poly::default(), |sum, (product, factor)| {
            sum.plus(&product.iter().fold(Poly::constant(factor), |term, &atom| term.times(&Poly::atom(atom))))
        });
        (poly.minus(&rest), rest)
    }

    /// A sum is taken apart into forms: the sums that a branch has tested, such as `y + dy`, and else single atoms.
    fn of_sum(&mut self, poly: &Poly) -> Option<Interval> {
        let tested = self.comparisons().into_iter().map(|known| self.parts(&known.side).0);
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

    /// From the facts, and from the loops around: their counters lie between their starts and their bounds.
    fn comparisons(&self) -> Vec<Comparison> {
        let func = self.func;
        let of_fact = |&(test, outcome): &Fact| match (&func[test].op, &func[test].args[..]) {
            (&Op::Compare(op), &[left, right]) => Some((left, if outcome { op } else { op.negated() }, right)),
            _ => None,
        };
        let of_counter = |counter: Counter| {
            let (start, param) = (counter.induction.start.expect("it has one"), counter.induction.param);
            let (from, outer, inner) = match counter.goes_up(func) {
                true => (Compare::Ge, Binary::Max, Binary::Min),
                false => (Compare::Le, Binary::Min, Binary::Max),
            };
            [(from, start, outer), (counter.op, counter.bound, inner)].into_iter().flat_map(
                move |(op, limit, tightest)| {
                    let limits =
                        if func[limit].op == Op::Binary(tightest) { func[limit].args.to_vec() } else { vec![limit] };
                    limits.into_iter().filter(|&limit| !(self.is_uniform)(limit)).map(move |limit| (param, op, limit))
                },
            )
        };
        let counters = self.affine.loops.ids().filter_map(|id| self.counter(id));
        let all = self.facts.iter().filter_map(of_fact).chain(counters.flat_map(of_counter));
        all.filter_map(|(left, op, right)| self.comparison(left, op, right)).collect()
    }

    fn comparison(&self, left: Value, op: Compare, right: Value) -> Option<Comparison> {
        let (ty, of) = (self.func[left].ty, |value| self.with_counters(&self.affine.of(value)));
        match [left, right].map(self.is_uniform) {
            _ if ty != Ty::I32 && ty != Ty::U32 => None,
            [_, true] => Some(Comparison { side: of(left), op, limit: Limit::Uniform(right) }),
            [true, _] => self.comparison(right, op.swapped(), left),
            _ if ty == Ty::U32 || self.pairs_in_use.contains(&[left, right]) => None,
            _ => Some(Comparison { side: of(left).minus(&of(right)), op, limit: Limit::Zero([left, right]) }),
        }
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
        for Comparison { side, op, limit } in self.comparisons() {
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
    fn narrow(&mut self, bounds: &mut Bounds, op: Compare, limit: Limit) {
        let is_unsigned = matches!(limit, Limit::Uniform(value) if self.func[value].ty == Ty::U32);
        if is_unsigned && matches!(op, Compare::Gt | Compare::Ge) {
            return;
        }
        let Some(limit) = self.of_limit(limit) else { return };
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

    fn of_limit(&mut self, limit: Limit) -> Option<Value> {
        let pair = match limit {
            Limit::Uniform(value) => return Some(self.both(value)?[0]),
            Limit::Zero(pair) => pair,
        };
        // The difference must not wrap, and nor may a counter that is taken to stay beyond its start.
        self.pairs_in_use.push(pair);
        let is_counter = |this: &Self, value| this.affine.loops.headed_by(value).is_some();
        let [a, b] = pair.map(|value| if is_counter(self, value) { self.of_counter(value) } else { self.both(value) });
        self.pairs_in_use.pop();
        let (a, b) = (a?, b?);
        let difference = [0, 1].map(|side| self.b.binary(Binary::Sub, a[side], b[1 - side]));
        self.fitted(difference, Ty::I32);
        Some(self.number(0))
    }
}

fn only_atom(poly: &Poly) -> Option<Atom> {
    poly.atoms().next().filter(|&atom| *poly == Poly::atom(atom))
}

fn values_in(poly: &Poly) -> Vec<Value> {
    poly.atoms().filter_map(|atom| if let Atom::Value(value) = atom { Some(value) } else { None }).collect()
}
