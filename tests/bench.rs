//! Keeps the benchmarks building and their kernels right. Nothing here is timed.

mod common;

use std::fs;

use anyhow::Result;
use common::*;

#[test]
fn the_benchmark_kernels_give_the_right_results() -> Result<()> {
    in_scratch(|folder| {
        let bench = repository().join("bench");
        let sources = [entries(&bench.join("Kernels"))?, entries(&bench.join("Harness"))?].concat();
        let program = Compilation::new(folder, "Bench").files(sources).implicit_usings()?.compile()?;
        check_cuda(&program.transcode(Flavor::Cuda, &["--fma"])?, &[])?;

        let satellite = build_omp(&program.transcode(Flavor::Omp, &[])?, Cxx::Sanitized, &[])?;
        fs::create_dir(folder.join("cpu"))?;
        fs::rename(satellite, folder.join("cpu/libBench_OMP.so"))?;
        let output = program.command().args(["--cpu", "--small", "--seed=1"]).succeed()?;
        assert!(output.stdout.ends_with("Every result is correct.\n"), "{output}");
        Ok(())
    })
}

#[test]
fn the_baselines_compile() -> Result<()> {
    in_scratch(|folder| {
        for file in entries(&repository().join("bench/Baselines"))? {
            fs::copy(&file, folder.join(file.file_name().unwrap()))?;
        }
        // libraries.cu needs cuBLAS and cuSPARSE, which the toolkit that we install lacks.
        ["kernels.cu", "nests.cu", "programs.cu", "peaks.cu"]
            .iter()
            .try_for_each(|file| check_cuda(&folder.join(file), &[]))
    })
}

#[test]
fn the_host_benchmarks_transcode() -> Result<()> {
    in_scratch(|folder| {
        let host = repository().join("bench/Host");
        let mut sources = [entries(&host)?, entries(&host.join("Ports"))?].concat();
        sources.retain(|file| has_extension(file, &["cs"]));
        sources.extend(
            ["option_pricer/Pricer.cs", "heat_solver/Plate.cs"].map(|file| repository().join("examples").join(file)),
        );
        let program = Compilation::new(folder, "Host").files(sources).implicit_usings()?.compile()?;
        assert!(fs::read_to_string(program.transcode(Flavor::Cuda, &[])?)?.contains("hybridizer_run_TopK_int"));
        Ok(())
    })
}
