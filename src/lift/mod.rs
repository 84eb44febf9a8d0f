//! From a method's IL to SSA, for one instantiation.
//!
//! Arguments and locals become slots, which `opt` promotes. Only blocks that can be reached after folding are read, and
//! what cannot be compiled becomes an `Unsupported` instruction, so library code may hold anything on its dead paths.

mod arithmetic;
mod calls;
mod coerce;
mod flow;
mod handlers;
mod memory;
mod objects;

use crate::diag::Result;
use crate::intrinsics::{self, Intrinsics};
use crate::ir::{Block, Builder, ExitKind, Function, Handlers, Loc, LockOp, Module, Op, Place, Role, Value};
use crate::metadata::{Body, Il, Instruction, Token};
use crate::types::{Generics, Method, Ty, Types, authors_name};
use crate::{problem, refuse};
pub use calls::no_body;
use handlers::Caller;
use std::ops::Range;
use std::rc::Rc;

struct Lifter<'a, 'b> {
    b: &'a mut Builder<'b>,
    types: &'b Types<'b>,
    intrinsics: &'a Intrinsics<'a>,
    method: Method,
    generics: Generics,
    body: &'a Body,
    arguments: Vec<Variable>,
    /// A local's type may be one that we cannot load, which matters only if it is used.
    locals: Vec<Result<Variable>>,
    /// Values have their own types here, and are widened as IL's stack would when an instruction needs it.
    stack: Vec<Value>,
    /// The loads of `this` that may still be on the stack. They need no null check.
    this: Vec<Value>,
    flow: flow::State,
    handlers: handlers::State,
}

#[derive(Clone, Copy)]
struct Variable {
    slot: Value,
    declared: Ty,
}

/// Whether control goes on to the next instruction.
#[derive(PartialEq)]
enum Next {
    Continue,
    /// The next instruction was taken along with this one.
    Skip,
    Stop,
}

pub fn lift(module: &Module, intrinsics: &Intrinsics, method: Method) -> Function {
    lift_under(module, intrinsics, method, Rc::default())
}

/// For the calls that these handlers are around.
pub fn lift_under(module: &Module, intrinsics: &Intrinsics, method: Method, handlers: Rc<Handlers>) -> Function {
    lift_function(module, intrinsics, method, None, handlers)
}

/// `only` picks whole statements, outside any `try`, by the indices of their instructions. The method returns after them.
pub fn lift_part(module: &Module, intrinsics: &Intrinsics, method: Method, only: Option<Range<usize>>) -> Function {
    lift_function(module, intrinsics, method, only, Rc::default())
}

fn lift_function(
    module: &Module,
    intrinsics: &Intrinsics,
    method: Method,
    only: Option<Range<usize>>,
    handlers: Rc<Handlers>,
) -> Function {
    let types = module.types;
    module.provenance.add_method(method.def);
    let result = types.signature(method).map_or(Ty::VOID, |signature| types.repr(signature.result));
    let mut func = Function::new(method, Role::Method, result);
    let extra =
        handlers.parameters(types).into_iter().map(|(name, ty)| func.add_param(Block::ENTRY, ty, Some(name.into())));
    let caller = Caller { params: extra.collect(), handlers };
    func[Block::ENTRY].params.clear();
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, module.start_of(method));
    if let Err(problem) = lift_method(b, intrinsics, method, only, &caller) {
        let result = b.unsupported(problem, result);
        b.ret(result);
    }
    func[Block::ENTRY].params.extend(caller.params);
    func
}

