//! The passes that look across the loops of a program: they promote its fields, and fuse its loops.

use super::{State, float_mode_of};
use crate::ir::{Function, Value};
use crate::nest::{self, Draft};
use crate::plan::Kernel;
use crate::sequential;

pub fn promote_fields(state: &mut State) {
    for (_, program) in &state.programs {
        state.module.edit(program.id(), |func| {
            let statics = statics_by_reference(program, func);
            nest::promote_variables(state.module, func, &statics);
        });
    }
}

pub fn statics_by_reference(program: &Kernel, func: &Function) -> Vec<Value> {
    let statics = program.statics.iter().rev().zip(func.params().iter().rev());
    statics.rev().filter(|(found, _)| found.by_ref).map(|(_, &param)| param).collect()
}

pub fn skip_zeroing(state: &mut State) {
    let module = state.module;
    state.programs.iter().for_each(|(_, program)| module.edit(program.id(), |func| nest::skip_zeroing(module, func)));
}

pub fn fuse(state: &mut State) {
    let module = state.module;
    for (_, program) in &mut state.programs {
        let reorders_floats = float_mode_of(program, state.settings).reassociates;
        let is_shared_by_all = |draft: &Draft| sequential::is_split_over_teams(module, draft, reorders_floats);
        module.edit(program.id(), |func| nest::fuse(module, func, &is_shared_by_all, &mut program.report));
    }
}
