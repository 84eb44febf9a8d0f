//! Takes the checks out of innermost loops. An exit in a loop stops nvcc from unrolling it, at a cost of up to 5 times.
//! So does a counter that may wrap, which the same guard rules out.
//!
//! A copy of the loop without checks runs first, if a guard shows that none can fail, and hands its final state to the
//! original, which then ends at once. Otherwise the original does the work, and faults where .NET would.
//!
//! Legality: the loop counts to a fixed bound, leaves only by that test, and waits for no other thread. A check goes if
//! it is the same in every iteration, or if it compares affine values and passes at both ends. In a loop that only reads,
//! and in which no value can make anything hang or trap, any other index is clamped and noted, and the original runs
//! from the start if one was out of range.

use super::counters::{can_be_exact, make_exact};
use super::invariant_loads::hoist_invariant_loads;
use super::{Copier, Recomputer, add_preheaders, clean_up, hoist_from_headers};
use crate::analysis::{Affine, Counter, LoopId, Loops, Poly};
use crate::ir::{
    Binary, Block, Builder, Compare, Effects, Exit, ExitKind, Function, Loc, LoopKind, Module, Op, Target, Value, eval,
};
use crate::types::Ty;
use rustc_hash::FxHashMap;

const MAX_LOOP_SIZE: usize = 300;
const MAX_LOOPS: usize = 64;

type Outcome = Result<(), &'static str>;

/// Gives each loop that had checks, and what came of it.
pub fn version_loops(module: &Module, func: &mut Function) -> Vec<(Loc, Outcome)> {
    let loops = Loops::new(func);
    let headers: Vec<_> = loops
        .ids()
        .filter(|&id| {
            !matches!(loops.kind(id), crate::ir::LoopKind::Unrolled | crate::ir::LoopKind::Rolled)
                && would_gain(module, &loops, id)
        })
        .take(MAX_LOOPS)
        .map(|id| loops[id].header)
        .collect();
    if headers.is_empty() {
        return Vec::new();
    }
    add_preheaders(func);
    hoist_from_headers(func, |loops, id| headers.contains(&loops[id].header).then(|| only_reads(module, loops, id)));
    let source = func.clone();
    let loops = Loops::new(&source);
    let is_stuck = |&id: &LoopId| headers.contains(&loops[id].header) && Version::new(module, &loops, id).is_err();
    loops.ids().filter(is_stuck).for_each(|id| hoist_invariant_loads(module, func, &loops, id));
    func.apply_replacements();

    let (source, mut outcomes) = (func.clone(), Vec::new());
    let loops = Loops::new(&source);
    for id in loops.ids().filter(|&id| headers.contains(&loops[id].header)) {
        let outcome = Version::new(module, &loops, id).map(|version| version.add_to(func));
        outcomes.extend(has(&loops, id, is_check).then_some((loops.loc(id), outcome)));
    }
    clean_up(module, func);
    outcomes
}

fn has(loops: &Loops, id: LoopId, wanted: impl Fn(&Op) -> bool) -> bool {
    loops[id].blocks.iter().flat_map(|&block| &loops.func[block].insts).any(|&inst| wanted(&loops.func[inst].op))
}

fn is_check(op: &Op) -> bool {
    matches!(op, Op::Fault(_))
}

fn only_reads(module: &Module, loops: &Loops, id: LoopId) -> bool {
    !has(loops, id, |op| !is_check(op) && module.effects(op).any(Effects::OBSERVABLE))
}

fn would_gain(module: &Module, loops: &Loops, id: LoopId) -> bool {
    // A thread's share of a parallel loop is an iteration or two, and not the author's to improve.
    if !loops.is_innermost(id) || loops.kind(id) == LoopKind::Share {
        return false;
    }
    let (func, counter) = (loops.func, loops.tested_counter(id));
    if loops.kind(id) == LoopKind::Generated && counter.as_ref().is_none_or(|counter| func[counter.bound].ty != Ty::I32)
    {
        return false;
    }
    let may_wrap = counter.is_some_and(|counter| {
        can_be_exact(loops, id, &counter) && func[counter.induction.next].op != Op::Binary(Binary::AddExact)
    });
    // Unrolling pays where it lets loads overlap.
    let only_loads = || has(loops, id, |op| matches!(op, Op::Load(_))) && only_reads(module, loops, id);
    has(loops, id, is_check) || may_wrap && module.options.target == Target::Gpu && only_loads()
}

