//! Holds the sections in `builtins/` to their rules.

use super::*;

const FLAVORS: [Flavor; 2] = [Flavor::Cuda, Flavor::Omp];

/// The sections that come before this one in every output that holds them.
fn predecessors(support: &Support, section: &Section) -> Vec<bool> {
    support.closure(section.needs.iter().flat_map(|need| support.named(need.name)), |_| true)
}

/// The names in a section that may be another section's: no members, nothing of `std`, and nothing that only the
/// other flavor compiles.
fn mentions(section: &Section, flavor: Flavor) -> Vec<&str> {
    // For each open #if, the one flavor that compiles it.
    let (mut conditions, mut names) = (Vec::new(), Vec::new());
    for line in section.code.lines() {
        match line.split_whitespace().next() {
            Some("#if" | "#ifdef" | "#ifndef") => {
                conditions.push(line.starts_with("#ifdef __CUDA").then_some(Flavor::Cuda))
            }
            Some("#else") if conditions.last() == Some(&Some(Flavor::Cuda)) => {
                *conditions.last_mut().unwrap() = Some(Flavor::Omp)
            }
            Some("#endif") => _ = conditions.pop(),
            Some("#include" | "namespace" | "enum") => {}
            _ if conditions.iter().flatten().any(|&only| only != flavor) => {}
            _ => {
                let is_member = |path: &str| line.contains(&format!(".{path}"));
                let is_text = |path: &str| line.split('"').skip(1).step_by(2).any(|text| text.contains(path));
                names.extend(paths(line).filter(|path| !is_member(path) && !is_text(path)).map(stem));
            }
        }
    }
    names
}

#[test]
fn a_section_needs_all_that_it_mentions() {
    let mut missing = std::collections::BTreeSet::new();
    for flavor in FLAVORS {
        let support = Support::new(flavor);
        for (index, section) in support.sections.iter().enumerate().filter(|(_, section)| section.names != [ALWAYS]) {
            let before = predecessors(&support, section);
            for name in mentions(section, flavor) {
                let qualified = format!("hyb::{name}");
                let sources: Vec<_> = support.named(name).chain(support.named(&qualified)).collect();
                let is_there = |&source: &usize| {
                    source == index || before[source] || support.sections[source].code.trim().is_empty()
                };
                if !sources.is_empty() && !sources.iter().any(is_there) {
                    missing.insert(format!("{flavor:?}: {} mentions {name}", section.names[0]));
                }
            }
        }
    }
    assert!(
        missing.is_empty(),
        "add these to the sections' needs, or rename a variable that only shares the name: {missing:#?}"
    );
}

#[test]
fn needs_name_sections_and_form_no_circle() {
    let supports = FLAVORS.map(Support::new);
    for support in &supports {
        for (index, section) in support.sections.iter().enumerate() {
            assert!(!predecessors(support, section)[index], "{} needs itself", section.names[0]);
            for need in &section.needs {
                assert!(supports.iter().any(|support| support.defines(need.name)), "no section is named {}", need.name);
            }
        }
    }
}

#[test]
fn what_the_gpu_uses_needs_no_host_code() {
    let support = Support::new(Flavor::Cuda);
    for section in support.sections.iter().filter(|section| section.side != Side::Host) {
        for needed in section.needs.iter().flat_map(|need| support.named(need.name)) {
            let needed = &support.sections[needed];
            assert!(needed.side != Side::Host, "{} needs {}", section.names[0], needed.names[0]);
        }
    }
}

#[test]
fn a_name_in_hyb_counts_only_with_its_namespace() {
    let support = Support::new(Flavor::Cuda);
    assert!(!support.assemble(&[], &["sort_pass(a);"]).after_kernels.contains("tile_sorter"));
    assert!(support.assemble(&[], &["::hyb::sort_pass<int>(a);"]).after_kernels.contains("tile_sorter"));
}

#[test]
fn what_only_the_exports_need_comes_after_the_kernels() {
    for flavor in FLAVORS {
        let code = Support::new(flavor).assemble(&["hyb::services s; hyb::shl(1, 2);"], &["hyb::run<K>();"]);
        for (text, is_early) in
            [("struct services", true), (" shl(", true), ("int prepare_services(", false), ("int run(", false)]
        {
            assert_eq!(
                (code.before_kernels.contains(text), code.after_kernels.contains(text)),
                (is_early, !is_early),
                "{text}"
            );
        }
    }
}
