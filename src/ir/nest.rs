//! The one parallel operation, which every parallel construct becomes.

use super::{FuncId, Function, Loc, Value};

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
    /// Whether it runs only if the test before a faster form of it fails. No pass then tries to improve it.
    pub is_fallback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    /// The loop that it came from.
    pub loc: Loc,
    pub level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// Any thread may run any index.
    Free,
    /// The threads of a team, which wait for each other. Only the last dimension can be this, and its size divides that
    /// of a block.
    Team,
    /// As `Free`, but all indices update one thread-local value. Such a nest stands behind [`super::Question::SpreadsOneTask`],
    /// and goes unless it can be made a reduction.
    OneTask,
}

impl Dim {
    pub fn free(loc: Loc) -> Dim {
        Dim { loc, level: Level::Free }
    }
}

/// A captured array that the iterations only add to, atomically, and whose sums may be formed in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub capture: usize,
}

impl Nest {
    pub fn has_teams(&self) -> bool {
        self.dims.last().is_some_and(|dim| dim.level == Level::Team)
    }

    /// Whether it is a plain loop that was cut out of a program, or the like. `inst` is its operation in `func`.
    pub fn has_one_point(&self, func: &Function, inst: Value) -> bool {
        self.ranges(&func[inst].args).iter().all(|range| range.map(|bound| func.bits(bound)) == [Some(0), Some(1)])
    }

    /// `from` and `to` of each dimension.
    pub fn ranges<'v>(&self, operands: &'v [Value]) -> &'v [[Value; 2]] {
        operands[..2 * self.dims.len()].as_chunks().0
    }

    pub fn captures<'v>(&self, operands: &'v [Value]) -> &'v [Value] {
        &operands[2 * self.dims.len()..]
    }
}
