//! The numeric leaves that a `.builtins` mapping cannot express.

use super::{Call, Expansion, versions};
use crate::ir::{Binary, Builder, Compare, Effects, Op, Value, eval};
use crate::types::Ty;

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    versions::note_dependence(call, class);
    let (types, result) = (call.types(), call.result());
    let b = &mut *call.b;
    let is_vector_api = class.starts_with("Runtime.Intrinsics.") || class == "Numerics.Vector";
    let for_floats = |name: &str, ty: Ty| format!("{name}{}", if ty == Ty::F32 { "f" } else { "" });
    if let Some((element, bytes)) = types.lanes(call.method.owner) {
        return Ok(match call.name {
            "get_Count" => Some(b.int((bytes / types.size(element)) as i32)),
            "get_IsSupported" => Some(b.bool(true)),
            // .NET 8's fallback subtracts from zero, which loses the sign that its JIT gives a zero.
            "op_UnaryNegation" if element.is_float() => Some(negate_fields(b, call.args[0])),
            _ => None,
        });
    }
    Ok(Some(match (class, call.name, call.args) {
        // The library's own scalar fallbacks then take over.
        (_, "get_IsSupported" | "get_IsHardwareAccelerated", []) if is_vector_api => b.bool(false),
        // Every processor that runs CUDA's driver fuses this.
        ("Single" | "Double", "MultiplyAddEstimate", args) => {
            b.native(&for_floats("fma", result), Effects::NONE, args, result)
        }
        // Its IL calls itself. What it gives for a value that does not fit is left to the processor.
        ("Single" | "Double", "ConvertToIntegerNative", &[x]) if result.is_integer() => {
            let x = if result.bits() < 32 { b.convert(x, Ty::I32) } else { x };
            b.convert(x, result)
        }
        ("Math" | "MathF", "ReciprocalEstimate" | "ReciprocalSqrtEstimate", &[x]) => {
            let one = b.constant(result, eval::from_float(result, 1.0));
            let divisor = if call.name.contains("Sqrt") {
                b.native(&for_floats("sqrt", result), Effects::NONE, &[x], result)
            } else {
                x
            };
            b.binary(Binary::Div, one, divisor)
        }
        // Without branches, a loop's bound is plainly fixed, and the host can work out a size.
        ("Math", "Min" | "Max", &[left, right]) if result.is_integer() => {
            extreme(b, if call.name == "Min" { Binary::Min } else { Binary::Max }, left, right)
        }
        ("Math", "Clamp", &[value, low, high]) if result.is_integer() => {
            let is_empty = b.compare(Compare::Gt, low, high);
            b.fault_if(is_empty, "ArgumentException", "'{}' cannot be greater than {}.", &[low, high])?;
            let raised = extreme(b, Binary::Max, value, low);
            extreme(b, Binary::Min, raised, high)
        }
        ("Math" | "MathF", "SinCos", &[x]) => {
            let pair = ["sin", "cos"].map(|name| b.native(&for_floats(name, b.ty(x)), Effects::NONE, &[x], b.ty(x)));
            b.ins(Op::Aggregate, &pair, result)
        }
        ("Math" | "MathF", "ModF", args) => b.native(&for_floats("modf", result), Effects::MEMORY, args, result),
        ("Math", "BigMul", &[left, right, low]) if types.pointee(b.ty(low)) == Some(result) => {
            let (left, right) = (b.convert(left, result), b.convert(right, result));
            let product = b.binary(Binary::Mul, left, right);
            b.store(low, product);
            b.native(if result.is_signed() { "__mul64hi" } else { "__umul64hi" }, Effects::NONE, &[left, right], result)
        }
        // .NET 8's JIT replaces these by instructions that round and sign zeros differently from their IL.
        ("Numerics.Vector4" | "Numerics.Quaternion", "Dot", &[left, right]) => {
            let [x, y, z, w] = [0, 1, 2, 3].map(|field| {
                let (left, right) = (b.extract(left, field), b.extract(right, field));
                b.binary(Binary::Mul, left, right)
            });
            let (low, high) = (b.binary(Binary::Add, x, y), b.binary(Binary::Add, z, w));
            b.binary(Binary::Add, low, high)
        }
        (
            "Numerics.Vector2" | "Numerics.Vector3" | "Numerics.Vector4" | "Numerics.Quaternion",
            "op_UnaryNegation",
            &[vector],
        ) => negate_fields(b, vector),
        _ => return Ok(None),
    }))
}

fn negate_fields(b: &mut Builder, vector: Value) -> Value {
    let (ty, count) = (b.ty(vector), b.types().layout_or_opaque(b.ty(vector)).fields.len() as u32);
    let negate = |field| {
        let element = b.extract(vector, field);
        b.ins(Op::Negate, &[element], b.ty(element))
    };
    let fields: Vec<_> = (0..count).map(negate).collect();
    b.ins(Op::Aggregate, &fields, ty)
}

/// The lesser or the greater of two integers of any width.
fn extreme(b: &mut Builder, op: Binary, left: Value, right: Value) -> Value {
    let ty = b.ty(left);
    let [left, right] = [left, right].map(|value| b.convert(value, if ty.bits() < 32 { Ty::I32 } else { ty }));
    let result = b.binary(op, left, right);
    b.convert(result, ty)
}
