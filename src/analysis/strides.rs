//! Estimates how far apart in memory the accesses of neighbouring iterations are.

use super::{Affine, Atom, Memory, MemoryAccess, Poly};
use crate::ir::{Function, Op, Value};

/// What an access costs if each thread of a warp needs a line of memory of its own.
pub const SCATTERED: u64 = 8;

/// For each value, whether it is computed from one of these.
pub fn dependents(func: &Function, sources: &[Value]) -> Vec<bool> {
    let mut varies = vec![false; func.values.len()];
    sources.iter().for_each(|source| varies[source.index()] = true);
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
pub struct Strides<'a> {
    affine: &'a Affine<'a>,
    index: Value,
    varies: Vec<bool>,
}

impl<'a> Strides<'a> {
    /// `index` is a parameter of the function, or a counter.
    pub fn new(affine: &'a Affine<'a>, index: Value) -> Strides<'a> {
        Strides { affine, index, varies: dependents(affine.loops.func, &[index]) }
    }

    /// From 0, if neighbours share the element, to [`SCATTERED`].
    pub fn cost(&self, access: &MemoryAccess) -> u64 {
        match (access.memory, &access.element) {
            (Memory::Array(base) | Memory::Pointer(base), Some(_)) if self.varies[base.index()] => SCATTERED,
            (Memory::Array(_) | Memory::Pointer(_), Some(element)) => self.stride(&element.index, 0),
            _ => 0,
        }
    }

    fn stride(&self, index: &Poly, depth: u32) -> u64 {
        let own_loop = self.affine.loops.headed_by(self.index);
        let of_term = |(product, factor): (&[Atom], i32)| match *product {
            [Atom::Iteration(id)] if Some(id) == own_loop => factor.unsigned_abs().into(),
            _ if own_loop.is_some_and(|id| product.contains(&Atom::Iteration(id))) => SCATTERED,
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
