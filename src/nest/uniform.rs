//! Shows the analyses what is the same in all iterations, where the spelling hides it. No value changes.

use super::Draft;
use crate::analysis::{Affine, Atom, Loops, is_speculatable};
use crate::ir::{Binary, Block, Builder, Compare, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

pub fn expose_uniform_values(b: &mut Builder, draft: &mut Draft) {
    shifts_to_products(b, draft);
    cancel_indices(b, draft);
    capture_quotients(b, draft);
}

/// `y << log` becomes `y * (1 << log)`, which is a polynomial.
fn shifts_to_products(parent: &Builder, draft: &mut Draft) {
    let source = draft.clone();
    Builder::rewrite(parent.module, &mut draft.body, |b, inst| {
        let (Op::Binary(Binary::Shl), &[value, count]) = (&source.body[inst].op, &source.body[inst].args[..]) else {
            return None;
        };
        if b.ty(inst) != Ty::I32
            || source.is_uniform(value)
            || !source.is_uniform(count)
            || b.func.bits(count).is_some()
        {
            return None;
        }
        let (args, one) = (b.func[inst].args.clone(), b.int(1));
        let factor = b.binary(Binary::Shl, one, args[1]);
        Some(b.binary(Binary::Mul, args[0], factor))
    });
}

/// `(i + 1) * n - i * n`, which is the length of a range, becomes `n`.
fn cancel_indices(parent: &Builder, draft: &mut Draft) {
    let source = draft.clone();
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let is_difference =
        |&inst: &Value| source.body[inst].op == Op::Binary(Binary::Sub) && source.body[inst].ty == Ty::I32;
    let is_uniform = |atom| matches!(atom, Atom::Value(value) if source.is_uniform(value));
    let differences = source.body.insts().filter(is_difference).filter(|&inst| !source.is_uniform(inst));
    let cancelled = differences.filter(|&inst| affine.of(inst).atoms().all(is_uniform));
    let mut recomputer = Recomputer::in_place(&source.body, |value| source.body.params().contains(&value));
    Builder::insert(parent.module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| {
        for inst in cancelled {
            let value = recomputer.poly(b, &affine.of(inst));
            b.func.replace(inst, value);
        }
    });
    draft.body.apply_replacements();
    opt::simplify(parent.module, &mut draft.body);
}

/// The parent works out `data.Length / columns`. The checks of the divisor stay where they are.
fn capture_quotients(b: &mut Builder, draft: &mut Draft) {
    loop {
        let body = &draft.body;
        let is_uniform_quotient = |&inst: &Value| {
            matches!(body[inst].op, Op::Binary(Binary::Div | Binary::Rem))
                && !is_speculatable(body, inst)
                && body[inst].ty.bits() == 32
                && body[inst].args.iter().all(|&arg| draft.is_uniform(arg))
        };
        let Some(inst) = body.insts().find(is_uniform_quotient) else { return };
        let (Op::Binary(op), mut to_parent) = (body[inst].op.clone(), draft.to_parent()) else { return };
        let [dividend, divisor] = [0, 1].map(|position| to_parent.value(b, body[inst].args[position]));
        drop(to_parent);
        let quotient = divide_safely(b, op, dividend, divisor);
        let captured = draft.capture(b, quotient);
        draft.body.replace(inst, captured);
        draft.body.apply_replacements();
        opt::simplify(b.module, &mut draft.body);
    }
}

/// An integer `Div` or `Rem` that never traps. Where the plain one would, its result means nothing.
pub fn divide_safely(b: &mut Builder, op: Binary, dividend: Value, divisor: Value) -> Value {
    let (ty, is_zero) = (b.ty(divisor), b.compare_with(Compare::Eq, divisor, 0));
    let negates = if ty.is_signed() { b.compare_with(Compare::Eq, divisor, u64::MAX) } else { b.bool(false) };
    let (may_trap, one) = (b.binary(Binary::Or, is_zero, negates), b.constant(ty, 1));
    let divisor = b.select(may_trap, one, divisor);
    let result = b.binary(op, dividend, divisor);
    if op == Binary::Rem || !ty.is_signed() {
        return result;
    }
    let negated = b.ins(Op::Negate, &[dividend], ty);
    b.select(negates, negated, result)
}
