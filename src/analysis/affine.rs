//! Integers as polynomials in the iteration numbers of loops and in values that are not taken further apart.
//!
//! The arithmetic is modulo 2^32, as an `int`'s is, so a polynomial is exact whatever wraps. Of a `long` it gives the low
//! half. Two indices whose polynomials differ in value are therefore different indices.

use super::{LoopId, Loops, Numbers, Sum, is_speculatable};
use crate::ir::{Binary, Op, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeMap;

const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 5;
const MAX_DEPTH: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Value(Value),
    /// 0 in a loop's first iteration, 1 in its second.
    Iteration(LoopId),
}

/// Products of atoms, each sorted, with their factors, none of which is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Poly(BTreeMap<Vec<Atom>, i32>);

impl Poly {
    pub fn constant(value: i32) -> Poly {
        Poly::from_terms([(Vec::new(), value)])
    }

    pub fn atom(atom: Atom) -> Poly {
        Poly::from_terms([(vec![atom], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<Atom>, i32)>) -> Poly {
        let mut sums = BTreeMap::<_, i32>::new();
        for (product, factor) in terms {
            let sum = sums.entry(product).or_default();
            *sum = sum.wrapping_add(factor);
        }
        sums.retain(|_, factor| *factor != 0);
        Poly(sums)
    }

    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (&[Atom], i32)> {
        self.0.iter().map(|(product, &factor)| (&product[..], factor))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.keys().flatten().copied()
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_constant(&self) -> Option<i32> {
        self.atoms().next().is_none().then(|| self.0.values().sum())
    }

    pub fn plus(&self, other: &Poly) -> Poly {
        Poly::from_terms(self.0.clone().into_iter().chain(other.0.clone()))
    }

    pub fn minus(&self, other: &Poly) -> Poly {
        self.plus(&other.times(&Poly::constant(-1)))
    }

    pub fn times(&self, other: &Poly) -> Poly {
        Poly::from_terms(self.terms().flat_map(|(left, a)| {
            other.terms().map(move |(right, b)| {
                let mut product = [left, right].concat();
                product.sort_unstable();
                (product, a.wrapping_mul(b))
            })
        }))
    }

    /// `(slope, rest)` such that this is `slope * atom + rest`; `None` if the atom is squared.
    pub fn split(&self, atom: Atom) -> Option<(Poly, Poly)> {
        let (with, without) =
            self.0.clone().into_iter().partition::<BTreeMap<_, _>, _>(|(product, _)| product.contains(&atom));
        let slope = Poly(with).divided_by(&Poly::atom(atom))?;
        let is_linear = slope.atoms().all(|other| other != atom);
        is_linear.then_some((slope, Poly(without)))
    }

    /// How many times the last term of the divisor goes into this one's, and what is then left.
    pub fn reduced_by(&self, divisor: &Poly) -> (i32, Poly) {
        let times = divisor.terms().next_back().and_then(|(product, factor)| self.0.get(product)?.checked_div(factor));
        let times = times.unwrap_or(0);
        (times, self.minus(&divisor.times(&Poly::constant(times))))
    }

    /// The product that all the terms have in common, if there is one.
    pub fn common_factor(&self) -> Option<Poly> {
        let (first, _) = self.terms().next()?;
        let is_common = |atom: &&Atom| self.terms().all(|(product, _)| product.contains(atom));
        let common: indexmap::IndexSet<_> = first.iter().filter(is_common).copied().collect();
        common.into_iter().map(Poly::atom).reduce(|product, atom| product.times(&atom))
    }

    /// The quotient, if the divisor is one product or a constant multiple of this, and leaves no remainder.
    pub fn divided_by(&self, divisor: &Poly) -> Option<Poly> {
        let (product, factor) = divisor.terms().next_back()?;
        let divide = |(own, own_factor): (&[Atom], i32)| {
            let mut rest = own.to_vec();
            for atom in product {
                rest.remove(rest.iter().position(|other| other == atom)?);
            }
            Some((rest, own_factor.checked_div(factor)?))
        };
        let quotient = Poly::from_terms(self.terms().filter_map(divide));
        (quotient.times(divisor) == *self).then_some(quotient)
    }
}

pub struct Affine<'a> {
    pub loops: &'a Loops<'a>,
    /// If a test must hold at all points of a nest: each index, with the values that hold its range.
    pub ranges: Vec<(Value, [Value; 2])>,
    /// The loop outside which each value is an atom.
    scope: Option<LoopId>,
    numbers: Numbers,
    known: RefCell<FxHashMap<Value, Poly>>,
}

impl<'a> Affine<'a> {
    pub fn in_function(loops: &'a Loops<'a>) -> Affine<'a> {
        Affine { loops, ranges: Vec::new(), scope: None, numbers: Numbers::new(loops.func), known: RefCell::default() }
    }

    pub fn in_loop(loops: &'a Loops<'a>, id: LoopId) -> Affine<'a> {
        let pure = loops.insts(id).into_iter().filter(|&inst| is_speculatable(loops.func, inst));
        Affine {
            loops,
            ranges: Vec::new(),
            scope: Some(id),
            numbers: Numbers::among(loops.func, pure),
            known: RefCell::default(),
        }
    }

