//! The memory that each instruction touches: which array, field or local, and which element.

use super::{Affine, Atom, Poly, Users, reachable};
use crate::ir::{Access, Builtin, Effects, FuncId, Function, Module, Op, Usage, Value};
use crate::types::{Field, Ty, Types};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Read,
    Write,
    /// An atomic addition to an integer, whose result is not used. Any order of these gives the same sum.
    Add,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// A slot.
    Local(Value),
    /// A global.
    Constant(Value),
    /// Of some object.
    Field(Field),
    Array(Value),
    /// Any array with elements of this type.
    SomeArray(Ty),
    /// Near a pointer whose extent is not known.
    Pointer(Value),
    /// A thread's partial result, which nothing in the loop reads.
    Partial,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub size: u32,
    /// From the origin, or else from the start of the array or from the pointer.
    pub index: Poly,
    /// A pointer that was cast from one to elements of another size.
    pub origin: Option<Value>,
    /// Those of a `T[,]` or higher.
    pub subscripts: Vec<Poly>,
    /// The part of a struct that is touched.
    pub bytes: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub inst: Value,
    pub mode: Mode,
    pub memory: Memory,
    /// `None` if it may be any part of the memory.
    pub element: Option<Element>,
}

/// Those of these instructions. A call has one for each thing that it is given.
pub fn accesses(module: &Module, affine: &Affine, insts: impl Iterator<Item = Value>) -> Vec<MemoryAccess> {
    let (func, mut found) = (affine.loops.func, Vec::new());
    let users = std::cell::LazyCell::new(|| Users::new(module, func));
    for inst in insts {
        let (data, effects) = (&func[inst], module.effects(&func[inst].op));
        let mut add = |mode, (memory, element)| found.push(MemoryAccess { inst, mode, memory, element });
        let at_address = || locate(module, affine, data.args[0]);
        match &data.op {
            Op::Load(Access::Speculative) | Op::Fault(_) => {}
            Op::Load(Access::Plain | Access::Unaligned) => add(Mode::Read, at_address()),
            Op::Store(Access::Plain | Access::Unaligned) | Op::Clear => add(Mode::Write, at_address()),
            op if op.is_atomic_addition() && data.ty.is_integer() && users.of(inst).next().is_none() => {
                add(Mode::Add, at_address())
            }
            op if op.builtin() == Some(Builtin::Accumulate) => add(Mode::Add, (Memory::Partial, None)),
            _ if !effects.any(Effects::MEMORY | Effects::FOREIGN | Effects::PRINTS) => {}
            &Op::Call(callee)
                if !effects.any(Effects::PRINTS) && module.summary(callee).is_some_and(|it| !it.is_opaque) =>
            {
                let usages = module.summary(callee).expect("a callee has a summary").params.clone();
                let writes_elsewhere = effects.any(Effects::WRITES)
                    && !usages.iter().any(|usage| usage.may_write())
                    && !only_stores(module, callee);
                writes_elsewhere.then(|| add(Mode::Write, (Memory::Unknown, None)));
                for (&arg, usage) in data.args.iter().zip(usages) {
                    for (mode, memory) in passed(module, affine, arg, usage) {
                        let is_vague = (mode, memory) == (Mode::Read, Memory::Unknown);
                        let kinds = is_vague.then(|| kinds_read(module, callee, func[arg].ty)).flatten();
                        kinds.unwrap_or(vec![memory]).into_iter().for_each(|memory| add(mode, (memory, None)));
                    }
                }
            }
            // Volatile accesses, other atomics and native code keep their order with everything.
            _ => add(Mode::Write, (Memory::Unknown, None)),
        }
    }
    found
}

