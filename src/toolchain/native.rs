//! The compilers that make a satellite from generated code: nvcc, g++ and its like, and Microsoft's cl.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, path};

use anyhow::{Context, Result, ensure};

use super::msvc::{INSTALL_MSVC, Msvc};
use super::toolkit::{self, OLDEST_TOOLKIT};
use super::tools::{Tools, step};
use crate::types::Flavor;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Nvcc,
    Gnu,
    Msvc,
}

pub(super) struct Native {
    pub(super) program: PathBuf,
    kind: Kind,
    /// What a Visual Studio developer prompt would set.
    msvc_variables: Vec<(OsString, OsString)>,
}

impl Native {
    /// The compiler that the user chose, as a path or a name on PATH, or else the flavor's usual one.
    pub(super) fn find(tools: &Tools, flavor: Flavor, chosen: Option<&Path>) -> Result<Native> {
        let msvc = (cfg!(windows) && flavor == Flavor::Omp).then(|| Msvc::find(tools)).flatten();
        let cl = msvc.as_ref().map(|msvc| msvc.cl.clone());

        let program = match (chosen, flavor) {
            (Some(file), _) if file.is_file() => path::absolute(file)?,
            (Some(name), _) => {
                tools.search(name).with_context(|| format!("there is no compiler '{}'", name.display()))?
            }
            (None, Flavor::Cuda) => toolkit::find_nvcc(tools).context(
                "the CUDA flavor needs nvcc; install the CUDA Toolkit, and set CUDA_PATH or put its bin folder on PATH",
            )?,
            (None, Flavor::Omp) if cfg!(windows) => cl.or_else(|| tools.search("g++")).with_context(|| {
                format!("the CPU flavor needs a C++ compiler; {INSTALL_MSVC}, or put MinGW-w64's g++ on PATH")
            })?,
            (None, Flavor::Omp) => {
                tools.search("g++").context("the CPU flavor needs a C++ compiler; install g++, and put it on PATH")?
            }
        };
        let name = program.file_stem().unwrap_or_default().to_ascii_lowercase();
        let kind = match flavor {
            Flavor::Cuda => Kind::Nvcc,
            Flavor::Omp if name == "cl" || name == "clang-cl" => Kind::Msvc,
            Flavor::Omp => Kind::Gnu,
        };
        let msvc = match kind {
            Kind::Nvcc if cfg!(windows) => Some(Msvc::for_nvcc(tools, toolkit::version_of(tools, &program))?),
            _ => msvc,
        };
        Ok(Native { program, kind, msvc_variables: msvc.map(|msvc| msvc.variables).unwrap_or_default() })
    }

    pub(super) fn command(&self, tools: &Tools) -> Command {
        let mut command = tools.command(&self.program);
        if self.kind != Kind::Gnu {
            command.envs(self.msvc_variables.iter().cloned());
        }
        if self.kind == Kind::Nvcc && tools.variable("NVCC_CCBIN").is_none() {
            command.envs(toolkit::own_host_compiler(&self.program).map(|script| ("NVCC_CCBIN", script)));
        }
        command
    }

