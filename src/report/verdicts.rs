//! The ways in which a loop can run, and how each is put to the author. The words are C#'s and CUDA's, and not ours.

use crate::ir::Target;
use std::fmt::{Display, Formatter, Result};

/// How the iterations of a parallel loop, with those of the inner loops that have joined it, go to threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Spread {
    #[default]
    OneEach,
    /// With idle lanes between them, if there are few.
    Sparse,
    /// A warp for each point skips the inner iterations that write nothing.
    LookingAhead,
    /// Over the grid that the author chose.
    Grid,
    Packs {
        size: u32,
    },
    /// A thread takes a few rows of one column.
    Strips,
    /// A thread computes this many neighbouring points at once, and loads only once what they share.
    Stencil {
        points: u64,
    },
    /// A block shares the inner loops of a few iterations.
    Teams {
        threads: u32,
    },
    /// Several blocks share the reduction of one iteration.
    Parts {
        threads: u32,
    },
    Tiles {
        rows: u32,
        columns: u32,
        threads: u32,
    },
}

impl Spread {
    /// `count` is the number of iterations, such as `rows x cols`.
    pub(super) fn describe(self, count: &str, target: Target) -> String {
        match self {
            Spread::Grid => format!("on the threads of the launch, which share its {count} iterations"),
            _ if target == Target::Cpu => format!("on the CPU's threads, which share {count} iterations"),
            Spread::OneEach if count == "1" => "on 1 thread".into(),
            Spread::OneEach => format!("on {count} threads"),
            Spread::LookingAhead => format!("on {count} warps, which skip the inner iterations that write nothing"),
            Spread::Sparse => format!("on {count} threads, in as many warps as the GPU has room for"),
            Spread::Packs { size } => format!("on {count} / {size} threads, each with {size} iterations"),
            Spread::Strips => format!("on up to {count} threads, each with a few rows of one column"),
            Spread::Stencil { points } => {
                format!("on up to {count} / {points} threads, each with {points} neighbours that share their loads")
            }
            Spread::Teams { threads } if count == "1" => format!("on one block of {threads} threads"),
            Spread::Parts { threads } if count == "1" => format!("on blocks of {threads} threads: more if it is long"),
            Spread::Teams { threads } => {
                format!("on 1 to {threads} threads for each of {count} iterations: more if those are few or long")
            }
            Spread::Parts { threads } => {
                format!("on several blocks of {threads} threads for each of {count} iterations")
            }
            Spread::Tiles { rows, columns, threads } => {
                format!("on {threads} threads for each {rows} x {columns} tile of {count} iterations")
            }
        }
    }
}

/// How a loop inside a parallel loop runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Run {
    /// Each iteration is one more point of the parallel loop.
    Parallel,
    /// Several threads take turns at its iterations.
    Shared,
    TermsInOrder,
    TermsByTree,
    FromTiles,
    /// The loop inside it is run for this many of its iterations at a time.
    Ahead {
        iterations: u32,
    },
    Vector,
    PartialSums,
    /// Of a loop outside any other, which has become part of a later one.
    Fused,
    /// Its terms go to memory, for another launch to combine.
    TermsFirst,
    /// Its updates go to memory, and each element then takes its own.
    ByElements,
    /// It may end early, and a reduction finds where.
    Search,
    /// The host runs it.
    Launches,
    /// The same, if the loops inside it have this many iterations.
    LaunchesIfLong {
        iterations: u64,
    },
}

impl Display for Run {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Run::Ahead { iterations } => {
                return write!(f, "in order, after the loop inside it has run for {iterations} iterations at once");
            }
            Run::LaunchesIfLong { iterations } => {
                let otherwise = "and otherwise all on one thread";
                return write!(f, "{}, if those have {iterations} iterations or more, {otherwise}", Run::Launches);
            }
            Run::Launches => "in order, and each turn launches the loops inside it",
            Run::ByElements => {
                "parallel: one launch lists its updates, and each element takes its own in order; \
                 but on one thread if the array has over 4096 elements for each update of an iteration"
            }
            Run::Search => "parallel: all its iterations are tried, to find the first that ends it",
            Run::TermsFirst => "parallel: one launch stores its terms, and another combines them",
            Run::Parallel => "parallel, as part of the parallel loop around it",
            Run::Shared => "parallel, shared among several threads",
            Run::TermsInOrder => "parallel: several threads compute its terms, which are then combined in order",
            Run::TermsByTree => "parallel: several threads each reduce some of its terms, and their results are merged",
            Run::FromTiles => "in order for each result, on operands that a block loads once into shared memory",
            Run::Fused => "parallel, fused into the next loop if a test at launch allows",
            Run::PartialSums => "its sums are reassociated, so it may use the CPU's vector instructions",
            Run::Vector => "no iteration uses another's elements, so it may use the CPU's vector instructions",
        })
    }
}

