//! Tells the application's *own* assemblies from the *packages* that it references.
//!
//! An own assembly is an input, or leads to an input or to the runtime library. A package knows nothing of kernels, so
//! what it makes can reach one only through the members that own code uses. A package can be huge, and is read only
//! when that may happen.

use crate::metadata::{AssemblyId, MethodSig, Sig, Token};
use crate::types::{Def, Generics, RUNTIME, Ty, TyKind, Types};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

pub struct Application {
    pub own: Vec<AssemblyId>,
    pub packages: Vec<AssemblyId>,
    /// For each of these, itself and all that it leads to outside the framework.
    dependencies: IndexMap<AssemblyId, IndexSet<AssemblyId>>,
    exposures: OnceCell<FxHashMap<AssemblyId, Exposure>>,
}

/// What own code can get from a package: the definitions of the types that the members in use hand out, or that its
/// overrides are called with, and of their supertypes.
type Exposure = FxHashSet<Def>;

impl Application {
    pub fn new(types: &Types) -> Application {
        let loader = types.loader;
        let all = loader.application();
        let by_name: FxHashMap<_, _> = all.iter().map(|&id| (loader.get(id).name().to_lowercase(), id)).collect();
        let direct = |id: AssemblyId| -> Vec<AssemblyId> {
            loader.get(id).references().filter_map(|(name, _)| by_name.get(&name.to_lowercase()).copied()).collect()
        };
        let direct: FxHashMap<_, _> = all.iter().map(|&id| (id, direct(id))).collect();
        let mut dependencies = IndexMap::new();
        for &id in all.iter().filter(|&&id| !types.info(Def::new(id, Token::TYPE_DEF, 1)).is_library) {
            let (mut found, mut next) = (IndexSet::from([id]), 0);
            while let Some(dependency) = found.get_index(next) {
                found.extend(&direct[dependency]);
                next += 1;
            }
            dependencies.insert(id, found);
        }
        let knows_kernels = |id: &AssemblyId| {
            let assembly = loader.get(*id);
            loader.inputs().contains(id) && !assembly.is_framework
                || assembly.references().any(|(name, _)| name == RUNTIME)
        };
        let (own, packages) = dependencies.keys().partition(|&id| dependencies[id].iter().any(knows_kernels));
        Application { own, packages, dependencies, exposures: OnceCell::new() }
    }

    pub fn is_package(&self, id: AssemblyId) -> bool {
        self.packages.contains(&id)
    }

    /// Whether either of two packages depends on the other.
    pub fn are_related(&self, a: AssemblyId, b: AssemblyId) -> bool {
        self.dependencies[&a].contains(&b) || self.dependencies[&b].contains(&a)
    }

    /// The assemblies that can name what this one defines, itself included.
    pub fn dependents(&self, id: AssemblyId) -> impl Iterator<Item = AssemblyId> {
        self.dependencies.iter().filter(move |(_, all)| all.contains(&id)).map(|(&dependent, _)| dependent)
    }

    /// Whether an object or a delegate that a package makes may reach own code, or a kernel, as a `declared`.
    pub fn may_supply(&self, types: &Types, package: AssemblyId, declared: Ty) -> bool {
        let Some(def) = types.def(declared) else { return false };
        if !types.is_library(declared) {
            return self.dependencies[&package].contains(&def.assembly);
        }
        let exposure = self.exposures.get_or_init(|| self.find_exposures(types)).get(&package);
        exposure.is_some_and(|exposure| exposure.contains(&def))
    }

    fn find_exposures(&self, types: &Types) -> FxHashMap<AssemblyId, Exposure> {
        let mut exposures = FxHashMap::<_, Exposure>::default();
        for &id in &self.own {
            let assembly = types.loader.get(id);
            // What a package hands out may have been made by any that it depends on.
            let makers = |token| {
                let def = types.resolve_type(id, token, Generics::OPEN).ok().and_then(|ty| types.def(ty));
                let package = def.map(|def| def.assembly).filter(|&package| self.is_package(package));
                package.into_iter().flat_map(|package| &self.dependencies[&package]).copied()
            };
            for row in assembly.rows(Token::TYPE_DEF) {
                for package in assembly.type_def(row).base.into_iter().chain(assembly.interfaces(row)).flat_map(makers)
                {
                    let exposed = exposures.entry(package).or_default();
                    let methods = assembly.type_def(row).methods.map(|row| assembly.method(row));
                    let overrides = methods.filter(|method| method.is_virtual());
                    let parameters =
                        overrides.flat_map(|method| MethodSig::parse(method.signature)).flat_map(|sig| sig.parameters);
                    parameters
                        .flat_map(|sig| types.instantiate(id, &sig, Generics::OPEN))
                        .for_each(|ty| expose(types, ty, exposed));
                }
            }
            for member in assembly.rows(Token::MEMBER_REF).map(|row| assembly.member_ref(row)) {
                for package in makers(member.parent) {
                    let exposed = exposures.entry(package).or_default();
                    for sig in handed_out(member.signature) {
                        // What we cannot load cannot reach a kernel.
                        types
                            .instantiate(id, &sig, Generics::OPEN)
                            .into_iter()
                            .for_each(|ty| expose(types, ty, exposed));
                    }
                }
            }
        }
        exposures
    }
}

/// The types that can come out of a field or a method: its result, and what is behind or inside its parameters.
fn handed_out(signature: &[u8]) -> Vec<Sig> {
    if let Ok(field) = Sig::parse_field(signature) {
        return vec![field];
    }
    let Ok(method) = MethodSig::parse(signature) else { return Vec::new() };
    let inside = |parameter| match parameter {
        Sig::Named(_, arguments) => arguments,
        Sig::ByRef(inner) | Sig::Array(inner, _) => vec![*inner],
        _ => Vec::new(),
    };
    method.parameters.into_iter().flat_map(inside).chain([method.result]).collect()
}

fn expose(types: &Types, ty: Ty, exposed: &mut FxHashSet<Def>) {
    match types.kind(ty) {
        TyKind::Array(inner, _) | TyKind::ByRef(inner) => expose(types, inner, exposed),
        TyKind::Named(def, _) => {
            exposed.insert(def);
            types.arguments(ty).iter().for_each(|&argument| expose(types, argument, exposed));
            if !types.is_library(ty) {
                let bases = types.lineage(ty).into_iter().chain(types.all_interfaces(ty));
                let supertypes: Vec<_> =
                    bases.flat_map(|all| all.to_vec()).filter(|&base| base != types.object).collect();
                exposed.extend(supertypes.into_iter().filter_map(|supertype| types.def(supertype)));
            }
        }
        _ => {}
    }
}
