//! Works out, in a parallel loop's parent, whether the loop is sure not to fail.

use super::checks::exact_test;
use super::conditions::require;
use super::intervals::Intervals;
use super::legality::Facts;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, Loops};
use crate::ir::{Block, Builder, Effects, Loc, Op, Value};
use crate::opt;

/// More would make the test slower than the checks.
const MAX_CHECKS: usize = 200;

pub struct Safety {
    /// A `bool` of the parent.
    pub holds: Value,
    /// Whether it is false only where a check does fail. See [`super::checks`].
    pub is_exact: bool,
}

/// Takes all checks out of a loop, and says when none of them would have failed. `None`, with the draft spoilt, if some
/// cannot be bounded.
pub fn take_checks(b: &mut Builder, draft: &mut Draft) -> Option<Safety> {
    let module = b.module;
    opt::branches_to_selects(module, &mut draft.body);
    opt::thin_out_checks(module, &mut draft.body);
    let body = &draft.body;
    let checks: Vec<_> = body.insts().filter(|&inst| module.effects(&body[inst].op).any(Effects::FAULTS)).collect();
    let is_movable =
        |&check: &Value| matches!(body[check].op, Op::Fault(_)) && body.bits(body[check].args[0]).is_none();
    if checks.len() > MAX_CHECKS || !checks.iter().all(is_movable) {
        return None;
    }
    let safety = all_pass(b, draft, &checks)?;
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !checks.contains(inst)));
    opt::simplify(module, &mut draft.body);
    Some(safety)
}

fn all_pass(b: &mut Builder, draft: &Draft, checks: &[Value]) -> Option<Safety> {
    let mut source = draft.clone();
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let indices: Vec<_> = source.indices().iter().copied().zip(ranges.iter().copied()).collect();
    let (module, loops) = (b.module, Loops::new(&source.body));
    let affine = Affine::in_function(&loops);
    let (facts, mut tests, mut is_exact) =
        (Facts::before_loop(module, &source, &affine), Guard::new(&source.body), true);
    for &check in checks {
        let exact = exact_test(&facts, &ranges, check);
        if exact != Condition::FALSE {
            require(b, &mut tests, &loops, source.body.params(), &exact, Requirement::NoFault);
            continue;
        }
        let builder = Builder::new(module, &mut tests.func, Block::ENTRY, Loc::NONE);
        let holds = Intervals::new(builder, &affine, &|value| source.is_uniform(value), &indices).passes(check)?;
        is_exact &= tests.func.bits(holds).is_some();
        tests.required.push((holds, Requirement::NoFault));
    }
    let holds = tests.holds_before(b, &source);
    (b.func.bits(holds) != Some(0)).then_some(Safety { holds, is_exact })
}