/// What was done besides, or could not be.
#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    Interchanged,
    /// The lengths for which there are copies.
    Windows(Vec<i128>),
    BlockShapes(Vec<[u64; 2]>),
    ChecksAtLaunch {
        moved: usize,
        total: usize,
    },
    ChecksOutsideLoop,
    ChecksStay(&'static str),
    /// With the steps of a batch.
    BatchedExits(i32),
    WideLoads,
    MergedThreads(u64),
    PlainInterior,
    Transposed,
    AtomicsPerThread,
    AtomicsInBins,
    AtomicsStay(&'static str),
    CallResolvedOnce,
    CallStays,
    NarrowedMath,
    /// A temporary array, which a fused loop does without.
    ArrayLeftOut {
        name: Option<String>,
        is_recomputed: bool,
    },
    /// Of a copy or a fill.
    ParallelCall,
    /// Of a sum outside any parallel loop.
    OrderCosts,
    CopyDropped,
    PlanDropped,
    /// Of a loop with a thread-local value.
    Reduction,
    InTasks,
    LockDissolved,
}

impl Display for Remark {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Remark::Interchanged => {
                write!(f, "its loops are reordered, so that neighbouring threads use neighbouring elements")
            }
            Remark::Windows(lengths) => {
                write!(f, "its inner loops are unrolled if they have {} iterations", list(lengths, "or"))
            }
            Remark::BlockShapes(shapes) => {
                let shapes: Vec<_> = shapes.iter().map(|[x, y]| format!("{x} x {y}")).collect();
                write!(f, "it has a fixed length in blocks of {} threads", list(&shapes, "or"))
            }
            Remark::ChecksAtLaunch { moved, total } if moved == total => {
                write!(f, "its checks are made once, at launch")
            }
            Remark::ChecksAtLaunch { moved, total } => {
                write!(f, "{moved} of its {total} checks are made once, at launch")
            }
            Remark::ChecksOutsideLoop => write!(f, "its checks are made once, outside it"),
            Remark::ChecksStay(why) => write!(f, "each iteration makes its own checks, because {why}"),
            Remark::BatchedExits(steps) => write!(f, "a long run of it branches only once in {steps} iterations"),
            Remark::WideLoads => write!(f, "it loads 16 bytes at a time, where its rows are aligned for that"),
            Remark::MergedThreads(count) => write!(f, "one thread then runs it for {count}, which share their loads"),
            Remark::PlainInterior => write!(f, "its tests and clamps of a position are made only near the borders"),
            Remark::Transposed => write!(f, "the loads that run across its stores go through shared memory"),
            Remark::AtomicsPerThread => write!(f, "atomic additions are summed in each thread first"),
            Remark::AtomicsInBins => {
                write!(f, "atomic additions are summed in shared memory first, if the array is short")
            }
            Remark::AtomicsStay(why) => write!(f, "atomic additions are made one by one, because {why}"),
            Remark::CallResolvedOnce => write!(f, "this call's target is found once, and not in each iteration"),
            Remark::CallStays => {
                write!(
                    f,
                    "this call's target is found in each iteration, because a copy of the kernel for each would be too much"
                )
            }

            Remark::ArrayLeftOut { name, is_recomputed } => {
                let array = name.as_ref().map_or("a temporary array".into(), |name| format!("'{name}'"));
                let how = if *is_recomputed { "computed where it is read" } else { "kept in a register" };
                write!(f, "each element of {array} is {how} by the fused loop, and never stored")
            }
            Remark::ParallelCall => write!(f, "this call's loop is parallel"),
            Remark::OrderCosts => {
                write!(f, "one thread's additions bound its speed; with --reassociate the whole GPU would share them")
            }
            Remark::CopyDropped => {
                write!(f, "a faster form is left out, because the runtime cannot test when it applies")
            }
            Remark::PlanDropped => {
                write!(f, "it is one slower kernel, because the runtime cannot run the code between its loops")
            }
            Remark::Reduction => write!(f, "its thread-local value is a reduction, which all threads share"),
            Remark::InTasks => {
                let why = "its thread-local value is no plain sum, extreme or histogram";
                write!(f, "it runs as tasks, which one thread then finishes in order, because {why}")
            }
            Remark::LockDissolved => write!(f, "what it updates under a lock is a reduction, and needs no lock"),
            Remark::NarrowedMath => write!(f, "double arithmetic is done in float"),
        }
    }
}

/// `a, b and c`.
pub(super) fn list(items: &[impl ToString], conjunction: &str) -> String {
    match &items.iter().map(ToString::to_string).collect::<Vec<_>>()[..] {
        [others @ .., last] if !others.is_empty() => format!("{} {conjunction} {last}", others.join(", ")),
        few => few.concat(),
    }
}
