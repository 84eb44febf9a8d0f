//! Rewrites a loop's test as one comparison of its counter, which is the form that the analyses can count.
//!
//! Each new test is true just when the old one was.

use super::{Recomputer, add_preheaders, simplify};
use crate::analysis::{LoopId, Loops, is_speculatable};
use crate::ir::{Binary, Builder, Compare, Exit, ExitKind, Function, Module, Op, Value, eval};
use crate::types::Ty;

/// Each round takes one more test of each loop.
const MAX_ROUNDS: usize = 4;

pub fn simplify_loop_tests(module: &Module, func: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        add_preheaders(func);
        let source = func.clone();
        let (loops, mut changed) = (Loops::new(&source), false);
        for id in loops.ids() {
            let b = &mut Builder::new(module, func, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
            changed |= narrow(b, &loops, id).or_else(|| merge(b, &loops, id)).is_some();
        }
        simplify(module, func);
        if !changed {
            return;
        }
    }
}

/// `(long)x < n`, as C# compares an `int` with a `uint` or a `long`, becomes `x <= n - 1` with that clamped to an `int`.
fn narrow(b: &mut Builder, loops: &Loops, id: LoopId) -> Option<()> {
    let (func, (wide, Compare::Lt, bound, _)) = (loops.func, loops.test(id)?) else { return None };
    let widens = func[wide].op == Op::Convert && func[wide].ty == Ty::I64;
    let counter = widens.then(|| func[wide].args[0]).filter(|&counter| func[counter].ty == Ty::I32)?;
    let (start, (least, greatest)) = (loops.induction(id, counter)?.start?, eval::range(Ty::I32));
    // No `int` is below the least, so the clamp is right only if the counter starts above that or the bound stays there.
    let can_clamp = func.range(start).0 > least || func.range(bound).0 > least;
    if !can_clamp || !loops.is_invariant(bound, id) {
        return None;
    }
    let bound = before(b, loops, id, bound);
    let bound = b.binary_with(Binary::Max, bound, (least + 1) as u64);
    let last = b.binary_with(Binary::Sub, bound, 1);
    let last = b.binary_with(Binary::Min, last, greatest as u64);
    let last = b.convert(last, Ty::I32);
    set_test(b, loops, id, (counter, Compare::Le, last));
    Some(())
}

/// `x < a && x < b` becomes `x < Math.Min(a, b)`.
fn merge(b: &mut Builder, loops: &Loops, id: LoopId) -> Option<()> {
    let (func, (counter, op, bound, second)) = (loops.func, loops.test(id)?);
    let (header, exit) = (&func[loops[id].header].exit, &func[second].exit);
    let test = &func[exit.value.filter(|_| exit.kind == ExitKind::Branch)?];
    let way_out = header.edges.iter().find(|edge| edge.to != second)?;
    let side = exit.edges.iter().position(|edge| edge.to == way_out.to && edge.args == way_out.args)?;
    let (&Op::Compare(other_op), &[other_counter, other_bound]) = (&test.op, &test.args[..]) else { return None };
    let is_alike = other_counter == counter && op == if side == 1 { other_op } else { other_op.negated() };
    let only_tests =
        loops.graph.preds(second).len() == 1 && func[second].insts.iter().all(|&inst| is_speculatable(func, inst));
    if !is_alike
        || op.is_equality()
        || !only_tests
        || ![bound, other_bound].iter().all(|&bound| loops.is_invariant(bound, id))
    {
        return None;
    }
    let [bound, other_bound] = [bound, other_bound].map(|bound| before(b, loops, id, bound));
    let nearer =
        b.binary(if matches!(op, Compare::Lt | Compare::Le) { Binary::Min } else { Binary::Max }, bound, other_bound);
    set_test(b, loops, id, (counter, op, nearer));
    let onward = exit.edges[1 - side].clone();
    b.func[second].exit = Exit::jump(onward.to, onward.args, exit.loc);
    Some(())
}

/// An invariant, computed in the preheader.
fn before(b: &mut Builder, loops: &Loops, id: LoopId, value: Value) -> Value {
    Recomputer::in_place(loops.func, |value| !loops.is_inside(value, id)).value(b, value)
}

fn set_test(b: &mut Builder, loops: &Loops, id: LoopId, (counter, op, bound): (Value, Compare, Value)) {
    b.block = loops[id].header;
    let goes_on_if_true = loops[id].contains(b.func[b.block].exit.edges[0].to);
    let test = b.compare(if goes_on_if_true { op } else { op.negated() }, counter, bound);
    b.func[b.block].exit.value = Some(test);
}
