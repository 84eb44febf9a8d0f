//! Arithmetic, comparisons and numeric conversions.

use super::Lifter;
use super::coerce::{coerce, promote, view};
use crate::diag::Result;
use crate::ir::{Binary, Compare, Effects, Op, Value, eval};
use crate::metadata::{Condition, Il, Operator, Overflow, Primitive};
use crate::refuse;
use crate::types::Ty;

impl Lifter<'_, '_> {
    pub(super) fn arithmetic(&mut self, il: &Il, following: Option<&Il>) -> Result<Value> {
        Ok(match *il {
            Il::Binary(operator, overflow) => self.binary(operator, overflow)?,
            Il::Compare { condition, un } => self.compare(condition, un)?,
            Il::Convert(to, overflow) => self.convert(to, overflow)?,
            Il::Negate => {
                let value = self.pop_scalar()?;
                let value = if self.b.ty(value).is_float() { value } else { view(self.b, value, 32, true) };
                self.b.ins(Op::Negate, &[value], self.b.ty(value))
            }
            Il::Not => self.pop_integer().map(|value| promote(self.b, value)).map(|value| self.b.not(value))?,
            Il::ConvertUnsignedToFloat => {
                let value = self.pop_integer().map(|value| view(self.b, value, 32, false))?;
                let wants_single = following == Some(&Il::Convert(Primitive::F32, Overflow::Wrap));
                let rounds_once = wants_single && (self.b.ty(value).bits() < 64 || self.rounds_ulong_once());
                self.b.convert(value, if rounds_once { Ty::F32 } else { Ty::F64 })
            }
            _ => {
                let value = self.pop_scalar()?;
                let is_finite = self.b.native("isfinite", Effects::NONE, &[value], Ty::BOOL);
                let is_not = self.b.not(is_finite);
                self.b.fault_if(is_not, "OverflowException", "", &[])?;
                value
            }
        })
    }

    fn pop_scalar(&mut self) -> Result<Value> {
        match self.pop()? {
            value if self.types.is_scalar(self.b.ty(value)) => Ok(value),
            value => refuse!(InvalidIl, "a '{}' is used as a number", self.types.display(self.b.ty(value))),
        }
    }

    /// An integer or a `bool`; a pointer becomes an integer.
    pub(super) fn pop_integer(&mut self) -> Result<Value> {
        match self.pop_scalar()? {
            value if self.b.ty(value).is_float() => refuse!(InvalidIl, "a float is used as an integer"),
            value if self.is_pointer(value) => Ok(self.b.convert(value, Ty::U64)),
            value => Ok(value),
        }
    }

    /// What can be compared with zero or null.
    pub(super) fn pop_testable(&mut self) -> Result<Value> {
        let value = self.pop()?;
        self.stack.push(self.b.identity(value));
        self.pop_scalar()
    }

    fn is_pointer(&self, value: Value) -> bool {
        self.types.pointee(self.b.ty(value)).is_some()
    }

    /// Both operands as one type. Where the instruction does not fix the sign, they keep the one that they share.
    fn unify(&mut self, left: Value, right: Value, signed: Option<bool>) -> Result<(Value, Value)> {
        let (left, right) = (promote(self.b, left), promote(self.b, right));
        let (left_ty, right_ty) = (self.b.ty(left), self.b.ty(right));
        if left_ty.is_float() != right_ty.is_float() {
            refuse!(InvalidIl, "an instruction mixes an integer and a float");
        }
        if left_ty.is_float() {
            let ty = if left_ty == right_ty { left_ty } else { Ty::F64 };
            return Ok((self.b.convert(left, ty), self.b.convert(right, ty)));
        }
        let bits = left_ty.bits().max(right_ty.bits());
        let mut variables = [left, right].into_iter().filter(|&value| self.b.func.bits(value).is_none()).peekable();
        let shared = variables.peek().is_none() || variables.any(|value| self.b.ty(value).is_signed());
        let [left, right] = [left, right].map(|value| {
            let extended = view(self.b, value, bits, signed.unwrap_or(true) || self.b.func.bits(value).is_some());
            self.b.convert(extended, Ty::integer(bits, signed.unwrap_or(shared)))
        });
        Ok((left, right))
    }

