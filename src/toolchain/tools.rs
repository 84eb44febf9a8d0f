//! The environment in which the outside tools run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

/// The variables that reach a set of tools, on top of this process's own.
pub struct Tools {
    settings: BTreeMap<String, String>,
}

impl Tools {
    /// Finds the tools that `provide.sh` knows by these names, and installs those that are missing.
    /// On Windows they must already be on the path.
    pub fn provide(names: &[&str]) -> Result<Tools> {
        if cfg!(windows) {
            return Ok(Tools::inherited());
        }
        let output = Command::new("bash")
            .args(["-c", include_str!("provide.sh"), "provide.sh"])
            .args(names)
            .stderr(Stdio::inherit())
            .output()
            .context("cannot start bash")?;
        ensure!(output.status.success(), "cannot set up {}", names.join(" and "));
        let text = String::from_utf8_lossy(&output.stdout);
        let settings = text.lines().filter_map(|line| line.split_once('='));
        Ok(Tools { settings: settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect() })
    }

    /// Only what this process was given.
    pub fn inherited() -> Tools {
        Tools { settings: BTreeMap::new() }
    }

    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.settings.get(name).map(OsString::from).or_else(|| env::var_os(name))
    }

    /// The file that running `program` would start, with links followed.
    pub fn locate(&self, program: &str) -> Result<PathBuf> {
        let path = self.variable("PATH").unwrap_or_default();
        find_on_path(program, &path).with_context(|| format!("cannot find {program}; install it and put it on PATH"))
    }

    /// The same, but as it is named there: a compiler's name can decide what it does.
    pub(super) fn search(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        search(program.as_ref(), &self.variable("PATH")?)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.envs(&self.settings);
        command
    }
}

fn search(program: &Path, path: &OsString) -> Option<PathBuf> {
    let lacks_suffix = cfg!(windows) && program.extension().is_none();
    let name = if lacks_suffix { program.with_extension("exe") } else { program.to_owned() };
    env::split_paths(path).map(|folder| folder.join(&name)).find(|file| file.is_file())
}

pub(super) fn find_on_path(program: &str, path: &OsString) -> Option<PathBuf> {
    let file = search(program.as_ref(), path)?;
    // On Windows the canonical form is a verbatim path, which many tools reject.
    if cfg!(windows) { Some(file) } else { file.canonicalize().ok() }
}

/// Changes when the program is replaced.
pub(super) fn identity(program: &Path) -> (Option<(u64, Option<SystemTime>)>, PathBuf) {
    (fs::metadata(program).ok().map(|file| (file.len(), file.modified().ok())), program.to_owned())
}

/// Runs a build tool. What it prints goes to standard error, so that standard output is the program's alone.
pub(super) fn step(name: &str, command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{name} failed");
    Ok(())
}
