//! Takes the checks out of innermost loops. An exit in a loop stops nvcc from unrolling it, at a cost of up to 5 times.
//! So does a counter that may wrap, which the same guard rules out.
//!
//! A copy of the loop without checks runs first, if a guard shows that none can fail, and hands its final state to the
//! original, which then ends at once. Otherwise the original does the work, and faults where .NET would.
//!
//! Legality: the loop counts upwards to a fixed bound, leaves only by that test, and waits for no other thread. A check
//! goes if it is the same in every turn, or if its index is linear in the counter and in range at both ends. In a loop
//! that only reads, any other index is clamped and noted, and the original runs from the start if one was out of range.

use super::clean_up;
use super::copy::Copier;
use super::counters::{Test, find_test};
use crate::ir::{
    Access, Binary, Block, Builder, Compare, Effects, Exit, ExitKind, Function, Graph, Loc, Loop, Module, Op, Value,
};
use crate::types::{Flavor, Ty};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_LOOP_SIZE: usize = 300;
const MAX_LOOPS: usize = 64;

type Outcome = Result<(), &'static str>;

/// Gives each loop that had checks, and what came of it.
pub fn version_loops(module: &Module, func: &mut Function) -> Vec<(Loc, Outcome)> {
    let graph = Graph::new(func);
    let mut loops = graph.loops();
    let has = |found: &Loop, func: &Function, wanted: &dyn Fn(&Op) -> bool| {
        found.blocks.iter().flat_map(|&block| &func[block].insts).any(|&inst| wanted(&func[inst].op))
    };
    let is_checked = |found: &Loop, func: &Function| has(found, func, &|op| matches!(op, Op::Fault(_)));
    loops.retain(|found| {
        let test = find_test(func, &graph, found);
        // A thread's share of a parallel loop is a turn or two, and not the author's to improve.
        let is_ours =
            func[found.header].heads_our_loop && test.as_ref().is_none_or(|test| func[test.counter].ty != Ty::I32);
        // Unrolling pays where it lets loads overlap.
        let only_loads = has(found, func, &|op| matches!(op, Op::Load(_)))
            && !has(found, func, &|op| module.effects(op).any(Effects::OBSERVABLE));
        let may_wrap = test
            .and_then(|test| next_counter(func, found, &test))
            .is_some_and(|next| func[next].op == Op::Binary(Binary::Add));
        let is_innermost = found.blocks.iter().all(|&block| block == found.header || !graph.is_returned_to(block));
        is_innermost
            && !is_ours
            && (is_checked(found, func) || only_loads && may_wrap && module.types.flavor == Flavor::Cuda)
    });
    if loops.is_empty() {
        return Vec::new();
    }
    let (source, homes, mut outcomes) = (func.clone(), func.homes(), Vec::new());
    for found in loops.iter().take(MAX_LOOPS) {
        let outcome = Plan::new(module, &source, &graph, &homes, found).map(|plan| plan.apply(func, &graph));
        outcomes.extend(is_checked(found, &source).then_some((source[found.header].exit.loc, outcome)));
    }
    clean_up(module, func);
    outcomes
}

/// A loop's blocks and instructions, each after those that dominate it.
fn contents(func: &Function, graph: &Graph, found: &Loop) -> (Vec<Block>, Vec<Value>) {
    let blocks: Vec<_> = graph.order.iter().copied().filter(|&block| found.contains(block)).collect();
    let insts = blocks.iter().flat_map(|&block| &func[block].insts).copied().collect();
    (blocks, insts)
}

/// The one value that all the loop's back edges give its counter.
fn next_counter(func: &Function, found: &Loop, test: &Test) -> Option<Value> {
    let position = func[found.header].params.iter().position(|&param| param == test.counter)?;
    let edges = found.latches.iter().flat_map(|&latch| &func[latch].exit.edges).filter(|edge| edge.to == found.header);
    let mut nexts = edges.map(|edge| edge.args[position]);
    nexts.next().filter(|&next| nexts.all(|other| other == next))
}

