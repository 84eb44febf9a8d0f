//! One assembly's tables, row by row.

use super::Token;
use super::attribute::Attribute;
use super::il::Body;
use super::image::Image;
use super::pdb::Pdb;
use super::reader::Reader;
use super::signature::{MethodSig, Sig};
use crate::diag::{Problem, Result};
use crate::refuse;
use dotnetdll::binary::metadata::{index, table::Tables};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub struct Assembly {
    pub path: PathBuf,
    /// Part of .NET itself, as opposed to the user's program and its packages.
    pub is_framework: bool,
    /// A reference assembly, from a targeting pack. Its methods' bodies and its private fields are not the real ones.
    pub is_outline: bool,
    pub pdb: Option<Pdb>,
    /// Why the PDB that was found cannot be used.
    pub pdb_problem: Option<Problem>,
    image: Image,
    tables: Tables,
    top_level: OnceCell<FxHashMap<FullName, TopLevel>>,
}

/// A namespace and a name.
type FullName = (Box<str>, Box<str>);

#[derive(Clone, Copy)]
enum TopLevel {
    Defined(u32),
    Forwarded(usize),
}

/// Where the name in a type reference is to be looked up.
pub enum TypeScope<'a> {
    Here,
    Assembly(&'a str),
    Enclosing(Token),
}

pub struct TypeRow<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub flags: u32,
    pub base: Option<Token>,
    pub fields: Range<u32>,
    pub methods: Range<u32>,
}

pub struct MethodRow<'a> {
    pub name: &'a str,
    pub flags: u16,
    pub impl_flags: u16,
    pub has_body: bool,
    pub signature: &'a [u8],
}

pub struct FieldRow<'a> {
    pub name: &'a str,
    pub flags: u16,
    pub signature: &'a [u8],
}

pub struct ParamRow<'a> {
    pub name: &'a str,
    pub is_in: bool,
    pub is_out: bool,
    pub is_optional: bool,
}

pub struct MemberRefRow<'a> {
    pub parent: Token,
    pub name: &'a str,
    pub signature: &'a [u8],
}

impl TypeRow<'_> {
    pub fn is_interface(&self) -> bool {
        self.flags & 0x20 != 0
    }

    pub fn is_abstract(&self) -> bool {
        self.flags & 0x80 != 0
    }

    pub fn is_sealed(&self) -> bool {
        self.flags & 0x100 != 0
    }
}

impl MethodRow<'_> {
    pub fn is_public(&self) -> bool {
        self.flags & 7 == 6
    }

    pub fn is_static(&self) -> bool {
        self.flags & 0x10 != 0
    }

    pub fn is_final(&self) -> bool {
        self.flags & 0x20 != 0
    }

    pub fn is_virtual(&self) -> bool {
        self.flags & 0x40 != 0
    }

    pub fn is_new_slot(&self) -> bool {
        self.flags & 0x100 != 0
    }

    pub fn is_abstract(&self) -> bool {
        self.flags & 0x400 != 0
    }

    pub fn is_special(&self) -> bool {
        self.flags & 0x800 != 0
    }

    pub fn is_synchronized(&self) -> bool {
        self.impl_flags & 0x20 != 0
    }

    pub fn prefers_inlining(&self) -> bool {
        self.impl_flags & 0x100 != 0
    }
}

impl FieldRow<'_> {
    pub fn is_private(&self) -> bool {
        self.flags & 7 <= 1
    }

    pub fn is_internal(&self) -> bool {
        self.flags & 7 <= 3
    }

    pub fn is_static(&self) -> bool {
        self.flags & 0x10 != 0
    }

    pub fn is_readonly(&self) -> bool {
        self.flags & 0x20 != 0
    }
}

fn type_token(index: index::TypeDefOrRef) -> Option<Token> {
    match index {
        index::TypeDefOrRef::TypeDef(row) => Some(token(Token::TYPE_DEF, row)),
        index::TypeDefOrRef::TypeRef(row) => Some(token(Token::TYPE_REF, row)),
        index::TypeDefOrRef::TypeSpec(row) => Some(token(Token::TYPE_SPEC, row)),
        index::TypeDefOrRef::Null => None,
    }
}

