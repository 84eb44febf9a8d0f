//! Counts the kernels for which each schedule is compiled, and those for which it really runs.
//!
//! The schedules are read from the generated code, so a new one is counted with no change here. A line is put before
//! each place where one begins, which prints its name when it is first reached.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;
use std::{fmt, fs};

use anyhow::{Result, ensure};
use regex::{Captures, Regex};

/// Each matches a statement from its line's start, and has the schedule's name in its group.
const BEGINNINGS: [&str; 2] = [
    // The launch of a copy.
    r"(?m)^ +return hyb::run<Nest\d+_([a-z0-9]+)\w*>",
    // Support code that takes pieces of the loop as lambdas.
    r"(?m)^ +[^;{}\n]*?\b(hyb::\w+)<[^;{}]*?\[&\]\(",
];
/// A function of the generated code that belongs to one kernel, whose seed is in the group.
const FUNCTION: &str = r"(?ms)^(?:static __global__|HYB_EXPORT)[^\n]*?Nest(\d+).*?^\}";
/// Losing one of these must not go unnoticed.
const EXPECTED: &str = "channels3 channels4 checked fast patches teams tiles128x128 tiles256x16 tiles64x64 transposed window3 window5 window7 \
    hyb::contract hyb::contract_and_fold hyb::in_patches hyb::reduce_in_any_order hyb::reduce_in_order \
    hyb::merge_ragged hyb::reduce_ragged hyb::share_loop hyb::share_ragged hyb::transpose";

/// Second forms of a kernel with atomic additions, which few nests have.
const OPTIONAL: [&str; 2] = ["unaligned", "ungathered"];

#[derive(Default)]
struct Seeds {
    compiled: BTreeSet<String>,
    run: BTreeSet<String>,
}

#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<String, Seeds>>);

impl Tally {
    /// Counts what the CPU flavor's code has, and makes it tell what it runs.
    pub fn instrument(&self, source: &Path) -> Result<()> {
        let (mut code, mut schedules) = (fs::read_to_string(source)?, self.0.lock().unwrap());
        let functions = Regex::new(FUNCTION)?;
        for beginning in BEGINNINGS.map(Regex::new) {
            let beginning = beginning?;
            let add_notes = |function: &Captures| {
                let add_note = |found: &Captures| {
                    let (name, seed) = (&found[1], &function[1]);
                    schedules.entry(name.into()).or_default().compiled.insert(seed.into());
                    format!(
                        "{{ [[maybe_unused]] static int once = fputs(\"ran {name} {seed}\\n\", stderr); }}\n{}",
                        &found[0]
                    )
                };
                beginning.replace_all(&function[0], add_note).into_owned()
            };
            code = functions.replace_all(&code, add_notes).into_owned();
        }
        Ok(fs::write(source, code)?)
    }

    /// Takes in what an instrumented program printed.
    pub fn read(&self, output: &str) {
        let mut schedules = self.0.lock().unwrap();
        for (name, seed) in output.lines().filter_map(|line| line.strip_prefix("ran ")?.split_once(' ')) {
            schedules.entry(name.into()).or_default().run.insert(seed.into());
        }
    }

    pub fn require_all_run(&self) -> Result<()> {
        let schedules = self.0.lock().unwrap();
        let all: BTreeSet<_> = schedules.keys().map(String::as_str).chain(EXPECTED.split_whitespace()).collect();
        let idle: Vec<_> = all
            .iter()
            .filter(|&&name| !OPTIONAL.contains(&name) && schedules.get(name).is_none_or(|seeds| seeds.run.is_empty()))
            .collect();
        ensure!(idle.is_empty(), "no kernel ran {idle:?}: give each a shape and sizes in tests/random/nest/shape");
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:<28}{:>10}{:>10}", "kernels with a schedule", "compiled", "run")?;
        let schedules = self.0.lock().unwrap();
        schedules
            .iter()
            .try_for_each(|(name, seeds)| writeln!(f, "{name:<28}{:>10}{:>10}", seeds.compiled.len(), seeds.run.len()))
    }
}
