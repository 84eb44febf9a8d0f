//! The native functions whose meaning passes rely on. A call is classified once, when it is made, and no pass reads a name.

use super::{Effects, Op, QueryMark};
use crate::types::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    /// Changes the number that its first operand points to.
    Atomic(AtomicOp),
    Min,
    Max,
    /// Counts the set bits.
    PopCount,
    Math(MathFn),
    IntegerSqrt,
    /// `memmove` and `memset`.
    MoveBytes,
    FillBytes,
    /// Moves neighbouring elements between an array and a local buffer, its second operand.
    WideAccess,
    /// Waits for the whole block or grid.
    Barrier(BarrierResult),
    /// Whether the first of two type ids is assignable to the second. `program` defines it.
    IsSubtype,
    /// The number of a thread in its warp, block or grid.
    ThreadRank,
    /// A pointer into the block's shared memory.
    SharedAddress,
    /// Finds room in shared memory while the kernel runs.
    SharedAllocate,
    /// Takes memory from the arena that its thread never gives back.
    AllocateLasting,
    /// Where the threads of a forking kernel wait for its loops.
    Serve,
    /// Whether an iteration of a parallel loop under a handler has thrown, and what such an iteration calls.
    HasFailures,
    NoteFailure,
    Plan(PlanOp),
    /// Takes the address of an object.
    Lock(LockOp),
    /// Merges a term into the thread's partial result. See `nest::accumulate`.
    Accumulate,
    /// Merges those of all threads, at a kernel's end.
    MergeBlocks,
    Question(Question),
    Query(QueryMark),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockOp {
    Enter,
    Exit,
}

impl LockOp {
    pub fn op(self) -> Op {
        let effects = Effects::MEMORY | Effects::CONTEXT | Effects::WORKSPACE | Effects::LOCKS;
        Op::native(if self == LockOp::Enter { "hyb::enter_lock" } else { "hyb::exit_lock" }, effects)
    }
}

/// A `bool` by which the runtime's C# chooses a form for a parallel loop; its `LoopIntrinsics` explains each. The last three
/// take a method. None is left after the pass `tasks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    StaysOnOneThread,
    CanCountThreads,
    SpreadsOneTask,
    UsesLoopState,
    HasEffects,
    IsHeavy,
}

impl Question {
    pub fn op(self) -> Op {
        let native = super::Native::new(&format!("{self:?}"), Effects::NONE);
        Op::Native(super::Native { builtin: Some(Builtin::Question(self)), ..native }.into())
    }
}

/// What a launch plan asks of its executor, and what a step tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlanOp {
    /// Device memory until the call ends, or null. It takes an `int` site, a `long` number of bytes, whether to zero them,
    /// and then pointers. Unless the site is -1, what it gave before may be given again if none of those points into it.
    Scratch,
    /// The value at an address on the device. It is a load in the finished plan.
    Fetch,
    /// In a step: whether a loop of the plan ends here. If so, the steps that were launched ahead do nothing.
    Decide,
    /// What the last step has decided.
    Decision,
    /// Whether a launch has failed, or the host has seen a fault.
    HasEnded,
}

impl PlanOp {
    const ALL: [PlanOp; 5] = [PlanOp::Scratch, PlanOp::Fetch, PlanOp::Decide, PlanOp::Decision, PlanOp::HasEnded];

