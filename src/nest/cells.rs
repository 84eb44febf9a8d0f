//! Keeps in a local an element that a loop adds to again and again, as in `c[i, j] += a[i, k] * b[k, j]`.
//!
//! Legality: nothing else that the body touches can be that element, and the body cannot throw, so no one sees it before
//! the end. It is loaded and stored only where the body would have stored it.

use super::conditions::{move_all_to_launch, require, testable};
use super::{Draft, Guard, Requirement};
use crate::analysis::{
    Affine, Condition, Dependence, LoopId, Loops, Memory, MemoryAccess, Mode, Relation, accesses, is_computable,
};
use crate::ir::{Access, Block, Builder, Effects, Op, Value};
use crate::opt::{self, Recomputer};

const MAX_ACCESSES: usize = 200;

pub fn keep_cells_in_locals(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let mut changed = false;
    while crate::ir::has_cycle(&draft.body)
        && !draft.body.has(|op| b.module.effects(op).any(Effects::FAULTS))
        && keep_one(b, draft, launch).is_some()
    {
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
            && matches!(store.memory, Memory::Array(_))
            && loops.around(store.inst).next().is_some()
            && is_fixed(func[store.inst].args[0])
    };
    let (cell, uses, only_in) = all.iter().filter(is_candidate).find_map(|store| {
        let cell = func[store.inst].args[0];
        let is_same = |other: &&MemoryAccess| {
            is_plain(other) && affine.canonical(func[other.inst].args[0]) == affine.canonical(cell)
        };
        let (uses, others): (Vec<_>, Vec<_>) = all.iter().partition(is_same);
        let only_in = when_stored(&loops, &uses, end, &is_fixed)?;
        let dependence = Dependence {
            module: b.module,
            affine: &affine,
            is_settled: &|_| false,
            is_uniform: &|value| source.is_uniform(value),
        };
        let apart = Condition::all(others.into_iter().map(|other| dependence.independent(store, other, Relation::All)));
        let (apart, mut tests) = (testable(apart, &loops, func.params()), Guard::new(func));
        require(b, &mut tests, &loops, func.params(), &apart, Requirement::Independent);
        (apart != Condition::FALSE && move_all_to_launch(b, &source, tests, launch)).then_some((cell, uses, only_in))
    })?;

    draft.body = func.clone();
    let mut recomputer = Recomputer::in_place(func, |value| func.params().contains(&value));
    let (loc, last) = (func[uses[0].inst].loc, func[end].insts.len());
    let local =
        Builder::new(b.module, &mut draft.body, end, loc).slot(b.types().pointee(func[cell].ty).expect("an address"));
    draft.body[local].name = Some("element".into());
    uses.iter().for_each(|access| draft.body[access.inst].args[0] = local);
    let tail = opt::outline::split_block(&mut draft.body, end, last);
    let (address, is_stored) = Builder::insert(b.module, &mut draft.body, Block::ENTRY, 0, loc, |b| {
        let trips = only_in.map(|id| recomputer.trips(b, &loops.counter(id).expect("the loop is counted")));
        let (address, is_stored) = (recomputer.value(b, cell), trips.map_or(b.bool(true), |trips| b.is_set(trips)));
        b.when(is_stored, |b| copy(b, address, local));
        (address, is_stored)
    });
    Builder::insert(b.module, &mut draft.body, tail, 0, loc, |b| b.when(is_stored, |b| copy(b, local, address)));
    opt::clean_up(b.module, &mut draft.body);
    Some(())
}

fn copy(b: &mut Builder, from: Value, to: Value) {
    let value = b.load(from);
    b.store(to, value);
}

/// `Some(None)` if the body always stores the cell, and `Some(loop)` if it touches it just when that loop has an iteration.
fn when_stored(
    loops: &Loops,
    uses: &[&MemoryAccess],
    end: Block,
    is_fixed: &dyn Fn(Value) -> bool,
) -> Option<Option<LoopId>> {
    let stores = || uses.iter().filter(|access| access.mode == Mode::Write).map(|access| access.inst);
    if stores().any(|store| loops.block_of(store).is_some_and(|block| loops.graph.dominates(block, end))) {
        return Some(None);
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
    loops.children(None).find(is_decisive).map(Some)
}
