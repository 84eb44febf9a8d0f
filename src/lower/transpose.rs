//! Turns a parallel loop over a rectangle so that neighbouring threads touch neighbouring elements.
//!
//! Legality: a parallel loop's iterations are in no order, and the turned loop runs the same pairs of indices.

use super::report::Report;
use super::sharing::{Planar, as_planar};
use crate::analysis::{Users, summarize};
use crate::ir::{Binary, Block, Builder, Function, Module, Op, Value};
use crate::opt;
use crate::types::Ty;
use rustc_hash::FxHashSet;

pub fn transpose_loops(module: &Module, func: &mut Function, report: &mut Report) {
    Builder::rewrite(module, func, |b, inst| {
        let (Op::ParallelFor(id), args) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else { return None };
        let (from, count, captures) = (args[0], args[1], &args[2..]);
        let planar = as_planar(module, &module.function(id)).filter(|_| b.func.bits(from) == Some(0))?;
        let [row, column] = [0, 1].map(|position| planar.body.params()[position]);
        if steps(module, &planar.body, row, column) <= steps(module, &planar.body, column, row) {
            return None;
        }
        let (rows, columns) = planar.sides(b, captures, count)?;
        let body = turned(module, &planar, b.func.bits(rows));
        let summary = summarize(module, &body);
        let id = module.add(body);
        module.set_summary(id, summary);
        report.applied(b.func.method, b.loc, "neighbouring threads take neighbouring values of the first range");
        let count = b.binary(Binary::Mul, columns, rows);
        Some(b.ins(Op::ParallelFor(id), &[&[from, count], captures, &[rows]].concat(), Ty::VOID))
    });
}

/// The accesses that move by one element with `index`, and by some other distance with `other`.
fn steps(module: &Module, body: &Function, index: Value, other: Value) -> usize {
    let users = Users::new(module, body);
    let spread = |start: Value, passes: &dyn Fn(&Op) -> bool| {
        let (mut reached, mut work) = (FxHashSet::default(), vec![start]);
        while let Some(value) = work.pop() {
            if reached.insert(value) {
                work.extend(users.of(value).flatten().map(|(user, _)| user).filter(|&user| passes(&body[user].op)));
            }
        }
        reached
    };
    let near =
        spread(index, &|op| matches!(op, Op::Convert | Op::Binary(Binary::Add | Binary::AddExact | Binary::Sub)));
    let far = spread(other, &|op| matches!(op, Op::Convert | Op::Binary(_) | Op::Index | Op::Load(_) | Op::Extract(_)));
    body.insts()
        .filter(|&inst| body[inst].op == Op::Index && near.contains(&body[inst].args[1]) && far.contains(&inst))
        .count()
}

/// A body that counts down the columns. Its last capture is the number of rows.
fn turned(module: &Module, planar: &Planar, known_rows: Option<u64>) -> Function {
    let old = &planar.body;
    let mut func = Function::new(old.method, old.role, Ty::VOID);
    let index = func.add_param(Block::ENTRY, Ty::I64, Some("index".into()));
    let captures: Vec<_> = old.params()[2..]
        .iter()
        .map(|&param| func.add_param(Block::ENTRY, old[param].ty, old[param].name.clone()))
        .collect();
    let rows = func.add_param(Block::ENTRY, Ty::I64, Some("rows".into()));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, old[Block::ENTRY].exit.loc);
    let rows = known_rows.filter(|&rows| rows > 0).map_or(rows, |rows| b.constant(Ty::I64, rows));
    let indices = [Binary::Rem, Binary::Div].map(|op| b.binary(op, index, rows));
    let result = opt::inline(b, old, &[&indices[..], &captures].concat());
    b.ret(result);
    opt::simplify(module, &mut func);
    func
}
