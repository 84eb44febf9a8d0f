//! The C++ support code of one flavor, in sections. `builtins/README.md` has the format.

use crate::embedded::SUPPORT_FILES;
use crate::ir::Effects;
use crate::types::Flavor;
use rustc_hash::FxHashMap;

/// The name of the sections that every output starts with.
const ALWAYS: &str = "*";

struct Section {
    names: Vec<&'static str>,
    needs: Vec<Need>,
    side: Side,
    effects: Effects,
    code: String,
}

struct Need {
    name: &'static str,
    /// It does not bring the other section in, but only comes after it.
    is_optional: bool,
}

/// Which code uses a section. An output has them in this order, as far as their needs allow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Both,
    Device,
    Host,
}

pub struct Support {
    sections: Vec<Section>,
    by_name: FxHashMap<&'static str, Vec<usize>>,
}

/// The support code of one output.
pub struct Assembled {
    pub before_kernels: String,
    /// What only the exports need.
    pub after_kernels: String,
}

/// The identifiers in C++ code, outside its line comments.
pub fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    paths(code).flat_map(|path| path.split(':')).filter(|word| !word.is_empty())
}

/// Likewise, but `a::b` stays in one piece.
fn paths(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().map(|line| line.split_once("// ").map_or(line, |(code, _)| code));
    lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':'))
}

/// What a section would call the start of a native name: `hyb::f` for `::hyb::f<int>` and for `hyb::f::g`.
fn stem(name: &str) -> &str {
    let path = paths(name.trim_start_matches(':')).next().unwrap_or(name);
    let inside = path.strip_prefix("hyb::").and_then(|rest| rest.find(':'));
    inside.map_or(path, |end| &path[.."hyb::".len() + end])
}

impl Section {
    /// From the text after `//:`, such as `hyb::max hyb::min [device pure]`.
    fn open(header: &'static str) -> Section {
        let parts = header.trim_end().strip_suffix(']').and_then(|header| header.split_once('['));
        let (names, traits) = parts.unwrap_or_else(|| panic!("the section '{header}' has no [traits]"));
        let (mut host, mut device, mut effects) = (false, false, Effects::NONE);
        let mut memory = Effects::READS | Effects::WRITES;
        for name in traits.split_whitespace() {
            match name {
                "host" => host = true,
                "device" => device = true,
                "pure" => memory = Effects::NONE,
                "reads" => memory = Effects::READS,
                "lane" => effects |= Effects::LANE,
                "sync" => effects |= Effects::LANE | Effects::SYNCS,
                "grid" => effects |= Effects::LANE | Effects::SYNCS | Effects::SYNCS_GRID,
                "context" => effects |= Effects::CONTEXT,
                _ => panic!("the section '{names}' has the unknown trait '{name}'"),
            }
        }
        let side = match (host, device) {
            (true, true) => Side::Both,
            (true, false) => Side::Host,
            (false, true) => Side::Device,
            (false, false) => panic!("the section '{names}' says neither 'host' nor 'device'"),
        };
        let names = names.split_whitespace().collect();
        Section { names, needs: Vec::new(), side, effects: effects | memory, code: String::new() }
    }
}

fn parse_file(text: &'static str) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    for line in text.lines() {
        if let Some(names) = line.strip_prefix("//: needs:") {
            let needs = names
                .split_whitespace()
                .map(|name| Need { name: name.trim_end_matches('?'), is_optional: name.ends_with('?') });
            sections.last_mut().expect("'needs:' follows a section's header").needs.extend(needs);
        } else if let Some(header) = line.strip_prefix("//:") {
            sections.push(Section::open(header));
        } else if let Some(section) = sections.last_mut() {
            section.code.extend([line, "\n"]);
        }
    }
    sections
}

fn sections_in(folder: &str) -> impl Iterator<Item = Section> {
    let files = SUPPORT_FILES.iter().filter(move |(path, _)| path.split_once('/').is_some_and(|(it, _)| it == folder));
    files.flat_map(|(_, text)| parse_file(text))
}

impl Support {
    pub fn new(flavor: Flavor) -> Support {
        // The flavor's own base comes first, since its pragmas must precede every header.
        Support::of(sections_in(&flavor.name().to_lowercase()).chain(sections_in("common")).collect())
    }

    /// CUDA's sections, but with a start that includes no standard header.
    pub fn for_nvrtc() -> Support {
        let named = Support::new(Flavor::Cuda).sections.into_iter().filter(|section| section.names != [ALWAYS]);
        Support::of(sections_in("nvrtc").chain(named).collect())
    }

    fn of(sections: Vec<Section>) -> Support {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, section) in sections.iter().enumerate() {
            section.names.iter().for_each(|&name| by_name.entry(name).or_default().push(index));
        }
        Support { sections, by_name }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.by_name.contains_key(stem(name))
    }

    /// Whether generated code must not declare this identifier.
    pub fn defines(&self, identifier: &str) -> bool {
        self.by_name.contains_key(identifier)
    }

    pub fn effects(&self, name: &str) -> Option<Effects> {
        self.named(stem(name)).map(|section| self.sections[section].effects).reduce(|all, effects| all | effects)
    }

    /// The sections that the kernels' code and the exports' code use, each after those that it needs.
    pub fn assemble(&self, kernels: &[&str], exports: &[&str]) -> Assembled {
        let used_by = |pieces: &[&str]| {
            pieces.iter().flat_map(|code| paths(code)).flat_map(|path| self.named(stem(path))).collect::<Vec<_>>()
        };
        let (of_kernels, is_needed) = (used_by(kernels), |need: &Need| !need.is_optional);
        let is_held = self.closure(of_kernels.iter().copied().chain(used_by(exports)), is_needed);
        let on_device = of_kernels.into_iter().filter(|&section| self.sections[section].side != Side::Host);
        let is_early = self.closure(on_device, is_needed);

        let mut is_placed = vec![false; is_held.len()];
        let mut join = |mut order: Vec<usize>, is_wanted: &[bool]| {
            let mut wanted: Vec<_> = (0..self.sections.len()).filter(|&section| is_wanted[section]).collect();
            wanted.sort_by_key(|&section| self.sections[section].side);
            wanted.into_iter().for_each(|section| self.place(section, &is_held, &mut is_placed, &mut order));
            let code = order.into_iter().map(|section| self.sections[section].code.trim_matches('\n'));
            code.filter(|code| !code.is_empty()).collect::<Vec<_>>().join("\n\n")
        };
        let before_kernels = join(self.named(ALWAYS).collect(), &is_early);
        Assembled { before_kernels, after_kernels: join(Vec::new(), &is_held) }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// For each section, whether it is one of the roots, or is reached from those by the needs that count.
    fn closure(&self, roots: impl Iterator<Item = usize>, counts: impl Fn(&Need) -> bool) -> Vec<bool> {
        let (mut is_reached, mut work) = (vec![false; self.sections.len()], Vec::from_iter(roots));
        while let Some(section) = work.pop() {
            if !std::mem::replace(&mut is_reached[section], true) {
                let needs = self.sections[section].needs.iter().filter(|need| counts(need));
                work.extend(needs.flat_map(|need| self.named(need.name)));
            }
        }
        is_reached
    }

    fn place(&self, section: usize, is_held: &[bool], is_placed: &mut [bool], order: &mut Vec<usize>) {
        if is_held[section] && !std::mem::replace(&mut is_placed[section], true) {
            for needed in self.sections[section].needs.iter().flat_map(|need| self.named(need.name)) {
                self.place(needed, is_held, is_placed, order);
            }
            order.push(section);
        }
    }
}

#[cfg(test)]
mod tests;
