//! Turns into calls the loops and branches that only the device can follow. What is left is the plan's control flow.

use super::FixedLoads;
use super::places::{Place, Places};
use crate::analysis::is_computable;
use crate::ir::{
    Block, Builder, Compare, Edge, Exit, ExitKind, FuncId, Function, Graph, Loop, Module, Op, Role, Value,
};
use crate::nest::add_function;
use crate::opt::outline::{operands_in, split_block};
use crate::opt::{self, Copier, Recomputer};
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};
use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashSet;

/// With more blocks of sequential work than this, even a branch that the host could follow is left to the device, so that
/// they share steps.
const MAX_SEQUENTIAL_BLOCKS: usize = 24;

/// Blocks with no parallel loop, which control enters only by the first. They are in reverse postorder.
type Region = IndexSet<Block>;

/// Gives the functions that it has made.
pub fn outline_all(module: &Module, func: &mut Function, fixed: &FixedLoads) -> FxHashSet<FuncId> {
    let mut parts = FxHashSet::default();
    loop {
        let end = opt::unify_returns(func);
        // A branch can then start a region without the rest of its block.
        for block in func.block_ids() {
            if func[block].exit.edges.len() > 1 {
                split_block(func, block, func[block].insts.len());
            }
        }
        let source = func.clone();
        let regions = Finder::new(&source, fixed, end).regions();
        let outliner = Outliner::new(module, &source);
        parts.extend(regions.iter().map(|region| outliner.outline(func, region)));
        func.apply_replacements();
        opt::simplify(module, func);
        // What a region gives is on the device, and so now are the branches on it.
        if regions.is_empty() {
            return parts;
        }
    }
}

struct Finder<'a> {
    func: &'a Function,
    graph: Graph,
    places: Places,
    /// Of the blocks that can reach the function's end.
    post_dominators: Option<Dominators<Block>>,
}

impl<'a> Finder<'a> {
    fn new(func: &'a Function, fixed: &FixedLoads, end: Option<Block>) -> Finder<'a> {
        let graph = Graph::new(func);
        let backwards =
            graph.order.iter().flat_map(|&block| func[block].exit.edges.iter().map(move |edge| (edge.to, block)));
        let backwards = DiGraphMap::<Block, ()>::from_edges(backwards);
        let post_dominators = end.filter(|&end| backwards.contains_node(end)).map(|end| simple_fast(&backwards, end));
        Finder { func, graph, places: Places::new(func, fixed), post_dominators }
    }

    fn regions(&self) -> Vec<Region> {
        let loops: IndexMap<_, _> = self.graph.loops().into_iter().map(|found| (found.header, found)).collect();
        let is_sequential = |&&block: &&Block| self.has_device_work(block) && !self.has_nest(block);
        let is_crowded = self.graph.order.iter().filter(is_sequential).count() > MAX_SEQUENTIAL_BLOCKS;
        let (mut regions, mut taken) = (Vec::new(), FxHashSet::default());
        for &block in &self.graph.order {
            let region = match loops.get(&block) {
                _ if taken.contains(&block) => None,
                Some(found) => self.around_loop(found),
                None => self.around_branch(block, is_crowded),
            };
            taken.extend(region.iter().flatten().copied());
            regions.extend(region);
        }
        regions
    }

    fn around_loop(&self, found: &Loop) -> Option<Region> {
        let mut blocks = found.blocks.iter().copied();
        if blocks.clone().any(|block| self.has_nest(block)) || !blocks.any(|block| self.has_device_work(block)) {
            return None;
        }
        let join =
            std::iter::successors(Some(found.header), |&block| self.join_of(block)).find(|&it| !found.contains(it));
        // Where the ways out meet again only after a parallel loop, the region ends at each of them.
        self.until(found.header, |block| Some(block) == join).or_else(|| {
            self.until(found.header, |block| {
                !found.contains(block) && self.func[block].exit.kind != ExitKind::Unreachable
            })
        })
    }

    fn around_branch(&self, block: Block, is_crowded: bool) -> Option<Region> {
        let exit = &self.func[block].exit;
        let is_on_host = self.places.is_host(exit.value.filter(|_| exit.edges.len() > 1)?);
        let join = self.join_of(block);
        let gives_host_values =
            || join.is_some_and(|join| self.func[join].params.iter().any(|&param| self.places.is_host(param)));
        if is_on_host && (!is_crowded || gives_host_values()) {
            return None;
        }
        self.until(block, |block| Some(block) == join)
            .filter(|region| region.iter().any(|&it| self.has_device_work(it)))
    }

    /// All that `entry` leads to before an end, if that is a region.
    fn until(&self, entry: Block, is_end: impl Fn(Block) -> bool) -> Option<Region> {
        let (mut region, mut work) = (Region::from([entry]), vec![entry]);
        while let Some(block) = work.pop() {
            if self.has_nest(block) || !self.graph.dominates(entry, block) {
                return None;
            }
            let next = self.func[block].exit.edges.iter().map(|edge| edge.to);
            work.extend(next.filter(|&next| !is_end(next) && region.insert(next)));
        }
        region.sort_by_key(|&block| self.graph.position(block));
        let is_closed = region.iter().skip(1).flat_map(|&block| self.graph.preds(block)).all(|it| region.contains(it));
        is_closed.then_some(region)
    }

    fn join_of(&self, block: Block) -> Option<Block> {
        self.post_dominators.as_ref()?.immediate_dominator(block)
    }

    fn has_nest(&self, block: Block) -> bool {
        self.func[block].insts.iter().any(|&inst| matches!(self.func[inst].op, Op::Parallel(_)))
    }

    fn has_device_work(&self, block: Block) -> bool {
        let data = &self.func[block];
        let is_work = |&value: &Value| self.places.of(value) == Place::Device || self.func[value].op == Op::Allocate;
        data.params.iter().chain(&data.insts).any(is_work) || data.exit.value.is_some_and(|it| !self.places.is_host(it))
    }
}

struct Outliner<'a> {
    module: &'a Module<'a>,
    source: &'a Function,
    graph: Graph,
    homes: Vec<Option<Block>>,
    /// For each value, the blocks that use it.
    used_in: Vec<Vec<Block>>,
}

