//! Build results, kept in the user's cache under a hash of what they were made from.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, path};

use anyhow::{Context, Result};

/// Lists the files that an entry was found to depend on while it was built. Its date is the entry's last use.
const INPUTS: &str = "inputs";
const UNUSED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The same folder that `provide.sh` installs into.
pub(super) fn root() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = || variable("XDG_CACHE_HOME").or(variable("LOCALAPPDATA")).or(Some(env::home_dir()?.join(".cache")));
    let root = variable("HYBRIDIZER_CACHE").or_else(|| Some(base()?.join("hybridizer")));
    Ok(path::absolute(root.context("there is no home folder; set HYBRIDIZER_CACHE")?)?)
}

/// The folder for `key`. If it is missing or stale, `build` fills a new one and returns the other files that it read.
pub(super) fn entry(root: &Path, key: impl Hash, build: impl FnOnce(&Path) -> Result<Vec<PathBuf>>) -> Result<PathBuf> {
    let builds = root.join("builds");
    let folder = builds.join(hash(key));
    if is_current(&folder) {
        // A read-only cache is still usable.
        let _ = File::options().append(true).open(folder.join(INPUTS)).and_then(|f| f.set_modified(SystemTime::now()));
        return Ok(folder);
    }

    let staging = fs::create_dir_all(&builds)
        .and_then(|()| tempfile::tempdir_in(&builds))
        .with_context(|| format!("cannot write to {}; set HYBRIDIZER_CACHE to another folder", builds.display()))?;
    let inputs = build(staging.path())?;
    fs::write(staging.path().join(INPUTS), inputs.iter().map(|input| fingerprint(input) + "\n").collect::<String>())?;

    // Another process may have built the same entry meanwhile, and may be running from it.
    if !is_current(&folder) {
        let _ = fs::remove_dir_all(&folder);
        if let Err(error) = fs::rename(staging.path(), &folder)
            && !is_current(&folder)
        {
            return Err(error).with_context(|| format!("cannot create {}", folder.display()));
        }
    }
    prune(&builds);
    Ok(folder)
}

pub(super) fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub(super) fn fingerprint(file: &Path) -> String {
    format!("{} {}", hash(fs::read(file).ok()), file.display())
}

fn is_current(folder: &Path) -> bool {
    let unchanged = |line: &str| line.split_once(' ').is_some_and(|(_, file)| fingerprint(file.as_ref()) == line);
    fs::read_to_string(folder.join(INPUTS)).is_ok_and(|inputs| inputs.lines().all(unchanged))
}

fn prune(builds: &Path) {
    for entry in fs::read_dir(builds).into_iter().flatten().flatten() {
        let used = fs::metadata(entry.path().join(INPUTS)).or_else(|_| entry.metadata()).and_then(|m| m.modified());
        if used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNUSED_LIFETIME)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_rebuilt_only_when_its_key_or_an_input_changes() {
        let root = tempfile::tempdir().unwrap();
        let header = root.path().join("my header.h");
        let get = |key: &str, text: &str| {
            let build = |folder: &Path| Ok(fs::write(folder.join("out"), text).map(|()| vec![header.clone()])?);
            fs::read_to_string(entry(root.path(), key, build).unwrap().join("out")).unwrap()
        };
        fs::write(&header, "1").unwrap();
        assert_eq!(get("a", "first"), "first");
        assert_eq!(get("a", "second"), "first");
        assert_eq!(get("b", "third"), "third");
        fs::write(&header, "2").unwrap();
        assert_eq!(get("a", "fourth"), "fourth");
    }

    #[test]
    fn a_failed_build_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        assert!(entry(root.path(), "a", |_| anyhow::bail!("no")).is_err());
        assert_eq!(fs::read_dir(root.path().join("builds")).unwrap().count(), 0);
    }
}
