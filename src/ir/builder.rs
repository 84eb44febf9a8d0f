//! Appends instructions to a block, folding them as it goes.

use super::{Access, Binary, Block, Compare, Edge, Effects, Exit, ExitKind, Function, GlobalId, Loc, LoopKind};
use super::{Handlers, Module, Op, Value, eval};
use crate::diag::{Problem, Result};
use crate::types::{Field, Ty, Types};
use std::rc::Rc;

pub struct Builder<'a> {
    pub module: &'a Module<'a>,
    pub func: &'a mut Function,
    pub block: Block,
    pub loc: Loc,
    /// While a method is lifted: those around the instruction, if there are any.
    pub handlers: Option<Rc<Handlers>>,
}

impl<'a> Builder<'a> {
    pub fn new(module: &'a Module<'a>, func: &'a mut Function, block: Block, loc: Loc) -> Builder<'a> {
        Builder { module, func, block, loc, handlers: None }
    }

    /// Goes through a function's instructions. Where `change` gives a value, what it built takes the instruction's
    /// place; it may leave the builder in a new block, where the rest then goes. Says whether anything changed.
    pub fn rewrite(
        module: &Module,
        func: &mut Function,
        mut change: impl FnMut(&mut Builder, Value) -> Option<Value>,
    ) -> bool {
        let mut changed = false;
        for block in super::graph::reverse_postorder(func) {
            let insts = func.take_insts(block);
            let exit = std::mem::take(&mut func[block].exit);
            let mut builder = Builder::new(module, func, block, Loc::NONE);
            for inst in insts {
                builder.func.resolve_args(inst);
                builder.loc = builder.func[inst].loc;
                match change(&mut builder, inst) {
                    Some(new) => {
                        builder.func.replace(inst, new);
                        changed = true;
                    }
                    None => builder.func.blocks[builder.block.index()].insts.push(inst),
                }
            }
            builder.func.blocks[builder.block.index()].exit = exit;
        }
        func.apply_replacements();
        changed
    }

    /// Builds before the instruction at a position of a block.
    pub fn insert<T>(
        module: &Module,
        func: &mut Function,
        block: Block,
        position: usize,
        loc: Loc,
        build: impl FnOnce(&mut Builder) -> T,
    ) -> T {
        let (rest, exit) = (func[block].insts.split_off(position), std::mem::take(&mut func[block].exit));
        let mut builder = Builder::new(module, func, block, loc);
        let result = build(&mut builder);
        let end = builder.block;
        func[end].insts.extend(rest);
        func[end].exit = exit;
        result
    }

    pub fn types(&self) -> &'a Types<'a> {
        self.module.types
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.func[value].ty
    }

    pub fn ins(&mut self, op: Op, args: &[Value], ty: Ty) -> Value {
        if op.is_constant() {
            return self.func.constant(op, ty);
        }
        self.fold(&op, args, ty).unwrap_or_else(|| {
            let floats = op.needs_no_block();
            let value = self.func.add(op, args, ty, self.loc);
            if !floats {
                self.func[self.block].insts.push(value);
            }
            value
        })
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        // An aggregate can be 0 too.
        self.func.constant(Op::Const(if bits == 0 { 0 } else { eval::normalize(ty, bits) }), ty)
    }

    pub fn int(&mut self, value: i32) -> Value {
        self.constant(Ty::I32, value as u64)
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Ty::BOOL, value.into())
    }

    pub fn zero(&mut self, ty: Ty) -> Value {
        self.func.zero(ty)
    }

    /// The result of what has none.
    pub fn nothing(&mut self) -> Value {
        self.zero(Ty::VOID)
    }

    pub fn global(&mut self, id: GlobalId) -> Value {
        let ty = self.types().pointer(self.module.global(id).ty);
        self.ins(Op::Global(id), &[], ty)
    }

    pub fn type_id(&mut self, declared: Ty) -> Value {
        self.ins(Op::TypeId(declared), &[], Ty::I64)
    }

    pub fn slot(&mut self, ty: Ty) -> Value {
        self.ins(Op::Slot(1), &[], self.types().pointer(ty))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.ins(Op::Binary(op), &[a, b], self.ty(a))
    }

