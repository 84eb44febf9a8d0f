//! Turns loops in a parallel loop's body into one more dimension of it. `legality` has said that they may be.

use super::Draft;
use super::legality::{Facts, Group, Verdict};
use crate::analysis::is_computable;
use crate::analysis::{Atom, LoopId, Loops};
use crate::ir::{Binary, Block, Builder, Compare, Dim, Effects, Exit, ExitKind, Function, LoopKind, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

/// The cost, in simple instructions, of the code around the loops that is not worth a thought.
const FREE_COST: usize = 60;
const CALL_COST: usize = 20;

/// How many threads share the loops in one iteration of the parallel loop.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    /// One for each of their iterations.
    Full,
    /// As many as keep the whole launch near this many threads. Each takes every so-manyth iteration.
    Limited { threads: u64, least: u64 },
}

pub fn choose_width(facts: &Facts, group: &Group, params: &[Value]) -> Width {
    if is_costly_around(facts, group) {
        // Every thread repeats that code, or waits for the one that runs it, which is free only on an idle GPU.
        Width::Limited { threads: 1 << 17, least: 1 }
    } else if !have_uniform_trips(facts, group) {
        Width::Limited { threads: 1 << 20, least: 4 }
    } else if may_be_skipped(facts, group, params) {
        // Threads that find nothing to do are cheap, but there must not be a million for each that does.
        Width::Limited { threads: 1 << 26, least: 4 }
    } else {
        Width::Full
    }
}

fn have_uniform_trips(facts: &Facts, group: &Group) -> bool {
    let is_uniform = |&id: &LoopId| {
        facts.loops.counter(id).is_some_and(|counter| counter.values().all(|value| facts.draft.is_uniform(value)))
    };
    group.loops.iter().all(is_uniform)
}

fn have_equal_trips(facts: &Facts, group: &Group) -> bool {
    let described = group.loops.iter().map(|&id| {
        let counter = facts.loops.counter(id).expect("the loop is counted");
        let sizes = [&counter.offset, &counter.induction.step].map(|sum| (sum.added.len(), sum.subtracted.len()));
        (counter.op, sizes, counter.values().map(|value| facts.affine.canonical(value)).collect::<Vec<_>>())
    });
    described.collect::<indexmap::IndexSet<_>>().len() == 1
}

fn is_costly_around(facts: &Facts, group: &Group) -> bool {
    let (loops, func) = (facts.loops, facts.loops.func);
    let encloses = |id: LoopId| group.loops.iter().any(|&member| loops[id].contains(loops[member].header));
    let cost = |inst: Value| {
        let is_repeated = loops.around(inst).take_while(|&id| !encloses(id)).any(|id| !is_short(loops, id));
        let calls_loop = func[inst]
            .op
            .callees()
            .iter()
            .any(|&callee| facts.module.summary(callee).is_none_or(|summary| summary.loops));
        match func[inst].op {
            _ if is_repeated || calls_loop => 10 * FREE_COST,
            Op::Call(_) | Op::Native(_) | Op::Binary(Binary::Div | Binary::Rem) => CALL_COST,
            Op::Extract(_) | Op::Convert | Op::Index | Op::FieldAddress(_) | Op::Aggregate => 0,
            _ => 1,
        }
    };
    let (inside, outside): (Vec<_>, Vec<_>) = func.insts().partition(|&inst| group.owner(loops, inst).is_some());
    let [inside, outside] = [inside, outside].map(|insts| insts.into_iter().map(cost).sum::<usize>());
    outside > FREE_COST + inside / 2
}

fn is_short(loops: &Loops, id: LoopId) -> bool {
    loops.counter(id).and_then(|counter| counter.trips(loops.func)).is_some_and(|trips| trips <= 4)
}

/// Whether some iterations of the parallel loop may go past the loops, while others come to them.
fn may_be_skipped(facts: &Facts, group: &Group, params: &[Value]) -> bool {
    let (loops, func) = (facts.loops, facts.loops.func);
    let is_added_index = |value: Value| facts.draft.indices().contains(&value) && !params.contains(&value);
    // An unsigned `n - 1` is huge just where an outer loop up to `n` is empty.
    let is_count_sane = group
        .loops
        .iter()
        .filter_map(|&id| loops.counter(id))
        .all(|counter| func[counter.bound].ty.is_signed() && counter.op != Compare::Ne);
    let is_dense = |test: Value| {
        facts.draft.is_uniform(test)
            || is_count_sane && func[test].op == Op::Compare(Compare::Lt) && is_added_index(func[test].args[0])
    };
    let is_in_serial_loop =
        |block| is_count_sane && loops.ids().any(|id| loops.kind(id) != LoopKind::Share && loops[id].contains(block));
    let is_own = |block| group.loops.iter().any(|&id| loops.parent(id).is_none() && loops[id].contains(block));
    func.block_ids().filter(|&block| group.leads_in[block.index()] && !is_in_serial_loop(block) && !is_own(block)).any(
        |block| {
            let exit = &func[block].exit;
            let skips = |to: Block| !group.leads_in[to.index()] && func[to].exit.kind != ExitKind::Unreachable;
            exit.edges.iter().any(|edge| skips(edge.to)) && exit.value.is_some_and(|test| !is_dense(test))
        },
    )
}

