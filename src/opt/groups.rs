//! For the passes that run a counted loop's iterations in groups, and leave the last few to the loop as it is written.

use super::{Copier, Recomputer};
use crate::analysis::{LoopId, Loops};
use crate::ir::{Block, Builder, ExitKind, Function, LoopKind, Module, Value};
use rustc_hash::FxHashMap;

/// A way to compute invariants, a builder in the loop's preheader, and the number of iterations. `loops` are those of a
/// clone of `func`.
pub fn before<'a, 'b>(
    module: &'b Module<'b>,
    func: &'b mut Function,
    loops: &'a Loops,
    id: LoopId,
) -> (Recomputer<'a>, Builder<'b>, Value) {
    let mut b = Builder::new(module, func, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
    let mut outside = Recomputer::in_place(loops.func, move |value| !loops.is_inside(value, id));
    let trips = outside.trips(&mut b, &loops.counter(id).expect("the loop is counted"));
    (outside, b, trips)
}

/// If a condition holds, `groups` takes the values with which the loop would start, and gives those with which it does.
pub fn run_first(
    b: &mut Builder,
    loops: &Loops,
    id: LoopId,
    condition: Value,
    groups: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>,
) {
    let (source, header) = (loops.func, loops[id].header);
    let initial = &source[loops.preheader(id).expect("preheaders were added")].exit.edges[0].args;
    // The loop keeps one way in, so that it still reads as a `for`.
    let [long, short, rest] = [(); 3].map(|()| b.func.add_block());
    let rest_params = params_like(b, rest, &source[header].params);
    b.exit(ExitKind::Branch, Some(condition), &[long, short]);
    b.block = short;
    b.jump(rest, initial);
    b.block = rest;
    b.jump(header, &rest_params);
    b.block = long;
    let state = groups(b, initial);
    b.jump(rest, &state);
}

fn params_like(b: &mut Builder, block: Block, others: &[Value]) -> Vec<Value> {
    others.iter().map(|&other| b.func.add_param(block, b.ty(other), b.func[other].name.clone())).collect()
}

/// A loop of `count` iterations that carries values, which are named as `like` are. Gives those after the last.
pub fn repeat(
    b: &mut Builder,
    (kind, name): (LoopKind, &str),
    count: Value,
    initial: &[Value],
    like: &[Value],
    body: impl FnOnce(&mut Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let range = [b.zero(b.ty(count)), count, b.constant(b.ty(count), 1)];
    let last = b.carrying_loop(kind, range, initial, |b, number, state| {
        b.func[number].name = Some(name.into());
        state.iter().zip(like).for_each(|(&value, &other)| b.func[value].name = b.func[other].name.clone());
        Some(body(b, number, state))
    });
    last.expect("the body gives a state")
}

/// Runs one iteration that is known to pass the loop's test, and gives what it hands to the next. The instructions in
/// `given` are not copied, but have these values.
pub fn copy_iteration(
    b: &mut Builder,
    loops: &Loops,
    id: LoopId,
    args: &[Value],
    given: &FxHashMap<Value, Value>,
) -> Vec<Value> {
    let (source, header, end) = (loops.func, loops[id].header, b.func.add_block());
    let (mut copier, others) = (Copier::in_place(source), &loops.blocks(id)[1..]);
    let next = params_like(b, end, &source[header].params);
    source[header].params.iter().zip(args).for_each(|(&param, &arg)| copier.bind(param, arg));
    given.iter().for_each(|(&inst, &value)| copier.bind(inst, value));
    copier.redirect(header, end);
    let copies: FxHashMap<_, _> = others.iter().map(|&block| (block, copier.block(b, block))).collect();
    let copy_insts = |b: &mut Builder, copier: &mut Copier, block: Block| {
        source[block].insts.iter().filter(|inst| !given.contains_key(inst)).for_each(|&inst| _ = copier.inst(b, inst))
    };
    copy_insts(b, &mut copier, header);
    let onward = source[header].exit.edges.iter().find(|edge| loops[id].contains(edge.to)).expect("a loop goes on");
    let args: Vec<_> = onward.args.iter().map(|&arg| copier.value(b, arg)).collect();
    b.jump(copies.get(&onward.to).copied().unwrap_or(end), &args);
    for &block in others {
        b.block = copies[&block];
        copy_insts(b, &mut copier, block);
        copier.exit(b, block);
    }
    (b.block, b.loc) = (end, loops.loc(id));
    next
}
