//! Takes closures apart, so that the body of a parallel loop gets its captured variables as plain arguments.

use super::{World, optimize};
use crate::analysis::{Users, summarize, written_fields};
use crate::ir::{Block, Builder, Compare, Function, Graph, Module, Nest, Op, Value};
use crate::types::{Field, Ty, authors_name};
use rustc_hash::FxHashMap;

/// A `Parallel` or a `Lambda` over a copy of its function that knows more about the captures; `None` if none would.
pub fn specialize(b: &mut Builder, world: &dyn World, inst: Value) -> Option<Value> {
    let (op, args) = (b.func[inst].op.clone(), b.func[inst].args.clone());
    let (id, first_operand, first_param) = op.binding()?;
    let original = world.body(id)?;
    let (mut body, uses) = (Function::clone(&original), original.use_counts());
    let (params, captures) = (original.params(), &args[first_operand..]);
    body[Block::ENTRY].params.truncate(first_param);
    let mut operands = args[..first_operand].to_vec();
    let mut changed = false;
    for (&param, &capture) in params[first_param..].iter().zip(captures) {
        let loc = b.loc;
        let pass = |body: &mut Function, operands: &mut Vec<Value>, b: &Builder, value: Value, name| {
            if b.func[value].op.is_constant() {
                return body.constant(b.func[value].op.clone(), b.ty(value));
            }
            operands.push(value);
            body.add_param(Block::ENTRY, b.ty(value), name)
        };
        let data = b.func[capture].clone();
        if uses[param.index()] == 0 {
            changed = true;
        } else if data.op.is_constant()
            || data.op == Op::Aggregate && (data.ty == Ty::DELEGATE || super::purity::holds_code(b.types(), data.ty))
            || b.func.uncast(capture) != capture
        {
            let parts: Vec<_> = data.args.iter().map(|&part| pass(&mut body, &mut operands, b, part, None)).collect();
            let value =
                Builder::insert(b.module, &mut body, Block::ENTRY, 0, loc, |inner| inner.ins(data.op, &parts, data.ty));
            body.replace(param, value);
            changed = true;
        } else {
            for (field, addresses) in unwritten_fields(b, world, id, param, capture) {
                let address = b.field_address(capture, field);
                let (value, name) =
                    (b.load(address), authors_name(&b.types().field(field).name).replace("this", "self"));
                let value = pass(&mut body, &mut operands, b, value, Some(name.into()));
                let slot = Builder::insert(b.module, &mut body, Block::ENTRY, 0, loc, |inner| inner.spill(value));
                addresses.into_iter().for_each(|address| body.replace(address, slot));
                changed = true;
            }
            changed |= b.is_never_null(capture) && fold_null_tests(&mut body, &original, param);
            operands.push(capture);
            body[Block::ENTRY].params.push(param);
        }
    }
    if !changed {
        return None;
    }
    body[Block::ENTRY].params.extend(&params[first_param + captures.len()..]);
    body.apply_replacements();
    // A loop that the runtime's C# starts is named after the author's method, and keeps the author's names.
    if b.types().is_library(body.method.owner) {
        body.method = b.func.method;
    }
    optimize(b.module, world, &mut body);
    let summary = summarize(b.module, &body);
    let id = b.module.add(body);
    b.module.set_summary(id, summary);
    let op = match op {
        Op::Parallel(nest) => Op::Parallel(Nest { body: id, ..Nest::clone(&nest) }.into()),
        _ => Op::Lambda(id),
    };
    Some(b.ins(op, &operands, b.ty(inst)))
}

/// For a parameter that is never null. Otherwise an object would have to exist only to be tested.
pub fn fold_null_tests(body: &mut Function, original: &Function, param: Value) -> bool {
    let mut changed = false;
    for test in original.insts() {
        if let (&Op::Compare(op @ (Compare::Eq | Compare::Ne)), &[object, null]) =
            (&original[test].op, &original[test].args[..])
            && original.uncast(object) == param
            && original.bits(null) == Some(0)
        {
            let outcome = body.constant(Op::Const((op == Compare::Ne).into()), Ty::BOOL);
            body.replace(test, outcome);
            changed = true;
        }
    }
    changed
}

/// The fields of a closure made here that the body reads and that nothing writes while it runs, with their addresses.
fn unwritten_fields(
    b: &Builder,
    world: &dyn World,
    id: crate::ir::FuncId,
    param: Value,
    closure: Value,
) -> Vec<(Field, Vec<Value>)> {
    let is_closure = b
        .types()
        .class_of(b.ty(closure))
        .is_some_and(|class| b.types().is_generated(class) || b.types().is_substitute(class));
    if !is_closure || !matches!(b.func[closure].op, Op::Allocate | Op::Slot(_)) {
        return Vec::new();
    }
    let body = b.module.function(id);
    let written = std::cell::LazyCell::new(|| written_fields(b.module, &body));
    let mut fields = std::collections::BTreeMap::<Field, Vec<Value>>::new();
    for inst in body.insts() {
        if let Op::FieldAddress(field) = body[inst].op
            && body.uncast(body[inst].args[0]) == param
            && (world.is_stable(field)
                || b.types().is_fixed(field)
                || written.as_ref().is_some_and(|written| !written.contains(&field)))
        {
            fields.entry(field).or_default().push(inst);
        }
    }
    fields.into_iter().collect()
}

/// Replaces loads from a closure that escapes by the one value that the field is ever given.
pub fn forward_stable_fields(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    if !func.has(|op| *op == Op::Allocate) {
        return false;
    }
    let users = Users::new(module, func);
    // By field: its only store, or `None` if there are more or its address is handed on.
    let (mut stores, mut loads) = (FxHashMap::<_, Option<Value>>::default(), Vec::new());
    for address in func.insts() {
        let Op::FieldAddress(field) = func[address].op else { continue };
        // Only a constructor sets a fixed field, so there each object can have a store of its own.
        let is_fixed = module.types.is_fixed(field);
        let is_stable = is_fixed || world.is_stable(field);
        let field = (field, is_fixed.then(|| func.base(address)));
        for user in users.of(address).filter(|_| is_stable) {
            match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
                Some((load, Op::Load(_), _)) => loads.push((field, load)),
                Some((store, Op::Store(_), 0)) => {
                    _ = stores.entry(field).and_modify(|only| *only = None).or_insert(Some(store))
                }
                _ => _ = stores.insert(field, None),
            }
        }
    }
    drop(users);
    let (graph, defining_blocks) = (Graph::new(func), func.defining_blocks());
    let mut changed = false;
    for (field, load) in loads {
        let Some(&Some(store)) = stores.get(&field) else { continue };
        let (Some(store_block), Some(load_block)) = (defining_blocks[store.index()], defining_blocks[load.index()])
        else {
            continue;
        };
        let [stored_to, loaded_from] = [store, load].map(|inst| func.base(func[inst].args[0]));
        let position = |inst| func[load_block].insts.iter().position(|&found| found == inst);
        if stored_to == loaded_from
            && func[stored_to].op == Op::Allocate
            && graph.dominates(store_block, load_block)
            && position(store) < position(load)
        {
            func.replace(load, func[store].args[1]);
            changed = true;
        }
    }
    func.apply_replacements();
    changed
}
