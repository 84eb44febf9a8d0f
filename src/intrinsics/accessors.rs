//! `[UnsafeAccessor]`, for the instance fields and methods of another type.

use super::{Call, Expansion};
use crate::ir::NamedFields;
use crate::refuse;
use crate::types::TyKind;

/// Of `UnsafeAccessorKind`.
const METHOD: u64 = 1;
const FIELD: u64 = 3;

pub fn expand(call: &mut Call) -> Expansion {
    let (types, def) = (call.types(), call.method.def);
    let has_body = types.assembly(def).method(def.row()).has_body;
    let Some(attribute) = (!has_body).then(|| types.attribute(def, "UnsafeAccessor")).flatten() else {
        return Ok(None);
    };
    let [declared, parameters @ ..] = &call.signature.parameters[..] else { return Ok(None) };
    let owner = if let TyKind::ByRef(inner) = types.kind(*declared) { inner } else { *declared };
    let name = attribute.property("Name").and_then(|name| name.text()).unwrap_or(call.name);
    let (result, b) = (call.result(), &mut *call.b);
    let kind = attribute.number("Kind", 0);
    if !matches!(kind, Some(METHOD | FIELD)) {
        return Ok(None);
    }
    if types.is_reference(owner) {
        b.check_null(call.args[0])?;
    }
    if kind == Some(METHOD) {
        let method = types.find_method(owner, name, &types.items(call.method.arguments), parameters)?;
        if types.is_reference(owner) && types.assembly(method.def).method(method.def.row()).is_virtual() {
            return b.invoke(method, true, call.args[0], &call.args[1..]).map(Some);
        }
        return b.call(method, call.args).map(Some);
    }
    let field = types.fields(owner).find(|&field| types.field_name(field) == name);
    let (Some(field), Some(Some(place))) = (field, field.map(|field| types.locate(field)).transpose()?) else {
        refuse!(MissingReference, "'{}' has no instance field '{name}'", types.display(owner))
    };
    if NamedFields::tracks(types, owner, types.field_type(field)?) {
        b.func.named_fields.add_read(field);
    }
    let address = b.field_address(call.args[0], place);
    Ok(Some(b.convert(address, result)))
}
