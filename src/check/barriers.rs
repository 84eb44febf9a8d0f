//! Warns of a block barrier that only some of the block's threads reach.
//!
//! A value *varies* if it is known to differ between the threads of a block. Where we cannot tell, as with what is read
//! from a struct or a local array, it counts as uniform: a false alarm costs more than a missed one.

use crate::diag::{Diagnostics, Span};
use crate::ir::BarrierResult;
use crate::ir::{Block, Builtin, Effects, ExitKind, FuncId, Function, Graph, Loc, Module, Native, Op, Register, Value};
use crate::metadata::{Il, Instruction};
use crate::problem;
use crate::types::{Def, Memo};
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;
use std::cell::RefCell;
use std::rc::Rc;

/// The most blocks between a test and its `return` for the two to count as an early exit.
const MAX_EXIT_BLOCKS: usize = 32;

/// A function, as one call uses it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Use {
    function: FuncId,
    varying: Vec<bool>,
    /// Whether the thread ends when it returns.
    is_last: bool,
}

#[derive(Clone, Default)]
struct Outcome {
    result_varies: bool,
    /// A barrier that is not yet warned of, then the calls that lead to it.
    barrier: Option<Rc<[Loc]>>,
}

struct Analysis<'a> {
    module: &'a Module<'a>,
    outcomes: Memo<Use, Outcome>,
    last_returns: Memo<Def, Option<u32>>,
    /// The calls that lead to the function in hand, outermost first.
    callers: RefCell<Vec<Loc>>,
    diagnostics: RefCell<&'a mut Diagnostics>,
}

pub fn warn_of_divergence<'a>(module: &'a Module<'a>, kernels: &[FuncId], diagnostics: &'a mut Diagnostics) {
    let (outcomes, last_returns, callers) = Default::default();
    let analysis = Analysis { module, outcomes, last_returns, callers, diagnostics: diagnostics.into() };
    for &function in kernels.iter().filter(|&&kernel| module.effects_of(kernel).any(Effects::SYNCS)) {
        analysis.outcome(Use { function, varying: Vec::new(), is_last: true });
    }
}

fn is_barrier(op: &Op) -> bool {
    matches!(op.builtin(), Some(Builtin::Barrier(_)))
}

fn native_varies(native: &Native, operand_varies: bool) -> bool {
    match native.builtin {
        Some(Builtin::Barrier(BarrierResult::Uniform)) => false,
        Some(Builtin::ThreadRank | Builtin::Atomic(_)) => true,
        _ => operand_varies,
    }
}

fn only_returns(func: &Function, block: Block) -> bool {
    func[block].insts.is_empty() && func[block].exit.kind == ExitKind::Return
}

/// The usual way to give each element a thread, in which running out of elements is like returning.
fn is_grid_stride_loop(func: &Function, graph: &Graph, header: Block) -> bool {
    fn reads_grid_size(func: &Function, value: Value, depth: u32) -> bool {
        matches!(func[value].op, Op::Register(Register::GridDim, _))
            || depth > 0 && func[value].args.iter().any(|&arg| reads_grid_size(func, arg, depth - 1))
    }
    let latches = graph.preds(header).iter().filter(|&&pred| graph.dominates(header, pred));
    latches.flat_map(|&latch| func[latch].exit.operands()).any(|next| reads_grid_size(func, next, 4))
}

/// The control flow of the threads that go on. No barrier waits for one that has thrown, or returned from the kernel.
struct Flow {
    successors: Vec<Vec<Block>>,
    /// Where all the paths from a block meet again, if that is before the function's end.
    joins: Vec<Option<Block>>,
}