fn passed(module: &Module, affine: &Affine, arg: Value, usage: Usage) -> Vec<(Mode, Memory)> {
    let (types, func, ty) = (module.types, affine.loops.func, affine.loops.func[arg].ty);
    // A span, or an array on the stack.
    if func[arg].op == Op::Aggregate {
        let parts = func[arg].args.iter().filter(|&&part| types.holds_pointers(func[part].ty));
        return parts.flat_map(|&part| passed(module, affine, part, usage)).collect();
    }
    let memory = match () {
        () if types.as_array(ty).is_some() => Memory::Array(affine.canonical(arg)),
        // The object's class stands for all of its fields.
        () if types.class_of(ty).is_some() && !usage.writes => Memory::Field(types.header()),
        () if types.class_of(ty).is_none() && types.pointee(ty).is_some() => locate(module, affine, arg).0,
        () => Memory::Unknown,
    };
    let uses = [
        (usage.reads, Mode::Read, memory),
        (usage.writes, Mode::Write, memory),
        (usage.reads_deep, Mode::Read, Memory::Unknown),
        (usage.may_write_deep(), Mode::Write, Memory::Unknown),
    ];
    uses.into_iter().filter_map(|(is_so, mode, memory)| is_so.then_some((mode, memory))).collect()
}

/// Whether a function and its callees write by plain stores alone. What no argument leads to is then their own.
fn only_stores(module: &Module, id: FuncId) -> bool {
    let is_special = |op: &Op| {
        matches!(op, Op::AllocateShared(_))
            || op.own_effects().any(Effects::WRITES)
                && !matches!(op, Op::Store(Access::Plain | Access::Unaligned) | Op::Clear)
    };
    reachable(module, &[id]).into_iter().all(|id| !module.function(id).has(is_special))
}

/// What a function can read by following the references in an argument: objects, and the kinds of array that it or a
/// callee looks into. `None` if it may come upon a pointer or a span, which could lead anywhere.
fn kinds_read(module: &Module, id: FuncId, argument: Ty) -> Option<Vec<Memory>> {
    let (types, mut kinds) = (module.types, indexmap::indexset![Memory::Field(module.types.header())]);
    // What a `ref` itself points at is an access of its own.
    if types.pointee(argument).is_none() && holds_raw_pointer(types, argument) {
        return None;
    }
    for func in reachable(module, &[id]).into_iter().map(|id| module.function(id)) {
        for data in func.insts().map(|inst| &func[inst]) {
            match data.op {
                Op::Load(_) if holds_raw_pointer(types, data.ty) => return None,
                Op::Extract(0) => {
                    kinds.extend(types.as_array(func[data.args[0]].ty).map(|(element, _)| Memory::SomeArray(element)))
                }
                _ => {}
            }
        }
    }
    Some(kinds.into_iter().collect())
}

/// Whether a value holds an address that is neither an object nor an array.
fn holds_raw_pointer(types: &Types, ty: Ty) -> bool {
    types.holds_pointers(ty)
        && types.as_array(ty).is_none()
        && types.class_of(ty).is_none()
        && (types.pointee(ty).is_some()
            || types.layout_or_opaque(ty).fields.iter().any(|field| holds_raw_pointer(types, field.ty)))
}

/// Whether a function or its callees may reach memory that its arguments do not lead to, or must see it in order.
pub fn is_opaque(module: &Module, func: &Function) -> bool {
    func.insts().map(|inst| &func[inst]).any(|data| {
        let makes_pointer = || data.ty.primitive().is_none() && func[data.args[0]].ty.primitive().is_some();
        data.op.own_effects().any(Effects::FOREIGN)
            || data.op == Op::Convert && makes_pointer()
            || data.op.callees().iter().any(|&id| module.summary(id).is_none_or(|summary| summary.is_opaque))
    })
}

/// The pointer itself, where a span of a null array would have null in its place.
pub fn unless_null(func: &Function, pointer: Value) -> Option<Value> {
    let (Op::Select, &[_, then, otherwise]) = (&func[pointer].op, &func[pointer].args[..]) else { return None };
    [(then, otherwise), (otherwise, then)].into_iter().find(|&(null, _)| func.bits(null) == Some(0)).map(|pair| pair.1)
}

/// The array that an address lies in, if that shows.
pub fn array_behind(module: &Module, func: &Function, address: Value) -> Option<Value> {
    let base = func.base(address);
    match func[base].op {
        Op::Extract(0) => Some(func[base].args[0]).filter(|&array| module.types.as_array(func[array].ty).is_some()),
        _ => array_behind(module, func, unless_null(func, base)?),
    }
}

