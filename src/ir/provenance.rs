//! What the compiled code was made from, so that the host runtime can tell when the program no longer matches it.

use super::GlobalId;
use crate::types::{Def, FieldRef};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

/// Something in the kernels that gives the results of some major versions of .NET only.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VersionDependence {
    /// For the user, as in "Vector3.Lerp".
    pub what: String,
    /// The first and the last version that it agrees with, where there is a limit.
    pub from: Option<u16>,
    pub to: Option<u16>,
}

#[derive(Default)]
pub struct Provenance {
    methods: RefCell<BTreeSet<Def>>,
    dependences: RefCell<BTreeSet<VersionDependence>>,
    origins: RefCell<BTreeMap<GlobalId, FieldRef>>,
}

impl Provenance {
    pub fn add_method(&self, method: Def) {
        self.methods.borrow_mut().insert(method);
    }

    pub fn add_dependence(&self, what: &str, from: Option<u16>, to: Option<u16>) {
        self.dependences.borrow_mut().insert(VersionDependence { what: what.to_owned(), from, to });
    }

    pub fn add_origin(&self, constant: GlobalId, field: FieldRef) {
        self.origins.borrow_mut().insert(constant, field);
    }

    /// The static field in which the host has the object or the array that a constant stands for.
    pub fn origin(&self, constant: GlobalId) -> Option<FieldRef> {
        self.origins.borrow().get(&constant).copied()
    }

    /// Every method whose IL was compiled, also if it was then inlined or folded away.
    pub fn methods(&self) -> Vec<Def> {
        self.methods.borrow().iter().copied().collect()
    }

    pub fn dependences(&self) -> Vec<VersionDependence> {
        self.dependences.borrow().iter().cloned().collect()
    }
}
