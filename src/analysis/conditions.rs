//! What cannot be proved, in a form that can be tested when the kernel runs. What can be decided now is folded away.

use super::{Atom, LoopId, Poly};
use crate::ir::{Binary, Value};
use std::rc::Rc;

/// Indices that are closer than this cannot be equal by wrapping.
pub const WRAP: i64 = 1 << 32;

/// A whole number that does not wrap. It is computed in 64 bits, and products are cut off at [`WRAP`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Const(i64),
    /// A polynomial's value as an `int`.
    Signed(Poly),
    /// The same as a `uint`.
    Unsigned(Poly),
    /// The number of an array's elements.
    Length(Value),
    /// The number of a counted loop's last iteration, or 0 if it has none.
    Last(LoopId),
    /// `Add`, `Sub`, `Mul`, `Min` or `Max`.
    Binary(Binary, Rc<[Term; 2]>),
}

impl Term {
    pub fn signed(poly: &Poly) -> Term {
        poly.as_constant().map_or_else(|| Term::Signed(poly.clone()), |value| Term::Const(value.into()))
    }

    pub fn unsigned(poly: &Poly) -> Term {
        poly.as_constant().map_or_else(|| Term::Unsigned(poly.clone()), |value| Term::Const((value as u32).into()))
    }

    fn range(&self) -> (i64, i64) {
        match self {
            Term::Const(value) => (*value, *value),
            Term::Signed(_) => (i32::MIN.into(), i32::MAX.into()),
            Term::Unsigned(_) | Term::Length(_) | Term::Last(_) => (0, WRAP - 1),
            Term::Binary(op, operands) => combine(*op, operands[0].range(), operands[1].range()),
        }
    }

    fn binary(op: Binary, a: Term, b: Term) -> Term {
        let (left, right) = (a.range(), b.range());
        let (least, most) = combine(op, left, right);
        match op {
            _ if least == most => Term::Const(least),
            Binary::Add | Binary::Sub if right == (0, 0) => a,
            Binary::Add if left == (0, 0) => b,
            Binary::Mul if left == (1, 1) => b,
            Binary::Min | Binary::Max if a == b => a,
            Binary::Min | Binary::Max if left.1 <= right.0 => {
                if op == Binary::Min {
                    a
                } else {
                    b
                }
            }
            Binary::Min | Binary::Max if right.1 <= left.0 => {
                if op == Binary::Min {
                    b
                } else {
                    a
                }
            }
            _ => Term::Binary(op, Rc::new([a, b])),
        }
    }

    pub fn plus(self, other: Term) -> Term {
        Term::binary(Binary::Add, self, other)
    }

    pub fn minus(self, other: Term) -> Term {
        Term::binary(Binary::Sub, self, other)
    }

    pub fn min(self, other: Term) -> Term {
        Term::binary(Binary::Min, self, other)
    }

    pub fn max(self, other: Term) -> Term {
        Term::binary(Binary::Max, self, other)
    }

    pub fn negated(self) -> Term {
        match self {
            Term::Binary(Binary::Sub, operands) => operands[1].clone().minus(operands[0].clone()),
            term => Term::Const(0).minus(term),
        }
    }

    pub fn abs(self) -> Term {
        self.clone().max(self.negated())
    }

    /// Of a factor from 0 to 2^31 and a count that is not negative. Exact below [`WRAP`], and otherwise at least that.
    pub fn times(self, count: Term) -> Term {
        let is_small = self.range().1 < 1 << 16;
        let count = if is_small { count } else { Term::binary(Binary::Min, count, Term::Const(WRAP - 1)) };
        let product = Term::binary(Binary::Mul, self, count);
        if product.range().1 < 1 << 40 { product } else { Term::binary(Binary::Min, product, Term::Const(WRAP)) }
    }

