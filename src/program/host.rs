//! What the application's own IL shows about the host: what it can pass to a kernel.

use super::application::Application;
use super::calls::{self, HostCall};
use super::collectives::is_collective;
use super::subtypes::Subtypes;
use crate::diag::Result;
use crate::metadata::{AssemblyId, Il, Instruction, Token, TypeScope};
use crate::types::{Category, Def, Generics, Method, RUNTIME, Ty, TyKind, TyList, Types};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// Bounds the search through generic host code.
const MAX_METHODS: usize = 200_000;

pub struct MadeDelegate {
    pub ty: Ty,
    pub method: Method,
    pub is_virtual: bool,
    /// Whose code makes it.
    pub maker: AssemblyId,
}

/// What the code of some assemblies uses, with the generic code of others that it instantiates.
#[derive(Default)]
pub struct HostUses {
    /// Its closed methods.
    pub methods: Vec<Method>,
    /// Its closed types, and the library's types that it makes or boxes.
    types: Vec<Ty>,
    subtypes: OnceCell<Subtypes>,
    pub delegates: Vec<MadeDelegate>,
    /// The collectives that it runs, each with the calling method and the offset there.
    pub collectives: Vec<(Method, Method, u32)>,
    pub typed_calls: Vec<HostCall>,
    assemblies: Vec<AssemblyId>,
    seen_methods: FxHashSet<Method>,
    seen_types: FxHashSet<Ty>,
    /// How many instances of each method have deeply nested type arguments.
    deep_instances: FxHashMap<Def, u32>,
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

/// Whether the inputs name a member that sets a launch's grid, in a typed call or a `dynamic` one.
pub fn may_set_grid(types: &Types) -> bool {
    let is_setter = |name: &str| name == "SetDistrib" || name.trim_start_matches("set_").starts_with("GridDim");
    let inputs = types.loader.inputs().iter().map(|&id| (id, types.loader.get(id)));
    inputs.filter(|(_, assembly)| assembly.name() != RUNTIME).any(|(id, assembly)| {
        let names_setter = |instruction: Instruction| match instruction.il {
            Il::String(token) => {
                assembly.user_string(token).is_ok_and(|name| is_setter(&String::from_utf16_lossy(&name)))
            }
            _ => false,
        };
        let has_dynamic_call =
            |row| instructions(types, Def::new(id, Token::METHOD_DEF, row)).into_iter().any(names_setter);
        assembly.rows(Token::MEMBER_REF).any(|row| is_setter(assembly.member_ref(row).name))
            || assembly.rows(Token::METHOD_DEF).any(has_dynamic_call)
    })
}

impl HostUses {
    pub fn find(types: &Types, application: &Application, assemblies: &[AssemblyId]) -> HostUses {
        let mut uses = HostUses { assemblies: assemblies.to_vec(), ..HostUses::default() };
        for &id in assemblies {
            for row in types.loader.get(id).rows(Token::TYPE_DEF).skip(1) {
                types
                    .named(Def::new(id, Token::TYPE_DEF, row), &[])
                    .into_iter()
                    .chain(registered(types, Def::new(id, Token::TYPE_DEF, row)))
                    .for_each(|ty| uses.add_type(types, ty));
            }
        }
        let is_package = |name: &str| application.packages.iter().any(|&id| types.loader.get(id).name() == name);
        for &id in assemblies {
            // The types of other assemblies that this one names.
            let assembly = types.loader.get(id);
            for row in assembly.rows(Token::TYPE_REF) {
                // Resolving the framework's types would only load its assemblies.
                if matches!(assembly.type_ref(row).0, TypeScope::Assembly(name) if !is_package(name)) {
                    continue;
                }
                let named = types.resolve_type(id, Token::new(Token::TYPE_REF, row), Generics::OPEN);
                named.into_iter().filter(|&ty| !types.is_library(ty)).for_each(|ty| uses.add_type(types, ty));
            }
        }
        let mut next = 0;
        while let Some(&method) = uses.methods.get(next).filter(|_| next < MAX_METHODS) {
            next += 1;
            let code = instructions(types, method.def);
            // An entry point's lambdas are made on the device, but what it hands to the host may be passed again.
            if types.attribute(method.def, "EntryPoint").is_none() || may_hand_out_code(types, method, &code) {
                // Host code may refer to anything; what we cannot load cannot reach a kernel.
                (0..code.len()).for_each(|at| _ = uses.scan(types, method, &code[at..]));
            }
        }
        uses
    }

