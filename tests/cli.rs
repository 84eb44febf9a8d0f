//! The compiler's command line, as people and build files use it.

mod common;

use std::fs;
use std::path::Path;

use anyhow::Result;
use common::*;

const LIBRARY: &str = "
public static class Polynomial
{
    public static int At(int x)
    {
        int horner = 3;
        for (int degree = 0; degree < (x & 3); degree++) horner = horner * x + degree;
        return horner;
    }
}";

const PROGRAM: &str = r#"using System.Linq;
using Hybridizer.Runtime.CUDAImports;
int[] values = new int[100];
dynamic wrapped = HybRunner.OMP(args[1]).Wrap(new Kernels());
wrapped.SetDistrib(2, 8).Tabulate(values, values.Length);
System.Console.WriteLine(values.SequenceEqual(Enumerable.Range(0, 100).Select(Polynomial.At)) ? "PASS" : "FAIL");

public class Kernels
{
    [EntryPoint]
    public static void Tabulate(int[] values, int count)
    {
        for (int position = threadIdx.x + blockDim.x * blockIdx.x; position < count; position += blockDim.x * gridDim.x)
            values[position] = Polynomial.At(position);
    }
}"#;

/// The program, beside the library that its kernel calls.
fn compile(folder: &Path, pdb: Pdb) -> Result<Assembly> {
    let library = Compilation::new(folder, "Library").pdb(pdb).library().text("Library.cs", LIBRARY)?.compile()?;
    Compilation::new(folder, "App").pdb(pdb).reference(&library).text("App.cs", PROGRAM)?.compile()
}

fn runs_on_the_cpu(program: &Assembly) -> Result<()> {
    let source = program.transcode(Flavor::Omp, &["--generate-line-info"])?;
    program.run(Flavor::Omp, &build_omp(&source, Cxx::Sanitized, &[])?)?.passed()
}

#[test]
fn help() -> Result<()> {
    insta::assert_snapshot!("help", hybridizer().arg("--help").succeed()?.stdout);
    insta::assert_snapshot!("run_help", hybridizer().args(["run", "--help"]).succeed()?.stdout);
    Ok(())
}

#[test]
fn cuda_for_the_patterns() -> Result<()> {
    let patterns: Vec<_> = Fixture::all()?.into_iter().filter(|f| f.name.starts_with("patterns/")).collect();
    assert!(!patterns.is_empty());
    for pattern in patterns {
        let cuda = in_scratch(|folder| {
            let source = pattern.compile(folder, Build::Release)?.transcode(Flavor::Cuda, &[])?;
            Ok(normalise(&fs::read_to_string(source)?, folder))
        })?;
        insta::assert_snapshot!(pattern.name.replace('/', "_"), cuda);
    }
    Ok(())
}

#[test]
fn assemblies_come_in_any_order() -> Result<()> {
    in_scratch(|folder| {
        compile(folder, Pdb::Separate)?;
        let cuda = |assemblies: [&str; 3]| -> Result<String> {
            let output = tempfile::tempdir_in(folder)?;
            let mut command = hybridizer();
            command.current_dir(folder).args(["--dll-fullpaths", &assemblies.join(";"), "--flavors", "CUDA"]);
            command.arg("--working-directory").arg(output.path()).succeed()?;
            Ok(fs::read_to_string(output.path().join(Flavor::Cuda.source()))?)
        };
        let runtime = "Hybridizer.Runtime.CUDAImports.dll";
        let first = cuda([runtime, "Library.dll", "App.dll"])?;
        assert!(first.contains("Tabulate"));
        assert_eq!(first, cuda(["App.dll", "Library.dll", runtime])?);
        assert_eq!(first, cuda(["Library.dll", runtime, "App.dll"])?);
        Ok(())
    })
}

#[test]
fn references_are_found_without_being_listed() -> Result<()> {
    in_scratch(|folder| runs_on_the_cpu(&compile(&folder.join("a folder, with spaces"), Pdb::Separate)?))
}

#[test]
fn an_embedded_pdb_gives_the_same_names_and_lines() -> Result<()> {
    in_scratch(|folder| {
        let cuda = |name: &str, pdb| -> Result<String> {
            let folder = folder.join(name);
            let source = compile(&folder, pdb)?.transcode(Flavor::Cuda, &["--generate-line-info"])?;
            assert_eq!(folder.join("App.pdb").exists(), pdb == Pdb::Separate);
            Ok(normalise(&fs::read_to_string(source)?, &folder))
        };
        let embedded = cuda("embedded", Pdb::Embedded)?;
        for wanted in ["position", "horner", "#line ", "\"[scratch]/App.cs\"", "\"[scratch]/Library.cs\""] {
            assert!(embedded.contains(wanted), "{wanted} is not in:\n{embedded}");
        }
        assert_eq!(embedded, cuda("separate", Pdb::Separate)?);
        Ok(())
    })
}

#[test]
fn no_pdb_is_needed() -> Result<()> {
    in_scratch(|folder| runs_on_the_cpu(&compile(folder, Pdb::None)?))
}

#[test]
fn an_msbuild_exec_transcodes_a_project() -> Result<()> {
    in_scratch(|home| {
        let project = home.join("my project");
        write(project.join("App.csproj"), include_str!("projects/Exec.csproj"))?;
        write(project.join("App.cs"), PROGRAM)?;
        write(project.join("Library.cs"), LIBRARY)?;
        fs::copy(repository().join("nuget.config"), home.join("nuget.config"))?;

        let path = path_with(compiler().parent().unwrap());
        dotnet(home, &project)
            .args(["build", "-warnaserror", "--configuration", "Release"])
            .env("PATH", path)
            .env("RuntimeAssembly", runtime())
            .succeed()?;
        let source = project.join("generated-cuda").join(Flavor::Cuda.source());
        assert!(fs::read_to_string(&source)?.contains("Tabulate"));
        check_cuda(&source, &[])
    })
}