impl Flow {
    fn new(func: &Function, graph: &Graph, ends_thread: impl Fn(Block, Block) -> bool) -> Flow {
        let end = NodeIndex::new(func.blocks.len());
        let mut backward = DiGraph::<(), ()>::new();
        (0..=end.index()).for_each(|_| _ = backward.add_node(()));
        let mut successors = vec![Vec::new(); end.index()];
        for &block in &graph.order {
            let targets = func[block].exit.edges.iter().map(|edge| edge.to);
            let next = &mut successors[block.index()];
            next.extend(targets.filter(|&to| func[to].exit.kind != ExitKind::Unreachable));
            if let [first, second] = next[..] {
                let leaving = [first, second].into_iter().find(|&to| ends_thread(block, to));
                next.retain(|&to| Some(to) != leaving);
            }
            next.iter().for_each(|to| _ = backward.add_edge(to.0.into(), block.0.into(), ()));
            if func[block].exit.kind == ExitKind::Return {
                backward.add_edge(end, block.0.into(), ());
            }
        }
        // A loop that now has no way out ends at a copy of its head, where its paths meet.
        let (mut search, mut blocks) =
            (Dfs::new(&backward, end), Vec::from_iter(func.block_ids().map(Some).chain([None])));
        for &header in graph.order.iter().filter(|&&block| graph.is_loop_header(block)) {
            while search.next(&backward).is_some() {}
            if !search.discovered.contains(header.index()) {
                let copy = backward.add_node(());
                blocks.push(Some(header));
                backward.add_edge(end, copy, ());
                for latch in graph.preds(header).iter().filter(|&&pred| graph.dominates(header, pred)) {
                    backward.add_edge(copy, latch.0.into(), ());
                    search.stack.push(latch.0.into());
                }
            }
        }
        let dominators = simple_fast(&backward, end);
        let goes_on = |block: Block| dominators.immediate_dominator(block.0.into());
        successors.iter_mut().for_each(|next| next.retain(|&to| goes_on(to).is_some()));
        let join = |block| goes_on(block).and_then(|node| blocks[node.index()]);
        Flow { joins: func.block_ids().map(join).collect(), successors }
    }

    /// Gives `fork` to the blocks between it and its join that have none yet.
    fn split(&self, fork: Block, forks: &mut [Option<Block>]) {
        let mut work = self.successors[fork.index()].clone();
        while let Some(block) = work.pop() {
            if Some(block) != self.joins[fork.index()] && forks[block.index()].is_none() {
                forks[block.index()] = Some(fork);
                work.extend(&self.successors[block.index()]);
            }
        }
    }
}

/// What is known of one use of a function.
struct State {
    varies: Vec<bool>,
    /// For each block that only some threads run, the test that parts them.
    forks: Vec<Option<Block>>,
    changed: bool,
}

impl State {
    fn mark(&mut self, value: Value, varies: bool) {
        if varies && !std::mem::replace(&mut self.varies[value.index()], true) {
            self.changed = true;
        }
    }
}

