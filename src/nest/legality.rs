//! Decides whether some loops in a parallel loop's body can be spread over threads.
//!
//! Thread `t` would run iteration `t` of each of these loops, and nothing else of them. Every thread runs the code that
//! leads to them, but only thread 0 makes its stores; what cannot lead to one of them, only thread 0 runs. That gives the
//! author's result if no two threads touch the same memory, unless both only read it. A loop around them stays, so
//! each element still gets its values in the author's order.

use super::conditions::testable;
use super::{Draft, faults, locals};
use crate::analysis::{Affine, Condition, Dependence, LoopId, Loops, Memory, MemoryAccess, Mode, Relation, accesses};
use crate::ir::{Access, Block, Effects, LoopKind, Module, Op, Value};
pub use crate::report::Obstacle;

/// More would take longer to test than they could save.
const MAX_CONDITIONS: usize = 96;
const MAX_PAIRS: usize = 20_000;

/// How two rows of jagged arrays are told apart, where there is a choice.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Compared,
    Unshared,
}

/// What is known of a body.
pub struct Facts<'a> {
    pub module: &'a Module<'a>,
    pub draft: &'a Draft,
    pub loops: &'a Loops<'a>,
    pub affine: &'a Affine<'a>,
    /// The parameters that a test may use: not the indices of loops that were spread before.
    pub params: &'a [Value],
    /// The loads that were moved out of loops' headers, in the hope that nothing writes what they read.
    pub hoisted: &'a [Value],
    /// If the launch can tell whether rows are shared: the captures that are certainly not taken from an array of rows.
    pub non_rows: Option<&'a [Value]>,
}

/// Loops that would be spread together, and where the rest of the body stands to them.
pub struct Group {
    pub loops: Vec<LoopId>,
    /// For each block, whether it can lead to one of the loops, and whether one can lead to it.
    pub leads_in: Vec<bool>,
    pub follows: Vec<bool>,
    /// For each of the loops, the blocks that it can lead to.
    follow_each: Vec<Vec<bool>>,
}

pub struct Verdict {
    pub independent: Condition,
    pub faults: faults::Verdict,
    /// The stores and atomic additions that only thread 0 makes, though all come to them.
    pub single_stores: Vec<Value>,
}

impl Group {
    pub fn new(loops: &Loops, members: Vec<LoopId>) -> Group {
        let spread = |from: &[LoopId], next: &dyn Fn(Block) -> Vec<Block>| {
            let (mut reached, mut work) =
                (vec![false; loops.func.blocks.len()], Vec::from_iter(from.iter().map(|&id| loops[id].header)));
            while let Some(block) = work.pop() {
                if !std::mem::replace(&mut reached[block.index()], true) {
                    work.extend(next(block));
                }
            }
            reached
        };
        let successors = |block: Block| loops.func[block].exit.edges.iter().map(|edge| edge.to).collect();
        Group {
            leads_in: spread(&members, &|block| loops.graph.preds(block).to_vec()),
            follows: spread(&members, &successors),
            follow_each: members.iter().map(|&id| spread(&[id], &successors)).collect(),
            loops: members,
        }
    }

    fn can_lead_to(&self, member: LoopId, block: usize) -> bool {
        self.loops.iter().zip(&self.follow_each).any(|(&id, follows)| id == member && follows[block])
    }

    pub fn owner(&self, loops: &Loops, inst: Value) -> Option<LoopId> {
        loops.around(inst).find(|id| self.loops.contains(id))
    }

    /// Whether the iterations are in no order that the rest of the body could impose either.
    pub fn is_unordered(&self, loops: &Loops) -> bool {
        let mut around = std::iter::successors(loops.parent(self.loops[0]), |&id| loops.parent(id));
        self.loops.len() == 1
            && loops.kind(self.loops[0]) == LoopKind::Unordered
            && around.all(|id| loops.kind(id) == LoopKind::Share)
    }
}

