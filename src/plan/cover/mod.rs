//! The default grid of a kernel that gives each thread one element, as in `if (i < n)`: enough blocks for all of them.
//!
//! Along each axis, the tests that lead to a write are solved for `blockIdx`. If every write lies behind such a test, the
//! grid ends where the tests do. Otherwise the usual default only grows. A test that is part of a grid-stride loop says
//! nothing, since that loop is right under any grid.

mod known;
mod limits;
mod view;

use super::{FieldUses, HostField, Kernel};
use crate::analysis::{Loops, Users, call_groups, is_computable, outward_effects};
use crate::diag::Diagnostic;
use crate::ir::{Binary, Block, Effects, ExitKind, FuncId, Function, Loc, Module, Op, Register, Value};
use crate::nest::host_function;
use crate::problem;
use known::Known;
use limits::{Axis, Limit, Solver, Trust};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_STEPS: u32 = 20_000;

#[derive(Clone, Default)]
pub struct Cover {
    /// For each axis, a host function that gives the blocks along it. It takes the general kernel's parameters and then
    /// `fields`, and its `gridDim` is the default grid, with the earlier axes already changed.
    pub blocks: [Option<Function>; 3],
    pub fields: Vec<HostField>,
    /// Why a default grid may leave elements out.
    pub gap: Option<Gap>,
}

#[derive(Clone, Copy)]
pub enum Gap {
    /// The host cannot work out what this test compares the index with.
    UnknownBound(Loc),
    /// This write depends on the size of the grid, and no test says what that should be.
    Untested(Loc),
}

impl Gap {
    pub fn describe(self, module: &Module) -> Diagnostic {
        let (loc, reason) = match self {
            Gap::UnknownBound(loc) => (loc, "the bound of this test is not known at launch"),
            Gap::Untested(loc) => (loc, "no test of the thread's index says how many threads this needs"),
        };
        let problem = problem!(
            DefaultGrid,
            "{reason}, so without SetDistrib some elements may get no thread";
            "compare the index with an argument, use a grid-stride loop, or call SetDistrib"
        );
        module.locate(problem, &[loc])
    }
}

/// The registers that each function reads, itself or through its callees.
pub struct RegisterUses(FxHashMap<FuncId, FxHashSet<(Register, u8)>>);

impl RegisterUses {
    pub fn new(module: &Module, roots: &[FuncId]) -> RegisterUses {
        let mut known = RegisterUses(FxHashMap::default());
        for group in call_groups(module, roots) {
            let mut read = FxHashSet::default();
            for func in group.iter().map(|&id| module.function(id)) {
                for op in func.insts().map(|inst| &func[inst].op) {
                    read.extend(op.callees().iter().filter_map(|callee| known.0.get(callee)).flatten());
                    read.extend(if let Op::Register(register, axis) = *op { Some((register, axis)) } else { None });
                }
            }
            known.0.extend(group.into_iter().map(|id| (id, read.clone())));
        }
        known
    }

    fn in_callees(&self, op: &Op, register: Register, axis: u8) -> bool {
        op.callees().iter().any(|callee| self.0[callee].contains(&(register, axis)))
    }
}

/// What the tests say of one axis.
#[derive(Clone, Copy)]
enum Need {
    /// The kernel cannot tell the blocks along it apart.
    Unused,
    Default,
    Blocks(Value, Trust),
}

