//! Brings to the host the values of the device that a plan needs, at the cost of a wait for each. The test that ends a loop
//! becomes a decision instead, which an executor can run ahead of.

use super::places::{Place, Places, suits_host};
use super::{FixedLoads, call, native};
use crate::analysis::is_speculatable;
use crate::ir::{Access, Block, Builder, ExitKind, Function, Graph, Loop, Module, Op, PlanOp, Value, has_cycle};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// Says whether it has fetched a pointer.
pub fn insert(module: &Module, func: &mut Function, fixed: &FixedLoads) -> bool {
    let loops = Graph::new(func).loops();
    let fetcher = Fetcher::new(func, fixed, &loops);
    let mut sizes = IndexSet::new();
    for block in func.block_ids() {
        let wanted = func[block].insts.iter().flat_map(|&inst| sizes_of(module, func, &fetcher, inst));
        sizes.extend(wanted.flat_map(|value| fetcher.sources(func, value, block)));
    }
    fetcher.fetch_all(module, func, &sizes);

    let (fetcher, mut conditions) = (Fetcher::new(func, fixed, &loops), IndexSet::new());
    for block in func.block_ids() {
        let Some(condition) = func[block].exit.value else { continue };
        let sources = fetcher.sources(func, condition, block);
        let left = loops.iter().rfind(|found| found.contains(block)).filter(|found| {
            let changes = sources.iter().any(|it| fetcher.homes[it.index()].is_some_and(|home| found.contains(home)));
            let leaves = func[block].exit.edges.iter().any(|edge| !found.contains(edge.to));
            changes && leaves && func[block].exit.kind == ExitKind::Branch
        });
        match left {
            Some(found) => decide(module, func, block, found),
            None => conditions.extend(sources),
        }
    }
    fetcher.fetch_all(module, func, &conditions);
    sizes.iter().chain(&conditions).any(|&value| module.types.holds_pointers(func[value].ty))
}

/// The operands that the host must know, or that decide the schedule of a loop with much work in each iteration.
fn sizes_of(module: &Module, func: &Function, fetcher: &Fetcher, inst: Value) -> Vec<Value> {
    let operands = &func[inst].args;
    match &func[inst].op {
        Op::Allocate => vec![operands[0]],
        Op::Parallel(nest) if !nest.is_fallback && has_cycle(&module.function(nest.body)) => {
            let body = module.function(nest.body);
            let bounds = loop_bounds(&body);
            let is_wanted = |&(&capture, param): &(&Value, &Value)| {
                let ty = func[capture].ty;
                module.types.as_array(ty).is_some() || ty.is_integer() && bounds.contains(param)
            };
            let captures = nest.captures(operands).iter().zip(&body.params()[nest.dims.len()..]).filter(is_wanted);
            let wanted = nest.ranges(operands).as_flattened().iter().chain(captures.map(|(capture, _)| capture));
            wanted.copied().filter(|&value| fetcher.comes_from_memory(func, value)).collect()
        }
        _ => Vec::new(),
    }
}

/// What the tests that end a function's loops are computed from.
fn loop_bounds(func: &Function) -> FxHashSet<Value> {
    let mut work = Vec::new();
    for found in Graph::new(func).loops() {
        let leaves = |&&block: &&Block| func[block].exit.edges.iter().any(|edge| !found.contains(edge.to));
        work.extend(found.blocks.iter().filter(leaves).filter_map(|&block| func[block].exit.value));
    }
    let mut behind = FxHashSet::default();
    while let Some(value) = work.pop() {
        if behind.insert(value) && is_speculatable(func, value) {
            work.extend(&func[value].args);
        }
    }
    behind
}

fn decide(module: &Module, func: &mut Function, block: Block, around: &Loop) {
    let exit = &mut func[block].exit;
    let (condition, loc, is_inverted) = (exit.value.expect("it branches"), exit.loc, around.contains(exit.edges[0].to));
    if is_inverted {
        exit.edges.swap(0, 1);
    }
    let b = &mut Builder::new(module, func, block, loc);
    let leaves = if is_inverted { b.not(condition) } else { condition };
    call(b, PlanOp::Decide, &[leaves], Ty::VOID);
    b.func[block].exit.value = Some(call(b, PlanOp::Decision, &[], Ty::BOOL));
}

struct Fetcher<'a> {
    places: Places,
    homes: Vec<Option<Block>>,
    loops: &'a [Loop],
}

impl<'a> Fetcher<'a> {
    fn new(func: &Function, fixed: &FixedLoads, loops: &'a [Loop]) -> Fetcher<'a> {
        Fetcher { places: Places::new(func, fixed), homes: func.defining_blocks(), loops }
    }

    /// Not so of a constant table, on which a schedule gains nothing by waiting.
    fn comes_from_memory(&self, func: &Function, value: Value) -> bool {
        match self.places.of(value) {
            Place::Host => false,
            Place::Recomputed if !matches!(func[value].op, Op::Load(_)) && func[value].ty.primitive().is_none() => {
                func[value].args.iter().any(|&arg| self.comes_from_memory(func, arg))
            }
            _ => self.homes[value.index()].is_some(),
        }
    }

    /// The values to fetch so that the host can compute one for a use in a block. It sees how sizes relate if it has
    /// their sources, but one that lies in a loop which has ended would be fetched in each of its turns.
    fn sources(&self, func: &Function, wanted: Value, block: Block) -> Vec<Value> {
        let is_near = |value: &Value| {
            let is_in_ended_loop = |home| self.loops.iter().any(|it| it.contains(home) && !it.contains(block));
            self.places.is_host(*value) || self.homes[value.index()].is_some_and(|home| !is_in_ended_loop(home))
        };
        let (mut sources, mut seen, mut work) = (Vec::new(), FxHashSet::default(), vec![wanted]);
        while let Some(value) = work.pop() {
            if self.places.is_host(value) || !seen.insert(value) {
                continue;
            }
            match self.places.of(value) == Place::Recomputed
                && suits_host(func, value)
                && func[value].args.iter().all(is_near)
            {
                true => work.extend(&func[value].args),
                false => sources.push(value),
            }
        }
        sources
    }

    /// Each value becomes a fetch of what it was.
    fn fetch_all(&self, module: &Module, func: &mut Function, values: &IndexSet<Value>) {
        for &value in values {
            let (data, block) = (func[value].clone(), self.homes[value.index()].expect("it is no constant"));
            if data.op == Op::Load(Access::Plain) && self.places.is_host(data.args[0]) {
                func[value].op = native(PlanOp::Fetch);
                continue;
            }
            let computed = func.add(data.op.clone(), &data.args, data.ty, data.loc);
            func[computed].name = data.name;
            let after = match func[block].insts.iter().position(|&inst| inst == value) {
                Some(position) => {
                    func[block].insts[position] = computed;
                    position + 1
                }
                None => {
                    func[block].params.iter_mut().filter(|param| **param == value).for_each(|param| *param = computed);
                    0
                }
            };
            Builder::insert(module, func, block, after, data.loc, |b| {
                let cell = b.spill(computed);
                (b.func[value].op, b.func[value].args) = (native(PlanOp::Fetch), [cell][..].into());
                b.func[block].insts.push(value);
            });
        }
    }
}
