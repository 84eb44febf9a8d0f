//! A set of classes that can be asked for those of one type, without a look at all the others.

use crate::types::{Ty, Types};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Subtypes {
    classes: IndexSet<Ty>,
    /// By each base and interface, after [`Types::erase_variance`].
    by_supertype: FxHashMap<Ty, Vec<Ty>>,
}

impl Subtypes {
    /// Leaves out a type that no object can have exactly.
    pub fn insert(&mut self, types: &Types, class: Ty) {
        if !types.is_concrete(class) && types.as_array(class).is_none() || !self.classes.insert(class) {
            return;
        }
        // Host code may derive from what we cannot load.
        let (bases, interfaces) = (types.lineage(class), types.all_interfaces(class));
        let supertypes =
            bases.iter().flat_map(|bases| bases.iter()).chain(interfaces.iter().flat_map(|all| all.iter()));
        for &supertype in supertypes.chain([&class, &types.object]) {
            let subtypes = self.by_supertype.entry(types.erase_variance(supertype)).or_default();
            if subtypes.last() != Some(&class) {
                subtypes.push(class);
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Ty> {
        self.classes.iter().copied()
    }

    /// The classes whose objects are a `declared`, in the order of insertion.
    pub fn of(&self, types: &Types, declared: Ty) -> Vec<Ty> {
        self.added_since(types, declared, &mut 0)
    }

    /// Like `of`, but only those that an earlier call with this `cursor` did not give.
    pub fn added_since(&self, types: &Types, declared: Ty, cursor: &mut usize) -> Vec<Ty> {
        let is_named = types.def(declared).is_some();
        let mut found = match is_named {
            true => {
                self.by_supertype.get(&types.erase_variance(declared)).map_or(&[][..], |all| &all[*cursor..]).to_vec()
            }
            false => self.classes[*cursor..].iter().copied().collect(),
        };
        *cursor += found.len();
        if !is_named || !types.arguments(declared).is_empty() {
            found.retain(|&class| types.is_assignable(class, declared) == Ok(true));
        }
        found
    }
}
