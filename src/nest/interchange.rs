//! Orders a parallel loop's dimensions so that neighbouring threads touch neighbouring elements.
//!
//! Legality: a parallel loop's iterations are in no order, and the turned loop runs the same points.

use super::Draft;
use crate::analysis::{Affine, Atom, Loops, Memory, MemoryAccess, Mode, Poly, accesses};
use crate::ir::{Block, Function, Module, Op, Value};

/// What an access costs if each thread of a warp needs a line of memory of its own. One that all share costs 0.
const SCATTERED: u64 = 8;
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
        let strides = Strides {
            affine: &affine,
            index: draft.indices()[dim],
            varies: dependents(&draft.body, draft.indices()[dim]),
        };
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

/// For each value, whether it is computed from `index`.
fn dependents(func: &Function, index: Value) -> Vec<bool> {
    let mut varies = vec![false; func.values.len()];
    varies[index.index()] = true;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let of_insts = func.insts().flat_map(|inst| func[inst].args.iter().map(move |&arg| (arg, inst)));
        let edges = func.blocks.iter().flat_map(|block| &block.exit.edges);
        for (from, to) in
            of_insts.chain(edges.flat_map(|edge| edge.args.iter().copied().zip(func[edge.to].params.iter().copied())))
        {
            changed |= varies[from.index()] && !std::mem::replace(&mut varies[to.index()], true);
        }
    }
    varies
}

/// Estimates how far apart the accesses of neighbouring values of one index are. Only speed depends on it.
struct Strides<'a> {
    affine: &'a Affine<'a>,
    index: Value,
    varies: Vec<bool>,
}

impl Strides<'_> {
    fn cost(&self, access: &MemoryAccess) -> u64 {
        match (access.memory, &access.element) {
            (Memory::Array(base) | Memory::Pointer(base), Some(_)) if self.varies[base.index()] => SCATTERED,
            (Memory::Array(_) | Memory::Pointer(_), Some(element)) => self.stride(&element.index, 0),
            _ => 0,
        }
    }

    fn stride(&self, index: &Poly, depth: u32) -> u64 {
        let of_term = |(product, factor): (&[Atom], i32)| match *product {
            _ if !product.iter().any(|atom| matches!(atom, Atom::Value(value) if self.varies[value.index()])) => 0,
            [Atom::Value(value)] => self.stride_of_atom(value, depth) * u64::from(factor.unsigned_abs()),
            _ => SCATTERED,
        };
        index.terms().map(of_term).sum::<u64>().min(SCATTERED)
    }

    /// A clamped, wrapped or scaled-down index moves no faster than what it was made of.
    fn stride_of_atom(&self, value: Value, depth: u32) -> u64 {
        let data = &self.affine.loops.func[value];
        let of = |&operand: &Value| self.stride(&self.affine.of(operand), depth + 1);
        match data.op {
            _ if value == self.index => 1,
            _ if depth > 4 => SCATTERED,
            Op::Select => data.args[1..].iter().map(of).max().unwrap_or(SCATTERED),
            Op::Binary(_) | Op::Convert => data.args.iter().map(of).max().unwrap_or(SCATTERED),
            Op::Load(_) => SCATTERED,
            // The result of a branch, most often a clamp.
            _ => 1,
        }
    }
}