impl<'a> Facts<'a> {
    /// For tests that are made once, before the loop. `affine` is of the draft's body.
    pub fn before_loop(module: &'a Module<'a>, draft: &'a Draft, affine: &'a Affine<'a>) -> Facts<'a> {
        Facts { module, draft, loops: affine.loops, affine, params: draft.captured(), hoisted: &[], non_rows: None }
    }

    pub fn with_dependence<T>(&self, query: impl FnOnce(&Dependence) -> T) -> T {
        let is_settled = |id| self.loops.kind(id) == LoopKind::Share;
        query(&Dependence {
            module: self.module,
            affine: self.affine,
            is_settled: &is_settled,
            is_uniform: &|value| self.draft.is_uniform(value),
        })
    }

    pub fn testable(&self, condition: Condition) -> Condition {
        testable(condition, self.loops, self.params)
    }

    fn block(&self, inst: Value) -> usize {
        self.loops.block_of(inst).expect("an instruction is in a block").index()
    }

    /// Whether a loop's iterations are independent of each other, whatever the rest of the body does.
    pub fn check_alone(&self, id: LoopId) -> Result<(), Obstacle> {
        self.check_form(id)?;
        let group = Group::new(self.loops, vec![id]);
        let inside = accesses(self.module, self.affine, self.loops.insts(id).into_iter());
        locals::check_written(self, id, &inside)?;
        self.independence(&group, &inside).map(drop)
    }

    /// The same for loops that have passed that check, together with all around them.
    pub fn check(&self, group: &Group) -> Result<Verdict, Obstacle> {
        let (loops, func) = (self.loops, self.loops.func);
        let mut outside = func.insts().filter(|&inst| group.owner(loops, inst).is_none());
        let is_refused =
            |inst: Value| self.module.effects(&func[inst].op).any(Effects::PRINTS | Effects::FOREIGN | Effects::LOCKS);
        let is_crowded = |op: &Op| self.module.effects(op).any(Effects::ALLOCATES | Effects::SYNCS | Effects::LANE);
        if let Some(inst) =
            func.insts().find(|&inst| is_crowded(&func[inst].op)).or(outside.find(|&inst| is_refused(inst)))
        {
            return Err(Obstacle::effect(self.module, func, inst));
        }
        if self.hoisted.iter().any(|&load| !group.leads_in[self.block(load)]) {
            return Err(Obstacle::Uncounted);
        }
        let all = accesses(self.module, self.affine, func.insts());
        locals::check(self, group, &all)?;
        let is_repeated = |access: &&MemoryAccess| {
            group.owner(loops, access.inst).is_none() && group.leads_in[self.block(access.inst)]
        };
        let writes = all
            .iter()
            .filter(is_repeated)
            .filter(|access| access.mode != Mode::Read && !matches!(access.memory, Memory::Local(_)));
        let is_store = |access: &MemoryAccess| {
            access.mode == Mode::Add || matches!(func[access.inst].op, Op::Store(Access::Plain | Access::Unaligned))
        };
        if let Some(write) = writes.clone().find(|write| !is_store(write)) {
            return Err(Obstacle::effect(self.module, func, write.inst));
        }
        let single_stores = writes.map(|access| access.inst).collect();
        Ok(Verdict {
            independent: self.independence(group, &all)?,
            faults: faults::check(self, group, &all)?,
            single_stores,
        })
    }

    /// Counted, with no other way out, and with no value that outlives its iteration.
    pub fn check_form(&self, id: LoopId) -> Result<(), Obstacle> {
        let (loops, func, found) = (self.loops, self.loops.func, &self.loops[id]);
        // What changes in a cycle that is no natural loop would pass for invariant.
        if loops.graph.is_irreducible() {
            return Err(Obstacle::Irreducible);
        }
        loops.counter(id).ok_or(Obstacle::Uncounted)?;
        if !loops.has_one_exit(id) {
            return Err(Obstacle::Exits);
        }
        let way_out = func[found.header]
            .exit
            .edges
            .iter()
            .filter(|edge| !found.contains(edge.to))
            .flat_map(|edge| edge.args.clone());
        let outside = func.block_ids().filter(|&block| !found.contains(block));
        let used_outside = outside.flat_map(|block| {
            func[block].insts.iter().flat_map(|&inst| func[inst].args.clone()).chain(func[block].exit.operands())
        });
        if let Some(carried) = Obstacle::carried(loops, id) {
            return Err(carried);
        }
        if let Some(value) = way_out.chain(used_outside).find(|&value| loops.is_inside(value, id)) {
            return Err(Obstacle::Outlives(func[value].name.clone()));
        }
        // The header runs once more than the rest. Its checks are looked at with the others.
        let is_seen = |&inst: &Value| {
            !matches!(func[inst].op, Op::Fault(_)) && self.module.effects(&func[inst].op).any(Effects::OBSERVABLE)
        };
        func[found.header]
            .insts
            .iter()
            .copied()
            .find(is_seen)
            .map_or(Ok(()), |inst| Err(Obstacle::effect(self.module, func, inst)))
    }

    /// When the loops end, and no two threads would conflict in these accesses.
    pub fn independence(&self, group: &Group, all: &[MemoryAccess]) -> Result<Condition, Obstacle> {
        let condition = self.independence_by(group, all, Rows::Compared)?;
        // Once the host must rule out shared rows, comparing them in each iteration adds nothing. And it would keep a loop
        // that remains from being tiled.
        let leaves_loop = group.loops.iter().any(|&id| !self.loops.is_innermost(id) || self.loops.parent(id).is_some());
        match leaves_loop || condition.parts().contains(&Condition::UnsharedRows) {
            true => self.independence_by(group, all, Rows::Unshared),
            false => Ok(condition),
        }
    }

    fn independence_by(&self, group: &Group, all: &[MemoryAccess], rows: Rows) -> Result<Condition, Obstacle> {
        let mut conditions: Vec<_> = group.loops.iter().map(|&id| self.ends(id)).collect();
        if conditions.contains(&Condition::FALSE) {
            return Err(Obstacle::Uncounted);
        }
        let writes: Vec<_> = all.iter().filter(|access| access.mode != Mode::Read).collect();
        if writes.len() * all.len() > MAX_PAIRS {
            return Err(Obstacle::TooLarge);
        }
        let is_unordered = group.is_unordered(self.loops);
        for (write, other) in writes.into_iter().flat_map(|write| all.iter().map(move |other| (write, other))) {
            let Some(relation) = self.relation(group, is_unordered, write, other) else { continue };
            match self.with_dependence(|dependence| self.independent(dependence, write, other, relation, rows)) {
                condition if condition == Condition::FALSE => {
                    return Err(Obstacle::conflict(self.module, self.loops, &group.loops, [write, other]));
                }
                condition => conditions.push(condition),
            }
        }
        Some(Condition::all(conditions)).filter(|all| all.parts().len() <= MAX_CONDITIONS).ok_or(Obstacle::TooLarge)
    }

    pub fn independent(
        &self,
        dependence: &Dependence,
        a: &MemoryAccess,
        b: &MemoryAccess,
        relation: Relation,
        rows: Rows,
    ) -> Condition {
        let condition = self.testable(dependence.independent(a, b, relation));
        let at_launch = condition.clone().restricted(&|value| self.draft.is_uniform(value), &|_| true);
        // Rows are seldom shared, while their elements often overlap. So that is the better bet, unless rows can be compared.
        let compares_arrays = |condition: &Condition| match condition {
            Condition::Any(options) => options.iter().any(|option| matches!(option, Condition::Apart(..))),
            other => matches!(other, Condition::Apart(..)) || *other == Condition::TRUE,
        };
        let alternative = if rows == Rows::Unshared { at_launch } else { condition.clone() };
        let Some(non_rows) = self.non_rows.filter(|_| !compares_arrays(&alternative)) else { return condition };
        let is_no_row = |array| is_root_or_field(self.loops.func, array, non_rows);
        match self.testable(dependence.differ_if_unshared(a, b, relation, &is_no_row)) {
            differ if differ == Condition::FALSE => condition,
            differ => Condition::all([Condition::UnsharedRows, Condition::any([differ, alternative])]),
        }
    }

    /// Which runs of two accesses would be on different threads; `None` if none, or if their order was never fixed.
    fn relation(
        &self,
        group: &Group,
        is_unordered: bool,
        write: &MemoryAccess,
        other: &MemoryAccess,
    ) -> Option<Relation> {
        let [write_block, other_block] = [write, other].map(|access| self.block(access.inst));
        let is_connected = |block: usize| group.leads_in[block] || group.follows[block];
        match [write, other].map(|access| group.owner(self.loops, access.inst)) {
            [Some(_), Some(_)] if is_unordered => None,
            // Of loops on the two sides of a branch, only one runs.
            [Some(one), Some(other)] => (group.can_lead_to(one, other_block) || group.can_lead_to(other, write_block))
                .then_some(Relation::DifferentIterations(one, other)),
            [Some(_), None] => is_connected(other_block).then_some(Relation::All),
            [None, Some(_)] => is_connected(write_block).then_some(Relation::All),
            // Each thread has its own locals, and thread 0 keeps its own accesses in order.
            [None, None] if matches!(write.memory, Memory::Local(_)) => None,
            [None, None] => (other.mode == Mode::Read && group.leads_in[other_block]).then_some(Relation::All),
        }
    }

    fn ends(&self, id: LoopId) -> Condition {
        let (func, counter) = (self.loops.func, self.loops.counter(id).expect("its form was checked"));
        // An index is below its own bound, so `j <= i` ends.
        let is_below_limit =
            counter.step(func) == Some(1) && counter.goes_up(func) && self.draft.indices().contains(&counter.bound);
        let is_sure = (counter.always_ends(func) || is_below_limit) && func[counter.bound].ty.bits() == 32;
        if is_sure { Condition::TRUE } else { self.testable(Condition::Ends(id)) }
    }
}

/// Whether a value is one of some roots, or a field of something that they lead to.
pub fn is_root_or_field(func: &crate::ir::Function, value: Value, roots: &[Value]) -> bool {
    let is_field = match func[value].op {
        Op::Load(_) => matches!(func[func[value].args[0]].op, Op::FieldAddress(_)),
        ref op => matches!(op, Op::Extract(_)),
    };
    let source = |&value: &Value| {
        let follows =
            matches!(func[value].op, Op::Load(_) | Op::Extract(_) | Op::FieldAddress(_) | Op::Index | Op::Convert);
        follows.then(|| func[value].args[0])
    };
    roots.contains(&value) || is_field && std::iter::successors(Some(value), source).any(|value| roots.contains(&value))
}
