//! Turns an array that a kernel fills with constants and then only reads, as `int[] weights = { 1, 2, 1 }`, into constant
//! data. Threads then need no copy of it, and an unrolled loop has its values.

use crate::analysis::Users;
use crate::ir::{Access, Builder, Effects, Function, Global, Graph, Module, Op, Value};

const MAX_BYTES: u64 = 4096;

pub fn make_constant_tables(module: &Module, func: &mut Function) {
    let (graph, defining_blocks) = (Graph::new(func), func.defining_blocks());
    // In a loop, each turn would make another array, which `==` could tell apart.
    let is_made_once = |inst: Value| defining_blocks[inst.index()].is_some_and(|block| !graph.is_on_cycle(block));
    let arrays: Vec<_> = func.insts().filter(|&inst| func[inst].op == Op::Allocate && is_made_once(inst)).collect();
    for array in arrays {
        let Some((global, stores)) = first_contents(module, func, array) else { continue };
        let mut changed = func.clone();
        changed.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !stores.contains(inst)));
        let usage = Users::new(module, &changed).trace(array).usage;
        if !(stores.is_empty() || usage.may_write() || usage.captures || usage.returns) {
            let id = module.add_global(global);
            Builder::rewrite(module, &mut changed, |b, inst| (inst == array).then(|| b.global(id)));
            *func = changed;
        }
    }
}

/// What an array of numbers holds before anything could read it, and the stores that put that there.
fn first_contents(module: &Module, func: &Function, array: Value) -> Option<(Global, Vec<Value>)> {
    let (types, count) = (module.types, func.bits(func[array].args[0])?);
    let ty = types.pointee(func[array].ty).filter(|ty| ty.primitive().is_some())?;
    let size = types.size(ty) as usize;
    let mut bytes = vec![0; count.checked_mul(size as u64).filter(|&bytes| bytes <= MAX_BYTES)? as usize];
    let block = func.blocks.iter().find(|block| block.insts.contains(&array))?;
    let mut stores = Vec::new();
    for &inst in block.insts.iter().skip_while(|&&inst| inst != array) {
        if func[inst].op != Op::Store(Access::Plain) {
            match module.effects(&func[inst].op).any(Effects::MEMORY) {
                true => break,
                false => continue,
            }
        }
        let [address, value] = [func[inst].args[0], func[inst].args[1]];
        if let Some((_, offset)) = func.constant_offset(types, address).filter(|&(base, _)| base == array) {
            let bits = func.bits(value).filter(|_| func[value].ty == ty)?.to_le_bytes();
            bytes.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..size)?.copy_from_slice(&bits[..size]);
            stores.push(inst);
        }
    }
    let name = func[array].name.as_deref().unwrap_or("table").into();
    let global =
        Global { name, ty, count: Some(count as u32), bytes, links: Default::default(), in_constant_memory: false };
    Some((global, stores))
}
