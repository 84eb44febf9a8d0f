//! What the compiled code was made from, so that the host runtime can tell when the program no longer matches it.

use crate::types::Def;
use std::cell::RefCell;
use std::collections::BTreeSet;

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
}

impl Provenance {
    pub fn add_method(&self, method: Def) {
        self.methods.borrow_mut().insert(method);
    }

    pub fn add_dependence(&self, what: &str, from: Option<u16>, to: Option<u16>) {
        self.dependences.borrow_mut().insert(VersionDependence { what: what.to_owned(), from, to });
    }

    /// Every method whose IL was compiled, also if it was then inlined or folded away.
    pub fn methods(&self) -> Vec<Def> {
        self.methods.borrow().iter().copied().collect()
    }

    pub fn dependences(&self) -> Vec<VersionDependence> {
        self.dependences.borrow().iter().cloned().collect()
    }
}
