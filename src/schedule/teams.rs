//! Gives each point of a parallel loop a team of threads, where its inner loops reduce along memory.
//!
//! The team computes a loop's terms side by side, with coalesced loads, and then each of its threads combines them in the
//! author's order. So a float sum has .NET's bits, and all of the team know it. What gives the same in any order is
//! combined by a tree. [`LoopsInTeam`] has the conditions on memory; here, a term and a store must not depend on what the
//! loop carries.

use crate::analysis::is_speculatable;
use crate::analysis::{
    Affine, LoopId, Loops, SCATTERED, Strides, accesses, dependents, is_computable, is_known_at_launch,
};
use crate::ir::{
    Access, Binary, Block, Builder, Builtin, Compare, Dim, Effects, ExitKind, FuncId, Function, Level, Loc,
};
use crate::ir::{LoopKind, Module, Native, NativeForm, Op, Value, eval};
use crate::nest::{Draft, Guard, LoopsInTeam, Requirement, guard_team, replace_loop, size_of};
use crate::opt::outline::{Halves, MAX_HANDED_VALUES, Piece, operands_in, pack, unpack};
use crate::opt::{self, Numbered};
use crate::report::{Report, Run, Spread};
use crate::types::Ty;
use indexmap::IndexSet;
use std::rc::Rc;

/// The teams that there are copies for, in the order in which they are tried.
pub const TEAM_SIZES: [u32; 2] = [32, 8];
/// With fewer points, only whole warps keep enough loads in flight.
const FEW_POINTS: u64 = 4096;
/// A shorter loop leaves too much of a team idle.
const MIN_TRIPS: u64 = 16;
/// What `hyb::reduce_in_order` needs for a block.
const BUFFER_BYTES: i32 = 256 * 64 + 32 * 16;
const MAX_TERM_BYTES: u32 = 32;

pub struct Teaming {
    pub lanes: u32,
    pub reorders_floats: bool,
}

pub fn form_teams(
    b: &mut Builder,
    draft: &mut Draft,
    how: &Teaming,
    launch: &mut Guard,
    report: &mut Report,
) -> Option<()> {
    let (module, mut original) = (b.module, draft.clone());
    opt::add_preheaders(&mut original.body);
    // The loads that move are made before the loop writes anything, so only a loop that writes nothing may lose them.
    opt::hoist_from_headers(&mut original.body, |loops, id| Some(!writes(module, loops, id)));
    let loops = Loops::new(&original.body);
    let affine = Affine::in_function(&loops);
    let team = LoopsInTeam::find(b, &original, &affine)?;
    let longest =
        *team.shared.iter().find(|&&id| carries(&loops, id) && runs_along_memory(module, &original, &affine, id))?;
    // An independent loop around them has work for many more threads.
    if team.shared.iter().any(|&id| loops.parent(id).is_some()) {
        return None;
    }

    let mut changed = original.clone();
    let range = [0, how.lanes].map(|bound| b.constant(Ty::U32, bound.into()));
    let lane = changed.add_dim(b, changed.dims.len(), Dim { loc: b.loc, level: Level::Team }, range);
    changed.body[lane].name = Some("lane".into());
    let mut notes = Vec::new();
    for header in team.shared.iter().map(|&id| loops[id].header) {
        notes.push((original.body[header].exit.loc, share_loop(module, &mut changed.body, header, lane, how)?));
    }
    Builder::rewrite(module, &mut changed.body, |b, inst| {
        let args = team.stores.contains(&inst).then(|| b.func[inst].args.clone())?;
        wait(b, how.lanes);
        let is_first = b.compare_with(Compare::Eq, lane, 0);
        b.when(is_first, |b| _ = b.store(args[0], args[1]));
        Some(wait(b, how.lanes))
    });
    require_size(b, &original, &loops, longest, how.lanes, launch)?;
    guard_team(b, &mut changed, &original, &loops, &team, launch);
    report.spreads(b.loc, Spread::Teams { lanes: how.lanes });
    notes.into_iter().for_each(|(loc, run)| report.runs(loc, run));
    *draft = changed;
    Some(())
}