fn lift_method(
    b: &mut Builder,
    intrinsics: &Intrinsics,
    method: Method,
    only: Option<Range<usize>>,
    caller: &Caller,
) -> Result<()> {
    let types = b.types();
    let (assembly, has_this) = (types.assembly(method.def), types.signature(method)?.has_this);
    let declared = types.parameters(method)?;
    let name = |position: usize| match position.checked_sub(has_this.into()) {
        None => Some("self".into()),
        Some(position) => assembly.parameter(method.def.row(), position).map(|row| row.name.into()),
    };
    let params: Vec<_> = declared
        .iter()
        .enumerate()
        .map(|(position, &ty)| b.func.add_param(Block::ENTRY, types.repr(ty), name(position)))
        .collect();
    if declared.contains(&Ty::VOID) {
        refuse!(InvalidIl, "a parameter has no type");
    }
    // Reached through a delegate or a virtual call.
    b.handlers = Some(caller.handlers.clone()).filter(|handlers| !handlers.is_empty());
    let replaced = match intrinsics.substitute(types, method) {
        Some(substitute) => Some(b.call(substitute, &params)?),
        None => intrinsics.expand(b, method, &params)?,
    };
    b.handlers = None;
    if let Some(result) = replaced {
        let result = coerce::coerce(b, result, types.signature(method)?.result);
        b.ret(result);
        caller.guard_function(b);
        return Ok(());
    }
    let row = assembly.method(method.def.row());
    if !row.has_body {
        return Err(no_body(types, method));
    }
    let mut body = assembly.body(method.def.row()).map_err(|problem| {
        problem!(InvalidIl, "the IL of '{}' cannot be read: {}", types.display_method(method), problem.message)
    })?;
    if let Some(only) = only {
        body.clauses.clear();
        body.instructions.truncate(only.end + 1);
        body.instructions[..only.start].iter_mut().for_each(|instruction| instruction.il = Il::Nop);
        body.instructions.iter_mut().skip(only.end).for_each(|instruction| instruction.il = Il::Return);
    }

    // A static method locks its type.
    let locked = row.is_synchronized().then(|| if has_this { params[0] } else { b.type_id(method.owner) });
    locked.into_iter().for_each(|object| _ = intrinsics::lock(b, LockOp::Enter, object));
    let mut arguments = Vec::new();
    for (param, declared) in params.into_iter().zip(declared) {
        let slot = b.spill(param);
        b.func[slot].name = b.func[param].name.clone();
        arguments.push(Variable { slot, declared });
    }
    let local =
        |declared: Result<Ty>| declared.map(|declared| Variable { slot: b.slot(types.repr(declared)), declared });
    let locals: Vec<_> = local_types(types, method, &body)?.into_iter().map(local).collect();
    for (index, name) in assembly.pdb.iter().flat_map(|pdb| pdb.local_names(method.def.row())) {
        if let Some(Ok(local)) =
            locals.get(index as usize).filter(|_| !name.starts_with("CS$") && !name.starts_with("VB$"))
        {
            b.func[local.slot].name = Some(authors_name(name).into());
        }
    }
    Lifter::new(b, intrinsics, method, &body, (arguments, locals), caller.clone()).run(0);
    for (object, block) in
        locked.into_iter().flat_map(|object| b.func.block_ids().map(move |block| (object, block))).collect::<Vec<_>>()
    {
        if b.func[block].exit.kind == ExitKind::Return {
            b.block = block;
            intrinsics::lock(b, LockOp::Exit, object);
        }
    }
    Ok(())
}

/// As they are declared.
fn local_types(types: &Types, method: Method, body: &Body) -> Result<Vec<Result<Ty>>> {
    let sigs = body.locals.map(|token| types.assembly(method.def).locals(token)).transpose()?.unwrap_or_default();
    let local = |sig| match types.instantiate(method.def.assembly, sig, types.generics(method))? {
        Ty::VOID => refuse!(InvalidIl, "a local has no type"),
        declared => Ok(declared),
    };
    Ok(sigs.iter().map(local).collect())
}

impl<'a, 'b> Lifter<'a, 'b> {
    fn new(
        b: &'a mut Builder<'b>,
        intrinsics: &'a Intrinsics<'a>,
        method: Method,
        body: &'a Body,
        (arguments, locals): (Vec<Variable>, Vec<Result<Variable>>),
        caller: Caller,
    ) -> Self {
        let (types, (stack, this)) = (b.types(), Default::default());
        let (generics, flow, handlers) =
            (types.generics(method), flow::State::new(types, method, body), handlers::State::new(caller));
        Lifter { b, types, intrinsics, method, generics, body, arguments, locals, stack, this, flow, handlers }
    }
}

impl Lifter<'_, '_> {
    /// Instructions of one statement share a location, which keeps the table of locations small.
    fn locate(&mut self, offset: u32) {
        let statements = self.b.module.statements(self.method.def);
        let start = statements
            .partition_point(|(start, _)| *start <= offset)
            .checked_sub(1)
            .map_or(0, |index| statements[index].0);
        self.b.loc = self.b.module.loc(Place { method: self.method, offset: start, inlined_at: Loc::NONE });
    }

    fn pop(&mut self) -> Result<Value> {
        self.stack.pop().ok_or_else(|| problem!(InvalidIl, "an instruction has too few operands"))
    }

    /// The top values, deepest first.
    fn pop_many(&mut self, count: usize) -> Result<Vec<Value>> {
        let start = self
            .stack
            .len()
            .checked_sub(count)
            .ok_or_else(|| problem!(InvalidIl, "an instruction has too few operands"))?;
        Ok(self.stack.split_off(start))
    }

    fn resolve_type(&self, token: Token) -> Result<Ty> {
        self.types.resolve_type(self.method.def.assembly, token, self.generics)
    }

    /// A type that values are made of.
    fn resolve_sized(&self, token: Token) -> Result<Ty> {
        match self.resolve_type(token)? {
            Ty::VOID => refuse!(InvalidIl, "'void' is used as a value"),
            declared => self.types.layout(self.types.repr(declared)).map(|_| declared),
        }
    }

