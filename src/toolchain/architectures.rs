//! Which GPUs nvcc builds for.

use anyhow::{Context, Result, ensure};

use super::gpu::{Gpu, OLDEST_GPU, too_old};
use super::native::Native;
use super::tools::Tools;

/// PTX would do for this machine's GPU if it is a later one, but only with a driver as new as the toolkit.
pub(super) fn default_architectures(nvcc: &Native, tools: &Tools) -> String {
    let is_missing = |own: &u32| *own >= OLDEST_GPU && *own != 75 && !(80..90).contains(own);
    let is_known = |own: &u32| {
        let listed = nvcc.command(tools).arg("--list-gpu-code").output().map(|output| output.stdout);
        String::from_utf8_lossy(&listed.unwrap_or_default()).split_whitespace().any(|name| name == format!("sm_{own}"))
    };
    let own = Gpu::first().map(|gpu| gpu.architecture() as u32).filter(is_missing).filter(is_known);
    own.map_or("75;80".into(), |own| format!("75;80;{own}"))
}

/// A cubin for each, and enough PTX that every GPU from the lowest on has code.
pub(super) fn architecture_flags(list: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in list.split([';', ',', ' ']).filter(|item| !item.is_empty()) {
        let name = item.trim_start_matches("sm_").replace('.', "");
        let number = name.trim_end_matches(['a', 'f']).parse::<u32>().ok();
        let number = number.with_context(|| format!("'{item}' is not a compute capability, such as 80 or 90"))?;
        ensure!(number >= OLDEST_GPU, "{}", too_old(number));
        names.push((number, name));
    }
    names.sort();
    names.dedup();
    ensure!(!names.is_empty(), "the list of architectures is empty");
    let mut flags = vec!["--threads=0".to_owned()];
    for (position, (number, name)) in names.iter().enumerate() {
        flags.push(format!("-gencode=arch=compute_{name},code=sm_{name}"));
        // A cubin also runs on the later GPUs of its major version.
        let first_left_out = (number / 10 + 1) * 10;
        if names.get(position + 1).is_none_or(|(next, _)| *next > first_left_out) {
            flags.push(format!("-gencode=arch=compute_{name},code=compute_{name}"));
        }
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(list: &str) -> String {
        let flags = architecture_flags(list).unwrap();
        flags.iter().filter_map(|flag| Some(flag.split_once(",code=")?.1)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn no_later_gpu_is_left_out() {
        assert_eq!(codes("75;80"), "sm_75 sm_80 compute_80");
        assert_eq!(codes("75;80;90"), "sm_75 sm_80 sm_90 compute_90");
        assert_eq!(codes("75;80;120"), "sm_75 sm_80 compute_80 sm_120 compute_120");
        assert_eq!(codes("sm_86, 7.5;86"), "sm_75 compute_75 sm_86 compute_86");
    }

    #[test]
    fn bad_lists_are_refused() {
        assert!(architecture_flags("ampere").is_err() && architecture_flags(";").is_err());
        assert!(architecture_flags("61;80").unwrap_err().to_string().contains("6.1 is too old"));
    }
}
