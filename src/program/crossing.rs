//! Which types can go between the host and the device.

use crate::diag::Result;
use crate::ir::NamedFields;
use crate::refuse;
use crate::types::{Category, Def, Field, FieldLayout, FieldRef, Ty, TyKind, Types, authors_name};

/// Checks a declared type, and lists the class, interface and delegate types of the references directly inside it,
/// each with the field of a struct that holds it, if any. `path` names the value for the user.
///
/// A reference inside a struct may be of any type, unless it is among those that are `named`.
pub fn check(
    types: &Types,
    named: &NamedFields,
    declared: Ty,
    path: &str,
    references: &mut Vec<(Ty, Option<Def>)>,
) -> Result<()> {
    Walk { types, named, references, field: None, seen: Vec::new() }.visit(declared, path)
}

pub fn check_static(types: &Types, named: &NamedFields, field: FieldRef) -> Result<()> {
    let path = format!("the static field '{}'", types.display_field(field));
    check(types, named, types.field_type(field)?, &path, &mut Vec::new())
}

pub fn can_cross(types: &Types, named: &NamedFields, declared: Ty) -> bool {
    check(types, named, declared, "", &mut Vec::new()).is_ok()
}

/// Names the field of a class for the user.
pub fn path_of(types: &Types, field: Field) -> String {
    format!("the field '{}.{}'", types.display(field.owner), authors_name(&types.field(field).name))
}

/// Whether a struct's field is a reference that kernels only carry along, so that a handle can stand for it.
pub fn is_only_carried(types: &Types, named: &NamedFields, owner: Ty, field: &FieldLayout) -> bool {
    types.is_reference(field.declared) && tracked(types, owner, field).is_some_and(|field| !named.is_read(field))
}

/// Code gets at the elements of an inline array without a name.
fn tracked(types: &Types, owner: Ty, field: &FieldLayout) -> Option<FieldRef> {
    let is_tracked = NamedFields::tracks(types, owner, field.declared) && field.count.is_none();
    field.def.filter(|_| is_tracked).map(|def| FieldRef { def, owner })
}

struct Walk<'a> {
    types: &'a Types<'a>,
    named: &'a NamedFields,
    references: &'a mut Vec<(Ty, Option<Def>)>,
    field: Option<Def>,
    seen: Vec<Ty>,
}

impl Walk<'_> {
    fn visit(&mut self, declared: Ty, path: &str) -> Result<()> {
        let (types, ty) = (self.types, self.types.repr(declared));
        if self.seen.contains(&declared) {
            return Ok(());
        }
        self.seen.push(declared);
        let cannot = |advice: &str| {
            refuse!(
                CannotCross,
                "{path} is a '{}', which cannot cross to the device; {advice}",
                types.display(declared)
            )
        };
        let layout = types.layout(ty)?;
        match (types.kind(declared), types.category(declared)) {
            (TyKind::Function(_), _) => cannot("pass a delegate"),
            (TyKind::ByRef(_), _) => cannot("pass the value or an array"),
            (TyKind::Array(element, _), _) => self.visit(element, &format!("an element of {path}")),
            (_, None | Some(Category::Enum(_))) => Ok(()),
            _ if ty == Ty::I64 => cannot("use a generic parameter"),
            _ if types.is(declared, "System.Array") => cannot("declare the array's own type"),
            (TyKind::Named(def, _), Some(Category::Struct)) => {
                if types.attribute(def, "IsByRefLike").is_some() {
                    return cannot("pass an array, and make the span in the kernel");
                }
                if types.device_fields(ty).is_some() && !types.is_aligned_storage(ty) {
                    return cannot("its C# fields cannot hold its value, so pass numbers and make it in the kernel");
                }
                layout.fields.iter().try_for_each(|field| self.visit_field(declared, field, path))
            }
            _ => match types.resident_element(declared) {
                Some(element) => self.visit(element, &format!("an element of {path}")),
                None => {
                    self.references.push((declared, self.field));
                    Ok(())
                }
            },
        }
    }

    fn visit_field(&mut self, owner: Ty, field: &FieldLayout, path: &str) -> Result<()> {
        let (types, seen) = (self.types, self.seen.len());
        self.field = field.def;
        let outcome = self.visit(field.declared, &format!("the field '{}' of {path}", authors_name(&field.name)));
        if outcome.is_err() && tracked(types, owner, field).is_some_and(|field| !self.named.is_named(field)) {
            // Another field of that type may be named.
            self.seen.truncate(seen);
            return Ok(());
        }
        outcome
    }
}
