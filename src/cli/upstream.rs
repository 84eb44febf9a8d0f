//! The flags that projects written for Hybridizer pass.

use super::arguments::{items, path};
use crate::abi::Host;
use crate::emit::JIT_FILES;
use crate::types::Flavor;
use clap::{Args, ValueEnum};
use std::ffi::OsString;
use std::path::PathBuf;

const FOR_UPSTREAM: &str = "For Hybridizer projects";
const IGNORED: &str = "Accepted for Hybridizer projects, with no effect";

pub const LICENSE_DETAILS: &str = concat!(
    "hybridizer ",
    env!("CARGO_PKG_VERSION"),
    " is free software (GPL-3.0-or-later) and needs no licence key. Generated code is yours.\n",
    "Flavors available: CUDA, OMP\n"
);

#[derive(Clone, Copy, ValueEnum)]
enum HostAbi {
    Open,
    Upstream,
}

#[derive(Args)]
pub struct Flags {
    /// The runtime library that will load the satellite [default: the one that the assemblies use]
    #[arg(long, value_name = "RUNTIME", ignore_case = true, help_heading = FOR_UPSTREAM)]
    host_abi: Option<HostAbi>,
    /// Have Hybridizer's runtime send every array's lengths. Also -uha
    #[arg(long, help_heading = FOR_UPSTREAM)]
    pub use_hybrid_arrays: bool,
    /// Items of HEADER=FOLDER. Each header is copied beside the generated code
    #[arg(long, value_name = "LIST", help_heading = FOR_UPSTREAM)]
    additional_jit_headers: Vec<String>,
    /// PDBs that are not beside their assemblies
    #[arg(long, value_name = "LIST", help_heading = FOR_UPSTREAM)]
    pdb_fullpaths: Vec<String>,
    /// Print the licence and the flavors that are available
    #[arg(long, help_heading = FOR_UPSTREAM)]
    pub display_license_details: bool,
    /// The value is ignored: there is no JIT. Writes hybridizer.wrappers.cu and hybridizer.generated.cpp too
    #[arg(long, value_name = "VERSION", help_heading = FOR_UPSTREAM)]
    jit_cuda_version: Option<String>,
    /// The value is ignored, and the same two files are written
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, help_heading = FOR_UPSTREAM)]
    jit_compil_options: Option<String>,

    /// Virtual calls never need function pointers. Also -ufp
    #[arg(long, help_heading = IGNORED)]
    use_function_pointers: bool,
    /// No licence is needed
    #[arg(long, value_name = "KEY", num_args = 0..=1, help_heading = IGNORED)]
    license: Option<Option<String>>,
    /// Nothing is ever sent
    #[arg(long, help_heading = IGNORED)]
    no_telemetry: bool,
    /// Each flavor is one file
    #[arg(long, value_name = "N", help_heading = IGNORED)]
    lines_per_file: Option<String>,
    /// No Java wrappers are written
    #[arg(long, value_name = "VALUE", num_args = 0..=1, help_heading = IGNORED)]
    java: Option<Option<String>>,
    /// No configuration file is read
    #[arg(long, value_name = "FILE", help_heading = IGNORED)]
    config: Option<String>,
    /// The generated code is always readable
    #[arg(long, value_name = "VALUE", num_args = 0..=1, help_heading = IGNORED)]
    debug_output: Option<Option<String>>,
    /// See --report
    #[arg(long, value_name = "LEVEL", help_heading = IGNORED)]
    trace_level: Option<String>,
    /// Code is always optimised
    #[arg(long, value_name = "LEVEL", help_heading = IGNORED)]
    opt: Option<String>,
    /// Inlining is left to nvcc
    #[arg(long, value_name = "N", help_heading = IGNORED)]
    inline_threshold: Option<String>,
}

impl Flags {
    pub fn host(&self) -> Option<Host> {
        self.host_abi.map(|abi| match abi {
            HostAbi::Open => Host::Open,
            HostAbi::Upstream => Host::Upstream,
        })
    }

    pub fn pdbs(&self) -> Vec<PathBuf> {
        items(&self.pdb_fullpaths).map(path).collect()
    }

    /// The files to write beside a flavor's own, with their text.
    pub fn jit_files(&self, flavor: Flavor) -> &'static [(&'static str, &'static str)] {
        let is_asked = self.jit_cuda_version.is_some() || self.jit_compil_options.is_some();
        if is_asked && flavor == Flavor::Cuda { &JIT_FILES } else { &[] }
    }

    /// Each header's name, and its folder.
    pub fn headers(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let pairs = items(&self.additional_jit_headers).map(|item| item.split_once('=').unwrap_or((item, ".")));
        pairs.map(|(name, folder)| (name.trim(), path(folder.trim())))
    }
}

/// Spells out the short flags of several letters, which clap would read as several flags.
pub fn with_long_flags(arguments: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut is_ours = true;
    arguments.map(move |argument| {
        is_ours &= argument != "--";
        match argument.to_str() {
            Some("-ufp") if is_ours => "--use-function-pointers".into(),
            Some("-uha") if is_ours => "--use-hybrid-arrays".into(),
            _ => argument,
        }
    })
}
