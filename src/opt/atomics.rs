//! Recognises atomics: additions, and `AtomicExpr.apply` with an operator that the hardware has.

use super::World;
use crate::ir::{Binary, Builder, Compare, Effects, Function, Op, Value};
use crate::types::{RUNTIME, Ty};

fn is_apply(b: &Builder, callee: &Function) -> bool {
    b.types().is(callee.method.owner, &format!("{RUNTIME}.AtomicExpr"))
}

/// Whether a call is to `AtomicExpr.apply` with a delegate that inlining its caller may yet reveal.
pub fn awaits_operator(b: &Builder, callee: &Function, args: &[Value]) -> bool {
    matches!(args, &[_, _, delegate] if b.func[delegate].op != Op::Aggregate)
        && callee.role.is_none()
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
        Op::Native(native) if &*native.name == "hyb::min" => "hyb::atomic_min",
        Op::Native(native) if &*native.name == "hyb::max" => "hyb::atomic_max",
        _ => return None,
    };
    let old = b.native(name, Effects::MEMORY, &[address, operand], ty);
    Some(match test {
        _ if callee.result == Ty::VOID => b.nothing(),
        _ if !b.types().is_upstream(callee.method.def) => old,
        // Hybridizer's own library gives the new value.
        None => b.ins(result.op.clone(), &[old, operand], ty),
        Some(test) => {
            let keeps_old = b.ins(test.op.clone(), &[old, operand], Ty::BOOL);
            b.select(keeps_old, old, operand)
        }
    })
}

/// Whether it is an atomic addition to its first operand.
pub fn is_addition(op: &Op) -> bool {
    const NAMES: [&str; 5] = [
        "hyb::interlocked_add",
        "hyb::interlocked_increment",
        "hyb::interlocked_decrement",
        "hyb::atomic_add",
        "atomicAdd",
    ];
    matches!(op, Op::Native(native) if NAMES.contains(&&*native.name))
}
