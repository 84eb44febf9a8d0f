//! The classes of .NET whose objects the host may pass although its code never names them.

use crate::intrinsics::default_comparer;
use crate::types::{Ty, Types};

/// Each pair has the names of .NET 8 and of later versions.
const GENERATORS: &[&str] = &[
    "Random+ThreadSafeRandom",
    "Random+XoshiroImpl",
    "Random+Net5CompatSeedImpl",
    "Random+CompatSeedImpl",
    "Random+Net5CompatDerivedImpl",
    "Random+CompatDerivedImpl",
];

const ORDINAL_COMPARERS: &[&str] = &["OrdinalCaseSensitiveComparer", "OrdinalIgnoreCaseComparer"];

/// A dictionary or a set uses one of these in place of the comparer that it was given.
const INNER_COMPARERS: &[&str] = &[
    "Collections.Generic.NonRandomizedStringEqualityComparer+OrdinalComparer",
    "Collections.Generic.NonRandomizedStringEqualityComparer+OrdinalIgnoreCaseComparer",
    "Collections.Generic.RandomizedStringEqualityComparer+OrdinalComparer",
    "Collections.Generic.RandomizedStringEqualityComparer+OrdinalIgnoreCaseComparer",
];

/// Those that can stand where a type is declared.
pub fn behind(types: &Types, declared: Ty) -> Vec<Ty> {
    let Some(def) = types.def(declared).filter(|_| types.is_library(declared)) else { return Vec::new() };
    let (name, arguments) = (&types.info(def).full_name, types.arguments(declared));
    let named = |names: &[&str], arguments: &[Ty]| -> Vec<Ty> {
        let find = |name| types.parse_definition(def.assembly, &format!("System.{name}"));
        names.iter().filter_map(|name| types.named(find(name)?, arguments).ok()).collect()
    };
    let mut classes = match (name.trim_start_matches("System.").trim_start_matches("Collections.Generic."), &*arguments)
    {
        ("Random" | "Random+ImplBase", _) => named(GENERATORS, &[]),
        ("Buffers.ArrayPool`1", _) => {
            named(&["Buffers.SharedArrayPool`1", "Buffers.ConfigurableArrayPool`1"], &arguments)
        }
        ("StringComparer", _) => named(ORDINAL_COMPARERS, &[]),
        ("IEqualityComparer`1" | "EqualityComparer`1", &[key]) if has_own_hash(types, key) => {
            let default = Vec::from_iter(default_comparer(types, key, "EqualityComparer"));
            [named(INNER_COMPARERS, &[]), named(ORDINAL_COMPARERS, &[]), default].concat()
        }
        ("IComparer`1" | "Comparer`1", &[key]) if key == types.string => {
            let default = Vec::from_iter(default_comparer(types, key, "Comparer"));
            [named(ORDINAL_COMPARERS, &[]), named(&["CultureAwareComparer"], &[]), default].concat()
        }
        _ => Vec::new(),
    };
    classes.retain(|&class| types.is_assignable(class, declared) == Ok(true));
    classes
}

/// Of a class. A collection of structs holds no comparer unless it was given another one.
fn has_own_hash(types: &Types, key: Ty) -> bool {
    let declares_hash = |&class: &Ty| class != types.object && !types.methods_named(class, "GetHashCode").is_empty();
    types.class_of(types.repr(key)) == Some(key) && types.lineage(key).is_ok_and(|all| all.iter().any(declares_hash))
}
