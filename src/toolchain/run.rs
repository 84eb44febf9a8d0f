//! `hybridizer run`: csc, this compiler, NVRTC or g++, and then the program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io, path};

use anyhow::{Context, Result, bail};

use super::csharp::CSharp;
use super::gpu::Gpu;
use super::native::Native;
use super::nvrtc::{self, Outcome};
use super::tools::{identity, step};
use super::{Tools, cache};
use crate::embedded::RUNTIME_SOURCES;
use crate::{emit, types};

const DOTNET_MAJOR: u32 = 10;
const RUNTIME: &str = "Hybridizer.Runtime.CUDAImports.dll";
const PACKAGE: &str = "OpenHybridizer";
const PROGRAM: &str = "App.dll";
const REPORT: &str = "report.txt";

#[derive(clap::Args)]
pub struct RunArgs {
    /// The program's C# source
    #[arg(required = true, value_name = "FILE.cs")]
    files: Vec<PathBuf>,

    /// Where the kernels run [default: CUDA if there is a GPU, otherwise OMP]
    #[arg(long, ignore_case = true)]
    flavor: Option<Flavor>,

    #[command(flatten)]
    options: Options,

    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

#[derive(clap::Args, Hash)]
struct Options {
    /// Build the C# as Debug
    #[arg(long)]
    debug: bool,

    /// Check bounds, nulls and division [default]
    #[arg(long, conflicts_with = "unchecked")]
    checked: bool,

    /// Leave those checks out
    #[arg(long)]
    unchecked: bool,

    /// Allow fused multiply-add
    #[arg(long)]
    fma: bool,

    /// Allow float sums to be added in any order
    #[arg(long)]
    reassociate: bool,

    /// Allow both of those, and approximate math
    #[arg(long)]
    fast_math: bool,

    /// Print how each loop runs to standard error, before the program starts
    #[arg(long)]
    report: bool,
}

impl Options {
    fn compiler_flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            (self.checked, "--checked"),
            (self.unchecked, "--unchecked"),
            (self.fma, "--fma"),
            (self.reassociate, "--reassociate"),
            (self.fast_math, "--fast-math"),
            (self.report, "--report"),
        ];
        flags.into_iter().filter_map(|(given, flag)| given.then_some(flag))
    }
}

#[derive(clap::ValueEnum, Clone, Copy)]
#[value(rename_all = "UPPER")]
enum Flavor {
    Cuda,
    Omp,
}

fn satellite_name(flavor: types::Flavor) -> &'static str {
    match flavor {
        types::Flavor::Cuda => "App_CUDA.dll",
        types::Flavor::Omp if cfg!(windows) => "App_OMP.dll",
        types::Flavor::Omp => "libApp_OMP.so",
    }
}

/// Builds the program, unless the cache has it, and runs it.
pub fn run(args: RunArgs) -> Result<ExitCode> {
    let read = |file: &PathBuf| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let texts = args.files.iter().map(read).collect::<Result<Vec<_>>>()?;
    args.files.iter().zip(&texts).try_for_each(|(file, text)| check_directives(file, text))?;
    let files = args.files.iter().map(path::absolute).collect::<io::Result<Vec<_>>>()?;

    let gpu = choose_gpu(args.flavor)?;
    let flavor = if gpu.is_some() { types::Flavor::Cuda } else { types::Flavor::Omp };
    let tools = Tools::provide(if gpu.is_some() { &["dotnet"] } else { &["dotnet", "g++"] })?;
    let dotnet = tools.locate("dotnet")?;
    let csharp = CSharp::find(&tools, dotnet.parent().context("dotnet has no folder")?, DOTNET_MAJOR)?;
    let builder = Builder { tools: &tools, csharp: &csharp, files: &files, options: &args.options };

    let cxx = match gpu.is_none().then(|| Native::find(&tools, flavor, None)).transpose() {
        Err(missing) if args.flavor.is_none() => {
            eprintln!("hybridizer: the OMP flavor is skipped, because {missing:#}");
            None
        }
        found => found?,
    };
    let compilers = (identity(&env::current_exe()?), cxx.as_ref().map(|cxx| identity(&cxx.program)));
    let key = (&files, texts, &args.options, gpu, compilers, &csharp.sdk, &csharp.framework);
    let folder = cache::entry(&cache::root()?, key, |folder| {
        fs::copy(csharp.embedded(RUNTIME, RUNTIME_SOURCES, "-target:library")?, folder.join(RUNTIME))?;
        builder.program(folder)?;
        builder.transcode(folder, flavor)?;
        match (gpu, &cxx) {
            (Some(gpu), _) => builder.gpu_satellite(folder, gpu),
            (None, Some(cxx)) => builder.native_satellite(folder, flavor, &tools, cxx),
            (None, None) => Ok(Vec::new()),
        }
    })?;

    if args.options.report {
        eprint!("{}", fs::read_to_string(folder.join(REPORT)).context("cannot read the report")?);
    }

    let (mut program, satellite) = (csharp.start(&folder.join(PROGRAM)), folder.join(satellite_name(flavor)));
    program.args(&args.arguments).envs(satellite.exists().then_some(("HYBRIDIZER_SATELLITE", &satellite)));
    hand_over(program).context("cannot start the program")
}

