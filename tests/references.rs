//! Large libraries that only the host calls, from the SDK: they must change nothing about the kernels.

mod common;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use common::{Compilation, Cxx, Finish, Flavor, TOOLS, build_omp, in_scratch, repository};
use hybridizer::toolchain::Sdk;

const LIBRARIES: [&str; 5] = [
    "Newtonsoft.Json.dll",
    "Microsoft.Build.dll",
    "Microsoft.Build.Framework.dll",
    "Roslyn/bincore/Microsoft.CodeAnalysis.dll",
    "Roslyn/bincore/Microsoft.CodeAnalysis.CSharp.dll",
];

fn program(folder: &Path) -> Compilation {
    Compilation::new(folder, "Host").files([repository().join("tests/references/Host.cs")])
}

/// The generated code, without the manifest.
fn code(source: &Path) -> Result<String> {
    let text = fs::read_to_string(source)?;
    Ok(text[..text.find(r#"{"version":"#).context("there is no manifest")?].to_owned())
}

#[test]
fn libraries_that_only_the_host_calls_change_nothing() -> Result<()> {
    let alone = in_scratch(|folder| code(&program(folder).compile()?.transcode(Flavor::Omp, &[])?))?;
    in_scratch(|folder| {
        let sdk = Sdk::find(Path::new(&TOOLS.variable("DOTNET_ROOT").context("DOTNET_ROOT is not set")?), 10)?;
        let mut compilation = program(folder).flag("-define:LIBRARIES");
        for library in LIBRARIES.map(|name| sdk.folder.join(name)) {
            let copy = folder.join(library.file_name().context("a library has a name")?);
            fs::copy(library, &copy)?;
            compilation = compilation.flag(&format!("-reference:\"{}\"", copy.display()));
        }
        let assembly = compilation.compile()?;
        let output = assembly.transcoder(Flavor::Omp).succeed()?;
        ensure!(output.stderr.is_empty(), "{output}");
        let source = folder.join(Flavor::Omp.source());
        ensure!(code(&source)? == alone, "the libraries have changed the kernels");
        assembly.run(Flavor::Omp, &build_omp(&source, Cxx::Sanitized, &[])?)?.passed()
    })
}