pub fn find_cover(module: &Module, uses: &FieldUses, registers: &RegisterUses, kernel: &Kernel) -> Cover {
    let func = view::flattened(module, &module.function(kernel.id()));
    let (loops, users) = (Loops::new(&func), Users::new(module, &func));
    let axes = [0, 1, 2].map(|number| Axis {
        number,
        positions: spread(&func, &users, (Register::BlockIdx, number), |inst| is_monotonic(&func, inst)),
        of_grid_size: spread(&func, &users, (Register::GridDim, number), |_| true),
    });
    let (mut known, mut gap, mut needs) = (Known::new(module, kernel, uses, &loops), None, [Need::Default; 3]);
    for (axis, need) in axes.iter().zip(&mut needs) {
        let solver = Solver { func: &func, known: &mut known, axes: &axes, axis, steps_left: MAX_STEPS };
        *need = Search { module, loops: &loops, registers, solver, gap: &mut gap }.need();
    }
    // `if (y * w + x < n)` alone would give each axis threads for all elements.
    if needs.iter().filter(|need| matches!(need, Need::Blocks(_, Trust::Mixed))).count() > 1 {
        return Cover { gap: Some(Gap::Untested(module.start_of(func.method))), ..Cover::default() };
    }
    if !needs.iter().any(|need| matches!(need, Need::Blocks(..))) {
        return Cover { gap, ..Cover::default() };
    }
    let is_flat = !module.effects_of(kernel.id()).any(Effects::TWO_DIMENSIONAL);
    let blocks = std::array::from_fn(|axis| match needs[axis] {
        Need::Blocks(blocks, _) => {
            Some(host_function(module, &known.host, |b, recomputer| recomputer.value(b, blocks)))
        }
        Need::Unused if !is_flat && axis < 2 => {
            Some(host_function(module, &known.host, |b, _| b.constant(crate::types::Ty::I64, 1)))
        }
        Need::Unused | Need::Default => None,
    });
    Cover { blocks, fields: known.fields.into_keys().collect(), gap }
}

/// The reads of a register, and all that follows from them by the instructions that `passes_on` accepts.
fn spread(func: &Function, users: &Users, read: (Register, u8), passes_on: impl Fn(Value) -> bool) -> FxHashSet<Value> {
    let mut work: Vec<_> = func.insts().filter(|&inst| func[inst].op == Op::Register(read.0, read.1)).collect();
    let mut found = FxHashSet::default();
    while let Some(value) = work.pop() {
        if found.insert(value) {
            work.extend(users.of(value).flatten().map(|(user, _)| user).filter(|&user| passes_on(user)));
            work.extend(users.passed_to(value));
        }
    }
    found
}

fn is_monotonic(func: &Function, inst: Value) -> bool {
    let ty = func[inst].ty;
    let is_wide = ty.is_float() || ty.is_integer() && ty.bits() >= 32;
    match func[inst].op {
        Op::Binary(op) => is_wide && !matches!(op, Binary::Rem | Binary::And | Binary::Xor),
        Op::Convert | Op::Negate | Op::Select => is_wide,
        _ => false,
    }
}

struct Search<'a, 'k> {
    module: &'a Module<'a>,
    loops: &'a Loops<'a>,
    registers: &'a RegisterUses,
    solver: Solver<'a, 'k>,
    gap: &'a mut Option<Gap>,
}

/// A block that touches memory, with the limit of the tests on the way there and the place of the first.
#[derive(Clone, Copy)]
struct Reached {
    limit: Limit,
    test: Loc,
}

impl Search<'_, '_> {
    fn need(&mut self) -> Need {
        let (func, axis) = (self.loops.func, self.solver.axis);
        let is_hidden = |register| func.has(|op| self.registers.in_callees(op, register, axis.number));
        let strides = self.strides();
        if axis.positions.is_empty() && !is_hidden(Register::BlockIdx) {
            return if axis.of_grid_size.is_empty() && strides.is_empty() { Need::Unused } else { Need::Default };
        }
        let (mut reached, untested) = self.outermost(Effects::WRITES | Effects::PRINTS, &strides);
        if untested.is_some() {
            // As in `v = i < n ? a[i] : 0`, before the block adds up its values.
            reached = self.outermost(Effects::MEMORY | Effects::PRINTS, &strides).0;
        }
        let mut all = Limit::Never;
        for found in reached.iter().filter(|found| matches!(found.limit, Limit::Blocks(..))) {
            all = self.solver.either(all, found.limit);
        }
        // `if (i > 0)` limits the code for the first element, but is not the test that we are looking for.
        let has_bound = matches!(all, Limit::Blocks(blocks, _) if self.depends_on_arguments(blocks));
        let unknown = reached.iter().find(|found| found.limit == Limit::Unknown);
        let gap =
            unknown.map(|found| Gap::UnknownBound(found.test)).or(untested.filter(|_| !has_bound).map(Gap::Untested));
        if strides.is_empty() && !matches!(self.gap, Some(Gap::UnknownBound(_))) {
            *self.gap = gap.or(*self.gap);
        }
        let Limit::Blocks(blocks, trust) = all else { return Need::Default };
        // Threads that wait for each other cannot leave early, so their writes lie behind no test.
        let waits = func.has(|op| self.module.effects(op).any(Effects::SYNCS));
        if gap.is_none() && strides.is_empty() && (untested.is_none() || waits) {
            return Need::Blocks(blocks, trust);
        }
        let default = self.solver.known.register(Register::GridDim, axis.number);
        Need::Blocks(self.solver.known.binary(Binary::Max, default, blocks), trust)
    }

