//! Where upstream's runtime writes the fields of an object, and of the structs inside it.
//!
//! It makes a list of fields and padding, and writes them with a cursor that jumps to a multiple of 8 before a pointer or
//! an 8-byte number that is no enum, and after a struct. The padding does not account for the jumps, so neither does
//! [`Images::size`].

use super::{Leaf, Survey, interop};
use crate::diag::Result;
use crate::metadata::{Primitive, Sig};
use crate::types::{Category, Def, FieldRef, Flavor, RUNTIME, Ty, TyKind, Types, authors_name};
use indexmap::IndexMap;
use std::cell::RefCell;

const HEADER_BYTES: u32 = 8;
const DELEGATE_BYTES: u32 = 24;

enum Item {
    Padding(u32),
    Field(FieldRef, Ty),
}

#[derive(Default)]
struct Cursor {
    at: u32,
    is_in_struct: bool,
    /// Whether it has made a jump that the runtime's reader does not follow.
    is_lost: bool,
}

pub struct Images<'a> {
    types: &'a Types<'a>,
    survey: &'a Survey,
    hybrid_arrays: bool,
    /// Sorts names as ICU does; `None` sorts them by ordinal.
    collator: Option<RefCell<feruca::Collator>>,
}

#[derive(Default)]
pub struct Image {
    /// With our offsets counted from the start of each field.
    pub fields: IndexMap<FieldRef, Result<Vec<Leaf>>>,
    /// Of the last field whose place is known.
    pub end: u32,
    /// Whether the runtime's reader does not follow its own writer.
    pub is_misread: bool,
}

impl<'a> Images<'a> {
    /// For a host that sorts with ICU, and for one in invariant mode.
    pub fn both(types: &'a Types<'a>, survey: &'a Survey, hybrid_arrays: bool) -> [Images<'a>; 2] {
        let icu = feruca::Collator::new(feruca::Tailoring::default(), false, true);
        [Some(RefCell::new(icu)), None].map(|collator| Images { types, survey, hybrid_arrays, collator })
    }

    pub fn class(&self, class: Ty) -> Result<Image> {
        let (mut image, mut cursor, mut lost) =
            (Image::default(), Cursor { at: HEADER_BYTES, ..Cursor::default() }, None);
        let mut size = Some(HEADER_BYTES);
        for &owner in self.types.lineage(class)?.iter().rev() {
            self.types.require_real_fields(owner)?;
            for (field, _) in self.fields(owner)?.into_iter().filter(|&(field, _)| self.is_ignored(field)) {
                image.fields.insert(field, Err(self.ignored(field)));
            }
            for item in self.class_items(owner)? {
                size = size.zip(self.counted_size(&item).ok()).map(|(size, more)| size + more);
                let Item::Field(field, declared) = item else {
                    cursor.at += self.item_size(&item)?;
                    continue;
                };
                cursor.is_in_struct = self.is_struct(declared);
                let mut leaves = Vec::new();
                lost = lost.or_else(|| self.write(declared, 0, &mut cursor, &mut leaves).err());
                let ends = leaves.iter().map(|leaf| leaf.theirs + leaf.bytes).filter(|_| lost.is_none());
                image.end = ends.fold(image.end, u32::max);
                image.fields.insert(field, lost.clone().map_or_else(|| self.whole(declared, leaves), Err));
            }
        }
        let is_short = self.types.flavor == Flavor::Cuda && size.is_some_and(|size| cursor.at < size);
        image.is_misread = lost.is_none() && (cursor.is_lost || is_short);
        Ok(image)
    }

    /// The leaves of an element of an array that holds references, and the distance between elements.
    pub fn element(&self, declared: Ty) -> Result<(Vec<Leaf>, u32)> {
        if self.types.as_array(declared).is_some() {
            return Ok((vec![Leaf { declared, ours: 0, theirs: 0, bytes: 8 }], 8));
        }
        let (mut leaves, mut cursor) = (Vec::new(), Cursor::default());
        self.write(declared, 0, &mut cursor, &mut leaves)?;
        Ok((self.whole(declared, leaves)?, cursor.at))
    }

