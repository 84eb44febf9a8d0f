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
    is_taken(module, draft, Teamwork { reorders_floats: false, is_split: false })
}

/// Whether many teams would share a reduction, once the launch has made its checks.
pub fn fills_gpu(module: &Module, draft: &Draft) -> bool {
    is_taken(module, draft, Teamwork { reorders_floats: false, is_split: true })
}

fn is_taken(module: &Module, draft: &Draft, how: Teamwork) -> bool {
    let (mut kernel, mut draft) = as_kernel(module, draft);
    let loops = Loops::new(&draft.body);
    let Some(outermost) = loops.children(None).next() else { return false };
    let is_long = |&id: &LoopId| !is_short(&loops, id);
    let inner: Vec<_> = loops.children(Some(outermost)).filter(is_long).map(|id| loops.loc(id)).collect();
    let outermost = loops.loc(outermost);
    let (mut guard, mut report) = (Guard::new(&kernel), Report::default());
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);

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
    schedule::form_teams(b, &mut draft, how, &mut guard, &mut report).is_some()
}

/// Whether many teams would share the reduction in a body that has no checks.
pub fn is_split_over_teams(module: &Module, draft: &Draft, reorders_floats: bool) -> bool {
    let (mut kernel, mut draft) = as_kernel(module, draft);
    let (mut guard, how) = (Guard::new(&kernel), Teamwork { reorders_floats, is_split: true });
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);
    schedule::form_teams(b, &mut draft, how, &mut guard, &mut Report::default()).is_some()
}

/// A copy of a nest of one point, and an empty kernel whose parameters are its captures.
fn as_kernel(module: &Module, draft: &Draft) -> (Function, Draft) {
    let mut kernel = Function::new(draft.body.method, Role::Kernel, Ty::VOID);
    let captures =
        draft.captured().iter().map(|&param| kernel.add_param(Block::ENTRY, draft.body[param].ty, None)).collect();
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);
    let ranges = vec![[b.int(0), b.int(1)]];
    (kernel, Draft { captures, ranges, ..draft.clone() })
}
