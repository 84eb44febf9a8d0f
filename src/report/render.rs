//! Writes the report: a line for each loop, by the copy of the kernel that is tried first.

use super::loops::Kind;
use super::needs::describe;
use super::verdicts::list;
use super::{Need, Remark, Report, SourceLoop};
use crate::diag::Span;
use crate::ir::{Loc, Module};
use crate::types::Method;
use indexmap::IndexSet;

/// One entry point.
pub struct Subject<'a> {
    pub method: Method,
    pub launch: Launch,
    pub loops: &'a [SourceLoop],
    /// In the order in which they are tried. The last is the general kernel.
    pub alternatives: Vec<Alternative<'a>>,
    /// Those of the functions that the first alternative runs.
    pub functions: Vec<&'a Report>,
}

pub struct Alternative<'a> {
    pub needs: Vec<Need>,
    pub report: &'a Report,
}

/// Who runs the code outside the parallel loops.
#[derive(Clone, Copy, PartialEq)]
pub enum Launch {
    EachThread,
    OneThread,
    /// There is none to speak of.
    Loop,
}

pub fn render(module: &Module, subject: &Subject) -> String {
    let how = match subject.launch {
        Launch::EachThread => ": runs once on each thread of the launch",
        Launch::OneThread if subject.loops.iter().any(holds_parallel) => {
            ": one thread runs the code outside its parallel loops"
        }
        Launch::OneThread => ": runs on one thread",
        Launch::Loop => "",
    };
    let title = format!("{} ({}){how}", module.types.display_method(subject.method), module.types.flavor.name());
    // A place is a statement's, so with no PDB all the loops of a method have the same.
    if subject.loops.iter().any(|each| span_of(module, each.loc).is_none() && module.user_place(each.loc).is_some()) {
        return format!("{title}\n  its loops cannot be told apart without its PDB; keep that beside the assembly\n");
    }
    let reports = subject.functions.iter().copied().chain([subject.alternatives[0].report]);
    let remarks = reports.flat_map(|report| &report.remarks).map(|(loc, remark)| (span_of(module, *loc), remark));
    let mut writer = Writer { module, subject, remarks: remarks.collect(), told: Vec::new() };
    let mut lines = writer.loops(subject.loops, false);
    writer.remarks.retain(|(span, _)| !writer.told.contains(span));
    writer.remarks.sort_by_key(|(span, _)| span.clone());
    let others: IndexSet<_> = writer.remarks.iter().map(|(span, remark)| format!("{}{remark}", prefix(span))).collect();
    lines.extend(others);
    [title].into_iter().chain(indented(lines)).map(|line| line.replace(char::is_control, "\u{fffd}") + "\n").collect()
}

fn holds_parallel(found: &SourceLoop) -> bool {
    matches!(found.kind, Kind::Parallel(_)) || found.inner.iter().any(holds_parallel)
}

fn span_of(module: &Module, loc: Loc) -> Option<Span> {
    module.user_place(loc).and_then(|place| module.span(place))
}

