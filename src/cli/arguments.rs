//! The flags, and the lists and paths in them.

use crate::diag::Diagnostics;
use crate::ir::Target;
use crate::passes::{self, PASSES};
use crate::pipeline::Settings;
use crate::program::FloatMode;
use crate::types::Flavor;
use crate::{emit, problem, toolchain};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

/// Compiles the kernels of .NET assemblies to CUDA C++, or to C++ for the CPU.
#[derive(Parser)]
#[command(
    name = "hybridizer",
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true,
    args_override_self = true
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub transcode: Transcode,
    /// Explain a diagnostic code, such as HYB0101
    #[arg(long, value_name = "CODE")]
    pub explain: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile one C# file and run it
    Run(toolchain::RunArgs),
    /// Build a generated file into the library that a program loads
    Satellite(toolchain::SatelliteArgs),
}

#[derive(Args)]
pub struct Transcode {
    /// The assemblies, separated by ';'. Those that they refer to are found beside them
    #[arg(long, value_name = "LIST", alias = "input")]
    dll_fullpaths: Vec<String>,
    /// CUDA, OMP (the CPU) or both [default: CUDA if this machine has a GPU, else OMP]
    #[arg(long, value_name = "LIST", alias = "flavor")]
    flavors: Vec<String>,
    /// The folder for hybridizer.all.cuda.cu and hybridizer.all.omp.cpp
    #[arg(long, value_name = "DIR", default_value = ".", alias = "out")]
    working_directory: String,
    /// .builtins files that map methods to native functions. The standard ones are built in
    #[arg(long, value_name = "LIST")]
    builtins: Vec<String>,
    /// Add #line directives, so that debuggers and profilers show the C# source
    #[arg(long, alias = "line-info")]
    generate_line_info: bool,
    /// Also write the device code alone, from which 'satellite' builds with NVRTC and needs no nvcc
    #[arg(long)]
    portable: bool,
    /// Check indices, null references, casts and divisors [default]
    #[arg(long, overrides_with = "unchecked")]
    checked: bool,
    /// Leave those checks out [default for Release builds with --host-abi upstream]
    #[arg(long, overrides_with = "checked")]
    unchecked: bool,
    /// Allow a product and a sum to be fused, which can change the last bit
    #[arg(long)]
    fma: bool,
    /// Allow the terms of a float sum to be added in any order, which is the same on every run
    #[arg(long)]
    reassociate: bool,
    /// Like --fma and --reassociate, and also allow approximate float division, sine, exponential and logarithm
    #[arg(long)]
    fast_math: bool,
    /// The width of Vector<T> where the program will run: 128, 256 or 512 [default: as on this machine]
    #[arg(long, value_name = "BITS", hide_possible_values = true, value_parser = PossibleValuesParser::new(["128", "256", "512"]).try_map(|bits| bits.parse::<u32>()))]
    vector_bits: Option<u32>,
    /// Write only the general form of each kernel and loop, without faster copies for special cases
    #[arg(long)]
    no_specialize: bool,
    /// Print how each loop runs, on how many threads, and what keeps a serial one in order
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    pub upstream: super::upstream::Flags,
    /// For the MSBuild targets: a file that names the assemblies that the inputs may refer to, one on each line.
    #[arg(long, hide = true)]
    pub reference_list: Option<PathBuf>,
    /// For the MSBuild targets, which every dependent project gets: with no kernels, say nothing and leave no file.
    #[arg(long, hide = true)]
    pub skip_empty: bool,
    /// For the MSBuild targets and `run`, which show the report again when nothing is rebuilt: a file to add it to.
    #[arg(long, hide = true)]
    report_file: Option<PathBuf>,
    /// Prints the IR after the last pass to standard error.
    #[arg(long, hide = true)]
    dump_ir: bool,
    /// Prints the IR after a pass to standard error.
    #[arg(long, hide = true, value_name = "PASS", value_parser = PossibleValuesParser::new(PASSES.iter().map(|pass| pass.name)))]
    dump_ir_after: Option<String>,
    /// Gives the CPU flavor the GPU's schedules, so that tests can run them without a GPU.
    #[arg(long, hide = true)]
    schedule: Option<Schedule>,
    /// Takes routines to lack an instruction, to test what becomes of the copies and plans that need it.
    #[arg(long, hide = true)]
    without_instruction: Option<String>,
    /// Fails as a bug of ours would, to test what the user then sees.
    #[arg(long, hide = true)]
    pub crash: bool,
}

