//! The native functions that the interpreter can compute.

use super::libm;
use crate::ir::{Builtin, MathFn, eval};
use crate::types::Ty;

/// Each argument is its type and its bits.
pub fn evaluate(builtin: Builtin, ty: Ty, args: &[(Ty, u64)]) -> Option<u64> {
    match (builtin, args) {
        (Builtin::Min | Builtin::Max, &[(_, a), (_, b)]) if ty.is_integer() => {
            let is_less = eval::to_integer(ty, a) < eval::to_integer(ty, b);
            Some(if is_less == (builtin == Builtin::Min) { a } else { b })
        }
        (Builtin::PopCount, &[(of, bits)]) => Some(eval::normalize(of.with_sign(false), bits).count_ones().into()),
        (Builtin::Math(function), _) => Some(eval::from_float(ty, math(function, ty, args)?)),
        _ => None,
    }
}

/// For the transcendental functions we call the C library, as .NET does.
fn math(function: MathFn, ty: Ty, args: &[(Ty, u64)]) -> Option<f64> {
    macro_rules! compute_as {
        ($float:ty) => {{
            let args: Vec<$float> = args.iter().map(|&(ty, bits)| eval::to_float(ty, bits) as $float).collect();
            Some(f64::from(match (function, &args[..]) {
                (MathFn::Sqrt, &[x]) => x.sqrt(),
                (MathFn::Abs, &[x]) => x.abs(),
                (MathFn::Floor, &[x]) => x.floor(),
                (MathFn::Ceiling, &[x]) => x.ceil(),
                (MathFn::Truncate, &[x]) => x.trunc(),
                (MathFn::Round, &[x]) => x.round_ties_even(),
                (MathFn::CopySign, &[x, sign]) => x.copysign(sign),
                (function, args) => libm::call(function, args)?,
            }))
        }};
    }
    if ty == Ty::F32 { compute_as!(f32) } else { compute_as!(f64) }
}
