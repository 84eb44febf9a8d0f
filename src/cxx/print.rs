//! Prints a function's statements, for every flavor, naming its variables as they are declared.

use super::Unit;
use super::function::Body;
use super::namer::{comment, escape};
use super::tree::{Expr, Line, Loop, Stmt, Var, ends_in_jump};
use super::variables::Variables;
use super::wrap::{WIDTH, break_line};
use crate::ir::{Block, Loc};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

const POSTFIX: u8 = 16;
const PREFIX: u8 = 15;
const CONDITIONAL: u8 = 2;
/// Deeper code is not indented further, or its size would grow with the square of its depth.
const MAX_INDENT: usize = 24;

pub struct Printer<'a> {
    unit: &'a Unit<'a>,
    variables: &'a Variables,
    loop_hints: &'a [Option<&'static str>],
    pub text: String,
    names: FxHashMap<Var, String>,
    /// The names in sight, and the order in which they came.
    visible: FxHashSet<String>,
    declared: Vec<String>,
    /// The author's names, which a description must leave free.
    written: FxHashSet<&'a str>,
    suffixes: FxHashMap<String, u32>,
    labels: FxHashMap<Block, usize>,
    depth: usize,
    may_use_macros: bool,
    /// The file and the line that the C++ compiler takes the next line to be.
    position: Option<(Rc<str>, u32)>,
}

fn precedence(op: &str) -> u8 {
    match op {
        "." => POSTFIX,
        "*" | "/" | "%" => 13,
        "+" | "-" => 12,
        "<<" | ">>" => 11,
        "&" => 8,
        "^" => 7,
        "|" => 6,
        "&&" => 5,
        "||" => 4,
        _ => 0,
    }
}

