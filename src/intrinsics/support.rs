//! The C++ support code of one flavor, in sections. `builtins/README.md` has the format.

use crate::embedded::SUPPORT_FILES;
use crate::ir::Effects;
use crate::types::Flavor;
use rustc_hash::FxHashMap;

struct Section {
    code: String,
    effects: Effects,
}

pub struct Support {
    sections: Vec<Section>,
    /// Names are kept without their `hyb::`.
    by_name: FxHashMap<&'static str, Vec<usize>>,
    spelled: rustc_hash::FxHashSet<&'static str>,
}

/// The identifiers in C++ code, outside its line comments.
pub fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().map(|line| line.split_once("// ").map_or(line, |(code, _)| code));
    lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).filter(|word| !word.is_empty())
}

/// The function or variable that a native name starts with: `hyb::f` for `::hyb::f<int>`.
fn stem(name: &str) -> &str {
    let name = name.trim_start_matches("::");
    name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':').next().unwrap_or(name)
}

fn parse_traits(traits: &str) -> Effects {
    let has = |wanted: &[&str]| traits.split([' ', ']']).any(|name| wanted.contains(&name));
    Effects::READS.when(!has(&["pure"]))
        | Effects::WRITES.when(!has(&["pure", "reads"]))
        | Effects::LANE.when(has(&["lane", "sync", "grid"]))
        | Effects::SYNCS.when(has(&["sync", "grid"]))
        | Effects::SYNCS_GRID.when(has(&["grid"]))
        | Effects::CONTEXT.when(has(&["context"]))
}

impl Support {
    pub fn new(flavor: Flavor) -> Support {
        let own = flavor.name().to_lowercase();
        let files = SUPPORT_FILES.iter().filter_map(|(path, text)| Some((path.split_once('/')?, *text)));
        let mut files: Vec<_> = files.filter(|((folder, _), _)| *folder == "common" || *folder == own).collect();
        files.sort_by_key(|&((folder, name), _)| (name, folder));
        let mut support = Support { sections: Vec::new(), by_name: FxHashMap::default(), spelled: Default::default() };
        for (_, text) in files {
            let first = support.sections.len();
            for line in text.lines() {
                if let Some(header) = line.strip_prefix("//:") {
                    let (names, traits) = header.split_once('[').unwrap_or((header, ""));
                    for name in names.split_whitespace() {
                        support.spelled.insert(name);
                        support
                            .by_name
                            .entry(name.trim_start_matches("hyb::"))
                            .or_default()
                            .push(support.sections.len());
                    }
                    support.sections.push(Section { code: String::new(), effects: parse_traits(traits) });
                } else if let Some(section) = support.sections[first..].last_mut() {
                    section.code.extend([line, "\n"]);
                }
            }
        }
        support
    }

    pub fn knows(&self, name: &str) -> bool {
        self.spelled.contains(stem(name))
    }

    /// Whether generated code must not declare this identifier.
    pub fn defines(&self, identifier: &str) -> bool {
        self.spelled.contains(identifier)
    }

    pub fn effects(&self, name: &str) -> Option<Effects> {
        let sections = self.by_name.get(stem(name).trim_start_matches("hyb::")).filter(|_| self.knows(name))?;
        Some(sections.iter().fold(Effects::NONE, |effects, &section| effects | self.sections[section].effects))
    }

    /// The sections that code with these identifiers needs.
    pub fn assemble<'a>(&'a self, used: impl Iterator<Item = &'a str>) -> String {
        let mut is_held = vec![false; self.sections.len()];
        let mut work: Vec<&str> = used.chain(["*"]).collect();
        while let Some(name) = work.pop() {
            for &section in self.by_name.get(name).into_iter().flatten() {
                if !std::mem::replace(&mut is_held[section], true) {
                    work.extend(identifiers(&self.sections[section].code));
                }
            }
        }
        let held = self.sections.iter().zip(is_held).filter(|(_, is_held)| *is_held);
        let code = held.map(|(section, _)| section.code.trim_matches('\n')).filter(|code| !code.is_empty());
        code.collect::<Vec<_>>().join("\n\n")
    }
}