#[derive(Clone, Copy, PartialEq)]
enum Check {
    Invariant,
    Linear { index: Value, length: Value },
    Clamped { index: Value, length: Value },
}

struct Plan<'a> {
    module: &'a Module<'a>,
    source: &'a Function,
    found: &'a Loop,
    homes: &'a [Option<Block>],
    /// The values in the loop that are the same in every turn, and can be computed before it.
    invariants: FxHashSet<Value>,
    test: Test,
    step: Value,
    next: Value,
    checks: FxHashMap<Value, Check>,
}

impl<'a> Plan<'a> {
    fn new(
        module: &'a Module<'a>,
        source: &'a Function,
        graph: &Graph,
        homes: &'a [Option<Block>],
        found: &'a Loop,
    ) -> Result<Plan<'a>, &'static str> {
        let (_, insts) = contents(source, graph, found);
        let effects = insts
            .iter()
            .filter(|&&inst| !matches!(source[inst].op, Op::Fault(_)))
            .fold(Effects::NONE, |all, &inst| all | module.effects(&source[inst].op));
        let leaves = |&block: &Block| {
            block != found.header && source[block].exit.edges.iter().any(|edge| !found.contains(edge.to))
        };
        if found.blocks.iter().any(leaves) || insts.len() > MAX_LOOP_SIZE || effects.any(Effects::SYNCS) {
            return Err("it has another way out, waits at a barrier, or is too large");
        }
        const UNCOUNTED: &str = "it does not count upwards to a fixed bound";
        let test = find_test(source, graph, found)
            .filter(|test| matches!(test.op, Compare::Lt | Compare::Le))
            .ok_or(UNCOUNTED)?;
        if source[test.counter].ty != Ty::I32 {
            return Err("its counter is not an int");
        }
        let next = next_counter(source, found, &test).ok_or(UNCOUNTED)?;
        let (Op::Binary(Binary::Add | Binary::AddExact), &[counter, step]) = (&source[next].op, &source[next].args[..])
        else {
            return Err(UNCOUNTED);
        };
        let mut plan = Plan {
            module,
            source,
            found,
            homes,
            invariants: FxHashSet::default(),
            test,
            step,
            next,
            checks: FxHashMap::default(),
        };

        let only_reads = !effects.any(Effects::OBSERVABLE);
        let mut header_is_hoisted = true;
        for &inst in &insts {
            let (data, in_header) = (&source[inst], homes[inst.index()] == Some(found.header));
            let can_move = match data.op {
                Op::Binary(Binary::Div | Binary::Rem) => false,
                // The header always runs, so its loads are safe once the checks before them have been made.
                Op::Load(Access::Plain) => in_header && only_reads && header_is_hoisted,
                Op::Fault(_) => {
                    header_is_hoisted &= plan.is_invariant(data.args[0]);
                    false
                }
                Op::Register(..) => true,
                ref op => op.own_effects() == Effects::NONE && op.callees().is_empty() && !matches!(op, Op::Native(_)),
            };
            if can_move && data.args.iter().all(|&arg| plan.is_invariant(arg)) {
                plan.invariants.insert(inst);
            }
        }
        let header_only_tests = source[found.header]
            .insts
            .iter()
            .all(|&inst| !module.effects(&source[inst].op).any(Effects::OBSERVABLE) || plan.is_invariant_check(inst));
        if counter != plan.test.counter
            || !plan.is_invariant(step)
            || !plan.is_invariant(plan.test.bound)
            || !header_only_tests
        {
            return Err(UNCOUNTED);
        }
        let can_clamp = only_reads
            && !insts.iter().any(|&inst| match source[inst].op {
                Op::Binary(Binary::Div | Binary::Rem) => !source[inst].ty.is_float(),
                Op::Call(_) => module.effects(&source[inst].op).any(Effects::READS),
                _ => false,
            });
        let clampable = if can_clamp { plan.clampable(&insts) } else { FxHashMap::default() };
        for &inst in insts.iter().filter(|&&inst| matches!(source[inst].op, Op::Fault(_))) {
            let check = plan.classify(inst, &clampable);
            plan.checks
                .insert(inst, check.ok_or("an index is not linear in the counter, and the loop does more than read")?);
        }
        Ok(plan)
    }

