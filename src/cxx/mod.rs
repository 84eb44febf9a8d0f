//! From the lowered program to C++ that reads as if a person wrote it. Every flavor gets the same tree and printer.

mod bulk;
mod data;
mod describe;
mod expr;
mod function;
mod namer;
mod print;
mod scopes;
mod shared_addresses;
mod structs;
mod structure;
mod tidy;
mod tree;
mod variables;
mod wrap;

use crate::diag::Span;
use crate::intrinsics::Support;
use crate::ir::{Effects, FuncId, Function, GlobalId, Loc, Module, Op, Register, Role};
use crate::lower::Lowered;
use crate::plan::{Checks, Geometry, Kernel, Variant};
use crate::program::{ClosedWorld, FloatMode};
use crate::types::{Field, Memo, SourceName, Ty, TyKind};
pub use data::braces;
use indexmap::{IndexMap, IndexSet};
use namer::Namer;
pub use namer::{comment, escape};
use print::Printer;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
pub use wrap::wrap;

/// A satellite has 64 KB of constant memory, and the support code may want a little.
const CONSTANT_BYTES: usize = 63 << 10;

/// What a function that runs before a launch can be given.
pub enum HostInput {
    Grid,
    Block,
    /// The kernel's, by position.
    Argument(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Plain,
    /// Differs only in some addresses in shared memory.
    Nvrtc,
}

/// The declarations of one output file.
pub struct Unit<'a> {
    module: &'a Module<'a>,
    lowered: &'a Lowered,
    line_info: bool,
    /// That of the command line; a kernel may have its own.
    float_mode: FloatMode,
    namer: Namer<'a>,
    type_names: IndexMap<Ty, String>,
    used_fields: FxHashSet<Field>,
    members: Memo<Ty, Rc<[structs::Member]>>,
    field_names: Memo<Ty, Rc<[String]>>,
    /// Each after those that it points to.
    globals: IndexMap<GlobalId, String>,
    /// The type and method ids, which are numbered from 1 in this order.
    ids: IndexMap<Op, String>,
    functions: FxHashMap<FuncId, String>,
    bulky_functions: FxHashSet<FuncId>,
    pub includes: IndexSet<String>,
}

