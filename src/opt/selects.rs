//! If-conversion: a short branch becomes selects, and a branch to a `throw` becomes a check.
//!
//! What `Math.Clamp` or `AsSpan` computes is then a plain expression, which the loop analyses can see through.

use super::recompute::speculated;
use super::{Copier, simplify};
use crate::analysis::is_speculatable;
use crate::ir::{Binary, Block, Builder, Edge, ExitKind, Function, Graph, Module, Op, Value};
use rustc_hash::FxHashSet;

const MAX_ARM_SIZE: usize = 16;
/// Each round converts one level of nested branches.
const MAX_ROUNDS: usize = 8;

pub fn branches_to_selects(module: &Module, func: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        let (source, graph, mut changed) = (func.clone(), Graph::new(func), FxHashSet::default());
        for &block in graph.order.iter().filter(|&&block| source[block].exit.kind == ExitKind::Branch) {
            let exit = &source[block].exit;
            let is_untouched = exit.edges.iter().all(|edge| !changed.contains(&edge.to));
            if is_untouched && convert(&mut Builder::new(module, func, block, exit.loc), &source, &graph) {
                changed.insert(block);
            }
        }
        if changed.is_empty() {
            return;
        }
        simplify(module, func);
    }
}

/// Whether the branch that ends the builder's block was replaced.
fn convert(b: &mut Builder, source: &Function, graph: &Graph) -> bool {
    let exit = &source[b.block].exit;
    let (condition, edges) = (exit.value.expect("a branch has a condition"), &exit.edges);
    let is_light = |block: Block| {
        let is_fine = |&inst: &Value| is_speculatable(source, inst) || matches!(source[inst].op, Op::Fault(_));
        source[block].insts.len() <= MAX_ARM_SIZE && source[block].insts.iter().all(is_fine)
    };
    let throws = |edge: &Edge| {
        let ends_in_fault = source[edge.to].insts.last().is_some_and(|&last| matches!(source[last].op, Op::Fault(_)));
        source[edge.to].exit.kind == ExitKind::Unreachable && ends_in_fault && is_light(edge.to)
    };
    if let Some(side) = edges.iter().position(throws) {
        run_ahead(b, source, &edges[side], condition, side);
        b.jump(edges[1 - side].to, &edges[1 - side].args);
        return true;
    }
    let is_arm = |edge: &Edge| {
        graph.preds(edge.to).len() == 1 && source[edge.to].exit.kind == ExitKind::Jump && is_light(edge.to)
    };
    let onward = |side: usize| if is_arm(&edges[side]) { &source[edges[side].to].exit.edges[0] } else { &edges[side] };
    let (first, second) = (onward(0), onward(1));
    // A choice of floats tells the analyses nothing, and nvcc knows best whether to branch for it.
    let is_choosable = |(&one, &other): (&Value, &Value)| one == other || !source[one].ty.is_float();
    if first.to != second.to || !first.args.iter().zip(&second.args).all(is_choosable) {
        return false;
    }
    let [then, otherwise] = [0, 1].map(|side| {
        let mut copier = if is_arm(&edges[side]) {
            run_ahead(b, source, &edges[side], condition, side)
        } else {
            Copier::in_place(source)
        };
        onward(side).args.iter().map(|&arg| copier.value(b, arg)).collect::<Vec<_>>()
    });
    let args: Vec<_> =
        then.into_iter().zip(otherwise).map(|(then, otherwise)| b.select(condition, then, otherwise)).collect();
    b.jump(first.to, &args);
    true
}

/// Copies the block on one side of a branch to before it. Its checks fail only if that side is taken.
fn run_ahead<'a>(b: &mut Builder, source: &'a Function, edge: &Edge, condition: Value, side: usize) -> Copier<'a> {
    let mut copier = Copier::in_place(source);
    source[edge.to].params.iter().zip(&edge.args).for_each(|(&param, &arg)| copier.bind(param, arg));
    for &inst in &source[edge.to].insts {
        let data = &source[inst];
        let mut args: Vec<_> = data.args.iter().map(|&arg| copier.value(b, arg)).collect();
        b.loc = data.loc;
        if matches!(data.op, Op::Fault(_)) {
            let is_taken = if side == 0 { condition } else { b.not(condition) };
            args[0] = b.binary(Binary::And, is_taken, args[0]);
        }
        let copy = b.ins(speculated(data), &args, data.ty);
        b.func.suggest_name(copy, data.name.clone());
        copier.bind(inst, copy);
    }
    copier
}
