//! Grows the program from its kernels until every dispatch knows all its targets.
//!
//! First comes the code that runs whatever the host passes, whose problems are errors. Then come the *candidates*: the
//! classes and the delegates that the host merely might pass. Their code joins only if all of it compiles, and is
//! otherwise refused when it is passed.

use super::budget::Allowance;
use super::candidates::HostType;
use super::dispatch::{self, Arm, DispatchSite, Selector};
use super::problems::{Found, in_one_line, own_problems};
use super::reach::{CallGraph, GuardedCall};
use super::subtypes::Subtypes;
use super::traffic::Traffic;
use super::vetting::Vetting;
use super::{EntryPoint, Program, Source, crossing};
use crate::diag::{Diagnostics, Problem, Result};
use crate::ir::{Builder, Effects, FuncId, GlobalId, Handlers, Loc, NamedFields, Op, Value};
use crate::problem;
use crate::types::{Def, Field, FieldRef, Method, Ty};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

struct Dispatcher {
    selector: Selector,
    site: DispatchSite,
    loc: Loc,
}

/// What is known of a dispatcher that the program reaches.
#[derive(Clone, Default)]
struct Targets {
    arms: Vec<Arm>,
    /// How many of the classes or methods have been looked at.
    cursor: usize,
    is_built: bool,
}

/// All that has been found so far. A copy of it lets us take candidates back.
#[derive(Clone, Default)]
struct State {
    visited: FxHashSet<FuncId>,
    targets: IndexMap<FuncId, Targets>,
    /// The classes and the methods that objects and delegates can have on the device; true if called virtually.
    classes: Subtypes,
    methods: IndexSet<(Method, bool)>,
    globals: FxHashSet<GlobalId>,
    /// The fields of classes that are used, each with its first use.
    fields: IndexMap<Field, Loc>,
    /// Likewise the static fields.
    statics: IndexMap<FieldRef, Loc>,
    named_fields: NamedFields,
    host_types: IndexSet<HostType>,
    /// How many of `host_types` have been given their classes, and their delegates.
    class_cursor: usize,
    delegate_cursor: usize,
    host_classes: IndexSet<Ty>,
    host_methods: IndexSet<Method>,
    refused_methods: IndexMap<Method, Found>,
    /// The images of the host's classes and of their bases.
    host_images: FxHashSet<Ty>,
    /// The used fields of those images.
    sent_fields: FxHashSet<Field>,
    /// Whether some function has a problem, which fails the build.
    has_problem: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Certain,
    HostClasses,
    HostDelegates,
}

pub struct Growth<'a> {
    program: &'a Program<'a>,
    dispatchers: FxHashMap<FuncId, Dispatcher>,
    by_selector: FxHashMap<(Selector, Rc<Handlers>), FuncId>,
    state: State,
    vetting: Vetting<'a>,
    /// Classes that only candidates lead to, and of which the kernels use a field that cannot cross.
    unsendable_classes: FxHashSet<Ty>,
}

