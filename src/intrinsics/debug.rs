//! `Debug` and `Trace`. A failed assertion ends the call with its text, and what is written goes to the host's listeners.

use super::text::{Pieces, format, interpolate, text_so_far};
use super::{Call, Expansion};
use crate::diag::Result;
use crate::ir::{Builder, Cause, Fault, Message, Op, Part, Value};
use crate::types::{Ty, TyKind};
use std::rc::Rc;

type Typed = (Value, Ty);

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let Some(class) = class.strip_prefix("Diagnostics.") else { return Ok(None) };
    let typed: Vec<Typed> = call.args.iter().copied().zip(call.types().parameters(call.method)?).collect();
    let b = &mut *call.b;
    let always = b.bool(true);
    Ok(Some(match (class, call.name, &typed[..]) {
        ("Debug+AssertInterpolatedStringHandler" | "Debug+WriteIfInterpolatedStringHandler", name, args) => {
            match args {
                &[_, _, _, (condition, _), (is_needed, _)] if name == ".ctor" => {
                    let needed = if class.contains("Assert") { b.not(condition) } else { condition };
                    b.store(is_needed, needed)
                }
                [(handler, _), rest @ ..] => interpolate(b, name, *handler, rest)?,
                [] => return Ok(None),
            }
        }
        ("Debug" | "Trace", "Assert", [(holds, _), texts @ ..]) => {
            let fails = b.not(*holds);
            fail_if(b, fails, texts)?
        }
        ("Debug" | "Trace", "Fail", texts) => fail_if(b, always, texts)?,
        // Hybridizer's runtime has no way to its listeners.
        _ if !b.module.options.host.formats_text => return Ok(None),
        ("Debug" | "Trace", "Write" | "WriteLine" | "Print", args) => write_if(b, always, call.name, args)?,
        ("Debug" | "Trace", "WriteIf" | "WriteLineIf", [(condition, _), args @ ..]) => {
            write_if(b, *condition, call.name, args)?
        }
        ("Debug" | "Trace", "Flush", []) => b.nothing(),
        _ => return Ok(None),
    }))
}

/// The first of these operands, which may be the handler of an interpolated string or a format for the rest.
fn text_of(b: &mut Builder, args: &[Typed]) -> Result<Pieces> {
    let (types, mut pieces) = (b.types(), Pieces::default());
    match *args {
        [(handler, declared), ..] if matches!(types.kind(declared), TyKind::ByRef(_)) => {
            let text = text_so_far(b, handler).map(|address| b.load(address))?;
            pieces.push(b, text, types.string, "")
        }
        [_, (_, items)] if types.as_array(items).is_some() => return Ok(format(b, args)),
        [(value, declared), ..] => pieces.push(b, value, declared, ""),
        [] => {}
    }
    Ok(pieces)
}

/// `texts` are the message and its detail, if there are any.
fn fail_if(b: &mut Builder, fails: Value, texts: &[Typed]) -> Result<Value> {
    let mut pieces = Pieces::default();
    pieces.literal(if texts.is_empty() { "An assertion failed." } else { "An assertion failed:" });
    for start in 0..texts.len().min(2) {
        pieces.literal(" ");
        pieces.append(text_of(b, &texts[start..])?);
    }
    let exception = b.types().system("InvalidOperationException", &[])?;
    // In .NET it ends the process.
    let fault = Fault { can_be_caught: false, ..Fault::new(Cause::Thrown, exception, Message::new(pieces.parts)) };
    Ok(b.ins(Op::Fault(Rc::new(fault)), &[&[fails], &pieces.values[..]].concat(), Ty::VOID))
}

fn write_if(b: &mut Builder, condition: Value, name: &str, args: &[Typed]) -> Result<Value> {
    let write = |b: &mut Builder, category: Option<Value>| {
        let mut pieces = Pieces { parts: vec![Part::ToListeners], values: Vec::new() };
        if let Some(category) = category {
            pieces.push(b, category, b.types().string, "");
            pieces.literal(": ");
        }
        pieces.append(text_of(b, args)?);
        pieces.parts.extend((name == "Print" || name.contains("Line")).then_some(Part::NewLine));
        Ok(b.ins(Op::Print(Message::new(pieces.parts)), &pieces.values, Ty::VOID))
    };
    let with_any_category = |b: &mut Builder| match *args {
        [_, (category, declared)] if declared == b.types().string => {
            let is_set = b.is_set(category);
            b.conditional(is_set, |b| write(b, Some(category)), |b| write(b, None))
        }
        _ => write(b, None),
    };
    b.conditional(condition, with_any_category, |b| Ok(b.nothing()))
}
