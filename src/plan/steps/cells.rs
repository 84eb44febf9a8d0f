//! Puts in device memory the values that one step computes and another uses.
//!
//! Such a value has a *cell*, which its step writes and the others load. A block's parameter becomes the address of a cell,
//! which the plan passes on like any value of its own. So a loop that carries a result to its next turn copies nothing.

use super::FixedLoads;
use super::places::{Place, Places};
use crate::ir::{Access, Block, Builder, Edge, Exit, Function, Graph, Loc, Module, Op, Value};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn insert(module: &Module, func: &mut Function, fixed: &mut FixedLoads) {
    pass_addresses(module, func, fixed);
    let places = Places::new(func, fixed);
    let runs: Vec<_> = func.block_ids().flat_map(|block| places.runs(func, block)).collect();
    let mut crossing = IndexSet::new();
    for run in &runs {
        let mut seen: FxHashSet<_> = run.iter().copied().collect();
        let mut work: Vec<_> = run.iter().flat_map(|&inst| &func[inst].args).copied().collect();
        while let Some(value) = work.pop() {
            match places.of(value) {
                _ if !seen.insert(value) => {}
                Place::Host => {}
                Place::Recomputed => work.extend(&func[value].args),
                Place::Device => _ = crossing.insert(value),
            }
        }
    }
    for block in func.block_ids() {
        for inst in func.take_insts(block) {
            if !crossing.contains(&inst) {
                func[block].insts.push(inst);
                continue;
            }
            let data = func[inst].clone();
            let computed = func.add(data.op, &data.args, data.ty, data.loc);
            func[block].insts.push(computed);
            let cell = Builder::new(module, func, block, data.loc).spill(computed);
            become_load(func, inst, cell, fixed);
            func[block].insts.push(inst);
        }
    }
}

/// Its uses then need no change.
fn become_load(func: &mut Function, value: Value, cell: Value, fixed: &mut FixedLoads) {
    (func[value].op, func[value].args) = (Op::Load(Access::Plain), [cell][..].into());
    func.suggest_name(cell, func[value].name.as_deref().map(|name| format!("{name}_cell").into()));
    fixed.add(value);
}

fn pass_addresses(module: &Module, func: &mut Function, fixed: &mut FixedLoads) {
    let (places, homes, loops) = (Places::new(func, fixed), func.defining_blocks(), Graph::new(func).loops());
    let mut cells = FxHashMap::default();
    for block in func.block_ids() {
        for (position, param) in func[block].params.clone().into_iter().enumerate().filter(|it| !places.is_host(it.1)) {
            let address = func.add(Op::Param, &[], module.types.pointer(func[param].ty), func[param].loc);
            func[block].params[position] = address;
            become_load(func, param, address, fixed);
            func[block].insts.insert(0, param);
            cells.insert(param, address);
        }
    }
    let addresses: FxHashSet<_> = cells.values().copied().collect();
    let repeats = |block: Block| loops.iter().any(|found| found.contains(block));
    for block in func.block_ids() {
        for position in 0..func[block].exit.edges.len() {
            let Edge { to, mut args } = func[block].exit.edges[position].clone();
            let passed: Vec<_> = (0..args.len()).filter(|&at| addresses.contains(&func[to].params[at])).collect();
            if passed.is_empty() {
                continue;
            }
            let (from, loc) = (own_block(func, block, position), func[block].exit.loc);
            for at in passed {
                let (value, ty) = (args[at], func[args[at]].ty);
                args[at] = match (cells.get(&value), homes[value.index()]) {
                    (Some(&cell), _) => cell,
                    // A slot starts as zeros.
                    _ if func.bits(value) == Some(0) => Builder::new(module, func, from, loc).slot(ty),
                    _ if let Some(cell) = super::results::cell_of(module, func, fixed, value) => {
                        *cells.entry(value).or_insert(cell)
                    }
                    // The step that computes it can store it too.
                    (_, Some(home)) if places.of(value) == Place::Device => {
                        let position = func[home].insts.iter().position(|&inst| inst == value).expect("it is at home");
                        let cell = fill_cell(module, func, value, (home, position + 1), repeats(home));
                        *cells.entry(value).or_insert(cell)
                    }
                    _ => fill_cell(module, func, value, (from, func[from].insts.len()), repeats(block)),
                };
            }
            func[from].exit = Exit::jump(to, args, loc);
        }
    }
}

/// Stores a value in a new cell, before a position of a block.
fn fill_cell(
    module: &Module,
    func: &mut Function,
    value: Value,
    (block, position): (Block, usize),
    repeats: bool,
) -> Value {
    let (ty, loc, length) = (func[value].ty, func[block].exit.loc, func[block].insts.len());
    // At the block's start, where taking it splits no run.
    let cell = Builder::insert(module, func, block, 0, Loc::NONE, |b| new_cell(b, ty, repeats));
    let position = position + func[block].insts.len() - length;
    Builder::insert(module, func, block, position, loc, |b| b.store(cell, value));
    cell
}

/// The block whose only exit is an edge. It is a new one if the edge has siblings.
fn own_block(func: &mut Function, block: Block, position: usize) -> Block {
    if func[block].exit.edges.len() == 1 {
        return block;
    }
    let own = func.add_block();
    func[block].exit.edges[position] = Edge { to: own, args: Vec::new() };
    own
}

/// In a loop, the cell of the last turn may still be in use.
fn new_cell(b: &mut Builder, ty: Ty, repeats: bool) -> Value {
    if !repeats {
        return b.slot(ty);
    }
    let operands = [b.constant(Ty::I64, 1), b.bool(true)];
    b.ins(Op::Allocate, &operands, b.types().pointer(ty))
}
