//! The members of `Spread`, by which the queries over the whole GPU speak to the compiler.

use super::{Call, Expansion};
use crate::ir::{Demand, Op, QueryMark};
use crate::types::Ty;

pub fn expand(call: &mut Call) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let b = &mut *call.b;
    let mark = match (call.name, call.args) {
        ("Succeeds", []) => QueryMark::Succeeds(Demand::Nothing),
        ("Loop", []) => QueryMark::Loop,
        ("TunedLoop", []) => QueryMark::TunedLoop,
        ("Reduction", []) => QueryMark::Reduction,
        ("Alone", []) => QueryMark::Alone,
        ("AtTop", _) => QueryMark::AtTop,
        ("Buffer", &[length]) => {
            let (element, _) = types.as_array(result).expect("it returns an array");
            let operands = [b.convert(length, Ty::I64), b.bool(true)];
            let data = b.ins(Op::Allocate, &operands, types.pointer(element));
            return Ok(Some(b.array_of(result, &[data, length])));
        }
        ("VersionOf", &[list]) => return super::sequences::field_named(b, list, "_version").map(Some),
        _ => return Ok(None),
    };
    Ok(Some(b.ins(mark.op(), call.args, result)))
}
