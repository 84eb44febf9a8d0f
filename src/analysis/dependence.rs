//! The one dependence test: when can two accesses not touch the same memory?
//!
//! An index is taken as `base + slope * t + window`, where `t` is the iteration of the loop in question, and the window
//! is what other loops add. Each test shows that the difference of two indices is not 0 and is too small to wrap to 0.

use super::conditions::WRAP;
use super::{
    Affine, Atom, Condition, LoopId, Memory, MemoryAccess, Mode, Poly, Term, element_of, is_computable, is_speculatable,
};
use crate::ir::{Access, Binary, Compare, Module, Op, Value};
use crate::types::Ty;

/// A test that passes only for loops shorter than this would never pay.
const MIN_USEFUL_TRIPS: i64 = 64;

/// Which runs of two instructions must be independent.
#[derive(Clone, Copy)]
pub enum Relation {
    /// Those with different iteration numbers, each in its own loop. The loops may be one.
    DifferentIterations(LoopId, LoopId),
    All,
}

pub struct Dependence<'a> {
    pub module: &'a Module<'a>,
    pub affine: &'a Affine<'a>,
    /// Whether accesses in different iterations of a loop are known to be independent, or are of no interest.
    pub is_settled: &'a dyn Fn(LoopId) -> bool,
    /// Whether a value is the same for the whole parallel loop. Only such a value is worth testing for a rare case.
    pub is_uniform: &'a dyn Fn(Value) -> bool,
}

/// `base + slope * t`, plus a multiple of the iteration number of each of some other loops.
#[derive(Clone)]
struct Line {
    base: Poly,
    slope: Poly,
    window: Vec<(Poly, LoopId)>,
}

impl Line {
    /// Whether it meets the other a few steps away, as `a[y * w + x]` does `a[(y - 1) * w + x]` in the loop over `y`.
    fn soon_meets(&self, other: &Line) -> bool {
        let (steps, rest) = self.base.minus(&other.base).reduced_by(&self.slope);
        let rest = self.window.iter().fold(rest, |rest, (factor, _)| rest.reduced_by(factor).1);
        (1..MIN_USEFUL_TRIPS).contains(&i64::from(steps).abs()) && rest.is_zero()
    }

    /// Whether another loop moves it just as the one in question does, as in `a[x + k]`.
    fn slides(&self) -> bool {
        self.window.iter().any(|(factor, _)| *factor == self.slope || factor.plus(&self.slope).is_zero())
    }
}

/// A bound on a loop's iteration number.
struct Last {
    bound: Term,
    /// When it holds.
    ends: Condition,
    /// Whether the loop goes that far, unless it has another way out.
    is_tight: bool,
}

/// The least and the greatest value of a sum, if the loops in it end.
struct Hull {
    low: Term,
    high: Term,
    ends: Condition,
}

impl Hull {
    /// With `factor` times anything from 0 to `last` added or subtracted.
    fn widened(self, factor: &Poly, last: Term, is_added: bool) -> Hull {
        let factor = Term::signed(factor);
        let [up, down] = [factor.clone(), factor.negated()].map(|part| part.max(Term::Const(0)).times(last.clone()));
        let (rise, fall) = if is_added { (up, down) } else { (down, up) };
        Hull { low: self.low.minus(fall), high: self.high.plus(rise), ends: self.ends }
    }

    fn magnitude(&self) -> Term {
        self.high.clone().max(self.low.clone().negated())
    }
}

