//! What results cannot show about collectives and atomics: which code they become, and what is refused.

mod common;

use std::fs;

use anyhow::Result;
use common::*;

fn compile(folder: &std::path::Path, text: &str) -> Result<Assembly> {
    let text = format!("using Hybridizer.Runtime.CUDAImports;\nvar runner = HybRunner.Auto();\n{text}");
    Compilation::new(folder, "App").text("app.cs", &text)?.implicit_usings()?.compile()
}

#[test]
fn a_satellite_holds_only_the_collectives_that_are_called() -> Result<()> {
    const PROGRAM: &str = "runner.ExclusiveScan(new IntResidentArray(1), new IntResidentArray(1), 0, new Xor());
struct Xor : IOperator<int> { public int Apply(int a, int b) => a ^ b; }";
    in_scratch(|folder| {
        let code = fs::read_to_string(compile(folder, PROGRAM)?.transcode(Flavor::Cuda, &["--checked"])?)?;
        let headers: Vec<_> = code.lines().filter(|line| line.starts_with("#include <cub/")).collect();
        assert_eq!(headers, ["#include <cub/device/device_scan.cuh>"]);
        assert_eq!(code.matches("HYB_EXPORT int").count(), 1);
        Ok(())
    })
}

#[test]
fn what_cub_cannot_run_is_an_error_at_its_line() -> Result<()> {
    const TYPES: &str = "runner.Sum(new ResidentArrayGeneric<Half>(1));
runner.SortPairs(new IntResidentArray(1), new ResidentArrayGeneric<(System.Numerics.Matrix4x4, int)>(1));";
    const OPERATORS: &str = "runner.Reduce(new IntResidentArray(1), 0, new Checked());
runner.Reduce(new IntResidentArray(1), 0, new Biased());
runner.Reduce(new IntResidentArray(1), 0, new PerThread());
struct Checked : IOperator<int> { public int Apply(int a, int b) => checked(a + b); }
struct Biased : IOperator<int> { public static int Bias = 1; public int Apply(int a, int b) => a + b + Bias; }
struct PerThread : IOperator<int> { public int Apply(int a, int b) => threadIdx.x; }";
    for (program, errors) in [
        (TYPES, &[(3, "not 'Half'"), (4, "64 bytes")][..]),
        (OPERATORS, &[(6, "'Checked' can throw"), (4, "'Biased.Bias'"), (8, "depends on the thread")]),
    ] {
        in_scratch(|folder| {
            let output = compile(folder, program)?.transcoder(Flavor::Cuda).finish()?;
            assert_eq!(output.status.code(), Some(1), "{output}");
            for (line, words) in errors {
                let place = format!("app.cs({line},");
                assert!(output.stderr.lines().any(|text| text.contains(&place) && text.contains(words)), "{output}");
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn an_atomic_expression_is_native_where_the_hardware_has_its_operator() -> Result<()> {
    const PROGRAM: &str = "class Kernels {
    [EntryPoint] static void Add(float[] x) => AtomicExpr.apply(ref x[0], x[1], (a, b) => a + b);
    [EntryPoint] static void Or(int[] x) => AtomicExpr.apply(ref x[0], x[1], (a, b) => b | a);
    [EntryPoint] static void Max(long[] x) => AtomicExpr.apply(ref x[0], x[1], System.Math.Max);
}";
    in_scratch(|folder| {
        let file = fs::read_to_string(compile(folder, PROGRAM)?.transcode(Flavor::Cuda, &["--unchecked"])?)?;
        let code = &file[file.find("namespace app").expect("the generated code")..];
        assert!(["add", "or", "max"].iter().all(|name| code.contains(&format!("hyb::atomic_{name}("))), "{code}");
        assert!(!code.contains("atomic_cas"), "{code}");
        Ok(())
    })
}
