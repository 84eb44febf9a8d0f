//! What each optimisation did to a kernel, or what stood in its way: the text behind `--report`.

use crate::ir::{Loc, Module};
use crate::types::Method;
use indexmap::IndexSet;
use std::fmt::Write;

#[derive(Default)]
pub struct Report {
    lines: IndexSet<(Method, Loc, String)>,
}

impl Report {
    pub fn applied(&mut self, within: Method, loc: Loc, what: impl std::fmt::Display) {
        self.lines.insert((within, loc, format!("applied: {what}")));
    }

    pub fn blocked(&mut self, within: Method, loc: Loc, what: &str, why: impl std::fmt::Display) {
        self.lines.insert((within, loc, format!("blocked: {what}, because {why}")));
    }

    /// By method, then by line.
    pub fn render(&self, module: &Module) -> String {
        let mut lines: Vec<_> = self
            .lines
            .iter()
            .map(|(method, loc, text)| {
                let span = module.user_place(*loc).and_then(|place| module.span(place));
                (module.types.display_method(*method), span, text)
            })
            .collect();
        lines.sort();
        lines.dedup();
        let mut text = String::new();
        for group in lines.chunk_by(|a, b| a.0 == b.0) {
            _ = writeln!(text, "{} ({})", group[0].0, module.types.flavor.name());
            for (_, span, line) in group {
                _ = writeln!(text, "    {}{line}", span.as_ref().map(|span| format!("{span}: ")).unwrap_or_default());
            }
        }
        text
    }
}
