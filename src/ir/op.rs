//! The operations, and what each can do besides computing its result.

use super::{AtomicOp, Builtin, FuncId, GlobalId, Handlers, LockOp, Message, Nest, Origin, Question};
use crate::diag::Problem;
use crate::types::{Field, FieldRef, Method, Ty};
use std::rc::Rc;

/// Both operands have the result's type, except that a shift count is an `int`. Integers wrap and counts are masked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    /// Signed, and known not to overflow.
    AddExact,
    MulExact,
    /// Of integers only.
    Min,
    Max,
}

/// As in C: only `Ne` is true of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Compare {
    /// The opposite, if no operand is a NaN.
    pub fn negated(self) -> Compare {
        use Compare::*;
        [Ne, Eq, Ge, Gt, Le, Lt][self as usize]
    }

    pub fn swapped(self) -> Compare {
        use Compare::*;
        [Eq, Ne, Gt, Ge, Lt, Le][self as usize]
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Compare::Eq | Compare::Ne)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
}

impl Register {
    pub const ALL: [Register; 4] = [Register::ThreadIdx, Register::BlockIdx, Register::BlockDim, Register::GridDim];

    pub fn name(self) -> &'static str {
        ["threadIdx", "blockIdx", "blockDim", "gridDim"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Plain,
    Volatile,
    Unaligned,
    /// A load that gives zeros unless its second operand is true, of memory that nothing changes while the parallel
    /// loop runs. So it may be made anywhere.
    Speculative,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Effects(u16);

impl Effects {
    pub const NONE: Effects = Effects(0);
    pub const READS: Effects = Effects(1);
    pub const WRITES: Effects = Effects(1 << 1);
    pub const FAULTS: Effects = Effects(1 << 2);
    /// Depends on which thread runs it.
    pub const LANE: Effects = Effects(1 << 3);
    /// Convergent: waits for other threads, and so is never duplicated.
    pub const SYNCS: Effects = Effects(1 << 4);
    pub const SYNCS_GRID: Effects = Effects(1 << 5);
    pub const ALLOCATES: Effects = Effects(1 << 6);
    pub const PRINTS: Effects = Effects(1 << 7);
    /// Takes the thread's `hyb::context`.
    pub const CONTEXT: Effects = Effects(1 << 8);
    /// Calls through an object or a delegate that is not known.
    pub const DISPATCHES: Effects = Effects(1 << 9);
    pub const LOOPS_IN_PARALLEL: Effects = Effects(1 << 10);
    pub const RECURSES: Effects = Effects(1 << 11);
    /// Reads a `y` or `z` index.
    pub const TWO_DIMENSIONAL: Effects = Effects(1 << 12);
    /// Runs native code that we know nothing about.
    pub const FOREIGN: Effects = Effects(1 << 13);
    /// Blocks hand each other results through the launch's workspace.
    pub const WORKSPACE: Effects = Effects(1 << 14);
    /// Enters or leaves a lock. A thread must not interleave two such iterations, nor meet others while it holds one.
    pub const LOCKS: Effects = Effects(1 << 15);

    pub const MEMORY: Effects = Effects(Self::READS.0 | Self::WRITES.0);
    /// Those that keep an instruction alive though its result is not used.
    pub const OBSERVABLE: Effects = Effects(Self::WRITES.0 | Self::FAULTS.0 | Self::SYNCS.0 | Self::PRINTS.0);
    /// What a callee that is not known yet may do. The final summaries are computed when all are known.
    pub const UNKNOWN: Effects = Effects(Self::READS.0 | Self::OBSERVABLE.0 | Self::ALLOCATES.0);

    pub fn any(self, of: Effects) -> bool {
        self.0 & of.0 != 0
    }

    pub fn without(self, these: Effects) -> Effects {
        Effects(self.0 & !these.0)
    }

    pub fn when(self, condition: bool) -> Effects {
        if condition { self } else { Effects::NONE }
    }
}

impl std::ops::BitOr for Effects {
    type Output = Effects;

    fn bitor(self, other: Effects) -> Effects {
        Effects(self.0 | other.0)
    }
}

impl std::ops::BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Effects) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NativeForm {
    Function,
    /// Called on its first argument.
    Member,
    /// An expression with no arguments.
    Constant,
    /// The name is PTX, with the result as `%0`.
    Ptx,
    /// Called only if its first argument is true, with the others.
    Guarded,
}

/// Something that C++ provides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Native {
    pub name: Rc<str>,
    pub builtin: Option<Builtin>,
    pub form: NativeForm,
    pub effects: Effects,
    pub type_arguments: Vec<Ty>,
    /// Functions as template arguments, after the types.
    pub functions: Vec<FuncId>,
    pub includes: Vec<String>,
    /// For each argument and then the result, the C++ type with the same bytes that the function has in its place.
    pub counterparts: Vec<Option<String>>,
    /// A comment for the reader of the output.
    pub note: Option<String>,
}

