//! Structs as .NET itself lays them out: by P/Invoke in a parameter, and as they are in an array.

use super::Leaf;
use crate::diag::Result;
use crate::metadata::Primitive;
use crate::types::{Category, FieldRef, Storage, Ty, Types};

const SEQUENTIAL_LAYOUT: u32 = 0x08;
const EXPLICIT_LAYOUT: u32 = 0x10;
const BY_VALUE_ARRAY: u8 = 0x1E;
const UNICODE: u32 = 0x1_0000;
/// No calling convention passes a larger struct in registers, and x86-64's passes none over 16 bytes.
const MAX_REGISTER_BYTES: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Managed,
    Marshalled,
}

pub struct Placed {
    pub leaves: Vec<Leaf>,
    pub size: u32,
    align: u32,
    /// Whether its bytes are those that the kernel expects.
    pub is_ours: bool,
}

pub fn place(types: &Types, declared: Ty, form: Form) -> Result<Placed> {
    place_value(types, declared, form, None, false)
}

fn layout_flags(types: &Types, ty: Ty) -> u32 {
    types.def(ty).map_or(0, |def| types.assembly(def).type_def(def.row()).flags)
}

pub fn is_explicit(types: &Types, ty: Ty) -> bool {
    layout_flags(types, ty) & EXPLICIT_LAYOUT != 0
}

fn has_layout(types: &Types, ty: Ty) -> bool {
    layout_flags(types, ty) & (SEQUENTIAL_LAYOUT | EXPLICIT_LAYOUT) != 0
}

/// Whether `Marshal.OffsetOf` answers for a type with these fields. It does not look inside them.
pub fn has_offsets(types: &Types, ty: Ty, fields: &[(FieldRef, Ty)]) -> bool {
    let is_known = |&(field, declared): &(FieldRef, Ty)| match types.category(declared) {
        _ if types.as_array(declared).is_some() => {
            types.assembly(field.def).field_marshal(field.def.row()) == Some(BY_VALUE_ARRAY)
        }
        _ if declared == types.string || declared.primitive().is_some() || types.is(declared, "System.DateTime") => {
            true
        }
        None | Some(Category::Enum(_)) => true,
        Some(Category::Delegate) => types.arguments(declared).is_empty(),
        Some(_) => has_layout(types, declared),
    };
    has_layout(types, ty) && fields.iter().all(is_known)
}

/// `native` is the code of a `[MarshalAs]`.
fn place_value(types: &Types, declared: Ty, form: Form, native: Option<u8>, is_wide: bool) -> Result<Placed> {
    let ours = types.layout(types.repr(declared))?;
    if form == Form::Marshalled && types.is(declared, "System.DateTime") {
        return Err(limit!("passes a 'DateTime' as a rounded number of days"; "pass its Ticks"));
    }
    if types.category(declared) == Some(Category::Struct) {
        return place_struct(types, declared, form);
    }
    let bytes = match (declared.primitive().filter(|_| form == Form::Marshalled), native) {
        (Some(Primitive::Bool | Primitive::Char), Some(0x03 | 0x04)) => 1,
        (Some(Primitive::Bool | Primitive::Char), Some(0x05 | 0x06 | 0x25)) => 2,
        (Some(Primitive::Bool), _) => 4,
        (Some(Primitive::Char), _) if !is_wide => 1,
        _ if declared == types.string && native.is_none() && !is_wide => 8,
        _ if types.is_reference(declared) => {
            let name = types.display(declared);
            return Err(limit!("cannot pass a struct that holds a '{name}' by value"; "make the struct a class"));
        }
        _ => ours.size,
    };
    let is_ours = bytes == ours.size && declared != types.string;
    Ok(Placed { leaves: vec![Leaf { declared, ours: 0, theirs: 0, bytes }], size: bytes, align: bytes, is_ours })
}

