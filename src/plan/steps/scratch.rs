//! Has the plan take the memory that a program's sequential code allocates. Its slots, which no thread's stack can hold from
//! one step to the next, lie together in one piece: the *frame*.

use super::call;
use super::fixed::holds_pointers;
use crate::analysis::Users;
use crate::ir::{
    Binary, Block, Builder, Compare, ExitKind, Function, Graph, Loc, Loop, Module, NO_ROOM, Op, Place, PlanOp, Value,
    is_query_code,
};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// The frame is zeroed as a whole, so a larger array keeps its own chance of not being zeroed.
const MAX_FRAME_ARRAY_BYTES: u64 = 4096;

pub fn slots(func: &Function) -> IndexSet<Value> {
    func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect()
}

pub fn has_pointers_in_slots(module: &Module, func: &Function) -> bool {
    slots(func).into_iter().any(|slot| holds_pointers(module, func, slot))
}

/// Makes slots of the small objects and arrays of which one is enough, and leaves no instruction that needs its operand to be
/// a slot.
pub fn make_slots(module: &Module, func: &mut Function) {
    let source = func.clone();
    let (graph, users, homes) = (Graph::new(&source), Users::new(module, &source), source.defining_blocks());
    // Only a loop with a parallel loop in it is left to the plan.
    let has_nest =
        |found: &Loop| source.nests().any(|(nest, _)| homes[nest.index()].is_some_and(|it| found.contains(it)));
    let loops = graph.loops();
    Builder::rewrite(module, func, |b, inst| {
        let count = b.func.bits(*b.func[inst].args.first().filter(|_| b.func[inst].op == Op::Allocate)?)?;
        let is_small = count.saturating_mul(b.types().size(b.pointee(inst)).max(1).into()) <= MAX_FRAME_ARRAY_BYTES;
        let (around, trace) = (loops.iter().rfind(|found| found.contains(b.block)), users.trace(inst));
        let lives_one_turn = !trace.usage.captures && !trace.is_carried(&graph, &homes, b.block);
        if !is_small || count == 0 || around.is_some_and(|found| !lives_one_turn || !has_nest(found)) {
            return None;
        }
        let slot = b.ins(Op::Slot(count as u32), &[], b.ty(inst));
        around.inspect(|_| _ = b.ins(Op::Clear, &[slot], Ty::VOID));
        Some(slot)
    });
    Builder::rewrite(module, func, |b, inst| {
        let slot = *b.func[inst].args.first().filter(|_| b.func[inst].op == Op::Clear)?;
        if b.func[slot].op == Op::Slot(1) {
            let zero = b.zero(b.pointee(slot));
            return Some(b.store(slot, zero));
        }
        let (zero, bytes) = (b.zero(Ty::U8), b.constant(Ty::U64, bytes_of(b, slot)));
        Some(crate::intrinsics::fill_bytes(b, slot, zero, bytes))
    });
}

fn bytes_of(b: &Builder, slot: Value) -> u64 {
    let Op::Slot(count) = b.func[slot].op else { unreachable!("only a slot has a size of its own") };
    u64::from(count) * u64::from(b.types().size(b.pointee(slot)))
}

/// Gives the values that stand for whole pieces of memory. A step gets those as they are, and not what they come from.
pub fn lower(module: &Module, func: &mut Function) -> FxHashSet<Value> {
    let needs_zeros = may_read_zeros(module, func);
    let mut lowering =
        Lowering { views: views(module, func), roots: FxHashSet::default(), failures: FxHashMap::default(), sites: 0 };
    Builder::rewrite(module, func, |b, inst| (b.func[inst].op == Op::Allocate).then(|| lowering.allocation(b, inst)));
    let slots = slots(func);
    if !slots.is_empty() {
        Builder::insert(module, func, Block::ENTRY, 0, Loc::NONE, |b| lowering.frame(b, &slots, needs_zeros));
        func.apply_replacements();
    }
    lowering.roots
}

/// A slot starts as zeros, which no one sees if a store of the whole comes before all else.
fn may_read_zeros(module: &Module, func: &Function) -> bool {
    let (graph, users, homes) = (Graph::new(func), Users::new(module, func), func.defining_blocks());
    let is_stored_first = |slot: Value| {
        let mut uses =
            graph.order.iter().flat_map(|&block| &func[block].insts).filter(|&&it| func[it].args.contains(&slot));
        let stores = |&&inst: &&Value| match func[inst].args.iter().rposition(|&arg| arg == slot) {
            Some(0) => matches!(func[inst].op, Op::Store(_)),
            position => position.is_some_and(|at| super::results::always_stores(module, func, inst, at)),
        };
        let Some(first) = uses.next().filter(stores).and_then(|store| homes[store.index()]) else { return false };
        let comes_later = |block: Block| graph.dominates(first, block);
        func[slot].op == Op::Slot(1)
            && users.of(slot).flatten().filter_map(|(user, _)| homes[user.index()]).all(comes_later)
            && func.block_ids().filter(|&block| func[block].exit.operands().any(|it| it == slot)).all(comes_later)
    };
    !slots(func).into_iter().all(is_stored_first)
}

