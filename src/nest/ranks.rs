//! Finds the exception that .NET would throw, where several threads run the iterations of a loop.
//!
//! Each check gets a *rank*: the loops around it and their iterations, which sort in the author's order. A check that fails
//! records its rank and ends only its own point, and the record keeps the lowest. A loop that may never end looks now and
//! then for a lower rank than its own, and gives up if there is one.
//!
//! Legality: shared iterations are independent, so each behaves as in .NET unless an earlier one fails. All of them run, so
//! the lowest rank is the first failure of its outer iteration. Only checked code is harmless to run on after that.

use super::Draft;
use super::faults::{all_end, are_alike, ends};
use super::normalize::MAX_BODY_SIZE;
use super::unwinding::{Unwinding, can_unwind, failing_callee, has_deferred_fault};
use crate::analysis::{LoopId, Loops, reachable, recursive_functions};
use crate::ir::{
    Binary, Block, Builder, Cause, Compare, Effects, ExitKind, Fault, Function, Message, Module, Native, Op, Order,
    Value, has_cycle,
};
use crate::opt;
use crate::types::Ty;
use std::rc::Rc;

/// The fault record lies across the bus, so a loop looks at it only once in this many iterations.
const LOOKOUT_INTERVAL: u64 = 1 << 18;
/// The rank takes the last of the record's eight values.
const MAX_VALUES: usize = 7;
const LOOKOUT: &str = "hyb::is_outranked";

/// A draft with ranked checks, unless it needs none or cannot have them.
pub fn with_ranks(module: &Module, draft: &Draft) -> Option<Draft> {
    // A ranked failure only ends its iteration, and would keep a lock for good.
    let locks = draft.body.has(|op| module.effects(op).any(Effects::LOCKS));
    if !module.options.checked
        || locks
        || draft.body.has(is_ranked)
        || !has_cycle(&draft.body)
        || !needs_ranks(module, &draft.body)
    {
        return None;
    }
    let mut draft = draft.clone();
    inline_endless_loops(module, &mut draft.body)?;
    can_unwind(module, &draft.body, |fault| fault.value_count() <= MAX_VALUES).then_some(())?;
    opt::thin_out_checks(module, &mut draft.body);
    rank_checks(module, &mut draft.body)?;
    Some(draft)
}

/// Checks that come before every loop are made by all threads alike.
fn needs_ranks(module: &Module, body: &Function) -> bool {
    let loops = Loops::new(body);
    let first_header = loops.ids().map(|id| loops.graph.position(loops[id].header)).min();
    let is_late = |inst: Value| loops.block_of(inst).map(|block| loops.graph.position(block)) >= first_header;
    let checks: Vec<_> =
        body.insts().filter(|&inst| module.effects(&body[inst].op).any(Effects::FAULTS) && is_late(inst)).collect();
    checks.iter().any(|&inst| loops.around(inst).next().is_some())
        && !(are_alike(module, body, &checks) && all_end(module, &loops))
}

/// Brings into the body the loops that may not end.
fn inline_endless_loops(module: &Module, body: &mut Function) -> Option<()> {
    let may_hang = |id| {
        let callee = module.function(id);
        let loops = Loops::new(&callee);
        loops.graph.is_irreducible() || !loops.ids().all(|id| ends(&loops, id))
    };
    let hides_something = |op: &Op| reachable(module, op.callees()).into_iter().any(may_hang);
    let callees: Vec<_> = body.insts().flat_map(|inst| body[inst].op.callees()).copied().collect();
    let recursive = recursive_functions(module, &callees);
    (!recursive.iter().any(|&id| hides_something(&Op::Call(id)))).then_some(())?;
    while body.has(hides_something) {
        let mut room = (2 * MAX_BODY_SIZE).checked_sub(body.size())?;
        let changed = Builder::rewrite(module, body, |b, inst| {
            let Op::Call(id) = b.func[inst].op else { return None };
            let callee = Some(module.function(id)).filter(|_| hides_something(&Op::Call(id)))?;
            room = room.checked_sub(callee.size())?;
            Some(opt::inline(b, &callee, &b.func[inst].args.clone()))
        });
        changed.then(|| opt::optimize_locally(module, body))?;
    }
    Some(())
}

