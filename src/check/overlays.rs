//! Refuses a kernel that relies on the overlap of a class's fields. An object's image gives each field its own bytes.

use crate::diag::Diagnostics;
use crate::ir::Module;
use crate::plan::{FieldUse, Kernel};
use crate::problem;

pub fn refuse_overlaid_fields(module: &Module, kernel: &Kernel, diagnostics: &mut Diagnostics) {
    let types = module.types;
    let with_bytes = |found: &FieldUse| {
        let layout = types.field(found.field);
        let start = layout.def.and_then(|def| types.assembly(def).field_offset(def.row()))?;
        Some((*found, start..start + types.size(layout.ty)))
    };
    let placed: Vec<_> = kernel.fields.iter().filter_map(with_bytes).collect();
    for (written, bytes) in placed.iter().filter(|(found, _)| found.assigns) {
        let overlaid = placed.iter().find(|(other, own)| {
            let is_sibling = other.field.owner == written.field.owner && other.field != written.field;
            is_sibling && own.start < bytes.end && bytes.start < own.end
        });
        if let Some((other, _)) = overlaid {
            let [written, other] = [written, other].map(|found| types.field(found.field).name);
            let problem = problem!(
                UnsupportedType,
                "this assigns '{written}' and uses '{other}', which overlap in a class but not on the device";
                "put them in a struct"
            );
            return diagnostics.push(module.locate(problem, &[module.start_of(kernel.entry.method)]));
        }
    }
}
