//! Keeps the values in the message of `Debug.Assert(c, $"{x}")` and of `throw new X(c ? $"{x}" : "b")`. Such a text is made on
//! one of the paths that join just before the fault, so the fault is copied to the end of that path.

use crate::analysis::Users;
use crate::ir::{Block, Builder, Edge, Effects, Function, Module, Op, Value};
use rustc_hash::FxHashMap;

/// Says whether anything changed.
pub fn raise_before_joins(module: &Module, func: &mut Function) -> bool {
    if !func.has(|op| matches!(op, Op::Text(_))) {
        return false;
    }
    let Some((from, edge, position)) = find_edge(module, func) else { return false };
    let (Edge { to: join, mut args }, copy) = (func[from].exit.edges[edge].clone(), func.add_block());
    func[from].exit.edges[edge] = Edge { to: copy, args: Vec::new() };
    let mut copies: FxHashMap<_, _> = func[join].params.iter().copied().zip(args.iter().copied()).collect();
    let insts = up_to_fault(module, func, join).expect("it was found").to_vec();
    let loc = func[from].exit.loc;
    let b = &mut Builder::new(module, func, copy, loc);
    for inst in insts {
        let data = b.func[inst].clone();
        let operands: Vec<_> = data.args.iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
        b.loc = data.loc;
        copies.insert(inst, b.ins(data.op, &operands, data.ty));
    }
    // If the copy has not fired, neither will the fault itself.
    args[position] = b.zero(b.ty(args[position]));
    b.jump(join, &args);
    true
}

/// A block's instructions up to the first that has an effect, if that is a fault.
fn up_to_fault<'a>(module: &Module, func: &'a Function, block: Block) -> Option<&'a [Value]> {
    let insts = &func[block].insts;
    let last = insts.iter().position(|&inst| module.effects(&func[inst].op) != Effects::NONE)?;
    matches!(func[insts[last]].op, Op::Fault(_)).then(|| &insts[..=last])
}

/// A block, its edge, and the position there of a text that only goes into the next block's fault.
fn find_edge(module: &Module, func: &Function) -> Option<(Block, usize, usize)> {
    let users = Users::new(module, func);
    let text_on = |edge: &Edge| {
        let fault = *up_to_fault(module, func, edge.to)?.last()?;
        let is_wanted = |(&arg, &param): (&Value, &Value)| {
            matches!(func[func.uncast(arg)].op, Op::Text(_)) && is_only_for(func, &users, param, fault)
        };
        edge.args.iter().zip(&func[edge.to].params).position(is_wanted)
    };
    func.block_ids().find_map(|from| {
        func[from].exit.edges.iter().enumerate().find_map(|(index, edge)| Some((from, index, text_on(edge)?)))
    })
}

fn is_only_for(func: &Function, users: &Users, value: Value, fault: Value) -> bool {
    users.of(value).all(|user| {
        user.is_some_and(|(user, _)| {
            user == fault || func[user].op == Op::Convert && is_only_for(func, users, user, fault)
        })
    })
}
