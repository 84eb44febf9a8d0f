//! Which types can go from the host to the device.

use crate::diag::Result;
use crate::refuse;
use crate::types::{Category, Def, Ty, TyKind, Types, authors_name};

/// Checks a declared type, and lists the class, interface and delegate types of the references directly inside it,
/// each with the field of a struct that holds it, if any. `path` names the value for the user.
pub fn check(types: &Types, declared: Ty, path: &str, references: &mut Vec<(Ty, Option<Def>)>) -> Result<()> {
    Walk { types, references, field: None, seen: Vec::new() }.visit(declared, path)
}

struct Walk<'a> {
    types: &'a Types<'a>,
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
                layout.fields.iter().try_for_each(|field| {
                    self.field = field.def;
                    self.visit(field.declared, &format!("the field '{}' of {path}", authors_name(&field.name)))
                })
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
}
