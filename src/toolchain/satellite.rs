//! `hybridizer satellite`: chooses between NVRTC and a native compiler, and skips the native build if it can.
//!
//! Any edit to an assembly changes its module id, and so the manifest. If nothing else in the generated file has
//! changed, the new text is written over the old in the finished library.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, path};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::architectures::{architecture_flags, default_architectures};
use super::cache::{fingerprint, hash};
use super::native::Native;
use super::nvrtc::{self, Outcome};
use super::tools::{Tools, identity};
use crate::emit::{PORTABLE_FILES, file_name};
use crate::types::Flavor;

const MANIFEST: &str = "HYB_EXPORT const char* hybridizer_manifest()";
/// The exit code under `--announce-download`.
const NEEDS_DOWNLOAD: u8 = 3;

#[derive(clap::Args)]
pub struct SatelliteArgs {
    /// A generated file: .cu for the CUDA flavor, or .cpp for the CPU
    source: PathBuf,

    /// The library to make
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    /// Compute capabilities. PTX is added for the later GPUs [default: 75;80, and this machine's]
    #[arg(long, value_name = "LIST")]
    architectures: Option<String>,

    /// With NVRTC, leave all GPUs but the oldest and this machine's to PTX
    #[arg(long)]
    quick: bool,

    /// [default: for CUDA, NVRTC if the source was written with --portable, or else nvcc; for the CPU, g++ or cl]
    #[arg(long, value_name = "PROGRAM")]
    compiler: Option<PathBuf>,

    /// For the MSBuild targets, if the user has named no flavors: without its compiler, a flavor is only skipped.
    #[arg(long, hide = true)]
    optional: bool,

    /// For those too: exits instead of fetching NVRTC, so that they can show what takes the time.
    #[arg(long, hide = true)]
    announce_download: bool,

    /// More flags for that compiler. The current folder is on its include path
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<OsString>,
}

/// What a satellite was made from. It is kept beside the source.
#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    manifest: String,
    /// The fingerprints of the satellite and of the headers.
    files: Vec<(PathBuf, String)>,
}

pub fn satellite(args: SatelliteArgs) -> Result<ExitCode> {
    let tools = Tools::inherited();
    let is_cuda = args.source.extension().is_some_and(|extension| extension == "cu");
    let flavor = if is_cuda { Flavor::Cuda } else { Flavor::Omp };
    let kernels = args.source.with_file_name(PORTABLE_FILES[0]);
    let whole = args.source.with_file_name(file_name(Flavor::Cuda));
    let source = if args.source == kernels { whole.clone() } else { args.source.clone() };
    let is_portable = source == whole && kernels.is_file() && args.compiler.is_none();

    let refusal = match is_portable.then(|| build_portable(&tools, &args, &kernels)).transpose()? {
        Some(Outcome::Built(headers)) => return list_headers(&source, &headers).map(|()| ExitCode::SUCCESS),
        Some(Outcome::NeedsDownload) => return Ok(NEEDS_DOWNLOAD.into()),
        Some(Outcome::BadCode(errors)) => return Ok(fail_with(&errors)),
        refusal => refusal,
    };
    if source == whole {
        // By this file, the MSBuild targets know a portable satellite.
        let _ = fs::remove_file(kernels.with_added_extension("record"));
    }
    let is_optional = args.optional && args.compiler.is_none();
    let native = Native::find(&tools, flavor, args.compiler.as_deref());
    if native.is_err() {
        let _ = fs::remove_file(&args.output);
    }
    match (native, refusal) {
        (Ok(native), refusal) => {
            if let Some(Outcome::BadHeader(why) | Outcome::Unavailable(why)) = refusal {
                let why = why.lines().next().unwrap_or_default().replace(": error : NVRTC", "");
                let why = why.split(". ").next().unwrap_or_default();
                eprintln!("hybridizer: nvcc builds the CUDA flavor, for this platform only: {why}");
            }
            build_native(&tools, &native, &source, flavor, &args)?
        }
        (Err(_), Some(Outcome::BadHeader(errors))) => return Ok(fail_with(&errors)),
        (Err(_), Some(Outcome::Unavailable(why))) if is_optional => {
            eprintln!("hybridizer : warning : the CUDA flavor is skipped, so kernels will not run on a GPU. {why}")
        }
        (Err(_), Some(Outcome::Unavailable(why))) => bail!(why),
        (Err(missing), _) if is_optional => {
            eprintln!("hybridizer: the {} flavor is skipped, because {missing:#}", flavor.name())
        }
        (Err(missing), _) => return Err(missing),
    }
    Ok(ExitCode::SUCCESS)
}

fn fail_with(errors: &str) -> ExitCode {
    eprintln!("{errors}");
    ExitCode::FAILURE
}