/// Whether two arrays or addresses are sure to lie in different memory, since a function has made that of one itself.
pub fn are_distinct(func: &Function, one: Value, other: Value) -> bool {
    let holder = |&value: &Value| {
        let base = func.base(value);
        match func[base].op {
            _ if base != value => Some(base),
            Op::Extract(_) => Some(func[base].args[0]).filter(|whole| func.params().contains(whole)),
            Op::Aggregate => Some(func[base].args[0]),
            _ => unless_null(func, base),
        }
    };
    let roots = [one, other].map(|value| std::iter::successors(Some(value), holder).last().unwrap_or(value));
    let is_made = |root: &Value| matches!(func[*root].op, Op::Allocate | Op::Slot(_));
    let is_known = |root: &Value| is_made(root) || func.params().contains(root) || func[*root].op.is_constant();
    roots[0] != roots[1] && roots.iter().any(is_made) && roots.iter().all(is_known)
}

/// The `T[]` that an address is a whole element of, and its index; `None` for the first.
pub fn element_of(module: &Module, func: &Function, address: Value) -> Option<(Value, Option<Value>)> {
    let (data, index) = match (&func[address].op, &func[address].args[..]) {
        (Op::Index, &[data, index]) => (data, Some(index)),
        _ => (address, None),
    };
    let array = (func[data].op == Op::Extract(0)).then(|| func[data].args[0])?;
    module.types.as_array(func[array].ty).is_some_and(|(_, rank)| rank == 1).then_some((array, index))
}

/// Follows an address back to where it comes from.
fn locate(module: &Module, affine: &Affine, mut address: Value) -> (Memory, Option<Element>) {
    let (types, loops, func) = (module.types, affine.loops, affine.loops.func);
    let size_behind =
        |pointer: Value| types.pointee(func[pointer].ty).filter(|&ty| ty != Ty::VOID).map(|ty| types.size(ty));
    let mut element = size_behind(address).map(|size| Element {
        size,
        index: Poly::default(),
        origin: None,
        subscripts: Vec::new(),
        bytes: 0..size,
    });
    loop {
        let (data, has_origin) = (&func[address], element.as_ref().is_some_and(|element| element.origin.is_some()));
        let mut moved = |by: Poly, subscripts| {
            if let Some(element) = element.as_mut().filter(|_| !has_origin) {
                element.subscripts = if element.index.is_zero() { subscripts } else { Vec::new() };
                element.index = element.index.plus(&by);
            }
        };
        address = match data.op {
            Op::Slot(_) => return (Memory::Local(address), element),
            Op::Global(_) => return (Memory::Constant(address), element),
            Op::FieldAddress(field) if types.class_of_image(field.owner).is_some() => {
                return (Memory::Field(field), None);
            }
            Op::Extract(0) if types.as_array(func[data.args[0]].ty).is_some() => {
                return (Memory::Array(affine.canonical(data.args[0])), element);
            }
            Op::FieldAddress(_) if has_origin => data.args[0],
            Op::FieldAddress(field) => {
                let (layout, size) = (types.field(field), types.size(field.owner));
                element = element.filter(|inner| inner.index.is_zero() || layout.count.is_some()).map(|inner| {
                    let shifted = inner.bytes.start + layout.offset..inner.bytes.end + layout.offset;
                    let bytes = if inner.index.is_zero() { shifted } else { 0..size };
                    Element { size, index: Poly::default(), origin: None, subscripts: Vec::new(), bytes }
                });
                data.args[0]
            }
            Op::Index => {
                let position = &func[data.args[1]];
                let subscripts = position.args.iter().step_by(2).filter(|_| position.op == Op::Subscripts);
                moved(affine.of(data.args[1]), subscripts.map(|&subscript| affine.of(subscript)).collect());
                data.args[0]
            }
            Op::Convert if types.pointee(func[data.args[0]].ty).is_some() => {
                if let Some(element) =
                    element.as_mut().filter(|element| size_behind(data.args[0]) != Some(element.size))
                {
                    element.origin.get_or_insert(affine.canonical(address));
                }
                data.args[0]
            }
            Op::Select if let Some(pointer) = unless_null(func, address) => pointer,
            Op::Param
                if let Some(id) = loops.headed_by(address)
                    && let Some(induction) = loops.induction(id, address)
                    && let Some(start) = induction.start =>
            {
                moved(affine.of_sum(&induction.step).times(&Poly::atom(Atom::Iteration(id))), Vec::new());
                start
            }
            _ => return (Memory::Pointer(affine.canonical(address)), element),
        };
    }
}
