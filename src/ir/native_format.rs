//! Messages as the support code formats them, for a host that cannot. `builtins/common/upstream-text.h` reads these.

use super::{Message, Part};
use crate::diag::Result;
use crate::metadata::Primitive;
use crate::refuse;
use crate::types::{Ty, Types};

const MAX_PRECISION: i32 = 300;

impl Message {
    pub fn native_format(&self, types: &Types, enums_as_numbers: bool) -> Result<String> {
        let piece = |part: &Part| match part {
            Part::Literal(text) => Ok(text.replace('{', "{{")),
            Part::Value(ty, spec) => hole(types, if enums_as_numbers { types.underlying(*ty) } else { *ty }, spec),
            Part::Parameter(Some(name)) => Ok(format!(" (Parameter '{}')", name.replace('{', "{{"))),
            Part::NewLine => Ok("\n".into()),
            Part::Parameter(None) | Part::Field(..) | Part::KnownField(..) | Part::ToListeners | Part::Unknown => {
                Ok(String::new())
            }
        };
        self.0.iter().map(piece).collect()
    }
}

fn hole(types: &Types, ty: Ty, spec: &str) -> Result<String> {
    let (kind, letters) = match ty.primitive() {
        Some(Primitive::Bool) => ('b', None),
        Some(Primitive::Char) => ('c', None),
        Some(_) if ty.is_float() => ('f', Some("EFGNR")),
        Some(_) => (if ty.is_signed() { 'i' } else { 'u' }, Some("DEFGNX")),
        None if ty == types.string => ('s', None),
        None => refuse!(UpstreamLimit, "cannot format a '{}' for a kernel", types.display(ty); "cast it to a number"),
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
            "cannot apply the format '{spec}' for a kernel";
            "use D, E, F, G, N or X, with a precision"
        );
    };
    Ok(format!("{{{kind}{}{letter}{precision},{alignment}}}", types.size(types.repr(ty))))
}
