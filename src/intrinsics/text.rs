//! Console output, string building and exceptions. The device only collects values; the host formats them.

use super::{Call, Expansion, memory};
use crate::diag::Result;
use crate::ir::{Builder, Cause, Fault, Message, Op, Part, Value};
use crate::refuse;
use crate::types::{Field, Method, Ty};
use std::rc::Rc;

/// Text under construction.
#[derive(Default)]
struct Pieces {
    parts: Vec<Part>,
    values: Vec<Value>,
}

impl Pieces {
    fn unknown() -> Pieces {
        Pieces { parts: vec![Part::Unknown], values: Vec::new() }
    }

    fn push(&mut self, b: &Builder, value: Value, declared: Ty, spec: &str) {
        // An array or a delegate prints as the name of its type.
        if b.types().is_reference(declared) && b.types().class_of(b.ty(value)).is_none() {
            return self.parts.push(Part::Unknown);
        }
        self.parts.push(Part::Value(declared, spec.into()));
        self.values.push(value);
    }

    fn literal(&mut self, text: &str) {
        self.parts.push(Part::Literal(text.into()));
    }

    fn into_text(self, b: &mut Builder) -> Value {
        b.ins(Op::Text(Message::new(self.parts)), &self.values, b.types().repr(b.types().string))
    }
}

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let types = call.types();
    let parameters = types.parameters(call.method)?;
    let typed: Vec<(Value, Ty)> = call.args.iter().copied().zip(parameters).collect();
    let (returns_text, b) = (call.signature.result == types.string, &mut *call.b);
    let pieces = match (class, call.name, &typed[..]) {
        ("Runtime.CompilerServices.DefaultInterpolatedStringHandler", _, [(handler, _), rest @ ..]) => {
            return interpolate(b, call.name, *handler, rest).map(Some);
        }
        ("Console", "get_Out", []) => return Ok(Some(console(b, call.signature.result))),
        ("Console" | "IO.TextWriter", "Write" | "WriteLine", _) => {
            let (writer, typed) = typed.split_at(call.signature.has_this.into());
            if writer.iter().any(|&(writer, class)| writer != console(b, class)) {
                return Ok(None);
            }
            let mut pieces = match typed.len() {
                0 | 1 => concatenate(b, typed),
                _ => format(b, typed),
            };
            pieces.parts.extend((call.name == "WriteLine").then_some(Part::NewLine));
            return Ok(Some(b.ins(Op::Print(Message::new(pieces.parts)), &pieces.values, Ty::VOID)));
        }
        ("Diagnostics.Debug" | "Diagnostics.Trace", "Assert", [(holds, _), ..]) => {
            let fails = b.not(*holds);
            return b
                .fault_if(fails, "InvalidOperationException", "An assertion failed.", &[])
                .map(|()| Some(b.nothing()));
        }
        ("ArgumentNullException", "ThrowIfNull", &[(value, _), (name, _)]) => {
            let is_set = b.is_set(value);
            let fault =
                Fault::new(Cause::Thrown, call.method.owner, Message::new([Part::Unknown, Part::Parameter(None)]));
            let is_null = b.not(is_set);
            return Ok(Some(b.ins(Op::Fault(Rc::new(fault)), &[is_null, name], Ty::VOID)));
        }
        _ if !returns_text => return Ok(None),
        ("String", "ToString", [(text, _), ..]) => return Ok(Some(*text)),
        ("String", "Concat", _) => match spread(b, &typed) {
            Some(items) => concatenate(b, &items),
            None => Pieces::unknown(),
        },
        ("String", "Format", _) => format(b, &typed),
        (_, "ToString", &[(this, declared), ref rest @ ..]) if call.signature.has_this => {
            let mut pieces = Pieces::default();
            let is_value = !types.is_reference(call.method.owner);
            let (value, declared) = if is_value { (b.load(this), call.method.owner) } else { (this, declared) };
            match rest {
                [] => pieces.push(b, value, declared, ""),
                [(format, _)] if let Some(format) = b.module.string(b.func, *format) => {
                    pieces.push(b, value, declared, &format!(":{format}"))
                }
                _ => pieces = Pieces::unknown(),
            }
            pieces
        }
        ("SR" | "ThrowHelper" | "String" | "Convert" | "Enum" | "Type" | "Reflection.MemberInfo", ..) => {
            Pieces::unknown()
        }
        _ => return Ok(None),
    };
    Ok(Some(pieces.into_text(b)))
}

/// What stands for `Console.Out`.
fn console(b: &mut Builder, class: Ty) -> Value {
    b.global(b.module.object_literal("console", class, &[]))
}

fn concatenate(b: &Builder, items: &[(Value, Ty)]) -> Pieces {
    let mut pieces = Pieces::default();
    items.iter().for_each(|&(value, declared)| pieces.push(b, value, declared, ""));
    pieces
}

