//! Console output and string building. The device only collects values; the host formats them.

use super::helpers::helper_class;
use super::strings::{has_strings, is_span_of_chars};
use super::{Call, Expansion, exceptions, memory};
use crate::diag::Result;
use crate::ir::{Builder, Cause, Fault, Message, Op, Part, Value};
use crate::refuse;
use crate::types::{Field, Method, Ty, Types};
use std::rc::Rc;

/// Text under construction.
#[derive(Default)]
pub(super) struct Pieces {
    pub parts: Vec<Part>,
    pub values: Vec<Value>,
}

impl Pieces {
    fn unknown() -> Pieces {
        Pieces { parts: vec![Part::Unknown], values: Vec::new() }
    }

    pub fn push(&mut self, b: &Builder, value: Value, declared: Ty, spec: &str) {
        // An array or a delegate prints as the name of its type.
        if b.types().is_reference(declared) && b.types().class_of(b.ty(value)).is_none() {
            return self.parts.push(Part::Unknown);
        }
        self.parts.push(Part::Value(declared, spec.into()));
        self.values.push(value);
    }

    pub fn append(&mut self, other: Pieces) {
        self.parts.extend(other.parts);
        self.values.extend(other.values);
    }

    pub fn literal(&mut self, text: &str) {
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
        ("ArgumentNullException", "ThrowIfNull", &[(value, _), (name, _)]) => {
            let is_set = b.is_set(value);
            let fault =
                Fault::new(Cause::Thrown, call.method.owner, Message::new([Part::Unknown, Part::Parameter(None)]));
            let is_null = b.not(is_set);
            return Ok(Some(b.ins(Op::Fault(Rc::new(fault)), &[is_null, name], Ty::VOID)));
        }
        _ if !returns_text => return Ok(None),
        ("String", "ToString", [(text, _), ..]) => return Ok(Some(*text)),
        ("String", "Concat", _) if let Some(items) = spread(b, &typed) => concatenate(b, &items),
        _ if is_made_by_il(types, class, call.method) => return Ok(None),
        ("String", "Join", [separator, items]) if let Some(items) = spread(b, &[*items]) => {
            let separated = items.into_iter().flat_map(|item| [*separator, item]);
            concatenate(b, &Vec::from_iter(separated.skip(1)))
        }
        ("String", "Format", _) => format(b, &typed),
        ("SR", "Format", _) if exceptions::knows_text(b) => format(b, &typed),
        ("ThrowHelper", ..) if exceptions::knows_text(b) => return Ok(None),
        (_, "ToString", &[(this, declared), ref rest @ ..]) if call.signature.has_this => {
            let mut pieces = Pieces::default();
            let is_value = !types.is_reference(call.method.owner);
            let (value, declared) = if is_value { (b.load(this), call.method.owner) } else { (this, declared) };
            match rest {
                [] => pieces.push(b, value, declared, ""),
                [(format, _)] if let Some(format) = b.module.string(b.func, *format) => {
                    pieces.push(b, value, declared, &format!(":{format}"))
                }
                _ if let Some(formatted) = with_format(b, value, declared, rest) => {
                    pieces.push(b, formatted, b.ty(formatted), "")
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

/// Whether a method that gives a string is compiled. The others would need reflection, or the host's resources.
fn is_made_by_il(types: &Types, class: &str, method: Method) -> bool {
    let is_object = |&ty: &Ty| ty == types.object || types.as_array(ty).is_some_and(|(item, _)| item == types.object);
    let takes_object = || {
        let parameters = types.parameters(method).unwrap_or_default();
        parameters.iter().any(|ty| is_object(ty) || types.arguments(*ty).iter().any(is_object))
    };
    let is_compiled = match (class, &*types.method_name(method)) {
        ("String", "Format" | "Normalize" | "Intern" | "IsInterned" | "ReplaceLineEndings") => false,
        ("String" | "Convert", _) => !takes_object(),
        ("Text.StringBuilder" | "Text.ValueStringBuilder", _) => true,
        _ => is_span_of_chars(types, method.owner),
    };
    is_compiled && has_strings(types)
}

/// A value with the operands of its `ToString(format, provider)`, as the runtime's `Formatted<T>`.
fn with_format(b: &mut Builder, value: Value, declared: Ty, operands: &[(Value, Ty)]) -> Option<Value> {
    let types = b.types();
    let mut fields = [value, b.zero(types.repr(types.string)), b.zero(types.object_pointer())];
    for &(operand, ty) in operands {
        let position = [ty == types.string, types.is(ty, "System.IFormatProvider")].iter().position(|&is| is)?;
        fields[position + 1] = operand;
    }
    Some(b.ins(Op::Aggregate, &fields, helper_class(types, "Formatted`1", &[declared])?))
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
            let is_built = |id| b.module.method(id).is_some_and(|method| b.module.is_compiler_helper(method));
            let count =
                *b.func[list].args.last().filter(|_| matches!(b.func[list].op, Op::Call(id) if is_built(id)))?;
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
pub(super) fn format(b: &mut Builder, args: &[(Value, Ty)]) -> Pieces {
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

/// The handler of an interpolated string keeps the text so far in its first reference field, or in the handler that it wraps.
pub(super) fn text_so_far(b: &mut Builder, handler: Value) -> Result<Value> {
    let (types, owner) = (b.types(), b.pointee(handler));
    let fields = &types.layout(owner)?.fields;
    let index = fields.iter().position(|field| types.class_of(field.ty).is_some());
    if index.is_none() && fields.len() != 1 {
        refuse!(DynamicText, "this version of .NET builds interpolated strings in a way that we do not know");
    }
    let address = b.field_address(handler, Field { owner, index: index.unwrap_or(0) as u32 });
    if index.is_some() { Ok(address) } else { text_so_far(b, address) }
}

pub(super) fn interpolate(b: &mut Builder, name: &str, handler: Value, args: &[(Value, Ty)]) -> Result<Value> {
    let (types, so_far) = (b.types(), text_so_far(b, handler)?);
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