impl<'a> Printer<'a> {
    pub fn new(unit: &'a Unit<'a>, body: &'a Body) -> Printer<'a> {
        let (text, names, visible, declared, suffixes, labels, position) = Default::default();
        Printer {
            unit,
            variables: &body.variables,
            loop_hints: &body.loop_hints,
            text,
            names,
            visible,
            declared,
            written: body.variables.list.iter().filter_map(|variable| variable.name.as_deref()).collect(),
            suffixes,
            labels,
            depth: 0,
            may_use_macros: body.may_use_macros,
            position,
        }
    }

    /// Brings a variable into scope, and gives its declarator.
    pub fn declare(&mut self, var: Var) -> String {
        let variable = self.variables.get(var);
        let wanted = variable.name.as_deref().unwrap_or(&variable.description);
        let suffix = self.suffixes.entry(wanted.to_owned()).or_default();
        let is_taken =
            |name: &str| self.visible.contains(name) || variable.name.is_none() && self.written.contains(name);
        let name = self.unit.namer.local(wanted, *suffix, is_taken);
        *suffix += u32::from(name != wanted);
        self.visible.insert(name.clone());
        self.declared.push(name.clone());
        let count = variable.slot.filter(|&count| count > 1).map(|count| format!("[{count}]")).unwrap_or_default();
        let declarator = format!("{} {name}{count}", self.unit.type_name(variable.ty));
        self.names.insert(var, name);
        declarator
    }

    fn scoped(&mut self, print: impl FnOnce(&mut Self)) {
        let count = self.declared.len();
        print(self);
        self.declared.drain(count..).for_each(|name| _ = self.visible.remove(&name));
    }

    /// Each piece of a line that has to be broken is placed at `loc`.
    pub fn line(&mut self, loc: Loc, text: &str) {
        let line = " ".repeat(self.indent()) + text;
        // That takes a `#line` for each, and MSVC allows none among a macro's arguments.
        if line.len() <= WIDTH || self.may_use_macros && self.unit.line_of(loc).is_some() {
            return self.whole_line(loc, &line);
        }
        break_line(&line).iter().for_each(|piece| self.whole_line(loc, piece));
    }

    fn indent(&self) -> usize {
        4 * self.depth.min(MAX_INDENT)
    }

    fn whole_line(&mut self, loc: Loc, text: &str) {
        if let Some(span) = self.unit.line_of(loc).filter(|span| self.position != Some((span.file.clone(), span.line)))
        {
            let is_same_file = self.position.as_ref().is_some_and(|(file, _)| *file == span.file);
            // nvcc would warn of a trigraph even if it were escaped.
            let file =
                if is_same_file { String::new() } else { format!(" \"{}\"", escape(&span.file.replace("??", "__"))) };
            self.text += &format!("#line {}{file}\n", span.line);
            self.position = Some((span.file, span.line));
        }
        self.position.iter_mut().for_each(|(_, line)| *line += 1);
        self.text.extend([text, "\n"]);
    }

    pub fn block(&mut self, lines: &[Line]) {
        self.depth += 1;
        self.scoped(|printer| lines.iter().for_each(|line| printer.statement(line)));
        self.depth -= 1;
    }

    fn close(&mut self, text: &str) {
        self.line(Loc::NONE, text);
    }

    fn label(&mut self, block: Block) -> String {
        let next = self.labels.len() + 1;
        format!("label{}", self.labels.entry(block).or_insert(next))
    }

    fn statement(&mut self, line: &Line) {
        match &line.stmt {
            Stmt::If(..) => self.conditional(line, ""),
            Stmt::Loop(found) => self.scoped(|printer| printer.repetition(found, line.loc)),
            Stmt::Switch(test, arms) => {
                self.line(line.loc, &format!("switch ({}) {{", self.expr(test, 0)));
                for (cases, body) in arms.iter().filter(|(cases, body)| !cases.is_empty() || !body.is_empty()) {
                    let labels = if cases.is_empty() {
                        "default: ".into()
                    } else {
                        cases.iter().map(|case| format!("case {case}: ")).collect::<String>()
                    };
                    self.close(&format!("{labels}{{"));
                    self.block(body);
                    self.block(Vec::from_iter((!ends_in_jump(body)).then(|| Stmt::Break.at(Loc::NONE))).as_slice());
                    self.close("}");
                }
                self.close("}");
            }
            Stmt::Label(block) => {
                let label = self.label(*block);
                self.close(&format!("{label}:;"));
            }
            Stmt::Unreachable => {}
            simple => {
                let text = self.terminated(simple);
                self.line(line.loc, &text);
            }
        }
    }

    fn conditional(&mut self, line: &Line, lead: &str) {
        let Stmt::If(test, then, otherwise) = &line.stmt else { return };
        let head = format!("{lead}if ({})", self.expr(test, 0));
        let is_brief = |stmt: &Stmt| {
            matches!(stmt, Stmt::Break | Stmt::Continue | Stmt::Goto(_) | Stmt::Return(_) | Stmt::Expr(_, Some(_)))
        };
        if let ([only] | [only, Line { stmt: Stmt::Unreachable, .. }], [], "") = (&then[..], &otherwise[..], lead)
            && is_brief(&only.stmt)
        {
            let code = self.simple(&only.stmt);
            if self.indent() + head.len() + code.len() + " ;".len() <= WIDTH {
                let text = self.terminated(&only.stmt);
                return self.line(line.loc, &format!("{head} {text}"));
            }
        }
        self.line(line.loc, &format!("{head} {{"));
        self.block(then);
        match &otherwise[..] {
            [] => return self.close("}"),
            [next @ Line { stmt: Stmt::If(..), .. }] => return self.conditional(next, "} else "),
            _ => self.close("} else {"),
        }
        self.block(otherwise);
        self.close("}");
    }

    fn repetition(&mut self, found: &Loop, loc: Loc) {
        if let Some(hint) = self.loop_hints[found.header.index()]
            && (found.condition.is_some() || hint != "HYB_INDEPENDENT")
            && !found.tests_last
        {
            self.line(Loc::NONE, hint);
        }
        let [init, step] = [&found.init, &found.step].map(|lines| lines.first().map(|line| self.simple(&line.stmt)));
        let condition = found.condition.as_ref().map_or("true".into(), |condition| self.expr(condition, 0));
        self.line(
            loc,
            &match step {
                Some(step) => format!("for ({}; {condition}; {step}) {{", init.unwrap_or_default()),
                None if found.tests_last => "do {".into(),
                None => format!("while ({condition}) {{"),
            },
        );
        self.block(&found.body);
        self.close(&if found.tests_last { format!("}} while ({condition});") } else { "}".into() });
    }

    fn terminated(&mut self, stmt: &Stmt) -> String {
        let note = if let Stmt::Expr(_, Some(note)) = stmt { format!("  // {}", comment(note)) } else { String::new() };
        format!("{};{note}", self.simple(stmt))
    }

    fn simple(&mut self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Expr(expr, _) => self.expr(expr, 0),
            // nvcc takes `++` on a `signed char` never to wrap.
            Stmt::Assign(place, value @ Expr::Cast(ty, ..)) if ty == "signed char" || ty == "short" => {
                self.assignment(place, value)
            }
            Stmt::Assign(place, value) => self.assignment(place, value.converted()),
            Stmt::Declare(var, value) => {
                let value = value.as_ref().map(|value| format!(" = {}", self.expr(value.converted(), 0)));
                self.declare(*var) + &value.unwrap_or_default()
            }
            Stmt::Goto(block) => format!("goto {}", self.label(*block)),
            Stmt::Break => "break".into(),
            Stmt::Continue => "continue".into(),
            Stmt::Return(None) => "return".into(),
            Stmt::Return(Some(value)) => format!("return {}", self.expr(value.converted(), 0)),
            _ => unreachable!("not a simple statement"),
        }
    }

