//! Looks beyond the function: binds constant statics and known receivers, and decides which calls to inline.
//!
//! The author's methods stay functions, for the reader's sake, unless inlining is what makes them legal or cheap.

use super::{World, captures, inline, optimize, purity};
use crate::intrinsics::IfUnknown;
use crate::ir::{Builder, Effects, ExitKind, FuncId, Function, Module, Op, Role, Value};
use crate::types::{Method, Ty, Types};

const MAX_DEPTH: usize = 96;
/// Past this size, a function takes in only what it must.
const MAX_CALLER_SIZE: usize = 50_000;
const SMALL: usize = 12;
const MODEST: usize = 60;
const LARGE: usize = 1500;
/// For a whole LINQ query, whose lambdas are known only where it is inlined.
const HUGE: usize = 8000;
/// How often a method may be inlined into itself for an iterator that another of its kind has made, as in `Map(Map(a))`.
const MAX_NESTED_ITERATORS: usize = 4;

pub fn resolve_calls(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    let mut changed = bind_statics(module, world, func) || fold_traits(module, world, func);
    // Loads of the new constants fold first, since they may decide what is called.
    changed = changed
        || Builder::rewrite(module, func, |b, inst| {
            let (op, args, ty) = (b.func[inst].op.clone(), b.func[inst].args.clone(), b.ty(inst));
            let result = match op {
                Op::Call(callee) => return try_inlining(b, world, callee, &args),
                Op::CallVirtual(method) if is_unbound(module.types, &op) => {
                    return bind(b, world, inst, method, IfUnknown::Wait);
                }
                Op::CallVirtual(method) => match world.intrinsics().bind_enumerator(b, method, &args) {
                    Some(enumerator) => enumerator,
                    None => {
                        let class = b.exact_type(args[0])?;
                        let target = module.types.find_override(class, method).ok()??;
                        crate::intrinsics::call_override(b, class, target, &args)
                    }
                },
                Op::CallDelegate => {
                    let &[target, method] = &b.func[args[0]].args[..] else { return None };
                    let (Op::Aggregate, &Op::MethodId(method, is_virtual)) = (&b.func[args[0]].op, &b.func[method].op)
                    else {
                        return None;
                    };
                    b.invoke(method, is_virtual, target, &args[1..])
                }
                // The closure of an inner loop can be taken apart only once its body is part of the outer one.
                Op::Parallel(nest) if b.func.role == Role::Body => return Some(super::run_in_order(b, &nest, &args)),
                Op::Parallel(_) | Op::Lambda(_) => return captures::specialize(b, world, inst),
                _ => return super::questions::answer_early(b, world, inst),
            };
            Some(b.fit_result(result, ty))
        });
    changed
}

fn try_inlining(b: &mut Builder, world: &dyn World, callee: FuncId, args: &[Value]) -> Option<Value> {
    let body = world.body_to_inline(callee)?;
    let own = &args[..args.len() - b.module.handlers(callee).parameter_count()];
    let atomic = super::atomics::as_native(b, world, &body, own);
    atomic.or_else(|| should_inline(b, callee, &body, own).then(|| inline(b, &body, args)))
}

/// Whether it is a call of a static method that waits to learn more of its arguments: see `intrinsics::sequences`.
pub fn is_unbound(types: &Types, op: &Op) -> bool {
    matches!(*op, Op::CallVirtual(method) if types.signature(method).is_ok_and(|signature| !signature.has_this))
}

fn bind(b: &mut Builder, world: &dyn World, inst: Value, method: Method, if_unknown: IfUnknown) -> Option<Value> {
    let (types, args) = (b.types(), b.func[inst].args.clone());
    let result = match purity::is_question(types, method) {
        true => (if_unknown != IfUnknown::Wait).then(|| b.call(method, &args))?,
        false => world.intrinsics().bind_operator(b, method, &args, if_unknown)?,
    };
    let call = b.fit_result(result, b.ty(inst));
    // Inlining it at once shows the next operator its source, so a whole chain takes one round.
    let (Op::Call(callee), args) = (b.func[call].op.clone(), b.func[call].args.clone()) else { return Some(call) };
    b.func[b.block].insts.pop();
    Some(try_inlining(b, world, callee, &args).unwrap_or_else(|| {
        b.func[b.block].insts.push(call);
        call
    }))
}

