//! Gives a parallel loop under a handler the schedules that it would have without one.
//!
//! Its checks are branches there, which no schedule takes. In the loop's faster copy they become checks again, which are
//! *stand-ins*: they cannot do what the branches did.
//!
//! Legality: the copy is dropped unless its guard then makes all of them, so it runs only where nothing throws.

use super::Draft;
use super::normalize::MAX_BODY_SIZE;
use crate::ir::{Block, Builder, Builtin, Cause, Compare, Exit, ExitKind, Fault, Function, Message, Module, Op, Value};
use crate::opt::{self, InliningLimits};
use crate::types::Ty;

const MAX_CALL_DEPTH: usize = 8;

pub fn is_stand_in(module: &Module, op: &Op) -> bool {
    matches!(op, Op::Fault(fault) if fault.exception == module.types.string)
}

fn notes_failure(op: &Op) -> bool {
    op.builtin() == Some(Builtin::NoteFailure)
}

/// Says whether the body now has only stand-ins where it threw.
pub fn assume_nothing_throws(module: &Module, draft: &mut Draft) -> bool {
    if !draft.body.has(notes_failure) {
        return false;
    }
    let body = &mut draft.body;
    let may_throw = |id| !module.handlers(id).is_empty() && !module.function(id).has(|op| *op == Op::Call(id));
    let limits = InliningLimits { depth: MAX_CALL_DEPTH, size: 2 * MAX_BODY_SIZE, measure: Function::size };
    opt::inline_chosen(module, body, &limits, may_throw);
    opt::optimize_locally(module, body);
    while opt::bypass_known_tests(module, body) {
        opt::clean_up(module, body);
    }
    let succeeds = may_succeed(body);
    for block in body.block_ids().filter(|block| succeeds[block.index()]) {
        let exit = body[block].exit.clone();
        if let (ExitKind::Branch, Some(test), [first, second]) = (&exit.kind, exit.value, &exit.edges[..])
            && succeeds[first.to.index()] != succeeds[second.to.index()]
        {
            let b = &mut Builder::new(module, body, block, exit.loc);
            let (fails, onward) = if succeeds[first.to.index()] { (b.not(test), first) } else { (test, second) };
            add_stand_in(b, fails);
            body[block].exit = Exit::jump(onward.to, onward.args.clone(), exit.loc);
        }
    }
    opt::clean_up(module, body);
    opt::drop_stop_test(module, body)
}

/// For each block, whether an iteration can end from there without an exception.
fn may_succeed(body: &Function) -> Vec<bool> {
    let (mut succeeds, mut changed) = (vec![false; body.blocks.len()], true);
    while std::mem::take(&mut changed) {
        for block in body.block_ids().collect::<Vec<Block>>().into_iter().rev() {
            let exit = &body[block].exit;
            let goes_on = exit.kind == ExitKind::Return || exit.edges.iter().any(|edge| succeeds[edge.to.index()]);
            if goes_on && !succeeds[block.index()] && !body[block].insts.iter().any(|&it| notes_failure(&body[it].op)) {
                (succeeds[block.index()], changed) = (true, true);
            }
        }
    }
    succeeds
}

/// No exception is a string, which therefore marks it.
fn add_stand_in(b: &mut Builder, fails: Value) {
    let (data, string) = (b.func[fails].clone(), b.types().string);
    let signed = |&value: &Value| b.func[value].args.first().copied().filter(|_| b.func[value].op == Op::Convert);
    let tested: Option<Vec<_>> = data.args.iter().map(signed).collect();
    let (cause, values) = match tested.filter(|_| data.op == Op::Compare(Compare::Ge)) {
        Some(index_and_length) => (Cause::Index, index_and_length),
        None => (Cause::Operand, Vec::new()),
    };
    let types: Vec<_> = values.iter().map(|&value| b.ty(value)).collect();
    let fault = Fault::new(cause, string, Message::with_holes(&"{}".repeat(types.len()), &types));
    b.ins(Op::Fault(fault.into()), &[&[fails], &values[..]].concat(), Ty::VOID);
}