impl<'a> Unit<'a> {
    pub fn new(
        module: &'a Module<'a>,
        support: &'a Support,
        world: &ClosedWorld,
        lowered: &'a Lowered,
        float_mode: FloatMode,
        line_info: bool,
    ) -> Unit<'a> {
        let (type_names, used_fields, members, field_names, globals, ids, functions, includes) = Default::default();
        let namer = Namer::new(support);
        let mut unit = Unit {
            module,
            lowered,
            line_info,
            float_mode,
            namer,
            type_names,
            used_fields,
            members,
            field_names,
            globals,
            ids,
            functions,
            bulky_functions: bulk::bulky_functions(module, &lowered.functions),
            includes,
        };
        let host_ids = world
            .host_classes
            .iter()
            .map(|&class| Op::TypeId(class))
            .chain(world.host_methods.iter().map(|&method| Op::MethodId(method, false)));
        let mut types = Vec::new();
        lowered.functions.iter().for_each(|&id| unit.collect(&module.function(id), &mut types));
        lowered.plans.values().for_each(|plan| unit.collect(&plan.func, &mut types));
        host_ids.for_each(|id| _ = unit.ids.entry(id).or_default());
        unit.name_types(types);
        unit.name_functions();
        for index in 0..unit.globals.len() {
            unit.globals[index] = unit.namer.global(&module.global(unit.globals.keys()[index]).name);
        }
        unit
    }

    fn collect(&mut self, func: &Function, types: &mut Vec<Ty>) {
        types.push(func.result);
        let params = func.blocks.iter().flat_map(|block| &block.params).copied();
        for data in params.chain(func.insts()).chain(func.operands()).map(|value| &func[value]) {
            types.extend(Some(data.ty).filter(|ty| ty.primitive().is_none()));
            self.collect_constant(&data.op, types);
            match &data.op {
                Op::FieldAddress(field) => _ = self.used_fields.insert(*field),
                Op::Native(native) if native.form != crate::ir::NativeForm::Ptx => {
                    self.namer.reserve(native.name.strip_prefix("hyb::").map_or(&native.name, |_| ""));
                    self.includes.extend(native.includes.iter().cloned());
                    types.extend(&native.type_arguments);
                }
                _ => {}
            }
        }
    }

    fn collect_constant(&mut self, op: &Op, types: &mut Vec<Ty>) {
        let declared = self.module.types;
        match *op {
            Op::TypeId(_) | Op::MethodId(..) if self.ids.get(op).is_none() => {
                let name = match *op {
                    Op::MethodId(method, _) => format!("method_{}", self.wanted_method_name(method)),
                    Op::TypeId(ty) => format!("type_{}", self.class_name(ty)),
                    _ => unreachable!("an id"),
                };
                self.ids.insert(op.clone(), self.namer.global(&name));
            }
            Op::Global(id) if !self.globals.contains_key(&id) => {
                let global = self.module.global(id);
                global.links.values().for_each(|link| self.collect_constant(link, types));
                for owner in std::iter::successors(Some(global.ty), |&image| declared.layout_or_opaque(image).base) {
                    self.used_fields.extend(
                        (0..declared.layout_or_opaque(owner).fields.len() as u32).map(|index| Field { owner, index }),
                    );
                }
                self.globals.insert(id, String::new());
                types.push(global.ty);
            }
            _ => {}
        }
    }

    fn name_types(&mut self, mut work: Vec<Ty>) {
        let types = self.module.types;
        work.reverse();
        while let Some(ty) = work.pop().map(|ty| self.innermost(ty)) {
            if ty == Ty::DELEGATE {
                work.push(types.object_pointer());
            } else if matches!(types.kind(ty), TyKind::Named(..) | TyKind::Image(_))
                && !self.type_names.contains_key(&ty)
            {
                let native = self
                    .wanted_type_name(ty)
                    .err()
                    .inspect(|name| self.namer.reserve(name.strip_prefix("hyb::").map_or(name, |_| "")));
                self.includes
                    .extend(types.def(ty).filter(|_| native.is_some()).into_iter().flat_map(|def| types.includes(def)));
                self.type_names.insert(ty, native.unwrap_or_default());
                work.extend(self.parts(ty));
            }
        }
        for index in 0..self.type_names.len() {
            if let Ok(wanted) = self.wanted_type_name(self.type_names.keys()[index]) {
                self.type_names[index] = self.namer.global(&wanted);
            }
        }
    }

    fn wanted_method_name(&self, method: crate::types::Method) -> String {
        let types = self.module.types;
        match types.source_name(method) {
            SourceName::Lambda { within } => format!("{within}_lambda"),
            SourceName::Constructor { class } => format!("{class}_new"),
            SourceName::Iterator { within, member } => format!("{within}_{member}"),
            SourceName::Member(name) if types.method_name(method).starts_with("set_") => format!("{name}_set"),
            SourceName::Member(name) => name,
        }
    }

    /// A method of the author's keeps its bare name if no other function would have it.
    fn name_functions(&mut self) {
        let (module, types) = (self.module, self.module.types);
        let bare = |func: &Function| {
            Some(types.method_name(func.method))
                .filter(|_| !types.is_generated(func.method.owner))
                .filter(|name| name.chars().all(char::is_alphanumeric) && !types.is_library(func.method.owner))
        };
        let mut counts = FxHashMap::<_, FxHashSet<_>>::default();
        self.lowered
            .functions
            .iter()
            .map(|&id| module.function(id))
            .for_each(|func| _ = counts.entry(bare(&func)).or_default().insert(func.method));
        let kernels = self.lowered.kernels.iter().map(|kernel| kernel.entry.kernel);
        for id in kernels.chain(self.lowered.functions.iter().copied()).collect::<IndexSet<_>>() {
            let func = module.function(id);
            let own = bare(&func)
                .filter(|name| counts[&Some(name.clone())].len() == 1)
                .unwrap_or_else(|| self.wanted_method_name(func.method));
            let wanted = func.label.clone().unwrap_or_else(|| own + func.role.suffix());
            self.functions.insert(id, self.namer.global(&wanted));
        }
    }

    pub fn function_name(&self, id: FuncId) -> &str {
        &self.functions[&id]
    }

    /// A new name in the namespace of the generated code.
    pub fn fresh_name(&mut self, wanted: &str) -> String {
        self.namer.global(wanted)
    }

    /// Distinct names for the fields of a struct that `abi` defines.
    pub fn member_names<'n>(&self, wanted: impl Iterator<Item = &'n str>) -> Vec<String> {
        let (mut names, mut counts) = (IndexSet::new(), FxHashMap::<_, u32>::default());
        for wanted in wanted {
            let count = counts.entry(wanted).or_default();
            *count += 1;
            names.insert(self.namer.local(wanted, *count, |name| names.contains(name)));
        }
        names.into_iter().collect()
    }

    pub fn global_name(&self, id: GlobalId) -> &str {
        &self.globals[&id]
    }

    fn id_name(&self, id: &Op) -> &str {
        &self.ids[id]
    }

    /// The number behind a `TypeId` or a `MethodId`.
    pub fn id_number(&self, id: &Op) -> usize {
        self.ids.get_index_of(id).expect("it was collected") + 1
    }

    /// The support code calls the body of a forked loop with a context, whether or not it needs one.
    fn effects_of(&self, id: FuncId) -> Effects {
        self.module.effects_of(id) | Effects::CONTEXT.when(self.module.function(id).role == Role::Body)
    }

    fn line_of(&self, loc: Loc) -> Option<Span> {
        self.line_info
            .then(|| self.module.span(self.module.user_place(loc)?))
            .flatten()
            .filter(|span| (1..i32::MAX as u32).contains(&span.line))
    }

    /// Types, ids, data and functions, in an order that C++ accepts.
    pub fn print(&self, dialect: Dialect) -> String {
        let ids = self
            .ids
            .values()
            .zip(1..)
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, number)| format!("constexpr long long {name} = {number};\n"));
        let mut room = CONSTANT_BYTES;
        let globals = self.globals.keys().map(|&id| {
            let global = self.module.global(id);
            let left = room.checked_sub(global.bytes.len().next_multiple_of(16)).filter(|_| global.in_constant_memory);
            room = left.unwrap_or(room);
            wrap(&self.define_global(id, left.is_some())) + "\n"
        });
        let mut parts = vec![wrap(&self.define_types()), ids.collect(), globals.collect(), String::new()];
        let (prototypes, mut defined) = (parts.len() - 1, FxHashSet::default());
        let called_early: FxHashSet<FuncId> = self
            .lowered
            .functions
            .iter()
            .flat_map(|&id| {
                defined.insert(id);
                let func = self.module.function(id);
                func.insts()
                    .flat_map(|inst| func[inst].op.callees().to_vec())
                    .filter(|callee| !defined.contains(callee))
                    .collect::<Vec<_>>()
            })
            .collect();
        let kernels = self.lowered.kernels.iter().chain(&self.lowered.variants);
        let kernels: FxHashMap<_, _> = kernels.map(|kernel| (kernel.entry.kernel, kernel)).collect();
        for &id in &self.lowered.functions {
            let (head, definition) = self.print_function(id, kernels.get(&id).copied(), dialect);
            parts[prototypes].extend(called_early.contains(&id).then(|| wrap(&(head + ";\n"))));
            parts.push(definition);
        }
        parts
            .iter()
            .map(|part| part.trim_matches('\n'))
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// The head, and the whole definition.
    fn print_function(&self, id: FuncId, kernel: Option<&Kernel>, dialect: Dialect) -> (String, String) {
        let (func, types) = (self.module.function(id), self.module.types);
        let float_mode = self.lowered.float_modes[&id];
        let body = function::translate(self, &func, float_mode, dialect);
        let mut printer = Printer::new(self, &body);
        let kernel = kernel.filter(|_| func.role == Role::Kernel);
        let has_context = self.effects_of(id).any(Effects::CONTEXT);
        let context = has_context
            .then(|| if kernel.is_some() { "hyb::services services" } else { "hyb::context& ctx" }.to_owned());
        let params: Vec<_> =
            context.into_iter().chain(body.params.iter().map(|&param| printer.declare(param))).collect();
        let qualifier = match kernel.map(|kernel| kernel.entry.launch_bounds) {
            Some((0, _)) => "__global__ void".into(),
            Some((threads, 0)) => format!("__global__ void __launch_bounds__({threads})"),
            Some((threads, blocks)) => format!("__global__ void __launch_bounds__({threads}, {blocks})"),
            // nvcc can take minutes to inline functions that call each other.
            None if func.has(|op| op.own_effects().any(Effects::RECURSES))
                || self.bulky_functions.contains(&id)
                || func.role == Role::Method && types.is_never_inlined(func.method) =>
            {
                format!("HYB_NOINLINE __device__ {}", self.type_name(func.result))
            }
            None if func.role == Role::Piece => format!("__forceinline__ __device__ {}", self.type_name(func.result)),
            None => format!("__device__ {}", self.type_name(func.result)),
        };
        let head = format!("static {qualifier} {}({})", self.function_name(id), params.join(", "));
        let title = comment(&match types.source_name(func.method) {
            SourceName::Iterator { within, member } => format!("{member} of the iterator {within}"),
            _ => types.display_method(func.method),
        });
        match kernel.and_then(|kernel| kernel.variant.as_ref()) {
            Some(variant) => {
                let title =
                    kernel.and_then(|kernel| kernel.step.as_ref()).map_or(&*title, |_| self.function_name(variant.of));
                describe_copy(title, variant).iter().for_each(|line| printer.line(Loc::NONE, line))
            }
            None if kernel.is_some_and(|kernel| kernel.step.is_some()) => {
                kernel.into_iter().for_each(|step| printer.line(Loc::NONE, &describe_step(&title, step)))
            }
            None if func.role == Role::Fallback => printer.line(
                Loc::NONE,
                &format!("// One iteration of a loop in {title}, for when its inner loops cannot be shared."),
            ),
            None if let Some(call) = kernel.and_then(|kernel| kernel.entry.call) => {
                printer.line(Loc::NONE, &format!("// {title}, for HybRunner.{call:?}"))
            }
            None if func.label.is_none() && float_mode != self.float_mode => {
                printer.line(Loc::NONE, &format!("// {title}, in {float_mode}"))
            }
            None if func.label.is_none() => printer.line(Loc::NONE, &format!("// {title}")),
            None => {}
        }
        printer.line(
            if func.label.is_none() { self.module.start_of(func.method) } else { Loc::NONE },
            &format!("{head} {{"),
        );
        if kernel.is_some() && has_context {
            printer.line(Loc::NONE, "    hyb::context ctx(services);");
        }
        printer.block(&body.lines);
        printer.line(Loc::NONE, "}");
        (head, printer.text)
    }

    /// A function that the host runs before a launch. It takes only the inputs that it reads.
    pub fn print_host_function(&self, func: &Function, name: &str) -> (String, Vec<HostInput>) {
        let body = function::translate(self, func, FloatMode::default(), Dialect::Plain);
        let mut printer = Printer::new(self, &body);
        let (mut inputs, mut params) = (Vec::new(), Vec::new());
        for (register, input) in [(Register::GridDim, HostInput::Grid), (Register::BlockDim, HostInput::Block)] {
            if func.has(|op| matches!(op, Op::Register(read, _) if *read == register)) {
                inputs.push(input);
                params.push(format!("dim3 {}", register.name()));
            }
        }
        for (position, (param, &var)) in func.params().iter().zip(&body.params).enumerate() {
            if body.variables.uses[param.index()] > 0 {
                inputs.push(HostInput::Argument(position));
                params.push(printer.declare(var));
            }
        }
        printer.line(Loc::NONE, &format!("static long long {name}({}) {{", params.join(", ")));
        printer.block(&body.lines);
        (printer.text + "}", inputs)
    }

    /// A launch plan, whose calls and loads have become native calls.
    pub fn print_plan(&self, func: &Function, name: &str) -> String {
        // The host has only the plain operators.
        let body = function::translate(self, func, FloatMode { fuses: true, ..FloatMode::default() }, Dialect::Plain);
        let mut printer = Printer::new(self, &body);
        let params = body.params.iter().map(|&param| printer.declare(param));
        let params: Vec<_> = ["hyb::plan& ctx".into()].into_iter().chain(params).collect();
        printer.line(Loc::NONE, &format!("static void {name}({}) {{", params.join(", ")));
        printer.block(&body.lines);
        printer.text + "}"
    }
}

fn describe_step(title: &str, kernel: &Kernel) -> String {
    match kernel.geometry {
        Geometry::Loop => format!("// A loop of {title}"),
        _ if kernel.step.as_ref().is_some_and(|step| step.checks == Checks::OnlyReported) => {
            format!("// Reports a failure in {title}")
        }
        _ => format!("// Sequential code of {title}, for one thread"),
    }
}

/// A comment that says when a copy of a kernel runs.
fn describe_copy(title: &str, variant: &Variant) -> Vec<String> {
    let reasons = variant.guard.reasons();
    let when = if reasons.is_empty() { "always runs in its place." } else { "runs in its place if:" };
    let head = format!("// A faster form of {title}, which {when}");
    [head].into_iter().chain(reasons.iter().map(|reason| format!("// - {reason}"))).collect()
}
