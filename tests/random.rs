//! Compares random kernels with the CLR, in Debug and Release: on the CPU flavor under UBSan, with its own schedules
//! and with the GPU's, and on the GPU if there is one.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HYBRIDIZER_RANDOM_SUBJECT` | `language`, `nests` or `atomics` (default all three) |
//! | `HYBRIDIZER_RANDOM_SEED` | the first kernel's seed (default 1); each next kernel has the next seed |
//! | `HYBRIDIZER_RANDOM_COUNT` | how many kernels of each subject (default 50) |
//! | `HYBRIDIZER_RANDOM_SIZE` | how large those of `language` are, from 1 to 3 (default 3) |
//! | `HYBRIDIZER_RANDOM_FLAGS` | more flags for the compiler, such as `--checked` |
//! | `HYBRIDIZER_RANDOM_PREBUILD` | a folder in which to leave the programs and a `run` script, for another machine |
//!
//! To run 2,000 nests here, and 500 on a machine that has a GPU, nvcc and .NET's runtime:
//!
//! ```sh
//! export HYBRIDIZER_RANDOM_SUBJECT=nests
//! HYBRIDIZER_RANDOM_COUNT=2000 ./dev exec cargo test --test random
//! HYBRIDIZER_RANDOM_COUNT=500 HYBRIDIZER_RANDOM_PREBUILD=DIR ./dev exec cargo test --test random
//! DIR/run PATH/TO/hybridizer 0 500   # there, with DIR and the compiler copied over
//! ```
//!
//! The script also works here, and is faster without UBSan: `FLAGS="--schedule gpu" ONLY=Release DIR/run COMPILER`.

mod common;
#[path = "random/mod.rs"]
mod generator;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use common::*;
use generator::{Kernel, Subject};
use hybridizer::toolchain::{Framework, Sdk};

const KERNELS_PER_PROGRAM: usize = 50;

#[test]
fn random_kernels_match_the_clr() -> Result<()> {
    let (first, count) = (number("HYBRIDIZER_RANDOM_SEED", 1)?, number("HYBRIDIZER_RANDOM_COUNT", 50)?);
    ensure!(count > 0, "HYBRIDIZER_RANDOM_COUNT is 0");
    let size = number("HYBRIDIZER_RANDOM_SIZE", 3)?.clamp(1, 3) as usize;
    let wanted = env::var("HYBRIDIZER_RANDOM_SUBJECT").ok();
    let subjects: Vec<Vec<_>> = Subject::ALL
        .into_iter()
        .filter(|subject| wanted.as_ref().is_none_or(|wanted| wanted == subject.name()))
        .map(|subject| (first..first + count).map(|seed| subject.generate(seed, size)).collect())
        .collect();
    ensure!(!subjects.is_empty(), "HYBRIDIZER_RANDOM_SUBJECT is not 'language', 'nests' or 'atomics'");
    if let Some(folder) = env::var_os("HYBRIDIZER_RANDOM_PREBUILD") {
        return prebuild(&subjects, Path::new(&folder));
    }
    let batches = subjects.iter().flat_map(|kernels| kernels.chunks(KERNELS_PER_PROGRAM));
    let jobs = batches.flat_map(|batch| [(batch, Build::Debug), (batch, Build::Release)]);
    let failures = in_parallel(jobs, |(batch, build)| test(batch, build).err().map(|error| blame(batch, build, error)));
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

fn support() -> Result<Vec<PathBuf>> {
    let mut files = entries(&repository().join("fixtures/support"))?;
    files.extend(entries(&repository().join("tests/random"))?);
    files.retain(|file| has_extension(file, &["cs"]));
    Ok(files)
}

fn compile(batch: &[Kernel], build: Build, folder: &Path) -> Result<Assembly> {
    // Random code is full of unused variables and constant conditions.
    let compilation = Compilation::new(folder, "Case").build(build).flag("-warn:0").files(support()?);
    compilation.text("Kernels.cs", &generator::batch_source(batch))?.compile()
}

/// The reference is the JIT without its optimiser, which gives 0 for `Math.Min(-0.0, x)` where `x` is 0.
fn run(assembly: &Assembly, flavor: Flavor, satellite: &Path) -> Result<()> {
    assembly.command().env("DOTNET_JITMinOpts", "1").arg(flavor.name()).arg(satellite).finish()?.passed()
}

fn test(batch: &[Kernel], build: Build) -> Result<()> {
    let flags = env::var("HYBRIDIZER_RANDOM_FLAGS").unwrap_or_default();
    // Debug builds stand for unchecked code too.
    let flags: Vec<_> =
        (build == Build::Debug).then_some("--unchecked").into_iter().chain(flags.split_whitespace()).collect();
    in_scratch(|folder| {
        let assembly = compile(batch, build, folder)?;
        let run_on_cpu = |flags: &[&str]| {
            run(&assembly, Flavor::Omp, &build_omp(&assembly.transcode(Flavor::Omp, flags)?, Cxx::Sanitized, &[])?)
        };
        run_on_cpu(&flags)?;
        run_on_cpu(&[&flags[..], &["--schedule", "gpu"]].concat()).context("with the GPU's schedules")?;
        if has_gpu() {
            run(&assembly, Flavor::Cuda, &build_cuda(&assembly.transcode(Flavor::Cuda, &flags)?, &[])?)?;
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
    let repeat = format!(
        "HYBRIDIZER_RANDOM_SUBJECT={} HYBRIDIZER_RANDOM_SEED={} HYBRIDIZER_RANDOM_COUNT={}",
        batch[0].subject.name(),
        batch[0].seed,
        batch.len()
    );
    format!("{repeat} fails in {build:?}: {error:#}\n{others}{source}")
}

/// Leaves sources and the C# compiler, since the assemblies of thousands of kernels are larger and slow to make.
fn prebuild(subjects: &[Vec<Kernel>], folder: &Path) -> Result<()> {
    let root = PathBuf::from(TOOLS.variable("DOTNET_ROOT").context("DOTNET_ROOT is not set")?);
    let (csc, framework) = (Sdk::find(&root, 10)?.csc(), Framework::find(&root, 10)?);
    let mut roslyn = entries(csc.parent().context("csc is in no folder")?)?;
    roslyn.retain(|file| file.is_file());
    let shared = [support()?, vec![runtime()]].concat();
    for (name, files) in [("csc", roslyn), ("references", framework.references()), ("shared", shared)] {
        fs::create_dir_all(folder.join(name))?;
        for file in files {
            fs::copy(&file, folder.join(name).join(file.file_name().unwrap_or_default()))?;
        }
    }
    fs::copy(repository().join("tests/random/run"), folder.join("run"))?;
    write(folder.join("shared/Case.runtimeconfig.json"), &framework.runtime_config())?;
    if folder.join("programs").exists() {
        fs::remove_dir_all(folder.join("programs"))?;
    }
    subjects.iter().flat_map(|kernels| kernels.chunks(KERNELS_PER_PROGRAM)).try_for_each(|batch| {
        let name = format!("programs/{}-{}.cs", batch[0].seed, batch[0].subject.name());
        write(folder.join(name), &generator::batch_source(batch))
    })
}