    /// What the runtime takes for the size of a field or of an array's element.
    pub fn size(&self, declared: Ty) -> Result<u32> {
        let types = self.types;
        if let Some(bytes) = self.raw_bytes(declared) {
            return Ok(bytes);
        }
        Ok(match (types.kind(types.underlying(declared)), types.category(declared)) {
            (TyKind::Primitive(Primitive::Bool), _) => 4,
            (TyKind::Primitive(Primitive::Char), _) => 1,
            (TyKind::Primitive(primitive), _) => primitive.size(),
            (TyKind::Array(_, rank), _) if self.hybrid_arrays => 8 + 8 * rank,
            (_, Some(Category::Delegate)) => DELEGATE_BYTES,
            (_, Some(Category::Struct)) => {
                self.struct_items(declared)?.iter().map(|item| self.counted_size(item)).sum::<Result<_>>()?
            }
            _ => 8,
        })
    }

    /// A type parameter's field counts for more than is written.
    fn counted_size(&self, item: &Item) -> Result<u32> {
        let is_rounded = matches!(*item, Item::Field(field, _) if self.is_type_parameter(field));
        Ok(self.item_size(item)?.next_multiple_of(if is_rounded { 8 } else { 1 }))
    }

    fn item_size(&self, item: &Item) -> Result<u32> {
        match *item {
            Item::Padding(bytes) => Ok(bytes),
            Item::Field(_, declared) => self.size(declared),
        }
    }

    fn write(&self, declared: Ty, ours: u32, cursor: &mut Cursor, leaves: &mut Vec<Leaf>) -> Result<()> {
        let types = self.types;
        if let Some(bytes) = self.raw_bytes(declared) {
            leaves.push(Leaf { declared: Ty::I64, ours, theirs: cursor.at, bytes });
            cursor.at += bytes;
        } else if !self.is_struct(declared) {
            let bytes = self.size(declared)?;
            let theirs =
                cursor.at.next_multiple_of(if bytes >= 8 && types.underlying(declared) == declared { 8 } else { 1 });
            let is_strict = match declared.primitive() {
                Some(Primitive::NInt) => true,
                Some(_) => !cursor.is_in_struct,
                None => !cursor.is_in_struct && types.category(declared) == Some(Category::Delegate),
            };
            cursor.is_lost |= theirs != cursor.at && is_strict;
            leaves.push(Leaf { declared, ours, theirs, bytes });
            cursor.at = theirs + bytes;
        } else if !self.is_left_out(declared)? {
            self.check_ordinary(declared)?;
            for item in self.struct_items(declared)? {
                match item {
                    Item::Padding(bytes) => cursor.at += bytes,
                    Item::Field(field, ty) => {
                        let place = types.locate(field)?.ok_or_else(|| self.irregular(declared))?;
                        self.write(ty, ours + types.field(place).offset, cursor, leaves)?
                    }
                }
            }
            cursor.at = cursor.at.next_multiple_of(8);
        }
        Ok(())
    }

    /// The leaves of a value, if the runtime sends all of it.
    fn whole(&self, declared: Ty, leaves: Vec<Leaf>) -> Result<Vec<Leaf>> {
        if self.is_struct(declared) && self.raw_bytes(declared).is_none() {
            if self.is_left_out(declared)? {
                return Err(self.left_out(declared));
            }
            for (field, ty) in self.fields(declared)? {
                let is_used = self.types.locate(field)?.is_some_and(|place| self.survey.fields.contains_key(&place));
                match self.is_ignored(field) {
                    true if is_used => return Err(self.ignored(field)),
                    true => {}
                    false => _ = self.whole(ty, Vec::new())?,
                }
            }
        }
        Ok(leaves)
    }

