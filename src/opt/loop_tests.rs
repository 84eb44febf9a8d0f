//! Rewrites a loop's test as one comparison of its counter, which is the form that the analyses can count.
//!
//! Each new test is true just when the old one was.

use super::{Recomputer, add_preheaders, simplify};
use crate::analysis::{LoopId, Loops, is_speculatable};
use crate::ir::{Binary, Block, Builder, Compare, Exit, ExitKind, Function, LoopKind, Module, Name, Op, Value, eval};
use crate::types::Ty;
use indexmap::IndexSet;

/// Each round takes one more test of each loop.
const MAX_ROUNDS: usize = 12;

pub fn simplify_loop_tests(module: &Module, func: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        add_preheaders(func);
        let source = func.clone();
        let (loops, mut changed) = (Loops::new(&source), false);
        for id in loops.ids() {
            let b = &mut Builder::new(module, func, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
            changed |= [narrow, merge, count_pointer].iter().any(|rewrite| rewrite(b, &loops, id).is_some());
        }
        // These replace blocks or values that the analysis knows, so each goes alone.
        if !changed {
            changed = loops.ids().any(|id| {
                [test_first, shrink_counter].iter().any(|rewrite| rewrite(module, func, &loops, id).is_some())
            });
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
    set_loop_test(b, loops, id, (counter, Compare::Le, last));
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
    set_loop_test(b, loops, id, (counter, op, nearer));
    let onward = exit.edges[1 - side].clone();
    b.func[second].exit = Exit::jump(onward.to, onward.args, exit.loc);
    Some(())
}

/// `for (p = start; p < start + n; p++)` gets an `int` that counts to `n`.
fn count_pointer(b: &mut Builder, loops: &Loops, id: LoopId) -> Option<()> {
    let (func, header) = (loops.func, loops[id].header);
    let exit = Some(&func[header].exit).filter(|exit| exit.kind == ExitKind::Branch)?;
    let (&Op::Compare(op), &[pointer, end]) = (&func[exit.value?].op, &func[exit.value?].args[..]) else { return None };
    let op = match [0, 1].map(|side| loops[id].contains(exit.edges[side].to)) {
        [true, false] => op,
        [false, true] => op.negated(),
        _ => return None,
    };
    let induction =
        loops.induction(id, pointer).filter(|_| func[end].op == Op::Index && loops.is_invariant(end, id))?;
    let (start, base, last) = (induction.start?, func[end].args[0], func[end].args[1]);
    let first = match func[start].op {
        _ if start == base => b.int(0),
        Op::Index if func[start].args[0] == base => func[start].args[1],
        _ => return None,
    };
    let are_ints = [first, last].iter().all(|&index| b.ty(index) == Ty::I32);
    if !are_ints || !matches!(op, Compare::Lt | Compare::Ne) || induction.step.constant(func, 64) != Some(1) {
        return None;
    }
    let (last, index) = (before(b, loops, id, last), add_counter(b, loops, id, first, Some("index".into())));
    set_loop_test(b, loops, id, (index, op, last));
    Some(())
}

/// A `long` that counts up between two 32-bit numbers is counted in 32 bits, and then widened.
fn shrink_counter(module: &Module, func: &mut Function, loops: &Loops, id: LoopId) -> Option<()> {
    let (source, header, counter) = (loops.func, loops[id].header, loops.counter(id)?);
    let (wide, start) = (counter.induction.param, counter.induction.start?);
    let is_plain =
        counter.op == Compare::Lt && counter.step(source) == Some(1) && counter.offset.values().next().is_none();
    let holds =
        |ty: Ty, value: Value| eval::range(ty).0 <= source.range(value).0 && source.range(value).1 <= eval::range(ty).1;
    let ty = [Ty::I32, Ty::U32].into_iter().find(|&ty| holds(ty, start) && holds(ty, counter.bound));
    let ty = ty.filter(|_| is_plain && source[wide].ty.bits() == 64)?;
    let b = &mut Builder::new(module, func, loops.preheader(id)?, loops.loc(id));
    let bound = before(b, loops, id, counter.bound);
    let [start, bound] = [start, bound].map(|value| b.convert(value, ty));
    let narrow = add_counter(b, loops, id, start, source[wide].name.clone());
    let widened = Builder::insert(module, b.func, header, 0, loops.loc(id), |b| b.convert(narrow, source[wide].ty));
    set_loop_test(b, loops, id, (narrow, Compare::Lt, bound));
    func.replace(wide, widened);
    func.apply_replacements();
    Some(())
}

/// Gives a loop one more counter, which goes up by 1. The builder is in the preheader.
pub fn add_counter(b: &mut Builder, loops: &Loops, id: LoopId, start: Value, name: Option<Name>) -> Value {
    let header = loops[id].header;
    let counter = b.func.add_param(header, b.ty(start), name);
    b.func[b.block].exit.edges[0].args.push(start);
    // Every way round must pass the same value.
    let place = if let [latch] = loops[id].latches[..] { latch } else { header };
    let next = Builder::new(b.module, b.func, place, b.loc).binary_with(Binary::Add, counter, 1);
    for &latch in &loops[id].latches {
        b.func[latch].exit.edges.iter_mut().filter(|edge| edge.to == header).for_each(|edge| edge.args.push(next));
    }
    counter
}

/// `do ... while (++k < n)` becomes `for (; k < Math.Max(n, start + 1); k++) ...`.
fn test_first(module: &Module, func: &mut Function, loops: &Loops, id: LoopId) -> Option<()> {
    let (source, old, &[latch]) = (loops.func, loops[id].header, &loops[id].latches[..]) else { return None };
    let stays =
        |&block: &Block| block == latch || source[block].exit.edges.iter().all(|edge| loops[id].contains(edge.to));
    let counter =
        loops.limits(id).find(|counter| counter.body == old).filter(|_| loops[id].blocks.iter().all(stays))?;
    let start = counter.induction.start.filter(|&start| source.range(start).1 < eval::range(source[start].ty).1)?;
    let offset = counter.offset.constant(source, source[start].ty.bits());
    if counter.op != Compare::Lt || counter.step(source) != Some(1) || offset != Some(1) {
        return None;
    }
    let (back, way_out) = source[latch].exit.edges.iter().partition::<Vec<_>, _>(|edge| edge.to == old);
    let outside: Vec<_> = source.block_ids().filter(|&block| !loops[id].contains(block)).collect();
    let used = super::outline::operands_in(source, &outside).chain(way_out[0].args.clone());
    let used: IndexSet<_> = used.filter(|&value| loops.is_inside(value, id)).collect();
    // Only what the next iteration would have got is known to the new header.
    let positions: Vec<_> =
        used.iter().map(|value| back[0].args.iter().position(|arg| arg == value)).collect::<Option<_>>()?;
    let (header, after, loc) = (func.add_block_like(&source[old]), func.add_block(), loops.loc(id));
    let params: Vec<_> = source[old]
        .params
        .iter()
        .map(|&param| func.add_param(header, source[param].ty, source[param].name.clone()))
        .collect();
    let b = &mut Builder::new(module, func, loops.preheader(id)?, loc);
    let (bound, second) = (before(b, loops, id, counter.bound), b.binary_with(Binary::Add, start, 1));
    let end = b.binary(Binary::Max, bound, second);
    b.func[b.block].exit.edges[0].to = header;
    b.block = header;
    let tested = params[source[old].params.iter().position(|&param| param == counter.induction.param)?];
    let goes_on = b.compare(Compare::Lt, tested, end);
    b.exit(ExitKind::Branch, Some(goes_on), &[old, after]);
    func[header].exit.edges[0].args = params.clone();
    func[old].loop_kind = LoopKind::Written;
    func[latch].exit = Exit::jump(header, back[0].args.clone(), loc);
    func[after].exit = Exit::jump(way_out[0].to, way_out[0].args.clone(), loc);
    for block in outside.into_iter().chain([after]) {
        func.substitute_in(block, |value| used.get_index_of(&value).map_or(value, |at| params[positions[at]]));
    }
    Some(())
}

/// An invariant, computed in the preheader.
fn before(b: &mut Builder, loops: &Loops, id: LoopId, value: Value) -> Value {
    Recomputer::in_place(loops.func, |value| !loops.is_inside(value, id)).value(b, value)
}

/// Makes the loop go on while the comparison holds.
pub fn set_loop_test(b: &mut Builder, loops: &Loops, id: LoopId, (counter, op, bound): (Value, Compare, Value)) {
    b.block = loops[id].header;
    let goes_on_if_true = loops[id].contains(b.func[b.block].exit.edges[0].to);
    let test = b.compare(if goes_on_if_true { op } else { op.negated() }, counter, bound);
    b.func[b.block].exit.value = Some(test);
}
