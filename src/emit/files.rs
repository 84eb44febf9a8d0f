//! Output files: whole or not at all, and untouched when nothing changed, so that incremental builds skip nvcc.

use crate::diag::{Diagnostic, Span};
use crate::problem;
use std::io::Write;
use std::path::Path;

pub fn write_output(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    if std::fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        std::fs::create_dir_all(folder)?;
        // Made by `File::create`, so that it gets the usual permissions.
        let mut file =
            tempfile::Builder::new().prefix(".hybridizer").make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| {
        problem!(Unwritable, "cannot write here ({}); choose another --working-directory", error.kind())
            .at(Span::file(path))
    })
}

/// After a failed run, a later build step must not find an earlier run's output.
pub fn remove_output(path: &Path) {
    std::fs::remove_file(path).ok();
}
