//! The closed world: what the kernels run, and what the host can pass to them.

use super::execution::Classifier;
use super::growth::Growth;
use super::hazards::Hazards;
use super::launch_needs::LaunchNeeds;
use super::static_constructors::StaticConstructors;
use super::{EntryPoint, Program, boxed_arrays, calls, entry, type_hashes};
use crate::analysis::reachable;
use crate::diag::Diagnostics;
use crate::intrinsics::depends_on_vector_width;
use crate::ir::{FuncId, NamedFields};
use crate::types::{Method, Ty};
use indexmap::{IndexMap, IndexSet};

/// Sets are in the order of discovery, which is the same on every run.
pub struct ClosedWorld {
    /// The classes, and the boxed value types, whose instances the host can pass.
    pub host_classes: IndexSet<Ty>,
    /// The methods of the delegates that it can pass.
    pub host_methods: IndexSet<Method>,
    /// Those that it could pass but that do not compile, with the reason.
    pub refused_methods: IndexMap<Method, String>,
    pub named_fields: NamedFields,
    pub launch_needs: LaunchNeeds,
    /// The kernels that are right only where `Vector<T>` has the width that they were compiled for.
    pub vector_kernels: IndexSet<FuncId>,
}

impl ClosedWorld {
    /// Compiles all that the entry points can reach, reports its problems, and decides how each entry point runs.
    pub fn new(program: &Program, entries: &mut [EntryPoint], diagnostics: &mut Diagnostics) -> ClosedWorld {
        let module = program.module;
        let growth = Growth::run(program, entries, diagnostics);
        let kernels: Vec<_> = entries.iter().map(|entry| entry.kernel).collect();
        program.report_problems(&kernels, diagnostics);
        let (graph, arrays, named_fields) = (growth.call_graph(), growth.boxed_arrays(), growth.named_fields());
        let functions = reachable(module, &kernels);
        program.report_warnings(&functions, diagnostics);
        type_hashes::define(module, &functions, growth.classes());
        let (host_classes, host_methods, refused_methods) = growth.into_host_sets();
        let has_vectors =
            |ids: &[FuncId]| ids.iter().any(|&id| depends_on_vector_width(module.types, &module.function(id)));
        let suspects = if has_vectors(&functions) { &kernels[..] } else { &[] };
        let vector_kernels =
            suspects.iter().copied().filter(|&kernel| has_vectors(&reachable(module, &[kernel]))).collect();
        if !arrays.is_empty() {
            functions.iter().for_each(|&id| boxed_arrays::compare_through_boxes(module, id, &arrays));
        }

        let mut classifier = Classifier::new(&graph);
        let mut reaches = Vec::new();
        for entry in entries.iter_mut() {
            let reach = graph.reach(entry.kernel, &IndexSet::new());
            entry.execution = Some(classifier.classify(entry, &reach, diagnostics));
            entry::check_result(module, entry, diagnostics);
            calls::warn_of_wrong_call(module, entry, diagnostics);
            reaches.push((entry.kernel, reach));
        }
        // Upstream's runtime runs no static constructor, and sends the same data whatever is passed.
        let launch_needs = match module.options.host.inspects_arguments {
            true => {
                let constructors = StaticConstructors::new(program, &functions);
                LaunchNeeds::new(
                    &graph,
                    &mut classifier,
                    constructors,
                    &Hazards::new(program),
                    &reaches,
                    &host_classes,
                    diagnostics,
                )
            }
            false => LaunchNeeds::default(),
        };
        ClosedWorld { host_classes, host_methods, refused_methods, named_fields, launch_needs, vector_kernels }
    }
}