fn place_struct(types: &Types, ty: Ty, form: Form) -> Result<Placed> {
    let (ours, def) = (types.layout(ty)?, types.def(ty).expect("a struct has a definition"));
    let assembly = types.assembly(def);
    let (flags, (pack, least_size)) = (assembly.type_def(def.row()).flags, assembly.class_layout(def.row()));
    if form == Form::Marshalled && !has_layout(types, ty) {
        let name = types.display(ty);
        return Err(limit!("cannot pass a '{name}' by value, because .NET chooses its layout"; "pass its fields"));
    }
    let mut members = Vec::new();
    for field in &ours.fields {
        let native = field.def.and_then(|def| assembly.field_marshal(def.row()));
        members.push(place_value(types, field.declared, form, native, flags & UNICODE != 0)?);
    }
    // CUDA aligns its vector types more strictly than .NET, and that is all that sets our layouts apart.
    let is_realigned = |(field, member): (&crate::types::FieldLayout, &Placed)| {
        !member.is_ours || member.align != types.layout_or_opaque(field.ty).placement
    };
    let is_recomputed =
        ours.fields.iter().zip(&members).any(is_realigned) || matches!(ours.storage, Storage::Native(_));
    let mut whole = Placed { leaves: Vec::new(), size: 0, align: 1, is_ours: true };
    for (field, member) in ours.fields.iter().zip(members) {
        let align = if pack == 0 { member.align } else { member.align.min(pack) };
        let is_given = !is_recomputed || flags & EXPLICIT_LAYOUT != 0;
        let (offset, count) =
            (if is_given { field.offset } else { whole.size.next_multiple_of(align) }, field.count.unwrap_or(1));
        // Leaves past the registers matter only if they must be converted one by one.
        let listed = if member.is_ours && member.leaves.len() == 1 { count.min(MAX_REGISTER_BYTES) } else { count };
        for index in 0..listed {
            let extra = if index + 1 == listed { (count - listed) * member.size } else { 0 };
            whole.leaves.extend(member.leaves.iter().map(|leaf| Leaf {
                ours: field.offset + index * types.size(field.ty) + leaf.ours,
                theirs: offset + index * member.size + leaf.theirs,
                bytes: leaf.bytes + extra,
                ..*leaf
            }));
        }
        whole.size = whole.size.max(offset + count * member.size);
        whole.align = whole.align.max(align);
        whole.is_ours &= member.is_ours && offset == field.offset;
    }
    (whole.size, whole.align) = match (is_recomputed, least_size) {
        (false, _) => (ours.size, ours.placement),
        (true, 0) => (whole.size.max(1).next_multiple_of(whole.align), whole.align),
        (true, _) => (whole.size.max(least_size), whole.align),
    };
    whole.is_ours &= whole.size == ours.size;
    Ok(whole)
}

impl Placed {
    /// The members of a C struct that is passed in the same registers.
    pub fn members(&self, types: &Types) -> String {
        let is_float = |leaf: &Leaf| types.underlying(leaf.declared).is_float();
        let (mut end, mut align) = (0u32, 1);
        let is_next = |leaf: &Leaf| {
            let start = end.next_multiple_of(leaf.bytes);
            (end, align) = (start + leaf.bytes, align.max(leaf.bytes));
            start == leaf.theirs
        };
        let fits = self.size <= MAX_REGISTER_BYTES;
        if fits && self.leaves.iter().all(is_next) && end.next_multiple_of(align) == self.size {
            let member = |leaf: &Leaf| format!(" {} at{};", scalar(leaf.bytes, is_float(leaf)), leaf.theirs);
            return self.leaves.iter().map(member).collect();
        }
        if self.size > 16 {
            return format!(" unsigned char bytes[{}];", self.size);
        }
        if self.leaves.iter().any(|leaf| leaf.theirs % leaf.bytes != 0) {
            // One misaligned field keeps a struct out of registers.
            let rest = if self.size > 3 { format!(" unsigned char rest[{}];", self.size - 3) } else { String::new() };
            return format!(" unsigned char first; up::packed_short second;{rest}");
        }
        // Fields overlap or leave gaps. A register holds floats only if no integer shares its 8 bytes, and .NET counts
        // the bytes after the last field as part of it.
        let last = self.leaves.iter().map(|leaf| leaf.theirs).max();
        let word = |start: u32| {
            let is_inside =
                |leaf: &&Leaf| leaf.theirs / 8 == start / 8 || Some(leaf.theirs) == last && leaf.theirs < start;
            let inside: Vec<_> = self.leaves.iter().filter(is_inside).collect();
            let bytes = (self.size - start).min(8);
            match !inside.is_empty() && inside.into_iter().all(is_float) && bytes.is_multiple_of(4) {
                true => format!(" float at{start}[{}];", bytes / 4),
                false => format!(" unsigned char at{start}[{bytes}];"),
            }
        };
        (0..self.size).step_by(8).map(word).collect()
    }
}

pub fn scalar(bytes: u32, is_float: bool) -> &'static str {
    match (bytes, is_float) {
        (4, true) => "float",
        (_, true) => "double",
        (1, _) => "unsigned char",
        (2, _) => "unsigned short",
        (4, _) => "int",
        _ => "long long",
    }
}
