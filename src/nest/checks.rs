//! Makes a parallel loop's checks once, on the host, before the launch.
//!
//! Legality: a check is left out only if the guard shows that it cannot fail. An index, or the condition of a
//! `throw`, is tested only where every iteration comes to it. The guard then fails only for a launch that would throw.

use super::conditions::{move_all_to_launch, require};
use super::faults::never_fails;
use super::legality::Facts;
use super::ranges::always_passes;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, Loops};
use crate::ir::{Builder, Cause, ExitKind, Op, Value};
use crate::report::{Remark, Report};

/// More would make the guard slower than the checks.
const MAX_CHECKS: usize = 200;

pub fn check_at_launch(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> bool {
    let checks: Vec<_> =
        draft.body.insts().filter(|&inst| matches!(draft.body[inst].op, Op::Fault(_))).take(MAX_CHECKS).collect();
    if checks.is_empty() {
        return false;
    }
    let mut source = draft.clone();
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let (loops, params) = (Loops::new(&source.body), source.body.params());
    let affine = Affine::in_function(&loops);
    let facts = Facts {
        module: b.module,
        draft: &source,
        loops: &loops,
        affine: &affine,
        params: source.captured(),
        hoisted: &[],
        non_rows: None,
    };
    let mut is_needless = |check: Value| {
        let is_thrown = matches!(&source.body[check].op, Op::Fault(fault) if fault.cause == Cause::Thrown);
        let condition = facts.testable(match always_runs(&loops, check) {
            true => Condition::any([never_fails(&facts, check), always_passes(&facts, &ranges, check)]),
            false if is_thrown => Condition::FALSE,
            false => never_fails(&facts, check),
        });
        let mut tests = Guard::new(&source.body);
        require(b, &mut tests, &loops, params, &condition, Requirement::NoFault);
        condition != Condition::FALSE && move_all_to_launch(b, &source, tests, launch)
    };
    let needless: Vec<_> = checks.iter().copied().filter(|&check| is_needless(check)).collect();
    if needless.is_empty() {
        return false;
    }
    report.remarks(b.loc, Remark::ChecksAtLaunch { moved: needless.len(), total: checks.len() });
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !needless.contains(inst)));
    true
}

/// Whether an instruction runs in every iteration of the parallel loop, and of each loop around it.
fn always_runs(loops: &Loops, inst: Value) -> bool {
    let func = loops.func;
    let mut ends = func.block_ids().filter(|&end| func[end].exit.kind == ExitKind::Return);
    loops.unconditional_from(inst, None).is_some_and(|block| ends.all(|end| loops.graph.dominates(block, end)))
}