impl Analysis<'_> {
    fn outcome(&self, used: Use) -> Outcome {
        self.outcomes.get_acyclic(used.clone(), Outcome::default, || self.analyse(&used))
    }

    fn analyse(&self, used: &Use) -> Outcome {
        let func = &*self.module.function(used.function);
        let graph = Graph::new(func);
        let flow = Flow::new(func, &graph, |from, to| used.is_last && self.returns_early(func, &graph, from, to));
        let mut state =
            State { varies: vec![false; func.values.len()], forks: vec![None; func.blocks.len()], changed: true };
        func.params().iter().zip(&used.varying).for_each(|(&param, &varies)| state.mark(param, varies));
        while std::mem::take(&mut state.changed) {
            self.propagate(used, func, &graph, &flow, &mut state);
        }

        let mut outcome = Outcome::default();
        for &block in &graph.order {
            let (exit, fork) = (&func[block].exit, state.forks[block.index()]);
            outcome.result_varies |= exit.kind == ExitKind::Return
                && exit.value.is_some_and(|value| state.varies[value.index()] || fork.is_some());
            for &inst in &func[block].insts {
                let inner = match is_barrier(&func[inst].op) {
                    true => Some([].into()),
                    false => self.callee(used, func, block, inst, &state).and_then(|callee| callee.barrier),
                };
                let Some(path) = inner.map(|inner| [&inner[..], &[func[inst].loc]].concat()) else { continue };
                match fork {
                    // The library tests what kind of group it is given, which is the same for all its threads.
                    Some(fork)
                        if self.module.user_place(func[fork].exit.loc) != self.module.place(func[fork].exit.loc) => {}
                    Some(fork) => self.warn(path, func[fork].exit.loc),
                    None => _ = outcome.barrier.get_or_insert(path.into()),
                }
            }
        }
        outcome
    }

    fn propagate(&self, used: &Use, func: &Function, graph: &Graph, flow: &Flow, state: &mut State) {
        // The value that the threads that parted at a fork first brought to a parameter.
        let mut brought = rustc_hash::FxHashMap::default();
        for &block in &graph.order {
            for &inst in &func[block].insts {
                let operand_varies = func[inst].args.iter().any(|arg| state.varies[arg.index()]);
                let varies = match &func[inst].op {
                    Op::Register(register, _) => *register == Register::ThreadIdx,
                    Op::Native(native) => native_varies(native, operand_varies),
                    Op::Call(_) => self.callee(used, func, block, inst, state).is_some_and(|found| found.result_varies),
                    Op::Aggregate | Op::Allocate | Op::AllocateShared(_) => false,
                    _ => operand_varies,
                };
                state.mark(inst, varies);
            }
            let (exit, next) = (&func[block].exit, &flow.successors[block.index()]);
            let parts = next.len() > 1 && exit.value.is_some_and(|value| state.varies[value.index()]);
            if parts && state.forks[block.index()].is_none() {
                flow.split(block, &mut state.forks);
            }
            let fork = state.forks[block.index()].or(parts.then_some(block));
            for edge in &exit.edges {
                for (&param, &arg) in func[edge.to].params.iter().zip(&edge.args) {
                    let differs = fork.is_some_and(|fork| *brought.entry((fork, param)).or_insert(arg) != arg);
                    state.mark(param, state.varies[arg.index()] || differs || state.forks[edge.to.index()].is_some());
                }
            }
        }
    }

    fn callee(&self, caller: &Use, func: &Function, block: Block, inst: Value, state: &State) -> Option<Outcome> {
        let Op::Call(function) = func[inst].op else { return None };
        let varying = func[inst].args.iter().map(|arg| state.varies[arg.index()]).collect();
        let is_last =
            caller.is_last && func[block].insts.last() == Some(&inst) && func[block].exit.kind == ExitKind::Return;
        self.callers.borrow_mut().push(func[inst].loc);
        let outcome = self.outcome(Use { function, varying, is_last });
        self.callers.borrow_mut().pop();
        Some(outcome)
    }

    /// Whether an edge leads, with no barrier on the way, to a `return` that the author wrote, or out of a grid-stride loop.
    fn returns_early(&self, func: &Function, graph: &Graph, from: Block, to: Block) -> bool {
        let (mut blocks, mut next) = (vec![to], 0);
        while let Some(&block) = blocks.get(next) {
            next += 1;
            let is_own = graph.preds(to).len() == 1 && graph.dominates(to, block);
            let syncs = |&inst: &Value| self.module.effects(&func[inst].op).any(Effects::SYNCS);
            if !is_own && !only_returns(func, block) || func[block].insts.iter().any(syncs) || next > MAX_EXIT_BLOCKS {
                return false;
            }
            for edge in &func[block].exit.edges {
                blocks.extend((!blocks.contains(&edge.to)).then_some(edge.to));
            }
        }
        if is_grid_stride_loop(func, graph, from) {
            return true;
        }
        // In the IR, `if (c) { barrier }` at a kernel's end is the same as `if (!c) return; barrier`.
        self.module.places(func[from].exit.loc).last().is_some_and(|test| {
            self.last_returns.get(test.method.def, || self.last_return(test.method.def)) > Some(test.offset)
        })
    }

    /// The IL offset of a method's last `return` statement. Debug builds jump to the closing brace instead.
    fn last_return(&self, method: Def) -> Option<u32> {
        let body = self.module.types.assembly(method).body(method.row()).ok()?;
        let end = body.instructions.last()?.offset;
        let is_written =
            |(offset, span): &(u32, Span)| *offset == end && span.end_column > span.column.saturating_add(1);
        let returns = |instruction: &&Instruction| match instruction.il {
            Il::Jump(target) | Il::Leave(target) => target == end,
            Il::Return => instruction.offset < end || self.module.statements(method).last().is_some_and(is_written),
            _ => false,
        };
        body.instructions.iter().rfind(returns).map(|instruction| instruction.offset)
    }

    fn warn(&self, mut path: Vec<Loc>, test: Loc) {
        path.extend(self.callers.borrow().iter().rev());
        let problem = problem!(
            DivergentBarrier,
            "only some threads of the block reach this barrier, which can hang the kernel; move it out of the condition or loop that depends on the thread"
        );
        let mut diagnostic = self.module.locate(problem, &path);
        let test = self.module.user_place(test).and_then(|place| self.module.span(place));
        diagnostic.notes.extend(test.map(|span| format!("the threads part at {span}")));
        self.diagnostics.borrow_mut().push(diagnostic);
    }
}