pub fn raise(parent: &mut Builder, facts: &Facts, group: &Group, verdict: &Verdict, width: Width) -> Draft {
    let (module, loops, source, mut draft) = (facts.module, facts.loops, facts.loops.func, facts.draft.clone());
    let is_seen = |inst: Value| {
        group.owner(loops, inst).is_none()
            && crate::analysis::outward_effects(module, source, inst).any(Effects::OBSERVABLE)
    };
    let has_other_work = source.insts().any(is_seen);
    let mut threads = count_threads(parent, facts, group, width);
    if has_other_work || width != Width::Full {
        threads = parent.binary_with(Binary::Max, threads, 1);
    }
    let range = [parent.zero(Ty::U32), threads];
    let thread = draft.add_dim(parent, draft.dims.len(), Dim::free(loops.loc(group.loops[0])), range);
    let lanes = (width != Width::Full).then(|| {
        draft.body[thread].name = Some("lane".into());
        parent.named("lanes", threads);
        draft.capture(parent, threads)
    });
    let body = &mut draft.body;
    verdict.faults.apply(module, body);
    for &id in &group.loops {
        let fits = have_equal_trips(facts, group) && !has_other_work;
        let b = &mut Builder::new(module, body, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
        replace_loop(b, loops, id, thread, lanes, fits);
    }
    leave_rest_to_first(facts, body, group, thread);
    Builder::rewrite(module, body, |b, inst| {
        let (op, args) =
            verdict.single_stores.contains(&inst).then(|| (source[inst].op.clone(), b.func[inst].args.clone()))?;
        let is_first = b.compare_with(Compare::Eq, thread, 0);
        b.when(is_first, |b| _ = b.ins(op, &args, source[inst].ty));
        // No one uses an addition's result.
        Some(b.zero(source[inst].ty))
    });
    opt::clean_up(module, body);
    draft
}

/// The size of the new dimension, as a `uint`.
fn count_threads(b: &mut Builder, facts: &Facts, group: &Group, width: Width) -> Value {
    let mut to_parent = facts.draft.to_parent();
    let trips = have_uniform_trips(facts, group).then(|| {
        group.loops.iter().fold(b.zero(Ty::U32), |most, &id| {
            let trips = to_parent.trips(b, &facts.loops.counter(id).expect("the loop is counted"));
            let (mut trips, none) = (b.convert(trips, Ty::U32), b.zero(Ty::U32));
            // The count of a loop that is passed over may be anything.
            let branches = facts.loops.branches_to(facts.loops.preheader(id).expect("preheaders were added"));
            for (test, outcome) in branches.filter(|&(test, _)| facts.draft.is_uniform(test)) {
                let test = to_parent.value(b, test);
                trips = if outcome { b.select(test, trips, none) } else { b.select(test, none, trips) };
            }
            b.binary(Binary::Max, most, trips)
        })
    });
    let Width::Limited { threads, least } = width else { return trips.expect("the trips are uniform") };
    let rows = facts.draft.ranges.iter().fold(b.constant(Ty::I64, 1), |rows, &range| {
        let size = super::size_of(b, range);
        b.binary(Binary::Mul, rows, size)
    });
    let (threads, rows) = (b.constant(Ty::I64, threads), b.binary_with(Binary::Max, rows, 1));
    let share = b.binary(Binary::Div, threads, rows);
    // Whole warps, where there is more than one.
    let (warps, few) = (b.binary_with(Binary::And, share, !31), b.binary_with(Binary::Min, share, 32));
    let few = b.binary_with(Binary::Max, few, least);
    let lanes = b.binary(Binary::Max, warps, few);
    let lanes = b.convert(lanes, Ty::U32);
    let longest = trips.or_else(|| longest_chunk(b, facts, group)).or_else(|| guess_longest(b, facts, group));
    longest.map_or(lanes, |trips| b.binary(Binary::Min, lanes, trips))
}

/// Where the loops' lengths follow from the indices: the most of those at the first, the middle and the last point, in whole
/// warps. Only speed depends on it.
fn guess_longest(b: &mut Builder, facts: &Facts, group: &Group) -> Option<Value> {
    let (draft, mut longest) = (facts.draft, b.constant(Ty::U32, 1));
    let counters = group.loops.iter().map(|&id| facts.loops.counter(id)).collect::<Option<Vec<_>>>()?;
    let is_known = |value| is_computable(&draft.body, value, |value| draft.body.params().contains(&value));
    counters.iter().flat_map(|counter| counter.values()).all(is_known).then_some(())?;
    for halves in 0..=2 {
        let mut recomputer = draft.to_parent();
        for (&index, &[from, to]) in draft.indices().iter().zip(&draft.ranges) {
            let (size, last) = (b.binary(Binary::Sub, to, from), b.binary_with(Binary::Sub, to, 1));
            let half = b.binary_with(Binary::Shr, size, 1);
            recomputer.bind(index, [from, b.binary(Binary::Add, from, half), last][halves]);
        }
        for counter in &counters {
            let trips = recomputer.trips(b, counter);
            let trips = b.convert(trips, Ty::U32);
            longest = b.binary(Binary::Max, longest, trips);
        }
    }
    let padded = b.binary_with(Binary::Min, longest, 1 << 30);
    let padded = b.binary_with(Binary::Add, padded, 31);
    Some(b.binary_with(Binary::And, padded, !31))
}

/// For `for (y = t * size; y < Math.Min(t * size + size, n); y++)`, that size as a `uint`. Only speed depends on it.
fn longest_chunk(b: &mut Builder, facts: &Facts, group: &Group) -> Option<Value> {
    let (func, &[id]) = (facts.loops.func, &group.loops[..]) else { return None };
    let counter = facts.loops.counter(id).filter(|counter| func[counter.bound].op == Op::Binary(Binary::Min))?;
    let start = facts.affine.of(counter.induction.start?);
    let is_uniform = |atom| matches!(atom, Atom::Value(value) if facts.draft.is_uniform(value));
    let mut distances = func[counter.bound].args.iter().map(|&bound| facts.affine.of(bound).minus(&start));
    let size = facts.draft.to_parent().poly(b, &distances.find(|distance| distance.atoms().all(is_uniform))?);
    let size = b.binary_with(Binary::Add, size, counter.includes_bound().into());
    let size = b.binary_with(Binary::Max, size, 1);
    Some(b.convert(size, Ty::U32))
}

/// Goes on from the loop's preheader. If the loop `fits` the dimension, each thread has an iteration.
fn replace_loop(b: &mut Builder, loops: &Loops, id: LoopId, thread: Value, lanes: Option<Value>, fits: bool) {
    let (source, header, counter) = (loops.func, loops[id].header, loops.counter(id).expect("the loop is counted"));
    let mut recomputer = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    let trips = recomputer.trips(b, &counter);
    let trips = b.convert(trips, Ty::U32);
    let (into_body, way_out) = source[header].exit.edges.iter().partition::<Vec<_>, _>(|edge| edge.to == counter.body);
    let mut iteration = |b: &mut Builder, number: Value| {
        let inductions =
            source[header].params.iter().map(|&param| loops.induction(id, param).expect("nothing else is carried"));
        let args: Vec<_> = inductions.map(|induction| recomputer.after(b, &induction, number)).collect();
        b.jump(header, &args);
        b.func[header].loop_kind = LoopKind::Written;
        b.func[header].exit = Exit::jump(counter.body, into_body[0].args.clone(), b.loc);
        b.block = b.func.add_block();
        for &latch in &loops[id].latches {
            for edge in b.func.blocks[latch.index()].exit.edges.iter_mut().filter(|edge| edge.to == header) {
                (edge.to, edge.args) = (b.block, Vec::new());
            }
        }
    };
    match lanes {
        Some(lanes) => {
            let range = [thread, trips, lanes].map(|value| b.convert(value, Ty::I64));
            b.counted_loop(LoopKind::Share, range, |b, number| {
                b.func[number].name = Some("iteration".into());
                iteration(b, number)
            });
        }
        None if fits => iteration(b, thread),
        None => {
            let has_one = b.compare(Compare::Lt, thread, trips);
            b.when(has_one, |b| iteration(b, thread));
        }
    }
    b.jump(way_out[0].to, &way_out[0].args);
}

/// Makes the other threads return where no more of the loops can come.
fn leave_rest_to_first(facts: &Facts, body: &mut Function, group: &Group, thread: Value) {
    let source = facts.loops.func;
    let is_rest = |block: Block| group.leads_in.get(block.index()) == Some(&false);
    let is_end = |block: Block| source[block].insts.is_empty() && source[block].exit.kind == ExitKind::Return;
    for from in body.block_ids().filter(|&block| !is_rest(block)) {
        for position in 0..body[from].exit.edges.len() {
            let edge = body[from].exit.edges[position].clone();
            if !is_rest(edge.to) || is_end(edge.to) {
                continue;
            }
            let [test, rest, end] = [(); 3].map(|()| body.add_block());
            body[from].exit.edges[position] = crate::ir::Edge { to: test, args: Vec::new() };
            let b = &mut Builder::new(facts.module, body, test, source[edge.to].exit.loc);
            let is_first = b.compare_with(Compare::Eq, thread, 0);
            b.exit(ExitKind::Branch, Some(is_first), &[rest, end]);
            b.block = rest;
            b.jump(edge.to, &edge.args);
            b.block = end;
            b.exit(ExitKind::Return, None, &[]);
        }
    }
}
