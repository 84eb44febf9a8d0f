//! Microsoft's C++ compiler. nvcc refuses a toolset that is newer than itself, so the default one may not do.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use find_msvc_tools::{Env, EnvGetter};

use super::toolkit::{Version, parse_version};
use super::tools::Tools;

pub(super) const INSTALL_MSVC: &str =
    "install Visual Studio's \"Desktop development with C++\", which its Build Tools also have";

pub(super) struct Msvc {
    pub cl: PathBuf,
    /// What a developer prompt would set.
    pub variables: Vec<(OsString, OsString)>,
}

/// Our environment, but as if it asked for one toolset and were no developer prompt.
struct Pinned(OsString);

impl EnvGetter for Pinned {
    fn get_env(&self, name: &'static str) -> Option<Env> {
        match name {
            "VCToolsVersion" => Some(Env::Owned(self.0.clone())),
            "VCINSTALLDIR" | "VSTEL_MSBuildProjectFullPath" => None,
            _ => env::var_os(name).map(Env::Owned),
        }
    }
}

impl Msvc {
    /// That of the developer prompt, or else the newest Visual Studio's default.
    pub fn find(tools: &Tools) -> Option<Msvc> {
        let on_path = || Some(Msvc { cl: tools.search("cl.exe")?, variables: Vec::new() });
        find_msvc_tools::find_tool(env::consts::ARCH, "cl.exe").map(Msvc::from).or_else(on_path)
    }

    /// The usual one if this nvcc accepts it, or else the newest that it does.
    pub fn for_nvcc(tools: &Tools, cuda: Option<Version>) -> Result<Msvc> {
        let usual = Msvc::find(tools).with_context(|| format!("nvcc needs cl.exe; {INSTALL_MSVC}"))?;
        let (Some(cuda), Some(folder)) = (cuda, toolset_folder(&usual.cl)) else { return Ok(usual) };
        let chosen = choose(cuda, folder, installed_toolsets(tools, folder))?;
        if chosen == folder {
            return Ok(usual);
        }
        let pinned = Pinned(chosen.file_name().unwrap_or_default().to_owned());
        let tool = find_msvc_tools::find_tool_with_env(env::consts::ARCH, "cl.exe", &pinned);
        tool.map(Msvc::from).with_context(|| format!("cannot use the C++ toolset in {}", chosen.display()))
    }
}

impl From<find_msvc_tools::Tool> for Msvc {
    fn from(tool: find_msvc_tools::Tool) -> Msvc {
        Msvc { cl: tool.path().to_owned(), variables: tool.env().into_iter().cloned().collect() }
    }
}

/// As in `VC\Tools\MSVC\14.44.35207`.
fn toolset_folder(cl: &Path) -> Option<&Path> {
    cl.ancestors().find(|folder| version_of(folder).is_some() && folder.parent().is_some_and(|up| up.ends_with("MSVC")))
}

fn version_of(toolset: &Path) -> Option<Version> {
    parse_version(toolset.file_name()?.to_str()?)
}

/// Those beside the usual one, and those of each Visual Studio that its installer lists.
fn installed_toolsets(tools: &Tools, usual: &Path) -> Vec<PathBuf> {
    let installations = || {
        let vswhere =
            Path::new(&tools.variable("ProgramFiles(x86)")?).join("Microsoft Visual Studio/Installer/vswhere.exe");
        let listed =
            tools.command(vswhere).args("-products * -prerelease -utf8 -property installationPath".split(' ')).output();
        String::from_utf8(listed.ok()?.stdout).ok()
    };
    let installations = installations().unwrap_or_default();
    let folders = installations.lines().map(|root| Path::new(root).join("VC/Tools/MSVC"));
    let folders = folders.chain(usual.parent().map(Path::to_owned));
    let toolsets = folders.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    toolsets.filter(|toolset| toolset.join("bin").is_dir()).collect()
}

/// The first CUDA whose headers, and the toolset's, accept each other.
fn first_cuda_for(toolset: Version) -> Version {
    match toolset {
        (14, ..40) => (12, 0),
        (14, 40..50) => (12, 4),
        _ => (13, 2),
    }
}

fn choose(cuda: Version, usual: &Path, installed: Vec<PathBuf>) -> Result<PathBuf> {
    // Before Visual Studio 2019's last one, cl lacks flags that we pass.
    let fits = |toolset: &Path| version_of(toolset).is_some_and(|own| own >= (14, 29) && first_cuda_for(own) <= cuda);
    let own = version_of(usual).expect("a toolset's folder is named after its version");
    if first_cuda_for(own) <= cuda {
        return Ok(usual.to_owned());
    }
    if let Some(newest) =
        installed.into_iter().filter(|toolset| fits(toolset)).max_by_key(|toolset| version_of(toolset))
    {
        return Ok(newest);
    }
    let (needed, component) = (first_cuda_for(own), if cuda >= (12, 4) { "v14.44" } else { "v14.39" });
    bail!(
        "nvcc {}.{} does not accept Visual Studio's C++ toolset {}.{}; install the CUDA Toolkit {}.{} or later, or add the component \"MSVC v143 build tools ({component})\" in the Visual Studio Installer",
        cuda.0,
        cuda.1,
        own.0,
        own.1,
        needed.0,
        needed.1
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvcc_gets_the_newest_toolset_that_it_accepts() {
        let folder = |version: &str| Path::new("VS/VC/Tools/MSVC").join(version);
        let cl = folder("14.50.35717").join("bin/Hostx64/x64/cl.exe");
        let usual = toolset_folder(&cl).unwrap();
        let all = || ["14.16.27023", "14.44.35207", "14.38.33130", "14.50.35717"].map(folder).to_vec();
        assert_eq!(choose((13, 2), usual, all()).unwrap(), usual);
        assert_eq!(choose((13, 0), usual, all()).unwrap(), folder("14.44.35207"));
        assert_eq!(choose((12, 1), usual, all()).unwrap(), folder("14.38.33130"));
        let refusal = choose((13, 0), usual, all()[..1].to_vec()).unwrap_err().to_string();
        assert!(refusal.contains("CUDA Toolkit 13.2 or later") && refusal.contains("v143"), "{refusal}");
    }
}
