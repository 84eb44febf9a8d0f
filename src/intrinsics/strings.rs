//! Strings that a kernel makes. .NET's own IL builds most of them, on one leaf that allocates.
//!
//! A concatenation, an interpolation or a `ToString` is first an [`Op::Text`], which costs nothing if it only goes to the
//! console or into an exception. Those that are left when their function is finished become calls of the runtime's `Texts`.

use super::helpers::{call_helper, helper_class};
use super::{Call, Expansion};
use crate::diag::{Problem, Result};
use crate::ir::{Binary, Builder, Compare, Function, Message, Module, Op, Part, Value};
use crate::metadata::Primitive;
use crate::types::{Category, Field, Method, Ty, Types};
use crate::{problem, refuse};

/// .NET's limit.
const MAX_LENGTH: u64 = 0x3FFF_FFDF;

/// Whether the runtime has the code that strings need.
pub fn has_strings(types: &Types) -> bool {
    helper_class(types, "Texts", &[]).is_some()
}

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, b) = (call.types(), &mut *call.b);
    Ok(Some(match (class, call.name, call.args) {
        ("String", "FastAllocateString", &[length]) => allocate(b, length)?,
        // .NET's own tables then case letters, as the system's library would. Whatever else a culture decides must not go so.
        ("Globalization.GlobalizationMode", "get_Invariant", []) if only_cases(types, b.func.method) => b.bool(true),
        _ => return Ok(None),
    }))
}

fn only_cases(types: &Types, method: Method) -> bool {
    let name = types.method_name(method);
    types.is(method.owner, "System.Globalization.Ordinal")
        || matches!(&*name, "ToUpperInvariant" | "ToLowerInvariant" | "ToUpperOrdinal")
}

/// Whether a method formats, parses, hashes or builds text, or sizes a hash table. Such loops are seldom long.
pub fn is_brief_code(types: &Types, method: Method) -> bool {
    const CLASSES: [&str; 6] = [
        "Collections.HashHelpers",
        "Number",
        "Marvin",
        "Text.StringBuilder",
        "Text.ValueStringBuilder",
        "Globalization.",
    ];
    let name = types.full_name(method.owner);
    let class = name.strip_prefix("System.").filter(|_| types.is_library(method.owner));
    class.is_some_and(|class| CLASSES.iter().any(|known| class.starts_with(known)))
        || ["Texts", "Casing", "Collation"].iter().any(|class| helper_class(types, class, &[]) == Some(method.owner))
        || method.owner == types.string && types.method_name(method).contains("HashCode")
}

/// `new string(...)`, which .NET turns into a call of a static method.
pub fn new_string(b: &mut Builder, constructor: Method, args: &[Value]) -> Result<Value> {
    let types = b.types();
    b.call(types.find_method(types.string, "Ctor", &[], &types.signature(constructor)?.parameters)?, args)
}

/// A string is as many images of its class as hold its characters.
fn allocate(b: &mut Builder, length: Value) -> Result<Value> {
    let (types, image) = (b.types(), b.types().image(b.types().string));
    let (wide, unsigned) = (b.convert(length, Ty::I64), b.convert(length, Ty::U64));
    let is_too_long = b.compare_with(Compare::Gt, unsigned, MAX_LENGTH);
    b.fault_if(is_too_long, "OutOfMemoryException", "", &[])?;
    let bytes = b.string_bytes(wide);
    let rounded = b.binary_with(Binary::Add, bytes, u64::from(types.size(image)) - 1);
    let count = b.binary_with(Binary::Shr, rounded, types.size(image).ilog2().into());
    let text = b.ins(Op::Allocate, &[count], types.pointer(image));
    let (header, id) = (b.field_address(text, types.header()), b.type_id(types.string));
    b.store(header, id);
    let (address, length) = (b.field_address(text, Field { owner: image, index: 0 }), b.convert(length, Ty::I32));
    b.store(address, length);
    Ok(text)
}

/// How a value becomes a piece of a string.
enum Piece {
    String,
    Span,
    Char,
    Bool,
    Integer,
    Enum,
    /// The runtime's `Formatted<T>`, which has the format and the provider with it.
    Formatted(Ty),
    Nullable(Ty),
    /// One of .NET's numbers or the like.
    Formattable,
    /// An `IFormattable` of the user's.
    Custom,
    Object,
}

