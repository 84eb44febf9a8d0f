//! What the application's own IL shows about the host: what it can pass to a kernel.

use super::collectives::is_collective;
use crate::diag::Result;
use crate::metadata::{AssemblyId, Il, Instruction, Token};
use crate::types::{Def, Generics, Method, Ty, Types};
use rustc_hash::FxHashSet;

/// Bounds the search through generic host code.
const MAX_METHODS: usize = 200_000;

#[derive(Default)]
pub struct HostUses {
    /// The application's closed methods.
    pub methods: Vec<Method>,
    /// Its closed types, and the library's types that it makes or boxes.
    pub types: Vec<Ty>,
    /// The methods that it makes delegates of; true if they are bound virtually.
    pub delegates: Vec<(Method, bool)>,
    /// The collectives that it runs, each with the calling method and the offset there.
    pub collectives: Vec<(Method, Method, u32)>,
    seen_methods: FxHashSet<Method>,
    seen_types: FxHashSet<Ty>,
    elaborate: rustc_hash::FxHashMap<Def, u32>,
}

pub(super) fn application(types: &Types) -> Vec<AssemblyId> {
    let mut assemblies = types.loader.application();
    assemblies.retain(|&id| !types.info(Def::new(id, Token::TYPE_DEF, 1)).is_library);
    assemblies
}

/// The instantiations that a type's attributes promise, for a host whose code is not among the inputs.
fn registered(types: &Types, def: Def) -> Vec<Ty> {
    let assembly = types.assembly(def);
    ["HybridRegisterTemplate", "RegisterTypeSpecialization"]
        .into_iter()
        .flat_map(|class| assembly.attributes(def.token, class))
        .filter_map(|attribute| types.parse_name(def.assembly, attribute.text("Specialize", 0)?))
        .collect()
}

pub(super) fn instructions(types: &Types, def: Def) -> Vec<Instruction> {
    let assembly = types.assembly(def);
    assembly
        .method(def.row())
        .has_body
        .then(|| assembly.body(def.row()).ok())
        .flatten()
        .map(|body| body.instructions)
        .unwrap_or_default()
}

impl HostUses {
    pub fn find(types: &Types) -> HostUses {
        let mut uses = HostUses::default();
        for id in application(types) {
            for row in types.loader.get(id).rows(Token::TYPE_DEF).skip(1) {
                types
                    .named(Def::new(id, Token::TYPE_DEF, row), &[])
                    .into_iter()
                    .chain(registered(types, Def::new(id, Token::TYPE_DEF, row)))
                    .for_each(|ty| uses.add_type(types, ty));
            }
        }
        let mut next = 0;
        while let Some(&method) = uses.methods.get(next).filter(|_| next < MAX_METHODS) {
            next += 1;
            // An entry point's lambdas are made on the device.
            if types.attribute(method.def, "EntryPoint").is_none() {
                let code = instructions(types, method.def);
                // Host code may refer to anything; what we cannot load cannot reach a kernel.
                (0..code.len()).for_each(|at| _ = uses.scan(types, method, &code[at..]));
            }
        }
        uses
    }

    fn add_type(&mut self, types: &Types, ty: Ty) {
        if !self.seen_types.insert(ty) || types.is_open(ty) {
            return;
        }
        self.types.push(ty);
        let bases = types.lineage(ty).unwrap_or_default();
        for &related in bases.iter().chain(&*types.arguments(ty)).filter(|&&related| !types.is_library(related)) {
            self.add_type(types, related);
        }
        if !types.is_library(ty) {
            types.methods(ty).for_each(|method| self.add_method(types, method));
        }
    }

    fn add_method(&mut self, types: &Types, method: Method) {
        let is_closed = || {
            types
                .signature(method)
                .is_ok_and(|signature| signature.generic_count as usize == types.items(method.arguments).len())
        };
        if !types.is_library(method.owner)
            && !types.is_open(method.owner)
            && self.seen_methods.insert(method)
            && is_closed()
        {
            let elaborate = self.elaborate.entry(method.def).or_default();
            *elaborate += u32::from(types.is_elaborate(method));
            if *elaborate > super::MAX_ELABORATE_INSTANCES && types.is_elaborate(method) {
                return;
            }
            self.methods.push(method);
            self.add_type(types, method.owner);
        }
    }

    /// Looks at the first of these instructions.
    fn scan(&mut self, types: &Types, within: Method, code: &[Instruction]) -> Result<()> {
        let (id, generics) = (within.def.assembly, types.generics(within));
        match code[0].il {
            Il::Call(token) | Il::CallVirtual(token) if is_generic(types, id, token) => {
                let method = types.resolve_method(id, token, generics)?;
                self.collectives.extend(is_collective(types, method).then_some((method, within, code[0].offset)));
                self.add_method(types, method)
            }
            Il::NewObject(token) => self.add_type(types, types.resolve_method(id, token, generics)?.owner),
            Il::Box(token) | Il::LoadToken(token) | Il::InitObject(token) => {
                self.add_type(types, types.resolve_type(id, token, generics)?)
            }
            Il::MethodAddress(token) | Il::VirtualMethodAddress(token) => {
                let mut method = types.resolve_method(id, token, generics)?;
                if let Some(exact) = code[0].constrained {
                    method = types.find_override(types.resolve_type(id, exact, generics)?, method)?.unwrap_or(method);
                }
                self.collectives.extend(is_collective(types, method).then_some((method, within, code[0].offset)));
                self.add_method(types, method);
                self.delegates.push((method, matches!(code[0].il, Il::VirtualMethodAddress(_))));
            }
            Il::String(name) => self.scan_dynamic_call(types, id, generics, name, &code[1..])?,
            _ => {}
        }
        Ok(())
    }

    /// `proxy.Run<int>(...)` on a `dynamic` leaves only the name, followed by an array of the types.
    fn scan_dynamic_call(
        &mut self,
        types: &Types,
        id: AssemblyId,
        generics: Generics,
        name: Token,
        rest: &[Instruction],
    ) -> Result<()> {
        let [
            Instruction { il: Il::Constant(_, count @ 1..=16), .. },
            Instruction { il: Il::NewArray(_), .. },
            rest @ ..,
        ] = rest
        else {
            return Ok(());
        };
        let element = |store: &[Instruction]| {
            if let Some(Il::LoadToken(token)) = store.get(2).map(|load| &load.il) { Some(*token) } else { None }
        };
        let Some(tokens) = rest.chunks(5).take(*count as usize).map(element).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let arguments: Vec<_> =
            tokens.into_iter().map(|token| types.resolve_type(id, token, generics)).collect::<Result<_>>()?;
        let name = String::from_utf16_lossy(&types.loader.get(id).user_string(name)?);
        for owner in self.types.clone().into_iter().filter(|&ty| !types.is_library(ty)) {
            for method in types.methods_named(owner, &name) {
                self.add_method(types, Method { arguments: types.list(&arguments), ..method });
            }
        }
        Ok(())
    }
}

/// Other calls go to methods that are scanned anyway, or to the library; resolving them would only load assemblies.
fn is_generic(types: &Types, id: AssemblyId, token: Token) -> bool {
    let assembly = types.loader.get(id);
    token.table() == Token::METHOD_SPEC
        || token.table() == Token::MEMBER_REF
            && assembly.check(token).is_ok_and(|row| assembly.member_ref(row).parent.table() == Token::TYPE_SPEC)
}
