//! Decides which of a program's queries run over the whole GPU, and spreads their marked loops.
//!
//! Each query is there twice, behind a test: as [`crate::program`] has rebuilt it from the runtime's parallel operators,
//! and as one thread runs it. Where the test fails, the other plain loops' rules apply to the latter.
//!
//! Legality: the operators' own iterations are independent. The author's code in them carries no variable to the next
//! iteration, and meets the test's [`Demand`]. Its checks get ranks, so the first item to fail is the one to throw.

use super::outline::Outlined;
use super::{sizes, trial};
use crate::analysis::{LoopId, Loops, Users, is_pure_loop};
use crate::ir::{Block, Builder, Demand, Effects, Function, LoopKind, Module, Op, QueryMark, Value, is_in_query};
use crate::report::{Remark, Report};
use crate::types::Ty;
use crate::{nest, opt};
use rustc_hash::FxHashSet;

pub fn spread_queries(module: &Module, program: &mut Function, report: &mut Report) {
    drop_own_checks(module, program);
    // A `throw` is then no way out of its loop.
    opt::branches_to_selects(module, program);
    let mut in_order = FxHashSet::default();
    loop {
        opt::add_preheaders(program);
        let Some((test, QueryMark::Succeeds(demand))) = marks(program).find(|&(_, mark)| is_test(mark)) else { break };
        let loops = Loops::new(program);
        let guarded = guarded_marks(&loops, test);
        let succeeds = can_spread(module, &loops, &guarded, demand);
        in_order.extend(guarded.into_iter().filter(|_| demand > Demand::Nothing));
        Builder::rewrite(module, program, |b, inst| (inst == test).then(|| b.bool(succeeds)));
        opt::simplify(module, program);
    }
    // What only the other form of a query needed may now be taken apart.
    opt::optimize_locally(module, program);
    loop {
        opt::add_preheaders(program);
        let Some((inst, mark)) = marks(program).next() else { break };
        let Some(header) = take_mark(module, program, inst) else { continue };
        let loc = program[header].exit.loc;
        if mark == QueryMark::Alone {
            program[header].loop_kind = LoopKind::Rolled;
        } else if let Some(spread) = spread(module, program, header, mark, in_order.contains(&inst)) {
            *program = spread;
            report.remarks(loc, Remark::ParallelCall);
        }
    }
    opt::clean_up(module, program);
}

/// For a function that is no program.
pub fn keep_queries_in_order(module: &Module, func: &mut Function) {
    Builder::rewrite(module, func, |b, inst| b.func[inst].op.query_mark().map(|_| b.zero(b.ty(inst))));
    opt::optimize_locally(module, func);
}

fn is_test(mark: QueryMark) -> bool {
    matches!(mark, QueryMark::Succeeds(_))
}

fn marks(func: &Function) -> impl Iterator<Item = (Value, QueryMark)> {
    let insts = crate::ir::reverse_postorder(func).into_iter().flat_map(|block| &func[block].insts);
    insts.filter_map(|&inst| Some((inst, func[inst].op.query_mark()?)))
}

/// The operators' subscripts and lengths are right by construction.
fn drop_own_checks(module: &Module, program: &mut Function) {
    Builder::rewrite(module, program, |b, inst| {
        let is_check = matches!(&b.func[inst].op, Op::Fault(fault) if !fault.is_written);
        (is_check && is_in_query(module, b.loc)).then(|| b.nothing())
    });
}

/// The marks that only run if a test is true.
fn guarded_marks(loops: &Loops, test: Value) -> Vec<Value> {
    let is_guarded = |&inst: &Value| {
        let block = loops.block_of(inst).expect("an instruction is in a block");
        loops.branches_to(block).any(|branch| branch == (test, true))
    };
    marks(loops.func).map(|(inst, _)| inst).filter(is_guarded).collect()
}

/// The first of the guarded marks may be a reduction's. Any later one has a test of its own, with a loop to fall back on.
fn can_spread(module: &Module, loops: &Loops, guarded: &[Value], demand: Demand) -> bool {
    let marked =
        guarded.iter().filter_map(|&inst| Some((inst, loops.func[inst].op.query_mark()?, loops.around(inst).next())));
    marked.enumerate().all(|(position, (inst, mark, id))| match (mark, id) {
        (QueryMark::Succeeds(_) | QueryMark::Alone, _) | (_, None) => true,
        (_, Some(id)) if position == 0 && sizes::is_short(loops, id) => false,
        (QueryMark::Reduction, Some(_)) => position > 0 || is_shared_by_teams(module, loops.func, inst),
        (_, Some(id)) => is_independent(module, loops, id, demand),
    })
}

