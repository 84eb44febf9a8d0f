//! Which references in structs some code names. One that no kernel reads need not be able to cross.

use crate::types::{Category, FieldRef, Ty, TyKind, Types};
use std::collections::BTreeSet;

/// This goes by the IL, since passes take structs apart and put them together again. Code that was folded away counts too.
#[derive(Clone, Debug, Default)]
pub struct NamedFields {
    read: BTreeSet<FieldRef>,
    written: BTreeSet<FieldRef>,
    are_all_read: bool,
}

impl NamedFields {
    /// For code that we do not see.
    pub fn all() -> NamedFields {
        NamedFields { are_all_read: true, ..NamedFields::default() }
    }

    /// Whether it is recorded here that a field of this type is named.
    pub fn tracks(types: &Types, owner: Ty, declared: Ty) -> bool {
        types.category(owner) == Some(Category::Struct)
            && (types.is_reference(declared) || matches!(types.kind(declared), TyKind::Function(_)))
    }

    pub fn add_read(&mut self, field: FieldRef) {
        self.read.insert(field);
    }

    pub fn add_write(&mut self, field: FieldRef) {
        self.written.insert(field);
    }

    /// For a struct that is seen as another type.
    pub fn add_whole(&mut self, types: &Types, owner: Ty) {
        if types.category(owner) == Some(Category::Struct) {
            for field in &types.layout_or_opaque(owner).fields {
                self.read.extend(field.def.map(|def| FieldRef { def, owner }));
                self.add_whole(types, field.declared);
            }
        }
    }

    pub fn extend(&mut self, other: &NamedFields) {
        self.read.extend(&other.read);
        self.written.extend(&other.written);
        self.are_all_read |= other.are_all_read;
    }

    pub fn is_read(&self, field: FieldRef) -> bool {
        self.are_all_read || self.read.contains(&field)
    }

    pub fn is_named(&self, field: FieldRef) -> bool {
        self.is_read(field) || self.written.contains(&field)
    }
}
