//! A call runs the kernel that it names, as the running .NET would, or says why it cannot.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use common::*;
use hybridizer::toolchain::Sdk;

fn source(name: &str) -> PathBuf {
    repository().join("tests/identity").join(name)
}

fn cpu_satellite(program: &Assembly) -> Result<PathBuf> {
    build_omp(&program.transcode(Flavor::Omp, &[])?, Cxx::Sanitized, &[])
}

/// A coverage tool keeps the module id and moves methods. Here a second build has moved them.
#[test]
fn methods_are_found_after_being_renumbered() -> Result<()> {
    in_scratch(|folder| {
        let program = || Compilation::new(folder, "Case").files([source("Renumbered.cs")]);
        let generated = program().compile()?.transcode(Flavor::Omp, &[])?;
        let moved = program().flag("-define:MOVED").compile()?;
        moved.adopt_satellite(&generated)?;
        moved.run(Flavor::Omp, &build_omp(&generated, Cxx::Sanitized, &[])?)?.passed()?;

        // The manifests of 0.1.0 name only entry points.
        let names = regex::Regex::new(r#","member":"[^"]*","signature":\["[^}]*?"\](,"overload":\d+)?"#)?;
        write(&generated, &names.replace_all(&fs::read_to_string(&generated)?, ""))?;
        let satellite = build_omp(&generated, Cxx::Sanitized, &[])?;
        moved.command().arg("OMP").arg(satellite).arg("tokens").finish()?.passed()
    })
}

#[test]
fn hot_reload_makes_only_changed_kernels_stale() -> Result<()> {
    in_scratch(|folder| {
        let sdk = Sdk::find(Path::new(&TOOLS.variable("DOTNET_ROOT").context("no .NET")?), 10)?;
        let mut editor = Compilation::new(folder, "Editor").files([source("HotReload.cs")]);
        for name in ["Microsoft.CodeAnalysis.dll", "Microsoft.CodeAnalysis.CSharp.dll"] {
            editor = editor.reference_file(sdk.csc().with_file_name(name));
        }
        let editor = editor.compile()?;
        editor.command().arg("build").succeed()?;
        let mut transcoder = hybridizer();
        transcoder.current_dir(folder).args(["--dll-fullpaths", "Edited.dll", "--flavors", "OMP"]).succeed()?;
        let satellite = build_omp(&folder.join(Flavor::Omp.source()), Cxx::Sanitized, &[])?;
        editor.command().arg(satellite).env("DOTNET_MODIFIABLE_ASSEMBLIES", "debug").finish()?.passed()
    })
}

#[test]
fn another_dotnet_is_told_of_once_if_it_matters() -> Result<()> {
    in_scratch(|folder| {
        let errors = |define: &str| -> Result<[String; 2]> {
            let program = Compilation::new(folder, "Case").framework(8).files([source("Versions.cs")]);
            let program = program.flag(&format!("-define:{define}")).compile()?;
            let satellite = cpu_satellite(&program)?;
            let on_8 = program.command().arg(&satellite).succeed()?;
            let mut on_10 = TOOLS.command("dotnet");
            let on_10 = on_10.args(["--roll-forward", "LatestMajor"]).arg(&program.path).arg(&satellite).succeed()?;
            Ok([on_8, on_10].map(|output| normalise(&output.stderr, folder)))
        };
        assert_eq!(errors("EXACT")?, ["", ""]);
        let [on_8, on_10] = errors("LERP")?;
        assert_eq!(on_8, "");
        insta::assert_snapshot!("another_dotnet", on_10);
        Ok(())
    })
}

/// The tools have neither .NET 9 nor 11, so the compiler is given a program and a .NET 10 that claim to be those.
#[test]
fn casts_follow_the_targeted_dotnet() -> Result<()> {
    in_scratch(|folder| {
        let program =
            Compilation::new(folder, "Case").files([source("Versions.cs")]).flag("-define:CASTS").compile()?;
        let installed = PathBuf::from(TOOLS.variable("DOTNET_ROOT").context("no .NET")?);
        let frameworks = "shared/Microsoft.NETCore.App";
        let newest = entries(&installed.join(frameworks))?.pop().context("no framework")?;
        fs::create_dir_all(folder.join(frameworks))?;
        std::os::unix::fs::symlink(newest, folder.join(frameworks).join("11.0.0"))?;

        let (original, mut text) = (fs::read(&program.path)?, String::new());
        // The row of a reference starts with its version, and then its flags.
        let row = regex::bytes::Regex::new(r"(?-u)\x0A\x00{11}")?;
        for major in [9, 10, 11] {
            fs::write(&program.path, row.replace_all(&original, &[&[major][..], &[0; 11]].concat()))?;
            program.transcoder(Flavor::Omp).env("DOTNET_ROOT", folder).succeed()?;
            fs::write(&program.path, &original)?;
            let satellite = build_omp(&folder.join(Flavor::Omp.source()), Cxx::Sanitized, &[])?;
            let output = program.command().arg(satellite).succeed()?;
            text += &format!("For .NET {major}:\n{}{}", output.stdout, normalise(&output.stderr, folder));
        }
        insta::assert_snapshot!("casts", text);
        Ok(())
    })
}

/// The driver and the CUDA satellite are mocks, so this runs with or without a GPU.
#[test]
fn auto_takes_the_cpu_only_when_it_must_and_says_why() -> Result<()> {
    in_scratch(|folder| {
        let program = Compilation::new(folder, "Case").files([source("Auto.cs")]).compile()?;
        cpu_satellite(&program)?;
        let mocks = folder.join("libcuda.so.1");
        TOOLS.command("g++").arg(source("mocks.cpp")).args(["-shared", "-fPIC", "-o"]).arg(&mocks).succeed()?;

        let mut text = String::new();
        let mut run = |title: &str, start: &str, gpus: &str| -> Result<()> {
            let mut command = program.command();
            let output = command.envs([("MOCK_START", start), ("MOCK_GPUS", gpus)]).env("LD_LIBRARY_PATH", folder);
            let output = output.succeed()?;
            text += &format!("{title}: {}{}", output.stdout, normalise(&output.stderr, folder));
            Ok(())
        };
        run("No GPU", "100", "")?;
        run("No CUDA satellite", "0", "0")?;
        fs::copy(&mocks, folder.join("Case_CUDA.dll"))?;
        run("A GPU that fits", "0", "0")?;
        run("A GPU that the satellite has no code for", "0", "209")?;
        run("A second GPU that fits", "0", "209 0")?;
        run("An old driver", "0", "35")?;
        run("A driver that does not start", "803", "")?;
        fs::remove_file(folder.join("libCase_OMP.so"))?;
        run("No CPU satellite", "0", "209")?;
        run("No CPU satellite and no GPU", "100", "")?;
        write(folder.join("Case_CUDA.dll"), "not a library")?;
        run("A broken satellite and no GPU", "100", "")?;
        fs::remove_file(folder.join("Case_CUDA.dll"))?;
        run("No satellite and no GPU", "100", "")?;
        run("No satellite", "0", "0")?;
        ensure!(text.matches("hybridizer:").count() == 7, "{text}");
        insta::assert_snapshot!("auto", text);
        Ok(())
    })
}

#[test]
fn what_a_satellite_lacks_gets_advice_that_fits() -> Result<()> {
    in_scratch(|folder| {
        let library = Compilation::new(folder, "Library").library().files([source("Absent.cs")]).compile()?;
        let program = Compilation::new(folder, "Case").files([source("Absent.cs")]).flag("-define:PROGRAM");
        let output = program.reference(&library).compile()?.command().arg(cpu_satellite(&library)?).succeed()?;
        insta::assert_snapshot!("absent", output.stdout);
        Ok(())
    })
}

#[test]
fn trimming_is_warned_of() -> Result<()> {
    in_scratch(|folder| {
        let targets = repository().join("dotnet/Package/buildTransitive/OpenHybridizer.targets");
        let project = format!(
            r#"<Project><Import Project="{}" /><Target Name="PrepareForPublish" /></Project>"#,
            targets.display()
        );
        write(folder.join("App.proj"), &project)?;
        write(folder.join("hybridizer/hybridizer.all.omp.cpp"), "")?;
        write(folder.join("hybridizer/libApp_OMP.so"), "")?;
        let warns = |properties: &str| -> Result<bool> {
            let properties = format!("-property:TargetName=App;{properties}");
            let output =
                dotnet(folder, folder).args(["msbuild", "-target:PrepareForPublish", &properties]).succeed()?;
            Ok(output.stdout.contains("not been tested with trimming"))
        };
        ensure!(warns("PublishTrimmed=true")? && !warns("PublishTrimmed=false")?);
        Ok(())
    })
}

#[test]
fn constants_are_worked_out_with_dotnets_math_library() -> Result<()> {
    in_scratch(|folder| {
        let program = Compilation::new(folder, "Case").files([source("Constants.cs")]).compile()?;
        let satellite = cpu_satellite(&program)?;
        let generated = fs::read_to_string(folder.join(Flavor::Omp.source()))?;
        ensure!(!generated.contains(r#""source":"static""#), "the host sends the values");
        program.run(Flavor::Omp, &satellite)?.passed()
    })
}