impl<'a> Growth<'a> {
    pub fn run(program: &'a Program<'a>, entries: &[EntryPoint], diagnostics: &mut Diagnostics) -> Growth<'a> {
        let (dispatchers, by_selector, state, unsendable_classes) = Default::default();
        let vetting = Vetting::new(program);
        let mut growth = Growth { program, dispatchers, by_selector, state, vetting, unsendable_classes };
        if !program.module.options.host.inspects_arguments {
            growth.state.named_fields = NamedFields::all();
        }
        for argument in entries.iter().flat_map(|entry| &*entry.arguments).filter(|it| it.source != Source::Result) {
            _ = growth.add_host_type(argument.value_type(program.module.types), None, "");
        }
        growth.grow(entries.iter().rev().map(|entry| entry.kernel).collect(), Stage::Certain);
        let made = growth.state.classes.clone();
        growth.vetting.trust(&growth.state.visited);
        program.budget.tighten();
        growth.add_candidates(Stage::HostClasses);
        growth.report_refused_classes(diagnostics);
        let reached = growth.state.targets.len();
        growth.add_candidates(Stage::HostDelegates);
        growth.report_refused_delegates(reached, diagnostics);
        let State { named_fields: named, fields, sent_fields, statics, .. } = &growth.state;
        Traffic { module: program.module, named, made: &made, fields, sent_fields, statics }
            .report(entries, diagnostics);
        growth
    }

    pub fn call_graph(&self) -> CallGraph<'a> {
        let module = self.program.module;
        let calls = |id, targets: &Targets| {
            let call = |(tag, method)| GuardedCall { tag, callee: self.callee(id, method) };
            targets.arms.iter().filter_map(Arm::target).map(call).collect()
        };
        CallGraph::new(module, self.state.targets.iter().map(|(&id, targets)| (id, calls(id, targets))).collect())
    }

    fn callee(&self, dispatcher: FuncId, method: Method) -> FuncId {
        self.program.module.declare_under(method, &self.dispatchers[&dispatcher].site.handlers)
    }

    pub fn named_fields(&self) -> NamedFields {
        self.state.named_fields.clone()
    }

    /// Those that objects on the device can have.
    pub fn classes(&self) -> impl Iterator<Item = Ty> {
        self.state.classes.all()
    }

    pub fn boxed_arrays(&self) -> Vec<Ty> {
        self.state.classes.all().filter(|&class| self.program.module.types.as_array(class).is_some()).collect()
    }

    /// The classes and the methods that the host can pass, and the methods that are refused.
    pub fn into_host_sets(self) -> (IndexSet<Ty>, IndexSet<Method>, IndexMap<Method, String>) {
        let refused =
            self.state.refused_methods.iter().map(|(&method, found)| (method, self.describe(found))).collect();
        (self.state.host_classes, self.state.host_methods, refused)
    }

    /// That a field cannot cross shows only once its class is found to come from the host. The candidates that are to
    /// blame may be in by then, so we start again without them.
    fn add_candidates(&mut self, stage: Stage) {
        let before = self.state.clone();
        loop {
            let unsendable = self.grow(Vec::new(), stage);
            if unsendable.is_empty() {
                return;
            }
            let mut changed = false;
            for (field, problem) in unsendable {
                changed |= match before.fields.contains_key(&field) {
                    true => self.unsendable_classes.insert(field.owner),
                    false => self.vetting.forbid(field, problem),
                };
            }
            assert!(changed, "each new start leaves out more");
            self.state = before.clone();
            self.state.targets.values_mut().for_each(|targets| targets.is_built = false);
        }
    }

    /// Gives the fields of the host's classes that are used but cannot cross.
    fn grow(&mut self, mut work: Vec<FuncId>, stage: Stage) -> Vec<(Field, Problem)> {
        let mut unsendable = Vec::new();
        loop {
            while let Some(id) = work.pop() {
                if !self.state.visited.insert(id) {
                    continue;
                }
                match self.dispatchers.contains_key(&id) {
                    true => _ = self.state.targets.insert(id, Targets::default()),
                    false => work.extend(self.visit(id)),
                }
            }
            self.add_host_types(stage, &mut unsendable);
            work = self.add_arms(stage);
            if !work.is_empty() {
                continue;
            }
            // Building comes last, since a dispatcher can gain an arm in each of many rounds.
            let stale: Vec<_> =
                self.state.targets.iter().filter(|(_, found)| !found.is_built).map(|(&id, _)| id).collect();
            if stale.is_empty() {
                return unsendable;
            }
            for id in stale {
                let (Dispatcher { selector, site, .. }, targets) =
                    (&self.dispatchers[&id], &mut self.state.targets[&id]);
                self.program.module.define(id, dispatch::build(self.program.module, selector, site, &targets.arms));
                targets.is_built = true;
                work.extend(self.visit(id));
            }
        }
    }

    /// Takes note of what a function uses, sends its dynamic calls to dispatchers, and gives its callees.
    fn visit(&mut self, id: FuncId) -> Vec<FuncId> {
        let module = self.program.module;
        if self.program.finished(id).has(|op| matches!(op, Op::CallVirtual(_) | Op::CallDelegate | Op::IsInstance(_))) {
            module.edit(id, |func| {
                Builder::rewrite(module, func, |b, inst| self.call_dispatcher(b, inst));
                if func.has(|op| matches!(op, Op::Under(_))) {
                    crate::opt::simplify(module, func);
                }
            });
        }
        let func = module.function(id);
        self.state.named_fields.extend(&func.named_fields);
        // The ids in a dispatcher are only compared with, but for that of an array which it boxes.
        if self.dispatchers.contains_key(&id) {
            let stores = func.insts().filter(|&inst| matches!(func[inst].op, Op::Store(_)));
            stores.for_each(|store| self.add_constant(&func[func[store].args[1]].op));
        } else {
            func.operands().for_each(|value| self.add_constant(&func[value].op));
        }
        for inst in func.insts() {
            for &arg in &func[inst].args {
                if let Op::Static(field) = func[arg].op {
                    self.state.statics.entry(field).or_insert(func[inst].loc);
                }
            }
            match func[inst].op {
                Op::FieldAddress(field) if module.types.class_of_image(field.owner).is_some() => {
                    _ = self.state.fields.entry(field).or_insert(func[inst].loc)
                }
                Op::Unsupported(_) => self.state.has_problem = true,
                Op::Native(ref native)
                    if native.effects.any(Effects::FOREIGN)
                        && func[inst].args.iter().any(|&arg| module.types.holds_pointers(func[arg].ty)) =>
                {
                    self.state.named_fields = NamedFields::all()
                }
                _ => {}
            }
        }
        func.insts().flat_map(|inst| func[inst].op.callees().to_vec()).collect()
    }

    fn add_constant(&mut self, op: &Op) {
        let (module, types) = (self.program.module, self.program.module.types);
        match *op {
            Op::TypeId(class) => self.state.classes.insert(types, class),
            Op::MethodId(method, is_virtual) => _ = self.state.methods.insert((method, is_virtual)),
            Op::Global(id) if self.state.globals.insert(id) => {
                module.global(id).links.values().for_each(|link| self.add_constant(link))
            }
            // A type that cannot cross is reported with the function's other problems.
            Op::Static(field) => _ = types.field_type(field).and_then(|ty| self.add_host_type(ty, Some(field.def), "")),
            _ => {}
        }
    }

    fn call_dispatcher(&mut self, b: &mut Builder, inst: Value) -> Option<Value> {
        let (selector, site) = dispatch::describe_call(b, inst)?;
        let id = *self.by_selector.entry((selector, site.handlers.clone())).or_insert_with_key(|(selector, _)| {
            let id = b.module.add(dispatch::build(b.module, selector, &site, &[]));
            self.dispatchers.insert(id, Dispatcher { selector: selector.clone(), site, loc: b.loc });
            id
        });
        let (args, operands) = (b.func[inst].args.clone(), &self.dispatchers[&id].site.operands);
        let extra = b.call_operands(&args).extra;
        let args: Vec<_> = args.iter().zip(operands).map(|(&arg, &ty)| b.convert(arg, ty)).chain(extra).collect();
        Some(b.ins(Op::Call(id), &args, b.ty(inst)))
    }

    /// `field` is where the host keeps the value, unless it is an argument.
    fn add_host_type(&mut self, declared: Ty, field: Option<Def>, path: &str) -> Result<()> {
        let mut references = Vec::new();
        let result =
            crossing::check(self.program.module.types, &self.state.named_fields, declared, path, &mut references);
        for (declared, inner_field) in references {
            let holder = inner_field.or(field).map(|field| field.assembly);
            let held_by = holder.filter(|&holder| self.program.application().is_package(holder));
            self.state.host_types.insert(HostType { declared, held_by });
        }
        result
    }

    /// Finds what can stand for the types that the host supplies, and then the types of its fields that are used.
    fn add_host_types(&mut self, stage: Stage, unsendable: &mut Vec<(Field, Problem)>) {
        let types = self.program.module.types;
        let mut known = usize::MAX;
        while std::mem::replace(&mut known, self.state.host_types.len()) != self.state.host_types.len() {
            while let Some(&wanted) = self.state.host_types.get_index(self.state.class_cursor) {
                self.state.class_cursor += 1;
                if types.repr(wanted.declared) != Ty::DELEGATE {
                    self.program.classes_for(wanted).into_iter().for_each(|class| self.add_host_class(class));
                }
            }
            while let Some(&wanted) = self.state.host_types.get_index(self.state.delegate_cursor)
                && stage == Stage::HostDelegates
            {
                self.state.delegate_cursor += 1;
                if types.repr(wanted.declared) == Ty::DELEGATE {
                    self.add_host_delegates(wanted);
                }
            }
            let State { fields, host_images, sent_fields, .. } = &mut self.state;
            let is_new = |field: &Field| host_images.contains(&field.owner) && sent_fields.insert(*field);
            for field in fields.keys().copied().filter(is_new).collect::<Vec<_>>() {
                let layout = types.field(field);
                if let Err(problem) = self.add_host_type(layout.declared, layout.def, &crossing::path_of(types, field))
                {
                    unsendable.push((field, problem));
                }
            }
        }
        if stage > Stage::Certain {
            self.state.host_classes.iter().for_each(|&class| self.state.classes.insert(types, class));
        }
    }

    fn add_host_class(&mut self, class: Ty) {
        let types = self.program.module.types;
        let images = || std::iter::successors(Some(types.image(class)), |&image| types.layout(image).ok()?.base);
        let is_unsendable = || images().any(|image| self.unsendable_classes.contains(&image));
        if (self.unsendable_classes.is_empty() || !is_unsendable()) && self.state.host_classes.insert(class) {
            // Once a base is known, so are its own bases.
            images().take_while(|&image| self.state.host_images.insert(image)).for_each(drop);
            if types.as_array(class).is_some() {
                _ = self.add_host_type(class, None, "");
            }
        }
    }

    fn add_host_delegates(&mut self, wanted: HostType) {
        let types = self.program.module.types;
        let Some(signature) = dispatch::delegate_signature(types, wanted.declared) else { return };
        for method in self.program.methods_for(wanted) {
            if !dispatch::fits_delegate(types, method, &signature) {
                continue;
            }
            if let Some(found) = self.vetting.problem_in(method, &Rc::default()) {
                self.state.refused_methods.insert(method, found);
            } else if self.state.host_methods.insert(method) {
                self.state.methods.insert((method, false));
                let parameters = types.parameters(method).expect("it fits the delegate");
                // The signature counts the result, so here the first parameter is the delegate's target.
                if parameters.len() == signature.len() {
                    let declared = if types.is_reference(parameters[0]) { parameters[0] } else { method.owner };
                    self.state.host_types.insert(HostType { declared, held_by: None });
                }
            }
        }
    }

    /// Gives each dispatcher the classes or methods that are new to it, and gives the functions that they call.
    fn add_arms(&mut self, stage: Stage) -> Vec<FuncId> {
        let (module, mut callees) = (self.program.module, Vec::new());
        for index in 0..self.state.targets.len() {
            for arm in self.new_arms(index) {
                let is_in_library = arm.target().is_some_and(|(_, method)| module.types.is_library(method.owner));
                // The build fails anyway, and .NET's own virtual calls can lead to all of it.
                if self.state.has_problem
                    && is_in_library
                    && self.program.budget.spent() > Allowance::LibraryCall.instructions()
                {
                    continue;
                }
                // .NET builds some messages with far more than a kernel has, and none of them must block the build.
                let is_text = matches!(arm, Arm::Class(_, method) if is_in_library && module.types.derives_from(method.owner, "System.Exception"));
                let id = self.state.targets.keys()[index];
                let arm = if stage == Stage::Certain && !is_text { arm } else { self.vetted(id, arm) };
                callees.extend(arm.callee(module.types).map(|method| self.callee(id, method)));
                self.state.targets[index].arms.push(arm);
                self.state.targets[index].is_built = false;
            }
        }
        callees
    }

    fn new_arms(&mut self, index: usize) -> Vec<Arm> {
        let (types, State { targets, classes, methods, .. }) = (self.program.module.types, &mut self.state);
        let (id, targets) = targets.get_index_mut(index).expect("it is in range");
        match &self.dispatchers[id].selector {
            Selector::IsInstance(declared) => {
                classes.added_since(types, *declared, &mut targets.cursor).into_iter().map(Arm::Instance).collect()
            }
            Selector::Virtual(method, receiver) => {
                // With no override, the abstract method stands in, and its lack of a body is reported.
                let arm =
                    |class| Arm::Class(class, types.find_override(class, *method).ok().flatten().unwrap_or(*method));
                classes.added_since(types, *receiver, &mut targets.cursor).into_iter().map(arm).collect()
            }
            Selector::Delegate(signature) => {
                let new = methods[std::mem::replace(&mut targets.cursor, methods.len())..].iter();
                let fitting = new.filter(|&&(method, _)| dispatch::fits_delegate(types, method, signature));
                fitting.map(|&(method, is_virtual)| Arm::Delegate(method, is_virtual)).collect()
            }
        }
    }

    /// The arm, or one that throws if the arm's code does not compile.
    fn vetted(&mut self, dispatcher: FuncId, arm: Arm) -> Arm {
        let (module, types) = (self.program.module, self.program.module.types);
        let (Arm::Class(_, method) | Arm::Delegate(method, _)) = arm else { return arm };
        // The call itself can fail too, if it has to convert an array to an `object`.
        let problem_in_call = || {
            let Dispatcher { selector, site, .. } = &self.dispatchers[&dispatcher];
            let call = dispatch::build(module, selector, site, std::slice::from_ref(&arm));
            own_problems(module, &call).next().map(|(problem, _)| (problem, vec![module.start_of(method)]))
        };
        let handlers = &self.dispatchers[&dispatcher].site.handlers;
        let Some(found) = self.vetting.problem_behind(&arm, handlers).or_else(problem_in_call) else { return arm };
        let subject = match arm {
            Arm::Class(class, _) => format!("A {}", types.display(class)),
            _ => types.display_method(method),
        };
        let message = format!("{subject} cannot be used on the device. {}", self.describe(&found));
        Arm::Refused { arm: Box::new(arm), message, found }
    }

    /// A class that the host might never pass is worth a warning. It is an error if the kernel names that very class,
    /// and the call has no other target.
    fn report_refused_classes(&self, diagnostics: &mut Diagnostics) {
        let (module, types) = (self.program.module, self.program.module.types);
        for (id, targets) in &self.state.targets {
            let is_hopeless = targets.arms.iter().all(|arm| matches!(arm, Arm::Refused { .. }));
            for arm in &targets.arms {
                let Arm::Refused { arm, found: (problem, locs), .. } = arm else { continue };
                let Arm::Class(class, _) = &**arm else { continue };
                let is_own =
                    types.def(*class).is_some_and(|def| self.program.application().own.contains(&def.assembly));
                let problem = if is_hopeless && self.state.host_types.iter().any(|wanted| wanted.declared == *class) {
                    problem.clone()
                } else if is_hopeless || is_own && !types.is_generated(*class) {
                    let class = types.display(*class);
                    problem!(RefusedClass, "a kernel will throw if it is passed a '{class}': {}", problem.message)
                } else {
                    continue;
                };
                diagnostics.push(module.locate(problem, &[&locs[..], &[self.dispatchers[id].loc]].concat()));
            }
        }
    }

    /// Warns of a delegate call, among the first dispatchers, that has candidates but none that compiles.
    fn report_refused_delegates(&self, count: usize, diagnostics: &mut Diagnostics) {
        let (module, types) = (self.program.module, self.program.module.types);
        for (id, _) in self.state.targets.iter().take(count).filter(|(_, targets)| targets.arms.is_empty()) {
            let Dispatcher { selector: Selector::Delegate(signature), loc, .. } = &self.dispatchers[id] else {
                continue;
            };
            for (&method, (problem, locs)) in &self.state.refused_methods {
                if dispatch::fits_delegate(types, method, signature)
                    && !self.program.application().is_package(method.def.assembly)
                {
                    let method = types.display_method(method);
                    let problem =
                        problem!(RefusedClass, "a launch will throw if it is passed '{method}': {}", problem.message);
                    diagnostics.push(module.locate(problem, &[&locs[..], &[*loc]].concat()));
                }
            }
        }
    }

    /// A problem as the text of an exception.
    fn describe(&self, (problem, locs): &Found) -> String {
        in_one_line(&self.program.module.locate_within(problem.clone(), locs))
    }
}
