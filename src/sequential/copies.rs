//! Makes the loops of `Array.Copy`, `CopyTo` and `Clone` independent, also where the source overlaps the target.
//!
//! Such a copy is two loops, of which one goes up and one down. Ranges that are apart need only one, in no order. Ranges
//! that overlap are moved with no buffer: reverse the source, and then both ranges together, which leaves the elements in
//! the target in their order. The part of the source outside the target then gets its elements back from there.
//!
//! Legality: the ranges are a whole number of elements apart. Otherwise the two loops stay.

use super::headed;
use super::sizes::is_short;
use crate::analysis::{Loops, are_distinct};
use crate::ir::{Access, Binary, Block, Builder, Compare, Dim, Edge, ExitKind, Function, LoopKind, Module, Op, Value};
use crate::nest::Draft;
use crate::opt::{self, outline::split_block};
use crate::types::Ty;

struct Copy {
    to: Value,
    from: Value,
    count: Value,
    /// The block that chooses between the two loops, and their headers.
    choice: Block,
    headers: Vec<Block>,
    way_out: Edge,
}

/// Says whether `header` is that of a copy's first loop. The loop that it adds is left for the caller to spread.
pub fn separate_overlap(module: &Module, func: &mut Function, header: Block) -> bool {
    let Some(Copy { to, from, count, choice, headers, way_out }) = find(func, header) else { return false };
    headers.iter().for_each(|&header| func[header].loop_kind = LoopKind::Rolled);
    let (loc, end) = (func[header].exit.loc, func[choice].insts.len());
    let as_written = split_block(func, choice, end);
    let b = &mut Builder::new(module, func, choice, loc);
    let [apart, overlapping, whole] = [(); 3].map(|()| b.func.add_block());
    if are_distinct(b.func, to, from) {
        b.jump(apart, &[]);
    } else {
        let (is_before, is_after) = (lies_before(b, to, count, from), lies_before(b, from, count, to));
        let are_apart = b.binary(Binary::Or, is_before, is_after);
        b.exit(ExitKind::Branch, Some(are_apart), &[apart, overlapping]);
        b.block = overlapping;
        let [target, source] = [to, from].map(|pointer| b.convert(pointer, Ty::I64));
        let distance = b.binary(Binary::Sub, target, source);
        let excess = b.binary_with(Binary::Rem, distance, module.types.size(b.pointee(to)).into());
        let is_whole = b.compare_with(Compare::Eq, excess, 0);
        b.exit(ExitKind::Branch, Some(is_whole), &[whole, as_written]);
        b.block = whole;
        move_overlapping(b, to, from, count);
        b.jump(way_out.to, &way_out.args);
    }
    b.block = apart;
    let range = [b.zero(b.ty(count)), count, b.constant(b.ty(count), 1)];
    b.counted_loop(LoopKind::Unordered, range, |b, index| {
        let [target, source] = [to, from].map(|pointer| b.index(pointer, index));
        let element = b.load(source);
        b.store(target, element)
    });
    b.jump(way_out.to, &way_out.args);
    opt::add_preheaders(func);
    true
}

fn find(func: &Function, header: Block) -> Option<Copy> {
    let loops = Loops::new(func);
    let id = loops.ids().find(|&id| loops[id].header == header && loops.kind(id) == LoopKind::Generated)?;
    let (preheader, counter) = (loops.preheader(id)?, loops.counter(id).filter(|_| !is_short(&loops, id))?);
    let &[choice] = loops.graph.preds(preheader) else { return None };
    let exit =
        Some(&func[choice].exit).filter(|exit| exit.kind == ExitKind::Branch && exit.edges[0].to == preheader)?;
    let test = Some(&func[exit.value?]).filter(|test| test.loc == loops.loc(id))?;
    let (Op::Compare(Compare::Le), &[to, from]) = (&test.op, &test.args[..]) else { return None };
    let effects: Vec<_> =
        loops.insts(id).into_iter().filter(|&at| func[at].op.own_effects() != Default::default()).collect();
    let &[load, store] = &effects[..] else { return None };
    let is_at = |inst: Value, pointer: Value| {
        let address = &func[func[inst].args[0]];
        address.op == Op::Index && address.args[..] == [pointer, counter.induction.param]
    };
    let copies = (&func[load].op, &func[store].op) == (&Op::Load(Access::Plain), &Op::Store(Access::Plain))
        && is_at(load, from)
        && is_at(store, to)
        && func[store].args[1] == load;
    let counts_up =
        (counter.op, counter.step(func), func.bits(counter.induction.start?)) == (Compare::Lt, Some(1), Some(0));
    let way_out = func[header].exit.edges.iter().find(|edge| !loops[id].contains(edge.to))?.clone();
    let is_early = |&value: &Value| loops.block_of(value).is_none_or(|block| loops.graph.dominates(block, choice));
    let is_plain = func[preheader].insts.is_empty() && way_out.args.iter().chain([&counter.bound]).all(is_early);
    let is_own = |&other: &Block| loops.graph.dominates(choice, other) && loops.loc(headed(&loops, other)) == test.loc;
    let headers = loops.ids().map(|id| loops[id].header).filter(is_own);
    let backwards = headers.filter(|&other| loops.graph.dominates(exit.edges[1].to, other)).take(1);
    let headers = [header].into_iter().chain(backwards).collect();
    (copies && counts_up && is_plain).then_some(Copy { to, from, count: counter.bound, choice, headers, way_out })
}

/// Whether a range ends before an address.
fn lies_before(b: &mut Builder, start: Value, count: Value, address: Value) -> Value {
    let end = b.index(start, count);
    b.compare(Compare::Le, end, address)
}

fn move_overlapping(b: &mut Builder, to: Value, from: Value, count: Value) {
    let count = b.convert(count, Ty::I64);
    let goes_down = b.compare(Compare::Lt, to, from);
    let (low, high) = (b.select(goes_down, to, from), b.select(goes_down, from, to));
    for [first, last_range] in [[from, from], [low, high]] {
        let end = b.index(last_range, count);
        for_each_index(b, count, [first, end], |b, index, [first, end]| {
            let back = b.not(index);
            let (one, other) = (b.index(first, index), b.index(end, back));
            let is_first_half = b.compare(Compare::Lt, one, other);
            b.when(is_first_half, |b| {
                let (left, right) = (b.load(one), b.load(other));
                b.store(one, right);
                b.store(other, left);
            });
        });
    }
    let end = b.index(to, count);
    for_each_index(b, count, [to, end, from], |b, index, [to, end, from]| {
        let (moved, place) = (b.index(to, index), b.index(from, index));
        let (is_before, is_after) = (b.compare(Compare::Lt, place, to), b.compare(Compare::Ge, place, end));
        let is_outside = b.binary(Binary::Or, is_before, is_after);
        b.when(is_outside, |b| {
            let element = b.load(moved);
            b.store(place, element);
        });
    });
}

/// A parallel loop that is not worth any faster copy.
fn for_each_index<const N: usize>(
    parent: &mut Builder,
    count: Value,
    captures: [Value; N],
    body: impl FnOnce(&mut Builder, Value, [Value; N]),
) {
    let (mut draft, range) = (Draft::empty(parent.func.method), [parent.zero(Ty::I64), count]);
    let index = draft.add_dim(parent, 0, Dim::free(parent.loc), range);
    let captured = captures.map(|value| draft.capture(parent, value));
    let b = &mut Builder::new(parent.module, &mut draft.body, Block::ENTRY, parent.loc);
    b.named("index", index);
    body(b, index, captured);
    b.exit(ExitKind::Return, None, &[]);
    draft.emit(parent, true);
}
