//! Diagnostics as text.

use super::{Diagnostic, Span};
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The canonical MSBuild form, which IDEs turn into links.
pub fn render_msbuild(diagnostic: &Diagnostic) -> String {
    let origin = diagnostic.span.as_ref().map_or("hybridizer ".to_owned(), Span::to_string);
    let severity = if diagnostic.is_error() { "error" } else { "warning" };
    let code = diagnostic.problem.code;
    let message = fix_articles(&diagnostic.problem.message.to_string());
    let mut text = one_line(&format!("{origin}: {severity} {code}: {message}"));
    for note in &diagnostic.notes {
        text += &one_line(&format!("{origin}: message {code}: {note}"));
    }
    text
}

/// Messages say "a '{type}'" without knowing the name.
fn fix_articles(message: &str) -> String {
    let mut pieces = message.split("a '");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_article = text.is_empty() || text.ends_with(' ');
        let starts_with_vowel = piece.starts_with(|c| "aeioAEIO".contains(c));
        text.extend([if is_article && starts_with_vowel { "an '" } else { "a '" }, piece]);
    }
    text
}

/// Names come from the input, and must not start a line of their own or drive the terminal.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}") + "\n"
}

/// The statement that a span covers, underlined. `None` if the file is not there, or has changed too much.
pub fn render_excerpt(span: &Span, renderer: &Renderer) -> Option<String> {
    let index = span.line.checked_sub(1).filter(|_| std::path::Path::new(&*span.file).is_file())?;
    let source = std::fs::read_to_string(&*span.file).ok()?;
    let line = source.trim_start_matches('\u{feff}').lines().nth(index as usize)?;
    let offset = |column: u32| {
        let mut units = 0;
        line.char_indices().find_map(|(at, c)| {
            units += c.len_utf16() as u32;
            (units >= column).then_some(at)
        })
    };
    let start = offset(span.column)?;
    let end = offset(span.end_column).filter(|&end| span.end_line == span.line && end > start).unwrap_or(line.len());
    let snippet =
        Snippet::source(line).line_start(span.line as usize).annotation(AnnotationKind::Primary.span(start..end));
    Some(renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]) + "\n")
}
