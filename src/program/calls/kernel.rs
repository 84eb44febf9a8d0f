//! Builds the kernel of a typed call, around the method that the call is given.

use super::CallKind;
use super::captured::{self, Captured};
use crate::diag::Result;
use crate::ir::{Block, Builder, Dim, Function, Loc, Nest, Op, Role, Value, has_cycle};
use crate::metadata::Il;
use crate::opt::{self, World};
use crate::program::entry::{Argument, Source, add_result, launch_settings};
use crate::program::{EntryPoint, Program};
use crate::types::{Field, Method, SourceName, Ty, TyKind, authors_name};
use indexmap::IndexMap;

pub fn describe(program: &Program, kind: CallKind, method: Method) -> Result<EntryPoint> {
    let (module, types) = (program.module, program.module.types);
    let mut code = Function::clone(&program.body(module.declare(method)).expect("nothing else is being compiled"));
    let forwarded = (kind != CallKind::For).then(|| inline_only_callee(program, &mut code)).flatten();
    let mut parameters = types.parameters(method)?;
    let index = if kind == CallKind::For { parameters.pop() } else { None };
    let captured = types.signature(method)?.has_this.then(|| captured::find(program, kind, &code)).flatten();

    let (mut kernel, mut arguments) = (Function::new(method, Role::Kernel, Ty::VOID), Vec::new());
    let b = &mut Builder::new(module, &mut kernel, Block::ENTRY, Loc::NONE);
    let mut parameter = |b: &mut Builder, declared: Ty, name: &str, source| {
        arguments.push(Argument { declared, source });
        b.func.add_param(Block::ENTRY, types.repr(declared), Some(name.into()))
    };
    let range = index.map(|ty| [parameter(b, ty, "from", Source::From), parameter(b, ty, "to", Source::To)]);
    let mut assigned = Vec::new();
    let target = match &captured {
        Some(captured) => Some(make_closure(b, captured, &mut parameter, &mut assigned)),
        None => parameters.first().map(|&declared| parameter(b, declared, "this", Source::This)),
    };
    let result = match range {
        Some(range) => for_each(b, &code, range, target),
        None => opt::inline(b, &code, target.as_slice()),
    };
    for (variable, home) in assigned {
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
fn inline_only_callee(program: &Program, lambda: &mut Function) -> Option<Method> {
    let (module, types) = (program.module, program.module.types);
    let only = only_callee(program, lambda.method).filter(|_| !has_cycle(lambda))?;
    let (id, callee) = (module.declare(only), program.body(module.declare(only))?);
    if !types.is_never_inlined(only) {
        Builder::rewrite(module, lambda, |b, inst| {
            (b.func[inst].op == Op::Call(id)).then(|| opt::inline(b, &callee, &b.func[inst].args.clone()))
        });
        opt::optimize(module, program, lambda);
    }
    Some(only)
}

/// The author's method that a lambda ends by calling. What it calls before that only gives the arguments.
fn only_callee(program: &Program, lambda: Method) -> Option<Method> {
    let types = program.module.types;
    let code = crate::program::host::instructions(types, lambda.def);
    let last = code.iter().rev().find(|it| !matches!(it.il, Il::Nop | Il::Pop | Il::Return))?;
    let (Il::Call(token) | Il::CallVirtual(token)) = last.il else { return None };
    let callee = types.resolve_method(lambda.def.assembly, token, types.generics(lambda)).ok()?;
    let is_lambda = types.is_generated(lambda.owner) || types.method_name(lambda).starts_with(['<', '_']);
    let is_virtual = types.assembly(callee.def).method(callee.def.row()).is_virtual();
    (is_lambda && !is_virtual && !types.is_library(callee.owner)).then_some(callee)
}

/// Adds to `assigned` the address of each variable that may change, with that of the host's.
fn make_closure(
    b: &mut Builder,
    captured: &Captured,
    parameter: &mut impl FnMut(&mut Builder, Ty, &str, Source) -> Value,
    assigned: &mut Vec<(Value, Value)>,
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
    for (&field, &is_assigned) in &captured.variables {
        let ((object, path), layout) = (&scopes[&field.owner], types.field(field));
        let declared = if is_assigned { types.intern(TyKind::ByRef(layout.declared)) } else { layout.declared };
        let param =
            parameter(b, declared, authors_name(&layout.name), Source::Captured([&path[..], &[field]].concat()));
        let (address, value) = (b.field_address(*object, field), if is_assigned { b.load(param) } else { param });
        b.store(address, value);
        assigned.extend(is_assigned.then_some((address, param)));
    }
    scopes[0].0
}

fn for_each(b: &mut Builder, code: &Function, range: [Value; 2], target: Option<Value>) -> Value {
    let mut body = Function::new(code.method, Role::Body, Ty::VOID);
    let name = code.params().last().and_then(|&index| code[index].name.clone());
    let index = body.add_param(Block::ENTRY, b.ty(range[0]), name);
    let mut args = Vec::from_iter(target.map(|target| body.add_param(Block::ENTRY, b.ty(target), None)));
    args.push(index);
    let inner = &mut Builder::new(b.module, &mut body, Block::ENTRY, Loc::NONE);
    let result = opt::inline(inner, code, &args);
    inner.ret(result);
    b.loc = b.module.start_of(code.method);
    let nest =
        Nest { body: b.module.add(body), dims: vec![Dim::free(b.loc)], reductions: Vec::new(), is_fallback: false };
    b.ins(Op::Parallel(nest.into()), &[&range, target.as_slice()].concat(), Ty::VOID);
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
