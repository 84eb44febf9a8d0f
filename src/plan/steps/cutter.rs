//! Copies a program's host values and control flow into its plan, and each run of its other instructions into a step.

use super::places::{MAX_RECOMPUTED_DEPTH, Place, Places};
use super::{Checks, FixedLoads, call, plan_op};
use crate::analysis::is_speculatable;
use crate::ir::{
    Access, Binary, Block, Builder, Effects, ExitKind, FuncId, Function, Graph, Loc, Module, Op, PlanOp, Role, Value,
};
use crate::nest::{add_function, divide_safely};
use crate::opt::{self, Copier};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct StepCode {
    pub id: FuncId,
    pub checks: Checks,
}

struct Program<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    places: Places,
    /// The host values that stand for whole pieces of scratch memory.
    roots: &'a FxHashSet<Value>,
    /// The functions that were regions, and are inlined again.
    parts: &'a FxHashSet<FuncId>,
}

/// No value of the program may be on the device and be used outside its run.
pub fn cut(
    module: &Module,
    func: &Function,
    fixed: &FixedLoads,
    roots: &FxHashSet<Value>,
    parts: &FxHashSet<FuncId>,
) -> (Function, Vec<StepCode>) {
    let program = Program { module, func, places: Places::once_in_cells(func, fixed), roots, parts };
    let (mut plan, graph) = (Function::new(func.method, Role::Launch, Ty::VOID), Graph::new(func));
    let b = &mut Builder::new(module, &mut plan, Block::ENTRY, Loc::NONE);
    let mut cutter = Cutter { program: &program, copier: Copier::new(func, std::iter::empty()), steps: Vec::new() };
    let copies: Vec<_> = graph.order.iter().map(|&block| cutter.copier.block(b, block)).collect();
    let params = func.params().iter().map(|&it| b.func.add_param(Block::ENTRY, func[it].ty, func[it].name.clone()));
    let params: Vec<_> = params.collect();
    b.jump(copies[0], &params);
    for (&block, copy) in graph.order.iter().zip(copies) {
        b.block = copy;
        b.func[copy].loop_kind = Default::default();
        if graph.is_loop_header(block) {
            return_if_ended(b);
        }
        cutter.block(b, block);
    }
    let steps = cutter.steps;
    (plan, steps)
}

struct Cutter<'a> {
    program: &'a Program<'a>,
    /// From the program to the plan.
    copier: Copier<'a>,
    steps: Vec<StepCode>,
}

impl Cutter<'_> {
    fn block(&mut self, b: &mut Builder, block: Block) {
        let (func, places) = (self.program.func, &self.program.places);
        let mut runs = places.runs(func, block).into_iter().peekable();
        for &inst in &func[block].insts {
            if places.is_host(inst) {
                self.host_inst(b, inst);
            } else if let Some(run) = runs.next_if(|run| run.last() == Some(&inst)) {
                self.launch(b, &run, func[block].insts.last() == Some(&inst) && returns_after(func, block));
            }
        }
        match func[block].exit.kind {
            ExitKind::Unreachable => b.exit(ExitKind::Return, None, &[]),
            _ => self.copier.exit(b, block),
        }
    }

    fn host_inst(&mut self, b: &mut Builder, inst: Value) {
        let (func, data) = (self.program.func, &self.program.func[inst]);
        let mut operand = |b: &mut Builder, position: usize| self.copier.value(b, data.args[position]);
        b.loc = data.loc;
        let copy = match (&data.op, plan_op(&data.op)) {
            // The device may have failed its check of the divisor, which the plan does not wait to hear.
            (&Op::Binary(op), _) if !is_speculatable(func, inst) => {
                let [dividend, divisor] = [0, 1].map(|position| operand(b, position));
                divide_safely(b, op, dividend, divisor)
            }
            (_, Some(PlanOp::Fetch)) => {
                let address = operand(b, 0);
                b.ins(Op::Load(Access::Volatile), &[address], data.ty)
            }
            _ => self.copier.inst(b, inst),
        };
        b.func.suggest_name(copy, data.name.as_deref().map(Into::into));
        self.copier.bind(inst, copy);
        if matches!(plan_op(&data.op), Some(PlanOp::Fetch | PlanOp::Decision)) {
            return_if_ended(b);
        }
    }

    fn launch(&mut self, b: &mut Builder, run: &[Value], is_at_end: bool) {
        let Program { module, func, places, .. } = self.program;
        let is_known = |&inst: &Value| matches!(func[inst].op, Op::Fault(_)) && places.is_host(func[inst].args[0]);
        let (known, others): (Vec<Value>, Vec<Value>) = run.iter().partition(|inst| is_known(inst));
        let can_fail = |&inst: &Value| module.effects(&func[inst].op).any(Effects::FAULTS | Effects::ALLOCATES);
        let checks = match () {
            () if others.is_empty() => Checks::OnlyReported,
            () if known.is_empty() || others.iter().any(can_fail) => Checks::OnDevice,
            () => Checks::AlsoOnHost,
        };
        let (id, inputs) = StepWriter::write(self.program, run);
        let args: Vec<_> = inputs.into_iter().map(|input| self.copier.value(b, input)).collect();
        self.steps.push(StepCode { id, checks });
        b.loc = func[run[0]].loc;
        if checks != Checks::OnlyReported {
            b.ins(Op::Call(id), &args, Ty::VOID);
            if is_at_end {
                return;
            }
        }
        let failures: IndexSet<_> = known.iter().map(|&check| self.copier.value(b, func[check].args[0])).collect();
        let fails = failures.into_iter().fold(b.bool(false), |any, failure| b.binary(Binary::Or, any, failure));
        return_if(b, fails, |b| _ = (checks == Checks::OnlyReported).then(|| b.ins(Op::Call(id), &args, Ty::VOID)));
    }
}

