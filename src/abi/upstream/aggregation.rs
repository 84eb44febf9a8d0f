//! Hybridizer's aggregating marshaller puts small arrays in one allocation, whose size then tells no array's length.

use super::Survey;
use crate::ir::Loc;
use crate::metadata::Token;
use crate::types::{Flavor, Ty, Types};

/// Those of the arrays that are sent without a length whose length is needed, if the application may aggregate them.
pub fn lost_lengths(types: &Types, survey: &Survey, bare_arrays: &[(Ty, Loc)]) -> Vec<(Ty, Loc)> {
    if types.flavor != Flavor::Cuda || !may_aggregate(types) {
        return Vec::new();
    }
    // The wrapper walks an array that holds references.
    let is_needed = |ty| {
        types.as_array(ty).is_some_and(|(element, _)| types.holds_references(element) == Ok(true))
            || survey.measured.values().any(|measured| measured.contains(&types.repr(ty)))
    };
    bare_arrays.iter().copied().filter(|&(ty, _)| is_needed(ty)).collect()
}

fn may_aggregate(types: &Types) -> bool {
    types.loader.application().into_iter().map(|id| types.loader.get(id)).any(|assembly| {
        assembly.rows(Token::MEMBER_REF).map(|row| assembly.member_ref(row)).any(|member| {
            matches!(member.name, "changeAggregation" | "Create")
                && assembly.type_name(member.parent).1 == "CudaMarshaler"
        })
    })
}
