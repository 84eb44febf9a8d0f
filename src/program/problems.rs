//! Finds what has survived optimisation and cannot be compiled, and reports it at the user's line.

use super::{EntryPoint, Program, crossing};
use crate::analysis::{reachable, summarize};
use crate::diag::{Code, Diagnostic, Diagnostics, Problem, Result};
use crate::intrinsics::make_strings;
use crate::ir::{Builder, Fault, FuncId, Function, Loc, Message, Module, NamedFields, Op, Part, Role, Value};
use crate::opt::{self, World};
use crate::types::{FieldRef, Ty, Types};
use crate::{problem, refuse};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::rc::Rc;

const MAX_FAULT_VALUES: usize = 8;

/// A problem, where it is, and the calls that lead there, innermost first.
pub type Found = (Problem, Vec<Loc>);

/// A diagnostic as the text of an exception.
pub fn in_one_line(diagnostic: &Diagnostic) -> String {
    let at = diagnostic.span.as_ref().filter(|span| span.line > 0).map(|span| format!("{span}: ")).unwrap_or_default();
    format!("{at}{}: {}", diagnostic.problem.code, diagnostic.problem.message)
}

/// Whether the host can send a static field of a library: a seed, so that hashes agree with its own, something of a culture's,
/// or one that our runtime has for kernels.
fn is_sent(types: &Types, field: FieldRef) -> bool {
    const OWNERS: [&str; 4] =
        ["System.HashCode", "System.Marvin", "System.CultureAwareComparer", "System.Globalization.CompareInfo"];
    let name = types.full_name(field.owner);
    OWNERS.contains(&&*name)
        || name.strip_prefix(crate::types::RUNTIME).is_some_and(|rest| rest.starts_with(".Substitutes."))
}

/// Gives up a fault's message where the device cannot collect its values: the exception's type is what matters.
pub fn drop_unprintable_messages(module: &Module, func: &mut Function) {
    let changed = Builder::rewrite(module, func, |b, inst| {
        let Op::Fault(fault) = b.func[inst].op.clone() else { return None };
        let (text, fields) = fault.message.split();
        let is_fine = fault.message.value_types().count() <= MAX_FAULT_VALUES
            && text.value_types().all(|ty| b.types().is_printable(ty))
            && text.format().is_some();
        let parameter = text.parameter().map(|name| Part::Parameter(Some(name.clone())));
        let message = Message::new([Part::Unknown].into_iter().chain(parameter).chain(fields.0.iter().cloned()));
        let mut args = b.func[inst].args.to_vec();
        args.drain(1..1 + text.value_types().count());
        (!is_fine && message != fault.message)
            .then(|| b.ins(Op::Fault(Rc::new(Fault { message, ..Fault::clone(&fault) })), &args, Ty::VOID))
    });
    if changed {
        opt::simplify(module, func);
    }
}

fn check(module: &Module, func: &Function, inst: Value) -> Result<()> {
    let (types, data) = (module.types, &func[inst]);
    match &data.op {
        Op::Unsupported(problem) | Op::Unrepresentable(problem) => return Err(problem.clone()),
        // A library method that only calls itself is a placeholder for something that the JIT does.
        Op::Call(callee)
            if func.blocks.len() == 1
                && module.method(*callee) == Some(func.method)
                && func.role == Role::Method
                && types.is_library(func.method.owner) =>
        {
            return Err(crate::lift::no_body(types, func.method));
        }
        Op::Text(message) => return Err(crate::intrinsics::why_no_string(types, message)),
        Op::Print(message) if message.format().is_none() => refuse!(
            DynamicText,
            "this text cannot be printed from a kernel; use a constant format, or an interpolated string, of numbers and strings"
        ),
        Op::Print(message) => {
            if let Some(ty) = message.value_types().find(|&ty| !types.is_printable(ty) && ty != types.string) {
                refuse!(
                    DynamicText,
                    "a kernel prints numbers, enums and strings, not a '{}'; print its fields",
                    types.display(ty)
                );
            }
            if !module.options.host.formats_text {
                message.native_format(types, false).map_err(module.options.host.blame)?;
            }
        }
        _ => {}
    }
    data.args.iter().chain([&inst]).try_for_each(|&value| check_value(module, func, value))
}