    pub fn check_ordinary(&self, ty: Ty) -> Result<()> {
        let types = self.types;
        let custom = format!("{RUNTIME}.ICustomMarshalled");
        if types.all_interfaces(ty)?.iter().any(|&interface| types.is(interface, &custom)) {
            let name = types.display(ty);
            return Err(limit!(
                "lets a '{name}' write its own bytes, which we cannot follow";
                "drop ICustomMarshalled"
            ));
        }
        Ok(())
    }

    /// The size of a struct that is written as it is: aligned storage, or a fixed buffer of numbers that fills whole words.
    fn raw_bytes(&self, declared: Ty) -> Option<u32> {
        let types = self.types;
        if types.is_aligned_storage(declared) {
            return Some(8);
        }
        types.attribute(types.def(declared)?, "UnsafeValueType")?;
        let layout = types.layout(declared).ok()?;
        let [field] = &layout.fields[..] else { return None };
        let is_number = !matches!(field.declared.primitive()?, Primitive::Bool | Primitive::Char);
        (is_number && field.count? > 1 && layout.size.is_multiple_of(8)).then_some(layout.size)
    }

    fn is_struct(&self, declared: Ty) -> bool {
        self.types.category(declared) == Some(Category::Struct)
    }

    /// Whether the runtime orders a type's fields by their offsets, and not in groups.
    fn goes_by_offset(&self, ty: Ty) -> Result<bool> {
        let (types, fields) = (self.types, self.fields(ty)?);
        Ok((self.is_struct(ty) || interop::is_explicit(types, ty))
            && types.arguments(ty).is_empty()
            && !fields.iter().any(|&(field, _)| self.is_ignored(field)))
    }

    pub fn is_left_out(&self, declared: Ty) -> Result<bool> {
        let fields = self.fields(declared)?;
        Ok(fields.len() > 1 && self.goes_by_offset(declared)? && !interop::has_offsets(self.types, declared, &fields))
    }

    fn left_out(&self, ty: Ty) -> crate::diag::Problem {
        let name = self.types.display(ty);
        let advice = if self.is_struct(ty) { "make it a class" } else { "remove its explicit layout" };
        limit!("leaves out a '{name}', which P/Invoke cannot lay out and which is not generic"; "{advice}")
    }

    fn irregular(&self, declared: Ty) -> crate::diag::Problem {
        let name = self.types.display(declared);
        limit!(
            "pads a '{name}' in a way that we do not know, so it and the fields after it cannot be found";
            "pass it as a parameter"
        )
    }

    fn ignored(&self, field: FieldRef) -> crate::diag::Problem {
        let name = self.types.display_field(field);
        limit!("does not send '{name}', which is marked [HybridizerIgnore]"; "remove the attribute")
    }

    fn class_items(&self, class: Ty) -> Result<Vec<Item>> {
        if !self.goes_by_offset(class)? {
            return self.grouped(class);
        }
        if self.is_left_out(class)? {
            return Err(self.left_out(class));
        }
        let (types, mut fields) = (self.types, self.fields(class)?);
        let offset = |field: FieldRef| types.assembly(field.def).field_offset(field.def.row());
        fields.sort_by_key(|&(field, _)| offset(field));
        if types.lineage(class)?.len() > 2 || fields.windows(2).any(|pair| offset(pair[0].0) == offset(pair[1].0)) {
            return Err(self.irregular(class));
        }
        self.padded(class, fields)
    }

    fn struct_items(&self, ty: Ty) -> Result<Vec<Item>> {
        let (types, layout, mut fields) = (self.types, self.types.layout(ty)?, self.fields(ty)?);
        let overlaps = layout.fields.windows(2).any(|pair| pair[0].offset + types.size(pair[0].ty) > pair[1].offset);
        if overlaps || types.nullable_of(ty).is_some() || layout.fields.iter().any(|field| field.count.is_some()) {
            return Err(self.irregular(ty));
        }
        if self.is_left_out(ty)? {
            return Ok(Vec::new());
        }
        if !self.goes_by_offset(ty)? {
            return self.grouped(ty);
        }
        fields.sort_by_key(|(field, _)| layout.fields.iter().position(|found| found.def == Some(field.def)));
        self.padded(ty, fields)
    }

