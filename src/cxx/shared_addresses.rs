//! NVRTC 13.0 computes addresses in shared memory with 64 bits, where nvcc uses 32. If an index is a sum that may wrap, it
//! then works each address out afresh, and a short loop takes a fifth longer. So its file spells such addresses out in 32 bits.
//! A loop of a known length is left alone: once it is unrolled, NVRTC does better with the plain form.

use crate::analysis::Loops;
use crate::ir::{Binary, Builtin, Function, Op, Value};
use rustc_hash::FxHashSet;

/// The `Index` instructions to spell out.
pub fn to_narrow(func: &Function) -> FxHashSet<Value> {
    let is_shared = |op: &Op| op.builtin() == Some(Builtin::SharedAddress);
    if !func.has(is_shared) {
        return FxHashSet::default();
    }
    let loops = &Loops::new(func);
    let is_of_unknown_length = |&id: &_| loops.counter(id).is_none_or(|counter| counter.trips(func).is_none());
    let ids = loops.ids().filter(|&id| loops.is_innermost(id)).filter(is_of_unknown_length);
    ids.flat_map(|id| {
        loops.insts(id).into_iter().filter(move |&inst| match (&func[inst].op, &func[inst].args[..]) {
            (Op::Index, &[base, index]) => {
                let may_wrap = matches!(func[index].op, Op::Binary(Binary::Add | Binary::Sub));
                is_shared(&func[base].op) && may_wrap && !loops.is_invariant(index, id)
            }
            _ => false,
        })
    })
    .collect()
}
