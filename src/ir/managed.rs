//! Builds what .NET gives a meaning to: objects, arrays, calls and the checks around them.

use super::handlers::CallOperands;
use super::{Binary, Builder, Cause, Compare, Fault, Op, Value};
use crate::diag::Result;
use crate::types::{Field, Method, Ty};

impl Builder<'_> {
    /// A zeroed instance of a class, or a box for a value type.
    pub fn new_object(&mut self, class: Ty) -> Value {
        let one = self.constant(Ty::I64, 1);
        let object = self.ins(Op::Allocate, &[one], self.types().pointer(self.types().image(class)));
        let (header, id) = (self.field_address(object, self.types().header()), self.type_id(class));
        self.store(header, id);
        object
    }

    pub fn type_of(&mut self, object: Value) -> Value {
        let header = self.field_address(object, self.types().header());
        self.load(header)
    }

    /// Calls a method with arguments that have its parameters' representations, or are other pointers.
    pub fn call(&mut self, method: Method, args: &[Value]) -> Result<Value> {
        let (types, CallOperands { own: args, handlers, extra }) = (self.types(), self.call_operands(args));
        let parameters = types.parameters(method)?;
        if parameters.len() != args.len() {
            crate::refuse!(
                InvalidIl,
                "'{}' is called with the wrong number of arguments",
                types.display_method(method)
            );
        }
        let mut fitted = Vec::new();
        for (&arg, declared) in args.iter().zip(parameters) {
            // A delegate that takes an array can have a method that takes one of its interfaces.
            let (ty, arg) = (types.repr(declared), self.box_array(arg, declared).unwrap_or(arg));
            if ty != self.ty(arg) && !(types.is_scalar(ty) && types.is_scalar(self.ty(arg))) {
                crate::refuse!(
                    UnsupportedOperation,
                    "'{}' cannot take {} on the device",
                    types.display_method(method),
                    types.display_reference(self.ty(arg))
                );
            }
            fitted.push(self.convert(arg, ty));
        }
        fitted.extend(extra);
        Ok(self.ins(
            Op::Call(self.module.declare_under(method, &handlers)),
            &fitted,
            types.repr(types.signature(method)?.result),
        ))
    }

    /// Like `call`, but the first argument is an object, which for a method of a value type is a box.
    pub fn call_on_object(&mut self, method: Method, args: &[Value]) -> Result<Value> {
        let mut args = args.to_vec();
        if !self.types().is_reference(method.owner) {
            self.types().layout(self.types().image(method.owner))?;
            args[0] = self.unboxed(args[0], method.owner);
        }
        self.call(method, &args)
    }

    /// Calls the method behind a delegate whose target is `target`.
    pub fn invoke(&mut self, method: Method, is_virtual: bool, target: Value, args: &[Value]) -> Result<Value> {
        let (types, signature) = (self.types(), self.types().signature(method)?);
        let bound = [&[target], args].concat();
        if is_virtual {
            Ok(self.ins(Op::CallVirtual(method), &bound, types.repr(signature.result)))
        } else if types.parameters(method)?.len() == self.call_operands(args).own.len() {
            self.call(method, args)
        } else if signature.has_this {
            self.call_on_object(method, &bound)
        } else {
            self.call(method, &bound)
        }
    }

    /// The result of a call that we bound late, as the type that the call site expects.
    pub fn fit_result(&mut self, result: Result<Value>, ty: Ty) -> Value {
        match result {
            Ok(value) if self.ty(value) == ty => value,
            Ok(value) if [self.ty(value), ty].iter().all(|&ty| self.types().pointee(ty).is_some()) => {
                self.convert(value, ty)
            }
            // A delegate that returns an interface can have a method that returns an array.
            Ok(value)
                if let Some(array) = self.returned_array(value).filter(|_| ty == self.types().object_pointer()) =>
            {
                self.box_unless_null(value, array)
            }
            Ok(value) => {
                let (from, to) = (self.types().display(self.ty(value)), self.types().display(ty));
                self.unsupported(
                    crate::problem!(UnsupportedType, "a '{from}' cannot be returned as a '{to}' on the device"),
                    ty,
                )
            }
            Err(problem) => self.unsupported(problem, ty),
        }
    }

    /// The declared result of a call, if that is a `T[]`.
    fn returned_array(&self, call: Value) -> Option<Ty> {
        let Op::Call(callee) = self.func[call].op else { return None };
        let declared = self.types().signature(self.module.method(callee)?).ok()?.result;
        matches!(self.types().as_array(declared), Some((_, 1))).then_some(declared)
    }

    pub fn boxed(&mut self, value: Value, declared: Ty) -> Result<Value> {
        self.types().layout(self.types().image(declared))?;
        let object = self.new_object(declared);
        let address = self.unboxed(object, declared);
        self.store(address, value);
        Ok(object)
    }

    /// The address of the value in a box.
    pub fn unboxed(&mut self, object: Value, declared: Ty) -> Value {
        self.field_address(object, Field { owner: self.types().image(declared), index: 0 })
    }

    /// A zeroed array with these lengths, which are of any integer type.
    pub fn new_array(&mut self, ty: Ty, lengths: &[Value]) -> Result<Value> {
        let (element, _) = self.types().as_array(ty).expect("an array type");
        self.types().layout(element)?;
        let (mut count, mut fields) = (self.constant(Ty::I64, 1), Vec::new());
        for &length in lengths {
            let unsigned = self.convert(length, self.ty(length).with_sign(false));
            let is_bad = self.compare_with(Compare::Gt, unsigned, i32::MAX as u64);
            self.fault_if(is_bad, "OverflowException", "An array cannot have the length {}.", &[length])?;
            fields.push(self.convert(length, Ty::I32));
            let wide = self.convert(length, Ty::I64);
            count = self.binary(Binary::Mul, count, wide);
            let is_huge = if fields.len() > 1 {
                self.compare_with(Compare::Gt, count, u32::MAX.into())
            } else {
                self.bool(false)
            };
            self.fault_if(is_huge, "OutOfMemoryException", "Array dimensions exceeded supported range.", &[])?;
        }
        fields.insert(0, self.ins(Op::Allocate, &[count], self.types().pointer(element)));
        Ok(self.array_of(ty, &fields))
    }

    /// The number of elements in all dimensions, as an `int`, or as a `uint` above rank 1.
    pub fn element_count(&mut self, array: Value) -> Value {
        let (_, rank) = self.types().as_array(self.ty(array)).expect("an array");
        let first = self.extract(array, 1);
        (2..=rank).fold(first, |count, field| {
            let length = self.extract(array, field);
            let (count, length) = (self.convert(count, Ty::U32), self.convert(length, Ty::U32));
            self.binary(Binary::Mul, count, length)
        })
    }

    /// The address of an element of an array of any rank.
    pub fn element_address(&mut self, array: Value, indices: &[Value]) -> Result<Value> {
        self.check_null(array)?;
        let mut operands = Vec::new();
        for (&index, field) in indices.iter().zip(1..) {
            let length = self.extract(array, field);
            self.check_index(index, length)?;
            operands.extend([length, index]);
        }
        let position = if let [index] = *indices { index } else { self.ins(Op::Subscripts, &operands[1..], Ty::I64) };
        let data = self.extract(array, 0);
        Ok(self.index(data, position))
    }

    /// Moves a pointer by a number of bytes, in whole elements where that can be seen to be the same.
    pub fn offset_bytes(&mut self, pointer: Value, bytes: Value) -> Value {
        let size = i64::from(self.types().size(self.pointee(pointer)));
        let is_sized =
            self.pointee(pointer) != Ty::VOID && self.types().class_of_image(self.pointee(pointer)).is_none();
        match self.divide_exactly(bytes, size).filter(|_| is_sized) {
            Some(count) => self.index(pointer, count),
            None => {
                let start = self.cast_pointer(pointer, Ty::U8);
                let moved = self.index(start, bytes);
                self.convert(moved, self.ty(pointer))
            }
        }
    }

    fn divide_exactly(&mut self, value: Value, by: i64) -> Option<Value> {
        let inst = self.func[value].clone();
        match inst.op {
            _ if by == 1 => Some(value),
            Op::Const(bits) if bits as i64 % by == 0 => Some(self.constant(inst.ty, (bits as i64 / by) as u64)),
            _ if inst.ty.bits() < 64 => None,
            Op::Convert if self.ty(inst.args[0]).is_integer() => self
                .divide_exactly(inst.args[0], by)
                .map(|part| self.convert(part, inst.ty))
                .filter(|_| self.ty(inst.args[0]).bits() == 64),
            Op::Negate => self.divide_exactly(inst.args[0], by).map(|part| self.ins(Op::Negate, &[part], inst.ty)),
            Op::Binary(Binary::Mul) => [(0, 1), (1, 0)].into_iter().find_map(|(factor, other)| {
                self.func.bits(inst.args[factor])?;
                let factor = self.divide_exactly(inst.args[factor], by)?;
                Some(self.binary(Binary::Mul, inst.args[other], factor))
            }),
            _ => None,
        }
    }

    pub fn check_null(&mut self, reference: Value) -> Result<()> {
        self.check_null_as(reference, "NullReferenceException")
    }

    pub fn check_null_as(&mut self, reference: Value, exception: &str) -> Result<()> {
        let may_be_empty =
            self.module.options.host.sends_empty_as_null && self.types().as_array(self.ty(reference)).is_some();
        // The C# compiler makes a closure before it uses one, and a check would keep it from being taken apart.
        let is_closure = self.types().class_of(self.ty(reference)).is_some_and(|class| self.types().is_closure(class));
        if !self.makes_checks() || may_be_empty || is_closure {
            return Ok(());
        }
        let is_set = self.is_set(reference);
        let is_null = self.not(is_set);
        self.check(Cause::Null, is_null, exception, "", &[])
    }

    pub fn check_index(&mut self, index: Value, length: Value) -> Result<()> {
        if !self.makes_checks() {
            return Ok(());
        }
        let [position, bound] =
            [index, length].map(|value| self.convert(value, Ty::integer(self.ty(index).bits().max(32), false)));
        let is_outside = self.compare(Compare::Ge, position, bound);
        self.check(
            Cause::Index,
            is_outside,
            "IndexOutOfRangeException",
            "Index {} was outside the bounds of the array (length {}).",
            &[index, length],
        )
    }

    /// Throws `System.<exception>` if the condition holds. Each `{}` in the text is one of the values.
    pub fn fault_if(&mut self, condition: Value, exception: &str, text: &str, values: &[Value]) -> Result<()> {
        self.check(Cause::Thrown, condition, exception, text, values)
    }

    /// The same, where .NET would not throw, so that no handler may catch it.
    pub fn abort_if(&mut self, condition: Value, exception: &str, text: &str, values: &[Value]) -> Result<()> {
        let value_types: Vec<_> = values.iter().map(|&value| self.ty(value)).collect();
        let fault = Fault::clone(&*self.module.fault(Cause::Thrown, exception, text, &value_types)?);
        self.ins(Op::Fault(Fault { can_be_caught: false, ..fault }.into()), &[&[condition], values].concat(), Ty::VOID);
        Ok(())
    }

    /// The same, for a check that only checked mode makes.
    pub fn check_operand(&mut self, condition: Value, exception: &str, text: &str) -> Result<()> {
        self.check(Cause::Operand, condition, exception, text, &[])
    }

    fn check(&mut self, cause: Cause, condition: Value, exception: &str, text: &str, values: &[Value]) -> Result<()> {
        let value_types: Vec<_> = values.iter().map(|&value| self.ty(value)).collect();
        let fault = self.module.fault(cause, exception, text, &value_types)?;
        self.ins(Op::Fault(fault), &[&[condition], values].concat(), Ty::VOID);
        Ok(())
    }
}
