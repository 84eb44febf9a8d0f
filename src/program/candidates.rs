//! The classes and the delegates that the host might pass where a type is declared.

use super::host::HostUses;
use super::{Program, crossing, library_classes};
use crate::ir::NamedFields;
use crate::metadata::AssemblyId;
use crate::types::{Category, Method, Ty};
use indexmap::IndexSet;
use std::rc::Rc;

/// The declared type of a reference that the host supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostType {
    pub declared: Ty,
    /// The package whose field holds the reference, if it is not own code that names the type.
    pub held_by: Option<AssemblyId>,
}

impl Program<'_> {
    /// The types whose instances the host can pass.
    pub(super) fn classes_for(&self, wanted: HostType) -> IndexSet<Ty> {
        let (types, declared) = (self.module.types, wanted.declared);
        if types.is_sealed(declared) {
            return IndexSet::from([declared]);
        }
        let mut classes = IndexSet::from([declared]);
        classes.extend((types.is_assignable(types.string, declared) == Ok(true)).then_some(types.string));
        classes.extend(self.suppliers(wanted).iter().flat_map(|uses| uses.subtypes(types).of(types, declared)));
        if self.module.options.host.inspects_arguments {
            classes.extend(library_classes::behind(types, declared));
        }
        let is_object = |class: Ty| {
            types.class_of(types.repr(class)) == Some(class)
                || matches!(types.category(class), Some(Category::Struct | Category::Enum(_)))
                || class.primitive().is_some()
        };
        // Every class is an `object`; of the library's, only strings and numbers are likely to be meant.
        let is_likely = |class: Ty| {
            declared != types.object
                || class == declared
                || !types.is_library(class) && !types.is_generated(class)
                || class == types.string
                || class.primitive().is_some()
        };
        let can_cross = |class: Ty| {
            self.can_cross.get(class, || {
                types.layout(types.image(class)).is_ok() && crossing::can_cross(types, &NamedFields::all(), class)
            })
        };
        classes.retain(|&class| types.is_concrete(class) && is_object(class) && is_likely(class) && can_cross(class));
        // The host's code need not name an array's type to make one.
        if let (Some(Category::Interface), &[element]) = (types.category(declared), &*types.arguments(declared))
            && self.module.options.host.inspects_arguments
        {
            let array = types.array(element, 1);
            classes.extend((types.is_assignable(array, declared) == Ok(true) && can_cross(array)).then_some(array));
        }
        classes
    }

    /// The methods of the delegates that the host can pass.
    pub(super) fn methods_for(&self, wanted: HostType) -> IndexSet<Method> {
        let (types, mut methods) = (self.module.types, IndexSet::new());
        for made in self.suppliers(wanted).iter().flat_map(|uses| &uses.delegates) {
            // Own code instantiates a package's generic methods, so their delegates are among its uses.
            if types.is_assignable(made.ty, wanted.declared) != Ok(true) || !self.may_supply(made.maker, wanted) {
                continue;
            }
            if !made.is_virtual {
                methods.insert(made.method);
                continue;
            }
            // The runtime sees the override that a virtual delegate was bound to.
            let held_by = Some(made.maker).filter(|&maker| self.application().is_package(maker));
            let classes = self.classes_for(HostType { declared: made.method.owner, held_by });
            methods.extend(classes.into_iter().filter_map(|class| types.find_override(class, made.method).ok()?));
        }
        methods
    }

    fn may_supply(&self, maker: AssemblyId, wanted: HostType) -> bool {
        let (application, types) = (self.application(), self.module.types);
        !application.is_package(maker)
            || wanted.held_by.is_some_and(|holder| application.are_related(maker, holder))
            || application.may_supply(types, maker, wanted.declared)
    }

    fn suppliers(&self, wanted: HostType) -> Vec<Rc<HostUses>> {
        let packages = self.application().packages.iter().copied().filter(|&package| self.may_supply(package, wanted));
        [self.host()].into_iter().chain(packages.map(|package| self.package_uses(package))).collect()
    }

    /// The methods that the application makes delegates of.
    pub fn delegated_methods(&self) -> Vec<Method> {
        let packages = self.application().packages.iter().map(|&package| self.package_uses(package));
        let all: Vec<_> = [self.host()].into_iter().chain(packages).collect();
        all.iter().flat_map(|uses| &uses.delegates).map(|made| made.method).collect()
    }
}
