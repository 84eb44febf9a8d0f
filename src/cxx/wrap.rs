//! Breaks long lines of C++ where a person would: outside brackets before inside, and at the loosest operator first.
//!
//! It works on text, so that statements, data and what the templates write all get the same treatment. It only ever
//! changes white space outside literals.

use std::ops::Range;

pub const WIDTH: usize = 120;
/// What deeply indented code still gets, beyond its indentation.
const LEAST_ROOM: usize = 60;
const STEP: usize = 4;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Joint {
    Semicolon,
    /// After a comma, a case label, or the bracket that opens a list.
    Item,
    Assignment,
    Choice,
    /// Before a binary operator, with its place in `OPERATORS`.
    Operator(usize),
}

const OPERATORS: [&[&str]; 9] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// A place where a line may end.
struct Break {
    /// The space that the line's end would replace. It is empty after a bracket.
    gap: Range<usize>,
    depth: u32,
    joint: Joint,
}

/// Whole lines, each broken if it is too long.
pub fn wrap(text: &str) -> String {
    text.split('\n').flat_map(break_line).collect::<Vec<_>>().join("\n")
}

/// One line with its indentation, as lines that fit if its words allow.
pub fn break_line(line: &str) -> Vec<String> {
    let text = line.trim_start();
    let indent = line.len() - text.len();
    let width = WIDTH.max(indent + LEAST_ROOM);
    if line.len() <= width || text.starts_with('#') {
        return vec![line.to_owned()];
    }
    if let Some(words) = text.strip_prefix("// ") {
        return break_comment(&line[..indent], words, width);
    }
    let (breaks, end) = scan(text);
    let (code, note) = (text[..end].trim_end(), &text[end..]);
    let mut layout = Layout { code, width, lines: Vec::new(), line: " ".repeat(indent) };
    layout.lines.extend((!note.is_empty()).then(|| format!("{}{note}", layout.line)));
    // The rest of a head must not look like the body that follows it.
    layout.place(0..code.len(), &breaks, indent + if code.ends_with('{') { 2 * STEP } else { STEP });
    layout.lines.push(layout.line);
    layout.lines
}

fn break_comment(margin: &str, words: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in words.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{margin}// {word}")),
        }
    }
    lines
}

/// The places to break, and where the code ends and its comment starts.
fn scan(text: &str) -> (Vec<Break>, usize) {
    let (bytes, mut breaks, mut depth) = (text.as_bytes(), Vec::new(), 0u32);
    let (mut quote, mut is_escaped) = (None, false);
    for (at, &byte) in bytes.iter().enumerate() {
        if let Some(open) = quote {
            quote = Some(open).filter(|_| byte != open || is_escaped);
            is_escaped = byte == b'\\' && !is_escaped;
            continue;
        }
        let (previous, next) = (at.checked_sub(1).map(|at| bytes[at]), bytes.get(at + 1).copied());
        let follows_name = previous.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_>".contains(&byte));
        match byte {
            b'"' | b'\'' => quote = Some(byte),
            b'/' if next == Some(b'/') => return (breaks, at),
            b'(' | b'{' if follows_name && next.is_some_and(|next| !b")} ".contains(&next)) => {
                depth += 1;
                breaks.push(Break { gap: at + 1..at + 1, depth, joint: Joint::Item });
            }
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            // An operator has spaces around it, and a template's brackets do not.
            b'<' if follows_name => depth += 1,
            b'>' if !text[..at].trim_end_matches('>').ends_with([' ', '-']) => depth = depth.saturating_sub(1),
            b' ' => breaks.extend(joint_between(&text[..at], &text[at + 1..]).map(|joint| Break {
                gap: at..at + 1,
                depth,
                joint,
            })),
            _ => {}
        }
    }
    (breaks, text.len())
}

fn joint_between(before: &str, after: &str) -> Option<Joint> {
    let (previous, next) = (before.rsplit(' ').next()?, after.split(' ').next()?);
    let level = |word: &str| OPERATORS.iter().position(|operators| operators.contains(&word));
    let is_assignment = |word: &str| word.strip_suffix('=').is_some_and(|op| op.is_empty() || level(op).is_some());
    match next {
        _ if next.is_empty() || next.starts_with(['}', ')']) || next.starts_with("//") => None,
        "?" | ":" => Some(Joint::Choice),
        _ if previous.ends_with(';') => Some(Joint::Semicolon),
        _ if previous.ends_with([',', '{']) || previous != ":" && previous.ends_with(':') => Some(Joint::Item),
        _ if is_assignment(previous) && level(previous).is_none() => Some(Joint::Assignment),
        _ => level(next).map(Joint::Operator),
    }
}