    fn depends_on_arguments(&self, value: Value) -> bool {
        let host = &self.solver.known.host;
        !is_computable(host, value, |_| false)
    }

    /// The blocks in which the kernel spreads its work over however many threads there are.
    fn strides(&self) -> Vec<Block> {
        let (func, axis) = (self.loops.func, self.solver.axis);
        let is_stride = |&value: &Value| match &func[value].op {
            op if self.registers.in_callees(op, Register::GridDim, axis.number) => true,
            Op::Parallel(_) => true,
            _ if !axis.of_grid_size.contains(&value) => false,
            Op::Param => self.loops.headed_by(value).is_some(),
            Op::Compare(op) => !op.is_equality() && func[value].args.iter().any(|arg| axis.positions.contains(arg)),
            Op::Store(_) => matches!(func[func.base(func[value].args[0])].op, Op::Slot(_) | Op::Allocate),
            op => !op.callees().is_empty(),
        };
        func.block_ids().filter(|&block| func[block].params.iter().chain(&func[block].insts).any(is_stride)).collect()
    }

    /// The outermost tested blocks that have one of these effects, and the first such effect that is behind no test.
    fn outermost(&mut self, effects: Effects, strides: &[Block]) -> (Vec<Reached>, Option<Loc>) {
        let (func, graph) = (self.loops.func, &self.loops.graph);
        let has_effect = |&&inst: &&Value| {
            let is_access = matches!(func[inst].op, Op::Load(_) | Op::Store(_));
            let is_own =
                is_access && matches!(func[func.base(func[inst].args[0])].op, Op::AllocateShared(_) | Op::Allocate);
            let op = &func[inst].op;
            !is_own && !op.own_effects().any(Effects::SYNCS) && outward_effects(self.module, func, inst).any(effects)
        };
        let (mut found, mut untested) = (Vec::new(), None);
        let mut work = vec![(Block::ENTRY, Reached { limit: Limit::Any, test: Loc::NONE })];
        while let Some((block, mut reached)) = work.pop() {
            let guards_stride = || strides.iter().any(|&stride| graph.dominates(block, stride));
            if let Some((condition, outcome, loc)) = self.test_before(block).filter(|_| !guards_stride()) {
                let own = self.solver.condition(condition, outcome, 0);
                let test = if reached.limit == Limit::Any { loc } else { reached.test };
                reached = Reached { limit: self.solver.both(reached.limit, own), test };
            }
            match func[block].insts.iter().find(has_effect) {
                Some(&inst) if reached.limit == Limit::Any => untested = untested.or(Some(func[inst].loc)),
                Some(_) => {
                    found.push(reached);
                    continue;
                }
                None => {}
            }
            work.extend(graph.children(block).iter().rev().map(|&child| (child, reached)));
        }
        (found, untested)
    }

    /// The branch that alone leads to a block. One that ends a loop lets every thread pass, sooner or later.
    fn test_before(&self, block: Block) -> Option<(Value, bool, Loc)> {
        let &[pred] = self.loops.graph.preds(block) else { return None };
        let exit = Some(&self.loops.func[pred].exit).filter(|exit| exit.kind == ExitKind::Branch)?;
        let ends_loop = self.loops.ids().any(|id| self.loops[id].contains(pred) && !self.loops[id].contains(block));
        (!ends_loop).then_some((exit.value?, exit.edges[0].to == block, exit.loc))
    }
}
