//! The `hybridizer::` and `__hybridizer_` natives, which an author's attributes can name too. Each gives `None` for a
//! signature that it does not have.

use super::vectors::{assemble, lanes, pick};
use crate::intrinsics::native::{as_lambda, as_register};
use crate::intrinsics::{Call, Expansion};
use crate::ir::{Access, Binary, Compare, Op, Value, eval};
use crate::types::{Ty, is_upstream_native};

pub fn expand(call: &mut Call, native: &str) -> Expansion {
    if !is_upstream_native(native) {
        return Ok(None);
    }
    let (types, result, is_own_body, b) = (call.types(), call.result(), call.is_own_body(), &mut *call.b);
    if let Some((register, axis)) = as_register(native) {
        let index = b.ins(Op::Register(register, axis), &[], Ty::U32);
        return Ok(assemble(b, &[index], result));
    }
    let name = native.trim_start_matches("::").trim_start_matches("hybridizer::").trim_start_matches("__hybridizer_");
    let points_to = |pointer: Value, ty: Ty| types.pointee(b.ty(pointer)) == Some(ty);
    Ok(match (name.split(['<', '_']).next().unwrap_or(name), call.args) {
        ("atomicExpr", &[at, value, operator])
            if points_to(at, result) && b.ty(value) == result && b.ty(operator) == Ty::DELEGATE =>
        {
            // A call of AtomicExpr stays one, for the optimiser to replace by a hardware atomic.
            if types.is_upstream(call.method.def) && !is_own_body {
                return b.call(call.method, call.args).map(Some);
            }
            let operator = as_lambda(b, operator, call.signature.parameters[call.signature.parameters.len() - 1])?;
            Some(call.native("hyb::atomic_apply", &[at, value, operator], result))
        }
        ("load", &[at, alignment]) if points_to(at, result) => {
            Some(b.ins(Op::Load(access(b.func.bits(alignment), types.layout_or_opaque(result).align)), &[at], result))
        }
        ("store", &[at, value, alignment]) if types.pointee(b.ty(at)).is_some() => {
            let (vector, splat) = (b.pointee(at), name.starts_with("store_splat"));
            let value =
                if splat { assemble(b, &[value], vector) } else { Some(value).filter(|_| b.ty(value) == vector) };
            let access = access(b.func.bits(alignment), types.layout_or_opaque(vector).align);
            value.map(|value| b.ins(Op::Store(access), &[at, value], Ty::VOID))
        }
        ("select", &[mask, left, right]) if b.ty(left) == result && b.ty(right) == result => {
            let [mask, left, right] = [mask, left, right].map(|vector| lanes(b, vector));
            if mask.len() != left.len() || mask.iter().any(|&lane| b.ty(lane) != Ty::BOOL) {
                return Ok(None);
            }
            let chosen: Vec<_> = (0..mask.len()).map(|lane| b.select(mask[lane], left[lane], right[lane])).collect();
            assemble(b, &chosen, result)
        }
        ("extractElement", &[vector, index]) if b.ty(index) == Ty::I32 => {
            let all = lanes(b, vector);
            pick(b, &all, index).filter(|&lane| b.ty(lane) == result)
        }
        ("insertElement", &[vector, value, index]) if b.ty(vector) == result && b.ty(index) == Ty::I32 => {
            let mut all = lanes(b, vector);
            for (lane, position) in all.iter_mut().zip(0..) {
                if b.ty(*lane) != b.ty(value) {
                    return Ok(None);
                }
                let is_it = b.compare_with(Compare::Eq, index, position);
                *lane = b.select(is_it, value, *lane);
            }
            assemble(b, &all, result)
        }
        ("shuffleVector", &[left, right, indices]) if b.ty(left) == b.ty(right) => {
            let all = [lanes(b, left), lanes(b, right)].concat();
            let picked: Option<Vec<_>> = lanes(b, indices).into_iter().map(|index| pick(b, &all, index)).collect();
            picked.and_then(|picked| assemble(b, &picked, result))
        }
        (_, &[.., data, index]) if name.starts_with("getarray") && b.ty(index).is_integer() => {
            element(call, data, index, result).map(|at| call.b.load(at))
        }
        (_, &[.., data, index, value]) if name.starts_with("setarray") && b.ty(index).is_integer() => {
            let ty = b.ty(value);
            element(call, data, index, ty).map(|at| call.b.store(at, value))
        }
        ("exp" | "expm1" | "log" | "sin" | "cos" | "sqrt" | "floor" | "ceil" | "fabs", [_]) | ("pow", [_, _]) => {
            return math(call, name);
        }
        (_, []) if name == "enforce_serial" && result == Ty::BOOL => {
            let rank = call.native("hyb::block_rank", &[], Ty::U32);
            Some(call.b.compare_with(Compare::Eq, rank, 0))
        }
        ("mod", [_, _]) => return math(call, "remainder"),
        ("rsqrt", [_]) => math(call, "sqrt")?.map(|root| {
            let one = call.b.constant(result, eval::from_float(result, 1.0));
            call.b.binary(Binary::Div, one, root)
        }),
        _ => None,
    })
}

/// A function of the C library, in the precision of the result.
pub fn math(call: &mut Call, name: &str) -> Expansion {
    let (result, args) = (call.result(), call.args);
    let name = format!("{name}{}", if result == Ty::F32 { "f" } else { "" });
    let fits = result.is_float() && args.iter().all(|&arg| call.b.ty(arg) == result) && call.support.knows(&name);
    Ok(fits.then(|| call.native(&name, args, result)))
}

fn access(promised: Option<u64>, needed: u32) -> Access {
    if promised.is_some_and(|bytes| bytes as i32 >= needed as i32) { Access::Plain } else { Access::Unaligned }
}

fn element(call: &mut Call, data: Value, index: Value, ty: Ty) -> Option<Value> {
    let b = &mut *call.b;
    let is_address = b.ty(data) == Ty::I64 || b.types().pointee(b.ty(data)) == Some(ty);
    is_address.then(|| b.cast_pointer(data, ty)).map(|data| b.index(data, index))
}