    fn own_flags(&self) -> &'static str {
        match (self.kind, cfg!(windows)) {
            (Kind::Nvcc, false) => "-O3 -std=c++17 -Xcompiler=-fPIC",
            (Kind::Nvcc, true) => "-O3 -std=c++17 -Xcompiler=/utf-8,/bigobj,/Zc:preprocessor,/W0",
            // A square root that may set `errno` keeps its loop from being vectorised, and no pragma turns that off.
            (Kind::Gnu, false) => "-O2 -std=c++17 -fno-strict-aliasing -fno-math-errno -fopenmp -fPIC",
            // MinGW's own libraries are not on the path of whoever runs the program.
            (Kind::Gnu, true) => "-O2 -std=c++17 -fno-strict-aliasing -fno-math-errno -fopenmp -static",
            // As with g++, the C# compiler has had its say on what is worth a warning.
            (Kind::Msvc, _) => {
                "/nologo /O2 /std:c++17 /EHsc /openmp /utf-8 /bigobj /Zc:preprocessor /Zc:lambda /W0 /LD"
            }
        }
    }

    /// Builds the satellite, and returns the other files that went into it.
    pub(super) fn build(
        &self,
        tools: &Tools,
        source: &Path,
        output: &Path,
        flags: &[OsString],
    ) -> Result<Vec<PathBuf>> {
        let name = self.program.file_name().unwrap_or_default().to_string_lossy();
        if let Some((major, minor)) =
            (self.kind == Kind::Nvcc).then(|| toolkit::version_of(tools, &self.program)).flatten()
        {
            let (oldest, program) = (OLDEST_TOOLKIT.0, self.program.display());
            ensure!(
                (major, minor) >= OLDEST_TOOLKIT,
                "{program} is from CUDA {major}.{minor}, which is too old; install the CUDA Toolkit {oldest} or later"
            );
        }
        let start = || {
            let mut command = self.command(tools);
            command.args(self.own_flags().split(' ')).arg(source);
            // The compiler leaves hybridizer.cuda.cuh there.
            command.args(source.parent().into_iter().flat_map(|folder| ["-I".as_ref(), folder]));
            command
        };
        // Linkers on Windows leave import libraries and objects beside their output.
        let staging = tempfile::tempdir_in(output.parent().context("the satellite has no folder")?)?;
        let staged = staging.path().join(output.file_name().context("the satellite has no name")?);

        let mut inputs = if self.kind == Kind::Msvc {
            let option = |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
            let mut command = start();
            command.args([option("/Fe", &staged), option("/Fo", &staging.path().join(""))]);
            step(&name, command.arg("/sourceDependencies").arg(staging.path()).args(flags))?;
            included_by_msvc(staging.path())?
        } else {
            // A run of its own, because with several sources -MMD keeps only the last one's headers.
            let mut lister = start();
            lister.arg("-MM").args(flags.iter().filter(|flag| !is_for_code_alone(flag.as_ref())));
            let (built, listed) = std::thread::scope(|scope| {
                let listed = scope.spawn(|| lister.stdin(Stdio::null()).output());
                (step(&name, start().args(["-shared", "-o"]).arg(&staged).args(flags)), listed.join())
            });
            built?;
            let listed = listed.expect("waiting does not panic")?;
            ensure!(listed.status.success(), "{name} -MM failed: {}", String::from_utf8_lossy(&listed.stderr));
            prerequisites(&String::from_utf8_lossy(&listed.stdout))
        };
        fs::rename(staged, output).with_context(|| format!("cannot write {}", output.display()))?;

        inputs.extend(flags.iter().map(PathBuf::from));
        let mut inputs: Vec<_> = inputs.iter().filter(|file| file.is_file()).flat_map(path::absolute).collect();
        inputs.retain(|file| path::absolute(source).is_ok_and(|source| *file != source));
        inputs.sort();
        inputs.dedup();
        Ok(inputs)
    }
}

/// nvcc refuses a library where it only lists headers, and would list them once for each architecture.
fn is_for_code_alone(flag: &Path) -> bool {
    let is_library = flag.extension().is_some_and(|end| ["a", "o", "so", "lib", "obj"].iter().any(|own| end == *own));
    is_library && flag.is_file() || flag.to_string_lossy().starts_with("-gencode=")
}

/// The files that Makefile rules name, their targets included.
fn prerequisites(rules: &str) -> Vec<PathBuf> {
    let list = rules.replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    list.split_whitespace().filter(|&word| word != "\\").map(|word| word.replace('\0', " ").into()).collect()
}

/// The headers in the reports that `/sourceDependencies` left in `folder`.
fn included_by_msvc(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut headers = Vec::new();
    for file in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
        if file.extension().is_some_and(|extension| extension == "json") {
            let report: serde_json::Value = serde_json::from_slice(&fs::read(file)?)?;
            let names = report["Data"]["Includes"].as_array().into_iter().flatten();
            headers.extend(names.filter_map(|name| name.as_str()).map(PathBuf::from));
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn makefile_escapes_are_undone() {
        let rule = "x.o: /a\\ b/x.cpp \\\n /c\\#/h$$.h\n";
        assert_eq!(prerequisites(rule)[1..], [PathBuf::from("/a b/x.cpp"), PathBuf::from("/c#/h$.h")]);
    }
}
