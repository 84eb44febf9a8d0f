//! From places in the IR to a diagnostic at the user's line, with the calls that lead there.

use super::{FuncId, Loc, Module, Place, Role};
use crate::diag::{Code, Diagnostic, Problem, Span};
use crate::problem;
use indexmap::IndexMap;

impl Module<'_> {
    /// Puts a problem at the user's line. `locs` are where it is, then the calls that lead there, as far as they are known.
    pub fn locate(&self, problem: Problem, locs: &[Loc]) -> Diagnostic {
        let is_in_library = locs.iter().all(|&loc| self.user_place(loc).is_none());
        let calls = locs.last().filter(|_| is_in_library).map(|&outermost| self.calls_leading_to(outermost));
        self.locate_within(problem, &[locs, &calls.unwrap_or_default()].concat())
    }

    /// The shortest chain of calls from any kernel to a location, innermost first.
    fn calls_leading_to(&self, loc: Loc) -> Vec<Loc> {
        let kernels = self.ids().filter(|&id| self.body(id).is_some_and(|func| func.role == Role::Kernel));
        let mut callers: IndexMap<FuncId, Option<(FuncId, Loc)>> = kernels.map(|id| (id, None)).collect();
        let mut next = 0;
        while let Some((&id, &caller)) = callers.get_index(next) {
            next += 1;
            let Some(func) = self.body(id) else { continue };
            if func.insts().any(|inst| func[inst].loc == loc) {
                return std::iter::successors(caller, |(id, _)| callers[id]).map(|(_, call)| call).collect();
            }
            for inst in func.insts() {
                for &callee in func[inst].op.callees() {
                    callers.entry(callee).or_insert(Some((id, func[inst].loc)));
                }
            }
        }
        Vec::new()
    }

    /// Like [`Module::locate`], for code that no kernel need reach. If `locs` are all in libraries, there is no span.
    pub fn locate_within(&self, mut problem: Problem, locs: &[Loc]) -> Diagnostic {
        const MAX_NOTES: usize = 12;
        let places: Vec<_> = locs.iter().flat_map(|&loc| self.places(loc)).collect();
        let in_library =
            |place: &Place| self.types.is_library(place.method.owner) || self.is_compiler_helper(place.method);
        // What the C# compiler writes for the user, such as a default constructor, has no lines.
        let is_implicit =
            |place: Place| self.types.assembly(place.method.def).pdb.is_some() && self.span(place).is_none();
        let written = places.iter().position(|place| !in_library(place) && !is_implicit(*place));
        let Some(own) = written.or(places.iter().position(|place| !in_library(place))) else { return problem.into() };
        let name = |place: &Place| self.types.display_method(place.method);
        let mut notes = Vec::new();
        match own {
            0 => {}
            // Advice on how to rewrite .NET's own code is of no use.
            _ if matches!(problem.code, Code::HostOnly | Code::StaticState) => {
                notes.push(format!("inside {}: {}", name(&places[0]), problem.message.reason));
                let called = name(&places[own - 1]);
                problem = problem!(
                    HostOnly,
                    "'{called}' cannot run on the device";
                    "do this on the host and pass the result"
                );
            }
            1 => notes.push(format!("inside {}, which this line calls", name(&places[0]))),
            _ => notes.push(format!(
                "inside {}, which this line reaches through {}",
                name(&places[0]),
                name(&places[own - 1])
            )),
        }
        let mut callers = places[own..].to_vec();
        callers.retain(|place| !in_library(place));
        // Of a generic method that calls itself, the first instance says enough.
        callers.reverse();
        callers.dedup_by_key(|place| place.method.def);
        callers.reverse();
        for (index, pair) in callers.windows(2).enumerate() {
            if (MAX_NOTES..callers.len() - 2).contains(&index) {
                notes.extend((index == MAX_NOTES).then(|| format!("through {} more calls", callers.len() - 2 - index)));
                continue;
            }
            let at = self.span(pair[1]).map(|span| format!(" at {span}")).unwrap_or_default();
            notes.push(format!("in {}, called from {}{at}", name(&pair[0]), name(&pair[1])));
        }
        let span = self.span(places[own]).unwrap_or_else(|| {
            let assembly = self.types.assembly(places[own].method.def);
            let advice = if assembly.pdb.is_none() {
                "; for line numbers, build with <DebugType>portable</DebugType> and keep the .pdb beside the .dll"
            } else {
                ""
            };
            notes.insert(0, format!("in {}{advice}", name(&places[own])));
            Span::file(&assembly.path)
        });
        Diagnostic { notes, ..problem.at(span) }
    }
}