enum Check {
    Invariant,
    Affine {
        start: Poly,
        slope: Poly,
        length: Value,
    },
    Clamped {
        index: Value,
        length: Value,
    },
    /// Any other comparison of lines, such as a span's slice makes.
    Lines(Vec<Line>),
}

/// A 32-bit value that is `start + slope * iteration`.
struct Line {
    value: Value,
    start: Poly,
    slope: Poly,
}

/// The lines in a condition that is false throughout a loop if it is at both ends, and none of them wraps.
fn lines_in(affine: &Affine, id: LoopId, value: Value) -> Option<Vec<Line>> {
    let (func, data) = (affine.loops.func, &affine.loops.func[value]);
    if affine.loops.is_invariant(value, id) {
        return Some(Vec::new());
    }
    if matches!(data.ty, Ty::I32 | Ty::U32) {
        return affine.line(value, id).map(|(start, slope)| vec![Line { value, start, slope }]);
    }
    let is_widened = |&arg: &Value| func[arg].op == Op::Convert && func[func[arg].args[0]].ty == Ty::U32;
    let is_small = |arg: &Value| is_widened(arg) || func.bits(*arg).is_some_and(|bits| bits <= u32::MAX.into());
    let keeps_order = match data.op {
        Op::Binary(Binary::Or) => data.ty == Ty::BOOL,
        Op::Compare(op) => !op.is_equality() && func[data.args[0]].ty.is_integer(),
        Op::Convert => is_widened(&value) && data.ty.is_integer() && data.ty.bits() == 64,
        Op::Binary(Binary::Add) => data.ty.is_integer() && data.ty.bits() == 64 && data.args.iter().all(is_small),
        _ => false,
    };
    let operands = data.args.iter().map(|&arg| lines_in(affine, id, arg));
    keeps_order.then(|| operands.collect::<Option<Vec<_>>>())?.map(|lines| lines.into_iter().flatten().collect())
}

struct Version<'a> {
    module: &'a Module<'a>,
    loops: &'a Loops<'a>,
    id: LoopId,
    counter: Counter,
    checks: indexmap::IndexMap<Value, Check>,
}

impl<'a> Version<'a> {
    fn new(module: &'a Module<'a>, loops: &'a Loops<'a>, id: LoopId) -> Result<Version<'a>, &'static str> {
        let (source, insts) = (loops.func, loops.insts(id));
        let waits_or_allocates =
            |op: &Op| module.effects(op).any(Effects::SYNCS) || matches!(op, Op::AllocateShared(_));
        if !loops.has_one_exit(id) || insts.len() > MAX_LOOP_SIZE || has(loops, id, waits_or_allocates) {
            return Err("it has another way out, waits at a barrier, or is too large");
        }
        let is_invariant_check =
            |inst: Value| is_check(&source[inst].op) && loops.is_invariant(source[inst].args[0], id);
        let only_tests =
            |&inst: &Value| !module.effects(&source[inst].op).any(Effects::OBSERVABLE) || is_invariant_check(inst);
        let counter = loops.counter(id).filter(|_| source[loops[id].header].insts.iter().all(only_tests));
        let counter = counter.ok_or("it does not count to a fixed bound")?;
        if source[counter.bound].ty != Ty::I32 {
            return Err("its counter is not an int");
        }
        let affine = Affine::in_loop(loops, id);
        let clampable = clampable(module, &affine, id);
        let classify = |fault: Value| {
            let condition = &source[source[fault].args[0]];
            if is_invariant_check(fault) {
                return Some(Check::Invariant);
            }
            let (index, length) = match (&condition.op, &condition.args[..]) {
                (Op::Compare(Compare::Ge), &[index, length])
                    if source[index].ty == Ty::U32 && loops.is_invariant(length, id) =>
                {
                    (index, length)
                }
                _ => return lines_in(&affine, id, source[fault].args[0]).map(Check::Lines),
            };
            let clamped = (clampable.get(&without_sign_casts(source, index)) == Some(&true))
                .then_some(Check::Clamped { index, length });
            affine.line(index, id).map(|(start, slope)| Check::Affine { start, slope, length }).or(clamped)
        };
        let checks =
            insts.into_iter().filter(|&inst| is_check(&source[inst].op)).map(|inst| Some((inst, classify(inst)?)));
        let checks = checks
            .collect::<Option<_>>()
            .ok_or("an index is not linear in the counter, and the loop does more than read")?;
        Ok(Version { module, loops, id, counter, checks })
    }

