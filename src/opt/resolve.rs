//! Looks beyond the function: binds constant statics and known receivers, and decides which calls to inline.
//!
//! The author's methods stay functions, for the reader's sake, unless inlining is what makes them legal or cheap.

use super::{World, captures, inline};
use crate::ir::{Builder, Effects, ExitKind, FuncId, Function, Module, Op, Role, Value};
use crate::types::Ty;

const MAX_DEPTH: usize = 48;
/// Past this size, a function takes in only what it must.
const MAX_CALLER_SIZE: usize = 50_000;
const SMALL: usize = 12;
const MODEST: usize = 60;
const LARGE: usize = 1500;

pub fn resolve_calls(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    let mut changed = bind_statics(module, world, func);
    // Loads of the new constants fold first, since they may decide what is called.
    changed = changed
        || Builder::rewrite(module, func, |b, inst| {
            let (op, args, ty) = (b.func[inst].op.clone(), b.func[inst].args.clone(), b.ty(inst));
            let result = match op {
                Op::Call(callee) => {
                    let body = world.body(callee)?;
                    if let Some(atomic) = super::atomics::as_native(b, world, &body, &args) {
                        return Some(atomic);
                    }
                    return should_inline(b, callee, &body, &args).then(|| inline(b, &body, &args));
                }
                Op::CallVirtual(method) => {
                    let class = b.exact_type(args[0])?;
                    crate::intrinsics::call_override(b, class, module.types.find_override(class, method).ok()??, &args)
                }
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
                _ => return None,
            };
            Some(b.fit_result(result, ty))
        });
    changed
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
    let is_recursive =
        callee.role == Role::Method && places.by_ref().take(MAX_DEPTH).any(|place| place.method == method);
    if is_recursive || places.next().is_some() || callee.has(|op| *op == Op::Call(id)) {
        return false;
    }
    // These have a meaning only in a kernel's own body, or beside the code that made their operands.
    if callee.has(|op| matches!(op, Op::AllocateShared(_) | Op::Parallel(_) | Op::Exception(_) | Op::Throw))
        || hands_out_text(module, callee)
    {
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
    if size > LARGE
        || b.func.values.len() > MAX_CALLER_SIZE && (size > SMALL || callee.has(|op| matches!(op, Op::Call(_))))
        || types.is_never_inlined(method)
    {
        return false;
    }
    let is_open = summary.effects.any(Effects::DISPATCHES);
    let gains_from = |(&arg, usage): (&Value, &crate::ir::Usage)| {
        let source = &b.func[b.func.base(arg)];
        let pointee = types.pointee(source.ty).unwrap_or(Ty::VOID);
        match &source.op {
            Op::Text(_) | Op::Exception(_) => true,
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
    size <= limit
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