fn piece_for(types: &Types, ty: Ty, has_format: bool) -> Option<Piece> {
    let implements =
        |name| types.system(name, &[]).and_then(|interface| types.is_assignable(ty, interface)) == Ok(true);
    let argument = types.arguments(ty).first().copied();
    let is_ours = types.def(ty).is_some_and(|def| !types.assembly(def).is_framework);
    Some(match (ty.primitive(), argument) {
        _ if ty == types.string => Piece::String,
        (Some(Primitive::Char), _) => Piece::Char,
        (Some(Primitive::Bool), _) => Piece::Bool,
        _ if ty.is_integer() && !has_format => Piece::Integer,
        _ if matches!(types.category(ty), Some(Category::Enum(_))) => (!has_format).then_some(Piece::Enum)?,
        (_, Some(_)) if is_span_of_chars(types, ty) => Piece::Span,
        (_, Some(inner)) if types.nullable_of(ty).is_some() => {
            piece_for(types, inner, has_format).map(|_| Piece::Nullable(inner))?
        }
        (_, Some(inner)) if helper_class(types, "Formatted`1", &[inner]) == Some(ty) => {
            piece_for(types, inner, true).map(|_| Piece::Formatted(inner))?
        }
        _ if is_ours && implements("IFormattable") => Piece::Custom,
        _ if is_ours && overrides_to_string(types, ty) || types.is(ty, "System.Text.StringBuilder") => Piece::Object,
        _ if types.category(ty) != Some(Category::Interface) && implements("ISpanFormattable") => Piece::Formattable,
        _ => return None,
    })
}

pub fn is_span_of_chars(types: &Types, ty: Ty) -> bool {
    (types.is(ty, "System.ReadOnlySpan`1") || types.is(ty, "System.Span`1"))
        && *types.arguments(ty) == [Ty::of(Primitive::Char)]
}

/// The inherited `ToString` gives the type's name. Behind a reference there may be a class that overrides it.
fn overrides_to_string(types: &Types, ty: Ty) -> bool {
    types.is_reference(ty) && types.class_of(types.repr(ty)).is_some()
        || !types.methods_named(ty, "ToString").is_empty()
}

/// Whether a text with this message can become a real string.
pub fn can_make_string(types: &Types, message: &Message) -> bool {
    let is_known = |part: &Part| match part {
        Part::Literal(_) => true,
        Part::Value(ty, spec) => piece_for(types, *ty, spec.contains(':')).is_some(),
        _ => false,
    };
    has_strings(types) && message.0.iter().all(is_known)
}

pub fn why_no_string(types: &Types, message: &Message) -> Problem {
    let unformattable = |part: &Part| match part {
        Part::Value(ty, spec) => piece_for(types, *ty, spec.contains(':')).is_none().then_some(*ty),
        _ => None,
    };
    match message.0.iter().find_map(unformattable) {
        _ if !has_strings(types) => problem!(
            DynamicText,
            "with Hybridizer's runtime, a kernel can build text only where it goes straight to Console.Write or into an exception";
            "reference the OpenHybridizer package in its place"
        ),
        Some(ty) => problem!(
            DynamicText,
            "a kernel cannot make this string of a '{}'", types.display(ty);
            "format its fields, or override ToString"
        ),
        None => problem!(
            DynamicText,
            "a kernel cannot make this string, which needs reflection, .NET's resources or a format that is not constant";
            "use an interpolated string, or build the text on the host"
        ),
    }
}

/// Builds each text of a function as a real string, where that can be done. Says whether there was one.
pub fn make_strings(module: &Module, func: &mut Function) -> bool {
    let types = module.types;
    Builder::rewrite(module, func, |b, inst| {
        let (args, ty) = (b.func[inst].args.clone(), b.ty(inst));
        match b.func[inst].op.clone() {
            Op::Text(message) if can_make_string(types, &message) => {
                let text = concatenate(b, &message, &args);
                Some(b.fit_result(text, ty))
            }
            Op::Print(message) => print_as_strings(b, &message, &args),
            _ => None,
        }
    })
}

/// The host formats numbers, enums and strings. Anything else reaches it as a string.
fn print_as_strings(b: &mut Builder, message: &Message, values: &[Value]) -> Option<Value> {
    let (types, mut parts, mut values) = (b.types(), message.0.to_vec(), values.to_vec());
    let holes = parts.iter_mut().filter(|part| matches!(part, Part::Value(..)));
    for (part, value) in holes.zip(&mut values) {
        let alone = Message::new([part.clone()]);
        if !alone.value_types().all(|ty| ty == types.string || types.is_printable(ty)) && can_make_string(types, &alone)
        {
            let text = concatenate(b, &alone, &[*value]);
            (*value, *part) = (b.fit_result(text, types.repr(types.string)), Part::Value(types.string, "".into()));
        }
    }
    (parts != *message.0).then(|| b.ins(Op::Print(Message::new(parts)), &values, Ty::VOID))
}

