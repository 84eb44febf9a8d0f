//! Compares random kernels with the CLR, in Debug and Release: on the CPU flavor under UBSan, with its own schedules
//! and with the GPU's, and on the GPU if there is one.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HYBRIDIZER_RANDOM_SUBJECT` | `language`, `nests`, `schedules`, `atomics`, `programs`, `chains` or `handlers` (default all) |
//! | `HYBRIDIZER_RANDOM_SEED` | the first kernel's seed (default 1); each next kernel has the next seed |
//! | `HYBRIDIZER_RANDOM_COUNT` | how many kernels of each subject (default 50, 10 of `programs`, 24 of `chains`, 2 of `handlers`) |
//! | `HYBRIDIZER_RANDOM_SIZE` | how large those of `language` are, from 1 to 3 (default 3) |
//! | `HYBRIDIZER_RANDOM_BATCH` | how many kernels a program holds (default 50) |
//! | `HYBRIDIZER_RANDOM_BUILD` | `Debug` or `Release` (default both) |
//! | `HYBRIDIZER_RANDOM_FLAGS` | more flags for the compiler, such as `--unchecked` |
//! | `HYBRIDIZER_RANDOM_PREBUILD` | a folder to which to add the programs and a `run` script, for another machine |
//!
//! The subject `schedules` is for the GPU's schedules alone. The test prints how many kernels got each of those and how
//! many ran it, and with the default seeds each must run. For `programs` it counts fusions and plans likewise.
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
#[path = "random/tally.rs"]
mod tally;

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use common::*;
use generator::{Kernel, Subject};
use tally::Tally;

