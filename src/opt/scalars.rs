//! Passes a struct from block to block as its fields, so that `sum += v[i]` on a `Vector3` is three sums to the analyses.

use super::outline::operands_in;
use super::simplify;
use crate::ir::{Block, Builder, Function, Module, Op, Value};
use crate::types::Ty;

const MAX_FIELDS: usize = 16;
const MAX_SPLITS: usize = 32;

pub fn split_struct_params(module: &Module, func: &mut Function) {
    for _ in 0..MAX_SPLITS {
        let Some((block, position, parts)) = find(module, func) else { return };
        split(module, func, block, position, &parts);
        simplify(module, func);
    }
}

/// A parameter to which some edge gives a struct that was put together from these types.
fn find(module: &Module, func: &Function) -> Option<(Block, usize, Vec<Ty>)> {
    func.blocks.iter().flat_map(|block| &block.exit.edges).find_map(|edge| {
        let is_struct = |&arg: &Value| {
            func[arg].op == Op::Aggregate
                && func[arg].args.len() <= MAX_FIELDS
                && func[arg].ty != Ty::DELEGATE
                && module.types.as_array(func[arg].ty).is_none()
        };
        let position = edge.args.iter().position(is_struct)?;
        Some((edge.to, position, func[edge.args[position]].args.iter().map(|&part| func[part].ty).collect()))
    })
}

fn split(module: &Module, func: &mut Function, block: Block, position: usize, parts: &[Ty]) {
    for from in func.block_ids() {
        for at in 0..func[from].exit.edges.len() {
            if func[from].exit.edges[at].to != block {
                continue;
            }
            let (whole, loc) = (func[from].exit.edges[at].args.remove(position), func[from].exit.loc);
            let b = &mut Builder::new(module, func, from, loc);
            let values: Vec<_> = (0..parts.len() as u32).map(|index| b.extract(whole, index)).collect();
            func[from].exit.edges[at].args.extend(values);
        }
    }
    let whole = func[block].params.remove(position);
    let (ty, name, loc) = (func[whole].ty, func[whole].name.clone(), func[block].exit.loc);
    let fields = module.types.layout_or_opaque(ty).fields.clone();
    let params: Vec<_> = (parts.iter().zip(&fields))
        .map(|(&part, field)| {
            let field = crate::types::authors_name(&field.name);
            func.add_param(block, part, name.as_ref().map(|name| format!("{name}_{field}").into()))
        })
        .collect();
    // Each block puts the struct together for itself, so that none uses a value of a loop's header but its parameters.
    for user in
        func.block_ids().filter(|&user| operands_in(func, &[user]).any(|value| value == whole)).collect::<Vec<_>>()
    {
        let rebuilt = Builder::insert(module, func, user, 0, loc, |b| b.ins(Op::Aggregate, &params, ty));
        func.substitute_in(user, |value| if value == whole { rebuilt } else { value });
    }
}