fn check_value(module: &Module, func: &Function, value: Value) -> Result<()> {
    let (types, data) = (module.types, &func[value]);
    types.layout(data.ty)?;
    match data.op {
        Op::Slot(_) | Op::Allocate | Op::AllocateShared(_) | Op::Index => {
            types.layout(types.pointee(data.ty).unwrap_or(data.ty)).map(drop)
        }
        Op::FieldHandle(_) => refuse!(HostOnly, "a field handle is reflection, which cannot run on the device"),
        Op::Static(field) if types.attribute(field.def, "ThreadStatic").is_some() => {
            refuse!(
                StaticState,
                "'{}' is [ThreadStatic], which has no meaning on the device", types.display_field(field);
                "use a local variable"
            )
        }
        Op::Static(field) if types.is_library(field.owner) && !is_sent(types, field) => {
            refuse!(
                StaticState,
                "this needs '{}', which is state of the .NET runtime", types.display_field(field);
                "do it on the host and pass the result"
            )
        }
        Op::Static(field)
            if !module.options.host.sends_statics && types.attribute(field.def, "HybridConstant").is_none() =>
        {
            Err((module.options.host.blame)(problem!(
                UpstreamLimit,
                "never sends static fields, and '{}' is not known to be constant", types.display_field(field);
                "pass it as a parameter, mark it [HybridConstant]"
            )))
        }
        // Which of its structs' fields are named is known only at the end.
        Op::Static(field) => crossing::check_static(types, &NamedFields::default(), field),
        _ => Ok(()),
    }
}

pub(super) fn problem_in(module: &Module, func: &Function, inst: Value) -> Option<Problem> {
    check(module, func, inst).err()
}

pub fn own_problems(module: &Module, func: &Function) -> impl Iterator<Item = (Problem, Loc)> {
    let of_insts = func.insts().filter_map(move |inst| Some((problem_in(module, func, inst)?, func[inst].loc)));
    let exits = func.blocks.iter().flat_map(|block| {
        block.exit.operands().chain(block.params.iter().copied()).map(|value| (value, block.exit.loc))
    });
    of_insts.chain(exits.filter_map(move |(value, loc)| Some((check_value(module, func, value).err()?, loc))))
}

fn is_users(module: &Module, func: &Function) -> bool {
    !module.types.is_library(func.method.owner) && func.role != Role::Dispatcher
}

/// Visits functions nearest first, and remembers the call that first led to each.
struct Search {
    queue: VecDeque<FuncId>,
    callers: FxHashMap<FuncId, Option<(FuncId, Loc)>>,
}

impl Search {
    fn new(roots: &[FuncId]) -> Search {
        Search { queue: roots.iter().copied().collect(), callers: roots.iter().map(|&root| (root, None)).collect() }
    }

    fn follow(&mut self, id: FuncId, func: &Function) {
        for inst in func.insts() {
            for &callee in func[inst].op.callees() {
                self.callers.entry(callee).or_insert_with(|| {
                    self.queue.push_back(callee);
                    Some((id, func[inst].loc))
                });
            }
        }
    }

    fn path(&self, mut locs: Vec<Loc>, id: FuncId) -> Vec<Loc> {
        locs.extend(std::iter::successors(self.callers[&id], |(caller, _)| self.callers[caller]).map(|(_, loc)| loc));
        locs
    }
}

