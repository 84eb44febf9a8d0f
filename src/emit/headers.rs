//! Puts the user's headers beside the generated code, where nvcc finds them with no include path.

use super::write_output;
use crate::diag::Diagnostic;
use std::path::{Component, Path, PathBuf};

/// Tells our copies from the user's own files, which are never replaced.
const MARK: &str = "// Copied by hybridizer. Changes here are lost at the next build.\n";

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
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        work.extend(String::from_utf8_lossy(bytes).lines().filter_map(included));
        let copy = target.join(&name);
        if std::fs::read(&copy).map_or(true, |old| old.starts_with(MARK.as_bytes())) {
            write_output(&copy, &[MARK.as_bytes(), b"#line 1\n", bytes].concat())?;
        }
        seen.push(name);
    }
    Ok(())
}