    pub fn name(self) -> &'static str {
        ["hyb::take_scratch", "hyb::fetch_value", "hyb::decide", "hyb::decision", "hyb::has_ended"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    /// The same, to an array that nothing else in the kernel leads to.
    AddToOwn,
    Increment,
    Decrement,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierResult {
    /// Nothing, or the same in every thread.
    Uniform,
    PerThread,
}

macro_rules! math_functions {
    ($($variant:ident $name:literal,)*) => {
        /// A function of C's library, for `float` or `double`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum MathFn { $($variant,)* }

        impl MathFn {
            fn named(name: &str) -> Option<MathFn> {
                match name {
                    $($name | concat!($name, "f") => Some(MathFn::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self, ty: Ty) -> &'static str {
                match self { $(MathFn::$variant => if ty == Ty::F32 { concat!($name, "f") } else { $name },)* }
            }
        }
    };
}

math_functions! {
    Abs "fabs", Floor "floor", Ceiling "ceil", Truncate "trunc", Round "rint", CopySign "copysign",
    Sqrt "sqrt", Fma "fma",
    Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan", Atan2 "atan2",
    Exp "exp", Log "log", Log2 "log2", Log10 "log10", Pow "pow",
}

impl Builtin {
    /// What a C++ name means, if its operands are those that the support code or CUDA declares it with.
    pub fn named(name: &str) -> Option<Builtin> {
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        Some(match name {
            "hyb::interlocked_add" | "hyb::atomic_add" | "atomicAdd" => Builtin::Atomic(AtomicOp::Add),
            "hyb::interlocked_increment" => Builtin::Atomic(AtomicOp::Increment),
            "hyb::interlocked_decrement" => Builtin::Atomic(AtomicOp::Decrement),
            _ if is_any(&["hyb::interlocked_", "hyb::atomic_", "atomic"]) => Builtin::Atomic(AtomicOp::Other),
            "hyb::min" => Builtin::Min,
            "hyb::max" => Builtin::Max,
            "hyb::integer_sqrt" => Builtin::IntegerSqrt,
            "__popc" | "__popcll" => Builtin::PopCount,
            _ if is_any(&["hyb::load_wide", "hyb::store_wide"]) => Builtin::WideAccess,
            "hyb::move_bytes" | "hyb::move_many_bytes" => Builtin::MoveBytes,
            "hyb::fill_bytes" | "hyb::fill_many_bytes" => Builtin::FillBytes,
            _ if is_any(&["__syncthreads", "hyb::grid_sync", "hyb::block_reduce"]) => {
                Builtin::Barrier(BarrierResult::Uniform)
            }
            _ if is_any(&["hyb::block_inclusive", "hyb::block_exclusive"]) => {
                Builtin::Barrier(BarrierResult::PerThread)
            }
            "hyb::block_rank" | "hyb::grid_rank" | "hyb::lane_id" => Builtin::ThreadRank,
            "hyb::shared" => Builtin::SharedAddress,
            "hyb::shared_allocate" => Builtin::SharedAllocate,
            "hyb::allocate_lasting" => Builtin::AllocateLasting,
            "hyb::merge_blocks" => Builtin::MergeBlocks,
            "hyb::has_failures" => Builtin::HasFailures,
            "hyb::note_failure" => Builtin::NoteFailure,
            "hyb::serve" => Builtin::Serve,
            "hyb::enter_lock" => Builtin::Lock(LockOp::Enter),
            "hyb::exit_lock" => Builtin::Lock(LockOp::Exit),
            _ => match PlanOp::ALL.into_iter().find(|op| op.name() == name) {
                Some(op) => Builtin::Plan(op),
                None => Builtin::Math(MathFn::named(name)?),
            },
        })
    }

    /// Whether a binding with this signature has the meaning. C++ overloads names: there is an `atomicAdd` for `float2`.
    pub fn fits(self, pointee: Option<Ty>, operands: &[Ty], result: Ty) -> bool {
        let are_like_result = |operands: &[Ty]| operands.iter().all(|&operand| operand == result);
        match self {
            Builtin::Atomic(AtomicOp::Other) => true,
            Builtin::Atomic(op) => {
                let count = if op == AtomicOp::Add { 2 } else { 1 };
                let is_number = result.is_integer() || result.is_float();
                is_number && pointee == Some(result) && operands.len() == count && are_like_result(&operands[1..])
            }
            Builtin::Min | Builtin::Max => operands.len() == 2 && are_like_result(operands),
            Builtin::PopCount => matches!(operands, [operand] if operand.is_integer()) && result.is_integer(),
            Builtin::Math(_) => result.is_float() && are_like_result(operands),
            _ => true,
        }
    }
}
