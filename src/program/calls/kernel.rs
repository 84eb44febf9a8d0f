//! Builds the kernel of a typed call, around the method that the call is given.

use super::CallKind;
use super::captured::{self, Captured, Passing};
use crate::diag::Result;
use crate::ir::{Block, Builder, Dim, Function, Loc, Module, Nest, Op, Role, Value, has_cycle};
use crate::metadata::{Il, Instruction};
use crate::opt::{self, World};
use crate::program::entry::{Argument, Source, add_result, launch_settings};
use crate::program::{EntryPoint, Program};
use crate::types::{Field, Method, SourceName, Ty, TyKind, authors_name};
use indexmap::IndexMap;

/// `start` is the first index of a `For`, if that is always the same.
pub fn describe(program: &Program, kind: CallKind, method: Method, start: Option<i32>) -> Result<EntryPoint> {
    let (module, types) = (program.module, program.module.types);
    let mut code = match kind {
        CallKind::Run => program.code_at_top(method),
        _ => Function::clone(&program.body(module.declare(method)).expect("nothing else is being compiled")),
    };
    let forwarded = (kind != CallKind::For).then(|| inline_last_callee(program, &mut code)).flatten();
    let forwarded = forwarded.filter(|_| calls_one_method(program, method));
    let mut parameters = types.parameters(method)?;
    let index = if kind == CallKind::For { parameters.pop() } else { None };
    let captured = types.signature(method)?.has_this.then(|| captured::find(program, kind, &code)).flatten();

    let (mut kernel, mut arguments) = (Function::new(method, Role::Kernel, Ty::VOID), Vec::new());
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);
    let mut parameter = |b: &mut Builder, declared: Ty, name: &str, source| {
        arguments.push(Argument { declared, source });
        b.func.add_param(Block::ENTRY, types.repr(declared), Some(name.into()))
    };
    let range = index.map(|ty| {
        let [from, to] = [parameter(b, ty, "from", Source::From(start)), parameter(b, ty, "to", Source::To)];
        let start = start.map(|start| b.int(start));
        [start.map_or(from, |start| b.convert(start, ty)), to]
    });
    let mut references = References::default();
    let target = match &captured {
        Some(captured) => Some(make_closure(b, captured, &mut parameter, &mut references)),
        None => parameters.first().map(|&declared| parameter(b, declared, "this", Source::This)),
    };
    let shared = share(module, &mut code, &references.shared);
    let result = match range {
        Some(range) => for_each(b, &code, range, target, &shared),
        None => opt::inline(b, &code, &[target.as_slice(), &shared].concat()),
    };
    for (variable, home) in references.returned {
        let value = b.load(variable);
        b.store(home, value);
    }
    b.ret(result);
    arguments.extend(add_result(module, &mut kernel, types.signature(method)?.result));
    kernel.label = Some(name_of(program, forwarded.unwrap_or(method), kind));
    let label = kernel.label.as_deref().map(Into::into);
    let kernel = module.add(kernel);
    program.body(kernel).expect("nothing else is being compiled");
    let (float_mode, launch_bounds) = launch_settings(types, &[&[method], forwarded.as_slice()].concat())?;
    let (arguments, call) = (arguments.into(), Some(kind));
    Ok(EntryPoint { method, kernel, arguments, call, label, float_mode, launch_bounds, execution: None })
}

/// `() => Kernels.Tiled(a, b)` stands for that method, and several passes look only at a kernel's own code.
fn inline_last_callee(program: &Program, lambda: &mut Function) -> Option<Method> {
    let (module, types) = (program.module, program.module.types);
    let last = last_callee(program, lambda.method).filter(|_| !has_cycle(lambda))?;
    let (id, callee) = (module.declare(last), program.body(module.declare(last))?);
    if !types.is_never_inlined(last) {
        Builder::rewrite(module, lambda, |b, inst| {
            (b.func[inst].op == Op::Call(id)).then(|| opt::inline(b, &callee, &b.func[inst].args.clone()))
        });
        opt::optimize(module, program, lambda);
    }
    Some(last)
}

/// The author's method that a lambda ends by calling.
fn last_callee(program: &Program, lambda: Method) -> Option<Method> {
    let types = program.module.types;
    let code = crate::program::host::instructions(types, lambda.def);
    let last = code.iter().rev().find(|it| !matches!(it.il, Il::Nop | Il::Pop | Il::Return))?;
    let (Il::Call(token) | Il::CallVirtual(token)) = last.il else { return None };
    let callee = types.resolve_method(lambda.def.assembly, token, types.generics(lambda)).ok()?;
    let is_lambda = types.is_generated(lambda.owner) || types.method_name(lambda).starts_with(['<', '_']);
    let is_virtual = types.assembly(callee.def).method(callee.def.row()).is_virtual();
    (is_lambda && !is_virtual && !types.is_library(callee.owner)).then_some(callee)
}

