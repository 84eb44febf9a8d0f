//! `hybridizer satellite`: the native build, which it skips if it can.
//!
//! Any edit to an assembly changes its module id, and so the manifest. If nothing else in the generated file has
//! changed, the new text is written over the old in the finished library.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cache::{fingerprint, hash};
use super::gpu::Gpu;
use super::native::Native;
use super::tools::{Tools, identity};
use crate::types::Flavor;

const MANIFEST: &str = "HYB_EXPORT const char* hybridizer_manifest()";

#[derive(clap::Args)]
pub struct SatelliteArgs {
    /// A generated file: .cu for the CUDA flavor, or .cpp for the CPU
    source: PathBuf,

    /// The library to make
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    /// Compute capabilities. The highest also gets PTX, for later GPUs [default: 75;80, and this machine's]
    #[arg(long, value_name = "LIST")]
    architectures: Option<String>,

    /// [default: nvcc for CUDA; g++ for the CPU, or on Windows cl]
    #[arg(long, value_name = "PROGRAM")]
    compiler: Option<PathBuf>,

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

pub fn satellite(args: SatelliteArgs) -> Result<()> {
    let (source, output) = (path::absolute(&args.source)?, path::absolute(&args.output)?);
    let text = fs::read_to_string(&source).with_context(|| format!("cannot read {}", args.source.display()))?;
    let flavor = if source.extension().is_some_and(|extension| extension == "cu") { Flavor::Cuda } else { Flavor::Omp };
    let tools = Tools::inherited();
    let native = Native::find(&tools, flavor, args.compiler.as_deref())?;

    let mut flags = vec![OsString::from("-I.")];
    if flavor == Flavor::Cuda {
        let list = args.architectures.unwrap_or_else(|| default_architectures(&native, &tools));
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
            native.build(&tools, &source, &output, &flags)?
        }
    };

    // For a build system, which can then tell without us that nothing has changed.
    let lines: String = headers.iter().map(|header| format!("{}\n", header.display())).collect();
    let files = headers.iter().chain([&output]).map(|file| (file.clone(), fingerprint(file))).collect();
    let record = serde_json::to_vec(&Record { key, manifest: manifest.to_owned(), files })?;
    fs::write(source.with_added_extension("headers"), lines)
        .and_then(|()| fs::write(&record_file, record))
        .with_context(|| format!("cannot write beside {}", args.source.display()))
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

/// PTX would do for this machine's GPU if it is a later one, but only with a driver as new as the toolkit.
fn default_architectures(nvcc: &Native, tools: &Tools) -> String {
    let own = Gpu::first().map(Gpu::architecture).filter(|own| *own != 75 && !(80..90).contains(own));
    let is_known = |own: &i32| {
        let listed = nvcc.command(tools).arg("--list-gpu-code").output().map(|output| output.stdout);
        String::from_utf8_lossy(&listed.unwrap_or_default()).split_whitespace().any(|name| name == format!("sm_{own}"))
    };
    own.filter(is_known).map_or("75;80".into(), |own| format!("75;80;{own}"))
}

fn architecture_flags(list: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in list.split([';', ',', ' ']).filter(|item| !item.is_empty()) {
        let name = item.trim_start_matches("sm_").replace('.', "");
        let number = name.trim_end_matches(['a', 'f']).parse::<u32>().ok();
        names.push((number.with_context(|| format!("'{item}' is not a compute capability, such as 80 or 90"))?, name));
    }
    names.sort();
    names.dedup();
    ensure!(!names.is_empty(), "the list of architectures is empty");
    let highest = &names[names.len() - 1].1;
    let mut flags = vec!["--threads=0".into(), format!("-gencode=arch=compute_{highest},code=compute_{highest}")];
    flags.extend(names.iter().map(|(_, name)| format!("-gencode=arch=compute_{name},code=sm_{name}")));
    Ok(flags)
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

    #[test]
    fn the_highest_architecture_gets_ptx() {
        let flags = architecture_flags("sm_120, 8.6;86").unwrap();
        let codes: Vec<_> = flags.iter().filter_map(|flag| Some(flag.split_once(",code=")?.1)).collect();
        assert_eq!(codes, ["compute_120", "sm_86", "sm_120"]);
        assert!(architecture_flags("ampere").is_err() && architecture_flags(";").is_err());
    }
}
