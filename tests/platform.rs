//! What differs between users' machines and applications: toolkits, C++ compilers, frameworks and plug-ins.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use common::*;

fn source(name: &str) -> PathBuf {
    repository().join("tests/platform").join(name)
}

/// A library with these members in its one class.
fn library(folder: &Path, members: &str) -> Result<Assembly> {
    let text = format!("using Hybridizer.Runtime.CUDAImports;\npublic class Kernels\n{{\n{members}\n}}");
    Compilation::new(folder, "Case").library().text("Case.cs", &text)?.compile()
}

#[test]
fn plug_ins_load_unload_and_reload() -> Result<()> {
    in_scratch(|folder| {
        let mut host = Compilation::new(folder, "Host").files([source("PluginHost.cs")]).compile()?.command();
        for build in ["FIRST", "SECOND"] {
            fs::create_dir(folder.join(build))?;
            let plugin = Compilation::new(&folder.join(build), "Case").library().files([source("Plugin.cs")]);
            let plugin = plugin.flag(&format!("-define:{build}")).compile()?;
            build_omp(&plugin.transcode(Flavor::Omp, &[])?, Cxx::Optimized, &[])?;
            host.arg(plugin.folder());
        }
        host.env("CUDA_VISIBLE_DEVICES", "").finish()?.passed()
    })
}

/// The tools have ASP.NET's targeting pack, but may lack its runtime.
#[test]
fn a_kernel_reads_the_fields_of_a_controller() -> Result<()> {
    in_scratch(|folder| {
        let packs =
            Path::new(&TOOLS.variable("DOTNET_ROOT").context("no .NET")?).join("packs/Microsoft.AspNetCore.App.Ref");
        let pack = entries(&packs)?.into_iter().map(|pack| pack.join("ref/net10.0")).find(|pack| pack.is_dir());
        let pack = pack.context("ASP.NET's targeting pack is missing")?;
        let compile = |define: &str| {
            let references = ["Mvc.Core", "Mvc.Abstractions", "Http.Abstractions"]
                .map(|name| format!("-reference:\"{}/Microsoft.AspNetCore.{name}.dll\"", pack.display()));
            let library = Compilation::new(folder, "Case").library().files([source("Controller.cs")]);
            references
                .iter()
                .fold(library.flag(&format!("-define:{define}")), |library, flag| library.flag(flag))
                .compile()
        };
        let generated = fs::read_to_string(compile("OWN_FIELDS")?.transcode(Flavor::Omp, &[])?)?;
        ensure!(generated.contains("->offset") && generated.contains("->Factor"), "the kernels do not read the fields");
        // A reference assembly's methods all throw, which must not be taken for their meaning.
        let output = compile("USES_BASE")?.transcoder(Flavor::Omp).finish()?;
        ensure!(!output.status.success() && output.stderr.contains("Controller.cs(22,"), "{output}");
        Ok(())
    })
}

#[test]
fn generated_code_suits_windows() -> Result<()> {
    in_scratch(|folder| {
        let guards: String = (0..140).map(|k| format!("if (rad1[{k}] == 0) continue; y[i] += rad1[{k}];\n")).collect();
        let kernel = format!(
            "[EntryPoint] public static void Run(int[] rad1, int[] y) {{ for (int i = 0; i < y.Length; i++) {{ {guards} }} }}"
        );
        let text = fs::read_to_string(library(folder, &kernel)?.transcode(Flavor::Omp, &[])?)?;
        let steps = text.chars().map(|c| i32::from(c == '{') - i32::from(c == '}'));
        let deepest = steps.fold((0, 0), |(depth, deepest), step| (depth + step, deepest.max(depth))).1;
        ensure!(deepest < 100, "MSVC refuses 128 nested blocks, and there are {deepest}");
        ensure!(text.contains("rad1_[139]"), "windows.h has a macro 'rad1'");
        Ok(())
    })
}