/// For a function that will run as it is: leaves no call unbound. Binding the operators may yet answer the questions.
pub fn bind_the_rest(module: &Module, world: &dyn World, func: &mut Function) {
    let types = module.types;
    let is_question = |op: &Op| matches!(*op, Op::CallVirtual(method) if purity::is_question(types, method));
    while func.has(|op| is_unbound(types, op)) {
        let has_operator = func.has(|op| is_unbound(types, op) && !is_question(op));
        Builder::rewrite(module, func, |b, inst| match b.func[inst].op {
            ref op @ Op::CallVirtual(method) if is_unbound(types, op) && is_question(op) != has_operator => {
                Some(bind(b, world, inst, method, IfUnknown::AskAtRunTime).expect("an operator takes any source"))
            }
            _ => None,
        });
        optimize(module, world, func);
    }
}

/// The substitutes choose their way by properties that are constants. These go first, so that only that way is compiled.
fn fold_traits(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    let types = module.types;
    types.is_substitute(func.method.owner)
        && Builder::rewrite(module, func, |b, inst| {
            let Op::Call(callee) = b.func[inst].op else { return None };
            let is_getter =
                |method: &Method| types.assembly(method.def).method(method.def.row()).name.starts_with("get_");
            module.method(callee).filter(|method| types.is_substitute(method.owner)).filter(is_getter)?;
            let body = world.body_to_inline(callee).filter(|body| body.size() == 1)?;
            Some(b.constant(b.ty(inst), body.bits(body.blocks[0].exit.value?)?))
        })
}

fn bind_statics(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    let mut statics: Vec<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Static(_))).collect();
    statics.dedup();
    let mut changed = false;
    for address in statics {
        if let Op::Static(field) = func[address].op
            && let Some(id) = world.constant(field)
        {
            let global = func.constant(Op::Global(id), module.types.pointer(module.global(id).ty));
            func.replace(address, global);
            changed = true;
        }
    }
    func.apply_replacements();
    changed
}