    /// With a constant for the second operand.
    pub fn binary_with(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let b = self.constant(if matches!(op, Binary::Shl | Binary::Shr) { Ty::I32 } else { self.ty(a) }, bits);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.ins(Op::Compare(op), &[a, b], Ty::BOOL)
    }

    pub fn compare_with(&mut self, op: Compare, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.compare(op, a, b)
    }

    pub fn not(&mut self, value: Value) -> Value {
        self.ins(Op::Not, &[value], self.ty(value))
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.ins(Op::Select, &[condition, then, otherwise], self.ty(then))
    }

    pub fn convert(&mut self, value: Value, to: Ty) -> Value {
        if self.ty(value) == to { value } else { self.ins(Op::Convert, &[value], to) }
    }

    pub fn cast_pointer(&mut self, pointer: Value, pointee: Ty) -> Value {
        self.convert(pointer, self.types().pointer(pointee))
    }

    pub fn pointee(&self, pointer: Value) -> Ty {
        self.types().pointee(self.ty(pointer)).expect("a pointer")
    }

    /// Whether a value is not zero, false or null.
    pub fn is_set(&mut self, value: Value) -> Value {
        let value = self.identity(value);
        self.compare_with(Compare::Ne, value, 0)
    }

    /// The scalar in an array or a delegate that is zero when the whole is null; any other value as it is.
    pub fn identity(&mut self, value: Value) -> Value {
        match self.ty(value) {
            Ty::DELEGATE => self.extract(value, 1),
            ty if self.types().as_array(ty).is_some() => self.extract(value, 0),
            _ => value,
        }
    }

    pub fn extract(&mut self, aggregate: Value, index: u32) -> Value {
        let field = self.types().field(Field { owner: self.ty(aggregate), index });
        self.ins(Op::Extract(index), &[aggregate], field.ty)
    }

    pub fn field_address(&mut self, base: Value, field: Field) -> Value {
        let base = self.cast_pointer(base, field.owner);
        self.ins(Op::FieldAddress(field), &[base], self.types().pointer(self.types().field(field).ty))
    }

    pub fn index(&mut self, pointer: Value, index: Value) -> Value {
        self.ins(Op::Index, &[pointer, index], self.ty(pointer))
    }

    /// The address of a value at an offset, which suits its alignment, from a `ulong*`. No cast makes it look misaligned.
    pub fn at_offset(&mut self, words: Value, offset: u32, ty: Ty) -> Value {
        let align = self.types().layout_or_opaque(ty).align.min(8);
        let units = self.cast_pointer(words, [Ty::U8, Ty::U16, Ty::U32, Ty::U64][align.ilog2() as usize]);
        let position = self.int((offset / align) as i32);
        let address = self.index(units, position);
        self.cast_pointer(address, ty)
    }

    pub fn load(&mut self, address: Value) -> Value {
        self.ins(Op::Load(Access::Plain), &[address], self.pointee(address))
    }

    pub fn store(&mut self, address: Value, value: Value) -> Value {
        self.ins(Op::Store(Access::Plain), &[address, value], Ty::VOID)
    }

    /// Puts a value on the stack, and gives its address.
    pub fn spill(&mut self, value: Value) -> Value {
        let slot = self.slot(self.ty(value));
        self.store(slot, value);
        slot
    }

    /// The same bytes as another type of the same size.
    pub fn reinterpret(&mut self, value: Value, to: Ty) -> Value {
        let from = self.ty(value);
        match (self.types().is_scalar(from) && self.types().is_scalar(to), from.is_float() || to.is_float()) {
            _ if from == to => value,
            (true, _) if to == Ty::BOOL => self.is_set(value),
            (true, false) => self.convert(value, to),
            (true, true) => self.ins(Op::Bitcast, &[value], to),
            // The slot is of the type that needs the stricter alignment.
            (false, _) => {
                let slot = self.slot(
                    if self.types().layout_or_opaque(from).align >= self.types().layout_or_opaque(to).align {
                        from
                    } else {
                        to
                    },
                );
                let (written, read) = (self.cast_pointer(slot, from), self.cast_pointer(slot, to));
                self.store(written, value);
                self.load(read)
            }
        }
    }

    pub fn native(&mut self, name: &str, effects: Effects, args: &[Value], ty: Ty) -> Value {
        self.ins(Op::native(name, effects), args, ty)
    }