    fn argument(&self, index: u32) -> Result<Variable> {
        self.arguments.get(index as usize).copied().ok_or_else(|| problem!(InvalidIl, "there is no argument {index}"))
    }

    fn local(&self, index: u32) -> Result<Variable> {
        self.locals
            .get(index as usize)
            .cloned()
            .unwrap_or_else(|| Err(problem!(InvalidIl, "there is no local {index}")))
    }

    fn assign(&mut self, variable: Variable) -> Result<Value> {
        let value = self.pop()?;
        let value = coerce::coerce(self.b, value, variable.declared);
        self.b.store(variable.slot, value);
        Ok(value)
    }

    fn step(&mut self, instruction: &Instruction, following: Option<&Il>) -> Result<Next> {
        let value = match instruction.il {
            Il::Nop => self.b.nothing(),
            Il::LoadArgument(index) => {
                let value = self.argument(index).map(|argument| self.b.load(argument.slot))?;
                self.this.retain(|this| self.stack.contains(this));
                self.this.extend((index == 0 && self.types.signature(self.method)?.has_this).then_some(value));
                value
            }
            Il::ArgumentAddress(index) => self.argument(index)?.slot,
            Il::StoreArgument(index) => self.assign(self.argument(index)?).map(|_| self.b.nothing())?,
            Il::LoadLocal(index) => match self.flow.counter(index) {
                Some(known) => self.b.int(known),
                None => self.local(index).map(|local| self.b.load(local.slot))?,
            },
            Il::LocalAddress(index) => self.local(index)?.slot,
            Il::StoreLocal(index) => {
                let value = self.assign(self.local(index)?)?;
                self.flow.set_counter(index, self.b.func.bits(value).filter(|_| self.b.ty(value) == Ty::I32));
                self.b.nothing()
            }
            Il::Null => self.b.zero(self.types.object_pointer()),
            Il::Constant(primitive, bits) => self.b.constant(Ty::of(primitive), bits),
            Il::String(token) => {
                let units = self.types.assembly(self.method.def).user_string(token)?;
                self.b.global(self.b.module.string_literal(&units))
            }
            Il::Dup => self.pop().inspect(|&value| self.stack.push(value))?,
            Il::Pop => self.pop().map(|_| self.b.nothing())?,
            Il::SizeOf(token) => {
                self.resolve_sized(token).map(|ty| self.b.int(self.types.size(self.types.repr(ty)) as i32))?
            }
            Il::LoadToken(token) if matches!(token.table(), Token::TYPE_DEF | Token::TYPE_REF | Token::TYPE_SPEC) => {
                self.resolve_type(token).map(|ty| self.b.type_id(ty))?
            }
            Il::LoadToken(token) if token.table() == Token::FIELD => {
                let field = self.types.resolve_field(self.method.def.assembly, token, self.generics)?;
                self.b.ins(Op::FieldHandle(field), &[], Ty::I64)
            }
            Il::LoadToken(_) => {
                refuse!(HostOnly, "expression trees and reflection cannot run on the device"; "use a lambda")
            }
            Il::Unsupported(construct) => refuse!(UnsupportedOperation, "'{construct}' has no meaning on the device"),
            // Generic code casts through `object` all the time.
            Il::Box(boxed) if matches!(following, Some(&Il::UnboxAny(unboxed)) if self.resolve_type(boxed)? == self.resolve_type(unboxed)?) =>
            {
                let (value, declared) = (self.pop()?, self.resolve_type(boxed)?);
                let value = coerce::coerce(self.b, value, declared);
                self.stack.push(value);
                return Ok(Next::Skip);
            }
            Il::Binary(..)
            | Il::Compare { .. }
            | Il::Negate
            | Il::Not
            | Il::Convert(..)
            | Il::ConvertUnsignedToFloat
            | Il::CheckFinite => self.arithmetic(&instruction.il, following)?,
            Il::Call(_)
            | Il::CallVirtual(_)
            | Il::CallIndirect(_)
            | Il::NewObject(_)
            | Il::MethodAddress(_)
            | Il::VirtualMethodAddress(_) => self.call(instruction)?,
            Il::Box(_) | Il::Unbox(_) | Il::UnboxAny(_) | Il::CastClass(_) | Il::IsInstance(_) => {
                self.cast(&instruction.il)?
            }
            Il::Return
            | Il::Jump(_)
            | Il::BranchIf { .. }
            | Il::BranchCompare { .. }
            | Il::Switch(_)
            | Il::Leave(_)
            | Il::EndFinally
            | Il::EndFilter
            | Il::Throw
            | Il::Rethrow => {
                return self.transfer(instruction).map(|()| Next::Stop);
            }
            _ => self.access(instruction)?,
        };
        self.stack.extend((self.b.ty(value) != Ty::VOID).then_some(value));
        Ok(Next::Continue)
    }
}
