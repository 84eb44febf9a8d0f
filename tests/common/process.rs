//! Running a command to its end, with a time limit and a failure message that can be acted on.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

/// Only there to end a hang: far above what any step takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(400);

pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Fails unless a self-checking program printed PASS and exited with 0.
    pub fn passed(&self) -> Result<()> {
        ensure!(self.status.success() && self.stdout.lines().any(|line| line == "PASS"), "no PASS from {self}");
        Ok(())
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}\n{}{}", self.command, self.status, self.stdout, self.stderr)
    }
}

pub trait Finish {
    /// Runs the command, whatever its exit status.
    fn finish(&mut self) -> Result<Output>;

    /// Runs the command, which must exit with 0.
    fn succeed(&mut self) -> Result<Output> {
        let output = self.finish()?;
        ensure!(output.status.success(), "{output}");
        Ok(output)
    }
}

impl Finish for Command {
    fn finish(&mut self) -> Result<Output> {
        let words = [self.get_program()].into_iter().chain(self.get_args()).map(|word| word.to_string_lossy());
        let quoted = words.map(|word| if word.contains([' ', ';']) { format!("'{word}'") } else { word.into_owned() });
        let command = quoted.collect::<Vec<_>>().join(" ");

        // Files, since a compiler server would inherit a pipe and hold it open.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let mut child = self.spawn().with_context(|| format!("cannot start {command}"))?;
        let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
            child.kill()?;
            child.wait()?;
            bail!("{command}\nstill ran after {TIME_LIMIT:?}\n{}{}", text(stdout)?, text(stderr)?);
        };
        Ok(Output { command, status, stdout: text(stdout)?, stderr: text(stderr)? })
    }
}

fn text(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