/// A way out of a region: all its edges to one block.
struct Way<'a> {
    edges: Vec<&'a Edge>,
    /// For each of the block's parameters, a slot if it gets its value from inside.
    slots: Vec<Option<Value>>,
}

impl<'a> Outliner<'a> {
    fn new(module: &'a Module<'a>, source: &'a Function) -> Outliner<'a> {
        let (graph, mut used_in) = (Graph::new(source), vec![Vec::new(); source.values.len()]);
        for block in &graph.order {
            operands_in(source, std::slice::from_ref(block)).for_each(|value| used_in[value.index()].push(*block));
        }
        Outliner { module, source, graph, homes: source.defining_blocks(), used_in }
    }

    /// The region's first block then calls a function, which returns the number of its way out, and leaves in slots what
    /// is used after it.
    fn outline(&self, func: &mut Function, region: &Region) -> FuncId {
        let (source, entry, blocks) = (self.source, region[0], Vec::from_iter(region.iter().copied()));
        let is_inside = |value: Value| self.homes[value.index()].is_some_and(|home| region.contains(&home));
        let defined = blocks.iter().flat_map(|&block| source[block].params.iter().chain(&source[block].insts)).copied();
        let leaving = defined.filter(|value| self.used_in[value.index()].iter().any(|it| !region.contains(it)));
        // The plan must still know a length that the region happens to be the first to use.
        let (recomputed, results): (Vec<_>, Vec<_>) =
            leaving.partition(|&value| is_computable(source, value, |value| !is_inside(value)));

        func[entry].params.clear();
        func[entry].insts.clear();
        func[entry].loop_kind = Default::default();
        let first =
            source[entry].params.iter().map(|&it| func.add_param(entry, source[it].ty, source[it].name.clone()));
        let first: Vec<_> = first.collect();
        let b = &mut Builder::new(self.module, func, entry, source[entry].exit.loc);
        let slot_for = |b: &mut Builder, value: Value| {
            let slot = b.slot(source[value].ty);
            b.func.suggest_name(slot, source[value].name.as_deref().map(Into::into));
            slot
        };
        let results: IndexMap<_, _> = results.into_iter().map(|value| (value, slot_for(b, value))).collect();
        let mut ways = IndexMap::<Block, Way>::new();
        for edge in blocks.iter().flat_map(|&block| &source[block].exit.edges).filter(|it| !region.contains(&it.to)) {
            ways.entry(edge.to).or_insert(Way { edges: Vec::new(), slots: Vec::new() }).edges.push(edge);
        }
        for (&to, way) in &mut ways {
            for (at, &param) in source[to].params.iter().enumerate() {
                let arg = way.edges[0].args[at];
                let varies = is_inside(arg) || way.edges.iter().any(|edge| edge.args[at] != arg);
                way.slots.push(varies.then(|| slot_for(b, param)));
            }
        }
        let used = operands_in(source, &blocks).filter(|&it| !is_inside(it) && !source[it].op.is_constant());
        let slots = results.values().chain(ways.values().flat_map(|way| way.slots.iter().flatten())).copied();
        let inputs: IndexSet<_> = first.iter().copied().chain(used).chain(slots).collect();

        let part = self.copy(b.func, &blocks, &inputs, &results, &ways);
        let way = b.ins(Op::Call(part), &Vec::from_iter(inputs), self.module.function(part).result);
        let mut recomputer = Recomputer::in_place(source, |value| !is_inside(value));
        let mut replacements: Vec<_> = recomputed.into_iter().map(|it| (it, recomputer.value(b, it))).collect();
        replacements.extend(results.into_iter().map(|(value, slot)| (value, b.load(slot))));
        replacements.into_iter().for_each(|(old, new)| b.func.replace(old, new));
        let kind = match ways.len() {
            0 => ExitKind::Unreachable,
            1 => ExitKind::Jump,
            2 => ExitKind::Branch,
            count => ExitKind::Switch((0..count as u64 - 1).collect()),
        };
        let value = (ways.len() > 1).then(|| if ways.len() == 2 { b.compare_with(Compare::Eq, way, 0) } else { way });
        let edge_of = |(to, way): (Block, Way)| {
            let args = way.slots.iter().zip(&way.edges[0].args).map(|(slot, &arg)| slot.map_or(arg, |it| b.load(it)));
            Edge { to, args: args.collect() }
        };
        let edges = ways.into_iter().map(edge_of).collect();
        b.func[entry].exit = Exit { kind, value, edges, loc: b.loc };
        part
    }

    /// `inputs` start with the first block's parameters.
    fn copy(
        &self,
        caller: &Function,
        blocks: &[Block],
        inputs: &IndexSet<Value>,
        results: &IndexMap<Value, Value>,
        ways: &IndexMap<Block, Way>,
    ) -> FuncId {
        let source = self.source;
        let mut part = Function::new(source.method, Role::Piece, if ways.len() > 1 { Ty::I32 } else { Ty::VOID });
        let param_for =
            |&input: &Value| (input, part.add_param(Block::ENTRY, caller[input].ty, caller[input].name.clone()));
        let params: IndexMap<_, _> = inputs.iter().map(param_for).collect();
        let mut copier = Copier::new(source, params.iter().map(|(&input, &param)| (input, param)));
        let b = &mut Builder::new(self.module, &mut part, Block::ENTRY, source[blocks[0]].exit.loc);
        let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
        b.jump(copies[0], &params.values().copied().take(source[blocks[0]].params.len()).collect::<Vec<_>>());
        ways.keys().for_each(|&to| copier.redirect(to, Block::ENTRY));
        copier.bodies(b, blocks);
        for (&block, copy) in blocks.iter().zip(copies) {
            for (position, edge) in source[block].exit.edges.iter().enumerate() {
                let Some((number, _, way)) = ways.get_full(&edge.to) else { continue };
                b.block = b.func.add_block();
                b.func[copy].exit.edges[position] = Edge { to: b.block, args: Vec::new() };
                let is_ready =
                    |value: Value| self.homes[value.index()].is_some_and(|it| self.graph.dominates(it, block));
                let ready = results.iter().map(|(&value, &slot)| (value, slot)).filter(|&(value, _)| is_ready(value));
                let passed = edge.args.iter().zip(&way.slots).filter_map(|(&arg, &slot)| Some((arg, slot?)));
                for (value, slot) in ready.chain(passed) {
                    let value = copier.value(b, value);
                    b.store(params[&slot], value);
                }
                let result = if ways.len() > 1 { b.int(number as i32) } else { b.nothing() };
                b.ret(result);
            }
        }
        add_function(self.module, part)
    }
}
