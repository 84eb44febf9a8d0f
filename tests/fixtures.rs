//! Runs each program under fixtures/ on the CPU flavor and on the GPU. With no GPU, its CUDA is only compiled.
//! A program with a parallel loop also runs on the CPU flavor with the GPU's schedules, which are what CUDA gets.
//! Most of those then run on a mock driver, where the runtime follows the manifest as it does on a GPU.
//! If HYBRIDIZER_PREBUILD names a folder, the programs are left there instead, to run on another machine.

mod common;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use common::*;
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let arguments = Arguments::from_args();
    let prebuilt = env::var_os("HYBRIDIZER_PREBUILD").map(PathBuf::from);
    let mut fixtures = Fixture::all()?;
    if let Some(folder) = &prebuilt {
        start_prebuilt(folder)?;
        fixtures.retain(|fixture| fixture.flavors.contains(&Flavor::Cuda));
    }

    let mut trials = Vec::new();
    for fixture in &fixtures {
        for &build in &fixture.builds {
            let (fixture, prebuilt) = (fixture.clone(), prebuilt.clone());
            trials.push(Trial::test(format!("{}::{build:?}", fixture.name), move || {
                let result = match prebuilt {
                    Some(folder) => prebuild(&fixture, build, &folder),
                    None => in_scratch(|folder| test(&fixture, build, folder)),
                };
                result.map_err(|error| format!("{error:#}").into())
            }));
        }
    }
    if prebuilt.is_none() && !arguments.list && !has_gpu() {
        eprintln!("SKIPPED: there is no GPU, so the fixtures' CUDA is compiled but not run.");
    }
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}

fn test(fixture: &Fixture, build: Build, folder: &Path) -> Result<()> {
    let program = fixture.compile(folder, build)?;
    let includes = [fixture.folder()];

    if fixture.flavors.contains(&Flavor::Omp) {
        // Release code is what we transform most, so that is where undefined behaviour would come from.
        let cxx = if build == Build::Release { Cxx::Sanitized } else { Cxx::Optimized };
        let satellite = build_omp(&program.transcode(Flavor::Omp, flags(build))?, cxx, &includes)?;
        program.assembly.run(Flavor::Omp, &satellite)?.passed()?;
    }
    if fixture.flavors.contains(&Flavor::Omp)
        && fixture.has_schedules()?
        && (build == Build::Release || fixture.name.starts_with("parallel/") || fixture.asks_for_mock_driver())
    {
        let is_on_mock = fixture.asks_for_mock_driver() || build == Build::Release && fixture.suits_mock_driver()?;
        let is_portable = is_on_mock && build == Build::Release && !fixture.tries_exports()?;
        let schedule = [&["--schedule", "gpu"][..], if is_portable { &["--portable"] } else { &[] }].concat();
        let source = program.transcode(Flavor::Omp, &[flags(build), &schedule].concat())?;
        let (satellite, disguised) = build_for_mock(&source, &includes)?;
        program.assembly.run(Flavor::Omp, &satellite)?.passed().context("with the GPU's schedules")?;
        if is_on_mock {
            program.assembly.on_mock_driver(&disguised).finish()?.passed().context("on the mock driver")?;
        }
    }
    if fixture.flavors.contains(&Flavor::Cuda) {
        let source = program.transcode(Flavor::Cuda, &[flags(build), &["--portable"]].concat())?;
        let kernels = portable_source(&source);
        if has_gpu() {
            // Each route to the GPU gets one of the builds.
            let (satellite, route) = match kernels.filter(|_| build == Build::Release) {
                Some(kernels) => (build_portable(&kernels, "native", &includes)?, "driver"),
                None => (build_cuda(&source, &includes)?, "exports"),
            };
            program.assembly.command().arg("CUDA").arg(satellite).env("HYBRIDIZER_LAUNCH", route).finish()?.passed()?;
        } else if fixture.builds.last() == Some(&build) {
            // This is the slowest step, and the builds differ in IL more than in what they ask of CUDA.
            match kernels.filter(|_| !is_for_nvcc(fixture)) {
                Some(kernels) => check_portable(&kernels, &includes)?,
                None => check_cuda(&source, &includes)?,
            }
        }
    }
    Ok(())
}

/// With no GPU, nvcc compiles about one fixture in three, and NVRTC the rest.
fn is_for_nvcc(fixture: &Fixture) -> bool {
    fixture.name.bytes().map(usize::from).sum::<usize>().is_multiple_of(3)
}

/// One build has `#line` directives and no checks, and the other the defaults, so that all those forms are compiled.
fn flags(build: Build) -> &'static [&'static str] {
    if build == Build::Debug { &["--generate-line-info", "--unchecked"] } else { &[] }
}

fn start_prebuilt(prebuilt: &Path) -> Result<()> {
    let programs = prebuilt.join("programs");
    if programs.exists() {
        fs::remove_dir_all(&programs)?;
    }
    fs::create_dir_all(programs)?;
    let nvrtc = ["dll", "runtimeconfig.json"].map(|end| runtime().with_file_name(format!("Hybridizer.Nvrtc.{end}")));
    for file in [repository().join("tests/prebuilt/run"), runtime()].into_iter().chain(nvrtc) {
        copy_into(&file, prebuilt)?;
    }
    Ok(())
}

/// A program that fails to build leaves a folder with no CUDA in it, which `run` reports.
fn prebuild(fixture: &Fixture, build: Build, prebuilt: &Path) -> Result<()> {
    let folder = prebuilt.join("programs").join(format!("{}-{build:?}", fixture.name.replace('/', "-")));
    fs::create_dir_all(&folder)?;
    fixture.compile(&folder, build)?.transcode(Flavor::Cuda, &[flags(build), &["--portable"]].concat())?;
    for header in entries(fixture.folder())?.iter().filter(|file| has_extension(file, &["h", "hpp", "cuh"])) {
        copy_into(header, &folder)?;
    }
    if fixture.has_own_runtime() {
        return Ok(());
    }
    // `run` puts the one copy of the runtime back.
    Ok(fs::remove_file(folder.join(runtime().file_name().unwrap_or_default()))?)
}

fn copy_into(file: &Path, folder: &Path) -> Result<()> {
    fs::copy(file, folder.join(file.file_name().unwrap_or_default()))?;
    Ok(())
}