fn build_portable(tools: &Tools, args: &SatelliteArgs, source: &Path) -> Result<Outcome> {
    let (output, architectures, flags) = (&args.output, args.architectures.as_deref(), &args.flags);
    let request = nvrtc::Request {
        source,
        output,
        architectures,
        is_quick: args.quick,
        may_download: !args.announce_download,
        flags,
    };
    let outcome = nvrtc::build(tools, &request);
    // A failure leaves no satellite of an earlier build. Where nvcc may step in, its own may still be current.
    if matches!(outcome, Ok(Outcome::BadCode(_)) | Err(_)) {
        let _ = fs::remove_file(output);
    }
    outcome
}

/// For a build system, which can then tell without us that nothing has changed.
fn list_headers(source: &Path, headers: &[PathBuf]) -> Result<()> {
    let lines: String = headers.iter().map(|header| format!("{}\n", header.display())).collect();
    fs::write(source.with_added_extension("headers"), lines)
        .with_context(|| format!("cannot write beside {}", source.display()))
}

fn build_native(tools: &Tools, native: &Native, source: &Path, flavor: Flavor, args: &SatelliteArgs) -> Result<()> {
    let text = fs::read_to_string(source).with_context(|| format!("cannot read {}", source.display()))?;
    let (source, output) = (path::absolute(source)?, path::absolute(&args.output)?);

    let mut flags = vec![OsString::from("-I.")];
    if flavor == Flavor::Cuda {
        let list = args.architectures.clone().unwrap_or_else(|| default_architectures(native, tools));
        flags.extend(architecture_flags(&list)?.into_iter().map(OsString::from));
    }
    flags.extend(args.flags.iter().cloned());

    let (code, manifest) = text.rsplit_once(MANIFEST).unwrap_or((&text, ""));
    // Only a flag can ask for the debug information that C# line numbers go into.
    let code: Vec<_> = code.lines().filter(|line| !args.flags.is_empty() || !line.starts_with("#line ")).collect();
    let key = hash((code, &flags, &output, std::env::current_dir()?, identity(&native.program)));

    let record_file = source.with_added_extension("record");
    let old = fs::read(&record_file).ok().and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
    let old = old.filter(|old| old.key == key && old.files.iter().all(|(file, print)| fingerprint(file) == *print));
    if old.as_ref().is_some_and(|old| old.manifest == manifest) {
        return Ok(());
    }

    let cannot_write = || format!("cannot write {}", args.output.display());
    let patched = old.and_then(|old| Some((patch(fs::read(&output).ok()?, &old.manifest, manifest)?, old.files)));
    // A failure leaves no library of an earlier build, and a program that has it loaded keeps its copy.
    let _ = fs::remove_file(&output);
    let headers = match patched {
        Some((library, files)) => {
            fs::write(&output, library).with_context(cannot_write)?;
            files.into_iter().map(|(file, _)| file).filter(|file| *file != output).collect()
        }
        None => {
            fs::create_dir_all(output.parent().unwrap_or(Path::new("."))).with_context(cannot_write)?;
            native.build(tools, &source, &output, &flags)?
        }
    };

    list_headers(&source, &headers)?;
    let files = headers.iter().chain([&output]).map(|file| (file.clone(), fingerprint(file))).collect();
    let record = serde_json::to_vec(&Record { key, manifest: manifest.to_owned(), files })?;
    fs::write(&record_file, record).with_context(|| format!("cannot write beside {}", args.source.display()))
}

/// The library with a new manifest, if each literal that differs keeps its length and is found in just one place.
fn patch(mut library: Vec<u8>, old: &str, new: &str) -> Option<Vec<u8>> {
    fn literal(line: &str) -> Option<&[u8]> {
        Some(line.trim().trim_end_matches(';').strip_prefix("R\"json(")?.strip_suffix(")json\"")?.as_bytes())
    }
    if old.lines().count() != new.lines().count() {
        return None;
    }
    let mut edits = Vec::new();
    for (old, new) in old.lines().zip(new.lines()).filter(|(old, new)| old != new) {
        let (old, new) = (literal(old)?, literal(new)?);
        let mut places = memchr::memmem::find_iter(&library, old);
        let (Some(at), None, true) = (places.next(), places.next(), old.len() == new.len()) else { return None };
        edits.push((at, new));
    }
    for (at, new) in edits {
        library[at..][..new.len()].copy_from_slice(new);
    }
    Some(library)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_patched_only_where_that_is_certain() {
        let patched = |library: &str, old: &[&str], new: &[&str]| {
            let text = |pieces: &[&str]| pieces.iter().map(|p| format!(" R\"json({p})json\"\n")).collect::<String>();
            patch(library.into(), &text(old), &text(new)).map(|bytes| String::from_utf8(bytes).unwrap())
        };
        assert_eq!(patched("..aabbcc..", &["aa", "bb", "cc"], &["cc", "bb", "aa"]).unwrap(), "..ccbbaa..");
        assert_eq!(patched("..aabb..", &["aa", "bb"], &["aaa", "b"]), None);
        assert_eq!(patched("..aabb..", &["aa", "bb"], &["aa", "bb", "cc"]), None);
        assert_eq!(patched("aa..aabb", &["aa", "bb"], &["cc", "bb"]), None);
    }
}
