//! Makes a parallel loop's checks once, on the host, before the launch.
//!
//! Legality: a check is left out only if the guard shows that it cannot fail. An index, or the condition of a
//! `throw`, is tested only where every iteration comes to it. The guard then fails only for a launch that would throw.

use super::conditions::{move_all_to_launch, require};
use super::faults::{checked_index, never_fails};
use super::legality::Facts;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Atom, Condition, Loops, Poly, Term};
use crate::ir::{Binary, Builder, Cause, ExitKind, Op, Value};
use crate::report::Report;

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
            true => Condition::any([never_fails(&facts, check)].into_iter().chain(in_range(&facts, &ranges, check))),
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
    let which =
        if needless.len() == checks.len() { "all".into() } else { format!("{} of {}", needless.len(), checks.len()) };
    report.applied(b.func.method, b.loc, format_args!("{which} of this loop's checks are made once, at launch"));
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !needless.contains(inst)));
    true
}

/// Whether an instruction runs in every iteration of the parallel loop, and of each loop around it.
fn always_runs(loops: &Loops, inst: Value) -> bool {
    let (func, mut block) = (loops.func, loops.block_of(inst).expect("an instruction is in a block"));
    for id in loops.around(inst) {
        if !loops.has_one_exit(id) || !loops[id].latches.iter().all(|&latch| loops.graph.dominates(block, latch)) {
            return false;
        }
        block = loops[id].header;
    }
    func.block_ids().filter(|&end| func[end].exit.kind == ExitKind::Return).all(|end| loops.graph.dominates(block, end))
}

/// When a checked index is in range for all indices of the parallel loop, and all values that a clamp can give.
fn in_range(facts: &Facts, ranges: &[[Value; 2]], check: Value) -> Option<Condition> {
    let ((mut index, length), mut others) = (checked_index(facts, check)?, Vec::new());
    loop {
        let bounded = index.atoms().find_map(|atom| Some((atom, bounds(facts, ranges, atom)?)));
        let Some((atom, (low, high))) = bounded else { break };
        let (factor, rest) = index.split(atom)?;
        index = rest.plus(&factor.times(&low));
        others.push((factor, Term::unsigned(&high.minus(&low))));
    }
    Some(facts.with_dependence(|dependence| dependence.stays_below(&index, &others, length, check)))
}

/// The least and the greatest value of an atom that varies between bounds that do not.
fn bounds(facts: &Facts, ranges: &[[Value; 2]], atom: Atom) -> Option<(Poly, Poly)> {
    let (Atom::Value(value), func, of) = (atom, facts.loops.func, |value| facts.affine.of(value)) else { return None };
    if let Some(dim) = facts.draft.indices().iter().position(|&index| index == value) {
        return Some((of(ranges[dim][0]), of(ranges[dim][1]).minus(&Poly::constant(1))));
    }
    // The operand that is limited, and the limit.
    let limited = |value: Value, op: Binary| {
        let (true, &[a, b]) = (func[value].op == Op::Binary(op), &func[value].args[..]) else { return None };
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(operand, limit)| facts.draft.is_uniform(limit) && !facts.draft.is_uniform(operand))
    };
    let low_first = limited(value, Binary::Min).and_then(|(inner, high)| Some((limited(inner, Binary::Max)?.1, high)));
    let high_first = limited(value, Binary::Max).and_then(|(inner, low)| Some((low, limited(inner, Binary::Min)?.1)));
    low_first.or(high_first).filter(|_| func[value].ty.bits() == 32).map(|(low, high)| (of(low), of(high)))
}
