//! The command lines of projects that were written for Hybridizer.

use std::fs;

use anyhow::{Result, ensure};

use crate::common::{Compilation, Finish, check_cuda, entries, hybridizer, in_scratch, write};
use crate::messages;

const PROGRAM: &str = r#"
using Hybridizer.Runtime.CUDAImports;
[IntrinsicInclude("mine.cuh")]
public class Kernels
{
    [IntrinsicFunction("twice")] static int Twice(int x) => 2 * x;
    [EntryPoint] public static void Run(int[] a) => a[0] = Twice(a[0]);
}"#;

#[test]
fn a_hybridizer_command_line_gives_the_files_that_its_build_compiles() -> Result<()> {
    in_scratch(|folder| {
        let assembly = Compilation::new(folder, "Case").library().text("Case.cs", PROGRAM)?.compile()?;
        fs::rename(folder.join("Case.pdb"), folder.join("Moved.pdb"))?;
        write(folder.join("include/mine.cuh"), "\u{feff}#include \"detail/twice.cuh\"\n")?;
        write(folder.join("include/detail/twice.cuh"), "__device__ inline int twice(int x) { return 2 * x; }\n")?;
        let transcoder = |headers: &str| {
            let mut command = hybridizer();
            command.current_dir(folder).args(["--input", "Case.dll", "--flavor", "CUDA", "--out", "generated"]);
            command.args(["--jit-cuda-version", "13.1", "--jit-compil-options", "-I.;--std=c++17", "-ufp", "-uha"]);
            command.args(["--pdb-fullpaths", "Moved.pdb", "--license", "key", "--lines-per-file", "9", "--java"]);
            command.args(["--config", "a.xml", "--debug-output", "--trace-level", "2", "--opt", "3", "--line-info"]);
            command.args(["--inline-threshold", "9", "--host-abi", "upstream", "--additional-jit-headers", headers]);
            command
        };
        insta::assert_snapshot!("missing_header", messages(&mut transcoder("mine.cuh=elsewhere"), 0, folder)?);

        let headers = "mine.cuh=include;cuda_fp16.h=/include";
        let output = transcoder(headers).arg("--display-license-details").succeed()?;
        ensure!(output.stdout.contains("CUDA, OMP") && output.stderr.is_empty(), "{output}");
        let generated = folder.join("generated");
        ensure!(generated.join("hybridizer.generated.cpp").is_file());
        ensure!(fs::read_to_string(generated.join("hybridizer.all.cuda.cu"))?.contains("Case.cs\""));
        check_cuda(&generated.join("hybridizer.wrappers.cu"), &[])?;

        write(generated.join("mine.cuh"), "// The user's own.\n")?;
        transcoder(headers).succeed()?;
        assert_eq!(fs::read_to_string(generated.join("mine.cuh"))?, "// The user's own.\n");

        fs::remove_file(assembly.folder().join("Case.dll"))?;
        messages(&mut transcoder(headers), 1, folder)?;
        let left = entries(&generated)?;
        ensure!(!left.iter().any(|file| crate::common::has_extension(file, &["cu", "cpp"])), "{left:?}");
        Ok(())
    })
}

#[test]
fn the_licence_is_shown_with_no_input() -> Result<()> {
    let output = hybridizer().arg("--display-license-details").succeed()?;
    ensure!(output.stdout.contains("Flavors available: CUDA, OMP"), "{output}");
    Ok(())
}
