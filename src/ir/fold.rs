//! Local simplification: what an instruction comes to, given how its operands were computed.

use super::{Access, Binary, Builder, Compare, Fault, Function, Global, Op, Value, eval};
use crate::types::{Storage, Ty, Types};
use std::rc::Rc;

impl Function {
    /// An address as a base and a constant number of bytes; `None` if an index varies.
    pub fn constant_offset(&self, types: &Types, mut address: Value) -> Option<(Value, i64)> {
        let mut offset = 0i64;
        loop {
            address = self.uncast(address);
            let inst = &self[address];
            let step = match inst.op {
                Op::FieldAddress(field) => types.field(field).offset.into(),
                Op::Index => {
                    (self.bits(inst.args[1])? as i64).checked_mul(types.size(types.pointee(inst.ty)?).into())?
                }
                _ => return Some((address, offset)),
            };
            offset = offset.checked_add(step)?;
            address = inst.args[0];
        }
    }

    /// The least and the greatest value that an integer can have, from a look at how it was made.
    pub fn range(&self, value: Value) -> (i128, i128) {
        self.range_within(value, 5)
    }

    fn range_within(&self, value: Value, depth: u32) -> (i128, i128) {
        let (inst, whole) = (&self[value], eval::range(self[value].ty));
        let of = |position: usize| self.range_within(inst.args[position], depth - 1);
        let narrowed = match inst.op {
            Op::Const(bits) => (eval::to_integer(inst.ty, bits), eval::to_integer(inst.ty, bits)),
            Op::Register(super::Register::ThreadIdx, _) => (0, 1023),
            Op::Register(super::Register::BlockDim, _) => (1, 1024),
            Op::Register(..) => (0, i32::MAX.into()),
            _ if depth == 0 || inst.ty.is_float() => whole,
            Op::Convert if !self[inst.args[0]].ty.is_float() => of(0),
            Op::Binary(Binary::And) => {
                match [of(0), of(1)].into_iter().filter(|range| range.0 >= 0).map(|range| range.1).min() {
                    Some(greatest) => (0, greatest),
                    None => whole,
                }
            }
            Op::Binary(Binary::Mul) if inst.ty == Ty::I64 => {
                let (a, b) = (of(0), of(1));
                let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1];
                (corners.into_iter().fold(i128::MAX, i128::min), corners.into_iter().fold(i128::MIN, i128::max))
            }
            Op::Select => {
                let (a, b) = (of(1), of(2));
                (a.0.min(b.0), a.1.max(b.1))
            }
            Op::Binary(op @ (Binary::Min | Binary::Max | Binary::Add | Binary::AddExact | Binary::Sub)) => {
                let (a, b) = (of(0), of(1));
                match op {
                    Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
                    Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
                    Binary::Sub => (a.0 - b.1, a.1 - b.0),
                    _ => (a.0 + b.0, a.1 + b.1),
                }
            }
            _ => whole,
        };
        if narrowed.0 >= whole.0 && narrowed.1 <= whole.1 { narrowed } else { whole }
    }
}