    pub fn names(&self, ty: Ty) -> bool {
        self.seen_types.contains(&ty)
    }

    pub fn subtypes(&self, types: &Types) -> &Subtypes {
        self.subtypes.get_or_init(|| {
            let mut subtypes = Subtypes::default();
            self.types.iter().for_each(|&ty| subtypes.insert(types, ty));
            subtypes
        })
    }

    fn add_type(&mut self, types: &Types, ty: Ty) {
        if !self.seen_types.insert(ty) || types.is_open(ty) {
            return;
        }
        self.types.push(ty);
        let base = types.lineage(ty).ok().and_then(|lineage| lineage.get(1).copied());
        for &related in base.iter().chain(&*types.arguments(ty)).filter(|&&related| !types.is_library(related)) {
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
        let is_instance = method.arguments != TyList::EMPTY || !types.arguments(method.owner).is_empty();
        if !types.is_library(method.owner)
            && (is_instance || self.assemblies.contains(&method.def.assembly))
            && !types.is_open(method.owner)
            && self.seen_methods.insert(method)
            && is_closed()
        {
            if types.has_deep_arguments(method) {
                let count = self.deep_instances.entry(method.def).or_default();
                *count += 1;
                if *count > super::MAX_DEEP_INSTANCES {
                    return;
                }
            }
            self.methods.push(method);
            self.add_type(types, method.owner);
        }
    }

    /// Looks at the first of these instructions.
    fn scan(&mut self, types: &Types, within: Method, code: &[Instruction]) -> Result<()> {
        let (id, generics) = (within.def.assembly, types.generics(within));
        match code[0].il {
            Il::Call(token) | Il::CallVirtual(token) | Il::MethodAddress(token)
                if let Some(kind) = calls::kind_of(types, id, token) =>
            {
                let (callee, is_indirect) =
                    (types.resolve_method(id, token, generics)?, code[0].il == Il::MethodAddress(token));
                self.typed_calls.push(HostCall { kind, callee, within, offset: code[0].offset, is_indirect });
            }
            Il::Call(token) | Il::CallVirtual(token) if is_generic(types, id, token) => {
                let method = types.resolve_method(id, token, generics)?;
                // Nothing else names the struct that runs an async method.
                let arguments = types.items(method.arguments);
                arguments
                    .iter()
                    .filter(|&&ty| types.is_generated(ty) && !types.is_library(ty))
                    .for_each(|&ty| self.add_type(types, ty));
                // As in `items.ToList()`, which makes a class that the caller does not name.
                let result = types.signature(method)?.result;
                if types.def(result).is_some_and(|def| types.info(def).full_name.starts_with("System.Collections.")) {
                    self.add_type(types, result);
                }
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
                // Otherwise it is a function pointer, which cannot cross.
                if let Some(&Il::NewObject(constructor)) = code.get(1).map(|next| &next.il) {
                    let ty = types.resolve_method(id, constructor, generics)?.owner;
                    let is_virtual = matches!(code[0].il, Il::VirtualMethodAddress(_));
                    self.delegates.push(MadeDelegate { ty, method, is_virtual, maker: id });
                }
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

/// Whether a method returns an interface or a delegate, or stores one where its caller can find it.
fn may_hand_out_code(types: &Types, method: Method, code: &[Instruction]) -> bool {
    let has_code = |ty: Ty| {
        let item = types.as_array(ty).map_or(ty, |(element, _)| element);
        matches!(types.category(item), Some(Category::Interface | Category::Delegate))
    };
    let refers_to_code = |&ty: &Ty| matches!(types.kind(ty), TyKind::ByRef(inner) if has_code(inner));
    let stores_code = |instruction: &Instruction| match instruction.il {
        Il::StoreField(token) | Il::StoreStatic(token) => types
            .resolve_field(method.def.assembly, token, types.generics(method))
            .is_ok_and(|field| !types.is_generated(field.owner) && types.field_type(field).is_ok_and(has_code)),
        _ => false,
    };
    types.signature(method).is_ok_and(|it| has_code(it.result) || it.parameters.iter().any(refers_to_code))
        || code.iter().any(stores_code)
}

/// Other calls go to methods that are scanned anyway, or to the library; resolving them would only load assemblies.
fn is_generic(types: &Types, id: AssemblyId, token: Token) -> bool {
    let assembly = types.loader.get(id);
    token.table() == Token::METHOD_SPEC
        || token.table() == Token::MEMBER_REF
            && assembly.check(token).is_ok_and(|row| assembly.member_ref(row).parent.table() == Token::TYPE_SPEC)
}
