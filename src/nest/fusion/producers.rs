//! Does without a cheap loop that only fills temporaries: the next loop computes each element where it would load it.
//!
//! Legality: each point of the producer writes one element of its own, and nothing else. The consumer reads only elements
//! of points in the producer's ranges, and writes nothing that the producer reads.

use super::Planner;
use super::independence::{Pairs, array_of, require_own_elements, require_unchanged};
use super::temporaries::{addresses_in, forget, localize};
use super::unit::{Kind, Unit, repeats, with_accesses};
use crate::analysis::{Affine, Atom, Element, Loops, Memory, MemoryAccess, Mode, Poly, dependents, is_speculatable};
use crate::ir::{Binary, Block, Builder, Builtin, Compare, Effects, ExitKind, Function, MathFn, Module, Op, Value};
use crate::nest::Draft;
use crate::nest::safety::take_checks;
use crate::opt::{self, Recomputer};
use rustc_hash::FxHashMap;

/// In simple instructions for each point, which a GPU runs in the time that the temporary's store and load would take.
/// Neighbouring points share much of it.
const MAX_COST: i128 = 200;
const LOAD_COST: i128 = 4;
const SLOW_COST: i128 = 30;

/// What stands for the elements of one temporary.
struct Producer {
    /// Takes a point and the producer's captures, and gives that point's element.
    func: Function,
    element: Element,
}

pub fn recompute(planner: &mut Planner, first: &Unit, second: &Unit) -> Option<Unit> {
    ([first.kind, second.kind] == [Kind::Map; 2]).then_some(())?;
    let (module, mut unit) = (planner.b.module, Unit::merged(planner, first, second, second.draft.clone())?);
    let arrays = only_outputs(planner, &unit, &first.draft)?;
    let captured = planner.capture_all(&mut unit.draft, &first.draft);
    let ranges = first.draft.ranges.iter().map(|range| range.map(|bound| unit.draft.capture(&planner.b, bound)));
    let (ranges, mut points, mut cost) = (ranges.collect::<Vec<_>>(), FxHashMap::default(), 0);
    let producers = producers(module, &first.draft, &arrays)?;
    for (&(array, _), (producer, _)) in arrays.iter().zip(&producers) {
        require_own_elements(planner, &mut unit, [&first.draft; 2], Pairs::Of(array))?;
        let param = parameter_for(&unit.draft, array);
        let found = find_points(module, &mut unit.draft, param, (&first.draft, &captured), &producer.element)?;
        let loops = Loops::new(&unit.draft.body);
        for (address, point) in found {
            cost += repeats(&loops, address)? * cost_of(module, &producer.func)?;
            points.insert(address, (producer, point));
        }
    }
    (cost <= MAX_COST).then_some(())?;
    let is_covered =
        are_inside(planner, &unit.draft, |address| points.get(&address).map(|found| &found.1[..]), &ranges)?;
    unit.require_coverage(planner, is_covered);
    let starts_right = |(&(array, _), (producer, slot)): (&(Value, Value), &(Producer, Value))| {
        planner.can_start_as_zero(&unit, array, (&producer.func, *slot))
    };
    arrays.iter().zip(&producers).all(starts_right).then_some(())?;

    let first_new = unit.draft.body.values.len();
    Builder::rewrite(module, &mut unit.draft.body, |b, address| {
        let (producer, point) = points.get(&address)?;
        let element = opt::inline(b, &producer.func, &[&point[..], &captured].concat());
        Some(b.spill(element))
    });
    require_unchanged(planner, &mut unit, |inst| inst.index() >= first_new)?;
    for (array, _) in arrays {
        if unit.draft.captures.contains(&array) {
            let param = parameter_for(&unit.draft, array);
            forget(planner, &mut unit.draft, array, param)?;
        }
        unit.left_out.push((array, true));
    }
    opt::forward_stores(module, &mut unit.draft.body);
    Some(unit)
}

fn parameter_for(draft: &Draft, array: Value) -> Value {
    draft.captured()[draft.captures.iter().position(|&own| own == array).expect("it is captured")]
}