    fn assignment(&self, place: &Expr, value: &Expr) -> String {
        let target = self.expr(place, 0);
        match (place, value) {
            (Expr::Var(var), _) if self.variables.get(*var).slot > Some(1) => {
                format!("memset((void*){target}, 0, sizeof {target})")
            }
            (_, Expr::Binary(op, operands))
                if operands[0] == *place && precedence(op) > precedence("&&") && *op != "." =>
            {
                match (*op, &operands[1]) {
                    ("+" | "-", Expr::Atom(step)) if step == "1" || step == "1LL" => {
                        format!("{op}{op}{}", self.expr(place, PREFIX))
                    }
                    (_, step) => format!("{target} {op}= {}", self.expr(step, 0)),
                }
            }
            _ => format!("{target} = {}", self.expr(value, 0)),
        }
    }

    /// In parentheses if it binds less tightly than `least`.
    fn expr(&self, expr: &Expr, least: u8) -> String {
        let (text, own) = match expr {
            Expr::Atom(text) => (text.clone(), if text.starts_with('-') { PREFIX } else { POSTFIX }),
            Expr::Var(var) => (self.names[var].clone(), POSTFIX),
            Expr::Prefix(op, inner) => {
                let inner = self.expr(inner, PREFIX);
                (
                    if *op == "-" && inner.starts_with('-') { format!("-({inner})") } else { format!("{op}{inner}") },
                    PREFIX,
                )
            }
            Expr::Binary(".", operands) => (self.member(&operands[0], &self.expr(&operands[1], 0)), POSTFIX),
            Expr::Binary(op, operands) => {
                let own = precedence(op);
                // More parentheses than C++ needs, where compilers warn and readers stumble.
                let least = |operand: &Expr, side: u8| match operand {
                    Expr::Binary(inner, _) if inner != op && (own == 11 || (6..=8).contains(&own) || *op == "||") => {
                        PREFIX
                    }
                    Expr::Compare(..) if own > 5 => PREFIX,
                    Expr::Binary(inner @ ("&&" | "||"), _) if inner == op => own,
                    _ => own + side,
                };
                (
                    format!(
                        "{} {op} {}",
                        self.expr(&operands[0], least(&operands[0], 0)),
                        self.expr(&operands[1], least(&operands[1], 1))
                    ),
                    own,
                )
            }
            Expr::Compare(op, _, operands) => {
                let [left, right] = [0, 1].map(|side| {
                    self.expr(
                        &operands[side],
                        if matches!(operands[side], Expr::Prefix("!", _)) { POSTFIX } else { 11 },
                    )
                });
                (format!("{left} {} {right}", ["==", "!=", "<", "<=", ">", ">="][*op as usize]), 9)
            }
            Expr::Conditional(parts) => (
                format!(
                    "{} ? {} : {}",
                    self.expr(&parts[0], CONDITIONAL + 1),
                    self.expr(&parts[1], CONDITIONAL + 1),
                    self.expr(&parts[2], CONDITIONAL)
                ),
                CONDITIONAL,
            ),
            Expr::Cast(ty, _, inner) => (format!("({ty}){}", self.expr(inner, PREFIX)), PREFIX),
            Expr::Member(object, name) => (self.member(object, name), POSTFIX),
            Expr::Index(operands) => {
                (format!("{}[{}]", self.expr(&operands[0], POSTFIX), self.expr(&operands[1], 0)), POSTFIX)
            }
            Expr::List { open, items, close, .. } => (
                format!("{open}{}{close}", items.iter().map(|item| self.expr(item, 0)).collect::<Vec<_>>().join(", ")),
                POSTFIX,
            ),
        };
        if own < least { format!("({text})") } else { text }
    }

    fn member(&self, object: &Expr, name: &str) -> String {
        match object {
            Expr::Prefix("*", pointer) => format!("{}->{name}", self.expr(pointer, POSTFIX)),
            _ => format!("{}.{name}", self.expr(object, POSTFIX)),
        }
    }
}
