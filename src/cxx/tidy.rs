//! Rewrites statements into the forms that a person would have written. Nothing here changes what they do.

use super::tree::{Expr, Line, Loop, Stmt, Var, ends_in_jump, walk};
use super::variables::Variables;
use crate::ir::Block;
use rustc_hash::{FxHashMap, FxHashSet};

/// Where the ways of leaving a statement list lead.
#[derive(Clone, Copy, Default)]
struct Exits {
    falling: Option<Block>,
    breaking: Option<Block>,
    continuing: Option<Block>,
    /// Whether falling off the end returns from the function.
    returns: bool,
    /// A block that does nothing but return.
    end: Option<Block>,
}

/// `end` is a block that does nothing but `return;`.
pub fn tidy(lines: &mut Vec<Line>, variables: &Variables, end: Option<Block>) {
    resolve_jumps(lines, Exits { returns: true, end, ..Exits::default() });
    remove_unused_labels(lines);
    let mut mentions = FxHashMap::<Var, u32>::default();
    walk(lines, &mut |stmt| {
        stmt.exprs().into_iter().for_each(|expr| expr.each_var(&mut |var| *mentions.entry(var).or_default() += 1))
    });
    Shaper { variables, mentions }.shape(lines);
    remove_unused_labels(lines);
}

fn resolve_jumps(lines: &mut Vec<Line>, outer: Exits) {
    // Backwards, so that each statement knows what follows it.
    let (mut exits, mut kept) = (outer, Vec::with_capacity(lines.len()));
    while let Some(mut line) = lines.pop() {
        match &mut line.stmt {
            Stmt::Goto(to) if exits.falling == Some(*to) || exits.returns && exits.end == Some(*to) => continue,
            Stmt::Return(None) if exits.returns => continue,
            Stmt::Goto(to) if exits.breaking == Some(*to) => line.stmt = Stmt::Break,
            Stmt::Goto(to) if exits.continuing == Some(*to) => line.stmt = Stmt::Continue,
            Stmt::Goto(to) if exits.end == Some(*to) => line.stmt = Stmt::Return(None),
            Stmt::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|body| resolve_jumps(body, exits)),
            Stmt::Switch(_, arms) => {
                arms.iter_mut().for_each(|(_, body)| resolve_jumps(body, Exits { breaking: exits.falling, ..exits }))
            }
            Stmt::Loop(found) => {
                let header = Some(found.header);
                resolve_jumps(
                    &mut found.body,
                    Exits { falling: header, continuing: header, breaking: exits.falling, returns: false, ..exits },
                );
            }
            _ => {}
        }
        exits = match line.stmt {
            Stmt::Label(label) => Exits { falling: Some(label), ..exits },
            _ => Exits { falling: None, returns: false, ..exits },
        };
        kept.push(line);
    }
    kept.reverse();
    *lines = kept;
}

fn remove_unused_labels(lines: &mut Vec<Line>) {
    let mut targets = FxHashSet::default();
    walk(lines, &mut |stmt| targets.extend(if let Stmt::Goto(to) = stmt { Some(*to) } else { None }));
    let prune = |lines: &mut Vec<Line>| {
        let mut labelled = FxHashSet::default();
        for mut line in std::mem::take(lines) {
            match &mut line.stmt {
                Stmt::Label(label) if !targets.contains(label) => continue,
                Stmt::Label(label) => _ = labelled.insert(*label),
                // An inner loop goes on with an outer one by jumping to its head.
                Stmt::Loop(found) if targets.contains(&found.header) && !labelled.contains(&found.header) => {
                    lines.extend((!matches!(lines.last(), Some(Line { stmt: Stmt::Label(label), .. }) if *label == found.header)).then(|| Stmt::Label(found.header).at(line.loc)));
                }
                _ => {}
            }
            lines.push(line);
        }
    };
    prune(lines);
    walk(lines, &mut |stmt| stmt.bodies().into_iter().for_each(prune));
}

/// Visits the statements that belong to one loop's body, leaving out inner loops.
fn walk_own(lines: &mut [Line], visit: &mut impl FnMut(&mut Stmt)) {
    for line in lines.iter_mut().filter(|line| !matches!(line.stmt, Stmt::Loop(_))) {
        visit(&mut line.stmt);
        line.stmt.bodies().into_iter().for_each(|body| walk_own(body, visit));
    }
}

struct Shaper<'a> {
    variables: &'a Variables,
    mentions: FxHashMap<Var, u32>,
}