    fn is_invariant(&self, value: Value) -> bool {
        self.invariants.contains(&value) || self.homes[value.index()].is_none_or(|home| !self.found.contains(home))
    }

    fn is_invariant_check(&self, inst: Value) -> bool {
        matches!(self.source[inst].op, Op::Fault(_)) && self.is_invariant(self.source[inst].args[0])
    }

    /// In arithmetic that wraps at 32 bits. The degree is at most one.
    fn is_linear(&self, value: Value, depth: u32) -> bool {
        let data = &self.source[value];
        let is_linear = |&arg: &Value| self.is_linear(arg, depth + 1);
        self.is_invariant(value)
            || value == self.test.counter
            || depth < 8
                && data.ty.bits() == 32
                && data.ty.is_integer()
                && match data.op {
                    Op::Binary(Binary::Add | Binary::Sub | Binary::AddExact) => data.args.iter().all(is_linear),
                    Op::Binary(Binary::Mul) => {
                        data.args.iter().any(|&arg| self.is_invariant(arg)) && data.args.iter().all(is_linear)
                    }
                    Op::Convert => {
                        self.source[data.args[0]].ty.is_integer()
                            && self.source[data.args[0]].ty.bits() == 32
                            && is_linear(&data.args[0])
                    }
                    _ => false,
                }
    }

    fn classify(&self, fault: Value, clampable: &FxHashMap<Value, bool>) -> Option<Check> {
        let (source, condition) = (self.source, &self.source[self.source[fault].args[0]]);
        if self.is_invariant_check(fault) {
            return Some(Check::Invariant);
        }
        let (Op::Compare(Compare::Ge), &[index, length]) = (&condition.op, &condition.args[..]) else { return None };
        if source[index].ty != Ty::U32 || !self.is_invariant(length) {
            return None;
        }
        match self.is_linear(index, 0) {
            true => Some(Check::Linear { index, length }),
            false => {
                (clampable.get(&unsigned(source, index)) == Some(&true)).then_some(Check::Clamped { index, length })
            }
        }
    }

    /// For each index, whether it is only used on arrays of numbers, whose first element can stand in. Empty unless
    /// each access that is not linear has exactly one check before it in its block.
    fn clampable(&self, insts: &[Value]) -> FxHashMap<Value, bool> {
        let (source, types) = (self.source, self.module.types);
        let (mut checks, mut clampable) = (FxHashMap::<_, u32>::default(), FxHashMap::default());
        for &inst in insts {
            let (data, block) = (&source[inst], self.homes[inst.index()]);
            match data.op {
                Op::Fault(_) if let Some(&tested) = source[data.args[0]].args.first() => {
                    *checks.entry((unsigned(source, tested), block)).or_default() += 1
                }
                Op::Index => {
                    let index = unsigned(source, data.args[1]);
                    if !self.is_linear(data.args[1], 0) && checks.get(&(index, block)) != Some(&1) {
                        return FxHashMap::default();
                    }
                    *clampable.entry(index).or_insert(true) &= self.is_invariant(data.args[0])
                        && types.pointee(data.ty).is_some_and(|element| !types.holds_pointers(element));
                }
                _ => {}
            }
        }
        clampable
    }

