//! Declares each variable in the innermost statement list that holds all its uses, with its first value if it can.

use super::tree::{Expr, Line, Stmt, Var};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A statement: its list, and its position there.
type Spot = (usize, usize);

struct Scope {
    /// The statement that holds the list.
    parent: Option<Spot>,
    depth: u32,
}

/// The first and the last statement of one list that use a variable.
#[derive(Clone, Copy)]
struct Extent {
    first: Spot,
    last: usize,
}

pub enum Need {
    /// Every path gives it a value first.
    Nothing,
    /// A slot, which starts as zeros, and which keeps its value and its address for the whole function.
    Zeros,
    /// A slot that can be declared where it is first assigned whole, if that is in sight of all its uses.
    ZerosUnlessAssigned,
    /// A parameter.
    Declared,
}

/// With `hoist`, all go to the top, since a backward `goto` would run a declaration again.
pub fn declare(lines: &mut Vec<Line>, need: impl Fn(Var) -> Need, hoist: bool) {
    let mut finder = Finder { scopes: Vec::new(), extents: BTreeMap::new(), assigned: FxHashMap::default() };
    finder.visit(lines, None);
    let (mut at_top, mut declarations) = (Vec::new(), FxHashMap::<Spot, Vec<(Var, bool)>>::default());
    for (&var, extent) in &finder.extents {
        let starts_assigned = finder.assigned.get(&extent.first) == Some(&var);
        match need(var) {
            Need::Declared => {}
            Need::Nothing if hoist => at_top.push(Stmt::Declare(var, None)),
            Need::Nothing => declarations.entry(extent.first).or_default().push((var, extent.last == extent.first.1)),
            Need::ZerosUnlessAssigned if starts_assigned && !hoist => {
                declarations.entry(extent.first).or_default().push((var, false))
            }
            _ => at_top.push(Stmt::Declare(var, Some(Expr::atom("{}")))),
        }
    }
    insert(lines, &mut 0, &declarations);
    let loc = lines.first().map(|line| line.loc).unwrap_or_default();
    lines.splice(0..0, at_top.into_iter().map(|stmt| stmt.at(loc)));
}

struct Finder {
    scopes: Vec<Scope>,
    extents: BTreeMap<Var, Extent>,
    /// The variable that a statement sets without reading it.
    assigned: FxHashMap<Spot, Var>,
}

/// A loop's own lists belong to the loop statement, not to a scope of their own.
fn split(stmt: &mut Stmt) -> (Vec<&mut Expr>, Vec<&mut Vec<Line>>) {
    match stmt {
        Stmt::Loop(found) => {
            let heads = found.init.iter_mut().chain(&mut found.step).flat_map(|line| line.stmt.exprs());
            (heads.chain(&mut found.condition).collect(), vec![&mut found.body])
        }
        Stmt::If(test, then, otherwise) => (vec![test], vec![then, otherwise]),
        Stmt::Switch(test, arms) => (vec![test], arms.iter_mut().map(|(_, body)| body).collect()),
        other => (other.exprs(), Vec::new()),
    }
}

fn sets_afresh(stmt: &Stmt) -> Option<Var> {
    stmt.assigned_var().filter(|&var| matches!(stmt, Stmt::Assign(_, value) if !value.mentions(var)))
}

impl Finder {
    fn visit(&mut self, lines: &mut [Line], parent: Option<Spot>) {
        let scope = self.scopes.len();
        self.scopes.push(Scope { parent, depth: parent.map_or(0, |(outer, _)| self.scopes[outer].depth + 1) });
        for (position, line) in lines.iter_mut().enumerate() {
            self.assigned.extend(sets_afresh(&line.stmt).map(|var| ((scope, position), var)));
            let (exprs, bodies) = split(&mut line.stmt);
            exprs.into_iter().for_each(|expr| expr.each_var(&mut |var| self.note(var, (scope, position))));
            bodies.into_iter().for_each(|body| self.visit(body, Some((scope, position))));
        }
    }

    fn note(&mut self, var: Var, mut spot: Spot) {
        let mut first = self.extents.get(&var).map_or(spot, |extent| extent.first);
        while first.0 != spot.0 {
            let deeper = if self.scopes[first.0].depth >= self.scopes[spot.0].depth { &mut first } else { &mut spot };
            *deeper = self.scopes[deeper.0].parent.expect("the outermost list holds both");
        }
        self.extents.insert(var, Extent { first, last: spot.1 });
    }
}

/// Each declaration comes with whether only its own statement uses the variable.
fn insert(lines: &mut Vec<Line>, next_scope: &mut usize, declarations: &FxHashMap<Spot, Vec<(Var, bool)>>) {
    let scope = std::mem::replace(next_scope, *next_scope + 1);
    let last_label = lines.iter().rposition(|line| matches!(line.stmt, Stmt::Label(_)));
    let mut jumps = false;
    for (position, mut line) in std::mem::take(lines).into_iter().enumerate() {
        split(&mut line.stmt).1.into_iter().for_each(|body| insert(body, next_scope, declarations));
        // C++ lets a `goto` pass a declaration only if that has no value.
        let may_be_skipped = jumps && Some(position) < last_label;
        for &(var, is_confined) in declarations.get(&(scope, position)).into_iter().flatten() {
            let target = match &mut line.stmt {
                Stmt::Loop(found) => found.init.first_mut().map(|init| &mut init.stmt).filter(|_| is_confined),
                other => Some(other).filter(|_| !may_be_skipped),
            };
            match target.filter(|stmt| sets_afresh(stmt) == Some(var)) {
                Some(stmt) => *stmt = Stmt::Declare(var, stmt.exprs().pop().cloned()),
                None => lines.push(Stmt::Declare(var, None).at(line.loc)),
            }
        }
        if !jumps && Some(position) < last_label {
            super::tree::walk(std::slice::from_mut(&mut line), &mut |stmt| jumps |= matches!(stmt, Stmt::Goto(_)));
        }
        lines.push(line);
    }
}
