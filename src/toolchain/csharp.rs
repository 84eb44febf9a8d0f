//! The C# compiler, run without MSBuild.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::tools::step;
use super::{Framework, IMPLICIT_USINGS, Sdk, Tools, cache};

pub(super) struct CSharp<'a> {
    tools: &'a Tools,
    dotnet: PathBuf,
    pub(super) sdk: Sdk,
    pub(super) framework: Framework,
}

impl CSharp<'_> {
    /// That of one major version of .NET, in the installation at `root`.
    pub(super) fn find<'a>(tools: &'a Tools, root: &Path, major: u32) -> Result<CSharp<'a>> {
        let dotnet = root.join("dotnet").with_extension(std::env::consts::EXE_EXTENSION);
        Ok(CSharp { tools, dotnet, sdk: Sdk::find(root, major)?, framework: Framework::find(root, major)? })
    }

    pub(super) fn start(&self, program: &Path) -> Command {
        let mut command = self.tools.command(&self.dotnet);
        command.arg(program);
        command
    }

    /// The assembly `name`, from sources inside this binary. It is built once, and kept in the cache.
    pub(super) fn embedded(&self, name: &str, sources: &[(&str, &str)], target: &str) -> Result<PathBuf> {
        let folder = cache::entry(&cache::root()?, (sources, &self.sdk, &self.framework), |folder| {
            let unpacked = tempfile::tempdir_in(folder)?;
            let mut files = Vec::new();
            for (name, text) in sources {
                let file = unpacked.path().join(name);
                fs::create_dir_all(file.parent().context("a source has no folder")?)?;
                fs::write(&file, text)?;
                files.push(file);
            }
            self.compile(&folder.join(name), &files, &[target, "-optimize+", "-warn:0"])?;
            Ok(Vec::new())
        })?;
        Ok(folder.join(name))
    }

    /// Also leaves what `dotnet` needs to start it.
    pub(super) fn compile(&self, output: &Path, files: &[PathBuf], flags: &[&str]) -> Result<()> {
        let usings = output.with_extension("Usings.cs");
        fs::write(&usings, IMPLICIT_USINGS)?;
        fs::write(output.with_extension("runtimeconfig.json"), self.framework.runtime_config())?;
        let quoted = |flag: &str, file: &Path| format!("{flag}\"{}\"", file.display());
        let mut lines = vec!["-nologo -nostdlib -unsafe -deterministic -nowarn:1701,1702".to_owned()];
        lines.push(format!("-define:{}", self.framework.symbols().join(";")));
        lines.extend(flags.iter().map(|&flag| flag.to_owned()));
        lines.extend(self.framework.references().iter().map(|file| quoted("-reference:", file)));
        lines.extend(self.framework.generators().iter().map(|file| quoted("-analyzer:", file)));
        lines.extend(files.iter().chain([&usings]).map(|file| quoted("", file)));
        lines.push(quoted("-out:", output));

        // The references alone can exceed the longest command line on Windows.
        let response = output.with_extension("rsp");
        fs::write(&response, lines.join("\n"))?;
        step("the C# compiler", self.start(&self.sdk.csc()).arg("-noconfig").arg(format!("@{}", response.display())))
    }
}
