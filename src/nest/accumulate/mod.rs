//! Makes reductions of the variables that all iterations of a parallel loop update, as if each iteration had them to itself.
//!
//! An update becomes an *accumulation*, which adds a term to the thread's own partial result. Accumulations commute with
//! everything, so the loop can have any schedule. `schedule::accumulators` merges the partial results at the kernel's end.
//!
//! | File | Job |
//! | --- | --- |
//! | `tasks` | finds the variables of a thread-local value, and its bins |
//! | `bins` | gives many tasks a copy each of the bins that hold floats |
//! | `locks` | finds those that the loop updates under a lock |
//! | `variables` | brings them into SSA form |
//! | `chains`, `contests` | recognise sums and the like, and extremes that bring other values along |
//! | `partials` | builds the accumulations, and reads the result |
//!
//! Legality: nothing but a variable's own next value depends on it. Float sums are regrouped, as .NET leaves their order open.

mod bins;
mod chains;
mod contests;
mod locks;
mod partials;
mod tasks;
mod variables;

use super::Draft;
use crate::ir::{Block, Builder, Function, Module, Value};
use crate::opt::outline::operands_in;
use chains::Chain;
use contests::Contest;
pub use locks::dissolve_locks;
pub use partials::MAX_PARTIALS;
use partials::{Fold, Partials};
use rustc_hash::FxHashSet;
pub use tasks::spread_tasks;
use variables::Variables;

/// Emits a loop in which these plain loads and stores, of uniform addresses, have become reductions. Those with different
/// bases must not overlap. After `None`, the parent has code that is of no use.
fn accumulate(b: &mut Builder, mut draft: Draft, accesses: &[Value]) -> Option<()> {
    let variables = Variables::promote(b, &mut draft, accesses)?;
    let source = draft.body.clone();
    let (mut folds, mut others) = (Vec::<Box<dyn Fold>>::new(), Vec::new());
    for variable in variables.changed() {
        source[variable.before].ty.primitive()?;
        match Chain::find(b.module, &source, variables.end, variable) {
            Some(chain) => folds.push(Box::new(chain)),
            None => others.push(variable),
        }
    }
    for contest in Contest::find_all(b.module, &source, variables.end, &others)? {
        folds.push(Box::new(contest));
    }
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|&inst| inst != variables.end));
    if folds.is_empty() {
        draft.drop_unused_captures(b.module);
        draft.finish(b);
        return Some(());
    }
    let partials = Partials::new(b, &mut draft, &folds)?;
    folds.iter().enumerate().for_each(|(number, fold)| fold.rewrite(b, &mut draft, &partials.accumulator(number)));
    draft.body.apply_replacements();
    draft.drop_unused_captures(b.module);
    others.iter().all(|variable| !draft.captured().contains(&variable.before)).then_some(())?;
    draft.finish(b);
    partials.store_results(b, &folds);
    Some(())
}

/// The function with one of its parallel operations replaced by what `build` makes of it, unless that gives up.
fn replacing(
    module: &Module,
    func: &Function,
    nest: Value,
    build: impl FnOnce(&mut Builder, Draft) -> Option<()>,
) -> Option<Function> {
    let (mut changed, mut draft) = (func.clone(), Draft::of(module, func, nest));
    merge_equal_captures(&mut draft);
    let block = func.defining_blocks()[nest.index()]?;
    let position = func[block].insts.iter().position(|&inst| inst == nest)?;
    changed[block].insts.remove(position);
    Builder::insert(module, &mut changed, block, position, func[nest].loc, |b| build(b, draft))?;
    crate::opt::optimize_locally(module, &mut changed);
    Some(changed)
}

/// Leaves the later ones unused.
fn merge_equal_captures(draft: &mut Draft) {
    for (position, capture) in draft.captures.iter().enumerate() {
        let first = draft.captures.iter().position(|other| other == capture).expect("it is among them");
        let (old, new) = (draft.captured()[position], draft.captured()[first]);
        draft.body.replace(old, new);
    }
    draft.body.apply_replacements();
}

/// Whether a path from one of these blocks uses a value before it comes to where that is defined anew.
fn is_live_in(func: &Function, value: Value, mut blocks: Vec<Block>) -> bool {
    let mut seen = FxHashSet::from_iter(func.defining_blocks()[value.index()]);
    while let Some(block) = blocks.pop() {
        if !seen.insert(block) {
            continue;
        } else if operands_in(func, &[block]).any(|used| used == value) {
            return true;
        }
        blocks.extend(func[block].exit.edges.iter().map(|edge| edge.to));
    }
    false
}
