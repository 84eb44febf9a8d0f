//! Warns where locks, or a limit that they make matter, leave most of a GPU waiting.

use crate::analysis::Loops;
use crate::diag::Diagnostics;
use crate::ir::{Effects, ExitKind, Function, Loc, Module, Value};
use crate::problem;

/// Of a lock that every iteration takes. One that only a few come to costs little.
pub fn warn_of_busy_locks(module: &Module, kernel: &Function, diagnostics: &mut Diagnostics) {
    for (_, nest) in kernel.nests().filter(|(_, nest)| !nest.is_fallback) {
        let body = module.function(nest.body);
        let loops = Loops::new(&body);
        let ends: Vec<_> = body.block_ids().filter(|&block| body[block].exit.kind == ExitKind::Return).collect();
        let is_busy = |&inst: &Value| {
            let on_all_paths = |block| ends.iter().all(|&end| loops.graph.dominates(block, end));
            module.effects(&body[inst].op).any(Effects::LOCKS)
                && loops.unconditional_from(inst, None).is_some_and(on_all_paths)
        };
        if let Some(lock) = body.insts().find(is_busy) {
            let problem = problem!(
                BusyLock,
                "every iteration takes a lock here, and a GPU needs some microseconds for each, one after another";
                "gather results in a thread-local value, and take the lock in localFinally; or give each iteration its own element"
            );
            diagnostics.push(module.locate(problem, &[body[lock].loc]));
        }
    }
}

/// `loc` is that of a loop whose `MaxDegreeOfParallelism` is kept.
pub fn warn_of_limit(module: &Module, loc: Loc, diagnostics: &mut Diagnostics) {
    let problem = problem!(
        LimitedThreads,
        "MaxDegreeOfParallelism, if it is set, limits this loop to so many GPU threads, because locks or atomics could count them";
        "leave it at -1 unless the result depends on it"
    );
    diagnostics.push(module.locate(problem, &[loc]));
}
