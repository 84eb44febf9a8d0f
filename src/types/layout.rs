//! Sizes and field offsets, decided here for every other module.
//!
//! A struct without references is laid out as CoreCLR does it on 64-bit machines, so that arrays cross as they are and
//! `sizeof` agrees. A class is a header, then its base's fields, then its own in order.

use super::{Def, FieldRef, Flavor, Ty, TyKind, Types};
use crate::diag::Result;
use crate::metadata::{Primitive, Token};
use crate::{problem, refuse};
use std::rc::Rc;

const MAX_SIZE: u64 = 1 << 27;
const SEQUENTIAL: u32 = 0x08;
const EXPLICIT: u32 = 0x10;

/// A field of a struct or an image: its position in the owner's [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Field {
    pub owner: Ty,
    pub index: u32,
}

#[derive(Clone, Debug)]
pub struct FieldLayout {
    pub name: Rc<str>,
    pub def: Option<Def>,
    pub declared: Ty,
    pub ty: Ty,
    pub offset: u32,
    /// The number of elements, if the field is an inline array or a fixed buffer.
    pub count: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// The fields are the whole value, so it can be taken apart and put together.
    Fields,
    /// The fields have their own places, but there is more to the value: arrays, or bytes that no field names.
    #[default]
    Padded,
    /// The fields overlap or are misaligned, which a C++ struct cannot say.
    Bytes,
    /// A C++ type with this name.
    Native(Rc<str>),
}

#[derive(Debug, Default)]
pub struct Layout {
    pub size: u32,
    /// What the device needs.
    pub align: u32,
    /// What .NET rounds a field's offset to, which is more for vectors and `Int128`.
    pub placement: u32,
    pub storage: Storage,
    /// Of an image.
    pub base: Option<Ty>,
    /// In order of offset, without the base's.
    pub fields: Vec<FieldLayout>,
    /// Whether an address of any kind is inside.
    pub holds_pointers: bool,
    /// Whether something that the garbage collector tracks is inside.
    pub holds_references: bool,
}

impl Layout {
    /// Gives the offset of such a value after the `end` of those before it, as C++ places a field, and moves that on.
    pub fn place_after(&self, end: &mut u32) -> u32 {
        let offset = end.next_multiple_of(self.align);
        *end = offset + self.size;
        offset
    }
}

