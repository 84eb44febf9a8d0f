//! The passes on programs: entry points that have several loops, or sequential code of some weight. Each works on a copy
//! of the whole kernel, until that is cut into steps.

use super::State;
use crate::ir::{Block, Builder, Effects, FuncId, Loc, Module, Role, Target};
use crate::nest;
use crate::plan::{self, Checks, Cut, FieldUses, Geometry, Kernel, Purpose, Step, StepCode};
use crate::program::EntryPoint;
use crate::report::Report;
use crate::types::{Flavor, Ty};

pub fn make_programs(state: &mut State) {
    let module = state.module;
    for kernel in state.out.kernels.iter().filter(|_| !state.settings.general_only) {
        let has_copy =
            state.out.variants.iter().any(|copy| copy.variant.as_ref().is_some_and(|it| it.of == kernel.id()));
        let has_loops = module.summary(kernel.id()).is_some_and(|summary| summary.loops);
        let is_program = match kernel.geometry {
            Geometry::Fork => !has_copy,
            Geometry::Any => has_loops && module.options.target == Target::Gpu,
            Geometry::Loop | Geometry::Threads => false,
        };
        if is_program && module.function(kernel.id()).role == Role::Kernel {
            state.programs.push((kernel.id(), kernel.copy(module, Purpose::Program)));
        }
    }
}

pub fn normalize(state: &mut State) {
    let module = state.module;
    for (_, program) in &state.programs {
        module.edit(program.id(), |func| {
            nest::rewrite_nests(module, func, nest::normalize);
            nest::split_shared_objects(module, func);
        });
    }
}

pub fn cut_into_steps(state: &mut State) {
    let module = state.module;
    let uses = FieldUses::new(module, &state.programs.iter().map(|(_, program)| program.id()).collect::<Vec<_>>());
    for (of, program) in std::mem::take(&mut state.programs) {
        let cut = plan::cut(module, &uses, &program);
        super::sequential::tell_what_is_left(state, of, &program, cut.is_some());
        let Some(Cut { plan, mut steps, knows_rows }) = cut else { continue };
        // The steps that do the work are numbered first.
        steps.sort_by_key(|step| step.checks == Checks::OnlyReported);
        for (code, number) in steps.into_iter().zip(1..) {
            let step = make_step(module, &program, of, code, number);
            let is_open = module.function(step.id()).nests().any(|(_, nest)| !nest.is_fallback);
            let mut copy = is_open.then(|| plan::fast_copy(module, &uses, &step)).flatten();
            copy.iter_mut().flat_map(|copy| &mut copy.variant).for_each(|it| it.guard.knows_rows = knows_rows);
            state.out.kernels.push(step);
            state.out.variants.extend(copy);
        }
        state.out.plans.insert(of, plan);
    }
}

fn make_step(module: &Module, program: &Kernel, of: FuncId, StepCode { id, checks }: StepCode, number: u32) -> Kernel {
    let name = format!("{}_step{number}", program.entry.name(module));
    module.edit(id, |func| func.label = Some(name.clone()));
    Kernel {
        entry: EntryPoint { kernel: id, ..program.entry.clone() },
        statics: Vec::new(),
        usages: module.summary(id).expect("a step has a summary").params.clone(),
        parameter_uses: Vec::new(),
        geometry: if module.function(id).nests().next().is_some() { Geometry::Loop } else { Geometry::Any },
        step: Some(Step { of, name, checks }),
        report: Report::default(),
        ..program.clone()
    }
}

/// The host launches a step without waiting to hear whether an earlier one has failed or left a loop. So each looks first.
/// Before that, it waits for the one before it, since a GPU may start it early.
pub fn stop_after_failures(state: &mut State) {
    let (module, out) = (state.module, &state.out);
    for &general in out.plans.keys() {
        let forms: Vec<_> = out.steps_of(general).flat_map(|step| out.forms_of(step)).collect();
        let can_stop = forms.iter().any(|form| form.can_stop_plan(module));
        for form in forms {
            module.edit(form.id(), |func| {
                Builder::insert(module, func, Block::ENTRY, 0, Loc::NONE, |b| {
                    if module.types.flavor == Flavor::Cuda {
                        b.native("hyb::wait_for_earlier_step", Effects::MEMORY, &[], Ty::VOID);
                    }
                    if can_stop {
                        b.native("hyb::end_if_stopped", Effects::MEMORY | Effects::CONTEXT, &[], Ty::VOID);
                    }
                })
            });
        }
    }
}