/// The arrays that a producer writes, with its parameters for them, if all are temporaries that only the unit's own body
/// reads besides, and that it does not write.
fn only_outputs(planner: &Planner, unit: &Unit, producer: &Draft) -> Option<Vec<(Value, Value)>> {
    let written_by = |draft: &Draft| {
        let is_shared_write =
            |access: &&MemoryAccess| access.mode != Mode::Read && !matches!(access.memory, Memory::Local(_));
        with_accesses(planner.b.module, &draft.body, |_, all| {
            all.iter().filter(is_shared_write).map(|access| array_of(draft, access)).collect::<Vec<_>>()
        })
    };
    let (written, written_later) = (written_by(producer), written_by(&unit.draft));
    let mut arrays = planner.private_to(unit.members.clone(), producer);
    arrays.retain(|&(array, _)| written.contains(&Some(array)) && !written_later.contains(&Some(array)));
    let is_listed = |array: &Option<Value>| arrays.iter().any(|&(own, _)| Some(own) == *array);
    (!arrays.is_empty() && written.iter().all(is_listed)).then_some(arrays)
}

/// One for each array, with the slot that stands for its element.
fn producers(module: &Module, draft: &Draft, arrays: &[(Value, Value)]) -> Option<Vec<(Producer, Value)>> {
    let mut local = draft.clone();
    let slots: Vec<_> =
        arrays.iter().map(|&(_, param)| localize(module, &mut local, Kind::Map, param)).collect::<Option<_>>()?;
    let end = opt::unify_returns(&mut local.body)?;
    let returning = |(slot, element): (Value, Element)| {
        let mut func = local.body.clone();
        let loc = func[end].exit.loc;
        let b = &mut Builder::new(module, &mut func, end, loc);
        let value = b.load(slot);
        b.exit(ExitKind::Return, Some(value), &[]);
        func.result = func[value].ty;
        (Producer { func, element }, slot)
    };
    Some(slots.into_iter().map(returning).collect())
}

fn cost_of(module: &Module, producer: &Function) -> Option<i128> {
    let mut func = producer.clone();
    opt::clean_up(module, &mut func);
    let loops = Loops::new(&func);
    let own = |inst: Value| match &func[inst].op {
        Op::Extract(_) | Op::Convert | Op::Index | Op::FieldAddress(_) | Op::Aggregate | Op::Subscripts => 0,
        Op::Load(_) => LOAD_COST,
        Op::Binary(Binary::Div | Binary::Rem) => SLOW_COST,
        op if matches!(op.builtin(), Some(Builtin::Min | Builtin::Max | Builtin::Math(MathFn::Abs | MathFn::Fma))) => 1,
        Op::Native(_) => SLOW_COST,
        &Op::Call(callee) if module.effects_of(callee) == Effects::NONE => cost_of(module, &module.function(callee))
            .filter(|_| !module.summary(callee).is_none_or(|it| it.loops))
            .unwrap_or(MAX_COST),
        Op::Call(_) => MAX_COST,
        _ => 1,
    };
    func.insts().map(|inst| Some(repeats(&loops, inst)?.min(MAX_COST) * own(inst))).sum()
}

/// For each address in an array that a consumer loads from, computes just before it the producer's point that wrote there.
fn find_points(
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

/// When each point, wherever the consumer comes to its address, lies in the producer's ranges.
fn are_inside<'p>(
    planner: &mut Planner,
    consumer: &Draft,
    point_at: impl Fn(Value) -> Option<&'p [Value]>,
    ranges: &[[Value; 2]],
) -> Option<Value> {
    let (mut checked, mut is_complete) = (consumer.clone(), true);
    Builder::rewrite(planner.b.module, &mut checked.body, |b, address| {
        for (&index, &[from, to]) in point_at(address)?.iter().zip(ranges) {
            for (op, bound) in [(Compare::Lt, from), (Compare::Ge, to)] {
                let is_outside = b.compare(op, index, bound);
                is_complete &= b.check_operand(is_outside, "IndexOutOfRangeException", "").is_ok();
            }
        }
        None
    });
    take_checks(&mut planner.b, &mut checked).filter(|_| is_complete).map(|safety| safety.holds)
}
