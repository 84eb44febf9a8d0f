//! How much stack a recursive kernel needs beyond the limit that `hyb::check_stack` enforces.
//!
//! Only recursive functions check the stack, and only once their frame is in place. So after the last check that passes,
//! a thread may still call helpers that never check, and enter one more recursive function. CUDA does not say how large
//! those frames are, so they are estimated from the IR, erring on the large side.

use crate::analysis::reachable;
use crate::ir::{Effects, FuncId, Function, Module, Op, Value, reverse_postorder};
use crate::types::Types;
use rustc_hash::{FxHashMap, FxHashSet};

/// A return address, and padding.
const FRAME_OVERHEAD: u64 = 32;
/// No GPU gives a thread more stack than this, so a launch that asks for it is refused.
const MAX_STACK: u64 = 512 << 10;

/// In bytes; 0 if the kernel does not recurse.
pub fn margin(module: &Module, kernel: FuncId) -> u64 {
    if !module.effects_of(kernel).any(Effects::RECURSES) {
        return 0;
    }
    let checks_stack = |id: FuncId| module.function(id).has(|op| op.own_effects().any(Effects::RECURSES));
    // For each function that makes no check: its frame, plus the deepest chain of such functions below it.
    let mut unchecked = FxHashMap::<FuncId, u64>::default();
    let (mut below_kernel, mut largest_recursive) = (0, 0);
    for id in reachable(module, &[kernel]) {
        let func = module.function(id);
        let callees = func.insts().flat_map(|inst| func[inst].op.callees());
        let below = callees.filter_map(|callee| unchecked.get(callee).copied()).max().unwrap_or(0);
        let bytes = frame_bytes(module.types, &func) + below;
        if checks_stack(id) {
            largest_recursive = largest_recursive.max(bytes);
        } else {
            unchecked.insert(id, bytes);
        }
        // The launch asks CUDA for the size of the kernel's own frame.
        if id == kernel {
            below_kernel = below;
        }
    }
    (below_kernel.max(largest_recursive) + largest_recursive).min(MAX_STACK)
}

fn frame_bytes(types: &Types, func: &Function) -> u64 {
    let slots: FxHashSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect();
    let slot_bytes = slots.into_iter().map(|slot| match (&func[slot].op, types.pointee(func[slot].ty)) {
        (&Op::Slot(count), Some(ty)) => (u64::from(count) * u64::from(types.size(ty))).next_multiple_of(16),
        _ => unreachable!("a slot is a pointer"),
    });
    // A live value may be spilled, and so may the caller's value whose register it takes.
    FRAME_OVERHEAD + slot_bytes.sum::<u64>() + 2 * peak_live_bytes(types, func)
}

/// Takes a value to be live from its definition to its last use, with the blocks in one line.
fn peak_live_bytes(types: &Types, func: &Function) -> u64 {
    let size = |value: Value| u64::from(types.size(func[value].ty).max(4));
    let (mut remaining_uses, mut live, mut peak) = (func.use_counts(), 0, 0);
    for block in reverse_postorder(func) {
        for &value in func[block].params.iter().chain(&func[block].insts) {
            live += if remaining_uses[value.index()] > 0 { size(value) } else { 0 };
            peak = peak.max(live);
            for &arg in func[value].args.iter().filter(|&&arg| !func[arg].op.needs_no_block()) {
                remaining_uses[arg.index()] -= 1;
                live -= if remaining_uses[arg.index()] == 0 { size(arg) } else { 0 };
            }
        }
        for arg in func[block].exit.operands().filter(|&arg| !func[arg].op.needs_no_block()) {
            remaining_uses[arg.index()] -= 1;
            live -= if remaining_uses[arg.index()] == 0 { size(arg) } else { 0 };
        }
    }
    peak
}
