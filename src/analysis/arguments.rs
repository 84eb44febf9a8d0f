//! Which values of a program follow from its arguments, and not from what its loops compute.

use crate::ir::{Access, Block, Effects, Function, Op, Value};
use rustc_hash::FxHashSet;

/// Whether the host can be expected to know a value without waiting for the device. This only guides choices: it takes no
/// account of what decides a branch.
pub fn follows_from_arguments(func: &Function, value: Value) -> bool {
    let (mut work, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = work.pop() {
        if !seen.insert(value) {
            continue;
        }
        let data = &func[value];
        match data.op {
            Op::Param => work.extend(passed_to(func, value)),
            Op::Load(Access::Speculative) if func[Block::ENTRY].insts.contains(&value) => {}
            // A static field, before anything can have assigned it.
            Op::Load(Access::Plain) if is_first_read(func, value) => {}
            Op::Allocate => {}
            Op::Native(_) | Op::Call(_) => return false,
            ref op if op.own_effects() != Effects::NONE => return false,
            _ => work.extend(&data.args),
        }
    }
    true
}

fn passed_to(func: &Function, param: Value) -> impl Iterator<Item = Value> {
    func.blocks.iter().flat_map(|block| &block.exit.edges).filter_map(move |edge| {
        func[edge.to].params.iter().position(|&other| other == param).map(|position| edge.args[position])
    })
}

fn is_first_read(func: &Function, load: Value) -> bool {
    let is_quiet =
        |&&inst: &&Value| func[inst].op.callees().is_empty() && !func[inst].op.own_effects().any(Effects::WRITES);
    func.params().contains(&func.base(func[load].args[0]))
        && func[Block::ENTRY].insts.iter().take_while(is_quiet).any(|&inst| inst == load)
}
