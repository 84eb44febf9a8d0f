//! Runs several calls of one function in step, as *lanes* of one thread. What is the same for all is computed once.
//!
//! Where the lanes would branch differently, each runs the code up to where the paths meet again, in turn.
//!
//! Legality: the caller knows that the calls may be interleaved in any way that keeps their barriers. A barrier that
//! all the lanes come to together is made once, and there may be no other.

use super::{Copier, add_preheaders, unify_returns};
use crate::ir::{Block, Builder, Edge, Effects, Exit, ExitKind, Function, Module, Op, Value, reverse_postorder};
use crate::ir::{Builtin, Graph};
use indexmap::{IndexMap, IndexSet};

pub struct Jam {
    func: Function,
    /// For each value, whether each lane has its own.
    is_own: Vec<bool>,
    /// For each block whose exit the lanes take in turn: the blocks that they so run, and where they meet again.
    detours: IndexMap<Block, (Vec<Block>, Block)>,
}

impl Jam {
    /// The lanes differ in `seeds`, which are parameters or instructions of a function with no result.
    pub fn new(module: &Module, func: &Function, seeds: &[Value]) -> Option<Jam> {
        let mut func = func.clone();
        let end = unify_returns(&mut func)?;
        add_preheaders(&mut func);
        let graph = Graph::new(&func);
        if graph.is_irreducible() || func.operands().any(|value| matches!(func[value].op, Op::Slot(_))) {
            return None;
        }
        // An action is each lane's even if its operands are not.
        let acts = |&inst: &Value| match &func[inst].op {
            Op::Fault(_) | Op::AllocateShared(_) => false,
            op => !is_barrier(op) && module.effects(op).any(Effects::OBSERVABLE | Effects::ALLOCATES),
        };
        let mut own: IndexSet<_> = seeds.iter().copied().chain(func.insts().filter(acts)).collect();
        let mut alone = IndexSet::<Block>::new();
        let is_own = loop {
            let is_own = crate::analysis::dependents(&func, &Vec::from_iter(own.iter().copied()));
            let known = own.len();
            let diverges = |&&block: &&Block| func[block].exit.value.is_some_and(|test| is_own[test.index()]);
            let forks: Vec<_> = graph.order.iter().filter(diverges).collect();
            for &fork in forks {
                let join = meeting_place(&func, &graph, fork, end)?;
                let between = reached_before(&func, fork, |block| block == join);
                own.extend(between.iter().flat_map(|&block| func[block].params.iter().chain(&func[block].insts)));
                own.extend(&func[join].params);
                alone.extend(between);
            }
            if own.len() == known {
                break is_own;
            }
        };
        let is_shared = |inst: Value| is_barrier(&func[inst].op) || matches!(func[inst].op, Op::AllocateShared(_));
        if func.insts().any(|inst| is_shared(inst) && is_own[inst.index()]) {
            return None;
        }
        let mut detours = IndexMap::new();
        for &block in graph.order.iter().filter(|block| !alone.contains(*block)) {
            let (exit, mut inside) = (&func[block].exit, reached_before(&func, block, |block| !alone.contains(&block)));
            if inside.is_empty() && exit.value.is_none_or(|test| !is_own[test.index()]) {
                continue;
            }
            inside.sort_by_key(|&block| graph.position(block));
            let edges = inside.iter().chain([&block]).flat_map(|&from| &func[from].exit.edges);
            let onward: IndexSet<_> = edges.map(|edge| edge.to).filter(|to| !alone.contains(to)).collect();
            let join = *onward.first().filter(|_| onward.len() == 1)?;
            let is_closed = inside.iter().all(|&inner| graph.dominates(block, inner));
            (is_closed && func[join].params.iter().all(|param| is_own[param.index()])).then_some(())?;
            detours.insert(block, (inside, join));
        }
        Some(Jam { func, is_own, detours })
    }

    /// Whether some loop runs in step, with a load that serves all the lanes.
    pub fn shares_loads(&self) -> bool {
        let (func, graph) = (&self.func, Graph::new(&self.func));
        let is_common_load = |&inst: &Value| matches!(func[inst].op, Op::Load(_)) && !self.is_own[inst.index()];
        graph.order.iter().any(|&block| func[block].insts.iter().any(is_common_load) && graph.is_on_cycle(block))
    }

    /// Whether every loop runs in step.
    pub fn keeps_loops_together(&self) -> bool {
        let graph = Graph::new(&self.func);
        self.detours.values().flat_map(|(inside, _)| inside).all(|&block| !graph.is_loop_header(block))
    }

