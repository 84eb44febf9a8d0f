//! Base types, interfaces, casts and overriding (ECMA-335 II.10.3 and II.12.2).

use super::{Category, Memo, Method, Ty, TyKind, TyList, Types};
use crate::diag::Result;
use crate::problem;
use std::cell::LazyCell;
use std::rc::Rc;

const VARIANCE: u16 = 3;
const COVARIANT: u16 = 1;
const CONTRAVARIANT: u16 = 2;
const ARRAY_INTERFACES: [&str; 2] = ["Collections.Generic.IList`1", "Collections.Generic.IReadOnlyList`1"];

/// The answers so far. Each class builds on those of its base.
#[derive(Default)]
pub struct Hierarchy {
    lineages: Memo<Ty, Result<Rc<[Ty]>>>,
    own_interfaces: Memo<Ty, Result<Rc<[Ty]>>>,
    all_interfaces: Memo<Ty, Result<Rc<[Ty]>>>,
    slots: Memo<(Ty, Method), Result<Slot>>,
    mappings: Memo<(Ty, Method), Result<Mapping>>,
}

/// The class that maps an interface's method, and the method that it maps it to.
type Mapping = Option<(Ty, Method)>;

/// A virtual method's place in the method table of one class.
#[derive(Clone)]
struct Slot {
    /// All the methods that have held it, from its declaration on.
    holders: Rc<[Method]>,
    /// Whether a `new` method hides the latest, so that it can no longer be overridden by name.
    is_hidden: bool,
}

impl Slot {
    fn latest(&self) -> Method {
        self.holders[self.holders.len() - 1]
    }
}

