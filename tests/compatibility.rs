//! Whatever worked with version 0.1.0 keeps working. The files in `compatibility/` record that release: they can
//! gain lines, but a test that fails here is mended in the product.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use common::*;
use regex::Regex;

const PROPERTIES: [&str; 10] = [
    "HybridizerArchitectures",
    "HybridizerAssemblies",
    "HybridizerChecks",
    "HybridizerCompiler",
    "HybridizerCxx",
    "HybridizerCxxFlags",
    "HybridizerFlags",
    "HybridizerFlavors",
    "HybridizerNvcc",
    "HybridizerNvccFlags",
];

fn recorded(name: &str) -> PathBuf {
    repository().join("tests/compatibility").join(name)
}

/// Each line of an API listing, with the type that it stands under.
fn api_facts(listing: &str) -> BTreeSet<(&str, &str)> {
    let (mut facts, mut owner) = (BTreeSet::new(), "");
    for line in listing.lines() {
        if !line.starts_with(' ') {
            owner = line;
        }
        facts.insert((owner, line.trim()));
    }
    facts
}

#[test]
fn the_released_api_is_still_there() -> Result<()> {
    in_scratch(|folder| {
        let lister = Compilation::new(folder, "ListApi").files([recorded("ListApi.cs")]).compile()?;
        let (released, current) = (fs::read_to_string(recorded("api.txt"))?, lister.command().succeed()?.stdout);
        let lost = &api_facts(&released) - &api_facts(&current);
        ensure!(lost.is_empty(), "the runtime has lost {lost:#?}");
        Ok(())
    })
}

#[test]
fn the_released_flags_are_still_accepted() -> Result<()> {
    for command in fs::read_to_string(recorded("commands.txt"))?.lines() {
        // Help is given only if all that comes before it is understood.
        hybridizer().args(command.split(' ')).arg("--help").succeed()?;
    }
    ensure!(!hybridizer().args(["--no-such-flag", "--help"]).finish()?.status.success());
    Ok(())
}

#[test]
fn the_released_msbuild_properties_are_still_read() -> Result<()> {
    let targets = fs::read_to_string(repository().join("dotnet/Package/buildTransitive/OpenHybridizer.targets"))?;
    for property in PROPERTIES {
        ensure!(Regex::new(&format!(r"\$\({property}\b"))?.is_match(&targets), "nothing reads {property}");
    }
    ensure!(targets.contains(r#"<Target Name="HybridizerBuild""#));
    Ok(())
}

fn version_1_program(folder: &Path) -> Result<Assembly> {
    Compilation::new(folder, "Version1").files([recorded("Version1.cs")]).compile()
}

#[test]
fn a_version_1_satellite_still_runs() -> Result<()> {
    in_scratch(|folder| {
        let program = version_1_program(folder)?;
        let restore = |flavor: Flavor| -> Result<PathBuf> {
            let source = folder.join(flavor.source());
            fs::copy(recorded(flavor.source()), &source)?;
            // The module id changes with the runtime that the program is compiled against.
            program.adopt_satellite(&source)?;
            Ok(source)
        };
        program.run(Flavor::Omp, &build_omp(&restore(Flavor::Omp)?, Cxx::Optimized, &[])?)?.passed()?;
        if has_gpu() {
            program.run(Flavor::Cuda, &build_cuda(&restore(Flavor::Cuda)?, &[])?)?.passed()?;
        }
        Ok(())
    })
}

#[test]
fn the_released_symbols_are_still_exported() -> Result<()> {
    let export = Regex::new(r"(?m)^HYB_EXPORT [^(]* (\w+)\(")?;
    let exports = |source: &Path| -> Result<BTreeSet<String>> {
        let text = fs::read_to_string(source).with_context(|| format!("cannot read {}", source.display()))?;
        Ok(export.captures_iter(&text).map(|found| found[1].to_owned()).collect())
    };
    in_scratch(|folder| {
        let program = version_1_program(folder)?;
        for flavor in [Flavor::Omp, Flavor::Cuda] {
            let released = exports(&recorded(flavor.source()))?;
            let lost = &released - &exports(&program.transcode(flavor, &[])?)?;
            ensure!(released.contains("hybridizer_manifest") && lost.is_empty(), "{flavor:?} has lost {lost:?}");
        }
        Ok(())
    })
}