impl Types<'_> {
    /// The layout of a representation.
    pub fn layout(&self, ty: Ty) -> Result<Rc<Layout>> {
        let cycle = || Err(problem!(UnsupportedType, "'{}' contains itself", self.display(ty)));
        self.layouts.get_acyclic(ty, cycle, || self.compute_layout(ty).map(Rc::new))
    }

    /// For passes, which cannot fail: a type with no layout is opaque to them, and is reported if it survives.
    pub fn layout_or_opaque(&self, ty: Ty) -> Rc<Layout> {
        let opaque = |_| Rc::new(Layout { size: 1, align: 1, holds_pointers: true, ..Layout::default() });
        self.layout(ty).unwrap_or_else(opaque)
    }

    pub fn size(&self, ty: Ty) -> u32 {
        ty.primitive().map_or_else(|| self.layout_or_opaque(ty).size, |primitive| primitive.size().max(1))
    }

    pub fn holds_pointers(&self, ty: Ty) -> bool {
        ty.primitive().is_none() && self.layout_or_opaque(ty).holds_pointers
    }

    /// `RuntimeHelpers.IsReferenceOrContainsReferences` of a declared type.
    pub fn holds_references(&self, declared: Ty) -> Result<bool> {
        Ok(self.is_reference(declared)
            || matches!(self.kind(declared), TyKind::ByRef(_))
            || self.layout(self.repr(declared))?.holds_references)
    }

    pub fn field(&self, field: Field) -> FieldLayout {
        self.layout_or_opaque(field.owner).fields[field.index as usize].clone()
    }

    /// The type id at the start of every image.
    pub fn header(&self) -> Field {
        Field { owner: self.image(self.object), index: 0 }
    }

    /// The position of the field in which an array says that its elements are of a narrower type than it is held as.
    pub fn narrower_type_field(&self, array: Ty) -> Option<u32> {
        let (element, rank) = self.as_array(array).filter(|_| self.tracks_covariance)?;
        (self.class_of(element).is_some() || self.narrower_type_field(element).is_some()).then_some(rank + 1)
    }

    /// What holds the instance fields of a declared type.
    pub fn storage_of(&self, declared: Ty) -> Ty {
        if self.is_reference(declared) { self.image(declared) } else { declared }
    }

    /// `None` for a field that the layout replaces: see [`Types::lanes`].
    pub fn locate(&self, field: FieldRef) -> Result<Option<Field>> {
        let owner = self.storage_of(field.owner);
        let index = self.layout(owner)?.fields.iter().position(|found| found.def == Some(field.def));
        Ok(index.map(|index| Field { owner, index: index as u32 }))
    }

    /// The element type and the bytes of a `Vector128<T>` or one of its kin. We give them one field per lane.
    pub fn lanes(&self, ty: Ty) -> Option<(Ty, u32)> {
        let TyKind::Named(def, _) = self.kind(ty) else { return None };
        let info = self.info(def);
        let bytes = match info.full_name.as_str() {
            "System.Numerics.Vector`1" => self.vector_bytes?,
            name => name.strip_prefix("System.Runtime.Intrinsics.Vector")?.strip_suffix("`1")?.parse::<u32>().ok()? / 8,
        };
        let element = *self.arguments(ty).first()?;
        let is_number = element.is_float() || element.is_integer() && element != Ty::of(Primitive::Char);
        (info.is_library && is_number).then_some((element, bytes))
    }

    fn compute_layout(&self, ty: Ty) -> Result<Layout> {
        let member = |name: String, declared| FieldLayout {
            name: name.into(),
            def: None,
            declared,
            ty: self.repr(declared),
            offset: 0,
            count: None,
        };
        let scalar =
            |size, holds_pointers| Layout { size, align: size, placement: size, holds_pointers, ..Layout::default() };
        match self.kind(ty) {
            TyKind::Primitive(primitive) => Ok(scalar(primitive.size().max(1), false)),
            TyKind::Pointer(_) => Ok(scalar(8, true)),
            TyKind::Array(element, rank) => {
                let name = |dimension| if rank == 1 { "length".into() } else { format!("length[{dimension}]") };
                let lengths = (0..rank).map(|dimension| member(name(dimension), Ty::I32));
                let narrower = self.narrower_type_field(ty).map(|_| member("narrower_type".into(), Ty::I64));
                let data = member("data".into(), self.pointer(element));
                self.in_order(ty, [data].into_iter().chain(lengths).chain(narrower).collect(), 0, 0)
            }
            TyKind::Delegate => {
                self.in_order(ty, vec![member("target".into(), self.object), member("method".into(), Ty::I64)], 0, 0)
            }
            TyKind::Image(class) if class == self.object => {
                self.in_order(ty, vec![member("type".into(), Ty::I64)], 0, 0)
            }
            TyKind::Image(class) => {
                let (base, fields) = match self.class_of(self.repr(class)) {
                    Some(_) if self.is(class, "System.Exception") => {
                        (self.object, self.exception_layout(class, self.instance_fields(class)?))
                    }
                    Some(_) => {
                        (self.lineage(class)?.get(1).copied().unwrap_or(self.object), self.instance_fields(class)?)
                    }
                    None => (self.object, vec![member("value".into(), class)]),
                };
                let inherited = self.layout(self.image(base))?;
                let own = self.in_order(ty, fields, inherited.size, 0)?;
                let align = own.align.max(inherited.align);
                Ok(Layout {
                    size: own.size.next_multiple_of(align),
                    align,
                    storage: Storage::Padded,
                    base: Some(self.image(base)),
                    holds_pointers: own.holds_pointers || inherited.holds_pointers,
                    ..own
                })
            }
            TyKind::Named(def, _) => match self.lanes(ty) {
                Some((element, bytes)) => {
                    let lanes = (0..bytes / self.size(element)).map(|lane| member(format!("e{lane}"), element));
                    // To .NET's layout, a `Vector<T>` is made of `ulong`s.
                    let placement = if self.is(ty, "System.Numerics.Vector`1") { 8 } else { bytes };
                    Ok(Layout { placement, ..self.in_order(ty, lanes.collect(), 0, 0)? })
                }
                None => self.struct_layout(ty, def),
            },
            _ => refuse!(InvalidIl, "a type parameter has no argument"),
        }
    }

    /// For a layout that must agree with the host's.
    pub fn require_real_fields(&self, ty: Ty) -> Result<()> {
        if self.def(ty).is_some_and(|def| self.assembly(def).is_outline) {
            refuse!(
                MissingReference,
                "only a reference assembly was found for '{}', which does not have its fields", self.display(ty);
                "install the runtime of its framework"
            );
        }
        Ok(())
    }

    fn instance_fields(&self, ty: Ty) -> Result<Vec<FieldLayout>> {
        let fields = self.fields(ty).filter(|field| !self.assembly(field.def).field(field.def.row()).is_static());
        let describe = |field: FieldRef| {
            let declared = self.field_type(field)?;
            if declared == Ty::VOID {
                refuse!(Damaged, "'{}' has no type", self.display_field(field));
            }
            Ok(FieldLayout {
                name: self.field_name(field).into(),
                def: Some(field.def),
                declared,
                ty: self.repr(declared),
                offset: 0,
                count: None,
            })
        };
        fields.map(describe).collect()
    }

    fn struct_layout(&self, ty: Ty, def: Def) -> Result<Layout> {
        let (assembly, info) = (self.assembly(def), self.info(def));
        if info.full_name == "System.TypedReference" {
            refuse!(UnsupportedType, "'TypedReference' has no meaning on the device"; "use a 'ref'");
        }
        if info.full_name == "System.Numerics.Vector`1" && self.vector_bytes.is_none() {
            refuse!(
                UnsupportedType,
                "'{}' depends on the host's processor, which Hybridizer's runtime does not check", self.display(ty);
                "state its width with --vector-bits"
            );
        }
        self.require_real_fields(ty)?;
        let flags = assembly.type_def(def.row()).flags;
        let (pack, least_size) = assembly.class_layout(def.row());
        if pack != 0 && !pack.is_power_of_two() || u64::from(least_size) > MAX_SIZE {
            refuse!(UnsupportedType, "'{}' has an impossible Pack or Size", self.display(ty));
        }
        let mut fields = self.instance_fields(ty)?;
        if let Some((names, lane)) = self.device_fields(ty) {
            let field = |name: &&str| FieldLayout {
                name: (*name).into(),
                def: fields.iter().find(|field| *field.name == **name).and_then(|field| field.def),
                declared: lane,
                ty: lane,
                offset: 0,
                count: None,
            };
            let layout = self.in_order(ty, names.iter().map(field).collect(), 0, 0)?;
            return Ok(Layout { align: layout.align.max(self.counterpart_alignment(ty)), ..layout });
        }
        let mut inline_length = None;
        if let [only] = &mut fields[..] {
            let fixed = assembly.attribute(def.token, "UnsafeValueType").map(|_| least_size / self.size(only.ty));
            inline_length = assembly.attribute(def.token, "InlineArray").and_then(|found| found.number("Length", 0));
            only.count = if inline_length.is_some() { Some(1) } else { fixed.map(|count| count.max(1)) };
        }
        let is_auto = flags & (SEQUENTIAL | EXPLICIT) == 0;
        let mut layout = if flags & EXPLICIT != 0 {
            for field in &mut fields {
                let Some(def) = field.def else { continue };
                let Some(offset) = assembly.field_offset(def.row()) else {
                    refuse!(Damaged, "'{}' has an explicit layout, but a field with no offset", self.display(ty));
                };
                field.offset = offset;
            }
            fields.sort_by_key(|field| field.offset);
            self.measure(ty, fields, 0, pack)?
        } else if is_auto {
            // Scalars from the largest down, then structs.
            fields.sort_by_key(|field| if self.is_scalar(field.ty) { 8 - self.size(field.ty) } else { 8 });
            let layout = self.in_order(ty, fields, 0, 0)?;
            // Past a word, a scalar field of any size asks for a word's alignment.
            let placement = match layout.size {
                ..=8 => layout.size.next_power_of_two(),
                _ if layout.fields.iter().any(|field| self.is_scalar(field.ty)) => layout.placement.max(8),
                _ => layout.placement,
            };
            Layout { size: layout.size.next_multiple_of(placement), placement, ..layout }
        } else {
            let has_references = fields.iter().any(|field| self.holds_references(field.declared) == Ok(true));
            self.in_order(ty, fields, 0, if has_references { 0 } else { pack })?
        };
        // .NET lays an inline array out for one element, padding included, and multiplies that.
        if let Some(length) = inline_length.map(|length| (length as u32).max(1)) {
            if u64::from(layout.size) * u64::from(length) > MAX_SIZE {
                refuse!(Limit, "'{}' is larger than {MAX_SIZE} bytes; keep large data in arrays", self.display(ty));
            }
            (layout.size, layout.fields[0].count) = (layout.size * length, Some(length));
            if is_auto && self.is_scalar(layout.fields[0].ty) {
                layout.placement = layout.size.next_power_of_two().min(8);
            }
        }
        let end = layout
            .fields
            .iter()
            .map(|field| field.offset + self.size(field.ty) * field.count.unwrap_or(1))
            .max()
            .unwrap_or(1);
        if !is_auto && least_size != 0 && !layout.holds_references {
            layout.size = least_size.max(end);
        }
        let unnamed_bytes =
            flags & EXPLICIT != 0 && layout.fields.iter().map(|field| self.size(field.ty)).sum::<u32>() < layout.size;
        if layout.storage == Storage::Fields && (unnamed_bytes || least_size > end) {
            layout.storage = Storage::Padded;
        }
        if !layout.size.is_multiple_of(layout.align) {
            (layout.storage, layout.align) = (Storage::Bytes, 1);
        }
        if info.is_library && matches!(info.full_name.as_str(), "System.Int128" | "System.UInt128") {
            layout.placement = 16;
        }
        layout.align = layout.align.max(self.counterpart_alignment(ty));
        if let Some(name) = self.native_type(ty, def) {
            layout.align = layout
                .align
                .max(vector_alignment(&name, layout.size).filter(|_| self.flavor == Flavor::Cuda).unwrap_or(1));
            layout.placement = layout.align;
            layout.storage = Storage::Native(name.into());
            for field in &mut layout.fields {
                let renamed = field.def.and_then(|def| self.flavored_attribute(def, "IntrinsicRename"));
                if let Some(name) = renamed.as_ref().and_then(|attribute| attribute.text("Name", 0)) {
                    field.name = name.into();
                }
            }
        }
        Ok(layout)
    }

    /// The CPU flavor uses the C# definition of a type that only CUDA has.
    fn native_type(&self, ty: Ty, def: Def) -> Option<String> {
        debug_assert_eq!(def.token.table(), Token::TYPE_DEF);
        let name = self.flavored_attribute(def, "IntrinsicType")?.text("Name", 0)?.to_owned();
        let from_header = !self.info(def).is_library && !self.includes(def).is_empty();
        if self.lacks_native_type(ty, &name, from_header) {
            return None;
        }
        (self.flavor == Flavor::Cuda || from_header || (self.knows_native)(&name)).then_some(name)
    }

    fn in_order(&self, ty: Ty, mut fields: Vec<FieldLayout>, start: u32, pack: u32) -> Result<Layout> {
        let mut end = u64::from(start);
        for field in &mut fields {
            let layout = self.layout(field.ty)?;
            let offset = end.next_multiple_of(packed(layout.placement, pack).into());
            field.offset = offset.min(MAX_SIZE) as u32;
            end = offset.min(MAX_SIZE) + u64::from(layout.size) * u64::from(field.count.unwrap_or(1));
        }
        self.measure(ty, fields, start, pack)
    }

    /// Completes a layout whose fields have their offsets, in order.
    fn measure(&self, ty: Ty, fields: Vec<FieldLayout>, start: u32, pack: u32) -> Result<Layout> {
        let mut whole = Layout { size: start, align: 1, placement: 1, storage: Storage::Fields, ..Layout::default() };
        let mut irregular = false;
        for field in &fields {
            let part = self.layout(field.ty)?;
            let end = u64::from(field.offset) + u64::from(part.size) * u64::from(field.count.unwrap_or(1));
            if end > MAX_SIZE {
                refuse!(Limit, "'{}' is larger than {MAX_SIZE} bytes; keep large data in arrays", self.display(ty));
            }
            irregular |= field.offset < whole.size
                || !field.offset.is_multiple_of(part.align)
                || packed(part.align, pack) < part.align;
            whole.size = whole.size.max(end as u32);
            whole.align = whole.align.max(packed(part.align, pack));
            whole.placement = whole.placement.max(packed(part.placement, pack));
            whole.holds_pointers |= part.holds_pointers;
            whole.holds_references |= self.holds_references(field.declared)?;
            if field.count.is_some() {
                whole.storage = Storage::Padded;
            }
        }
        if irregular {
            if whole.holds_references {
                refuse!(
                    UnsupportedType,
                    "'{}' overlaps fields beside references; remove its explicit layout",
                    self.display(ty)
                );
            }
            whole.storage = Storage::Bytes;
        }
        Ok(Layout { size: whole.size.max(1).next_multiple_of(whole.placement), fields, ..whole })
    }
}

fn packed(align: u32, pack: u32) -> u32 {
    if pack == 0 { align } else { align.min(pack) }
}

/// CUDA aligns its vectors of two and of four elements to their size, up to 16 bytes.
fn vector_alignment(name: &str, size: u32) -> Option<u32> {
    const ELEMENTS: [&str; 7] = ["char", "short", "int", "long", "longlong", "float", "double"];
    let element = name.trim_end_matches("_16a").strip_suffix(['2', '4']).map(|element| element.trim_start_matches('u'));
    let is_vector = element.is_some_and(|element| ELEMENTS.contains(&element))
        || matches!(name, "cuComplex" | "cuFloatComplex" | "cuDoubleComplex");
    (is_vector && size.is_power_of_two()).then(|| size.min(16))
}
