//! Makes a sliding window's size a constant, so that its loops unroll and neighbouring points can share their loads.
//!
//! Legality: the guard tests that the value has that size.

use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Atom, LoopId, Loops, Poly, accesses, is_known_at_launch};
use crate::ir::{Builder, Compare, Op, Value};
use crate::types::Ty;

/// The lengths of the windows that people use most.
pub const WINDOW_SIZES: [i128; 3] = [3, 5, 7];
/// A radius or a size beyond this gives none of them.
const MAX_VALUE: u64 = 8;

/// Says whether one captured number decides the length of a window, and has been fixed to make it `trips`.
pub fn fix_window(b: &mut Builder, draft: &mut Draft, trips: i128, launch: &mut Guard) -> bool {
    let loops = Loops::new(&draft.body);
    let affine = Affine::in_function(&loops);
    let sliding = loops.ids().filter(|&id| loops.is_innermost(id) && slides(b, draft, &affine, id));
    let found = sliding.filter_map(|id| Some((loops[id].header, deciding_capture(draft, &affine, id)?))).next();
    let Some((header, capture)) = found.filter(|&(_, capture)| is_known_at_launch(b.func, draft.captures[capture]))
    else {
        return false;
    };
    for value in 1..=MAX_VALUE {
        let (mut fixed, param) = (draft.body.clone(), draft.captured()[capture]);
        let constant = fixed.constant(Op::Const(value), Ty::I32);
        fixed.replace(param, constant);
        // Folding in place keeps the blocks' numbers.
        Builder::rewrite(b.module, &mut fixed, |b, inst| {
            let data = b.func[inst].clone();
            b.fold(&data.op, &data.args, data.ty)
        });
        let loops = Loops::new(&fixed);
        if loops
            .ids()
            .filter(|&id| loops[id].header == header)
            .any(|id| loops.counter(id).and_then(|counter| counter.trips(&fixed)) == Some(trips))
        {
            launch.require(b.module, Requirement::WindowSize(trips), (b.func, b.func.params()), |host, recomputer| {
                let actual = recomputer.value(host, draft.captures[capture]);
                host.compare_with(Compare::Eq, actual, value)
            });
            draft.body = fixed;
            return true;
        }
    }
    false
}

/// The position of the only capture that a loop's length depends on.
fn deciding_capture(draft: &Draft, affine: &Affine, id: LoopId) -> Option<usize> {
    let (mut work, mut found) = (Vec::from_iter(affine.loops.counter(id)?.values()), indexmap::IndexSet::new());
    while let Some(value) = work.pop().filter(|&value| draft.is_uniform(value)) {
        found.extend(draft.captured().iter().position(|&param| param == value));
        work.extend(&draft.body[value].args);
    }
    found
        .first()
        .copied()
        .filter(|&only| found.len() == 1 && work.is_empty() && draft.body[draft.captured()[only]].ty == Ty::I32)
}

/// Whether the loop moves through an array as an index of the parallel loop does, as `fx` and `x` do in `x + fx`.
fn slides(b: &Builder, draft: &Draft, affine: &Affine, id: LoopId) -> bool {
    let all = accesses(b.module, affine, affine.loops.insts(id).into_iter());
    all.iter()
        .filter_map(|access| access.element.as_ref())
        .any(|element| moves_with_index(draft, affine, id, &element.index, 0))
}

fn moves_with_index(draft: &Draft, affine: &Affine, id: LoopId, index: &Poly, depth: u32) -> bool {
    let slope = |atom| index.split(atom).map(|(slope, _)| slope).filter(|slope| !slope.is_zero());
    let is_alike = |&other: &Value| {
        slope(Atom::Value(other)).zip(slope(Atom::Iteration(id))).is_some_and(|(a, b)| a == b || a.plus(&b).is_zero())
    };
    // A clamp or a remainder stands between the sum and the index.
    let is_inside = |atom| match atom {
        Atom::Value(value) if matches!(draft.body[value].op, Op::Binary(_) | Op::Select) && depth < 4 => draft.body
            [value]
            .args
            .iter()
            .any(|&operand| moves_with_index(draft, affine, id, &affine.of(operand), depth + 1)),
        _ => false,
    };
    draft.indices().iter().any(is_alike) || index.atoms().any(is_inside)
}
