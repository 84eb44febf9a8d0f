//! What the tests share: C# in, and a run of the real compiler, g++, nvcc or the program out.
//!
//! ```ignore
//! in_scratch(|folder| {
//!     let assembly = Compilation::new(folder, "Case").text("Case.cs", SOURCE)?.compile()?;
//!     let source = assembly.transcode(Flavor::Omp, &["--checked"])?;
//!     assembly.run(Flavor::Omp, &build_omp(&source, Cxx::Sanitized, &[])?)?.passed()
//! })
//! ```

// Each test program uses only a part of this module.
#![allow(dead_code, unused_imports)]

mod assembly;
mod driver;
mod fixture;
mod process;
mod satellite;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use hybridizer::toolchain::Tools;

pub use assembly::{Assembly, Build, Compilation, Pdb};
pub use driver::{MOCK, build_for_mock};
pub use fixture::Fixture;
pub use hybridizer::toolchain::has_gpu;
pub use process::{Finish, Output};
pub use satellite::{Cxx, Flavor, build_cuda, build_omp, build_portable, check_cuda, check_portable, portable_source};

/// A missing tool is installed, or fails the test.
pub static TOOLS: LazyLock<Tools> = LazyLock::new(|| Tools::provide(&["dotnet", "dotnet8", "nvcc"]).unwrap());

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The host runtime's assembly.
pub fn runtime() -> PathBuf {
    let runtime = repository().join("target/dotnet/Hybridizer.Runtime.CUDAImports.dll");
    assert!(runtime.is_file(), "{} is missing; run the tests with ./dev test", runtime.display());
    runtime
}

/// The compiler under test, which the variable HYBRIDIZER can replace.
pub fn compiler() -> PathBuf {
    let path = env::var_os("HYBRIDIZER").unwrap_or(env!("CARGO_BIN_EXE_hybridizer").into());
    std::path::absolute(path).unwrap()
}

pub fn hybridizer() -> Command {
    TOOLS.command(compiler())
}

/// The .NET CLI in `folder`, with the packages, tools and templates of a new user whose home is `home`.
/// It leaves no server running.
pub fn dotnet(home: &Path, folder: &Path) -> Command {
    let mut command = TOOLS.command("dotnet");
    command.current_dir(folder).env("DOTNET_CLI_HOME", home).env("NUGET_PACKAGES", home.join(".packages"));
    command.envs([
        ("DOTNET_NOLOGO", "1"),
        ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
        ("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1"),
        ("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false"),
        ("DOTNET_ADD_GLOBAL_TOOLS_TO_PATH", "false"),
        ("MSBUILDDISABLENODEREUSE", "1"),
        ("UseSharedCompilation", "false"),
    ]);
    command
}

/// The tools' PATH, with `folder` first.
pub fn path_with(folder: &Path) -> OsString {
    let rest = TOOLS.variable("PATH").unwrap_or_default();
    env::join_paths([folder.to_owned()].into_iter().chain(env::split_paths(&rest))).unwrap()
}

/// Runs `test` in a new folder outside the checkout, which is left for inspection if it fails.
pub fn in_scratch<T>(test: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let folder = tempfile::Builder::new().prefix("hybridizer-test-").tempdir()?.keep();
    let value = test(&folder).with_context(|| format!("the files are in {}", folder.display()))?;
    std::fs::remove_dir_all(folder)?;
    Ok(value)
}

/// Writes a file, and the folders that it needs.
pub fn write(file: impl AsRef<Path>, text: &str) -> Result<()> {
    let file = file.as_ref();
    std::fs::create_dir_all(file.parent().context("a file needs a folder")?)?;
    std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

/// What a folder holds directly, by name.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = std::fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
}

/// Replaces what differs between machines and builds: the scratch folder, the checkout and module ids.
pub fn normalise(text: &str, scratch: &Path) -> String {
    static GUID: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new("(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
    let text = text.replace(&*scratch.to_string_lossy(), "[scratch]");
    GUID.replace_all(&text.replace(&*repository().to_string_lossy(), "[repository]"), "[mvid]").into_owned()
}
