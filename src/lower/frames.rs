//! Moves slots to the arena where a thread's stack would be too large.
//!
//! A GPU sets the stack aside for every thread that it can hold, some 270,000 on a large one, and gives none over 512 KB.

use crate::analysis::{reachable, recursive_functions};
use crate::ir::{Block, Builder, Builtin, FuncId, Function, Module, Op, Value};
use crate::plan::is_large;
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// For the slots of a whole chain of calls.
const MAX_STACK_BYTES: u64 = 32 << 10;
/// A function may always have this much.
const MIN_FRAME_BYTES: u64 = 512;

pub fn limit_frames(module: &Module, roots: &[FuncId]) {
    let mut stacks = FxHashMap::<FuncId, u64>::default();
    // A recursive kernel has only a few KB for all its calls.
    let recursive = recursive_functions(module, roots);
    let recurses =
        |&root: &FuncId| !recursive.is_empty() && reachable(module, &[root]).iter().any(|id| recursive.contains(id));
    let cramped: FxHashSet<_> =
        reachable(module, &Vec::from_iter(roots.iter().copied().filter(recurses))).into_iter().collect();
    for id in reachable(module, roots) {
        let func = module.function(id);
        let callees = func.insts().flat_map(|inst| func[inst].op.callees());
        let below = callees.filter_map(|callee| stacks.get(callee).copied()).max().unwrap_or(0);
        let mut slots: Vec<_> =
            slots_of(&func).into_iter().map(|slot| (slot_bytes(module, &func, slot), slot)).collect();
        slots.sort();
        let is_large = |slot: Value| module.types.pointee(func[slot].ty).is_some_and(|ty| is_large(module.types, ty));
        let large = slots.extract_if(.., |&mut (_, slot)| cramped.contains(&id) && is_large(slot));
        let mut moved: Vec<_> = large.map(|(_, slot)| slot).collect();
        let mut own: u64 = slots.iter().map(|&(bytes, _)| bytes).sum();
        while own > MAX_STACK_BYTES.saturating_sub(below).max(MIN_FRAME_BYTES) {
            let (bytes, slot) = slots.pop().expect("some slot has those bytes");
            own -= bytes;
            moved.push(slot);
        }
        if !moved.is_empty() {
            module.edit(id, |func| moved.into_iter().for_each(|slot| move_to_arena(module, func, slot)));
        }
        stacks.insert(id, own + below);
    }
}

pub(super) fn slots_of(func: &Function) -> IndexSet<Value> {
    func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect()
}

fn slot_bytes(module: &Module, func: &Function, slot: Value) -> u64 {
    match (&func[slot].op, module.types.pointee(func[slot].ty)) {
        (&Op::Slot(count), Some(ty)) => u64::from(count) * u64::from(module.types.size(ty)),
        _ => unreachable!("a slot is a pointer"),
    }
}

pub(super) fn move_to_arena(module: &Module, func: &mut Function, slot: Value) {
    let (Op::Slot(count), ty, bytes) = (func[slot].op.clone(), func[slot].ty, slot_bytes(module, func, slot)) else {
        unreachable!("only a slot is moved")
    };
    // In a kernel that forks, only one thread gets past the first block.
    let serves = func[Block::ENTRY].insts.iter().any(|&inst| func[inst].op.builtin() == Some(Builtin::Serve));
    let start = if serves { func[Block::ENTRY].exit.edges[1].to } else { Block::ENTRY };
    let memory = Builder::insert(module, func, start, 0, module.start_of(func.method), |b| {
        let count = b.constant(Ty::I64, count.into());
        b.ins(Op::Allocate, &[count], ty)
    });
    // It starts as zeros.
    let first_use = func[start].insts.iter().position(|&inst| func[inst].args.contains(&slot));
    if let Some(position) = first_use.filter(|&position| func[func[start].insts[position]].op == Op::Clear) {
        func[start].insts.remove(position);
    }
    Builder::rewrite(module, func, |b, inst| {
        (b.func[inst].op == Op::Clear && b.func[inst].args[0] == slot).then(|| {
            let (zero, bytes) = (b.zero(Ty::U8), b.constant(Ty::U64, bytes));
            crate::intrinsics::fill_bytes(b, memory, zero, bytes)
        })
    });
    func.replace(slot, memory);
    func.apply_replacements();
}
