//! Boxing and casts.

use super::Lifter;
use super::coerce::coerce;
use crate::diag::Result;
use crate::ir::{Binary, Builder, Op, Value};
use crate::metadata::Il;
use crate::refuse;
use crate::types::Ty;

/// Positions in a `Nullable<T>`.
const HAS_VALUE: u32 = 0;
const VALUE: u32 = 1;

impl Lifter<'_, '_> {
    pub(super) fn cast(&mut self, il: &Il) -> Result<Value> {
        let (Il::Box(token) | Il::Unbox(token) | Il::UnboxAny(token) | Il::CastClass(token) | Il::IsInstance(token)) =
            *il
        else {
            unreachable!("not a cast")
        };
        let (declared, value) = (self.resolve_sized(token)?, self.pop()?);
        let is_value_type = !self.types.is_reference(declared);
        match il {
            Il::Box(_) => self.box_value(value, declared),
            Il::IsInstance(_) => {
                Ok(self.cast_or_refuse(value, self.types.nullable_of(declared).unwrap_or(declared), false))
            }
            Il::Unbox(_) => self.unbox(value, declared),
            Il::UnboxAny(_) if is_value_type => self.unbox(value, declared).map(|address| self.b.load(address)),
            _ => Ok(self.cast_or_refuse(value, declared, true)),
        }
    }

    /// Going on after a cast that we refuse lets one run report the errors that follow it too.
    fn cast_or_refuse(&mut self, value: Value, to: Ty, must_fit: bool) -> Value {
        let ty = if self.types.is_reference(to) { self.types.repr(to) } else { self.types.object_pointer() };
        self.cast_reference(value, to, must_fit).unwrap_or_else(|problem| self.b.unsupported(problem, ty))
    }

    pub(super) fn box_value(&mut self, value: Value, declared: Ty) -> Result<Value> {
        let value = coerce(self.b, value, declared);
        if self.types.is_reference(declared) {
            return Ok(value);
        }
        let Some(inner) = self.types.nullable_of(declared) else { return self.b.boxed(value, declared) };
        let (has_value, value) = (self.b.extract(value, HAS_VALUE), self.b.extract(value, VALUE));
        let null = self.b.zero(self.types.pointer(self.types.image(inner)));
        self.b.conditional(has_value, |b| b.boxed(value, inner), |_| Ok(null))
    }

    /// The address of the value in a box.
    fn unbox(&mut self, object: Value, declared: Ty) -> Result<Value> {
        let object = coerce(self.b, object, self.types.object);
        self.types.layout(self.types.image(declared))?;
        let Some(inner) = self.types.nullable_of(declared) else {
            self.b.check_null(object)?;
            check_cast(self.b, object, self.types.image(declared))?;
            return Ok(self.b.unboxed(object, declared));
        };
        check_cast(self.b, object, inner)?;
        let is_set = self.b.is_set(object);
        let wrap = |b: &mut Builder| {
            let address = b.unboxed(object, inner);
            let fields = [b.bool(true), b.load(address)];
            Ok(b.ins(Op::Aggregate, &fields, declared))
        };
        let nullable = self.b.conditional(is_set, wrap, |b| Ok(b.zero(declared)))?;
        Ok(self.b.spill(nullable))
    }

