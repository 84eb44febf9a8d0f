//! Does in `float` what the author spelled in `double`, where the result is the same.
//!
//! Legality: some functions give a `float` for `float` operands. The square root is correctly rounded, and a
//! `double` is wide enough that rounding it again to `float` changes nothing. `(int)Math.Sqrt(n)` of an `int` is the
//! integer square root. Fast math allows the others.

use crate::ir::{Binary, Builder, Builtin, Effects, Function, Loc, MathFn, Module, Native, Op, Value, eval};
use crate::types::Ty;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// As in `hyb::small_integer_sqrt`.
const SMALL_SQUARES: u64 = 1 << 21;
const MAX_EXPRESSION_SIZE: usize = 200;

/// Whether its result for `float` operands is a `float`.
fn is_exact(builtin: Builtin) -> bool {
    use MathFn::*;
    matches!(builtin, Builtin::Min | Builtin::Max | Builtin::Math(Abs | Floor | Ceiling | Truncate | Round | CopySign))
}

/// Gives the places that changed.
pub fn narrow_math(module: &Module, func: &mut Function, is_fast: bool) -> Vec<Loc> {
    let mut changed = Vec::new();
    Builder::rewrite(module, func, |b, inst| {
        let data = b.func[inst].clone();
        let narrowed = match (&data.op, data.ty) {
            (Op::Negate, Ty::F64) => as_float(b, data.args[0]).map(|value| b.ins(Op::Negate, &[value], Ty::F32))?,
            (Op::Native(_), Ty::F64) => in_float(b, inst, is_exact)?,
            (Op::Convert, Ty::F32) => in_float(b, data.args[0], |builtin| match builtin {
                Builtin::Math(MathFn::Sqrt) => true,
                Builtin::Math(function) => is_fast && function != MathFn::Fma,
                _ => false,
            })?,
            (Op::Binary(Binary::Min), Ty::I32) => {
                return limited_root(b, data.args[0], data.args[1])
                    .or_else(|| limited_root(b, data.args[1], data.args[0]));
            }
            (Op::Convert, Ty::I32) => integer_root(b, data.args[0])?,
            _ => return None,
        };
        changed.extend((data.op != Op::Negate).then_some(data.loc));
        Some(b.convert(narrowed, data.ty))
    });
    changed
}

/// The `float` that a `double` is known to equal.
fn as_float(b: &mut Builder, value: Value) -> Option<Value> {
    match b.func[value].op {
        Op::Convert => Some(b.func[value].args[0]).filter(|&inner| b.ty(inner) == Ty::F32),
        Op::Const(bits) => Some(f64::from_bits(bits))
            .filter(|&number| f64::from(number as f32) == number)
            .map(|number| b.constant(Ty::F32, eval::from_float(Ty::F32, number))),
        _ => None,
    }
}

fn in_float(b: &mut Builder, call: Value, is_allowed: impl Fn(Builtin) -> bool) -> Option<Value> {
    let data = b.func[call].clone();
    let Op::Native(native) = &data.op else { return None };
    let builtin = native.builtin.filter(|&builtin| is_allowed(builtin) && data.ty == Ty::F64)?;
    let args: Vec<_> = data.args.iter().map(|&arg| as_float(b, arg)).collect::<Option<_>>()?;
    let name = if let Builtin::Math(function) = builtin { function.name(Ty::F32).into() } else { native.name.clone() };
    Some(b.ins(Op::Native(Rc::new(Native { name, ..Native::clone(native) })), &args, Ty::F32))
}

fn integer_root(b: &mut Builder, root: Value) -> Option<Value> {
    let is_root = b.func[root].op.builtin() == Some(Builtin::Math(MathFn::Sqrt)) && b.ty(root) == Ty::F64;
    let square = &b.func[*b.func[root].args.first().filter(|_| is_root)?];
    let number = *square.args.first().filter(|&&number| square.op == Op::Convert && b.ty(number) == Ty::I32)?;
    let is_small = range_of(b.func, number, &mut FxHashMap::default()).1 < SMALL_SQUARES.into();
    Some(b.native(
        if is_small { "hyb::small_integer_sqrt" } else { "hyb::integer_sqrt" },
        Effects::NONE,
        &[number],
        Ty::I32,
    ))
}

/// `Math.Min((int)Math.Sqrt(n), limit)` is the root of a small number, whatever `n` is.
fn limited_root(b: &mut Builder, mut root: Value, limit: Value) -> Option<Value> {
    // `Math.Clamp` adds a lower limit, which changes no root if it is 0.
    if b.func[root].op == Op::Binary(Binary::Max) && b.func.bits(b.func[root].args[1]) == Some(0) {
        root = b.func[root].args[0];
    }
    let most = b.func.bits(limit).and_then(|limit| limit.checked_pow(2)).filter(|&most| most < SMALL_SQUARES)?;
    let is_root = b.func[root].op.builtin() == Some(Builtin::IntegerSqrt);
    let square = b.binary_with(Binary::Min, *b.func[root].args.first().filter(|_| is_root)?, most);
    Some(b.native("hyb::small_integer_sqrt", Effects::NONE, &[square], Ty::I32))
}

/// The least and the greatest value of an `int` that sums and products make of narrow ones, as of a pixel's neighbours.
fn range_of(func: &Function, value: Value, known: &mut FxHashMap<Value, (i128, i128)>) -> (i128, i128) {
    if let Some(&range) = known.get(&value) {
        return range;
    }
    let (data, shallow) = (&func[value], func.range(value));
    known.insert(value, shallow);
    let Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul)) = data.op else { return shallow };
    if known.len() > MAX_EXPRESSION_SIZE {
        return shallow;
    }
    let [a, b] = [0, 1].map(|side| range_of(func, data.args[side], known));
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        _ => a * b,
    });
    let range = (corners.into_iter().fold(i128::MAX, i128::min), corners.into_iter().fold(i128::MIN, i128::max));
    let whole = eval::range(data.ty);
    let range = if range.0 >= whole.0 && range.1 <= whole.1 { range } else { shallow };
    known.insert(value, range);
    range
}
