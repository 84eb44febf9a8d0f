//! Inlines the calls that a pass needs to see through, and those that they make, until the caller has a given size.

use super::{inline, optimize_locally};
use crate::ir::{Builder, FuncId, Function, Module, Op};

pub struct InliningLimits {
    /// How deep in calls it goes.
    pub depth: usize,
    /// How large the caller may grow, by `measure`.
    pub size: usize,
    pub measure: fn(&Function) -> usize,
}

pub fn inline_chosen(
    module: &Module,
    func: &mut Function,
    limits: &InliningLimits,
    is_wanted: impl Fn(FuncId) -> bool,
) {
    for _ in 0..limits.depth {
        let mut room = limits.size.saturating_sub((limits.measure)(func));
        let changed = Builder::rewrite(module, func, |b, inst| {
            let Op::Call(id) = b.func[inst].op else { return None };
            let callee = is_wanted(id).then(|| module.function(id))?;
            room = room.checked_sub((limits.measure)(&callee))?;
            Some(inline(b, &callee, &b.func[inst].args.clone()))
        });
        if !changed {
            return;
        }
        optimize_locally(module, func);
    }
}