fn writes(module: &Module, loops: &Loops, id: LoopId) -> bool {
    loops.insts(id).into_iter().any(|inst| module.effects(&loops.func[inst].op).any(Effects::WRITES))
}

fn is_math(func: &Function, value: Value) -> bool {
    matches!(func[value].op.builtin(), Some(Builtin::Math(_) | Builtin::Min | Builtin::Max))
}

fn carries(loops: &Loops, id: LoopId) -> bool {
    loops.func[loops[id].header].params.iter().any(|&param| loops.induction(id, param).is_none())
}

/// Whether neighbouring iterations of the loop would load neighbouring elements, where neighbouring points do not.
fn runs_along_memory(module: &Module, draft: &Draft, affine: &Affine, id: LoopId) -> bool {
    let counter = affine.loops.counter(id).expect("the loop is counted");
    let [along, across] =
        [counter.induction.param, draft.indices()[draft.dims.len() - 1]].map(|index| Strides::new(affine, index));
    accesses(module, affine, affine.loops.insts(id).into_iter())
        .iter()
        .any(|access| (1..SCATTERED / 2).contains(&along.cost(access)) && across.cost(access) == SCATTERED)
}

/// `None` if a copy for teams of this size could never be chosen.
fn require_size(
    b: &mut Builder,
    draft: &Draft,
    loops: &Loops,
    id: LoopId,
    lanes: u32,
    launch: &mut Guard,
) -> Option<()> {
    let counter = loops.counter(id).expect("the loop is counted");
    let trips = counter.values().all(|value| draft.is_uniform(value)).then(|| draft.to_parent().trips(b, &counter));
    let points = draft.ranges.iter().fold(b.constant(Ty::I64, 1), |points, &range| {
        let size = size_of(b, range);
        b.binary(Binary::Mul, points, size)
    });
    let is_long = trips
        .map(|trips| b.compare_with(Compare::Ge, trips, MIN_TRIPS))
        .filter(|&is_long| is_known_at_launch(b.func, is_long));
    // Several passes over a row find it in the cache only if few rows are in flight, and stores should fill whole lines.
    let is_one_pass = loops.ids().count() == 1 && !writes(b.module, loops, id);
    let fills_warps = trips.filter(|_| !is_one_pass).map(|trips| b.compare_with(Compare::Ge, trips, 4 * MIN_TRIPS));
    let needs_warps = match fills_warps {
        Some(fills) => is_known_at_launch(b.func, fills).then_some(fills),
        None => is_one_pass.then(|| b.compare_with(Compare::Lt, points, FEW_POINTS)),
    };
    let suits_warps = needs_warps.filter(|_| lanes == TEAM_SIZES[0]);
    for condition in is_long.into_iter().chain(suits_warps) {
        if !is_known_at_launch(b.func, condition) || b.func.bits(condition) == Some(0) {
            return None;
        }
        launch.require(b.module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, condition)
        });
    }
    Some(())
}

fn wait(b: &mut Builder, lanes: u32) -> Value {
    b.native(&format!("hyb::sync_team<{lanes}>"), Effects::MEMORY | Effects::LANE | Effects::SYNCS, &[], Ty::VOID)
}

