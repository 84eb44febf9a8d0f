//! Problems in the user's input: codes, locations and call chains.

mod code;
mod render;

pub use code::Code;
pub use render::{render_excerpt, render_msbuild};
use std::rc::Rc;

/// What is wrong, before we know where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub code: Code,
    pub message: Rc<Wording>,
}

/// Displays as one sentence. The parts are apart so that one problem can be quoted inside another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wording {
    pub reason: String,
    /// What the user can do about it.
    pub advice: Option<String>,
}

impl std::fmt::Display for Wording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.advice {
            Some(advice) => write!(f, "{}; {advice}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

pub type Result<T> = std::result::Result<T, Problem>;

/// Makes a [`Problem`] from a code's name and a format string, and after a `;` another for the advice.
#[macro_export]
macro_rules! problem {
    ($code:ident, $reason:literal $(, $argument:expr)*; $($advice:tt)+) => {
        $crate::diag::Problem::new($crate::diag::Code::$code, format!($reason $(, $argument)*), Some(format!($($advice)+)))
    };
    ($code:ident, $($reason:tt)+) => {
        $crate::diag::Problem::new($crate::diag::Code::$code, format!($($reason)+), None)
    };
}

/// Returns a [`Problem`] from the enclosing function.
#[macro_export]
macro_rules! refuse {
    ($($problem:tt)*) => { return Err($crate::problem!($($problem)*)) };
}

/// A range of a source file. Lines and columns start at 1; line 0 stands for the whole file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: Rc<str>,
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

impl Span {
    pub fn line(file: &str, line: u32) -> Span {
        Span { file: file.into(), line, column: 1, end_line: line, end_column: 1 }
    }

    pub fn file(path: &std::path::Path) -> Span {
        Span::line(&path.to_string_lossy(), 0)
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}({line},{})", self.file, self.column),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub problem: Problem,
    pub span: Option<Span>,
    /// Further lines, such as the calls that lead here.
    pub notes: Vec<String>,
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.problem.code.is_error()
    }
}

impl Problem {
    pub fn new(code: Code, reason: String, advice: Option<String>) -> Problem {
        Problem { code, message: Rc::new(Wording { reason, advice }) }
    }

    pub fn at(self, span: Span) -> Diagnostic {
        Diagnostic { problem: self, span: Some(span), notes: Vec::new() }
    }
}

impl From<Problem> for Diagnostic {
    fn from(problem: Problem) -> Diagnostic {
        Diagnostic { problem, span: None, notes: Vec::new() }
    }
}

/// The diagnostics of one run. A problem is reported once per place, however many paths reach it.
#[derive(Default)]
pub struct Diagnostics {
    list: Vec<Diagnostic>,
    seen: rustc_hash::FxHashSet<(Problem, Option<Span>, Option<String>)>,
}

impl Diagnostics {
    pub fn push(&mut self, diagnostic: impl Into<Diagnostic>) {
        let diagnostic = diagnostic.into();
        // With no line, the first note names the place.
        let method = diagnostic.notes.first().filter(|_| diagnostic.span.as_ref().is_some_and(|span| span.line == 0));
        if self.seen.insert((diagnostic.problem.clone(), diagnostic.span.clone(), method.cloned())) {
            self.list.push(diagnostic);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors() > 0
    }

    pub fn errors(&self) -> usize {
        self.list.iter().filter(|diagnostic| diagnostic.is_error()).count()
    }

    pub fn found_no_kernels(&self) -> bool {
        self.list.iter().any(|diagnostic| diagnostic.problem.code == Code::NoEntryPoint && diagnostic.span.is_none())
    }

    /// In the order of the source.
    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        self.list.sort_by(|a, b| a.span.cmp(&b.span));
        self.list
    }
}
