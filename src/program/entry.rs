//! The entry points: the `[EntryPoint]` methods, and those that typed calls are given.

use super::calls::{self, CallKind};
use super::{Execution, FloatMode, Program};
use crate::diag::{Diagnostics, Problem, Result};
use crate::intrinsics::is_ignored;
use crate::ir::{Block, Builder, ExitKind, FuncId, Function, Module, Role};
use crate::metadata::{Attribute, Token};
use crate::types::{Def, Field, Method, Ty, TyKind, TyList, Types};
use crate::{problem, refuse};
use std::rc::Rc;

#[derive(Clone)]
pub struct EntryPoint {
    pub method: Method,
    /// A copy of the method's function, since another kernel may also call that.
    pub kernel: FuncId,
    /// The kernel's parameters, before those for statics.
    pub arguments: Rc<[Argument]>,
    /// `None` for an `[EntryPoint]`.
    pub call: Option<CallKind>,
    /// For a lambda, whose own name says little.
    pub label: Option<Rc<str>>,
    pub float_mode: Option<FloatMode>,
    /// The most threads in a block, and the least blocks on a multiprocessor; 0 where not given.
    pub launch_bounds: (u32, u32),
    pub(crate) execution: Option<Execution>,
}

pub struct Argument {
    pub declared: Ty,
    pub source: Source,
}

/// Where the host has an argument.
#[derive(PartialEq)]
pub enum Source {
    /// The wrapped object, or a delegate's target.
    This,
    /// The method's, by position.
    Parameter(usize),
    /// A variable of a lambda's, at the end of these fields from its target.
    Captured(Vec<Field>),
    /// The bounds of a `For`. If all its calls start at one constant, the kernel is compiled for that.
    From(Option<i32>),
    To,
    /// A reference to where the method's result goes.
    Result,
}

impl Argument {
    pub fn of_method(types: &Types, method: Method) -> Result<Vec<Argument>> {
        let has_this = types.signature(method)?.has_this;
        let source = |position: usize| position.checked_sub(has_this.into()).map_or(Source::This, Source::Parameter);
        let describe = |(position, declared)| Argument { declared, source: source(position) };
        Ok(types.parameters(method)?.into_iter().enumerate().map(describe).collect())
    }

    /// Of a reference, the type that it refers to.
    pub fn value_type(&self, types: &Types) -> Ty {
        if let TyKind::ByRef(inner) = types.kind(self.declared) { inner } else { self.declared }
    }
}

impl EntryPoint {
    /// What the names of its kernels start with.
    pub fn name(&self, module: &Module) -> String {
        self.label.as_deref().map_or_else(|| module.types.method_name(self.method), String::from)
    }

    pub fn has_result(&self) -> bool {
        self.arguments.iter().any(|argument| argument.source == Source::Result)
    }

    /// How often it runs in one launch.
    pub fn execution(&self) -> Execution {
        self.execution.expect("the world is closed")
    }
}

pub fn find_entry_points(program: &Program, diagnostics: &mut Diagnostics) -> Vec<EntryPoint> {
    let (module, types) = (program.module, program.module.types);
    let (mut found, mut marked) = (Vec::new(), 0);
    for &id in types.loader.inputs() {
        let assembly = types.loader.get(id);
        for def in assembly.rows(Token::METHOD_DEF).map(|row| Def::new(id, Token::METHOD_DEF, row)) {
            if entry_attribute(module, def).is_none() {
                continue;
            }
            marked += 1;
            let owner = types.declaring_type(def).unwrap_or(types.object);
            let open = Method { def, owner, arguments: TyList::EMPTY };
            let mut report = |problem| diagnostics.push(module.locate(problem, &[module.start_of(open)]));
            match instances(program, open) {
                _ if is_ignored(types, def) || is_inherited(module) && assembly.method(def.row()).is_abstract() => {}
                Ok(instances) if instances.is_empty() => report(problem!(
                    NoEntryPoint,
                    "the generic entry point '{}' is never given type arguments, so no kernel is made; name them in the host code",
                    types.display_method(open)
                )),
                Ok(instances) => {
                    found.extend(instances.into_iter().filter_map(|method| describe(program, method, &mut report)))
                }
                Err(problem) => report(problem),
            }
        }
    }
    let called = calls::find(program, diagnostics);
    if marked == 0 && !super::collectives::are_mentioned(types) && called.is_none() {
        diagnostics.push(problem!(NoEntryPoint, "no method is marked [EntryPoint] or is given to Run, For or Launch, so the satellite has no kernels; is the assembly that holds them in --dll-fullpaths?"));
    }
    found.extend(called.into_iter().flatten());
    found
}

/// Upstream's runtime takes the override of an entry point for one too. Ours asks for the attribute on it.
fn is_inherited(module: &Module) -> bool {
    module.options.host.inherits_entry_points
}

