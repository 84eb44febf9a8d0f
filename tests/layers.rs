//! A module of the compiler uses only those above it in the table of `docs/architecture.md`, so there is no circle.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use common::*;
use regex::Regex;

#[test]
fn modules_use_only_those_above_them() -> Result<()> {
    let table = fs::read_to_string(repository().join("docs/architecture.md"))?;
    let layers: Vec<_> =
        Regex::new(r"(?m)^\| `(\w+)` \|")?.captures_iter(&table).map(|row| row[1].to_owned()).collect();
    let (path, first_name) = (Regex::new(r"crate::(\w+|\{[^;]*\})")?, Regex::new(r"(?:^|[{,])\s*(\w+)")?);
    let mut upward = Vec::new();
    for module in entries(&repository().join("src"))? {
        let name = module.file_stem().context("a module has a name")?.to_string_lossy();
        if name == "lib" || name == "main" {
            continue;
        }
        let own =
            layers.iter().position(|layer| *layer == name).with_context(|| format!("`{name}` is not in the table"))?;
        for file in sources(&module)? {
            let text = fs::read_to_string(&file)?;
            for paths in path.captures_iter(&text) {
                let below =
                    first_name.captures_iter(&paths[1]).filter(|used| layers[own + 1..].contains(&used[1].to_owned()));
                upward.extend(below.map(|used| format!("{} uses `{}`", file.display(), &used[1])));
            }
        }
    }
    ensure!(upward.is_empty(), "{}", upward.join("\n"));
    Ok(())
}

fn sources(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(Vec::from_iter(has_extension(path, &["rs"]).then(|| path.to_owned())));
    }
    Ok(entries(path)?.iter().map(|entry| sources(entry)).collect::<Result<Vec<_>>>()?.concat())
}