    fn padded(&self, ty: Ty, fields: Vec<(FieldRef, Ty)>) -> Result<Vec<Item>> {
        let (types, mut items, mut total) = (self.types, Vec::new(), 0u32);
        for (field, declared) in fields {
            let size = self.size(declared)?;
            let start = total.next_multiple_of(size.clamp(1, 8));
            items.extend([Item::Padding(start - total), Item::Field(field, declared)]);
            total = start + size;
        }
        let is_intrinsic = types.def(ty).is_some_and(|def| types.attribute(def, "IntrinsicType").is_some());
        items.extend((!is_intrinsic).then_some(Item::Padding(total.next_multiple_of(8) - total)));
        Ok(items)
    }

    /// A type's own fields: type parameters, structs, pointers, then numbers from the largest down, each group by name.
    fn grouped(&self, owner: Ty) -> Result<Vec<Item>> {
        const NUMBERS: u32 = 3;
        let (types, mut items, mut number_bytes) = (self.types, Vec::new(), 0u32);
        for (field, declared) in self.fields(owner)?.into_iter().filter(|&(field, _)| !self.is_ignored(field)) {
            // Where the size is not known, writing the field fails before its padding matters.
            let (name, size) = (types.field_name(field), self.size(declared).unwrap_or(0));
            let group = match types.underlying(declared).primitive() {
                _ if self.is_type_parameter(field) => 0,
                None if self.is_struct(declared) || types.category(declared) == Some(Category::Delegate) => 1,
                None if types.is_closure(declared) => 1,
                None | Some(Primitive::NInt | Primitive::NUInt) => 2,
                Some(_) => NUMBERS + 8 - size,
            };
            if group == 1 && size % 8 != 0 {
                items.push((group, format!("{name}##padding"), Item::Padding(8 - size % 8)));
            }
            number_bytes += if group >= NUMBERS { size } else { 0 };
            items.push((group, name, Item::Field(field, declared)));
        }
        items.sort_by(|(group, name, _), (other_group, other, _)| {
            group.cmp(other_group).then_with(|| match &self.collator {
                Some(collator) => collator.borrow_mut().collate(name, other),
                None => name.encode_utf16().cmp(other.encode_utf16()),
            })
        });
        let padding = Item::Padding(number_bytes.next_multiple_of(8) - number_bytes);
        Ok(items.into_iter().map(|(.., item)| item).chain([padding]).collect())
    }

    fn fields(&self, owner: Ty) -> Result<Vec<(FieldRef, Ty)>> {
        let types = self.types;
        let own = types.fields(owner).filter(|field| !types.assembly(field.def).field(field.def.row()).is_static());
        own.map(|field| Ok((field, types.field_type(field)?))).collect()
    }

    fn is_type_parameter(&self, field: FieldRef) -> bool {
        let assembly = self.types.assembly(field.def);
        matches!(Sig::parse_field(assembly.field(field.def.row()).signature), Ok(Sig::TypeParameter(_)))
    }

    /// For every flavor, whichever the attribute names.
    fn is_ignored(&self, field: FieldRef) -> bool {
        let (types, name) = (self.types, self.types.field_name(field));
        let property = || {
            let getter = *types.methods_named(field.owner, &format!("get_{}", authors_name(&name))).first()?;
            Some(Def { token: types.assembly(field.def).property_of(getter.def.row())?, ..field.def })
        };
        let marked = [Some(field.def), name.ends_with("k__BackingField").then(property).flatten()];
        marked.into_iter().flatten().any(|def| types.attribute(def, "HybridizerIgnore").is_some())
    }
}
