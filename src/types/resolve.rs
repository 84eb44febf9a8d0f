//! From tokens and signatures to types, methods and fields.

use super::{Def, FieldRef, Method, Ty, TyKind, TyList, Types, names};
use crate::diag::Result;
use crate::metadata::{AssemblyId, MethodSig, Primitive, Sig, Token, TypeScope};
use crate::{problem, refuse};
use std::rc::Rc;

const MAX_FORWARDS: usize = 16;
/// The most names in one type. Only a generic that instantiates itself with ever larger arguments comes near.
const MAX_TYPE_SIZE: u32 = 200;

/// The arguments for the type parameters in a signature. A parameter that has none stays open.
#[derive(Clone, Copy)]
pub struct Generics {
    pub of_type: TyList,
    pub of_method: TyList,
}

impl Generics {
    pub const OPEN: Generics = Generics { of_type: TyList::EMPTY, of_method: TyList::EMPTY };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub has_this: bool,
    pub generic_count: u32,
    pub result: Ty,
    /// Without `this`.
    pub parameters: Vec<Ty>,
}

pub enum Callee {
    Method(Method),
    /// `Get`, `Set`, `Address` or a constructor of a rectangular array, and its parameter count. They have no definition.
    Array(Ty, String, usize),
}

impl Types<'_> {
    pub(super) fn find_type(&self, mut assembly: AssemblyId, namespace: &str, name: &str) -> Result<Def> {
        for _ in 0..MAX_FORWARDS {
            match self.loader.get(assembly).find_type(namespace, name) {
                Some(Ok(row)) => return Ok(Def::new(assembly, Token::TYPE_DEF, row)),
                Some(Err(moved_to)) => assembly = self.loader.find(moved_to)?,
                None => break,
            }
        }
        Err(self.missing(assembly, &format!("type '{namespace}.{name}'")))
    }

    fn missing(&self, assembly: AssemblyId, what: &str) -> crate::diag::Problem {
        let path = self.loader.get(assembly).path.clone();
        problem!(
            MissingReference,
            "the {what} is not in '{}'; the program was built against another version of it",
            path.display()
        )
    }

    /// A type of the core library, named from below `System`.
    pub fn system(&self, name: &str, arguments: &[Ty]) -> Result<Ty> {
        let full_name = format!("System.{name}");
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or_default();
        self.named(self.find_type(self.core, namespace, name)?, arguments)
    }

    /// A type of the namespace and the assembly `System.Linq`.
    pub fn linq(&self, name: &str, arguments: &[Ty]) -> Result<Ty> {
        self.named(self.find_type(self.loader.find("System.Linq")?, "System.Linq", name)?, arguments)
    }

    pub fn named(&self, def: Def, arguments: &[Ty]) -> Result<Ty> {
        if def.assembly == self.core && arguments.is_empty() {
            let info = self.info(def);
            let name = info.full_name.strip_prefix("System.");
            if let Some(&primitive) =
                Primitive::ALL.iter().find(|&&primitive| name == Some(names::system_name(primitive)))
            {
                return Ok(Ty::of(primitive));
            }
        }
        self.check_size(arguments)?;
        Ok(self.intern(TyKind::Named(def, self.list(arguments))))
    }

    fn check_size(&self, arguments: &[Ty]) -> Result<()> {
        if self.names_in(arguments) > MAX_TYPE_SIZE {
            refuse!(
                Limit,
                "generic arguments grow past {MAX_TYPE_SIZE} type names; a generic method or type must not use itself with a larger argument"
            );
        }
        Ok(())
    }

    /// An internal class of our runtime. An older runtime may lack it, and with it what the class does.
    pub fn runtime_internal(&self, name: &str) -> Option<Def> {
        let runtime = self.loader.find(super::RUNTIME).ok()?;
        let row = self.loader.get(runtime).find_type(&format!("{}.Host", super::RUNTIME), name)?.ok()?;
        Some(Def::new(runtime, Token::TYPE_DEF, row))
    }

    /// Whether a method's type arguments are large. Many such instances of one method mean that it keeps growing them.
    pub fn has_deep_arguments(&self, method: Method) -> bool {
        self.items(method.arguments).iter().chain([&method.owner]).map(|&ty| self.name_count(ty)).sum::<u32>() > 10
    }

    pub fn names_in(&self, types: &[Ty]) -> u32 {
        types.iter().map(|&ty| self.name_count(ty)).sum()
    }

    fn name_count(&self, ty: Ty) -> u32 {
        self.sizes.get(ty, || match self.kind(ty) {
            TyKind::Named(_, list) | TyKind::Function(list) => {
                1 + self.items(list).iter().map(|&ty| self.name_count(ty)).sum::<u32>()
            }
            TyKind::Pointer(inner) | TyKind::ByRef(inner) | TyKind::Array(inner, _) => 1 + self.name_count(inner),
            _ => 1,
        })
    }

    fn type_def(&self, assembly: AssemblyId, token: Token) -> Result<Def> {
        let from = self.loader.get(assembly);
        let row = from.check(token)?;
        let reference = Def { assembly, token };
        match token.table() {
            Token::TYPE_DEF => Ok(reference),
            Token::TYPE_REF => self.references.get_acyclic(
                reference,
                || Err(problem!(Damaged, "a type in '{}' is nested in itself", from.name())),
                || match from.type_ref(row) {
                    (TypeScope::Here, namespace, name) => self.find_type(assembly, namespace, name),
                    (TypeScope::Assembly(other), namespace, name) => {
                        self.find_type(self.loader.find(other)?, namespace, name)
                    }
                    (TypeScope::Enclosing(outer), _, name) => {
                        let outer = self.type_def(assembly, outer)?;
                        let row = self.assembly(outer).find_nested(outer.row(), name);
                        let row = row.ok_or_else(|| self.missing(outer.assembly, &format!("type '{name}'")))?;
                        Ok(Def::new(outer.assembly, Token::TYPE_DEF, row))
                    }
                },
            ),
            _ => refuse!(InvalidIl, "the token {:#010x} is not a type", token.0),
        }
    }

    pub fn resolve_type(&self, assembly: AssemblyId, token: Token, generics: Generics) -> Result<Ty> {
        if token.table() != Token::TYPE_SPEC {
            return self.named(self.type_def(assembly, token)?, &[]);
        }
        let from = self.loader.get(assembly);
        self.instantiate(assembly, &from.type_spec(from.check(token)?)?, generics)
    }

    pub fn instantiate(&self, assembly: AssemblyId, sig: &Sig, generics: Generics) -> Result<Ty> {
        let inner = |sig: &Sig| self.instantiate(assembly, sig, generics);
        let argument =
            |list, index: u32, open| self.items(list).get(index as usize).copied().unwrap_or_else(|| self.intern(open));
        Ok(match sig {
            Sig::Primitive(primitive) => Ty::of(*primitive),
            Sig::System(name) => self.system(name, &[])?,
            Sig::Named(token, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(inner).collect::<Result<_>>()?;
                self.named(self.type_def(assembly, *token)?, &arguments)?
            }
            Sig::Pointer(to) => self.pointer(inner(to)?),
            Sig::ByRef(to) => self.intern(TyKind::ByRef(inner(to)?)),
            Sig::Array(element, rank) => self.array(inner(element)?, *rank),
            Sig::TypeParameter(index) => argument(generics.of_type, *index, TyKind::TypeParameter(*index)),
            Sig::MethodParameter(index) => argument(generics.of_method, *index, TyKind::MethodParameter(*index)),
            Sig::Function(sig) => {
                let types: Vec<_> =
                    [&sig.result].into_iter().chain(&sig.parameters).map(inner).collect::<Result<_>>()?;
                self.intern(TyKind::Function(self.list(&types)))
            }
        })
    }

    /// Whether a type mentions a type parameter, or is a generic definition without its arguments.
    pub fn is_open(&self, ty: Ty) -> bool {
        match self.kind(ty) {
            TyKind::Named(def, list) => {
                let arguments = self.items(list);
                arguments.len() != self.assembly(def).generic_parameters(def.row()).len()
                    || arguments.iter().any(|&ty| self.is_open(ty))
            }
            TyKind::Pointer(inner) | TyKind::ByRef(inner) | TyKind::Array(inner, _) => self.is_open(inner),
            TyKind::TypeParameter(_) | TyKind::MethodParameter(_) => true,
            _ => false,
        }
    }

    pub fn generics_of_type(&self, ty: Ty) -> Generics {
        Generics { of_type: self.list(&self.arguments(ty)), of_method: TyList::EMPTY }
    }

    pub fn generics(&self, method: Method) -> Generics {
        Generics { of_method: method.arguments, ..self.generics_of_type(method.owner) }
    }

    pub fn instantiate_signature(
        &self,
        assembly: AssemblyId,
        sig: &MethodSig,
        generics: Generics,
    ) -> Result<Signature> {
        if !sig.is_managed {
            refuse!(
                UnsupportedOperation,
                "unmanaged and __arglist calls cannot run on the device; use a managed 'delegate*'"
            );
        }
        Ok(Signature {
            has_this: sig.has_this,
            generic_count: sig.generic_count,
            result: self.instantiate(assembly, &sig.result, generics)?,
            parameters: sig
                .parameters
                .iter()
                .map(|sig| self.instantiate(assembly, sig, generics))
                .collect::<Result<_>>()?,
        })
    }

    pub fn signature(&self, method: Method) -> Result<Rc<Signature>> {
        self.signatures.get(method, || {
            let sig = MethodSig::parse(self.assembly(method.def).method(method.def.row()).signature)?;
            self.instantiate_signature(method.def.assembly, &sig, self.generics(method)).map(Rc::new)
        })
    }

    /// The declared types of a method's parameters, with `this` first if it has one.
    pub fn parameters(&self, method: Method) -> Result<Vec<Ty>> {
        let signature = self.signature(method)?;
        let this =
            if self.is_reference(method.owner) { method.owner } else { self.intern(TyKind::ByRef(method.owner)) };
        Ok(signature.has_this.then_some(this).into_iter().chain(signature.parameters.iter().copied()).collect())
    }

    /// The methods that a type itself declares, with no type arguments of their own.
    pub fn methods(&self, owner: Ty) -> impl Iterator<Item = Method> + use<> {
        let rows = self.def(owner).map(|def| (def.assembly, self.assembly(def).type_def(def.row()).methods));
        rows.into_iter().flat_map(move |(assembly, rows)| {
            rows.map(move |row| Method {
                def: Def::new(assembly, Token::METHOD_DEF, row),
                owner,
                arguments: TyList::EMPTY,
            })
        })
    }

    pub fn methods_named(&self, owner: Ty, name: &str) -> Vec<Method> {
        let Some(assembly) = self.def(owner).map(|def| self.assembly(def)) else { return Vec::new() };
        self.methods(owner).filter(|method| assembly.method(method.def.row()).name == name).collect()
    }

    /// The method of this name whose parameters, once it is given `arguments`, are exactly these.
    pub fn find_method(&self, owner: Ty, name: &str, arguments: &[Ty], parameters: &[Ty]) -> Result<Method> {
        let mut candidates = self
            .methods_named(owner, name)
            .into_iter()
            .map(|method| Method { arguments: self.list(arguments), ..method });
        let fits = |sig: Rc<Signature>| sig.parameters == parameters && sig.generic_count as usize == arguments.len();
        candidates
            .find(|&method| self.signature(method).is_ok_and(fits))
            .ok_or_else(|| problem!(MissingReference, "'{}' has no method '{name}' that fits", self.display(owner)))
    }

    pub fn fields(&self, owner: Ty) -> impl Iterator<Item = FieldRef> + use<> {
        let rows = self.def(owner).map(|def| (def.assembly, self.assembly(def).type_def(def.row()).fields));
        rows.into_iter().flat_map(move |(assembly, rows)| {
            rows.map(move |row| FieldRef { def: Def::new(assembly, Token::FIELD, row), owner })
        })
    }

    pub fn field_type(&self, field: FieldRef) -> Result<Ty> {
        let sig = Sig::parse_field(self.assembly(field.def).field(field.def.row()).signature)?;
        let declared = self.instantiate(field.def.assembly, &sig, self.generics_of_type(field.owner))?;
        let element = (declared == self.object).then(|| self.memory_element(field.owner)).flatten();
        Ok(element.map_or(declared, |element| self.array(element, 1)))
    }

    /// The `T` of a `Memory<T>` or a `ReadOnlyMemory<T>`.
    pub fn memory_element(&self, ty: Ty) -> Option<Ty> {
        let is_memory = self.is(ty, "System.Memory`1") || self.is(ty, "System.ReadOnlyMemory`1");
        self.arguments(ty).first().copied().filter(|_| is_memory && self.memory_holds_array)
    }

    /// The type that declares a method or a field, without type arguments.
    pub fn declaring_type(&self, member: Def) -> Result<Ty> {
        let assembly = self.assembly(member);
        let row = if member.token.table() == Token::FIELD {
            assembly.field_owner(member.row())
        } else {
            assembly.method_owner(member.row())
        };
        self.named(Def::new(member.assembly, Token::TYPE_DEF, row), &[])
    }

    pub fn resolve_callee(&self, assembly: AssemblyId, token: Token, generics: Generics) -> Result<Callee> {
        let from = self.loader.get(assembly);
        let row = from.check(token)?;
        let reference = Def { assembly, token };
        Ok(Callee::Method(match token.table() {
            Token::METHOD_DEF => {
                Method { def: reference, owner: self.declaring_type(reference)?, arguments: TyList::EMPTY }
            }
            Token::METHOD_SPEC => {
                let (generic, arguments) = from.method_spec(row)?;
                let arguments: Vec<_> =
                    arguments.iter().map(|sig| self.instantiate(assembly, sig, generics)).collect::<Result<_>>()?;
                self.check_size(&arguments)?;
                Method { arguments: self.list(&arguments), ..self.resolve_method(assembly, generic, generics)? }
            }
            Token::MEMBER_REF => {
                let member = from.member_ref(row);
                if member.parent.table() == Token::METHOD_DEF {
                    refuse!(UnsupportedOperation, "__arglist calls cannot run on the device; use a 'params' span");
                }
                let parent = self.resolve_type(assembly, member.parent, generics)?;
                if self.as_array(parent).is_some() {
                    return Ok(Callee::Array(
                        parent,
                        member.name.into(),
                        MethodSig::parse(member.signature)?.parameters.len(),
                    ));
                }
                let (def, owner) = self.resolve_member(reference, parent, member.name, |owner| {
                    let open =
                        |assembly, blob| self.instantiate_signature(assembly, &MethodSig::parse(blob)?, Generics::OPEN);
                    let wanted = open(assembly, member.signature)?;
                    Ok(self.methods_named(owner, member.name).into_iter().map(|method| method.def).find(|&def| {
                        let sig = MethodSig::parse(self.assembly(def).method(def.row()).signature);
                        sig.and_then(|sig| self.instantiate_signature(def.assembly, &sig, Generics::OPEN)).as_ref()
                            == Ok(&wanted)
                    }))
                })?;
                if def.token.table() != Token::METHOD_DEF {
                    refuse!(InvalidIl, "'{}' is not a method", member.name);
                }
                Method { def, owner, arguments: TyList::EMPTY }
            }
            _ => refuse!(InvalidIl, "the token {:#010x} is not a method", token.0),
        }))
    }

    pub fn resolve_method(&self, assembly: AssemblyId, token: Token, generics: Generics) -> Result<Method> {
        match self.resolve_callee(assembly, token, generics)? {
            Callee::Method(method) => Ok(method),
            Callee::Array(..) => refuse!(InvalidIl, "an array's accessor can only be called"),
        }
    }

    pub fn resolve_field(&self, assembly: AssemblyId, token: Token, generics: Generics) -> Result<FieldRef> {
        let from = self.loader.get(assembly);
        let row = from.check(token)?;
        let reference = Def { assembly, token };
        let (def, owner) = match token.table() {
            Token::FIELD => (reference, self.declaring_type(reference)?),
            Token::MEMBER_REF => {
                let member = from.member_ref(row);
                let parent = self.resolve_type(assembly, member.parent, generics)?;
                self.resolve_member(reference, parent, member.name, |owner| {
                    Ok(self.fields(owner).find(|&field| self.field_name(field) == member.name).map(|field| field.def))
                })?
            }
            _ => (reference, Ty::VOID),
        };
        if def.token.table() != Token::FIELD {
            refuse!(InvalidIl, "the token {:#010x} is not a field", token.0);
        }
        Ok(FieldRef { def, owner })
    }

    /// Looks in `parent` and then in its bases, and gives the member with the closed type that declares it.
    fn resolve_member(
        &self,
        reference: Def,
        parent: Ty,
        name: &str,
        find: impl Fn(Ty) -> Result<Option<Def>>,
    ) -> Result<(Def, Ty)> {
        let missing = || {
            self.missing(
                self.def(parent).unwrap_or(reference).assembly,
                &format!("member '{}.{name}'", self.display(parent)),
            )
        };
        let def = self.members.get(reference, || {
            if let Some(def) = find(parent)? {
                return Ok(def);
            }
            self.lineage(parent)?.iter().find_map(|&owner| find(owner).transpose()).unwrap_or_else(|| Err(missing()))
        })?;
        let declaring = self.def(self.declaring_type(def)?);
        if self.def(parent) == declaring {
            return Ok((def, parent));
        }
        let owner = self.lineage(parent)?.iter().copied().find(|&ty| self.def(ty) == declaring);
        Ok((def, owner.ok_or_else(missing)?))
    }
}