impl Native {
    pub fn new(name: &str, effects: Effects) -> Native {
        let (type_arguments, functions, includes, counterparts) = Default::default();
        Native {
            name: name.into(),
            builtin: Builtin::named(name),
            form: NativeForm::Function,
            effects,
            type_arguments,
            functions,
            includes,
            counterparts,
            note: None,
        }
    }
}

/// An `OutOfMemoryException`. Of that class itself, .NET prints only "Out of memory." if nothing catches it.
pub const NO_ROOM: &str = "InsufficientMemoryException";

/// Why a fault is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// A `throw`, or a check that is made in every mode. Later code may rely on it to have stopped the thread.
    Thrown,
    /// Checked mode's test of a reference.
    Null,
    /// Checked mode's test of an index. Its values are the index and the length.
    Index,
    /// Checked mode's test of a division or a cast.
    Operand,
}

/// An exception, as far as the host needs it to throw one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    pub cause: Cause,
    pub exception: Ty,
    pub message: Message,
    pub order: Order,
    /// Where one thread does the work of several: how many rows below it is the one that the host should be told of.
    pub rows_down: u8,
    /// Whether a `throw` in some method's source raises it.
    pub is_written: bool,
    /// False for a limit of the device, and for what would end a .NET process.
    pub can_be_caught: bool,
}

/// Which of the threads that fail is the one to report. See `nest::ranks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Any,
    /// The one with the lowest rank, which this many operands give after the message's.
    Ranked(usize),
    /// Likewise, but it only looks whether an earlier check has failed.
    Lookout(usize),
    /// Likewise, but for the fault that the call before it has deferred.
    AfterCall(usize),
    /// It waits in the thread's context, while the calls return.
    Deferred,
}

impl Order {
    /// The number of operands that give a rank.
    pub fn rank_length(self) -> usize {
        match self {
            Order::Ranked(length) | Order::Lookout(length) | Order::AfterCall(length) => length,
            Order::Any | Order::Deferred => 0,
        }
    }
}

impl Fault {
    pub fn new(cause: Cause, exception: Ty, message: Message) -> Fault {
        Fault { cause, exception, message, order: Order::Any, rows_down: 0, is_written: false, can_be_caught: true }
    }

    /// Of its operands, apart from a condition.
    pub fn value_count(&self) -> usize {
        self.message.value_types().count() + self.order.rank_length()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Integers are extended to 64 bits by their sign. 0 is also null, and the zeroed value of any aggregate.
    Const(u64),
    Global(GlobalId),
    /// The `long` that stands for a declared type, in object headers and as a `System.Type`.
    TypeId(Ty),
    /// The `long` that stands for a method, in delegates and function pointers; true if it is called virtually.
    MethodId(Method, bool),
    /// A `RuntimeFieldHandle`, which only intrinsics can use.
    FieldHandle(FieldRef),
    /// The address of a static field, until it is known who supplies the value.
    Static(FieldRef),
    /// The address of this many values on the stack, zeroed when the function starts.
    Slot(u32),
    Param,

    Negate,
    /// Logical for `bool`, bitwise for integers.
    Not,
    Binary(Binary),
    Compare(Compare),
    Overflows(Binary),
    /// Between scalars, as .NET converts them, but never to `bool`.
    Convert,
    /// Between scalars of one size.
    Bitcast,
    Select,
    /// A struct, array or delegate from its fields.
    Aggregate,
    Extract(u32),
    /// Of an inline array, the address of its first element.
    FieldAddress(Field),
    /// A pointer moved by a number of elements.
    Index,
    /// The `long` position of an element of a `T[,]` or higher. Takes the first subscript, then each length and subscript.
    Subscripts,
    /// An `unsigned`; the axis is 0, 1 or 2.
    Register(Register, u8),
    /// Whether an object is not null and is of a declared type.
    IsInstance(Ty),

    Load(Access),
    Store(Access),
    /// Zeroed memory for a `long` number of values. A second operand, if it has one, is true where it need not be zeroed.
    Allocate,
    /// The block's shared memory for an `int` number of values. The number tells apart the sites of one method.
    AllocateShared(u32),
    /// Zeroes a slot again.
    Clear,

    Call(FuncId),
    /// Of a static method, a call that waits to learn the classes of its arguments. None is left once the world is closed.
    CallVirtual(Method),
    /// Takes the delegate, then its arguments.
    CallDelegate,
    Native(Rc<Native>),
    /// A function with its first arguments bound, for native code to call.
    Lambda(FuncId),
    Parallel(Rc<Nest>),

    /// A string that exists only for the host to format. Takes the message's values.
    Text(Message),
    /// A new exception, until `opt::exceptions` makes a fault or an object of it. Takes the constructor's arguments.
    Exception {
        constructor: Method,
        is_pure: bool,
    },
    /// Ends the thread with an exception. It lasts as long as an `Exception` may.
    Throw(Origin),
    /// Gives an exception's object its message, whose values follow. None is left once the world is closed.
    Describe(Message),
    /// The `int` by which an exception's object tells the host its class and its message.
    Site(Rc<Fault>),
    /// Likewise, where it was thrown.
    Here,
    /// The last operand of a virtual or delegate call under handlers. Takes the operands for their parameters.
    Under(Rc<Handlers>),
    /// Ends the thread if its first operand is true. The message's values follow.
    Fault(Rc<Fault>),
    /// Tells the host of a fault, but goes on. Takes the message's values.
    Record(Rc<Fault>),
    Print(Message),
    /// A use of a class whose static constructor must have run by now. None is left once the world is closed.
    Initialize(Ty),
    /// An error if control can reach it.
    Unsupported(Problem),
    /// An error if its result is used.
    Unrepresentable(Problem),
}

/// The numbers of [`Op::AllocateShared`] from this one up are for what a schedule needs only while one loop runs. All the
/// allocations of a kernel with the same such number and type are one region.
pub const SCRATCH_REGION: u32 = u32::MAX - 255;

impl Op {
    pub fn is_constant(&self) -> bool {
        matches!(
            self,
            Op::Const(_) | Op::Global(_) | Op::TypeId(_) | Op::MethodId(..) | Op::FieldHandle(_) | Op::Static(_)
        )
    }