/// Says how the team now runs it.
fn share_loop(module: &Module, body: &mut Function, header: Block, lane: Value, how: &Teaming) -> Option<Run> {
    let source = body.clone();
    let loops = Loops::new(&source);
    let id = loops.ids().find(|&id| loops[id].header == header).expect("the loop is still there");
    let numbered = opt::number_iterations(module, body, &loops, id)?;
    let source = body.clone();
    let loops = Loops::new(&source);
    let id = loops.ids().find(|&id| loops[id].header == numbered.header).expect("the loop is still there");
    let b = &mut Builder::new(module, body, numbered.preheader, loops.loc(id));
    // A slower thread may not yet have loaded what the code before the loop reads, such as a pivot in the row.
    writes(module, &loops, id).then(|| wait(b, how.lanes));
    let (effects, inputs) = (Effects::MEMORY | Effects::LANE | Effects::SYNCS, inputs_of(&loops, id));
    let lambda = |b: &mut Builder, piece| b.ins(Op::Lambda(piece), &inputs, Ty::DELEGATE);
    if numbered.carried.is_empty() {
        let iteration = iteration_piece(module, &source, &numbered, &inputs, "iteration", &[]);
        match Halves::new(module, &module.function(iteration)) {
            Some(halves) => {
                let [compute, store] = halves.pieces(module).map(|piece| lambda(b, piece));
                b.native(
                    &format!("hyb::share_in_team<{}>", how.lanes),
                    effects,
                    &[numbered.trips, compute, store],
                    Ty::VOID,
                );
                b.jump(numbered.after, &[]);
            }
            None => {
                let lanes = b.constant(Ty::U32, how.lanes.into());
                replace_loop(b, &loops, id, lane, Some(lanes), false);
                Builder::insert(module, body, numbered.after, 0, loops.loc(id), |b| wait(b, how.lanes));
            }
        }
        return Some(Run::Shared);
    }
    let reduction = Reduction::new(module, &loops, id, &numbered)?;
    let term = iteration_piece(module, &source, &numbered, &inputs, "term", &reduction.terms);
    let (step, unchanged) = (
        lambda(b, reduction.step(module, &inputs)),
        Native { form: NativeForm::Constant, ..Native::new("hyb::unchanged", Effects::NONE) },
    );
    let (unchanged, failed) = (b.ins(Op::Native(Rc::new(unchanged)), &[], Ty::DELEGATE), b.slot(Ty::BOOL));
    let deferred = defer_checks(module, &module.function(term));
    let [compute, store] = match (deferred, Halves::new(module, &module.function(term))) {
        (Some(unchecked), _) => {
            [b.ins(Op::Lambda(unchecked), &[&[failed], &inputs[..]].concat(), Ty::DELEGATE), unchanged]
        }
        (None, Some(halves)) => halves.pieces(module).map(|piece| lambda(b, piece)),
        (None, None) => [lambda(b, term), unchanged],
    };
    let neutral = reduction.neutral_start(b, how.reorders_floats);
    let (name, args) = match neutral {
        Some(neutral) => {
            let is_first = b.compare_with(Compare::Eq, lane, 0);
            (
                "reduce_in_any_order",
                vec![numbered.trips, b.select(is_first, numbered.initial[0], neutral), compute, store, step],
            )
        }
        None => {
            let bytes = b.int(BUFFER_BYTES);
            let buffer = b.ins(Op::AllocateShared(u32::MAX), &[bytes], module.types.pointer(Ty::U8));
            ("reduce_in_order", vec![buffer, numbered.trips, pack(b, &numbered.initial), compute, store, step])
        }
    };
    let native = Native::new(&format!("hyb::{name}<{}>", how.lanes), effects);
    let result = b.ins(Op::Native(Rc::new(native)), &args, b.ty(args[args.len() - 4]));
    if deferred.is_some() {
        b.named("failed", failed);
        let (has_failed, range) = (b.load(failed), [b.zero(Ty::U32), numbered.trips, b.constant(Ty::U32, 1)]);
        let again = |b: &mut Builder, number| {
            b.ins(Op::Call(term), &[&inputs[..], &[number]].concat(), module.function(term).result)
        };
        b.when(has_failed, |b| _ = b.counted_loop(LoopKind::Share, range, again));
    }
    let results = unpack(b, result, numbered.carried.len());
    numbered.carried.iter().zip(results).for_each(|(&param, value)| b.func.replace(param, value));
    b.jump(numbered.after, &[]);
    body.apply_replacements();
    Some(match neutral {
        Some(_) => Run::TermsByTree,
        None => Run::TermsInOrder,
    })
}

/// What a loop uses from outside.
fn inputs_of(loops: &Loops, id: LoopId) -> Vec<Value> {
    let mut blocks = loops.blocks(id);
    blocks.retain(|&block| block != loops[id].header);
    let is_input = |&value: &Value| loops.block_of(value).is_some() && !loops.is_inside(value, id);
    operands_in(loops.func, &blocks).filter(is_input).collect::<IndexSet<_>>().into_iter().collect()
}

