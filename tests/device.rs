//! What results cannot show about the device API: which code they become, and what is refused.

mod common;

use std::fs;

use anyhow::Result;
use common::*;
use hybridizer::types::RUNTIME;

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
        assert!(code.contains("scan_tiles") && !code.contains("reduce_tiles") && !code.contains("sort_pass"));
        assert_eq!(code.matches("static __global__").count(), 2);
        assert_eq!(code.matches("HYB_EXPORT int hybridizer_run_").count(), 1);
        Ok(())
    })
}

#[test]
fn what_a_collective_cannot_run_is_an_error_at_its_line() -> Result<()> {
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
    [EntryPoint] static void Or(int[] x) => Join(x, (a, b) => b | a);
    static void Join(int[] x, System.Func<int, int, int> op) => AtomicExpr.apply(ref x[0], x[1], op);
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

#[test]
fn what_has_no_meaning_in_hybridizers_own_library_is_an_error_at_its_line() -> Result<()> {
    const CASES: [(&str, &str); 11] = [
        ("void A() => cuda.DeviceSynchronize();", "call it on the host"),
        ("void B(ForgedAction f) => f.Invoke();", "raw function pointer"),
        ("void C(half2[] x) => x[0] = half2.__hbequ2(x[1], x[2]);", "signature of CUDA's '__hbequ2'"),
        ("void D() => cooperative_groups.sync(cooperative_groups.this_grid());", "cannot become a 'thread_group'"),
        ("void E(long2[] x) => x[0].y = 1;", "cannot hold its value"),
        ("void F(half8[] x) => x[0] = x[1];", "cannot hold its value"),
        ("void G(int[] x) => x[0] = Missing(1);", "'hybridizer::reduce_add'"),
        ("void H(int[] x) => x[0] = Mistyped(1);", "'hybridizer::exp'"),
        ("void I() => Wait(cooperative_groups.this_thread());", "no C++ type"),
        ("void J() => Child();", "cannot launch"),
        ("void K() => Shares();", "SharedMemoryAllocator"),
    ];
    const HELPERS: &str = r#"
[IntrinsicFunction("hybridizer::reduce_add")] static int Missing(int x) => x;
[IntrinsicFunction("hybridizer::exp")] static int Mistyped(int x) => x;
[IntrinsicFunction("wait")] static void Wait(thread_group group) { }
[EntryPoint, CUDADynamicParallelism] static void Child() { }
[StackAllocBehavior(Behavior = 1)] static void Shares() { }"#;
    in_scratch(|folder| {
        let source = repository().join(format!("fixtures/upstream/names/{RUNTIME}.cs"));
        let runtime = Compilation::new(folder, RUNTIME).library().files([source]).compile()?;
        let kernels = CASES.map(|(code, _)| format!("[EntryPoint] static {code}\n")).concat();
        let text = format!("using {RUNTIME}; class Kernels {{\n{kernels}{HELPERS} }}");
        let program = Compilation::new(folder, "App").library().reference(&runtime).text("app.cs", &text)?.compile()?;
        let output = program.transcoder(Flavor::Cuda).finish()?;
        assert_eq!(output.stderr.matches(": error ").count(), CASES.len(), "{output}");
        for ((_, words), line) in CASES.iter().zip(2..) {
            let place = format!("app.cs({line},");
            assert!(output.stderr.lines().any(|text| text.contains(&place) && text.contains(words)), "{output}");
        }
        Ok(())
    })
}
