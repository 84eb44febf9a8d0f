//! What the application's own IL shows about the host: what it can pass to a kernel, and which fields it can change.

use super::collectives::is_collective;
use crate::diag::Result;
use crate::intrinsics::is_ignored;
use crate::metadata::{AssemblyId, Il, Instruction, Token};
use crate::types::{Def, FieldRef, Generics, Method, Ty, TyKind, TyList, Types};
use rustc_hash::{FxHashMap, FxHashSet};

/// Bounds the search through generic host code.
const MAX_METHODS: usize = 200_000;
const COPY_TO_SYMBOL: &str = "CopyToSymbol";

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

fn application(types: &Types) -> Vec<AssemblyId> {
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

fn instructions(types: &Types, def: Def) -> Vec<Instruction> {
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

/// Whether the value that an instruction pushes is an array that is only read, at once or through a local as in a
/// `foreach`. This needs no lifting, so it works in methods that only the host can run.
pub fn only_reads_array(code: &[Instruction], at: usize) -> bool {
    let Some(&Il::StoreLocal(local)) = code.get(at + 1).map(|next| &next.il) else {
        return reads_array(&code[at + 1..]);
    };
    code.iter().enumerate().all(|(at, instruction)| {
        instruction.il != Il::LocalAddress(local)
            && (instruction.il != Il::LoadLocal(local) || reads_array(&code[at + 1..]))
    })
}

/// Whether this code takes the length or an element of the value on top of the stack.
fn reads_array(code: &[Instruction]) -> bool {
    let mut above = 0;
    for instruction in code {
        match (&instruction.il, above) {
            (Il::Length, 0) | (Il::LoadElement(_) | Il::LoadElementOf(_), 1) => return true,
            (Il::LoadLocal(_) | Il::LoadArgument(_) | Il::LoadStatic(_) | Il::Constant(..), _) => above += 1,
            (Il::Convert(..) | Il::Negate | Il::LoadField(_) | Il::Length, 1..) => {}
            (Il::Binary(..) | Il::LoadElement(_), 2..) => above -= 1,
            _ => break,
        }
    }
    false
}

/// Whether the host may write to an array in code that the device's version of a method leaves out: a call that is
/// ignored, a branch for SIMD hardware, or a `finally` on the way out of an exception.
pub fn may_write_unseen(types: &Types, root: Method, field: FieldRef) -> bool {
    let can_be_table = |&declared: &Ty| {
        matches!(types.kind(declared), TyKind::Array(..) | TyKind::Pointer(_) | TyKind::ByRef(_))
            || types.is(declared, "System.Span`1")
    };
    let (mut work, mut seen) = (vec![root.def], FxHashSet::default());
    while let Some(def) = work.pop() {
        let assembly = types.assembly(def);
        if !seen.insert(def) || !assembly.method(def.row()).has_body {
            continue;
        }
        let Ok(body) = assembly.body(def.row()) else { return true };
        for instruction in &body.instructions {
            let is_handler = || body.clauses.iter().any(|clause| clause.handler.contains(&instruction.offset));
            match instruction.il {
                Il::StoreElement(_)
                | Il::StoreElementOf(_)
                | Il::ElementAddress(_)
                | Il::StoreIndirect(_)
                | Il::StoreObject(_)
                    if is_handler() =>
                {
                    return true;
                }
                Il::LoadStatic(token)
                    if is_handler() && types.resolve_field(def.assembly, token, Generics::OPEN) == Ok(field) =>
                {
                    return true;
                }
                Il::Call(token) | Il::CallVirtual(token) => {
                    let Ok(callee) = types.resolve_method(def.assembly, token, Generics::OPEN) else { continue };
                    let Ok(signature) = types.signature(callee) else { continue };
                    let takes_table = || signature.parameters.iter().any(can_be_table);
                    if types.is_library(callee.owner) {
                        if matches!(&*types.method_name(callee), "get_IsSupported" | "get_IsHardwareAccelerated") {
                            return true;
                        }
                    } else if types.def(callee.owner).is_some() && (signature.result == Ty::BOOL || takes_table()) {
                        if is_ignored(types, callee.def) || is_handler() && takes_table() {
                            return true;
                        }
                        work.push(callee.def);
                    }
                }
                _ => {}
            }
        }
    }
    false
}

#[derive(Default)]
pub struct FieldUses {
    /// For each static field, the methods that mention it, apart from its type's static constructor and plain reads of
    /// an array.
    pub mentions: FxHashMap<Def, Vec<Method>>,
    /// Those that such a method assigns, or takes the address of.
    pub exposed: FxHashSet<Def>,
    /// Whether the application calls upstream's `CopyToSymbol`, or the export behind it.
    pub copies_to_symbols: bool,
    /// The fields of closures that a lambda or a local function assigns, or takes the address of.
    pub written_by_lambdas: FxHashSet<Def>,
}

impl FieldUses {
    pub fn find(types: &Types) -> FieldUses {
        let mut uses = FieldUses::default();
        for id in application(types) {
            let assembly = types.loader.get(id);
            let called = assembly.rows(Token::MEMBER_REF).map(|row| assembly.member_ref(row).name);
            let mut names = called.chain(assembly.rows(Token::METHOD_DEF).map(|row| assembly.method(row).name));
            uses.copies_to_symbols |= names.any(|name| name.ends_with(COPY_TO_SYMBOL));
            for def in assembly.rows(Token::METHOD_DEF).map(|row| Def::new(id, Token::METHOD_DEF, row)) {
                let Ok(owner) = types.declaring_type(def) else { continue };
                uses.scan(types, Method { def, owner, arguments: TyList::EMPTY });
            }
        }
        uses
    }

    fn scan(&mut self, types: &Types, method: Method) {
        let (id, code, name) = (method.def.assembly, instructions(types, method.def), types.method_name(method));
        let field = |token| types.resolve_field(id, token, Generics::OPEN).ok();
        let is_lambda = name.starts_with('<') || types.is_generated(method.owner);
        let made = |instruction: &Instruction| {
            if let Il::NewObject(token) = instruction.il {
                types.def(types.resolve_method(id, token, Generics::OPEN).ok()?.owner)
            } else {
                None
            }
        };
        let closures_made: Vec<_> = code.iter().filter(|_| is_lambda).filter_map(made).collect();
        for (at, instruction) in code.iter().enumerate() {
            match instruction.il {
                Il::LoadStatic(_) if only_reads_array(&code, at) => {}
                Il::LoadToken(token) if token.table() != Token::FIELD => {}
                Il::LoadStatic(token) | Il::StoreStatic(token) | Il::StaticAddress(token) | Il::LoadToken(token) => {
                    let outside_initializer = field(token)
                        .filter(|field| name != ".cctor" || types.def(field.owner) != types.def(method.owner));
                    if let Some(field) = outside_initializer {
                        self.mentions.entry(field.def).or_default().push(method);
                        self.exposed.extend((!matches!(instruction.il, Il::LoadStatic(_))).then_some(field.def));
                    }
                }
                Il::String(token) => {
                    let text = types.loader.get(id).user_string(token).unwrap_or_default();
                    self.copies_to_symbols |= String::from_utf16_lossy(&text).ends_with(COPY_TO_SYMBOL);
                }
                Il::FieldAddress(_) if matches!(code.get(at + 1).map(|next| &next.il), Some(Il::LoadField(_))) => {}
                Il::StoreField(token) | Il::FieldAddress(token) => {
                    let hands_out_address = matches!(instruction.il, Il::FieldAddress(_));
                    let is_foreign = |field: &crate::types::FieldRef| {
                        is_lambda && !types.def(field.owner).is_some_and(|owner| closures_made.contains(&owner))
                    };
                    self.written_by_lambdas.extend(
                        field(token).filter(|field| hands_out_address || is_foreign(field)).map(|field| field.def),
                    );
                }
                _ => {}
            }
        }
    }
}
