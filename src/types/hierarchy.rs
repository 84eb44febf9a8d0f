//! Base types, interfaces, casts and overriding (ECMA-335 II.10.3 and II.12.2).

use super::{Category, Method, Ty, TyKind, TyList, Types};
use crate::diag::Result;
use crate::problem;
use std::rc::Rc;

const COVARIANT: u16 = 1;
const CONTRAVARIANT: u16 = 2;
const ARRAY_INTERFACES: [&str; 2] = ["Collections.Generic.IList`1", "Collections.Generic.IReadOnlyList`1"];

impl Types<'_> {
    fn inherits_itself<T>(&self, ty: Ty) -> Result<T> {
        Err(problem!(Damaged, "'{}' inherits from itself", self.display(ty)))
    }

    /// A type and its bases, ending with `object`.
    pub fn lineage(&self, ty: Ty) -> Result<Rc<[Ty]>> {
        self.bases.get_acyclic(
            ty,
            || self.inherits_itself(ty),
            || {
                let base = match self.def(ty) {
                    None if self.as_array(ty).is_some() => Some(self.system("Array", &[])?),
                    None => None,
                    Some(def) => {
                        let base = self.assembly(def).type_def(def.row()).base;
                        base.map(|base| self.resolve_type(def.assembly, base, self.generics_of_type(ty))).transpose()?
                    }
                };
                let rest = base.map(|base| self.lineage(base)).transpose()?.unwrap_or_default();
                Ok([ty].iter().chain(&*rest).copied().collect())
            },
        )
    }

    /// The interfaces that a type lists, with those that they extend, but not those of its base.
    fn own_interfaces(&self, ty: Ty) -> Result<Rc<[Ty]>> {
        self.interfaces.get_acyclic(
            ty,
            || self.inherits_itself(ty),
            || {
                let listed: Vec<Ty> = match (self.def(ty), self.as_array(ty)) {
                    (Some(def), _) => {
                        let resolve = |token| self.resolve_type(def.assembly, token, self.generics_of_type(ty));
                        self.assembly(def).interfaces(def.row()).map(resolve).collect::<Result<_>>()?
                    }
                    (_, Some((element, 1))) => {
                        ARRAY_INTERFACES.iter().map(|name| self.system(name, &[element])).collect::<Result<_>>()?
                    }
                    _ => Vec::new(),
                };
                let mut all = listed.clone();
                for interface in listed {
                    for &inherited in self.own_interfaces(interface)?.iter() {
                        if !all.contains(&inherited) {
                            all.push(inherited);
                        }
                    }
                }
                Ok(all.into())
            },
        )
    }

    pub fn all_interfaces(&self, ty: Ty) -> Result<Vec<Ty>> {
        let mut all = Vec::new();
        for &class in self.lineage(ty)?.iter() {
            all.extend(self.own_interfaces(class)?.iter());
        }
        Ok(all)
    }

    /// Whether an object of type `from`, boxed if that is a value type, is also a `to`.
    pub fn is_assignable(&self, from: Ty, to: Ty) -> Result<bool> {
        if from == to || to == self.object {
            return Ok(true);
        }
        // An image stands for "can be unboxed as", which an enum and its integer are of each other.
        if let Some(value) = self.imaged(to) {
            return Ok(self.underlying(from) == self.underlying(value));
        }
        if let (Some((from, rank)), Some((to, to_rank))) = (self.as_array(from), self.as_array(to)) {
            return Ok(rank == to_rank && self.is_reference(from) && self.is_assignable(from, to)?);
        }
        let candidates = if self.category(to) == Some(Category::Interface) {
            self.all_interfaces(from)?
        } else {
            self.lineage(from)?.to_vec()
        };
        Ok([from].into_iter().chain(candidates).any(|candidate| self.is_variant(candidate, to)))
    }

    fn is_variant(&self, from: Ty, to: Ty) -> bool {
        let (TyKind::Named(def, _), TyKind::Named(to_def, _)) = (self.kind(from), self.kind(to)) else {
            return from == to;
        };
        let narrows = |from, to| self.is_reference(from) && self.is_assignable(from, to) == Ok(true);
        def == to_def && {
            let variances = self.assembly(def).generic_parameters(def.row());
            self.arguments(from).iter().zip(&*self.arguments(to)).zip(variances).all(|((&from, &to), flags)| {
                from == to
                    || flags & 3 == COVARIANT && narrows(from, to)
                    || flags & 3 == CONTRAVARIANT && narrows(to, from)
            })
        }
    }

    pub fn derives_from(&self, ty: Ty, full_name: &str) -> bool {
        self.lineage(ty).is_ok_and(|lineage| lineage.iter().any(|&class| self.is(class, full_name)))
    }

    /// Whether no other type can stand where this one is declared.
    pub fn is_sealed(&self, ty: Ty) -> bool {
        self.def(ty).is_some_and(|def| self.assembly(def).type_def(def.row()).is_sealed())
    }

    /// Whether an object can have exactly this type.
    pub fn is_concrete(&self, ty: Ty) -> bool {
        self.def(ty).is_some_and(|def| !self.assembly(def).type_def(def.row()).is_abstract())
    }

    /// The nearest class that both derive from.
    pub fn common_base(&self, a: Ty, b: Ty) -> Ty {
        let (Ok(a), Ok(b)) = (self.lineage(a), self.lineage(b)) else { return self.object };
        a.iter().copied().find(|class| b.contains(class)).unwrap_or(self.object)
    }

    /// The method that runs when `declared` is called on exactly the type `exact`.
    pub fn find_override(&self, exact: Ty, declared: Method) -> Result<Option<Method>> {
        // .NET keeps what an array does as a generic collection in a helper class.
        if let (Some((_, 1)), [element]) = (self.as_array(exact), &*self.arguments(declared.owner)) {
            let helper = self.methods_named(self.system("SZArrayHelper", &[])?, &self.method_name(declared));
            return Ok(helper.first().map(|&method| Method { arguments: self.list(&[*element]), ..method }));
        }
        let generic = Method { arguments: TyList::EMPTY, ..declared };
        let found = match self.category(declared.owner) {
            Some(Category::Interface) => self.find_implementation(exact, generic)?,
            _ => self.find_in_classes(exact, generic)?,
        };
        let found = found.filter(|method| !self.assembly(method.def).method(method.def.row()).is_abstract());
        Ok(found.map(|method| Method { arguments: declared.arguments, ..method }))
    }

    fn find_in_classes(&self, exact: Ty, declared: Method) -> Result<Option<Method>> {
        let lineage = self.lineage(exact)?;
        let Some(depth) = lineage.iter().position(|&class| class == declared.owner) else { return Ok(None) };
        // All the methods that have held the slot so far, and whether a `new` method now hides the latest by name.
        let (mut holders, mut hidden) = (vec![declared], false);
        for &class in lineage[..depth].iter().rev() {
            let latest = holders[holders.len() - 1];
            if let Some(body) = self.explicit_override(class, |method| holders.contains(&method), &holders)? {
                holders.push(body);
                hidden = false;
            } else if !hidden && let Some(namesake) = self.namesake(class, class, latest)? {
                hidden = self.assembly(namesake.def).method(namesake.def.row()).is_new_slot();
                holders.extend((!hidden).then_some(namesake));
            }
        }
        Ok(holders.pop())
    }

    fn find_implementation(&self, exact: Ty, declared: Method) -> Result<Option<Method>> {
        let interfaces = self.all_interfaces(exact)?;
        let variant = || interfaces.iter().copied().find(|&interface| self.is_variant(interface, declared.owner));
        let Some(owner) = interfaces.iter().copied().find(|&interface| interface == declared.owner).or_else(variant)
        else {
            return Ok(None);
        };
        let declared = Method { owner, ..declared };
        let lineage = self.lineage(exact)?;
        for (depth, &class) in lineage.iter().enumerate() {
            if let Some(body) = self.explicit_override(class, |method| method == declared, &[declared])? {
                return self.find_in_classes(exact, body);
            }
            if !self.own_interfaces(class)?.contains(&owner) {
                continue;
            }
            for &provider in &lineage[depth..] {
                let public = |method: &Method| self.assembly(method.def).method(method.def.row()).is_public();
                if let Some(method) = self.namesake(class, provider, declared)?.filter(public) {
                    return self.find_in_classes(exact, method);
                }
                // A base that implements the interface itself is decided in its own turn.
                if provider != class && self.own_interfaces(provider)?.contains(&owner) {
                    break;
                }
            }
        }
        // A default implementation: the one in the most derived interface wins.
        let mut best = declared;
        for &interface in &interfaces {
            if self.is_assignable(interface, best.owner)? {
                best = self.explicit_override(interface, |method| method == declared, &[declared])?.unwrap_or(best);
            }
        }
        Ok(Some(best))
    }

    /// The body of a `.override` in `class` whose declaration is `wanted`; `like` are methods of the same names.
    fn explicit_override(&self, class: Ty, wanted: impl Fn(Method) -> bool, like: &[Method]) -> Result<Option<Method>> {
        let Some(def) = self.def(class) else { return Ok(None) };
        let (assembly, generics) = (self.assembly(def), self.generics_of_type(class));
        let names: Vec<_> = like.iter().map(|&method| self.method_name(method)).collect();
        for (declaration, body) in assembly.method_impls(def.row()) {
            // A primitive has hundreds of these, so compare names before resolving.
            let name = match assembly.check(declaration)? {
                row if declaration.table() == crate::metadata::Token::MEMBER_REF => assembly.member_ref(row).name,
                row => assembly.method(row).name,
            };
            if names.iter().any(|wanted| wanted == name)
                && wanted(self.resolve_method(def.assembly, declaration, generics)?)
            {
                let body = self.resolve_method(def.assembly, body, generics)?;
                return Ok(Some(if self.def(body.owner) == Some(def) {
                    Method { owner: class, ..body }
                } else {
                    body
                }));
            }
        }
        Ok(None)
    }

    /// The virtual method of `provider` with the name and signature of `target`. Signatures are compared in terms of
    /// the type parameters of `viewer`, so that `M(T)` does not pass for `M(int)` when `T` is `int`.
    fn namesake(&self, viewer: Ty, provider: Ty, target: Method) -> Result<Option<Method>> {
        let candidates = self.methods_named(provider, &self.method_name(target));
        let mut candidates =
            candidates.into_iter().filter(|method| self.assembly(method.def).method(method.def.row()).is_virtual());
        let open = |method: Method| self.signature(Method { owner: self.seen_from(viewer, method.owner)?, ..method });
        let wanted = open(target)?;
        Ok(candidates.find(|&method| open(method).as_ref() == Ok(&wanted)))
    }

    /// A base or an interface of `viewer`, as the generic definition of `viewer` names it.
    fn seen_from(&self, viewer: Ty, ancestor: Ty) -> Result<Ty> {
        let (Some(def), count @ 1..) = (self.def(viewer), self.arguments(viewer).len()) else { return Ok(ancestor) };
        let parameters: Vec<_> = (0..count as u32).map(|index| self.intern(TyKind::TypeParameter(index))).collect();
        let open = self.named(def, &parameters)?;
        let mut relatives = self.lineage(open)?.to_vec();
        relatives.extend(self.all_interfaces(open)?);
        let arguments = self.arguments(viewer);
        Ok(relatives
            .into_iter()
            .find(|&relative| self.substitute(relative, &arguments) == ancestor)
            .unwrap_or(ancestor))
    }

    fn substitute(&self, ty: Ty, arguments: &[Ty]) -> Ty {
        match self.kind(ty) {
            TyKind::TypeParameter(index) => arguments.get(index as usize).copied().unwrap_or(ty),
            TyKind::Array(element, rank) => self.array(self.substitute(element, arguments), rank),
            TyKind::Named(def, list) => {
                let list: Vec<_> = self.items(list).iter().map(|&ty| self.substitute(ty, arguments)).collect();
                self.intern(TyKind::Named(def, self.list(&list)))
            }
            _ => ty,
        }
    }
}