pub fn items(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(';')).map(str::trim).filter(|item| !item.is_empty())
}

/// MSBuild writes backslashes on every system.
pub fn path(text: &str) -> PathBuf {
    let literal = PathBuf::from(text);
    if cfg!(windows) || literal.exists() { literal } else { text.replace('\\', "/").into() }
}

impl Transcode {
    pub fn assemblies(&self) -> Vec<PathBuf> {
        items(&self.dll_fullpaths).map(path).collect()
    }

    pub fn builtins(&self) -> Vec<PathBuf> {
        // Some projects copy the file to the working directory, and name it as it is there.
        let copied = |file: &PathBuf| Some(self.folder().join(file)).filter(|copy| !file.exists() && copy.is_file());
        items(&self.builtins).map(path).map(|file| copied(&file).unwrap_or(file)).collect()
    }

    pub fn folder(&self) -> PathBuf {
        path(&self.working_directory)
    }

    pub fn output(&self, flavor: Flavor) -> PathBuf {
        self.folder().join(emit::file_name(flavor))
    }

    /// Removes what an earlier run has left of a flavor.
    pub fn remove_output(&self, flavor: Flavor) {
        emit::remove_output(&self.output(flavor));
        self.remove_portable_output(flavor);
    }

    pub fn remove_portable_output(&self, flavor: Flavor) {
        if flavor == Flavor::Cuda {
            emit::PORTABLE_FILES.iter().for_each(|name| emit::remove_output(&self.folder().join(name)));
        }
    }

    pub fn flavors(&self, diagnostics: &mut Diagnostics) -> Vec<Flavor> {
        let names: Vec<_> = items(&self.flavors).flat_map(|item| item.split(',')).map(str::trim).collect();
        if names.is_empty() {
            return vec![if toolchain::has_gpu() { Flavor::Cuda } else { Flavor::Omp }];
        }
        let known = [Flavor::Cuda, Flavor::Omp];
        for name in names.iter().filter(|name| !known.iter().any(|flavor| flavor.name().eq_ignore_ascii_case(name))) {
            diagnostics.push(problem!(UnknownFlavor, "there is no flavor '{name}'; use CUDA, or OMP for the CPU"));
        }
        known.into_iter().filter(|flavor| names.iter().any(|name| flavor.name().eq_ignore_ascii_case(name))).collect()
    }

    pub fn settings(&self) -> Settings {
        let float_mode = FloatMode::new(self.fma, self.reassociate, self.fast_math);
        let checked = (self.checked || self.unchecked).then_some(self.checked);
        let last_pass = PASSES.last().filter(|_| self.dump_ir).map(|pass| pass.name.into());
        let dump_ir_after = self.dump_ir_after.clone().or(last_pass);
        Settings {
            checked,
            passes: passes::Settings {
                float_mode,
                general_only: self.no_specialize,
                reports: self.report,
                dump_ir_after,
                without_instruction: self.without_instruction.clone(),
            },
            target: self.schedule.map(|Schedule::Gpu| Target::Gpu),
            line_info: self.generate_line_info,
            portable: self.portable,
            host: self.upstream.host(),
            hybrid_arrays: self.upstream.use_hybrid_arrays,
            vector_bits: self.vector_bits,
            report_file: self.report_file.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Schedule {
    Gpu,
}