impl Dependence<'_> {
    /// When the order of two accesses cannot matter. One local is left to the caller, since each thread has its own.
    pub fn independent(&self, a: &MemoryAccess, b: &MemoryAccess, relation: Relation) -> Condition {
        use Memory::*;
        let sizes = [a, b].map(|access| access.element.as_ref().map(|element| element.size));
        if a.mode == b.mode && (a.mode == Mode::Read || a.mode == Mode::Add && sizes[0] == sizes[1]) {
            return Condition::TRUE;
        }
        let is_same = |value: Value| self.is_same_in_both(value, a.inst, b.inst);
        match (a.memory, b.memory) {
            (Constant(_) | Partial, _) | (_, Constant(_) | Partial) => Condition::TRUE,
            _ if a.inst == b.inst && self.always_stores_the_same(a) => Condition::TRUE,
            (Pointer(one), Pointer(other)) if one == other && is_same(one) => self.elements_differ(a, b, relation),
            (Unknown | Pointer(_), _) | (_, Unknown | Pointer(_)) => Condition::FALSE,
            (Field(one), Field(other)) => {
                Condition::known(one != other && ![one, other].contains(&self.module.types.header()))
            }
            (Array(one), Array(other)) => self.in_arrays(a, b, [one, other], relation),
            (SomeArray(element), Array(array)) | (Array(array), SomeArray(element)) => {
                Condition::known(!self.may_be_one_array([element, self.element_type(array)]))
            }
            _ => Condition::TRUE,
        }
    }

    /// As `changed[0] = true` does, which leaves the same in any order.
    fn always_stores_the_same(&self, access: &MemoryAccess) -> bool {
        let store = &self.affine.loops.func[access.inst];
        let is_whole = match access.memory {
            Memory::Array(_) => access.element.as_ref().is_some_and(|element| element.origin.is_none()),
            Memory::Field(field) => self.affine.loops.func[store.args[0]].op == Op::FieldAddress(field),
            _ => false,
        };
        store.op == Op::Store(Access::Plain) && is_whole && (self.is_uniform)(store.args[1])
    }

    fn element_type(&self, array: Value) -> Ty {
        self.module.types.as_array(self.affine.loops.func[array].ty).expect("an array").0
    }

    /// .NET lets an `int[]` pass for a `uint[]`, and an array of objects for one of their base class.
    fn may_be_one_array(&self, elements: [Ty; 2]) -> bool {
        let ([one, other], types) = (elements, self.module.types);
        one == other
            || elements.iter().all(|&ty| types.holds_pointers(ty))
            || elements.iter().all(|ty| ty.primitive().is_some() && !ty.is_float())
                && types.size(one) == types.size(other)
    }

    fn in_arrays(&self, a: &MemoryAccess, b: &MemoryAccess, [one, other]: [Value; 2], relation: Relation) -> Condition {
        let (types, func) = (self.module.types, self.affine.loops.func);
        let elements = [one, other].map(|array| self.element_type(array));
        // Two arguments can be views of one buffer, whatever their types. What an object or an array holds is no view.
        let is_held = [one, other].iter().any(|&array| matches!(func[array].op, Op::Load(_)));
        if types.holds_pointers(elements[0]) != types.holds_pointers(elements[1])
            || is_held && !self.may_be_one_array(elements)
        {
            return Condition::TRUE;
        }
        let are_fixed = [one, other].iter().all(|&array| self.is_same_in_both(array, a.inst, b.inst));
        let differ = self.elements_differ(a, b, relation);
        if one == other && are_fixed {
            return differ;
        }
        let apart = if are_fixed { Condition::Apart(one, other) } else { Condition::FALSE };
        let differ = self.if_uniform(differ);
        // Rows of jagged arrays are whole arrays, so two of them are either the same or apart.
        if self.row(one).is_some() && self.row(other).is_some() {
            return Condition::any([differ, apart]);
        }
        let can_coincide = Condition::known(are_fixed && func[one].ty == func[other].ty);
        Condition::any([apart, Condition::all([can_coincide, Condition::Coincide(one, other), differ])])
    }

    fn if_uniform(&self, condition: Condition) -> Condition {
        let is_counted =
            |id| self.affine.loops.counter(id).is_some_and(|counter| counter.values().all(self.is_uniform));
        condition.restricted(&self.is_uniform, &is_counted)
    }

    /// For a row of a jagged array: that array, and the row's index in it.
    fn row(&self, array: Value) -> Option<(Value, Poly)> {
        let func = self.affine.loops.func;
        let is_vector = self.module.types.as_array(func[array].ty).is_some_and(|(_, rank)| rank == 1);
        let address = (is_vector && matches!(func[array].op, Op::Load(_))).then(|| func[array].args[0])?;
        let (outer, index) = element_of(self.module, func, address)?;
        Some((self.affine.canonical(outer), index.map_or(Poly::default(), |index| self.affine.of(index))))
    }

    /// When two accesses are to different arrays, given that nothing but its one element refers to a row. `is_no_row` says
    /// that an array was reached by something else than an element.
    pub fn differ_if_unshared(
        &self,
        a: &MemoryAccess,
        b: &MemoryAccess,
        relation: Relation,
        is_no_row: &dyn Fn(Value) -> bool,
    ) -> Condition {
        let (Memory::Array(mut one), Memory::Array(mut other)) = (a.memory, b.memory) else { return Condition::FALSE };
        let mut ways = Vec::new();
        loop {
            match (self.row(one), self.row(other)) {
                (Some(left), Some(right)) => {
                    ways.push(self.if_uniform(self.indices_differ([&left.1, &right.1], [a.inst, b.inst], relation)));
                    (one, other) = (left.0, right.0);
                    let are_fixed = [one, other].iter().all(|&array| self.is_same_in_both(array, a.inst, b.inst));
                    ways.extend((are_fixed && one != other).then_some(Condition::Apart(one, other)));
                }
                (Some(_), None) if is_no_row(other) => return Condition::TRUE,
                (None, Some(_)) if is_no_row(one) => return Condition::TRUE,
                _ => return Condition::any(ways),
            }
        }
    }

    /// Whether two instructions are only compared within one iteration of a loop.
    fn is_common(&self, id: LoopId, a: Value, b: Value) -> bool {
        (self.is_settled)(id) && self.affine.loops.is_inside(a, id) && self.affine.loops.is_inside(b, id)
    }

    fn is_same_in_both(&self, value: Value, a: Value, b: Value) -> bool {
        let loops = self.affine.loops;
        let is_fixed =
            |leaf| !is_speculatable(loops.func, leaf) && loops.around(leaf).all(|id| self.is_common(id, a, b));
        is_computable(loops.func, value, is_fixed)
    }

    /// For two accesses to one array.
    fn elements_differ(&self, a: &MemoryAccess, b: &MemoryAccess, relation: Relation) -> Condition {
        let (Some(one), Some(other)) = (&a.element, &b.element) else { return Condition::FALSE };
        let is_fixed = one.origin.is_none_or(|origin| self.is_same_in_both(origin, a.inst, b.inst));
        if one.size != other.size || one.origin != other.origin || !is_fixed {
            return Condition::FALSE;
        }
        if one.bytes.end <= other.bytes.start || other.bytes.end <= one.bytes.start {
            return Condition::TRUE;
        }
        let has_subscripts = one.subscripts.len() == other.subscripts.len();
        let subscripts = one.subscripts.iter().zip(&other.subscripts).filter(|_| has_subscripts);
        let differ = |(one, other): (&Poly, &Poly)| self.indices_differ([one, other], [a.inst, b.inst], relation);
        Condition::any(subscripts.chain([(&one.index, &other.index)]).map(differ))
    }

    fn indices_differ(&self, indices: [&Poly; 2], insts: [Value; 2], relation: Relation) -> Condition {
        let lines = |owners: [Option<LoopId>; 2]| {
            Some([self.line(indices[0], owners[0], insts)?, self.line(indices[1], owners[1], [insts[1], insts[0]])?])
        };
        let (mut by_iteration, mut is_hopeless) = (None, false);
        if let Relation::DifferentIterations(one, other) = relation
            && let Some(lines) =
                lines([Some(one), Some(other)]).filter(|[a, b]| a.slope == b.slope && !a.slope.is_zero())
        {
            is_hopeless = lines[0].soon_meets(&lines[1]);
            by_iteration = Some(self.steps_apart(&lines, [one, other]))
                .filter(|condition| *condition == Condition::TRUE || !lines.iter().any(Line::slides));
        }
        let condition =
            Condition::any(by_iteration.into_iter().chain(lines([None; 2]).map(|lines| self.ranges_apart(&lines))));
        // A test that only the shortest loops pass would keep a loop further in from being chosen.
        if is_hopeless && condition != Condition::TRUE { Condition::FALSE } else { condition }
    }

    /// Of the index that `a` uses, for a comparison with `b`.
    fn line(&self, index: &Poly, owner: Option<LoopId>, [a, b]: [Value; 2]) -> Option<Line> {
        let (slope, mut base) =
            owner.map_or(Some((Poly::default(), index.clone())), |id| index.split(Atom::Iteration(id)))?;
        let is_same = |atom| match atom {
            Atom::Value(value) => self.is_same_in_both(value, a, b),
            Atom::Iteration(id) => self.is_common(id, a, b),
        };
        let mut window = Vec::new();
        loop {
            let Some(varying) = base.atoms().find(|&atom| !is_same(atom)) else { break };
            let Atom::Iteration(id) = varying else { return None };
            // In the header and after the loop, the number is one past that of the last iteration.
            let loops = self.affine.loops;
            if !loops.is_inside(a, id) || loops.block_of(a) == Some(loops[id].header) {
                return None;
            }
            let (factor, rest) = base.split(varying)?;
            window.push((factor, id));
            base = rest;
        }
        let is_line = window.iter().map(|(factor, _)| factor).chain([&slope]).flat_map(Poly::atoms).all(is_same);
        is_line.then_some(Line { base, slope, window })
    }

    fn last(&self, id: LoopId) -> Last {
        let (loops, func) = (self.affine.loops, self.affine.loops.func);
        let Some((counter, start)) =
            loops.counter(id).and_then(|counter| Some((counter.clone(), counter.induction.start?)))
        else {
            return Last { bound: Term::Last(id), ends: Condition::FALSE, is_tight: false };
        };
        if let Some(trips) = counter.trips(func).filter(|&trips| trips < WRAP.into()) {
            return Last { bound: Term::Const((trips as i64 - 1).max(0)), ends: Condition::TRUE, is_tight: true };
        }
        let is_sure = counter.always_ends(func) && func[counter.bound].ty.bits() == 32;
        // In `for (k = 4 * x; k < Math.Min(4 * x + 4, n); k++)` both ends vary, but their distance is at most 4.
        let first = self.affine.of(start).plus(&self.affine.of_sum(&counter.offset));
        let is_uniform =
            |poly: &Poly| poly.atoms().all(|atom| matches!(atom, Atom::Value(value) if (self.is_uniform)(value)));
        let is_usable = |distance: &Poly| {
            let counts = |poly: &Poly| poly.atoms().any(|atom| matches!(atom, Atom::Iteration(_)));
            if counts(&first) { !counts(distance) } else { !is_uniform(&first) && is_uniform(distance) }
        };
        let lesser_of = func[counter.bound].args.iter().filter(|_| func[counter.bound].op == Op::Binary(Binary::Min));
        let distance = lesser_of
            .chain([&counter.bound])
            .map(|&bound| (bound, self.affine.of(bound).minus(&first)))
            .find(|(_, distance)| is_usable(distance));
        if let Some((bound, distance)) = distance.filter(|_| is_sure && counter.goes_up(func)) {
            let last = Term::unsigned(&distance).minus(Term::Const((!counter.includes_bound()).into()));
            let is_tight = bound == counter.bound && counter.step(func) == Some(1);
            return Last { bound: last.max(Term::Const(0)), ends: Condition::TRUE, is_tight };
        }
        Last {
            bound: Term::Last(id),
            ends: if is_sure { Condition::TRUE } else { Condition::Ends(id) },
            is_tight: true,
        }
    }

    /// Of `offset`, plus the first window, minus the second.
    fn hull(&self, offset: &Poly, added: &[(Poly, LoopId)], subtracted: &[(Poly, LoopId)]) -> Hull {
        let mut hull = Hull { low: Term::signed(offset), high: Term::signed(offset), ends: Condition::TRUE };
        for (window, is_added) in [(added, true), (subtracted, false)] {
            for (factor, id) in window {
                let Last { bound: last, ends, .. } = self.last(*id);
                hull = Hull { ends: Condition::all([hull.ends.clone(), ends]), ..hull.widened(factor, last, is_added) };
            }
        }
        hull
    }

    /// The same, with each of the nest's indices anywhere in its range, where that is known.
    fn hull_at_all_points(&self, offset: &Poly, added: &[(Poly, LoopId)], subtracted: &[(Poly, LoopId)]) -> Hull {
        let (mut offset, mut spans) = (offset.clone(), Vec::new());
        for &(index, range) in &self.affine.ranges {
            let [from, to] = range.map(|bound| self.affine.of(bound));
            if let Some((factor, rest)) = offset.split(Atom::Value(index)).filter(|(factor, _)| !factor.is_zero()) {
                offset = rest.plus(&factor.times(&from));
                spans.push((factor, Term::unsigned(&to.minus(&from))));
            }
        }
        spans
            .into_iter()
            .fold(self.hull(&offset, added, subtracted), |hull, (factor, span)| hull.widened(&factor, span, true))
    }

    /// All that one touches lies before or after all that the other does.
    fn ranges_apart(&self, [a, b]: &[Line; 2]) -> Condition {
        let offset = a.base.minus(&b.base);
        let hull = self.hull(&offset, &a.window, &b.window);
        let is_useless = offset.as_constant().is_some_and(|offset| i64::from(offset).abs() < MIN_USEFUL_TRIPS);
        let is_positive = |term: Term| match Condition::less(Term::Const(0), term) {
            Condition::Less(..) if is_useless => Condition::FALSE,
            condition => condition,
        };
        let sides = Condition::any([is_positive(hull.low.clone()), is_positive(hull.high.clone().negated())]);
        Condition::all([sides, Condition::less(hull.magnitude(), Term::Const(WRAP)), hull.ends])
    }

    /// For equal slopes. What the two differ in is either less than one step, as the channels of a pixel are, or a
    /// multiple of something greater than all the steps together, as the rows of an image are.
    fn steps_apart(&self, lines: &[Line; 2], owners: [LoopId; 2]) -> Condition {
        let [a, b] = lines;
        let offset = a.base.minus(&b.base);
        let factors = a.window.iter().chain(&b.window).map(|(factor, _)| factor);
        // Rows `i` and `k` lie `i * n - k * n` apart, which is a multiple of `n` at every point.
        let row = offset.common_factor().filter(|_| !self.affine.ranges.is_empty());
        let strides: indexmap::IndexSet<_> =
            factors.chain([&offset]).chain(&row).filter(|stride| !stride.is_zero()).collect();
        let tests = [None]
            .into_iter()
            .chain(strides.into_iter().map(Some))
            .map(|stride| self.with_stride(lines, &offset, owners, stride));
        Condition::any(tests)
    }

    fn with_stride(&self, [a, b]: &[Line; 2], offset: &Poly, owners: [LoopId; 2], stride: Option<&Poly>) -> Condition {
        let quotient = |poly: &Poly| poly.divided_by(stride?);
        let [(a_far, a_near), (b_far, b_near)] = [a, b].map(|line| {
            let far = line.window.iter().filter_map(|(factor, id)| Some((quotient(factor)?, *id)));
            let near = line.window.iter().filter(|(factor, _)| quotient(factor).is_none()).cloned();
            (far.collect::<Vec<_>>(), near.collect::<Vec<_>>())
        });
        let (far_offset, near_offset) =
            quotient(offset).map_or((Poly::default(), offset.clone()), |far| (far, Poly::default()));
        let (far, near) =
            (self.hull_at_all_points(&far_offset, &a_far, &b_far), self.hull(&near_offset, &a_near, &b_near));
        let step = Term::signed(&a.slope).abs();
        // A window with a stride that is not known is hardly ever narrower than a step that is.
        let is_hopeless = a.slope.as_constant().is_some()
            && a_near
                .iter()
                .chain(&b_near)
                .map(|(factor, _)| factor)
                .chain([&near_offset])
                .any(|poly| poly.as_constant().is_none());
        let within_step = Condition::all([
            Condition::known(!is_hopeless),
            Condition::less(near.magnitude(), step.clone()),
            near.ends.clone(),
        ]);
        // Steps of 1 come back to where they began only after more iterations than a loop that ends can have.
        if stride.is_none() && step == Term::Const(1) && near.magnitude() == Term::Const(0) {
            return within_step;
        }
        let [a_last, b_last] = owners.map(|id| self.last(id));
        let reach = step.times(a_last.bound.max(b_last.bound)).plus(near.magnitude());
        let fits = match stride.map(|stride| Term::signed(stride).abs()) {
            None => Condition::less(reach, Term::Const(WRAP)),
            Some(Term::Const(stride)) if stride < MIN_USEFUL_TRIPS && !matches!(reach, Term::Const(_)) => {
                Condition::FALSE
            }
            Some(stride) => {
                let whole = stride.clone().times(far.magnitude().plus(Term::Const(1)));
                let is_tiled = a_near == b_near && near_offset.is_zero() && owners[0] == owners[1];
                let tiles = is_tiled.then(|| self.tiles_fit(&a.slope, owners[0], &a_near, stride.clone())).flatten();
                let is_within = Condition::any([Condition::less(reach, stride)].into_iter().chain(tiles));
                Condition::all([is_within, Condition::less(whole, Term::Const(WRAP)), far.ends])
            }
        };
        Condition::all([within_step, fits, a_last.ends, b_last.ends])
    }

    /// In `for (x = left; x < Math.Min(left + 16, w); x++)` the last tile is cut short, so all of them fit in a row of `w`.
    fn tiles_fit(&self, slope: &Poly, owner: LoopId, window: &[(Poly, LoopId)], stride: Term) -> Option<Condition> {
        let (loops, func, [(factor, id)]) = (self.affine.loops, self.affine.loops.func, window) else { return None };
        let counter =
            loops.counter(*id).filter(|counter| counter.op == Compare::Lt && counter.step(func) == Some(1))?;
        let first = self.affine.of(counter.induction.start?).plus(&self.affine.of_sum(&counter.offset));
        let (step, left) = first.split(Atom::Iteration(owner))?;
        let bound = &func[counter.bound];
        if *factor != Poly::constant(1) || step != *slope || bound.op != Op::Binary(Binary::Min) || bound.ty != Ty::I32
        {
            return None;
        }
        let last = self.last(owner);
        let starts = Hull { low: Term::signed(&left), high: Term::signed(&left), ends: last.ends };
        let starts = starts.widened(slope, last.bound, true);
        let fits = |&right: &Value| {
            let width = Term::signed(&self.affine.of(right)).minus(starts.low.clone());
            Condition::less(width.minus(Term::Const(1)), stride.clone())
        };
        let never_wraps = Condition::less(starts.magnitude(), Term::Const(1 << 31));
        Some(Condition::all([Condition::any(bound.args.iter().map(fits)), never_wraps, starts.ends]))
    }

    /// When an `int`, in every iteration of the loops around its use, is from `least` to below `end`. To it are added the
    /// `others`: each is a factor, times anything from 0 to a bound.
    pub fn stays_within(
        &self,
        index: &Poly,
        others: &[(Poly, Term)],
        [least, end]: [Term; 2],
        inst: Value,
    ) -> Condition {
        let is_tight = |line: &Line| line.window.iter().all(|&(_, id)| self.last(id).is_tight);
        let Some(line) = self.line(index, None, [inst; 2]).filter(is_tight) else { return Condition::FALSE };
        let hull = self.hull(&line.base, &line.window, &[]);
        let hull = others.iter().fold(hull, |hull, (factor, last)| hull.widened(factor, last.clone(), true));
        let is_above = Condition::less(least.minus(Term::Const(1)), hull.low);
        Condition::all([is_above, Condition::less(hull.high, end), hull.ends])
    }
}
