//! The command line, and the exit codes.

mod arguments;
mod upstream;

use crate::diag::{Code, Diagnostic, Diagnostics, render_excerpt, render_msbuild};
use crate::intrinsics::{Builtins, report_unmatched};
use crate::metadata::Loader;
use crate::types::Flavor;
use crate::{emit, pipeline, problem, toolchain};
use annotate_snippets::Renderer;
use arguments::{Arguments, Command, Transcode};
use clap::{CommandFactory, Parser};
use std::io::{IsTerminal, Write};
use std::panic::PanicHookInfo;
use std::process::ExitCode;

const BAD_INPUT: u8 = 1;
const OUR_BUG: u8 = 70;
/// Passes recurse along call chains and nested statements, up to limits that this has room for.
const STACK_BYTES: usize = 1 << 30;

pub fn main() -> ExitCode {
    let arguments = Arguments::parse_from(upstream::with_long_flags(std::env::args_os()));
    std::panic::set_hook(Box::new(report_bug));
    match arguments {
        Arguments { command: Some(command), .. } => run_command(command),
        Arguments { explain: Some(code), .. } => explain(&code),
        Arguments { transcode, .. } => run_transcode(&transcode),
    }
}

fn run_command(command: Command) -> ExitCode {
    let outcome = std::panic::catch_unwind(|| match command {
        Command::Run(arguments) => toolchain::run(arguments),
        Command::Satellite(arguments) => toolchain::satellite(arguments),
    });
    match outcome {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            eprintln!("hybridizer : error : {error:#}");
            BAD_INPUT.into()
        }
        Err(_) => OUR_BUG.into(),
    }
}

fn report_bug(panic: &PanicHookInfo) {
    if crate::metadata::is_guarding() {
        return;
    }
    let problem = problem!(Bug, "this is a bug in hybridizer {}, not in your program", env!("CARGO_PKG_VERSION"));
    let what = panic.payload_as_str().and_then(|text| text.lines().next()).unwrap_or("no message");
    let at = panic.location().map(ToString::to_string).unwrap_or_default();
    let note = format!("please report it with the command line, the assemblies and this detail: {what} (at {at})");
    report(&Diagnostic { notes: vec![note], ..problem.into() });
}

fn explain(code: &str) -> ExitCode {
    let Some(entry) = Code::parse(code).and_then(Code::explanation) else {
        Arguments::command()
            .error(clap::error::ErrorKind::InvalidValue, format!("'{code}' is not one of hybridizer's codes"))
            .exit()
    };
    writeln!(std::io::stdout(), "{entry}").ok();
    ExitCode::SUCCESS
}

fn run_transcode(arguments: &Transcode) -> ExitCode {
    if arguments.upstream.display_license_details {
        write!(std::io::stdout(), "{}", upstream::LICENSE_DETAILS).ok();
        if arguments.assemblies().is_empty() {
            return ExitCode::SUCCESS;
        }
    }
    if arguments.assemblies().is_empty() {
        Arguments::command()
            .error(
                clap::error::ErrorKind::MissingRequiredArgument,
                "name the assemblies to compile with --dll-fullpaths",
            )
            .exit()
    }
    let code = std::thread::scope(|scope| {
        let work = move || {
            assert!(!arguments.crash, "--crash was given");
            let diagnostics = transcode(arguments);
            let code = if diagnostics.has_errors() { BAD_INPUT } else { 0 };
            diagnostics.into_sorted().iter().for_each(report);
            code
        };
        // A limit on address space, which clusters often set, can refuse the full stack.
        let spawn = |bytes| std::thread::Builder::new().stack_size(bytes).spawn_scoped(scope, work).ok();
        match spawn(STACK_BYTES).or_else(|| spawn(STACK_BYTES / 16)) {
            Some(thread) => thread.join().unwrap_or(OUR_BUG),
            None => std::panic::catch_unwind(work).unwrap_or(OUR_BUG),
        }
    });
    if code != 0 {
        let mut misspelt = Diagnostics::default();
        let named = arguments.flavors(&mut misspelt);
        let stale = if misspelt.has_errors() { &[Flavor::Cuda, Flavor::Omp] } else { &named[..] };
        let others = stale.iter().flat_map(|&flavor| arguments.upstream.jit_files(flavor));
        others.for_each(|(name, _)| emit::remove_output(&arguments.folder().join(name)));
        stale.iter().for_each(|&flavor| arguments.remove_output(flavor));
    }
    code.into()
}

