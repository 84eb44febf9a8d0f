//! If-conversion: a short branch becomes selects, and a branch to a `throw` becomes a check.
//!
//! What `Math.Clamp` or `AsSpan` computes is then a plain expression, which the loop analyses can see through.

use super::recompute::speculated;
use super::{Copier, simplify};
use crate::analysis::is_speculatable;
use crate::ir::{Binary, Block, Builder, Compare, Edge, Exit, ExitKind, Function, Graph, Module, Op, Value};
use rustc_hash::FxHashSet;

const MAX_ARM_SIZE: usize = 16;
/// Each round converts one level of nested branches.
const MAX_ROUNDS: usize = 8;

/// A choice of floats tells the analyses of subscripts nothing, and nvcc knows best whether to branch for it.
pub fn branches_to_selects(module: &Module, func: &mut Function) {
    convert_all(module, func, false);
}

pub fn branches_to_selects_of_floats_too(module: &Module, func: &mut Function) {
    convert_all(module, func, true);
}

fn convert_all(module: &Module, func: &mut Function, chooses_floats: bool) {
    for _ in 0..MAX_ROUNDS {
        let (source, graph, mut changed) = (func.clone(), Graph::new(func), FxHashSet::default());
        for &block in &graph.order {
            let exit = &source[block].exit;
            let b = &mut Builder::new(module, func, block, exit.loc);
            let is_converted = match &exit.kind {
                _ if exit.edges.iter().any(|edge| changed.contains(&edge.to)) => false,
                ExitKind::Branch => convert(b, &source, &graph, chooses_floats),
                ExitKind::Switch(cases) => check_cases(b, &source, cases),
                _ => false,
            };
            changed.extend(is_converted.then_some(block));
        }
        if changed.is_empty() {
            return;
        }
        simplify(module, func);
    }
}

fn is_light(func: &Function, block: Block) -> bool {
    let is_fine = |&inst: &Value| is_speculatable(func, inst) || matches!(func[inst].op, Op::Fault(_));
    let costs = |&&inst: &&Value| !matches!(func[inst].op, Op::Extract(_) | Op::Convert);
    func[block].insts.iter().filter(costs).count() <= MAX_ARM_SIZE && func[block].insts.iter().all(is_fine)
}

fn throws(func: &Function, edge: &Edge) -> bool {
    let ends_in_fault = func[edge.to].insts.last().is_some_and(|&last| matches!(func[last].op, Op::Fault(_)));
    func[edge.to].exit.kind == ExitKind::Unreachable && ends_in_fault && is_light(func, edge.to)
}

/// Turns the default of the switch that ends the builder's block into a check, if it throws, with the cases that share it.
fn check_cases(b: &mut Builder, source: &Function, cases: &[u64]) -> bool {
    let exit = &source[b.block].exit;
    let (value, default) = (exit.value.expect("a switch has a value"), &exit.edges[cases.len()]);
    let is_handled = |(_, edge): &(u64, Edge)| edge.to != default.to || edge.args != default.args;
    let (mut cases, edges): (Vec<_>, Vec<_>) =
        cases.iter().copied().zip(exit.edges.iter().cloned()).filter(is_handled).unzip();
    if !throws(source, default) || cases.is_empty() || cases.len() > MAX_ARM_SIZE {
        return false;
    }
    let is_handled = cases.iter().fold(b.bool(false), |any, &case| {
        let is_equal = b.compare_with(Compare::Eq, value, case);
        b.binary(Binary::Or, any, is_equal)
    });
    run_ahead(b, source, default, is_handled, 1);
    cases.pop();
    let kind = if cases.is_empty() { ExitKind::Jump } else { ExitKind::Switch(cases) };
    b.func[b.block].exit = Exit { value: (kind != ExitKind::Jump).then_some(value), kind, edges, loc: exit.loc };
    true
}

/// Whether the branch that ends the builder's block was replaced.
fn convert(b: &mut Builder, source: &Function, graph: &Graph, chooses_floats: bool) -> bool {
    let exit = &source[b.block].exit;
    let (condition, edges) = (exit.value.expect("a branch has a condition"), &exit.edges);
    if let Some(side) = edges.iter().position(|edge| throws(source, edge)) {
        run_ahead(b, source, &edges[side], condition, side);
        b.jump(edges[1 - side].to, &edges[1 - side].args);
        return true;
    }
    let is_arm = |edge: &Edge| {
        graph.preds(edge.to).len() == 1 && source[edge.to].exit.kind == ExitKind::Jump && is_light(source, edge.to)
    };
    let onward = |side: usize| if is_arm(&edges[side]) { &source[edges[side].to].exit.edges[0] } else { &edges[side] };
    let (first, second) = (onward(0), onward(1));
    let is_choosable = |(&one, &other): (&Value, &Value)| chooses_floats || one == other || !source[one].ty.is_float();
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
