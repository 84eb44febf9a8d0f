//! Runs a short loop that only computes, and may end early, in batches of steps with one branch for each batch.
//!
//! A batch notes whether any of its steps would have left the loop. If one would, the batch is forgotten, and the loop
//! as written goes on from where the batch began.
//!
//! Legality: every instruction of the loop is speculatable, so a step that should not have run does no harm.

use super::recompute::speculated;
use super::{Copier, Recomputer, add_preheaders, simplify};
use crate::analysis::{Counter, LoopId, Loops, is_speculatable};
use crate::ir::{Binary, Block, Builder, Compare, Edge, Exit, ExitKind, Function, Loc, LoopKind, Module, Op, Value};
use crate::types::Ty;

pub const BATCH_STEPS: i32 = 16;
/// So many steps go singly first, so that a loop that ends soon wastes none.
const FIRST_STEPS: i32 = 16;
/// In a longer step, the branches matter too little.
const MAX_STEP_SIZE: usize = 24;

/// Gives the places of the loops that changed.
pub fn batch_exits(module: &Module, func: &mut Function) -> Vec<Loc> {
    let mut source = func.clone();
    add_preheaders(&mut source);
    let loops = Loops::new(&source);
    let found: Vec<_> = loops.ids().filter_map(|id| Batched::new(&loops, id)).collect();
    if !found.is_empty() {
        *func = source.clone();
        found.iter().for_each(|batched| batched.build(module, func));
        simplify(module, func);
    }
    found.iter().map(|batched| loops.loc(batched.id)).collect()
}

struct Batched<'a> {
    loops: &'a Loops<'a>,
    id: LoopId,
    /// It goes up by a constant, and is tested once for a whole batch.
    counter: Counter,
}

