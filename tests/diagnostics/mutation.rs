//! Damaged assemblies and PDBs never crash the compiler. This is the quick, repeatable part of what `fuzz/` does.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hybridizer::diag::Diagnostics;
use hybridizer::intrinsics::Builtins;
use hybridizer::metadata::{Assembly, Loader};
use hybridizer::pipeline::{Host, Settings, compile};
use hybridizer::types::Flavor;

use crate::common::{TOOLS, in_scratch};
use crate::library;

const ROUNDS: u64 = 400;

/// SplitMix64.
fn random(state: &mut u64, below: usize) -> usize {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let bits = (*state ^ *state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    (bits ^ bits >> 31) as usize % below
}

fn mutate(sound: &[u8], state: &mut u64) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    // Most zeros are padding.
    let used: Vec<_> = (1..bytes.len()).filter(|&at| bytes[at - 1] | bytes[at] != 0).collect();
    for _ in 0..=random(state, 4) {
        let at = used[random(state, used.len())];
        bytes[at] = match random(state, 3) {
            0 => random(state, 256) as u8,
            1 => bytes[at] ^ 1 << random(state, 8),
            _ => bytes[at].wrapping_add([1, 255][random(state, 2)]),
        };
    }
    if random(state, 50) == 0 {
        bytes.truncate(random(state, sound.len()));
    }
    bytes
}

#[derive(Clone, Copy)]
enum Outcome {
    Unread,
    Refused,
    Compiled,
}

fn transcode(sound: &Loader, path: &Path, bytes: Vec<u8>, round: u64) -> Outcome {
    let Ok(assembly) = Assembly::parse(bytes, path, false) else { return Outcome::Unread };
    // The program uses what upstream's runtime refuses, so a round with a sound assembly keeps to ours.
    let host = (round & 4 == 0 && !round.is_multiple_of(5)).then_some(Host::Upstream);
    let settings = Settings { checked: Some(round & 1 == 0), host, line_info: true, ..Settings::default() };
    let flavor = if round & 2 == 0 { Flavor::Cuda } else { Flavor::Omp };
    let (loader, mut diagnostics) = (sound.with_input(assembly), Diagnostics::default());
    let text = compile(&loader, &Builtins::default(), flavor, &settings, &mut diagnostics);
    assert!(text.is_none() == diagnostics.has_errors(), "there is either a file or an error");
    if text.is_some() { Outcome::Compiled } else { Outcome::Refused }
}

#[test]
fn damage_never_crashes_the_compiler() -> Result<()> {
    in_scratch(|folder| {
        let path = library(folder, "sound").compile()?.path;
        let root = PathBuf::from(TOOLS.variable("DOTNET_ROOT").context("no .NET")?);
        let Ok(loader) = Loader::open(std::slice::from_ref(&path), &[], &[root]) else {
            bail!("the assembly does not load")
        };
        // This also loads the framework, which every round then shares.
        let (builtins, settings) = Default::default();
        compile(&loader, &builtins, Flavor::Omp, &settings, &mut Diagnostics::default())
            .context("it does not compile")?;

        let files = [path.clone(), path.with_extension("pdb")];
        let sound = [fs::read(&files[0])?, fs::read(&files[1])?];
        let mut counts = [0; 3];
        for round in 0..ROUNDS {
            let (mut state, damaged) = (round, usize::from(round % 5 == 0));
            fs::write(&files[damaged], mutate(&sound[damaged], &mut state))?;
            let bytes = fs::read(&path)?;
            let outcome = catch_unwind(AssertUnwindSafe(|| transcode(&loader, &path, bytes, round)));
            let Ok(outcome) = outcome else { bail!("round {round} panicked on {}", files[damaged].display()) };
            ensure!(damaged == 0 || matches!(outcome, Outcome::Compiled), "round {round}: a bad PDB is only a warning");
            counts[outcome as usize] += 1;
            fs::write(&files[damaged], &sound[damaged])?;
        }
        ensure!(counts.iter().all(|&count| count >= 5), "the damage misses a stage: {counts:?}");
        Ok(())
    })
}