    fn apply(&self, func: &mut Function, graph: &Graph) {
        let (source, header) = (self.source, self.found.header);
        let (start, general) = (func.add_block(), func.add_block());
        for &pred in graph.preds(header).iter().filter(|&&pred| !self.found.contains(pred)) {
            func[pred].exit.edges.iter_mut().filter(|edge| edge.to == header).for_each(|edge| edge.to = start);
        }
        let initial: Vec<_> =
            source[header].params.iter().map(|&param| func.add_param(start, source[param].ty, None)).collect();
        func[general].exit = Exit::jump(header, initial.clone(), source[header].exit.loc);
        let b = &mut Builder::new(self.module, func, start, source[header].exit.loc);
        let require = |b: &mut Builder, holds: Value| {
            let next = b.func.add_block();
            b.exit(ExitKind::Branch, Some(holds), &[next, general]);
            b.block = next;
        };

        let (blocks, insts) = contents(source, graph, self.found);
        let mut copier = Copier::in_place(source);
        for &inst in &insts {
            if self.invariants.contains(&inst) {
                copier.inst(b, inst);
            } else if self.checks.get(&inst) == Some(&Check::Invariant) {
                let fails = copier.value(b, source[inst].args[0]);
                let passes = b.not(fails);
                require(b, passes);
            }
        }
        let first = initial[source[header].params.iter().position(|&param| param == self.test.counter).unwrap_or(0)];
        for condition in self.conditions(b, &mut copier, &insts, first) {
            require(b, condition);
        }
        self.copy_loop(b, copier, &blocks, &initial, general);
    }

    /// What must hold for the counter not to wrap and for no index to be out of range.
    fn conditions(&self, b: &mut Builder, copier: &mut Copier, insts: &[Value], first: Value) -> Vec<Value> {
        let (bound, step) = (copier.value(b, self.test.bound), copier.value(b, self.step));
        let [wide_first, wide_bound, wide_step] = [first, bound, step].map(|value| b.convert(value, Ty::I64));
        let wide_bound = b.binary_with(Binary::Add, wide_bound, (self.test.op == Compare::Le).into());
        let (reach, last) = (b.binary(Binary::Add, wide_bound, wide_step), b.binary_with(Binary::Sub, wide_bound, 1));
        let span = b.binary(Binary::Sub, last, wide_first);
        let mut conditions = vec![
            b.compare(self.test.op, first, bound),
            b.compare_with(Compare::Gt, step, 0),
            b.compare_with(Compare::Le, reach, 1 << 31),
        ];
        for check in insts.iter().filter_map(|inst| self.checks.get(inst)) {
            let (Check::Linear { index, length } | Check::Clamped { index, length }) = *check else { continue };
            let length = copier.value(b, length);
            if matches!(check, Check::Clamped { .. }) {
                conditions.push(b.is_set(length));
                continue;
            }
            // If the line through the first index stays in range up to the bound, wrapping never came into it.
            let (start, slope) = self.line(b, copier, index, first);
            let [start, slope, length] = [start, slope, length].map(|value| b.convert(value, Ty::I64));
            let rise = b.binary(Binary::Mul, slope, span);
            let end = b.binary(Binary::Add, start, rise);
            for at in [start, end] {
                let (at, length) = (b.convert(at, Ty::U64), b.convert(length, Ty::U64));
                conditions.push(b.compare(Compare::Lt, at, length));
            }
        }
        conditions
    }

    /// A linear value when the counter is `at`, and its slope, both as `int`.
    fn line(&self, b: &mut Builder, copier: &mut Copier, value: Value, at: Value) -> (Value, Value) {
        let data = &self.source[value];
        if self.is_invariant(value) {
            let copy = copier.value(b, value);
            return (b.convert(copy, Ty::I32), b.int(0));
        }
        if value == self.test.counter {
            return (at, b.int(1));
        }
        let parts: Vec<_> = data.args.iter().map(|&arg| self.line(b, copier, arg, at)).collect();
        match (&data.op, &parts[..]) {
            (Op::Binary(Binary::Mul), &[(x, dx), (y, dy)]) => {
                let (left, right) = (b.binary(Binary::Mul, dx, y), b.binary(Binary::Mul, x, dy));
                (b.binary(Binary::Mul, x, y), b.binary(Binary::Add, left, right))
            }
            (Op::Binary(op), &[(x, dx), (y, dy)]) => {
                let op = if *op == Binary::Sub { Binary::Sub } else { Binary::Add };
                (b.binary(op, x, y), b.binary(op, dx, dy))
            }
            _ => parts[0],
        }
    }

