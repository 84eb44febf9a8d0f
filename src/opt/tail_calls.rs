//! Methods that call one another with IL's `tail.` prefix, as F# writes mutual recursion, use no stack in .NET. Here
//! they become one function, in which each such call is a jump.

use super::inline;
use crate::ir::{Block, Builder, Exit, ExitKind, Function, Module, Op, Value};
use crate::metadata::Il;
use crate::types::{Method, Ty, TyKind, Types};
use indexmap::{IndexMap, IndexSet};

/// Larger groups stay recursive, because each member's function holds the code of all.
const MAX_METHODS: usize = 32;

/// `func` and the results of `lift` are methods as they were lifted.
pub fn join_tail_calls(module: &Module, func: Function, lift: impl Fn(Method) -> Function) -> Function {
    // Spares most methods a second reading of their IL.
    let returns_call =
        |block: Block| func[block].exit.kind == ExitKind::Return && last_call(module, &func, block).is_some();
    if module.types.is_library(func.method.owner) || !func.block_ids().any(returns_call) {
        return func;
    }
    let cycle = cycle_through(module.types, func.method);
    if cycle.is_empty() {
        return func;
    }
    let bodies: Vec<_> = cycle.into_iter().map(lift).collect();
    if bodies.iter().any(|body| body.result != func.result) {
        return func;
    }

    let mut joined = Function::new(func.method, func.role, func.result);
    let copy_params = |joined: &mut Function, block, from: &Function| -> Vec<Value> {
        from.params().iter().map(|&param| joined.add_param(block, from[param].ty, from[param].name.clone())).collect()
    };
    let (args, loc) = (copy_params(&mut joined, Block::ENTRY, &func), module.start_of(func.method));
    let starts: IndexMap<_, _> = bodies.iter().map(|body| (body.method, joined.add_block())).collect();
    joined[Block::ENTRY].exit = Exit::jump(starts[&func.method], args, loc);
    for body in &bodies {
        let params = copy_params(&mut joined, starts[&body.method], body);
        let b = &mut Builder::new(module, &mut joined, starts[&body.method], loc);
        let result = inline(b, body, &params);
        b.ret(result);
    }
    for block in joined.block_ids() {
        if let Some((call, callee)) = last_call(module, &joined, block)
            && let Some(&start) = starts.get(&callee)
            && only_returns(&joined, block, call)
        {
            joined[block].insts.pop();
            joined[block].exit = Exit::jump(start, joined[call].args.to_vec(), joined[call].loc);
        }
    }
    joined
}

fn last_call(module: &Module, func: &Function, block: Block) -> Option<(Value, Method)> {
    let &call = func[block].insts.last()?;
    let Op::Call(callee) = func[call].op else { return None };
    Some((call, module.method(callee)?))
}

/// Whether all that follows a block is a return of its last call's result.
fn only_returns(func: &Function, block: Block, call: Value) -> bool {
    let exit = &func[block].exit;
    let is_result = exit.operands().eq((func.result != Ty::VOID).then_some(call));
    match &exit.edges[..] {
        [] => exit.kind == ExitKind::Return && is_result,
        [edge] => {
            let next = &func[edge.to];
            let returns_param = next.exit.kind == ExitKind::Return && next.exit.value == next.params.first().copied();
            is_result && next.insts.is_empty() && returns_param
        }
        _ => false,
    }
}

/// The methods that tail calls lead to from `start`, and from which they lead back. Empty if there is no such cycle.
fn cycle_through(types: &Types, start: Method) -> IndexSet<Method> {
    let mut callees = IndexMap::new();
    let mut work = vec![start];
    while let Some(method) = work.pop().filter(|_| callees.len() < MAX_METHODS) {
        if !callees.contains_key(&method) {
            callees.insert(method, tail_callees(types, method));
            work.extend(&callees[&method]);
        }
    }
    let (mut cycle, mut work) = (IndexSet::new(), vec![start]);
    while let Some(callee) = work.pop() {
        let callers = callees.iter().filter(|(_, callees)| callees.contains(&callee));
        work.extend(callers.map(|(&caller, _)| caller).filter(|&caller| cycle.insert(caller)));
    }
    cycle
}

fn tail_callees(types: &Types, method: Method) -> Vec<Method> {
    let assembly = types.assembly(method.def);
    let body = assembly.method(method.def.row()).has_body.then(|| assembly.body(method.def.row()));
    let Some(Ok(body)) = body else { return Vec::new() };
    let callee = |il: &Il| match *il {
        Il::Call(token) | Il::CallVirtual(token) => {
            types.resolve_method(method.def.assembly, token, types.generics(method)).ok()
        }
        _ => None,
    };
    let calls = body.instructions.iter().filter(|instruction| instruction.tail);
    calls.filter_map(|call| callee(&call.il)).filter(|&callee| !may_see_callers_frame(types, callee)).collect()
}

/// A jump reuses the caller's variables, so no argument may point at one.
fn may_see_callers_frame(types: &Types, method: Method) -> bool {
    let can_point = |&ty: &Ty| match types.kind(ty) {
        TyKind::ByRef(_) | TyKind::Pointer(_) => true,
        TyKind::Named(def, _) => types.attribute(def, "IsByRefLike").is_some(),
        _ => false,
    };
    types.parameters(method).map_or(true, |parameters| parameters.iter().any(can_point))
}
