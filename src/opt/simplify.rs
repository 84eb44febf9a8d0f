//! Folds instructions and branches, and removes what is dead.

use super::flow;
use crate::ir::{Block, Builder, Effects, Exit, ExitKind, Function, Module, Op, Value, reverse_postorder};

pub fn simplify(module: &Module, func: &mut Function) {
    loop {
        fold(module, func);
        flow::renumber(func);
        remove_dead(module, func);
        if !(remove_trivial_params(func) | flow::shorten(func)) {
            return;
        }
    }
}

/// One pass in order, which follows only the edges that folding leaves, so that constants travel through joins.
fn fold(module: &Module, func: &mut Function) {
    let order = reverse_postorder(func);
    let mut unseen_edges = vec![0; func.blocks.len()];
    order.iter().flat_map(|&block| &func[block].exit.edges).for_each(|edge| unseen_edges[edge.to.index()] += 1);
    let mut arrivals: Vec<Vec<Vec<Value>>> = vec![Vec::new(); func.blocks.len()];
    for block in order {
        func[block].exit.edges.iter().for_each(|edge| unseen_edges[edge.to.index()] -= i32::from(edge.to != block));
        if unseen_edges[block.index()] == 0 && block != Block::ENTRY {
            let Some((first, others)) = arrivals[block.index()].split_first() else { continue };
            for (position, param) in func[block].params.clone().into_iter().enumerate() {
                if others.iter().all(|args| args[position] == first[position]) {
                    func.replace(param, first[position]);
                }
            }
        }
        fold_block(module, func, block);
        func[block].exit.edges.iter().for_each(|edge| arrivals[edge.to.index()].push(edge.args.clone()));
    }
    func.apply_replacements();
}

fn fold_block(module: &Module, func: &mut Function, block: Block) {
    for inst in std::mem::take(&mut func[block].insts) {
        func.resolve_args(inst);
        let data = func[inst].clone();
        match Builder::new(module, func, block, data.loc).fold(&data.op, &data.args, data.ty) {
            Some(simpler) => func.replace(inst, simpler),
            None => func[block].insts.push(inst),
        }
        let never_returns = |&last: &Value| match func[last].op {
            Op::Fault(_) => func.bits(func[last].args[0]) == Some(1),
            _ => false,
        };
        if func[block].insts.last().is_some_and(never_returns) {
            func[block].exit = Exit { loc: data.loc, ..Exit::default() };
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

/// The edges into each block, as the predecessor and the edge's position in its exit.
pub(super) fn incoming(func: &Function) -> Vec<Vec<(Block, usize)>> {
    let mut incoming = vec![Vec::new(); func.blocks.len()];
    for block in func.block_ids() {
        func[block]
            .exit
            .edges
            .iter()
            .enumerate()
            .for_each(|(position, edge)| incoming[edge.to.index()].push((block, position)));
    }
    incoming
}

/// Replaces a parameter that only ever gets one other value. The dead parameter goes in the next round.
fn remove_trivial_params(func: &mut Function) -> bool {
    let incoming = incoming(func);
    let mut changed = false;
    for block in func.block_ids().skip(1) {
        for (position, param) in func[block].params.clone().into_iter().enumerate() {
            let args: Vec<_> = incoming[block.index()]
                .iter()
                .map(|&(from, edge)| func[from].exit.edges[edge].args[position])
                .collect();
            let mut others = args.into_iter().map(|arg| func.resolve(arg)).filter(|&arg| arg != param);
            if let Some(only) = others.next().filter(|&first| others.all(|arg| arg == first)) {
                func.replace(param, only);
                changed = true;
            }
        }
    }
    func.apply_replacements();
    changed
}

fn remove_dead(module: &Module, func: &mut Function) {
    let incoming = incoming(func);
    let mut places = vec![None; func.values.len()];
    let mut work: Vec<Value> = func.params().to_vec();
    for block in func.block_ids() {
        func[block]
            .params
            .iter()
            .enumerate()
            .for_each(|(position, param)| places[param.index()] = Some((block, position)));
        work.extend(func[block].insts.iter().filter(|&&inst| module.effects(&func[inst].op).any(Effects::OBSERVABLE)));
        work.extend(func[block].exit.value);
    }
    let mut is_live = vec![false; func.values.len()];
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            work.extend(&func[value].args);
            if let Some((block, position)) = places[value.index()] {
                work.extend(
                    incoming[block.index()].iter().map(|&(from, edge)| func[from].exit.edges[edge].args[position]),
                );
            }
        }
    }
    for block in func.block_ids() {
        func[block].insts.retain(|inst| is_live[inst.index()]);
        let params = func[block].params.clone();
        for &(from, edge) in &incoming[block.index()] {
            let mut params = params.iter();
            func[from].exit.edges[edge].args.retain(|_| params.next().is_some_and(|param| is_live[param.index()]));
        }
        func[block].params.retain(|param| is_live[param.index()]);
    }
}
