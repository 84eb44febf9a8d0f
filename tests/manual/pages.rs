//! The manual's pages, as fenced blocks and the prose around them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::common::{entries, has_extension, repository};

pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// The lines outside the blocks.
    pub prose: Vec<String>,
}

pub struct Block {
    pub language: String,
    /// The page's line that has the first of `text`.
    pub line: usize,
    pub text: String,
}

impl Page {
    pub fn all() -> Result<Vec<Page>> {
        let docs = entries(&repository().join("docs"))?.into_iter().filter(|file| has_extension(file, &["md"]));
        [repository().join("README.md")].into_iter().chain(docs).map(Page::read).collect()
    }

    pub fn read(path: PathBuf) -> Result<Page> {
        let (mut blocks, mut prose, mut open) = (Vec::new(), Vec::new(), None::<Block>);
        for (index, line) in fs::read_to_string(&path)?.lines().enumerate() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(""), Some(_)) => blocks.extend(open.take()),
                (_, Some(block)) => block.text += &format!("{line}\n"),
                (Some(language), None) => {
                    open = Some(Block { language: language.into(), line: index + 2, text: String::new() })
                }
                (None, None) => prose.push(line.to_owned()),
            }
        }
        ensure!(open.is_none(), "{} ends inside a block", path.display());
        Ok(Page { path, blocks, prose })
    }

    /// The file's name as a C# identifier.
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_")
    }

    /// The headings, as GitHub spells them in links.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.iter().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
        })
    }
}
