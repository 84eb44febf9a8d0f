//! Guesses what a body computes well inside a large image, to tell which way its tests of the border go there.
//!
//! Only speed depends on a guess: what is assumed because of it is tested when the kernel runs.

use super::plane::Plane;
use crate::ir::{Function, Op, Value, eval};
use crate::nest::Draft;
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

/// For a number that a range is made of, the first that makes the ranges plausible: a side, an area, or a start.
const SIZES: [u64; 3] = [1000, 1_000_000, 2];
const PLAUSIBLE_SIDES: std::ops::Range<i128> = 64..1 << 19;
const RADIUS: u64 = 2;
/// In eighths of the sides. They differ in parity too, so that neither `x < y` nor `x % 2 == 0` seems settled.
const SAMPLES: [[i128; 2]; 4] = [[1, 1], [1, 7], [7, 1], [7, 7]];

/// A number that the kernel is given: a parameter or a load of the parent, and the fields that lead to it.
type Input = (Value, Vec<u32>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Parent(Value),
    Body(Value),
}

/// The body is that of a [`Plane`], whose parameters are the draft's outer indices and captures, and then the axes.
pub struct Typical<'a> {
    parent: &'a Function,
    draft: &'a Draft,
    body: &'a Function,
    guesses: IndexMap<Input, u64>,
    known: [FxHashMap<Place, Option<i128>>; SAMPLES.len()],
}

