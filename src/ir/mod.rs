//! Monomorphic, typed SSA with block parameters.
//!
//! An instruction is the [`Value`] that it defines. Constants, addresses of slots and the like are in no
//! block, and can be used anywhere. Every type is a representation (see [`crate::types::Types::repr`]).

mod builder;
mod builtin;
mod covariance;
pub mod eval;
mod exceptions;
mod fold;
mod graph;
mod handlers;
mod locate;
mod managed;
mod module;
mod named_fields;
mod native_format;
mod nest;
mod op;
mod print;
mod provenance;
mod query;
mod text;
mod verify;

use crate::types::{Method, Ty};
pub use builder::Builder;
pub use builtin::{AtomicOp, BarrierResult, Builtin, LockOp, MathFn, PlanOp, Question};
pub use exceptions::{Origin, UNKNOWN_TEXT};
pub use graph::{Graph, Loop, has_cycle, reverse_postorder};
pub use handlers::{Catch, Handlers, Searched};
pub use module::{FuncId, Global, GlobalId, HostTraits, Loc, Module, Options, Place, Summary, Target, Usage};
pub use named_fields::NamedFields;
pub use nest::{Dim, Level, Nest, Reduction};
pub use op::{
    Access, Binary, Cause, Compare, Effects, Fault, NO_ROOM, Native, NativeForm, Op, Order, Register, SCRATCH_REGION,
};
pub use provenance::Provenance;
pub use query::{Demand, QUERIES, QueryMark, is_in_query, is_query_code};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
pub use text::{Message, Part};
pub use verify::verify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(pub u32);

pub type Values = SmallVec<[Value; 3]>;

/// A variable of the source. Values of one variable share one allocation, which tells namesakes apart.
pub type Name = Rc<str>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub ty: Ty,
    pub loc: Loc,
    pub name: Option<Name>,
    /// `offset_X`, for a part of a named struct that was taken apart. It is only for the reader of the output.
    pub part_name: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub to: Block,
    pub args: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ExitKind {
    Jump,
    /// To the first edge if the value is true.
    Branch,
    /// One edge per case, then the default.
    Switch(Vec<u64>),
    Return,
    #[default]
    Unreachable,
}

#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub kind: ExitKind,
    pub value: Option<Value>,
    pub edges: Vec<Edge>,
    pub loc: Loc,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Value>,
    pub exit: Exit,
    /// Of the loop that it heads, if any.
    pub loop_kind: LoopKind,
}

/// What is known of a loop that its code does not show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoopKind {
    /// The author's own.
    #[default]
    Written,
    /// Made by the compiler, to fill or copy.
    Generated,
    /// A parallel loop inside another, or a query's reduction. Its iterations may run in any order.
    Unordered,
    /// The iterations that fall to one thread. None depends on another.
    Share,
    /// Short, and of a constant length, so that a schedule counts on its being unrolled.
    Unrolled,
    /// Seldom run, so that copies of its body would only cost nvcc time.
    Rolled,
    /// Neighbouring iterations may run in the lanes of one of the CPU's vectors.
    Vector,
}

/// What a function is for. All but the first are made by the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A method's own code.
    Method,
    /// The copy of an entry point that is launched.
    Kernel,
    /// One iteration of a parallel loop.
    Body,
    /// One iteration as the author wrote it, for when a test in a faster body fails.
    Fallback,
    /// A part of a parallel loop's body, which a schedule calls.
    Piece,
    /// A callback for native code, such as a reduction's operator.
    Operator,
    /// Chooses the target of a virtual or delegate call.
    Dispatcher,
    /// Runs on the host before a launch, with the kernel's parameters.
    Launch,
}

impl Role {
    /// What tells its name from that of its method.
    pub fn suffix(self) -> &'static str {
        match self {
            Role::Method | Role::Kernel | Role::Piece => "",
            Role::Body => "_body",
            Role::Fallback => "_in_order",
            Role::Operator => "_operator",
            Role::Dispatcher => "_dispatch",
            Role::Launch => "_launch",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    /// The method that it came from, or that it was made for.
    pub method: Method,
    pub role: Role,
    /// A name for the output, where the method's would mislead.
    pub label: Option<String>,
    pub result: Ty,
    /// The first is the entry, which no edge leads to. Its parameters are the function's.
    pub blocks: Vec<BlockData>,
    pub values: Vec<Inst>,
    /// With those of what was inlined. It is kept up only until the world is closed.
    pub named_fields: NamedFields,
    constants: FxHashMap<(Op, Ty), Value>,
    replacements: FxHashMap<Value, Value>,
}

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub const ENTRY: Block = Block(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Exit {
    pub fn jump(to: Block, args: Vec<Value>, loc: Loc) -> Exit {
        Exit { kind: ExitKind::Jump, value: None, edges: vec![Edge { to, args }], loc }
    }

    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.value.iter().chain(self.edges.iter().flat_map(|edge| &edge.args)).copied()
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.value.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }

    /// The edge taken when the value is these bits.
    pub fn edge_for(&self, bits: u64) -> &Edge {
        &self.edges[match &self.kind {
            ExitKind::Branch => usize::from(bits == 0),
            ExitKind::Switch(cases) => cases.iter().position(|&case| case == bits).unwrap_or(cases.len()),
            _ => 0,
        }]
    }
}

impl Function {
    pub fn new(method: Method, role: Role, result: Ty) -> Function {
        let (constants, replacements) = Default::default();
        Function {
            method,
            role,
            label: None,
            result,
            blocks: vec![BlockData::default()],
            values: Vec::new(),
            named_fields: NamedFields::default(),
            constants,
            replacements,
        }
    }

