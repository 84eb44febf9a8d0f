//! Refuses a parallel loop whose meaning would change with the thread that runs it.

use crate::diag::Diagnostics;
use crate::ir::{FuncId, Module, Op};
use crate::plan::FieldUses;
use crate::problem;

/// In a kernel that runs once per thread, each thread has its own copy of the captured variables.
pub fn refuse_written_captures(module: &Module, uses: &FieldUses, kernel: FuncId, diagnostics: &mut Diagnostics) {
    let (types, func) = (module.types, module.function(kernel));
    for (parallel, nest) in func.nests() {
        let made: Vec<_> = func
            .operands()
            .filter(|&value| func[value].op == Op::Allocate)
            .filter_map(|value| types.pointee(func[value].ty))
            .collect();
        let captured = uses
            .assigned_by(nest.body)
            .filter(|field| {
                made.contains(&field.owner)
                    && types.class_of_image(field.owner).is_some_and(|class| types.is_generated(class))
            })
            .min();
        if let Some(field) = captured {
            let problem = problem!(
                ParallelLoop,
                "this loop writes the captured variable '{}', but the kernel reads thread indices, so each thread has its own; write to an array, or drop the thread indices",
                crate::types::authors_name(&types.field(field).name)
            );
            diagnostics.push(module.locate(problem, &[func[parallel].loc]));
        }
    }
}
