//! One compilation, from assemblies to the text of each flavor's file.

pub use crate::abi::Host;
use crate::diag::{Diagnostic, Diagnostics, Span};
use crate::intrinsics::{Builtins, Intrinsics, Support};
use crate::ir::{Module, Options, Target};
use crate::metadata::Loader;
use crate::program::{ClosedWorld, Program, collectives, find_entry_points};
use crate::types::{Flavor, RUNTIME, Types, is_upstream_runtime};
use crate::{abi, cxx, emit, passes, problem};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` checks, but for Hybridizer's runtime only if an input was built as Debug.
    pub checked: Option<bool>,
    pub passes: passes::Settings,
    /// `None` goes by the flavor.
    pub target: Option<Target>,
    pub line_info: bool,
    /// Also writes what NVRTC builds a satellite from, unless the program needs exports.
    pub portable: bool,
    /// `None` goes by the runtime assembly that the inputs use.
    pub host: Option<Host>,
    /// Has upstream's runtime send lengths with its arrays.
    pub hybrid_arrays: bool,
    /// The width of `Vector<T>`. `None` is what .NET gives it on this machine, but for Hybridizer's runtime.
    pub vector_bits: Option<u32>,
    /// Takes the report in place of standard output, after what it has.
    pub report_file: Option<PathBuf>,
}

/// The text of the flavor's files, or `None` if there are errors.
pub fn compile(
    loader: &Loader,
    builtins: &Builtins,
    flavor: Flavor,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Option<emit::Output> {
    let support = Support::new(flavor);
    let knows_native = |name: &str| support.knows(name);
    let mut types = Types::new(loader, flavor, &knows_native).map_err(|problem| diagnostics.push(problem)).ok()?;
    let (host, library) = choose_host(loader, settings, diagnostics);
    let target = settings.target.unwrap_or(if flavor == Flavor::Cuda { Target::Gpu } else { Target::Cpu });
    let options =
        Options { checked: check_inputs(loader, settings, host, diagnostics), host: host.traits(library), target };
    types.tracks_covariance = options.checked && options.host.inspects_arguments;
    types.memory_holds_array = options.host.inspects_arguments;
    types.vector_bytes = settings.vector_bits.or((host == Host::Open).then(own_vector_bits)).map(|bits| bits / 8);
    let module = Module::new(&types, options);
    let intrinsics = Intrinsics::new(&types, &support, builtins);
    let program = Program::new(&module, &intrinsics);

    let mut entries = find_entry_points(&program, diagnostics);
    let collectives = collectives::find(&program, &mut entries, diagnostics);
    let world = ClosedWorld::new(&program, &mut entries, diagnostics);
    crate::program::define_subtype_test(&module, &world, &entries);
    if diagnostics.has_errors() {
        // The other kernels may have errors that only lowering finds.
        program.keep_compilable(&mut entries);
    }
    let known_errors = diagnostics.errors();
    let survey = (host == Host::Upstream).then(|| abi::upstream::Survey::new(&module, &entries));
    let lowered = passes::run(&module, entries, &collectives, &settings.passes, diagnostics);
    write_report(&lowered.report_text, settings).unwrap_or_else(|error| diagnostics.push(error));
    // Upstream's exports have errors of their own to find, in the kernels that were lowered.
    if diagnostics.errors() > if survey.is_some() { known_errors } else { 0 } {
        return None;
    }
    let mut unit = cxx::Unit::new(&module, &support, &world, &lowered, settings.passes.float_mode, settings.line_info);
    let mut exports = abi::exports(&module, &mut unit, &world, &lowered, &collectives);
    if let Some(survey) = &survey {
        let (program, world, lowered, wrappers) = (&program, &world, &lowered, &exports.wrappers[..]);
        let sources = abi::upstream::Sources { program, world, lowered, survey, wrappers };
        exports.upstream = Some(abi::upstream::exports(&sources, &mut unit, settings.hybrid_arrays, diagnostics));
    }
    let is_portable = settings.portable && target == Target::Gpu && host == Host::Open && !imports_satellite(loader);
    (!diagnostics.has_errors())
        .then(|| emit::render(flavor, target, settings.passes.float_mode, &support, &unit, &exports, is_portable))
}

/// Whether an input has a `DllImport` of a wrapper, or of anything else in its own CUDA satellite.
fn imports_satellite(loader: &Loader) -> bool {
    loader.inputs().iter().map(|&id| loader.get(id)).any(|assembly| {
        let own = format!("{}_CUDA", assembly.name());
        let is_own = |library: &str| library.strip_suffix(".dll").unwrap_or(library).ends_with(&own);
        assembly.native_imports().any(|(library, symbol)| is_own(library) || symbol.starts_with("hybridizer_"))
    })
}

/// .NET leaves AVX-512 aside unless it is told otherwise.
fn own_vector_bits() -> u32 {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        return 256;
    }
    128
}

fn write_report(text: &str, settings: &Settings) -> Result<(), Diagnostic> {
    let Some(file) = settings.report_file.as_ref().filter(|_| settings.passes.reports) else {
        // The reader may be `head`, which does not wait for all of it.
        _ = std::io::stdout().write_all(text.as_bytes());
        return Ok(());
    };
    let written =
        File::options().create(true).append(true).open(file).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| problem!(Unwritable, "cannot write the report: {error}").at(Span::file(file)))
}

/// The ABI to export, and the runtime library that the inputs were compiled against.
fn choose_host(loader: &Loader, settings: &Settings, diagnostics: &mut Diagnostics) -> (Host, Host) {
    let runtime = loader.find(RUNTIME).ok().map(|id| loader.get(id));
    let Some(theirs) = runtime.filter(|runtime| is_upstream_runtime(runtime)) else {
        return (settings.host.unwrap_or_default(), Host::Open);
    };
    if settings.host == Some(Host::Open) {
        let problem = problem!(
            MissingReference,
            "this is Hybridizer's runtime library, which cannot load a satellite for '--host-abi open'; drop that flag, or reference the OpenHybridizer package in its place"
        );
        diagnostics.push(problem.at(Span::file(&theirs.path)));
    }
    (Host::Upstream, Host::Upstream)
}

/// Warns about the inputs, and decides whether kernels are checked.
fn check_inputs(loader: &Loader, settings: &Settings, host: Host, diagnostics: &mut Diagnostics) -> bool {
    let mut is_debug = false;
    for assembly in loader.inputs().iter().map(|&id| loader.get(id)).filter(|assembly| assembly.name() != RUNTIME) {
        let file = Span::file(&assembly.path);
        if let Some(problem) = &assembly.pdb_problem {
            let (reason, remedy) = (&problem.message.reason, problem.message.advice.as_deref().unwrap_or("rebuild"));
            let problem =
                problem!(BadPdb, "its PDB is not used, because {reason}"; "{remedy} to get line numbers and names");
            diagnostics.push(problem.at(file.clone()));
        }
        if host == Host::Upstream && assembly.is_debug_build() && settings.checked.is_none() {
            diagnostics.push(problem!(DebugBuild, "built as Debug, so kernels check every access and run slower; build as Release, or pass --checked or --unchecked").at(file));
            is_debug = true;
        }
    }
    settings.checked.unwrap_or(host == Host::Open || is_debug)
}
