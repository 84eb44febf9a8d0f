//! The classes in the runtime's `Substitutes` folder that the compiler calls by name.

use crate::diag::Result;
use crate::ir::{Builder, Value};
use crate::refuse;
use crate::types::{Method, RUNTIME, Ty, Types};

/// `None` with Hybridizer's own runtime.
pub fn helper_class(types: &Types, name: &str, arguments: &[Ty]) -> Option<Ty> {
    let class = types.parse_definition(types.loader.find(RUNTIME).ok()?, &format!("{RUNTIME}.Substitutes.{name}"))?;
    types.named(class, arguments).ok()
}

/// A method that has no overloads.
pub fn helper_method(types: &Types, class: &str, name: &str, arguments: &[Ty]) -> Option<Method> {
    let method = types.methods_named(helper_class(types, class, &[])?, name).pop()?;
    Some(Method { arguments: types.list(arguments), ..method })
}

pub fn call_helper(b: &mut Builder, class: &str, name: &str, arguments: &[Ty], args: &[Value]) -> Result<Value> {
    let Some(method) = helper_method(b.types(), class, name, arguments) else {
        refuse!(UnsupportedOperation, "this needs the runtime library of the OpenHybridizer package")
    };
    b.call(method, args)
}
