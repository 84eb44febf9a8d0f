//! Warns where locks, or a limit that they make matter, leave most of a GPU waiting.

use super::races::is_shared;
use crate::analysis::{Loops, dependents};
use crate::diag::Diagnostics;
use crate::ir::{AtomicOp, Builtin, Effects, ExitKind, Function, Loc, Module, Value};
use crate::problem;

/// Of a lock that every iteration takes, or an atomic that each repeats. One that only a few come to costs little.
pub fn warn_of_busy_locks(module: &Module, body: &Function, dims: usize, diagnostics: &mut Diagnostics) {
    let loops = Loops::new(body);
    let ends: Vec<_> = body.block_ids().filter(|&block| body[block].exit.kind == ExitKind::Return).collect();
    let on_all_paths = |block| ends.iter().all(|&end| loops.graph.dominates(block, end));
    let is_busy = |&inst: &Value| {
        module.effects(&body[inst].op).any(Effects::LOCKS)
            && loops.unconditional_from(inst, None).is_some_and(on_all_paths)
    };
    let is_contested = |&inst: &Value| {
        body[inst].op.builtin() == Some(Builtin::Atomic(AtomicOp::Other))
            && module.place(body[inst].loc) == module.user_place(body[inst].loc)
            && loops.block_of(inst).is_some_and(on_all_paths)
            && is_shared(body, &body.params()[dims..], body[inst].args[0], 0)
            && is_retried(&loops, inst)
    };
    if let Some(lock) = body.insts().find(is_busy) {
        let problem = problem!(
            BusyLock,
            "every iteration takes a lock here, and a GPU needs some microseconds for each, one after another";
            "gather results in a thread-local value, and take the lock in localFinally; or give each iteration its own element"
        );
        diagnostics.push(module.locate(problem, &[body[lock].loc]));
    } else if let Some(atomic) = body.insts().find(is_contested) {
        let problem = problem!(
            BusyLock,
            "every iteration tries this on the same variable until it succeeds, and on a GPU nearly every try fails";
            "gather results in a thread-local value, and do this in localFinally"
        );
        diagnostics.push(module.locate(problem, &[body[atomic].loc]));
    }
}

/// Whether its result decides when the loop around it ends.
fn is_retried(loops: &Loops, atomic: Value) -> bool {
    let (func, follows) = (loops.func, dependents(loops.func, &[atomic]));
    loops.around(atomic).next().is_some_and(|id| {
        let mut exits = loops[id].blocks.iter().map(|&block| &func[block].exit);
        exits.any(|exit| {
            exit.value.is_some_and(|test| follows[test.index()])
                && exit.edges.iter().any(|it| !loops[id].contains(it.to))
        })
    })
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
