//! From values to expressions. C++ never decides a meaning: whatever can overflow is computed unsigned.

use super::Unit;
use super::data::{float_literal, integer_literal};
use super::tree::Expr;
use super::variables::Variables;
use crate::ir::MathFn;
use crate::ir::{Access, Binary, Builtin, Effects, Function, Native, NativeForm, Op, Value, eval};
use crate::program::FloatMode;
use crate::types::{Field, Flavor, Storage, Ty, Types};
use rustc_hash::FxHashSet;

pub struct Translator<'a> {
    pub unit: &'a Unit<'a>,
    pub func: &'a Function,
    pub variables: Variables,
    /// The number of edges into each block.
    pub arrivals: Vec<usize>,
    pub float_mode: FloatMode,
    /// The addresses in shared memory that are computed in 32 bits.
    pub narrowed: FxHashSet<Value>,
}

/// An integer expression and its type in C++. The value that it stands for is that, cast to the value's own type.
type Loose = (Expr, Ty);

/// Those that CUDA has a faster, approximate form of, for `float`.
const APPROXIMATE: [MathFn; 7] =
    [MathFn::Sin, MathFn::Cos, MathFn::Tan, MathFn::Exp, MathFn::Log, MathFn::Log2, MathFn::Log10];

impl<'a> Translator<'a> {
    fn types(&self) -> &'a Types<'a> {
        self.unit.module.types
    }

    fn ty(&self, value: Value) -> Ty {
        self.func[value].ty
    }

