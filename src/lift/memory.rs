//! Loads and stores: through pointers, of fields, and of array elements.

use super::Lifter;
use super::coerce::{coerce, view};
use crate::diag::Result;
use crate::intrinsics::{self, constant_data, is_ignored};
use crate::ir::{Access, NamedFields, Op, Value};
use crate::metadata::{Il, Instruction, Primitive, Token};
use crate::refuse;
use crate::types::{FieldRef, Storage, Ty};

impl Lifter<'_, '_> {
    pub(super) fn access(&mut self, instruction: &Instruction) -> Result<Value> {
        let access = match (instruction.volatile, instruction.unaligned) {
            (true, _) => Access::Volatile,
            (_, true) => Access::Unaligned,
            _ => Access::Plain,
        };
        let is_store = matches!(
            instruction.il,
            Il::StoreIndirect(_)
                | Il::StoreObject(_)
                | Il::StoreField(_)
                | Il::StoreStatic(_)
                | Il::StoreElement(_)
                | Il::StoreElementOf(_)
        );
        let stored = if is_store { Some(self.pop()?) } else { None };
        let mut array = None;
        // The place, and the declared type of what is in it.
        let (address, declared) = match instruction.il {
            Il::LoadIndirect(kind) | Il::StoreIndirect(kind) => {
                self.pop_pointer().map(|pointer| (pointer, self.type_at(pointer, kind, is_store)))?
            }
            Il::LoadObject(token) | Il::StoreObject(token) => (self.pop_pointer()?, self.resolve_sized(token)?),
            Il::LoadElement(kind) | Il::StoreElement(kind) => {
                let (owner, element) = self.pop_element()?;
                array = Some(owner);
                (element, self.type_at(element, kind, is_store))
            }
            Il::LoadElementOf(token) | Il::StoreElementOf(token) => {
                let (owner, element) = self.pop_element()?;
                array = Some(owner);
                (element, self.resolve_sized(token)?)
            }
            Il::LoadField(token) | Il::StoreField(token) | Il::LoadStatic(token) | Il::StoreStatic(token) => {
                let field = self.resolve_field(token)?;
                let declared = self.types.field_type(field)?;
                self.note_use(field, is_store);
                let base = if matches!(instruction.il, Il::LoadField(_) | Il::StoreField(_)) {
                    Some(self.pop()?)
                } else {
                    None
                };
                if self.is_cache(field, declared) || self.is_iterators_thread(field) {
                    return Ok(self.b.zero(if is_store { Ty::VOID } else { self.types.repr(declared) }));
                }
                // .NET shares one enumerator among empty collections, and writes to it. A zeroed one is as empty.
                if base.is_none() && !is_store && self.types.is(field.owner, "System.SZGenericArrayEnumerator`1") {
                    return self.types.layout(self.types.image(declared)).map(|_| self.b.new_object(declared));
                }
                if let Some(value) = base.filter(|_| !is_store).and_then(|base| self.field_of_value(base, field)) {
                    return Ok(value);
                }
                (self.field_address(base, field)?, declared)
            }
            _ => return self.other_access(instruction),
        };
        let ty = self.types.repr(declared);
        let access = if self.types.is_scalar(ty) || access != Access::Volatile { access } else { Access::Plain };
        let address = self.b.cast_pointer(address, ty);
        let Some(value) = stored else {
            let value = self.b.ins(Op::Load(access), &[address], ty);
            return Ok(array.map_or(value, |array| self.b.as_element_of(value, array)));
        };
        let value = coerce(self.b, value, declared);
        if let Some(array) = array {
            self.b.check_array_store(array, value, "ArrayTypeMismatchException")?;
        }
        Ok(self.b.ins(Op::Store(access), &[address, value], Ty::VOID))
    }

