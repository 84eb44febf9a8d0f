//! A launch plan as C++, for the exported wrappers.

use super::{Field, HostFunction, Wrapper, parameters, with_variants};
use crate::cxx::Unit;
use crate::ir::{Binary, Builder, Effects, FuncId, Function, Module, Op, PlanOp};
use crate::lower::Lowered;
use crate::plan::Kernel;
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Serialize)]
pub struct PlanWrapper {
    function: HostFunction,
    fields: Vec<Field>,
    needs_one_thread: bool,
    waits: bool,
    steps: Vec<StepWrapper>,
}

#[derive(Serialize)]
struct StepWrapper {
    #[serde(flatten)]
    wrapper: Wrapper,
    /// The function by which the plan takes the step.
    taker: String,
}

pub fn wrap_plan(module: &Module, unit: &mut Unit, lowered: &Lowered, general: &Kernel) -> Option<PlanWrapper> {
    let (plan, mut steps, mut takers) = (lowered.plans.get(&general.id())?, Vec::new(), FxHashMap::default());
    for step in lowered.steps_of(general.id()) {
        let taker = unit.fresh_name(&format!("run_{}", unit.function_name(step.id())));
        takers.insert(step.id(), taker.clone());
        steps.push(StepWrapper { wrapper: with_variants(module, unit, lowered, step), taker });
    }
    let name = unit.fresh_name(&format!("{}_plan", unit.function_name(general.id())));
    let (_, fields, spelled) = parameters(unit, &plan.func, &plan.fields, "fields");
    let code = unit.print_plan(&for_host_compiler(module, &plan.func, &takers), &name);
    let call = format!("{name}({})", [&["plan".into()], &spelled[..]].concat().join(", "));
    let (needs_one_thread, waits) = (plan.needs_one_thread, plan.waits);
    Some(PlanWrapper { function: HostFunction { code, call }, fields, needs_one_thread, waits, steps })
}

fn for_host_compiler(module: &Module, plan: &Function, takers: &FxHashMap<FuncId, String>) -> Function {
    let (mut func, effects) = (plan.clone(), Effects::MEMORY | Effects::CONTEXT);
    Builder::rewrite(module, &mut func, |b, inst| {
        let data = b.func[inst].clone();
        match data.op {
            Op::Call(step) => Some(b.native(&takers[&step], effects, &data.args, data.ty)),
            Op::Load(_) => Some(b.native(PlanOp::Fetch.name(), effects, &data.args, data.ty)),
            // The host's compiler may be allowed to fuse it with a sum.
            Op::Binary(Binary::Mul) if data.ty.is_float() => {
                Some(b.native("hyb::rounded_product", Effects::NONE, &data.args, data.ty))
            }
            _ => None,
        }
    });
    func
}
