//! The members whose meaning on the device is not their IL. A call looks here before the callee's body is read.
//!
//! Each submodule covers one subject, and gives `None` for a member that should be compiled after all.

mod accessors;
mod arrays;
mod builtins;
mod debug;
mod device;
mod exceptions;
mod helpers;
mod locks;
mod loops;
mod memory;
mod native;
mod numeric;
mod objects;
mod plinq;
mod random;
mod refusals;
mod sequences;
mod slices;
mod spread;
mod strings;
mod substitutes;
mod support;
mod text;
mod tokens;
mod unmatched;
mod upstream;
mod vectors;
mod versions;

use crate::diag::Result;
use crate::ir::{Builder, Native, Value};
use crate::types::{Def, Memo, Method, RUNTIME, Signature, Ty, Types};
pub use arrays::constant_data;
pub use builtins::Builtins;
pub use helpers::{helper_class, helper_method};
pub use locks::lock;
pub use memory::{copy as copy_elements, fill as fill_elements, fill_bytes, move_bytes};
pub use native::is_ignored;
pub use objects::{call_override, default_comparer, is_enum_operation};
pub use plinq::{check_plinq, plain_twin};
pub use sequences::IfUnknown;
pub use sequences::instantiate;
use std::cell::Cell;
use std::rc::Rc;
pub use strings::{can_make_string, is_brief_code, make_strings, new_string, why_no_string};
use substitutes::Substitutes;
pub use support::{Support, identifiers};
pub use unmatched::report_unmatched;
pub use vectors::depends_on_vector_width;

pub struct Intrinsics<'a> {
    pub support: &'a Support,
    standard: Builtins,
    users: &'a Builtins,
    is_mapped: Memo<Def, bool>,
    natives: Memo<Method, Result<Option<Rc<Native>>>>,
    substitutes: Substitutes,
    /// See [`Intrinsics::keeping_queries`].
    keeps_queries: Cell<bool>,
    sequences: sequences::Sequences,
}

/// A call being expanded. An argument has its parameter's representation, except that an array or a delegate passed as
/// an object is left as it is.
struct Call<'a, 'b> {
    b: &'a mut Builder<'b>,
    support: &'a Support,
    method: Method,
    name: &'a str,
    signature: &'a Signature,
    args: &'a [Value],
}

type Expansion = Result<Option<Value>>;

impl<'b> Call<'_, 'b> {
    fn types(&self) -> &'b Types<'b> {
        self.b.types()
    }

    fn result(&self) -> Ty {
        self.types().repr(self.signature.result)
    }

    /// The declared type arguments of the method's type, then its own.
    fn type_arguments(&self) -> Vec<Ty> {
        [self.types().arguments(self.method.owner), self.types().items(self.method.arguments)].concat()
    }

    /// Whether this is the method's own function being built, as opposed to a call of it.
    fn is_own_body(&self) -> bool {
        self.b.func.method == self.method && self.args == self.b.func.params()
    }

    /// Calls a function of the support code.
    fn native(&mut self, name: &str, args: &[Value], result: Ty) -> Value {
        self.b.native(name, self.support.effects(name).expect("the support code has it"), args, result)
    }

    fn display(&self) -> String {
        self.types().display_method(self.method)
    }
}

impl<'a> Intrinsics<'a> {
    pub fn new(types: &Types, support: &'a Support, users: &'a Builtins) -> Intrinsics<'a> {
        let standard = Builtins::standard(types.flavor);
        let (is_mapped, natives, substitutes, keeps_queries, sequences) = Default::default();
        Intrinsics { support, standard, users, is_mapped, natives, substitutes, keeps_queries, sequences }
    }

    /// The method of our runtime that is called in place of this one of .NET's. A `.builtins` mapping wins over it.
    pub fn substitute(&self, types: &Types, method: Method) -> Option<Method> {
        let twin = || plain_twin(types, method).map(|twin| self.substitutes.find(types, twin).unwrap_or(twin));
        let found = self.substitutes.find(types, method).or_else(twin);
        found.filter(|_| self.mapped_name(types, method).is_none() && !self.keeps(types, method))
    }

    /// While `lift` runs, the operators of LINQ and PLINQ stay plain calls, which get their meaning when they are inlined.
    pub fn keeping_queries<T>(&self, lift: impl FnOnce() -> T) -> T {
        let kept = self.keeps_queries.replace(true);
        let result = lift();
        self.keeps_queries.set(kept);
        result
    }

    /// The source of a cast may be an array that cannot become an object.
    fn keeps(&self, types: &Types, method: Method) -> bool {
        self.keeps_queries.get()
            && ["System.Linq.Enumerable", "System.Linq.ParallelEnumerable"]
                .iter()
                .any(|name| types.is(method.owner, name))
            && !matches!(&*types.method_name(method), "Cast" | "OfType")
    }

    /// Builds the call's meaning, if the method is one of ours, and gives its result.
    pub fn expand(&self, b: &mut Builder, method: Method, args: &[Value]) -> Expansion {
        let types = b.types();
        let (assembly, signature) = (types.assembly(method.def), types.signature(method)?);
        let name = assembly.method(method.def.row()).name;
        let call = &mut Call { b, support: self.support, method, name, signature: &signature, args };
        let Some(info) = types.def(method.owner).map(|def| types.info(def)) else { return Ok(None) };
        if let Some(value) = accessors::expand(call)? {
            return Ok(Some(value));
        }
        if self.keeps(types, method) {
            return Ok(None);
        } else if !info.is_library {
            upstream::check_attributes(call)?;
            return self.expand_native(call);
        }
        if let Some(class) = info.full_name.strip_prefix(RUNTIME) {
            if let Some(value) = self.expand_for_sequences(call, class)? {
                return Ok(Some(value));
            }
            if let Some(value) = loops::expand(call, class)? {
                return Ok(Some(value));
            }
            return match device::expand(call, class)? {
                None if types.is_upstream(method.def) => upstream::expand(call, class.trim_start_matches('.')),
                None => self.expand_native(call),
                value => Ok(value),
            };
        }
        memory::check_atomic(call, &info.full_name)?;
        if let Some(value) = self.expand_native(call)? {
            return Ok(Some(value));
        }
        if let Some(value) = self.expand_operator(call)? {
            return Ok(Some(value));
        }
        vectors::note_width(call);
        let Some(class) = info.full_name.strip_prefix("System.").or((info.full_name == "Interop").then_some("Interop"))
        else {
            return refusals::expand(call, &info.full_name);
        };
        let subjects = [
            memory::expand,
            slices::expand,
            arrays::expand,
            vectors::expand,
            numeric::expand,
            random::expand,
            strings::expand,
            debug::expand,
            exceptions::expand,
            text::expand,
            objects::expand,
            loops::expand,
            locks::expand,
            tokens::expand,
        ];
        let expansion = subjects.iter().map(|subject| subject(call, class)).find(|found| !matches!(found, Ok(None)));
        expansion
            .unwrap_or_else(|| refusals::expand(call, &info.full_name))
            .inspect_err(|problem| refusals::reach_callbacks(call, class, problem))
    }
}
