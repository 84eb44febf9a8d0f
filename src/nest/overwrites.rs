//! Finds when a parallel loop stores to every element of an array, so that what the array held before does not matter.

use super::fusion::addresses_in;
use super::{Draft, host_function, normalize, rewrite_nests, size_of};
use crate::analysis::{Affine, Atom, Loops, Poly, Users, is_known_at_launch};
use crate::ir::{Access, Binary, Block, Builder, Compare, ExitKind, Function, Loc, Module, Op, Value};
use crate::types::Ty;

/// For those of a kernel's array parameters that it may fill: the position, and a host function that says if it will.
///
/// Legality: the kernel runs once, and never reads these arrays. Every way to its end leads through the loop, and a call
/// that fails copies nothing back.
pub fn overwritten_parameters(module: &Module, kernel: &Function, positions: &[usize]) -> Vec<(usize, Function)> {
    let mut func = kernel.clone();
    rewrite_nests(module, &mut func, normalize);
    let loops = Loops::new(&func);
    let always_run =
        func.nests().filter(|&(nest, _)| loops.block_of(nest).is_some_and(|block| ends_follow(&loops, block)));
    let drafts: Vec<_> = always_run.map(|(nest, _)| Draft::of(module, &func, nest)).collect();
    let test_for = |position: usize, draft: &Draft| {
        let (mut plan, array) = (func.clone(), func.params()[position]);
        let aside = plan.add_block();
        let b = &mut Builder::new(module, &mut plan, aside, Loc::NONE);
        let length = b.element_count(array);
        let length = b.convert(length, Ty::I64);
        let fills = fills(b, draft, array, length).filter(|&fills| is_known_at_launch(b.func, fills))?;
        Some(host_function(module, &plan, |b, recomputer| {
            let fills = recomputer.value(b, fills);
            b.convert(fills, Ty::I64)
        }))
    };
    let find = |&position: &usize| {
        let mut users = drafts.iter().filter(|draft| draft.captures.contains(&func.params()[position]));
        Some((position, users.find_map(|draft| test_for(position, draft))?))
    };
    positions.iter().filter_map(find).collect()
}

/// Whether the function cannot return without having been in a block.
fn ends_follow(loops: &Loops, block: Block) -> bool {
    let mut ends = loops.func.block_ids().filter(|&end| loops.func[end].exit.kind == ExitKind::Return);
    ends.all(|end| loops.graph.dominates(block, end))
}

/// When a loop stores to every element of an array whose `length` is a `long`. `None` if it may read one first.
pub(super) fn fills(b: &mut Builder, draft: &Draft, array: Value, length: Value) -> Option<Value> {
    let (module, body) = (b.module, &draft.body);
    let param = draft.captured()[draft.captures.iter().position(|&own| own == array)?];
    let (addresses, loops, users) = (addresses_in(module, body, param)?, Loops::new(body), Users::new(module, body));
    let uses: Vec<_> =
        addresses.iter().flat_map(|&address| users.of(address)).flatten().map(|(inst, _)| inst).collect();
    let always_runs =
        |&store: &Value| loops.unconditional_from(store, None).is_some_and(|block| ends_follow(&loops, block));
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
    equal.push((count, length));
    Some(equal.into_iter().fold(holds, |all, (one, other)| {
        let is_equal = b.compare(Compare::Eq, one, other);
        b.binary(Binary::And, all, is_equal)
    }))
}
