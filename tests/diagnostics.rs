//! What the user sees when something is wrong, from real runs of the compiler.

mod common;

#[path = "diagnostics/flags.rs"]
mod flags;
#[path = "diagnostics/input.rs"]
mod input;
#[path = "diagnostics/mutation.rs"]
mod mutation;
#[path = "diagnostics/output.rs"]
mod output;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use common::{Build, Compilation, Finish, Flavor, Pdb, entries, hybridizer, in_scratch, normalise, repository};
use hybridizer::diag::Code;

/// A library from `fixtures/errors`.
fn library(folder: &Path, name: &str) -> Compilation {
    Compilation::new(folder, "Case").library().files([repository().join(format!("fixtures/errors/{name}.cs"))])
}

/// Standard error, from a run that must exit with this code.
fn messages(command: &mut Command, code: i32, folder: &Path) -> Result<String> {
    let output = command.finish()?;
    ensure!(output.status.code() == Some(code) && output.stdout.is_empty(), "expected the exit code {code}: {output}");
    Ok(normalise(&output.stderr, folder).replace("[repository]/fixtures/errors/", ""))
}

fn check(name: &str, code: i32) -> Result<()> {
    check_with(name, code, &[])
}

fn check_with(name: &str, code: i32, flags: &[&str]) -> Result<()> {
    in_scratch(|folder| {
        let text = messages(library(folder, name).compile()?.transcoder(Flavor::Cuda).args(flags), code, folder)?;
        ensure!(!text.contains("hybridizer : "), "a diagnostic has no place: {text}");
        insta::assert_snapshot!(name, text);
        ensure!(folder.join(Flavor::Cuda.source()).exists() == (code == 0));
        Ok(())
    })
}

/// Overwrites the one place where a file has these bytes.
fn patch(file: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    let mut bytes = fs::read(file)?;
    let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old)).collect();
    ensure!(places.len() == 1 && new.len() <= old.len(), "{old:x?} is at {places:?}");
    bytes[places[0]..][..new.len()].copy_from_slice(new);
    Ok(fs::write(file, bytes)?)
}

#[test]
fn host_data_that_a_kernel_cannot_see() -> Result<()> {
    check("host_data", 0)
}

#[test]
fn results_that_cannot_come_back() -> Result<()> {
    check("results", 1)
}

#[test]
fn races_and_busy_locks() -> Result<()> {
    check("parallel_loops", 0)
}

#[test]
fn a_random_that_iterations_share() -> Result<()> {
    check("shared_random", 0)
}

#[test]
fn rows_that_one_thread_fills() -> Result<()> {
    check("serial_loops", 0)
}

#[test]
fn bounds_that_the_default_grid_cannot_follow() -> Result<()> {
    check("default_grid", 0)
}

#[test]
fn fields_of_a_class_that_overlap() -> Result<()> {
    check("overlays", 1)
}

#[test]
fn typed_calls_that_cannot_become_kernels() -> Result<()> {
    check("typed_calls", 1)
}

#[test]
fn long_loops_that_one_thread_runs() -> Result<()> {
    check("sequential_loops", 0)
}

#[test]
fn exceptions_that_lose_a_field_or_a_check() -> Result<()> {
    check_with("handlers", 0, &["--unchecked"])
}

#[test]
fn an_operator_loses_its_checks() -> Result<()> {
    check("operators", 0)
}

#[test]
fn what_a_kernel_cannot_do() -> Result<()> {
    check("unsupported", 1)
}

#[test]
fn kernels_that_cannot_be_launched() -> Result<()> {
    check("kernels", 1)
}

#[test]
fn one_error_hides_no_other() -> Result<()> {
    check("independent", 1)
}

#[test]
fn errors_name_what_the_source_has_at_its_line() -> Result<()> {
    check("naming", 1)
}

#[test]
fn limits_end_endless_programs() -> Result<()> {
    check("limits", 1)
}

#[test]
fn the_budget_ends_calls_that_lead_to_most_of_dotnet() -> Result<()> {
    check("budget", 1)
}

#[test]
fn static_constructors_that_run_too_early_are_warned_of() -> Result<()> {
    check("static_constructors", 0)
}

#[test]
fn warnings_do_not_fail_the_run() -> Result<()> {
    check("warnings", 0)
}

#[test]
fn what_upstreams_runtime_cannot_do() -> Result<()> {
    check_with("upstream", 1, &["--host-abi", "upstream"])
}

#[test]
fn aggregation_calls_for_hybrid_arrays() -> Result<()> {
    check_with("aggregation", 0, &["--host-abi", "upstream"])
}

