//! Generated code through g++, nvcc and NVRTC, with warnings as errors.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Finish, TOOLS, hybridizer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    Cuda,
    Omp,
}

impl Flavor {
    pub fn name(self) -> &'static str {
        match self {
            Flavor::Cuda => "CUDA",
            Flavor::Omp => "OMP",
        }
    }

    /// The name of the generated file.
    pub fn source(self) -> &'static str {
        match self {
            Flavor::Cuda => "hybridizer.all.cuda.cu",
            Flavor::Omp => "hybridizer.all.omp.cpp",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Cxx {
    /// As users build it.
    Optimized,
    /// Undefined behaviour ends the program.
    Sanitized,
}

/// Builds the CPU satellite beside `source`.
pub fn build_omp(source: &Path, cxx: Cxx, includes: &[&Path]) -> Result<PathBuf> {
    let satellite = source.with_file_name("libCase_OMP.so");
    let mut gxx = native("g++", source, includes, &satellite);
    gxx.args(["-fopenmp", "-fPIC", "-shared", "-Wall", "-Wextra", "-Werror", "-Wl,--no-undefined"]);
    match cxx {
        Cxx::Optimized => gxx.args(["-O2", "-fno-math-errno"]),
        Cxx::Sanitized => gxx.args(["-O0", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]),
    };
    gxx.succeed()?;
    Ok(satellite)
}

/// Builds the CUDA satellite beside `source`, for this machine's GPU.
pub fn build_cuda(source: &Path, includes: &[&Path]) -> Result<PathBuf> {
    let satellite = source.with_file_name("Case_CUDA.dll");
    nvcc(source, includes, &satellite).args(["-O3", "-arch=native", "-Xcompiler=-fPIC", "-shared"]).succeed()?;
    Ok(satellite)
}

/// Takes `source` through every stage of nvcc for the oldest GPU that it supports. Needs no GPU.
pub fn check_cuda(source: &Path, includes: &[&Path]) -> Result<()> {
    nvcc(source, includes, &source.with_extension("o")).args(["-c", "-O0", "-arch=sm_75", "-Xptxas=-O1"]).succeed()?;
    Ok(())
}

/// The device code beside `source`, if that was written with `--portable` and needs no exports.
pub fn portable_source(source: &Path) -> Option<PathBuf> {
    Some(source.with_file_name("hybridizer.kernels.cu")).filter(|kernels| kernels.exists())
}

/// Builds the portable satellite beside the device code, with NVRTC.
pub fn build_portable(kernels: &Path, architectures: &str, includes: &[&Path]) -> Result<PathBuf> {
    run_nvrtc(kernels, architectures, includes, &[])
}

/// For code that will not run. Optimising a large program would take a minute, and find no more errors of ours.
pub fn check_portable(kernels: &Path, includes: &[&Path]) -> Result<()> {
    let is_large = fs::metadata(kernels)?.len() > 100_000;
    run_nvrtc(kernels, "75", includes, if is_large { &["--Ofast-compile=max"] } else { &[] }).map(drop)
}

fn run_nvrtc(kernels: &Path, architectures: &str, includes: &[&Path], flags: &[&str]) -> Result<PathBuf> {
    let satellite = kernels.with_file_name("Case_CUDA.dll");
    let mut build = satellite_builder(kernels, &satellite, architectures);
    build.args(flags);
    let output = build.args(includes.iter().flat_map(|include| ["-I".as_ref(), include.as_os_str()])).succeed()?;
    ensure!(!output.stderr.contains("warning") && !output.stderr.contains("nvcc builds"), "{output}");
    Ok(satellite)
}

/// Further arguments go to NVRTC.
pub(super) fn satellite_builder(kernels: &Path, satellite: &Path, architectures: &str) -> Command {
    let mut command = hybridizer();
    command.arg("satellite").arg(kernels).arg("--output").arg(satellite).args(["--architectures", architectures, "--"]);
    command
}

fn nvcc(source: &Path, includes: &[&Path], output: &Path) -> Command {
    let mut nvcc = native("nvcc", source, includes, output);
    nvcc.args(["-Werror=all-warnings", "-Xcompiler=-Werror"]);
    nvcc
}

fn native(compiler: &str, source: &Path, includes: &[&Path], output: &Path) -> Command {
    let mut command = TOOLS.command(compiler);
    command.arg(source).arg("-o").arg(output).arg("-std=c++17");
    for include in includes {
        command.arg("-I").arg(include);
    }
    command
}
