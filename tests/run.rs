//! `hybridizer run`, from a copy of the binary that is far from the checkout.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use common::*;

struct User {
    home: PathBuf,
}

impl User {
    fn new(scratch: &Path) -> Result<User> {
        let home = scratch.join("my home");
        fs::create_dir(&home)?;
        // Copied by another process: a child forked while this one had the file open would make it busy.
        Command::new("cp").arg(compiler()).arg(home.join("hybridizer")).succeed()?;
        Ok(User { home })
    }

    fn run(&self, arguments: &[&str]) -> Command {
        let mut command = TOOLS.command(self.home.join("hybridizer"));
        command.current_dir(&self.home).env("HYBRIDIZER_CACHE", self.home.join("cache")).arg("run").args(arguments);
        command
    }
}

#[test]
fn the_demo_runs_and_says_where() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        fs::copy(repository().join("examples/hello/hello.cs"), user.home.join("hello.cs"))?;
        let output = user.run(&["hello.cs"]).succeed()?;
        assert!(output.stdout.ends_with("All 2106 points match .NET.\n"), "{output}");
        assert!(output.stderr.contains(if has_gpu() { "CUDA flavor" } else { "OMP flavor" }), "{output}");
        Ok(())
    })
}

#[test]
fn the_examples_agree_with_dotnet() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        for example in entries(&repository().join("examples"))?.into_iter().filter(|path| !path.ends_with("hello")) {
            let files = if example.is_dir() { entries(&example)? } else { vec![example] };
            let output = user.run(&files.iter().filter_map(|file| file.to_str()).collect::<Vec<_>>()).succeed()?;
            assert!(output.stdout.ends_with("PASS\n"), "{output}");
        }
        assert!(fs::read(user.home.join("mandelbrot.bmp"))?.starts_with(b"BM"));
        Ok(())
    })
}

// The header's value can only come from the satellite.
const SCALE: &str = r#"using Hybridizer.Runtime.CUDAImports;
int[] values = [int.Parse(args[0])];
dynamic wrapped = HybRunner.Auto().Wrap(new Kernels());
wrapped.Scale(values);
Console.WriteLine($"{values[0]} {args[1]}");
return 42;

[IntrinsicInclude("factor.h")]
class Kernels
{
    [IntrinsicFunction("factor")]
    static int Factor() => 0;

    [EntryPoint]
    public static void Scale(int[] values) => values[0] = values[0] * Factor() + 1;
}"#;

#[test]
fn a_program_is_rebuilt_only_when_it_changes() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let set_factor = |factor: i32| {
            write(user.home.join("factor.h"), &format!("__device__ inline int factor() {{ return {factor}; }}\n"))
        };
        let check = |expected: &str| -> Result<()> {
            let output = user.run(&["app.cs", "--", "7", "--two words"]).finish()?;
            assert_eq!((output.status.code(), &*output.stdout), (Some(42), expected), "{output}");
            Ok(())
        };
        let last_build = || fs::metadata(user.home.join("cache/builds"))?.modified();

        write(user.home.join("app.cs"), SCALE)?;
        set_factor(3)?;
        check("22 --two words\n")?;
        let built = last_build()?;
        check("22 --two words\n")?;
        assert_eq!(last_build()?, built);
        // The second time, the report comes from the cache.
        for _ in 0..2 {
            let output = user.run(&["app.cs", "--report", "--", "7", "x"]).finish()?;
            assert!(output.stdout == "22 x\n" && output.stderr.contains("\nKernels.Scale ("), "{output}");
        }

        set_factor(5)?;
        check("36 --two words\n")?;
        write(user.home.join("app.cs"), &SCALE.replace("+ 1", "+ 2"))?;
        check("37 --two words\n")
    })
}

#[test]
fn a_file_based_app_runs_with_checks() -> Result<()> {
    const OVERRUN: &str = "#!/usr/bin/env dotnet
#:package OpenHybridizer@*
using Hybridizer.Runtime.CUDAImports;
int[] values = new int[4];
try { HybRunner.Auto().For(0, 5, i => values[i] = 0); } catch (IndexOutOfRangeException error) { Console.WriteLine(error.Message); }";
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        write(user.home.join("app.cs"), OVERRUN)?;
        let output = user.run(&["app.cs", "--flavor", "omp"]).succeed()?;
        assert!(output.stdout.contains("app.cs"), "{output}");
        Ok(())
    })
}

#[test]
fn a_failed_step_stops_the_run_and_says_why() -> Result<()> {
    const READS_A_FILE: &str = r#"Console.WriteLine("started");
class Kernels
{
    [Hybridizer.Runtime.CUDAImports.EntryPoint]
    public static void Read(int[] sizes) => sizes[0] = File.ReadAllBytes("data").Length;
}"#;
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        write(user.home.join("typo.cs"), "Console.WriteLine(missing);")?;
        write(user.home.join("file.cs"), READS_A_FILE)?;
        write(user.home.join("other.cs"), "#:package Humanizer@2.14.1")?;
        for (arguments, message) in [
            (&["other.cs"][..], "other.cs(1): '#:package Humanizer@2.14.1' needs MSBuild"),
            (&["absent.cs"], "cannot read absent.cs"),
            (&["typo.cs"], "typo.cs(1,19): error CS0103"),
            (&["file.cs"], "file.cs(5,"),
            (&["file.cs", "--flavor", "CUDA"], "needs an NVIDIA GPU"),
        ] {
            let output = user.run(arguments).env("CUDA_VISIBLE_DEVICES", "").finish()?;
            assert_eq!((output.status.code(), &*output.stdout), (Some(1), ""), "{output}");
            assert!(output.stderr.contains(message), "{output}");
        }
        Ok(())
    })
}
