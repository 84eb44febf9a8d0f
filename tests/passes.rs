//! What a pass leaves of a kernel. The fixtures say so beside each kernel, and check themselves that its results are right.
//!
//! `// after share-loops: parallel.2d 1, loop 0` counts words of the IR in the copy of the kernel that runs first, and in
//! what that calls, as `--dump-ir-after` prints them for a Release build. Flags may follow the pass's name.
//! `// in fast after ...` looks at the copy of that name instead, and `step2`, `step2_fast` and `plan` are such names.

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use common::*;
use libtest_mimic::{Arguments, Trial};
use regex::Regex;

struct Expectation {
    kernel: String,
    /// The end of the copy's name, or nothing for the first.
    copy: String,
    word: String,
    count: usize,
}

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    for fixture in Fixture::all()? {
        let by_pass = expectations(&fs::read_to_string(&fixture.path)?)?;
        if !by_pass.is_empty() {
            trials.push(Trial::test(fixture.name.clone(), move || {
                in_scratch(|folder| test(&fixture, &by_pass, folder)).map_err(|error| format!("{error:#}").into())
            }));
        }
    }
    ensure!(!trials.is_empty(), "no fixture says what it expects");
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn test(fixture: &Fixture, by_pass: &BTreeMap<String, Vec<Expectation>>, folder: &Path) -> Result<()> {
    let (program, mut failures) = (fixture.compile(folder, Build::Release)?, Vec::new());
    for (pass, expectations) in by_pass {
        let (flags, flavor) =
            pass.strip_suffix(" on the CPU").map_or((&pass[..], Flavor::Cuda), |flags| (flags, Flavor::Omp));
        let mut command = program.assembly.transcoder(flavor);
        let dump = command.arg("--dump-ir-after").args(flags.split_whitespace()).succeed()?.stderr;
        for Expectation { kernel, copy, word, count } in expectations {
            let code = code_of(&dump, kernel, copy)?;
            let is_word =
                |own: &&str| own.strip_prefix(word).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '<']));
            let found = code.split_whitespace().filter(is_word).count();
            failures.extend(
                (found != *count).then(|| format!("{kernel} after {pass}: {word} {found}, not {count}\n{code}")),
            );
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// By the pass with its flags.
fn expectations(source: &str) -> Result<BTreeMap<String, Vec<Expectation>>> {
    let (comment, method) = (Regex::new(r"// (?:in (\w+) )?after ([^:\n]+): (.+)")?, Regex::new(r"void (\w+)\(")?);
    let mut by_pass = BTreeMap::<_, Vec<_>>::new();
    for found in comment.captures_iter(source) {
        let kernel = method.captures_at(source, found.get_match().end()).context("no kernel follows a comment")?;
        for part in found[3].split(", ") {
            let (word, count) =
                part.trim().rsplit_once(' ').with_context(|| format!("'{part}' is no word and count"))?;
            let expectation = Expectation {
                kernel: kernel[1].into(),
                copy: found.get(1).map_or("", |name| name.as_str()).into(),
                word: word.into(),
                count: count.parse()?,
            };
            by_pass.entry(found[2].to_owned()).or_default().push(expectation);
        }
    }
    Ok(by_pass)
}

/// Without the bodies that it only falls back on.
fn code_of(dump: &str, kernel: &str, copy: &str) -> Result<String> {
    let no_copy = Regex::new(r"(?m)^kernel \w+_(step\d+#|plan$)")?;
    let find = |name: &str| {
        let head = Regex::new(&format!("(?m)^kernel {name}")).expect("a kernel's name is a word");
        dump.split("\n\n").find(|code| head.is_match(code) && !(copy.is_empty() && no_copy.is_match(code)))
    };
    let code = find(&format!("{kernel}_{copy}"))
        .or_else(|| find(&format!(r".*\.{kernel}#")))
        .with_context(|| format!("{kernel} is not in the dump"))?;
    let is_fallback = |function: &&str| function.lines().next().is_some_and(|head| head.contains("_in_order#"));
    Ok(code.split("\nfunction ").filter(|function| !is_fallback(function)).collect::<Vec<_>>().join("\nfunction "))
}