/// A method's `[EntryPoint]`.
pub fn entry_attribute(module: &Module, def: Def) -> Option<Attribute> {
    let (types, assembly) = (module.types, module.types.assembly(def));
    let inherited = || {
        let row = Some(assembly.method(def.row())).filter(|row| row.is_virtual() && !row.is_new_slot())?;
        let owner = types.declaring_type(def).ok()?;
        let is_overridden =
            |&base: &Method| matches!(types.find_override(owner, base), Ok(Some(own)) if own.def == def);
        let bases = types.lineage(owner).ok()?;
        let namesakes = bases.iter().skip(1).flat_map(|&base| types.methods_named(base, row.name));
        namesakes.filter(is_overridden).find_map(|base| types.attribute(base.def, "EntryPoint"))
    };
    types.attribute(def, "EntryPoint").or_else(|| is_inherited(module).then(inherited).flatten())
}

/// A generic entry point is compiled for each instantiation that the program mentions.
fn instances(program: &Program, open: Method) -> Result<Vec<Method>> {
    let types = program.module.types;
    if !types.is_open(open.owner) && types.signature(open)?.generic_count == 0 {
        return Ok(vec![open]);
    }
    Ok(program.host().methods.iter().copied().filter(|method| method.def == open.def).collect())
}

/// A bad declaration is reported and then mended, so that this run finds the errors in the body too.
fn describe(program: &Program, method: Method, mut report: impl FnMut(Problem)) -> Option<EntryPoint> {
    let (module, types) = (program.module, program.module.types);
    let result = types.signature(method).map_err(&mut report).ok()?.result;
    let mut kernel = program.code_at_top(method);
    kernel.role = Role::Kernel;
    let mut arguments = Argument::of_method(types, method).map_err(&mut report).ok()?;
    if types.is_parallel_query(result) {
        report(problem!(
            BadEntryPoint,
            "the entry point '{}' returns a PLINQ query, which the host cannot run", types.display_method(method);
            "end the query with ToArray or ToList"
        ));
    }
    if result != Ty::VOID && !module.options.host.inspects_arguments {
        report((module.options.host.blame)(problem!(
            BadEntryPoint,
            "cannot take the '{}' that the entry point '{}' returns", types.display(result), types.display_method(method);
            "make it void, and write the result to an array"
        )));
        kernel.result = Ty::VOID;
        let exits = kernel.blocks.iter_mut().map(|block| &mut block.exit);
        exits.filter(|exit| exit.kind == ExitKind::Return).for_each(|exit| exit.value = None);
    } else {
        arguments.extend(add_result(module, &mut kernel, result));
    }
    let (float_mode, launch_bounds) = launch_settings(types, &[method]).map_err(&mut report).unwrap_or_default();
    let (kernel, arguments) = (module.add(kernel), arguments.into());
    Some(EntryPoint { method, kernel, arguments, call: None, label: None, float_mode, launch_bounds, execution: None })
}

/// Has a kernel store through a new parameter what it returned, if anything.
pub(super) fn add_result(module: &Module, kernel: &mut Function, declared: Ty) -> Option<Argument> {
    let types = module.types;
    if declared == Ty::VOID {
        return None;
    }
    let place = kernel.add_param(Block::ENTRY, types.pointer(types.repr(declared)), Some("result".into()));
    kernel.result = Ty::VOID;
    for block in kernel.block_ids() {
        if let (ExitKind::Return, Some(value)) = (&kernel[block].exit.kind, kernel[block].exit.value) {
            kernel[block].exit.value = None;
            Builder::new(module, kernel, block, kernel[block].exit.loc).store(place, value);
        }
    }
    Some(Argument { declared: types.intern(TyKind::ByRef(declared)), source: Source::Result })
}

/// The float mode and the launch bounds, each from the first of these methods that has its attribute.
pub(super) fn launch_settings(types: &Types, methods: &[Method]) -> Result<(Option<FloatMode>, (u32, u32))> {
    let attribute = |class| methods.iter().find_map(|method| types.attribute(method.def, class));
    let float_mode =
        attribute("FloatMode").map(|found| FloatMode::from_attribute(found.number("Mode", 0).unwrap_or(0)));
    let bounds = attribute("LaunchBounds").unwrap_or_default();
    let bound = |name, position| bounds.number(name, position).unwrap_or(0) as u32;
    let launch_bounds = (bound("MaxThreadsPerBlock", 0), bound("MinBlocksPerMultiprocessor", 1));
    if launch_bounds.0 > 1024 || launch_bounds.1 > 32 {
        refuse!(
            BadEntryPoint,
            "[LaunchBounds] allows up to 1024 threads per block, and up to 32 blocks per multiprocessor"
        );
    }
    Ok((float_mode, launch_bounds))
}

/// Threads would each have a result of their own.
pub(super) fn check_result(module: &Module, entry: &EntryPoint, diagnostics: &mut Diagnostics) {
    if entry.call.is_none() && entry.has_result() && entry.execution() == Execution::PerThread {
        let problem = problem!(
            BadEntryPoint,
            "the entry point '{}' runs once on each thread, so it cannot return a value", module.types.display_method(entry.method);
            "make it void, and write the results to an array"
        );
        diagnostics.push(module.locate(problem, &[module.start_of(entry.method)]));
    }
}
