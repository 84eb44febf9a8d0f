//! The text of faults and of console output, for the formatter in `builtins/common/97-upstream-text.h`.

use crate::cxx::escape;
use crate::diag::{Diagnostics, Result};
use crate::ir::{Message, Module, Part};
use crate::lower::Site;
use crate::metadata::Primitive;
use crate::refuse;
use crate::types::{Ty, Types};

const MAX_PRECISION: i32 = 300;
/// Upstream's runner does not have the properties that our messages name.
const SETTINGS: [(&str, &str); 2] = [
    ("HybRunner.ArenaBytes", "the variable HYBRIDIZER_ARENA_BYTES"),
    ("HybRunner.StackBytes", "the variable HYBRIDIZER_STACK_BYTES"),
];

/// A `site_type`.
pub fn row(module: &Module, site: &Site, diagnostics: &mut Diagnostics) -> String {
    let types = module.types;
    let (exception, format) = match &site.fault {
        Some(fault) => {
            let text = format(types, &site.message, &|ty| types.underlying(ty)).unwrap_or_default();
            let text = SETTINGS.iter().fold(text, |text, (ours, theirs)| text.replace(ours, theirs));
            (types.full_name(fault.exception) + if text.is_empty() { "" } else { ": " }, text.trim_start().into())
        }
        None => {
            let report = |problem| {
                let locs: Vec<_> = site.place.map(|place| module.loc(place)).into_iter().collect();
                diagnostics.push(module.locate(super::limit(problem), &locs))
            };
            (String::new(), format(types, &site.message, &|ty| ty).map_err(report).unwrap_or_default())
        }
    };
    let line = site.place.and_then(|place| module.span(place)).map(|span| format!("at {}:{}, ", span.file, span.line));
    let method = site.place.map(|place| format!("in {}, ", types.display_method(place.method)));
    let place = line.iter().chain(&method).cloned().collect::<String>();
    format!(r#"{{"{}", "{}", "{}", {}}},"#, escape(&exception), escape(&format), escape(&place), line.is_some())
}

fn format(types: &Types, message: &Message, shown_as: &dyn Fn(Ty) -> Ty) -> Result<String> {
    let piece = |part: &Part| match part {
        Part::Literal(text) => Ok(text.replace('{', "{{")),
        Part::Value(ty, spec) => hole(types, shown_as(*ty), spec),
        Part::Parameter(Some(name)) => Ok(format!(" (Parameter '{}')", name.replace('{', "{{"))),
        Part::Parameter(None) | Part::Unknown => Ok(String::new()),
    };
    message.0.iter().map(piece).collect()
}

fn hole(types: &Types, ty: Ty, spec: &str) -> Result<String> {
    let (kind, letters) = match ty.primitive() {
        Some(Primitive::Bool) => ('b', None),
        Some(Primitive::Char) => ('c', None),
        Some(_) if ty.is_float() => ('f', Some("EFGNR")),
        Some(_) => (if ty.is_signed() { 'i' } else { 'u' }, Some("DEFGNX")),
        None if ty == types.string => ('s', None),
        None => refuse!(UpstreamLimit, "cannot format a '{}' for a kernel; cast it to a number", types.display(ty)),
    };
    let (alignment, format) = spec.split_once(':').unwrap_or((spec, ""));
    let number = |text: &str, otherwise| if text.is_empty() { Some(otherwise) } else { text.parse::<i32>().ok() };
    let mut format = if letters.is_none() || format.is_empty() { "G" } else { format }.chars();
    let letter = format.next().filter(|letter| letters.is_none_or(|known| known.contains(letter.to_ascii_uppercase())));
    let is_plain = format.as_str().bytes().all(|byte| byte.is_ascii_digit());
    let precision = number(format.as_str(), -1).filter(|&precision| is_plain && precision <= MAX_PRECISION);
    let (Some(letter), Some(precision), Some(alignment)) =
        (letter, precision, number(alignment.trim_start_matches(',').trim(), 0))
    else {
        refuse!(
            UpstreamLimit,
            "cannot apply the format '{spec}' for a kernel; use D, E, F, G, N or X, with a precision"
        );
    };
    Ok(format!("{{{kind}{}{letter}{precision},{alignment}}}", ty.bits() / 8))
}
