//! The memory that a kernel's argument leads to, where a launch can test it for overlap.

use crate::types::{Ty, TyKind, Types};

/// The fields that lead to each array or reference in a value; `None` if it can reach memory beyond those.
pub fn arrays_in(types: &Types, ty: Ty, is_parameter: bool) -> Option<Vec<Vec<u32>>> {
    match types.kind(ty) {
        _ if !types.holds_pointers(ty) => Some(Vec::new()),
        TyKind::Array(element, _) => (!types.holds_pointers(element)).then(|| vec![Vec::new()]),
        TyKind::Pointer(value) => {
            (is_parameter && !types.holds_pointers(value) && types.class_of_image(value).is_none())
                .then(|| vec![Vec::new()])
        }
        TyKind::Named(..) => {
            let mut paths = Vec::new();
            for (field, index) in types.layout_or_opaque(ty).fields.iter().zip(0..) {
                paths.extend(
                    arrays_in(types, field.ty, false)
                        .filter(|_| field.count.is_none())?
                        .into_iter()
                        .map(|path| [vec![index], path].concat()),
                );
            }
            Some(paths)
        }
        _ => None,
    }
}
