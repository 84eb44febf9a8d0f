//! Shares out the independent loops inside a parallel loop: chooses them, level by level, and guards the result.

use super::conditions::{move_to_launch, move_to_parent, require};
use super::draft::add_function;
use super::legality::{Facts, Group, Obstacle, Verdict, is_root_or_field};
use super::normalize::MAX_BODY_SIZE;
use super::raise::{Width, choose_width, raise};
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, LoopId, Loops, summarize};
use crate::ir::{Binary, Block, Builder, Compare, Effects, ExitKind, Loc, LoopKind, Op, Target, Value, has_cycle};
use crate::opt;
use crate::report::{Report, Test};
use crate::types::Ty;
use indexmap::IndexMap;

/// A loop of a constant length up to this is better unrolled.
const MAX_UNROLLED_TRIPS: i128 = 4;
const MAX_DIMS: usize = 8;

/// Why each loop that was looked at stays as it is.
type Obstacles = IndexMap<Loc, Obstacle>;

/// `launch` is the kernel's guard, if it has one.
pub fn share_inner_loops(b: &mut Builder, draft: &mut Draft, launch: Option<&mut Guard>, report: &mut Report) -> bool {
    if !has_cycle(&draft.body) || draft.body.unchecked_size() > 2 * MAX_BODY_SIZE {
        return false;
    }
    let (original, mut tests, mut obstacles) = (draft.clone(), Guard::new(&draft.body), Obstacles::new());
    let non_rows = launch.as_ref().and_then(|launch| non_rows(b, draft, launch));
    while draft.dims.len() < MAX_DIMS
        && share_level(b, draft, original.body.params(), non_rows.as_deref(), &mut tests, &mut obstacles, report)
            .is_some()
    {}
    obstacles.into_iter().for_each(|(loc, obstacle)| report.stays_in_order(loc, obstacle));
    if draft.dims.len() == original.dims.len() {
        return false;
    }
    launch.into_iter().for_each(|launch| move_to_launch(b, &original, &mut tests, launch));
    move_to_parent(b, draft, &original, &mut tests);
    if !tests.required.is_empty() {
        let test = Test { module: b.module, func: &tests.func };
        let needs = |&(condition, _): &(Value, _)| test.needs(condition, false, "a test in the iteration passes");
        report.needs(b.loc, tests.required.iter().flat_map(needs).collect());
        add_fallback(b, draft, original, &tests);
    }
    true
}

/// The captured arrays that are no row of a jagged array. `None` if the kernel could link rows anew, or the runtime does not
/// say whether they are shared.
pub(super) fn non_rows(b: &Builder, draft: &Draft, launch: &Guard) -> Option<Vec<Value>> {
    let keeps_rows = summarize(b.module, &draft.body).keeps_references();
    let is_no_row = |&(_, &capture): &(&Value, &Value)| {
        is_root_or_field(b.func, capture, b.func.params()) && !launch.first_rows.values().any(|&row| row == capture)
    };
    let captured = draft.captured().iter().zip(&draft.captures).filter(is_no_row).map(|(&param, _)| param);
    let allocates = b.func.has(|op| b.module.effects(op).any(Effects::ALLOCATES));
    (keeps_rows && launch.knows_rows && !allocates && b.module.options.host.inspects_arguments)
        .then(|| captured.collect())
}

/// Adds one dimension.
fn share_level(
    b: &mut Builder,
    draft: &mut Draft,
    params: &[Value],
    non_rows: Option<&[Value]>,
    tests: &mut Guard,
    obstacles: &mut Obstacles,
    report: &mut Report,
) -> Option<()> {
    let mut source = draft.clone();
    opt::add_preheaders(&mut source.body);
    let hoisted = opt::hoist_from_headers(&mut source.body, |loops, id| Some(loops.parent(id).is_none()));
    let loops = Loops::new(&source.body);
    let facts = Facts {
        module: b.module,
        draft: &source,
        loops: &loops,
        affine: &Affine::in_function(&loops),
        params,
        hoisted: &hoisted,
        non_rows,
    };
    let (group, verdict) = choose(&facts, obstacles)?;
    let width = choose_width(&facts, &group, params);
    // The CPU has few threads, so only what the author asked for is worth it, and only if it costs nothing.
    if b.module.options.target == Target::Cpu && !(width == Width::Full && group.is_unordered(&loops)) {
        return None;
    }
    require(b, tests, &loops, params, &verdict.independent, Requirement::Independent);
    verdict
        .faults
        .conditions
        .iter()
        .for_each(|condition| require(b, tests, &loops, params, condition, Requirement::NoFault));
    *draft = raise(b, &facts, &group, &verdict, width);
    report.shares(b.module, b.loc, &loops, &group.loops, width == Width::Full);
    Some(())
}

