//! Warns where each GPU thread is left to fill a whole row, only because the code prints or allocates.
//!
//! Sizes are not known here, so the shape must say that the loop is long: it holds all the other loops of the iteration,
//! and it writes along an array in which neighbouring iterations of the parallel loop are far apart. A loop that is
//! serial by its nature gets no warning, since its author can do nothing about it; `--report` tells of those.

use crate::analysis::{Affine, LoopId, Loops, Memory, Mode, SCATTERED, Strides, accesses, is_computable};
use crate::diag::Diagnostics;
use crate::ir::{Function, Module};
use crate::problem;
use crate::report::{Effect, Obstacle, Report};

/// A loop of a constant length below this loses too little.
const MIN_TRIPS: i128 = 256;

/// Loops have been shared out, and `report` says why the others were not.
pub fn warn_of_serial_rows(module: &Module, kernel: &Function, report: &Report, diagnostics: &mut Diagnostics) {
    for (_, nest) in kernel.nests().filter(|(_, nest)| nest.dims.len() == 1 && !nest.is_fallback) {
        let body = module.function(nest.body);
        let loops = Loops::new(&body);
        let &[id] = &loops.children(None).collect::<Vec<_>>()[..] else { continue };
        let Some(obstacle @ Obstacle::Effect(effect, _)) = report.obstacle(loops.loc(id)) else { continue };
        let advice = match effect {
            Effect::Prints => "print from another loop, or on the host",
            Effect::Allocates => "give the array a constant length, or use a struct",
            _ => continue,
        };
        if fills_row(module, &loops, id) {
            let problem = problem!(
                SerialLoop,
                "one GPU thread runs all of this loop, which can be a hundred times slower, because {obstacle}";
                "{advice}"
            );
            diagnostics.push(module.locate(problem, &[loops.loc(id)]));
        }
    }
}

fn fills_row(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let (body, affine) = (loops.func, Affine::in_function(loops));
    let Some(counter) =
        loops.counter(id).filter(|counter| counter.trips(loops.func).is_none_or(|trips| trips >= MIN_TRIPS))
    else {
        return false;
    };
    let [along, across] = [counter.induction.param, body.params()[0]].map(|index| Strides::new(&affine, index));
    let is_captured = |array| is_computable(body, array, |value| body.params()[1..].contains(&value));
    accesses(module, &affine, loops.insts(id).into_iter()).iter().any(|access| {
        let is_result =
            access.mode == Mode::Write && matches!(access.memory, Memory::Array(array) if is_captured(array));
        is_result && access.element.is_some() && along.cost(access) > 0 && across.cost(access) == SCATTERED
    })
}
