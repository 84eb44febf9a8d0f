//! Index-set splitting: cuts an inner loop at the one iteration that writes an element which all iterations read.
//!
//! `d[i, j] = Math.Min(d[i, j], d[i, k] + d[k, j])` carries a dependence only across `j == k`. The iterations before that one
//! are independent, and so are those after it. The order of all of them stays as it is, so this is always legal.

use super::Draft;
use crate::analysis::{Affine, Atom, Counter, LoopId, Loops, Memory, MemoryAccess, Mode, Poly, accesses};
use crate::ir::{Binary, Builder, Compare, Effects, Exit, Module};
use crate::opt::{self, Copier, Recomputer};
use crate::types::Ty;

const MAX_LOOP_SIZE: usize = 200;

pub fn split_at_conflict(parent: &mut Builder, draft: &mut Draft) -> bool {
    let (module, mut source) = (parent.module, draft.clone());
    opt::add_preheaders(&mut source.body);
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let found = loops.ids().find_map(|id| {
        let counter = plain_counter(module, &source, &loops, id)?;
        Some((id, conflict(module, &source, &affine, id)?, counter))
    });
    let Some((id, iteration, counter)) = found else { return false };
    *draft = source.clone();
    let (func, header, preheader) = (&source.body, loops[id].header, loops.preheader(id).expect("it was added"));
    let b = &mut Builder::new(module, &mut draft.body, preheader, loops.loc(id));
    let mut recomputer = Recomputer::in_place(func, |value| func.params().contains(&value));
    let from = counter.induction.start.expect("a counter has one start");
    let (to, steps) = (recomputer.value(b, counter.bound), recomputer.poly(b, &iteration));
    let wanted = b.binary(Binary::Add, from, steps);
    let inside = b.binary(Binary::Min, wanted, to);
    let middle = b.binary(Binary::Max, inside, from);
    let (has_middle, next) = (b.compare(Compare::Lt, middle, to), b.binary_with(Binary::Add, middle, 1));
    let rest = b.select(has_middle, next, middle);
    b.named("middle", middle);

    // The loop itself stays as the last part, so that what follows it needs no change.
    let blocks = loops.blocks(id);
    let [(first, first_counter), (single, _)] = [(); 2].map(|()| {
        let mut copier = Copier::in_place(func);
        let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
        func[header]
            .exit
            .edges
            .iter()
            .filter(|it| !loops[id].contains(it.to))
            .for_each(|it| copier.redirect(it.to, header));
        copier.bodies(b, &blocks);
        let own_counter = b.func[copies[0]].params[0];
        (copies, own_counter)
    });
    let to_rest = b.func.add_block();
    b.func[to_rest].exit = Exit::jump(header, vec![rest], b.loc);
    b.func[preheader].exit.edges[0].to = first[0];
    b.block = first[0];
    let is_early = b.compare(Compare::Lt, first_counter, middle);
    let goes_on_if_true = loops[id].contains(func[header].exit.edges[0].to);
    b.func[first[0]].exit.value = Some(if goes_on_if_true { is_early } else { b.not(is_early) });
    for edge in b.func[first[0]].exit.edges.iter_mut().filter(|edge| edge.to == header) {
        (edge.to, edge.args) = (single[0], vec![middle]);
    }
    for &block in &single {
        for edge in b.func[block].exit.edges.iter_mut().filter(|edge| edge.to == header || edge.to == single[0]) {
            (edge.to, edge.args) = (to_rest, Vec::new());
        }
    }
    opt::simplify(module, &mut draft.body);
    true
}

/// Of a loop that goes up by 1 over the same range at every point, and carries nothing else.
fn plain_counter(module: &Module, draft: &Draft, loops: &Loops, id: LoopId) -> Option<Counter> {
    let (func, counter) = (loops.func, loops.counter(id)?);
    let header = &func[loops[id].header];
    let is_plain = loops.parent(id).is_none()
        && loops.is_innermost(id)
        && loops.has_one_exit(id)
        && loops.insts(id).len() <= MAX_LOOP_SIZE
        && header.params.len() == 1
        && header.insts.iter().all(|&inst| module.effects(&func[inst].op) == Effects::NONE)
        && (counter.op, counter.step(func), func[counter.bound].ty) == (Compare::Lt, Some(1), Ty::I32)
        && func[counter.induction.param].ty == Ty::I32
        && counter.offset.values().next().is_none()
        && counter.values().all(|value| draft.is_uniform(value));
    is_plain.then_some(counter)
}

/// The number of the iteration that writes what all of them read, if it is the same at every point.
fn conflict(module: &Module, draft: &Draft, affine: &Affine, id: LoopId) -> Option<Poly> {
    let all = accesses(module, affine, affine.loops.insts(id).into_iter());
    let line = |access: &MemoryAccess| {
        let element =
            access.element.as_ref().filter(|it| it.origin.is_none() && matches!(access.memory, Memory::Array(_)))?;
        element.index.split(Atom::Iteration(id))
    };
    let is_fixed = |atom| matches!(atom, Atom::Value(value) if draft.is_uniform(value));
    let meeting = |(write, read): (&MemoryAccess, &MemoryAccess)| {
        let ((slope, first), (read_slope, element)) = (line(write)?, line(read)?);
        let iteration = element.minus(&first);
        let is_ahead = iteration.as_constant().is_none_or(|iteration| iteration >= 0);
        let meets = write.memory == read.memory && slope == Poly::constant(1) && read_slope.is_zero() && is_ahead;
        (meets && iteration.atoms().all(is_fixed)).then_some(iteration)
    };
    let with_mode = |mode| all.iter().filter(move |access| access.mode == mode);
    with_mode(Mode::Write).flat_map(|write| with_mode(Mode::Read).map(move |read| (write, read))).find_map(meeting)
}
