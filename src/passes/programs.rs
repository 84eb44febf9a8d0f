//! The passes on programs: entry points that have several loops, or sequential code of some weight. Each works on a copy
//! of the whole kernel, until that is cut into steps.

use super::State;
use crate::ir::{Role, Target};
use crate::nest;
use crate::plan::{Geometry, Purpose};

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
        module.edit(program.id(), |func| nest::rewrite_nests(module, func, nest::normalize));
    }
}

pub fn cut_into_steps(state: &mut State) {
    for (of, program) in std::mem::take(&mut state.programs) {
        if program.geometry == Geometry::Fork {
            let label = state.module.function(of).label.clone();
            let mut func = crate::ir::Function::clone(&state.module.function(program.id()));
            func.label = label;
            state.module.define(of, func);
        }
    }
}
