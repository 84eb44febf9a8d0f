//! A loop with no checks that stands for one or more members of a run.

use super::Planner;
use super::reductions::reducing_loop;
use crate::analysis::{Affine, LoopId, Loops, Memory, MemoryAccess, Mode, accesses, is_opaque, summarize};
use crate::ir::{Access, Block, Builder, Effects, ExitKind, Function, Loc, Module, Op, Value, eval, has_cycle};
use crate::nest::safety::take_checks;
use crate::nest::{Draft, interchange, share_inner_loops};
use crate::opt;
use crate::report::Report;
use crate::types::Ty;
use std::ops::Range;

/// A larger body would run short of registers, and lose its packs.
const MAX_SIZE: usize = 500;
const MAX_CAPTURES: usize = 32;
/// A longer loop over memory may get tiles or teams, which more code around it could cost it.
const MAX_TRIPS: i128 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Its points do little each.
    Map,
    /// It has one point, whose body is a loop that carries a result.
    Reduction,
}

#[derive(Clone)]
pub struct Unit {
    pub kind: Kind,
    pub draft: Draft,
    /// Positions in the run.
    pub members: Range<usize>,
    /// The `bool`s of the program on which it may run in their place.
    pub tests: Vec<Value>,
    /// What decides whether a later member reads only at points that an earlier one has.
    pub coverage: Vec<Value>,
    /// Whether the tests fail only for a fault, or for arrays that overlap.
    pub is_usual: bool,
    /// The temporaries that it does without, and whether it computes their elements more than once.
    pub left_out: Vec<(Value, bool)>,
}

impl Unit {
    /// `None` for a loop that is best left alone, or whose checks cannot be made first.
    pub fn new(planner: &mut Planner, position: usize) -> Option<Unit> {
        let (member, module) = (&planner.run[position], planner.b.module);
        let written = Draft::of(module, planner.b.func, member.nest);
        let unsuited = Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::PRINTS | Effects::FOREIGN;
        let is_suited = planner.run.len() > 1
            && written.body.unchecked_size() <= MAX_SIZE
            && written.reductions.is_empty()
            && !module.effects(&planner.b.func[member.nest].op).any(unsuited)
            && !is_opaque(module, &module.function(planner.b.func[member.nest].op.callees()[0]));
        is_suited.then_some(())?;
        planner.b.loc = planner.b.func[member.nest].loc;
        let mut draft = planner.in_sequence(&[&written]);
        let (b, mut tests) = (&mut planner.b, Vec::new());
        let safety = take_checks(b, &mut draft)?;
        tests.push(safety.holds);
        if let Some((test, wanted)) = member.choice.as_ref().map(|choice| choice.test) {
            tests.push(if wanted { test } else { b.not(test) });
        }
        let has_loops = has_cycle(&draft.body);
        let loops = Loops::new(&draft.body);
        let is_reduction = draft.has_one_point(b.func) && reducing_loop(module, &draft, &loops).is_some();
        let kind = if is_reduction { Kind::Reduction } else { Kind::Map };
        if has_loops && !is_reduction && share_inner_loops(b, &mut draft, None, &mut Report::default()) {
            tests.extend(draft.otherwise.take().map(|(holds, _)| holds));
        }
        (0..draft.dims.len()).try_for_each(|dim| count_in_ints(b, &mut draft, dim))?;
        draft.drop_unused_captures(module);
        interchange(module, &mut draft);
        let (members, is_usual) = (position..position + 1, safety.is_exact && !has_loops);
        let unit = Unit { kind, draft, members, tests, coverage: Vec::new(), is_usual, left_out: Vec::new() };
        has_only_short_loops(module, &unit.draft.body, kind).then_some(unit)
    }

    /// What a unit for these two starts from, once their bodies have become this one.
    pub fn merged(planner: &mut Planner, first: &Unit, second: &Unit, draft: Draft) -> Option<Unit> {
        let module = planner.b.module;
        let is_small = draft.body.size() <= MAX_SIZE && draft.captures.len() <= MAX_CAPTURES;
        // Such a load was moved on the strength of what its own loop leaves alone.
        let loads_early = draft.body.has(|op| *op == Op::Load(Access::Speculative));
        let keeps_fields = |unit: &Unit| {
            let writes_field = |access: &MemoryAccess| {
                access.mode != Mode::Read && !matches!(access.memory, Memory::Array(_) | Memory::Local(_))
            };
            summarize(module, &unit.draft.body).keeps_references()
                && with_accesses(module, &unit.draft.body, |_, all| !all.iter().any(writes_field))
        };
        (is_small && (!loads_early || keeps_fields(first) && keeps_fields(second))).then_some(())?;
        let (b, mut tests) = (&mut planner.b, [&first.tests[..], &second.tests].concat());
        for &inst in &planner.run[second.members.start].between {
            if matches!(b.func[inst].op, Op::Fault(_)) {
                tests.push(b.not(b.func[inst].args[0]));
            }
        }
        Some(Unit {
            kind: second.kind,
            draft,
            members: first.members.start..second.members.end,
            tests,
            coverage: [&first.coverage[..], &second.coverage].concat(),
            is_usual: first.is_usual && second.is_usual,
            left_out: [&first.left_out[..], &second.left_out].concat(),
        })
    }

