//! Makes `table ??= Build()` as safe among threads as it is in .NET.
//!
//! There, storing a reference is one step, and whoever loads it sees what was put in the object before. A GPU promises no such
//! order, and an array is several words. So the store writes the lengths and then has a fence, and the load that tests for
//! null looks again if it finds data with no length.

use crate::analysis::reachable;
use crate::ir::{
    Access, Binary, Block, Builder, Compare, Effects, ExitKind, FuncId, Function, Graph, Module, Op, Value,
};
use crate::types::Ty;
use rustc_hash::FxHashSet;

/// `roots` are the kernels that run on several threads.
pub fn publish_lazy_values(module: &Module, roots: &[FuncId]) {
    let (functions, mut lazy_types) = (reachable(module, roots), FxHashSet::default());
    for &id in functions.iter().filter(|&&id| module.effects_of(id).any(Effects::ALLOCATES)) {
        let loads = lazy_loads(module, &module.function(id));
        if !loads.is_empty() {
            module.edit(id, |func| {
                lazy_types.extend(loads.iter().map(|&load| func[load].ty));
                Builder::rewrite(module, func, |b, inst| loads.contains(&inst).then(|| load_whole(b, inst))?)
            });
        }
    }
    // The store may be in another function than the test.
    let publishes = |func: &Function, inst: Value| {
        let (Op::Store(Access::Plain), &[_, value]) = (&func[inst].op, &func[inst].args[..]) else { return false };
        lazy_types.contains(&func[value].ty) && !func[value].op.is_constant() && may_be_shared(module, func, inst)
    };
    for &id in functions.iter().filter(|_| !lazy_types.is_empty()) {
        let func = module.function(id);
        let stores: Vec<_> = func.insts().filter(|&inst| publishes(&func, inst)).collect();
        if !stores.is_empty() {
            module.edit(id, |func| {
                Builder::rewrite(module, func, |b, inst| stores.contains(&inst).then(|| store_last(b, inst)))
            });
        }
    }
}

/// Of a load or a store. .NET's own collections are not for several threads.
fn may_be_shared(module: &Module, func: &Function, access: Value) -> bool {
    !matches!(func[func.base(func[access].args[0])].op, Op::Slot(_) | Op::Allocate)
        && module.place(func[access].loc).is_some_and(|place| !module.types.is_library(place.method.owner))
}

/// The loads of references that lead to an allocation if they give null.
fn lazy_loads(module: &Module, func: &Function) -> Vec<Value> {
    let graph = std::cell::LazyCell::new(|| Graph::new(func));
    let tested = |block: Block| {
        let exit = &func[block].exit;
        let test = &func[exit.value.filter(|_| exit.kind == ExitKind::Branch)?];
        let (&Op::Compare(op @ (Compare::Eq | Compare::Ne)), &[left, right]) = (&test.op, &test.args[..]) else {
            return None;
        };
        let reference = Some(func.uncast(left)).filter(|_| func.bits(right) == Some(0))?;
        let load = if func[reference].op == Op::Extract(0) { func[reference].args[0] } else { reference };
        let is_reference =
            module.types.as_array(func[load].ty).is_some() || module.types.class_of(func[load].ty).is_some();
        (is_reference && func[load].op == Op::Load(Access::Plain) && may_be_shared(module, func, load)).then_some(())?;
        let if_null = exit.edges[usize::from(op == Compare::Ne)].to;
        let mut insts = func.block_ids().filter(|&it| graph.dominates(if_null, it)).flat_map(|it| &func[it].insts);
        let allocates = |&inst: &Value| module.effects(&func[inst].op).any(Effects::ALLOCATES);
        (graph.preds(if_null).len() == 1 && insts.any(allocates)).then_some(load)
    };
    func.block_ids().filter_map(tested).collect()
}

fn fence(b: &mut Builder) {
    b.native("__threadfence", Effects::MEMORY, &[], Ty::VOID);
}

fn load_whole(b: &mut Builder, load: Value) -> Option<Value> {
    let (address, _) = (b.func[load].args[0], b.types().as_array(b.ty(load))?);
    let array = b.load(address);
    let (is_set, count) = (b.is_set(array), b.element_count(array));
    let is_empty = b.compare_with(Compare::Eq, count, 0);
    let may_be_torn = b.binary(Binary::And, is_set, is_empty);
    let again = |b: &mut Builder| {
        fence(b);
        Ok(b.load(address))
    };
    b.conditional(may_be_torn, again, |_| Ok(array)).ok()
}

fn store_last(b: &mut Builder, store: Value) -> Value {
    let (types, [address, value]) = (b.types(), [0, 1].map(|position| b.func[store].args[position]));
    if types.as_array(b.ty(value)).is_some() {
        let words = b.cast_pointer(address, Ty::U64);
        for (field, index) in types.layout_or_opaque(b.ty(value)).fields.iter().zip(0..).skip(1) {
            let (to, part) = (b.at_offset(words, field.offset, field.ty), b.extract(value, index));
            b.store(to, part);
        }
    }
    fence(b);
    b.store(address, value)
}
