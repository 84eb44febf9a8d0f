//! Asks the dependence test about two bodies, and turns its answer into a test in the program.

use super::Planner;
use super::unit::Unit;
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Memory, MemoryAccess, Mode, Relation, accesses};
use crate::ir::{Block, Builder, ExitKind, LoopKind, Value};
use crate::nest::conditions::{require, testable};
use crate::nest::{Draft, Guard, Requirement};
use crate::opt;

const MAX_PAIRS: usize = 4000;

/// Which pairs of accesses are asked about.
#[derive(Clone, Copy)]
pub enum Pairs {
    All,
    /// Those to this array of the program.
    Of(Value),
}

/// Adds to a unit the tests that no point of one loop touches what a different point of the other writes, or the reverse.
/// Both have the first's ranges.
pub fn require_own_elements(planner: &mut Planner, unit: &mut Unit, parts: [&Draft; 2], pairs: Pairs) -> Option<()> {
    let (module, mut both) = (planner.b.module, Draft::empty(parts[0].body.method));
    let captured = parts.map(|part| planner.capture_all(&mut both, part));
    let ranges: Vec<_> =
        parts[0].ranges.iter().map(|range| range.map(|bound| both.capture(&planner.b, bound))).collect();
    let b = &mut Builder::new(module, &mut both.body, Block::ENTRY, planner.b.loc);
    let (indices, first_of_second) = in_plain_loops(b, &ranges, Vec::new(), &|b, indices| {
        opt::inline(b, &parts[0].body, &[indices, &captured[0]].concat());
        let first_of_second = b.func.values.len();
        opt::inline(b, &parts[1].body, &[indices, &captured[1]].concat());
        first_of_second
    });
    b.exit(ExitKind::Return, None, &[]);

    let loops = Loops::new(&both.body);
    let affine = Affine::in_function(&loops);
    let mut all = accesses(module, &affine, both.body.insts());
    if let Pairs::Of(array) = pairs {
        all.retain(|access| array_of(&both, access) == Some(array));
    }
    let (first, second): (Vec<_>, Vec<_>) = all.into_iter().partition(|access| access.inst.index() < first_of_second);
    let dims: Vec<_> = indices.iter().map(|&index| loops.headed_by(index)).collect::<Option<_>>()?;
    // Two points differ first in some dimension, and agree in those before it.
    let conditions = dims.iter().enumerate().map(|(dim, &id)| {
        let relation = Relation::DifferentIterations(id, id);
        independence(planner, &both, &affine, [&first, &second], &dims[..dim], relation)
    });
    let condition = Condition::all(conditions.collect::<Vec<_>>());
    add_test(planner, unit, &both, &loops, condition)
}

/// Adds the tests that nothing that the `earlier` instructions of a body read is written by its others, at any point.
pub fn require_unchanged(planner: &mut Planner, unit: &mut Unit, is_earlier: impl Fn(Value) -> bool) -> Option<()> {
    let draft = unit.draft.clone();
    let loops = Loops::new(&draft.body);
    let affine = Affine::in_function(&loops);
    let whole = |access| MemoryAccess { element: None, ..access };
    let all = accesses(planner.b.module, &affine, draft.body.insts()).into_iter().map(whole);
    let shared = all.filter(|access| !matches!(access.memory, Memory::Local(_)));
    let (earlier, later): (Vec<_>, Vec<_>) = shared.partition(|access| is_earlier(access.inst));
    let condition = independence(planner, &draft, &affine, [&earlier, &later], &[], Relation::All);
    add_test(planner, unit, &draft, &loops, condition)
}

