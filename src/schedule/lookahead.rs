//! Gives a warp to each point of a loop that has few, if the point's own loop must run in order but need not write.
//!
//! Each lane tries one of the next 32 iterations, as far as its first store or failed check. Lane 0 then runs the first
//! iteration that got that far, and the warp goes on after it. A sweep that changes little takes a thirtieth of the steps.
//!
//! Legality: the loop carries nothing, so an iteration that writes nothing may be left out. One that is tried too early
//! is harmless, since it only loads elements of arrays, after their checks. Every lane repeats the code around the loop,
//! which neither reads nor writes.

use super::Team;
use super::space::{Space, repeat, share};
use crate::analysis::{LoopId, Loops, element_of, is_harmless};
use crate::ir::{Access, Binary, Builder, Compare, Effects, Exit, ExitKind, Function, Module, Op, Register, Value};
use crate::opt::{self, Copier, Recomputer};
use crate::types::Ty;
use rustc_hash::FxHashMap;

const WARP: u64 = 32;
/// More points fill the GPU by themselves.
const MAX_POINTS: u64 = 16_384;
const MAX_LOOP_SIZE: usize = 400;

/// The body as all lanes of a warp run it.
pub fn looking_ahead(module: &Module, body: &Function) -> Option<Function> {
    let mut source = body.clone();
    opt::add_preheaders(&mut source);
    let loops = Loops::new(&source);
    let id = loops.ids().next().filter(|&id| loops.ids().count() == 1 && can_look_ahead(module, &loops, id))?;
    let mut func = source.clone();
    rewrite(&mut Builder::new(module, &mut func, loops.preheader(id)?, loops.loc(id)), &loops, id);
    opt::simplify(module, &mut func);
    Some(func)
}

fn can_look_ahead(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    let is_in_body = |inst| loops.is_inside(inst, id) && loops.block_of(inst) != Some(loops[id].header);
    let is_allowed = |inst: Value| match func[inst].op {
        Op::Store(Access::Plain) => is_in_body(inst) && !loops.always_runs(inst, id),
        Op::Load(Access::Plain) => is_in_body(inst) && element_of(module, func, func[inst].args[0]).is_some(),
        Op::Fault(_) => is_in_body(inst) || !loops.is_inside(inst, id),
        Op::Binary(_) => true,
        _ => is_harmless(func, inst),
    };
    module.options.checked
        && !loops.graph.is_irreducible()
        && loops.has_one_exit(id)
        && !loops.carries(id)
        && loops.counter(id).is_some_and(|counter| counter.always_ends(func) && func[counter.bound].ty == Ty::I32)
        && loops.insts(id).len() <= MAX_LOOP_SIZE
        && func.has(|op| matches!(op, Op::Store(_)))
        && func.insts().all(is_allowed)
        && !func.operands().any(|value| matches!(func[value].op, Op::Slot(_)))
}

/// `b` is in the loop's preheader.
fn rewrite(b: &mut Builder, loops: &Loops, id: LoopId) {
    let (source, header) = (loops.func, loops[id].header);
    let outside = || Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    let state_at = |b: &mut Builder, iteration: Value| -> Vec<_> {
        let inductions = source[header].params.iter().filter_map(|&param| loops.induction(id, param));
        inductions.map(|induction| outside().after(b, &induction, iteration)).collect()
    };
    let trips = outside().trips(b, &loops.counter(id).expect("it is counted"));
    let lane = b.native("hyb::lane_id", Effects::LANE, &[], Ty::U32);
    let (zero, [again, next, end]) = (b.zero(Ty::U32), [(); 3].map(|()| b.func.add_block()));
    let done = b.func.add_param(again, Ty::U32, Some("done".into()));
    b.jump(again, &[zero]);
    b.block = again;
    let has_more = b.compare(Compare::Lt, done, trips);
    b.exit(ExitKind::Branch, Some(has_more), &[next, end]);

    b.block = next;
    let left = b.binary(Binary::Sub, trips, done);
    let (has_own, own) = (b.compare(Compare::Lt, lane, left), b.binary(Binary::Add, done, lane));
    let try_own = |b: &mut Builder| {
        let state = state_at(b, own);
        Ok(would_act(b, loops, id, &state))
    };
    let acts = b.conditional(has_own, try_own, |b| Ok(b.bool(false))).expect("neither arm can fail");
    let first = b.native("hyb::first_lane_where", Effects::SYNCS | Effects::LANE, &[acts], Ty::U32);
    b.named("first", first);
    let (is_found, is_leader) = (b.compare_with(Compare::Lt, first, WARP), b.compare_with(Compare::Eq, lane, 0));
    let runs = b.binary(Binary::And, is_found, is_leader);
    b.when(runs, |b| {
        let iteration = b.binary(Binary::Add, done, first);
        let state = state_at(b, iteration);
        opt::copy_iteration(b, loops, id, &state, &FxHashMap::default());
    });
    b.native("__syncwarp", Effects::MEMORY | Effects::SYNCS | Effects::LANE, &[], Ty::VOID);
    let step = b.binary_with(Binary::Add, first, 1);
    let step = b.binary_with(Binary::Min, step, WARP);
    let step = b.binary(Binary::Min, step, left);
    let done = b.binary(Binary::Add, done, step);
    b.jump(again, &[done]);

    // The header gives its values to the code after the loop.
    b.block = end;
    let last = state_at(b, trips);
    b.jump(header, &last);
    let way_out = source[header].exit.edges.iter().find(|edge| !loops[id].contains(edge.to)).expect("the loop ends");
    b.func[header].exit = Exit::jump(way_out.to, way_out.args.clone(), loops.loc(id));
}

