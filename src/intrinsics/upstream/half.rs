//! `half`, `half2` and `half8`, with the meanings of `cuda_fp16.h`. Their C# bodies only throw.
//!
//! A value is a list of 16-bit lanes, whether it is declared as one of those types, or as `ushort` or `uint` bits.

use super::vectors::{self, pairs};
use crate::diag::Result;
use crate::intrinsics::{Call, Expansion};
use crate::ir::{Binary, Builder, Compare, Op, Value};
use crate::types::{Flavor, Ty};
use crate::{problem, refuse};

const ONE: u64 = 0x3C00;
const SIGN: u64 = 0x8000;
const INFINITY: u64 = 0x7C00;

pub fn expand(call: &mut Call, class: &str, native: &str) -> Expansion {
    let is_constructor = class == "half8" && call.name == ".ctor";
    if native.is_empty() && !is_constructor {
        return Ok(None);
    }
    let args = &call.args[usize::from(is_constructor)..];
    let operands: Vec<_> = args.iter().map(|&arg| lanes(call.b, arg)).collect();
    let (all, ty) = (operands.concat(), if is_constructor { call.method.owner } else { call.result() });
    let lanes = match (native, &all[..]) {
        _ if is_constructor => all,
        ("__float2half" | "__float2half2_rn" | "__floats2half2_rn" | "__float22half2_rn", _) => {
            each(call, &all, narrow)?
        }
        ("__half2float" | "__half22float2", _) => each(call, &all, widen)?,
        ("__low2float", &[lane, _]) | ("__high2float", &[_, lane]) => vec![widen(call, lane)?],
        ("__half2half2" | "__halves2half2", _) => all,
        ("__low2half" | "__low2half2", &[lane, _]) | ("__high2half" | "__high2half2", &[_, lane]) => vec![lane],
        ("__lowhigh2highlow", &[high, low])
        | ("__lows2half2", &[low, _, high, _])
        | ("__highs2half2", &[_, low, _, high]) => vec![low, high],
        ("__hneg" | "__hneg2", _) => each(call, &all, |call, lane| {
            let wide = call.b.convert(lane, Ty::U32);
            let flipped = call.b.binary_with(Binary::Xor, wide, SIGN);
            Ok(call.b.convert(flipped, Ty::U16))
        })?,
        ("__hisnan", &[lane]) => vec![widen(call, lane).map(|x| call.b.compare(Compare::Ne, x, x))?],
        ("__hisinf", &[lane]) => {
            let [up, down] = [INFINITY, INFINITY | SIGN].map(|bits| {
                let is_it = call.b.compare_with(Compare::Eq, lane, bits);
                call.b.convert(is_it, Ty::I32)
            });
            vec![call.b.binary(Binary::Sub, up, down)]
        }
        _ => operate(call, native, &operands)?,
    };
    let Some(value) = assemble(call.b, &lanes, ty) else {
        refuse!(
            BadIntrinsic,
            "'{}' does not have the signature of CUDA's '{native}'; compare 'lo' and 'hi' one by one",
            call.display()
        )
    };
    Ok(Some(if is_constructor { call.b.store(call.args[0], value) } else { value }))
}

/// Arithmetic and comparisons. No lanes stand for an operation that CUDA does not have.
fn operate(call: &mut Call, native: &str, operands: &[Vec<Value>]) -> Result<Vec<Value>> {
    let name = native.trim_start_matches("__h").trim_start_matches("operator").trim_end_matches("_sat");
    let name = name.trim_end_matches('2');
    let lanes = match (name, operands) {
        ("add" | "+", [_, _]) => arithmetic(call, "add", Binary::Add, operands)?,
        ("sub" | "-", [_, _]) => arithmetic(call, "subtract", Binary::Sub, operands)?,
        ("mul" | "*", [_, _]) => arithmetic(call, "multiply", Binary::Mul, operands)?,
        ("/", [_, _]) => arithmetic(call, "divide", Binary::Div, operands)?,
        ("fma", [_, _, _]) => arithmetic(call, "fma", Binary::Mul, operands)?,
        (_, [left, right]) => return compare(call, name, left, right),
        _ => Vec::new(),
    };
    if !native.ends_with("_sat") {
        return Ok(lanes);
    }
    each(call, &lanes, |call, lane| {
        let clamped = widen(call, lane).map(|x| call.native("__saturatef", &[x], Ty::F32))?;
        narrow(call, clamped)
    })
}

/// A third operand is added before the result is rounded.
fn arithmetic(call: &mut Call, name: &str, op: Binary, operands: &[Vec<Value>]) -> Result<Vec<Value>> {
    let count = operands.iter().map(Vec::len).max().expect("arithmetic has operands");
    let at = |lane: usize| operands.iter().filter_map(move |all| all.iter().copied().cycle().nth(lane));
    let (single, double) = (format!("hyb::half_{name}"), format!("hyb::half2_{name}"));
    let mut results = Vec::new();
    while results.len() < count {
        let (lane, args) = (results.len(), Vec::from_iter(at(results.len())));
        if count > 1 && call.support.knows(&double) {
            let words: Vec<_> = at(lane).zip(at(lane + 1)).map(|(low, high)| join(call.b, low, high)).collect();
            let word = call.native(&double, &words, Ty::U32);
            results.extend(lanes(call.b, word));
        } else if call.support.knows(&single) {
            results.push(call.native(&single, &args, Ty::U16));
        } else {
            // These have more than twice the digits, so rounding through them is the same as rounding once.
            let wide = if args.len() == 3 { Ty::F64 } else { Ty::F32 };
            let args = each(call, &args, |call, lane| widen(call, lane).map(|x| call.b.convert(x, wide)))?;
            let steps = args.iter().skip(1).zip([op, Binary::Add]);
            let exact = steps.fold(args[0], |left, (&right, op)| call.b.binary(op, left, right));
            results.push(narrow(call, exact)?);
        }
    }
    Ok(results)
}

