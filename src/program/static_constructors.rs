//! Makes static constructors run when .NET would run them, or warns that they cannot.
//!
//! One that the interpreter can run touches nothing outside its class and does not throw, so its time cannot show. Any
//! other runs on the host, before the launch. That is earlier than in .NET, where it runs at the class's first use. If it
//! throws, and the kernel may not get to that use, the exception must wait, so each use tests a flag. Where its time can
//! show in other ways, [`hazards`](super::hazards) warns.
//!
//! A use in a loop is tested too, since the loop may not run. The passes that take checks out of loops remove the cost.

use super::Program;
use crate::ir::{
    Block, Builder, Cause, ExitKind, Fault, FuncId, Function, Graph, Message, Op, Part, Value, reverse_postorder,
};
use crate::opt;
use crate::types::{FieldRef, Memo, Method, Ty, Types};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// A class whose static constructor the host must run before a launch.
#[derive(Clone, Copy, Debug)]
pub struct Initialization {
    pub class: Ty,
    /// Whether the kernel tests for its failure, so that the launch goes on after one.
    pub is_checked: bool,
}

pub(super) fn constructor_of(types: &Types, class: Ty) -> Option<Method> {
    types.methods_named(class, ".cctor").first().copied()
}

/// Whether the class has a static constructor in its source, which .NET runs exactly at its first use. Field
/// initialisers alone may run at any time before the first use of a static field.
pub(super) fn is_precise(types: &Types, class: Ty) -> bool {
    const BEFORE_FIELD_INIT: u32 = 0x0010_0000;
    types.def(class).is_some_and(|def| types.assembly(def).type_def(def.row()).flags & BEFORE_FIELD_INIT == 0)
}

impl Program<'_> {
    /// Whether a class has a static constructor that only the host can run.
    fn is_initialized_by_host(&self, class: Ty) -> bool {
        let types = self.module.types;
        self.module.options.host.sends_statics
            && !types.is_library(class)
            && self.has_static_constructor.get(class, || constructor_of(types, class).is_some())
            && self.interpreted(class).is_none()
    }

    /// Whether a call of this method must first run a static constructor on the host (ECMA-335 I.8.9.5).
    pub(super) fn call_initializes(&self, method: Method) -> bool {
        let types = self.module.types;
        let row_assembly = types.assembly(method.def);
        let row = row_assembly.method(method.def.row());
        let is_trigger = row.is_static() || row.name == ".ctor" || !types.is_reference(method.owner);
        is_trigger && is_precise(types, method.owner) && self.is_initialized_by_host(method.owner)
    }

    /// Puts an `Initialize` at each use of a precise class in a lifted method, as optimising may leave no other trace.
    pub(super) fn mark_initializations(&self, func: &mut Function) {
        let (module, method) = (self.module, func.method);
        if module.types.is_library(method.owner) {
            return;
        }
        let class_used = |func: &Function, inst: Value| {
            func[inst].args.iter().find_map(|&arg| match func[arg].op {
                Op::Static(FieldRef { owner, .. }) if is_precise(module.types, owner) => {
                    self.is_initialized_by_host(owner).then_some(owner)
                }
                _ => None,
            })
        };
        if func.insts().any(|inst| class_used(func, inst).is_some()) {
            Builder::rewrite(module, func, |b, inst| {
                class_used(b.func, inst).map(|class| b.ins(Op::Initialize(class), &[], Ty::VOID));
                None
            });
        }
        if self.call_initializes(method) {
            let mark = |b: &mut Builder| b.ins(Op::Initialize(method.owner), &[], Ty::VOID);
            Builder::insert(module, func, Block::ENTRY, 0, module.start_of(method), mark);
        }
    }
}

pub struct StaticConstructors<'a> {
    program: &'a Program<'a>,
    functions: &'a [FuncId],
    /// The classes that each function uses itself, of those that the host initialises.
    used: FxHashMap<FuncId, IndexSet<Ty>>,
    certain_blocks: Memo<FuncId, Rc<[Block]>>,
    /// The functions whose uses of a class must test for its failure.
    checks: FxHashSet<(FuncId, Ty)>,
}

impl<'a> StaticConstructors<'a> {
    /// `functions` are all those of the program.
    pub fn new(program: &'a Program<'a>, functions: &'a [FuncId]) -> Self {
        let mut used = FxHashMap::default();
        for &id in functions {
            let func = program.module.function(id);
            let mut classes: IndexSet<_> = func.insts().flat_map(|inst| classes_used_by(&func, inst)).collect();
            classes.retain(|&class| program.is_initialized_by_host(class));
            used.extend((!classes.is_empty()).then_some((id, classes)));
        }
        StaticConstructors { program, functions, used, certain_blocks: Memo::default(), checks: FxHashSet::default() }
    }

    /// The classes that `root` uses, in the order of their first uses, if it runs only these of its callees.
    pub fn plan(&mut self, root: FuncId, functions: &IndexSet<FuncId>) -> Vec<Initialization> {
        if !functions.iter().any(|id| self.used.contains_key(id)) {
            return Vec::new();
        }
        let mut classes = IndexSet::new();
        self.list_in_order(root, functions, &mut FxHashSet::default(), &mut classes);
        let (types, own) = (self.program.module.types, self.program.module.function(root).method.owner);
        let certain = self.always_used(root, functions);
        let is_checked = |class: Ty| {
            // Field initialisers of the class whose method the host has just named may as well have run already.
            let may_run_early = class == own && !is_precise(types, class);
            !may_run_early && !certain.contains(&class) && failure_flag(types, class).is_some()
        };
        let checked: FxHashSet<_> = classes.iter().copied().filter(|&class| is_checked(class)).collect();
        for &id in functions {
            let used = self.used.get(&id).into_iter().flatten();
            self.checks.extend(used.filter(|class| checked.contains(class)).map(|&class| (id, class)));
        }
        classes.into_iter().map(|class| Initialization { class, is_checked: checked.contains(&class) }).collect()
    }

