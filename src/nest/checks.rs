//! Makes the checks of a parallel loop, or of a kernel with thread indices, once, before it starts: on the host, or else in the kernel's set-up.
//!
//! Legality: a check is left out only if a test shows that it cannot fail.
//!
//! An *exact* test is of an index, or the condition of a `throw`, that every iteration comes to. It fails only for a launch
//! that would throw, which can run as the author wrote it. A *bet* bounds the other indices by intervals. It can fail where
//! nothing is wrong, so another fast form must stand behind it.

use super::clamps::assume_whole_windows;
use super::conditions::{move_all_to_launch, move_to_parent, require};
use super::faults::never_fails;
use super::intervals::Intervals;
use super::legality::Facts;
use super::ranges::always_passes;
use super::rows::assume_even_rows;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, Loops, is_known_at_launch};
use crate::ir::{Block, Builder, Cause, ExitKind, Function, Loc, Module, Op, Value};
use crate::report::{Remark, Report};

/// More would make the guard slower than the checks.
const MAX_CHECKS: usize = 200;

/// What became of a loop's checks.
#[derive(Clone, Copy, Default)]
pub struct Moved {
    pub any: bool,
    pub bets_at_launch: bool,
    /// The loop's fallback then runs for launches that are fine.
    pub bets_in_kernel: bool,
}

pub fn check_at_launch(
    b: &mut Builder,
    draft: &mut Draft,
    launch: &mut Guard,
    may_bet: bool,
    report: &mut Report,
) -> Moved {
    let has_windows = may_bet && assume_whole_windows(b, draft, launch);
    let total = checks_in(&draft.body).count();
    // Every thread repeats a test in the kernel, which pays only where it lets a schedule apply.
    let tests_in_kernel = b.module.options.checked && draft.may_gain_dimensions(b.module);
    let mut moved =
        Moved { bets_at_launch: may_bet && tests_in_kernel && assume_even_rows(b, draft, launch), ..Moved::default() };
    let mut source = draft.clone();
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let indices: Vec<_> = source.indices().iter().copied().zip(ranges.iter().copied()).collect();
    let (module, loops, params) = (b.module, Loops::new(&source.body), source.body.params());
    let affine = Affine::in_function(&loops);
    let facts = Facts {
        module,
        draft: &source,
        loops: &loops,
        affine: &affine,
        params: source.captured(),
        hoisted: &[],
        non_rows: None,
    };
    let (mut at_launch, mut in_kernel, mut kernel_tests) = (Vec::new(), Vec::new(), Guard::new(&source.body));
    for check in movable_checks(&source.body) {
        let exact = exact_test(&facts, &ranges, check);
        let is_bet = exact == Condition::FALSE;
        let add_test = |b: &Builder, tests: &mut Guard| {
            if !is_bet {
                require(b, tests, &loops, params, &exact, Requirement::NoFault);
                return true;
            }
            let (builder, is_uniform) =
                (Builder::new(module, &mut tests.func, Block::ENTRY, Loc::NONE), |value| source.is_uniform(value));
            let holds =
                may_bet.then(|| Intervals::new(builder, &affine, &is_uniform, &indices).passes(check)).flatten();
            tests.required.extend(holds.map(|holds| (holds, Requirement::NoFault)));
            holds.is_some()
        };
        let mut tests = Guard::new(&source.body);
        if !add_test(b, &mut tests) {
            continue;
        }
        let may_lose = is_bet && tests.required.iter().any(|&(holds, _)| tests.func.bits(holds).is_none());
        if move_all_to_launch(b, &source, tests, launch) {
            at_launch.push(check);
            moved.bets_at_launch |= may_lose;
        } else if tests_in_kernel && add_test(b, &mut kernel_tests) {
            in_kernel.push(check);
            moved.bets_in_kernel |= may_lose;
        }
    }
    remove(&mut draft.body, &at_launch);
    if !in_kernel.is_empty() {
        let mut original = source.clone();
        remove(&mut original.body, &at_launch);
        move_to_parent(b, draft, &original, &mut kernel_tests);
        assert!(kernel_tests.required.is_empty(), "the tests speak only of captures");
        remove(&mut draft.body, &in_kernel);
    }
    let count = total - checks_in(&draft.body).count();
    (moved.any, moved.bets_at_launch) = (count > 0 || has_windows, moved.bets_at_launch || has_windows);
    if count > 0 {
        report.remarks(b.loc, Remark::ChecksAtLaunch { moved: count, total });
    }
    moved
}

fn checks_in(func: &Function) -> impl Iterator<Item = Value> {
    func.insts().filter(|&inst| matches!(func[inst].op, Op::Fault(_)))
}

/// One that always fails is the end of its block.
pub(super) fn movable_checks(func: &Function) -> impl Iterator<Item = Value> {
    checks_in(func).filter(|&check| func.bits(func[check].args[0]).is_none()).take(MAX_CHECKS)
}

fn remove(func: &mut Function, checks: &[Value]) {
    func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !checks.contains(inst)));
}

pub(super) fn exact_test(facts: &Facts, ranges: &[[Value; 2]], check: Value) -> Condition {
    let Op::Fault(fault) = &facts.loops.func[check].op else { return Condition::FALSE };
    facts.testable(match always_runs(facts.loops, check) {
        true => Condition::any([never_fails(facts, check), always_passes(facts, ranges, check)]),
        false if fault.cause == Cause::Thrown => Condition::FALSE,
        false => never_fails(facts, check),
    })
}

/// Whether an instruction runs in every iteration of the parallel loop, and of each loop around it.
fn always_runs(loops: &Loops, inst: Value) -> bool {
    let func = loops.func;
    let mut ends = func.block_ids().filter(|&end| func[end].exit.kind == ExitKind::Return);
    loops.unconditional_from(inst, None).is_some_and(|block| ends.all(|end| loops.graph.dominates(block, end)))
}

/// Moves to the guard the checks of its arguments with which a kernel starts.
pub fn check_set_up_at_launch(module: &Module, kernel: &mut Function, launch: &mut Guard) {
    let is_known = |&check: &Value| {
        kernel[Block::ENTRY].insts.contains(&check) && is_known_at_launch(kernel, kernel[check].args[0])
    };
    let checks: Vec<_> = movable_checks(kernel).filter(is_known).collect();
    for &check in &checks {
        launch.require(module, Requirement::NoFault, (kernel, kernel.params()), |b, recomputer| {
            let fails = recomputer.value(b, kernel[check].args[0]);
            b.not(fails)
        });
    }
    remove(kernel, &checks);
}

/// Bets on the checks of a kernel that reads thread indices, unless none in a loop would go.
pub fn check_threads_at_launch(module: &Module, kernel: &mut Function, launch: &mut Guard) -> bool {
    let (loops, mut guard) = (Loops::new(kernel), launch.clone());
    let (affine, is_uniform) = (Affine::in_function(&loops), |value| is_known_at_launch(kernel, value));
    let builder = Builder::new(module, &mut guard.func, Block::ENTRY, Loc::NONE);
    let mut intervals = Intervals::new(builder, &affine, &is_uniform, &[]);
    let (checks, tests): (Vec<_>, Vec<_>) =
        movable_checks(kernel).filter_map(|check| Some((check, intervals.passes(check)?))).unzip();
    drop(intervals);
    if !checks.iter().any(|&check| loops.around(check).next().is_some()) {
        return false;
    }
    guard.required.extend(tests.into_iter().map(|holds| (holds, Requirement::NoFault)));
    *launch = Guard { needs_geometry: true, ..guard };
    remove(kernel, &checks);
    true
}
