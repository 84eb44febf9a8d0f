//! Puts loops into the form that the loop passes expect.

use crate::analysis::{LoopId, Loops, is_speculatable};
use crate::ir::{Access, Binary, Block, Exit, Function, Op, Value};
use rustc_hash::FxHashSet;

/// Gives each loop one block that leads into it and nowhere else. Simplifying removes those that stay empty.
pub fn add_preheaders(func: &mut Function) {
    let loops = Loops::new(func);
    let lacking = loops.ids().filter(|&id| loops.preheader(id).is_none());
    let entries = |id| loops.entries(id).map(|(pred, edge)| (pred, edge.args.clone())).collect::<Vec<_>>();
    for (header, entries) in lacking.map(|id| (loops[id].header, entries(id))).collect::<Vec<_>>() {
        let (preheader, mut args) = (func.add_block(), entries[0].1.clone());
        let differs: Vec<_> =
            (0..args.len()).map(|at| entries.iter().any(|(_, other)| other[at] != args[at])).collect();
        for (arg, _) in args.iter_mut().zip(&differs).filter(|(_, differs)| **differs) {
            *arg = func.add_param(preheader, func[*arg].ty, None);
        }
        func[preheader].exit = Exit::jump(header, args, func[header].exit.loc);
        for (pred, _) in entries {
            for edge in func[pred].exit.edges.iter_mut().filter(|edge| edge.to == header) {
                let mut differs = differs.iter();
                edge.args.retain(|_| differs.next() == Some(&true));
                edge.to = preheader;
            }
        }
    }
}

/// Moves a bound such as `start[row + 1]` or `width / scale`, with its checks, from a loop's header to its preheader.
/// The header runs at least once, so that is safe. `choose` gives `None` to leave a loop alone, and otherwise whether
/// loads may move, which is right only if the loop does not change them. Gives the loads that moved.
pub fn hoist_from_headers(func: &mut Function, choose: impl Fn(&Loops, LoopId) -> Option<bool>) -> Vec<Value> {
    let loops = Loops::new(func);
    let hoistable = |id| {
        let moves_loads = choose(&loops, id)?;
        let insts = invariant_start(&loops, id, moves_loads);
        loops
            .tested_counter(id)
            .filter(|counter| insts.contains(&counter.bound) && !loops.is_invariant(counter.bound, id))?;
        Some((loops.preheader(id)?, loops[id].header, insts))
    };
    let moves: Vec<(Block, Block, Vec<Value>)> = loops.ids().filter_map(hoistable).collect();
    let mut loads = Vec::new();
    for (preheader, header, insts) in moves {
        func[header].insts.retain(|inst| !insts.contains(inst));
        loads.extend(insts.iter().filter(|&&inst| func[inst].op == Op::Load(Access::Plain)));
        func[preheader].insts.extend(insts);
    }
    loads
}

/// The header's invariant instructions, up to the first other one that could be seen to come before them.
fn invariant_start(loops: &Loops, id: LoopId, moves_loads: bool) -> Vec<Value> {
    let (func, mut moved, mut insts) = (loops.func, FxHashSet::default(), Vec::new());
    for &inst in &func[loops[id].header].insts {
        let can_move = match func[inst].op {
            Op::Load(Access::Plain) => moves_loads && !matches!(func[func.base(func[inst].args[0])].op, Op::Slot(_)),
            Op::Fault(_) | Op::Binary(Binary::Div | Binary::Rem) => true,
            _ => is_speculatable(func, inst),
        };
        if can_move && func[inst].args.iter().all(|arg| moved.contains(arg) || !loops.is_inside(*arg, id)) {
            moved.insert(inst);
            insts.push(inst);
        } else if !is_speculatable(func, inst) {
            break;
        }
    }
    insts
}
