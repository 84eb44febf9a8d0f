//! Puts the user's headers beside the generated code, where nvcc finds them with no include path.

use super::write_output;
use crate::diag::Diagnostic;
use std::path::{Component, Path, PathBuf};

/// Tells our copies from the user's own files, which are never replaced.
const MARK: &str = "// Copied by hybridizer. Changes here are lost at the next build.\n";

/// Headers that were written for Hybridizer include this one.
const VOCABULARY: &str = "hybridizer.cuda.cuh";

/// Writes our own version of that header, unless the user has one in one of these folders.
pub fn supply_vocabulary(mut sources: impl Iterator<Item = PathBuf>, target: &Path) -> Result<(), Diagnostic> {
    let is_users =
        |folder: PathBuf| std::fs::read(folder.join(VOCABULARY)).is_ok_and(|text| !text.starts_with(MARK.as_bytes()));
    match sources.any(is_users) {
        true => Ok(()),
        false => write_copy(&target.join(VOCABULARY), include_bytes!("../../builtins/hybridizer.cuda.cuh")),
    }
}

fn write_copy(copy: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    match std::fs::read(copy).map_or(true, |old| old.starts_with(MARK.as_bytes())) {
        true => write_output(copy, &[MARK.as_bytes(), b"#line 1\n", bytes].concat()),
        false => Ok(()),
    }
}

/// Names the vocabulary by its path from the header, since a name in angle brackets needs an include path.
fn with_path_to_vocabulary(header: &Path, bytes: &[u8]) -> Vec<u8> {
    let quoted = format!("\"{}{VOCABULARY}\"", "../".repeat(header.components().count() - 1));
    let mut text = bytes.to_vec();
    while let Some(at) = memchr::memmem::find(&text, format!("<{VOCABULARY}>").as_bytes()) {
        text.splice(at..at + VOCABULARY.len() + 2, quoted.bytes());
    }
    text
}

/// Copies a header, and those in the same folder that it includes.
pub fn copy_header(name: &Path, source: &Path, target: &Path) -> Result<(), Diagnostic> {
    let (mut work, mut seen) = (vec![name.to_owned()], Vec::<PathBuf>::new());
    while let Some(name) = work.pop() {
        let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let name: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
        let bytes = (stays_inside && !seen.contains(&name)).then(|| std::fs::read(source.join(&name)).ok()).flatten();
        let Some(bytes) = bytes.filter(|bytes| !bytes.starts_with(MARK.as_bytes())) else { continue };
        let included = |line: &str| {
            let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
            Some(name.with_file_name(rest.strip_prefix('"')?.split('"').next()?))
        };
        let bytes = with_path_to_vocabulary(&name, bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        work.extend(String::from_utf8_lossy(&bytes).lines().filter_map(included));
        write_copy(&target.join(&name), &bytes)?;
        seen.push(name);
    }
    Ok(())
}