    fn copy_loop(&self, b: &mut Builder, mut copier: Copier, blocks: &[Block], initial: &[Value], general: Block) {
        let (source, header) = (self.source, self.found.header);
        let clamps = self.checks.values().any(|check| matches!(check, Check::Clamped { .. }));
        let (strayed, no) = (b.slot(Ty::BOOL), b.bool(false));
        b.func[strayed].name = Some("strayed".into());
        b.store(strayed, no);
        let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
        b.jump(copies[0], initial);
        let (after, hand_over) = (b.func.add_block(), b.func.add_block());
        // The checked values, each with what stands for it as an index.
        let mut clamped = FxHashMap::default();
        for (&block, &copy) in blocks.iter().zip(&copies) {
            b.block = copy;
            for &inst in source[block].insts.iter().filter(|inst| !self.invariants.contains(inst)) {
                let data = &source[inst];
                match (self.checks.get(&inst), &data.op) {
                    (Some(&Check::Clamped { index, .. }), _) => {
                        let (fails, position, zero, before) =
                            (copier.value(b, data.args[0]), copier.value(b, index), b.zero(Ty::U32), b.load(strayed));
                        let either = b.binary(Binary::Or, before, fails);
                        b.store(strayed, either);
                        clamped.insert((unsigned(source, index), block), b.select(fails, zero, position));
                    }
                    (Some(_), _) => {}
                    (_, Op::Index) if let Some(&safe) = clamped.get(&(unsigned(source, data.args[1]), block)) => {
                        let base = copier.value(b, data.args[0]);
                        copier.bind(inst, b.index(base, safe));
                    }
                    // A step in the header (`while (i++ < n)`) also runs after the last turn, where it may wrap.
                    _ if inst == self.next && block != header => {
                        let (counter, step) = (copier.value(b, self.test.counter), copier.value(b, self.step));
                        let next = b.binary(Binary::AddExact, counter, step);
                        copier.bind(inst, next);
                    }
                    _ => _ = copier.inst(b, inst),
                }
            }
            if block == header {
                let exit = &source[header].exit;
                let (test, inside) =
                    (exit.value.map(|test| copier.value(b, test)), usize::from(exit.edges[0].to != self.test.body));
                let mut edges = vec![crate::ir::Edge { to: after, args: Vec::new() }; 2];
                edges[inside].to = copies[blocks.iter().position(|&block| block == self.test.body).unwrap_or(0)];
                edges[inside].args = exit.edges[inside].args.iter().map(|&arg| copier.value(b, arg)).collect();
                b.func[b.block].exit = Exit { kind: ExitKind::Branch, value: test, edges, loc: exit.loc };
            } else {
                copier.exit(b, block);
            }
        }
        b.block = after;
        let has_strayed = if clamps { b.load(strayed) } else { no };
        b.exit(ExitKind::Branch, Some(has_strayed), &[general, hand_over]);
        b.block = hand_over;
        b.jump(header, &b.func[copies[0]].params.clone());
    }
}

/// An index without the casts that only change its sign.
fn unsigned(func: &Function, value: Value) -> Value {
    let data = &func[value];
    if data.op == Op::Convert && func[data.args[0]].ty.is_integer() && func[data.args[0]].ty.bits() == data.ty.bits() {
        unsigned(func, data.args[0])
    } else {
        value
    }
}
