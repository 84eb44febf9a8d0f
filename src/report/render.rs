//! Writes the report: a line for each loop, by the copy of the kernel that is tried first.

use super::loops::Kind;
use super::needs::describe;
use super::verdicts::list;
use super::{Need, Remark, Report, Run, SourceLoop};
use crate::diag::Span;
use crate::ir::{Loc, Module, Target};
use crate::types::Method;
use indexmap::IndexSet;

/// One entry point.
pub struct Subject<'a> {
    pub method: Method,
    pub launch: Launch,
    pub loops: &'a [SourceLoop],
    /// In the order in which they are tried. The last is the general kernel.
    pub alternatives: Vec<Alternative<'a>>,
    /// Those of the functions that the first alternative runs, or the steps do, and that of the plain loops.
    pub functions: Vec<&'a Report>,
    /// The launches of its plan that run a loop on many threads.
    pub steps: Vec<Step<'a>>,
}

pub struct Step<'a> {
    /// That of the loop.
    pub loc: Loc,
    /// Whether the loop is still inside the launch's only point, for the schedules to share out.
    pub has_one_point: bool,
    pub alternatives: Vec<Alternative<'a>>,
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
    /// The host, or one thread where it touches memory.
    Plan,
    /// The same, unless the caller asks for several threads.
    PlanForOneThread,
}

