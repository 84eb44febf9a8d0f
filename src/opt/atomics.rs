//! Recognises `AtomicExpr.apply` with an operator that the hardware has.

use super::World;
use crate::ir::{Binary, Builder, Builtin, Compare, Effects, Function, Op, Role, Value};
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
    let takes_both = |args: &[Value]| args == [*left, *right] || args == [*right, *left];
    let test = match block.insts[..] {
        [_] if takes_both(&result.args) => None,
        [test, _]
            if result.op == Op::Select && result.args[0] == test && result.args[1..] == operator[test].args[..] =>
        {
            Some(&operator[test]).filter(|test| takes_both(&test.args) && ty.is_integer())
        }
        _ => return None,
    };
    if ty.primitive().is_none() || ty.bits() < 32 {
        return None;
    }
    let name = match test.map_or(&result.op, |test| &test.op) {
        Op::Compare(Compare::Lt) => "hyb::atomic_min",
        Op::Compare(Compare::Gt) => "hyb::atomic_max",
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
    Some(match test {
        _ if callee.result == Ty::VOID => b.nothing(),
        _ if !b.module.options.host.atomic_apply_gives_new => old,
        None => b.ins(result.op.clone(), &[old, operand], ty),
        Some(test) => {
            let keeps_old = b.ins(test.op.clone(), &[old, operand], Ty::BOOL);
            b.select(keeps_old, old, operand)
        }
    })
}
