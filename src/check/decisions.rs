//! Finds the values that decide whether a loop goes on, or whether an iteration does its work.

use crate::analysis::{Incoming, Located, reachable};
use crate::ir::{Block, Cause, Effects, ExitKind, FuncId, Function, Graph, Module, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The conditions of such decisions in these functions, and all that they are computed from.
pub fn deciding_values(module: &Module, functions: &[FuncId], incoming: &Incoming) -> FxHashSet<Located> {
    let looping = LoopingCode::new(module, functions);
    let (mut work, mut choices) = (Vec::new(), Choices::default());
    for &id in functions {
        let func = module.function(id);
        let graph = Graph::new(&func);
        for &block in &graph.order {
            let (exit, is_in_loop) = (&func[block].exit, looping.contains(id, block));
            for &inst in func[block].insts.iter().filter(|_| is_in_loop) {
                work.extend(is_throw(&func[inst].op).then(|| (id, func[inst].args[0])));
            }
            let Some(value) = exit.value else { continue };
            if exit.kind == ExitKind::Return {
                choices.results.entry(id).or_default().push((id, value));
                continue;
            }
            match places_until_join(module, &func, &graph, block) {
                Some(places) => places.into_iter().for_each(|place| choices.add(&func, place, (id, value))),
                None => work.extend(is_in_loop.then_some((id, value))),
            }
        }
    }

    let mut deciding = FxHashSet::default();
    while let Some((id, value)) = work.pop() {
        if !deciding.insert((id, value)) {
            continue;
        }
        let func = module.function(id);
        match func[value].op {
            Op::Load(_) => {}
            Op::Param => {
                work.extend(incoming.to((id, value)));
                work.extend(choices.params.get(&(id, value)).into_iter().flatten());
            }
            Op::Call(callee) => work.extend(choices.results.get(&callee).into_iter().flatten()),
            _ => work.extend(func[value].args.iter().map(|&arg| (id, arg))),
        }
    }
    deciding
}

/// The code that runs in a serial or a parallel loop.
struct LoopingCode {
    blocks: FxHashSet<(FuncId, Block)>,
    /// Those that a loop calls, directly or not.
    functions: FxHashSet<FuncId>,
}

impl LoopingCode {
    fn new(module: &Module, functions: &[FuncId]) -> LoopingCode {
        let (mut blocks, mut called) = (FxHashSet::default(), Vec::new());
        for &id in functions {
            let func = module.function(id);
            blocks.extend(Graph::new(&func).loops().into_iter().flat_map(|found| found.blocks).map(|at| (id, at)));
            for block in func.block_ids() {
                let ops = func[block].insts.iter().map(|&inst| &func[inst].op);
                let repeats = |op: &&Op| matches!(op, Op::Parallel(_)) || blocks.contains(&(id, block));
                called.extend(ops.filter(repeats).flat_map(Op::callees));
            }
        }
        LoopingCode { blocks, functions: reachable(module, &called).into_iter().collect() }
    }

    fn contains(&self, id: FuncId, block: Block) -> bool {
        self.functions.contains(&id) || self.blocks.contains(&(id, block))
    }
}

/// The conditions of branches that only choose between values.
#[derive(Default)]
struct Choices {
    params: FxHashMap<Located, Vec<Located>>,
    /// Also the values that are returned.
    results: FxHashMap<FuncId, Vec<Located>>,
}

impl Choices {
    fn add(&mut self, func: &Function, place: Place, condition: Located) {
        let id = condition.0;
        match place {
            Place::Ahead(_, block) | Place::NextIteration(block) => {
                func[block].params.iter().for_each(|&param| self.params.entry((id, param)).or_default().push(condition))
            }
            Place::Return => self.results.entry(id).or_default().push(condition),
        }
    }
}

/// Where a path has got to. The least is the one that lags behind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A block, after its position in the graph's order.
    Ahead(u32, Block),
    NextIteration(Block),
    Return,
}

/// The places on the paths from a branch to where they all meet. `None` if one does work first, or they do not meet.
fn places_until_join(module: &Module, func: &Function, graph: &Graph, branch: Block) -> Option<Vec<Place>> {
    let successors = |from: Block| {
        let place = move |to| match graph.position(to) > graph.position(from) {
            true => Place::Ahead(graph.position(to), to),
            false => Place::NextIteration(to),
        };
        let returns = (func[from].exit.kind == ExitKind::Return).then_some(Place::Return);
        func[from].exit.edges.iter().map(move |edge| place(edge.to)).chain(returns)
    };
    let (mut paths, mut places) = (BTreeSet::from_iter(successors(branch)), Vec::new());
    while paths.len() > 1 {
        let place @ Place::Ahead(_, block) = paths.pop_first()? else { return None };
        let is_work = |op: &Op| match op {
            Op::Load(_) => false,
            _ => is_throw(op) || module.effects(op).any(Effects::WRITES | Effects::SYNCS | Effects::PRINTS),
        };
        if func[block].exit.kind == ExitKind::Unreachable
            || func[block].insts.iter().any(|&inst| is_work(&func[inst].op))
        {
            return None;
        }
        places.push(place);
        paths.extend(successors(block));
    }
    places.extend(paths);
    Some(places)
}

fn is_throw(op: &Op) -> bool {
    matches!(op, Op::Fault(fault) if fault.cause == Cause::Thrown)
}
