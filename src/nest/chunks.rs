//! Undoes chunks and cache blocks that were cut by hand, so that the schedules can cut their own:
//!
//! ```text
//! for (t ...) for (...) for (i = t * size; i < Math.Min(t * size + size, n); i++)    becomes    for (i ...) for (...)
//! ```
//!
//! Legality: `t` serves only to bound the inner loop, and nothing else in the outer one has an effect. Either nothing
//! stands between the two, or the inner loop's iterations are independent of each other and of all that does. The guard
//! tests that the chunks follow each other without wrapping.

use super::conditions::{move_all_to_launch, require};
use super::legality::{Facts, Group};
use super::{Draft, Guard, Requirement, size_of};
use crate::analysis::{Affine, Atom, LoopId, Loops, Poly, dependents, is_known_at_launch};
use crate::ir::{Binary, Block, Builder, Compare, Effects, Exit, Function, LoopKind, Op, Value, has_cycle};
use crate::opt;
use crate::types::Ty;

const MAX_MERGES: usize = 6;

/// What counts the chunks.
#[derive(Clone, Copy)]
enum Outer {
    Dim(usize),
    Loop(LoopId),
}

/// The inner loop goes from `first + size * t` to below the next such value, and below any `limit`.
struct Chunks {
    outer: Outer,
    inner: LoopId,
    first: Poly,
    size: Poly,
    limit: Option<Value>,
}

pub fn merge_chunks(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let can_throw = draft.body.has(|op| b.module.effects(op).any(Effects::FAULTS));
    !can_throw
        && (0..MAX_MERGES).take_while(|_| has_cycle(&draft.body) && merge_one(b, draft, launch).is_some()).count() > 0
}

