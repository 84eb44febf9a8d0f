//! How deeply the author's loops nest in what one thread runs, calls included: a rough measure of how long it runs.

use super::Loops;
use crate::ir::{FuncId, LoopKind, Module, Role, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// A loop of a constant length up to this does not count.
const MAX_SHORT_TRIPS: i128 = 16;

#[derive(Default)]
pub struct LoopDepths(FxHashMap<FuncId, usize>);

impl LoopDepths {
    pub fn of(&mut self, module: &Module, id: FuncId) -> usize {
        let func = module.function(id);
        if func.role == Role::Fallback || module.summary(id).is_some_and(|summary| !summary.loops) {
            return 0;
        }
        if let Some(&known) = self.0.get(&id) {
            return known;
        }
        // What a recursive call finds.
        self.0.insert(id, 1);
        let loops = Loops::new(&func);
        let is_long = |&id: &_| {
            let trips = loops.counter(id).and_then(|counter| counter.trips(&func));
            matches!(loops.kind(id), LoopKind::Written | LoopKind::Unordered)
                && trips.is_none_or(|trips| trips > MAX_SHORT_TRIPS)
        };
        let long: FxHashSet<_> = loops.ids().filter(is_long).collect();
        let depth_at = |inst: Value| {
            let deepest = func[inst].op.callees().iter().map(|&callee| self.of(module, callee)).max();
            loops.around(inst).filter(|id| long.contains(id)).count() + deepest.unwrap_or(0)
        };
        let depth = func.insts().map(depth_at).max().unwrap_or(0);
        self.0.insert(id, depth);
        depth
    }
}
