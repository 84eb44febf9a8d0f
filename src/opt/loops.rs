//! Puts loops into the form that the loop passes expect.

use super::Recomputer;
use super::outline::operands_in;
use crate::analysis::{LoopId, Loops, is_computable, is_speculatable};
use crate::ir::{
    Access, Binary, Block, Builder, Compare, Effects, Exit, ExitKind, Function, LoopKind, Module, Op, Value,
};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// Gives each loop one block that leads into it and nowhere else. Simplifying removes those that stay empty.
pub fn add_preheaders(func: &mut Function) {
    let loops = Loops::new(func);
    let lacking = loops.ids().filter(|&id| loops.preheader(id).is_none());
    let entries = |id| loops.entries(id).map(|(pred, edge)| (pred, edge.args.clone())).collect::<Vec<_>>();
    for (header, entries) in lacking.map(|id| (loops[id].header, entries(id))).collect::<Vec<_>>() {
        let (preheader, mut args) = (func.add_block(), entries[0].1.clone());
        let differs: Vec<_> =
            (0..args.len()).map(|at| entries.iter().any(|(_, other)| other[at] != args[at])).collect();
        for (arg, _) in args.iter_mut().zip(&differs).filter(|(_, differs)| **differs) {
            *arg = func.add_param(preheader, func[*arg].ty, None);
        }
        func[preheader].exit = Exit::jump(header, args, func[header].exit.loc);
        for (pred, _) in entries {
            for edge in func[pred].exit.edges.iter_mut().filter(|edge| edge.to == header) {
                let mut differs = differs.iter();
                edge.args.retain(|_| differs.next() == Some(&true));
                edge.to = preheader;
            }
        }
    }
}

/// Where two paths meet at a loop's header, what they bring passes through the loop as if it were carried. The code then
/// takes it from the preheader, which must exist.
pub fn take_unchanged_from_preheaders(func: &mut Function) {
    let source = func.clone();
    let loops = Loops::new(&source);
    for (id, preheader) in loops.ids().filter_map(|id| Some((id, loops.preheader(id)?))) {
        let (header, starts) = (loops[id].header, &source[preheader].exit.edges[0].args);
        for (at, (&param, &start)) in source[header].params.iter().zip(starts).enumerate() {
            let edges = loops[id].blocks.iter().flat_map(|&block| &source[block].exit.edges);
            if edges.filter(|edge| edge.to == header).all(|edge| edge.args[at] == param) {
                func.suggest_name(start, source[param].name.clone());
                func.replace(param, start);
            }
        }
    }
    func.apply_replacements();
}

/// Moves a bound such as `start[row + 1]` or `width / scale`, with its checks, from a loop's header to its preheader.
/// The header runs at least once, so that is safe. `choose` gives `None` to leave a loop alone, and otherwise whether
/// loads may move, which is right only if the loop does not change them. Gives the loads that moved.
pub fn hoist_from_headers(func: &mut Function, choose: impl Fn(&Loops, LoopId) -> Option<bool>) -> Vec<Value> {
    let loops = Loops::new(func);
    let hoistable = |id| {
        let moves_loads = choose(&loops, id)?;
        let insts = invariant_start(&loops, id, moves_loads);
        loops
            .tested_counter(id)
            .filter(|counter| insts.contains(&counter.bound) && !loops.is_invariant(counter.bound, id))?;
        Some((loops.preheader(id)?, loops[id].header, insts))
    };
    let moves: Vec<(Block, Block, Vec<Value>)> = loops.ids().filter_map(hoistable).collect();
    let mut loads = Vec::new();
    for (preheader, header, insts) in moves {
        func[header].insts.retain(|inst| !insts.contains(inst));
        loads.extend(insts.iter().filter(|&&inst| func[inst].op == Op::Load(Access::Plain)));
        func[preheader].insts.extend(insts);
    }
    loads
}

/// The header's invariant instructions, up to the first other one that could be seen to come before them.
fn invariant_start(loops: &Loops, id: LoopId, moves_loads: bool) -> Vec<Value> {
    let (func, mut moved, mut insts) = (loops.func, FxHashSet::default(), Vec::new());
    for &inst in &func[loops[id].header].insts {
        let can_move = match func[inst].op {
            Op::Load(Access::Plain) => moves_loads && !matches!(func[func.base(func[inst].args[0])].op, Op::Slot(_)),
            Op::Fault(_) | Op::Binary(Binary::Div | Binary::Rem) => true,
            _ => is_speculatable(func, inst),
        };
        if can_move && func[inst].args.iter().all(|arg| moved.contains(arg) || !loops.is_inside(*arg, id)) {
            moved.insert(inst);
            insts.push(inst);
        } else if !is_speculatable(func, inst) {
            break;
        }
    }
    insts
}

/// A loop whose header has only its iteration's number and what it carries, and only tests the number.
pub struct Numbered {
    pub preheader: Block,
    pub header: Block,
    /// The first block of an iteration, and the last, which is empty.
    pub body: Block,
    pub latch: Block,
    /// Where it goes on afterwards. This block has no parameters.
    pub after: Block,
    /// Two `uint`s.
    pub number: Value,
    pub trips: Value,
    pub carried: Vec<Value>,
    pub initial: Vec<Value>,
    pub next: Vec<Value>,
}

