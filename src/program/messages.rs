//! Leaves out what only the host can compute, where it serves nothing but the text of an exception.
//!
//! That is a resource, a culture or a `ToString`, with all that follows from it. The exception is still thrown, and its
//! type and its line are what matter. This runs before any callee is inlined.

use super::Program;
use super::problems::problem_in;
use crate::analysis::{Users, is_speculatable};
use crate::ir::{Block, Builder, Cause, ExitKind, FuncId, Function, Graph, Message, Op, Part, Value};
use crate::opt::{self, World};
use crate::types::Ty;
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// What a call whose target is not known counts as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dispatch {
    Suspect,
    /// Unless it is to a method of .NET, other than an exception's.
    Trusted,
}

impl Program<'_> {
    pub(super) fn drop_host_only_text(&self, func: &mut Function) {
        let (module, string) = (self.module, self.module.types.repr(self.module.types.string));
        let is_candidate =
            |inst: Value| func[inst].ty == string && is_opaque(&func[inst].op) || makes_exception(func, inst);
        if !func.insts().any(is_candidate) {
            return;
        }
        opt::clean_up(module, func);
        let search = Search::new(self, func);
        let roots =
            func.insts().filter(|&inst| func[inst].ty != Ty::VOID && !matches!(func[inst].op, Op::Exception { .. }));
        let dropped: FxHashSet<_> = roots.filter_map(|root| search.dropped_with(root)).flatten().collect();
        drop(search);
        Builder::rewrite(module, func, |b, inst| {
            dropped.contains(&inst).then(|| match b.ty(inst) {
                ty if ty == string => b.ins(Op::Text(Message::new([Part::Unknown])), &[], ty),
                ty => b.zero(ty),
            })
        });
    }

    /// Whether no problem lies behind a function. Those that are being compiled are taken to have none.
    pub(super) fn is_sound(&self, root: FuncId, dispatch: Dispatch) -> bool {
        let (mut work, mut seen) = (vec![root], FxHashSet::default());
        while let Some(id) = work.pop() {
            let Some(func) = seen.insert(id).then(|| self.body(id)).flatten() else { continue };
            if func.insts().any(|inst| self.is_problem(&func, inst, dispatch)) {
                return false;
            }
            work.extend(func.insts().flat_map(|inst| func[inst].op.callees()));
        }
        true
    }

    fn is_problem(&self, func: &Function, inst: Value, dispatch: Dispatch) -> bool {
        let types = self.module.types;
        match func[inst].op {
            Op::CallVirtual(_) | Op::CallDelegate if dispatch == Dispatch::Suspect => true,
            Op::CallVirtual(method) => {
                types.is_library(method.owner) && !types.derives_from(method.owner, "System.Exception")
            }
            // It will be inlined.
            Op::Text(_) => false,
            _ => problem_in(self.module, func, inst).is_some(),
        }
    }
}

fn is_opaque(op: &Op) -> bool {
    matches!(op, Op::Call(_) | Op::CallVirtual(_) | Op::CallDelegate | Op::Unsupported(_) | Op::Unrepresentable(_))
}

fn makes_exception(func: &Function, inst: Value) -> bool {
    match &func[inst].op {
        Op::Fault(fault) => fault.is_written,
        op => matches!(op, Op::Exception { .. } | Op::Describe(_)),
    }
}

struct Search<'a> {
    program: &'a Program<'a>,
    func: &'a Function,
    users: Users<'a>,
    graph: Graph,
    homes: Vec<Option<Block>>,
    /// The instructions that make an exception.
    makers: Vec<Value>,
}

/// All that follows from one value.
#[derive(Default)]
struct Slice {
    values: IndexSet<Value>,
    /// The instructions that take some of it for an exception's text.
    sinks: Vec<Value>,
    has_null_test: bool,
}

