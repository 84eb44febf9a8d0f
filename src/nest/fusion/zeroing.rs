//! Finds the new arrays that need not be zeroed.
//!
//! Legality: the first to use such an array is a parallel loop that does not read it, and stores to each element. If that
//! loop fails, nothing else comes to see the array.

use super::runs::{self, Member};
use super::temporaries::{addresses_in, allocation_of, comes_before, merge_views, only_measures};
use crate::analysis::{Affine, Atom, Loops, Poly, Users, is_computable};
use crate::ir::{Access, Binary, Builder, Compare, ExitKind, Function, Module, Op, Value};
use crate::nest::{Draft, size_of};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

pub fn skip_zeroing(module: &Module, func: &mut Function) {
    if !func.insts().any(|array| allocation_of(module, func, array).is_some()) {
        return;
    }
    runs::add_joins(func);
    merge_views(module, func);
    let source = func.clone();
    let (loops, users) = (Loops::new(&source), Users::new(module, &source));
    let members = runs::find(&loops).concat();
    for (array, data) in source.insts().filter_map(|array| Some((array, allocation_of(module, &source, array)?))) {
        let Some(first) = members.iter().find(|member| is_first_use(&loops, &users, array, member)) else { continue };
        let (mut plan, draft) = (source.clone(), Draft::of(module, &source, first.nest));
        let (aside, loc) = (plan.add_block(), source[data].loc);
        let Some(covers) = covers(&mut Builder::new(module, &mut plan, aside, loc), &draft, array) else { continue };
        let is_ready = |value: Value| value.index() < source.values.len() && comes_before(&loops, value, data);
        if func[data].args.len() == 1 && is_computable(&plan, covers, is_ready) {
            let block = loops.block_of(data).expect("an instruction is in a block");
            let position = func[block].insts.iter().position(|&inst| inst == data).expect("it is in its block");
            let mut recomputer = Recomputer::in_place(&plan, is_ready);
            let covers = Builder::insert(module, func, block, position, loc, |b| recomputer.value(b, covers));
            func[data].args.push(covers);
        }
    }
    opt::simplify(module, func);
}

/// A fallback does what its loop would have done.
fn is_first_use(loops: &Loops, users: &Users, array: Value, member: &Member) -> bool {
    let (func, end) = (loops.func, member.end);
    let is_after = |block, position| {
        if block == end.block { position >= end.position } else { loops.graph.dominates(end.block, block) }
    };
    let is_fine = |inst: Value| {
        let block = loops.block_of(inst).expect("an instruction is in a block");
        let position = func[block].insts.iter().position(|&own| own == inst).expect("it is in its block");
        inst == array
            || member.nests().any(|nest| nest == inst)
            || only_measures(func, users, inst)
            || is_after(block, position)
    };
    let pointers = [array, func[array].args[0]];
    let is_passed_on = |block: &crate::ir::Block| func[*block].exit.operands().any(|value| pointers.contains(&value));
    func[member.nest].args.iter().filter(|&&arg| arg == array).count() == 1
        && pointers.iter().flat_map(|&pointer| users.of(pointer)).flatten().all(|(inst, _)| is_fine(inst))
        && func.block_ids().filter(is_passed_on).all(|block| is_after(block, usize::MAX))
}

/// When a loop stores to every element of an array. `None` if it may read one first.
fn covers(b: &mut Builder, draft: &Draft, array: Value) -> Option<Value> {
    let (module, body) = (b.module, &draft.body);
    let param = draft.captured()[draft.captures.iter().position(|&own| own == array)?];
    let (addresses, loops, users) = (addresses_in(module, body, param)?, Loops::new(body), Users::new(module, body));
    let uses: Vec<_> =
        addresses.iter().flat_map(|&address| users.of(address)).flatten().map(|(inst, _)| inst).collect();
    let always_runs = |&store: &Value| {
        let mut ends = body.block_ids().filter(|&end| body[end].exit.kind == ExitKind::Return);
        loops.unconditional_from(store, None).is_some_and(|block| ends.all(|end| loops.graph.dominates(block, end)))
    };
    let only_stores = uses.iter().all(|&inst| body[inst].op == Op::Store(Access::Plain));
    let store = uses.into_iter().find(always_runs).filter(|_| only_stores && !loops.graph.is_irreducible())?;
    let affine = Affine::in_function(&loops);
    let (mut first, mut to_parent) = (affine.of(body[body[store].args[0]].args[1]), draft.to_parent());
    let is_uniform =
        |poly: &Poly| poly.atoms().all(|atom| matches!(atom, Atom::Value(value) if draft.is_uniform(value)));

    // The stride and the length of each dimension, the innermost first, and the index at the first point.
    let (mut dims, mut holds, mut start) = (Vec::new(), b.bool(true), b.int(0));
    for id in loops.around(store) {
        let counter = loops.counter(id).filter(|counter| counter.values().all(|value| draft.is_uniform(value)))?;
        let (stride, rest) = first.split(Atom::Iteration(id)).filter(|(stride, _)| is_uniform(stride))?;
        let (ends, trips) = (to_parent.ends(b, &counter), to_parent.trips(b, &counter));
        holds = b.binary(Binary::And, holds, ends);
        dims.push((stride, b.convert(trips, Ty::I64)));
        first = rest;
    }
    for (&index, &range) in draft.indices().iter().zip(&draft.ranges).rev() {
        let (stride, rest) =
            first.split(Atom::Value(index)).filter(|(stride, _)| is_uniform(stride) && body[index].ty == Ty::I32)?;
        let step = to_parent.poly(b, &stride);
        let offset = b.binary(Binary::Mul, step, range[0]);
        start = b.binary(Binary::Add, start, offset);
        dims.push((stride, size_of(b, range)));
        first = rest;
    }
    dims.sort_by_key(|(stride, _)| {
        stride.terms().map(|(product, factor)| (product.len(), factor.unsigned_abs())).max()
    });
    let rest = is_uniform(&first).then(|| to_parent.poly(b, &first))?;
    let start = b.binary(Binary::Add, start, rest);
    let mut equal = vec![(start, b.int(0))];
    let mut count = b.constant(Ty::I64, 1);
    for (stride, length) in dims {
        let stride = to_parent.poly(b, &stride);
        let stride = b.convert(stride, Ty::I64);
        equal.push((stride, count));
        count = b.binary(Binary::Mul, stride, length);
    }
    equal.push((count, b.func[b.func[array].args[0]].args[0]));
    Some(equal.into_iter().fold(holds, |all, (one, other)| {
        let is_equal = b.compare(Compare::Eq, one, other);
        b.binary(Binary::And, all, is_equal)
    }))
}