    fn add_to(&self, func: &mut Function) {
        let (loops, id) = (self.loops, self.id);
        let preheader = loops.preheader(id).expect("preheaders were added");
        let (initial, general) = (func[preheader].exit.edges[0].args.clone(), func.add_block());
        func[general].exit = Exit::jump(loops[id].header, initial.clone(), loops.loc(id));
        let b = &mut Builder::new(self.module, func, preheader, loops.loc(id));
        for holds in self.conditions(b) {
            let next = b.func.add_block();
            b.exit(ExitKind::Branch, Some(holds), &[next, general]);
            b.block = next;
        }
        self.copy_loop(b, &initial, general);
    }

    /// What must hold for the counter not to wrap and for no check to fail.
    fn conditions(&self, b: &mut Builder) -> Vec<Value> {
        let (loops, source) = (self.loops, self.loops.func);
        let mut recomputer = Recomputer::in_place(source, |value| !loops.is_inside(value, self.id));
        let mut conditions = vec![recomputer.ends(b, &self.counter)];
        let trips = recomputer.trips(b, &self.counter);
        let trips = b.convert(trips, Ty::I64);
        let last = b.binary_with(Binary::Sub, trips, 1);
        b.named("last", last);
        for (&fault, check) in &self.checks {
            match check {
                Check::Invariant => {
                    let fails = recomputer.value(b, source[fault].args[0]);
                    conditions.push(b.not(fails));
                }
                Check::Clamped { length, .. } => {
                    let length = recomputer.value(b, *length);
                    conditions.push(b.is_set(length));
                }
                // If the line through the first index stays in range up to the last, wrapping never came into it.
                Check::Affine { start, slope, length } => {
                    let parts = [recomputer.poly(b, start), recomputer.poly(b, slope), recomputer.value(b, *length)];
                    let [start, slope, length] = parts.map(|value| b.convert(value, Ty::I64));
                    let rise = b.binary(Binary::Mul, slope, last);
                    for at in [start, b.binary(Binary::Add, start, rise)] {
                        let (at, length) = (b.convert(at, Ty::U64), b.convert(length, Ty::U64));
                        conditions.push(b.compare(Compare::Lt, at, length));
                    }
                }
                Check::Lines(lines) => conditions.extend(self.passes_at_ends(b, &mut recomputer, fault, lines, last)),
            }
        }
        conditions
    }

    fn passes_at_ends(
        &self,
        b: &mut Builder,
        outside: &mut Recomputer,
        fault: Value,
        lines: &[Line],
        last: Value,
    ) -> Vec<Value> {
        let (source, mut conditions) = (self.loops.func, Vec::new());
        let mut ends = [(); 2].map(|()| Recomputer::in_place(source, |value| !self.loops.is_inside(value, self.id)));
        for line in lines {
            let (ty, start, slope) =
                (source[line.value].ty, outside.poly(b, &line.start), outside.poly(b, &line.slope));
            let start = b.convert(start, ty);
            let [first, slope] = [start, slope].map(|value| b.convert(value, Ty::I64));
            let rise = b.binary(Binary::Mul, slope, last);
            let (end, (least, greatest)) = (b.binary(Binary::Add, first, rise), eval::range(ty));
            conditions.push(b.compare_with(Compare::Ge, end, least as u64));
            conditions.push(b.compare_with(Compare::Le, end, greatest as u64));
            ends[0].bind(line.value, start);
            ends[1].bind(line.value, b.convert(end, ty));
        }
        for mut end in ends {
            let fails = end.value(b, source[fault].args[0]);
            conditions.push(b.not(fails));
        }
        conditions
    }

