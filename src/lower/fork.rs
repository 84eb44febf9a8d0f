//! Makes a kernel whose sequential code runs on one thread, which hands its parallel loops to the others.

use super::frames::{move_to_arena, slots_of};
use crate::analysis::Users;
use crate::ir::{Block, Builder, Effects, ExitKind, Function, Module, Native, Op, Value};
use crate::nest::{Draft, rewrite_nests};
use crate::types::Ty;
use std::rc::Rc;

/// `hyb::fork` copies the captures to the workspace, with a template for each.
const MAX_CAPTURES: usize = 64;
const MAX_CAPTURE_BYTES: u32 = 4096;

/// The other threads wait for loops at the kernel's start, until the first one dismisses them at its end.
pub fn fork(module: &Module, func: &mut Function) {
    let loc = module.start_of(func.method);
    let service = |name: &str, functions| {
        Op::Native(Rc::new(Native { functions, ..Native::new(name, Effects::MEMORY | Effects::CONTEXT) }))
    };
    rewrite_nests(module, func, box_captures);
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
    let is_shared = |&slot: &Value| Some(users.trace(slot).usage).is_some_and(|usage| usage.shares || usage.captures);
    let shared: Vec<_> = slots_of(func).into_iter().filter(is_shared).collect();
    shared.into_iter().for_each(|slot| move_to_arena(module, func, slot));
}

/// Where a loop has more captures than the support code can hand over, it gets the address of them all.
fn box_captures(parent: &mut Builder, draft: &mut Draft) -> bool {
    let (types, mut end) = (parent.types(), 0u32);
    let place = |&capture: &Value| types.layout_or_opaque(parent.ty(capture)).place_after(&mut end);
    let offsets: Vec<_> = draft.captures.iter().map(place).collect();
    if offsets.len() <= MAX_CAPTURES && end <= MAX_CAPTURE_BYTES {
        return false;
    }
    let slot = parent.ins(Op::Slot(end.div_ceil(8)), &[], types.pointer(Ty::U64));
    parent.named("captures", slot);
    for (capture, &offset) in std::mem::replace(&mut draft.captures, vec![slot]).into_iter().zip(&offsets) {
        let address = parent.at_offset(slot, offset, parent.ty(capture));
        parent.store(address, capture);
    }
    let params = draft.body[Block::ENTRY].params.split_off(draft.dims.len());
    let all = draft.body.add_param(Block::ENTRY, parent.ty(slot), Some("captures".into()));
    Builder::insert(parent.module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| {
        for (param, offset) in params.into_iter().zip(offsets) {
            let address = b.at_offset(all, offset, b.ty(param));
            let value = b.load(address);
            b.func.replace(param, value);
        }
    });
    draft.body.apply_replacements();
    draft.reductions.clear();
    true
}
