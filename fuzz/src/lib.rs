//! What the fuzz targets share. `README.md` says how to run them.

use hybridizer::diag::Diagnostics;
use hybridizer::intrinsics::Builtins;
use hybridizer::metadata::{Assembly, Loader, is_guarding};
use hybridizer::pipeline::{Host, Settings, compile};
use hybridizer::toolchain::dotnet_roots;
use hybridizer::types::Flavor;
use std::path::PathBuf;

/// The size of the PE and CLI headers that the C# compiler writes.
const HEADERS: usize = 0x250;

/// A sound assembly, beside its PDB and the runtime.
pub fn sound_assembly() -> PathBuf {
    std::env::var_os("HYBRIDIZER_FUZZ_ASSEMBLY").expect("HYBRIDIZER_FUZZ_ASSEMBLY is not set").into()
}

/// libFuzzer's hook aborts at any panic, even one that the loader catches.
pub fn allow_guarded_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !is_guarding() {
            abort(panic)
        }
    }));
}

/// Compiles an assembly in place of the sound one. The framework is read only once.
pub fn transcode(assembly: Assembly, flavor: Flavor, checked: bool, host: Host) {
    thread_local!(static SOUND: Loader = {
        let loader = Loader::open(&[sound_assembly()], &[], &dotnet_roots()).expect("the sound assembly loads");
        let (builtins, settings) = Default::default();
        compile(&loader, &builtins, Flavor::Omp, &settings, &mut Diagnostics::default()).expect("it compiles");
        loader
    });
    let loader = SOUND.with(|sound| sound.with_input(assembly));
    let settings = Settings { checked: Some(checked), host: Some(host), line_info: true, ..Settings::default() };
    compile(&loader, &Builtins::default(), flavor, &settings, &mut Diagnostics::default());
}

/// Changes a few bytes where they are: a file whose parts have moved is refused at its header.
pub fn mutate_in_place(data: &mut [u8], size: usize, seed: u32) -> usize {
    // Method bodies come before the metadata. They are a small part of the file, and reach most of the compiler.
    let code =
        data[..size].windows(4).position(|bytes| bytes == b"BSJB").filter(|&end| end > HEADERS && seed & 16 == 0);
    let range = code.map_or(1..size, |end| HEADERS..end);
    let used: Vec<_> = range.filter(|&at| data[at - 1] | data[at] != 0).collect();
    if used.is_empty() {
        return size;
    }
    let start = used[(seed >> 5) as usize % used.len()];
    let window = &mut data[start..size.min(start + [1, 1, 1, 2, 2, 4, 8, 16][seed as usize & 7])];
    if seed & 8 == 0 {
        libfuzzer_sys::fuzzer_mutate(window, window.len(), window.len());
    } else {
        // Neighbouring opcodes, rows and element types are often valid, and so get further.
        window[0] = window[0].wrapping_add([1, 2, 3, 4, 8, 255, 254, 252][seed as usize & 7]);
    }
    size
}
