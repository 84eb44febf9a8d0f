//! A mock of NVIDIA's driver, on which the runtime carries out launch plans with no GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;

use super::{Assembly, Cxx, Finish, TOOLS, build_omp, repository, write};

/// The two flavors' names differ in length, so the manifest is given a space to spare.
const OWN_FLAVOR: &str = r#""flavor":"OMP""#;
const PADDED_FLAVOR: &str = r#""flavor":"OMP" "#;
const CLAIMED_FLAVOR: &str = r#""flavor":"CUDA""#;

/// The folder that holds it.
static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!("mock-driver-", env!("CARGO_CRATE_NAME")));
    fs::create_dir_all(&folder).unwrap();
    let mut gxx = TOOLS.command("g++");
    gxx.arg(repository().join("tests/driver/mock.cpp")).args(["-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror"]);
    gxx.arg("-o").arg(folder.join("libcuda.so.1")).succeed().unwrap();
    folder
});

/// Builds the CPU flavor of a source that has the GPU's schedules. Gives it, and a copy that passes for a CUDA satellite.
pub fn build_for_mock(source: &Path, includes: &[&Path]) -> Result<(PathBuf, PathBuf)> {
    write(source, &fs::read_to_string(source)?.replace(OWN_FLAVOR, PADDED_FLAVOR))?;
    let (own, disguised) = (build_omp(source, Cxx::Sanitized, includes)?, source.with_file_name("Mock_CUDA.dll"));
    let mut bytes = fs::read(&own)?;
    let count = |text: &str| Regex::new(text).map(|found| found.find_iter(&bytes).count());
    let (kernels, described) = (count(r#""symbol":"hybridizer_launch_"#)?, count(r#""launch":\{"#)?);
    ensure!(described == kernels, "the manifest says how to launch only {described} of {kernels} kernels");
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
