//! Does in `float` what the author spelled in `double`, where the result is the same.
//!
//! Legality: the functions in `EXACT` give a `float` for `float` operands. The square root is correctly rounded, and a
//! `double` is wide enough that rounding it again to `float` changes nothing. `(int)Math.Sqrt(n)` of an `int` is the
//! integer square root. Fast math allows the others.

use crate::ir::{Builder, Effects, Function, Loc, Module, Native, Op, Value, eval};
use crate::types::Ty;
use std::rc::Rc;

const EXACT: [&str; 8] = ["hyb::min", "hyb::max", "fabs", "floor", "ceil", "trunc", "rint", "copysign"];
const APPROXIMATE: [&str; 12] =
    ["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "exp", "log", "log2", "log10", "pow"];

/// Gives the places that changed.
pub fn narrow_math(module: &Module, func: &mut Function, is_fast: bool) -> Vec<Loc> {
    let mut changed = Vec::new();
    Builder::rewrite(module, func, |b, inst| {
        let data = b.func[inst].clone();
        let narrowed = match (&data.op, data.ty) {
            (Op::Negate, Ty::F64) => as_float(b, data.args[0]).map(|value| b.ins(Op::Negate, &[value], Ty::F32))?,
            (Op::Native(_), Ty::F64) => in_float(b, inst, &EXACT)?,
            (Op::Convert, Ty::F32) => in_float(b, data.args[0], &["sqrt"])
                .or_else(|| in_float(b, data.args[0], if is_fast { &APPROXIMATE } else { &[] }))?,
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

fn in_float(b: &mut Builder, call: Value, names: &[&str]) -> Option<Value> {
    let data = b.func[call].clone();
    let Op::Native(native) = &data.op else { return None };
    names.iter().find(|&&name| name == &*native.name && data.ty == Ty::F64)?;
    let args: Vec<_> = data.args.iter().map(|&arg| as_float(b, arg)).collect::<Option<_>>()?;
    let name = if native.name.starts_with("hyb::") { native.name.clone() } else { format!("{}f", native.name).into() };
    Some(b.ins(Op::Native(Rc::new(Native { name, ..Native::clone(native) })), &args, Ty::F32))
}

fn integer_root(b: &mut Builder, root: Value) -> Option<Value> {
    let is_root = matches!(&b.func[root].op, Op::Native(native) if &*native.name == "sqrt");
    let square = &b.func[*b.func[root].args.first().filter(|_| is_root)?];
    let number = *square.args.first().filter(|&&number| square.op == Op::Convert && b.ty(number) == Ty::I32)?;
    Some(b.native("hyb::integer_sqrt", Effects::NONE, &[number], Ty::I32))
}
