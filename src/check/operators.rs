//! Refuses a collective's operator that needs what only a kernel of ours is given.

use crate::analysis::reachable;
use crate::diag::Diagnostics;
use crate::ir::{Effects, Module};
use crate::plan::{Geometry, Kernel};
use crate::problem;
use crate::program::collectives::Collective;

pub fn check_operator(module: &Module, collective: &Collective, operator: &Kernel, diagnostics: &mut Diagnostics) {
    let (types, id) = (module.types, operator.entry.kernel);
    let forbidden = [
        (Effects::PRINTS, "prints"),
        (Effects::ALLOCATES, "allocates"),
        (Effects::RECURSES, "is recursive"),
        (Effects::FAULTS, "can throw (in a checked build, so can an index or an integer division)"),
        (Effects::LANE | Effects::SYNCS | Effects::CONTEXT, "depends on the thread that runs it"),
    ];
    let (reason, culprit) = match forbidden.into_iter().find(|&(effects, _)| module.effects_of(id).any(effects)) {
        _ if matches!(operator.geometry, Geometry::Loop | Geometry::Fork) => ("has a parallel loop".into(), None),
        Some((effects, reason)) => {
            let first = |id| {
                let func = module.function(id);
                func.insts().find(|&inst| module.effects(&func[inst].op).any(effects)).map(|inst| func[inst].loc)
            };
            (reason.to_owned(), reachable(module, &[id]).into_iter().find_map(first))
        }
        None => match operator.statics.first() {
            Some(found) => (format!("uses the static field '{}'", types.display_field(found.field)), None),
            None => return,
        },
    };
    let problem = problem!(
        UnsupportedOperation,
        "the operator '{}' {reason}; one that is given to '{}' may only compute its result from its operands and its \
         own fields",
        types.display(collective.arguments[1]),
        collective.name
    );
    let place = culprit.filter(|&loc| module.user_place(loc).is_some()).unwrap_or(collective.call);
    diagnostics.push(module.locate(problem, &[place]));
}