impl<'a> Batched<'a> {
    fn new(loops: &'a Loops<'a>, id: LoopId) -> Option<Batched<'a>> {
        let (func, blocks, insts) = (loops.func, loops.blocks(id), loops.insts(id));
        let is_link = |&block: &Block| {
            let exit = &func[block].exit;
            matches!(exit.kind, ExitKind::Jump | ExitKind::Branch)
                && exit.edges.iter().filter(|edge| loops[id].contains(edge.to)).count() == 1
        };
        // Slower arithmetic hides the branches anyway.
        let is_quick = |&inst: &Value| {
            let is_slow = matches!(func[inst].op, Op::Binary(Binary::Div | Binary::Rem) | Op::Load(_));
            is_speculatable(func, inst) && !is_slow && func[inst].ty.primitive().is_some() && func[inst].ty != Ty::F64
        };
        let tests = blocks.iter().filter(|&&block| func[block].exit.kind == ExitKind::Branch).count();
        if tests < 2 || insts.len() > MAX_STEP_SIZE || !blocks.iter().all(is_link) || !insts.iter().all(is_quick) {
            return None;
        }
        let counter = loops.limits(id).find(|counter| {
            func[counter.bound].ty.bits() == 32
                && matches!(counter.op, Compare::Lt | Compare::Le | Compare::Gt | Compare::Ge)
                && counter.step(func).is_some_and(|step| step != 0 && (step > 0) == counter.goes_up(func))
                && counter.trips(func).is_none_or(|trips| trips > (4 * BATCH_STEPS).into())
        })?;
        Some(Batched { loops, id, counter })
    }

    fn build(&self, module: &Module, func: &mut Function) {
        let (source, header) = (self.loops.func, self.loops[self.id].header);
        let preheader = self.loops.preheader(self.id).expect("preheaders were added");
        let b = &mut Builder::new(module, func, preheader, self.loops.loc(self.id));
        let go_on_if = |b: &mut Builder, condition: Value, state: &[Value]| {
            let next = b.func.add_block();
            let edges = vec![Edge { to: next, args: Vec::new() }, Edge { to: header, args: state.to_vec() }];
            b.func[b.block].exit = Exit { kind: ExitKind::Branch, value: Some(condition), edges, loc: b.loc };
            b.block = next;
        };
        let start = &source[preheader].exit.edges[0].args;
        let warm = repeat(b, LoopKind::Generated, FIRST_STEPS, start, |b, state| {
            let (next, stays) = self.step(b, state, true);
            go_on_if(b, stays, state);
            next
        });

        let (batch, state) = enter(b, LoopKind::Generated, &warm);
        let has_room = self.has_room(b, &state);
        go_on_if(b, has_room, &state);
        let tentative = [&state[..], &[b.bool(true)]].concat();
        let after = repeat(b, LoopKind::Unrolled, BATCH_STEPS, &tentative, |b, state| {
            let (&has_stayed, state) = state.split_last().expect("the flag is last");
            let (next, stays) = self.step(b, state, false);
            let has_stayed = b.binary(Binary::And, has_stayed, stays);
            [next, vec![b.named("stays", has_stayed)]].concat()
        });
        let (&has_stayed, after) = after.split_last().expect("the flag is last");
        go_on_if(b, has_stayed, &state);
        b.jump(batch, after);
    }

    /// Whether the counter passes its test in each step of a batch.
    fn has_room(&self, b: &mut Builder, state: &[Value]) -> Value {
        let (source, counter) = (self.loops.func, &self.counter);
        let mut recomputer = Recomputer::in_place(source, |value| !self.loops.is_inside(value, self.id));
        source[self.loops[self.id].header]
            .params
            .iter()
            .zip(state)
            .for_each(|(&param, &now)| recomputer.bind(param, now));
        let [now, bound] = [counter.induction.param, counter.bound].map(|value| recomputer.value(b, value));
        let offset = recomputer.sum(b, &counter.offset, b.ty(bound));
        let tested = b.binary(Binary::Add, now, offset);
        let [tested, bound] = [tested, bound].map(|value| b.convert(value, Ty::I64));
        let ahead = counter.step(source).expect("the step is constant") * i64::from(BATCH_STEPS - 1);
        let last = b.binary_with(Binary::AddExact, tested, ahead as u64);
        b.compare(counter.op, last, bound)
    }

    /// One iteration without its branches. Gives the next state, and whether the loop would have come to it.
    fn step(&self, b: &mut Builder, state: &[Value], tests_counter: bool) -> (Vec<Value>, Value) {
        let (source, found) = (self.loops.func, &self.loops[self.id]);
        let (mut copier, mut stays, mut passed) = (Copier::in_place(source), b.bool(true), state.to_vec());
        for block in self.loops.blocks(self.id) {
            for (&param, arg) in source[block].params.iter().zip(passed) {
                b.func.suggest_name(arg, source[param].name.as_deref().map(Into::into));
                copier.bind(param, arg);
            }
            for &inst in &source[block].insts {
                let args: Vec<_> = source[inst].args.iter().map(|&arg| copier.value(b, arg)).collect();
                b.loc = source[inst].loc;
                copier.bind(inst, b.ins(speculated(&source[inst]), &args, source[inst].ty));
            }
            let exit = &source[block].exit;
            let side = exit.edges.iter().position(|edge| found.contains(edge.to)).expect("the loop is a chain");
            let is_counters = exit.edges[side].to == self.counter.body;
            if let Some(test) = exit.value.filter(|_| tests_counter || !is_counters) {
                let test = copier.value(b, test);
                let holds = if side == 0 { test } else { b.not(test) };
                stays = b.binary(Binary::And, stays, holds);
            }
            passed = exit.edges[side].args.iter().map(|&arg| copier.value(b, arg)).collect();
        }
        (passed, stays)
    }
}

/// Goes on in a new loop's header, whose parameters start as these values.
fn enter(b: &mut Builder, kind: LoopKind, start: &[Value]) -> (Block, Vec<Value>) {
    let header = b.func.add_block();
    b.func[header].loop_kind = kind;
    b.jump(header, start);
    b.block = header;
    (header, start.iter().map(|&value| b.func.add_param(header, b.ty(value), None)).collect())
}

/// A loop of constant length that carries a state, and gives the last.
fn repeat(
    b: &mut Builder,
    kind: LoopKind,
    count: i32,
    start: &[Value],
    body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let start = [start, &[b.int(0)]].concat();
    let (header, mut state) = enter(b, kind, &start);
    let (number, [inside, after]) = (state.pop().expect("the number is last"), [(); 2].map(|()| b.func.add_block()));
    b.named("step", number);
    let has_more = b.compare_with(Compare::Lt, number, count as u64);
    b.exit(ExitKind::Branch, Some(has_more), &[inside, after]);
    b.block = inside;
    let mut next = body(b, &state);
    next.push(b.binary_with(Binary::AddExact, number, 1));
    b.jump(header, &next);
    b.block = after;
    state
}
