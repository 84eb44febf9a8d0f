//! Recognises `AtomicExpr.apply` with an operator that the hardware has.

use super::World;
use crate::ir::{Binary, Builder, Builtin, Effects, Function, Op, Role, Value};
use crate::types::{RUNTIME, Ty};

fn is_apply(b: &Builder, callee: &Function) -> bool {
    b.types().is(callee.method.owner, &format!("{RUNTIME}.AtomicExpr"))
}

/// Whether a call is to `AtomicExpr.apply` with a delegate that inlining its caller may yet reveal.
pub fn awaits_operator(b: &Builder, callee: &Function, args: &[Value]) -> bool {
    matches!(args, &[_, _, delegate] if b.func[delegate].op != Op::Aggregate)
        && callee.role == Role::Method
        && is_apply(b, callee)
        && b.types().attribute(b.func.method.def, "EntryPoint").is_none()
}

/// The native atomic for a call, if it is to `AtomicExpr.apply` with a known delegate that is one such operation.
pub fn as_native(b: &mut Builder, world: &dyn World, callee: &Function, args: &[Value]) -> Option<Value> {
    let &[address, operand, delegate] = args else { return None };
    if b.func[delegate].op != Op::Aggregate || !is_apply(b, callee) {
        return None;
    }
    let Op::MethodId(method, false) = b.func[b.func[delegate].args[1]].op else { return None };
    let operator = world.body(b.module.declare(method))?;
    let ([block], [.., left, right]) = (&operator.blocks[..], operator.params()) else { return None };
    let (result, ty) = (&operator[block.exit.value?], b.ty(operand));
    if block.insts.len() != 1 || result.args[..] != [*left, *right] && result.args[..] != [*right, *left] {
        return None;
    }
    if ty.primitive().is_none() || ty.bits() < 32 {
        return None;
    }
    let name = match &result.op {
        Op::Binary(Binary::Min) => "hyb::atomic_min",
        Op::Binary(Binary::Max) => "hyb::atomic_max",
        // The hardware's float addition flushes subnormals, but a loop of compare-and-swaps is hundreds of times slower.
        Op::Binary(Binary::Add) => "hyb::atomic_add",
        Op::Binary(Binary::And) => "hyb::atomic_and",
        Op::Binary(Binary::Or) => "hyb::atomic_or",
        Op::Binary(Binary::Xor) => "hyb::atomic_xor",
        Op::Native(native) if native.builtin == Some(Builtin::Min) => "hyb::atomic_min",
        Op::Native(native) if native.builtin == Some(Builtin::Max) => "hyb::atomic_max",
        _ => return None,
    };
    let old = b.native(name, Effects::MEMORY, &[address, operand], ty);
    Some(match () {
        () if callee.result == Ty::VOID => b.nothing(),
        () if b.module.options.host.atomic_apply_gives_new => b.ins(result.op.clone(), &[old, operand], ty),
        () => old,
    })
}