    fn binary(&mut self, operator: Operator, overflow: Overflow) -> Result<Value> {
        let (right, left) = (self.pop_scalar()?, self.pop_scalar()?);
        let (op, signed) = match operator {
            Operator::Add => (Binary::Add, None),
            Operator::Sub => (Binary::Sub, None),
            Operator::Mul => (Binary::Mul, None),
            Operator::Div | Operator::DivUnsigned => (Binary::Div, Some(operator == Operator::Div)),
            Operator::Rem | Operator::RemUnsigned => (Binary::Rem, Some(operator == Operator::Rem)),
            Operator::And => (Binary::And, None),
            Operator::Or => (Binary::Or, None),
            Operator::Xor => (Binary::Xor, None),
            Operator::Shl => (Binary::Shl, None),
            Operator::Shr | Operator::ShrUnsigned => (Binary::Shr, Some(operator == Operator::Shr)),
        };
        let is_bitwise = matches!(op, Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr);
        if (is_bitwise || overflow != Overflow::Wrap) && [left, right].iter().any(|&value| self.b.ty(value).is_float())
        {
            refuse!(InvalidIl, "a float is used as an integer");
        }
        match (op, self.is_pointer(left), self.is_pointer(right)) {
            (Binary::Add | Binary::Sub, true, false) => return self.move_pointer(left, right, op == Binary::Sub),
            (Binary::Add, false, true) => return self.move_pointer(right, left, false),
            (Binary::Shl | Binary::Shr, ..) => {
                let value = view(
                    self.b,
                    left,
                    32,
                    signed.unwrap_or(self.b.ty(left).is_signed() || self.b.ty(left).bits() < 32),
                );
                let count = view(self.b, right, 32, true);
                let count = self.b.convert(count, Ty::I32);
                return Ok(self.b.binary(op, value, count));
            }
            _ if is_bitwise && self.b.ty(left) == Ty::BOOL && self.b.ty(right) == Ty::BOOL => {
                return Ok(self.b.binary(op, left, right));
            }
            _ => {}
        }
        let signed = if overflow == Overflow::Wrap { signed } else { Some(overflow == Overflow::Signed) };
        let (left, right) = self.unify(left, right, signed)?;
        if overflow != Overflow::Wrap {
            let overflows = self.b.ins(Op::Overflows(op), &[left, right], Ty::BOOL);
            self.b.fault_if(overflows, "OverflowException", "", &[])?;
        }
        if matches!(op, Binary::Div | Binary::Rem) && !self.b.ty(left).is_float() && self.b.makes_checks() {
            self.check_division(left, right)?;
        }
        Ok(self.b.binary(op, left, right))
    }

    fn move_pointer(&mut self, pointer: Value, bytes: Value, backwards: bool) -> Result<Value> {
        if self.b.ty(bytes).is_float() {
            refuse!(InvalidIl, "a float is added to a pointer");
        }
        let bytes = view(self.b, bytes, 64, true);
        let bytes = if backwards { self.b.ins(Op::Negate, &[bytes], Ty::I64) } else { bytes };
        Ok(self.b.offset_bytes(pointer, bytes))
    }

    fn check_division(&mut self, dividend: Value, divisor: Value) -> Result<()> {
        let is_zero = self.b.compare_with(Compare::Eq, divisor, 0);
        self.b.check_operand(is_zero, "DivideByZeroException", "")?;
        if self.b.ty(divisor).is_signed() {
            let is_least = self.b.compare_with(Compare::Eq, dividend, eval::range(self.b.ty(dividend)).0 as u64);
            let is_minus_one = self.b.compare_with(Compare::Eq, divisor, u64::MAX);
            let overflows = self.b.binary(Binary::And, is_least, is_minus_one);
            self.b.check_operand(overflows, "OverflowException", "")?;
        }
        Ok(())
    }

    pub(super) fn compare(&mut self, condition: Condition, un: bool) -> Result<Value> {
        let op = match condition {
            Condition::Eq if un => Compare::Ne,
            Condition::Eq => Compare::Eq,
            Condition::Ge => Compare::Ge,
            Condition::Gt => Compare::Gt,
            Condition::Le => Compare::Le,
            Condition::Lt => Compare::Lt,
        };
        if let [.., left, right] = self.stack[..]
            && [left, right].iter().all(|&value| self.b.ty(value) == Ty::DELEGATE && self.b.func.bits(value).is_none())
        {
            refuse!(UnsupportedOperation, "a delegate has no identity on the device; compare delegates with '=='");
        }
        let (right, left) = (self.pop_testable()?, self.pop_testable()?);
        let (left, right) = match (self.is_pointer(left), self.is_pointer(right)) {
            (true, true) if self.b.func.bits(left) == Some(0) => (self.b.convert(left, self.b.ty(right)), right),
            (true, true) => (left, self.b.convert(right, self.b.ty(left))),
            _ if self.b.ty(left) == Ty::BOOL && self.b.ty(right) == Ty::BOOL && op.is_equality() => (left, right),
            _ if self.b.ty(left) == Ty::BOOL && self.b.func.bits(right) == Some(0) => {
                (left, coerce(self.b, right, Ty::BOOL))
            }
            _ => self.unify(left, right, (!op.is_equality()).then_some(!un))?,
        };
        if self.b.ty(left).is_float() && un && !op.is_equality() {
            let ordered = self.b.compare(op.negated(), left, right);
            return Ok(self.b.not(ordered));
        }
        Ok(self.b.compare(op, left, right))
    }