fn prefix(span: &Option<Span>) -> String {
    let short = |span: &Span| format!("{}({}): ", span.file.rsplit(['/', '\\']).next().unwrap_or_default(), span.line);
    span.as_ref().map(short).unwrap_or_default()
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

struct Writer<'a> {
    module: &'a Module<'a>,
    subject: &'a Subject<'a>,
    remarks: Vec<(Option<Span>, &'a Remark)>,
    /// The places of the loops, whose remarks stand under them.
    told: Vec<Option<Span>>,
}

/// One way in which a parallel loop can run, and each set of conditions that leads to it.
struct Way {
    text: String,
    improves_inner_loops: bool,
    cases: Vec<IndexSet<Need>>,
}

impl<'a> Writer<'a> {
    /// A helper that is inlined twice is told once, if its loops fare the same.
    fn loops(&mut self, loops: &[SourceLoop], is_in_parallel: bool) -> Vec<String> {
        loops.iter().map(|each| self.one(each, is_in_parallel)).collect::<IndexSet<_>>().into_iter().flatten().collect()
    }

    fn one(&mut self, found: &SourceLoop, is_in_parallel: bool) -> Vec<String> {
        let span = span_of(self.module, found.loc);
        let (verdict, mut details) = match &found.kind {
            Kind::Parallel(count) => self.parallel(found, count),
            _ => (self.plain(found, is_in_parallel), Vec::new()),
        };
        let remarks: Vec<_> =
            self.remarks.iter().filter(|(at, _)| span.is_some() && *at == span).map(|&(_, remark)| remark).collect();
        // A loop's checks stay in the form that runs only if those outside it fail. Beside a barrier they cost little.
        let is_fine = found.waits || remarks.contains(&&Remark::ChecksOutsideLoop);
        let is_news = |remark: &&&Remark| !matches!(remark, Remark::ChecksStay(_)) || !is_fine;
        details.extend(remarks.iter().filter(is_news).map(|remark| format!("- {remark}")).collect::<IndexSet<_>>());
        let over =
            if found.indices.is_empty() { String::new() } else { format!(" over {}", list(&found.indices, "and")) };
        let head = format!("{}loop{over}: {verdict}", prefix(&span));
        self.told.extend(span.map(Some));
        let inner = self.loops(&found.inner, is_in_parallel || matches!(found.kind, Kind::Parallel(_)));
        [head].into_iter().chain(indented(indented(details).collect())).chain(indented(inner)).collect()
    }

    /// The notes on a loop. A pass may have inlined it further before it made one.
    fn notes<'n, T>(&self, notes: &'n [(Loc, T)], loc: Loc) -> Vec<&'n T> {
        let steps = |loc| self.module.places(loc).map(|place| (place.method, place.offset)).collect::<Vec<_>>();
        let own = steps(loc);
        notes.iter().filter(|(noted, _)| steps(*noted).starts_with(&own)).map(|(_, note)| note).collect()
    }

    fn plain(&self, found: &SourceLoop, is_in_parallel: bool) -> String {
        let alternatives = &self.subject.alternatives;
        let mut reports = self.subject.functions.iter().copied().chain([alternatives[0].report]);
        if let Some(run) = reports.find_map(|report| self.notes(&report.runs, found.loc).pop()) {
            return run.to_string();
        }
        if holds_parallel(found) {
            return "in order, and each turn runs the parallel loops inside it".into();
        }
        if !is_in_parallel && self.subject.launch == Launch::OneThread {
            return "in order on one thread, because it is outside any parallel loop".into();
        }
        let obstacle = alternatives.iter().find_map(|each| self.notes(&each.report.obstacles, found.loc).pop());
        let why = match (obstacle, &found.kind, found.helper) {
            _ if !is_in_parallel => None,
            (Some(obstacle), ..) | (_, Kind::Plain(Some(obstacle)), _) => Some(obstacle.to_string()),
            (.., Some(helper)) => Some(format!("{} is not inlined", self.module.types.display_method(helper))),
            _ => None,
        };
        format!("in order on each thread{}", why.map(|why| format!(", because {why}")).unwrap_or_default())
    }

    fn improves_inside(&self, report: &Report, found: &SourceLoop) -> bool {
        found
            .inner
            .iter()
            .any(|inner| !self.notes(&report.runs, inner.loc).is_empty() || self.improves_inside(report, inner))
    }

    fn way(&self, report: &Report, found: &SourceLoop, count: &str, needs: IndexSet<Need>) -> Way {
        let factors = self.notes(&report.factors, found.loc).into_iter().map(String::as_str);
        let count = [count].into_iter().chain(factors).collect::<Vec<_>>().join(" x ");
        let spread = self.notes(&report.spreads, found.loc).pop().copied().unwrap_or_default();
        let text = spread.describe(&count, self.module.options.target);
        Way { text, improves_inner_loops: self.improves_inside(report, found), cases: vec![needs] }
    }

    /// Those that can be taken, in the order in which they are tried. Only the last has no condition.
    fn ways(&self, found: &SourceLoop, count: &str) -> Vec<Way> {
        let tried = self.subject.alternatives.iter().map(|Alternative { needs, report }| {
            let needs = needs.iter().chain(self.notes(&report.needs, found.loc)).cloned();
            self.way(report, found, count, needs.collect())
        });
        let mut ways: Vec<Way> = Vec::new();
        for mut way in tried.chain([self.way(&Report::default(), found, count, IndexSet::new())]) {
            let is_last = way.cases[0].is_empty();
            // Two copies may differ only in what the report does not tell.
            if ways.iter().any(|told| told.text == way.text && told.cases.contains(&way.cases[0])) {
                continue;
            }
            if let Some(alike) =
                ways.pop_if(|last| (&last.text, last.improves_inner_loops) == (&way.text, way.improves_inner_loops))
            {
                let distinct: Vec<_> =
                    alike.cases.into_iter().filter(|case| !case.is_superset(&way.cases[0])).collect();
                way.cases.splice(..0, distinct);
            }
            ways.push(way);
            if is_last {
                break;
            }
        }
        ways
    }

    /// The verdict, and the lines that say when it holds and what runs otherwise.
    fn parallel(&self, found: &SourceLoop, count: &str) -> (String, Vec<String>) {
        let ways = self.ways(found, count);
        let (last, guarded) = ways.split_last().expect("the general kernel can always run");
        let Some(first) = guarded.first() else { return (format!("parallel, {}", last.text), Vec::new()) };
        let cases = || guarded.iter().flat_map(|way| &way.cases);
        let mut common = first.cases[0].clone();
        common.retain(|need| cases().all(|case| case.contains(need)));
        let mut lines = Vec::new();
        for (position, way) in guarded.iter().enumerate() {
            let own: IndexSet<_> = way.cases.iter().map(|case| describe(&(case - &common))).collect();
            let condition = (!own.contains("")).then(|| format!("if {}", Vec::from_iter(own).join(", or if ")));
            lines.extend(match (position, condition) {
                (0, condition) => condition,
                (_, Some(condition)) => Some(format!("otherwise {}, {condition}", way.text)),
                (_, None) => Some(format!("otherwise {}", way.text)),
            });
        }
        let is_plainer = guarded.last().is_some_and(|before| before.text == last.text);
        let general = format!("{}{}", last.text, if is_plainer { ", with the loops inside it in order" } else { "" });
        if !common.is_empty() {
            lines.push(format!(
                "{} {}",
                if lines.is_empty() { "if" } else { "but all this only if" },
                describe(&common)
            ));
        }
        lines.push(format!("otherwise {general}"));
        (format!("parallel, {}", first.text), lines)
    }
}
