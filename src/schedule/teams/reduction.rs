//! Splits a loop's iteration into terms, which can be computed side by side, and a step that takes them in.
//!
//! Legality: neither a term nor anything that shows, such as a store or a check, depends on what the loop carries.

use crate::analysis::{LoopId, Loops, dependents, is_computable, is_harmless};
use crate::ir::{Effects, FuncId, Function, Module, Op, Value};
use crate::opt::outline::{MAX_HANDED_VALUES, Piece};
use crate::opt::{self, Numbered};
use indexmap::IndexSet;

const MAX_TERM_BYTES: u32 = 32;

pub struct Reduction<'a> {
    pub loops: &'a Loops<'a>,
    id: LoopId,
    pub numbered: &'a Numbered,
    /// None if the loop carries nothing.
    terms: Vec<Value>,
    /// For each value, whether it needs what the loop carries.
    pub waits: Vec<bool>,
    pub branches_on_state: bool,
}

impl<'a> Reduction<'a> {
    pub fn new(module: &Module, loops: &'a Loops<'a>, id: LoopId, numbered: &'a Numbered) -> Option<Reduction<'a>> {
        let (func, mut blocks) = (loops.func, loops.blocks(id));
        blocks.retain(|&block| block != numbered.header);
        let tests: Vec<_> = blocks.iter().filter_map(|&block| func[block].exit.value).collect();
        let mut waits = dependents(func, &numbered.carried);
        let branches_on_state = tests.iter().any(|test| waits[test.index()]);
        if branches_on_state {
            let joins = blocks.iter().flat_map(|&block| &func[block].params);
            waits = dependents(func, &joins.chain(&numbered.carried).copied().collect::<Vec<_>>());
        }
        let mut reduction = Reduction { loops, id, numbered, terms: Vec::new(), waits, branches_on_state };
        let shows = |&inst: &Value| module.effects(&func[inst].op).any(Effects::OBSERVABLE);
        if !loops.insts(id).into_iter().filter(shows).all(|inst| reduction.is_free(inst)) {
            return None;
        }
        if !numbered.carried.is_empty() {
            reduction.terms = reduction.find_terms(module, [&numbered.next[..], &tests].concat())?;
        }
        Some(reduction)
    }

    /// Whether a thread that does not know the state can compute a value.
    fn is_free(&self, value: Value) -> bool {
        !self.waits[value.index()] && (!self.branches_on_state || self.loops.always_runs(value, self.id))
    }

    /// The last free values on the way to those that the step needs.
    fn find_terms(&self, module: &Module, mut needed: Vec<Value>) -> Option<Vec<Value>> {
        let (loops, func, numbered) = (self.loops, self.loops.func, self.numbered);
        let is_cheap = |value| {
            !loops.is_inside(value, self.id)
                || is_computable(func, value, |value| value == numbered.number || !loops.is_inside(value, self.id))
                    && !func[value].ty.is_float()
        };
        let writes = super::writes(module, loops, self.id);
        let can_fail = loops.insts(self.id).into_iter().any(|inst| module.effects(&func[inst].op).any(Effects::FAULTS));
        let (mut seen, mut terms) = (IndexSet::new(), Vec::new());
        while let Some(value) = needed.pop() {
            let effects = module.effects(&func[value].op);
            match () {
                () if !seen.insert(value) || numbered.carried.contains(&value) || is_cheap(value) => {}
                () if self.is_free(value) && func[value].ty.primitive().is_some() => terms.push(value),
                // The step would do this again, after the term has done it or has changed what it reads.
                () if effects.any(Effects::OBSERVABLE) || effects.any(Effects::READS) && writes => return None,
                () if func[value].op == Op::Param => needed.extend(self.incoming(value)),
                // The step is also taken after a check has failed on another thread.
                () if can_fail && !is_harmless(func, value) => return None,
                () => needed.extend(&func[value].args),
            }
        }
        let are_few_numbers = |values: &[Value]| {
            (1..=MAX_HANDED_VALUES).contains(&values.len())
                && values.iter().all(|&value| func[value].ty.primitive().is_some())
        };
        let bytes: u32 = terms.iter().map(|&term| module.types.size(func[term].ty)).sum();
        (are_few_numbers(&numbered.carried) && are_few_numbers(&terms) && bytes <= MAX_TERM_BYTES).then_some(terms)
    }

    /// What a parameter of one of the loop's blocks is given.
    pub fn incoming(&self, param: Value) -> Vec<Value> {
        let (func, block) = (self.loops.func, self.loops.block_of(param).expect("a parameter is in a block"));
        let position = func[block].params.iter().position(|&other| other == param).expect("it is in its block");
        let edges = self.loops.graph.preds(block).iter().flat_map(|&from| &func[from].exit.edges);
        edges.filter(|edge| edge.to == block).map(|edge| edge.args[position]).collect()
    }

    /// A function of the inputs and an iteration's number. It does all that needs no state, and gives the terms. One that
    /// this iteration does not come to is zero.
    pub fn term(&self, module: &Module, inputs: &[Value]) -> FuncId {
        let (func, numbered) = (self.loops.func, self.numbered);
        let mut piece = Piece::new(module, func, "term", &[inputs, &[numbered.number]].concat());
        piece.forget(&numbered.carried);
        piece.start_at(numbered.body);
        piece.end_at(numbered.latch, &self.terms);
        opt::repair_ssa(module, &mut piece.func);
        piece.finish()
    }

    /// A function of the inputs, an iteration's number, the state and the terms, which gives the next state. `func` is the
    /// loop's function, or a clone of it with more state.
    pub fn step(&self, module: &Module, func: &Function, inputs: &[Value], [state, next]: [&[Value]; 2]) -> FuncId {
        let mut step = Piece::new(module, func, "step", &[inputs, &[self.numbered.number]].concat());
        step.receive("state", state);
        step.receive("term", &self.terms);
        for block in self.loops.blocks(self.id) {
            step.func[block].insts.retain(|&inst| !module.effects(&func[inst].op).any(Effects::OBSERVABLE));
        }
        step.start_at(self.numbered.body);
        step.end_at(self.numbered.latch, next);
        step.finish()
    }
}
