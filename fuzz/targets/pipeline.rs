//! A damaged assembly through the lifter and every pass after it.

#![no_main]

use hybridizer::metadata::Assembly;
use hybridizer::pipeline::Host;
use hybridizer::types::Flavor;
use hybridizer_fuzz::{allow_guarded_panics, mutate_in_place, transcode};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(init: allow_guarded_panics(), |bytes: &[u8]| {
    if let Ok(assembly) = Assembly::parse(bytes.to_vec(), "/nowhere/Fuzzed.dll".as_ref(), false) {
        let sum: usize = bytes.iter().map(|&byte| usize::from(byte)).sum();
        transcode(assembly, [Flavor::Cuda, Flavor::Omp][sum & 1], sum & 2 != 0, [Host::Open, Host::Upstream][sum >> 2 & 1]);
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, _max_size: usize, seed: u32| { mutate_in_place(data, size, seed) });
