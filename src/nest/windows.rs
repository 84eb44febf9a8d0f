//! Makes a sliding window's size a constant, so that its loops unroll and neighbouring points can share their loads.
//!
//! Legality: the guard tests that the numbers have the values that they were given.

use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Atom, LoopId, Loops, Poly, accesses, dependents, is_computable, is_known_at_launch};
use crate::ir::{Binary, Block, Builder, Compare, Function, Op, Value};
use crate::opt::Recomputer;
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// The lengths of the windows that people use most.
pub const WINDOW_SIZES: [i128; 8] = [3, 5, 7, 9, 11, 13, 15, 17];
/// Larger squares would not repay nvcc's time.
const MAX_TAPS: i128 = 81;

/// Fixes the numbers that decide the sides of a window to make each `trips`.
pub fn fix_window(b: &mut Builder, draft: &mut Draft, trips: i128, launch: &mut Guard) -> Option<()> {
    let mut fixed = on_arguments(b, draft);
    let source = fixed.clone();
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let sliding = loops.ids().rev().filter(|&id| slides(b, &source, &affine, id));
    let sides: Vec<_> = sliding.filter_map(|id| Some((id, deciding_number(&source, &affine, id)?))).collect();
    let depth =
        |&(id, _): &(LoopId, Value)| sides.iter().filter(|side| loops[side.0].contains(loops[id].header)).count();
    let depth = sides.iter().map(depth).max()?.min(4) as u32;
    (trips.pow(depth) <= MAX_TAPS).then_some(())?;
    let mut chosen = IndexMap::new();
    for (id, number) in sides {
        if chosen.contains_key(&number) {
            continue;
        }
        let gives_trips = |value: i128| {
            let body = with_constant(b, &fixed.body, &affine, number, value);
            let its_loops = Loops::new(&body);
            let same = its_loops.ids().find(|&other| its_loops[other].header == loops[id].header)?;
            let length = length(&source, &Affine::in_function(&its_loops), same)?.as_constant()?;
            (i128::from(length) == trips).then(|| (value, body.clone()))
        };
        // It is a length, a radius or a last index.
        let (value, body) = [trips, trips / 2, trips - 1].into_iter().find_map(gives_trips)?;
        chosen.insert(number, value);
        fixed.body = body;
    }
    let mut to_parent = source.to_parent();
    let chosen: Vec<_> = chosen.into_iter().map(|(number, value)| (to_parent.value(b, number), value)).collect();
    if !chosen.iter().all(|&(number, _)| is_known_at_launch(b.func, number)) {
        return None;
    }
    chosen
        .into_iter()
        .for_each(|(number, value)| require_value(b, launch, Requirement::WindowSize(trips), number, value));
    *draft = fixed;
    Some(())
}

pub(super) fn require_value(b: &Builder, launch: &mut Guard, reason: Requirement, number: Value, value: i128) {
    launch.require(b.module, reason, (b.func, b.func.params()), |host, recomputer| {
        let actual = recomputer.value(host, number);
        host.compare_with(Compare::Eq, actual, value as u64)
    });
}

/// The same loop, whose body works out for itself the `int`s that follow from the kernel's arguments. A radius and the
/// size that was made of it then become constants together.
pub(super) fn on_arguments(b: &Builder, draft: &Draft) -> Draft {
    let (parent, mut result) = (&*b.func, draft.clone());
    let is_derived = |&(_, capture): &(Value, Value)| {
        parent[capture].ty == Ty::I32 && parent[capture].op != Op::Param && is_known_at_launch(parent, capture)
    };
    let derived: Vec<_> =
        draft.captured().iter().copied().zip(draft.captures.iter().copied()).filter(is_derived).collect();
    let mut recomputer = Recomputer::new(parent, &[], &[]);
    for &param in parent.params() {
        let known =
            draft.captures.iter().position(|&capture| capture == param).map(|position| draft.captured()[position]);
        let is_needed = derived.iter().any(|&(_, capture)| {
            !is_computable(parent, capture, |value| value != param && parent.params().contains(&value))
        });
        if let Some(stand_in) = known.or_else(|| is_needed.then(|| result.capture(b, param))) {
            recomputer.bind(param, stand_in);
        }
    }
    Builder::insert(b.module, &mut result.body, Block::ENTRY, 0, b.loc, |b| {
        for (param, capture) in derived {
            let value = recomputer.value(b, capture);
            b.func.replace(param, value);
        }
    });
    result.body.apply_replacements();
    result
}