struct Layout<'a> {
    code: &'a str,
    width: usize,
    lines: Vec<String>,
    /// The one being filled.
    line: String,
}

impl Layout<'_> {
    /// Appends a range of the code, given the breaks within it. The lines that it starts have at least this indentation.
    fn place(&mut self, range: Range<usize>, breaks: &[Break], indent: usize) {
        let loosest = breaks.iter().map(|found| (found.depth, found.joint)).min();
        let Some((depth, joint)) = loosest.filter(|_| self.line.len() + range.len() > self.width) else {
            return self.line.push_str(&self.code[range]);
        };
        let indent = indent.min(self.width - LEAST_ROOM / 2);
        let is_chosen = |found: &Break| (found.depth, found.joint) == (depth, joint);
        let mut gaps = breaks.iter().filter(|found| is_chosen(found)).map(|found| found.gap.clone());
        let (mut gap, mut was_broken, mut has_new_line) = (range.start..range.start, false, false);
        for (index, inner) in breaks.split(is_chosen).enumerate() {
            let next = gaps.next().unwrap_or(range.end..range.end);
            let part = gap.end..next.start;
            let overflows = self.line.len() + gap.len() + part.len() > self.width;
            // A value or a first argument that is too long for any line may as well start on this one.
            let hangs = (joint == Joint::Assignment || gap.is_empty())
                && indent + part.len() > self.width
                && self.line.len() + LEAST_ROOM / 2 < self.width;
            // In a chain of choices, each later condition keeps its value beside it.
            let is_arm = joint == Joint::Choice && (index == 1 || self.code[part.clone()].starts_with(':'));
            let takes_own_line = joint == Joint::Semicolon || is_arm || was_broken;
            if index > 0 && !hangs && (overflows || takes_own_line) {
                self.lines.push(std::mem::replace(&mut self.line, " ".repeat(indent)));
                has_new_line = true;
            } else {
                self.line.push_str(&self.code[gap]);
            }
            let (count, is_alone) = (self.lines.len(), !has_new_line && next.start == range.end);
            self.place(part, inner, if is_alone { indent } else { indent + STEP });
            (gap, was_broken) = (next, self.lines.len() > count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With each capital letter standing for a name of 40 columns.
    fn broken(line: &str) -> String {
        let letters = || ('A'..='Z').map(|letter| (letter.to_string(), letter.to_string().repeat(40)));
        let long = letters().fold(line.to_owned(), |text, (letter, name)| text.replace(&letter, &name));
        letters().fold(wrap(&long), |text, (letter, name)| text.replace(&name, &letter))
    }

    #[test]
    fn the_loosest_operator_outside_brackets_breaks_first() {
        assert_eq!(broken("x = A * (B + c) + D * E;"), "x = A * (B + c)\n    + D * E;");
        assert_eq!(broken("if (A < b && C > d || E <= F) {"), "if (A < b && C > d\n        || E <= F) {");
        assert_eq!(broken("return A ? B : C;"), "return A\n    ? B\n    : C;");
        assert_eq!(broken("return a ? A : b ? B : C;"), "return a\n    ? A\n    : b ? B\n    : C;");
        assert_eq!(broken("for (i = A; i < B; i += C) {"), "for (i = A;\n        i < B;\n        i += C) {");
    }

    #[test]
    fn lists_fill_their_lines_and_templates_stay_whole() {
        assert_eq!(broken("  f(A, p->B, t<c, D>{e}, g);"), "  f(A, p->B,\n      t<c, D>{e}, g);");
        assert_eq!(broken("A B = f(C, d);"), "A B =\n    f(C, d);");
    }

    #[test]
    fn literals_and_directives_stay_whole_and_comments_stay_comments() {
        for line in [r#""A, \" + B, // C""#, "#define A B + C"] {
            assert_eq!(broken(line), line);
        }
        assert_eq!(broken("  // A, B, C"), "  // A, B,\n  // C");
        assert_eq!(broken("  f(A, B);  // C, d"), "  // C, d\n  f(A, B);");
    }
}
