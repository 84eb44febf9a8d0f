//! A function's loops: how they nest, what is invariant in them, and how they count.

use super::is_computable;
use crate::ir::{Binary, Block, Compare, Edge, ExitKind, Function, Graph, Loc, Loop, LoopKind, Op, Value, eval};

/// Outer loops have lower numbers than those inside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(usize);

pub struct Loops<'a> {
    pub func: &'a Function,
    pub graph: Graph,
    defining_blocks: Vec<Option<Block>>,
    list: Vec<Loop>,
    parents: Vec<Option<LoopId>>,
    /// For each block.
    innermost: Vec<Option<LoopId>>,
}

/// Values that are added up, with wrapping.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub added: Vec<Value>,
    pub subtracted: Vec<Value>,
}

/// A parameter of a loop's header to which each iteration adds the same. A pointer's step is in elements.
#[derive(Clone, Debug)]
pub struct Induction {
    pub param: Value,
    /// `None` if the ways into the loop differ in it.
    pub start: Option<Value>,
    pub step: Sum,
    /// What the next iteration gets.
    pub next: Value,
}

/// A loop's header goes on to `body` while `induction + offset <op> bound`.
#[derive(Clone, Debug)]
pub struct Counter {
    pub induction: Induction,
    pub offset: Sum,
    /// Never `Eq`; `Ne` only with a step of 1 or -1.
    pub op: Compare,
    pub bound: Value,
    pub body: Block,
}

impl Sum {
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.added.iter().chain(&self.subtracted).copied()
    }

    /// As a signed number of this many bits.
    pub fn constant(&self, func: &Function, bits: u32) -> Option<i64> {
        let total =
            |values: &[Value]| values.iter().try_fold(0u64, |sum, &value| Some(sum.wrapping_add(func.bits(value)?)));
        let sum = total(&self.added)?.wrapping_sub(total(&self.subtracted)?);
        Some(eval::normalize(crate::types::Ty::integer(bits, true), sum) as i64)
    }
}

impl Counter {
    pub fn step(&self, func: &Function) -> Option<i64> {
        self.induction.step.constant(func, func[self.bound].ty.bits())
    }

    pub fn goes_up(&self, func: &Function) -> bool {
        matches!(self.op, Compare::Lt | Compare::Le) || self.op == Compare::Ne && self.step(func) == Some(1)
    }

    pub fn includes_bound(&self) -> bool {
        matches!(self.op, Compare::Le | Compare::Ge)
    }

    /// Whether the counter is sure to meet its bound, and not to step past it by wrapping.
    pub fn always_ends(&self, func: &Function) -> bool {
        let Some(step) = self.step(func).map(i128::from) else { return false };
        let ((least, greatest), bound) = (eval::range(func[self.bound].ty), func.range(self.bound));
        let spare = i128::from(!self.includes_bound());
        match self.op {
            Compare::Ne => true,
            Compare::Lt | Compare::Le => step > 0 && bound.1 - spare + step <= greatest,
            _ => step < 0 && bound.0 + spare + step >= least,
        }
    }

    /// What the number of iterations is made of.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.induction
            .start
            .into_iter()
            .chain([self.bound])
            .chain(self.offset.values())
            .chain(self.induction.step.values())
    }

    /// The number of iterations, if it is a constant.
    pub fn trips(&self, func: &Function) -> Option<i128> {
        let ty = func[self.bound].ty;
        let start = func.bits(self.induction.start?)?.wrapping_add(self.offset.constant(func, ty.bits())? as u64);
        let distance = eval::to_integer(ty, func.bits(self.bound)?) - eval::to_integer(ty, eval::normalize(ty, start));
        let step = i128::from(self.step(func)?);
        let reach = distance * step.signum() + i128::from(self.includes_bound());
        (self.always_ends(func) && (self.op != Compare::Ne || reach >= 0))
            .then(|| (reach.max(0) + step.abs() - 1) / step.abs())
    }
}

impl std::ops::Index<LoopId> for Loops<'_> {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.list[id.0]
    }
}

