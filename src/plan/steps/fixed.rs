//! The loads of a program that give the same value wherever it is used, so that each step can make them for itself.

use crate::analysis::{ObjectField, Users, element_of, is_opaque, reachable};
use crate::ir::{Access, Block, Effects, Function, Graph, Module, Op, Value};
use crate::plan::{FieldUses, Kernel};
use crate::types::Field;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct FixedLoads<'a> {
    module: &'a Module<'a>,
    /// `None` if native code could assign any field.
    assigned: Option<FxHashSet<Field>>,
    keeps_rows: bool,
    /// Of memory that the compiler knows not to change while the value is in use.
    known: FxHashSet<Value>,
}

impl<'a> FixedLoads<'a> {
    pub fn new(module: &'a Module<'a>, uses: &FieldUses, program: &Kernel, func: &Function) -> FixedLoads<'a> {
        let is_open = !is_opaque(module, &module.function(program.id()));
        let makes_holders = reachable(module, &[program.id()]).into_iter().any(|id| {
            let func = module.function(id);
            func.insts().any(|inst| func[inst].op == Op::Allocate && holds_pointers(module, &func, inst))
        });
        let keeps_rows = is_open
            && module.summary(program.id()).is_some_and(|summary| summary.keeps_references())
            && !makes_holders
            && !super::scratch::has_pointers_in_slots(module, func);
        let assigned = is_open.then(|| uses.assigned_by(program.id()).collect());
        FixedLoads { module, assigned, keeps_rows, known: FxHashSet::default() }
    }

    /// Whether no reference in any array changes, and the program makes no array of references.
    pub fn keeps_rows(&self) -> bool {
        self.keeps_rows
    }

    pub fn add(&mut self, load: Value) {
        self.known.insert(load);
    }

    pub fn contains(&self, func: &Function, load: Value) -> bool {
        let (types, data) = (self.module.types, &func[load]);
        let is_row = || {
            let is_reference = types.as_array(data.ty).is_some() || types.class_of(data.ty).is_some();
            self.keeps_rows && is_reference && element_of(self.module, func, data.args[0]).is_some()
        };
        matches!(data.op, Op::Load(Access::Plain | Access::Speculative))
            && (self.known.contains(&load) || self.is_never_assigned(func, load) || is_row())
    }

    /// Whether a load of a field gives what the host sent.
    pub fn is_as_sent(&self, func: &Function, load: Value) -> bool {
        let leaves_memory = |&&inst: &&Value| !self.module.effects(&func[inst].op).any(Effects::WRITES);
        self.is_never_assigned(func, load)
            || func[Block::ENTRY].insts.iter().take_while(leaves_memory).any(|&it| it == load)
    }

    fn is_never_assigned(&self, func: &Function, load: Value) -> bool {
        let field = ObjectField::at(self.module, func, func[load].args[0]);
        field.zip(self.assigned.as_ref()).is_some_and(|(field, assigned)| !assigned.contains(&field.outermost))
    }

    /// Starts again with the loads of a slot that dominate none of its writers. Whatever then runs a writer runs the load again before
    /// its value is next used.
    pub fn find_results(&mut self, func: &Function) {
        self.known.clear();
        let (graph, users) = (Graph::new(func), Users::new(self.module, func));
        let positions: FxHashMap<Value, (Block, usize)> = (func.block_ids())
            .flat_map(|block| func[block].insts.iter().zip(0..).map(move |(&inst, at)| (inst, (block, at))))
            .collect();
        let dominates = |one: Value, other: Value| match (positions[&one], positions[&other]) {
            ((block, at), (other_block, other_at)) if block == other_block => at < other_at,
            ((block, _), (other_block, _)) => graph.dominates(block, other_block),
        };
        for slot in super::scratch::slots(func) {
            let (mut loads, mut writers) = (Vec::new(), Vec::new());
            if self.find_accesses(func, &users, slot, &mut loads, &mut writers).is_some() {
                self.known.extend(loads.into_iter().filter(|&load| !writers.iter().any(|&it| dominates(load, it))));
            }
        }
    }

    /// `None` if the address gets out of sight.
    fn find_accesses(
        &self,
        func: &Function,
        users: &Users,
        address: Value,
        loads: &mut Vec<Value>,
        writers: &mut Vec<Value>,
    ) -> Option<()> {
        for user in users.of(address) {
            let (inst, position) = user?;
            match (&func[inst].op, position) {
                (Op::Load(_), 0) => loads.push(inst),
                (Op::Store(_), 0) => writers.push(inst),
                (Op::FieldAddress(_) | Op::Index, 0) => self.find_accesses(func, users, inst, loads, writers)?,
                (op, _) => {
                    let (callee, first_operand, first_param) = op.binding().filter(|_| !matches!(op, Op::Lambda(_)))?;
                    let usage = self.module.summary(callee)?.params[position - first_operand + first_param];
                    (!usage.captures && !usage.returns).then(|| writers.extend(usage.writes.then_some(inst)))?
                }
            }
        }
        Some(())
    }
}

/// Of what a pointer points to.
pub fn holds_pointers(module: &Module, func: &Function, pointer: Value) -> bool {
    module.types.pointee(func[pointer].ty).is_some_and(|pointee| module.types.holds_pointers(pointee))
}