impl Program<'_> {
    /// Looks for the nearest problem in a function or in what it calls. If there is none, gives the functions seen.
    pub(super) fn first_problem(
        &self,
        root: FuncId,
        is_skipped: impl Fn(FuncId, &Function) -> bool,
        own_problem: impl Fn(&Function) -> Option<(Problem, Loc)>,
    ) -> std::result::Result<Vec<FuncId>, Found> {
        let (mut search, mut visited) = (Search::new(&[root]), Vec::new());
        while let Some(id) = search.queue.pop_front() {
            if is_skipped(id, &self.body(id).expect("nothing else is being compiled")) {
                continue;
            }
            let func = self.finished(id);
            if let Some((problem, loc)) = own_problem(&func) {
                return Err((problem, search.path(vec![loc], id)));
            }
            search.follow(id, &func);
            visited.push(id);
        }
        Ok(visited)
    }

    /// A function, with the statics bound that were still being evaluated when it was compiled, and all its LINQ operators.
    pub(super) fn finished(&self, id: FuncId) -> Rc<Function> {
        let func = self.body(id).expect("nothing else is being compiled");
        if self.is_finished.borrow_mut().insert(id) {
            let is_stale = func
                .operands()
                .any(|value| matches!(func[value].op, Op::Static(field) if self.constant(field).is_some()));
            if func.has(|op| matches!(op, Op::CallVirtual(_) | Op::CallDelegate | Op::IsInstance(_))) {
                self.unfinished.borrow_mut().insert(id, func.clone());
            }
            let is_open = |op: &Op| {
                matches!(op, Op::Fault(_)) || opt::is_open_exception(op) || opt::is_unbound(self.module.types, op)
            };
            if is_stale || func.has(is_open) {
                self.module.edit(id, |func| {
                    if is_stale {
                        opt::optimize(self.module, self, func);
                    }
                    self.settle(func);
                });
            }
            if self.module.function(id).has(|op| matches!(op, Op::Text(_) | Op::Print(_))) {
                self.make_strings(id);
            }
        }
        self.module.function(id)
    }

    /// Decides all that has waited for a caller to know more.
    fn settle(&self, func: &mut Function) {
        opt::bind_the_rest(self.module, self, func);
        drop_unprintable_messages(self.module, func);
        if func.has(opt::is_open_exception) {
            opt::finish_exceptions(self.module, self, func);
            self.settle(func);
        }
    }

    /// Formatting a value can bring in more texts, those of its `ToString`.
    fn make_strings(&self, id: FuncId) {
        const MAX_NESTING: usize = 16;
        let (module, mut func) = (self.module, Function::clone(&self.module.function(id)));
        let rounds = (0..MAX_NESTING).take_while(|_| {
            let has_made = make_strings(module, &mut func);
            if has_made {
                opt::optimize(module, self, &mut func);
                self.settle(&mut func);
            }
            has_made
        });
        if rounds.count() > 0 {
            module.set_summary(id, summarize(module, &func));
            module.define(id, func);
        }
    }

    /// Gives the warnings that were kept, where these functions have some of the statement.
    pub(super) fn report_warnings(&self, functions: &[FuncId], diagnostics: &mut Diagnostics) {
        let (module, mut warnings) = (self.module, self.module.take_warnings());
        let statement = |loc| module.place(loc).map(|place| (place.method, place.offset));
        for func in functions.iter().map(|&id| module.function(id)) {
            for inst in func.insts().take(if warnings.is_empty() { 0 } else { usize::MAX }) {
                for (_, problem) in warnings.extract_if(.., |(loc, _)| statement(*loc) == statement(func[inst].loc)) {
                    diagnostics.push(module.locate(problem, &[func[inst].loc]));
                }
            }
        }
    }

    /// Drops the entry points that reach something that cannot be compiled.
    pub fn keep_compilable(&self, entries: &mut Vec<EntryPoint>) {
        let mut known = FxHashMap::default();
        let is_sound = |id| own_problems(self.module, &self.module.function(id)).next().is_none();
        entries.retain(|entry| {
            reachable(self.module, &[entry.kernel])
                .into_iter()
                .all(|id| *known.entry(id).or_insert_with(|| is_sound(id)))
        });
    }

    /// Reports every problem in user code, and for each call into the library the first problem behind it.
    pub(super) fn report_problems(&self, kernels: &[FuncId], diagnostics: &mut Diagnostics) {
        let (mut search, mut behind) = (Search::new(kernels), FxHashMap::default());
        let mut sound = FxHashSet::default();
        let mut problem_in_library = |root| {
            let is_skipped = |id, func: &Function| sound.contains(&id) || is_users(self.module, func);
            let visited = self.first_problem(root, is_skipped, |func| own_problems(self.module, func).next());
            visited.map(|visited| sound.extend(visited)).err()
        };
        while let Some(id) = search.queue.pop_front() {
            let func = self.module.function(id);
            search.follow(id, &func);
            if !is_users(self.module, &func) {
                continue;
            }
            let mut found: Vec<Found> =
                own_problems(self.module, &func).map(|(problem, loc)| (problem, vec![loc])).collect();
            for inst in func.insts() {
                for &callee in func[inst].op.callees() {
                    let deep = behind.entry(callee).or_insert_with(|| problem_in_library(callee)).clone();
                    found.extend(deep.map(|(problem, locs)| (problem, [locs, vec![func[inst].loc]].concat())));
                }
            }
            // A library call, a query or a `dynamic` can fail in many ways; one per statement of the user's is enough.
            let mut reported = FxHashSet::default();
            for (problem, locs) in found {
                let own = locs.iter().find_map(|&loc| self.module.user_place(loc));
                // Without a PDB, a whole method is one statement.
                let has_line = own.is_some_and(|place| self.module.span(place).is_some());
                let may_follow = self.module.place(locs[0]) != own || problem.code == Code::HostOnly && has_line;
                if !reported.insert(own) && may_follow {
                    continue;
                }
                diagnostics.push(self.module.locate(problem, &search.path(locs, id)));
            }
        }
    }
}