impl Shaper<'_> {
    fn shape(&mut self, lines: &mut Vec<Line>) {
        let mut rest = std::mem::take(lines);
        rest.reverse();
        while let Some(mut line) = rest.pop() {
            // What follows an early exit needs no `else`. It is moved out first, or a long chain would nest.
            if let Stmt::If(test, then, otherwise) = &mut line.stmt {
                if then.is_empty()
                    || ends_in_jump(otherwise) && (!ends_in_jump(then) || otherwise.len() == 1 && then.len() > 2)
                {
                    std::mem::swap(then, otherwise);
                    *test = test.clone().negated();
                }
                if ends_in_jump(then) {
                    rest.extend(otherwise.drain(..).rev());
                }
            }
            line.stmt.bodies().into_iter().for_each(|body| self.shape(body));
            match &mut line.stmt {
                Stmt::If(..) => self.form_conditional(&mut line),
                Stmt::Loop(found) => form_loop(found, lines),
                _ => {}
            }
            while self.absorb(lines.last(), &mut line) {
                lines.pop();
            }
            lines.push(line);
        }
    }

    /// `x = c ? a : b`.
    fn form_conditional(&mut self, line: &mut Line) {
        let Stmt::If(test, then, otherwise) = &line.stmt else { return };
        let (
            [Line { stmt: Stmt::Assign(Expr::Var(var), first), .. }],
            [Line { stmt: Stmt::Assign(Expr::Var(other), second), .. }],
        ) = (&then[..], &otherwise[..])
        else {
            return;
        };
        if var != other || test.size() + first.size() + second.size() > 40 || self.variables.get(*var).slot.is_some() {
            return;
        }
        let is = |expr: &Expr, text: &str| matches!(expr, Expr::Atom(found) if found == text);
        let (var, test, first, second) = (*var, test.clone(), first.clone(), second.clone());
        let value = match () {
            () if is(&second, "false") => Expr::binary("&&", test, first),
            () if is(&first, "true") => Expr::binary("||", test, second),
            () if is(&first, "false") => Expr::binary("&&", test.negated(), second),
            () if is(&second, "true") => Expr::binary("||", test.negated(), first),
            () => Expr::Conditional(Box::new([test, first, second])),
        };
        self.mentions.entry(var).and_modify(|count| *count -= 1);
        line.stmt = Stmt::Assign(Expr::Var(var), value);
    }

    /// Writes a temporary that only the next statement reads into that statement.
    fn absorb(&self, previous: Option<&Line>, line: &mut Line) -> bool {
        let Some(Stmt::Assign(Expr::Var(var), value)) = previous.map(|previous| &previous.stmt) else { return false };
        let variable = self.variables.get(*var);
        if self.mentions[var] != 2
            || variable.name.is_some()
            || variable.slot.is_some()
            || matches!(line.stmt, Stmt::Loop(_))
            || line.stmt.assigned_var() == Some(*var)
        {
            return false;
        }
        // nvcc 13.0 crashes on a choice between structs inside a braced list.
        if variable.ty.primitive().is_none() && matches!(value, Expr::Conditional(_)) {
            return false;
        }
        let exprs = line.stmt.exprs();
        let is_whole = exprs.last().is_some_and(|last| **last == Expr::Var(*var))
            && exprs.iter().all(|expr| matches!(expr, Expr::Var(_)));
        // A statement's own call comes after its operands anyway.
        let keeps_order = !value.has_effects()
            && exprs.iter().all(|expr| !expr.children().iter().any(Expr::has_effects))
            && (exprs.len() == 1 || exprs.iter().all(|expr| !expr.has_effects()));
        let is_short = value.size() + exprs.iter().map(|expr| expr.size()).sum::<usize>() <= 40;
        let is_lambda = |expr: &&mut Expr| {
            expr.children().iter().any(|child| matches!(child, Expr::List { open, .. } if open.starts_with('[')))
        };
        let fits = (is_whole || keeps_order && is_short)
            && exprs.iter().any(|expr| expr.mentions(*var))
            && !exprs.iter().any(is_lambda);
        exprs.into_iter().filter(|_| fits).for_each(|expr| expr.substitute(*var, value));
        fits
    }
}

/// Finds the step and the initialiser of a `for`, or the test of a `do`. `before` are the statements ahead of the loop.
fn form_loop(found: &mut Loop, before: &mut Vec<Line>) {
    let mut continues = false;
    walk_own(&mut found.body, &mut |stmt| continues |= *stmt == Stmt::Continue);
    let header = found.header;
    walk(&mut found.body, &mut |stmt| continues |= *stmt == Stmt::Goto(header));
    if continues {
        return;
    }
    match (&found.condition, found.body.last().map(|line| &line.stmt)) {
        (Some(condition), Some(Stmt::Assign(Expr::Var(counter), step)))
            if condition.mentions(*counter) && step.mentions(*counter) && found.body.len() > 1 =>
        {
            let counter = *counter;
            found.step.extend(found.body.pop());
            // The counter's start can move past assignments of constants to other variables.
            let is_other =
                |line: &Line| matches!(&line.stmt, Stmt::Assign(Expr::Var(var), Expr::Atom(_)) if *var != counter);
            let start = before.iter().rposition(|line| !is_other(line)).filter(|&start| match &before[start].stmt {
                Stmt::Assign(Expr::Var(var), value) => {
                    *var == counter
                        && !before[start + 1..]
                            .iter()
                            .filter_map(|line| line.stmt.assigned_var())
                            .any(|other| value.mentions(other))
                }
                _ => false,
            });
            found.init.extend(start.map(|start| before.remove(start)));
        }
        (None, Some(Stmt::If(test, then, otherwise)))
            if otherwise.is_empty() && matches!(then[..], [Line { stmt: Stmt::Break, .. }]) =>
        {
            (found.condition, found.tests_last) = (Some(test.clone().negated()), true);
            found.body.pop();
        }
        _ => return,
    }
    if let Some(&Line { stmt: Stmt::Label(latch), .. }) = found.body.last() {
        walk_own(&mut found.body, &mut |stmt| {
            if *stmt == Stmt::Goto(latch) {
                *stmt = Stmt::Continue;
            }
        });
    }
}
