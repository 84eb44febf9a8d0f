//! Applies the passes that keep checks from costing a loop its schedule.

use super::State;
use crate::analysis::reachable;
use crate::ir::{Builtin, FuncId, Module, Op};
use crate::nest::{self, Moved};
use crate::plan::{Geometry, Kernel, Purpose};
use crate::{check, opt};

pub fn drop_from_operators(state: &mut State) {
    for collective in state.collectives {
        let operator = collective.custom_operator().filter(|operator| state.roots().contains(operator));
        operator.into_iter().for_each(|id| check::drop_checks(state.module, collective, id, state.diagnostics));
    }
}

pub fn assume_nothing_throws(state: &mut State) {
    let module = state.module;
    let is_caught = |id| module.function(id).has(|op| op.builtin() == Some(Builtin::NoteFailure));
    for copy in state.out.variants.iter().filter(|copy| copy.geometry == Geometry::Loop) {
        if module.function(copy.id()).nests().any(|(_, nest)| is_caught(nest.body)) {
            module.edit(copy.id(), |func| {
                nest::rewrite_nests(module, func, |_, draft| nest::assume_nothing_throws(module, draft))
            });
        }
    }
}

/// A copy that bets on its checks is followed by one that does not.
pub fn check_at_launch(state: &mut State) {
    let (module, out) = (state.module, &mut state.out);
    for mut kernel in std::mem::take(&mut out.variants) {
        let mut cautious = None;
        if kernel.geometry == Geometry::Loop {
            let copy = module.options.checked.then(|| kernel.copy(module, Purpose::Checked));
            let moved = move_checks(module, &mut kernel, copy.is_some());
            cautious = copy.filter(|_| moved.bets_at_launch);
            cautious.iter_mut().for_each(|copy| _ = move_checks(module, copy, false));
        } else if kernel.geometry == Geometry::Threads
            && module.options.checked
            && module.options.host.inspects_arguments
        {
            let copy = kernel.copy(module, Purpose::Checked);
            cautious = bet_on_threads(module, &mut kernel).then_some(copy);
        }
        let has_stand_in = |id| module.function(id).has(|op| nest::is_stand_in(module, op));
        let is_valid = |copy: &Kernel| !reachable(module, &[copy.id()]).into_iter().any(has_stand_in);
        out.variants.extend([kernel].into_iter().chain(cautious).filter(is_valid));
    }
}

fn bet_on_threads(module: &Module, kernel: &mut Kernel) -> bool {
    let id = kernel.id();
    let variant = kernel.variant.as_mut().expect("a copy has a guard");
    let has_bet = module.edit(id, |func| {
        opt::remove_needless_checks(func);
        let has_bet = nest::check_threads_at_launch(module, func, &mut variant.guard);
        opt::simplify(module, func);
        has_bet
    });
    variant.is_faster |= has_bet;
    has_bet
}

fn move_checks(module: &Module, kernel: &mut Kernel, may_bet: bool) -> Moved {
    let (id, mut moved) = (kernel.id(), Moved::default());
    let variant = kernel.variant.as_mut().expect("a copy has a guard");
    module.edit(id, |func| {
        nest::rewrite_nests(module, func, |b, draft| {
            if !draft.body.has(|op| matches!(op, Op::Fault(_))) {
                return false;
            }
            opt::thin_out_checks(module, &mut draft.body);
            moved = nest::check_at_launch(b, draft, &mut variant.guard, may_bet, &mut kernel.report);
            true
        });
        if moved.bets_in_kernel {
            nest::reopen_fallbacks(func);
        }
        if module.options.checked {
            nest::check_set_up_at_launch(module, func, &mut variant.guard);
            opt::simplify(module, func);
        }
    });
    variant.is_faster |= moved.any;
    moved
}

pub fn record_ranks(state: &mut State) {
    let (module, mut unwinding) = (state.module, nest::Unwinding::default());
    let is_ranked = |&id: &FuncId| module.function(id).has(nest::is_ranked);
    let ranked: Vec<_> = state.functions().into_iter().filter(is_ranked).collect();
    for kernel in state.out.kernels.iter().chain(&state.out.variants).filter(|kernel| kernel.geometry == Geometry::Fork)
    {
        // Only a parallel loop's own body is ever ranked.
        if module.function(kernel.id()).nests().any(|(_, nest)| is_ranked(&nest.body)) {
            module.edit(kernel.id(), |func| nest::stop_after_ranked_loops(module, func));
        }
    }
    ranked.into_iter().for_each(|id| module.edit(id, |body| nest::record_ranks(module, body, &mut unwinding)));
}