#[test]
fn random_kernels_match_the_clr() -> Result<()> {
    let first = number("HYBRIDIZER_RANDOM_SEED", 1)?;
    let count = Some(number("HYBRIDIZER_RANDOM_COUNT", u64::MAX)?).filter(|&count| count != u64::MAX);
    ensure!(count != Some(0), "HYBRIDIZER_RANDOM_COUNT is 0");
    let size = number("HYBRIDIZER_RANDOM_SIZE", 3)?.clamp(1, 3) as usize;
    let wanted = env::var("HYBRIDIZER_RANDOM_SUBJECT").ok();
    let subjects: Vec<Vec<_>> = Subject::ALL
        .into_iter()
        .filter(|subject| wanted.as_ref().is_none_or(|wanted| wanted == subject.name()))
        .map(|subject| {
            (first..first + count.unwrap_or(subject.default_count())).map(|seed| subject.generate(seed, size)).collect()
        })
        .collect();
    ensure!(!subjects.is_empty(), "HYBRIDIZER_RANDOM_SUBJECT is none of {:?}", Subject::ALL.map(Subject::name));
    let (per_program, wanted) =
        (number("HYBRIDIZER_RANDOM_BATCH", 50)?.max(1), env::var("HYBRIDIZER_RANDOM_BUILD").ok());
    let mut builds = vec![Build::Debug, Build::Release];
    builds.retain(|build| wanted.as_ref().is_none_or(|wanted| *wanted == format!("{build:?}")));
    ensure!(!builds.is_empty(), "HYBRIDIZER_RANDOM_BUILD is not 'Debug' or 'Release'");
    let batches = subjects.iter().flat_map(|kernels| kernels.chunks(per_program as usize));
    let jobs = batches.flat_map(|batch| builds.iter().map(move |&build| (batch, build)));
    if let Some(folder) = env::var_os("HYBRIDIZER_RANDOM_PREBUILD") {
        return prebuild(jobs, Path::new(&folder));
    }
    // Their copies make these slow to compile, so the second build gets only some.
    let jobs = jobs.map(|(batch, build)| match (batch[0].subject, build) {
        (Subject::Schedules | Subject::Programs | Subject::Chains, Build::Debug) => {
            (&batch[..batch.len().div_ceil(3)], build)
        }
        _ => (batch, build),
    });
    let (schedules, programs) = (Tally::default(), Tally::default());
    let tally_of = |subject| if subject == Subject::Programs { &programs } else { &schedules };
    let failures = in_parallel(jobs, |(batch, build)| {
        test(batch, build, tally_of(batch[0].subject)).err().map(|error| blame(batch, build, error))
    });
    let has = |subject| subjects.iter().any(|kernels| kernels[0].subject == subject);
    for subject in [Subject::Schedules, Subject::Programs].into_iter().filter(|&subject| has(subject)) {
        // The harness would hide what a test that passes prints.
        write!(stderr(), "\n{}", tally_of(subject))?;
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    if first == 1 && count.is_none() && env::var_os("HYBRIDIZER_RANDOM_FLAGS").is_none() {
        has(Subject::Schedules).then(|| schedules.require_all_run()).transpose()?;
        has(Subject::Programs).then(|| programs.require_all_plans_run()).transpose()?;
    }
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
fn run(assembly: &Assembly, flavor: Flavor, satellite: &Path) -> Result<String> {
    let output = assembly.command().env("DOTNET_JITMinOpts", "1").arg(flavor.name()).arg(satellite).finish()?;
    output.passed().map(|()| output.stderr)
}

fn test(batch: &[Kernel], build: Build, tally: &Tally) -> Result<()> {
    let flags = env::var("HYBRIDIZER_RANDOM_FLAGS").unwrap_or_default();
    // Debug builds stand for unchecked code too.
    let flags: Vec<_> =
        (build == Build::Debug).then_some("--unchecked").into_iter().chain(flags.split_whitespace()).collect();
    in_scratch(|folder| {
        let assembly = compile(batch, build, folder)?;
        let run_on_cpu = |source: &Path| run(&assembly, Flavor::Omp, &build_omp(source, Cxx::Sanitized, &[])?);
        let subject = batch[0].subject;
        if !matches!((subject, build), (Subject::Schedules, _) | (Subject::Programs | Subject::Chains, Build::Release))
        {
            run_on_cpu(&assembly.transcode(Flavor::Omp, &flags)?)?;
        }
        let scheduled = assembly.transcode(Flavor::Omp, &[&flags[..], &["--schedule", "gpu"]].concat())?;
        match subject {
            Subject::Schedules => tally.instrument(&scheduled)?,
            Subject::Programs => tally.instrument_plans(&scheduled)?,
            _ => {}
        }
        let (satellite, disguised) = match subject {
            Subject::Programs => build_for_mock(&scheduled, &[]).map(|(own, disguised)| (own, Some(disguised)))?,
            _ => (build_omp(&scheduled, Cxx::Sanitized, &[])?, None),
        };
        tally.read(&run(&assembly, Flavor::Omp, &satellite).context("with the GPU's schedules")?);
        // There the runtime carries out the plans, with graphs and running ahead.
        if let Some(disguised) = disguised {
            let mut command = assembly.on_mock_driver(&disguised);
            command.env("DOTNET_JITMinOpts", "1").finish()?.passed().context("on the mock driver")?;
        }
        if has_gpu() {
            run(&assembly, Flavor::Cuda, &build_cuda(&assembly.transcode(Flavor::Cuda, &flags)?, &[])?)?;
        }
        Ok(())
    })
}

/// Finds one kernel of a failed batch that fails by itself. A crash names none, so the batch is halved.
fn blame(mut batch: &[Kernel], build: Build, mut error: anyhow::Error) -> String {
    let (message, tally) = (format!("{error:#}"), &Tally::default());
    let named: Vec<_> = batch.iter().filter(|kernel| message.contains(&format!("FAIL {}", kernel.name))).collect();
    let seeds: Vec<_> = named.iter().map(|kernel| kernel.seed).collect();
    if let Some(&shortest) = named.iter().min_by_key(|kernel| kernel.source.len()).filter(|_| batch.len() > 1) {
        let alone = std::slice::from_ref(shortest);
        if let Err(own) = test(alone, build, tally) {
            (batch, error) = (alone, own);
        }
    }
    while batch.len() > 1 {
        let (left, right) = batch.split_at(batch.len() / 2);
        match [left, right].into_iter().find_map(|half| Some((half, test(half, build, tally).err()?))) {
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

/// Leaves the assemblies, with the source to read and the script that runs them.
fn prebuild<'a>(jobs: impl Iterator<Item = (&'a [Kernel], Build)> + Send, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("programs"))?;
    fs::copy(repository().join("tests/random/run"), folder.join("run"))?;
    fs::copy(runtime(), folder.join(runtime().file_name().context("the runtime has no name")?))?;
    let leave = |(batch, build): (&[Kernel], Build)| {
        in_scratch(|scratch| {
            let program = folder.join(format!("programs/{}-{}-{build:?}", batch[0].seed, batch[0].subject.name()));
            compile(batch, build, scratch)?;
            fs::create_dir_all(&program)?;
            for file in ["Case.dll", "Case.pdb", "Case.runtimeconfig.json", "Kernels.cs"] {
                fs::copy(scratch.join(file), program.join(file))?;
            }
            Ok(())
        })
    };
    let failures = in_parallel(jobs, |job| leave(job).err().map(|error| format!("{error:#}")));
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}