/// A function of the inputs and an iteration's number, which does all of it that needs nothing carried.
fn iteration_piece(
    module: &Module,
    func: &Function,
    numbered: &Numbered,
    inputs: &[Value],
    name: &str,
    results: &[Value],
) -> FuncId {
    let mut piece = Piece::new(module, func, name, &[inputs, &[numbered.number]].concat());
    for &param in &numbered.carried {
        let zero = piece.func.zero(func[param].ty);
        piece.func.replace(param, zero);
    }
    piece.start_at(numbered.body);
    piece.end_at(numbered.latch, results);
    piece.finish()
}

/// A check between two loads keeps the second from being started early. This form of a term that only loads and checks
/// skips the loads after a check that fails, and sets its first parameter, so that the checks can be made again in order.
fn defer_checks(module: &Module, term: &Function) -> Option<FuncId> {
    let is_fine = |inst: Value| {
        let op = &term[inst].op;
        matches!(op, Op::Fault(_) | Op::Load(Access::Plain)) || is_speculatable(term, inst) || is_math(term, inst)
    };
    if term.blocks.len() > 1 || !term.has(|op| matches!(op, Op::Fault(_))) || !term.insts().all(is_fine) {
        return None;
    }
    let mut piece = Piece::new(module, term, "unchecked_term", term.params());
    let failed = piece.func.add(Op::Param, &[], module.types.pointer(Ty::BOOL), Loc::NONE);
    piece.func[failed].name = Some("failed".into());
    piece.func[Block::ENTRY].params.insert(0, failed);
    piece.start_at(Block::ENTRY);
    let mut fails = piece.func.zero(Ty::BOOL);
    Builder::rewrite(module, &mut piece.func, |b, inst| {
        let (args, ty) = (b.func[inst].args.clone(), b.ty(inst));
        match b.func[inst].op {
            Op::Fault(_) => {
                fails = b.binary(Binary::Or, fails, args[0]);
                Some(b.nothing())
            }
            Op::Load(_) => {
                Some(b.conditional(fails, |b| Ok(b.zero(ty)), |b| Ok(b.load(args[0]))).expect("neither arm can fail"))
            }
            _ => None,
        }
    });
    let end =
        piece.func.block_ids().find(|&block| piece.func[block].exit.kind == ExitKind::Return).expect("a term returns");
    let last = piece.func[end].insts.len();
    Builder::insert(module, &mut piece.func, end, last, Loc::NONE, |b| {
        let before = b.load(failed);
        let either = b.binary(Binary::Or, before, fails);
        b.store(failed, either);
    });
    Some(piece.finish())
}

/// A loop, as terms that can be computed side by side, and a step that takes one in.
struct Reduction<'a> {
    loops: &'a Loops<'a>,
    id: LoopId,
    numbered: &'a Numbered,
    terms: Vec<Value>,
}

