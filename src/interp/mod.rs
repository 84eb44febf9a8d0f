//! Runs static constructors at compile time, on the IR as it is lifted.
//!
//! Anything that it cannot do just stops it: the host then supplies the static's value at each launch.

mod libm;
mod memory;
mod natives;

use crate::ir::{Block, Builtin, ExitKind, FuncId, Function, GlobalId, Module, Op, Value, eval};
use crate::types::{Field, FieldRef, Method, Ty};
pub use memory::Memory;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

const MAX_STEPS: u64 = 5_000_000;
const MAX_DEPTH: u32 = 500;

/// A value, as the bytes that it has in memory.
type Bytes = SmallVec<[u8; 16]>;

pub trait World {
    /// `None` if the function does not do what the method does on the host.
    fn lifted(&self, id: FuncId) -> Option<Rc<Function>>;
    /// Whether a call of this method starts a static constructor that we cannot run.
    fn needs_host_to_initialize(&self, method: Method) -> bool;
    /// The data of another type's static field, if that is a constant.
    fn constant(&self, field: FieldRef) -> Option<GlobalId>;
}

/// What a static constructor leaves behind.
pub struct Outcome {
    pub memory: Memory,
    pub statics: FxHashMap<FieldRef, u64>,
}

struct Machine<'a> {
    module: &'a Module<'a>,
    world: &'a dyn World,
    /// The class that is being initialised.
    class: Ty,
    /// Statics whose constants do not hold yet.
    unready: &'a [FieldRef],
    state: Outcome,
    steps: u64,
    depth: u32,
}

struct Frame<'a> {
    func: &'a Function,
    values: Vec<Option<Bytes>>,
    slots: Vec<u64>,
}

/// Runs a type's static constructor, if it has one.
pub fn initialize(module: &Module, world: &dyn World, owner: Ty) -> Option<Outcome> {
    let mut machine = Machine::new(module, world, owner, &[]);
    for field in
        module.types.fields(owner).filter(|field| module.types.assembly(field.def).field(field.def.row()).is_static())
    {
        machine.add_static(field)?;
    }
    if let Some(&constructor) = module.types.methods_named(owner, ".cctor").first() {
        machine.call(module.declare(constructor), Vec::new())?;
    }
    Some(machine.state)
}

/// Runs one field's initialiser. It can read the other statics only where they are constants, and not `unready`.
pub fn initialize_field(
    module: &Module,
    world: &dyn World,
    field: FieldRef,
    code: &Function,
    unready: &[FieldRef],
) -> Option<Outcome> {
    let mut machine = Machine::new(module, world, field.owner, unready);
    machine.add_static(field)?;
    machine.enter(code, Vec::new())?;
    Some(machine.state)
}

fn scalar(ty: Ty, bits: u64) -> Bytes {
    bits.to_le_bytes()[..ty.bits() as usize / 8].into()
}

fn word(bytes: &[u8]) -> u64 {
    eval::from_bytes(Ty::U64, bytes)
}

impl<'a> Machine<'a> {
    fn new(module: &'a Module<'a>, world: &'a dyn World, class: Ty, unready: &'a [FieldRef]) -> Self {
        let state = Outcome { memory: Memory::default(), statics: FxHashMap::default() };
        Machine { module, world, class, unready, state, steps: 0, depth: 0 }
    }

    fn add_static(&mut self, field: FieldRef) -> Option<()> {
        let types = self.module.types;
        // Code that uses a field whose type cannot be loaded is not lifted, so the field needs no room.
        let Ok(declared) = types.field_type(field) else { return Some(()) };
        let size = types.size(types.repr(declared));
        self.state.statics.insert(field, self.state.memory.allocate(size.into())?);
        Some(())
    }

    fn call(&mut self, id: FuncId, args: Vec<Bytes>) -> Option<Bytes> {
        let func = self.world.lifted(id).filter(|func| self.depth < MAX_DEPTH && func.params().len() == args.len())?;
        if func.method.owner != self.class && self.world.needs_host_to_initialize(func.method) {
            return None;
        }
        self.enter(&func, args)
    }

    fn enter(&mut self, func: &Function, args: Vec<Bytes>) -> Option<Bytes> {
        let mut frame = Frame { func, values: vec![None; func.values.len()], slots: Vec::new() };
        self.depth += 1;
        let result = self.run(&mut frame, args);
        self.depth -= 1;
        frame.slots.into_iter().for_each(|slot| self.state.memory.free(slot));
        result
    }

    fn run(&mut self, frame: &mut Frame, mut args: Vec<Bytes>) -> Option<Bytes> {
        let (func, mut block) = (frame.func, Block::ENTRY);
        loop {
            self.steps = Some(self.steps + func[block].insts.len() as u64 + 1).filter(|&steps| steps <= MAX_STEPS)?;
            func[block].params.iter().zip(args).for_each(|(param, arg)| frame.values[param.index()] = Some(arg));
            for &inst in &func[block].insts {
                let operands: Option<SmallVec<[Bytes; 3]>> =
                    func[inst].args.iter().map(|&arg| self.value(frame, arg)).collect();
                // What has no value, such as text, matters only if it is used.
                frame.values[inst.index()] = match func[inst].op {
                    Op::Text(_) | Op::Exception { is_pure: true, .. } | Op::Unrepresentable(_) => None,
                    Op::Fault(_) if self.value(frame, func[inst].args[0])?[0] == 0 => None,
                    _ => Some(self.execute(func, inst, &operands?)?),
                };
            }
            let exit = &func[block].exit;
            let value = exit.value.map_or(Some(Bytes::new()), |value| self.value(frame, value))?;
            let edge = match exit.kind {
                ExitKind::Return => return Some(value),
                ExitKind::Unreachable => return None,
                ExitKind::Jump => &exit.edges[0],
                _ => exit.edge_for(eval::from_bytes(func[exit.value.expect("it tests a value")].ty, &value)),
            };
            args = edge.args.iter().map(|&arg| self.value(frame, arg)).collect::<Option<_>>()?;
            block = edge.to;
        }
    }