    fn other_access(&mut self, instruction: &Instruction) -> Result<Value> {
        Ok(match instruction.il {
            Il::FieldAddress(token) => {
                let (base, field) = (self.pop()?, self.resolve_field(token)?);
                self.note_use(field, false);
                self.field_address(Some(base), field)?
            }
            Il::StaticAddress(token) => self.field_address(None, self.resolve_field(token)?)?,
            Il::ElementAddress(token) => {
                let ((array, element), declared) = (self.pop_element()?, self.resolve_sized(token)?);
                if !instruction.readonly {
                    self.b.check_exact_array(array)?;
                }
                self.b.cast_pointer(element, self.types.repr(declared))
            }
            Il::InitObject(token) | Il::CopyObject(token) => {
                let ty = self.types.repr(self.resolve_sized(token)?);
                let value = match instruction.il {
                    Il::InitObject(_) => self.b.zero(ty),
                    _ => self.pop_pointer().map(|from| self.b.cast_pointer(from, ty)).map(|from| self.b.load(from))?,
                };
                let to = self.pop_pointer().map(|to| self.b.cast_pointer(to, ty))?;
                self.b.store(to, value)
            }
            Il::CopyBlock => {
                let (count, from, to) = (self.pop_size()?, self.pop_pointer()?, self.pop_pointer()?);
                intrinsics::move_bytes(self.b, to, from, count)
            }
            Il::InitBlock => {
                let (count, byte, to) = (self.pop_size()?, self.pop_integer()?, self.pop_pointer()?);
                intrinsics::fill_bytes(self.b, to, byte, count)
            }
            // Each evaluation gives new memory; escape analysis moves it to the stack where it can.
            Il::LocalAllocate => {
                let bytes = self.pop_size().map(|bytes| self.b.convert(bytes, Ty::I64))?;
                self.b.ins(Op::Allocate, &[bytes], self.types.pointer(Ty::U8))
            }
            Il::NewArray(token) => {
                let length = self.pop_index()?;
                self.b.new_array(self.types.array(self.types.repr(self.resolve_sized(token)?), 1), &[length])?
            }
            _ => {
                let array = self.pop_array_of_rank(1)?;
                self.b.check_null(array)?;
                self.b.extract(array, 1)
            }
        })
    }

    pub(super) fn pop_pointer(&mut self) -> Result<Value> {
        let value = self.pop()?;
        Ok(if self.types.pointee(self.b.ty(value)).is_some() {
            value
        } else {
            coerce(self.b, value, self.types.pointer(Ty::U8))
        })
    }

    fn pop_size(&mut self) -> Result<Value> {
        self.pop_integer().map(|size| view(self.b, size, 64, false))
    }

    pub(super) fn pop_index(&mut self) -> Result<Value> {
        self.pop_integer().map(|index| view(self.b, index, 32, true))
    }

    pub(super) fn pop_array_of_rank(&mut self, rank: u32) -> Result<Value> {
        let array = self.pop()?;
        match self.types.as_array(self.b.ty(array)) {
            Some((element, found)) if found == rank => self.types.layout(element).map(|_| array),
            _ => refuse!(
                UnsupportedOperation,
                "this indexes a '{}', which is not known to be an array on the device",
                self.types.display(self.b.ty(array))
            ),
        }
    }

    /// An array, and the address of one of its elements.
    fn pop_element(&mut self) -> Result<(Value, Value)> {
        let (index, array) = (self.pop_index()?, self.pop_array_of_rank(1)?);
        Ok((array, self.b.element_address(array, &[index])?))
    }

    /// The type to access memory as, for an opcode that gives only a size: the pointer's own, if that means the same.
    fn type_at(&self, pointer: Value, kind: Option<Primitive>, is_store: bool) -> Ty {
        let own = self.b.pointee(pointer);
        let Some(stated) = kind.map(|kind| self.types.repr(Ty::of(kind))) else {
            let is_reference = self.types.class_of(own).is_some()
                || self.types.as_array(own).is_some()
                || own == Ty::DELEGATE
                || own == Ty::I64;
            return if is_reference { own } else { self.types.object };
        };
        if !self.types.is_scalar(own) {
            return stated;
        }
        let is_same_size = own.bits() == stated.bits() && own.is_float() == stated.is_float();
        let extends_alike = is_store || own.bits() >= 32 || own.is_signed() == stated.is_signed() || own == Ty::BOOL;
        if is_same_size && extends_alike { own } else { stated }
    }

