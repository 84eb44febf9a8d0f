//! The C++ that we write, as a tree. Variables get their names only when it is printed.

use crate::ir::{Block, Compare, Loc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A name or a literal.
    Atom(String),
    Var(Var),
    Prefix(&'static str, Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    /// True if the operands are floats, whose comparisons have no simple opposite.
    Compare(Compare, bool, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    /// True if an assignment would make the same conversion by itself.
    Cast(String, bool, Box<Expr>),
    Member(Box<Expr>, String),
    Index(Box<[Expr; 2]>),
    /// Items with commas between them, such as a call or a braced list.
    List {
        open: String,
        items: Vec<Expr>,
        close: String,
        has_effects: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// With a comment.
    Expr(Expr, Option<String>),
    Assign(Expr, Expr),
    Declare(Var, Option<Expr>),
    If(Expr, Vec<Line>, Vec<Line>),
    Loop(Box<Loop>),
    /// Each arm has its case labels; none means `default`.
    Switch(Expr, Vec<(Vec<String>, Vec<Line>)>),
    Goto(Block),
    Label(Block),
    Break,
    Continue,
    Return(Option<Expr>),
    /// Follows a call that never returns.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub header: Block,
    /// At most one statement each.
    pub init: Vec<Line>,
    pub step: Vec<Line>,
    pub condition: Option<Expr>,
    pub tests_last: bool,
    pub body: Vec<Line>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub stmt: Stmt,
    pub loc: Loc,
}

impl PartialEq for Line {
    fn eq(&self, other: &Line) -> bool {
        self.stmt == other.stmt
    }
}

impl Expr {
    pub fn atom(text: impl Into<String>) -> Expr {
        Expr::Atom(text.into())
    }

    pub fn binary(op: &'static str, left: Expr, right: Expr) -> Expr {
        Expr::Binary(op, Box::new([left, right]))
    }

    pub fn index(self, index: Expr) -> Expr {
        Expr::Index(Box::new([self, index]))
    }

    pub fn member(self, name: impl Into<String>) -> Expr {
        Expr::Member(Box::new(self), name.into())
    }

    pub fn list(open: impl Into<String>, items: Vec<Expr>, close: impl Into<String>) -> Expr {
        Expr::List { open: open.into(), items, close: close.into(), has_effects: false }
    }

    /// A call that only computes its result.
    pub fn call(function: &str, args: Vec<Expr>) -> Expr {
        Expr::list(format!("{function}("), args, ")")
    }

    pub fn deref(self) -> Expr {
        match self {
            Expr::Prefix("&", place) => *place,
            pointer => Expr::Prefix("*", Box::new(pointer)),
        }
    }

    pub fn address(self) -> Expr {
        match self {
            Expr::Prefix("*", pointer) => *pointer,
            place => Expr::Prefix("&", Box::new(place)),
        }
    }

    pub fn negated(self) -> Expr {
        match self {
            Expr::Prefix("!", inner) => *inner,
            Expr::Compare(op, is_float, operands) if !is_float || op.is_equality() => {
                Expr::Compare(op.negated(), is_float, operands)
            }
            Expr::Binary(op @ ("&&" | "||"), operands) => {
                Expr::Binary(if op == "&&" { "||" } else { "&&" }, Box::new(operands.map(Expr::negated)))
            }
            other => Expr::Prefix("!", Box::new(other)),
        }
    }

    /// For a place where C++ converts to the right type anyway.
    pub fn converted(&self) -> &Expr {
        match self {
            Expr::Cast(_, true, inner) => inner,
            other => other,
        }
    }

    pub fn children(&self) -> &[Expr] {
        match self {
            Expr::Atom(_) | Expr::Var(_) => &[],
            Expr::Prefix(_, inner) | Expr::Cast(.., inner) | Expr::Member(inner, _) => std::slice::from_ref(inner),
            Expr::Binary(_, operands) | Expr::Compare(.., operands) | Expr::Index(operands) => &operands[..],
            Expr::Conditional(operands) => &operands[..],
            Expr::List { items, .. } => items,
        }
    }

    fn children_mut(&mut self) -> &mut [Expr] {
        match self {
            Expr::Atom(_) | Expr::Var(_) => &mut [],
            Expr::Prefix(_, inner) | Expr::Cast(.., inner) | Expr::Member(inner, _) => std::slice::from_mut(inner),
            Expr::Binary(_, operands) | Expr::Compare(.., operands) | Expr::Index(operands) => &mut operands[..],
            Expr::Conditional(operands) => &mut operands[..],
            Expr::List { items, .. } => items,
        }
    }

    pub fn each_var(&self, visit: &mut impl FnMut(Var)) {
        match self {
            Expr::Var(var) => visit(*var),
            _ => self.children().iter().for_each(|child| child.each_var(visit)),
        }
    }

    pub fn mentions(&self, var: Var) -> bool {
        *self == Expr::Var(var) || self.children().iter().any(|child| child.mentions(var))
    }

    pub fn has_effects(&self) -> bool {
        matches!(self, Expr::List { has_effects: true, .. }) || self.children().iter().any(Expr::has_effects)
    }

    pub fn size(&self) -> usize {
        1 + self.children().iter().map(Expr::size).sum::<usize>()
    }

    pub fn substitute(&mut self, var: Var, value: &Expr) {
        match self {
            Expr::Var(found) if *found == var => *self = value.clone(),
            _ => self.children_mut().iter_mut().for_each(|child| child.substitute(var, value)),
        }
    }
}

impl Stmt {
    pub fn at(self, loc: Loc) -> Line {
        Line { stmt: self, loc }
    }

    /// The expressions that belong to the statement itself.
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        match self {
            Stmt::Expr(expr, _) | Stmt::If(expr, ..) | Stmt::Switch(expr, _) => vec![expr],
            Stmt::Assign(place, value) => vec![place, value],
            Stmt::Declare(_, value) | Stmt::Return(value) => value.iter_mut().collect(),
            Stmt::Loop(found) => found.condition.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// The statement lists directly inside it.
    pub fn bodies(&mut self) -> Vec<&mut Vec<Line>> {
        match self {
            Stmt::If(_, then, otherwise) => vec![then, otherwise],
            Stmt::Loop(found) => vec![&mut found.init, &mut found.body, &mut found.step],
            Stmt::Switch(_, arms) => arms.iter_mut().map(|(_, body)| body).collect(),
            _ => Vec::new(),
        }
    }

    pub fn assigned_var(&self) -> Option<Var> {
        if let Stmt::Assign(Expr::Var(var), _) = self { Some(*var) } else { None }
    }
}

/// Visits every statement, outer ones first.
pub fn walk(lines: &mut [Line], visit: &mut impl FnMut(&mut Stmt)) {
    for line in lines {
        visit(&mut line.stmt);
        line.stmt.bodies().into_iter().for_each(|body| walk(body, visit));
    }
}

/// Whether control is known not to run off the end of these statements.
pub fn ends_in_jump(lines: &[Line]) -> bool {
    // Each link of an `else if` chain asks, so following it to its end would be quadratic.
    jumps_within(lines, 32)
}

fn jumps_within(lines: &[Line], depth: u32) -> bool {
    match lines.last().map(|line| &line.stmt) {
        Some(Stmt::Goto(_) | Stmt::Break | Stmt::Continue | Stmt::Return(_) | Stmt::Unreachable) => true,
        Some(Stmt::If(_, then, otherwise)) if depth > 0 => {
            jumps_within(then, depth - 1) && jumps_within(otherwise, depth - 1)
        }
        _ => false,
    }
}