    fn value(&mut self, frame: &mut Frame, value: Value) -> Option<Bytes> {
        let (types, data) = (self.module.types, &frame.func[value]);
        if frame.values[value.index()].is_none() {
            let memory = &mut self.state.memory;
            frame.values[value.index()] = Some(match data.op {
                Op::Const(bits) if types.is_scalar(data.ty) => scalar(data.ty, bits),
                Op::Const(_) => smallvec::smallvec![0; types.size(data.ty) as usize],
                Op::Slot(count) => {
                    frame
                        .slots
                        .push(memory.allocate(u64::from(types.size(types.pointee(data.ty)?)) * u64::from(count))?);
                    scalar(Ty::U64, *frame.slots.last()?)
                }
                Op::Static(field) if self.state.statics.contains_key(&field) => {
                    scalar(Ty::U64, self.state.statics[&field])
                }
                Op::Static(field) if self.unready.contains(&field) => return None,
                Op::Static(field) => {
                    scalar(Ty::U64, memory.link(self.module, &Op::Global(self.world.constant(field)?))?)
                }
                ref op => scalar(Ty::U64, memory.link(self.module, op)?),
            });
        }
        frame.values[value.index()].clone()
    }

    fn execute(&mut self, func: &Function, inst: Value, args: &[Bytes]) -> Option<Bytes> {
        let (types, data) = (self.module.types, &func[inst]);
        let ty_of = |position: usize| func[data.args[position]].ty;
        let number = |position: usize| eval::from_bytes(ty_of(position), &args[position]);
        let memory = &mut self.state.memory;
        Some(match &data.op {
            Op::Select => args[if number(0) != 0 { 1 } else { 2 }].clone(),
            Op::Aggregate => {
                let mut whole: Bytes = smallvec::smallvec![0; types.size(data.ty) as usize];
                for (field, part) in types.layout(data.ty).ok()?.fields.iter().zip(args) {
                    whole[field.offset as usize..][..part.len()].copy_from_slice(part);
                }
                whole
            }
            &Op::Extract(index) => args[0][types.field(Field { owner: ty_of(0), index }).offset as usize..]
                [..types.size(data.ty) as usize]
                .into(),
            Op::FieldAddress(field) => scalar(data.ty, number(0).wrapping_add(types.field(*field).offset.into())),
            Op::Index => scalar(
                data.ty,
                number(0).wrapping_add(number(1).wrapping_mul(types.size(types.pointee(data.ty)?).into())),
            ),
            Op::Load(_) => memory.read(number(0), types.size(data.ty).into())?.into(),
            Op::Store(_) => memory.write(number(0), &args[1]).map(|()| Bytes::new())?,
            Op::Allocate => {
                scalar(data.ty, memory.allocate(number(0).checked_mul(types.size(types.pointee(data.ty)?).into())?)?)
            }
            Op::IsInstance(class) => scalar(
                Ty::BOOL,
                (number(0) != 0 && types.is_assignable(memory.class_at(number(0))?, *class).ok()?).into(),
            ),
            Op::Call(callee) => self.call(*callee, args.to_vec())?,
            Op::CallVirtual(method) => self.call_virtual(*method, args.to_vec())?,
            Op::CallDelegate => {
                let Op::MethodId(method, is_virtual) = memory.unlink(word(&args[0][8..]))? else { return None };
                let bound = [vec![args[0][..8].into()], args[1..].to_vec()].concat();
                match types.parameters(method).ok()?.len() == bound.len() {
                    true if is_virtual => self.call_virtual(method, bound)?,
                    true => self.call_on_object(method, bound)?,
                    false => self.call(self.module.declare(method), args[1..].to_vec())?,
                }
            }
            Op::Native(native) if native.builtin == Some(Builtin::MoveBytes) => {
                let bytes = memory.read(number(1), number(2))?.to_vec();
                memory.write(number(0), &bytes).map(|()| Bytes::new())?
            }
            op => {
                let operands: Option<SmallVec<[_; 3]>> = (0..args.len())
                    .map(|position| types.is_scalar(ty_of(position)).then(|| (ty_of(position), number(position))))
                    .collect();
                let bits = match op {
                    Op::Native(native) => natives::evaluate(native.builtin?, data.ty, &operands?),
                    _ => eval::evaluate(op, data.ty, &operands?),
                };
                scalar(data.ty, bits?)
            }
        })
    }

    fn call_virtual(&mut self, method: Method, args: Vec<Bytes>) -> Option<Bytes> {
        // A LINQ operator that is still unbound is left to the host.
        self.module.types.signature(method).ok()?.has_this.then_some(())?;
        let target = self.module.types.find_override(self.state.memory.class_at(word(&args[0]))?, method).ok()??;
        self.call_on_object(target, args)
    }

    fn call_on_object(&mut self, method: Method, mut args: Vec<Bytes>) -> Option<Bytes> {
        let types = self.module.types;
        if types.signature(method).ok()?.has_this && !types.is_reference(method.owner) {
            let value = types.layout(types.image(method.owner)).ok()?.fields[0].offset;
            args[0] = scalar(Ty::U64, word(&args[0]).wrapping_add(value.into()));
        }
        self.call(self.module.declare(method), args)
    }
}
