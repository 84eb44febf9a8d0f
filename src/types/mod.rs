//! Closed types and method instances, interned; their layout; and which method a virtual call reaches.
//!
//! A *declared* type is what the metadata says. Its [`Types::repr`] is how the device holds it, and the IR has only
//! those: an enum is its integer, a reference is a pointer to an [`TyKind::Image`], a byref is a pointer.

mod attributes;
mod exceptions;
mod hierarchy;
mod layout;
mod names;
mod parse;
mod resolve;
mod upstream;

use crate::diag::Result;
use crate::metadata::{Assembly, AssemblyId, Loader, Primitive, Sig, Token};
pub use exceptions::EXCEPTION_VALUES;
pub use layout::{Field, FieldLayout, Layout, Storage};
pub use names::{SourceName, authors_name, plain_field_name};
pub use resolve::{Callee, Generics, Signature};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;
pub use upstream::{is_upstream_native, is_upstream_runtime};

/// The namespace of our runtime library, and of upstream's.
pub const RUNTIME: &str = "Hybridizer.Runtime.CUDAImports";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Flavor {
    Cuda,
    Omp,
}

impl Flavor {
    pub fn name(self) -> &'static str {
        match self {
            Flavor::Cuda => "CUDA",
            Flavor::Omp => "OMP",
        }
    }
}

/// A type, method or field definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Def {
    pub assembly: AssemblyId,
    pub token: Token,
}

impl Def {
    pub fn new(assembly: AssemblyId, table: u8, row: u32) -> Def {
        Def { assembly, token: Token::new(table, row) }
    }

    pub fn row(self) -> u32 {
        self.token.row()
    }
}

/// The index of an interned [`TyKind`], above one bit that is set for a pointer. So a scalar is known without [`Types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ty(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TyList(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TyKind {
    Primitive(Primitive),
    Named(Def, TyList),
    Pointer(Ty),
    ByRef(Ty),
    /// The element and the rank. As a representation, a pointer with its lengths.
    Array(Ty, u32),
    /// The result, then the parameters.
    Function(TyList),
    TypeParameter(u32),
    MethodParameter(u32),
    /// The storage of an instance of a class, or of a boxed value.
    Image(Ty),
    /// The representation of every delegate: a target and a method id.
    Delegate,
}

/// A method with its type arguments, and those of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Method {
    pub def: Def,
    pub owner: Ty,
    pub arguments: TyList,
}

/// A field of a closed type, static or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldRef {
    pub def: Def,
    pub owner: Ty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Class,
    Interface,
    Delegate,
    Struct,
    Enum(Primitive),
}

pub struct TypeInfo {
    /// `Namespace.Outer+Inner`, with arity suffixes.
    pub full_name: String,
    pub category: Category,
    /// From .NET or from the runtime library: code that the user did not write.
    pub is_library: bool,
    /// From the runtime's `Substitutes`.
    pub is_substitute: bool,
}

impl Ty {
    pub const VOID: Ty = Ty::of(Primitive::Void);
    pub const BOOL: Ty = Ty::of(Primitive::Bool);
    pub const U8: Ty = Ty::of(Primitive::U8);
    pub const U16: Ty = Ty::of(Primitive::U16);
    pub const I32: Ty = Ty::of(Primitive::I32);
    pub const U32: Ty = Ty::of(Primitive::U32);
    pub const I64: Ty = Ty::of(Primitive::I64);
    pub const U64: Ty = Ty::of(Primitive::U64);
    pub const F32: Ty = Ty::of(Primitive::F32);
    pub const F64: Ty = Ty::of(Primitive::F64);
    pub const DELEGATE: Ty = Ty::new(Primitive::ALL.len() as u32, false);

    const fn new(index: u32, is_pointer: bool) -> Ty {
        Ty(index << 1 | is_pointer as u32)
    }

    fn index(self) -> u32 {
        self.0 >> 1
    }

    fn is_pointer(self) -> bool {
        self.0 & 1 != 0
    }

    pub const fn of(primitive: Primitive) -> Ty {
        Ty::new(primitive as u32, false)
    }

    pub fn primitive(self) -> Option<Primitive> {
        Primitive::ALL.get(self.index() as usize).copied()
    }

    pub fn is_float(self) -> bool {
        self == Ty::F32 || self == Ty::F64
    }

    /// Not true of `bool`.
    pub fn is_integer(self) -> bool {
        self.primitive().is_some() && !self.is_float() && self != Ty::VOID && self != Ty::BOOL
    }

    pub fn is_signed(self) -> bool {
        use Primitive::*;
        matches!(self.primitive(), Some(I8 | I16 | I32 | I64 | NInt))
    }