fn returns_after(func: &Function, block: Block) -> bool {
    match &func[block].exit.edges[..] {
        [] => true,
        [edge] => func[edge.to].insts.is_empty() && func[edge.to].exit.edges.is_empty(),
        _ => false,
    }
}

fn return_if_ended(b: &mut Builder) {
    let has_ended = call(b, PlanOp::HasEnded, &[], Ty::BOOL);
    return_if(b, has_ended, |_| {});
}

fn return_if(b: &mut Builder, condition: Value, first: impl FnOnce(&mut Builder)) {
    let (end, rest) = (b.func.add_block(), b.func.add_block());
    b.exit(ExitKind::Branch, Some(condition), &[end, rest]);
    b.block = end;
    first(b);
    b.exit(ExitKind::Return, None, &[]);
    b.block = rest;
}

struct StepWriter<'a> {
    program: &'a Program<'a>,
    copies: FxHashMap<Value, Value>,
    /// The host value behind each parameter.
    inputs: Vec<Value>,
}

impl StepWriter<'_> {
    fn write(program: &Program, run: &[Value]) -> (FuncId, Vec<Value>) {
        let (module, func) = (program.module, program.func);
        let mut step = Function::new(func.method, Role::Kernel, Ty::VOID);
        let mut writer = StepWriter { program, copies: FxHashMap::default(), inputs: Vec::new() };
        let b = &mut Builder::new(module, &mut step, Block::ENTRY, Loc::NONE);
        run.iter().for_each(|&inst| _ = writer.compute(b, inst, 0));
        b.exit(ExitKind::Return, None, &[]);
        opt::clean_up(module, &mut step);

        let uses = step.use_counts();
        let mut used: Vec<_> = writer.inputs.into_iter().zip(step.params().iter().copied()).collect();
        used.retain(|(_, param)| uses[param.index()] > 0);
        used.sort_unstable();
        let (inputs, params) = used.into_iter().unzip();
        step[Block::ENTRY].params = params;
        (add_function(module, step), inputs)
    }

    /// A step computes sizes and addresses from their sources, as a kernel with one loop does, so that the passes see how
    /// they relate, and which array an address lies in.
    fn value(&mut self, b: &mut Builder, value: Value, depth: u32) -> Value {
        if let Some(&copy) = self.copies.get(&value) {
            return copy;
        }
        let (program, data) = (self.program, &self.program.func[value]);
        let is_source = data.op == Op::Param || plan_op(&data.op).is_some() || program.roots.contains(&value);
        let is_far = data.ty.is_float() || data.ty.primitive().is_some() && depth > MAX_RECOMPUTED_DEPTH;
        match program.places.of(value) {
            Place::Device => unreachable!("a value that another step computes has a cell"),
            Place::Host if is_source || is_far && !data.op.is_constant() => {
                let param = b.func.add_param(Block::ENTRY, data.ty, data.name.as_deref().map(Into::into));
                self.inputs.push(value);
                *self.copies.entry(value).or_insert(param)
            }
            _ => self.compute(b, value, depth + 1),
        }
    }

    fn compute(&mut self, b: &mut Builder, inst: Value, depth: u32) -> Value {
        let data = &self.program.func[inst];
        let args: Vec<_> = data.args.iter().map(|&arg| self.value(b, arg, depth)).collect();
        b.loc = data.loc;
        let copy = match data.op {
            Op::Call(part) if self.program.parts.contains(&part) => opt::inline(b, &b.module.function(part), &args),
            _ => b.ins(data.op.clone(), &args, data.ty),
        };
        b.func.suggest_name(copy, data.name.as_deref().map(Into::into));
        *self.copies.entry(inst).or_insert(copy)
    }
}
