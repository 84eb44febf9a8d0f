//! Moves allocations that cannot outlive their function, or their turn of a loop, to the stack.

use crate::analysis::Users;
use crate::ir::{Block, Builder, Function, Graph, Module, Op, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;

/// The GPU reserves a kernel's stack for every thread that it can hold, some 270,000 on a large one.
const MAX_STACK_BYTES: u64 = 8192;

enum Fate {
    /// This many of this type.
    Slot(Ty, u32),
    /// Never read, so its stores can go, and with them a closure that holds its own delegates.
    Unused,
}

pub fn move_to_stack(module: &Module, func: &mut Function) -> bool {
    if !func.has(|op| *op == Op::Allocate) {
        return false;
    }
    let (users, graph, defining_blocks) = (Users::new(module, func), Graph::new(func), func.defining_blocks());
    let fate = |inst: Value| {
        let trace = users.trace(inst);
        let usage = trace.usage;
        if usage.captures
            || usage.returns
            || usage.shares
            || trace.is_carried(&graph, &defining_blocks, defining_blocks[inst.index()]?)
        {
            return None;
        }
        if trace.holds_itself {
            return (!usage.reads && trace.params.is_empty()).then_some(Fate::Unused);
        }
        let own = module.types.pointee(func[inst].ty)?;
        let bytes = func
            .bits(func[inst].args[0])?
            .checked_mul(module.types.size(own).into())
            // An object is then taken apart, such as a closure that holds a large struct. What stays too large moves back.
            .filter(|&bytes| bytes <= MAX_STACK_BYTES || module.types.class_of_image(own).is_some())?;
        // `stackalloc` gives bytes; the casts tell what they are for.
        let casts = users.of(inst).flatten().filter(|&(user, _)| own == Ty::U8 && func[user].op == Op::Convert);
        let viewed = casts
            .filter_map(|(cast, _)| module.types.pointee(func[cast].ty))
            .filter(|&ty| ty != Ty::VOID && module.types.layout(ty).is_ok());
        let element = viewed.max_by_key(|&ty| module.types.layout_or_opaque(ty).align).unwrap_or(own);
        Some(Fate::Slot(element, (bytes as u32).div_ceil(module.types.size(element)).max(1)))
    };
    let fates: FxHashMap<Value, Fate> = func
        .insts()
        .filter(|&inst| func[inst].op == Op::Allocate)
        .filter_map(|inst| Some((inst, fate(inst)?)))
        .collect();
    drop(users);
    !fates.is_empty()
        && Builder::rewrite(module, func, |b, inst| match (&b.func[inst].op, fates.get(&inst)) {
            (_, Some(&Fate::Slot(element, count))) => {
                let slot = b.ins(Op::Slot(count), &[], b.types().pointer(element));
                b.func[slot].name = b.func[inst].name.clone();
                b.ins(Op::Clear, &[slot], Ty::VOID);
                Some(b.convert(slot, b.ty(inst)))
            }
            (Op::Store(_), _) if matches!(fates.get(&b.func.base(b.func[inst].args[0])), Some(Fate::Unused)) => {
                Some(b.nothing())
            }
            _ => None,
        })
}

/// A slot starts as zeros, so the entry block need not clear it. Only for a function that will not be inlined again.
pub fn drop_first_clears(func: &mut Function) {
    let mut insts = std::mem::take(&mut func[Block::ENTRY].insts);
    insts.retain(|&inst| func[inst].op != Op::Clear);
    func[Block::ENTRY].insts = insts;
}
