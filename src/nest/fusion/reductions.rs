//! Runs each point of a loop inside the reduction that follows it, just before that point's term.
//!
//! Legality: as for `pointwise`, with the reduction's iterations for its points. It touches no memory before its loop.
//! This pays only if the whole GPU then shares that loop, which a float sum that keeps its order does not.

use super::Planner;
use super::independence::{array_of, require_own_iterations};
use super::pointwise::{are_related, require_equal};
use super::unit::{Kind, Unit, with_accesses};
use crate::analysis::{Counter, LoopId, Loops};
use crate::ir::{Access, Block, BlockData, Builder, Compare, Effects, Module, Op};
use crate::nest::{Draft, are_apart};
use crate::opt;
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// The one outermost loop of a body, if it carries something, counts an `int` up by 1, and is the first to touch memory.
pub fn reducing_loop(module: &Module, draft: &Draft, loops: &Loops) -> Option<(LoopId, Counter)> {
    let (func, mut outermost) = (loops.func, loops.children(None));
    let (Some(id), None) = (outermost.next(), outermost.next()) else { return None };
    let (counter, header) = (loops.counter(id)?, loops[id].header);
    let is_plain = (counter.op, counter.step(func), func[counter.bound].ty) == (Compare::Lt, Some(1), Ty::I32)
        && counter.offset.values().next().is_none()
        && counter.values().all(|value| draft.is_uniform(value))
        && loops.graph.preds(counter.body).len() == 1
        && loops.has_one_exit(id);
    let is_quiet =
        |block: Block| func[block].insts.iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::MEMORY));
    // No branch comes before the loop, so that it always runs.
    let mut before = std::iter::successors(loops.graph.parent(header), |&block| loops.graph.parent(block));
    let comes_first = is_quiet(header) && before.all(|block| is_quiet(block) && func[block].exit.edges.len() == 1);
    (is_plain && comes_first && loops.carries(id)).then_some((id, counter))
}

pub fn absorb(planner: &mut Planner, map: &Unit, reduction: &Unit) -> Option<Unit> {
    let module = planner.b.module;
    let fits = (map.kind, reduction.kind, map.draft.dims.len()) == (Kind::Map, Kind::Reduction, 1);
    let loads_in_branch =
        |block: &BlockData| block.insts.iter().any(|&inst| matches!(map.draft.body[inst].op, Op::Load(_)));
    // A thread takes several terms, and could not make their loads together.
    let waits = map.draft.body.blocks[1..].iter().any(loads_in_branch);
    (fits && !waits && are_related(planner, map, reduction)).then_some(())?;
    let mut draft = reduction.draft.clone();
    let (_, counter) = reducing_loop(module, &draft, &Loops::new(&draft.body))?;
    let mut to_parent = draft.to_parent();
    let range = [counter.induction.start?, counter.bound].map(|bound| to_parent.value(&mut planner.b, bound));
    drop(to_parent);
    let args = [vec![counter.induction.param], planner.capture_all(&mut draft, &map.draft)].concat();
    let first_of_map = draft.body.values.len();
    Builder::insert(module, &mut draft.body, counter.body, 0, planner.b.loc, |b| {
        opt::inline(b, &map.draft.body, &args)
    });

    let mut unit = Unit::merged(planner, map, reduction, draft)?;
    // Without its copies, the reduction would run on one thread.
    unit.is_usual = false;
    require_equal(planner, &mut unit, map.draft.ranges[0].into_iter().zip(range))?;
    require_own_iterations(planner, &mut unit, counter.induction.param, |inst| inst.index() >= first_of_map)?;
    opt::clean_up(module, &mut unit.draft.body);
    opt::forward_stores(module, &mut unit.draft.body);
    store_last(planner, &mut unit);
    (planner.is_shared_by_all)(&unit.draft).then_some(unit)
}

/// Moves stores down past the loads of other arrays, on the test that they are apart, for the same reason.
fn store_last(planner: &mut Planner, unit: &mut Unit) {
    let (module, source) = (planner.b.module, unit.draft.clone());
    let array_at: FxHashMap<_, _> = with_accesses(module, &source.body, |_, all| {
        all.iter().filter_map(|access| Some((access.inst, array_of(&source, access)?))).collect()
    });
    let mut pairs = IndexSet::new();
    for block in source.body.block_ids() {
        let (mut insts, mut stores) = (Vec::new(), Vec::new());
        for &inst in &source.body[block].insts {
            match (&source.body[inst].op, array_at.get(&inst)) {
                (Op::Store(Access::Plain), Some(_)) => {
                    stores.push(inst);
                    continue;
                }
                (Op::Load(Access::Plain), Some(&array)) if stores.iter().all(|store| array_at[store] != array) => {
                    pairs.extend(stores.iter().map(|store| (array_at[store], array)))
                }
                (op, _) if module.effects(op).any(Effects::MEMORY) => insts.append(&mut stores),
                _ => {}
            }
            insts.push(inst);
        }
        unit.draft.body[block].insts = [insts, stores].concat();
    }
    pairs.retain(|&(one, other)| !planner.temporaries.contains(one) && !planner.temporaries.contains(other));
    unit.tests.extend(pairs.into_iter().map(|(one, other)| are_apart(&mut planner.b, one, other)));
    opt::forward_stores(module, &mut unit.draft.body);
}