fn merge_one(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> Option<()> {
    let mut source = draft.clone();
    opt::add_preheaders(&mut source.body);
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let facts = Facts::before_loop(b.module, &source, &affine);
    *draft = loops.ids().find_map(|id| Chunks::of(&facts, id)?.merge(b, &facts, launch))?;
    Some(())
}

/// The counter of a loop that has nothing else to hand on.
fn only_counter(loops: &Loops, id: LoopId) -> Option<Value> {
    let (func, counter) = (loops.func, loops.counter(id)?);
    let is_plain = func[loops[id].header].params.len() == 1
        && loops.kind(id) != LoopKind::Share
        && loops.has_one_exit(id)
        && counter.always_ends(func)
        && func[counter.bound].ty == Ty::I32;
    is_plain.then_some(counter.induction.param)
}

impl Chunks {
    fn of(facts: &Facts, inner: LoopId) -> Option<Chunks> {
        let (loops, func, of) = (facts.loops, facts.loops.func, |value| facts.affine.of(value));
        let counter = only_counter(loops, inner).and_then(|_| loops.counter(inner))?;
        if counter.op != Compare::Lt || counter.step(func) != Some(1) || counter.offset.values().next().is_some() {
            return None;
        }
        let is_uniform = |atom| matches!(atom, Atom::Value(value) if facts.draft.is_uniform(value));
        let start = of(counter.induction.start?);
        let varying = start.atoms().find(|&atom| !is_uniform(atom))?;
        let (size, first) =
            start.split(varying).filter(|(size, first)| size.atoms().chain(first.atoms()).all(is_uniform))?;
        let outer = match varying {
            Atom::Value(index) => {
                Outer::Dim(facts.draft.indices().iter().position(|&own| own == index && func[own].ty == Ty::I32)?)
            }
            Atom::Iteration(id) => {
                let is_counted =
                    only_counter(loops, id).and(loops.counter(id))?.values().all(|value| facts.draft.is_uniform(value));
                (is_counted && loops[id].contains(loops[inner].header)).then_some(Outer::Loop(id))?
            }
        };
        let is_end = |value: Value| of(value) == start.plus(&size);
        let limit = match (&func[counter.bound].op, &func[counter.bound].args[..]) {
            _ if is_end(counter.bound) => None,
            (Op::Binary(Binary::Min), &[end, limit] | &[limit, end])
                if is_end(end) && facts.draft.is_uniform(limit) =>
            {
                Some(limit)
            }
            _ => return None,
        };
        Some(Chunks { outer, inner, first, size, limit })
    }

    fn merge(&self, b: &mut Builder, facts: &Facts, launch: &mut Guard) -> Option<Draft> {
        let (module, loops, source) = (b.module, facts.loops, facts.draft);
        let tests = self.reordering_tests(b, facts)?;
        let (range, fits) = self.whole_range(b, facts);
        let mut merged = source.clone();
        let old = self.rewrite(b, &mut merged, loops, range)?;
        if !is_known_at_launch(b.func, fits)
            || is_used(module, &merged.body, old)
            || !move_all_to_launch(b, source, tests, launch)
        {
            return None;
        }
        launch.require(module, Requirement::NoWrapping, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, fits)
        });
        merged.body[Block::ENTRY].params.retain(|&param| param != old);
        opt::simplify(module, &mut merged.body);
        Some(merged)
    }

    /// What allows the inner loop's iterations to move outwards.
    fn reordering_tests(&self, b: &Builder, facts: &Facts) -> Option<Guard> {
        let (loops, func, mut tests) = (facts.loops, facts.loops.func, Guard::new(facts.loops.func));
        let scope: Vec<_> = if let Outer::Loop(id) = self.outer { loops.insts(id) } else { func.insts().collect() };
        let header = loops[self.inner].header;
        let mut between = scope
            .into_iter()
            .filter(|&inst| !loops.is_inside(inst, self.inner) || loops.block_of(inst) == Some(header));
        let effects = between.by_ref().fold(Effects::NONE, |all, inst| all | facts.module.effects(&func[inst].op));
        let is_adjacent = matches!(self.outer, Outer::Loop(id) if loops.parent(self.inner) == Some(id));
        // What a chunk allocates would be allocated anew for each element.
        if effects.any(Effects::OBSERVABLE | Effects::ALLOCATES) {
            return None;
        } else if !is_adjacent || effects.any(Effects::READS) {
            facts.check_alone(self.inner).ok()?;
            let verdict = facts.check(&Group::new(loops, vec![self.inner])).ok()?;
            require(b, &mut tests, loops, func.params(), &verdict.independent, Requirement::Independent);
        }
        Some(tests)
    }

    /// In the parent: what all the chunks cover, and whether they do that without wrapping.
    fn whole_range(&self, b: &mut Builder, facts: &Facts) -> ([Value; 2], Value) {
        let mut to_parent = facts.draft.to_parent();
        let (from, count) = match self.outer {
            Outer::Dim(dim) => (facts.draft.ranges[dim][0], size_of(b, facts.draft.ranges[dim])),
            Outer::Loop(id) => (b.int(0), to_parent.trips(b, &facts.loops.counter(id).expect("the loop is counted"))),
        };
        let (first, size) = (to_parent.poly(b, &self.first), to_parent.poly(b, &self.size));
        let skipped = b.binary(Binary::Mul, from, size);
        let start = b.binary(Binary::Add, first, skipped);
        let [wide_start, count, size] = [start, count, size].map(|value| b.convert(value, Ty::I64));
        let length = b.binary(Binary::Mul, count, size);
        let end = b.binary(Binary::Add, wide_start, length);
        let (advances, has_room) =
            (b.compare_with(Compare::Ge, size, 0), b.compare_with(Compare::Le, end, i32::MAX as u64));
        let (end, limit) = (b.convert(end, Ty::I32), self.limit.map(|limit| to_parent.value(b, limit)));
        (
            [start, limit.map_or(end, |limit| b.binary(Binary::Min, end, limit))],
            b.binary(Binary::And, advances, has_room),
        )
    }

    /// Makes the outer loop count the whole range, and the inner one run once. Gives the old outer index.
    fn rewrite(&self, parent: &Builder, draft: &mut Draft, loops: &Loops, range: [Value; 2]) -> Option<Value> {
        let (header, counter) = (loops[self.inner].header, loops.counter(self.inner)?);
        let (old, index) = match self.outer {
            Outer::Dim(dim) => {
                let (old, kind) = (draft.body[Block::ENTRY].params.remove(dim), draft.dims.remove(dim));
                draft.ranges.remove(dim);
                (old, draft.add_dim(parent, dim, kind, range))
            }
            Outer::Loop(id) => {
                let [start, end] = range.map(|bound| draft.capture(parent, bound));
                let b = &mut Builder::new(parent.module, &mut draft.body, loops.preheader(id)?, loops.loc(id));
                let index = opt::add_counter(b, loops, id, start, None);
                opt::set_loop_test(b, loops, id, (index, Compare::Lt, end));
                (only_counter(loops, id)?, index)
            }
        };
        let (body, exit) = (&mut draft.body, &loops.func[header].exit);
        let (into_body, way_out) = exit.edges.iter().partition::<Vec<_>, _>(|edge| edge.to == counter.body);
        // The counter's last value is gone.
        let is_inside = |value: Value| loops.is_inside(value, self.inner);
        let outside: Vec<_> = loops.func.block_ids().filter(|&block| !loops[self.inner].contains(block)).collect();
        if opt::outline::operands_in(loops.func, &outside).chain(way_out[0].args.clone()).any(is_inside) {
            return None;
        }
        body[index].name = loops.func[counter.induction.param].name.clone();
        body[loops.preheader(self.inner)?].exit.edges[0].args = vec![index];
        body[header].loop_kind = LoopKind::Written;
        body[header].exit = Exit::jump(counter.body, into_body[0].args.clone(), exit.loc);
        for &latch in &loops[self.inner].latches {
            body[latch]
                .exit
                .edges
                .iter_mut()
                .filter(|edge| edge.to == header)
                .for_each(|edge| *edge = way_out[0].clone());
        }
        Some(old)
    }
}

/// Whether anything that shows depends on a value.
fn is_used(module: &crate::ir::Module, func: &Function, value: Value) -> bool {
    let varies = dependents(func, &[value]);
    let effects = func.insts().filter(|&inst| module.effects(&func[inst].op).any(Effects::OBSERVABLE));
    effects.chain(func.blocks.iter().filter_map(|block| block.exit.value)).any(|value| varies[value.index()])
}