impl Builder<'_> {
    /// The value that an instruction can be replaced by. It may append simpler instructions to compute it.
    pub fn fold(&mut self, op: &Op, args: &[Value], ty: Ty) -> Option<Value> {
        if (args.len() <= 2 || *op == Op::Subscripts) && args.iter().all(|&arg| self.func.bits(arg).is_some()) {
            let known: smallvec::SmallVec<[_; 2]> =
                args.iter().map(|&arg| (self.ty(arg), self.func.bits(arg).unwrap_or(0))).collect();
            if let Some(bits) = eval::evaluate(op, ty, &known) {
                return Some(self.func.constant(Op::Const(bits), ty));
            }
        }
        match (op, args) {
            (Op::Not, &[a]) => self.fold_not(a),
            (Op::Binary(op), &[a, b]) if !ty.is_float() => self.fold_binary(*op, a, b),
            (Op::Compare(op), &[a, b]) if !self.ty(a).is_float() => self.fold_compare(*op, a, b),
            (Op::Overflows(Binary::Mul), &[a, b]) => {
                let ((a_least, a), (b_least, b)) = (self.func.range(a), self.func.range(b));
                let fits = a_least >= 0 && b_least >= 0 && a.checked_mul(b)? <= eval::range(self.ty(args[0])).1;
                fits.then(|| self.bool(false))
            }
            (Op::Convert, &[a]) => self.fold_convert(a, ty),
            (Op::Bitcast, &[a]) => self.operand_of(a, &Op::Bitcast).filter(|&inner| self.ty(inner) == ty),
            (Op::Select, &[_, a, b]) if a == b => Some(a),
            (Op::Select, &[condition, a, b]) => self.func.bits(condition).map(|bits| if bits != 0 { a } else { b }),
            (Op::Aggregate, _) => self.fold_aggregate(args, ty),
            (Op::Extract(index), &[whole]) => match self.func[whole].op {
                Op::Aggregate => Some(self.take_part(whole, *index as usize)),
                Op::Const(0) => Some(self.zero(ty)),
                _ => None,
            },
            // The null that it may be instead has been checked for, or is the author's to rule out.
            (&Op::FieldAddress(field), &[object]) if self.func.unless_null(object) != self.func.uncast(object) => {
                Some(self.field_address(self.func.unless_null(object), field))
            }
            (Op::Index, &[pointer, index]) => self.fold_index(pointer, index),
            (Op::Load(Access::Plain | Access::Unaligned), &[address]) => self.fold_load(address, ty),
            (Op::IsInstance(class), &[object]) => self.fold_is_instance(object, *class),
            (Op::Fault(_), _) if self.func.bits(args[0]) == Some(0) => Some(self.nothing()),
            (Op::Throw(super::Origin::Here), &[exception]) => {
                let exception = self.func.uncast(exception);
                self.is_only_text(exception).then(|| self.throw_as_text(exception))
            }
            (Op::Text(message), _) => {
                self.flatten(op, message, args).map(|(message, args)| self.ins(Op::Text(message), &args, ty))
            }
            (Op::Print(message), _) => {
                self.flatten(op, message, args).map(|(message, args)| self.ins(Op::Print(message), &args, ty))
            }
            (Op::Describe(message), [object, values @ ..]) => {
                let (message, mut args) = self.flatten(op, message, values)?;
                args.insert(0, *object);
                Some(self.ins(Op::Describe(message), &args, ty))
            }
            (Op::Fault(fault), [condition, values @ ..]) if fault.order == super::Order::Any => {
                let (message, mut args) = self.flatten(op, &fault.message, values)?;
                args.insert(0, *condition);
                Some(self.ins(Op::Fault(Rc::new(Fault { message, ..Fault::clone(fault) })), &args, ty))
            }
            _ => None,
        }
    }

    fn operand_of(&self, value: Value, op: &Op) -> Option<Value> {
        (self.func[value].op == *op).then(|| self.func[value].args[0])
    }

    fn fold_not(&mut self, value: Value) -> Option<Value> {
        let args = self.func[value].args.clone();
        match self.func[value].op {
            Op::Not => Some(args[0]),
            Op::Compare(op) if op.is_equality() || !self.ty(args[0]).is_float() => {
                Some(self.compare(op.negated(), args[0], args[1]))
            }
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let ty = self.ty(a);
        if matches!(op, Min | Max) {
            let [lesser, greater] = [[a, b], [b, a]]
                .into_iter()
                .find(|&[one, other]| a == b || self.func.range(one).1 <= self.func.range(other).0)?;
            return Some(if op == Min { lesser } else { greater });
        }
        let ones = eval::normalize(ty, u64::MAX);
        let commutes = matches!(op, Add | AddExact | Mul | MulExact | And | Or | Xor);
        let (variable, constant) = if commutes && self.func.bits(a).is_some() { (b, a) } else { (a, b) };
        let Some(bits) = self.func.bits(constant) else {
            // The C# compiler masks a variable count itself, and so does our shift.
            let count = self.func[b].clone();
            let is_masked =
                count.op == Op::Binary(And) && self.func.bits(count.args[1]) == Some(u64::from(ty.bits()) - 1);
            return (matches!(op, Shl | Shr) && is_masked).then(|| self.binary(op, a, count.args[0]));
        };
        match op {
            Add | AddExact | Sub | Or | Xor | Shl | Shr if bits == 0 => Some(variable),
            Add | Sub => self.fold_offsets(variable, if op == Add { bits } else { bits.wrapping_neg() }),
            Mul | MulExact | Div if bits == 1 => Some(variable),
            Mul | MulExact | And if bits == 0 => Some(constant),
            And if bits == ones => Some(variable),
            Or if bits == ones => Some(constant),
            Shl | Shr if bits >= ty.bits().into() => Some(self.binary_with(op, a, bits & u64::from(ty.bits() - 1))),
            _ => None,
        }
    }

    /// `x - 1 + 1`. A sum that the author named stays, for the reader's sake.
    fn fold_offsets(&mut self, sum: Value, outer: u64) -> Option<Value> {
        let data = &self.func[sum];
        let (&Op::Binary(op @ (Binary::Add | Binary::Sub)), &[x, inner], None) = (&data.op, &data.args[..], &data.name)
        else {
            return None;
        };
        let inner = self.func.bits(inner)?;
        let total = if op == Binary::Add { outer.wrapping_add(inner) } else { outer.wrapping_sub(inner) };
        Some(self.binary_with(Binary::Add, x, total))
    }

    fn fold_compare(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        if a == b {
            return Some(self.bool(eval::compare(op, 0, 0)));
        }
        if op.is_equality() && self.are_distinct(a, b) {
            return Some(self.bool(op == Compare::Ne));
        }
        let ((a_least, a_greatest), (b_least, b_greatest)) = (self.func.range(a), self.func.range(b));
        let extremes = [eval::compare(op, a_least, b_greatest), eval::compare(op, a_greatest, b_least)];
        if extremes[0] == extremes[1] && (!op.is_equality() || a_greatest < b_least || b_greatest < a_least) {
            return Some(self.bool(extremes[0]));
        }
        let bits = self.func.bits(b)?;
        match op {
            Compare::Eq | Compare::Ne if bits == 0 && self.func.unless_null(a) != self.func.uncast(a) => {
                let choice = self.func[self.func.uncast(a)].args.clone();
                let is_set = self.is_set(choice[1]);
                let is_set = self.binary(Binary::And, choice[0], is_set);
                Some(if op == Compare::Ne { is_set } else { self.not(is_set) })
            }
            // `cgt.un` with zero is how IL says "not zero".
            Compare::Gt | Compare::Le if bits == 0 && !ty.is_signed() => {
                Some(self.compare(if op == Compare::Gt { Compare::Ne } else { Compare::Eq }, a, b))
            }
            Compare::Eq | Compare::Ne if ty == Ty::BOOL => {
                Some(if (op == Compare::Eq) == (bits == 1) { a } else { self.not(a) })
            }
            Compare::Eq | Compare::Ne => {
                let inner = self.operand_of(a, &Op::Convert)?;
                let from = self.ty(inner);
                let is_lossless = from == Ty::BOOL || !from.is_float() && from.bits() == ty.bits();
                is_lossless.then(|| self.compare_with(op, inner, bits))
            }
            _ => None,
        }
    }

    fn are_distinct(&self, a: Value, b: Value) -> bool {
        let is_zero = |value| self.func.bits(value) == Some(0);
        let is_id = |value: Value| matches!(self.func[value].op, Op::TypeId(_) | Op::MethodId(..));
        is_id(a) && is_id(b) || is_zero(b) && self.is_never_null(a) || is_zero(a) && self.is_never_null(b)
    }

    pub fn is_never_null(&self, value: Value) -> bool {
        use Op::*;
        let op = &self.func[self.func.uncast(value)].op;
        self.types().is_scalar(self.ty(value))
            && self.ty(value).bits() == 64
            && matches!(
                op,
                Slot(_)
                    | Global(_)
                    | Static(_)
                    | Allocate
                    | AllocateShared(_)
                    | TypeId(_)
                    | MethodId(..)
                    | Text(_)
                    | Exception { .. }
            )
    }

    fn fold_convert(&mut self, value: Value, to: Ty) -> Option<Value> {
        let middle = self.ty(value);
        if middle == to {
            return Some(value);
        }
        let inner = self.operand_of(value, &Op::Convert)?;
        let from = self.ty(inner);
        let keeps_value = eval::fits(from, middle) || from == Ty::F32 && middle == Ty::F64;
        let only_truncates = ![from, middle, to].into_iter().any(Ty::is_float) && to.bits() <= middle.bits();
        // C++ casts only 64-bit integers to and from pointers.
        let is_castable = [from, to].iter().all(|ty| ty.primitive().is_some())
            || [from, to].iter().all(|ty| ty.bits() == 64 && !ty.is_float());
        ((keeps_value || only_truncates) && is_castable).then(|| self.convert(inner, to))
    }

    /// A field of a value that was put together here. The whole may now go unused, so the part remembers its name.
    fn take_part(&mut self, whole: Value, index: usize) -> Value {
        let (data, part) = (&self.func[whole], self.func[whole].args[index]);
        if let Some(name) = data.name.as_ref().or(data.part_name.as_ref())
            && !self.types().is_generated(data.ty)
            && !self.types().is_substitute(data.ty)
        {
            let layout = self.types().layout_or_opaque(data.ty);
            let field = crate::types::plain_field_name(&layout.fields[index].name);
            self.func.suggest_part_name(part, Some(format!("{name}_{field}").into()));
        }
        part
    }

    fn fold_aggregate(&mut self, fields: &[Value], ty: Ty) -> Option<Value> {
        if fields.iter().all(|&field| self.func.bits(field) == Some(0)) {
            return Some(self.zero(ty));
        }
        let whole = self.operand_of(fields[0], &Op::Extract(0)).filter(|&whole| self.ty(whole) == ty)?;
        fields
            .iter()
            .zip(0..)
            .all(|(&field, index)| self.operand_of(field, &Op::Extract(index)) == Some(whole))
            .then_some(whole)
    }

    fn fold_index(&mut self, pointer: Value, index: Value) -> Option<Value> {
        if self.func.bits(index) == Some(0) {
            return Some(pointer);
        }
        // An index is extended by its own sign, and at 64 bits the sign no longer matters.
        let inner = self.operand_of(index, &Op::Convert).filter(|&inner| self.ty(inner).is_integer())?;
        let is_same = self.ty(index).bits() == 64 || eval::fits(self.ty(inner), self.ty(index));
        is_same.then(|| self.index(pointer, inner))
    }

    /// The class of an object, or the type in a box, where it is certain unless the object is null.
    pub fn exact_type(&self, object: Value) -> Option<Ty> {
        let (types, source) = (self.types(), self.func.unless_null(object));
        let class = types.class_of(self.ty(source))?;
        let is_made_here =
            matches!(self.func[source].op, Op::Allocate | Op::Slot(_) | Op::Global(_) | Op::Exception { .. });
        (is_made_here || types.is_sealed(class)).then_some(class)
    }

    fn fold_is_instance(&mut self, object: Value, class: Ty) -> Option<Value> {
        if self.func.bits(object) == Some(0) {
            return Some(self.bool(false));
        }
        let known = self.types().class_of(self.ty(self.func.unless_null(object)))?;
        match self.types().is_assignable(known, class).ok()? {
            true => Some(self.is_set(object)),
            false if self.types().are_unrelated(known, class) => Some(self.bool(false)),
            false => self.exact_type(object).map(|_| self.bool(false)),
        }
    }

    fn fold_load(&mut self, address: Value, ty: Ty) -> Option<Value> {
        if self.func[address].op == Op::FieldAddress(self.types().header()) {
            return self.exact_type(self.func[address].args[0]).map(|class| self.type_id(class));
        }
        // Generic code asks whether `default(T)` is null by way of a local.
        if let Some(last) = self.func[self.block].insts.last().map(|&last| &self.func[last])
            && last.op == Op::Store(Access::Plain)
            && last.args[0] == address
            && self.func.bits(last.args[1]).is_some()
        {
            return Some(last.args[1]);
        }
        let Op::Global(id) = self.func[self.func.base(address)].op else { return None };
        let (_, offset) = self.func.constant_offset(self.types(), address)?;
        self.read(&self.module.global(id), offset.try_into().ok()?, ty)
    }

    fn read(&mut self, global: &Global, offset: u32, ty: Ty) -> Option<Value> {
        let end = offset.checked_add(self.types().size(ty))?;
        let bytes = global.bytes.get(offset as usize..end as usize)?;
        if !self.types().is_scalar(ty) {
            let layout = Some(self.types().layout_or_opaque(ty)).filter(|layout| layout.storage == Storage::Fields)?;
            let fields: Option<Vec<_>> =
                layout.fields.iter().map(|field| self.read(global, offset + field.offset, field.ty)).collect();
            return Some(self.ins(Op::Aggregate, &fields?, ty));
        }
        let link = match global.links.range(offset.saturating_sub(7)..end).next() {
            None => return Some(self.constant(ty, eval::from_bytes(ty, bytes))),
            Some((&at, _)) if at != offset || ty.bits() != 64 || ty.is_float() => return None,
            Some((_, Op::Global(id))) => self.global(*id),
            Some((_, id)) => self.ins(id.clone(), &[], Ty::I64),
        };
        Some(self.convert(link, ty))
    }
}
