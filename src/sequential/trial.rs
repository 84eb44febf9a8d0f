//! Finds out whether the later passes would give a nest of one point to many threads, by running them on a copy.

use super::sizes::is_short;
use crate::analysis::{LoopId, Loops};
use crate::ir::{Block, Builder, Function, Loc, Module, Role};
use crate::nest::{self, Draft, Guard};
use crate::report::Report;
use crate::schedule::{self, Teamwork};
use crate::types::Ty;

/// It does not count if every thread would still repeat a long loop beside those that are shared.
pub fn gains_from_schedules(module: &Module, draft: &Draft) -> bool {
    let (mut kernel, mut draft) = (Function::new(draft.body.method, Role::Kernel, Ty::VOID), draft.clone());
    let loops = Loops::new(&draft.body);
    let Some(outermost) = loops.children(None).next() else { return false };
    let is_long = |&id: &LoopId| !is_short(&loops, id);
    let inner: Vec<_> = loops.children(Some(outermost)).filter(is_long).map(|id| loops.loc(id)).collect();
    let outermost = loops.loc(outermost);
    let types: Vec<_> = draft.captured().iter().map(|&param| draft.body[param].ty).collect();
    draft.captures = types.into_iter().map(|ty| kernel.add_param(Block::ENTRY, ty, None)).collect();
    let (mut guard, mut report) = (Guard::new(&kernel), Report::default());
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);
    draft.ranges = vec![[b.int(0), b.int(1)]];

    nest::assume_usual_case(b, &mut draft, &mut guard);
    if module.options.checked {
        crate::opt::thin_out_checks(module, &mut draft.body);
        nest::check_at_launch(b, &mut draft, &mut guard, true, &mut report);
    }
    crate::opt::clean_up(module, &mut draft.body);
    nest::keep_cells_in_locals(b, &mut draft, &mut guard, false);
    let mut shared = nest::with_ranks(module, &draft).unwrap_or(draft.clone());
    if nest::share_inner_loops(b, &mut shared, Some(&mut guard), &mut report) {
        return report.run(outermost).is_some()
            || !inner.is_empty() && inner.iter().all(|&at| report.run(at).is_some());
    }
    nest::keep_cells_in_locals(b, &mut draft, &mut guard, true);
    let how = Teamwork { reorders_floats: false, is_split: false };
    schedule::form_teams(b, &mut draft, how, &mut guard, &mut report).is_some()
}