impl<'a> Typical<'a> {
    pub fn new(parent: &'a Function, draft: &'a Draft, plane: &Plane<'a>) -> Typical<'a> {
        let mut typical =
            Typical { parent, draft, body: plane.func, guesses: IndexMap::new(), known: Default::default() };
        let sizes = typical.inputs_of(draft.ranges.as_flattened().iter().map(|&bound| Place::Parent(bound)).collect());
        let counters: Vec<_> = plane.loops.ids().filter_map(|id| plane.loops.counter(id)).collect();
        let radii = typical.inputs_of(counters.iter().flat_map(|counter| counter.values()).map(Place::Body).collect());
        typical.guesses.extend(radii.into_iter().map(|input| (input, RADIUS)));
        typical.guesses.extend(sizes.iter().map(|input| (input.clone(), SIZES[0])));
        for input in sizes {
            let misfits = |guess| {
                typical.guess(&input, guess);
                let is_plausible = |side: i128| PLAUSIBLE_SIDES.contains(&side);
                (0..draft.dims.len()).filter(|&dim| !typical.side(dim).is_some_and(is_plausible)).count()
            };
            let best = SIZES.into_iter().zip(SIZES.map(misfits)).min_by_key(|&(_, misfits)| misfits);
            typical.guess(&input, best.expect("there are guesses").0);
        }
        typical
    }

    /// The value of an integer or a `bool` of the body, if it is the same at all the samples.
    pub fn constant(&mut self, value: Value) -> Option<i128> {
        self.agreed([value], |[value]| Some(value))
    }

    /// What `judge` makes of some values of the body, if that is the same at all the samples.
    pub fn agreed<const N: usize, T: PartialEq>(
        &mut self,
        values: [Value; N],
        judge: impl Fn([i128; N]) -> Option<T>,
    ) -> Option<T> {
        let mut verdicts = (0..SAMPLES.len()).map(|sample| {
            let numbers = values.map(|value| self.number(Place::Body(value), sample));
            numbers.iter().all(Option::is_some).then(|| judge(numbers.map(Option::unwrap_or_default)))?
        });
        let first = verdicts.next()??;
        verdicts.all(|other| other.as_ref() == Some(&first)).then_some(first)
    }

    pub fn is_known(&mut self, value: Value) -> bool {
        self.agreed([value], |_| Some(())).is_some()
    }

    fn guess(&mut self, input: &Input, guess: u64) {
        self.guesses.insert(input.clone(), guess);
        self.known = Default::default();
    }

    fn side(&mut self, dim: usize) -> Option<i128> {
        let [from, to] = self.draft.ranges[dim].map(|bound| self.number(Place::Parent(bound), 0));
        Some(to? - from?)
    }

    /// A capture is followed into the parent.
    fn resolve(&self, place: Place) -> (&'a Function, Value, fn(Value) -> Place) {
        let captured = self.body.params()[self.draft.dims.len() - 2..].iter().zip(&self.draft.captures);
        match place {
            Place::Parent(value) => (self.parent, value, Place::Parent),
            Place::Body(value) => match captured.into_iter().find(|&(&param, _)| param == value) {
                Some((_, &capture)) => (self.parent, capture, Place::Parent),
                None => (self.body, value, Place::Body),
            },
        }
    }

    fn as_input(&self, place: Place) -> Option<Input> {
        let (func, value, at) = self.resolve(place);
        match func[value].op {
            Op::Extract(field) => {
                self.as_input(at(func[value].args[0])).map(|(root, path)| (root, [path, vec![field]].concat()))
            }
            Op::Param | Op::Load(_) | Op::Call(_) if at(value) == Place::Parent(value) => Some((value, Vec::new())),
            _ => None,
        }
    }

    fn inputs_of(&self, mut work: Vec<Place>) -> IndexSet<Input> {
        let (mut seen, mut inputs) = (IndexSet::new(), IndexSet::new());
        while let Some(place) = work.pop() {
            let (func, value, at) = self.resolve(place);
            match self.as_input(place) {
                Some(input) => _ = inputs.insert(input),
                None if seen.insert(place) => work.extend(func[value].args.iter().map(|&arg| at(arg))),
                None => {}
            }
        }
        inputs
    }

    fn number(&mut self, place: Place, sample: usize) -> Option<i128> {
        if let Some(&known) = self.known[sample].get(&place) {
            return known;
        }
        let number = self.evaluate(place, sample);
        self.known[sample].insert(place, number);
        number
    }

    fn evaluate(&mut self, place: Place, sample: usize) -> Option<i128> {
        let (func, value, at) = self.resolve(place);
        let data = Some(&func[value]).filter(|data| data.ty.is_integer() || data.ty == Ty::BOOL)?;
        if let Some(input) = self.as_input(place) {
            return self.guesses.get(&input).map(|&guess| eval::to_integer(data.ty, eval::normalize(data.ty, guess)));
        }
        match data.op {
            Op::Const(bits) => Some(eval::to_integer(data.ty, bits)),
            Op::Select => {
                let arm = if self.number(at(data.args[0]), sample)? != 0 { 1 } else { 2 };
                self.number(at(data.args[arm]), sample)
            }
            Op::Param => self.parameter(value, sample),
            _ => {
                let args = data.args.iter().map(|&arg| Some((func[arg].ty, self.number(at(arg), sample)? as u64)));
                let args: Vec<_> = args.collect::<Option<_>>()?;
                eval::evaluate(&data.op, data.ty, &args).map(|bits| eval::to_integer(data.ty, bits))
            }
        }
    }

    /// An axis is at its sample, and a loop in its first iteration. Outer indices stay unknown.
    fn parameter(&mut self, param: Value, sample: usize) -> Option<i128> {
        let (body, dims) = (self.body, self.draft.dims.len());
        if let Some(axis) = body.params().iter().rev().take(2).position(|&axis| axis == param) {
            let odd = (sample >> axis & 1) as i128;
            return Some((self.side(dims - 1 - axis)? * SAMPLES[sample][axis] / 16) * 2 + odd);
        }
        // Blocks are numbered in order, so only a loop's header has an edge from itself or a later one.
        let block = body.block_ids().find(|&block| body[block].params.contains(&param))?;
        let edges = body.block_ids().flat_map(|from| body[from].exit.edges.iter().map(move |edge| (from, edge)));
        let (entries, back): (Vec<_>, Vec<_>) =
            edges.filter(|(_, edge)| edge.to == block).partition(|&(from, _)| from < block);
        let position = body[block].params.iter().position(|&other| other == param)?;
        self.known[sample].insert(Place::Body(param), None);
        self.number(Place::Body(entries.first().filter(|_| !back.is_empty())?.1.args[position]), sample)
    }
}
