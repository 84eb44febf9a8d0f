//! Warns of each `.builtins` mapping that names no method, and says what it probably means.

use super::builtins::{Builtins, Key};
use crate::diag::{Diagnostics, Problem};
use crate::metadata::{Loader, Token};
use crate::problem;
use crate::types::{Def, Flavor, Method, Ty, Types};
use indexmap::IndexSet;

/// Enough to show how they are spelt.
const MAX_SUGGESTIONS: usize = 4;

pub fn report_unmatched(builtins: &Builtins, loader: &Loader, diagnostics: &mut Diagnostics) {
    if builtins.written().is_empty() {
        return;
    }
    // A copy, since the manifest lists whatever is loaded.
    let loader = loader.clone();
    for id in loader.application() {
        loader.get(id).references().for_each(|(name, _)| _ = loader.find(name));
    }
    let Ok(types) = Types::new(&loader, Flavor::Omp, &|_| false) else { return };
    // The facade leads to the parts of .NET that this program does not use, which a shared file may still map.
    if let Ok(facade) = loader.find("netstandard") {
        builtins.written().iter().for_each(|(key, _)| _ = types.parse_name(facade, &key.declaring_type));
    }
    let defs = loader
        .loaded_ids()
        .flat_map(|id| loader.get(id).rows(Token::TYPE_DEF).map(move |row| Def::new(id, Token::TYPE_DEF, row)));
    let known: Vec<Ty> = defs.filter_map(|def| types.named(def, &[]).ok()).collect();
    let known: Vec<_> = known.into_iter().map(|ty| (types.full_name(ty), ty)).collect();
    for (key, span) in builtins.written() {
        if let Some(problem) = mismatch(&types, &known, key) {
            diagnostics.push(problem.at(span.clone()));
        }
    }
}

/// `known` has every type, with its full name.
fn mismatch(types: &Types, known: &[(String, Ty)], key: &Key) -> Option<Problem> {
    let Key { declaring_type, method, parameters } = key;
    let owners: Vec<_> = known.iter().filter(|(name, _)| name == declaring_type).map(|&(_, ty)| ty).collect();
    if owners.is_empty() {
        let wanted = bare_name(declaring_type);
        let is_alike = |(name, ty): &&(String, Ty)| {
            bare_name(name).eq_ignore_ascii_case(wanted) || ty.primitive().is_some() && types.display(*ty) == wanted
        };
        let advice = suggest(known.iter().filter(is_alike).map(|(name, _)| format!("'{name}'")));
        return Some(
            problem!(UnmatchedMapping, "this mapping is not used: there is no type '{declaring_type}'"; "{advice}"),
        );
    }

    let methods: Vec<_> = owners.iter().flat_map(|&owner| types.methods(owner)).collect();
    let overloads: Vec<_> = methods.iter().copied().filter(|&found| types.method_name(found) == *method).collect();
    if overloads.is_empty() {
        let is_alike = |name: &String| {
            ["", "get_", "set_"].iter().any(|prefix| name.eq_ignore_ascii_case(&format!("{prefix}{method}")))
        };
        let names = methods.iter().map(|&found| types.method_name(found));
        let advice = suggest(names.filter(is_alike).map(|name| format!("'{name}'")));
        return Some(
            problem!(UnmatchedMapping, "this mapping is not used: '{declaring_type}' declares no method '{method}'"; "{advice}"),
        );
    }

    if overloads.iter().any(|&overload| may_take(types, overload, parameters)) {
        return None;
    }
    let mut lists: Vec<_> = overloads.iter().filter_map(|&overload| types.signature(overload).ok()).collect();
    // The nearest first: the one that is written with C#'s names, and then those of the same length.
    lists.sort_by_key(|list| {
        let is_meant = |(&ty, written): (&Ty, &String)| {
            [types.display(ty), types.full_name(ty)]
                .iter()
                .any(|name| bare_name(name).eq_ignore_ascii_case(bare_name(written)))
        };
        (list.parameters.len() != parameters.len(), !list.parameters.iter().zip(parameters).all(is_meant))
    });
    let spell = |list: &[Ty]| list.iter().map(|&ty| types.full_name(ty)).collect::<Vec<_>>().join(", ");
    let (written, advice) =
        (parameters.join(", "), suggest(lists.iter().map(|list| format!("({})", spell(&list.parameters)))));
    Some(
        problem!(UnmatchedMapping, "this mapping is not used: no '{declaring_type}.{method}' takes ({written})"; "{advice}"),
    )
}

/// A generic method is mapped for one instantiation, so a type parameter stands for any name.
fn may_take(types: &Types, method: Method, written: &[String]) -> bool {
    let fits = |(&ty, name): (&Ty, &String)| types.is_open(ty) || types.full_name(ty) == *name;
    types.signature(method).map_or(true, |signature| {
        signature.parameters.len() == written.len() && signature.parameters.iter().zip(written).all(fits)
    })
}

/// Without the namespace, enclosing types, generic parameters and assembly.
fn bare_name(name: &str) -> &str {
    let name = name.split(['`', '<', ',']).next().unwrap_or(name);
    name.rsplit(['.', '+', '/', ':']).next().unwrap_or(name)
}

fn suggest(candidates: impl Iterator<Item = String>) -> String {
    let distinct: Vec<_> = candidates.collect::<IndexSet<_>>().into_iter().take(MAX_SUGGESTIONS).collect();
    if distinct.is_empty() { "correct or remove it".into() } else { format!("write {}", distinct.join(" or ")) }
}
