//! The command line, and the exit codes.

mod arguments;

use crate::diag::{Code, Diagnostic, Diagnostics, render_excerpt, render_msbuild};
use crate::intrinsics::Builtins;
use crate::metadata::Loader;
use crate::{emit, pipeline, toolchain};
use annotate_snippets::Renderer;
use arguments::{Arguments, Command, Transcode};
use clap::{CommandFactory, Parser};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

const BAD_INPUT: u8 = 1;
const OUR_BUG: u8 = 70;
/// Passes recurse along call chains and nested statements, up to limits that this has room for.
const STACK_BYTES: usize = 1 << 30;

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    std::panic::set_hook(Box::new(|panic| {
        if !crate::metadata::is_guarding() {
            let (what, at) = (
                panic.payload_as_str().unwrap_or("a panic"),
                panic.location().map(ToString::to_string).unwrap_or_default(),
            );
            eprintln!(
                "hybridizer : error HYB0000: this is a bug in hybridizer {}, not in your program.",
                env!("CARGO_PKG_VERSION")
            );
            eprintln!("Please report it with the command line, the assemblies and this detail: {what} (at {at})");
        }
    }));
    match arguments {
        Arguments { command: Some(Command::Run(run)), .. } => toolchain::run(run).unwrap_or_else(|error| {
            eprintln!("hybridizer : error : {error:#}");
            BAD_INPUT.into()
        }),
        Arguments { explain: Some(code), .. } => explain(&code),
        Arguments { transcode, .. } => run_transcode(&transcode),
    }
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
    if arguments.assemblies().is_empty() {
        Arguments::command()
            .error(
                clap::error::ErrorKind::MissingRequiredArgument,
                "name the assemblies to compile with --dll-fullpaths",
            )
            .exit()
    }
    let code = std::thread::scope(|scope| {
        let work = || {
            let diagnostics = transcode(arguments);
            let code = if diagnostics.has_errors() { BAD_INPUT } else { 0 };
            diagnostics.into_sorted().iter().for_each(report);
            code
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .ok()
            .and_then(|thread| thread.join().ok())
            .unwrap_or(OUR_BUG)
    });
    if code != 0 {
        arguments
            .flavors(&mut Diagnostics::default())
            .into_iter()
            .for_each(|flavor| emit::remove_output(&arguments.output(flavor)));
    }
    code.into()
}

fn transcode(arguments: &Transcode) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let (flavors, mut builtins) = (arguments.flavors(&mut diagnostics), Builtins::default());
    arguments.builtins().iter().filter_map(|path| builtins.read(path).err()).for_each(|error| diagnostics.push(error));
    let loader = Loader::open(&arguments.assemblies(), &toolchain::dotnet_roots())
        .map_err(|errors| errors.into_iter().for_each(|error| diagnostics.push(error)));
    let (Ok(loader), false) = (loader, diagnostics.has_errors()) else { return diagnostics };
    let settings = arguments.settings();
    let files: Vec<_> = flavors
        .iter()
        .filter_map(|&flavor| {
            Some((flavor, pipeline::compile(&loader, &builtins, flavor, &settings, &mut diagnostics)?))
        })
        .collect();
    if !diagnostics.has_errors() {
        files
            .iter()
            .filter_map(|(flavor, text)| emit::write_output(&arguments.output(*flavor), text).err())
            .for_each(|error| diagnostics.push(error));
    }
    diagnostics
}

fn report(diagnostic: &Diagnostic) {
    let mut text = render_msbuild(diagnostic);
    if std::io::stderr().is_terminal() {
        let renderer = if std::env::var_os("NO_COLOR").is_some() { Renderer::plain() } else { Renderer::styled() };
        text.extend(diagnostic.span.as_ref().and_then(|span| render_excerpt(span, &renderer)));
    }
    std::io::stderr().write_all(text.as_bytes()).ok();
}
