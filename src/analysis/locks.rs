//! Which instructions run while a lock is held.

use crate::ir::{Effects, ExitKind, Function, LockOp, Module, Value, reverse_postorder};
use rustc_hash::FxHashSet;

/// The code between a function's own entries into locks and its exits from them.
pub struct CriticalSections {
    pub inside: FxHashSet<Value>,
    /// Whether one of them enters a lock again, itself or in a callee.
    pub nest: bool,
}

impl CriticalSections {
    /// `None` unless the function leaves each lock that it enters, and no other, whatever the path.
    pub fn find(module: &Module, func: &Function) -> Option<CriticalSections> {
        let mut sections = CriticalSections { inside: FxHashSet::default(), nest: false };
        let mut depths = vec![None; func.blocks.len()];
        for block in reverse_postorder(func) {
            let mut depth: u32 = *depths[block.index()].get_or_insert(0);
            for &inst in &func[block].insts {
                let op = &func[inst].op;
                sections.nest |= depth > 0 && op.lock() != Some(LockOp::Exit) && module.effects(op).any(Effects::LOCKS);
                match op.lock() {
                    Some(LockOp::Enter) => depth += 1,
                    Some(LockOp::Exit) => depth = depth.checked_sub(1)?,
                    None => sections.inside.extend((depth > 0).then_some(inst)),
                }
            }
            let exit = &func[block].exit;
            let agree = exit.edges.iter().all(|edge| *depths[edge.to.index()].get_or_insert(depth) == depth);
            (agree && (depth == 0 || exit.kind != ExitKind::Return)).then_some(())?;
        }
        Some(sections)
    }
}