/// The arguments, with a `params` array or span opened up. `None` if its length is not known.
fn spread(b: &mut Builder, args: &[(Value, Ty)]) -> Option<Vec<(Value, Ty)>> {
    let types = b.types();
    let &[(list, declared)] = args else { return Some(args.to_vec()) };
    let (data, count, element) = match types.as_array(declared) {
        Some((element, _)) => (b.extract(list, 0), b.extract(list, 1), element),
        None if types.is(declared, "System.ReadOnlySpan`1") => {
            // The C# compiler builds it with a helper that takes the length last.
            let count = *b.func[list].args.last()?;
            let span = b.spill(list);
            (memory::span_parts(b, span).ok()?.0, count, types.arguments(declared)[0])
        }
        None => return Some(args.to_vec()),
    };
    let count = b.func.bits(count).filter(|&count| count <= 256)?;
    let load = |index| {
        let index = b.int(index as i32);
        let address = b.index(data, index);
        (b.load(address), element)
    };
    Some((0..count).map(load).collect())
}

/// A composite format and its arguments.
fn format(b: &mut Builder, args: &[(Value, Ty)]) -> Pieces {
    let mut parse = || {
        let (format, items) = (b.module.string(b.func, args[0].0)?, spread(b, &args[1..])?);
        let (mut pieces, mut rest) = (Pieces::default(), format.as_str());
        while let Some(brace) = rest.find(['{', '}']) {
            let (before, from_brace) = rest.split_at(brace);
            pieces.literal(before);
            if from_brace.starts_with("{{") || from_brace.starts_with("}}") {
                pieces.literal(&from_brace[..1]);
                rest = &from_brace[2..];
                continue;
            }
            let (hole, after) = from_brace.strip_prefix('{')?.split_once('}')?;
            let (index, spec) = hole.split_at(hole.find([',', ':']).unwrap_or(hole.len()));
            let &(value, declared) = items.get(index.trim_end().parse::<usize>().ok()?)?;
            pieces.push(b, value, declared, spec);
            rest = after;
        }
        pieces.literal(rest);
        Some(pieces)
    };
    parse().unwrap_or_else(Pieces::unknown)
}

/// The handler of an interpolated string keeps the text so far in its first reference field.
fn interpolate(b: &mut Builder, name: &str, handler: Value, args: &[(Value, Ty)]) -> Result<Value> {
    let (types, owner) = (b.types(), b.pointee(handler));
    let Some(index) = types.layout(owner)?.fields.iter().position(|field| types.class_of(field.ty).is_some()) else {
        refuse!(DynamicText, "this version of .NET builds interpolated strings in a way that we do not know");
    };
    let so_far = b.field_address(handler, Field { owner, index: index as u32 });
    let mut pieces = Pieces::default();
    if name != ".ctor" {
        let text = b.load(so_far);
        pieces.push(b, text, types.string, "");
    }
    match (name, args) {
        (".ctor", [_, _]) => {}
        ("ToStringAndClear", []) => return Ok(pieces.into_text(b)),
        ("AppendLiteral" | "AppendFormatted", &[(value, declared), ref options @ ..]) => {
            let option = |&(option, _): &(Value, Ty)| match (b.func.bits(option), b.module.string(b.func, option)) {
                (Some(0), _) => Some(String::new()),
                (Some(alignment), _) => Some(format!(",{}", alignment as i32)),
                (_, format) => Some(format!(":{}", format?)),
            };
            match options.iter().map(option).collect::<Option<String>>() {
                Some(spec) => pieces.push(b, value, declared, &spec),
                None => pieces = Pieces::unknown(),
            }
        }
        _ => pieces = Pieces::unknown(),
    }
    let text = pieces.into_text(b);
    let text = b.convert(text, b.pointee(so_far));
    Ok(b.store(so_far, text))
}

/// `new SomeException(...)`. The constructor does not run: the host makes the exception, from its message.
pub fn new_exception(b: &mut Builder, constructor: Method, args: &[Value]) -> Result<Value> {
    let types = b.types();
    let (assembly, signature) = (types.assembly(constructor.def), types.signature(constructor)?);
    let text_named = |wanted: &str| {
        let is_named =
            |position| assembly.parameter(constructor.def.row(), position).is_some_and(|row| row.name == wanted);
        (0..args.len())
            .find(|&position| signature.parameters[position] == types.string && is_named(position))
            .map(|position| args[position])
    };
    let only_text = (signature.parameters == [types.string] && !types.is_library(constructor.owner)).then(|| args[0]);
    let mut pieces = text_named("message")
        .or(only_text)
        .map_or_else(Pieces::unknown, |message| concatenate(b, &[(message, types.string)]));
    if let Some(name) = text_named("paramName") {
        pieces.parts.push(Part::Parameter(None));
        pieces.values.push(name);
    }
    let fault = Fault { is_written: true, ..Fault::new(Cause::Thrown, constructor.owner, Message::new(pieces.parts)) };
    Ok(b.ins(Op::Exception(Rc::new(fault)), &pieces.values, types.repr(constructor.owner)))
}