impl<'a> Reduction<'a> {
    fn new(module: &Module, loops: &'a Loops<'a>, id: LoopId, numbered: &'a Numbered) -> Option<Reduction<'a>> {
        let (func, mut blocks) = (loops.func, loops.blocks(id));
        blocks.retain(|&block| block != numbered.header);
        let tests: Vec<_> = blocks.iter().filter_map(|&block| func[block].exit.value).collect();
        let mut waits = dependents(func, &numbered.carried);
        let branches_on_state = tests.iter().any(|test| waits[test.index()]);
        if branches_on_state {
            waits = dependents(
                func,
                &[
                    &numbered.carried[..],
                    &blocks.iter().flat_map(|&block| func[block].params.clone()).collect::<Vec<_>>(),
                ]
                .concat(),
            );
        }
        let is_free = |value: Value| !waits[value.index()] && loops.always_runs(value, id);
        let mut effects =
            loops.insts(id).into_iter().filter(|&inst| module.effects(&func[inst].op).any(Effects::OBSERVABLE));
        if !effects.all(|inst| !waits[inst.index()] && (!branches_on_state || is_free(inst))) {
            return None;
        }
        let is_cheap =
            |value| is_computable(func, value, |value| value == numbered.number || !loops.is_inside(value, id));
        let can_fail = loops.insts(id).into_iter().any(|inst| module.effects(&func[inst].op).any(Effects::FAULTS));
        let (mut work, mut seen, mut terms) = ([&numbered.next[..], &tests].concat(), IndexSet::new(), Vec::new());
        while let Some(value) = work.pop() {
            let effects = module.effects(&func[value].op);
            match () {
                () if !seen.insert(value) || numbered.carried.contains(&value) || is_cheap(value) => {}
                () if is_free(value) && func[value].ty.primitive().is_some() => terms.push(value),
                // The step would do this again, after the term has done it or has changed what it reads.
                () if effects.any(Effects::OBSERVABLE) || effects.any(Effects::READS) && writes(module, loops, id) => {
                    return None;
                }
                // A check that fails ends only the thread with that term, and the others would still take this step.
                () if can_fail
                    && func[value].op != Op::Param
                    && !is_speculatable(func, value)
                    && !is_math(func, value) =>
                {
                    return None;
                }
                () if func[value].op == Op::Param => {
                    let block = loops.block_of(value).expect("a parameter is in a block");
                    let position =
                        func[block].params.iter().position(|&param| param == value).expect("it is in its block");
                    work.extend(
                        blocks
                            .iter()
                            .flat_map(|&from| &func[from].exit.edges)
                            .filter(|edge| edge.to == block)
                            .map(|edge| edge.args[position]),
                    );
                }
                () => work.extend(&func[value].args),
            }
        }
        let are_numbers = numbered.carried.len() <= MAX_HANDED_VALUES
            && numbered.carried.iter().all(|&param| func[param].ty.primitive().is_some());
        let fits = (1..=MAX_HANDED_VALUES).contains(&terms.len())
            && terms.iter().map(|&term| func[term].ty.bits() / 8).sum::<u32>() <= MAX_TERM_BYTES - 7;
        (are_numbers && fits).then(|| Reduction { loops, id, numbered, terms })
    }

    /// A function of the inputs, an iteration's number, the state and the term.
    fn step(&self, module: &Module, inputs: &[Value]) -> FuncId {
        let (func, numbered) = (self.loops.func, self.numbered);
        let mut step = Piece::new(module, func, "step", &[inputs, &[numbered.number]].concat());
        step.receive("state", &numbered.carried);
        step.receive("term", &self.terms);
        for block in self.loops.blocks(self.id) {
            step.func[block].insts.retain(|&inst| !module.effects(&func[inst].op).any(Effects::OBSERVABLE));
        }
        step.start_at(numbered.body);
        step.end_at(numbered.latch, &numbered.next);
        step.finish()
    }

    /// What a thread may start from that adds nothing, if the order and the grouping of the terms do not matter.
    fn neutral_start(&self, b: &mut Builder, reorders_floats: bool) -> Option<Value> {
        let (func, numbered) = (self.loops.func, self.numbered);
        let (&[state], &[next], &[term]) = (&numbered.carried[..], &numbered.next[..], &self.terms[..]) else {
            return None;
        };
        let (data, ty) = (&func[next], func[next].ty);
        if data.args[..] != [state, term] && data.args[..] != [term, state] || func[term].ty != ty || ty.bits() < 32 {
            return None;
        }
        match data.op {
            Op::Binary(Binary::Add) if ty.is_float() => {
                reorders_floats.then(|| b.constant(ty, eval::from_float(ty, -0.0)))
            }
            Op::Binary(Binary::Add | Binary::Xor) => Some(b.zero(ty)),
            Op::Binary(Binary::Min | Binary::Max | Binary::And | Binary::Or) => Some(numbered.initial[0]),
            ref op => matches!(op.builtin(), Some(Builtin::Min | Builtin::Max)).then_some(numbered.initial[0]),
        }
    }
}
