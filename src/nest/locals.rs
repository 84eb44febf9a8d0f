//! Locals that live in memory, in loops that would be spread over threads. Each thread has its own copy of them.

use super::legality::{Facts, Group, Obstacle};
use crate::analysis::{LoopId, Memory, MemoryAccess, Mode, Users};
use crate::ir::{Op, Value};

/// A local that one of the loops may write must start afresh in each iteration, and be used nowhere else.
pub fn check(facts: &Facts, group: &Group, accesses: &[MemoryAccess]) -> Result<(), Obstacle> {
    let (loops, func) = (facts.loops, facts.loops.func);
    let users = Users::new(facts.module, func);
    let slots: indexmap::IndexSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect();
    for slot in slots {
        let own: Vec<_> = accesses.iter().filter(|access| access.memory == Memory::Local(slot)).collect();
        let trace = users.trace(slot);
        let is_hidden = trace.usage.captures
            || !trace.params.is_empty()
            || trace.usage.writes && own.iter().all(|access| access.mode == Mode::Read);
        let is_written =
            own.iter().any(|access| access.mode != Mode::Read && group.owner(loops, access.inst).is_some());
        let is_private = || group.loops.iter().any(|&id| is_private(facts, &users, slot, id, &own));
        if (is_written || is_hidden) && !is_private() {
            return Err(Obstacle::Carries(func[slot].name.clone()));
        }
    }
    Ok(())
}

fn is_private(facts: &Facts, users: &Users, slot: Value, id: LoopId, own: &[&MemoryAccess]) -> bool {
    let (loops, func) = (facts.loops, facts.loops.func);
    let place = |inst: Value| {
        let block = loops.block_of(inst).expect("an instruction is in a block");
        (block, func[block].insts.iter().position(|&other| other == inst))
    };
    let resets = |inst: Value| {
        func[inst].op == Op::Clear
            || matches!(func[inst].op, Op::Store(_)) && func[inst].args[0] == slot && func[slot].op == Op::Slot(1)
    };
    let comes_first = |first: Value| {
        let (block, position) = place(first);
        own.iter()
            .map(|access| place(access.inst))
            .all(|(other, at)| if other == block { position <= at } else { loops.graph.dominates(block, other) })
    };
    let is_only_inside = users.of(slot).all(|user| user.is_some_and(|(user, _)| loops.is_inside(user, id)));
    is_only_inside && own.iter().any(|access| resets(access.inst) && comes_first(access.inst))
}