    fn all_parts(&self, value: &impl Fn(Value) -> bool, counted: &impl Fn(LoopId) -> bool) -> bool {
        match self {
            Term::Const(_) => true,
            Term::Signed(poly) | Term::Unsigned(poly) => {
                poly.atoms().all(|atom| matches!(atom, Atom::Value(atom) if value(atom)))
            }
            Term::Length(array) => value(*array),
            Term::Last(id) => counted(*id),
            Term::Binary(_, operands) => operands.iter().all(|operand| operand.all_parts(value, counted)),
        }
    }
}

fn combine(op: Binary, a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    match op {
        Binary::Add => (a.0.saturating_add(b.0), a.1.saturating_add(b.1)),
        Binary::Sub => (a.0.saturating_sub(b.1), a.1.saturating_sub(b.0)),
        Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
        Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
        // Neither factor is negative, though its range may not show that.
        _ => (a.0.max(0).saturating_mul(b.0.max(0)), a.1.saturating_mul(b.1)),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// Two arrays have no byte in common.
    Apart(Value, Value),
    /// Two arrays have the same first element and the same lengths after the first.
    Coincide(Value, Value),
    Less(Term, Term),
    /// A `bool` has this value.
    Is(Value, bool),
    /// A counted loop meets its bound without wrapping, in fewer than [`WRAP`] iterations.
    Ends(LoopId),
    /// The host has found each row of a jagged array in just one place. Only ever one of the outermost conditions.
    UnsharedRows,
    /// True if empty.
    All(Vec<Condition>),
    /// False if empty.
    Any(Vec<Condition>),
}

impl Condition {
    pub const TRUE: Condition = Condition::All(Vec::new());
    pub const FALSE: Condition = Condition::Any(Vec::new());

    pub fn known(holds: bool) -> Condition {
        if holds { Condition::TRUE } else { Condition::FALSE }
    }

    pub fn less(a: Term, b: Term) -> Condition {
        match (a.range(), b.range()) {
            (left, right) if left.1 < right.0 => Condition::TRUE,
            (left, right) if left.0 >= right.1 || a == b => Condition::FALSE,
            _ => Condition::Less(a, b),
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Condition>) -> Condition {
        let flat = parts.into_iter().flat_map(|part| if let Condition::All(inner) = part { inner } else { vec![part] });
        let flat: indexmap::IndexSet<_> = flat.collect();
        let is_implied = |part: &Condition| matches!(part, Condition::Any(options) if options.iter().any(|option| flat.contains(option)));
        Condition::joined(flat.iter().filter(|part| !is_implied(part)).cloned(), Condition::FALSE, Condition::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Condition>) -> Condition {
        let flat = parts.into_iter().flat_map(|part| if let Condition::Any(inner) = part { inner } else { vec![part] });
        Condition::joined(flat, Condition::TRUE, Condition::Any)
    }

    fn joined(
        parts: impl Iterator<Item = Condition>,
        decisive: Condition,
        join: fn(Vec<Condition>) -> Condition,
    ) -> Condition {
        let mut kept = indexmap::IndexSet::new();
        for part in parts {
            if part == decisive {
                return part;
            }
            kept.insert(part);
        }
        let mut kept = Vec::from_iter(kept);
        if kept.len() == 1 { kept.remove(0) } else { join(kept) }
    }

    /// The conditions that must all hold.
    pub fn parts(&self) -> &[Condition] {
        if let Condition::All(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// A condition that implies this one, and speaks only of the values and the loops that are available.
    pub fn restricted(self, value: &impl Fn(Value) -> bool, counted: &impl Fn(LoopId) -> bool) -> Condition {
        let is_available = match &self {
            Condition::Apart(a, b) | Condition::Coincide(a, b) => value(*a) && value(*b),
            Condition::Less(a, b) => a.all_parts(value, counted) && b.all_parts(value, counted),
            Condition::Is(flag, _) => value(*flag),
            Condition::Ends(id) => counted(*id),
            Condition::UnsharedRows => true,
            Condition::All(parts) => {
                return Condition::all(parts.iter().map(|part| part.clone().restricted(value, counted)));
            }
            Condition::Any(parts) => {
                return Condition::any(parts.iter().map(|part| part.clone().restricted(value, counted)));
            }
        };
        if is_available { self } else { Condition::FALSE }
    }
}