/// Folding in place keeps the numbers of blocks and values.
pub(super) fn with_constant(b: &Builder, body: &Function, affine: &Affine, number: Value, value: i128) -> Function {
    let mut fixed = body.clone();
    let constant = fixed.constant(Op::Const(value as u64), Ty::I32);
    if body[number].op == Op::Param {
        fixed.replace(number, constant);
    }
    Builder::rewrite(b.module, &mut fixed, |b, inst| {
        let data = b.func[inst].clone();
        if affine.canonical(inst) == number { Some(constant) } else { b.fold(&data.op, &data.args, data.ty) }
    });
    fixed
}

/// How often a loop that counts by one runs, away from the borders that its bounds may be clamped to.
fn length(draft: &Draft, affine: &Affine, id: LoopId) -> Option<Poly> {
    let (func, counter) = (affine.loops.func, affine.loops.counter(id)?);
    let moves = dependents(func, draft.indices());
    let unclamped = |value: Value| match (&func[value].op, &func[value].args[..]) {
        (Op::Binary(Binary::Min | Binary::Max), &[one, other]) if moves[one.index()] != moves[other.index()] => {
            affine.of(if moves[one.index()] { one } else { other })
        }
        _ => affine.of(value),
    };
    let step = counter.step(func).filter(|step| step.abs() == 1)?;
    let distance =
        unclamped(counter.bound).minus(&unclamped(counter.induction.start?)).minus(&affine.of_sum(&counter.offset));
    Some(distance.times(&Poly::constant(step as i32)).plus(&Poly::constant(counter.includes_bound().into())))
}

/// The only capture, or length of a captured array, that a loop's length depends on.
fn deciding_number(draft: &Draft, affine: &Affine, id: LoopId) -> Option<Value> {
    let as_uniform = |atom| if let Atom::Value(value) = atom { draft.is_uniform(value).then_some(value) } else { None };
    let mut work: Vec<_> = length(draft, affine, id)?.atoms().map(as_uniform).collect::<Option<_>>()?;
    let (mut seen, mut found) = (IndexSet::new(), IndexSet::new());
    while let Some(value) = work.pop() {
        match draft.body[value].op {
            Op::Param | Op::Extract(_) => _ = found.insert(affine.canonical(value)),
            _ if seen.insert(value) => work.extend(&draft.body[value].args),
            _ => {}
        }
    }
    found.first().copied().filter(|&only| found.len() == 1 && draft.body[only].ty == Ty::I32)
}

/// Whether the loop moves through an array as an index of the parallel loop does, as `fx` and `x` do in `x + fx`.
fn slides(b: &Builder, draft: &Draft, affine: &Affine, id: LoopId) -> bool {
    let start = affine.loops.counter(id).and_then(|counter| counter.induction.start);
    let starts_at_point = start.is_some_and(|start| dependents(&draft.body, draft.indices())[start.index()]);
    let all = accesses(b.module, affine, affine.loops.insts(id).into_iter());
    starts_at_point && !all.is_empty()
        || all
            .iter()
            .filter_map(|access| access.element.as_ref())
            .any(|element| moves_with_index(draft, affine, id, &element.index, 0))
}

fn moves_with_index(draft: &Draft, affine: &Affine, id: LoopId, index: &Poly, depth: u32) -> bool {
    let slope = |atom| index.split(atom).map(|(slope, _)| slope).filter(|slope| !slope.is_zero());
    let is_alike = |&other: &Value| {
        slope(Atom::Value(other)).zip(slope(Atom::Iteration(id))).is_some_and(|(a, b)| a == b || a.plus(&b).is_zero())
    };
    // A clamp or a remainder stands between the sum and the index.
    let is_inside = |atom| match atom {
        Atom::Value(value) if matches!(draft.body[value].op, Op::Binary(_) | Op::Select) && depth < 4 => draft.body
            [value]
            .args
            .iter()
            .any(|&operand| moves_with_index(draft, affine, id, &affine.of(operand), depth + 1)),
        _ => false,
    };
    draft.indices().iter().any(is_alike) || index.atoms().any(is_inside)
}
