//! Keeps in a local an element that a loop adds to again and again, as in `c[i, j] += a[i, k] * b[k, j]`.
//!
//! Legality: nothing else that the body touches can be that element, so no one sees it before the end. It is loaded only if
//! it lies in its array, and stored only where the body would have stored it. After an exception it keeps its old value.

use super::conditions::{move_all_to_launch, require, testable};
use super::{Draft, Guard, Requirement, byte_range};
use crate::analysis::{
    Affine, Condition, Dependence, LoopId, Loops, Memory, MemoryAccess, Mode, Relation, accesses, is_computable,
};
use crate::ir::{Access, Binary, Block, Builder, Compare, Effects, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

const MAX_ACCESSES: usize = 200;

/// When a run of the body that ends has stored the cell.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Always,
    /// It touches the cell just when this loop has an iteration.
    InLoop(LoopId),
    /// As in `if (x > 0) count[row]++`. Only a change of its bits tells.
    Sometimes,
}

pub fn keep_cells_in_locals(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let mut changed = false;
    while crate::ir::has_cycle(&draft.body) && keep_one(b, draft, launch).is_some() {
        changed = true;
    }
    changed
}

fn keep_one(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> Option<()> {
    let mut source = draft.clone();
    let end = opt::unify_returns(&mut source.body)?;
    let (func, loops) = (&source.body, Loops::new(&source.body));
    let affine = Affine::in_function(&loops);
    let all = Some(accesses(b.module, &affine, func.insts())).filter(|all| all.len() <= MAX_ACCESSES)?;
    let is_plain =
        |access: &MemoryAccess| matches!(func[access.inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain));
    let is_fixed = |value| is_computable(func, value, |value| func.params().contains(&value));
    let is_candidate = |store: &&MemoryAccess| {
        is_plain(store)
            && store.mode == Mode::Write
            && loops.around(store.inst).next().is_some()
            && is_fixed(func[store.inst].args[0])
    };
    let (cell, array, uses, stored) = all.iter().filter(is_candidate).find_map(|store| {
        let cell = func[store.inst].args[0];
        let Memory::Array(array) = store.memory else { return None };
        let element = store.element.as_ref().filter(|element| element.origin.is_none())?;
        let is_same = |other: &&MemoryAccess| {
            is_plain(other)
                && (other.memory, func[func[other.inst].args[0]].ty) == (store.memory, func[cell].ty)
                && other.element.as_ref().is_some_and(|other| {
                    (other.size, &other.index, other.origin, &other.bytes)
                        == (element.size, &element.index, None, &element.bytes)
                })
        };
        let (uses, others): (Vec<_>, Vec<_>) = all.iter().partition(is_same);
        let stored = when_stored(&loops, &uses, end, &is_fixed)?;
        let dependence = Dependence {
            module: b.module,
            affine: &affine,
            is_settled: &|_| false,
            is_uniform: &|value| source.is_uniform(value),
        };
        let apart = Condition::all(others.into_iter().map(|other| dependence.independent(store, other, Relation::All)));
        let (apart, mut tests) = (testable(apart, &loops, func.params()), Guard::new(func));
        require(b, &mut tests, &loops, func.params(), &apart, Requirement::Independent);
        (apart != Condition::FALSE && move_all_to_launch(b, &source, tests, launch))
            .then_some((cell, array, uses, stored))
    })?;

    draft.body = func.clone();
    let mut recomputer = Recomputer::in_place(func, |value| func.params().contains(&value));
    let (loc, last) = (func[uses[0].inst].loc, func[end].insts.len());
    let local =
        Builder::new(b.module, &mut draft.body, end, loc).slot(b.types().pointee(func[cell].ty).expect("an address"));
    draft.body[local].name = Some("element".into());
    uses.iter().for_each(|access| draft.body[access.inst].args[0] = local);
    let tail = opt::outline::split_block(&mut draft.body, end, last);
    let is_sure = stored != Stored::Sometimes && !func.has(|op| b.module.effects(op).any(Effects::FAULTS));
    let (address, is_touched, first) = Builder::insert(b.module, &mut draft.body, Block::ENTRY, 0, loc, |b| {
        let (address, mut is_touched) = (recomputer.value(b, cell), b.bool(true));
        if let Stored::InLoop(id) = stored {
            let trips = recomputer.trips(b, &loops.counter(id).expect("the loop is counted"));
            is_touched = b.is_set(trips);
        }
        let array = recomputer.value(b, array);
        let is_inside = if is_sure { b.bool(true) } else { lies_in(b, address, array) };
        let is_loaded = b.binary(Binary::And, is_touched, is_inside);
        b.when(is_loaded, |b| copy(b, address, local));
        (address, is_touched, b.load(local))
    });
    Builder::insert(b.module, &mut draft.body, tail, 0, loc, |b| {
        let last = b.load(local);
        let is_stored = if stored == Stored::Sometimes { bits_differ(b, first, last) } else { is_touched };
        b.when(is_stored, |b| _ = b.store(address, last));
    });
    opt::clean_up(b.module, &mut draft.body);
    opt::split_struct_params(b.module, &mut draft.body);
    Some(())
}

fn copy(b: &mut Builder, from: Value, to: Value) {
    let value = b.load(from);
    b.store(to, value);
}

fn lies_in(b: &mut Builder, address: Value, array: Value) -> Value {
    let ((start, end), address) = (byte_range(b, array), b.convert(address, Ty::U64));
    let (is_after, is_before) = (b.compare(Compare::Le, start, address), b.compare(Compare::Lt, address, end));
    b.binary(Binary::And, is_after, is_before)
}

fn bits_differ(b: &mut Builder, one: Value, other: Value) -> Value {
    let ty = if b.ty(one).is_float() { Ty::integer(b.ty(one).bits(), false) } else { b.ty(one) };
    let [one, other] = [one, other].map(|value| b.reinterpret(value, ty));
    b.compare(Compare::Ne, one, other)
}

fn when_stored(loops: &Loops, uses: &[&MemoryAccess], end: Block, is_fixed: &dyn Fn(Value) -> bool) -> Option<Stored> {
    let stores = || uses.iter().filter(|access| access.mode == Mode::Write).map(|access| access.inst);
    if stores().any(|store| loops.block_of(store).is_some_and(|block| loops.graph.dominates(block, end))) {
        return Some(Stored::Always);
    }
    let is_decisive = |&id: &LoopId| {
        loops.graph.dominates(loops[id].header, end)
            && loops.has_one_exit(id)
            && loops
                .counter(id)
                .is_some_and(|counter| counter.always_ends(loops.func) && counter.values().all(is_fixed))
            && uses
                .iter()
                .all(|access| loops.is_inside(access.inst, id) && loops.block_of(access.inst) != Some(loops[id].header))
            && stores().any(|store| loops.always_runs(store, id))
    };
    // A loop that only sets a flag can be shared as it is, and could not if it carried the flag.
    let carries = |id| loops.func[loops[id].header].params.iter().any(|&param| loops.induction(id, param).is_none());
    let is_serial =
        |access: &&MemoryAccess| loops.around(access.inst).any(|id| access.mode == Mode::Read || carries(id));
    let is_number = stores().all(|store| loops.func[loops.func[store].args[1]].ty.primitive().is_some());
    let sometimes = (is_number && uses.iter().any(is_serial)).then_some(Stored::Sometimes);
    loops.children(None).find(is_decisive).map(Stored::InLoop).or(sometimes)
}