    /// Of a scalar: a primitive or a pointer. Panics for any other type, which has a [`Types::size`].
    #[track_caller]
    pub fn bits(self) -> u32 {
        match self.primitive() {
            Some(primitive) => 8 * primitive.size(),
            None if self.is_pointer() => 64,
            None => panic!("the width of a type that is not a scalar"),
        }
    }

    pub fn integer(bits: u32, signed: bool) -> Ty {
        use Primitive::*;
        Ty::of([[U8, I8], [U16, I16], [U32, I32], [U64, I64]][bits.ilog2() as usize - 3][usize::from(signed)])
    }

    pub fn with_sign(self, signed: bool) -> Ty {
        Ty::integer(self.bits(), signed)
    }
}

impl TyList {
    pub const EMPTY: TyList = TyList(0);
}

/// Gives equal values one small id.
pub struct Interner<T> {
    items: RefCell<Vec<T>>,
    ids: RefCell<FxHashMap<T, u32>>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { items: RefCell::default(), ids: RefCell::default() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn intern(&self, item: T) -> u32 {
        *self.ids.borrow_mut().entry(item).or_insert_with_key(|item| {
            let mut items = self.items.borrow_mut();
            items.push(item.clone());
            items.len() as u32 - 1
        })
    }

    pub fn get(&self, id: u32) -> T {
        self.items.borrow()[id as usize].clone()
    }

    pub fn items(&self) -> Vec<T> {
        self.items.borrow().clone()
    }
}

/// Remembers the results of a function that may call itself.
pub struct Memo<K, V>(RefCell<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RefCell::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let value = compute();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }

    /// Like `get`, but a computation that asks for its own result is given `on_cycle`.
    pub fn get_acyclic(&self, key: K, on_cycle: impl FnOnce() -> V, compute: impl FnOnce() -> V) -> V {
        self.get(key.clone(), || {
            let placeholder = on_cycle();
            self.0.borrow_mut().insert(key, placeholder);
            compute()
        })
    }
}

pub struct Types<'a> {
    pub loader: &'a Loader,
    pub flavor: Flavor,
    /// Whether arrays of references have a [`Types::narrower_type_field`]. To be set before any layout is asked for.
    pub tracks_covariance: bool,
    /// Whether a `Memory<T>` holds a `T[]` in place of an `object`, which an array cannot be. Likewise set at the start.
    pub memory_holds_array: bool,
    /// The size of a `Vector<T>`. Without one it is refused. Likewise set at the start.
    pub vector_bytes: Option<u32>,
    /// Whether the flavor's support code defines a native name.
    knows_native: &'a dyn Fn(&str) -> bool,
    core: AssemblyId,
    kinds: Interner<TyKind>,
    lists: Interner<Rc<[Ty]>>,
    infos: Memo<Def, Rc<TypeInfo>>,
    upstream: Memo<AssemblyId, bool>,
    reprs: Memo<Ty, Ty>,
    sizes: Memo<Ty, u32>,
    references: Memo<Def, Result<Def>>,
    members: Memo<Def, Result<Def>>,
    signatures: Memo<Method, Result<Rc<Signature>>>,
    layouts: Memo<Ty, Result<Rc<Layout>>>,
    hierarchy: hierarchy::Hierarchy,
    pub object: Ty,
    pub string: Ty,
}