    fn copy_loop(&self, b: &mut Builder, initial: &[Value], general: Block) {
        let (source, header, blocks) = (self.loops.func, self.loops[self.id].header, self.loops.blocks(self.id));
        let (strayed, no) = (b.slot(Ty::BOOL), b.bool(false));
        b.named("strayed", strayed);
        b.store(strayed, no);
        let mut copier = Copier::in_place(source);
        let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
        b.jump(copies[0], initial);
        let way_out =
            source[header].exit.edges.iter().find(|edge| edge.to != self.counter.body).expect("the loop ends");
        let (after, hand_over) = (b.func.add_block(), b.func.add_block());
        way_out.args.iter().for_each(|&arg| _ = b.func.add_param(after, source[arg].ty, None));
        copier.redirect(way_out.to, after);
        // The checked values, each with what stands for it as an index.
        let mut clamped = FxHashMap::default();
        for (&block, &copy) in blocks.iter().zip(&copies) {
            b.block = copy;
            for &inst in &source[block].insts {
                let data = &source[inst];
                match (self.checks.get(&inst), &data.op) {
                    (Some(&Check::Clamped { index, .. }), _) => {
                        let (fails, position, zero, before) =
                            (copier.value(b, data.args[0]), copier.value(b, index), b.zero(Ty::U32), b.load(strayed));
                        let either = b.binary(Binary::Or, before, fails);
                        b.store(strayed, either);
                        clamped.insert((without_sign_casts(source, index), block), b.select(fails, zero, position));
                    }
                    (Some(_), _) => {}
                    (_, Op::Index)
                        if let Some(&safe) = clamped.get(&(without_sign_casts(source, data.args[1]), block)) =>
                    {
                        let base = copier.value(b, data.args[0]);
                        copier.bind(inst, b.index(base, safe));
                    }
                    _ => _ = copier.inst(b, inst),
                }
            }
            copier.exit(b, block);
        }
        let [next, counter] =
            [self.counter.induction.next, self.counter.induction.param].map(|value| copier.value(b, value));
        if can_be_exact(self.loops, self.id, &self.counter) && b.func[next].args.contains(&counter) {
            make_exact(b.func, next, counter);
        }
        b.block = after;
        let has_strayed = b.load(strayed);
        b.exit(ExitKind::Branch, Some(has_strayed), &[general, hand_over]);
        b.block = hand_over;
        b.jump(header, &b.func[copies[0]].params.clone());
    }
}

/// For each index, whether it is only used on arrays of numbers, whose first element can stand in. Empty unless the loop
/// is harmless on any data, and each access that is not affine has exactly one check before it in its block.
fn clampable(module: &Module, affine: &Affine, id: LoopId) -> FxHashMap<Value, bool> {
    let (loops, source, types) = (affine.loops, affine.loops.func, module.types);
    let (mut checks, mut clampable) = (FxHashMap::<_, u32>::default(), FxHashMap::default());
    if !only_reads(module, loops, id) {
        return clampable;
    }
    for inst in loops.insts(id) {
        let (data, block) = (&source[inst], loops.block_of(inst));
        let is_harmless = match data.op {
            Op::Binary(Binary::Div | Binary::Rem) => data.ty.is_float(),
            Op::Call(_) | Op::Native(_) => {
                let may_hang = |&callee: &_| module.summary(callee).is_none_or(|summary| summary.loops);
                !module.effects(&data.op).any(Effects::READS | Effects::FOREIGN)
                    && !data.op.callees().iter().any(may_hang)
            }
            Op::Fault(_) if let Some(&tested) = source[data.args[0]].args.first() => {
                *checks.entry((without_sign_casts(source, tested), block)).or_default() += 1;
                true
            }
            Op::Index => {
                let index = without_sign_casts(source, data.args[1]);
                *clampable.entry(index).or_insert(true) &= loops.is_invariant(data.args[0], id)
                    && types.pointee(data.ty).is_some_and(|element| !types.holds_pointers(element));
                affine.line(data.args[1], id).is_some() || checks.get(&(index, block)) == Some(&1)
            }
            _ => true,
        };
        if !is_harmless {
            return FxHashMap::default();
        }
    }
    clampable
}

fn without_sign_casts(func: &Function, value: Value) -> Value {
    let data = &func[value];
    if data.op == Op::Convert && func[data.args[0]].ty.is_integer() && func[data.args[0]].ty.bits() == data.ty.bits() {
        without_sign_casts(func, data.args[0])
    } else {
        value
    }
}