fn method_token(index: index::MethodDefOrRef) -> Token {
    match index {
        index::MethodDefOrRef::MethodDef(row) => token(Token::METHOD_DEF, row),
        index::MethodDefOrRef::MemberRef(row) => token(Token::MEMBER_REF, row),
        index::MethodDefOrRef::Null => Token(0),
    }
}

fn token(table: u8, row: usize) -> Token {
    Token::new(table, row as u32)
}

/// The rows of a sorted table that have a key.
fn rows_with<T, K: Ord>(table: &[T], key: K, key_of: impl Fn(&T) -> K) -> &[T] {
    let rest = &table[table.partition_point(|row| key_of(row) < key)..];
    &rest[..rest.iter().take_while(|row| key_of(row) == key).count()]
}

/// Sorts the tables that [`rows_with`] is used on. Nothing that we read refers to their rows by number.
fn sort_for_search(tables: &mut Tables) {
    tables.class_layout.sort_by_key(|row| row.parent.0);
    tables.custom_attribute.sort_by_key(|row| row.parent);
    tables.field_layout.sort_by_key(|row| row.field.0);
    tables.field_marshal.sort_by_key(|row| row.parent);
    tables.field_rva.sort_by_key(|row| row.field.0);
    tables.generic_param.sort_by_key(|row| (generic_owner(row.owner), row.number));
    tables.interface_impl.sort_by_key(|row| row.class.0);
    tables.method_impl.sort_by_key(|row| row.class.0);
    tables.nested_class.sort_by_key(|row| row.nested_class.0);
}

/// The coded index by which generic parameters are sorted.
fn generic_owner(owner: index::TypeOrMethodDef) -> usize {
    match owner {
        index::TypeOrMethodDef::TypeDef(row) => 2 * row,
        index::TypeOrMethodDef::MethodDef(row) => 2 * row + 1,
        index::TypeOrMethodDef::Null => 0,
    }
}

/// The run of `total` child rows that `row` owns.
fn run<T>(table: &[T], row: u32, total: usize, first: impl Fn(&T) -> usize) -> Range<u32> {
    let start = |row: u32| table.get(row as usize - 1).map_or(usize::MAX, &first).clamp(1, total + 1) as u32;
    start(row)..start(row + 1)
}

impl Assembly {
    pub fn parse(bytes: Vec<u8>, path: &Path, is_framework: bool) -> Result<Assembly> {
        let (image, mut tables) = Image::parse(bytes)?;
        if image.streams.is_unoptimized {
            sort_for_search(&mut tables);
        }
        if tables.assembly.is_empty() || tables.module.is_empty() || tables.type_def.is_empty() {
            refuse!(NotAnAssembly, "this is a module with no assembly manifest; pass the assembly's main .dll");
        }
        let (pdb, pdb_problem) = match if is_framework { Ok(None) } else { Pdb::find(&image, path) } {
            Ok(pdb) => (pdb, None),
            Err(problem) => (None, Some(problem)),
        };
        Ok(Assembly {
            path: path.to_owned(),
            is_framework,
            is_outline: false,
            pdb,
            pdb_problem,
            image,
            tables,
            top_level: OnceCell::new(),
        })
    }

    /// Takes the first of these PDBs that belongs to this build, if it has none.
    pub(super) fn adopt_pdb(&mut self, paths: &[PathBuf]) {
        if self.pdb.is_none() {
            self.pdb = paths.iter().filter(|path| path.is_file()).find_map(|path| Pdb::find(&self.image, path).ok()?);
            self.pdb_problem.take_if(|_| self.pdb.is_some());
        }
    }

    fn string(&self, index: index::String) -> &str {
        Reader::at(&self.image.bytes[self.image.streams.strings.clone()], index.0).c_string()
    }

    fn blob(&self, index: index::Blob) -> &[u8] {
        Reader::at(&self.image.bytes[self.image.streams.blobs.clone()], index.0).blob().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.string(self.tables.assembly[0].name)
    }

    pub fn major_version(&self) -> u16 {
        self.tables.assembly[0].major_version
    }

