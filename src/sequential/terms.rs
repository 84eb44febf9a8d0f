//! Splits a loop that carries something into two: one that does all else and stores its terms, and one that takes them in.
//!
//! The first can then be a parallel loop, whatever loops its iterations hold, and the second is a plain reduction. That
//! is how a sum over rows and columns runs, or a sum of what inner loops have found.
//!
//! Legality: what is carried goes only into harmless arithmetic, and decides no branch. It passes through a chain of
//! loops, each of a fixed length, and changes only in the innermost. The terms are taken in the author's order.

use super::outline::one_point;
use super::scatter::emit_by_elements;
use super::strips::{Strips, carry_through, element, limit_to_strip, number_loop, product};
use super::{emit_in_parallel, headed, trial};
use crate::analysis::{LoopId, Loops, dependents, is_harmless};
use crate::ir::{Binary, Block, Builder, Compare, Effects, ExitKind, Function, Module, Op, Value};
use crate::nest::{self, Draft};
use crate::opt::outline::Piece;
use crate::opt::{self, Numbered};
use crate::report::{Report, Run};
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// A nest of one point, with its chain of loops numbered.
struct Chain {
    draft: Draft,
    /// Outermost first. Each has what it carries in the order of the first.
    loops: Vec<Numbered>,
    /// A value of the parent: whether no counter wraps.
    ends: Value,
    /// For each value, whether it needs what is carried.
    waits: Vec<bool>,
    /// What the step needs of the rest, apart from uniform values.
    terms: IndexSet<Value>,
    /// For a parameter that waits: a term that tells which way led to its block, and what each way passes.
    joins: IndexMap<Value, (Value, Vec<Value>)>,
}

/// `draft` is a nest of one point whose body is a loop. After `None`, the parent has code that is of no use.
pub fn emit_in_two_loops(b: &mut Builder, draft: &Draft, report: &mut Report) -> Option<()> {
    let mut chain = Chain::find(b, draft)?;
    chain.find_terms()?;
    let mut to_parent = chain.draft.to_parent();
    let trips: Vec<_> = chain.loops.iter().map(|each| to_parent.value(b, each.trips)).collect();
    let initial: Vec<_> = chain.loops[0].initial.iter().map(|&value| to_parent.value(b, value)).collect();
    let per_turn = product(b, &trips[1..]);
    let strips = Strips::begin(b, draft, chain.ends, trips[0], per_turn);
    let buffer = |&term: &Value| strips.buffer(b, "terms", chain.draft.body[term].ty, per_turn);
    let buffers: Vec<_> = chain.terms.iter().map(buffer).collect();
    let state = strips.each(b, &initial, |b, [first, last], state| {
        let storing = chain.storing_terms(b, [first, last], &buffers);
        emit_in_parallel(b, &storing, report).ok().or_else(|| emit_by_elements(b, &storing, report))?;
        let count = b.binary(Binary::Sub, last, first);
        let count = b.binary(Binary::Mul, count, per_turn);
        chain.emit_reduction(b, count, &buffers, state)
    })?;
    let inputs = [chain.draft.captured(), &chain.loops[0].carried].concat();
    let mut rest = Piece::new(b.module, &chain.draft.body, "rest", &inputs);
    rest.start_at(chain.loops[0].after);
    opt::inline(b, &b.module.function(rest.finish()), &[&chain.draft.captures[..], &state].concat());
    b.jump(strips.end, &[]);
    b.block = strips.end;
    if report.run(b.loc) != Some(Run::ByElements) {
        report.runs(b.loc, Run::TermsFirst);
    }
    Some(())
}

impl Chain {
    fn find(b: &mut Builder, draft: &Draft) -> Option<Chain> {
        let (module, mut draft) = (b.module, draft.clone());
        nest::move_set_up_to_parent(b, &mut draft)?;
        let loops = Loops::new(&draft.body);
        let writes = |inst: &Value| module.effects(&draft.body[*inst].op).any(Effects::WRITES);
        let has_loaded = draft.body[Block::ENTRY].insts.iter().any(|&inst| !is_harmless(&draft.body, inst));
        (!has_loaded || !loops.insts(loops.children(None).next()?).iter().any(writes)).then_some(())?;
        opt::reuse_values(module, &mut draft.body);
        opt::branches_to_selects_of_floats_too(module, &mut draft.body);
        opt::add_preheaders(&mut draft.body);
        let mut chain = Chain {
            draft,
            loops: Vec::new(),
            ends: b.bool(true),
            waits: Vec::new(),
            terms: IndexSet::new(),
            joins: IndexMap::new(),
        };
        loop {
            let source = chain.draft.body.clone();
            let loops = Loops::new(&source);
            let Some(around) = chain.loops.last() else {
                chain.add_loop(b, &loops, loops.children(None).next()?)?;
                continue;
            };
            chain.waits = dependents(&source, &chain.loops[0].carried);
            let carries = |&id: &LoopId| source[loops[id].header].params.iter().any(|param| chain.waits[param.index()]);
            match loops.children(Some(headed(&loops, around.header))).filter(carries).collect::<Vec<_>>()[..] {
                [] => return Some(chain),
                [id] => chain.add_loop(b, &loops, id)?,
                _ => return None,
            }
        }
    }