/// For a counted loop of 32 bits that ends, has one exit and a preheader, and whose header has no effect. `func` is a
/// clone of the loops' function. Gives `None`, and changes nothing, if what the header loads is used afterwards.
pub fn number_iterations(module: &Module, func: &mut Function, loops: &Loops, id: LoopId) -> Option<Numbered> {
    let (source, old, counter) = (loops.func, loops[id].header, loops.counter(id)?);
    let (preheader, params) = (loops.preheader(id)?, &source[old].params);
    let (into_body, way_out) = source[old].exit.edges.iter().partition::<Vec<_>, _>(|edge| edge.to == counter.body);
    let carried: Vec<_> = params.iter().copied().filter(|&param| loops.induction(id, param).is_none()).collect();
    let outside: Vec<_> = source.block_ids().filter(|&block| !loops[id].contains(block)).collect();
    let is_lost = |&value: &Value| loops.is_inside(value, id) && !carried.contains(&value);
    let lost: IndexSet<_> = operands_in(source, &outside).chain(way_out[0].args.clone()).filter(is_lost).collect();
    if !lost
        .iter()
        .all(|&value| is_computable(source, value, |value| params.contains(&value) || !loops.is_inside(value, id)))
    {
        return None;
    }
    let of_carried = |args: &[Value]| {
        params.iter().zip(args).filter(|(param, _)| carried.contains(param)).map(|(_, &arg)| arg).collect::<Vec<_>>()
    };
    let [header, body, latch, after] = [(); 4].map(|()| func.add_block());
    let number = func.add_param(header, Ty::U32, Some("iteration".into()));
    func[header].params.extend(&carried);
    let next: Vec<_> = carried.iter().map(|&param| func.add_param(latch, source[param].ty, None)).collect();
    for &from in &loops[id].latches {
        for edge in func[from].exit.edges.iter_mut().filter(|edge| edge.to == old) {
            (edge.to, edge.args) = (latch, of_carried(&edge.args));
        }
    }
    let mut recomputer = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    let b = &mut Builder::new(module, func, preheader, loops.loc(id));
    let (trips, zero, initial) =
        (recomputer.trips(b, &counter), b.zero(Ty::U32), of_carried(&source[preheader].exit.edges[0].args));
    b.jump(header, &[&[zero], &initial[..]].concat());
    b.block = header;
    let has_more = b.compare(Compare::Lt, number, trips);
    b.exit(ExitKind::Branch, Some(has_more), &[body, after]);
    b.block = body;
    let inductions: Vec<_> = params.iter().filter_map(|&param| loops.induction(id, param)).collect();
    let values: Vec<_> = inductions.iter().map(|induction| recomputer.after(b, induction, number)).collect();
    inductions.iter().zip(values).for_each(|(induction, value)| b.func.replace(induction.param, value));
    b.jump(old, &[]);
    b.func[old].params.clear();
    b.func[old].loop_kind = LoopKind::Written;
    b.block = old;
    b.jump(counter.body, &into_body[0].args);
    let back = b.func.add_block();
    b.block = latch;
    b.jump(back, &[]);
    b.block = back;
    let following = b.binary_with(Binary::Add, number, 1);
    b.jump(header, &[&[following], &next[..]].concat());
    b.block = after;
    let mut at_end = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    carried.iter().for_each(|&param| at_end.bind(param, param));
    for induction in inductions.iter().filter(|_| !lost.is_empty()) {
        let last = at_end.after(b, induction, trips);
        at_end.bind(induction.param, last);
    }
    let last: FxHashMap<_, _> = lost.into_iter().map(|value| (value, at_end.value(b, value))).collect();
    let mend = |operand: &mut Value| *operand = last.get(operand).copied().unwrap_or(*operand);
    let mut args = way_out[0].args.clone();
    args.iter_mut().for_each(mend);
    b.jump(way_out[0].to, &args);
    for block in outside {
        func[block].insts.clone().into_iter().for_each(|inst| func[inst].args.iter_mut().for_each(mend));
        func[block].exit.operands_mut().for_each(mend);
    }
    // With one way round, the latch's parameters would only hide what the next values are.
    let mut next = next;
    if let [from] = loops[id].latches[..]
        && let [edge] = &mut func.blocks[from.index()].exit.edges[..]
    {
        let passed = std::mem::take(&mut edge.args);
        std::mem::take(&mut func[latch].params)
            .into_iter()
            .zip(&passed)
            .for_each(|(param, &arg)| func.replace(param, arg));
        next = passed;
    }
    let next = next.into_iter().map(|value| func.resolve(value)).collect();
    func.apply_replacements();
    Some(Numbered { preheader, header, body, latch, after, number, trips, carried, initial, next })
}

/// Skips the innermost loops that end, do nothing that shows, and give nothing to the code after them. Says whether any.
pub fn skip_idle_loops(module: &Module, func: &mut Function) -> bool {
    let loops = Loops::new(func);
    let way_out = |id| {
        let is_quiet = |inst: Value| !module.effects(&func[inst].op).any(Effects::OBSERVABLE | Effects::ALLOCATES);
        let ends = loops.is_innermost(id) && loops.has_one_exit(id) && loops.counter(id)?.always_ends(func);
        let edge = func[loops[id].header].exit.edges.iter().find(|edge| !loops[id].contains(edge.to))?;
        let outside: Vec<_> = loops.graph.order.iter().copied().filter(|&block| !loops[id].contains(block)).collect();
        let is_used = operands_in(func, &outside).chain(edge.args.clone()).any(|value| loops.is_inside(value, id));
        (ends && !is_used && loops.insts(id).into_iter().all(is_quiet)).then(|| (loops[id].header, edge.clone()))
    };
    let idle: Vec<_> = loops.ids().filter_map(way_out).collect();
    for (header, edge) in &idle {
        func[*header].exit = Exit::jump(edge.to, edge.args.to_vec(), func[*header].exit.loc);
    }
    !idle.is_empty()
}