    /// Classes that `root` uses on every path.
    fn always_used(&self, root: FuncId, functions: &IndexSet<FuncId>) -> FxHashSet<Ty> {
        let (mut work, mut seen, mut classes) = (vec![root], FxHashSet::default(), FxHashSet::default());
        while let Some(id) = work.pop() {
            if !functions.contains(&id) || !seen.insert(id) {
                continue;
            }
            let func = self.program.module.function(id);
            for &inst in
                self.certain_blocks.get(id, || certain_blocks(&func)).iter().flat_map(|&block| &func[block].insts)
            {
                classes.extend(classes_used_by(&func, inst));
                work.extend(certain_callees(&func[inst].op));
            }
        }
        classes
    }

    fn list_in_order(
        &self,
        id: FuncId,
        functions: &IndexSet<FuncId>,
        seen: &mut FxHashSet<FuncId>,
        classes: &mut IndexSet<Ty>,
    ) {
        if !functions.contains(&id) || !seen.insert(id) {
            return;
        }
        let (func, used) = (self.program.module.function(id), self.used.get(&id));
        for &inst in reverse_postorder(&func).into_iter().flat_map(|block| &func[block].insts) {
            classes.extend(classes_used_by(&func, inst).filter(|class| used.is_some_and(|used| used.contains(class))));
            func[inst].op.callees().iter().for_each(|&callee| self.list_in_order(callee, functions, seen, classes));
        }
    }

    /// Replaces each `Initialize` by a test of the class's flag, or by nothing.
    pub fn finish(self) {
        let module = self.program.module;
        for &id in self.functions {
            let is_marked = module.function(id).has(|op| matches!(op, Op::Initialize(_)));
            let mut used = self.used.get(&id).into_iter().flatten();
            if !is_marked && !used.any(|&class| self.checks.contains(&(id, class))) {
                continue;
            }
            module.edit(id, |func| {
                let (graph, mut tested) = (Graph::new(func), FxHashMap::<Ty, Vec<Block>>::default());
                Builder::rewrite(module, func, |b, inst| {
                    for class in classes_used_by(b.func, inst).collect::<Vec<_>>() {
                        let earlier = tested.entry(class).or_default();
                        if self.checks.contains(&(id, class)) && !earlier.iter().any(|&at| graph.dominates(at, b.block))
                        {
                            earlier.push(b.block);
                            throw_if_failed(b, class);
                        }
                    }
                    matches!(b.func[inst].op, Op::Initialize(_)).then(|| b.nothing())
                });
                opt::clean_up(module, func);
            });
        }
    }
}

/// The blocks on every path to a return.
fn certain_blocks(func: &Function) -> Rc<[Block]> {
    let graph = Graph::new(func);
    let returns: Vec<_> = graph.order.iter().filter(|&&block| func[block].exit.kind == ExitKind::Return).collect();
    let dominators =
        std::iter::successors(Some(returns.first().map_or(Block::ENTRY, |&&end| end)), |&block| graph.parent(block));
    dominators.filter(|&block| returns.iter().all(|&&end| graph.dominates(block, end))).collect()
}

/// The functions that an instruction is sure to run. A parallel loop may have no iteration.
pub(super) fn certain_callees(op: &Op) -> &[FuncId] {
    if matches!(op, Op::Parallel(_)) { &[] } else { op.callees() }
}

pub(super) fn statics_used_by(func: &Function, inst: Value) -> impl Iterator<Item = (Value, FieldRef)> {
    func[inst]
        .args
        .iter()
        .filter_map(|&arg| if let Op::Static(field) = func[arg].op { Some((arg, field)) } else { None })
}

pub(super) fn classes_used_by(func: &Function, inst: Value) -> impl Iterator<Item = Ty> {
    let marked = if let Op::Initialize(class) = func[inst].op { Some(class) } else { None };
    marked.into_iter().chain(statics_used_by(func, inst).map(|(_, field)| field.owner))
}

/// The runtime's `StaticConstructor<class>.HasFailed`. An older runtime has none.
fn failure_flag(types: &Types, class: Ty) -> Option<FieldRef> {
    let is_argument = types.attribute(types.def(class)?, "IsByRefLike").is_none();
    let owner = types.named(types.runtime_internal("StaticConstructor`1")?, &[class]).ok()?;
    types.fields(owner).find(|&field| is_argument && types.field_name(field) == "HasFailed")
}

fn throw_if_failed(b: &mut Builder, class: Ty) {
    let types = b.types();
    let flag =
        b.ins(Op::Static(failure_flag(types, class).expect("a checked class has one")), &[], types.pointer(Ty::BOOL));
    let has_failed = b.load(flag);
    let exception = types.system("TypeInitializationException", &[]).expect("the core library has it");
    // The host throws the exception that it has kept for this class.
    let message = Message::new([Part::Unknown, Part::Parameter(Some(types.reflection_name(class).into()))]);
    b.ins(Op::Fault(Rc::new(Fault::new(Cause::Thrown, exception, message))), &[has_failed], Ty::VOID);
}
