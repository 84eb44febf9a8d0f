//! The C++ names and definitions of types. Each struct is padded to the layout that `types` decided, and says so.

use super::Unit;
use super::namer::comment;
use super::tree::Expr;
use crate::types::{Field, Storage, Ty, TyKind, authors_name};
use std::fmt::Write;
use std::rc::Rc;

const PRIMITIVES: [&str; 15] = [
    "void",
    "bool",
    "unsigned short",
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "unsigned",
    "long long",
    "unsigned long long",
    "float",
    "double",
    "long long",
    "unsigned long long",
];

#[derive(Clone, Copy)]
pub enum Member {
    Field(u32),
    Padding { offset: u32, size: u32 },
}

impl Unit<'_> {
    pub fn type_name(&self, ty: Ty) -> String {
        match self.module.types.kind(ty) {
            TyKind::Primitive(primitive) => PRIMITIVES[primitive as usize].into(),
            TyKind::Pointer(to) => self.type_name(to) + "*",
            TyKind::Array(element, rank) if self.module.types.narrower_type_field(ty).is_some() => {
                format!("hyb::covariant_array<{}, {rank}>", self.type_name(element))
            }
            TyKind::Array(element, 1) => format!("hyb::array<{}>", self.type_name(element)),
            TyKind::Array(element, rank) => format!("hyb::array<{}, {rank}>", self.type_name(element)),
            TyKind::Delegate => "hyb::delegate".into(),
            _ => self.type_names[&ty].clone(),
        }
    }

    /// The name to ask the namer for; `Err` for one that is already C++.
    pub(super) fn wanted_type_name(&self, ty: Ty) -> Result<String, String> {
        let types = self.module.types;
        match (types.class_of_image(ty), &types.layout_or_opaque(ty).storage) {
            (_, Storage::Native(name)) => Err(name.to_string()),
            (Some(class), _) if class == types.object => Err("hyb::object".into()),
            (Some(class), _) if types.class_of(types.repr(class)).is_none() => {
                Ok(format!("Boxed_{}", types.display(class)))
            }
            _ => Ok(self.class_name(ty)),
        }
    }

    /// With words in place of the marks that the C# compiler gives to the classes that it makes.
    pub(super) fn class_name(&self, ty: Ty) -> String {
        let marks = [("<>c__DisplayClass", "Closure"), ("<>c", "Lambdas"), (">d__", "_Iterator")];
        marks.iter().fold(self.module.types.display(ty), |name, (mark, word)| name.replace(mark, word))
    }

    /// An image holds only the fields that the program uses, so that the others' types need no definitions.
    pub(super) fn members(&self, ty: Ty) -> Rc<[Member]> {
        self.members.get(ty, || {
            let (types, layout) = (self.module.types, self.module.types.layout_or_opaque(ty));
            let is_ours = !matches!(layout.storage, Storage::Native(_));
            let (mut members, mut end, mut align) = (Vec::new(), layout.base.map_or(0, |base| types.size(base)), 1);
            for (field, index) in
                layout.fields.iter().zip(0..).filter(|&(_, index)| {
                    layout.base.is_none() || self.used_fields.contains(&Field { owner: ty, index })
                })
            {
                let own = types.layout_or_opaque(field.ty);
                members.extend(
                    (is_ours && end.next_multiple_of(own.align) < field.offset)
                        .then(|| Member::Padding { offset: end, size: field.offset - end }),
                );
                members.push(Member::Field(index));
                (end, align) = (field.offset + own.size * field.count.unwrap_or(1), own.align.max(align));
            }
            // C++ would put a derived class's fields in its base's unnamed tail.
            let natural = if layout.base.is_some() { end } else { end.max(1).next_multiple_of(align) };
            members.extend(
                (is_ours && natural < layout.size).then(|| Member::Padding { offset: end, size: layout.size - end }),
            );
            members.into()
        })
    }

    pub(super) fn field_name(&self, field: Field) -> String {
        let names = self.field_names.get(field.owner, || {
            let (types, layout) = (self.module.types, self.module.types.layout_or_opaque(field.owner));
            let is_verbatim = matches!(layout.storage, Storage::Native(_))
                || !self.type_names.contains_key(&field.owner)
                || field == types.header();
            let mut taken = rustc_hash::FxHashSet::default();
            let name = |field: &crate::types::FieldLayout| {
                let wanted = authors_name(&field.name);
                let name = match is_verbatim {
                    true if field.def.is_none() => wanted.into(),
                    true => wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
                    false => {
                        self.namer.local(if wanted == "this" { "self" } else { wanted }, 0, |name| taken.contains(name))
                    }
                };
                taken.insert(name.clone());
                name
            };
            layout.fields.iter().map(name).collect()
        });
        names[field.index as usize].clone()
    }

    /// A value from its fields.
    pub(super) fn braced(&self, ty: Ty, mut fields: Vec<Expr>) -> Expr {
        if let Some((_, rank @ 2..)) = self.module.types.as_array(ty) {
            let lengths = fields.drain(1..=rank as usize).collect();
            fields.insert(1, Expr::list("{", lengths, "}"));
        } else {
            let item = |member: &Member| {
                if let Member::Field(index) = member { fields[*index as usize].clone() } else { Expr::atom("{}") }
            };
            fields = self.members(ty).iter().map(item).collect();
        }
        Expr::list(format!("{}{{", self.type_name(ty)), fields, "}")
    }

    /// The types that must be complete before this one, and those that it only points to.
    pub(super) fn parts(&self, ty: Ty) -> Vec<Ty> {
        let layout = self.module.types.layout_or_opaque(ty);
        let fields = self
            .members(ty)
            .iter()
            .filter_map(
                |member| if let Member::Field(index) = member { Some(layout.fields[*index as usize].ty) } else { None },
            )
            .collect::<Vec<_>>();
        layout.base.into_iter().chain(fields).collect()
    }

    pub(super) fn define_types(&self) -> String {
        let mut text = String::new();
        let ours: Vec<_> = self.type_names.keys().copied().filter(|&ty| self.wanted_type_name(ty).is_ok()).collect();
        let pointed_to: rustc_hash::FxHashSet<_> = ours
            .iter()
            .flat_map(|&ty| self.parts(ty))
            .filter_map(|part| Some(self.innermost(part)).filter(|&inner| inner != part))
            .collect();
        for &ty in ours.iter().filter(|&&ty| pointed_to.contains(&ty) || self.module.types.layout(ty).is_err()) {
            _ = writeln!(text, "struct {};", self.type_name(ty));
        }
        let mut defined = rustc_hash::FxHashSet::default();
        self.type_names.keys().for_each(|&ty| self.define_type(ty, &mut defined, &mut text));
        text
    }

    pub(super) fn innermost(&self, ty: Ty) -> Ty {
        match self.module.types.kind(ty) {
            TyKind::Pointer(inner) | TyKind::Array(inner, _) => self.innermost(inner),
            _ => ty,
        }
    }

    fn define_type(&self, ty: Ty, defined: &mut rustc_hash::FxHashSet<Ty>, text: &mut String) {
        let types = self.module.types;
        let Some(layout) = types
            .layout(ty)
            .ok()
            .filter(|_| self.type_names.contains_key(&ty) && ty != types.image(types.object) && defined.insert(ty))
        else {
            return;
        };
        let name = self.type_name(ty);
        match layout.storage {
            Storage::Native(_) => {}
            Storage::Bytes => {
                _ = writeln!(
                    text,
                    "\nstruct alignas({}) {name} {{\n    unsigned char bytes[{}];\n}};",
                    layout.align, layout.size
                )
            }
            _ => {
                self.parts(ty).into_iter().for_each(|part| self.define_type(part, defined, text));
                let base = layout.base.map(|base| format!(" : {}", self.type_name(base))).unwrap_or_default();
                let is_raised = types.counterpart(ty).is_some() && layout.align >= 8;
                let align = if is_raised { format!("alignas({}) ", layout.align) } else { String::new() };
                _ = writeln!(text, "\nstruct {align}{name}{base} {{");
                for member in self.members(ty).iter() {
                    _ = match *member {
                        Member::Padding { offset, size } => writeln!(text, "    unsigned char at{offset}_[{size}];"),
                        Member::Field(index) => {
                            let (field, name) =
                                (&layout.fields[index as usize], self.field_name(Field { owner: ty, index }));
                            writeln!(
                                text,
                                "    {} {name}{};",
                                self.type_name(field.ty),
                                field.count.map(|count| format!("[{count}]")).unwrap_or_default()
                            )
                        }
                    };
                }
                text.push_str("};\n");
            }
        }
        let shown = super::namer::escape(&comment(&types.display(ty)));
        _ = writeln!(text, "static_assert(sizeof({name}) == {}, \"the size of {shown} in C#\");", layout.size);
    }
}