    pub fn params(&self) -> &[Value] {
        &self.blocks[0].params
    }

    pub fn block_ids(&self) -> impl Iterator<Item = Block> + use<> {
        (0..self.blocks.len() as u32).map(Block)
    }

    /// The instructions of all blocks.
    pub fn insts(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| &block.insts).copied()
    }

    /// Each use of a value.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        let of_insts = self.insts().flat_map(|inst| &self[inst].args).copied();
        of_insts.chain(self.blocks.iter().flat_map(|block| block.exit.operands()))
    }

    pub fn has(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        self.insts().any(|inst| wanted(&self[inst].op))
    }

    /// Its parallel operations.
    pub fn nests(&self) -> impl Iterator<Item = (Value, &Nest)> {
        self.insts()
            .filter_map(|inst| if let Op::Parallel(nest) = &self[inst].op { Some((inst, &**nest)) } else { None })
    }

    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.insts.len() + 1).sum()
    }

    /// About the size that it has in unchecked mode. Limits on speeding code up go by this, since most checks will go.
    pub fn unchecked_size(&self) -> usize {
        const CHECK_SIZE: usize = 4;
        let is_check = |&inst: &Value| matches!(&self[inst].op, Op::Fault(fault) if fault.cause != Cause::Thrown);
        self.size().saturating_sub(CHECK_SIZE * self.insts().filter(is_check).count()).max(self.size() / 4)
    }

    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.values.len()];
        self.operands().for_each(|value| counts[value.index()] += 1);
        counts
    }

    /// The block that defines each value; `None` for constants, slots and what was removed.
    pub fn defining_blocks(&self) -> Vec<Option<Block>> {
        let mut defining_blocks = vec![None; self.values.len()];
        for block in self.block_ids() {
            self[block]
                .params
                .iter()
                .chain(&self[block].insts)
                .for_each(|value| defining_blocks[value.index()] = Some(block));
        }
        defining_blocks
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block(self.blocks.len() as u32 - 1)
    }

    /// An empty block that stands for one of another function.
    pub fn add_block_like(&mut self, other: &BlockData) -> Block {
        let block = self.add_block();
        self[block].loop_kind = other.loop_kind;
        block
    }

    /// Empties a block that is about to be filled again.
    pub fn take_insts(&mut self, block: Block) -> Vec<Value> {
        let room = Vec::with_capacity(self[block].insts.len());
        std::mem::replace(&mut self[block].insts, room)
    }

    /// Makes a value that is in no block yet.
    pub fn add(&mut self, op: Op, args: &[Value], ty: Ty, loc: Loc) -> Value {
        self.values.push(Inst { op, args: args.into(), ty, loc, name: None, part_name: None });
        Value(self.values.len() as u32 - 1)
    }

    pub fn add_param(&mut self, block: Block, ty: Ty, name: Option<Name>) -> Value {
        let param = self.add(Op::Param, &[], ty, Loc::NONE);
        self[param].name = name;
        self[block].params.push(param);
        param
    }

    /// Equal constants are one value.
    pub fn constant(&mut self, op: Op, ty: Ty) -> Value {
        debug_assert!(op.is_constant());
        if let Some(&known) = self.constants.get(&(op.clone(), ty)) {
            return known;
        }
        let value = self.add(op.clone(), &[], ty, Loc::NONE);
        self.constants.insert((op, ty), value);
        value
    }

    pub fn zero(&mut self, ty: Ty) -> Value {
        self.constant(Op::Const(0), ty)
    }

    pub fn bits(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Gives a value a variable's name, unless it has one.
    pub fn suggest_name(&mut self, value: Value, name: Option<Name>) {
        if self[value].name.is_none() && !self[value].op.is_constant() {
            // An array made here is often known only by its data.
            if let (Op::Aggregate, Some(&data)) = (&self[value].op, self[value].args.first())
                && matches!(self[data].op, Op::Allocate | Op::AllocateShared(_))
            {
                self.suggest_name(data, name.as_deref().map(Name::from));
            }
            self[value].name = name;
        }
    }

    pub fn suggest_part_name(&mut self, value: Value, name: Option<Name>) {
        if self[value].part_name.is_none() && !self[value].op.is_constant() {
            self[value].part_name = name;
        }
    }

    /// Takes effect for [`Function::resolve`] at once, and in operands at [`Function::apply_replacements`].
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert_eq!(self[old].ty, self[new].ty, "{:?} replaced by {:?}", self[old], self[new]);
        if old != new {
            self.suggest_name(new, self[old].name.clone());
            self.suggest_part_name(new, self[old].part_name.clone());
            self.replacements.insert(old, new);
        }
    }

    pub fn resolve(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(&next) = self.replacements.get(&last) {
            last = next;
        }
        // Shorten the chain, or a long one would be walked once per use.
        let mut link = value;
        while link != last {
            link = self.replacements.insert(link, last).unwrap_or(last);
        }
        last
    }

    pub fn resolve_args(&mut self, inst: Value) {
        if self.replacements.is_empty() {
            return;
        }
        for position in 0..self[inst].args.len() {
            self[inst].args[position] = self.resolve(self[inst].args[position]);
        }
    }

    pub fn resolve_exit(&mut self, block: Block) {
        if self.replacements.is_empty() {
            return;
        }
        let mut exit = std::mem::take(&mut self[block].exit);
        exit.operands_mut().for_each(|value| *value = self.resolve(*value));
        self[block].exit = exit;
    }

    pub fn apply_replacements(&mut self) {
        if self.replacements.is_empty() {
            return;
        }
        for block in self.block_ids() {
            for position in 0..self[block].insts.len() {
                self.resolve_args(self[block].insts[position]);
            }
            self.resolve_exit(block);
        }
        self.replacements.clear();
    }

    /// Changes the operands in one block only.
    pub fn substitute_in(&mut self, block: Block, new: impl Fn(Value) -> Value) {
        for inst in self[block].insts.clone() {
            self[inst].args.iter_mut().for_each(|arg| *arg = new(*arg));
        }
        let exit = &mut self[block].exit;
        let operands = exit.value.iter_mut().chain(exit.edges.iter_mut().flat_map(|edge| &mut edge.args));
        operands.for_each(|operand| *operand = new(*operand));
    }

    /// Forgets the values that passes have removed, often most of them, so that tables by value stay in the cache.
    /// The rest keep their order, but not their numbers.
    pub fn compact(&mut self) {
        debug_assert!(self.replacements.is_empty());
        let mut is_kept = vec![false; self.values.len()];
        let defined = self.blocks.iter().flat_map(|block| block.params.iter().chain(&block.insts));
        defined
            .chain(self.constants.values())
            .copied()
            .chain(self.operands())
            .for_each(|value| is_kept[value.index()] = true);
        let next = |count: &mut u32, &is_kept| Some(Value(std::mem::replace(count, *count + u32::from(is_kept))));
        let numbers: Vec<_> = is_kept.iter().scan(0, next).collect();
        let mut is_kept = is_kept.into_iter();
        self.values.retain(|_| is_kept.next() == Some(true));
        self.values.shrink_to_fit();
        let in_blocks = self
            .blocks
            .iter_mut()
            .flat_map(|block| block.params.iter_mut().chain(&mut block.insts).chain(block.exit.operands_mut()));
        let args = self.values.iter_mut().flat_map(|data| &mut data.args);
        in_blocks.chain(args).chain(self.constants.values_mut()).for_each(|value| *value = numbers[value.index()]);
    }

    /// A pointer without the casts around it.
    pub fn uncast(&self, mut value: Value) -> Value {
        while self[value].op == Op::Convert && self[self[value].args[0]].ty.primitive().is_none() {
            value = self[value].args[0];
        }
        value
    }

    /// A reference without its casts, and without the choice of null instead of an object made here.
    pub fn unless_null(&self, value: Value) -> Value {
        let value = self.uncast(value);
        match self[value].args[..] {
            [_, object, null] if self[value].op == Op::Select && self.bits(null) == Some(0) => {
                Some(self.unless_null(object))
                    .filter(|&made| matches!(self[made].op, Op::Allocate | Op::Slot(_)))
                    .unwrap_or(value)
            }
            _ => value,
        }
    }

    /// The value that an address is computed from, by casts, fields and indexing.
    pub fn base(&self, mut value: Value) -> Value {
        loop {
            value = self.uncast(value);
            match self[value].op {
                Op::FieldAddress(_) | Op::Index => value = self[value].args[0],
                _ => return value,
            }
        }
    }
}

macro_rules! indexed_by {
    ($id:ty, $table:ident, $item:ty) => {
        impl Index<$id> for Function {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.index()]
            }
        }

        impl IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id.index()]
            }
        }
    };
}

indexed_by!(Value, values, Inst);
indexed_by!(Block, blocks, BlockData);
