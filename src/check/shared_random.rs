//! Warns where the iterations of a parallel loop draw from one `Random` that may have a seed.

use super::races::is_shared;
use crate::analysis::{CriticalSections, reachable};
use crate::diag::Diagnostics;
use crate::ir::{Effects, FuncId, Function, Module, Op, Value};
use crate::problem;
use crate::types::Types;

pub fn warn_of_shared_random(module: &Module, kernel: &Function, diagnostics: &mut Diagnostics) {
    let types = module.types;
    let uses_seed = |&id: &FuncId| module.function(id).has(|op| is_in_seeded_state(types, op));
    for (_, nest) in kernel.nests() {
        if !reachable(module, &[nest.body]).iter().any(uses_seed) {
            continue;
        }
        let body = module.function(nest.body);
        let Some(sections) = CriticalSections::find(module, &body) else { continue };
        let is_shared = |value: Value| is_shared(&body, &body.params()[nest.dims.len()..], value, 0);
        let is_random = |value: Value| {
            let class = types.class_of(body[value].ty);
            class.is_some_and(|class| {
                ["System.Random", "System.Random+ImplBase"].iter().any(|base| types.derives_from(class, base))
            })
        };
        let draws = |&inst: &Value| {
            let (op, args) = (&body[inst].op, &body[inst].args);
            if is_in_seeded_state(types, op) {
                return is_shared(args[0]);
            }
            matches!(op, Op::Call(_))
                && args.iter().any(|&arg| (is_random(arg) || is_random(body.uncast(arg))) && is_shared(arg))
                && !module.effects(op).any(Effects::LOCKS)
                && reachable(module, op.callees()).iter().any(uses_seed)
        };
        if let Some(draw) = body.insts().filter(|inst| !sections.inside.contains(inst)).find(draws) {
            let problem = problem!(
                SharedRandom,
                "the iterations of a parallel loop share a Random, so if it has a seed, many of them draw the same numbers";
                "make one in each iteration, as 'new Random(seed + i)', or use Random.Shared"
            );
            diagnostics.push(module.locate(problem, &[body[draw].loc]));
        }
    }
}

fn is_in_seeded_state(types: &Types, op: &Op) -> bool {
    matches!(op, Op::FieldAddress(field) if types.is(field.owner, "System.Random+CompatPrng"))
}
