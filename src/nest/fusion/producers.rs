//! Does without a cheap loop that only fills temporaries: the next loop computes each element where it would load it.
//!
//! Legality: each point of the producer writes one element of its own, and nothing else. The consumer writes nothing that the
//! producer reads. It reads only elements of the producer's points, or of a *border* of further points that would have elements
//! of their own too. Nothing ever writes those, so they are zero.

use super::Planner;
use super::independence::{Pairs, array_of, require_own_elements, require_unchanged};
use super::points::find_points;
use super::temporaries::{forget, localize};
use super::unit::{Kind, Unit, repeats, with_accesses};
use crate::analysis::{Element, Loops, Memory, MemoryAccess, Mode};
use crate::ir::{Binary, Builder, Builtin, Compare, Effects, ExitKind, Function, MathFn, Module, Op, Value};
use crate::nest::Draft;
use crate::nest::safety::take_checks;
use crate::opt;
use rustc_hash::FxHashMap;

/// In simple instructions for each point, which a GPU runs in the time that the temporary's store and load would take.
/// Neighbouring points share much of it.
const MAX_COST: i128 = 200;
const LOAD_COST: i128 = 4;
const SLOW_COST: i128 = 30;
const MAX_BORDER: u64 = 3;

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
        let param = parameter_for(&unit.draft, array);
        let found = find_points(module, &mut unit.draft, param, (&first.draft, &captured), &producer.element)?;
        let loops = Loops::new(&unit.draft.body);
        for (address, point) in found {
            cost += repeats(&loops, address)? * cost_of(module, &producer.func)?;
            points.insert(address, (producer, point));
        }
    }
    (cost <= MAX_COST).then_some(())?;
    let (mut widened, mut has_border) = (first.draft.clone(), Vec::new());
    for dim in 0..ranges.len() {
        let index_at = |address| points.get(&address).map(|found| found.1[dim]);
        let with_border = |width: u64| {
            let [from, to] = first.draft.ranges[dim];
            let range =
                [planner.b.binary_with(Binary::Sub, from, width), planner.b.binary_with(Binary::Add, to, width)];
            Some((width, range, are_inside(planner, &unit.draft, index_at, range)?))
        };
        let (width, range, holds) = (0..=MAX_BORDER).find_map(with_border)?;
        widened.ranges[dim] = range;
        has_border.push(width > 0);
        unit.require_coverage(planner, holds);
        // Ranges that changed would leave old values in the border.
        unit.coverage.extend(range);
    }
    for &(array, _) in &arrays {
        require_own_elements(planner, &mut unit, [&widened; 2], Pairs::Of(array))?;
    }
    let starts_right = |(&(array, _), (producer, slot)): (&(Value, Value), &(Producer, Value))| {
        planner.can_start_as_zero(&unit, array, (&producer.func, *slot))
    };
    arrays.iter().zip(&producers).all(starts_right).then_some(())?;

    let first_new = unit.draft.body.values.len();
    Builder::rewrite(module, &mut unit.draft.body, |b, address| {
        let (producer, point) = points.get(&address)?;
        let mut is_written = b.bool(true);
        for dim in (0..ranges.len()).filter(|&dim| has_border[dim]) {
            for (op, bound) in [Compare::Ge, Compare::Lt].into_iter().zip(ranges[dim]) {
                let is_inside = b.compare(op, point[dim], bound);
                is_written = b.binary(Binary::And, is_written, is_inside);
            }
        }
        let compute = |b: &mut Builder| Ok(opt::inline(b, &producer.func, &[&point[..], &captured].concat()));
        let element = b.conditional(is_written, compute, |b| Ok(b.zero(producer.func.result)));
        Some(b.spill(element.expect("neither arm can fail")))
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

/// When an index, wherever the consumer comes to its address, lies in a range of the program's. `None` if it never does.
fn are_inside(
    planner: &mut Planner,
    consumer: &Draft,
    index_at: impl Fn(Value) -> Option<Value>,
    range: [Value; 2],
) -> Option<Value> {
    let (mut checked, mut is_complete) = (consumer.clone(), true);
    let range = range.map(|bound| checked.capture(&planner.b, bound));
    Builder::rewrite(planner.b.module, &mut checked.body, |b, address| {
        let index = index_at(address)?;
        for (op, bound) in [Compare::Lt, Compare::Ge].into_iter().zip(range) {
            let is_outside = b.compare(op, index, bound);
            is_complete &= b.check_operand(is_outside, "IndexOutOfRangeException", "").is_ok();
        }
        None
    });
    take_checks(&mut planner.b, &mut checked).filter(|_| is_complete).map(|safety| safety.holds)
}
