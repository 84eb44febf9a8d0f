//! Cuts a program, which is a kernel with several loops or with sequential code, into steps and a plan.
//!
//! A *step* is a kernel of its own: one parallel loop, or a run of sequential code on one thread. The *plan* is what is left
//! of the program, and runs on the host: it computes sizes, takes scratch memory, branches, repeats, and launches the steps.
//! Steps run in order on one stream, so a plan waits only where the host needs a value from the device.

mod cells;
mod cutter;
mod fetches;
mod fixed;
mod garbage;
mod merges;
mod places;
mod regions;
mod results;
mod reuse;
mod rings;
mod scratch;
mod tracer;
mod zeroing;

use super::{FieldUses, HostField, Kernel, read_fields_for_plan};
use crate::ir::{Builder, Builtin, Effects, FuncId, Function, Graph, Module, Op, PlanOp, Value};
use crate::opt;
use crate::types::Ty;
pub use cutter::StepCode;
use fixed::FixedLoads;

pub struct Plan {
    /// Its parameters are the kernel's, and then one for each of `fields`. It launches a step by calling it, and its loads
    /// wait for the device. See [`PlanOp`] for the rest.
    pub func: Function,
    pub fields: Vec<HostField>,
    /// The entry point runs once on each thread that the caller asks for, and the plan stands for one of them.
    pub needs_one_thread: bool,
    /// Whether it reads device memory or a decision, which a stream capture cannot do.
    pub waits: bool,
}

/// What marks a kernel as a step.
#[derive(Clone)]
pub struct Step {
    /// The entry point's general kernel.
    pub of: FuncId,
    pub name: String,
    pub checks: Checks,
}

/// What the plan knows of a step's checks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checks {
    OnDevice,
    /// The plan makes them all too, and launches nothing more if one fails.
    AlsoOnHost,
    /// Likewise, and the step does nothing else. It is launched only to report a failure.
    OnlyReported,
}

pub struct Cut {
    pub plan: Plan,
    pub steps: Vec<StepCode>,
    /// Whether what the runtime knows of the arguments' rows holds for the arguments of each step.
    pub knows_rows: bool,
}

/// `None` if the program is better left as one kernel.
pub fn cut(module: &Module, uses: &FieldUses, program: &Kernel) -> Option<Cut> {
    let mut func = Function::clone(&module.function(program.id()));
    if func.nests().next().is_none() || Graph::new(&func).is_irreducible() {
        return None;
    }
    let mut fixed = FixedLoads::new(module, uses, program, &func);
    let fields = read_fields_for_plan(module, &mut func, |func, load| fixed.is_as_sent(func, load));
    opt::remove_needless_checks(&mut func);
    opt::simplify(module, &mut func);
    scratch::make_slots(module, &mut func);
    zeroing::zero_by_steps(module, &mut func);
    let mut parts = regions::outline_all(module, &mut func, &fixed);
    let frees_arena = garbage::collect_in_loops(module, uses, program, &mut func);
    fixed.find_results(&func);
    let fetches_pointers = fetches::insert(module, &mut func, &fixed);
    parts.extend(merges::merge_into_decisions(module, &mut func, &fixed));
    fixed.find_results(&func);
    let knows_rows = fixed.keeps_rows() && !fetches_pointers && !scratch::has_pointers_in_slots(module, &func);
    cells::insert(module, &mut func, &mut fixed);
    let roots = scratch::lower(module, &mut func);
    let (mut plan, mut steps) = cutter::cut(module, &func, &fixed, &roots, &parts);
    opt::simplify(module, &mut plan);
    steps.retain(|step| plan.has(|op| *op == Op::Call(step.id)));
    if !frees_arena && leaks_arena(module, &plan) || steps.iter().any(|step| takes_too_much(module, step.id)) {
        return None;
    }
    reuse::note_live_pointers(module, &mut plan);
    let waits = plan.has(|op| matches!(op, Op::Load(_)) || plan_op(op) == Some(PlanOp::Decision));
    let needs_one_thread = program.geometry == super::Geometry::Any;
    Some(Cut { plan: Plan { func: plan, fields, needs_one_thread, waits }, steps, knows_rows })
}

/// Whether a step has more parameters than CUDA has room for, beside the services.
fn takes_too_much(module: &Module, step: FuncId) -> bool {
    const MAX_BYTES: u32 = 4096 - 128;
    let (func, mut end) = (module.function(step), 0);
    func.params().iter().for_each(|&param| _ = module.types.layout_or_opaque(func[param].ty).place_after(&mut end));
    end > MAX_BYTES
}

/// One kernel can give back, after each turn of a loop, all that it made in that turn, whatever its types.
fn leaks_arena(module: &Module, plan: &Function) -> bool {
    let hands_on = |op: &Op| {
        let summary = if let Op::Call(step) = op { module.summary(*step) } else { None };
        summary.is_some_and(|it| it.effects.any(Effects::ALLOCATES) && it.params.iter().any(|usage| usage.links))
    };
    let in_loops = Graph::new(plan).loops().into_iter().flat_map(|found| found.blocks);
    in_loops.flat_map(|block| &plan[block].insts).any(|&inst| hands_on(&plan[inst].op))
}

fn plan_op(op: &Op) -> Option<PlanOp> {
    if let Some(Builtin::Plan(op)) = op.builtin() { Some(op) } else { None }
}

fn native(op: PlanOp) -> Op {
    Op::native(op.name(), Effects::MEMORY | Effects::CONTEXT)
}

fn call(b: &mut Builder, op: PlanOp, args: &[Value], ty: Ty) -> Value {
    b.ins(native(op), args, ty)
}
