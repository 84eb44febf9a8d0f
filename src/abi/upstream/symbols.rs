//! `[HybridConstant]` fields that the host may change. The satellite keeps each, lets `CopyToSymbol` set it, and sends it at
//! launch.

use crate::cxx::{braces, escape};
use crate::diag::Result;
use crate::ir::{Op, Usage};
use crate::plan::Static;
use crate::program::Program;

pub struct Symbol {
    /// The definition of its bytes.
    pub data: String,
    /// A `symbol_type`.
    pub row: String,
}

pub fn describe(program: &Program, found: Static, usage: Usage, index: usize) -> Result<Symbol> {
    let (module, types, field) = (program.module, program.module.types, found.field);
    let (declared, name) = (types.field_type(field)?, types.display_field(field));
    let (element, rank) = types.as_array(declared).unwrap_or((declared, 0));
    let initial = program.initial_value(field).map(|id| module.global(id));
    if !program.is_symbol(field) && (initial.is_none() || rank == 0 || program.is_assigned(field)) {
        return Err(limit!(
            "never sends static fields, and '{name}' may change";
            "set it with Marshaller.CopyToSymbol"
        ));
    }
    if found.by_ref || usage.writes || rank > 1 || types.holds_references(element)? {
        return Err(limit!(
            "can set only numbers, plain structs and rows of them that kernels do not assign, unlike '{name}'";
            "pass it as a parameter"
        ));
    }
    let attribute = types.attribute(field.def, "HybridConstant").unwrap_or_default();
    let stride = types.size(types.repr(element)) as usize;
    let (mut bytes, mut elements) = (initial.as_ref().map(|global| global.bytes.clone()), -1);
    if rank == 1 {
        let length =
            initial.as_ref().map_or(0, |global| crate::ir::eval::from_bytes(crate::types::Ty::U32, &global.bytes[8..]));
        bytes = initial.and_then(|global| match global.links.get(&0)? {
            Op::Global(table) => Some(module.global(*table).bytes.clone()),
            _ => None,
        });
        elements = length.max(attribute.number("MaxSize", usize::MAX).unwrap_or(0) as i32 as u64) as i64;
        if !(1..=1 << 24).contains(&elements) {
            return Err(limit!("does not tell the length of '{name}'"; "give it an initial value, or a MaxSize"));
        }
    }
    let (size, is_set) = (stride * elements.max(1) as usize, bytes.is_some());
    let bytes = bytes.unwrap_or_default();
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let full = format!("{}.{}", types.full_name(field.owner), types.field_name(field));
    let given = attribute.text("Symbol", usize::MAX).map(String::from);
    let names =
        given.unwrap_or_else(|| format!("{} {name} {full} {}", types.field_name(field), super::names::escape(&full)));
    Ok(Symbol {
        data: format!(
            "static unsigned char symbol_{index}[{size}] = {};",
            braces(bytes[..end].iter().map(u8::to_string).collect())
        ),
        row: format!(r#"{{" {} ", symbol_{index}, {size}, {elements}, {is_set}}},"#, escape(&names)),
    })
}