    pub fn require_coverage(&mut self, planner: &Planner, holds: Value) {
        self.is_usual &= planner.b.func.bits(holds).is_some();
        self.tests.push(holds);
        self.coverage.push(holds);
    }
}

impl Planner<'_> {
    /// A loop with the ranges of the first, whose body runs that of each at the same point.
    pub(super) fn in_sequence(&self, parts: &[&Draft]) -> Draft {
        let mut draft = Draft::empty(parts[0].body.method);
        for (dim, &index) in parts[0].indices().iter().enumerate() {
            let own = draft.add_dim(&self.b, dim, parts[0].dims[dim], parts[0].ranges[dim]);
            draft.body[own].name = parts[0].body[index].name.clone();
        }
        let args_for = |part: &&Draft| [draft.indices().to_vec(), self.capture_all(&mut draft, part)].concat();
        let args: Vec<_> = parts.iter().map(args_for).collect();
        let b = &mut Builder::new(self.b.module, &mut draft.body, Block::ENTRY, self.b.loc);
        parts.iter().zip(args).for_each(|(part, args)| _ = opt::inline(b, &part.body, &args));
        b.exit(ExitKind::Return, None, &[]);
        opt::clean_up(self.b.module, &mut draft.body);
        draft
    }

    /// Gives what stands in a draft for the captures of another. Equal values share a parameter.
    pub(super) fn capture_all(&self, draft: &mut Draft, other: &Draft) -> Vec<Value> {
        let capture = |(&value, &param): (&Value, &Value)| {
            let known = draft.captures.iter().position(|&own| self.numbers.of(own) == self.numbers.of(value));
            let own = known.map(|at| draft.captured()[at]).unwrap_or_else(|| draft.capture(&self.b, value));
            draft.body.suggest_name(own, other.body[param].name.clone());
            own
        };
        other.captures.iter().zip(other.captured()).map(capture).collect()
    }
}

pub fn with_accesses<T>(module: &Module, body: &Function, query: impl FnOnce(&Affine, Vec<MemoryAccess>) -> T) -> T {
    let loops = Loops::new(body);
    let affine = Affine::in_function(&loops);
    query(&affine, accesses(module, &affine, body.insts()))
}

/// How often an instruction runs for each point at most, if the loops around it have constant lengths.
pub fn repeats(loops: &Loops, inst: Value) -> Option<i128> {
    loops.around(inst).try_fold(1i128, |product, id| Some(product.saturating_mul(trips(loops, id)?)))
}

fn trips(loops: &Loops, id: LoopId) -> Option<i128> {
    loops.counter(id)?.trips(loops.func)
}

/// Loops that only compute do not count, and neither does that of a reduction.
fn has_only_short_loops(module: &Module, body: &Function, kind: Kind) -> bool {
    let loops = Loops::new(body);
    let is_fine = |inst: Value| {
        let op = &body[inst].op;
        let calls_loop = op.callees().iter().any(|&id| module.summary(id).is_none_or(|summary| summary.loops));
        let is_short = |id| {
            kind == Kind::Reduction && loops.parent(id).is_none()
                || trips(&loops, id).is_some_and(|trips| trips <= MAX_TRIPS)
        };
        !module.effects(op).any(Effects::MEMORY) || !calls_loop && loops.around(inst).all(is_short)
    };
    let falls_back =
        body.has(|op| op.callees().iter().any(|&id| module.function(id).role == crate::ir::Role::Fallback));
    !loops.graph.is_irreducible() && !falls_back && body.insts().all(is_fine)
}

/// Gives a dimension an `int` index, so that any two can be compared. `None` if its range may not fit.
fn count_in_ints(parent: &mut Builder, draft: &mut Draft, dim: usize) -> Option<()> {
    let (old, (least, greatest)) = (draft.indices()[dim], eval::range(Ty::I32));
    if draft.body[old].ty == Ty::I32 {
        return Some(());
    }
    let fits = |&bound: &Value| least <= parent.func.range(bound).0 && parent.func.range(bound).1 <= greatest;
    draft.ranges[dim].iter().all(fits).then_some(())?;
    draft.ranges[dim] = draft.ranges[dim].map(|bound| parent.convert(bound, Ty::I32));
    let (index, ty) = (draft.body.add(Op::Param, &[], Ty::I32, Loc::NONE), draft.body[old].ty);
    draft.body[Block::ENTRY].params[dim] = index;
    let converted =
        Builder::insert(parent.module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| b.convert(index, ty));
    draft.body.replace(old, converted);
    draft.body.apply_replacements();
    Some(())
}
