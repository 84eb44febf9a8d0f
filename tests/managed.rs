//! `HybRunner.Managed()` runs kernels with no compiler and no satellite.

mod common;

use anyhow::{Context, Result};
use common::*;

/// Their checks hold for any runner. They are built as Debug, as for a debugger.
const FIXTURES: &[&str] = &[
    "device/atomics",
    "device/default_grid",
    "device/large_shared",
    "device/shared_behind_calls",
    "device/warps_and_groups",
    "host/collectives",
    "host/typed_calls",
    "patterns/shared_memory",
];

#[test]
fn fixtures_pass() -> Result<()> {
    let all = Fixture::all()?;
    FIXTURES.iter().try_for_each(|name| {
        let fixture =
            all.iter().find(|fixture| fixture.name == *name).with_context(|| format!("there is no {name}"))?;
        in_scratch(|folder| fixture.compile(folder, Build::Debug)?.assembly.command().arg("Managed").finish()?.passed())
    })
}

#[test]
fn the_runner_keeps_its_own_promises() -> Result<()> {
    let mut sources = entries(&repository().join("fixtures/support"))?;
    sources.push(repository().join("tests/managed/Runner.cs"));
    [Build::Debug, Build::Release].into_iter().try_for_each(|build| {
        in_scratch(|folder| {
            let program = Compilation::new(folder, "Case").files(&sources).build(build).compile()?;
            program.command().arg("Managed").finish()?.passed()
        })
    })
}
