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

/// The same for programs, whose plans are functions of their own.
const PLAN: &str = r"(?ms)^static void \w*?Program(\d+)\w*_plan\(.*?^\}";
/// The tests on which a plan takes a fused or a newly parallel loop.
const PLAN_TEST: &str = r"(?m)^ +(?:bool )?((can_fuse|can_drop_array|can_recompute|is_safe)\w*) =[^;]*;";
/// Statements of a plan, each with what it shows.
const PLAN_STATEMENTS: [(&str, &str); 4] = [
    ("plan", r"(?m)^ +run_\w*Program"),
    ("time loop", r"(?m)^ +(?:while|if) \(!?hyb::has_ended"),
    ("decision on the device", r"(?m)^ +(?:if \(|bool \w+ =)[^;{}]*hyb::decision"),
    ("test before zeroing", r"(?m)^ +void\* \w+ =\s+hyb::take_scratch\([^;]*(?:!=|\|\||, !)[^;]*;"),
];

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
        let mut code = fs::read_to_string(source)?;
        let functions = Regex::new(FUNCTION)?;
        for beginning in BEGINNINGS.map(Regex::new) {
            let beginning = beginning?;
            let add_notes = |function: &Captures| {
                let add_note = |found: &Captures| format!("{}\n{}", self.note(&found[1], &function[1]), &found[0]);
                beginning.replace_all(&function[0], add_note).into_owned()
            };
            code = functions.replace_all(&code, add_notes).into_owned();
        }
        Ok(fs::write(source, code)?)
    }

    /// The same for what was done to programs.
    pub fn instrument_plans(&self, source: &Path) -> Result<()> {
        let (test, code) = (Regex::new(PLAN_TEST)?, fs::read_to_string(source)?);
        let statements: Vec<_> =
            PLAN_STATEMENTS.iter().map(|(_, pattern)| Regex::new(pattern)).collect::<Result<_, _>>()?;
        let add_notes = |plan: &Captures| {
            let after_test =
                |found: &Captures| format!("{}\nif ({}) {}", &found[0], &found[1], self.note(&found[2], &plan[1]));
            let text = test.replace_all(&plan[0], after_test).into_owned();
            statements.iter().zip(PLAN_STATEMENTS).fold(text, |text, (statement, (name, _))| {
                let before = |found: &Captures| format!("{}\n{}", self.note(name, &plan[1]), &found[0]);
                statement.replace_all(&text, before).into_owned()
            })
        };
        Ok(fs::write(source, Regex::new(PLAN)?.replace_all(&code, add_notes).as_ref())?)
    }

    /// Counts a kernel as compiled, and gives a statement that tells when it first runs.
    fn note(&self, name: &str, seed: &str) -> String {
        self.0.lock().unwrap().entry(name.into()).or_default().compiled.insert(seed.into());
        format!("{{ [[maybe_unused]] static int once = fputs(\"ran {name} {seed}\\n\", stderr); }}")
    }

    /// Takes in what an instrumented program printed.
    pub fn read(&self, output: &str) {
        let mut schedules = self.0.lock().unwrap();
        for (name, seed) in output.lines().filter_map(|line| line.strip_prefix("ran ")?.rsplit_once(' ')) {
            schedules.entry(name.into()).or_default().run.insert(seed.into());
        }
    }

    pub fn require_all_plans_run(&self) -> Result<()> {
        let found = self.0.lock().unwrap();
        let all = PLAN_STATEMENTS.map(|(name, _)| name).into_iter().chain([
            "can_fuse",
            "can_drop_array",
            "can_recompute",
            "is_safe",
        ]);
        let idle: Vec<_> = all.filter(|&name| found.get(name).is_none_or(|seeds| seeds.run.is_empty())).collect();
        ensure!(idle.is_empty(), "no program ran {idle:?}: make that more likely in tests/random/programs");
        Ok(())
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
        writeln!(f, "{:<28}{:>10}{:>10}", "kernels with", "compiled", "run")?;
        let schedules = self.0.lock().unwrap();
        schedules
            .iter()
            .try_for_each(|(name, seeds)| writeln!(f, "{name:<28}{:>10}{:>10}", seeds.compiled.len(), seeds.run.len()))
    }
}