    fn convert(&mut self, target: Primitive, overflow: Overflow) -> Result<Value> {
        let (value, to) = (self.pop_scalar()?, self.types.repr(Ty::of(target)));
        if self.is_pointer(value) && matches!(target, Primitive::NInt | Primitive::NUInt) {
            return Ok(value);
        }
        let is_float_to_small = self.b.ty(value).is_float() && to.bits() < 32;
        let saturates_small = is_float_to_small && overflow == Overflow::Wrap && self.saturates_small_integers();
        let b = &mut *self.b;
        let (least, greatest) = eval::range(to);
        if b.ty(value).is_float() {
            if overflow != Overflow::Wrap {
                let wide = b.convert(value, Ty::F64);
                // One below the least `long` is no double, so there the bound itself is allowed.
                let is_above = if to == Ty::I64 {
                    b.compare_with(Compare::Ge, wide, (least as f64).to_bits())
                } else {
                    b.compare_with(Compare::Gt, wide, ((least - 1) as f64).to_bits())
                };
                let is_below = b.compare_with(Compare::Lt, wide, ((greatest + 1) as f64).to_bits());
                let fits = b.binary(Binary::And, is_above, is_below);
                let overflows = b.not(fits);
                b.fault_if(overflows, "OverflowException", "", &[])?;
            }
            let mut value = if is_float_to_small { b.convert(value, Ty::I32) } else { value };
            if saturates_small {
                for (beyond, bound) in [(Compare::Lt, least), (Compare::Gt, greatest)] {
                    let bound = b.int(bound as i32);
                    let is_beyond = b.compare(beyond, value, bound);
                    value = b.select(is_beyond, bound, value);
                }
            }
            return Ok(b.convert(value, to));
        }
        let signed = match overflow {
            Overflow::Wrap => to.is_signed() || to.is_float(),
            _ => overflow == Overflow::Signed,
        };
        let value = view(b, value, 32, signed);
        if overflow != Overflow::Wrap {
            let (own_least, own_greatest) = eval::range(b.ty(value));
            let is_below = b.compare_with(Compare::Lt, value, least.max(own_least) as u64);
            let is_above = b.compare_with(Compare::Gt, value, greatest.min(own_greatest) as u64);
            let overflows = b.binary(Binary::Or, is_below, is_above);
            b.fault_if(overflows, "OverflowException", "", &[])?;
        }
        Ok(b.convert(value, to))
    }

    /// `(byte)298f` is 255 from .NET 11 on. Before, a float saturated to `int`, and that was cut down to 42.
    fn saturates_small_integers(&self) -> bool {
        let saturates = self.dotnet_version() >= 11;
        let (from, to) = if saturates { (Some(11), None) } else { (None, Some(10)) };
        self.note_dependence("casts of out-of-range floats to byte, sbyte, short, ushort or char", from, to);
        saturates
    }

    /// .NET 9 makes a `double` of a `ulong` on its way to `float`. .NET 8 does so only on some processors.
    fn rounds_ulong_once(&self) -> bool {
        let what = "casts of ulong to float";
        match self.dotnet_version() {
            ..=8 => {}
            9 => self.note_dependence(what, Some(9), Some(9)),
            _ => self.note_dependence(what, Some(10), None),
        }
        self.dotnet_version() != 9
    }

    fn dotnet_version(&self) -> u16 {
        self.types.loader.dotnet_version(self.method.def.assembly)
    }

    /// .NET's own methods are noted as a whole, where they are called.
    fn note_dependence(&self, what: &str, from: Option<u16>, to: Option<u16>) {
        if !self.types.is_library(self.method.owner) {
            self.b.module.provenance.add_dependence(what, from, to);
        }
    }
}
