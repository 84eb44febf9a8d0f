//! Static fields that the host supplies become parameters, of each kernel and of each function on the way to a use.

use super::Static;
use crate::analysis::{Users, reachable};
use crate::ir::{Block, Builder, FuncId, Module, Op};
use crate::opt;
use crate::types::{FieldRef, authors_name};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

/// Gives each function's new parameters.
pub fn pass_statics(module: &Module, roots: &[FuncId]) -> FxHashMap<FuncId, Vec<Static>> {
    let functions = reachable(module, roots);
    let mut by_ref = IndexMap::<FieldRef, bool>::new();
    let mut needs = FxHashMap::<FuncId, IndexSet<FieldRef>>::default();
    // A function that native code calls takes what is bound to it first.
    let mut bound = FxHashMap::default();
    for &id in &functions {
        let func = module.function(id);
        let addresses: IndexSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Static(_))).collect();
        let users = (!addresses.is_empty()).then(|| Users::new(module, &func));
        for (address, users) in addresses.into_iter().zip(users.iter().cycle()) {
            let (Op::Static(field), usage) = (&func[address].op, users.trace(address).usage) else { continue };
            *by_ref.entry(*field).or_default() |= usage.writes || usage.captures || usage.returns || usage.shares;
            needs.entry(id).or_default().insert(*field);
        }
        bound.extend(func.insts().filter_map(|inst| {
            if let Op::Lambda(callee) = func[inst].op { Some((callee, func[inst].args.len())) } else { None }
        }));
    }
    let mut changed = !needs.is_empty();
    while std::mem::take(&mut changed) {
        for &id in &functions {
            let func = module.function(id);
            let inherited: Vec<_> = func
                .insts()
                .flat_map(|inst| func[inst].op.callees())
                .filter_map(|callee| needs.get(callee))
                .flatten()
                .copied()
                .collect();
            inherited.into_iter().for_each(|field| changed |= needs.entry(id).or_default().insert(field));
        }
    }
    let describe =
        |fields: IndexSet<FieldRef>| fields.into_iter().map(|field| Static { field, by_ref: by_ref[&field] }).collect();
    let needs: FxHashMap<FuncId, Vec<Static>> = needs.into_iter().map(|(id, fields)| (id, describe(fields))).collect();
    let affected = functions.iter().filter(|id| needs.contains_key(id));
    affected.clone().for_each(|&id| add_parameters(module, id, bound.get(&id).copied(), &needs));
    affected.for_each(|&id| module.edit(id, |func| opt::clean_up(module, func)));
    needs
}

fn add_parameters(module: &Module, id: FuncId, position: Option<usize>, needs: &FxHashMap<FuncId, Vec<Static>>) {
    let types = module.types;
    module.edit(id, |func| {
        let rest = func[Block::ENTRY].params.split_off(position.unwrap_or(module.function(id).params().len()));
        let mut params = FxHashMap::default();
        for &Static { field, by_ref } in &needs[&id] {
            let ty = types.repr(types.field_type(field).expect("it was lifted"));
            let param = func.add_param(
                Block::ENTRY,
                if by_ref { types.pointer(ty) } else { ty },
                Some(authors_name(&types.field_name(field)).into()),
            );
            let loc = module.start_of(func.method);
            let address =
                if by_ref { param } else { Builder::insert(module, func, Block::ENTRY, 0, loc, |b| b.spill(param)) };
            let old = func.constant(Op::Static(field), types.pointer(ty));
            func.replace(old, address);
            params.insert(field, param);
        }
        func[Block::ENTRY].params.extend(rest);
        for inst in func.insts().collect::<Vec<_>>() {
            let passed = func[inst].op.binding().and_then(|(callee, ..)| needs.get(&callee));
            func[inst].args.extend(passed.into_iter().flatten().map(|passed| params[&passed.field]));
        }
        func.apply_replacements();
    });
}
