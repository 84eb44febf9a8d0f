//! Finds the new arrays that need not be zeroed.
//!
//! Legality: the first to use such an array is a parallel loop that does not read it, and stores to each element. If that
//! loop fails, nothing else comes to see the array.

use super::runs::{self, Member};
use super::temporaries::{allocation_of, comes_before, merge_views, only_measures};
use crate::analysis::{Loops, Users, is_computable};
use crate::ir::{Builder, Function, Module, Value};
use crate::nest::Draft;
use crate::nest::overwrites::fills;
use crate::opt::{self, Recomputer};

pub fn skip_zeroing(module: &Module, func: &mut Function) {
    if !func.insts().any(|array| allocation_of(module, func, array).is_some()) {
        return;
    }
    runs::add_joins(func);
    merge_views(module, func);
    let source = func.clone();
    let (loops, users) = (Loops::new(&source), Users::new(module, &source));
    let members = runs::find(&loops).concat();
    for (array, data) in source.insts().filter_map(|array| Some((array, allocation_of(module, &source, array)?))) {
        let Some(first) = members.iter().find(|member| is_first_use(&loops, &users, array, member)) else { continue };
        let (mut plan, draft) = (source.clone(), Draft::of(module, &source, first.nest));
        let (aside, loc) = (plan.add_block(), source[data].loc);
        let b = &mut Builder::new(module, &mut plan, aside, loc);
        let Some(covers) = fills(b, &draft, array, source[data].args[0]) else { continue };
        let is_ready = |value: Value| value.index() < source.values.len() && comes_before(&loops, value, data);
        if func[data].args.len() == 1 && is_computable(&plan, covers, is_ready) {
            let block = loops.block_of(data).expect("an instruction is in a block");
            let position = func[block].insts.iter().position(|&inst| inst == data).expect("it is in its block");
            let mut recomputer = Recomputer::in_place(&plan, is_ready);
            let covers = Builder::insert(module, func, block, position, loc, |b| recomputer.value(b, covers));
            func[data].args.push(covers);
        }
    }
    opt::simplify(module, func);
}

/// A fallback does what its loop would have done.
fn is_first_use(loops: &Loops, users: &Users, array: Value, member: &Member) -> bool {
    let (func, end) = (loops.func, member.end);
    let is_after = |block, position| {
        if block == end.block { position >= end.position } else { loops.graph.dominates(end.block, block) }
    };
    let is_fine = |inst: Value| {
        let block = loops.block_of(inst).expect("an instruction is in a block");
        let position = func[block].insts.iter().position(|&own| own == inst).expect("it is in its block");
        inst == array
            || member.nests().any(|nest| nest == inst)
            || only_measures(func, users, inst)
            || is_after(block, position)
    };
    let pointers = [array, func[array].args[0]];
    let is_passed_on = |block: &crate::ir::Block| func[*block].exit.operands().any(|value| pointers.contains(&value));
    func[member.nest].args.iter().filter(|&&arg| arg == array).count() == 1
        && pointers.iter().flat_map(|&pointer| users.of(pointer)).flatten().all(|(inst, _)| is_fine(inst))
        && func.block_ids().filter(is_passed_on).all(|block| is_after(block, usize::MAX))
}