    pub fn needs_no_block(&self) -> bool {
        self.is_constant() || matches!(self, Op::Slot(_))
    }

    pub fn native(name: &str, effects: Effects) -> Op {
        Op::Native(Rc::new(Native::new(name, effects)))
    }

    pub fn builtin(&self) -> Option<Builtin> {
        if let Op::Native(native) = self { native.builtin } else { None }
    }

    pub fn lock(&self) -> Option<LockOp> {
        if let Some(Builtin::Lock(op)) = self.builtin() { Some(op) } else { None }
    }

    /// Whether it reads or extends the list of exceptions of a parallel loop under a handler.
    pub fn is_on_failures(&self) -> bool {
        matches!(self.builtin(), Some(Builtin::HasFailures | Builtin::NoteFailure))
    }

    pub fn question(&self) -> Option<Question> {
        if let Some(Builtin::Question(question)) = self.builtin() { Some(question) } else { None }
    }

    /// Whether it adds to the number that its first operand points to.
    pub fn is_atomic_addition(&self) -> bool {
        matches!(self.builtin(), Some(Builtin::Atomic(op)) if op != AtomicOp::Other)
    }

    /// The functions that it may run.
    pub fn callees(&self) -> &[FuncId] {
        match self {
            Op::Call(callee) | Op::Lambda(callee) => std::slice::from_ref(callee),
            Op::Parallel(nest) => std::slice::from_ref(&nest.body),
            Op::Native(native) => &native.functions,
            _ => &[],
        }
    }

    /// The function that it passes operands to, the first such operand, and the parameter that this becomes.
    pub fn binding(&self) -> Option<(FuncId, usize, usize)> {
        match *self {
            Op::Call(callee) | Op::Lambda(callee) => Some((callee, 0, 0)),
            Op::Parallel(ref nest) => Some((nest.body, 2 * nest.dims.len(), nest.dims.len())),
            _ => None,
        }
    }

    /// Without those of its callees.
    pub fn own_effects(&self) -> Effects {
        match self {
            Op::Register(_, axis) => Effects::LANE | Effects::TWO_DIMENSIONAL.when(*axis > 0),
            Op::Load(Access::Volatile) | Op::Store(Access::Volatile) => Effects::MEMORY,
            Op::Load(_) => Effects::READS,
            Op::Store(_) | Op::Clear => Effects::WRITES,
            Op::Allocate => Effects::ALLOCATES | Effects::CONTEXT,
            Op::AllocateShared(_) => Effects::ALLOCATES | Effects::LANE,
            Op::CallVirtual(_) | Op::CallDelegate => Effects::UNKNOWN | Effects::DISPATCHES,
            Op::Native(native) => native.effects,
            Op::Parallel(_) => Effects::LOOPS_IN_PARALLEL,
            Op::Exception { is_pure: false, .. } => Effects::UNKNOWN,
            Op::Describe(_) => Effects::MEMORY,
            Op::Here => Effects::READS | Effects::CONTEXT,
            Op::Throw(_) | Op::Fault(_) | Op::Record(_) | Op::Initialize(_) | Op::Unsupported(_) => {
                Effects::FAULTS | Effects::CONTEXT
            }
            Op::Print(_) => Effects::PRINTS | Effects::READS | Effects::CONTEXT,
            _ => Effects::NONE,
        }
    }
}
