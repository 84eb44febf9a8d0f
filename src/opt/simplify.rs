//! Folds instructions and branches, and removes what is dead.

use super::flow;
use crate::ir::{
    Block, Builder, Effects, Exit, ExitKind, Function, Inst, Module, Op, Value, Values, reverse_postorder,
};
use smallvec::SmallVec;

/// Each is a block, and the edge's position in its exit.
type Edges = SmallVec<[(Block, u32); 2]>;

pub fn simplify(module: &Module, func: &mut Function) {
    loop {
        fold(module, func);
        flow::renumber(func);
        let incoming = incoming(func);
        remove_dead(module, func, &incoming);
        if !(remove_trivial_params(func, &incoming) | flow::shorten(func)) {
            return;
        }
    }
}

/// One pass in order, which follows only the edges that folding leaves, so that constants travel through joins.
fn fold(module: &Module, func: &mut Function) {
    let order = reverse_postorder(func);
    let mut unseen_edges = vec![0; func.blocks.len()];
    order.iter().flat_map(|&block| &func[block].exit.edges).for_each(|edge| unseen_edges[edge.to.index()] += 1);
    let mut arrivals = no_edges(func);
    for block in order {
        func[block].exit.edges.iter().for_each(|edge| unseen_edges[edge.to.index()] -= i32::from(edge.to != block));
        if unseen_edges[block.index()] == 0 && block != Block::ENTRY {
            let Some((&first, others)) = arrivals[block.index()].split_first() else { continue };
            for position in 0..func[block].params.len() {
                let value = passed(func, first, position);
                if others.iter().all(|&other| passed(func, other, position) == value) {
                    func.replace(func[block].params[position], value);
                }
            }
        }
        fold_block(module, func, block);
        add_edges(func, block, &mut arrivals);
    }
    func.apply_replacements();
}

fn fold_block(module: &Module, func: &mut Function, block: Block) {
    for inst in func.take_insts(block) {
        func.resolve_args(inst);
        let Inst { ref op, ref args, ty, loc, .. } = func[inst];
        let (op, args) = (op.clone(), Values::from_slice(args));
        match Builder::new(module, func, block, loc).fold(&op, &args, ty) {
            Some(simpler) => func.replace(inst, simpler),
            None => func[block].insts.push(inst),
        }
        let never_returns = |&last: &Value| match func[last].op {
            Op::Fault(_) => func.bits(func[last].args[0]) == Some(1),
            _ => false,
        };
        if func[block].insts.last().is_some_and(never_returns) {
            func[block].exit = Exit { loc, ..Exit::default() };
            return;
        }
    }
    func.resolve_exit(block);
    let mut exit = std::mem::take(&mut func[block].exit);
    if let (Some(value), [first, rest @ ..]) = (exit.value, &exit.edges[..]) {
        if let Some(edge) =
            func.bits(value).map(|bits| exit.edge_for(bits)).or(rest.iter().all(|edge| edge == first).then_some(first))
        {
            exit = Exit::jump(edge.to, edge.args.clone(), exit.loc);
        } else if exit.kind == ExitKind::Branch && func[value].op == Op::Not {
            exit.value = Some(func[value].args[0]);
            exit.edges.reverse();
        }
    }
    func[block].exit = exit;
}

/// The edges into each block.
pub(super) fn incoming(func: &Function) -> Vec<Edges> {
    let mut incoming = no_edges(func);
    func.block_ids().for_each(|block| add_edges(func, block, &mut incoming));
    incoming
}

fn no_edges(func: &Function) -> Vec<Edges> {
    func.blocks.iter().map(|_| Edges::new()).collect()
}

fn add_edges(func: &Function, from: Block, incoming: &mut [Edges]) {
    func[from].exit.edges.iter().zip(0..).for_each(|(edge, position)| incoming[edge.to.index()].push((from, position)));
}

/// What an edge gives one of its target's parameters.
fn passed(func: &Function, (from, edge): (Block, u32), position: usize) -> Value {
    func[from].exit.edges[edge as usize].args[position]
}

/// Replaces a parameter that only ever gets one other value. The dead parameter goes in the next round.
fn remove_trivial_params(func: &mut Function, incoming: &[Edges]) -> bool {
    let mut changed = false;
    for block in func.block_ids().skip(1) {
        for position in 0..func[block].params.len() {
            let param = func[block].params[position];
            let args = incoming[block.index()].iter().map(|&edge| func.resolve(passed(func, edge, position)));
            let mut others = args.filter(|&arg| arg != param);
            if let Some(only) = others.next().filter(|&first| others.all(|arg| arg == first)) {
                func.replace(param, only);
                changed = true;
            }
        }
    }
    func.apply_replacements();
    changed
}

fn remove_dead(module: &Module, func: &mut Function, incoming: &[Edges]) {
    let mut places = vec![None; func.values.len()];
    let mut work: Vec<Value> = func.params().to_vec();
    for block in func.block_ids() {
        func[block]
            .params
            .iter()
            .zip(0u32..)
            .for_each(|(param, position)| places[param.index()] = Some((block, position)));
        work.extend(func[block].insts.iter().filter(|&&inst| module.effects(&func[inst].op).any(Effects::OBSERVABLE)));
        work.extend(func[block].exit.value);
    }
    let mut is_live = vec![false; func.values.len()];
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            work.extend(&func[value].args);
            if let Some((block, position)) = places[value.index()] {
                work.extend(incoming[block.index()].iter().map(|&edge| passed(func, edge, position as usize)));
            }
        }
    }
    for block in func.block_ids() {
        func[block].insts.retain(|inst| is_live[inst.index()]);
        if func[block].params.iter().all(|param| is_live[param.index()]) {
            continue;
        }
        let params = func[block].params.clone();
        for &(from, edge) in &incoming[block.index()] {
            let mut params = params.iter();
            func[from].exit.edges[edge as usize]
                .args
                .retain(|_| params.next().is_some_and(|param| is_live[param.index()]));
        }
        func[block].params.retain(|param| is_live[param.index()]);
    }
}
