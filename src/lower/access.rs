//! What a kernel reads and writes of the host's data, so that the runtime copies no more than it must.

use super::{Geometry, Kernel, Static};
use crate::diag::Diagnostics;
use crate::ir::{Host, Module, Op};
use crate::opt::Users;
use crate::problem;
use crate::program::{EntryPoint, reachable};
use crate::types::{Field, TyKind};
use indexmap::IndexMap;

#[derive(Clone, Copy, Debug)]
pub struct FieldUse {
    pub field: Field,
    pub assigns: bool,
    /// Writes elements of the arrays that the field holds.
    pub writes: bool,
}

pub fn describe(module: &Module, statics: Vec<Static>, entry: EntryPoint, diagnostics: &mut Diagnostics) -> Kernel {
    let mut fields = IndexMap::new();
    for id in reachable(module, &[entry.kernel]) {
        let func = module.function(id);
        let users = Users::new(module, &func);
        for inst in func.insts() {
            let Op::FieldAddress(field) = func[inst].op else { continue };
            if module.types.shape(field.owner).base.is_some() {
                let (usage, known) = (
                    users.trace(inst).usage,
                    fields.entry(field).or_insert(FieldUse { field, assigns: false, writes: false }),
                );
                known.assigns |= usage.writes || usage.captures || usage.returns;
                known.writes |= usage.may_write_deep() || usage.returns;
            }
        }
    }
    warn_of_wrong_directions(module, &entry, diagnostics);
    let usages = module.summary(entry.kernel).map(|summary| summary.params.clone()).unwrap_or_default();
    let fields = fields.into_values().collect();
    Kernel {
        entry,
        statics,
        usages,
        fields,
        geometry: Geometry::Threads,
        shared_bytes: None,
        iterations: None,
        has_unsized_shared: false,
        variant: None,
    }
}

fn warn_of_wrong_directions(module: &Module, entry: &EntryPoint, diagnostics: &mut Diagnostics) {
    let (types, method, func) = (module.types, entry.method, module.function(entry.kernel));
    let (assembly, users) = (types.assembly(method.def), Users::new(module, &func));
    let Ok(signature) = types.signature(method) else { return };
    for (position, (&declared, &param)) in
        signature.parameters.iter().zip(&func.params()[signature.has_this.into()..]).enumerate()
    {
        // `in` and `out` set the same flags, and the C# compiler checks those.
        let Some(row) = assembly
            .parameter(method.def.row(), position)
            .filter(|_| !matches!(types.kind(declared), TyKind::ByRef(_)))
        else {
            continue;
        };
        let (trace, name) = (users.trace(param), row.name);
        let (problem, inst) = match (row.is_in, row.is_out, trace.read, trace.write) {
            // Even writing an object's arrays reads the object.
            (false, true, Some(read), _) if types.class_of(func[param].ty).is_none() => (
                problem!(
                    ReadsOut,
                    "this reads '{name}', which is marked [Out], so {}; remove the attribute",
                    match module.options.host {
                        Host::Open => "it is uploaded all the same",
                        Host::Upstream => "Hybridizer's runtime neither uploads nor clears it",
                    }
                ),
                read,
            ),
            (true, false, _, Some(write)) => (
                problem!(
                    WritesIn,
                    "this writes '{name}', which is marked [In], so the host will not see it; remove the attribute"
                ),
                write,
            ),
            _ => continue,
        };
        diagnostics.push(module.locate(problem, &[func[inst].loc]));
    }
}
