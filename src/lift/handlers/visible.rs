//! Finds the `finally` blocks that must run even if the exception goes on to the host.
//!
//! A call that throws copies nothing back, so the host sees only what a kernel has printed, or has written in place: to an
//! array, or through a pointer or a `ref`. Other blocks, as those of most `foreach` loops, are left out and cost nothing.

use crate::intrinsics::is_ignored;
use crate::lift::{Lifter, local_types};
use crate::metadata::{Body, Il, Instruction};
use crate::types::{Callee, Method, Ty, Types};
use rustc_hash::FxHashSet;

impl Lifter<'_, '_> {
    pub(super) fn is_seen_by_host(&self, clause: usize) -> bool {
        let mut search = Search { types: self.types, seen: FxHashSet::default(), work: Vec::new() };
        let range = self.body.clauses[clause].handler.clone();
        let mut is_seen = !self.types.is_library(self.method.owner) && search.scan(self.method, self.body, range);
        while let Some(method) = search.work.pop().filter(|_| !is_seen) {
            let body = self.types.assembly(method.def).body(method.def.row());
            is_seen = body.is_ok_and(|body| search.scan(method, &body, 0..u32::MAX));
        }
        is_seen
    }
}

struct Search<'a> {
    types: &'a Types<'a>,
    seen: FxHashSet<crate::types::Def>,
    /// The author's methods that are called.
    work: Vec<Method>,
}

impl Search<'_> {
    fn scan(&mut self, method: Method, body: &Body, range: std::ops::Range<u32>) -> bool {
        let (types, code) = (self.types, &body.instructions);
        let (assembly, generics) = (method.def.assembly, types.generics(method));
        (0..code.len()).filter(|&at| range.contains(&code[at].offset)).any(|at| match code[at].il {
            Il::StoreElement(_)
            | Il::StoreElementOf(_)
            | Il::ElementAddress(_)
            | Il::StoreIndirect(_)
            | Il::StoreObject(_) => true,
            // A struct may be an element, which was passed by reference.
            Il::StoreField(token) => types.resolve_field(assembly, token, generics).is_ok_and(|field| {
                !types.is_reference(field.owner) && field.owner != method.owner && !types.is_generated(field.owner)
            }),
            Il::Call(token) | Il::CallVirtual(token) => match types.resolve_callee(assembly, token, generics) {
                Ok(Callee::Array(_, name, _)) => name != "Get",
                Ok(Callee::Method(callee)) => {
                    let receiver = self.receiver(method, body, &code[at], at.checked_sub(1).map(|at| &code[at].il));
                    let own = receiver.and_then(|class| types.find_override(class, callee).ok().flatten());
                    self.follow(own.unwrap_or(callee))
                }
                Err(_) => false,
            },
            _ => false,
        })
    }

    /// The declared type of what `using` and `foreach` dispose of.
    fn receiver(&self, method: Method, body: &Body, call: &Instruction, before: Option<&Il>) -> Option<Ty> {
        let types = self.types;
        let declared = match (call.constrained, &call.il, before) {
            (Some(token), ..) => types.resolve_type(method.def.assembly, token, types.generics(method)).ok()?,
            (_, Il::CallVirtual(_), Some(&Il::LoadLocal(local))) => {
                local_types(types, method, body).ok()?.get(local as usize)?.clone().ok()?
            }
            _ => return None,
        };
        types.is_concrete(declared).then_some(declared)
    }

    fn follow(&mut self, callee: Method) -> bool {
        let types = self.types;
        if !types.is_library(callee.owner) {
            let has_code =
                types.assembly(callee.def).method(callee.def.row()).has_body && !is_ignored(types, callee.def);
            self.work.extend((has_code && self.seen.insert(callee.def)).then_some(callee));
            return false;
        }
        let (owner, name) = (types.full_name(callee.owner), types.method_name(callee));
        let is_array = owner == "System.Array" || owner.starts_with("System.Span`") || owner.contains("ResidentArray");
        let writes = ["set_Item", "Clear", "Fill", "Copy", "CopyTo", "Sort", "Reverse"].contains(&&*name);
        matches!(&*owner, "System.Console" | "System.IO.TextWriter") || is_array && writes
    }
}