    /// `Assembly.FullName`.
    pub fn full_name(&self) -> String {
        let row = &self.tables.assembly[0];
        let version =
            [row.major_version, row.minor_version, row.build_number, row.revision_number].map(|n| n.to_string());
        let culture = Some(self.string(row.culture)).filter(|name| !name.is_empty()).unwrap_or("neutral");
        let token = match self.blob(row.public_key) {
            [] => "null".into(),
            key => sha1_smol::Sha1::from(key)
                .digest()
                .bytes()
                .iter()
                .rev()
                .take(8)
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>(),
        };
        format!("{}, Version={}, Culture={culture}, PublicKeyToken={token}", self.name(), version.join("."))
    }

    /// The module's id, which changes with its content, as .NET prints it.
    pub fn mvid(&self) -> String {
        let guids = &self.image.bytes[self.image.streams.guids.clone()];
        let Some(guid) = guids.chunks_exact(16).nth(self.tables.module[0].mvid.0.wrapping_sub(1)) else {
            return String::new();
        };
        let hex = |order: &[usize]| order.iter().map(|&at| format!("{:02x}", guid[at])).collect::<String>();
        [&[3, 2, 1, 0][..], &[5, 4], &[7, 6], &[8, 9], &[10, 11, 12, 13, 14, 15]].map(hex).join("-")
    }

    /// The name and the major version of each assembly that this one refers to.
    pub fn references(&self) -> impl Iterator<Item = (&str, u16)> {
        self.tables.assembly_ref.iter().map(|row| (self.string(row.name), row.major_version))
    }

    /// The library and the symbol of each `DllImport`.
    pub fn native_imports(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tables.impl_map.iter().filter_map(|row| {
            let library = self.tables.module_ref.get(row.import_scope.0.wrapping_sub(1))?;
            Some((self.string(library.name), self.string(row.import_name)))
        })
    }

    pub fn rows(&self, table: u8) -> Range<u32> {
        let tables = &self.tables;
        let count = match table {
            Token::TYPE_REF => tables.type_ref.len(),
            Token::TYPE_DEF => tables.type_def.len(),
            Token::FIELD => tables.field.len(),
            Token::METHOD_DEF => tables.method_def.len(),
            Token::MEMBER_REF => tables.member_ref.len(),
            Token::SIGNATURE => tables.stand_alone_sig.len(),
            Token::TYPE_SPEC => tables.type_spec.len(),
            Token::METHOD_SPEC => tables.method_spec.len(),
            _ => 0,
        };
        1..count as u32 + 1
    }

    /// The token's row, if it exists.
    pub fn check(&self, token: Token) -> Result<u32> {
        if !self.rows(token.table()).contains(&token.row()) {
            refuse!(Damaged, "'{}' has no entry for the token {:#010x}; rebuild it", self.name(), token.0);
        }
        Ok(token.row())
    }