fn rank_checks(module: &Module, body: &mut Function) -> Option<()> {
    let source = body.clone();
    let loops = Loops::new(&source);
    let fault_of = |inst: Value| if let Op::Fault(fault) = &source[inst].op { Some((inst, fault)) } else { None };
    let checks: Vec<_> = source.insts().filter_map(fault_of).collect();
    let iterations: Vec<_> = loops.ids().map(|id| (id, count_iterations(module, body, &loops, id))).collect();
    let iteration_of = |id| iterations.iter().find(|&&(own, _)| own == id).expect("every loop is counted").1;
    let rank_of = |body: &mut Function, block: Block| {
        // Twice the number of sibling loops that come before, so that the loops themselves have the odd positions.
        let mut position = |parent: Option<LoopId>, block: Block| {
            let headers = loops.children(parent).map(|id| loops.graph.position(loops[id].header));
            let steps = headers.map(|header| loops.graph.position(block).cmp(&header) as i64 + 1);
            body.constant(Op::Const(steps.sum::<i64>() as u64), Ty::U32)
        };
        // A header's checks must stay movable, and the iterations of a loop with checks there stay on one thread.
        let is_leaf_header = |id| loops[id].header == block && loops.is_innermost(id);
        let (mut parts, mut parent) = (Vec::new(), None);
        for id in loops.ids().filter(|&id| loops[id].contains(block) && !is_leaf_header(id)) {
            parts.extend([position(parent, loops[id].header), iteration_of(id)]);
            parent = Some(id);
        }
        parts.push(position(parent, block));
        parts
    };
    for &(check, fault) in &checks {
        let rank = rank_of(body, loops.block_of(check)?);
        body[check].op = Op::Fault(Rc::new(Fault { order: Order::Ranked(rank.len()), ..Fault::clone(fault) }));
        body[check].args.extend(rank);
    }
    let blank = Fault::new(Cause::Thrown, module.types.object, Message::default());
    for call in source.insts().filter(|&inst| failing_callee(module, &source[inst].op).is_some()) {
        let block = loops.block_of(call)?;
        let (rank, after) = (rank_of(body, block), body[block].insts.iter().position(|&inst| inst == call)? + 1);
        Builder::insert(module, body, block, after, source[call].loc, |b| {
            let (has_failed, fault) =
                (has_deferred_fault(b), Fault { order: Order::AfterCall(rank.len()), ..blank.clone() });
            b.ins(Op::Fault(Rc::new(fault)), &[&[has_failed], &rank[..]].concat(), Ty::VOID)
        });
    }
    for id in loops.ids().filter(|&id| !ends(&loops, id)) {
        for &latch in &loops[id].latches {
            let rank = rank_of(body, latch);
            let b = &mut Builder::new(module, body, latch, loops.loc(id));
            let phase = b.binary_with(Binary::And, iteration_of(id), LOOKOUT_INTERVAL - 1);
            let is_due = b.compare_with(Compare::Eq, phase, LOOKOUT_INTERVAL - 1);
            let lookout = Fault { order: Order::Lookout(rank.len()), ..blank.clone() };
            b.ins(Op::Fault(Rc::new(lookout)), &[&[is_due], &rank[..]].concat(), Ty::VOID);
        }
    }
    opt::simplify(module, body);
    Some(())
}

/// Gives a loop a variable that counts from 0. `func` started as a clone of the loops' function.
pub(super) fn count_iterations(module: &Module, func: &mut Function, loops: &Loops, id: LoopId) -> Value {
    let header = loops[id].header;
    let (count, zero) = (func.add_param(header, Ty::U32, Some("iteration".into())), func.zero(Ty::U32));
    // One sum for all the ways round, or it would not be seen as a counter.
    let next = Builder::new(module, func, header, loops.loc(id)).binary_with(Binary::Add, count, 1);
    for block in loops.func.block_ids() {
        let edges = func[block].exit.edges.iter_mut().filter(|edge| edge.to == header);
        edges.for_each(|edge| edge.args.push(if loops[id].contains(block) { next } else { zero }));
    }
    count
}

pub fn is_ranked(op: &Op) -> bool {
    matches!(op, Op::Fault(fault) if fault.order != Order::Any)
}

/// It reads the fault record, but does not end its thread.
pub fn is_lookout(op: &Op) -> bool {
    matches!(op, Op::Native(native) if &*native.name == LOOKOUT)
}

/// Makes the ranked checks of a loop's body record their failure and return.
pub fn record_ranks(module: &Module, body: &mut Function, unwinding: &mut Unwinding) {
    unwinding.redirect_calls(module, body);
    let loops = Loops::new(body);
    // A way out of a loop would keep its checks from being taken out later.
    if body.insts().any(|inst| is_ranked(&body[inst].op) && loops.around(inst).next().is_some()) {
        opt::version_loops(module, body);
    }
    Builder::rewrite(module, body, |b, inst| {
        let (Op::Fault(fault), args) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else { return None };
        let length = Some(fault.order.rank_length()).filter(|&length| length > 0)?;
        let (values, parts) = args[1..].split_at(args.len() - 1 - length);
        let [fails, ends, passes] = [(); 3].map(|()| b.func.add_block());
        b.exit(ExitKind::Branch, Some(args[0]), &[fails, passes]);
        b.block = fails;
        let rank = b.native("hyb::fault_rank", Effects::NONE, parts, Ty::U64);
        if let Order::Lookout(_) = fault.order {
            let is_late = b.native(LOOKOUT, Effects::FAULTS | Effects::CONTEXT, &[rank], Ty::BOOL);
            b.exit(ExitKind::Branch, Some(is_late), &[ends, passes]);
        } else if let Order::AfterCall(_) = fault.order {
            b.native("hyb::record_deferred", Effects::FAULTS | Effects::CONTEXT, &[rank], Ty::VOID);
            b.jump(ends, &[]);
        } else {
            let fault = Fault { order: Order::Ranked(1), ..Fault::clone(&fault) };
            b.ins(Op::Record(Rc::new(fault)), &[values, &[rank]].concat(), Ty::VOID);
            b.jump(ends, &[]);
        }
        b.block = ends;
        b.exit(ExitKind::Return, None, &[]);
        b.block = passes;
        Some(b.nothing())
    });
    opt::clean_up(module, body);
}

/// A ranked failure lets its loop run to the end. The sequential code of a forking kernel must stop there. This goes before
/// [`record_ranks`].
pub fn stop_after_ranked_loops(module: &Module, kernel: &mut Function) {
    let records = |id| module.function(id).has(is_ranked);
    let stop = Op::Native(Rc::new(Native::new("hyb::stop_if_failed", Effects::FAULTS | Effects::CONTEXT)));
    for (parallel, body) in kernel.nests().map(|(inst, nest)| (inst, nest.body)).collect::<Vec<_>>() {
        if reachable(module, &[body]).into_iter().any(records) {
            let block = kernel.defining_blocks()[parallel.index()].expect("an instruction is in a block");
            let after = kernel[block].insts.iter().position(|&inst| inst == parallel).expect("it is its block") + 1;
            Builder::insert(module, kernel, block, after, kernel[parallel].loc, |b| b.ins(stop.clone(), &[], Ty::VOID));
        }
    }
}
