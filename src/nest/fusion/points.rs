//! Finds the point of a producer that writes the element that a consumer reads, by solving their subscripts.

use super::temporaries::addresses_in;
use crate::analysis::{Affine, Atom, Element, Loops, Poly, dependents, is_speculatable};
use crate::ir::{Block, Builder, Module, Op, Value};
use crate::nest::Draft;
use crate::opt::Recomputer;
use rustc_hash::FxHashMap;

/// For each address in an array that a consumer loads from, computes just before it the producer's point that wrote there.
pub fn find_points(
    module: &Module,
    consumer: &mut Draft,
    array: Value,
    (producer, captured): (&Draft, &[Value]),
    element: &Element,
) -> Option<Vec<(Value, Vec<Value>)>> {
    // Each subscript of the producer is `base + slope * index + ...`, whose parts the consumer works out too.
    let subscripts =
        if element.subscripts.is_empty() { std::slice::from_ref(&element.index) } else { &element.subscripts };
    let mut to_consumer = Recomputer::new(&producer.body, producer.captured(), captured);
    let loc = consumer.body[Block::ENTRY].exit.loc;
    let forms: Vec<_> = Builder::insert(module, &mut consumer.body, Block::ENTRY, 0, loc, |b| {
        let form = |subscript| {
            let (base, slopes) = linear_form(producer, subscript)?;
            let slopes: Vec<_> = slopes.into_iter().map(|(dim, slope)| (dim, to_consumer.poly(b, &slope))).collect();
            Some((to_consumer.poly(b, &base), slopes))
        };
        subscripts.iter().map(form).collect::<Option<_>>()
    })?;
    let source = consumer.body.clone();
    let (loops, addresses) = (Loops::new(&source), addresses_in(module, &source, array)?);
    let affine = Affine::in_function(&loops);
    let loads: Vec<_> = source.insts().filter(|&inst| matches!(source[inst].op, Op::Load(_))).collect();
    let is_loaded = dependents(&source, &loads);
    let point_of = |address: Value| {
        let position = Some(source[address].args[1]).filter(|position| !is_loaded[position.index()])?;
        let own: Vec<_> = match source[position].op {
            Op::Subscripts => source[position].args.iter().copied().step_by(2).collect(),
            _ => vec![position],
        };
        (own.len() == forms.len()).then_some(())?;
        let mut point = vec![None; producer.dims.len()];
        for (&subscript, (base, slopes)) in own.iter().zip(&forms) {
            let mut rest = in_counters(&affine, affine.of(subscript).minus(&affine.of(*base)))?;
            for &(dim, slope) in slopes {
                let slope = affine.of(slope);
                let index = whole_times(&rest, &slope);
                rest = rest.minus(&index.times(&slope));
                point[dim].replace(index).is_none().then_some(())?;
            }
            rest.is_zero().then_some(())?;
        }
        point.into_iter().collect::<Option<Vec<_>>>()
    };
    let points: FxHashMap<_, _> =
        addresses.iter().map(|&address| Some((address, point_of(address)?))).collect::<Option<_>>()?;
    let mut found = Vec::new();
    Builder::rewrite(module, &mut consumer.body, |b, address| {
        let mut recomputer = Recomputer::in_place(&source, |value| !is_speculatable(&source, value));
        found.push((address, points.get(&address)?.iter().map(|index| recomputer.poly(b, index)).collect()));
        None
    });
    Some(found)
}

/// As a uniform base, and a uniform slope for each dimension that it has, the steepest first.
fn linear_form(draft: &Draft, subscript: &Poly) -> Option<(Poly, Vec<(usize, Poly)>)> {
    let (mut base, mut slopes) = (subscript.clone(), Vec::new());
    for (dim, &index) in draft.indices().iter().enumerate() {
        let (slope, rest) = base.split(Atom::Value(index))?;
        slopes.extend((!slope.is_zero()).then_some((dim, slope)));
        base = rest;
    }
    slopes.sort_by_key(|(_, slope)| {
        std::cmp::Reverse(slope.terms().map(|(product, factor)| (product.len(), factor.unsigned_abs())).max())
    });
    let is_uniform = |atom| matches!(atom, Atom::Value(value) if draft.is_uniform(value));
    let is_linear = slopes.iter().flat_map(|(_, slope)| slope.atoms()).chain(base.atoms()).all(is_uniform);
    is_linear.then_some((base, slopes))
}

/// The same number, with each loop's counter in the place of its iteration number.
fn in_counters(affine: &Affine, poly: Poly) -> Option<Poly> {
    let loops = affine.loops;
    loops.ids().rev().try_fold(poly, |poly, id| {
        let (slope, rest) = poly.split(Atom::Iteration(id))?;
        if slope.is_zero() {
            return Some(poly);
        }
        let counter = loops.counter(id).filter(|counter| counter.step(loops.func) == Some(1))?;
        let steps = Poly::atom(Atom::Value(counter.induction.param)).minus(&affine.of(counter.induction.start?));
        Some(rest.plus(&slope.times(&steps)))
    })
}

/// About how often a stride goes into an offset. Any answer is right, since the caller works with what is left.
fn whole_times(offset: &Poly, stride: &Poly) -> Poly {
    offset.terms().fold(Poly::default(), |sum, (product, factor)| {
        let term = product.iter().fold(Poly::constant(factor), |term, &atom| term.times(&Poly::atom(atom)));
        let rounded = term
            .as_constant()
            .zip(stride.as_constant())
            .map(|(term, stride)| Poly::constant((f64::from(term) / f64::from(stride)).round() as i32));
        sum.plus(&rounded.or_else(|| term.divided_by(stride)).unwrap_or_default())
    })
}
