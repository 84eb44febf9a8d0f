//! Makes a kernel whose sequential code runs on one thread, which hands its parallel loops to the others.

use crate::analysis::Users;
use crate::ir::{Block, Builder, Effects, ExitKind, Function, Module, Native, Op};
use crate::types::Ty;
use std::rc::Rc;

/// The other threads wait for loops at the kernel's start, until the first one dismisses them at its end.
pub fn fork(module: &Module, func: &mut Function) {
    let loc = module.start_of(func.method);
    let service = |name: &str, functions| {
        Op::Native(Rc::new(Native { functions, ..Native::new(name, Effects::MEMORY | Effects::CONTEXT) }))
    };
    move_shared_slots_to_arena(module, func);
    for block in func.block_ids().filter(|&block| func[block].exit.kind == ExitKind::Return).collect::<Vec<_>>() {
        Builder::new(module, func, block, func[block].exit.loc).ins(service("hyb::dismiss", Vec::new()), &[], Ty::VOID);
    }
    let bodies: indexmap::IndexSet<_> = func.nests().map(|(_, nest)| nest.body).collect();
    Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
        let is_worker = b.ins(service("hyb::serve", bodies.into_iter().collect()), &[], Ty::BOOL);
        let (end, rest) = (b.func.add_block(), b.func.add_block());
        b.exit(ExitKind::Branch, Some(is_worker), &[end, rest]);
        b.block = end;
        b.exit(ExitKind::Return, None, &[]);
        b.block = rest;
    });
}

/// One thread's stack is out of the others' reach.
fn move_shared_slots_to_arena(module: &Module, func: &mut Function) {
    let users = Users::new(module, func);
    let slots: indexmap::IndexSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect();
    let shared: Vec<_> = slots
        .into_iter()
        .filter(|&slot| Some(users.trace(slot).usage).is_some_and(|usage| usage.shares || usage.captures))
        .collect();
    for slot in shared {
        let (Op::Slot(count), ty, loc) = (func[slot].op.clone(), func[slot].ty, module.start_of(func.method)) else {
            continue;
        };
        let memory = Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
            let count = b.constant(Ty::I64, count.into());
            b.ins(Op::Allocate, &[count], ty)
        });
        Builder::rewrite(module, func, |b, inst| {
            (b.func[inst].op == Op::Clear && b.func[inst].args[0] == slot).then(|| {
                let (zero, bytes) =
                    (b.zero(Ty::U8), b.constant(Ty::U64, (b.types().size(b.pointee(slot)) * count).into()));
                crate::intrinsics::fill_bytes(b, memory, zero, bytes)
            })
        });
        func.replace(slot, memory);
        func.apply_replacements();
    }
}
