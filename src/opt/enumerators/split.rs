//! Gives blocks several copies, each for some of the paths that come to them.

use crate::ir::{Block, Builder, Effects, Exit, Function, Module, Op, Value};
use crate::opt::outline::operands_in;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// What some blocks become.
#[derive(Default)]
pub struct Split {
    pub versions: Vec<Version>,
    /// The edges from other blocks, each by its block and position, with the version that it is to go to.
    pub entries: Vec<(Block, usize, usize)>,
}

pub struct Version {
    pub of: Block,
    /// The positions of the edges that it keeps, which are all or one. Each may be sent to a version.
    pub edges: Vec<(usize, Option<usize>)>,
}

/// A barrier must stay one instruction, and so must what could hide one. A text has a meaning only where its use is in sight.
pub fn can_copy(module: &Module, func: &Function, block: Block) -> bool {
    func[block].insts.iter().all(|&inst| {
        !module.effects(&func[inst].op).any(Effects::SYNCS | Effects::DISPATCHES | Effects::LOOPS_IN_PARALLEL)
            && !matches!(
                func[inst].op,
                Op::AllocateShared(_) | Op::Text(_) | Op::Unsupported(_) | Op::Unrepresentable(_)
            )
    })
}

impl Split {
    /// Once for each copy beyond the first.
    pub fn copied(&self) -> impl Iterator<Item = Block> {
        let mut seen = FxHashSet::default();
        self.versions.iter().map(|version| version.of).filter(move |&block| !seen.insert(block))
    }

    /// Leaves slots for cleaning up to promote.
    pub fn apply(&self, module: &Module, func: &mut Function) {
        pass_through_slots(module, func, &self.copied().collect());
        let mut seen = FxHashSet::default();
        let block_for = |version: &Version| if seen.insert(version.of) { version.of } else { copy(func, version.of) };
        let blocks: Vec<_> = self.versions.iter().map(block_for).collect();
        for (version, &block) in self.versions.iter().zip(&blocks) {
            let exit = &mut func[block].exit;
            for &(position, to) in &version.edges {
                to.into_iter().for_each(|to| exit.edges[position].to = blocks[to]);
            }
            if let [(only, _)] = version.edges[..] {
                let edge = exit.edges.swap_remove(only);
                *exit = Exit::jump(edge.to, edge.args, exit.loc);
            }
        }
        self.entries.iter().for_each(|&(from, position, to)| func[from].exit.edges[position].to = blocks[to]);
    }
}

/// Makes other blocks load the values that these define, so that it no longer matters which copy has run.
fn pass_through_slots(module: &Module, func: &mut Function, homes: &FxHashSet<Block>) {
    if homes.is_empty() {
        return;
    }
    let (source, defining_blocks, mut slots) = (func.clone(), func.defining_blocks(), IndexMap::new());
    let home_of = |value: Value| defining_blocks[value.index()];
    let is_copied = |value: Value| home_of(value).is_some_and(|home| homes.contains(&home));
    for block in func.block_ids() {
        let is_foreign = |&value: &Value| is_copied(value) && home_of(value) != Some(block);
        let foreign: IndexSet<_> = operands_in(func, &[block]).filter(is_foreign).collect();
        if foreign.is_empty() {
            continue;
        }
        let loads: FxHashMap<_, _> = Builder::insert(module, func, block, 0, func[block].exit.loc, |b| {
            foreign.into_iter().map(|value| (value, fetch(b, &source, value, &is_copied, &mut slots))).collect()
        });
        func.substitute_in(block, |value| loads.get(&value).copied().unwrap_or(value));
    }
    for (value, slot) in slots {
        let home = home_of(value).expect("it is defined in a block");
        Builder::new(module, func, home, func[home].exit.loc).store(slot, value);
    }
}

/// An address or a delegate is put together again instead: as one of two values it would hide its object or its method.
fn fetch(
    b: &mut Builder,
    source: &Function,
    value: Value,
    is_copied: &dyn Fn(Value) -> bool,
    slots: &mut IndexMap<Value, Value>,
) -> Value {
    let data = source[value].clone();
    if !is_copied(value) {
        return value;
    } else if matches!(data.op, Op::FieldAddress(_) | Op::Convert | Op::Aggregate) && b.types().holds_pointers(data.ty)
    {
        let args: Vec<_> = data.args.iter().map(|&arg| fetch(b, source, arg, is_copied, slots)).collect();
        // Folding could reach back into the copied blocks.
        let again = b.func.add(data.op, &args, data.ty, data.loc);
        b.func[b.block].insts.push(again);
        return again;
    }
    let slot = *slots.entry(value).or_insert_with(|| b.slot(data.ty));
    b.func[slot].name = data.name;
    b.load(slot)
}

fn copy(func: &mut Function, block: Block) -> Block {
    let (mut data, mut copies) = (func[block].clone(), FxHashMap::default());
    for value in data.params.iter_mut().chain(&mut data.insts) {
        func.values.push(func[*value].clone());
        let copy = Value(func.values.len() as u32 - 1);
        copies.insert(std::mem::replace(value, copy), copy);
    }
    let new = func.add_block();
    func[new] = data;
    func.substitute_in(new, |value| copies.get(&value).copied().unwrap_or(value));
    new
}
