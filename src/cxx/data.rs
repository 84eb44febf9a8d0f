//! Literals, and the definitions of constant data.

use super::Unit;
use super::namer::comment;
use super::structs::Member;
use super::tree::Expr;
use crate::ir::{Global, GlobalId, Op, eval};
use crate::types::{Storage, Ty};

const LINE_WIDTH: usize = 116;

pub fn integer_text(ty: Ty, bits: u64) -> String {
    let (value, suffix) = (
        eval::to_integer(ty, bits),
        match ty {
            Ty::U32 => "u",
            Ty::I64 => "LL",
            Ty::U64 => "ULL",
            _ => "",
        },
    );
    match value {
        _ if ty == Ty::BOOL => (bits != 0).to_string(),
        // The least value has no literal: its magnitude does not fit.
        _ if ty.bits() >= 32 && value < 0 && value == eval::range(ty).0 => format!("({}{suffix} - 1)", value + 1),
        0x10000.. if value % 1000 != 0 && (!ty.is_signed() || (value + 1).count_ones() == 1) => {
            format!("{value:#X}{suffix}")
        }
        _ => format!("{value}{suffix}"),
    }
}

pub fn integer_literal(ty: Ty, bits: u64) -> Expr {
    Expr::Atom(integer_text(ty, bits))
}

/// In an initialiser, a NaN keeps only its sign, since a bit cast is no constant expression.
pub fn float_literal(ty: Ty, bits: u64, is_static: bool) -> Expr {
    let (value, name) = (eval::to_float(ty, bits), if ty == Ty::F32 { "float" } else { "double" });
    let sign = if bits >> (ty.bits() - 1) != 0 { "-" } else { "" };
    match value {
        _ if value.is_nan() && !is_static => {
            Expr::call(&format!("hyb::bit_cast<{name}>"), vec![integer_literal(Ty::integer(ty.bits(), false), bits)])
        }
        _ if !value.is_finite() => {
            let text = format!("{sign}{}", if value.is_nan() { "NAN" } else { "INFINITY" });
            Expr::Atom(if ty == Ty::F32 { text } else { format!("double({text})") })
        }
        _ if ty == Ty::F32 => Expr::Atom(format!("{:?}f", value as f32)),
        _ => Expr::Atom(format!("{value:?}")),
    }
}

/// Items with commas between them, on one line if they fit.
pub fn braces(items: Vec<String>) -> String {
    if items.iter().map(|item| item.len() + 2).sum::<usize>() < LINE_WIDTH / 2 {
        return format!("{{{}}}", items.join(", "));
    }
    let (mut text, mut width) = ("{".to_owned(), LINE_WIDTH);
    for item in items {
        if width + item.len() > LINE_WIDTH {
            text += "\n   ";
            width = 3;
        }
        width += item.len() + 2;
        text.extend([" ", &item, ","]);
    }
    text + "\n}"
}

impl Unit<'_> {
    pub(super) fn define_global(&self, id: GlobalId, in_constant_memory: bool) -> String {
        let (global, name) = (self.module.global(id), self.global_name(id));
        let space = if in_constant_memory { "__constant__" } else { "__device__" };
        if let Some(units) = self.module.string_units(id) {
            let text = braces(units.iter().chain(&[0]).map(u16::to_string).collect());
            let (class, length, note) =
                (self.id_name(&global.links[&0]), units.len(), comment(&String::from_utf16_lossy(&units)));
            return format!(
                "// \"{note}\"\nstatic {space} const hyb::string<{length}> {name} = {{{class}, {length}, {text}}};"
            );
        }
        let ty = self.type_name(global.ty);
        let ty = if ty.ends_with('*') { format!("{ty} const") } else { format!("const {ty}") };
        match global.count {
            Some(count) => {
                format!("static {space} {ty} {name}[{count}] = {};", self.elements(&global, 0, global.ty, count))
            }
            None => format!("static {space} {ty} {name} = {};", self.initializer(&global, 0, global.ty)),
        }
    }

    fn elements(&self, global: &Global, offset: u32, ty: Ty, count: u32) -> String {
        braces(
            (0..count).map(|index| self.initializer(global, offset + index * self.module.types.size(ty), ty)).collect(),
        )
    }

    fn initializer(&self, global: &Global, offset: u32, ty: Ty) -> String {
        let types = self.module.types;
        if types.is_scalar(ty) {
            let bits = eval::from_bytes(ty, &global.bytes[offset as usize..]);
            return match (
                global.links.get(&offset),
                float_literal(if ty.is_float() { ty } else { Ty::F64 }, bits, true),
            ) {
                (Some(Op::Global(id)), _) => format!("({})&{}", self.type_name(ty), self.global_name(*id)),
                (Some(id), _) => self.id_name(id).into(),
                (None, Expr::Atom(text)) if ty.is_float() => text,
                _ if ty.primitive().is_none() => "nullptr".into(),
                _ => integer_text(ty, bits),
            };
        }
        let layout = types.layout_or_opaque(ty);
        if layout.storage == Storage::Bytes {
            return format!("{{{}}}", self.elements(global, offset, Ty::U8, layout.size));
        }
        let member = |member: &Member| match *member {
            Member::Padding { offset: start, size } => self.elements(global, offset + start, Ty::U8, size),
            Member::Field(index) => match &layout.fields[index as usize] {
                field if field.count.is_some() => {
                    self.elements(global, offset + field.offset, field.ty, field.count.unwrap_or(1))
                }
                field => self.initializer(global, offset + field.offset, field.ty),
            },
        };
        let base = layout.base.map(|base| self.initializer(global, offset, base));
        format!("{{{}}}", base.into_iter().chain(self.members(ty).iter().map(member)).collect::<Vec<_>>().join(", "))
    }
}
