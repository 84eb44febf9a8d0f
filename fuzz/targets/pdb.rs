//! Any bytes as the PDB of a sound assembly. Some are also compiled, so that their names and lines are printed.

#![no_main]

use hybridizer::metadata::{Assembly, Token};
use hybridizer::pipeline::Host;
use hybridizer::types::Flavor;
use hybridizer_fuzz::{allow_guarded_panics, mutate_in_place, sound_assembly, transcode};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use std::sync::LazyLock;

static ASSEMBLY: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(sound_assembly()).unwrap());

fuzz_target!(init: allow_guarded_panics(), |bytes: &[u8]| {
    let file = tempfile::Builder::new().suffix(".pdb").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let assembly = Assembly::parse(ASSEMBLY.clone(), &file.path().with_extension("dll"), false).unwrap();
    let Some(pdb) = &assembly.pdb else { return };
    for row in assembly.rows(Token::METHOD_DEF) {
        _ = (pdb.sequence_points(row), pdb.local_names(row).count());
    }
    if bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>().is_multiple_of(64) {
        transcode(assembly, Flavor::Omp, true, Host::Open);
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(17) { fuzzer_mutate(data, size, max_size) } else { mutate_in_place(data, size, seed) }
});
