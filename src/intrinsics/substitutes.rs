//! Members of .NET that are compiled from C# of ours, in the runtime's `Substitutes` folder, and not from their own IL.
//!
//! A class there names a type with `[SubstituteFor]`. Its static methods then replace that type's members of the same name
//! and parameters. `this` comes first, the type's type arguments come before the method's, and `.ctor` is `Construct`.

use crate::metadata::Token;
use crate::types::{Def, Memo, Method, RUNTIME, Ty, Types};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

#[derive(Default)]
pub struct Substitutes {
    /// By the full name of the type that they stand for.
    classes: OnceCell<FxHashMap<String, Vec<Ty>>>,
    found: Memo<Method, Option<Method>>,
}

impl Substitutes {
    pub fn find(&self, types: &Types, method: Method) -> Option<Method> {
        let classes = self.classes_for(types, method.owner)?;
        self.found.get(method, || classes.iter().find_map(|&class| find_in(types, class, method)))
    }

    pub fn classes_for(&self, types: &Types, owner: Ty) -> Option<&Vec<Ty>> {
        let info = types.info(types.def(owner)?);
        info.is_library.then(|| self.classes.get_or_init(|| find_classes(types)))?.get(&info.full_name)
    }
}

/// Hybridizer's own runtime has none.
fn find_classes(types: &Types) -> FxHashMap<String, Vec<Ty>> {
    let mut classes = FxHashMap::<_, Vec<_>>::default();
    let Ok(id) = types.loader.find(RUNTIME) else { return classes };
    let runtime = types.loader.get(id);
    for row in runtime.rows(Token::TYPE_DEF) {
        let def = Def::new(id, Token::TYPE_DEF, row);
        for attribute in runtime.attributes(def.token, "SubstituteFor") {
            if let (Some(name), Ok(class)) = (attribute.text("", 0), types.named(def, &[])) {
                classes.entry(name.to_owned()).or_default().push(class);
            }
        }
    }
    classes
}

fn find_in(types: &Types, class: Ty, original: Method) -> Option<Method> {
    let name = types.method_name(original);
    let arguments = [types.arguments(original.owner), types.items(original.arguments)].concat();
    let (parameters, result) = (types.parameters(original).ok()?, types.signature(original).ok()?.result);
    let fits = |&method: &Method| {
        types.signature(method).is_ok_and(|signature| {
            signature.generic_count as usize == arguments.len()
                && signature.parameters == parameters
                && signature.result == result
        })
    };
    let candidates = types.methods_named(class, if name == ".ctor" { "Construct" } else { &name }).into_iter();
    candidates.map(|method| Method { arguments: types.list(&arguments), ..method }).find(fits)
}