    pub fn unsupported(&mut self, problem: Problem, ty: Ty) -> Value {
        self.ins(Op::Unsupported(problem), &[], ty)
    }

    pub fn exit(&mut self, kind: ExitKind, value: Option<Value>, to: &[Block]) {
        let edges = to.iter().map(|&to| Edge { to, args: Vec::new() }).collect();
        self.func[self.block].exit = Exit { kind, value, edges, loc: self.loc };
    }

    pub fn jump(&mut self, to: Block, args: &[Value]) {
        self.func[self.block].exit = Exit::jump(to, args.to_vec(), self.loc);
    }

    pub fn ret(&mut self, value: Value) {
        self.exit(ExitKind::Return, Some(value).filter(|&value| self.ty(value) != Ty::VOID), &[]);
    }

    /// `condition ? then() : otherwise()`. An arm that refuses becomes an `Unsupported` instruction, since folding may
    /// yet remove it. Even if both refuse, the builder is left where they join, so a caller can go on from there.
    pub fn conditional(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<Value>,
        otherwise: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        match self.func.bits(condition) {
            Some(0) => return otherwise(self),
            Some(_) => return then(self),
            None => {}
        }
        let [then_block, otherwise_block, join] = [(); 3].map(|()| self.func.add_block());
        self.exit(ExitKind::Branch, Some(condition), &[then_block, otherwise_block]);
        self.block = then_block;
        let first = (then(self), self.block);
        self.block = otherwise_block;
        let second = (otherwise(self), self.block);
        let ty = first.0.clone().or(second.0.clone()).map(|value| self.ty(value));
        for (outcome, end) in [first, second] {
            self.block = end;
            let value = outcome.unwrap_or_else(|problem| self.unsupported(problem, ty.clone().unwrap_or(Ty::VOID)));
            self.jump(join, Some(value).filter(|&value| self.ty(value) != Ty::VOID).as_slice());
        }
        self.block = join;
        ty.map(|ty| if ty == Ty::VOID { self.nothing() } else { self.func.add_param(join, ty, None) })
    }

    /// `if (condition) then()`.
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let then = |b: &mut Self| {
            then(b);
            Ok(b.nothing())
        };
        self.conditional(condition, then, |b| Ok(b.nothing())).expect("neither arm can fail");
    }

    /// Gives a value that the compiler made a name for the reader, unless it has one.
    pub fn named(&mut self, name: &str, value: Value) -> Value {
        self.func.suggest_name(value, Some(name.into()));
        value
    }

    /// `for (i = from; i < to; i += step) body(i)`, where `to - 1 + step` must not overflow.
    pub fn counted_loop<T>(
        &mut self,
        kind: LoopKind,
        [from, to, step]: [Value; 3],
        body: impl FnOnce(&mut Self, Value) -> T,
    ) -> T {
        let mut result = None;
        self.carrying_loop(kind, [from, to, step], &[], |b, counter, _| {
            result = Some(body(b, counter));
            Some(Vec::new())
        });
        result.expect("the body was built")
    }

    /// `for (index = from; index < to; index += step) state = body(index, state)`. Gives the last state.
    pub fn carrying_loop(
        &mut self,
        kind: LoopKind,
        [from, to, step]: [Value; 3],
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Option<Vec<Value>>,
    ) -> Option<Vec<Value>> {
        let [header, inside, after] = [(); 3].map(|()| self.func.add_block());
        let counter = self.func.add_param(header, self.ty(from), Some("index".into()));
        let state: Vec<_> = initial.iter().map(|&value| self.func.add_param(header, self.ty(value), None)).collect();
        self.func[header].loop_kind = kind;
        self.jump(header, &[&[from], initial].concat());
        self.block = header;
        let more = self.compare(Compare::Lt, counter, to);
        self.exit(ExitKind::Branch, Some(more), &[inside, after]);
        self.block = inside;
        let carried = body(self, counter, &state)?;
        let next = self.binary(if self.ty(from).is_signed() { Binary::AddExact } else { Binary::Add }, counter, step);
        self.jump(header, &[&[next], &carried[..]].concat());
        self.block = after;
        Some(state)
    }
}