pub fn render(module: &Module, subject: &Subject) -> String {
    let how = match subject.launch {
        Launch::EachThread => ": runs once on each thread of the launch",
        Launch::OneThread if subject.loops.iter().any(holds_parallel) => {
            ": one thread runs the code outside its parallel loops"
        }
        Launch::OneThread => ": runs on one thread",
        Launch::Loop => "",
        Launch::Plan => ": the host launches its loops one after another",
        Launch::PlanForOneThread => {
            ": the host launches its loops one after another, unless SetDistrib asks for several threads"
        }
    };
    let title = format!("{} ({}){how}", module.types.display_method(subject.method), module.types.flavor.name());
    // A place is a statement's, so with no PDB all the loops of a method have the same.
    if subject.loops.iter().any(|each| span_of(module, each.loc).is_none() && module.user_place(each.loc).is_some()) {
        return format!("{title}\n  its loops cannot be told apart without its PDB; keep that beside the assembly\n");
    }
    let firsts = subject.steps.iter().map(|step| &step.alternatives).chain([&subject.alternatives]);
    let reports = subject.functions.iter().copied().chain(firsts.map(|alternatives| alternatives[0].report));
    let remarks = reports.flat_map(|report| &report.remarks).map(|(loc, remark)| (span_of(module, *loc), remark));
    let mut writer =
        Writer { module, subject, alternatives: &subject.alternatives, remarks: remarks.collect(), told: Vec::new() };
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
    /// Those of the launch that runs the loop in hand.
    alternatives: &'a [Alternative<'a>],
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
        let mut steps = self.subject.steps.iter().filter(|step| step.loc == found.loc && !is_in_parallel);
        // A fused loop comes after the original whose place it has, and has no inner loops left to tell of.
        let step = if found.inner.is_empty() { steps.next_back() } else { steps.next() };
        let (around, is_fused) = (self.alternatives, self.run(found) == Some(Run::Fused));
        self.alternatives = step.map_or(around, |step| &step.alternatives);
        let (verdict, mut details) = match (&found.kind, step) {
            _ if is_fused => (Run::Fused.to_string(), Vec::new()),
            (Kind::Parallel(count), _) => self.parallel(found, count),
            (Kind::Plain { trips, .. }, Some(step)) => self.launched(found, trips, step),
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
        let inner =
            self.loops(&found.inner, is_in_parallel || step.is_some() || matches!(found.kind, Kind::Parallel(_)));
        self.alternatives = around;
        [head].into_iter().chain(indented(indented(details).collect())).chain(indented(inner)).collect()
    }

    /// The notes on a loop. A pass may have inlined it further before it made one.
    fn notes<'n, T>(&self, notes: &'n [(Loc, T)], loc: Loc) -> Vec<&'n T> {
        let steps = |loc| self.module.places(loc).map(|place| (place.method, place.offset)).collect::<Vec<_>>();
        let own = steps(loc);
        notes.iter().filter(|(noted, _)| steps(*noted).starts_with(&own)).map(|(_, note)| note).collect()
    }

    fn plain(&self, found: &SourceLoop, is_in_parallel: bool) -> String {
        let launch = self.subject.launch;
        let has_plan = matches!(launch, Launch::Plan | Launch::PlanForOneThread);
        match self.run(found) {
            Some(run) => return run.to_string(),

            None if holds_parallel(found) && has_plan => return Run::Launches.to_string(),
            None if holds_parallel(found) => return "in order, and each turn runs the parallel loops inside it".into(),
            None => {}
        }
        let reports = self.alternatives.iter().map(|each| each.report).chain(self.subject.functions.iter().copied());
        let obstacle = reports.into_iter().find_map(|report| self.notes(&report.obstacles, found.loc).pop());
        let why = match (obstacle, &found.kind, found.helper) {
            (Some(obstacle), ..) => Some(obstacle.to_string()),
            _ if !is_in_parallel && self.module.options.target == Target::Cpu && launch != Launch::EachThread => {
                Some("it is outside any parallel loop".into())
            }
            _ if !is_in_parallel && !has_plan => None,
            (_, Kind::Plain { obstacle: Some(obstacle), .. }, _) => Some(obstacle.to_string()),
            (.., Some(helper)) => Some(format!("{} is not inlined", self.module.types.display_method(helper))),
            _ => None,
        };
        let threads = if !is_in_parallel && (has_plan || launch == Launch::OneThread) { "one" } else { "each" };
        format!("in order on {threads} thread{}", why.map(|why| format!(", because {why}")).unwrap_or_default())
    }

    fn run(&self, found: &SourceLoop) -> Option<Run> {
        let mut reports = self.subject.functions.iter().copied().chain([self.alternatives[0].report]);
        reports.find_map(|report| self.notes(&report.runs, found.loc).pop()).copied()
    }

    /// For a plain loop that has a launch of its own.
    fn launched(&self, found: &SourceLoop, trips: &str, step: &Step) -> (String, Vec<String>) {
        let (verdict, mut details) = self.parallel(found, if step.has_one_point { "1" } else { trips });
        let way = verdict.trim_start_matches("parallel, ");
        let verdict = match self.run(found) {
            Some(run @ (Run::TermsFirst | Run::ByElements | Run::Search)) => return (run.to_string(), Vec::new()),
            Some(run @ (Run::TermsInOrder | Run::TermsByTree)) => format!("{run}, {way}"),
            None if step.has_one_point && !self.improves_inside(self.alternatives[0].report, found) => {
                return (self.plain(found, false), Vec::new());
            }
            None if step.has_one_point => format!("in order, but with the loops inside it parallel, {way}"),
            _ => verdict,
        };
        let needs = self.subject.functions.iter().flat_map(|report| self.notes(&report.needs, found.loc));
        let needs: IndexSet<_> = needs.cloned().collect();
        if !needs.is_empty() {
            let lead = if details.is_empty() { "if" } else { "but in parallel at all only if" };
            details.extend([format!("{lead} {}", describe(&needs)), "otherwise in order on one thread".into()]);
        }
        (verdict, details)
    }

    fn improves_inside(&self, report: &Report, found: &SourceLoop) -> bool {
        found
            .inner
            .iter()
            .any(|inner| !self.notes(&report.runs, inner.loc).is_empty() || self.improves_inside(report, inner))
    }

    fn way(&self, report: &Report, found: &SourceLoop, count: &str, needs: IndexSet<Need>) -> Way {
        let factors = self.notes(&report.factors, found.loc).into_iter().map(String::as_str);
        let counts: Vec<_> = [count].into_iter().chain(factors).collect();
        let count = counts[usize::from(count == "1" && counts.len() > 1)..].join(" x ");
        let spread = self.notes(&report.spreads, found.loc).pop().copied().unwrap_or_default();
        let text = spread.describe(&count, self.module.options.target);
        Way { text, improves_inner_loops: self.improves_inside(report, found), cases: vec![needs] }
    }

    /// Those that can be taken, in the order in which they are tried. Only the last has no condition.
    fn ways(&self, found: &SourceLoop, count: &str) -> Vec<Way> {
        let tried = self.alternatives.iter().map(|Alternative { needs, report }| {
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