fn should_inline(b: &Builder, id: FuncId, callee: &Function, args: &[Value]) -> bool {
    let (module, types, method) = (b.module, b.types(), callee.method);
    let Some(summary) = module.summary(id) else { return false };
    let mut places = module.places(b.loc);
    let is_on_new_object =
        args.first().is_some_and(|&this| matches!(b.func[b.func.base(this)].op, Op::Allocate | Op::Slot(_)));
    let is_iterator = is_on_new_object && (types.is_iterator(method.owner) || types.is_substitute(method.owner));
    let depth = places.by_ref().take(MAX_DEPTH).filter(|place| place.method == method).count();
    let is_recursive = callee.role == Role::Method && depth > if is_iterator { MAX_NESTED_ITERATORS } else { 0 };
    if is_recursive || places.next().is_some() || callee.has(|op| *op == Op::Call(id)) {
        return false;
    }
    // These have a meaning only in a kernel's own body, or beside the code that made their operands.
    if callee.has(|op| matches!(op, Op::AllocateShared(_) | Op::Parallel(_) | Op::Exception { .. } | Op::Throw(_)))
        || callee.has(|op| op.question().is_some())
        || hands_out_text(module, callee)
        || super::exceptions::gains_text(b, callee, args)
    {
        return true;
    }
    if crate::ir::is_query_code(types, method) {
        return true;
    }
    if super::atomics::awaits_operator(b, callee, args) {
        return false;
    }
    let (assembly, size) = (types.assembly(method.def), callee.unchecked_size());
    let row = assembly.method(method.def.row());
    let is_library = types.is_library(method.owner) || module.is_compiler_helper(method);
    let is_generated = types.is_generated(method.owner) || row.name.starts_with('<');
    if !matches!(b.func.role, Role::Method | Role::Kernel) && is_generated {
        return true;
    }
    let is_open = summary.effects.any(Effects::DISPATCHES);
    let is_query = is_open && types.is_substitute(method.owner);
    if size > if is_query { HUGE } else { LARGE }
        || b.func.values.len() > MAX_CALLER_SIZE && (size > SMALL || callee.has(|op| matches!(op, Op::Call(_))))
        || types.is_never_inlined(method)
    {
        return false;
    }
    let gains_from = |(&arg, usage): (&Value, &crate::ir::Usage)| {
        let source = &b.func[b.func.base(b.func.unless_null(arg))];
        let pointee = types.pointee(source.ty).unwrap_or(Ty::VOID);
        match &source.op {
            Op::Text(_) | Op::Exception { .. } => true,
            Op::Global(_) => {
                is_open
                    || types.class_of_image(pointee) == Some(types.string)
                        && summary.effects.any(Effects::FAULTS | Effects::PRINTS)
                        && size <= MODEST
            }
            // An object made here can be taken apart, and its type tells where calls on it go.
            Op::Allocate | Op::Slot(_) if types.holds_pointers(pointee) || types.class_of_image(pointee).is_some() => {
                is_open
                    || is_generated
                    || usage.links
                    || usage.captures
                    || size <= MODEST && types.class_of_image(pointee).is_some()
            }
            Op::Aggregate => is_open && types.holds_pointers(source.ty) || usage.captures && size <= MODEST,
            _ => false,
        }
    };
    let is_factory =
        types.holds_pointers(callee.result) && (callee.has(|op| *op == Op::Allocate) || callee.result == Ty::DELEGATE);
    let never_returns = callee.blocks.iter().all(|block| block.exit.kind != ExitKind::Return);
    let is_accessor = row.is_special() && !row.name.starts_with("op_") && callee.blocks.len() == 1;
    let limit = match is_library {
        true if row.prefers_inlining() || assembly.name() != "System.Private.CoreLib" && !assembly.is_framework => {
            LARGE
        }
        true => MODEST,
        false if never_returns || is_factory => MODEST * 4,
        false if row.name == ".ctor" && is_accessor => MODEST,
        // Additions are gathered only in a kernel's own body.
        false if callee.has(Op::is_atomic_addition) => MODEST,
        false if is_accessor || is_generated => SMALL,
        false => 0,
    };
    is_query
        || size <= limit
        || is_library && has_constant_comparison(b, callee, args)
        || args.iter().zip(&summary.params).any(gains_from)
}

/// Whether a text that it makes may reach its caller, and there go to the console or into an exception.
fn hands_out_text(module: &Module, callee: &Function) -> bool {
    let types = module.types;
    let is_reference_to_variable = |ty: Ty| types.pointee(ty).is_some() && types.class_of(ty).is_none();
    let is_text = |ty: Ty| types.class_of(ty).is_some_and(|class| class == types.string || class == types.object);
    callee.has(|op| matches!(op, Op::Text(_)))
        && (is_text(callee.result) || callee.params().iter().any(|&param| is_reference_to_variable(callee[param].ty)))
}

/// An ordinal comparison of strings then loses the code for cultures, and with it what the host must send.
fn has_constant_comparison(b: &Builder, callee: &Function, args: &[Value]) -> bool {
    let types = b.types();
    let is_kind = |ty| types.is(ty, "System.StringComparison") || types.is(ty, "System.Globalization.CompareOptions");
    let parameters = types.parameters(callee.method).unwrap_or_default();
    args.iter().zip(parameters).any(|(&arg, ty)| b.func.bits(arg).is_some() && is_kind(ty))
}