    /// Each lane has its stand-ins for the parameters and the seeds. Leaves the builder after them all, and gives
    /// the values that were made for each lane alone.
    pub fn build(&self, b: &mut Builder, lanes: &[Vec<(Value, Value)>]) -> Vec<Vec<Value>> {
        let (func, mut made) = (&self.func, vec![Vec::new(); lanes.len()]);
        let mut note = |b: &Builder, lane: usize, from: usize| {
            made[lane].extend((from..b.func.values.len()).map(|number| Value(number as u32)))
        };
        let mut copiers: Vec<_> = lanes.iter().map(|given| Copier::new(func, given.iter().copied())).collect();
        let is_alone = |block: &Block| self.detours.values().any(|(inside, _)| inside.contains(block));
        let mut blocks = IndexMap::from([(Block::ENTRY, b.block)]);
        for block in reverse_postorder(func).into_iter().skip(1).filter(|block| !is_alone(block)) {
            let copy = b.func.add_block_like(&func[block]);
            for &param in &func[block].params {
                let mut add = || b.func.add_param(copy, func[param].ty, func[param].name.as_deref().map(Into::into));
                let common = (!self.is_own[param.index()]).then(&mut add);
                copiers.iter_mut().for_each(|copier| copier.bind(param, common.unwrap_or_else(&mut add)));
            }
            blocks.insert(block, copy);
        }
        let after = b.func.add_block();
        for (&block, &copy) in &blocks {
            b.block = copy;
            for &inst in func[block].insts.iter().filter(|&&inst| lanes[0].iter().all(|given| given.0 != inst)) {
                let common = (!self.is_own[inst.index()]).then(|| copiers[0].inst(b, inst));
                for (lane, copier) in copiers.iter_mut().enumerate() {
                    let known = b.func.values.len();
                    match common {
                        Some(common) => copier.bind(inst, common),
                        None => _ = copier.inst(b, inst),
                    }
                    note(b, lane, known);
                }
            }
            let exit = &func[block].exit;
            if let Some((inside, join)) = self.detours.get(&block) {
                let mut results = Vec::new();
                for (lane, copier) in copiers.iter_mut().enumerate() {
                    let known = b.func.values.len();
                    results.push(self.detour(b, copier, block, inside, *join));
                    note(b, lane, known);
                }
                let args = (0..func[*join].params.len()).flat_map(|at| results.iter().map(move |own| own[at]));
                b.jump(blocks[join], &args.collect::<Vec<_>>());
                continue;
            }
            if exit.kind == ExitKind::Return {
                b.jump(after, &[]);
                continue;
            }
            let value = exit.value.map(|value| copiers[0].value(b, value));
            let edge = |edge: &Edge| {
                let mut args = Vec::new();
                for (&arg, param) in edge.args.iter().zip(&func[edge.to].params) {
                    let count = if self.is_own[param.index()] { lanes.len() } else { 1 };
                    args.extend(copiers[..count].iter_mut().map(|copier| copier.value(b, arg)));
                }
                Edge { to: blocks[&edge.to], args }
            };
            let edges = exit.edges.iter().map(edge).collect();
            b.func[b.block].exit = Exit { kind: exit.kind.clone(), value, edges, loc: exit.loc };
        }
        b.block = after;
        made
    }

    /// One lane's way from a block to where the lanes meet, and what it brings there.
    fn detour(&self, b: &mut Builder, copier: &mut Copier, from: Block, inside: &[Block], join: Block) -> Vec<Value> {
        let after = b.func.add_block();
        let brought =
            self.func[join].params.iter().map(|&param| b.func.add_param(after, self.func[param].ty, None)).collect();
        inside.iter().for_each(|&block| _ = copier.block(b, block));
        copier.redirect(join, after);
        copier.exit(b, from);
        copier.bodies(b, inside);
        b.block = after;
        brought
    }
}

fn is_barrier(op: &Op) -> bool {
    matches!(op.builtin(), Some(Builtin::Barrier(_)))
}

/// The blocks that control can go on to from one, before it comes to a stop.
fn reached_before(func: &Function, from: Block, is_stop: impl Fn(Block) -> bool) -> Vec<Block> {
    let (mut work, mut seen) = (vec![from], IndexSet::new());
    while let Some(block) = work.pop() {
        work.extend(func[block].exit.edges.iter().map(|edge| edge.to).filter(|&to| !is_stop(to) && seen.insert(to)));
    }
    seen.into_iter().collect()
}

/// The first block that every path from a fork to the end comes to.
fn meeting_place(func: &Function, graph: &Graph, fork: Block, end: Block) -> Option<Block> {
    let ways = graph.order.iter().filter(|&&block| block != fork && func[block].exit.kind != ExitKind::Unreachable);
    let before = ways.map(|&join| (join, reached_before(func, fork, |block| block == join)));
    let after_fork = reached_before(func, fork, |_| false);
    let is_passed = |(join, before): &(Block, Vec<Block>)| after_fork.contains(join) && !before.contains(&end);
    before.filter(is_passed).min_by_key(|(_, before)| before.len()).map(|(join, _)| join)
}
