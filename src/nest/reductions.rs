//! Notes on a parallel operation the captured arrays that it only adds to.

use super::Draft;
use crate::analysis::{Users, additions_to};
use crate::ir::{Module, Reduction};

/// Sums of floats count only if they may round differently.
pub fn find_reductions(module: &Module, draft: &mut Draft, reorders_floats: bool) -> bool {
    let (body, users) = (&draft.body, Users::new(module, &draft.body));
    let is_reduction = |&param| {
        let additions = additions_to(body, &users, param).unwrap_or_default();
        additions.first().is_some_and(|addition| reorders_floats || body[addition.inst].ty.is_integer())
    };
    let captures = draft.captured().iter().enumerate().filter(|(_, param)| is_reduction(param));
    let reductions: Vec<_> = captures.map(|(capture, _)| Reduction { capture }).collect();
    draft.reductions = reductions;
    !draft.reductions.is_empty()
}