impl<'a> Types<'a> {
    pub fn new(loader: &'a Loader, flavor: Flavor, knows_native: &'a dyn Fn(&str) -> bool) -> Result<Types<'a>> {
        let mut types = Types {
            loader,
            flavor,
            tracks_covariance: false,
            memory_holds_array: false,
            vector_bytes: None,
            knows_native,
            core: loader.core()?,
            kinds: Interner::default(),
            lists: Interner::default(),
            infos: Memo::default(),
            upstream: Memo::default(),
            reprs: Memo::default(),
            sizes: Memo::default(),
            references: Memo::default(),
            members: Memo::default(),
            signatures: Memo::default(),
            layouts: Memo::default(),
            hierarchy: hierarchy::Hierarchy::default(),
            object: Ty::VOID,
            string: Ty::VOID,
        };
        for kind in Primitive::ALL.map(TyKind::Primitive).into_iter().chain([TyKind::Delegate]) {
            types.intern(kind);
        }
        types.list(&[]);
        types.object = types.system("Object", &[])?;
        types.string = types.system("String", &[])?;
        Ok(types)
    }

    pub fn intern(&self, kind: TyKind) -> Ty {
        Ty::new(self.kinds.intern(kind), matches!(kind, TyKind::Pointer(_)))
    }

    pub fn kind(&self, ty: Ty) -> TyKind {
        self.kinds.get(ty.index())
    }

    pub fn list(&self, items: &[Ty]) -> TyList {
        TyList(self.lists.intern(items.into()))
    }

    pub fn items(&self, list: TyList) -> Rc<[Ty]> {
        self.lists.get(list.0)
    }

    pub fn assembly(&self, def: Def) -> Rc<Assembly> {
        self.loader.get(def.assembly)
    }

    pub fn pointer(&self, to: Ty) -> Ty {
        self.intern(TyKind::Pointer(to))
    }

    pub fn pointee(&self, ty: Ty) -> Option<Ty> {
        match self.kind(ty) {
            TyKind::Pointer(to) => Some(to),
            _ => None,
        }
    }

    pub fn array(&self, element: Ty, rank: u32) -> Ty {
        self.intern(TyKind::Array(element, rank))
    }

    /// The element and the rank.
    pub fn as_array(&self, ty: Ty) -> Option<(Ty, u32)> {
        match self.kind(ty) {
            TyKind::Array(element, rank) => Some((element, rank)),
            _ => None,
        }
    }

    pub fn image(&self, ty: Ty) -> Ty {
        self.intern(TyKind::Image(ty))
    }

    /// The class or value type that an image stores.
    pub fn class_of_image(&self, ty: Ty) -> Option<Ty> {
        match self.kind(ty) {
            TyKind::Image(class) => Some(class),
            _ => None,
        }
    }

    /// The class that a represented reference points to.
    pub fn class_of(&self, reference: Ty) -> Option<Ty> {
        self.class_of_image(self.pointee(reference)?)
    }

    pub fn object_pointer(&self) -> Ty {
        self.repr(self.object)
    }

    pub fn is_scalar(&self, ty: Ty) -> bool {
        ty.primitive().is_some() || ty.is_pointer()
    }

    /// The definition behind a named or primitive type.
    pub fn def(&self, ty: Ty) -> Option<Def> {
        match self.kind(ty) {
            TyKind::Named(def, _) => Some(def),
            TyKind::Primitive(primitive) => self.find_type(self.core, "System", names::system_name(primitive)).ok(),
            _ => None,
        }
    }

    pub fn arguments(&self, ty: Ty) -> Rc<[Ty]> {
        self.items(match self.kind(ty) {
            TyKind::Named(_, arguments) => arguments,
            _ => TyList::EMPTY,
        })
    }

    pub fn info(&self, def: Def) -> Rc<TypeInfo> {
        self.infos.get(def, || {
            let assembly = self.assembly(def);
            let row = assembly.type_def(def.row());
            let full_name = names::full_name(&assembly, def.row());
            let category = match row.base.map(|base| assembly.type_name(base)) {
                _ if row.is_interface() => Category::Interface,
                Some(("System", "ValueType")) if full_name != "System.Enum" => Category::Struct,
                Some(("System", "MulticastDelegate")) => Category::Delegate,
                Some(("System", "Enum")) => {
                    let value = row.fields.clone().map(|field| assembly.field(field)).find(|field| !field.is_static());
                    match value.map(|field| Sig::parse_field(field.signature)) {
                        Some(Ok(Sig::Primitive(primitive))) if primitive != Primitive::Void => {
                            Category::Enum(primitive)
                        }
                        _ => Category::Struct,
                    }
                }
                _ => Category::Class,
            };
            let is_library = assembly.is_framework || assembly.name() == RUNTIME;
            let is_substitute =
                is_library && full_name.strip_prefix(RUNTIME).is_some_and(|name| name.starts_with(".Substitutes."));
            Rc::new(TypeInfo { full_name, category, is_library, is_substitute })
        })
    }

    pub fn category(&self, ty: Ty) -> Option<Category> {
        match self.kind(ty) {
            TyKind::Named(def, _) => Some(self.info(def).category),
            _ => None,
        }
    }

    /// Whether a type is an instance of the definition with this full name.
    pub fn is(&self, ty: Ty, full_name: &str) -> bool {
        matches!(self.kind(ty), TyKind::Named(def, _) if self.info(def).full_name == full_name)
    }

    pub fn is_library(&self, ty: Ty) -> bool {
        self.def(ty).is_none_or(|def| self.info(def).is_library)
    }

    pub fn is_substitute(&self, ty: Ty) -> bool {
        matches!(self.kind(ty), TyKind::Named(def, _) if self.info(def).is_substitute)
    }

    /// Whether it is a `readonly` field of a class of the substitutes, whose constructors let nobody see them at work.
    pub fn is_fixed(&self, field: Field) -> bool {
        self.class_of_image(field.owner).is_some_and(|class| self.is_substitute(class))
            && self.field(field).def.is_some_and(|def| self.assembly(def).field(def.row()).is_readonly())
    }

    /// The class that the C# compiler makes of a method with `yield`.
    pub fn is_iterator(&self, ty: Ty) -> bool {
        self.is_reference(ty) && self.def(ty).is_some_and(|def| self.info(def).full_name.contains(">d"))
    }

    /// Closures, iterators and the like, whose names are not the author's.
    pub fn is_generated(&self, ty: Ty) -> bool {
        self.def(ty).is_some_and(|def| self.info(def).full_name.contains(['<', '$', '@']))
    }

    /// The class in which the C# compiler keeps captured variables.
    pub fn is_closure(&self, ty: Ty) -> bool {
        (!self.is_library(ty) || self.is_substitute(ty))
            && self.def(ty).is_some_and(|def| self.info(def).full_name.contains("<>c__DisplayClass"))
    }

    pub fn is_reference(&self, ty: Ty) -> bool {
        matches!(self.category(ty), Some(Category::Class | Category::Interface | Category::Delegate))
            || self.as_array(ty).is_some()
    }

    /// On the device, any sequence can stand for one of these.
    pub fn is_parallel_query(&self, ty: Ty) -> bool {
        let names = ["System.Linq.ParallelQuery", "System.Linq.ParallelQuery`1", "System.Linq.OrderedParallelQuery`1"];
        names.iter().any(|name| self.is(ty, name))
    }

    /// The integer type of an enum; any other type as it is.
    pub fn underlying(&self, ty: Ty) -> Ty {
        match self.category(ty) {
            Some(Category::Enum(primitive)) => Ty::of(primitive),
            _ => ty,
        }
    }

    /// Whether the host can format a value of a declared type from its bytes.
    pub fn is_printable(&self, declared: Ty) -> bool {
        self.underlying(declared).primitive().is_some() && declared != Ty::VOID || self.is(declared, "System.Half")
    }

    /// The `T` of a `Nullable<T>`.
    pub fn nullable_of(&self, ty: Ty) -> Option<Ty> {
        self.arguments(ty).first().copied().filter(|_| self.is(ty, "System.Nullable`1"))
    }

    /// The element type of one of the runtime's resident arrays.
    pub fn resident_element(&self, ty: Ty) -> Option<Ty> {
        match self.info(self.def(ty)?).full_name.strip_prefix(RUNTIME)? {
            ".FloatResidentArray" | ".FloatZeroCopyResidentArray" => Some(Ty::F32),
            ".DoubleResidentArray" | ".DoubleZeroCopyResidentArray" => Some(Ty::F64),
            ".IntResidentArray" => Some(Ty::I32),
            ".ResidentArrayGeneric`1" => self.arguments(ty).first().copied(),
            _ => None,
        }
    }

    /// How the device holds a value of a declared type. A representation is its own representation.
    pub fn repr(&self, ty: Ty) -> Ty {
        self.reprs.get(ty, || match self.kind(ty) {
            TyKind::Primitive(Primitive::Char) => Ty::U16,
            TyKind::Primitive(Primitive::NInt) | TyKind::Function(_) => Ty::I64,
            TyKind::Primitive(Primitive::NUInt) => Ty::U64,
            TyKind::Pointer(to) | TyKind::ByRef(to) => self.pointer(self.repr(to)),
            TyKind::Array(element, rank) => self.array(self.repr(element), rank),
            TyKind::Named(def, _) => {
                let info = self.info(def);
                match (info.category, info.full_name.as_str(), self.resident_element(ty)) {
                    // Reflection is only a number that tells types apart.
                    (
                        _,
                        "System.Type"
                        | "System.Reflection.MemberInfo"
                        | "System.RuntimeType"
                        | "System.RuntimeTypeHandle"
                        | "System.RuntimeFieldHandle",
                        _,
                    ) => Ty::I64,
                    (.., Some(element)) => self.array(self.repr(element), 1),
                    (Category::Enum(primitive), ..) => self.repr(Ty::of(primitive)),
                    (Category::Delegate, ..) | (_, "System.Delegate" | "System.MulticastDelegate", _) => Ty::DELEGATE,
                    (Category::Interface, ..) | (_, "System.ValueType" | "System.Enum" | "System.Array", _) => {
                        self.object_pointer()
                    }
                    _ if self.is_parallel_query(ty) => self.object_pointer(),
                    (Category::Class, ..) => self.pointer(self.image(ty)),
                    (Category::Struct, ..) => ty,
                }
            }
            _ => ty,
        })
    }
}
