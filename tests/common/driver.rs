//! A mock of NVIDIA's driver, on which the runtime carries out launch plans with no GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::bytes::Regex;

use super::satellite::{portable_source, satellite_builder};
use super::{Assembly, Cxx, Finish, TOOLS, build_omp, repository, write};

/// The two flavors' names differ in length, so the manifest is given a space to spare.
const OWN_FLAVOR: &str = r#""flavor":"OMP""#;
const PADDED_FLAVOR: &str = r#""flavor":"OMP" "#;
const CLAIMED_FLAVOR: &str = r#""flavor":"CUDA""#;

/// The folder that holds it. It also passes for a CUDA Toolkit, with a mock of NVRTC.
pub static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!("mock-driver-", env!("CARGO_CRATE_NAME")));
    fs::create_dir_all(folder.join("lib")).unwrap();
    for (source, library) in [("mock.cpp", "libcuda.so.1"), ("nvrtc.cpp", "lib/libnvrtc.so.13")] {
        let mut gxx = TOOLS.command("g++");
        gxx.arg(repository().join("tests/driver").join(source));
        gxx.args(["-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(folder.join(library));
        gxx.succeed().unwrap();
    }
    fs::copy(folder.join("lib/libnvrtc.so.13"), folder.join("lib/libnvrtc-builtins.so.13.0")).unwrap();
    folder
});

/// Builds the CPU flavor of a source that has the GPU's schedules. Gives it, and what passes for a CUDA satellite:
/// a portable one if the source was written with `--portable`, and otherwise a copy.
pub fn build_for_mock(source: &Path, includes: &[&Path]) -> Result<(PathBuf, PathBuf)> {
    write(source, &fs::read_to_string(source)?.replace(OWN_FLAVOR, PADDED_FLAVOR))?;
    let (own, disguised) = (build_omp(source, Cxx::Sanitized, includes)?, source.with_file_name("Mock_CUDA.dll"));
    if let Some(kernels) = portable_source(source) {
        let manifest = kernels.with_extension("json");
        write(&manifest, &fs::read_to_string(&manifest)?.replace(OWN_FLAVOR, CLAIMED_FLAVOR))?;
        let mut build = satellite_builder(&kernels, &disguised, "90");
        build.arg(format!("-DLIBRARY={}", own.display())).env("HYBRIDIZER_NVRTC", &*MOCK).succeed()?;
        return Ok((own, disguised));
    }
    let mut bytes = fs::read(&own)?;
    let found = Regex::new(PADDED_FLAVOR)?.find(&bytes).context("the library has no manifest")?.range();
    bytes[found].copy_from_slice(CLAIMED_FLAVOR.as_bytes());
    fs::write(&disguised, bytes)?;
    Ok((own, disguised))
}

impl Assembly {
    /// A self-checking program, which takes the mock for its GPU.
    pub fn on_mock_driver(&self, satellite: &Path) -> Command {
        let mut command = self.command();
        command.arg("CUDA").arg(satellite).env("LD_LIBRARY_PATH", &*MOCK);
        command
    }
}
