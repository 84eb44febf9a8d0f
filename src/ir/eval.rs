//! The one evaluator of scalar operations, for folding and for running static constructors.

use super::{Binary, Compare, Op};
use crate::types::Ty;

/// Cuts bits to a type's width and extends them by its sign.
pub fn normalize(ty: Ty, bits: u64) -> u64 {
    let spare = 64 - ty.bits().max(8);
    match ty {
        Ty::BOOL => u64::from(bits as u8 != 0),
        _ if ty.is_signed() => ((bits << spare) as i64 >> spare) as u64,
        _ => bits << spare >> spare,
    }
}

/// The scalar at the start of some bytes.
pub fn from_bytes(ty: Ty, bytes: &[u8]) -> u64 {
    normalize(ty, bytes[..ty.bits() as usize / 8].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

pub fn to_float(ty: Ty, bits: u64) -> f64 {
    if ty == Ty::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

pub fn from_float(ty: Ty, value: f64) -> u64 {
    if ty == Ty::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

pub fn to_integer(ty: Ty, bits: u64) -> i128 {
    if ty.is_signed() { (bits as i64).into() } else { bits.into() }
}

/// The least and the greatest value of an integer type or `bool`.
pub fn range(ty: Ty) -> (i128, i128) {
    match ty {
        Ty::BOOL => (0, 1),
        _ if ty.is_signed() => (-1 << (ty.bits() - 1), (1 << (ty.bits() - 1)) - 1),
        _ => (0, (1 << ty.bits()) - 1),
    }
}

/// Whether every value of one integer type is a value of another.
pub fn fits(narrow: Ty, wide: Ty) -> bool {
    !narrow.is_float() && !wide.is_float() && range(wide).0 <= range(narrow).0 && range(narrow).1 <= range(wide).1
}

/// `None` if the operation is not on scalars, or would fault.
pub fn evaluate(op: &Op, ty: Ty, args: &[(Ty, u64)]) -> Option<u64> {
    let bits = match (op, args) {
        (Op::Negate, &[(_, a)]) if ty.is_float() => a ^ 1 << (ty.bits() - 1),
        (Op::Negate, &[(_, a)]) => a.wrapping_neg(),
        (Op::Not, &[(Ty::BOOL, a)]) => a ^ 1,
        (Op::Not, &[(_, a)]) => !a,
        (Op::Binary(op), &[(_, a), (_, b)]) if ty.is_float() => {
            from_float(ty, float_binary(*op, to_float(ty, a), to_float(ty, b))?)
        }
        (Op::Binary(op), &[(_, a), (_, b)]) => integer_binary(*op, ty, a, b)?,
        (Op::Overflows(op), &[(of, a), (_, b)]) => {
            let (a, b, (least, greatest)) = (to_integer(of, a), to_integer(of, b), range(of));
            let exact = match op {
                Binary::Add => a.checked_add(b),
                Binary::Sub => a.checked_sub(b),
                _ => a.checked_mul(b),
            };
            exact.is_none_or(|exact| exact < least || exact > greatest).into()
        }
        (Op::Compare(op), &[(of, a), (_, b)]) if of.is_float() => compare(*op, to_float(of, a), to_float(of, b)).into(),
        (Op::Compare(op), &[(of, a), (_, b)]) => compare(*op, to_integer(of, a), to_integer(of, b)).into(),
        (Op::Convert, &[(from, a)]) => convert(from, ty, a),
        (Op::Bitcast, &[(_, a)]) => a,
        (Op::Subscripts, [(_, first), rest @ ..]) => {
            rest.chunks(2).fold(*first, |rows, pair| rows.wrapping_mul(pair[0].1).wrapping_add(pair[1].1))
        }
        _ => return None,
    };
    Some(normalize(ty, bits))
}

pub fn compare<T: PartialOrd>(op: Compare, a: T, b: T) -> bool {
    match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => a < b,
        Compare::Le => a <= b,
        Compare::Gt => a > b,
        Compare::Ge => a >= b,
    }
}

/// Also right for `float`: a double has room enough that rounding twice gives what rounding once would.
fn float_binary(op: Binary, a: f64, b: f64) -> Option<f64> {
    Some(match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        _ => return None,
    })
}

fn integer_binary(op: Binary, ty: Ty, a: u64, b: u64) -> Option<u64> {
    let count = b as u32 & (ty.bits() - 1);
    let (wide_a, wide_b) = (to_integer(ty, a), to_integer(ty, b));
    Some(match op {
        Binary::Add | Binary::AddExact => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul | Binary::MulExact => a.wrapping_mul(b),
        Binary::Div | Binary::Rem if wide_b == 0 || wide_a / wide_b > range(ty).1 => return None,
        Binary::Div => (wide_a / wide_b) as u64,
        Binary::Rem => (wide_a % wide_b) as u64,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Min => wide_a.min(wide_b) as u64,
        Binary::Max => wide_a.max(wide_b) as u64,
        Binary::Shl => a << count,
        Binary::Shr => (wide_a >> count) as u64,
    })
}

fn convert(from: Ty, to: Ty, bits: u64) -> u64 {
    match (from.is_float(), to) {
        (true, Ty::F32 | Ty::F64) => from_float(to, to_float(from, bits)),
        (true, _) => (to_float(from, bits) as i128).clamp(range(to).0, range(to).1) as u64,
        (false, Ty::F32) => (to_integer(from, bits) as f32).to_bits().into(),
        (false, Ty::F64) => (to_integer(from, bits) as f64).to_bits(),
        (false, _) => bits,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_dotnet_at_the_edges() {
        let int = |value: i32| (Ty::I32, value as u64);
        assert_eq!(evaluate(&Op::Binary(Binary::Add), Ty::I32, &[int(i32::MAX), int(1)]), Some(i32::MIN as u64));
        assert_eq!(evaluate(&Op::Binary(Binary::Shl), Ty::I32, &[int(1), int(33)]), Some(2));
        assert_eq!(evaluate(&Op::Binary(Binary::Rem), Ty::I32, &[int(i32::MIN), int(-1)]), None);
        assert_eq!(evaluate(&Op::Convert, Ty::U32, &[(Ty::F64, (-3.0f64).to_bits())]), Some(0));
        assert_eq!(evaluate(&Op::Convert, Ty::I64, &[(Ty::F32, f32::NAN.to_bits().into())]), Some(0));
        assert_eq!(evaluate(&Op::Overflows(Binary::Mul), Ty::BOOL, &[(Ty::U64, u64::MAX); 2]), Some(1));
    }
}
