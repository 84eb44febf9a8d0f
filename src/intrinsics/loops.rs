//! Parallel loops: the plain `Parallel.For`, and what the C# for its other forms needs. That is in the runtime's
//! `Substitutes/Loops` folder.

use super::{Call, Expansion};
use crate::ir::{Binary, Block, Builder, Dim, Function, Level, Nest, Op, Question, Role, Target, Value};
use crate::refuse;
use crate::types::{Storage, Ty};
use std::rc::Rc;

/// `class` is a name below `System`, or starts with a dot and is in the runtime's namespace.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    if !["Threading.Tasks.Parallel", ".Substitutes.LoopIntrinsics"].contains(&class) {
        return Ok(None);
    }
    let (types, result, name) = (call.types(), call.result(), call.display());
    let takes_plain_body = || call.signature.parameters.last().is_some_and(|&body| types.is(body, "System.Action`1"));
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        ("Threading.Tasks.Parallel", "For", &[from, to, body]) if takes_plain_body() => {
            parallel_for(b, &[from, to], body);
            let fields = types.layout(result)?.fields.clone();
            let completed = fields.iter().map(|it| if it.ty == Ty::BOOL { b.bool(true) } else { b.zero(it.ty) });
            let completed: Vec<_> = completed.collect();
            b.ins(Op::Aggregate, &completed, result)
        }
        ("Threading.Tasks.Parallel", "For" | "ForEach" | "Invoke", _) => refuse!(
            ParallelLoop,
            "this form of '{name}' needs our runtime";
            "with Hybridizer's, only For(from, to, index => ...) runs on the device"
        ),
        ("Threading.Tasks.Parallel", ..) => {
            refuse!(ParallelLoop, "'{name}' cannot run on the device"; "kernels are synchronous; use For or ForEach")
        }
        (".Substitutes.LoopIntrinsics", name, args) => match (name, args) {
            ("For", &[from, to, body]) => parallel_for(b, &[from, to], body),
            ("ForOneTask", &[from, to, body]) => nest(b, &[from, to], body, Level::OneTask),
            ("get_IsUnderHandler", _) => b.bool(b.handlers.is_some()),
            ("ShowHost", &[thrown, inner]) => b.set_in_exception(thrown, "stands_for", inner),
            ("get_IsForGpu", _) => b.bool(b.module.options.target == Target::Gpu),
            ("get_StaysOnOneThread", _) => ask(b, Question::StaysOnOneThread, &[]),
            ("get_CanCountThreads", _) => ask(b, Question::CanCountThreads, &[]),
            ("get_SpreadsOneTask", _) => ask(b, Question::SpreadsOneTask, &[]),
            ("UsesLoopState", _) => ask(b, Question::UsesLoopState, args),
            ("HasEffects", _) => ask(b, Question::HasEffects, args),
            ("IsHeavy", _) => ask(b, Question::IsHeavy, args),
            ("BytesOfArrays", &[value]) => bytes_of_arrays(b, value),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

/// A question about a delegate takes only its method, so that its target does not escape.
fn ask(b: &mut Builder, question: Question, delegates: &[Value]) -> Value {
    let methods: Vec<_> = delegates.iter().map(|&delegate| b.identity(delegate)).collect();
    b.ins(question.op(), &methods, Ty::BOOL)
}

fn bytes_of_arrays(b: &mut Builder, value: Value) -> Value {
    let (types, ty, none) = (b.types(), b.ty(value), b.zero(Ty::I64));
    if let Some((element, _)) = types.as_array(ty) {
        let count = b.element_count(value);
        let count = b.convert(count, Ty::I64);
        return b.binary_with(Binary::Mul, count, types.size(element).into());
    }
    let has_fields = !types.is_scalar(ty) && types.layout_or_opaque(ty).storage == Storage::Fields;
    let fields = if has_fields { types.layout_or_opaque(ty).fields.len() as u32 } else { 0 };
    (0..fields).fold(none, |sum, field| {
        let part = b.extract(value, field);
        let bytes = bytes_of_arrays(b, part);
        b.binary(Binary::Add, sum, bytes)
    })
}

/// A nest over ranges, given as `from` and `to`, whose body calls a delegate with the innermost index first.
pub fn parallel_for(b: &mut Builder, bounds: &[Value], delegate: Value) -> Value {
    nest(b, bounds, delegate, Level::Free)
}

fn nest(b: &mut Builder, bounds: &[Value], delegate: Value, level: Level) -> Value {
    let mut function = Function::new(b.func.method, Role::Body, Ty::VOID);
    let mut args: Vec<_> =
        bounds.chunks(2).map(|range| function.add_param(Block::ENTRY, b.ty(range[0]), None)).collect();
    let dims = vec![Dim { loc: b.loc, level }; args.len()];
    args.push(function.add_param(Block::ENTRY, b.ty(delegate), None));
    args.reverse();
    let inner = &mut Builder::new(b.module, &mut function, Block::ENTRY, b.loc);
    let result = inner.ins(Op::CallDelegate, &args, Ty::VOID);
    inner.ret(result);
    let nest = Nest { body: b.module.add(function), dims, reductions: Vec::new(), is_fallback: false };
    b.ins(Op::Parallel(Rc::new(nest)), &[bounds, &[delegate]].concat(), Ty::VOID)
}