fn transcode(arguments: &Transcode) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let (flavors, mut builtins) = (arguments.flavors(&mut diagnostics), Builtins::default());
    arguments.builtins().iter().filter_map(|path| builtins.read(path).err()).for_each(|error| diagnostics.push(error));
    let loader = Loader::open(&arguments.assemblies(), &arguments.upstream.pdbs(), &toolchain::dotnet_roots())
        .map_err(|errors| errors.into_iter().for_each(|error| diagnostics.push(error)));
    let (Ok(mut loader), false) = (loader, diagnostics.has_errors()) else { return diagnostics };
    let references = arguments.reference_list.iter().flat_map(std::fs::read_to_string).collect::<String>();
    loader.references.extend(references.lines().map(Into::into));
    let settings = arguments.settings();
    let files: Vec<_> = flavors
        .iter()
        .filter_map(|&flavor| {
            Some((flavor, pipeline::compile(&loader, &builtins, flavor, &settings, &mut diagnostics)?))
        })
        .collect();
    if arguments.skip_empty && diagnostics.found_no_kernels() {
        flavors.iter().for_each(|&flavor| arguments.remove_output(flavor));
        return Diagnostics::default();
    }
    report_unmatched(&builtins, &loader, &mut diagnostics);
    if !diagnostics.has_errors() {
        files.iter().for_each(|(flavor, output)| write_files(arguments, *flavor, output, &mut diagnostics));
    }
    diagnostics
}

fn write_files(arguments: &Transcode, flavor: Flavor, output: &emit::Output, diagnostics: &mut Diagnostics) {
    let (folder, text) = (arguments.folder(), &output.source);
    if let Err(error) = emit::write_output(&arguments.output(flavor), text.as_bytes()) {
        return diagnostics.push(error);
    }
    if output.portable.is_none() {
        arguments.remove_portable_output(flavor);
    }
    let portable = emit::PORTABLE_FILES.into_iter().zip(output.portable.iter().flatten().map(String::as_str));
    for (name, text) in portable.chain(arguments.upstream.jit_files(flavor).iter().copied()) {
        emit::write_output(&folder.join(name), text.as_bytes()).unwrap_or_else(|error| diagnostics.push(error));
    }
    if text.contains("\n#include \"") {
        let sources = arguments.upstream.headers().map(|(_, source)| source);
        emit::supply_vocabulary(sources, &folder).unwrap_or_else(|error| diagnostics.push(error));
    }
    for (name, source) in arguments.upstream.headers() {
        if source.join(name).is_file() {
            emit::copy_header(name.as_ref(), &source, &folder).unwrap_or_else(|error| diagnostics.push(error));
        } else if text.contains(&format!("\n#include \"{name}\"")) {
            let place = source.display();
            diagnostics
                .push(problem!(MissingHeader, "there is no '{name}' in '{place}'; correct --additional-jit-headers"));
        }
    }
}

fn report(diagnostic: &Diagnostic) {
    let mut text = render_msbuild(diagnostic);
    if std::io::stderr().is_terminal() {
        let renderer = if std::env::var_os("NO_COLOR").is_some() { Renderer::plain() } else { Renderer::styled() };
        text.extend(diagnostic.span.as_ref().and_then(|span| render_excerpt(span, &renderer)));
    }
    std::io::stderr().write_all(text.as_bytes()).ok();
}
