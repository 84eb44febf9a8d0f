//! Grows the program from its kernels until every dispatch knows all its targets.

use super::dispatch::{self, Arm, Selector, Site};
use super::execution::Classifier;
use super::problems::Found;
use super::reach::{CallGraph, GuardedCall, Tag};
use super::{EntryPoint, Program, crossing};
use crate::analysis::reachable;
use crate::diag::{Diagnostics, Problem};
use crate::ir::{Builder, Compare, FuncId, GlobalId, Loc, Module, Op, Role, Value};
use crate::types::{Category, Field, Method, Ty, TyKind, Types, authors_name};
use crate::{intrinsics, problem};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

/// Sets are in the order of discovery, which is the same on every run.
#[derive(Default)]
pub struct ClosedWorld {
    /// The classes, and the boxed value types, whose instances the host can pass.
    pub host_classes: IndexSet<Ty>,
    /// The methods of the delegates that it can pass.
    pub host_methods: IndexSet<Method>,
    /// Those that it could pass but that do not compile, with the reason.
    pub refused_methods: IndexMap<Method, String>,
    /// The types and the methods whose ids occur on the device.
    classes: IndexSet<Ty>,
    methods: IndexSet<(Method, bool)>,
    host_types: IndexSet<Ty>,
    fields: IndexMap<Field, Loc>,
    globals: IndexSet<GlobalId>,
    dispatchers: IndexMap<Selector, Dispatcher>,
    problems: FxHashMap<Method, Option<Found>>,
}

struct Dispatcher {
    id: FuncId,
    site: Site,
    loc: Loc,
    arms: Option<Vec<Arm>>,
}

impl ClosedWorld {
    pub fn new(program: &Program, entries: &mut [EntryPoint], diagnostics: &mut Diagnostics) -> ClosedWorld {
        let (mut world, module) = (ClosedWorld::default(), program.module);
        entries.iter().for_each(|entry| world.add_parameters(module, entry.method, diagnostics));
        let kernels: Vec<_> = entries.iter().map(|entry| entry.kernel).collect();
        let (mut work, mut seen) = (kernels.clone(), rustc_hash::FxHashSet::default());
        work.reverse();
        while !work.is_empty() {
            while let Some(id) = work.pop() {
                if seen.insert(id) {
                    work.extend(world.visit(program, id));
                }
            }
            world.add_host_types(program, diagnostics);
            work = world.update_dispatchers(program);
            work.iter().for_each(|id| _ = seen.remove(id));
        }
        world.report_refusals(program, diagnostics);
        program.report_problems(&kernels, diagnostics);
        let arrays: Vec<_> =
            world.classes.iter().copied().filter(|&class| module.types.as_array(class).is_some()).collect();
        if !arrays.is_empty() {
            reachable(module, &kernels).into_iter().for_each(|id| compare_through_boxes(module, id, &arrays));
        }
        let guarded = world.dispatchers.values().map(|dispatcher| {
            let call = |arm: &Arm| match *arm {
                Arm::Class(class, method) => {
                    Some(GuardedCall { tag: Tag::Class(class), callee: module.declare(method) })
                }
                Arm::Delegate(method, false) => {
                    Some(GuardedCall { tag: Tag::Method(method), callee: module.declare(method) })
                }
                _ => None,
            };
            (dispatcher.id, dispatcher.arms.iter().flatten().filter_map(call).collect())
        });
        let graph = CallGraph::new(module, guarded.collect());
        let mut classifier = Classifier::new(&graph);
        for entry in entries {
            let reach = graph.reach(entry.kernel, &IndexSet::new(), &IndexSet::new());
            entry.execution = Some(classifier.classify(entry, &reach, diagnostics));
        }
        world
    }

    fn add_parameters(&mut self, module: &Module, method: Method, diagnostics: &mut Diagnostics) {
        let types = module.types;
        let kernel = module.function(module.declare(method));
        for (declared, &param) in types.parameters(method).unwrap_or_default().into_iter().zip(kernel.params()) {
            let declared = if let TyKind::ByRef(inner) = types.kind(declared) { inner } else { declared };
            let path = format!("the parameter '{}'", kernel[param].name.as_deref().unwrap_or_default());
            if let Err(problem) = self.add_host_type(types, declared, &path) {
                diagnostics.push(module.locate(problem, &[module.start_of(method)]));
            }
        }
    }

    fn add_host_type(&mut self, types: &Types, declared: Ty, path: &str) -> Result<(), Problem> {
        let mut references = Vec::new();
        let result = crossing::check(types, declared, path, &mut references);
        self.host_types.extend(references);
        result
    }