/// In CUDA's names, a leading `b` asks about both lanes at once, and a final `u` is true of a NaN.
fn compare(call: &mut Call, name: &str, left: &[Value], right: &[Value]) -> Result<Vec<Value>> {
    use Compare::*;
    let (is_joint, is_unordered) = (name.starts_with('b'), name.ends_with('u'));
    // The relations that make it true, and those that make it false.
    let (ordered, opposite): (&[Compare], &[Compare]) = match name.trim_start_matches('b').trim_end_matches('u') {
        "eq" => (&[Eq], &[Lt, Gt]),
        "ne" => (&[Lt, Gt], &[Eq]),
        "lt" | "<" => (&[Lt], &[Ge]),
        "le" | "<=" => (&[Le], &[Gt]),
        "gt" | ">" => (&[Gt], &[Le]),
        "ge" | ">=" => (&[Ge], &[Lt]),
        _ => return Ok(Vec::new()),
    };
    let (gives_halves, mut flags) = (call.result() == call.method.owner, Vec::new());
    for (left, right) in pairs(left, right) {
        let (left, right, b) = (widen(call, left)?, widen(call, right)?, &mut *call.b);
        let never = b.bool(false);
        let any = (if is_unordered { opposite } else { ordered }).iter().fold(never, |any, &relation| {
            let holds = b.compare(relation, left, right);
            b.binary(Binary::Or, any, holds)
        });
        flags.push(if is_unordered { b.not(any) } else { any });
    }
    let b = &mut *call.b;
    let (one, zero) = (b.constant(Ty::U16, ONE), b.zero(Ty::U16));
    Ok(match () {
        () if is_joint => Vec::from_iter(flags.into_iter().reduce(|all, flag| b.binary(Binary::And, all, flag))),
        () if gives_halves => flags.into_iter().map(|flag| b.select(flag, one, zero)).collect(),
        () => flags,
    })
}

fn each(call: &mut Call, lanes: &[Value], change: impl Fn(&mut Call, Value) -> Result<Value>) -> Result<Vec<Value>> {
    lanes.iter().map(|&lane| change(call, lane)).collect()
}

fn widen(call: &mut Call, bits: Value) -> Result<Value> {
    if call.types().flavor == Flavor::Cuda {
        return Ok(call.native("hyb::half_to_float", &[bits], Ty::F32));
    }
    let half = call.b.ins(Op::Aggregate, &[bits], call.types().system("Half", &[])?);
    convert(call.b, half, Ty::F32)
}

fn narrow(call: &mut Call, value: Value) -> Result<Value> {
    if call.types().flavor == Flavor::Cuda {
        return Ok(call.native("hyb::half_from_float", &[value], Ty::U16));
    }
    let half = call.types().system("Half", &[])?;
    convert(call.b, value, half).map(|half| call.b.extract(half, 0))
}

/// To or from `System.Half`, by its own operator.
fn convert(b: &mut Builder, value: Value, to: Ty) -> Result<Value> {
    let (types, from) = (b.types(), b.ty(value));
    let operator = types.methods_named(types.system("Half", &[])?, "op_Explicit").into_iter().find(|&method| {
        types.signature(method).is_ok_and(|signature| signature.result == to && signature.parameters == [from])
    });
    b.call(operator.ok_or_else(|| problem!(MissingReference, "'Half' lacks a conversion"))?, &[value])
}

fn lanes(b: &mut Builder, value: Value) -> Vec<Value> {
    let value = if b.types().pointee(b.ty(value)).is_some() { b.load(value) } else { value };
    match vectors::lanes(b, value)[..] {
        [word] if b.ty(word) == Ty::U32 => {
            let high = b.binary_with(Binary::Shr, word, 16);
            vec![b.convert(word, Ty::U16), b.convert(high, Ty::U16)]
        }
        ref all => all.to_vec(),
    }
}

fn join(b: &mut Builder, low: Value, high: Value) -> Value {
    // Lanes that were split from one word go back as that word, which keeps `half2` code free of shuffling.
    if let ((Op::Convert, &[word]), (Op::Convert, &[shifted])) =
        ((&b.func[low].op, &b.func[low].args[..]), (&b.func[high].op, &b.func[high].args[..]))
        && b.func[shifted].op == Op::Binary(Binary::Shr)
        && b.func[shifted].args[0] == word
        && b.func.bits(b.func[shifted].args[1]) == Some(16)
        && b.ty(word) == Ty::U32
    {
        return word;
    }
    let [low, high] = [low, high].map(|lane| b.convert(lane, Ty::U32));
    let high = b.binary_with(Binary::Shl, high, 16);
    b.binary(Binary::Or, low, high)
}

fn assemble(b: &mut Builder, lanes: &[Value], ty: Ty) -> Option<Value> {
    let is_word = ty == Ty::U32 || b.types().upstream_name(ty).as_deref() == Some("half2");
    match *lanes {
        [low, ..] if is_word && b.ty(low) == Ty::U16 => {
            let word = join(b, low, lanes[lanes.len() - 1]);
            vectors::assemble(b, &[word], ty)
        }
        _ => vectors::assemble(b, lanes, ty),
    }
}