impl<'a> Search<'a> {
    fn new(program: &'a Program<'a>, func: &'a Function) -> Search<'a> {
        let (users, graph, homes) = (Users::new(program.module, func), Graph::new(func), func.defining_blocks());
        let mut search = Search { program, func, users, graph, homes, makers: Vec::new() };
        search.makers =
            func.insts().filter(|&inst| makes_exception(func, inst) || search.is_constructor(inst)).collect();
        search
    }

    fn is_constructor(&self, inst: Value) -> bool {
        let (module, types) = (self.program.module, self.program.module.types);
        let Op::Call(callee) = self.func[inst].op else { return false };
        let method = module.method(callee).filter(|method| types.derives_from(method.owner, "System.Exception"));
        method.is_some_and(|method| types.method_name(method) == ".ctor")
    }

    fn is_text(&self, value: Value) -> bool {
        let types = self.program.module.types;
        types
            .class_of(self.func[value].ty)
            .is_some_and(|it| it == types.string || types.is(it, "System.Text.StringBuilder"))
    }

    fn share_statement(&self, inst: Value, others: &[Value]) -> bool {
        let (module, loc) = (self.program.module, self.func[inst].loc);
        let has_line = module.place(loc).is_some_and(|place| module.span(place).is_some());
        others.iter().any(|&other| self.func[other].loc == loc) && (has_line || self.is_doomed(inst))
    }

    /// Whether every way on from an instruction makes an exception.
    fn is_doomed(&self, inst: Value) -> bool {
        let (mut work, mut seen) = (Vec::from_iter(self.homes[inst.index()]), FxHashSet::default());
        while let Some(block) = work.pop() {
            let data = &self.func[block];
            if seen.insert(block) && !data.insts.iter().any(|inst| self.makers.contains(inst)) {
                if data.exit.kind == ExitKind::Return {
                    return false;
                }
                work.extend(data.exit.edges.iter().map(|edge| edge.to));
            }
        }
        true
    }

    /// The instructions to drop, if `root` cannot be compiled and only text comes of it.
    fn dropped_with(&self, root: Value) -> Option<IndexSet<Value>> {
        let (program, func, module) = (self.program, self.func, self.program.module);
        let is_beside_maker = self.share_statement(root, &self.makers);
        if !is_opaque(&func[root].op) || !self.is_text(root) && !is_beside_maker {
            return None;
        }
        let slice = self.slice_from(root)?;
        // It must not be there for an effect of its own.
        let is_for_text = if slice.sinks.is_empty() {
            let comes_before = |&maker: &Value| {
                let homes = self.homes[root.index()].zip(self.homes[maker.index()]);
                func[maker].loc == func[root].loc && homes.is_some_and(|(own, other)| self.graph.dominates(own, other))
            };
            let is_builder = func[root].ty != module.types.repr(module.types.string) && self.is_text(root);
            !slice.has_null_test
                && (is_beside_maker && self.makers.iter().any(comes_before) || is_builder && self.is_doomed(root))
        } else {
            let callee = func[root].op.callees().first().and_then(|&callee| module.method(callee));
            let is_getter = callee.is_some_and(|callee| module.types.method_name(callee).starts_with("get_"));
            is_getter || self.share_statement(root, &slice.sinks) || self.is_doomed(root)
        };
        // A fault cannot show the host a string that is made on the device.
        let is_fatal = !slice.sinks.is_empty() && slice.sinks.iter().all(|&sink| matches!(func[sink].op, Op::Fault(_)));
        let dispatch = if is_fatal { Dispatch::Suspect } else { Dispatch::Trusted };
        let is_unsound = || {
            program.is_problem(func, root, dispatch)
                || func[root].op.callees().iter().any(|&id| !program.is_sound(id, dispatch))
        };
        (is_for_text && is_unsound()).then_some(slice.values)
    }

    /// `None` if anything but an exception's text depends on `root`.
    fn slice_from(&self, root: Value) -> Option<Slice> {
        let (func, mut slice, mut next) = (self.func, Slice::default(), 0);
        slice.values.insert(root);
        while let Some(&value) = slice.values.get_index(next) {
            next += 1;
            let passed: Vec<_> = self.users.passed_to(value).collect();
            let exits = func.blocks.iter().filter(|block| block.exit.value == Some(value)).count();
            (exits == 0).then_some(())?;
            slice.values.extend(passed);
            for (user, position) in self.users.of(value).flatten() {
                let data = &func[user];
                match &data.op {
                    Op::Fault(fault) if position == 0 || fault.cause != Cause::Thrown => _ = slice.values.insert(user),
                    _ if self.is_sink(user, position) => slice.sinks.push(user),
                    Op::Compare(_) if self.is_text(value) && data.args.iter().any(|&arg| func.bits(arg) == Some(0)) => {
                        // `text ?? other`, or the check before a call.
                        let is_branch = func.blocks.iter().any(|block| block.exit.value == Some(user));
                        (!is_branch || func[user].loc == func[root].loc || self.is_doomed(user)).then_some(())?;
                        slice.has_null_test |= is_branch;
                        slice.values.extend((!is_branch).then_some(user));
                    }
                    Op::Store(_) if position == 1 => {
                        let base = func.base(data.args[0]);
                        matches!(func[base].op, Op::Slot(_) | Op::Allocate).then_some(())?;
                        slice.values.extend([user, base]);
                    }
                    Op::Store(_) | Op::Load(_) | Op::Clear | Op::Text(_) => _ = slice.values.insert(user),
                    op if is_opaque(op) => {
                        let is_library = |&id: &FuncId| {
                            self.program
                                .module
                                .method(id)
                                .is_some_and(|it| self.program.module.types.is_library(it.owner))
                        };
                        let is_step = self.is_text(user)
                            || self.share_statement(user, &self.makers)
                            || op.callees().iter().any(is_library) && self.is_doomed(user);
                        is_step.then(|| slice.values.insert(user))?;
                    }
                    _ => _ = is_speculatable(func, user).then(|| slice.values.insert(user))?,
                }
            }
        }
        Some(slice)
    }

    fn is_sink(&self, inst: Value, position: usize) -> bool {
        let (data, types) = (&self.func[inst], self.program.module.types);
        let is_string = self.func[data.args[position]].ty == types.repr(types.string);
        match data.op {
            Op::Fault(_) | Op::Describe(_) => position > 0,
            Op::Exception { is_pure, .. } => {
                is_string || is_pure && !types.is_exception(self.func[data.args[position]].ty)
            }
            Op::Call(callee) if is_string => {
                self.is_constructor(inst)
                    || self.program.body(callee).is_some_and(|callee| {
                        let slice = Search::new(self.program, &callee).slice_from(callee.params()[position]);
                        let only_computes =
                            |&value: &Value| !is_opaque(&callee[value].op) && !matches!(callee[value].op, Op::Store(_));
                        slice.is_some_and(|it| {
                            !it.sinks.is_empty() && !it.has_null_test && it.values.iter().all(only_computes)
                        })
                    })
            }
            _ => false,
        }
    }
}
