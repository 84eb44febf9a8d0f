//! The one parallel operation, which every parallel construct becomes.

use super::{FuncId, Loc, Value};

/// Calls `body` once for each point of a box of indices, in no order.
///
/// The operands are `from` and `to` for each dimension, and then the captures. The body's parameters are an index for
/// each dimension, of the type of its bounds, and then the captures.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nest {
    pub body: FuncId,
    /// Outermost first. Neighbouring threads take neighbouring indices of the last.
    pub dims: Vec<Dim>,
    pub reductions: Vec<Reduction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    /// The loop that it came from.
    pub loc: Loc,
}

/// A captured array that the iterations only add to, atomically, and whose sums may be formed in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub capture: usize,
}

impl Nest {
    /// `from` and `to` of each dimension.
    pub fn ranges<'v>(&self, operands: &'v [Value]) -> &'v [[Value; 2]] {
        operands[..2 * self.dims.len()].as_chunks().0
    }

    pub fn captures<'v>(&self, operands: &'v [Value]) -> &'v [Value] {
        &operands[2 * self.dims.len()..]
    }
}
