//! Checks that a function is well formed, which means:
//! - each operand is a constant or a slot, or is defined earlier in its block or in one that dominates it;
//! - each edge passes one value of the right type for each parameter, and none leads to the entry;
//! - a block with no way out holds something that ends the thread, so that none was left half built;
//! - operands have the types that their operation needs.

use super::{Access, Binary, Block, Effects, ExitKind, Function, Graph, Module, Op, Value};
use crate::types::{Field, Ty};

/// Panics, naming the pass that came before, if the function is not well formed. Does nothing in release builds.
pub fn verify(module: &Module, func: &Function, pass: &str) {
    if cfg!(debug_assertions)
        && let Err(problem) = check(module, func)
    {
        panic!("after {pass}: {problem}\n{}", func.display(module));
    }
}

fn check(module: &Module, func: &Function) -> Result<(), String> {
    let (graph, defining_blocks) = (Graph::new(func), func.defining_blocks());
    let mut defined = vec![false; func.values.len()];
    for &block in &graph.order {
        let is_available = |defined: &[bool], value: Value| {
            func[value].op.needs_no_block()
                || defined[value.index()]
                    && defining_blocks[value.index()].is_some_and(|home| graph.dominates(home, block))
        };
        func[block].params.iter().for_each(|param| defined[param.index()] = true);
        for &inst in &func[block].insts {
            if !func[inst].args.iter().all(|&arg| is_available(&defined, arg)) {
                return Err(format!("an operand of v{} is not available", inst.0));
            }
            if !is_well_typed(module, func, inst) {
                return Err(format!("v{} is ill-typed", inst.0));
            }
            defined[inst.index()] = true;
        }
        let exit = &func[block].exit;
        let types = |values: &[Value]| values.iter().map(|&value| func[value].ty).collect::<Vec<_>>();
        let value = exit.value.map_or(Ty::VOID, |value| func[value].ty);
        let is_shaped = match &exit.kind {
            ExitKind::Jump => exit.edges.len() == 1,
            ExitKind::Branch => exit.edges.len() == 2 && value == Ty::BOOL,
            ExitKind::Switch(cases) => exit.edges.len() == cases.len() + 1 && value.is_integer(),
            ExitKind::Return => value == func.result,
            ExitKind::Unreachable => exit.edges.is_empty(),
        };
        let edges_fit =
            exit.edges.iter().all(|edge| edge.to != Block::ENTRY && types(&edge.args) == types(&func[edge.to].params));
        if !is_shaped || !edges_fit || !exit.operands().all(|value| is_available(&defined, value)) {
            return Err(format!("the exit of b{} is malformed", block.0));
        }
        let may_end_thread = |&inst: &Value| func[inst].op.own_effects().any(Effects::FAULTS);
        if exit.kind == ExitKind::Unreachable && !func[block].insts.iter().any(may_end_thread) {
            return Err(format!("control runs off the end of b{}", block.0));
        }
    }
    Ok(())
}

fn is_well_typed(module: &Module, func: &Function, inst: Value) -> bool {
    let (types, ty) = (module.types, func[inst].ty);
    let args: Vec<Ty> = func[inst].args.iter().map(|&arg| func[arg].ty).collect();
    match (&func[inst].op, &args[..]) {
        (Op::Negate | Op::Not, &[a]) => a == ty,
        (Op::Binary(Binary::Shl | Binary::Shr), &[a, count]) => a == ty && count == Ty::I32 && ty.bits() >= 32,
        (Op::Binary(_), &[a, b]) => {
            a == ty && b == ty && ty.primitive().is_some() && (ty.bits() >= 32 || ty == Ty::BOOL)
        }
        (Op::Compare(_) | Op::Overflows(_), &[a, b]) => a == b && types.is_scalar(a) && ty == Ty::BOOL,
        (Op::Convert, &[a]) => types.is_scalar(a) && types.is_scalar(ty) && ty != Ty::BOOL,
        (Op::Bitcast, &[a]) => types.is_scalar(a) && types.is_scalar(ty) && a.bits() == ty.bits(),
        (Op::Select, &[condition, a, b]) => condition == Ty::BOOL && a == ty && b == ty,
        (Op::Aggregate, _) => types.layout_or_opaque(ty).fields.iter().map(|field| field.ty).eq(args.iter().copied()),
        (Op::Extract(index), &[owner]) => types.field(Field { owner, index: *index }).ty == ty,
        (Op::FieldAddress(field), &[base]) => types.pointee(base) == Some(field.owner),
        (Op::Index, &[base, index]) => base == ty && index.is_integer(),
        (Op::Subscripts, _) => ty == Ty::I64 && args.len() % 2 == 1 && args.iter().all(|arg| arg.is_integer()),
        (Op::Load(Access::Speculative), _) => args == [types.pointer(ty), Ty::BOOL],
        (Op::Load(_), &[address]) => types.pointee(address) == Some(ty),
        (Op::Store(_), &[address, value]) => types.pointee(address) == Some(value),
        (Op::Allocate, _) => matches!(args[..], [Ty::I64] | [Ty::I64, Ty::BOOL]),
        (Op::Fault(fault), [condition, values @ ..]) => *condition == Ty::BOOL && values.len() == fault.value_count(),
        (Op::Call(callee), _) => module.body(*callee).is_none_or(|callee| {
            callee.result == ty && callee.params().iter().map(|&param| callee[param].ty).eq(args.iter().copied())
        }),
        (Op::Record(fault), values) => values.len() == fault.value_count(),
        (Op::Lambda(callee), _) => {
            module.body(*callee).is_none_or(|callee| parameter_types(&callee).starts_with(&args))
        }
        (Op::Parallel(nest), _) => {
            let Some((bounds, captures)) = args.split_at_checked(2 * nest.dims.len()) else { return false };
            let indices = bounds.iter().step_by(2);
            bounds.chunks(2).all(|range| range[0] == range[1] && range[0].is_integer())
                && nest.reductions.iter().all(|reduction| reduction.capture < captures.len())
                && indices.chain(captures).eq(&parameter_types(&module.function(nest.body)))
        }
        (op, _) => !op.needs_no_block() && *op != Op::Param,
    }
}

fn parameter_types(func: &Function) -> Vec<Ty> {
    func.params().iter().map(|&param| func[param].ty).collect()
}