    /// The value that stands for this one and those equal to it.
    pub fn canonical(&self, value: Value) -> Value {
        self.numbers.of(value)
    }

    pub fn of(&self, value: Value) -> Poly {
        self.at_depth(value, 0)
    }

    pub fn of_sum(&self, sum: &Sum) -> Poly {
        self.sum_at_depth(sum, 0)
    }

    /// A value in a loop as `start + slope * iteration`, where both are invariant.
    pub fn line(&self, value: Value, id: LoopId) -> Option<(Poly, Poly)> {
        let (slope, start) = self.of(value).split(Atom::Iteration(id))?;
        let is_invariant = |atom| matches!(atom, Atom::Value(value) if self.loops.is_invariant(value, id));
        let is_line = start.atoms().chain(slope.atoms()).all(is_invariant);
        is_line.then_some((start, slope))
    }

    fn sum_at_depth(&self, sum: &Sum, depth: u32) -> Poly {
        let total = |values: &[Value]| {
            values.iter().fold(Poly::default(), |sum, &value| sum.plus(&self.at_depth(value, depth)))
        };
        total(&sum.added).minus(&total(&sum.subtracted))
    }

    fn at_depth(&self, value: Value, depth: u32) -> Poly {
        if let Some(known) = self.known.borrow().get(&value) {
            return known.clone();
        }
        let is_small =
            |poly: &Poly| poly.0.len() <= MAX_TERMS && poly.0.keys().all(|product| product.len() <= MAX_DEGREE);
        let expanded = (depth < MAX_DEPTH).then(|| self.expand(value, depth + 1)).flatten().filter(is_small);
        let poly = expanded.unwrap_or_else(|| Poly::atom(Atom::Value(self.canonical(value))));
        self.known.borrow_mut().insert(value, poly.clone());
        poly
    }

    fn expand(&self, value: Value, depth: u32) -> Option<Poly> {
        let (func, of) = (self.loops.func, |value| self.at_depth(value, depth));
        let data = &func[value];
        let is_wide_enough = |value: Value| func[value].ty.is_integer() && func[value].ty.bits() >= 32;
        Some(match (&data.op, &data.args[..]) {
            (&Op::Const(bits), _) => Poly::constant(bits as i32),
            _ if !is_wide_enough(value) || self.scope.is_some_and(|id| !self.loops.is_inside(value, id)) => {
                return None;
            }
            (Op::Convert, &[a]) if is_wide_enough(a) => of(a),
            (Op::Negate, &[a]) => Poly::default().minus(&of(a)),
            (Op::Not, &[a]) => Poly::constant(-1).minus(&of(a)),
            (Op::Binary(Binary::Add | Binary::AddExact), &[a, b]) => of(a).plus(&of(b)),
            (Op::Binary(Binary::Sub), &[a, b]) => of(a).minus(&of(b)),
            (Op::Binary(Binary::Mul | Binary::MulExact), &[a, b]) => of(a).times(&of(b)),
            (Op::Binary(Binary::Shl), &[a, count]) => {
                of(a).times(&Poly::constant(1 << func.bits(count).filter(|&count| count < 32)?))
            }
            (Op::Subscripts, [first, rest @ ..]) => {
                rest.chunks(2).fold(of(*first), |rows, pair| rows.times(&of(pair[0])).plus(&of(pair[1])))
            }
            (Op::Param, _) => {
                let id = self.loops.headed_by(value)?;
                let induction = self.loops.induction(id, value)?;
                let steps = self.sum_at_depth(&induction.step, depth).times(&Poly::atom(Atom::Iteration(id)));
                of(induction.start?).plus(&steps)
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn atom(number: u32) -> Poly {
        Poly::atom(Atom::Value(Value(number)))
    }

    #[test]
    fn splits_and_divides_exactly_or_not_at_all() {
        let (y, width, x) = (atom(0), atom(1), atom(2));
        let index = y.plus(&Poly::constant(1)).times(&width).plus(&x);
        assert_eq!(index.split(Atom::Value(Value(0))), Some((width.clone(), width.plus(&x))));
        assert_eq!(y.times(&y).split(Atom::Value(Value(0))), None);
        assert_eq!(index.minus(&x).divided_by(&width), Some(y.plus(&Poly::constant(1))));
        assert_eq!(index.divided_by(&width), None);
        assert_eq!(index.times(&Poly::constant(3)).divided_by(&index), Some(Poly::constant(3)));
        assert_eq!(Poly::constant(7).divided_by(&Poly::constant(2)), None);
    }

    #[test]
    fn wraps_as_an_int_does() {
        let half = atom(0).times(&Poly::constant(1 << 16));
        assert!(half.times(&Poly::constant(1 << 16)).is_zero());
    }
}