/// The outermost independent loops, or those inside them if these get in each other's way.
fn choose(facts: &Facts, obstacles: &mut Obstacles) -> Option<(Group, Verdict)> {
    let mut members = candidates(facts, None, obstacles);
    while !members.is_empty() {
        let group = Group::new(facts.loops, members);
        match facts.check(&group) {
            Ok(verdict) => return Some((group, verdict)),
            Err(obstacle) => obstacles.extend(group.loops.iter().map(|&id| (facts.loops.loc(id), obstacle.clone()))),
        }
        members = group.loops.iter().flat_map(|&id| candidates(facts, Some(id), obstacles)).collect();
    }
    None
}

fn candidates(facts: &Facts, parent: Option<LoopId>, obstacles: &mut Obstacles) -> Vec<LoopId> {
    let (loops, mut found) = (facts.loops, Vec::new());
    for id in loops.children(parent) {
        let is_short = loops
            .counter(id)
            .and_then(|counter| counter.trips(loops.func))
            .is_some_and(|trips| trips <= MAX_UNROLLED_TRIPS);
        let outcome = (loops.kind(id) != LoopKind::Share && !is_short).then(|| facts.check_alone(id));
        match outcome {
            Some(Ok(())) => found.push(id),
            _ => found.extend(candidates(facts, Some(id), obstacles)),
        }
        obstacles.extend(outcome.and_then(Result::err).map(|obstacle| (loops.loc(id), obstacle)));
    }
    found
}

/// Where a test fails, the first of the threads that share an iteration of the original runs all of it.
fn add_fallback(parent: &mut Builder, draft: &mut Draft, mut original: Draft, tests: &Guard) {
    let (module, args) = (parent.module, original.body.params().to_vec());
    let added = draft.indices()[original.dims.len()..].to_vec();
    // There must be a first thread even where the inner loops seem to have no iteration.
    let mut limits = Vec::new();
    for (dim, &index) in (original.dims.len()..).zip(&added) {
        let count = draft.ranges[dim][1];
        draft.ranges[dim][1] = parent.binary_with(Binary::Max, count, 1);
        limits.extend((draft.ranges[dim][1] != count).then(|| (index, draft.capture(parent, count))));
    }
    // Additions can be gathered only where they can be seen.
    let is_inline = !draft.reductions.is_empty();
    original.body.role = crate::ir::Role::Fallback;
    Builder::insert(module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| {
        let holds = tests.holds(b, &args);
        b.named("can_share", holds);
        let (fast, slow) = (b.func.add_block(), b.func.add_block());
        b.exit(ExitKind::Branch, Some(holds), &[fast, slow]);
        b.block = slow;
        let is_first = added.iter().fold(b.bool(true), |all, &index| {
            let is_zero = b.compare_with(Compare::Eq, index, 0);
            b.binary(Binary::And, all, is_zero)
        });
        b.when(is_first, |b| match is_inline {
            true => _ = opt::inline(b, &original.body, &args),
            false => _ = b.ins(Op::Call(add_function(module, original.body)), &args, Ty::VOID),
        });
        let end = b.func.add_block();
        b.jump(end, &[]);
        b.block = end;
        b.exit(ExitKind::Return, None, &[]);
        b.block = fast;
        for (index, count) in limits {
            let (is_inside, inside) = (b.compare(Compare::Lt, index, count), b.func.add_block());
            b.exit(ExitKind::Branch, Some(is_inside), &[inside, end]);
            b.block = inside;
        }
    });
    opt::merge_entry_values(&mut draft.body);
}
