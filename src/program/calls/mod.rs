//! Finds the typed calls in the host's code, such as `runner.For(0, n, i => ...)`, and makes an entry point for each method
//! that one of them can be given.

mod captured;
mod flow;
mod kernel;
mod stack;

use super::host::HostUses;
use super::{EntryPoint, Execution, Program};
use crate::diag::Diagnostics;
use crate::ir::{Loc, Module, Place};
use crate::metadata::{AssemblyId, Token};
use crate::problem;
use crate::types::{Category, Method, RUNTIME, Ty, TyList, Types};
use flow::{Flow, Made, Site, Targets};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;

const CLASS: &str = "HybRunner";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallKind {
    /// Runs once, with .NET's meaning.
    Run,
    /// The body of a parallel loop.
    For,
    /// Runs once on each thread.
    Launch,
}

impl CallKind {
    fn named(name: &str) -> Option<CallKind> {
        match name {
            "Run" | "RunAsync" => Some(CallKind::Run),
            "For" => Some(CallKind::For),
            "Launch" => Some(CallKind::Launch),
            _ => None,
        }
    }

    /// As the manifest has it.
    pub fn name(self) -> &'static str {
        ["run", "for", "launch"][self as usize]
    }
}

/// Which typed call a token names. It loads nothing.
pub fn kind_of(types: &Types, id: AssemblyId, token: Token) -> Option<CallKind> {
    let assembly = types.loader.get(id);
    let row = assembly.check(token).ok()?;
    match token.table() {
        Token::METHOD_SPEC => {
            kind_of(types, id, assembly.method_spec(row).ok().filter(|it| it.0.table() != Token::METHOD_SPEC)?.0)
        }
        Token::MEMBER_REF => {
            let member = assembly.member_ref(row);
            let is_runners =
                || assembly.check(member.parent).is_ok() && assembly.type_name(member.parent) == (RUNTIME, CLASS);
            CallKind::named(member.name).filter(|_| is_runners())
        }
        _ => None,
    }
}

/// Whether it is worth searching the host code.
fn are_mentioned(types: &Types) -> bool {
    let mentions = |id: AssemblyId| {
        let mut members = types.loader.get(id).rows(Token::MEMBER_REF).map(|row| Token::new(Token::MEMBER_REF, row));
        members.any(|token| kind_of(types, id, token).is_some())
    };
    types.loader.application().into_iter().any(mentions)
}

/// Tells the code that is this build's from that of referenced libraries, which have satellites of their own.
struct Ownership<'a> {
    program: &'a Program<'a>,
    of_libraries: OnceCell<FxHashSet<Method>>,
}

impl Ownership<'_> {
    /// An instance of a library's generic method is ours unless the libraries use it by themselves.
    fn is_ours(&self, method: Method) -> bool {
        let (types, application) = (self.program.module.types, self.program.application());
        let is_input = |id: &AssemblyId| types.loader.inputs().contains(id);
        let find = || {
            let libraries: Vec<_> = application.own.iter().copied().filter(|id| !is_input(id)).collect();
            HostUses::find(types, application, &libraries).methods.into_iter().collect()
        };
        let is_instance = method.arguments != TyList::EMPTY || !types.arguments(method.owner).is_empty();
        is_input(&method.def.assembly) || is_instance && !self.of_libraries.get_or_init(find).contains(&method)
    }
}

/// `None` if no typed call concerns this build.
pub fn find(program: &Program, diagnostics: &mut Diagnostics) -> Option<Vec<EntryPoint>> {
    let (module, types) = (program.module, program.module.types);
    let host = are_mentioned(types).then(|| program.host())?;
    let ownership = Ownership { program, of_libraries: OnceCell::new() };
    let (mut flow, mut targets, mut wanted) = (Flow::new(types, &host), IndexMap::new(), IndexSet::new());
    let mut has_calls = false;
    for call in &host.typed_calls {
        let loc = module.loc(Place { method: call.within, offset: call.offset, inlined_at: Loc::NONE });
        let Ok(parameters) = types.parameters(call.callee) else { continue };
        let is_delegate = |&ty: &Ty| types.category(ty) == Some(Category::Delegate);
        let Some(above) = parameters.iter().rev().position(is_delegate) else { continue };
        let (site, is_ours) = (Site { within: call.within, offset: call.offset }, ownership.is_ours(call.within));
        let found = if call.is_indirect { Targets::default() } else { flow.targets(site, above) };
        has_calls |= is_ours;
        if is_ours && !found.is_complete {
            let problem = problem!(
                HiddenTarget,
                "the build cannot see all the methods that '{}' may be given here, and one that it has not seen will throw",
                types.method_name(call.callee);
                "write the lambda in the call, or keep it in a variable, a field or a parameter of its own"
            );
            diagnostics.push(module.locate(problem, &[loc]));
        }
        let start = (call.kind == CallKind::For).then(|| flow.constant(site, above + 2)).flatten();
        for Made { method, maker } in found.methods {
            let (_, common) = targets.entry((call.kind, method)).or_insert((loc, start));
            *common = common.filter(|_| *common == start);
            if is_ours || ownership.is_ours(maker) || ownership.is_ours(method) {
                wanted.insert((call.kind, method));
            }
        }
    }
    let describe = |&(kind, method): &(CallKind, Method)| {
        let (loc, start) = targets[&(kind, method)];
        kernel::describe(program, kind, method, start)
            .map_err(|problem| diagnostics.push(module.locate(problem, &[loc])))
            .ok()
    };
    (has_calls || !wanted.is_empty()).then(|| wanted.iter().filter_map(describe).collect())
}

/// A call of one of the runner's methods.
pub struct HostCall {
    pub kind: CallKind,
    pub callee: Method,
    pub within: Method,
    pub offset: u32,
    /// The host only makes a delegate of the runner's method here, and calls it we know not where.
    pub is_indirect: bool,
}

/// Warns if the code does not run as often as its call suggests.
pub fn warn_of_wrong_call(module: &Module, entry: &EntryPoint, diagnostics: &mut Diagnostics) {
    let problem = match (entry.call, entry.execution()) {
        (Some(CallKind::Run), Execution::PerThread) => problem!(
            RunsOnOneThread,
            "this reads thread indices, but 'Run' runs it once, on one thread"; "start it with 'Launch(grid, block, ...)'"
        ),
        (Some(CallKind::Launch), Execution::Once) => problem!(
            RunsOnce,
            "this has a parallel loop and reads no thread index, so it runs once, and not on each thread of the launch";
            "start it with 'Run'"
        ),
        _ => return,
    };
    diagnostics.push(module.locate(problem, &[module.start_of(entry.method)]));
}
