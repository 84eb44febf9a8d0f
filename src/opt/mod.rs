//! Passes on one function. nvcc is our optimiser: a pass here makes code legal, dead or easier to read, or does what
//! nvcc cannot. None makes a convergent operation run on a different set of threads.

mod atomics;
mod batches;
mod best_values;
mod captures;
mod checks;
mod copy;
mod counters;
mod dead_ends;
mod enumerators;
mod escape;
mod exceptions;
mod flow;
mod groups;
mod handlers;
mod helpers;
mod indices;
mod inline;
mod invariant_loads;
mod jam;
mod joined_messages;
mod links;
mod locks;
mod loop_tests;
mod loops;
mod messages;
mod narrow;
pub mod outline;
mod parallel;
mod partial_sums;
mod promote;
mod purity;
mod questions;
mod recompute;
mod reroute;
mod resolve;
mod reuse_loads;
mod scalars;
mod selects;
mod simplify;
mod table_loops;
mod tables;
mod tail_calls;
mod twins;
mod versioning;
mod wide_loads;

use crate::intrinsics::Intrinsics;
use crate::ir::{FuncId, Function, GlobalId, Module, verify};
use crate::types::FieldRef;
pub use batches::{BATCH_STEPS, batch_exits};
pub use best_values::carry_best_values;
pub use captures::{fold_null_tests, forward_stable_fields};
pub use checks::{merge_entry_values, remove_needless_checks, thin_out_checks};
pub use copy::{Copier, unify_returns};
pub use counters::prove_counters;
pub use escape::drop_first_clears;
use exceptions::Stage;

pub use dead_ends::{absorb_dead_ends, dead_ends};
pub use exceptions::is_open_exception;
pub use groups::copy_iteration;
pub use handlers::{bypass_known_flags, bypass_known_tests, drop_stop_test};
pub use helpers::{InliningLimits, inline_chosen};
pub use indices::widen_indices;
pub use inline::inline;
pub use jam::Jam;
pub use locks::{drop_locks, drop_sequential_locks};
pub use loop_tests::{add_counter, set_loop_test, simplify_loop_tests};
pub use loops::{
    Numbered, add_preheaders, hoist_from_headers, number_iterations, skip_idle_loops, take_unchanged_from_preheaders,
};
pub use narrow::narrow_math;
pub use parallel::run_in_order;
pub use partial_sums::split_sums;
pub use promote::promote_structs;
pub use questions::answer_questions;
pub use recompute::Recomputer;
pub use reroute::{repair_ssa, route_through};
pub use resolve::{bind_the_rest, is_unbound};
pub use reuse_loads::{forward_stores, reuse_loads, reuse_values};
pub use scalars::split_struct_params;
pub use selects::{branches_to_selects, branches_to_selects_of_floats_too};
pub use simplify::simplify;
use std::rc::Rc;
pub use table_loops::unroll_table_loops;
pub use tables::make_constant_tables;
pub use tail_calls::join_tail_calls;
pub use twins::merge_equal_params;
pub use versioning::version_loops;
pub use wide_loads::widen_loads;

/// Each round can show the targets of the calls that the last one inlined.
const MAX_ROUNDS: usize = 128;

/// What a pass can ask about the rest of the program.
pub trait World {
    /// Compiles the function if need be. `None` while it is being compiled, which is so in a recursion.
    fn body(&self, id: FuncId) -> Option<Rc<Function>>;
    /// The same, but as it was before the calls that it could not bind were given up. A caller may yet bind them.
    fn body_to_inline(&self, id: FuncId) -> Option<Rc<Function>>;
    fn intrinsics(&self) -> &Intrinsics<'_>;
    /// The data of a static field, if that is a constant.
    fn constant(&self, field: FieldRef) -> Option<GlobalId>;
    /// Whether a field of a closure is written by no lambda, and so only by the method that makes the closure.
    fn is_stable(&self, field: crate::types::Field) -> bool;
    /// Whether a function, and all that it may call, is known to have no problem.
    fn surely_compiles(&self, id: FuncId) -> bool;
}

pub fn optimize(module: &Module, world: &dyn World, func: &mut Function) {
    let mut is_guarded = false;
    for _ in 0..MAX_ROUNDS {
        clean_up(module, func);
        is_guarded = is_guarded || handlers::has_guards(module, func);
        // Callees are followed only now, when the branches that this instantiation never takes are gone.
        let mut changed = resolve::resolve_calls(module, world, func);
        verify(module, func, "resolving calls");
        changed = changed || is_guarded && handlers::drop_needless_tests(module, func);
        changed =
            changed || escape::move_to_stack(module, func) || captures::forward_stable_fields(module, world, func);
        verify(module, func, "escape analysis");
        changed = changed || joined_messages::raise_before_joins(module, func);
        changed = changed || purity::answer_questions(module, world, func);
        changed = changed || links::drop_unread_links(module, func) || enumerators::unfold_enumerators(module, func);
        changed = changed || messages::split_chosen_messages(module, func);
        changed = changed || locks::drop_locks_of_locals(module, func);
        changed = changed || exceptions::settle_exceptions(module, world, func, Stage::Open);
        if !changed {
            return func.compact();
        }
    }
    clean_up(module, func);
}

/// For a function that no caller can tell more about its exceptions.
pub fn finish_exceptions(module: &Module, world: &dyn World, func: &mut Function) {
    while exceptions::settle_exceptions(module, world, func, Stage::Final) {
        optimize(module, world, func);
    }
    exceptions::lower_messages(module, func);
    optimize(module, world, func);
}

/// All that can be done without looking at other functions.
pub fn optimize_locally(module: &Module, func: &mut Function) {
    clean_up(module, func);
    while escape::move_to_stack(module, func) {
        clean_up(module, func);
    }
}

/// Folds, and promotes slots, until neither helps the other.
pub fn clean_up(module: &Module, func: &mut Function) {
    loop {
        simplify(module, func);
        verify(module, func, "simplifying");
        if !promote::promote_slots(module, func) {
            return;
        }
        verify(module, func, "promoting slots");
    }
}