    fn add_loop(&mut self, b: &mut Builder, loops: &Loops, id: LoopId) -> Option<()> {
        loops.carries(id).then_some(())?;
        let mut own = number_loop(b, &mut self.draft, loops, id, &mut self.ends)?;
        if let Some(around) = self.loops.last() {
            let place = |state| own.initial.iter().position(|initial| initial == state);
            let order: Vec<_> = around.carried.iter().map(place).collect::<Option<_>>()?;
            let is_passed_on = order.len() == own.carried.len();
            [own.carried, own.next] = [&own.carried, &own.next].map(|list| order.iter().map(|&at| list[at]).collect());
            (is_passed_on && around.next == own.carried).then_some(())?;
        } else {
            own.initial.iter().all(|&value| self.draft.is_uniform(value)).then_some(())?;
        }
        self.loops.push(own);
        Some(())
    }

    fn innermost(&self) -> &Numbered {
        self.loops.last().expect("a chain has a loop")
    }

    fn find_terms(&mut self) -> Option<()> {
        let source = self.draft.body.clone();
        let (loops, waits) = (Loops::new(&source), self.waits.clone());
        let [outermost, innermost] = [&self.loops[0], self.innermost()].map(|each| headed(&loops, each.header));
        let is_fine = |&inst: &Value| !waits[inst.index()] || is_harmless(&source, inst);
        let decides = |&block: &Block| source[block].exit.value.is_some_and(|test| waits[test.index()]);
        if !loops.insts(outermost).iter().all(is_fine) || loops[outermost].blocks.iter().any(decides) {
            return None;
        }
        let (mut work, mut seen) =
            (self.innermost().next.clone(), IndexSet::<_>::from_iter(self.innermost().carried.clone()));
        while let Some(value) = work.pop() {
            match () {
                () if !seen.insert(value) || self.draft.is_uniform(value) => {}
                () if !waits[value.index()] => _ = self.terms.insert(value),
                () if !loops.is_inside(value, innermost) || loops.headed_by(value).is_some() => return None,
                () if source[value].op == Op::Param => work.extend(self.add_join(&loops, value)),
                () => work.extend(&source[value].args),
            }
        }
        let are_numbers = self.terms.iter().all(|&term| self.draft.body[term].ty.primitive().is_some());
        // Each strip gets new locals.
        let clears: Vec<_> = loops.insts(outermost).into_iter().filter(|&inst| source[inst].op == Op::Clear).collect();
        let is_fresh = |slot: Value| clears.iter().any(|&clear| source[clear].args[0] == slot);
        let are_fresh = source.operands().filter(|&value| matches!(source[value].op, Op::Slot(_))).all(is_fresh);
        (!self.terms.is_empty() && are_numbers && are_fresh).then_some(())
    }

    /// Gives what a parameter is passed.
    fn add_join(&mut self, loops: &Loops, param: Value) -> Vec<Value> {
        let (func, block) = (&mut self.draft.body, loops.block_of(param).expect("a parameter is in a block"));
        let position = func[block].params.iter().position(|&other| other == param).expect("it is in its block");
        let (way, mut passed) = (func.add_param(block, Ty::U8, Some("way".into())), IndexSet::new());
        for from in IndexSet::<_>::from_iter(loops.graph.preds(block).iter().copied()) {
            for at in (0..func[from].exit.edges.len()).filter(|&at| loops.func[from].exit.edges[at].to == block) {
                let (number, _) = passed.insert_full(func[from].exit.edges[at].args[position]);
                let number = func.constant(Op::Const(number as u64), Ty::U8);
                func[from].exit.edges[at].args.push(number);
            }
        }
        self.terms.insert(way);
        self.joins.insert(param, (way, Vec::from_iter(passed.clone())));
        Vec::from_iter(passed)
    }