    pub fn type_def(&self, row: u32) -> TypeRow<'_> {
        let table = &self.tables.type_def;
        let def = &table[row as usize - 1];
        TypeRow {
            namespace: self.string(def.type_namespace),
            name: self.string(def.type_name),
            flags: def.flags,
            base: type_token(def.extends).filter(|token| token.row() != 0),
            fields: run(table, row, self.tables.field.len(), |def| def.field_list.0),
            methods: run(table, row, self.tables.method_def.len(), |def| def.method_list.0),
        }
    }

    pub fn type_ref(&self, row: u32) -> (TypeScope<'_>, &str, &str) {
        let reference = &self.tables.type_ref[row as usize - 1];
        let scope = match reference.resolution_scope {
            index::ResolutionScope::AssemblyRef(row) => TypeScope::Assembly(self.reference_name(row)),
            index::ResolutionScope::TypeRef(row) => TypeScope::Enclosing(token(Token::TYPE_REF, row)),
            _ => TypeScope::Here,
        };
        (scope, self.string(reference.type_namespace), self.string(reference.type_name))
    }

    fn reference_name(&self, row: usize) -> &str {
        self.tables.assembly_ref.get(row.wrapping_sub(1)).map_or("", |row| self.string(row.name))
    }

    pub fn type_spec(&self, row: u32) -> Result<Sig> {
        Sig::parse(self.blob(self.tables.type_spec[row as usize - 1].signature))
    }

    /// The namespace and the name behind a definition or a reference; empty for any other token.
    pub fn type_name(&self, token: Token) -> (&str, &str) {
        match (token.table(), self.check(token)) {
            (Token::TYPE_DEF, Ok(row)) => (self.type_def(row).namespace, self.type_def(row).name),
            (Token::TYPE_REF, Ok(row)) => (self.type_ref(row).1, self.type_ref(row).2),
            _ => ("", ""),
        }
    }

    /// The row of a type that is not nested, or else the assembly that it has moved to.
    pub fn find_type(&self, namespace: &str, name: &str) -> Option<std::result::Result<u32, &str>> {
        let index = self.top_level.get_or_init(|| {
            let key = |namespace, name| (self.string(namespace).into(), self.string(name).into());
            let forwarded = self.tables.exported_type.iter().filter_map(|row| match row.implementation {
                index::Implementation::AssemblyRef(to) => {
                    Some((key(row.type_namespace, row.type_name), TopLevel::Forwarded(to)))
                }
                _ => None,
            });
            let defined = self.tables.type_def.iter().zip(1..).filter(|(def, _)| def.flags & 7 <= 1);
            let defined = defined.map(|(def, row)| (key(def.type_namespace, def.type_name), TopLevel::Defined(row)));
            forwarded.chain(defined).collect()
        });
        Some(match *index.get(&(namespace.into(), name.into()))? {
            TopLevel::Defined(row) => Ok(row),
            TopLevel::Forwarded(to) => Err(self.reference_name(to)),
        })
    }

    pub fn find_nested(&self, enclosing: u32, name: &str) -> Option<u32> {
        let nested = self.tables.nested_class.iter().filter(|row| row.enclosing_class.0 == enclosing as usize);
        let rows = nested.filter_map(|row| self.check(token(Token::TYPE_DEF, row.nested_class.0)).ok());
        rows.into_iter().find(|&row| self.type_def(row).name == name)
    }

    /// ECMA-335 puts an enclosing type before its nested ones; insisting on that rules out cycles.
    pub fn enclosing_type(&self, row: u32) -> Option<u32> {
        let nested = rows_with(&self.tables.nested_class, row as usize, |row| row.nested_class.0).first()?;
        Some(nested.enclosing_class.0 as u32).filter(|enclosing| (1..row).contains(enclosing))
    }

    pub fn interfaces(&self, row: u32) -> impl Iterator<Item = Token> {
        let rows = rows_with(&self.tables.interface_impl, row as usize, |row| row.class.0);
        rows.iter().filter_map(|row| type_token(row.interface))
    }

    /// A type's explicit overrides: the declaration, and the method that implements it.
    pub fn method_impls(&self, row: u32) -> impl Iterator<Item = (Token, Token)> {
        let rows = rows_with(&self.tables.method_impl, row as usize, |row| row.class.0);
        rows.iter().map(|row| (method_token(row.method_declaration), method_token(row.method_body)))
    }

    /// The flags of each generic parameter of a type.
    pub fn generic_parameters(&self, row: u32) -> Vec<u16> {
        let rows = rows_with(&self.tables.generic_param, 2 * row as usize, |row| generic_owner(row.owner));
        rows.iter().map(|row| row.flags).collect()
    }

    /// `Pack` and `Size`; 0 where they are not given.
    pub fn class_layout(&self, row: u32) -> (u32, u32) {
        let layout = rows_with(&self.tables.class_layout, row as usize, |row| row.parent.0).first();
        layout.map_or((0, 0), |layout| (layout.packing_size.into(), layout.class_size))
    }

    pub fn field(&self, row: u32) -> FieldRow<'_> {
        let field = &self.tables.field[row as usize - 1];
        FieldRow { name: self.string(field.name), flags: field.flags, signature: self.blob(field.signature) }
    }

    pub fn field_owner(&self, row: u32) -> u32 {
        self.tables.type_def.partition_point(|def| def.field_list.0 <= row as usize).max(1) as u32
    }

    pub fn field_offset(&self, row: u32) -> Option<u32> {
        Some(rows_with(&self.tables.field_layout, row as usize, |row| row.field.0).first()?.offset)
    }

    /// The native type that a field's `[MarshalAs]` names.
    pub fn field_marshal(&self, row: u32) -> Option<u8> {
        let parent = index::HasFieldMarshal::Field(row as usize);
        self.blob(rows_with(&self.tables.field_marshal, parent, |row| row.parent).first()?.native_type).first().copied()
    }

    /// The file's bytes from where a field's constant data starts.
    pub fn field_data(&self, row: u32) -> Option<&[u8]> {
        self.image.data_from(rows_with(&self.tables.field_rva, row as usize, |row| row.field.0).first()?.rva).ok()
    }

    /// A string among the embedded resources, such as the message of one of .NET's exceptions.
    pub fn resource_string(&self, name: &str) -> Option<String> {
        let mut files =
            self.tables.manifest_resource.iter().filter(|row| self.string(row.name).ends_with(".resources"));
        files.find_map(|row| {
            let data = &mut Reader::new(self.image.data_from(self.image.resources.checked_add(row.offset)?).ok()?);
            let file = data.u32().and_then(|length| data.take(length as usize));
            super::resources::find_string(file.ok()?, name).ok()?
        })
    }

    pub fn method(&self, row: u32) -> MethodRow<'_> {
        let method = &self.tables.method_def[row as usize - 1];
        let (flags, impl_flags, signature) = (method.flags, method.impl_flags, self.blob(method.signature));
        MethodRow {
            name: self.string(method.name),
            flags,
            impl_flags,
            has_body: method.rva != 0 && !self.is_outline,
            signature,
        }
    }

    pub fn method_owner(&self, row: u32) -> u32 {
        self.tables.type_def.partition_point(|def| def.method_list.0 <= row as usize).max(1) as u32
    }

    /// A method's parameter, counting from 0 without `this`.
    pub fn parameter(&self, method: u32, position: usize) -> Option<ParamRow<'_>> {
        let rows = run(&self.tables.method_def, method, self.tables.param.len(), |def| def.param_list.0);
        let mut rows = rows.map(|row| &self.tables.param[row as usize - 1]);
        let row = rows.find(|row| usize::from(row.sequence) == position + 1)?;
        let [is_in, is_out, is_optional] = [1, 2, 0x10].map(|flag| row.flags & flag != 0);
        Some(ParamRow { name: self.string(row.name), is_in, is_out, is_optional })
    }

    /// The property that a method is an accessor of.
    pub fn property_of(&self, method: u32) -> Option<Token> {
        match self.tables.method_semantics.iter().find(|row| row.method.0 == method as usize)?.association {
            index::HasSemantics::Property(row) => Some(token(Token::PROPERTY, row)),
            _ => None,
        }
    }

    pub fn body(&self, method: u32) -> Result<Body> {
        Body::parse(self.image.data_from(self.tables.method_def[method as usize - 1].rva)?)
    }

    pub fn member_ref(&self, row: u32) -> MemberRefRow<'_> {
        let member = &self.tables.member_ref[row as usize - 1];
        let parent = match member.class {
            index::MemberRefParent::TypeDef(row) => token(Token::TYPE_DEF, row),
            index::MemberRefParent::TypeRef(row) => token(Token::TYPE_REF, row),
            index::MemberRefParent::TypeSpec(row) => token(Token::TYPE_SPEC, row),
            index::MemberRefParent::MethodDef(row) => token(Token::METHOD_DEF, row),
            _ => Token(0),
        };
        MemberRefRow { parent, name: self.string(member.name), signature: self.blob(member.signature) }
    }

    pub fn method_spec(&self, row: u32) -> Result<(Token, Vec<Sig>)> {
        let spec = &self.tables.method_spec[row as usize - 1];
        Ok((method_token(spec.method), Sig::parse_list(self.blob(spec.instantiation))?))
    }

    fn stand_alone(&self, token: Token) -> Result<&[u8]> {
        let row = self.check(Token::new(Token::SIGNATURE, token.row()))?;
        Ok(self.blob(self.tables.stand_alone_sig[row as usize - 1].signature))
    }

    pub fn locals(&self, token: Token) -> Result<Vec<Sig>> {
        Sig::parse_list(self.stand_alone(token)?)
    }

    pub fn call_site(&self, token: Token) -> Result<MethodSig> {
        MethodSig::parse(self.stand_alone(token)?)
    }

    pub fn user_string(&self, token: Token) -> Result<Vec<u16>> {
        let heap = &self.image.bytes[self.image.streams.user_strings.clone()];
        let (units, _) = Reader::at(heap, token.row() as usize).blob()?.as_chunks();
        Ok(units.iter().map(|&unit| u16::from_le_bytes(unit)).collect())
    }

    /// The attributes of a class name, in any namespace, on a type, method, field, property or the assembly.
    /// Those that do not decode come without their arguments.
    pub fn attributes(&self, owner: Token, class: &str) -> impl Iterator<Item = Attribute> {
        self.attributes_where(owner, move |found| self.is_attribute(found, class))
    }

    pub fn is_attribute(&self, class: Token, wanted: &str) -> bool {
        let (namespace, name) = self.type_name(class);
        // F# has an `[<EntryPoint>]` of its own, for `main`.
        name.strip_suffix("Attribute").unwrap_or(name) == wanted && namespace != "Microsoft.FSharp.Core"
    }

    /// The attributes whose class, as a token, passes a test.
    pub fn attributes_where(&self, owner: Token, is_wanted: impl Fn(Token) -> bool) -> impl Iterator<Item = Attribute> {
        use index::HasCustomAttribute as Parent;
        let rows = &self.tables.custom_attribute;
        let row = owner.row() as usize;
        let parent = match owner.table() {
            Token::TYPE_DEF => Parent::TypeDef(row),
            Token::METHOD_DEF => Parent::MethodDef(row),
            Token::FIELD => Parent::Field(row),
            Token::PROPERTY => Parent::Property(row),
            Token::ASSEMBLY => Parent::Assembly(row),
            _ => Parent::Null,
        };
        rows_with(rows, parent, |row| row.parent).iter().filter_map(move |row| {
            let (class_token, signature) = match row.attr_type {
                index::CustomAttributeType::MethodDef(row) => {
                    let row = self.check(token(Token::METHOD_DEF, row)).ok()?;
                    (Token::new(Token::TYPE_DEF, self.method_owner(row)), self.method(row).signature)
                }
                index::CustomAttributeType::MemberRef(row) => {
                    let member = self.member_ref(self.check(token(Token::MEMBER_REF, row)).ok()?);
                    (member.parent, member.signature)
                }
                _ => return None,
            };
            let parse = || Attribute::parse(self, &MethodSig::parse(signature)?, self.blob(row.value));
            is_wanted(class_token).then(|| parse().unwrap_or_default())
        })
    }

    pub fn attribute(&self, owner: Token, class: &str) -> Option<Attribute> {
        self.attributes(owner, class).next()
    }

    pub fn own_attribute(&self, class: &str) -> Option<Attribute> {
        self.attribute(Token::new(Token::ASSEMBLY, 1), class)
    }

    /// Whether it has an `[AssemblyMetadata]` with this key.
    pub fn has_metadata(&self, key: &str) -> bool {
        self.attributes(Token::new(Token::ASSEMBLY, 1), "AssemblyMetadata")
            .any(|found| found.text("Key", 0) == Some(key))
    }

    /// Whether it was built without optimisation.
    pub fn is_debug_build(&self) -> bool {
        const DISABLE_OPTIMIZATIONS: u64 = 0x100;
        self.own_attribute("Debuggable").is_some_and(|attribute| match attribute.number("", 1) {
            Some(optimizer_disabled) => optimizer_disabled != 0,
            None => attribute.number("", 0).is_some_and(|modes| modes & DISABLE_OPTIMIZATIONS != 0),
        })
    }
}