fn is_independent(module: &Module, loops: &Loops, id: LoopId, demand: Demand) -> bool {
    let (func, insts) = (loops.func, loops.insts(id));
    let is_trusted = |inst: Value| is_in_query(module, func[inst].loc);
    let has = |effects| insts.iter().any(|&inst| !is_trusted(inst) && module.effects(&func[inst].op).any(effects));
    let calls =
        |effects| insts.iter().flat_map(|&inst| func[inst].op.callees()).any(|&it| module.effects_of(it).any(effects));
    let refused = Effects::LOOPS_IN_PARALLEL | Effects::SYNCS | Effects::FAULTS.when(demand == Demand::Harmless);
    // A captured variable that a lambda assigns may have become a value that the loop carries.
    func[loops[id].header].params.len() == 1
        && (loops.has_one_exit(id) || opt::dead_ends(loops, id).is_some())
        && !(has(refused) || calls(refused))
        && (demand == Demand::Nothing || is_pure_loop(module, loops, id, &own_slots(module, loops, id), &is_trusted))
}

/// The locals that each iteration starts afresh: those that it clears, and the operators' own, which it assigns first.
fn own_slots(module: &Module, loops: &Loops, id: LoopId) -> Vec<Value> {
    let (func, users) = (loops.func, Users::new(module, loops.func));
    let slot_reset_by = |inst: Value| {
        let data = &func[inst];
        let resets = data.op == Op::Clear || matches!(data.op, Op::Store(_)) && is_in_query(module, data.loc);
        let is_inside = |(user, _): (Value, usize)| loops.is_inside(user, id) || func[user].op == Op::Clear;
        let slot = *data.args.first().filter(|&&slot| resets && matches!(func[slot].op, Op::Slot(_)))?;
        users.of(slot).all(|user| user.is_some_and(is_inside)).then_some(slot)
    };
    loops.insts(id).into_iter().filter_map(slot_reset_by).collect()
}

/// Gives the header of the loop around the mark, unless folding has left none. Each iteration then clears its own slots.
fn take_mark(module: &Module, func: &mut Function, mark: Value) -> Option<Block> {
    let loops = Loops::new(func);
    let found = loops.around(mark).next().filter(|&id| is_in_query(module, loops.loc(id)));
    let slots = found.map(|id| own_slots(module, &loops, id)).unwrap_or_default();
    let header = found.map(|id| loops[id].header);
    if let Some(header) = header.filter(|_| func[mark].op.query_mark() == Some(QueryMark::Reduction)) {
        func[header].loop_kind = LoopKind::Unordered;
    }
    Builder::rewrite(module, func, |b, inst| {
        (inst == mark).then(|| slots.iter().fold(b.nothing(), |_, &slot| b.ins(Op::Clear, &[slot], Ty::VOID)))
    });
    header
}

fn is_shared_by_teams(module: &Module, program: &Function, mark: Value) -> bool {
    let mut func = program.clone();
    let outlined = take_mark(module, &mut func, mark).and_then(|header| Outlined::new(module, &mut func, header));
    outlined.is_some_and(|outlined| trial::fills_gpu(module, &outlined.draft))
}

/// `None` leaves the loop to the rules for plain loops.
fn spread(
    module: &Module,
    program: &Function,
    header: Block,
    mark: QueryMark,
    throws_in_order: bool,
) -> Option<Function> {
    let mut func = program.clone();
    opt::absorb_dead_ends(module, &mut func, header);
    let outlined = Outlined::new(module, &mut func, header)?;
    let b = &mut Builder::new(module, &mut func, outlined.before, outlined.loc);
    if mark == QueryMark::Reduction {
        outlined.draft.clone().finish(b);
    } else {
        let ranked = throws_in_order.then(|| nest::with_ranks(module, &outlined.draft)).flatten();
        nest::spread_unordered_loop(b, ranked.as_ref().unwrap_or(&outlined.draft))?.emit(b, mark == QueryMark::Loop);
    }
    outlined.leave(b);
    outlined.remove_loop(&mut func);
    Some(func)
}
