//! Basic blocks, the stack between them, and `finally`.

use super::coerce::{coerce, join, promote};
use super::{Lifter, Next};
use crate::diag::Result;
use crate::ir::{Block, ExitKind, Origin, Value};
use crate::metadata::{Body, ClauseKind, Il, Instruction};
use crate::types::{Method, Ty, Types};
use crate::{problem, refuse};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const MAX_LANES: u64 = 64;
const MAX_UNROLLED_BLOCKS: usize = 4000;

/// Locals that are known to hold small constants. Code is lifted once for each such state, which unrolls the loops
/// over lanes in .NET's vector fallbacks: their vectors can then be taken apart into scalars.
type Counters = BTreeMap<u32, i32>;

type Key = (u32, Counters);

struct Waiting {
    block: Block,
    /// For each edge that brings values: a block of its own for their conversions, and the stack.
    arrivals: Vec<(Block, Vec<Value>)>,
    has_empty_arrival: bool,
}

/// One copy of a handler serves all the ways out of its `try`, since a barrier in it must not be duplicated.
struct Finally {
    selector: Value,
    end: Block,
    continuations: Vec<Block>,
}

#[derive(Default)]
pub struct State {
    leaders: FxHashSet<u32>,
    loop_heads: FxHashSet<u32>,
    /// Taken lowest offset first, so that a join's forward edges are all known when its turn comes.
    waiting: BTreeMap<Key, Waiting>,
    /// The lifted blocks that further edges can go to.
    done: FxHashMap<Key, Block>,
    finallys: BTreeMap<usize, Finally>,
    /// The block that starts to leave, by target and by the first handler on the way.
    leaves: FxHashMap<(u32, usize), Block>,
    /// `None` unless the method is unrolled; else the locals whose address is taken, which cannot be counters.
    aliased: Option<FxHashSet<u32>>,
    counters: Counters,
}

fn has_lane_loops(class: &str) -> bool {
    class.starts_with("System.Runtime.Intrinsics.")
        || matches!(class, "System.Numerics.Vector" | "System.Numerics.Vector`1")
}

impl State {
    pub fn new(types: &Types, method: Method, body: &Body) -> State {
        let mut state = State::default();
        for instruction in &body.instructions {
            state.leaders.extend(instruction.il.targets());
            state.loop_heads.extend(instruction.il.targets().iter().filter(|&&target| target <= instruction.offset));
        }
        state.leaders.extend(body.clauses.iter().map(|clause| clause.handler.start));
        if types.is_library(method.owner) && body.clauses.is_empty() && has_lane_loops(&types.full_name(method.owner)) {
            let address = |instruction: &Instruction| {
                if let Il::LocalAddress(local) = instruction.il { Some(local) } else { None }
            };
            state.aliased = Some(body.instructions.iter().filter_map(address).collect());
        }
        state
    }

    pub fn counter(&self, local: u32) -> Option<i32> {
        self.counters.get(&local).copied()
    }

    pub fn set_counter(&mut self, local: u32, value: Option<u64>) {
        let can_count = self.aliased.as_ref().is_some_and(|aliased| !aliased.contains(&local))
            && self.done.len() < MAX_UNROLLED_BLOCKS;
        match value.filter(|&value| can_count && value <= MAX_LANES) {
            Some(value) => self.counters.insert(local, value as i32),
            None => self.counters.remove(&local),
        };
    }
}

impl Lifter<'_, '_> {
    pub(super) fn run(mut self, start: u32) {
        let start = self.edge(start);
        self.b.jump(start, &[]);
        self.lift_waiting();
        while self.add_guards() {
            self.lift_waiting();
        }
        for finally in std::mem::take(&mut self.flow.finallys).into_values() {
            self.b.block = finally.end;
            let selector = self.b.load(finally.selector);
            let cases = (1..finally.continuations.len() as u64).map(|next| next - 1).collect();
            if !finally.continuations.is_empty() {
                self.b.exit(ExitKind::Switch(cases), Some(selector), &finally.continuations);
            }
        }
    }

    fn lift_waiting(&mut self) {
        while let Some((key, waiting)) = self.flow.waiting.pop_first() {
            let offset = key.0;
            if let Err(problem) = self.enter(key, waiting).and_then(|()| self.lift_block(offset)) {
                self.b.unsupported(problem, Ty::VOID);
            }
        }
    }

