//! Embeds the support code and the C# sources of the runtime and of NVRTC's caller, so that the binary works on its own.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let mut code = String::new();
    embed(&mut code, "SUPPORT_FILES", "builtins", &["h", "cuh", "builtins"]);
    embed(&mut code, "RUNTIME_SOURCES", "dotnet/Runtime", &["cs"]);
    embed(&mut code, "NVRTC_SOURCES", "dotnet/Nvrtc", &["cs"]);
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("embedded.rs"), code).expect("OUT_DIR is writable");
}

fn embed(code: &mut String, name: &str, folder: &str, extensions: &[&str]) {
    println!("cargo::rerun-if-changed={folder}");
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR")).join(folder);
    let mut files = Vec::new();
    collect(&root, extensions, &mut files);
    files.sort();
    writeln!(code, "/// The relative path and the text of each file under `{folder}`.").unwrap();
    writeln!(code, "pub const {name}: &[(&str, &str)] = &[").unwrap();
    for file in files {
        let relative = file.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
        writeln!(code, "    ({relative:?}, include_str!({file:?})),").unwrap();
    }
    writeln!(code, "];").unwrap();
}

fn collect(folder: &Path, extensions: &[&str], files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display())) {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with("bin") && !path.ends_with("obj") {
            collect(&path, extensions, files);
        } else if extensions.iter().any(|wanted| path.extension().is_some_and(|found| found == *wanted)) {
            files.push(path);
        }
    }
}