/// Whether an iteration comes to a store, or fails a check.
fn would_act(b: &mut Builder, loops: &Loops, id: LoopId, state: &[Value]) -> Value {
    let (source, [acts, quiet, end]) = (loops.func, [(); 3].map(|()| b.func.add_block()));
    let (mut copier, blocks) = (Copier::in_place(source), loops.blocks(id));
    let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
    b.jump(copies[0], state);
    let header = &source[blocks[0]];
    header.params.iter().for_each(|&param| _ = b.func.add_param(quiet, source[param].ty, None));
    copier.redirect(blocks[0], quiet);
    for (&block, &copy) in blocks.iter().zip(&copies) {
        b.block = copy;
        for &inst in &source[block].insts {
            let stops = match source[inst].op {
                Op::Store(_) => b.bool(true),
                Op::Fault(_) => copier.value(b, source[inst].args[0]),
                _ => {
                    copier.inst(b, inst);
                    continue;
                }
            };
            let rest = b.func.add_block();
            b.exit(ExitKind::Branch, Some(stops), &[acts, rest]);
            b.block = rest;
        }
        if block != blocks[0] {
            copier.exit(b, block);
            continue;
        }
        let onward = header.exit.edges.iter().find(|edge| loops[id].contains(edge.to)).expect("a loop goes on");
        let args: Vec<_> = onward.args.iter().map(|&arg| copier.value(b, arg)).collect();
        b.jump(copies[blocks.iter().position(|&block| block == onward.to).expect("it is in the loop")], &args);
    }
    for (block, outcome) in [(acts, true), (quiet, false)] {
        b.block = block;
        let outcome = b.bool(outcome);
        b.jump(end, &[outcome]);
    }
    b.block = end;
    b.func.add_param(end, Ty::BOOL, Some("would_act".into()))
}

impl Space<'_> {
    /// An item is a lane, if the points are few. `in_warp` is from [`looking_ahead`].
    pub fn in_warps(&self, b: &mut Builder, in_warp: &Function) -> Value {
        let count = self.count(b);
        let are_few = b.compare_with(Compare::Le, count, MAX_POINTS);
        let block = b.ins(Op::Register(Register::BlockDim, 0), &[], Ty::U32);
        let stray_lanes = b.binary_with(Binary::Rem, block, WARP);
        let are_whole = b.compare_with(Compare::Eq, stray_lanes, 0);
        let applies = b.binary(Binary::And, are_few, are_whole);
        let by_warps = |b: &mut Builder| {
            let [rank, _, threads] = share(b, Team::Launch(None), count);
            let [warp, warps] = [rank, threads].map(|lanes| b.binary_with(Binary::Div, lanes, WARP));
            repeat(b, "index", [warp, count, warps], |b, number| self.run(b, in_warp, &[number]));
            Ok(b.nothing())
        };
        let by_threads = |b: &mut Builder| {
            self.one_by_one(b, Team::Launch(None));
            Ok(b.nothing())
        };
        b.conditional(applies, by_warps, by_threads).expect("neither arm can fail");
        let lanes = b.binary_with(Binary::Mul, count, WARP);
        b.select(are_few, lanes, count)
    }
}