#[test]
fn a_number_that_native_code_changes_is_no_reference() -> Result<()> {
    in_scratch(|folder| {
        let members = r#"int tickets;
            [IntrinsicFunction("take_ticket")] static int Take(ref int count) => count++;
            [EntryPoint] public void Run(int[] result) => result[0] = Take(ref tickets);"#;
        let output = library(folder, members)?.transcoder(Flavor::Cuda).args(["--host-abi", "upstream"]).succeed()?;
        ensure!(output.stderr.is_empty(), "{output}");
        Ok(())
    })
}

#[test]
fn cuda_path_chooses_the_toolkit_and_an_old_one_is_refused() -> Result<()> {
    in_scratch(|folder| {
        let nvcc = folder.join("old/bin/nvcc");
        write(&nvcc, "#!/bin/sh\necho 'Cuda compilation tools, release 11.8, V11.8.89'\n")?;
        fs::set_permissions(&nvcc, fs::Permissions::from_mode(0o755))?;
        write(folder.join("code.cu"), "")?;
        let error = |flags: &[&str]| -> Result<String> {
            let mut command = hybridizer();
            command.current_dir(folder).env("CUDA_PATH", folder.join("old"));
            Ok(command.args(["satellite", "code.cu", "--output", "App_CUDA.dll"]).args(flags).finish()?.stderr)
        };
        let (of_toolkit, of_gpu) = (error(&[])?, error(&["--architectures", "61"])?);
        ensure!(of_toolkit.contains("old/bin/nvcc is from CUDA 11.8, which is too old"), "{of_toolkit}");
        ensure!(of_gpu.contains("compute capability 6.1 is too old"), "{of_gpu}");
        Ok(())
    })
}

/// A stand-in for a system's compiler that nvcc would reject.
#[test]
fn the_nvcc_that_we_install_does_not_use_the_systems_compiler() -> Result<()> {
    if !TOOLS.locate("nvcc")?.ancestors().any(|prefix| prefix.join("host-compiler").exists()) {
        eprintln!("SKIPPED: this machine has a CUDA Toolkit of its own.");
        return Ok(());
    }
    in_scratch(|folder| {
        for name in ["gcc", "g++"] {
            write(folder.join(name), "#!/bin/sh\nexit 1\n")?;
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
        }
        write(folder.join("code.cu"), "#include <math.h>\n__global__ void root(double* x) { *x = rsqrt(*x); }\n")?;
        let mut command = hybridizer();
        command.current_dir(folder).env("PATH", path_with(folder)).env_remove("NVCC_CCBIN");
        command.args(["satellite", "code.cu", "--output", "App_CUDA.dll", "--architectures", "75"]).succeed().map(drop)
    })
}

#[test]
fn visual_studio_is_told_of_native_inputs() -> Result<()> {
    in_scratch(|folder| {
        let targets = repository().join("dotnet/Package/buildTransitive/OpenHybridizer.targets");
        let target = "CollectUpToDateCheckInputDesignTime";
        write(
            folder.join("App/App.proj"),
            &format!(r#"<Project><Import Project="{}" /><Target Name="{target}" /></Project>"#, targets.display()),
        )?;
        write(folder.join("App/own.builtins"), "")?;
        write(folder.join("outside.inc"), "")?;
        write(folder.join("App/hybridizer/hybridizer.all.omp.cpp.headers"), "../outside.inc\n")?;
        let arguments = ["msbuild", &format!("-target:{target}"), "-getItem:UpToDateCheckInput"];
        let output = dotnet(folder, &folder.join("App")).args(arguments).succeed()?;
        ensure!(output.stdout.contains("own.builtins") && output.stdout.contains("outside.inc"), "{output}");
        Ok(())
    })
}

/// `cargo install --git` refuses a repository in which it finds two packages with programs. It skips hidden folders.
#[test]
fn the_repository_has_one_package_to_install() -> Result<()> {
    let mut work = entries(repository())?;
    while let Some(path) = work.pop() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() && !path.is_symlink() && !name.starts_with('.') && name != "target" {
            ensure!(!path.join("Cargo.toml").exists(), "{} has a package of its own", path.display());
            work.extend(entries(&path)?);
        }
    }
    Ok(())
}