    /// A block without parameters that goes on at an offset, with the current stack.
    pub(super) fn edge(&mut self, offset: u32) -> Block {
        let key = (offset, self.flow.counters.clone());
        if let Some(&block) = self.flow.done.get(&key) {
            if self.stack.is_empty() && self.b.func[block].params.is_empty() {
                return block;
            }
            let (from, arrival) = (self.b.block, self.b.func.add_block());
            self.arrive(arrival, &self.stack.clone(), block);
            self.b.block = from;
            return arrival;
        }
        let func = &mut *self.b.func;
        let waiting = self.flow.waiting.entry(key).or_insert_with(|| Waiting {
            block: func.add_block(),
            arrivals: Vec::new(),
            has_empty_arrival: false,
        });
        if self.stack.is_empty() {
            waiting.has_empty_arrival = true;
            return waiting.block;
        }
        let arrival = func.add_block();
        waiting.arrivals.push((arrival, self.stack.clone()));
        arrival
    }

    fn arrive(&mut self, arrival: Block, values: &[Value], to: Block) {
        self.b.block = arrival;
        let params = self.b.func[to].params.clone();
        if params.len() != values.len() {
            self.b.unsupported(problem!(InvalidIl, "paths join with stacks of different depths"), Ty::VOID);
            return;
        }
        let args: Vec<_> =
            values.iter().zip(params).map(|(&value, param)| coerce(self.b, value, self.b.ty(param))).collect();
        self.b.jump(to, &args);
    }

    fn enter(&mut self, key: Key, waiting: Waiting) -> Result<()> {
        self.b.block = waiting.block;
        self.locate(key.0);
        let depth = waiting.arrivals.first().map_or(0, |(_, stack)| stack.len());
        if depth > 0 && waiting.has_empty_arrival || waiting.arrivals.iter().any(|(_, stack)| stack.len() != depth) {
            waiting.arrivals.iter().for_each(|&(arrival, _)| self.arrive(arrival, &[], waiting.block));
            self.b.block = waiting.block;
            refuse!(InvalidIl, "paths join with stacks of different depths");
        }
        // A loop's head must also take whatever its back edges bring.
        let is_open = self.flow.loop_heads.contains(&key.0);
        let mut passed = Vec::new();
        self.stack.clear();
        for position in 0..depth {
            let values: Vec<_> = waiting.arrivals.iter().map(|(_, stack)| stack[position]).collect();
            if !is_open && values.iter().all(|&value| value == values[0]) {
                self.stack.push(values[0]);
                continue;
            }
            let ty = join(self.b, &values);
            let ty = if is_open && ty.primitive().is_some() && ty.bits() < 32 { Ty::I32 } else { ty };
            self.stack.push(self.b.func.add_param(waiting.block, ty, None));
            passed.push(position);
        }
        for (arrival, stack) in &waiting.arrivals {
            self.arrive(*arrival, &passed.iter().map(|&position| stack[position]).collect::<Vec<_>>(), waiting.block);
        }
        self.b.block = waiting.block;
        self.flow.counters = key.1.clone();
        // Otherwise the block is fitted to these stacks, and a late edge gets a copy of its own.
        if is_open || depth == 0 {
            self.flow.done.insert(key, waiting.block);
        }
        Ok(())
    }

    fn lift_block(&mut self, offset: u32) -> Result<()> {
        let instructions = &self.body.instructions;
        let Ok(mut index) = instructions.binary_search_by_key(&offset, |instruction| instruction.offset) else {
            refuse!(InvalidIl, "control goes to the offset {offset}, where no instruction starts");
        };
        loop {
            let Some(instruction) = instructions.get(index) else {
                refuse!(InvalidIl, "control runs off the end of the method")
            };
            if instruction.offset != offset && self.flow.leaders.contains(&instruction.offset) {
                let next = self.edge(instruction.offset);
                self.b.jump(next, &[]);
                return Ok(());
            }
            self.locate(instruction.offset);
            self.enter_scope(instruction.offset)?;
            let following = instructions.get(index + 1).filter(|next| !self.flow.leaders.contains(&next.offset));
            let known_values = self.b.func.values.len();
            let next = self.step(instruction, following.map(|next| &next.il));
            self.leave_scope(instruction.offset, known_values);
            match next? {
                Next::Continue => index += 1,
                Next::Skip => index += 2,
                Next::Stop => return Ok(()),
            }
        }
    }