impl<'a> Loops<'a> {
    pub fn new(func: &'a Function) -> Loops<'a> {
        let graph = Graph::new(func);
        let (list, mut innermost, mut parents) = (graph.loops(), vec![None; func.blocks.len()], Vec::new());
        for (number, found) in list.iter().enumerate() {
            parents.push(innermost[found.header.index()]);
            found.blocks.iter().for_each(|block| innermost[block.index()] = Some(LoopId(number)));
        }
        Loops { func, graph, defining_blocks: func.defining_blocks(), list, parents, innermost }
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = LoopId> + use<> {
        (0..self.list.len()).map(LoopId)
    }

    pub fn parent(&self, id: LoopId) -> Option<LoopId> {
        self.parents[id.0]
    }

    /// The loops directly inside one, or inside none.
    pub fn children(&self, parent: Option<LoopId>) -> impl Iterator<Item = LoopId> {
        self.ids().filter(move |&id| self.parent(id) == parent)
    }

    /// Whether it holds no other cycle, be that a natural loop or not.
    pub fn is_innermost(&self, id: LoopId) -> bool {
        self[id].blocks.iter().all(|&block| block == self[id].header || !self.graph.is_returned_to(block))
    }

    pub fn kind(&self, id: LoopId) -> LoopKind {
        self.func[self[id].header].loop_kind
    }

    pub fn loc(&self, id: LoopId) -> Loc {
        self.func[self[id].header].exit.loc
    }

    /// `None` for a constant or a slot.
    pub fn block_of(&self, value: Value) -> Option<Block> {
        self.defining_blocks[value.index()]
    }

    /// The loops that hold a value's definition, from the innermost outwards.
    pub fn around(&self, value: Value) -> impl Iterator<Item = LoopId> {
        let innermost = self.block_of(value).and_then(|block| self.innermost[block.index()]);
        std::iter::successors(innermost, |&id| self.parent(id))
    }

    pub fn is_inside(&self, value: Value, id: LoopId) -> bool {
        self.block_of(value).is_some_and(|block| self[id].contains(block))
    }

    /// Whether a value is the same in every iteration, and could be computed before the loop.
    pub fn is_invariant(&self, value: Value, id: LoopId) -> bool {
        is_computable(self.func, value, |value| !self.is_inside(value, id))
    }

    /// Its blocks, each after those that dominate it.
    pub fn blocks(&self, id: LoopId) -> Vec<Block> {
        let mut blocks = self[id].blocks.clone();
        blocks.sort_unstable_by_key(|&block| self.graph.position(block));
        blocks
    }

    pub fn insts(&self, id: LoopId) -> Vec<Value> {
        self.blocks(id).into_iter().flat_map(|block| &self.func[block].insts).copied().collect()
    }

    /// Whether an instruction runs in every iteration that has a next one.
    pub fn always_runs(&self, inst: Value, id: LoopId) -> bool {
        self.block_of(inst)
            .is_some_and(|block| self[id].latches.iter().all(|&latch| self.graph.dominates(block, latch)))
    }

    /// If an instruction runs in every iteration of each loop around it, inside `scope`, and none of them can end early:
    /// the header of the outermost, or else its own block.
    pub fn unconditional_from(&self, inst: Value, scope: Option<LoopId>) -> Option<Block> {
        self.around(inst).take_while(|&id| Some(id) != scope).try_fold(self.block_of(inst)?, |block, id| {
            let is_on_every_path = self[id].latches.iter().all(|&latch| self.graph.dominates(block, latch));
            (is_on_every_path && self.has_one_exit(id)).then_some(self[id].header)
        })
    }

    /// The tests that every path to a block makes, each with the outcome that leads there.
    pub fn branches_to(&self, block: Block) -> impl Iterator<Item = (Value, bool)> {
        std::iter::successors(Some(block), |&block| self.graph.parent(block)).filter_map(|block| {
            let &[pred] = self.graph.preds(block) else { return None };
            let exit = Some(&self.func[pred].exit).filter(|exit| exit.kind == ExitKind::Branch)?;
            Some((exit.value?, exit.edges[0].to == block))
        })
    }

    /// Whether only the header's test leads out of the loop.
    pub fn has_one_exit(&self, id: LoopId) -> bool {
        let found = &self[id];
        let stays = |&block: &Block| self.func[block].exit.edges.iter().all(|edge| found.contains(edge.to));
        found.blocks.iter().filter(|&&block| block != found.header).all(stays)
    }

    /// The edges into the loop, each with the block that it leaves.
    pub fn entries(&self, id: LoopId) -> impl Iterator<Item = (Block, &'a Edge)> {
        let (func, found) = (self.func, &self[id]);
        let outside = self.graph.preds(found.header).iter().filter(|&&pred| !found.contains(pred));
        outside.flat_map(move |&pred| {
            func[pred].exit.edges.iter().filter(|edge| edge.to == found.header).map(move |edge| (pred, edge))
        })
    }

    /// The only block that leads into the loop, if it leads nowhere else. `opt::add_preheaders` makes them.
    pub fn preheader(&self, id: LoopId) -> Option<Block> {
        let mut entries = self.entries(id);
        let (Some((pred, _)), None) = (entries.next(), entries.next()) else { return None };
        (self.func[pred].exit.kind == ExitKind::Jump).then_some(pred)
    }

    /// The loop whose header has this parameter.
    pub fn headed_by(&self, param: Value) -> Option<LoopId> {
        let is_param = self.func[param].op == Op::Param;
        self.around(param).next().filter(|&id| is_param && self.block_of(param) == Some(self[id].header))
    }

    pub fn induction(&self, id: LoopId, param: Value) -> Option<Induction> {
        let (func, found) = (self.func, &self[id]);
        let position = func[found.header].params.iter().position(|&other| other == param)?;
        let edges = found.latches.iter().flat_map(|&latch| &func[latch].exit.edges);
        let mut nexts = edges.filter(|edge| edge.to == found.header).map(|edge| edge.args[position]);
        let next = nexts.next().filter(|&next| nexts.all(|other| other == next))?;
        let (_, step) = self.without_offsets(id, next).filter(|&(rest, _)| rest == param)?;
        let mut starts = self.entries(id).map(|(_, edge)| edge.args[position]);
        let start = starts.next().filter(|&start| starts.all(|other| other == start));
        Some(Induction { param, start, step, next })
    }

    /// Whether an iteration hands the next anything but inductions.
    pub fn carries(&self, id: LoopId) -> bool {
        self.func[self[id].header].params.iter().any(|&param| self.induction(id, param).is_none())
    }

    /// An integer or a pointer as one that varies in the loop, and the invariants that are added to it.
    fn without_offsets(&self, id: LoopId, mut value: Value) -> Option<(Value, Sum)> {
        let (func, mut offsets) = (self.func, Sum::default());
        loop {
            let data = &func[value];
            let is_invariant = |value: Value| self.is_invariant(value, id);
            value = match (&data.op, &data.args[..]) {
                _ if data.ty.is_float() => return None,
                (Op::Binary(Binary::Add | Binary::AddExact) | Op::Index, &[rest, offset])
                | (Op::Binary(Binary::Add | Binary::AddExact), &[offset, rest])
                    if is_invariant(offset) =>
                {
                    offsets.added.push(offset);
                    rest
                }
                (Op::Binary(Binary::Sub), &[rest, offset]) if is_invariant(offset) => {
                    offsets.subtracted.push(offset);
                    rest
                }
                _ => return Some((value, offsets)),
            };
        }
    }

    /// The comparison that a loop's header makes, put so that it is true if the loop goes on, and the block that then runs.
    pub fn test(&self, id: LoopId) -> Option<(Value, Compare, Value, Block)> {
        self.test_in(id, self[id].header)
    }

    fn test_in(&self, id: LoopId, block: Block) -> Option<(Value, Compare, Value, Block)> {
        let (func, found) = (self.func, &self[id]);
        let exit = &func[block].exit;
        let condition = &func[exit.value.filter(|_| exit.kind == ExitKind::Branch)?];
        let (&Op::Compare(op), &[left, right]) = (&condition.op, &condition.args[..]) else { return None };
        let (op, body) = match [0, 1].map(|side| found.contains(exit.edges[side].to)) {
            [true, false] => (op, exit.edges[0].to),
            [false, true] => (op.negated(), exit.edges[1].to),
            _ => return None,
        };
        (func[left].ty.is_integer() && func[left].ty.bits() >= 32).then_some((left, op, right, body))
    }

    /// Like [`Loops::counter`], but the bound need not be invariant.
    pub fn tested_counter(&self, id: LoopId) -> Option<Counter> {
        self.counter_in(id, self[id].header)
    }

    /// The counters that a loop tests against an invariant in each iteration, in its header or further on.
    pub fn limits(&self, id: LoopId) -> impl Iterator<Item = Counter> {
        let is_always_passed =
            move |&block: &Block| self[id].latches.iter().all(|&latch| self.graph.dominates(block, latch));
        let counters = self[id]
            .blocks
            .iter()
            .copied()
            .filter(is_always_passed)
            .filter_map(move |block| self.counter_in(id, block));
        counters.filter(move |counter| self.is_invariant(counter.bound, id))
    }

    fn counter_in(&self, id: LoopId, block: Block) -> Option<Counter> {
        let (left, op, right, body) = self.test_in(id, block)?;
        [(left, op, right), (right, op.swapped(), left)].into_iter().find_map(|(tested, op, bound)| {
            let (param, offset) = self.without_offsets(id, tested)?;
            let counter = Counter { induction: self.induction(id, param)?, offset, op, bound, body };
            let is_ordered = !op.is_equality() || op == Compare::Ne && matches!(counter.step(self.func), Some(1 | -1));
            is_ordered.then_some(counter)
        })
    }

    /// Of a loop that counts from one start to an invariant bound. It may have other exits too.
    pub fn counter(&self, id: LoopId) -> Option<Counter> {
        self.tested_counter(id)
            .filter(|counter| counter.induction.start.is_some() && self.is_invariant(counter.bound, id))
    }
}