    /// Takes note of what a function uses, sends its dynamic calls to dispatchers, and gives its callees.
    fn visit(&mut self, program: &Program, id: FuncId) -> Vec<FuncId> {
        let module = program.module;
        if program.finished(id).has(|op| matches!(op, Op::CallVirtual(_) | Op::CallDelegate | Op::IsInstance(_))) {
            module.edit(id, |func| Builder::rewrite(module, func, |b, inst| self.dispatch(b, inst)));
        }
        let func = module.function(id);
        // The ids in a dispatcher are only compared with.
        for value in func.operands().filter(|_| func.role != Role::Dispatcher) {
            self.add_constant(module, &func[value].op);
        }
        for inst in func.insts() {
            match func[inst].op {
                Op::FieldAddress(field) if module.types.imaged(field.owner).is_some() => {
                    _ = self.fields.entry(field).or_insert(func[inst].loc)
                }
                _ => {}
            }
        }
        func.insts().flat_map(|inst| func[inst].op.callees().to_vec()).collect()
    }

    fn add_constant(&mut self, module: &Module, op: &Op) {
        match *op {
            Op::TypeId(class) => _ = self.classes.insert(class),
            Op::MethodId(method, is_virtual) => _ = self.methods.insert((method, is_virtual)),
            Op::Global(id) if self.globals.insert(id) => {
                module.global(id).links.values().for_each(|link| self.add_constant(module, link))
            }
            // A type that cannot cross is reported with the function's other problems.
            Op::Static(field) => {
                _ = module.types.field_type(field).and_then(|declared| self.add_host_type(module.types, declared, ""))
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, b: &mut Builder, inst: Value) -> Option<Value> {
        let (data, object) = (b.func[inst].clone(), b.types().object_pointer());
        let mut operands: Vec<_> = data.args.iter().map(|&arg| b.ty(arg)).collect();
        let selector = match data.op {
            Op::CallVirtual(method) => Selector::Virtual(method, receiver(b, method, data.args[0])),
            Op::CallDelegate => Selector::Delegate([&[data.ty], &operands[1..]].concat()),
            Op::IsInstance(class) => Selector::IsInstance(class),
            _ => return None,
        };
        if operands[0] != Ty::DELEGATE {
            operands[0] = object;
        }
        let dispatcher = self.dispatchers.entry(selector).or_insert_with_key(|selector| {
            let site = Site { method: b.func.method, operands, result: data.ty };
            Dispatcher {
                id: b.module.add(dispatch::build(b.module, selector, &site, &[])),
                site,
                loc: b.loc,
                arms: None,
            }
        });
        let args: Vec<_> =
            data.args.iter().zip(&dispatcher.site.operands).map(|(&arg, &ty)| b.convert(arg, ty)).collect();
        Some(b.ins(Op::Call(dispatcher.id), &args, data.ty))
    }

    /// The classes that can stand for the types that the host supplies, and then the types of their fields that are used.
    fn add_host_types(&mut self, program: &Program, diagnostics: &mut Diagnostics) {
        let (module, types) = (program.module, program.module.types);
        let mut known = usize::MAX;
        while std::mem::replace(&mut known, self.host_types.len()) != self.host_types.len() {
            for declared in self.host_types.clone() {
                match types.repr(declared) {
                    Ty::DELEGATE => self.add_host_delegates(program, declared),
                    _ => self.host_classes.extend(classes_for(program, declared)),
                }
            }
            let mut images = rustc_hash::FxHashSet::default();
            for &class in &self.host_classes {
                images.extend(std::iter::successors(Some(types.image(class)), |&image| types.shape(image).base));
            }
            for (field, loc) in self.fields.clone().into_iter().filter(|(field, _)| images.contains(&field.owner)) {
                let layout = types.field(field);
                let path = format!("the field '{}.{}'", types.display(field.owner), authors_name(&layout.name));
                if let Err(problem) = self.add_host_type(types, layout.declared, &path) {
                    diagnostics.push(module.locate(problem, &[loc]));
                }
            }
        }
    }

    fn add_host_delegates(&mut self, program: &Program, declared: Ty) {
        let types = program.module.types;
        let Some(signature) =
            types.methods_named(declared, "Invoke").first().and_then(|&invoke| types.signature(invoke).ok())
        else {
            return;
        };
        let shape: Vec<_> = [signature.result].iter().chain(&signature.parameters).map(|&ty| types.repr(ty)).collect();
        for &(method, is_virtual) in
            program.host().delegates.iter().filter(|&&(method, _)| dispatch::fits_delegate(types, method, &shape))
        {
            // The runtime sees the override that a virtual delegate was bound to.
            let overrides = || {
                classes_for(program, method.owner)
                    .into_iter()
                    .filter_map(|class| types.find_override(class, method).ok()?)
                    .collect()
            };
            for target in if is_virtual { overrides() } else { vec![method] } {
                if let Some((problem, locs)) = self.problem_in(program, target) {
                    self.refused_methods.insert(target, describe(program.module, problem, &locs));
                } else if self.host_methods.insert(target)
                    && let Some(&bound) = types
                        .parameters(target)
                        .unwrap_or_default()
                        .first()
                        .filter(|_| types.parameters(target).is_ok_and(|all| all.len() == shape.len()))
                {
                    self.host_types.insert(if types.is_reference(bound) { bound } else { target.owner });
                }
            }
        }
    }

    fn problem_in(&mut self, program: &Program, method: Method) -> Option<Found> {
        let types = program.module.types;
        // The author says that this one is for the device, so its problems are errors.
        let is_meant = types.attribute(method.def, "Kernel").is_some();
        self.problems
            .entry(method)
            .or_insert_with(|| program.first_problem(program.module.declare(method), false).filter(|_| !is_meant))
            .clone()
    }

    /// Rebuilds the dispatchers whose targets have changed, and gives them.
    fn update_dispatchers(&mut self, program: &Program) -> Vec<FuncId> {
        let mut changed = Vec::new();
        for index in 0..self.dispatchers.len() {
            let selector = self.dispatchers.keys()[index].clone();
            let arms = self.arms(program, &selector);
            let dispatcher = &mut self.dispatchers[index];
            if dispatcher.arms.as_ref() != Some(&arms) {
                program
                    .module
                    .define(dispatcher.id, dispatch::build(program.module, &selector, &dispatcher.site, &arms));
                dispatcher.arms = Some(arms);
                changed.push(dispatcher.id);
            }
        }
        changed
    }

    fn arms(&mut self, program: &Program, selector: &Selector) -> Vec<Arm> {
        let types = program.module.types;
        let instances_of = |world: &Self, declared: Ty| {
            let classes = world.classes.union(&world.host_classes).copied();
            classes
                .filter(|&class| {
                    (types.is_concrete(class) || types.as_array(class).is_some())
                        && types.is_assignable(class, declared) == Ok(true)
                })
                .collect::<Vec<_>>()
        };
        match selector {
            Selector::IsInstance(declared) => instances_of(self, *declared).into_iter().map(Arm::Instance).collect(),
            Selector::Delegate(shape) => {
                let methods: IndexSet<_> = self
                    .methods
                    .iter()
                    .copied()
                    .chain(self.host_methods.iter().map(|&method| (method, false)))
                    .collect();
                methods
                    .into_iter()
                    .filter(|&(method, _)| dispatch::fits_delegate(types, method, shape))
                    .map(|(method, is_virtual)| Arm::Delegate(method, is_virtual))
                    .collect()
            }
            Selector::Virtual(method, receiver) => {
                let classes = instances_of(self, *receiver);
                let arm = |class: Ty| {
                    let target = types.find_override(class, *method).ok().flatten().unwrap_or(*method);
                    let is_sound = self.classes.contains(&class) || intrinsics::is_enum_operation(types, target);
                    match (!is_sound).then(|| self.problem_in(program, target)).flatten() {
                        Some((problem, locs)) => Arm::Refused(
                            class,
                            format!(
                                "A {} cannot be used on the device. {}",
                                types.display(class),
                                describe(program.module, problem, &locs)
                            ),
                        ),
                        None => Arm::Class(class, target),
                    }
                };
                classes.into_iter().map(arm).collect()
            }
        }
    }

    /// A class that the host might never pass is worth a warning. A call that has no other target is an error.
    fn report_refusals(&mut self, program: &Program, diagnostics: &mut Diagnostics) {
        let (module, types) = (program.module, program.module.types);
        for (selector, dispatcher) in &self.dispatchers {
            let arms = dispatcher.arms.as_deref().unwrap_or_default();
            let is_hopeless = arms.iter().all(|arm| matches!(arm, Arm::Refused(..)));
            let refused: Vec<(Option<Ty>, Method)> = match selector {
                Selector::Virtual(method, _) => {
                    let class = |arm: &Arm| if let Arm::Refused(class, _) = arm { Some(*class) } else { None };
                    arms.iter()
                        .filter_map(class)
                        .map(|class| {
                            (Some(class), types.find_override(class, *method).ok().flatten().unwrap_or(*method))
                        })
                        .collect()
                }
                Selector::Delegate(shape) => self
                    .refused_methods
                    .keys()
                    .filter(|&&method| dispatch::fits_delegate(types, method, shape))
                    .map(|&method| (None, method))
                    .collect(),
                Selector::IsInstance(_) => Vec::new(),
            };
            for (class, method) in refused {
                let Some(Some((problem, locs))) = self.problems.get(&method).cloned() else { continue };
                let problem = match class.filter(|&class| !types.is_library(class)) {
                    _ if is_hopeless => problem,
                    Some(class) => problem!(
                        RefusedClass,
                        "a kernel will throw if it is passed a '{}': {}",
                        types.display(class),
                        problem.message
                    ),
                    None => continue,
                };
                diagnostics.push(module.locate(problem, &[locs, vec![dispatcher.loc]].concat()));
            }
        }
    }
}

fn describe(module: &Module, problem: Problem, locs: &[Loc]) -> String {
    let diagnostic = module.locate(problem, locs);
    let at = diagnostic.span.filter(|span| span.line > 0).map(|span| format!("{span}: ")).unwrap_or_default();
    format!("{at}{}: {}", diagnostic.problem.code, diagnostic.problem.message)
}

/// The types whose instances the host can pass where this one is declared.
fn classes_for(program: &Program, declared: Ty) -> Vec<Ty> {
    let types = program.module.types;
    if types.is_sealed(declared) {
        return vec![declared];
    }
    let is_object = |class: Ty| {
        types.class_of(types.repr(class)) == Some(class)
            || matches!(types.category(class), Some(Category::Struct | Category::Enum(_)))
            || class.primitive().is_some()
    };
    // Every class is an `object`; of the library's, only strings and numbers are likely to be meant.
    let is_likely = |class: Ty| {
        declared != types.object
            || !types.is_library(class) && !types.is_generated(class)
            || class == types.string
            || class.primitive().is_some()
    };
    let can_cross = |class: Ty| {
        types.layout(types.image(class)).is_ok() && crossing::check(types, class, "", &mut Vec::new()).is_ok()
    };
    let candidates = [declared, types.string].into_iter().chain(program.host().types.iter().copied());
    candidates
        .filter(|&class| {
            types.is_concrete(class)
                && is_object(class)
                && (class == declared || is_likely(class) && types.is_assignable(class, declared) == Ok(true))
                && can_cross(class)
        })
        .collect()
}

/// What a call can be made on. Every object has `Equals`, and a list of nodes must not depend on all the others'.
fn receiver(b: &Builder, method: Method, object: Value) -> Ty {
    let known = b.types().class_of(b.ty(b.func.uncast(object)));
    known.filter(|&class| b.types().is_assignable(class, method.owner) == Ok(true)).unwrap_or(method.owner)
}

/// An array gets a new box each time it becomes an interface, so references are compared by what is in such a box.
fn compare_through_boxes(module: &Module, id: FuncId, arrays: &[Ty]) {
    let types = module.types;
    let identity = |b: &mut Builder, object: Value| {
        let none = b.zero(Ty::U64);
        let of_object = |b: &mut Builder| {
            let (class, own) = (b.type_of(object), b.convert(object, Ty::U64));
            arrays.iter().try_fold(own, |otherwise, &array| {
                let wanted = b.type_id(array);
                let is_it = b.compare(Compare::Eq, class, wanted);
                let data = |b: &mut Builder| {
                    let address = b.unboxed(object, array);
                    let array = b.load(address);
                    let data = b.identity(array);
                    Ok(b.convert(data, Ty::U64))
                };
                b.conditional(is_it, data, |_| Ok(otherwise))
            })
        };
        let is_set = b.is_set(object);
        b.conditional(is_set, of_object, |_| Ok(none)).expect("no arm can fail")
    };
    module.edit(id, |func| {
        Builder::rewrite(module, func, |b, inst| {
            let (Op::Compare(op), &[left, right]) = (b.func[inst].op.clone(), &b.func[inst].args[..]) else {
                return None;
            };
            let objects = [left, right].map(|arg| b.func.uncast(arg));
            let may_be_box = |&object: &Value| {
                let class = types.class_of(b.ty(object));
                b.func.bits(object).is_none()
                    && class.is_some_and(|class| class == types.object || types.as_array(class).is_some())
            };
            (op.is_equality() && objects.iter().all(may_be_box)).then(|| {
                let [left, right] = objects.map(|object| identity(b, object));
                b.compare(op, left, right)
            })
        })
    });
}
