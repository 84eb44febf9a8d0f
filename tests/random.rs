//! Compares random kernels with the CLR: on the CPU flavor under UBSan, in Debug and Release, and on the GPU if there is one.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HYBRIDIZER_RANDOM_SEED` | the first kernel's seed (default 1); each next kernel has the next seed |
//! | `HYBRIDIZER_RANDOM_COUNT` | how many kernels (default 100) |
//! | `HYBRIDIZER_RANDOM_PREBUILD` | a folder in which to leave the programs and a `run` script, for another machine |
//! | `HYBRIDIZER_RANDOM_CUDA_COUNT` | how many of the prebuilt kernels also get CUDA (default all) |

mod common;
#[path = "random/mod.rs"]
mod generator;

use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use common::*;
use generator::Kernel;

const KERNELS_PER_PROGRAM: usize = 50;

#[test]
fn random_kernels_match_the_clr() -> Result<()> {
    let (first, count) = (number("HYBRIDIZER_RANDOM_SEED", 1)?, number("HYBRIDIZER_RANDOM_COUNT", 100)?);
    ensure!(count > 0, "HYBRIDIZER_RANDOM_COUNT is 0");
    let with_cuda = number("HYBRIDIZER_RANDOM_CUDA_COUNT", count)?;
    let prebuilt = env::var_os("HYBRIDIZER_RANDOM_PREBUILD").map(std::path::absolute).transpose()?;
    if let Some(folder) = &prebuilt {
        start_prebuilt(folder)?;
    }

    let kernels: Vec<_> = (first..first + count).map(generator::generate).collect();
    let jobs = kernels.chunks(KERNELS_PER_PROGRAM).flat_map(|batch| [(batch, Build::Debug), (batch, Build::Release)]);
    let failures = in_parallel(jobs, |(batch, build)| match &prebuilt {
        Some(folder) => {
            let error = prebuild(batch, build, batch[0].seed - first < with_cuda, folder).err()?;
            Some(format!("in the {build:?} program that starts at seed {}: {error:#}", batch[0].seed))
        }
        None => test(batch, build).err().map(|error| blame(batch, build, error)),
    });
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

fn number(variable: &str, default: u64) -> Result<u64> {
    env::var(variable).map_or(Ok(default), |text| text.parse().with_context(|| format!("{variable} is not a number")))
}

/// Runs the jobs on every core, and returns the messages of those that failed.
fn in_parallel<J>(jobs: impl Iterator<Item = J> + Send, run: impl Fn(J) -> Option<String> + Sync) -> Vec<String> {
    let (jobs, failures) = (Mutex::new(jobs), Mutex::new(Vec::new()));
    let next = || jobs.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for failure in std::iter::from_fn(next).filter_map(&run) {
                    failures.lock().unwrap().push(failure);
                }
            });
        }
    });
    failures.into_inner().unwrap()
}

fn compile(batch: &[Kernel], build: Build, folder: &Path) -> Result<Assembly> {
    let mut support = entries(&repository().join("fixtures/support"))?;
    support.retain(|file| has_extension(file, &["cs"]));
    // Random code is full of unused variables and constant conditions.
    let compilation = Compilation::new(folder, "Case").build(build).flag("-warn:0").files(support);
    compilation.text("Program.cs", generator::PROGRAM)?.text("Kernels.cs", &generator::batch_source(batch))?.compile()
}

fn test(batch: &[Kernel], build: Build) -> Result<()> {
    in_scratch(|folder| {
        let assembly = compile(batch, build, folder)?;
        let satellite = build_omp(&assembly.transcode(Flavor::Omp, &[])?, Cxx::Sanitized, &[])?;
        assembly.run(Flavor::Omp, &satellite)?.passed()?;
        if has_gpu() {
            assembly.run(Flavor::Cuda, &build_cuda(&assembly.transcode(Flavor::Cuda, &[])?, &[])?)?.passed()?;
        }
        Ok(())
    })
}

/// Finds one kernel of a failed batch that fails by itself. A crash names none, so the batch is halved.
fn blame(mut batch: &[Kernel], build: Build, mut error: anyhow::Error) -> String {
    let message = format!("{error:#}");
    let named: Vec<_> = batch.iter().filter(|kernel| message.contains(&format!("FAIL {}", kernel.name))).collect();
    let seeds: Vec<_> = named.iter().map(|kernel| kernel.seed).collect();
    if let Some(&shortest) = named.iter().min_by_key(|kernel| kernel.source.len()).filter(|_| batch.len() > 1) {
        let alone = std::slice::from_ref(shortest);
        if let Err(own) = test(alone, build) {
            (batch, error) = (alone, own);
        }
    }
    while batch.len() > 1 {
        let (left, right) = batch.split_at(batch.len() / 2);
        match [left, right].into_iter().find_map(|half| Some((half, test(half, build).err()?))) {
            Some(failed) => (batch, error) = failed,
            None => break,
        }
    }

    let source = if let [kernel] = batch { kernel.source.as_str() } else { "" };
    let others =
        if seeds.len() > 1 { format!("These seeds of its program differ: {seeds:?}\n") } else { String::new() };
    let repeat = format!("HYBRIDIZER_RANDOM_SEED={} HYBRIDIZER_RANDOM_COUNT={}", batch[0].seed, batch.len());
    format!("{repeat} fails in {build:?}: {error:#}\n{others}{source}")
}

fn start_prebuilt(prebuilt: &Path) -> Result<()> {
    let programs = prebuilt.join("programs");
    if programs.exists() {
        fs::remove_dir_all(&programs)?;
    }
    fs::create_dir_all(programs)?;
    fs::copy(repository().join("tests/random/run"), prebuilt.join("run"))?;
    fs::copy(runtime(), prebuilt.join(runtime().file_name().unwrap_or_default()))?;
    Ok(())
}

/// Leaves one archive for each program, as the generated code of thousands of kernels is large.
fn prebuild(batch: &[Kernel], build: Build, with_cuda: bool, prebuilt: &Path) -> Result<()> {
    in_scratch(|folder| {
        let assembly = compile(batch, build, folder)?;
        let mut tar = TOOLS.command("tar");
        tar.arg("-czf").arg(prebuilt.join(format!("programs/{}-{build:?}.tar.gz", batch[0].seed))).current_dir(folder);
        tar.args(["Case.dll", "Case.runtimeconfig.json"]);
        for flavor in [Flavor::Omp, Flavor::Cuda].into_iter().filter(|&flavor| with_cuda || flavor == Flavor::Omp) {
            assembly.transcode(flavor, &[])?;
            tar.arg(flavor.source());
        }
        tar.succeed().map(drop)
    })
}
