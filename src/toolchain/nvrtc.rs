//! Builds a portable satellite. NVRTC is never loaded here: the program in `dotnet/Nvrtc` finds or fetches it, and calls it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use super::csharp::CSharp;
use super::{Tools, dotnet_roots};
use crate::embedded::NVRTC_SOURCES;

/// The versions of .NET that can build that program.
const DOTNET_MAJORS: std::ops::Range<u32> = 8..30;
/// For a small program, .NET's start is a third of the build.
const FAST_START: [(&str, &str); 4] = [
    ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
    ("DOTNET_TieredPGO", "0"),
    ("DOTNET_gcConcurrent", "0"),
    ("DOTNET_EnableDiagnostics", "0"),
];

pub(super) struct Request<'a> {
    /// The device code, which has its manifest beside it.
    pub source: &'a Path,
    pub output: &'a Path,
    pub architectures: Option<&'a str>,
    pub is_quick: bool,
    pub may_download: bool,
    pub flags: &'a [OsString],
}

pub(super) enum Outcome {
    /// With the author's headers that went into it.
    Built(Vec<PathBuf>),
    /// NVRTC's errors, as lines for MSBuild.
    BadCode(String),
    /// Likewise, about one of the author's headers, which nvcc may accept.
    BadHeader(String),
    /// A sentence that says what to install.
    Unavailable(String),
    NeedsDownload,
}

pub(super) fn build(tools: &Tools, request: &Request) -> Result<Outcome> {
    let roots = tools.variable("DOTNET_ROOT").map(PathBuf::from).into_iter().chain(dotnet_roots());
    let newest = |root: PathBuf| DOTNET_MAJORS.rev().find_map(|major| CSharp::find(tools, &root, major).ok());
    let csharp = roots.into_iter().find_map(newest).context("GPU code needs the .NET SDK, 8 or later, on PATH")?;
    let mut command = csharp.start(&csharp.embedded("Hybridizer.Nvrtc.dll", NVRTC_SOURCES, "-target:exe")?);
    command.envs(FAST_START).args([request.source, request.output]).args(request.is_quick.then_some("--quick"));
    command.args(request.architectures.iter().flat_map(|list| ["--architectures", list]));
    command.args((!request.may_download).then_some("--no-download")).arg("--").args(request.flags);

    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context("cannot start dotnet")?;
    let text = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
    Ok(match output.status.code() {
        Some(0) => {
            let headers = fs::read_to_string(request.source.with_added_extension("headers"))?;
            Outcome::Built(headers.lines().map(PathBuf::from).collect())
        }
        Some(1) => bail!(text),
        Some(2) => Outcome::BadCode(text),
        Some(3) => Outcome::BadHeader(text),
        Some(4) => Outcome::Unavailable(text),
        Some(5) => Outcome::NeedsDownload,
        _ => bail!("NVRTC has crashed ({}); please report this, with {}", output.status, request.source.display()),
    })
}
