//! `hybridizer run`: csc, this compiler, g++ or nvcc, and then the program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io, path};

use anyhow::{Context, Result, bail};

use super::gpu::Gpu;
use super::native::Native;
use super::tools::{identity, step};
use super::{Framework, IMPLICIT_USINGS, Sdk, Tools, cache};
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
    let (flavor, toolchain) = match gpu {
        Some(gpu) => (types::Flavor::Cuda, if gpu.runs_cuda_13() { "nvcc" } else { "nvcc12" }),
        None => (types::Flavor::Omp, "g++"),
    };
    let builder = Builder::new(Tools::provide(&["dotnet", toolchain])?)?;

    let cache = cache::root()?;
    let native = Native::find(&builder.tools, flavor, None)?;
    let compilers = [identity(&env::current_exe()?), identity(&native.program)];
    let key = (&files, texts, &args.options, gpu, compilers, &builder.sdk, &builder.framework);
    let folder = cache::entry(&cache, key, |folder| {
        fs::copy(builder.runtime(&cache)?, folder.join(RUNTIME))?;
        builder.program(folder, &files, &args.options)?;
        builder.transcode(folder, flavor, &args.options)?;
        builder.satellite(folder, flavor, &native, &files)
    })?;

    if args.options.report {
        eprint!("{}", fs::read_to_string(folder.join(REPORT)).context("cannot read the report")?);
    }

    let mut program = builder.tools.command(&builder.dotnet);
    program.arg(folder.join(PROGRAM)).args(args.arguments);
    program.env("HYBRIDIZER_SATELLITE", folder.join(satellite_name(flavor)));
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
    match (flavor, gpu) {
        (Some(_), None) => bail!("--flavor CUDA needs an NVIDIA GPU and its driver; --flavor OMP runs on the CPU"),
        (None, None) => eprintln!("hybridizer: no GPU found, so kernels run on the CPU (OMP flavor)"),
        (None, Some(_)) => eprintln!("hybridizer: kernels run on the GPU (CUDA flavor)"),
        (Some(_), Some(_)) => {}
    }
    Ok(gpu)
}

struct Builder {
    tools: Tools,
    dotnet: PathBuf,
    sdk: Sdk,
    framework: Framework,
}

impl Builder {
    fn new(tools: Tools) -> Result<Builder> {
        let dotnet = tools.locate("dotnet")?;
        let root = dotnet.parent().context("dotnet has no folder")?;
        let (sdk, framework) = (Sdk::find(root, DOTNET_MAJOR)?, Framework::find(root, DOTNET_MAJOR)?);
        Ok(Builder { tools, dotnet, sdk, framework })
    }

    /// The host runtime, from the sources inside this binary.
    fn runtime(&self, cache: &Path) -> Result<PathBuf> {
        let folder = cache::entry(cache, (RUNTIME_SOURCES, &self.sdk, &self.framework), |folder| {
            let sources = tempfile::tempdir_in(folder)?;
            let mut files = Vec::new();
            for (name, text) in RUNTIME_SOURCES {
                let file = sources.path().join(name);
                fs::create_dir_all(file.parent().unwrap_or(sources.path()))?;
                fs::write(&file, text)?;
                files.push(file);
            }
            self.csc(&folder.join(RUNTIME), &files, &["-target:library", "-optimize+", "-warn:0"])?;
            Ok(Vec::new())
        })?;
        Ok(folder.join(RUNTIME))
    }

    fn program(&self, folder: &Path, files: &[PathBuf], options: &Options) -> Result<()> {
        let runtime = format!("-reference:\"{}\"", folder.join(RUNTIME).display());
        let build = if options.debug { "-optimize- -define:DEBUG" } else { "-optimize+" };
        // Annotations alone, so that a program gets no warnings whether or not it uses them.
        let flags = [&runtime, build, "-debug:portable", "-nullable:annotations", "-features:FileBasedProgram"];
        self.csc(&folder.join(PROGRAM), files, &flags)?;
        Ok(fs::write(folder.join(PROGRAM).with_extension("runtimeconfig.json"), self.framework.runtime_config())?)
    }

    fn csc(&self, output: &Path, files: &[PathBuf], flags: &[&str]) -> Result<()> {
        let usings = output.with_extension("Usings.cs");
        fs::write(&usings, IMPLICIT_USINGS)?;
        let quoted = |flag: &str, file: &Path| format!("{flag}\"{}\"", file.display());
        let mut lines = vec!["-nologo -nostdlib -unsafe -deterministic -nowarn:1701,1702".to_owned()];
        lines.push(format!("-define:{}", self.framework.symbols().join(";")));
        lines.extend(flags.iter().map(|&flag| flag.to_owned()));
        lines.extend(self.framework.references().iter().map(|file| quoted("-reference:", file)));
        lines.extend(self.framework.generators().iter().map(|file| quoted("-analyzer:", file)));
        lines.extend(files.iter().chain([&usings]).map(|file| quoted("", file)));
        lines.push(quoted("-out:", output));

        // The references alone can exceed the longest command line on Windows.
        let response = output.with_extension("rsp");
        fs::write(&response, lines.join("\n"))?;
        let mut csc = self.tools.command(&self.dotnet);
        step("the C# compiler", csc.arg(self.sdk.csc()).arg("-noconfig").arg(format!("@{}", response.display())))
    }

    fn transcode(&self, folder: &Path, flavor: types::Flavor, options: &Options) -> Result<()> {
        let mut compiler = self.tools.command(env::current_exe()?);
        compiler.arg("--dll-fullpaths").arg(folder.join(PROGRAM)).args(["--flavors", flavor.name()]);
        compiler.arg("--working-directory").arg(folder).arg("--generate-line-info").args(options.compiler_flags());
        compiler.arg("--report-file").arg(folder.join(REPORT));
        step("compiling the kernels", &mut compiler)
    }

    /// Returns the user's headers that went into it, which are looked for beside the C# files.
    fn satellite(
        &self,
        folder: &Path,
        flavor: types::Flavor,
        native: &Native,
        files: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut flags = Vec::from_iter((flavor == types::Flavor::Cuda).then(|| "-arch=native".into()));
        flags.extend(files.iter().filter_map(|file| file.parent()).flat_map(|include| ["-I".into(), include.into()]));
        native.build(&self.tools, &folder.join(emit::file_name(flavor)), &folder.join(satellite_name(flavor)), &flags)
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
