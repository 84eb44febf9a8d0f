//! The names by which upstream's runtime asks for wrappers, types and methods.

use crate::metadata::Primitive;
use crate::types::{Method, Ty, TyKind, Types};
use rustc_hash::FxHashSet;

pub fn escape(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() || byte == b'_' => char::from(byte).to_string(),
        _ => format!("x{unit:02}"),
    };
    text.encode_utf16().map(unit).collect()
}

/// What an entry point's exports start with, unless its attribute names it.
pub fn mangled(types: &Types, method: Method) -> String {
    escape(&format!("{}.{}", types.runtime_name(method.owner), types.method_name(method)))
}

fn without_arity(name: &str) -> &str {
    name.split('`').next().unwrap_or(name)
}

pub fn type_name(types: &Types, ty: Ty) -> String {
    let (TyKind::Named(def, _), arguments @ [_, ..]) = (types.kind(ty), &*types.arguments(ty)) else {
        return types.runtime_name(ty);
    };
    let info = types.info(def);
    let (mut path, mut arity) = (info.full_name.split('+').collect::<Vec<_>>(), 0);
    let own = path.pop().unwrap_or_default();
    // An enclosing type is written open, with the parameters of those around it.
    let open = |name: &str| {
        arity += name.split_once('`').and_then(|(_, count)| count.parse().ok()).unwrap_or(0);
        let parameters: Vec<_> = (0..arity.min(arguments.len())).map(|index| format!("T{index}")).collect();
        let list = if parameters.is_empty() { String::new() } else { format!("<{}>", parameters.join(",")) };
        format!("{}{list}+", without_arity(name))
    };
    let is_generic_root = path.first().is_none_or(|root| root.contains('`'));
    let dot = if is_generic_root && !path.first().unwrap_or(&own).contains('.') { "." } else { "" };
    let enclosing: String = path.into_iter().map(open).collect();
    let arguments: Vec<_> = arguments.iter().map(|&argument| type_name(types, argument)).collect();
    format!("{dot}{enclosing}{}<{}>", without_arity(own), arguments.join(","))
}

pub fn delegate_key(types: &Types, method: Method) -> String {
    let parameters = types.signature(method).map(|signature| signature.parameters.clone()).unwrap_or_default();
    let codes: String = parameters.iter().map(|&ty| code(types, ty)).collect();
    format!("{}_{}_{codes}", escape(&type_name(types, method.owner)), escape(&types.method_name(method)))
}

fn code(types: &Types, ty: Ty) -> String {
    match (types.kind(ty), &*types.arguments(ty)) {
        (TyKind::Primitive(Primitive::F64), _) => "D".into(),
        (TyKind::Primitive(Primitive::F32), _) => "F".into(),
        (TyKind::Primitive(Primitive::I32), _) => "I".into(),
        (TyKind::Primitive(Primitive::I64), _) => "L".into(),
        (TyKind::Primitive(Primitive::I16), _) => "S".into(),
        (TyKind::Primitive(Primitive::U32), _) => "Xunsigned".into(),
        (TyKind::Array(element, _), _) => code(types, element) + "a",
        (TyKind::Pointer(to), _) => code(types, to) + "p",
        (TyKind::ByRef(to), _) => code(types, to) + "r",
        (TyKind::Named(def, _), arguments @ [_, ..]) => {
            let codes: String = arguments.iter().map(|&argument| code(types, argument)).collect();
            format!("G_X{}_{codes}_H", escape(&format!("{}<>", without_arity(&types.info(def).full_name))))
        }
        _ => format!("X{}", escape(&types.runtime_name(ty))),
    }
}

/// A positive number that no other name has. The runtime takes an id from the first satellite in the process that knows
/// the name, so all of them must agree on it.
pub fn id(name: &str, taken: &mut FxHashSet<i32>) -> i32 {
    let [a, b, c, d, ..] = sha1_smol::Sha1::from(name).digest().bytes();
    let start = i32::from_le_bytes([a, b, c, d]) & 0x3FFF_FFFF | 0x1000_0000;
    (start..).find(|&id| taken.insert(id)).expect("the ids do not run out")
}
