//! `System.Exception`, and the text that .NET's own exceptions are made with.

use super::{Call, Expansion};
use crate::diag::Result;
use crate::ir::{Binary, Builder, Compare, Message, Op, Part, UNKNOWN_TEXT, Value};
use crate::refuse;
use crate::types::Ty;

/// `COR_E_EXCEPTION`.
const DEFAULT_HRESULT: u32 = 0x8013_1500;

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, owner, b) = (call.types(), call.method.owner, &mut *call.b);
    Ok(Some(match (class, call.name, call.args) {
        ("Exception", ".ctor", &[this, ref rest @ ..])
            if call.signature.parameters.iter().all(|&ty| types.is_reference(ty)) =>
        {
            let code = b.int(DEFAULT_HRESULT as i32);
            b.set_in_exception(this, "_HResult", code);
            if let &[_, inner] = rest {
                b.set_in_exception(this, "_innerException", inner);
            }
            let text = rest.first().copied();
            let message = Message::new(text.map(|_| Part::Value(types.string, "".into())));
            b.ins(Op::Describe(message), &[&[this], text.as_slice()].concat(), Ty::VOID)
        }
        ("Exception", "get_Message", &[this]) => known_text(b, this, owner, "_message", true)?,
        ("ArgumentException", "get_ParamName", &[this]) => known_text(b, this, owner, "_paramName", false)?,
        (
            "Exception",
            "get_InnerException" | "get_HResult" | "set_HResult" | "GetBaseException" | "GetType" | "ToString",
            _,
        ) => {
            return Ok(None);
        }
        ("Exception", ..) => refuse!(
            HostOnly,
            "'{}' cannot run on the device", call.display();
            "an exception there has a Message, an InnerException, an HResult and the fields of its own class"
        ),
        ("SR", name, []) if knows_text(b) => {
            let assembly = types.assembly(call.method.def);
            let Some(text) = name.strip_prefix("get_").and_then(|name| assembly.resource_string(name)) else {
                return Ok(None);
            };
            b.text_literal(&text)
        }
        _ => return Ok(None),
    }))
}

/// Whether this code may make an exception that a kernel looks at. The host has .NET's messages for the others.
pub fn knows_text(b: &Builder) -> bool {
    let (types, method) = (b.types(), b.func.method);
    b.handlers.as_ref().is_some_and(|handlers| handlers.catches.iter().any(|catch| catch.is_read))
        || types.derives_from(method.owner, "System.Exception") && types.signature(method).is_ok_and(|it| it.has_this)
}

/// Loads a string of an exception's, and stops the kernel if that is not .NET's.
fn known_text(b: &mut Builder, exception: Value, class: Ty, field: &str, is_required: bool) -> Result<Value> {
    let address = b.exception_field(exception, class, field);
    let (text, unknown) = (b.load(address), b.text_literal(UNKNOWN_TEXT));
    let mut is_unknown = b.compare(Compare::Eq, text, unknown);
    if is_required {
        let is_null = b.compare_with(Compare::Eq, text, 0);
        is_unknown = b.binary(Binary::Or, is_unknown, is_null);
    }
    let advice =
        "Only the host can make the text of this exception; test its type or its fields, or let it reach the host.";
    b.abort_if(is_unknown, "NotSupportedException", advice, &[]).map(|()| text)
}