/// The `#:` lines of a file-based app are for `dotnet run`. Here the runtime takes the place of our own package.
fn check_directives(file: &Path, text: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(text);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let is_in_header = |line: &str| line.is_empty() || line.starts_with(['#', '/', '*']);
    for (line, number) in lines.take_while(|(line, _)| is_in_header(line)) {
        let Some(directive) = line.strip_prefix("#:") else { continue };
        let place = format!("{}({number})", file.display());
        match directive.split([' ', '\t', '@']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
            ["package", name, ..] if name.eq_ignore_ascii_case(PACKAGE) => {}
            ["sdk", "Microsoft.NET.Sdk"] => {}
            ["property", ..] => eprintln!("hybridizer: {place}: '{line}' is ignored, since MSBuild does not run"),
            _ => bail!("{place}: '{line}' needs MSBuild; use 'dotnet run {}'", file.display()),
        }
    }
    Ok(())
}

fn choose_gpu(flavor: Option<Flavor>) -> Result<Option<Gpu>> {
    if let Some(Flavor::Omp) = flavor {
        return Ok(None);
    }
    let gpu = Gpu::first();
    if let Some(obstacle) = gpu.and_then(Gpu::obstacle) {
        anyhow::ensure!(flavor.is_none(), "{obstacle}");
        eprintln!("hybridizer: kernels run on the CPU (OMP flavor), because {obstacle}");
        return Ok(None);
    }
    match (flavor, gpu) {
        (Some(_), None) => bail!("--flavor CUDA needs an NVIDIA GPU and its driver; --flavor OMP runs on the CPU"),
        (None, None) => eprintln!("hybridizer: no GPU found, so kernels run on the CPU (OMP flavor)"),
        (None, Some(_)) => eprintln!("hybridizer: kernels run on the GPU (CUDA flavor)"),
        (Some(_), Some(_)) => {}
    }
    Ok(gpu)
}

struct Builder<'a> {
    tools: &'a Tools,
    csharp: &'a CSharp<'a>,
    files: &'a [PathBuf],
    options: &'a Options,
}

impl Builder<'_> {
    fn program(&self, folder: &Path) -> Result<()> {
        let runtime = format!("-reference:\"{}\"", folder.join(RUNTIME).display());
        let build = if self.options.debug { "-optimize- -define:DEBUG" } else { "-optimize+" };
        // Annotations alone, so that a program gets no warnings whether or not it uses them.
        let flags = [&runtime, build, "-debug:portable", "-nullable:annotations", "-features:FileBasedProgram"];
        self.csharp.compile(&folder.join(PROGRAM), self.files, &flags)
    }

    fn transcode(&self, folder: &Path, flavor: types::Flavor) -> Result<()> {
        let mut compiler = self.tools.command(env::current_exe()?);
        compiler.arg("--dll-fullpaths").arg(folder.join(PROGRAM)).args(["--flavors", flavor.name(), "--portable"]);
        compiler.arg("--working-directory").arg(folder).arg("--generate-line-info").args(self.options.compiler_flags());
        compiler.arg("--report-file").arg(folder.join(REPORT));
        step("compiling the kernels", &mut compiler)
    }

    /// The user's headers are looked for beside the C# files.
    fn include_flags(&self) -> impl Iterator<Item = OsString> {
        self.files.iter().filter_map(|file| file.parent()).flat_map(|include| ["-I".into(), include.into()])
    }

    /// Returns the user's headers that went into it.
    fn gpu_satellite(&self, folder: &Path, gpu: Gpu) -> Result<Vec<PathBuf>> {
        let flavor = types::Flavor::Cuda;
        let (source, output) = (&folder.join(emit::PORTABLE_FILES[0]), &folder.join(satellite_name(flavor)));
        let flags = &self.include_flags().collect::<Vec<_>>();
        let request =
            nvrtc::Request { source, output, architectures: Some("native"), is_quick: true, may_download: true, flags };
        let refusal = match source.exists().then(|| nvrtc::build(self.tools, &request)).transpose()? {
            Some(Outcome::Built(headers)) => return Ok(headers),
            Some(Outcome::BadCode(errors)) => bail!("NVRTC failed:\n{errors}"),
            Some(Outcome::BadHeader(errors)) => Some(format!("NVRTC failed:\n{errors}")),
            Some(Outcome::Unavailable(why)) => Some(why),
            Some(Outcome::NeedsDownload) | None => None,
        };
        // An nvcc that is there can stand in for NVRTC. One is installed only for a program that needs exports.
        if let (Some(refusal), Err(_)) = (refusal, Native::find(self.tools, flavor, None)) {
            bail!(refusal);
        }
        let tools = Tools::provide(&[if gpu.runs_cuda_13() { "nvcc" } else { "nvcc12" }])?;
        self.native_satellite(folder, flavor, &tools, &Native::find(&tools, flavor, None)?)
    }

    /// Likewise.
    fn native_satellite(
        &self,
        folder: &Path,
        flavor: types::Flavor,
        tools: &Tools,
        native: &Native,
    ) -> Result<Vec<PathBuf>> {
        let flags =
            (flavor == types::Flavor::Cuda).then(|| "-arch=native".into()).into_iter().chain(self.include_flags());
        let (source, output) = (folder.join(emit::file_name(flavor)), folder.join(satellite_name(flavor)));
        native.build(tools, &source, &output, &flags.collect::<Vec<_>>())
    }
}

/// Replaces this process, so that signals and the exit status are the program's own.
#[cfg(unix)]
fn hand_over(mut program: Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(&mut program))
}

#[cfg(not(unix))]
fn hand_over(mut program: Command) -> io::Result<ExitCode> {
    // An `ExitCode` has only eight bits.
    std::process::exit(program.status()?.code().unwrap_or(1))
}