/// For a slot or an allocation, the instructions that make one and the same array of it. A step should get that array, and
/// not a second one that overlaps it.
fn views(module: &Module, func: &Function) -> FxHashMap<Value, Vec<Value>> {
    let mut views = FxHashMap::<_, Vec<Value>>::default();
    for block in func.block_ids() {
        for (position, &inst) in func[block].insts.iter().enumerate() {
            let (Op::Aggregate, [data, lengths @ ..]) = (&func[inst].op, &func[inst].args[..]) else { continue };
            let is_ready = lengths.iter().all(|&length| func.bits(length).is_some())
                || position > 0 && func[block].insts[position - 1] == *data;
            let first = views.get(data).map(|known| &func[known[0]]);
            let fits = first.map_or(is_ready, |first| first.ty == func[inst].ty && first.args == func[inst].args);
            if fits && module.types.as_array(func[inst].ty).is_some() {
                views.entry(*data).or_default().push(inst);
            }
        }
    }
    views
}

struct Lowering {
    views: FxHashMap<Value, Vec<Value>>,
    roots: FxHashSet<Value>,
    /// Where the plan goes if there is no room for memory that the author did not ask for: the frame, or a query's.
    failures: FxHashMap<Option<Place>, Block>,
    sites: i32,
}

impl Lowering {
    fn allocation(&mut self, b: &mut Builder, allocate: Value) -> Value {
        let (count, size) = (b.func[allocate].args[0], b.types().size(b.pointee(allocate)));
        let (bytes, none) = (b.binary_with(Binary::Mul, count, size.into()), b.constant(Ty::I64, u64::MAX));
        let is_too_long = b.compare_with(Compare::Gt, count, i32::MAX as u64);
        let asked = b.select(is_too_long, none, bytes);
        let is_overwritten = b.func[allocate].args.get(1).copied().unwrap_or_else(|| b.bool(false));
        let is_zeroed = b.not(is_overwritten);
        let memory = self.take(b, asked, is_zeroed, bytes);
        self.whole(b, memory, count, allocate)
    }

    fn frame(&mut self, b: &mut Builder, slots: &IndexSet<Value>, needs_zeros: bool) {
        let (mut end, mut offsets) = (0u64, Vec::new());
        for &slot in slots {
            offsets.push(end.next_multiple_of(b.types().layout_or_opaque(b.pointee(slot)).align.max(16).into()));
            end = offsets[offsets.len() - 1] + bytes_of(b, slot).max(1);
        }
        let (bytes, is_zeroed) = (b.constant(Ty::I64, end), b.bool(needs_zeros));
        let memory = self.take(b, bytes, is_zeroed, bytes);
        let memory = b.named("frame", memory);
        let frame = b.cast_pointer(memory, Ty::U8);
        b.named("bytes", frame);
        for (&slot, offset) in slots.iter().zip(offsets) {
            let Op::Slot(count) = b.func[slot].op else { continue };
            let [offset, count] = [offset, count.into()].map(|number| b.constant(Ty::I64, number));
            let start = b.index(frame, offset);
            let address = self.whole(b, start, count, slot);
            b.func.replace(slot, address);
        }
    }

    fn take(&mut self, b: &mut Builder, bytes: Value, is_zeroed: Value, reported: Value) -> Value {
        let site = b.int(self.sites);
        self.sites += 1;
        let memory = call(b, PlanOp::Scratch, &[site, bytes, is_zeroed], b.types().pointer(Ty::VOID));
        let is_unasked = b.module.place(b.loc).is_none_or(|place| is_query_code(b.types(), place.method));
        let statement = b.module.user_place(b.loc);
        let shared = self.failures.get(&statement).copied().filter(|_| is_unasked);
        let (failure, rest) = (shared.unwrap_or_else(|| b.func.add_block()), b.func.add_block());
        let has_room = b.is_set(memory);
        b.exit(ExitKind::Branch, Some(has_room), &[rest, failure]);
        if shared.is_none() {
            let (always, start) = (b.bool(true), b.module.start_of(b.func.method));
            let advice = "raise HybRunner.ArenaBytes if it is set, or use less memory.";
            b.block = failure;
            let raised = if is_unasked {
                self.failures.insert(statement, failure);
                let (loc, what) =
                    if b.loc == Loc::NONE { (start, "kernel's variables") } else { (b.loc, "query's arrays") };
                let b = &mut Builder::new(b.module, b.func, failure, loc);
                b.fault_if(always, NO_ROOM, &format!("There is no room for the {what}; {advice}"), &[])
            } else {
                b.fault_if(always, NO_ROOM, &format!("There is no room for {{}} more bytes; {advice}"), &[reported])
            };
            raised.expect("the core library has the exception");
        }
        b.block = rest;
        memory
    }

    /// The address of `count` values like those that `like` points to. Several pass as an array, so that a guard can tell
    /// what they overlap. The instructions are not folded, which would take that array apart again.
    fn whole(&mut self, b: &mut Builder, start: Value, count: Value, like: Value) -> Value {
        let unfolded = |b: &mut Builder, op: Op, operand: Value| {
            let value = b.func.add(op, &[operand], b.ty(like), b.loc);
            b.func[b.block].insts.push(value);
            value
        };
        let (data, views) = (unfolded(b, Op::Convert, start), self.views.remove(&like).unwrap_or_default());
        let is_one = b.func.bits(count) == Some(1) && views.is_empty();
        let root = match views.first() {
            _ if is_one => data,
            Some(&view) => b.ins(Op::Aggregate, &[&[data], &b.func[view].args[1..]].concat(), b.ty(view)),
            None => {
                let (ty, length) = (b.types().array(b.pointee(like), 1), b.convert(count, Ty::I32));
                b.array_of(ty, &[data, length])
            }
        };
        views.into_iter().for_each(|view| b.func.replace(view, root));
        b.func.suggest_name(root, b.func[like].name.as_deref().map(Into::into));
        self.roots.insert(root);
        if is_one { data } else { unfolded(b, Op::Extract(0), root) }
    }
}
