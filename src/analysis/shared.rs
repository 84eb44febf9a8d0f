//! Which allocations of shared memory can be one region.

use crate::ir::{Loc, Module};
use crate::types::{Method, Ty, TyKind};

/// The method whose calls can all use one region for an allocation. One that hands its array out must give each caller
/// a different one; a kernel has no caller.
pub fn shared_region_owner(module: &Module, loc: Loc) -> Option<Method> {
    module
        .place(loc)
        .filter(|place| place.inlined_at == Loc::NONE || !can_hand_out(module, place.method))
        .map(|place| place.method)
}

fn can_hand_out(module: &Module, method: Method) -> bool {
    let types = module.types;
    let can_receive = |declared: Ty| match types.kind(types.repr(declared)) {
        TyKind::Pointer(inner) | TyKind::Array(inner, _) => types.holds_pointers(inner),
        _ => false,
    };
    let returns = types.signature(method).is_ok_and(|signature| types.holds_pointers(types.repr(signature.result)));
    returns || types.parameters(method).unwrap_or_default().into_iter().any(can_receive)
}
