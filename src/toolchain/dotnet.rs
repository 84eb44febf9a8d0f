//! .NET installations, and what it takes to compile C# with one without MSBuild.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::cache;
use super::tools::find_on_path;

/// What `<ImplicitUsings>` gives a console project.
pub const IMPLICIT_USINGS: &str = "global using System;
global using System.Collections.Generic;
global using System.IO;
global using System.Linq;
global using System.Net.Http;
global using System.Threading;
global using System.Threading.Tasks;
";

/// The installations to search for shared frameworks, the user's own choice first. Installs nothing.
pub fn dotnet_roots() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut candidates = Vec::new();
    candidates.extend(variable("DOTNET_ROOT"));
    candidates.extend(variable("DOTNET_HOST_PATH").and_then(|host| Some(host.parent()?.to_owned())));
    let on_path = env::var_os("PATH").and_then(|path| find_on_path("dotnet", &path));
    candidates.extend(on_path.and_then(|host| Some(host.parent()?.to_owned())));
    candidates.extend(env::home_dir().map(|home| home.join(".dotnet")));
    candidates.extend(variable("ProgramFiles").map(|folder| folder.join("dotnet")));
    candidates.extend(["/usr/share/dotnet", "/usr/lib/dotnet", "/usr/local/share/dotnet"].map(PathBuf::from));
    if let Ok(cache) = cache::root() {
        candidates.extend(entries(&cache.join("tools")).iter().map(|prefix| prefix.join("lib/dotnet")));
    }

    let mut roots = Vec::new();
    for root in candidates {
        if root.join("shared/Microsoft.NETCore.App").is_dir() && !roots.contains(&root) {
            roots.push(root);
        }
    }
    roots
}

/// The newest SDK of one major version in an installation.
#[derive(Hash)]
pub struct Sdk {
    pub folder: PathBuf,
}

impl Sdk {
    pub fn find(root: &Path, major: u32) -> Result<Sdk> {
        let folder = newest(&root.join("sdk"), major);
        Ok(Sdk { folder: folder.with_context(|| format!("{} has no .NET {major} SDK", root.display()))? })
    }

    /// The C# compiler, for `dotnet` to run.
    pub fn csc(&self) -> PathBuf {
        self.folder.join("Roslyn/bincore/csc.dll")
    }
}

/// A version of .NET to compile against.
#[derive(Hash)]
pub struct Framework {
    major: u32,
    pack: PathBuf,
}

impl Framework {
    pub fn find(root: &Path, major: u32) -> Result<Framework> {
        let pack = newest(&root.join("packs/Microsoft.NETCore.App.Ref"), major)
            .with_context(|| format!("{} has no targeting pack for .NET {major}", root.display()))?;
        Ok(Framework { major, pack })
    }

    pub fn references(&self) -> Vec<PathBuf> {
        assemblies(&self.pack.join(format!("ref/net{}.0", self.major)))
    }

    /// The source generators behind `[LibraryImport]`, `[JsonSerializable]` and the like.
    pub fn generators(&self) -> Vec<PathBuf> {
        assemblies(&self.pack.join("analyzers/dotnet/cs"))
    }

    /// The preprocessor symbols that MSBuild defines for it.
    pub fn symbols(&self) -> Vec<String> {
        let mut symbols = vec!["TRACE".into(), "NET".into(), "NETCOREAPP".into(), format!("NET{}_0", self.major)];
        symbols.extend((5..=self.major).map(|major| format!("NET{major}_0_OR_GREATER")));
        symbols
    }

    /// The text of a program's `.runtimeconfig.json`.
    pub fn runtime_config(&self) -> String {
        let framework = format!(r#"{{ "name": "Microsoft.NETCore.App", "version": "{}.0.0" }}"#, self.major);
        format!("{{ \"runtimeOptions\": {{ \"framework\": {framework} }} }}\n")
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn assemblies(folder: &Path) -> Vec<PathBuf> {
    entries(folder).into_iter().filter(|path| path.extension().is_some_and(|extension| extension == "dll")).collect()
}

/// The subfolder named for the highest version under `major`. A release is above its previews.
fn newest(folder: &Path, major: u32) -> Option<PathBuf> {
    let versions = entries(folder).into_iter().filter_map(|path| {
        let name = path.file_name()?.to_str()?;
        let numbers: Vec<u32> = name.split('-').next()?.split('.').map(|n| n.parse().ok()).collect::<Option<_>>()?;
        let is_release = !name.contains('-');
        (numbers[0] == major).then_some((numbers, is_release, path))
    });
    versions.max().map(|(.., path)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers_within_one_major() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["10.0.9", "10.0.12", "10.0.12-rc.1", "11.0.0", "8.0.31", "NuGetFallbackFolder"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        assert_eq!(newest(folder.path(), 10), Some(folder.path().join("10.0.12")));
        assert_eq!(newest(folder.path(), 9), None);
    }
}
