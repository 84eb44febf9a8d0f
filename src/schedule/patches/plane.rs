//! A parallel loop's body as a function of a row and a column, and its integers as linear forms in those.

use crate::analysis::{Affine, Atom, Counter, LoopId, Loops, Poly, is_computable};
use crate::ir::{Function, Value};

/// A smaller constant is taken for an offset along the row, and not for the distance between rows.
const MIN_CONSTANT_PITCH: i32 = 32;

/// A function whose last two parameters are a row and a column, counted from 0.
pub struct Plane<'a> {
    pub func: &'a Function,
    pub loops: &'a Loops<'a>,
    pub affine: Affine<'a>,
    pub axes: [Value; 2],
    /// For each value, whether it is computed from the row or the column.
    moves: Vec<bool>,
}

/// The least and the greatest of some constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent(pub i64, pub i64);

impl Extent {
    pub fn union(self, other: Extent) -> Extent {
        Extent(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn count(self) -> i64 {
        self.1 - self.0 + 1
    }

    /// How many constants lie between the two; negative if they overlap.
    pub fn gap(self, other: Extent) -> i64 {
        self.union(other).count() - self.count() - other.count()
    }

    fn swept(self, by: i64) -> Extent {
        Extent(self.0 + by.min(0), self.1 + by.max(0))
    }
}

/// `origin + row * pitch + column * step`, and a term for each sweep. Each polynomial is uniform, and is read as an `int`.
#[derive(Clone, PartialEq)]
pub struct Line {
    pub origin: Poly,
    pub pitch: Poly,
    pub step: Poly,
    pub sweeps: Vec<Sweep>,
}

/// An inner loop that moves a value in some other way than by a known number of rows and elements.
#[derive(Clone)]
pub struct Sweep {
    pub id: LoopId,
    pub slope: Poly,
    pub counter: Counter,
}

impl PartialEq for Sweep {
    fn eq(&self, other: &Sweep) -> bool {
        self.slope == other.slope && self.counter.induction.param == other.counter.induction.param
    }
}

/// The values that an integer takes at one point: its line, plus one of `rows` times the pitch, plus one of `offsets`.
/// Modulo 2^32 that is exact, so the integer is that sum wherever the sum lies within its type.
#[derive(Clone)]
pub struct Linear {
    pub line: Line,
    pub rows: Extent,
    pub offsets: Extent,
    /// The rows and the offset in the first iteration of each loop.
    pub first: [i64; 2],
    /// What each iteration of a loop of constant length adds to those.
    pub moves: Vec<(LoopId, [i64; 2])>,
}

impl<'a> Plane<'a> {
    pub fn new(loops: &'a Loops<'a>) -> Plane<'a> {
        let (func, &axes) = (loops.func, loops.func.params().last_chunk().expect("there are a row and a column"));
        Plane { func, loops, affine: Affine::in_function(loops), axes, moves: crate::analysis::dependents(func, &axes) }
    }

    /// Whether a value is the same at all points of the plane, and can be computed before any of them runs.
    pub fn is_uniform(&self, value: Value) -> bool {
        !self.moves(value) && is_computable(self.func, value, |value| self.func.params().contains(&value))
    }

    pub fn moves(&self, value: Value) -> bool {
        self.moves[value.index()]
    }

    pub fn is_uniform_poly(&self, poly: &Poly) -> bool {
        poly.atoms().all(|atom| matches!(atom, Atom::Value(value) if self.is_uniform(value)))
    }

    pub fn trips(&self, id: LoopId) -> Option<i64> {
        // With an offset, the counter itself could wrap.
        let counter = self.loops.counter(id).filter(|counter| counter.offset.values().next().is_none())?;
        counter.trips(self.func)?.try_into().ok().filter(|trips| (1..1 << 16).contains(trips))
    }

    /// A polynomial as the instruction `user` sees it.
    pub fn linear(&self, poly: &Poly, user: Value) -> Option<Linear> {
        let (pitch, rest) = poly.split(Atom::Value(self.axes[0]))?;
        let (step, mut rest) = rest.split(Atom::Value(self.axes[1]))?;
        // Without a step there is no telling rows from offsets, and no need to.
        let unit = if step.is_zero() { Poly::default() } else { pitch.clone() };
        let (mut moves, mut sweeps) = (Vec::new(), Vec::new());
        // A header also sees the number that follows the last iteration's.
        let is_in_body = |&id: &LoopId| self.loops.block_of(user) != Some(self.loops[id].header);
        for id in self.loops.around(user).filter(is_in_body) {
            let slope;
            (slope, rest) = rest.split(Atom::Iteration(id))?;
            let (others, by) = in_rows(&slope, &unit);
            if others.is_zero() && (by == [0, 0] || self.trips(id).is_some()) {
                moves.extend((by != [0, 0]).then_some((id, by)));
            } else {
                let counter = self.loops.counter(id).filter(|counter| {
                    self.func[counter.bound].ty.bits() == 32 && counter.values().all(|value| self.is_uniform(value))
                })?;
                sweeps.push(Sweep { id, slope, counter });
            }
        }
        let (origin, first) = in_rows(&rest, &unit);
        let slopes = sweeps.iter().map(|sweep| &sweep.slope);
        if ![&origin, &pitch, &step].into_iter().chain(slopes).all(|poly| self.is_uniform_poly(poly)) {
            return None;
        }
        let [rows, offsets] = [0, 1].map(|part| {
            let reach = |&(id, by): &(LoopId, [i64; 2])| by[part] * (self.trips(id).expect("it is constant") - 1);
            moves.iter().map(reach).fold(Extent(first[part], first[part]), Extent::swept)
        });
        let is_near = rows.0.abs().max(rows.1.abs()) < 1 << 16;
        is_near.then_some(Linear { line: Line { origin, pitch, step, sweeps }, rows, offsets, first, moves })
    }
}

/// A polynomial as `rest + rows * pitch + offset`, where the last two factors are constants.
fn in_rows(poly: &Poly, pitch: &Poly) -> (Poly, [i64; 2]) {
    let constant_in = |poly: &Poly| poly.terms().find(|(product, _)| product.is_empty()).map_or(0, |term| term.1);
    let rows = match pitch.as_constant() {
        Some(pitch) if pitch >= MIN_CONSTANT_PITCH => (f64::from(constant_in(poly)) / f64::from(pitch)).round() as i32,
        Some(_) => 0,
        None => poly.reduced_by(pitch).0,
    };
    let rest = poly.minus(&pitch.times(&Poly::constant(rows)));
    let offset = constant_in(&rest);
    (rest.minus(&Poly::constant(offset)), [rows.into(), offset.into()])
}