    /// The operation, if the value is computed on the spot.
    fn inline_op(&self, value: Value) -> Option<&'a Op> {
        Some(&self.func[value].op).filter(|op| self.variables.is_inline[value.index()] || op.needs_no_block())
    }

    fn cast(&self, ty: Ty, is_implicit: bool, expr: Expr) -> Expr {
        Expr::Cast(self.unit.type_name(ty), is_implicit, Box::new(expr))
    }

    fn settle(&self, (expr, own): Loose, ty: Ty) -> Expr {
        if own == ty { expr } else { self.cast(ty, true, expr) }
    }

    /// A use of a value, with exactly its type.
    pub fn value(&self, value: Value) -> Expr {
        self.settle(self.loose(value), self.ty(value))
    }

    /// What computes a value, with exactly its type.
    pub fn definition(&self, value: Value) -> Expr {
        self.settle(self.compute(value), self.ty(value))
    }

    fn loose(&self, value: Value) -> Loose {
        match self.inline_op(value) {
            Some(_) => self.compute(value),
            None => (Expr::Var(self.variables.of(value).expect("a value in use has a variable")), self.ty(value)),
        }
    }

    /// A use whose C++ value is right, and which C++ promotes to the right type.
    fn promoted(&self, value: Value) -> Expr {
        let ((expr, own), ty) = (self.loose(value), self.ty(value));
        match self.func.bits(value) {
            Some(0) if ty.primitive().is_none() => expr.converted().clone(),
            _ if ty == Ty::I32 && own.bits() < 32 && own != Ty::BOOL => expr,
            _ => self.settle((expr, own), ty),
        }
    }

    fn compute(&self, value: Value) -> Loose {
        let (data, types) = (&self.func[value], self.types());
        let (ty, args) = (data.ty, &data.args[..]);
        let exact = || args.iter().map(|&arg| self.value(arg)).collect::<Vec<_>>();
        let expr = match &data.op {
            Op::Const(bits) if ty.is_float() => float_literal(ty, *bits, false),
            Op::Const(bits) if ty.primitive().is_some() => {
                return (integer_literal(ty, *bits), if ty.is_integer() && ty.bits() < 32 { Ty::I32 } else { ty });
            }
            Op::Const(0) if types.is_scalar(ty) => self.cast(ty, true, Expr::atom("nullptr")),
            Op::Const(bits) if types.is_scalar(ty) => self.cast(ty, false, integer_literal(Ty::U64, *bits)),
            Op::Const(_) => Expr::atom(format!("{}{{}}", self.unit.type_name(ty))),
            Op::TypeId(_) | Op::MethodId(..) => Expr::atom(self.unit.id_name(&data.op)),
            Op::Global(_) => self.cast(
                ty,
                false,
                self.start(value, false).unwrap_or_else(|| self.place_of(value, &data.op, false).address()),
            ),
            Op::Slot(_) | Op::FieldAddress(_) | Op::Index => self.address(value),
            Op::Register(register, axis) => {
                Expr::atom(format!("{}.{}", register.name(), ["x", "y", "z"][usize::from(*axis)]))
            }
            Op::Not if ty == Ty::BOOL => self.value(args[0]).negated(),
            Op::Not => Expr::Prefix("~", Box::new(self.value(args[0]))),
            Op::Negate if ty.is_float() => Expr::Prefix("-", Box::new(self.value(args[0]))),
            Op::Negate => {
                return (
                    Expr::Prefix("-", Box::new(self.settle(self.loose(args[0]), ty.with_sign(false)))),
                    ty.with_sign(false),
                );
            }
            Op::Binary(op) if ty.is_float() => self.float_binary(*op, args[0], args[1]),
            Op::Binary(op) if ty == Ty::BOOL => match op {
                Binary::Xor => {
                    Expr::Compare(crate::ir::Compare::Ne, false, Box::new([self.value(args[0]), self.value(args[1])]))
                }
                _ => {
                    Expr::binary(if *op == Binary::And { "&&" } else { "||" }, self.value(args[0]), self.value(args[1]))
                }
            },
            Op::Binary(Binary::Min) => Expr::call("hyb::imin", exact()),
            Op::Binary(Binary::Max) => Expr::call("hyb::imax", exact()),
            Op::Binary(op) => return self.integer_binary(*op, args[0], args[1]),
            Op::Compare(op) => Expr::Compare(
                *op,
                self.ty(args[0]).is_float(),
                Box::new([self.promoted(args[0]), self.promoted(args[1])]),
            ),
            Op::Overflows(op) => Expr::call(&format!("hyb::{}_overflows", format!("{op:?}").to_lowercase()), exact()),
            Op::Convert => return self.convert(args[0], ty),
            Op::Bitcast => Expr::call(&format!("hyb::bit_cast<{}>", self.unit.type_name(ty)), exact()),
            Op::Select => Expr::Conditional(Box::new([0, 1, 2].map(|position| self.value(args[position])))),
            Op::Aggregate => self.unit.braced(ty, exact()),
            &Op::Extract(index) => {
                self.value(args[0]).member(self.unit.field_name(Field { owner: self.ty(args[0]), index }))
            }
            Op::Load(Access::Plain) => return (self.place(args[0], false), self.loaded_type(args[0], ty)),
            Op::Load(access) => self.call(
                &format!("hyb::load_{}", format!("{access:?}").to_lowercase()),
                data.op.own_effects(),
                exact(),
            ),
            Op::Store(access) => self.call(
                &format!("hyb::store_{}", format!("{access:?}").to_lowercase()),
                data.op.own_effects(),
                exact(),
            ),
            Op::Call(callee) => {
                let args = exact().iter().map(|arg| arg.converted().clone()).collect();
                self.call(self.unit.function_name(*callee), self.unit.effects_of(*callee), args)
            }
            Op::Lambda(callee) => self.lambda(*callee, exact()),
            Op::Native(native) => self.native(native, exact(), ty),
            op => unreachable!("{op:?} should have been lowered"),
        };
        (expr, ty)
    }

    /// A native struct's field may be declared as another type of the same size, such as `char`.
    fn loaded_type(&self, address: Value, ty: Ty) -> Ty {
        let is_native = matches!(self.inline_op(address), Some(Op::FieldAddress(field)) if matches!(self.types().layout_or_opaque(field.owner).storage, Storage::Native(_)));
        if is_native && ty.is_integer() && ty.bits() != 32 { ty.with_sign(!ty.is_signed()) } else { ty }
    }

    fn call(&self, function: &str, effects: Effects, mut items: Vec<Expr>) -> Expr {
        items.splice(0..0, effects.any(Effects::CONTEXT).then(|| Expr::atom("ctx")));
        Expr::List {
            open: format!("{function}("),
            items,
            close: ")".into(),
            has_effects: effects.any(Effects::OBSERVABLE),
        }
    }

    fn lambda(&self, id: crate::ir::FuncId, mut items: Vec<Expr>) -> Expr {
        let callee = self.unit.module.function(id);
        // The namer adds a final underscore only to reserved words, so these hide nothing.
        let params: Vec<_> = callee.params()[items.len()..]
            .iter()
            .zip(0..)
            .map(|(&param, index)| (self.unit.type_name(callee[param].ty), format!("x{index}_")))
            .collect();
        items.extend(params.iter().map(|(_, name)| Expr::atom(name)));
        let declared: Vec<_> = params.iter().map(|(ty, name)| format!("{ty} {name}")).collect();
        let call = self.call(self.unit.function_name(id), self.unit.effects_of(id), items);
        Expr::list(format!("[&]({}) {{ return ", declared.join(", ")), vec![call], "; }")
    }

    pub fn native(&self, native: &Native, mut args: Vec<Expr>, ty: Ty) -> Expr {
        let takes_arguments = !args.is_empty();
        let bit_cast = |to: &str, expr| Expr::call(&format!("hyb::bit_cast<{to}>"), vec![expr]);
        for (arg, counterpart) in args.iter_mut().zip(&native.counterparts) {
            *arg = counterpart.iter().fold(arg.clone(), |arg, counterpart| bit_cast(counterpart, arg));
        }
        let template = native
            .type_arguments
            .iter()
            .map(|&ty| self.unit.type_name(ty))
            .chain(native.functions.iter().map(|&id| self.unit.function_name(id).into()));
        let template = Some(template.collect::<Vec<_>>())
            .filter(|all| !all.is_empty() || native.builtin == Some(Builtin::Serve))
            .map(|all| format!("<{}>", all.join(", ")));
        let is_approximate = self.float_mode.is_fast && self.types().flavor == Flavor::Cuda && ty == Ty::F32;
        let name = match native.builtin {
            Some(Builtin::Math(function)) if is_approximate && APPROXIMATE.contains(&function) => {
                format!("__{}", function.name(ty))
            }
            _ => format!("{}{}", native.name, template.unwrap_or_default()),
        };
        let expr = match native.form {
            NativeForm::Constant if name.chars().all(|c| c.is_ascii_alphanumeric() || "_:.".contains(c)) => {
                Expr::atom(name)
            }
            NativeForm::Constant => Expr::atom(format!("({name})")),
            NativeForm::Member => {
                let object = args.remove(0);
                let call = self.call(&name, native.effects, args);
                Expr::binary(".", object.deref(), call)
            }
            _ => self.call(&name, native.effects, args),
        };
        if let Some(Some(counterpart)) = native.counterparts.last() {
            return bit_cast(&self.unit.type_name(ty), Expr::Cast(counterpart.clone(), false, Box::new(expr)));
        }
        // Only our own functions and the C library's are sure to return the declared type.
        let is_trusted = ty == Ty::VOID
            || matches!(native.builtin, Some(Builtin::Plan(_)))
            || !self.types().is_scalar(ty)
            || !native.effects.any(Effects::FOREIGN)
                && (ty.is_float() || native.name.starts_with("hyb::") && takes_arguments);
        if is_trusted { expr } else { self.cast(ty, ty.primitive().is_some(), expr) }
    }

    fn float_binary(&self, op: Binary, left: Value, right: Value) -> Expr {
        let (ty, [a, b]) = (self.ty(left), [left, right].map(|operand| self.value(operand)));
        let is_cuda = self.types().flavor == Flavor::Cuda;
        // nvcc fuses `*` into a sum, and first turns a division by a power of two into a product.
        let must_round = !self.float_mode.fuses && (is_cuda || self.unit.float_mode.fuses);
        let rounded =
            |name: &str, args| Expr::call(&format!("__{}{name}_rn", if ty == Ty::F32 { 'f' } else { 'd' }), args);
        let divisor = self.func.bits(right).map(|bits| eval::to_float(ty, bits));
        let reciprocal = divisor
            .filter(|divisor| divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs()))
            .map(f64::recip);
        match (op, reciprocal) {
            (Binary::Mul, _) if must_round => rounded("mul", vec![a, b]),
            (Binary::Div, Some(reciprocal)) if must_round => {
                rounded("mul", vec![a, float_literal(ty, eval::from_float(ty, reciprocal), false)])
            }
            (Binary::Div, _) if must_round && divisor.is_none_or(|divisor| divisor.to_bits() << 12 == 0) => {
                rounded("div", vec![a, b])
            }
            (Binary::Div, _) if self.float_mode.is_fast && ty == Ty::F32 && is_cuda => {
                Expr::call("__fdividef", vec![a, b])
            }
            // g++ rewrites `0.0 - (double)n` as `-(double)n`, which is -0 where `n` is 0.
            (Binary::Add | Binary::Sub, _)
                if !is_cuda
                    && [(left, right), (right, left)].iter().any(|&(one, other)| self.may_lose_sign(one, other)) =>
            {
                rounded(if op == Binary::Add { "add" } else { "sub" }, vec![a, b])
            }
            (Binary::Rem, _) => Expr::call("hyb::rem", vec![a, b]),
            _ => Expr::binary(symbol(op), a, b),
        }
    }

    /// Whether g++ could take one operand for a zero, and see enough of the other to rewrite their sum.
    fn may_lose_sign(&self, zero: Value, other: Value) -> bool {
        match self.func.bits(zero) {
            Some(bits) => eval::to_float(self.ty(zero), bits) == 0.0,
            None => self.may_fold(zero, 8) && !self.is_opaque(other) && self.func.bits(other).is_none(),
        }
    }

    /// g++ folds more than we do: library calls, and integers such as `n - n`.
    fn may_fold(&self, value: Value, depth: u32) -> bool {
        let data = &self.func[value];
        !self.is_opaque(value)
            && (depth == 0
                || !data.ty.is_float()
                || data.op == Op::Select
                || data.args.iter().all(|&arg| self.may_fold(arg, depth - 1)))
    }

    /// Whether it is written as a variable, a load or a call of ours, which g++'s parser does not look into.
    fn is_opaque(&self, value: Value) -> bool {
        let data = &self.func[value];
        matches!(data.op, Op::Load(_) | Op::Call(_))
            || self.variables.of(value).is_some_and(|var| self.variables.get(var).name.is_some())
    }

    fn integer_binary(&self, op: Binary, left: Value, right: Value) -> Loose {
        let ty = self.ty(left);
        let (unsigned, constant) = (ty.with_sign(false), self.func.bits(right));
        let is_negative = constant
            .is_some_and(|bits| (1..=1 << 20).contains(&eval::normalize(ty.with_sign(true), bits).wrapping_neg()));
        // `x + -1` reads better as `x - 1`.
        let (sign, literal) = match op {
            Binary::Add | Binary::AddExact if is_negative => {
                ("-", constant.map(|bits| eval::normalize(ty, bits.wrapping_neg())))
            }
            _ => (symbol(op), constant),
        };
        let second = |ty: Ty| {
            literal.map_or_else(|| self.promoted(right), |bits| integer_literal(ty, eval::normalize(ty, bits)))
        };
        match op {
            Binary::Shl | Binary::Shr
                if self.func.range(right).0 < 0 || self.func.range(right).1 >= ty.bits().into() =>
            {
                (
                    Expr::call(
                        if op == Binary::Shl { "hyb::shl" } else { "hyb::shr" },
                        vec![self.value(left), self.value(right)],
                    ),
                    ty,
                )
            }
            Binary::Shl => {
                (Expr::binary(sign, self.settle(self.loose(left), unsigned), self.promoted(right)), unsigned)
            }
            Binary::Shr => (Expr::binary(sign, self.promoted(left), self.promoted(right)), ty),
            Binary::Add | Binary::Sub | Binary::Mul if !self.cannot_overflow(op, left, right) => {
                let operand = |value: Value, literal: Option<u64>| match (literal, self.loose(value)) {
                    (Some(bits), _) => (integer_literal(unsigned, eval::normalize(unsigned, bits)), unsigned),
                    (_, (expr, own)) if own.bits() > ty.bits() => (self.cast(unsigned, true, expr), unsigned),
                    (_, loose) => loose,
                };
                let ((a, a_type), b) = (operand(left, self.func.bits(left)), operand(right, literal));
                // One unsigned operand makes the other so too.
                (Expr::binary(sign, a, if a_type == unsigned { b.0 } else { self.settle(b, unsigned) }), unsigned)
            }
            _ => (Expr::binary(sign, self.promoted(left), second(ty)), ty),
        }
    }

    fn cannot_overflow(&self, op: Binary, left: Value, right: Value) -> bool {
        let ((a_least, a_most), (b_least, b_most), (least, greatest)) =
            (self.func.range(left), self.func.range(right), eval::range(self.ty(left)));
        let corners = [(a_least, b_least), (a_least, b_most), (a_most, b_least), (a_most, b_most)];
        let apply = |(a, b): (i128, i128)| match op {
            Binary::Add => a.checked_add(b),
            Binary::Sub => a.checked_sub(b),
            _ => a.checked_mul(b),
        };
        let is_unsigned_already = [left, right]
            .into_iter()
            .any(|value| self.func.bits(value).is_none() && self.inline_op(value).is_some() && self.is_register(value));
        !is_unsigned_already
            && corners
                .into_iter()
                .all(|corner| apply(corner).is_some_and(|result| (least..=greatest).contains(&result)))
    }

    /// CUDA's indices are unsigned, and so is the arithmetic that people write with them.
    fn is_register(&self, value: Value) -> bool {
        self.ty(value).is_integer()
            && self.ty(value).bits() == 32
            && self.func[value].args.first().is_some_and(|&arg| matches!(self.inline_op(arg), Some(Op::Register(..))))
    }

    /// Whether nvcc, once it has inlined and folded, may find that an integer of 32 bits or more is `-x`.
    fn may_be_negation(&self, value: Value, depth: u32) -> bool {
        let data = &self.func[value];
        let is_positive = |&arg: &Value| self.func.bits(arg).is_some_and(|bits| bits as i64 > 0);
        let any_operand = || depth > 4 || data.args.iter().any(|&arg| self.may_be_negation(arg, depth + 1));
        match data.op {
            _ if !data.ty.is_integer() || data.ty.bits() < 32 => false,
            Op::Const(_) | Op::Register(..) | Op::Native(_) | Op::Bitcast => false,
            Op::Load(_) => !matches!(self.func[self.func.base(data.args[0])].op, Op::Extract(0) | Op::Global(_)),
            Op::Binary(Binary::Sub | Binary::Mul | Binary::Div | Binary::Shr) if is_positive(&data.args[1]) => {
                data.op != Op::Binary(Binary::Shr) && any_operand()
            }
            Op::Binary(Binary::Add | Binary::AddExact | Binary::And | Binary::Or | Binary::Shl) | Op::Convert => {
                any_operand()
            }
            _ => true,
        }
    }

    fn convert(&self, value: Value, to: Ty) -> Loose {
        let (types, from) = (self.types(), self.ty(value));
        let is_whole = |ty: Ty| ty.is_integer() || ty == Ty::BOOL;
        let expr = match () {
            () if types.flavor == Flavor::Cuda && to.bits() == 16 && self.may_be_negation(value, 0) => {
                let operand = self.settle(self.loose(value), Ty::I32).converted().clone();
                return (Expr::call("hyb::in_32_bits", vec![operand]), Ty::I32);
            }
            () if is_whole(from) && is_whole(to) => {
                return if to.bits() <= from.bits() { self.loose(value) } else { (self.value(value), from) };
            }
            () if types.flavor == Flavor::Omp && (from, to) == (Ty::F64, Ty::F32) => {
                Expr::call("hyb::to_float", vec![self.value(value)])
            }
            () if from.is_float() && to.is_integer() => {
                Expr::call(&format!("hyb::saturate<{}>", self.unit.type_name(to)), vec![self.value(value)])
            }
            () if types.pointee(from).is_some() && to.is_integer() && to.bits() < 64 => {
                return (self.cast(Ty::U64, false, self.value(value)), Ty::U64);
            }
            () => {
                let mut bases = std::iter::successors(types.pointee(from), |&image| {
                    types.class_of_image(image).and_then(|_| types.layout_or_opaque(image).base)
                });
                let is_upcast = types.pointee(to).is_some_and(|base| bases.any(|found| found == base));
                self.cast(to, is_upcast, self.value(value))
            }
        };
        (expr, to)
    }

    /// The array that an address is the start of, as something to index.
    fn start(&self, address: Value, is_written: bool) -> Option<Expr> {
        let args = &self.func[address].args;
        if self.func[address].op.builtin() == Some(Builtin::SharedAddress) {
            return Some(self.value(address));
        }
        match self.inline_op(address)? {
            Op::Slot(2..) => self.variables.of(address).map(Expr::Var),
            Op::Global(id) if !is_written && self.unit.module.global(*id).count.is_some() => {
                Some(Expr::atom(self.unit.global_name(*id)))
            }
            Op::Extract(0) if self.types().as_array(self.ty(args[0])).is_some() => Some(self.value(args[0])),
            Op::FieldAddress(field)
                if self.types().field(*field).count.is_some()
                    && self.types().layout_or_opaque(field.owner).storage != Storage::Bytes =>
            {
                Some(self.place(args[0], is_written).member(self.unit.field_name(*field)))
            }
            _ => None,
        }
    }

    /// The object at an address.
    pub fn place(&self, address: Value, is_written: bool) -> Expr {
        match self.inline_op(address) {
            Some(Op::Global(_)) if is_written => self.value(address).deref(),
            Some(Op::Index) => self.element(address, is_written, true),
            op => self.place_of(address, op.unwrap_or(&Op::Param), is_written),
        }
    }

    /// `op` is how the address is computed, if that is to be written out.
    fn place_of(&self, address: Value, op: &Op, is_written: bool) -> Expr {
        let data = &self.func[address];
        match (self.start(address, is_written), op) {
            (Some(array), _) => array.index(Expr::atom("0")),
            (_, Op::Slot(_)) => Expr::Var(self.variables.of(address).expect("a slot has a variable")),
            (_, Op::Global(id)) if self.unit.module.string_units(*id).is_some() => {
                self.cast(data.ty, false, Expr::atom(self.unit.global_name(*id)).address()).deref()
            }
            (_, Op::Global(id)) => Expr::atom(self.unit.global_name(*id)),
            (_, Op::FieldAddress(field)) if self.types().layout_or_opaque(field.owner).storage == Storage::Bytes => {
                let bytes = self.place(data.args[0], is_written).member("bytes");
                self.cast(
                    data.ty,
                    false,
                    bytes.index(Expr::atom(self.types().field(*field).offset.to_string())).address(),
                )
                .deref()
            }
            (_, Op::FieldAddress(field)) => {
                let member = self.place(data.args[0], is_written).member(self.unit.field_name(*field));
                if self.types().field(*field).count.is_some() { member.index(Expr::atom("0")) } else { member }
            }
            _ => self.value(address).deref(),
        }
    }

    /// An index that is used to access an array is not negative, so it can stay unsigned.
    fn element(&self, address: Value, is_written: bool, is_accessed: bool) -> Expr {
        let &[base, index] = &self.func[address].args[..] else { unreachable!("an index has two operands") };
        let (array, (position, own)) = (self.start(base, is_written), self.loose(index));
        let is_valid = is_accessed
            && array.is_some()
            && own == Ty::U32
            && self.ty(index) == Ty::I32
            && !matches!(self.func[base].op, Op::FieldAddress(_));
        let position = if is_valid || own != Ty::BOOL && eval::fits(own, self.ty(index)) {
            position
        } else {
            self.settle((position, own), self.ty(index))
        };
        if self.narrowed.contains(&address) {
            return Expr::call("hyb::shared_at", vec![self.value(base), position]).deref();
        }
        array.unwrap_or_else(|| self.value(base)).index(position)
    }

    fn address(&self, value: Value) -> Expr {
        let data = &self.func[value];
        let is_native = matches!(data.op, Op::FieldAddress(field) if matches!(self.types().layout_or_opaque(field.owner).storage, Storage::Native(_)));
        match data.op {
            Op::Index => self.element(value, true, false).address(),
            _ if is_native => self.cast(data.ty, false, self.place_of(value, &data.op, true).address()),
            _ => self.place_of(value, &data.op, true).address(),
        }
    }
}

fn symbol(op: Binary) -> &'static str {
    ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "+", "*"][op as usize]
}
