//! One compilation, from assemblies to the text of each flavor's file.

use crate::diag::{Diagnostics, Span};
use crate::intrinsics::{Builtins, Intrinsics, Support};
use crate::ir::{Module, Options};
use crate::metadata::Loader;
use crate::program::{ClosedWorld, FloatMode, Program, collectives, find_entry_points};
use crate::types::{Flavor, RUNTIME, Types};
use crate::{abi, cxx, emit, lower, problem};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` checks if an input was built as Debug.
    pub checked: Option<bool>,
    pub float_mode: FloatMode,
    pub line_info: bool,
    /// Makes no specialised copies of kernels or loops.
    pub general_only: bool,
    /// Prints what the optimisations did to standard output.
    pub report: bool,
    /// Prints each function's IR to standard error.
    pub dump_ir: bool,
}

/// The text of the flavor's file, or `None` if there are errors.
pub fn compile(
    loader: &Loader,
    builtins: &Builtins,
    flavor: Flavor,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let support = Support::new(flavor);
    let knows_native = |name: &str| support.knows(name);
    let types = Types::new(loader, flavor, &knows_native).map_err(|problem| diagnostics.push(problem)).ok()?;
    let module = Module::new(&types, Options { checked: check_inputs(loader, settings, diagnostics) });
    let intrinsics = Intrinsics::new(&types, &support, builtins);
    let program = Program::new(&module, &intrinsics);

    let mut entries = find_entry_points(&program, diagnostics);
    let collectives = collectives::find(&program, &mut entries, diagnostics);
    let world = ClosedWorld::new(&program, &entries, diagnostics);
    if diagnostics.has_errors() {
        // The other kernels may have errors that only lowering finds.
        program.keep_compilable(&mut entries);
    }
    let mut lowered = lower::lower(&program, entries, settings.float_mode, !settings.general_only, diagnostics);
    if settings.report {
        print!("{}", lowered.report.render(&module));
    }
    collectives::take_operators(&module, &collectives, &mut lowered, diagnostics);
    if settings.dump_ir {
        lowered.functions.iter().for_each(|&id| eprintln!("{}", module.function(id).display(&module)));
    }
    if diagnostics.has_errors() {
        return None;
    }
    let mut unit = cxx::Unit::new(&module, &support, &world, &lowered, settings.float_mode, settings.line_info);
    let exports = abi::exports(&module, &mut unit, &world, &lowered, &collectives);
    Some(emit::render(flavor, settings.float_mode, &support, &unit, &exports))
}

/// Warns about the inputs, and decides whether kernels are checked.
fn check_inputs(loader: &Loader, settings: &Settings, diagnostics: &mut Diagnostics) -> bool {
    // Hybridizer's own runtime looks for other exports, and would fail at the first call.
    let runtime = loader.find(RUNTIME).map(|id| loader.get(id));
    if let Some(runtime) = runtime.ok().filter(|runtime| !runtime.has_metadata("OpenHybridizer")) {
        let problem = problem!(
            MissingReference,
            "this is Hybridizer's runtime library, which cannot load our satellites; reference the OpenHybridizer package in its place"
        );
        diagnostics.push(problem.at(Span::file(&runtime.path)));
    }
    let mut is_debug = false;
    for assembly in loader.inputs().iter().map(|&id| loader.get(id)).filter(|assembly| assembly.name() != RUNTIME) {
        let file = Span::file(&assembly.path);
        if let Some(problem) = &assembly.pdb_problem {
            diagnostics.push(
                problem!(
                    BadPdb,
                    "its PDB is not used, because {}; rebuild to get line numbers and names",
                    problem.message
                )
                .at(file.clone()),
            );
        }
        if assembly.is_debug_build() && settings.checked.is_none() {
            diagnostics.push(problem!(DebugBuild, "built as Debug, so kernels check every access and run slower; build as Release, or pass --checked or --unchecked").at(file));
            is_debug = true;
        }
    }
    settings.checked.unwrap_or(is_debug)
}