    pub(super) fn transfer(&mut self, instruction: &Instruction) -> Result<()> {
        let instructions = &self.body.instructions;
        let next = instructions
            .get(instructions.partition_point(|other| other.offset <= instruction.offset))
            .map_or(u32::MAX, |next| next.offset);
        match instruction.il {
            Il::Return => {
                let result = self.types.signature(self.method)?.result;
                let value = if result == Ty::VOID {
                    self.b.nothing()
                } else {
                    self.pop().map(|value| coerce(self.b, value, result))?
                };
                self.b.ret(value);
            }
            Il::Throw => {
                let exception = self.pop().map(|thrown| coerce(self.b, thrown, self.types.exception()))?;
                self.b.check_null(exception)?;
                self.throw(exception, Origin::Here);
            }
            Il::Rethrow => self.rethrow(instruction.offset)?,
            Il::EndFilter => self.leave_filter(instruction.offset)?,
            Il::Jump(target) => self.go(ExitKind::Jump, None, &[target]),
            Il::BranchIf { truth, target } => {
                let value = self.pop_testable()?;
                let is_set = self.b.is_set(value);
                self.go(ExitKind::Branch, Some(is_set), &if truth { [target, next] } else { [next, target] });
            }
            Il::BranchCompare { condition, un, target } => {
                let holds = self.compare(condition, un)?;
                self.go(ExitKind::Branch, Some(holds), &[target, next]);
            }
            Il::Switch(ref targets) => {
                let value = self.pop_integer().map(|value| promote(self.b, value))?;
                self.go(
                    ExitKind::Switch((0..targets.len() as u64).collect()),
                    Some(value),
                    &[&targets[..], &[next]].concat(),
                );
            }
            Il::Leave(target) => {
                self.stack.clear();
                let first = self.leave(instruction.offset, target);
                self.b.jump(first, &[]);
            }
            _ => {
                let Some(clause) =
                    self.body.clauses.iter().position(|clause| clause.handler.contains(&instruction.offset))
                else {
                    refuse!(InvalidIl, "'endfinally' is outside a handler");
                };
                let end = self.finally(clause).end;
                self.b.jump(end, &[]);
            }
        }
        Ok(())
    }

    fn go(&mut self, kind: ExitKind, value: Option<Value>, targets: &[u32]) {
        if let Some(bits) = value.and_then(|value| self.b.func.bits(value)) {
            let taken =
                if kind == ExitKind::Branch { usize::from(bits == 0) } else { (bits as usize).min(targets.len() - 1) };
            return self.go(ExitKind::Jump, None, &[targets[taken]]);
        }
        // Blocks are made in the order of the source, which the output then follows.
        let mut blocks: BTreeMap<u32, Block> = targets.iter().map(|&target| (target, Block::ENTRY)).collect();
        blocks.iter_mut().for_each(|(&target, block)| *block = self.edge(target));
        self.b.exit(kind, value, &targets.iter().map(|target| blocks[target]).collect::<Vec<_>>());
    }

    fn finally(&mut self, clause: usize) -> &mut Finally {
        let b = &mut *self.b;
        self.flow.finallys.entry(clause).or_insert_with(|| Finally {
            selector: b.slot(Ty::I32),
            end: b.func.add_block(),
            continuations: Vec::new(),
        })
    }

    /// The block that runs the handlers between an offset and a target, and then goes there.
    fn leave(&mut self, from: u32, target: u32) -> Block {
        let (here, mut next) = (self.b.block, self.edge(target));
        for (index, clause) in self.body.clauses.iter().enumerate().rev() {
            if clause.kind != ClauseKind::Finally
                || !clause.protected.contains(&from)
                || clause.protected.contains(&target)
            {
                continue;
            }
            if let Some(&known) = self.flow.leaves.get(&(target, index)) {
                next = known;
                continue;
            }
            // Its blocks are made in this order, which the output follows.
            self.finally(index);
            self.b.block = self.b.func.add_block();
            self.run_finally(index, next);
            next = self.b.block;
            self.flow.leaves.insert((target, index), next);
        }
        self.b.block = here;
        next
    }

    /// Ends the block by running a handler, which then goes on to `next`.
    pub(super) fn run_finally(&mut self, clause: usize, next: Block) {
        let finally = self.finally(clause);
        let (selector, case) = (finally.selector, finally.continuations.len());
        finally.continuations.push(next);
        let (case, handler) = (self.b.int(case as i32), self.edge(self.body.clauses[clause].handler.start));
        self.b.store(selector, case);
        self.b.jump(handler, &[]);
    }
}