    /// The nest of one point that runs a strip of the outer iterations, and stores their terms.
    fn storing_terms(&self, parent: &mut Builder, strip: [Value; 2], buffers: &[Value]) -> Draft {
        let (mut draft, outer, inner) = (self.draft.clone(), &self.loops[0], self.innermost());
        let turn = limit_to_strip(parent, &mut draft, outer, strip);
        let buffers: Vec<_> = buffers.iter().map(|&buffer| draft.capture(parent, buffer)).collect();
        let (module, loc, func) = (parent.module, parent.loc, &mut draft.body);
        let terms: Vec<_> = self.terms.iter().map(|&term| at_end_of_iteration(module, func, inner, term)).collect();
        let b = &mut Builder::new(module, func, inner.latch, loc);
        let position = self.loops[1..].iter().fold(turn, |position, each| {
            let start = b.binary(Binary::Mul, position, each.trips);
            b.binary(Binary::Add, start, each.number)
        });
        for (buffer, term) in buffers.into_iter().zip(terms) {
            let place = element(b, buffer, position);
            b.store(place, term);
        }
        opt::clean_up(module, func);
        nest::normalize(parent, &mut draft);
        draft
    }

    /// Gives the state after these terms.
    fn emit_reduction(
        &self,
        parent: &mut Builder,
        count: Value,
        buffers: &[Value],
        state: &[Value],
    ) -> Option<Vec<Value>> {
        let (mut draft, count) = (one_point(parent), parent.convert(count, Ty::I32));
        let slots: Vec<_> = state.iter().map(|&value| parent.slot(parent.ty(value))).collect();
        let mut capture =
            |values: &[Value]| values.iter().map(|&value| draft.capture(parent, value)).collect::<Vec<_>>();
        let [count, buffers, initial, results, captured] =
            [&[count], buffers, state, &slots, &self.draft.captures].map(&mut capture);
        let b = &mut Builder::new(parent.module, &mut draft.body, Block::ENTRY, parent.loc);
        let range = [count[0], b.int(1)];
        let last = carry_through(b, range, &initial, |b, position, state| {
            let mut known: IndexMap<_, _> = self.draft.captured().iter().copied().zip(captured).collect();
            known.extend(self.innermost().carried.iter().copied().zip(state.iter().copied()));
            for (&term, buffer) in self.terms.iter().zip(buffers) {
                let place = element(b, buffer, position);
                known.insert(term, b.load(place));
            }
            Some(self.innermost().next.iter().map(|&next| self.in_step(b, &mut known, next)).collect())
        })?;
        results.into_iter().zip(last).for_each(|(result, value)| _ = b.store(result, value));
        b.exit(ExitKind::Return, None, &[]);
        draft.drop_unused_captures(parent.module);
        trial::gains_from_schedules(parent.module, &draft).then(|| draft.finish(parent))?;
        Some(slots.into_iter().map(|slot| parent.load(slot)).collect())
    }

    /// Computes a value again from the terms and the state, with no branch.
    fn in_step(&self, b: &mut Builder, known: &mut IndexMap<Value, Value>, value: Value) -> Value {
        if let Some(&copy) = known.get(&value) {
            return copy;
        }
        let (data, join) = (&self.draft.body[value], self.joins.get(&value));
        let operands = join.map_or(&data.args[..], |(_, passed)| passed);
        let args: Vec<_> = operands.iter().map(|&operand| self.in_step(b, known, operand)).collect();
        let copy = match join {
            Some((way, _)) => args.iter().zip(0..).skip(1).fold(args[0], |otherwise, (&passed, number)| {
                let is_taken = b.compare_with(Compare::Eq, known[way], number);
                b.select(is_taken, passed, otherwise)
            }),
            None => b.ins(data.op.clone(), &args, data.ty),
        };
        *known.entry(value).or_insert(copy)
    }
}

/// A value as the loop's latch has it: zero if this iteration did not come to it.
fn at_end_of_iteration(module: &Module, func: &mut Function, inner: &Numbered, value: Value) -> Value {
    let (home, loc) = (func.defining_blocks()[value.index()].expect("a term is in a block"), func[value].loc);
    if crate::ir::Graph::new(func).dominates(home, inner.latch) {
        return value;
    }
    let slot = Builder::insert(module, func, inner.body, 0, loc, |b| {
        let zero = b.zero(b.ty(value));
        b.spill(zero)
    });
    Builder::new(module, func, home, loc).store(slot, value);
    Builder::new(module, func, inner.latch, loc).load(slot)
}