#[test]
fn only_divergent_barriers_are_warned_of() -> Result<()> {
    check("barriers", 0)?;
    let source = fs::read_to_string(repository().join("fixtures/errors/barriers.cs"))?;
    let marked: Vec<_> = (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("// warns")).collect();
    for build in [Build::Debug, Build::Release] {
        in_scratch(|folder| {
            let text =
                messages(&mut library(folder, "barriers").build(build).compile()?.transcoder(Flavor::Omp), 0, folder)?;
            let warned: Vec<_> = text.lines().filter(|line| line.contains("warning HYB0904")).collect();
            let is_at =
                |(warning, (line, _)): (&&str, &(u32, &str))| warning.starts_with(&format!("barriers.cs({line},"));
            ensure!(warned.len() == marked.len() && warned.iter().zip(&marked).all(is_at), "{text}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_debug_build_has_the_same_errors_on_the_same_lines() -> Result<()> {
    let errors = |build| {
        in_scratch(|folder| {
            let text = messages(
                &mut library(folder, "unsupported").build(build).compile()?.transcoder(Flavor::Omp),
                1,
                folder,
            )?;
            Ok(text
                .lines()
                .filter(|line| line.contains(": error "))
                .map(|line| line.replace("OMP", "CUDA") + "\n")
                .collect::<String>())
        })
    };
    assert_eq!(errors(Build::Debug)?, errors(Build::Release)?);
    Ok(())
}

#[test]
fn without_a_pdb_the_method_is_named() -> Result<()> {
    in_scratch(|folder| {
        let assembly = library(folder, "warnings").pdb(Pdb::None).compile()?;
        insta::assert_snapshot!("no_pdb", messages(&mut assembly.transcoder(Flavor::Cuda), 0, folder)?);
        Ok(())
    })
}

#[test]
fn a_debug_build_with_no_entry_point() -> Result<()> {
    in_scratch(|folder| {
        let empty = Compilation::new(folder, "Case")
            .library()
            .build(Build::Debug)
            .text("Case.cs", "class Empty;")?
            .compile()?;
        insta::assert_snapshot!(
            "empty",
            messages(empty.transcoder(Flavor::Cuda).args(["--host-abi", "upstream"]), 0, folder)?
        );
        for flags in [&["--host-abi", "upstream", "--checked"][..], &[]] {
            ensure!(!messages(empty.transcoder(Flavor::Cuda).args(flags), 0, folder)?.contains("HYB0903"));
        }
        Ok(())
    })
}

#[test]
fn a_terminal_also_gets_the_source() -> Result<()> {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    in_scratch(|folder| {
        let assembly = library(folder, "warnings").compile()?;
        let (mut screen, mut terminal) = (0, 0);
        // SAFETY: `openpty` takes null for its last three arguments, and the two descriptors are ours alone.
        let (mut screen, terminal) = unsafe {
            ensure!(
                libc::openpty(&mut screen, &mut terminal, std::ptr::null_mut(), std::ptr::null(), std::ptr::null())
                    == 0
            );
            (fs::File::from_raw_fd(screen), fs::File::from_raw_fd(terminal))
        };
        ensure!(
            assembly.transcoder(Flavor::Cuda).env("NO_COLOR", "1").stderr(terminal.try_clone()?).status()?.success()
        );
        // Another test's child may inherit the terminal, so its end cannot be waited for.
        std::io::Write::write_all(&mut &terminal, b"\0")?;
        let bytes: Vec<u8> = std::io::BufReader::new(&mut screen)
            .bytes()
            .map_while(|byte| byte.ok().filter(|&byte| byte != 0))
            .collect();
        let text = normalise(&String::from_utf8(bytes)?, folder).replace('\r', "");
        insta::assert_snapshot!("terminal", text.replace("[repository]/fixtures/errors/", ""));
        Ok(())
    })
}

#[test]
fn every_code_has_a_snapshot_and_an_explanation() -> Result<()> {
    let mut snapshots = String::new();
    for folder in ["tests/snapshots", "tests/diagnostics/snapshots"] {
        let files = entries(&repository().join(folder))?;
        for file in files.iter().filter(|file| common::has_extension(file, &["snap"])) {
            snapshots += &fs::read_to_string(file)?;
        }
    }
    for code in Code::ALL {
        let severity = if code.is_error() { "error" } else { "warning" };
        ensure!(snapshots.contains(&format!(": {severity} {code}: ")), "{code} is in no snapshot");
        let entry = hybridizer().args(["--explain", &code.to_string().to_lowercase()]).succeed()?.stdout;
        ensure!(entry.starts_with(&code.to_string()) && entry.lines().count() > 2 && !entry.contains("\n#"), "{entry}");
    }
    let manual = fs::read_to_string(repository().join("docs/diagnostics.md"))?;
    ensure!(manual.matches("\n### HYB").count() == Code::ALL.len(), "the manual has a code that the compiler lacks");
    Ok(())
}

#[test]
fn the_manual_has_every_flag() -> Result<()> {
    let manual = fs::read_to_string(repository().join("docs/cli.md"))?;
    let help = hybridizer().arg("--help").succeed()?.stdout + &hybridizer().args(["run", "--help"]).succeed()?.stdout;
    for flag in regex::Regex::new("--[a-z-]+")?.find_iter(&help) {
        manual.find(flag.as_str()).with_context(|| format!("docs/cli.md lacks {}", flag.as_str()))?;
    }
    Ok(())
}
