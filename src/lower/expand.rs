//! Spells out the operations that exist only for the analyses.

use crate::ir::{Access, Binary, Builder, Function, Module, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

pub fn expand_abstractions(module: &Module, func: &mut Function) {
    let source = func.clone();
    Builder::rewrite(module, func, |b, inst| {
        let args = b.func[inst].args.clone();
        match b.func[inst].op {
            Op::Subscripts => Some(position(b, &args)),
            // The arena zeroes all that it gives.
            Op::Allocate if args.len() > 1 => Some(b.ins(Op::Allocate, &args[..1], b.ty(inst))),
            Op::Load(Access::Speculative) => {
                let ty = b.ty(inst);
                // In C++ even the address of a field of null is an error, so it too is computed under the test.
                let load = |b: &mut Builder| {
                    let is_address = |value: Value| matches!(source[value].op, Op::FieldAddress(_) | Op::Index);
                    let address =
                        Recomputer::in_place(&source, |value| !is_address(value)).value(b, source[inst].args[0]);
                    Ok(b.load(address))
                };
                Some(b.conditional(args[1], load, |b| Ok(b.zero(ty))).expect("neither arm can fail"))
            }
            _ => None,
        }
    });
    opt::simplify(module, func);
}

/// An array has fewer than 2^32 elements, so this cannot wrap.
fn position(b: &mut Builder, operands: &[Value]) -> Value {
    let parts: Vec<_> = operands.iter().map(|&operand| b.convert(operand, Ty::U32)).collect();
    let position = parts[1..].chunks(2).fold(parts[0], |rows, pair| {
        let start = b.binary(Binary::Mul, rows, pair[0]);
        b.binary(Binary::Add, start, pair[1])
    });
    b.convert(position, Ty::I64)
}