    fn resolve_field(&self, token: Token) -> Result<FieldRef> {
        let field = self.types.resolve_field(self.method.def.assembly, token, self.generics)?;
        if self.types.field_type(field)? == Ty::VOID {
            refuse!(InvalidIl, "a field has no type");
        }
        if !self.types.is_library(field.owner) && is_ignored(self.types, field.def) {
            refuse!(
                NoBody,
                "the field '{}' is left out by [HybridizerIgnore], but this uses it",
                self.types.display_field(field)
            );
        }
        Ok(field)
    }

    fn note_use(&mut self, field: FieldRef, is_store: bool) {
        let (types, named) = (self.types, &mut self.b.func.named_fields);
        if types.field_type(field).is_ok_and(|declared| NamedFields::tracks(types, field.owner, declared)) {
            if is_store { named.add_write(field) } else { named.add_read(field) }
        }
    }

    /// The C# and VB compilers keep delegates and constant arrays in fields, and make them again if those are null.
    fn is_cache(&self, field: FieldRef, declared: Ty) -> bool {
        let is_helper = self.types.def(field.owner).is_some_and(|def| {
            let info = self.types.info(def);
            info.full_name.ends_with("+<>O")
                || info.full_name.contains(">O__")
                || info.full_name == "<PrivateImplementationDetails>"
        });
        let is_lambda = || {
            self.types.is_generated(field.owner)
                && ["<>9__", "$I"].iter().any(|prefix| self.types.field_name(field).starts_with(prefix))
        };
        is_helper && self.types.is_reference(declared) || self.types.repr(declared) == Ty::DELEGATE && is_lambda()
    }

    /// Never the current thread, so that an enumerator is always a new object, which can be taken apart.
    fn is_iterators_thread(&self, field: FieldRef) -> bool {
        self.types.is_generated(field.owner)
            && ["<>l__initialThreadId", "$InitialThreadId"].contains(&&*self.types.field_name(field))
    }

    /// A field of a struct that is on the stack itself.
    fn field_of_value(&mut self, base: Value, field: FieldRef) -> Option<Value> {
        if self.b.ty(base) == field.owner && field.owner.primitive().is_some() {
            return Some(base);
        }
        let found = self.types.locate(field).ok()??;
        let is_plain = self.types.layout_or_opaque(found.owner).storage != Storage::Bytes
            && self.types.field(found).count.is_none();
        (found.owner == self.b.ty(base) && is_plain).then(|| self.b.extract(base, found.index))
    }

    fn field_address(&mut self, base: Option<Value>, field: FieldRef) -> Result<Value> {
        let (assembly, ty) = (self.types.assembly(field.def), self.types.repr(self.types.field_type(field)?));
        let Some(base) = base.filter(|_| !assembly.field(field.def.row()).is_static()) else {
            if !assembly.field(field.def.row()).is_static() {
                refuse!(InvalidIl, "'{}' is not static", self.types.display_field(field));
            }
            if assembly.field_data(field.def.row()).is_some() {
                return constant_data(self.b, field, Ty::U8, self.types.layout(ty)?.size.into());
            }
            return Ok(self.b.ins(Op::Static(field), &[], self.types.pointer(ty)));
        };
        let owner = self.types.repr(field.owner);
        let is_class = self.types.is_reference(field.owner);
        if is_class && self.types.class_of(owner) != Some(field.owner) {
            refuse!(HostOnly, "'{}' does not exist on the device", self.types.display_field(field));
        }
        let is_this = self.this.contains(&base);
        let base = match is_class {
            true => coerce(self.b, base, field.owner),
            false if self.b.ty(base) == owner && !self.types.is_scalar(owner) => self.b.spill(base),
            false => coerce(self.b, base, self.types.pointer(owner)),
        };
        if is_class && !is_this {
            self.b.check_null(base)?;
        }
        if let Some(found) = self.types.locate(field)?.filter(|_| is_class || owner == field.owner) {
            return Ok(self.b.field_address(base, found));
        }
        // The value inside a primitive or an enum, or one half of a vector.
        let offset = if self.types.field_name(field) == "_upper" { self.types.size(ty) } else { 0 };
        if offset + self.types.layout(ty)?.size > self.types.size(owner) {
            refuse!(HostOnly, "'{}' does not exist on the device", self.types.display_field(field));
        }
        let (start, halves) = (self.b.cast_pointer(base, ty), self.b.int((offset > 0).into()));
        Ok(self.b.index(start, halves))
    }
}