impl Types<'_> {
    fn inherits_itself<T>(&self, ty: Ty) -> Result<T> {
        Err(problem!(Damaged, "'{}' inherits from itself", self.display(ty)))
    }

    /// A type and its bases, ending with `object`.
    pub fn lineage(&self, ty: Ty) -> Result<Rc<[Ty]>> {
        self.hierarchy.lineages.get_acyclic(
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

    /// The interfaces that a type's own metadata names.
    fn listed_interfaces(&self, ty: Ty) -> Result<Vec<Ty>> {
        match (self.def(ty), self.as_array(ty)) {
            (Some(def), _) => {
                let resolve = |token| self.resolve_type(def.assembly, token, self.generics_of_type(ty));
                self.assembly(def).interfaces(def.row()).map(resolve).collect()
            }
            (_, Some((element, 1))) => ARRAY_INTERFACES.iter().map(|name| self.system(name, &[element])).collect(),
            _ => Ok(Vec::new()),
        }
    }

    /// The interfaces that a type lists, with those that they extend, but not those of its base.
    fn own_interfaces(&self, ty: Ty) -> Result<Rc<[Ty]>> {
        self.hierarchy.own_interfaces.get_acyclic(
            ty,
            || self.inherits_itself(ty),
            || {
                let listed = self.listed_interfaces(ty)?;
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

    /// Each interface of a type once, those of its base first.
    pub fn all_interfaces(&self, ty: Ty) -> Result<Rc<[Ty]>> {
        self.hierarchy.all_interfaces.get(ty, || {
            let inherited = self.base(ty)?.map(|base| self.all_interfaces(base)).transpose()?.unwrap_or_default();
            let own = self.own_interfaces(ty)?;
            let added: Vec<_> = own.iter().copied().filter(|interface| !inherited.contains(interface)).collect();
            Ok(if added.is_empty() { inherited } else { [&inherited[..], &added].concat().into() })
        })
    }

    fn base(&self, ty: Ty) -> Result<Option<Ty>> {
        Ok(self.lineage(ty)?.get(1).copied())
    }

    /// Whether `base` is the class or one of its bases.
    fn inherits(&self, class: Ty, base: Ty) -> Result<bool> {
        let lineage = self.lineage(class)?;
        Ok(lineage.len().checked_sub(self.lineage(base)?.len()).is_some_and(|depth| lineage[depth] == base))
    }

    /// The type with `object` for each type argument that variance can replace. Two types that convert by variance
    /// have the same one.
    pub fn erase_variance(&self, ty: Ty) -> Ty {
        let (TyKind::Named(def, list), Some(Category::Interface | Category::Delegate)) =
            (self.kind(ty), self.category(ty))
        else {
            return ty;
        };
        let erased = |(&argument, flags): (&Ty, u16)| {
            if flags & VARIANCE != 0 && self.is_reference(argument) { self.object } else { argument }
        };
        let variances = self.assembly(def).generic_parameters(def.row());
        let arguments: Vec<_> = self.items(list).iter().zip(variances).map(erased).collect();
        self.intern(TyKind::Named(def, self.list(&arguments)))
    }

    /// Whether an object of type `from`, boxed if that is a value type, is also a `to`.
    pub fn is_assignable(&self, from: Ty, to: Ty) -> Result<bool> {
        if from == to || to == self.object {
            return Ok(true);
        }
        // An image stands for "can be unboxed as", which an enum and its integer are of each other.
        if let Some(value) = self.class_of_image(to) {
            return Ok(self.underlying(from) == self.underlying(value));
        }
        if let (Some((from, rank)), Some((to, to_rank))) = (self.as_array(from), self.as_array(to)) {
            return Ok(rank == to_rank && self.is_reference(from) && self.is_assignable(from, to)?);
        }
        let converts = |&candidate: &Ty| self.is_variant(candidate, to);
        Ok(match self.category(to) {
            Some(Category::Interface) => converts(&from) || self.all_interfaces(from)?.iter().any(converts),
            _ => converts(&from) || self.inherits(from, to)?,
        })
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
                    || flags & VARIANCE == COVARIANT && narrows(from, to)
                    || flags & VARIANCE == CONTRAVARIANT && narrows(to, from)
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

    /// Whether no object that is of a class is also of another class or an array type.
    pub fn are_unrelated(&self, class: Ty, other: Ty) -> bool {
        let is_plain = |ty: Ty| self.category(ty) == Some(Category::Class) && self.class_of(self.repr(ty)) == Some(ty);
        is_plain(class)
            && (is_plain(other) || self.as_array(other).is_some())
            && [(class, other), (other, class)].iter().all(|&(from, to)| self.is_assignable(from, to) == Ok(false))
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
        if let Some((own, 1)) = self.as_array(exact)
            && let is_untyped = self.is(declared.owner, "System.Collections.IEnumerable")
            && let Some(element) = self.arguments(declared.owner).first().copied().or(is_untyped.then_some(own))
        {
            let helper = self.methods_named(self.system("SZArrayHelper", &[])?, &self.method_name(declared));
            return Ok(helper.first().map(|&method| Method { arguments: self.list(&[element]), ..method }));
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
        if !self.inherits(exact, declared.owner)? {
            return Ok(None);
        }
        Ok(Some(self.slot(exact, declared)?.latest()))
    }

    /// The slot of a virtual method in a class that declares or inherits it.
    fn slot(&self, class: Ty, declared: Method) -> Result<Slot> {
        self.hierarchy.slots.get((class, declared), || {
            if class == declared.owner {
                return Ok(Slot { holders: [declared].into(), is_hidden: false });
            }
            let inherited = self.slot(self.base(class)?.expect("it inherits the method"), declared)?;
            let held_by =
                |method| Slot { holders: [&inherited.holders[..], &[method]].concat().into(), is_hidden: false };
            if let Some(body) = self.explicit_override(class, &inherited.holders)? {
                return Ok(held_by(body));
            }
            let namesake = if inherited.is_hidden { None } else { self.namesake(class, class, inherited.latest())? };
            Ok(match namesake {
                Some(method) if self.assembly(method.def).method(method.def.row()).is_new_slot() => {
                    Slot { is_hidden: true, ..inherited }
                }
                Some(method) => held_by(method),
                None => inherited,
            })
        })
    }

    /// The nearest class that maps the method decides, by the interface itself or else by one that converts to it by
    /// variance. Default implementations come after all classes.
    fn find_implementation(&self, exact: Ty, declared: Method) -> Result<Option<Method>> {
        let interfaces = self.all_interfaces(exact)?;
        let mut owners: Vec<_> =
            interfaces.iter().copied().filter(|&interface| self.is_variant(interface, declared.owner)).collect();
        owners.sort_by_key(|&owner| owner != declared.owner);
        let mut nearest: Option<(usize, Method)> = None;
        for &owner in &owners {
            let Some((class, method)) = self.mapping(exact, Method { owner, ..declared })? else { continue };
            let depth = self.lineage(class)?.len();
            if nearest.is_none_or(|(deepest, _)| depth > deepest) {
                nearest = Some((depth, method));
            }
        }
        if let Some((_, method)) = nearest {
            return self.find_in_classes(exact, method);
        }
        for owner in owners {
            if let Some(method) = self.default_implementation(&interfaces, Method { owner, ..declared })? {
                return Ok(Some(method));
            }
        }
        Ok(None)
    }

    /// The nearest of a class and its bases that maps an interface's method to one of its own, and that method.
    fn mapping(&self, class: Ty, declared: Method) -> Result<Mapping> {
        self.hierarchy.mappings.get((class, declared), || {
            if let Some(body) = self.explicit_override(class, &[declared])? {
                return Ok(Some((class, body)));
            }
            let base = match self.base(class)? {
                Some(base) if self.all_interfaces(base)?.contains(&declared.owner) => Some(base),
                _ => None,
            };
            let inherited = base.map(|base| self.mapping(base, declared)).transpose()?.flatten();
            // A class that lists the interface again maps only the methods that it declares itself. So does any class
            // for a method that its abstract base has left open.
            let lineage = self.lineage(class)?;
            let providers = match base {
                None => &lineage[..],
                Some(base)
                    if inherited.is_none() && !self.is_concrete(base)
                        || self.listed_interfaces(class)?.contains(&declared.owner) =>
                {
                    &lineage[..1]
                }
                Some(_) => &[],
            };
            for &provider in providers {
                let is_public = |method: &Method| self.assembly(method.def).method(method.def.row()).is_public();
                if let Some(method) = self.namesake(class, provider, declared)?.filter(is_public) {
                    return Ok(Some((class, method)));
                }
            }
            Ok(inherited)
        })
    }

    /// The implementation in the most derived of these interfaces, unless that one is abstract.
    fn default_implementation(&self, interfaces: &[Ty], declared: Method) -> Result<Option<Method>> {
        let mut best = declared;
        for &interface in interfaces {
            if self.own_interfaces(interface)?.contains(&best.owner) {
                best = self.explicit_override(interface, &[declared])?.unwrap_or(best);
            }
        }
        Ok(Some(best).filter(|best| !self.assembly(best.def).method(best.def.row()).is_abstract()))
    }

    /// The body of a `.override` in `class` whose declaration is one of `wanted`.
    fn explicit_override(&self, class: Ty, wanted: &[Method]) -> Result<Option<Method>> {
        let Some(def) = self.def(class) else { return Ok(None) };
        let (assembly, generics) = (self.assembly(def), self.generics_of_type(class));
        let names = LazyCell::new(|| wanted.iter().map(|&method| self.method_name(method)).collect::<Vec<_>>());
        for (declaration, body) in assembly.method_impls(def.row()) {
            // A primitive has hundreds of these, so compare names before resolving.
            let name = match assembly.check(declaration)? {
                row if declaration.table() == crate::metadata::Token::MEMBER_REF => assembly.member_ref(row).name,
                row => assembly.method(row).name,
            };
            if names.iter().any(|wanted| wanted == name)
                && wanted.contains(&self.resolve_method(def.assembly, declaration, generics)?)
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
        relatives.extend(self.all_interfaces(open)?.iter());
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
