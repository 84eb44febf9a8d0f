//! Finds the `[EntryPoint]` methods.

use super::{Execution, FloatMode, Program};
use crate::diag::{Diagnostics, Problem, Result};
use crate::intrinsics::is_ignored;
use crate::ir::{ExitKind, FuncId, Function, Module, Role};
use crate::metadata::{Attribute, Token};
use crate::opt::World;
use crate::problem;
use crate::types::{Def, Method, Ty, TyList};

#[derive(Clone)]
pub struct EntryPoint {
    pub method: Method,
    /// A copy of the method's function, since another kernel may also call that.
    pub kernel: FuncId,
    pub float_mode: Option<FloatMode>,
    /// The most threads in a block, and the least blocks on a multiprocessor; 0 where not given.
    pub launch_bounds: (u32, u32),
    pub(crate) execution: Option<Execution>,
}

impl EntryPoint {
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
    if marked == 0 && !super::collectives::are_mentioned(types) {
        diagnostics.push(problem!(NoEntryPoint, "no method is marked [EntryPoint], so the satellite has no kernels; is the assembly that holds them in --dll-fullpaths?"));
    }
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
    let body = program.body(module.declare(method)).expect("nothing else is being compiled");
    let mut kernel = Function::clone(&body);
    kernel.role = Role::Kernel;
    if result != Ty::VOID {
        report(problem!(
            BadEntryPoint,
            "the entry point '{}' returns '{}'", types.display_method(method), types.display(result);
            "make it void, and write the result to an array or an 'out' parameter"
        ));
        kernel.result = Ty::VOID;
        let exits = kernel.blocks.iter_mut().map(|block| &mut block.exit);
        exits.filter(|exit| exit.kind == ExitKind::Return).for_each(|exit| exit.value = None);
    }
    let kernel = module.add(kernel);
    let float_mode = types
        .attribute(method.def, "FloatMode")
        .map(|attribute| FloatMode::from_attribute(attribute.number("Mode", 0).unwrap_or(0)));
    let bounds = types.attribute(method.def, "LaunchBounds").unwrap_or_default();
    let bound = |name, position| bounds.number(name, position).unwrap_or(0) as u32;
    let launch_bounds = (bound("MaxThreadsPerBlock", 0), bound("MinBlocksPerMultiprocessor", 1));
    if launch_bounds.0 > 1024 || launch_bounds.1 > 32 {
        report(problem!(
            BadEntryPoint,
            "[LaunchBounds] allows up to 1024 threads per block, and up to 32 blocks per multiprocessor"
        ));
    }
    Some(EntryPoint { method, kernel, float_mode, launch_bounds, execution: None })
}
