//! A collective's operator lacks what only a kernel of ours is given. So it loses its checks, and other needs are refused.

use crate::analysis::{reachable, recursive_functions};
use crate::diag::Diagnostics;
use crate::ir::{Builder, Cause, Effects, FuncId, Module, Op, Value};
use crate::plan::{Geometry, Kernel};
use crate::program::collectives::Collective;
use crate::{opt, problem};

/// Its helpers are inlined, since kernels that call them keep their checks.
pub fn drop_checks(module: &Module, collective: &Collective, id: FuncId, diagnostics: &mut Diagnostics) {
    if !module.options.checked || !recursive_functions(module, &[id]).is_empty() {
        return;
    }
    let inline_if_checked = |b: &mut Builder, inst: Value| {
        let Op::Call(callee) = b.func[inst].op else { return None };
        let args = b.func[inst].args.clone();
        module.effects_of(callee).any(Effects::FAULTS).then(|| opt::inline(b, &module.function(callee), &args))
    };
    let mut places = Vec::new();
    module.edit(id, |func| {
        while Builder::rewrite(module, func, inline_if_checked) {}
        opt::clean_up(module, func);
        opt::thin_out_checks(module, func);
        Builder::rewrite(module, func, |b, inst| {
            let is_check = matches!(&b.func[inst].op, Op::Fault(fault) if fault.cause != Cause::Thrown);
            (is_check && b.func.bits(b.func[inst].args[0]).is_none()).then(|| {
                places.push(b.loc);
                b.nothing()
            })
        });
        opt::clean_up(module, func);
    });
    if let Some(&place) = places.first() {
        let problem = problem!(
            UncheckedOperator,
            "the operator '{}' cannot throw on the device, so this index or divisor is not checked",
            module.types.display(collective.arguments[1]);
            "make sure that it is valid for all items"
        );
        let place = Some(place).filter(|&loc| module.user_place(loc).is_some()).unwrap_or(collective.call);
        diagnostics.push(module.locate(problem, &[place]));
    }
}

pub fn check_operator(module: &Module, collective: &Collective, operator: &Kernel, diagnostics: &mut Diagnostics) {
    let (types, id) = (module.types, operator.entry.kernel);
    let forbidden = [
        (Effects::PRINTS, "prints"),
        (Effects::ALLOCATES, "allocates"),
        (Effects::RECURSES, "is recursive"),
        (Effects::FAULTS, "can throw"),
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
