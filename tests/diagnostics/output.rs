//! The generated files: when they are written, and that nothing in an assembly can break them.

use std::fs;
use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::common::{Compilation, Cxx, Flavor, build_omp, check_cuda, entries, in_scratch, repository, write};
use crate::{library, messages, patch};

#[test]
fn only_a_changed_file_is_written() -> Result<()> {
    in_scratch(|folder| {
        let assembly = library(folder, "sound").compile()?;
        let source = assembly.transcode(Flavor::Cuda, &[])?;
        let files = entries(folder)?;
        let is_untouched = || Ok::<_, anyhow::Error>(fs::metadata(&source)?.modified()? == SystemTime::UNIX_EPOCH);
        fs::File::options().append(true).open(&source)?.set_modified(SystemTime::UNIX_EPOCH)?;
        assembly.transcode(Flavor::Cuda, &[])?;
        ensure!(is_untouched()?);

        // Whoever has the old file open still sees all of it.
        let (before, held) = (fs::read_to_string(&source)?, fs::File::open(&source)?);
        assembly.transcode(Flavor::Cuda, &["--unchecked"])?;
        ensure!(!is_untouched()? && std::io::read_to_string(held)? == before);
        ensure!(entries(folder)? == files, "a temporary file was left");
        Ok(())
    })
}

#[test]
fn a_failed_run_leaves_no_stale_file() -> Result<()> {
    in_scratch(|folder| {
        let assembly = library(folder, "sound").compile()?;
        let sources = [Flavor::Cuda, Flavor::Omp].map(|flavor| folder.join(flavor.source()));
        let failures = [(&["--dll-fullpaths", "missing.dll"][..], 1), (&["--flavors", "CUDDA"], 1), (&["--crash"], 70)];
        for (flags, code) in failures {
            sources.iter().try_for_each(|source| write(source, "stale"))?;
            messages(assembly.transcoder(Flavor::Cuda).args(["--flavors", "OMP"]).args(flags), code, folder)?;
            ensure!(!sources.iter().any(|source| source.exists()), "after {flags:?}");
        }
        Ok(())
    })
}

#[test]
fn an_unwritable_folder_and_a_bug_of_ours() -> Result<()> {
    in_scratch(|folder| {
        let assembly = library(folder, "sound").compile()?;
        let mut command = assembly.transcoder(Flavor::Cuda);
        // Permissions would not stop the superuser.
        let text = messages(command.arg("--working-directory").arg(assembly.path.join("out")), 1, folder)?;
        insta::assert_snapshot!("unwritable", text);

        let text = messages(assembly.transcoder(Flavor::Cuda).arg("--crash").env("RUST_BACKTRACE", "1"), 70, folder)?;
        let text = text.replace(env!("CARGO_PKG_VERSION"), "[version]");
        insta::assert_snapshot!("bug", regex::Regex::new(r":\d+:\d+")?.replace(&text, ""));
        Ok(())
    })
}

#[test]
fn hostile_names_paths_and_strings_stay_data() -> Result<()> {
    in_scratch(|folder| {
        let source = repository().join("fixtures/errors/hostile.cs");
        let program = Compilation::new(folder, "Case").files([source]).compile()?;
        patch(&program.path, b"NameThatTheTestsOverwrite", b"*/\"\n#error out\r\n??/ \\\n\xe2\x80\xae")?;
        patch(&program.path.with_extension("pdb"), b"Overwritten!", b"\"\n#error\\\n")?;
        let flags = ["--generate-line-info", "--checked"];
        check_cuda(&program.transcode(Flavor::Cuda, &flags)?, &[])?;
        let satellite = build_omp(&program.transcode(Flavor::Omp, &flags)?, Cxx::Sanitized, &[])?;
        program.run(Flavor::Omp, &satellite)?.passed()
    })
}
