//! Orders a parallel loop's dimensions so that neighbouring threads touch neighbouring elements.
//!
//! Legality: a parallel loop's iterations are in no order, and the turned loop runs the same points.

use super::Draft;
use crate::analysis::{Affine, Loops, MemoryAccess, Mode, Strides, accesses};
use crate::ir::{Block, Module};

const LOOP_WEIGHT: u64 = 8;

/// Says whether another dimension became the last.
pub fn interchange(module: &Module, draft: &mut Draft) -> bool {
    let last = draft.dims.len() - 1;
    if last == 0 {
        return false;
    }
    let loops = Loops::new(&draft.body);
    let affine = Affine::in_function(&loops);
    let all = accesses(module, &affine, draft.body.insts());
    let cost = |&dim: &usize| {
        let strides = Strides::new(&affine, draft.indices()[dim]);
        let weight = |access: &MemoryAccess| {
            let depth = loops.around(access.inst).filter(|&id| loops.kind(id) != crate::ir::LoopKind::Share).count();
            LOOP_WEIGHT.pow(depth.min(4) as u32) * if access.mode == Mode::Read { 1 } else { 2 }
        };
        all.iter().map(|access| weight(access) * strides.cost(access)).sum::<u64>()
    };
    // Of equals, the later stays later.
    let best = (0..=last).rev().min_by_key(cost).expect("there is a dimension");
    drop(affine);
    draft.body[Block::ENTRY].params[best..=last].rotate_left(1);
    draft.dims[best..].rotate_left(1);
    draft.ranges[best..].rotate_left(1);
    best != last
}
