//! The text of faults and of console output, which the satellite formats itself.

use crate::cxx::escape;
use crate::ir::Module;
use crate::lower::Site;

/// Upstream's runner does not have the properties that our messages name.
const SETTINGS: [(&str, &str); 2] = [
    ("HybRunner.ArenaBytes", "the variable HYBRIDIZER_ARENA_BYTES"),
    ("HybRunner.StackBytes", "the variable HYBRIDIZER_STACK_BYTES"),
];

/// A `site_type`.
pub fn row(module: &Module, site: &Site) -> String {
    let types = module.types;
    // A fault keeps its type if its message cannot be shown. What is printed has been checked.
    let format = site.message.native_format(types, site.fault.is_some()).unwrap_or_default();
    let (exception, format) = match &site.fault {
        Some(fault) => {
            let text = SETTINGS.iter().fold(format, |text, (ours, theirs)| text.replace(ours, theirs));
            (types.full_name(fault.exception) + if text.is_empty() { "" } else { ": " }, text.trim_start().into())
        }
        None => (String::new(), format),
    };
    let line = site.place.and_then(|place| module.span(place)).map(|span| format!("at {}:{}, ", span.file, span.line));
    let method = site.place.map(|place| format!("in {}, ", types.display_method(place.method)));
    let place = line.iter().chain(&method).cloned().collect::<String>();
    format!(r#"{{"{}", "{}", "{}", {}}},"#, escape(&exception), escape(&format), escape(&place), line.is_some())
}