/// Whether all else that a lambda calls only gives the arguments, so that one method's name and attributes can be its own.
fn calls_one_method(program: &Program, lambda: Method) -> bool {
    let types = program.module.types;
    let does_work = |instruction: &&Instruction| {
        let (Il::Call(token) | Il::CallVirtual(token)) = instruction.il else { return false };
        let callee = types.resolve_method(lambda.def.assembly, token, types.generics(lambda));
        !callee.is_ok_and(|callee| types.is_library(callee.owner) || types.method_name(callee).starts_with("get_"))
    };
    crate::program::host::instructions(types, lambda.def).iter().filter(does_work).count() <= 1
}

/// The kernel's parameters for the variables that it may assign.
#[derive(Default)]
struct References {
    /// Each with the address of the kernel's copy, which comes first.
    returned: Vec<(Value, Value)>,
    shared: Vec<(Field, Value)>,
}

/// Gives a lambda a last parameter for each shared variable, and gives the arguments for those.
fn share(module: &Module, lambda: &mut Function, shared: &[(Field, Value)]) -> Vec<Value> {
    for &(field, _) in shared {
        let place = lambda.add_param(Block::ENTRY, module.types.pointer(module.types.field(field).ty), None);
        Builder::rewrite(module, lambda, |b, inst| (b.func[inst].op == Op::FieldAddress(field)).then_some(place));
    }
    shared.iter().map(|&(_, reference)| reference).collect()
}

fn make_closure(
    b: &mut Builder,
    captured: &Captured,
    parameter: &mut impl FnMut(&mut Builder, Ty, &str, Source) -> Value,
    references: &mut References,
) -> Value {
    let types = b.types();
    let mut scopes = IndexMap::<Ty, (Value, Vec<Field>)>::new();
    for (&class, &link) in &captured.scopes {
        let (object, mut path) = (b.new_object(class), Vec::new());
        if let Some(link) = link {
            let (inner, inner_path) = &scopes[&link.owner];
            let address = b.field_address(*inner, link);
            b.store(address, object);
            path = [&inner_path[..], &[link]].concat();
        }
        scopes.insert(types.image(class), (object, path));
    }
    for (&field, &passing) in &captured.variables {
        let ((object, path), layout) = (&scopes[&field.owner], types.field(field));
        let is_assigned = passing != Passing::ByValue;
        let declared = if is_assigned { types.intern(TyKind::ByRef(layout.declared)) } else { layout.declared };
        let param =
            parameter(b, declared, authors_name(&layout.name), Source::Captured([&path[..], &[field]].concat()));
        if passing == Passing::Shared {
            references.shared.push((field, param));
            continue;
        }
        let (address, value) = (b.field_address(*object, field), if is_assigned { b.load(param) } else { param });
        b.store(address, value);
        references.returned.extend(is_assigned.then_some((address, param)));
    }
    scopes[0].0
}

fn for_each(b: &mut Builder, code: &Function, range: [Value; 2], target: Option<Value>, shared: &[Value]) -> Value {
    let mut body = Function::new(code.method, Role::Body, Ty::VOID);
    let name = code.params().iter().nth_back(shared.len()).and_then(|&index| code[index].name.clone());
    let index = body.add_param(Block::ENTRY, b.ty(range[0]), name);
    let mut args = Vec::from_iter(target.map(|target| body.add_param(Block::ENTRY, b.ty(target), None)));
    args.push(index);
    args.extend(shared.iter().map(|&reference| body.add_param(Block::ENTRY, b.ty(reference), None)));
    let inner = &mut Builder::new(b.module, &mut body, Block::ENTRY, Loc::NONE);
    let result = opt::inline(inner, code, &args);
    inner.ret(result);
    b.loc = b.module.start_of(code.method);
    let nest =
        Nest { body: b.module.add(body), dims: vec![Dim::free(b.loc)], reductions: Vec::new(), is_fallback: false };
    b.ins(Op::Parallel(nest.into()), &[&range, target.as_slice(), shared].concat(), Ty::VOID);
    b.nothing()
}

fn name_of(program: &Program, method: Method, kind: CallKind) -> String {
    match program.module.types.source_name(method) {
        SourceName::Member(name) => name,
        SourceName::Lambda { within }
        | SourceName::Iterator { within, .. }
        | SourceName::Constructor { class: within } => {
            format!("{within}_{}", kind.name())
        }
    }
}