fn texts(b: &mut Builder, name: &str, arguments: &[Ty], args: &[Value]) -> Result<Value> {
    call_helper(b, "Texts", name, arguments, args)
}

fn concatenate(b: &mut Builder, message: &Message, values: &[Value]) -> Result<Value> {
    let (types, mut values, mut pieces) = (b.types(), values.iter().copied(), Vec::new());
    for part in message.0.iter() {
        pieces.push(match part {
            Part::Literal(text) if text.is_empty() => continue,
            Part::Literal(text) => b.text_literal(text),
            Part::Value(ty, spec) => hole(b, values.next().expect("each hole has a value"), *ty, spec)?,
            _ => unreachable!("it can be made"),
        });
    }
    // These give a string that is not null, and that escape analysis knows nothing of yet.
    if let ([piece], [Part::Value(ty, _)]) = (&pieces[..], &message.0[..])
        && !types.holds_pointers(types.repr(*ty))
        && matches!(piece_for(types, *ty, true), Some(Piece::Char | Piece::Bool | Piece::Formattable))
    {
        return Ok(*piece);
    }
    let (mut length, mut placed) = (b.zero(Ty::I64), Vec::new());
    for piece in pieces {
        let span = as_span(b, piece)?;
        placed.push([length, span]);
        let own = b.extract(span, 1);
        let own = b.convert(own, Ty::I64);
        length = b.binary(Binary::Add, length, own);
    }
    let text = texts(b, "Allocate", &[], &[length])?;
    placed.into_iter().try_for_each(|[at, span]| texts(b, "Put", &[], &[text, at, span]).map(drop))?;
    Ok(text)
}

/// A string or any span of characters, as a `ReadOnlySpan<char>`.
fn as_span(b: &mut Builder, piece: Value) -> Result<Value> {
    if b.types().is_scalar(b.ty(piece)) {
        return texts(b, "SpanOf", &[], &[piece]);
    }
    let fields = [0, 1].map(|field| b.extract(piece, field));
    Ok(b.ins(Op::Aggregate, &fields, b.types().system("ReadOnlySpan`1", &[Ty::of(Primitive::Char)])?))
}

/// `spec` is what follows the value in an interpolated string, such as `,8:F2`.
fn hole(b: &mut Builder, value: Value, ty: Ty, spec: &str) -> Result<Value> {
    let (alignment, format) = spec.split_once(':').map_or((spec, None), |(before, format)| (before, Some(format)));
    let (format, provider) = (format.map(|format| b.text_literal(format)), b.zero(b.types().object_pointer()));
    let piece = format_value(b, value, ty, format, provider)?;
    if alignment.is_empty() {
        return Ok(piece);
    }
    let Ok(alignment) = alignment.trim_start_matches(',').trim().parse() else {
        refuse!(DynamicText, "'{alignment}' is not an alignment")
    };
    let args = [as_span(b, piece)?, b.int(alignment)];
    texts(b, "Aligned", &[], &args)
}

/// A string, which may be null, or a span.
fn format_value(b: &mut Builder, value: Value, ty: Ty, format: Option<Value>, provider: Value) -> Result<Value> {
    let (types, null) = (b.types(), b.zero(b.types().repr(b.types().string)));
    let in_full = [value, format.unwrap_or(null), provider];
    match piece_for(types, ty, format.is_some()).expect("it can be made") {
        Piece::String | Piece::Span => Ok(value),
        Piece::Char => texts(b, "OfChar", &[], &[value]),
        Piece::Bool => texts(b, "OfBool", &[], &[value]),
        Piece::Integer if ty.is_signed() => texts(b, "OfSigned", &[], &[value, provider]),
        Piece::Integer => texts(b, "OfUnsigned", &[], &[value]),
        Piece::Enum => texts(b, "OfEnum", &[ty, types.underlying(ty)], &[value]),
        Piece::Formatted(inner) => {
            let [value, format, provider] = [0, 1, 2].map(|field| b.extract(value, field));
            format_value(b, value, inner, Some(format).filter(|&format| format != null), provider)
        }
        Piece::Nullable(inner) => {
            let [has_value, value] = [0, 1].map(|field| b.extract(value, field));
            b.conditional(has_value, |b| format_value(b, value, inner, format, provider), |_| Ok(null))
        }
        Piece::Formattable => texts(b, "OfFormattable", &[ty], &in_full),
        Piece::Custom => texts(b, "OfCustom", &[ty], &in_full),
        Piece::Object => texts(b, "OfObject", &[ty], &[value]),
    }
}
