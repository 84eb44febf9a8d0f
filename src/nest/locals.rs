//! Locals that live in memory, in loops that would be spread over threads. Each thread has its own copy of them.

use super::legality::{Facts, Group, Obstacle};
use crate::analysis::{Atom, LoopId, Loops, Memory, MemoryAccess, Mode, Users};
use crate::ir::{Op, Value};
use rustc_hash::FxHashSet;

/// The most elements of a buffer that are looked at one by one.
const MAX_ELEMENTS: usize = 4096;

/// A local that a loop writes must start afresh in each iteration, and be read nowhere else.
pub fn check_written(facts: &Facts, id: LoopId, inside: &[MemoryAccess]) -> Result<(), Obstacle> {
    let (func, writes) = (facts.loops.func, inside.iter().filter(|access| access.mode != Mode::Read));
    let users = std::cell::LazyCell::new(|| Users::new(facts.module, func));
    let slots: indexmap::IndexSet<_> =
        writes.filter_map(|write| if let Memory::Local(slot) = write.memory { Some(slot) } else { None }).collect();
    let carried = slots.into_iter().find(|&slot| !is_private(facts, &users, slot, id, inside));
    carried.map_or(Ok(()), |slot| Err(Obstacle::local(func, slot)))
}

/// The same goes for a local that may be written in a way that does not show.
pub fn check(facts: &Facts, group: &Group, accesses: &[MemoryAccess]) -> Result<(), Obstacle> {
    let func = facts.loops.func;
    let users = Users::new(facts.module, func);
    let slots: indexmap::IndexSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect();
    for slot in slots {
        let mut own = accesses.iter().filter(|access| access.memory == Memory::Local(slot));
        let trace = users.trace(slot);
        let is_hidden = trace.usage.captures
            || !trace.params.is_empty()
            || trace.usage.writes && own.all(|access| access.mode == Mode::Read);
        if is_hidden && !group.loops.iter().any(|&id| is_private(facts, &users, slot, id, accesses)) {
            return Err(Obstacle::local(func, slot));
        }
    }
    Ok(())
}

fn is_private(facts: &Facts, users: &Users, slot: Value, id: LoopId, accesses: &[MemoryAccess]) -> bool {
    let own: Vec<_> = accesses.iter().filter(|access| access.memory == Memory::Local(slot)).collect();
    is_reset_first(facts.loops, users, slot, id, &own) || is_filled_first(facts, users, slot, id, &own)
}

/// Whether one instruction has run whenever another is reached.
fn comes_first(loops: &Loops, one: Value, other: Value) -> bool {
    let [block, other_block] = [one, other].map(|inst| loops.block_of(inst).expect("an instruction is in a block"));
    let position = |inst: Value| loops.func[block].insts.iter().position(|&own| own == inst);
    if block == other_block { position(one) <= position(other) } else { loops.graph.dominates(block, other_block) }
}

/// As a local is that the loop declares.
fn is_reset_first(loops: &Loops, users: &Users, slot: Value, id: LoopId, own: &[&MemoryAccess]) -> bool {
    let func = loops.func;
    let resets = |inst: Value| {
        func[inst].op == Op::Clear
            || matches!(func[inst].op, Op::Store(_)) && func[inst].args[0] == slot && func[slot].op == Op::Slot(1)
    };
    let is_only_inside = users.of(slot).all(|user| user.is_some_and(|(user, _)| loops.is_inside(user, id)));
    let is_first = |first: Value| own.iter().all(|access| comes_first(loops, first, access.inst));
    is_only_inside && own.iter().any(|access| resets(access.inst) && is_first(access.inst))
}

/// As a buffer is that is made once, and of which each iteration writes every element before it reads any.
fn is_filled_first(facts: &Facts, users: &Users, slot: Value, id: LoopId, own: &[&MemoryAccess]) -> bool {
    let (loops, Op::Slot(count)) = (facts.loops, &facts.loops.func[slot].op) else { return false };
    let fills: Vec<_> =
        own.iter().filter_map(|access| Some((access.inst, positions_written(loops, id, access)?))).collect();
    let is_over_by = |store: Value, reader: Value| match loops.around(store).take_while(|&inner| inner != id).last() {
        Some(outermost) => {
            let block = loops.block_of(reader).expect("an instruction is in a block");
            !loops[outermost].contains(block) && loops.graph.dominates(loops[outermost].header, block)
        }
        None => comes_first(loops, store, reader),
    };
    let finds_it_full = |&reader: &Value| {
        let done = fills.iter().filter(|&&(store, _)| is_over_by(store, reader));
        let written: FxHashSet<_> = done.flat_map(|(_, positions)| positions).collect();
        loops.is_inside(reader, id) && (0..*count as i32).all(|position| written.contains(&position))
    };
    readers(loops, users, slot).is_some_and(|readers| readers.iter().all(finds_it_full))
}

/// The whole elements that a store in a loop has written, once the loops between the two are over.
fn positions_written(loops: &Loops, id: LoopId, access: &MemoryAccess) -> Option<Vec<i32>> {
    let (func, store) = (loops.func, access.inst);
    let element =
        access.element.as_ref().filter(|element| element.origin.is_none() && element.bytes == (0..element.size))?;
    let is_plain = |mut address: Value| {
        while func[address].op == Op::Index {
            address = func[address].args[0];
        }
        matches!(func[address].op, Op::Slot(_))
    };
    if !matches!(func[store].op, Op::Store(_)) || !is_plain(func[store].args[0]) || !loops.is_inside(store, id) {
        return None;
    }
    loops.unconditional_from(store, Some(id))?;
    let (mut rest, mut offsets) = (element.index.clone(), vec![0i32]);
    for inner in loops.around(store).take_while(|&inner| inner != id) {
        let trips =
            loops.counter(inner)?.trips(func).filter(|&trips| trips * offsets.len() as i128 <= MAX_ELEMENTS as i128)?;
        let (step, start) = rest.split(Atom::Iteration(inner))?;
        let step = step.as_constant()?;
        let moved = |number: i32| offsets.iter().map(move |offset| offset.wrapping_add(step.wrapping_mul(number)));
        (offsets, rest) = ((0..trips as i32).flat_map(moved).collect(), start);
    }
    let first = rest.as_constant()?;
    Some(offsets.into_iter().map(|offset| offset.wrapping_add(first)).collect())
}

/// The instructions that may read a slot. `None` if its address goes where we do not follow it.
fn readers(loops: &Loops, users: &Users, slot: Value) -> Option<Vec<Value>> {
    let (func, usage) = (loops.func, users.trace(slot).usage);
    let (mut found, mut work, mut seen) = (Vec::new(), vec![slot], FxHashSet::default());
    while let Some(address) = work.pop() {
        for user in users.of(address) {
            let (user, position) = user?;
            match func[user].op {
                Op::Store(_) | Op::Clear if position == 0 => {}
                Op::Load(_) => found.push(user),
                Op::Call(_) if func[user].ty.primitive().is_some() => found.push(user),
                Op::Index | Op::FieldAddress(_) | Op::Aggregate => work.extend(seen.insert(user).then_some(user)),
                _ => return None,
            }
        }
    }
    (!usage.captures).then_some(found)
}
