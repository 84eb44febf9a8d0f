//! When a program needs hybrid arrays without asking for them. Otherwise the wrapper works out an array's length from the
//! size of its allocation.
//!
//! The answer is the same for every flavor, because the runtime has one switch for all the satellites of a process.

use super::Survey;
use super::tables::Tables;
use crate::ir::Loc;
use crate::metadata::Token;
use crate::types::{Ty, Types};

pub fn need_descriptors(types: &Types, survey: &Survey, tables: &Tables) -> bool {
    tables.arrays.keys().any(|&ty| matches!(types.as_array(ty), Some((_, 2..))))
        || tables.missized.iter().any(|&ty| is_measured(types, survey, ty))
        || !hidden_by_aggregation(types, survey, tables).is_empty()
}

/// The arrays that come without a length which is needed, if the marshaller may put several in one allocation.
pub fn hidden_by_aggregation(types: &Types, survey: &Survey, tables: &Tables) -> Vec<(Ty, Loc)> {
    // The wrapper walks an array that holds references.
    let is_needed = |ty| {
        types.as_array(ty).is_some_and(|(element, _)| types.holds_references(element) == Ok(true))
            || is_measured(types, survey, ty)
    };
    let may_aggregate = may_aggregate(types);
    tables.bare_arrays.iter().copied().filter(|&(ty, _)| may_aggregate && is_needed(ty)).collect()
}

fn is_measured(types: &Types, survey: &Survey, array: Ty) -> bool {
    survey.measured.values().any(|measured| measured.contains(&types.repr(array)))
}

fn may_aggregate(types: &Types) -> bool {
    types.loader.application().into_iter().map(|id| types.loader.get(id)).any(|assembly| {
        assembly.rows(Token::MEMBER_REF).map(|row| assembly.member_ref(row)).any(|member| {
            matches!(member.name, "changeAggregation" | "Create")
                && assembly.type_name(member.parent).1 == "CudaMarshaler"
        })
    })
}
