//! The CUDA Toolkit: where its nvcc is, and which version.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::tools::Tools;

/// Major and minor.
pub(super) type Version = (u32, u32);

pub(super) const OLDEST_TOOLKIT: Version = (12, 0);

/// `provide.sh` looks in the same order.
pub(super) fn find_nvcc(tools: &Tools) -> Option<PathBuf> {
    let under = |home: &Path| {
        let file = home.join("bin").join(format!("nvcc{}", std::env::consts::EXE_SUFFIX));
        file.is_file().then_some(file)
    };
    let named_by = |variable| under(tools.variable(variable).filter(|home| !home.is_empty())?.as_ref());
    named_by("CUDA_PATH")
        .or_else(|| tools.search("nvcc"))
        .or_else(|| named_by("CUDA_HOME"))
        .or_else(|| ["/usr/local/cuda", "/opt/cuda"].into_iter().find_map(|home| under(home.as_ref())))
}

/// The g++ that `provide.sh` has left with an nvcc that it installed.
pub(super) fn own_host_compiler(nvcc: &Path) -> Option<PathBuf> {
    Some(nvcc.parent()?.parent()?.join("host-compiler/g++")).filter(|script| script.is_file())
}

/// `None` for a stand-in that does not say.
pub(super) fn version_of(tools: &Tools, nvcc: &Path) -> Option<Version> {
    let output = tools.command(nvcc).arg("--version").stdin(Stdio::null()).output().ok()?;
    parse_version(String::from_utf8_lossy(&output.stdout).split_once("release ")?.1)
}

/// The first two numbers of a text such as `13.0, V13.0.88` or `14.44.35207`.
pub(super) fn parse_version(text: &str) -> Option<Version> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok());
    numbers.next().zip(numbers.next())
}