/// Adds the tests that no iteration of the loop with this counter conflicts with the `added` instructions of another.
pub fn require_own_iterations(
    planner: &mut Planner,
    unit: &mut Unit,
    counter: Value,
    is_added: impl Fn(Value) -> bool,
) -> Option<()> {
    let draft = unit.draft.clone();
    let loops = Loops::new(&draft.body);
    let (affine, id) = (Affine::in_function(&loops), loops.headed_by(counter)?);
    let mut all = accesses(planner.b.module, &affine, loops.insts(id).into_iter());
    all.retain(|access| !matches!(access.memory, Memory::Local(_)));
    let added: Vec<_> = all.iter().filter(|access| is_added(access.inst)).cloned().collect();
    let condition = independence(planner, &draft, &affine, [&added, &all], &[], Relation::DifferentIterations(id, id));
    add_test(planner, unit, &draft, &loops, condition)
}

/// Gives the loops' counters, and what `body` gives.
fn in_plain_loops(
    b: &mut Builder,
    ranges: &[[Value; 2]],
    indices: Vec<Value>,
    body: &dyn Fn(&mut Builder, &[Value]) -> usize,
) -> (Vec<Value>, usize) {
    let Some((&[from, to], inner)) = ranges.split_first() else {
        let result = body(b, &indices);
        return (indices, result);
    };
    let one = b.int(1);
    b.counted_loop(LoopKind::Unordered, [from, to, one], |b, index| {
        in_plain_loops(b, inner, [indices, vec![index]].concat(), body)
    })
}

/// The program's array that an access is to.
pub fn array_of(draft: &Draft, access: &MemoryAccess) -> Option<Value> {
    let Memory::Array(array) = access.memory else { return None };
    draft.captured().iter().position(|&param| param == array).map(|at| draft.captures[at])
}

fn independence(
    planner: &Planner,
    draft: &Draft,
    affine: &Affine,
    [first, second]: [&[MemoryAccess]; 2],
    settled: &[LoopId],
    relation: Relation,
) -> Condition {
    if first.len() * second.len() > MAX_PAIRS {
        return Condition::FALSE;
    }
    let (is_settled, is_uniform) = (&|id| settled.contains(&id), &|value| draft.is_uniform(value));
    let dependence = Dependence { module: planner.b.module, affine, is_settled, is_uniform };
    let temporary =
        |access: &MemoryAccess| array_of(draft, access).filter(|&array| planner.temporaries.contains(array));
    let pairs = first.iter().flat_map(|one| second.iter().map(move |other| (one, other)));
    let matters = |&(one, other): &(&MemoryAccess, &MemoryAccess)| {
        (one.mode, other.mode) != (Mode::Read, Mode::Read) && temporary(one) == temporary(other)
    };
    // The test is the same both ways round, and is then made once.
    let in_order =
        |(one, other)| if array_of(draft, one) <= array_of(draft, other) { (one, other) } else { (other, one) };
    Condition::all(pairs.filter(matters).map(in_order).map(|(one, other)| {
        match dependence.independent(one, other, relation) {
            condition if condition != Condition::TRUE && are_far_apart(one, other) => Condition::FALSE,
            condition => condition,
        }
    }))
}

/// As `a[i]` and `a[n - 1 - i]` are. A test that two loops use different parts of one array would seldom pass.
fn are_far_apart(one: &MemoryAccess, other: &MemoryAccess) -> bool {
    let elements = one.element.as_ref().zip(other.element.as_ref()).filter(|_| one.memory == other.memory);
    elements.is_some_and(|(one, other)| one.index.minus(&other.index).as_constant().is_none())
}

fn add_test(planner: &mut Planner, unit: &mut Unit, draft: &Draft, loops: &Loops, condition: Condition) -> Option<()> {
    let condition = Some(testable(condition, loops, draft.captured())).filter(|own| *own != Condition::FALSE)?;
    let holds_if_apart = |part: &Condition| match part {
        Condition::Any(options) => options.iter().any(|option| matches!(option, Condition::Apart(..))),
        part => matches!(part, Condition::Apart(..)),
    };
    unit.is_usual &= condition.parts().iter().all(holds_if_apart);
    let mut tests = Guard::new(&draft.body);
    require(&planner.b, &mut tests, loops, draft.body.params(), &condition, Requirement::Independent);
    unit.tests.push(tests.holds_before(&mut planner.b, draft));
    Some(())
}
