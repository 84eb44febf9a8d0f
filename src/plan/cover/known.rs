//! What the host can say of a kernel's integers before a launch: their value, or else their least or greatest.

use crate::analysis::{Induction, Loops, ObjectField, element_of};
use crate::ir::{Access, Binary, Block, Builder, Function, Loc, Module, Op, Register, Role, Value};
use crate::plan::{FieldUses, HostField, Kernel, Part};
use crate::types::Ty;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

pub const MAX_DEPTH: u32 = 40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Least,
    Greatest,
}

impl End {
    pub fn opposite(self) -> End {
        if self == End::Least { End::Greatest } else { End::Least }
    }
}

pub struct Known<'a> {
    module: &'a Module<'a>,
    kernel: &'a Kernel,
    uses: &'a FieldUses,
    loops: &'a Loops<'a>,
    /// Holds all that is worked out. Its parameters are the kernel's, and then the fields.
    pub host: Function,
    pub fields: IndexMap<HostField, Value>,
    values: FxHashMap<Value, Option<Value>>,
    ends: FxHashMap<(Value, End), Option<Value>>,
}

impl<'a> Known<'a> {
    pub fn new(module: &'a Module<'a>, kernel: &'a Kernel, uses: &'a FieldUses, loops: &'a Loops<'a>) -> Known<'a> {
        let (func, mut host) = (loops.func, Function::new(loops.func.method, Role::Launch, Ty::I64));
        let copy =
            |&param: &Value| (param, Some(host.add_param(Block::ENTRY, func[param].ty, func[param].name.clone())));
        let values = func.params().iter().map(copy).collect();
        Known { module, kernel, uses, loops, host, fields: IndexMap::new(), values, ends: FxHashMap::default() }
    }

    pub fn builder(&mut self) -> Builder<'_> {
        Builder::new(self.module, &mut self.host, Block::ENTRY, Loc::NONE)
    }

    pub fn constant(&mut self, value: i64) -> Value {
        self.builder().constant(Ty::I64, value as u64)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.builder().binary(op, a, b)
    }

    pub fn plus(&mut self, value: Value, offset: i64) -> Value {
        self.builder().binary_with(Binary::Add, value, offset as u64)
    }

    pub fn register(&mut self, register: Register, axis: u8) -> Value {
        let b = &mut self.builder();
        let value = b.ins(Op::Register(register, axis), &[], Ty::U32);
        b.convert(value, Ty::I64)
    }

    /// An integer that is the same in all threads, as a `long` that is small enough to compute with.
    pub fn exactly(&mut self, value: Value) -> Option<Value> {
        const MOST: u64 = 1 << 48;
        let (ty, value) = (Some(self.loops.func[value].ty).filter(|ty| ty.is_integer())?, self.value(value, 0)?);
        let b = &mut self.builder();
        let value = if b.func.range(value).1 > MOST.into() && ty.bits() == 64 {
            b.binary_with(Binary::Min, value, MOST)
        } else {
            value
        };
        Some(b.convert(value, Ty::I64))
    }

    fn value(&mut self, value: Value, depth: u32) -> Option<Value> {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let data = &self.loops.func[value];
        let copy = match data.op {
            _ if depth > MAX_DEPTH || data.ty.is_float() => None,
            Op::Load(Access::Plain | Access::Speculative) => self.read(value, depth + 1),
            Op::Const(_)
            | Op::Register(Register::BlockDim | Register::GridDim, _)
            | Op::Extract(_)
            | Op::Select
            | Op::Binary(_)
            | Op::Negate
            | Op::Not
            | Op::Convert
            | Op::Compare(_) => {
                let args: Option<Vec<_>> = data.args.iter().map(|&arg| self.value(arg, depth + 1)).collect();
                args.map(|args| self.builder().ins(data.op.clone(), &args, data.ty))
            }
            _ => None,
        };
        self.values.insert(value, copy);
        copy
    }

    /// Has the host read what a load gives, if the kernel never changes it.
    fn read(&mut self, load: Value, depth: u32) -> Option<Value> {
        let (func, types) = (self.loops.func, self.module.types);
        let (address, ty) = (func[load].args[0], func[load].ty);
        let (holder, part) = if !self.module.options.host.inspects_arguments {
            return None;
        } else if let Some(found) = ObjectField::at(self.module, func, address) {
            let is_fixed = self.uses.find(self.kernel.id(), found.outermost).is_none_or(|found| !found.assigns);
            is_fixed.then_some((found.object, Part::Field(found.offset)))?
        } else if let Some((rows, None)) = element_of(self.module, func, address) {
            types.as_array(ty).map(|_| (rows, Part::FirstRow))?
        } else {
            let (base, offset) = func.constant_offset(types, address)?;
            let position = func.params().iter().position(|&param| param == base)?;
            let usage = self.module.summary(self.kernel.id())?.params[position];
            let is_fixed = self.kernel.block.references[position] && !usage.writes && !usage.captures;
            (base, Part::Field(u32::try_from(offset).ok().filter(|_| is_fixed)?))
        };
        let holder = self.value(holder, depth)?;
        let field = HostField { holder: self.host.params().iter().position(|&param| param == holder)?, part, ty };
        let name = match func[address].op {
            Op::FieldAddress(field) => crate::types::authors_name(&types.field(field).name).into(),
            _ => "value".into(),
        };
        Some(*self.fields.entry(field).or_insert_with(|| self.host.add_param(Block::ENTRY, ty, Some(name))))
    }

    /// Over all threads. Factors, divisors and steps are taken to be positive unless they are constants that are not.
    pub fn end(&mut self, value: Value, end: End, depth: u32) -> Option<Value> {
        if let Some(&known) = self.ends.get(&(value, end)) {
            return known;
        }
        let is_open = depth <= MAX_DEPTH && self.loops.func[value].ty.is_integer();
        let found = is_open.then(|| self.exactly(value).or_else(|| self.find_end(value, end, depth + 1))).flatten();
        self.ends.insert((value, end), found);
        found
    }

    fn find_end(&mut self, value: Value, end: End, depth: u32) -> Option<Value> {
        let func = self.loops.func;
        let (inner, outer) = if end == End::Least { (Binary::Max, Binary::Min) } else { (Binary::Min, Binary::Max) };
        let both = |known: &mut Self, op, a, b, end_of_b| {
            let (a, b) = (known.end(a, end, depth)?, known.end(b, end_of_b, depth)?);
            Some(known.binary(op, a, b))
        };
        match (&func[value].op, &func[value].args[..]) {
            (Op::Register(..) | Op::Binary(Binary::Rem | Binary::And), _) if end == End::Least => {
                Some(self.constant(0))
            }
            (&Op::Register(Register::ThreadIdx, axis), _) => {
                let size = self.register(Register::BlockDim, axis);
                Some(self.plus(size, -1))
            }
            (Op::Binary(Binary::Rem | Binary::And), &[_, b]) => self.end(b, end, depth),
            (Op::Convert, &[a]) => self.end(a, end, depth),
            (Op::Negate, &[a]) => self.end(a, end.opposite(), depth).map(|a| self.negated(a)),
            (Op::Binary(Binary::Add | Binary::AddExact), &[a, b]) => both(self, Binary::Add, a, b, end),
            (Op::Binary(Binary::Sub), &[a, b]) => both(self, Binary::Sub, a, b, end.opposite()),
            (Op::Binary(Binary::Mul | Binary::MulExact), &[a, b]) if func.range(b).1 > 0 => {
                both(self, Binary::Mul, a, b, end)
            }
            (&Op::Binary(op @ (Binary::Shl | Binary::Shr | Binary::Div)), &[a, b]) => {
                let (a, factor) = (self.end(a, end, depth)?, self.factor(op, b)?);
                Some(self.binary(if op == Binary::Shl { Binary::Mul } else { Binary::Div }, a, factor))
            }
            (&Op::Binary(op), &[a, b]) if op == inner => {
                both(self, inner, a, b, end).or_else(|| self.end(a, end, depth)).or_else(|| self.end(b, end, depth))
            }
            (&Op::Binary(op), &[a, b]) if op == outer => both(self, outer, a, b, end),
            (Op::Select, &[_, a, b]) => both(self, outer, a, b, end),
            (Op::Param, _) => self.end(self.start_at(value, end)?, end, depth),
            _ => None,
        }
    }

    pub fn negated(&mut self, value: Value) -> Value {
        self.builder().ins(Op::Negate, &[value], Ty::I64)
    }

    /// What an operation multiplies or divides by, and at least 1.
    pub fn factor(&mut self, op: Binary, operand: Value) -> Option<Value> {
        let (value, one) = (self.exactly(operand).filter(|_| self.loops.func.range(operand).1 > 0)?, self.constant(1));
        let b = &mut self.builder();
        Some(match op {
            Binary::Shl | Binary::Shr => {
                let count = b.convert(value, Ty::I32);
                b.binary(Binary::Shl, one, count)
            }
            _ if b.func.range(value).0 > 0 => value,
            _ => b.binary(Binary::Max, value, one),
        })
    }

    /// The first value of a loop's counter, if that is this end of its values.
    pub fn start_at(&self, param: Value, end: End) -> Option<Value> {
        let Induction { start, step, .. } = self.loops.induction(self.loops.headed_by(param)?, param)?;
        let goes_up = step.subtracted.is_empty() && step.added.iter().all(|&step| self.loops.func.range(step).1 > 0);
        start.filter(|_| goes_up == (end == End::Least))
    }
}
