//! The image of `System.Exception`. It lacks .NET's stack trace and the like, and has what the host needs in their place.

use super::{Field, FieldLayout, Ty, Types};

/// The most values of a message that an object keeps. The fault record's last one is the object's address.
pub const EXCEPTION_VALUES: usize = 7;

impl Types<'_> {
    pub fn exception(&self) -> Ty {
        self.system("Exception", &[]).unwrap_or(self.object)
    }

    /// Whether a representation is that of a reference to an exception.
    pub fn is_exception(&self, reference: Ty) -> bool {
        self.class_of(reference).is_some_and(|class| self.derives_from(class, "System.Exception"))
    }

    /// With those of its bases, and without the header.
    pub fn fields_of_exception(&self, class: Ty) -> Vec<Field> {
        let images = std::iter::successors(Some(self.image(class)), |&image| self.layout_or_opaque(image).base);
        let own =
            |owner| (0..self.layout_or_opaque(owner).fields.len() as u32).map(move |index| Field { owner, index });
        images.flat_map(own).filter(|&field| field != self.header()).collect()
    }

    /// The fields of `Exception` itself, from those that .NET gives it. The first are `hyb::exception`'s.
    pub(super) fn exception_layout(&self, class: Ty, mut fields: Vec<FieldLayout>) -> Vec<FieldLayout> {
        fields.retain(|field| matches!(&*field.name, "_message" | "_innerException" | "_HResult"));
        let named = [("site", Ty::I32), ("thrown_at", Ty::I32), ("stands_for", class)];
        let values = (0..EXCEPTION_VALUES).map(|position| (format!("value{position}"), Ty::I64));
        let ours = named.into_iter().map(|(name, declared)| (name.to_owned(), declared)).chain(values);
        let member = |(name, declared): (String, Ty)| FieldLayout {
            name: name.into(),
            def: None,
            declared,
            ty: self.repr(declared),
            offset: 0,
            count: None,
        };
        ours.map(member).chain(fields).collect()
    }
}