    /// `(T)value` if `must_fit`, else `value as T`. For a value type, the result is still a box.
    fn cast_reference(&mut self, value: Value, to: Ty, must_fit: bool) -> Result<Value> {
        let (types, from) = (self.types, self.b.ty(value));
        let ty = if types.is_reference(to) { types.repr(to) } else { types.pointer(types.image(to)) };
        if self.b.func.bits(value) == Some(0) {
            return Ok(self.b.zero(ty));
        }
        if types.is_parallel_query(to) {
            refuse!(UnsupportedOperation, "a sequence on the device does not know whether it is a ParallelQuery"; "call AsParallel");
        }
        if must_fit && types.as_array(from).is_some() && types.as_array(to).is_some() {
            return cast_array(self.b, value, to);
        }
        // As in `array.Clone() as double[]`. An `int[]` may be an enum's array, or a `uint[]`, but passes for those.
        if from == ty && types.as_array(to).is_some_and(|(element, _)| !types.is_reference(element)) {
            return Ok(value);
        }
        if types.class_of(from).is_none() {
            // An array, a delegate or a `Type` has no header to ask.
            let cannot_fit = types.as_array(from).is_some_and(|(element, _)| {
                !types.is_reference(to)
                    || types.as_array(ty).is_some_and(|(other, _)| types.size(other) != types.size(element))
            });
            return match (must_fit, cannot_fit) {
                (true, _) => Ok(if to == types.object { value } else { coerce(self.b, value, to) }),
                (false, true) => Ok(self.b.zero(ty)),
                (false, false) => refuse!(
                    UnsupportedOperation,
                    "{} does not know its type on the device, so 'is' and 'as' cannot test it",
                    types.display_reference(from)
                ),
            };
        }
        if types.class_of(ty).is_none() && types.as_array(to).is_none() {
            refuse!(
                UnsupportedType,
                "no object on the device is a '{}'; keep the value in its own type",
                types.display(to)
            );
        }
        let fits = if must_fit {
            check_cast(self.b, value, to)?;
            if types.as_array(to).is_none() {
                return Ok(self.b.convert(value, ty));
            }
            self.b.is_set(value)
        } else {
            self.b.ins(Op::IsInstance(to), &[value], Ty::BOOL)
        };
        let null = self.b.zero(ty);
        if types.as_array(to).is_some() {
            let load = |b: &mut Builder| {
                let (address, always) = (b.unboxed(value, to), b.bool(true));
                let array = b.load(address);
                Ok(b.forget_exact_type(array, always))
            };
            return self.b.conditional(fits, load, |_| Ok(null));
        }
        let cast = self.b.convert(value, ty);
        Ok(self.b.select(fits, cast, null))
    }
}

/// `(T[])array`. A cast that can only fail does so in unchecked mode too.
fn cast_array(b: &mut Builder, array: Value, to: Ty) -> Result<Value> {
    let (types, ty) = (b.types(), b.types().repr(to));
    let [(own, own_rank), (wanted, rank)] = [b.ty(array), ty].map(|ty| types.as_array(ty).expect("an array type"));
    // .NET takes an `int[]` for a `uint[]`. A `System.Type` is a reference that we represent as a `long`.
    let are_alike = own == wanted || own.is_integer() && wanted.is_integer() && own.bits() == wanted.bits();
    let is_value = |ty: Ty| types.pointee(ty).is_none() && types.as_array(ty).is_none() && ty != Ty::DELEGATE;
    let may_be_types = own == Ty::I64 && wanted == types.object_pointer();
    if own_rank != rank || !are_alike && !may_be_types && (is_value(own) || is_value(wanted)) {
        let (is_set, text) = (b.is_set(array), format!("The array cannot be cast to {}.", types.display(to)));
        return b.fault_if(is_set, "InvalidCastException", &text, &[]).map(|()| b.zero(ty));
    }
    b.check_array_cast(array, ty)?;
    Ok(coerce(b, array, to))
}

/// Null passes. A cast that can only fail does so in unchecked mode too.
fn check_cast(b: &mut Builder, object: Value, to: Ty) -> Result<()> {
    let (fits, is_set) = (b.ins(Op::IsInstance(to), &[object], Ty::BOOL), b.is_set(object));
    if fits == is_set || !b.makes_checks() && b.func.bits(fits).is_none() {
        return Ok(());
    }
    let misfits = b.not(fits);
    let fails = b.binary(Binary::And, is_set, misfits);
    let (exception, text) =
        ("InvalidCastException", format!("The object cannot be cast to {}.", b.types().display(to)));
    if b.func.bits(fits).is_none() {
        b.check_operand(fails, exception, &text)
    } else {
        b.fault_if(fails, exception, &text, &[])
    }
}
