//! A seeded generator of C# kernels, for programs in the protocol of the fixtures.

mod atomics;
mod chains;
mod expression;
mod handlers;
mod kernel;
mod nest;
mod programs;
mod statement;
mod types;

pub use kernel::Kernel;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// Types, expressions, control flow and calls.
    Language,
    /// Plain loops inside `Parallel.For`.
    Nests,
    /// Nests with the shapes that the GPU's schedules are for, and near misses.
    Schedules,
    /// `Interlocked` on targets that are chosen at run time.
    Atomics,
    /// Entry points with several loops, and sequential code between them.
    Programs,
    /// LINQ, with the order of its lambdas' calls and its exceptions.
    Chains,
    /// `try`, with filters and `finally`, across calls.
    Handlers,
}

impl Subject {
    pub const ALL: [Subject; 7] = [
        Subject::Language,
        Subject::Nests,
        Subject::Schedules,
        Subject::Atomics,
        Subject::Programs,
        Subject::Chains,
        Subject::Handlers,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Subject::Language => "language",
            Subject::Nests => "nests",
            Subject::Schedules => "schedules",
            Subject::Atomics => "atomics",
            Subject::Programs => "programs",
            Subject::Chains => "chains",
            Subject::Handlers => "handlers",
        }
    }

    /// A program is many kernels, and handlers are slow to compile.
    pub fn default_count(self) -> u64 {
        match self {
            Subject::Programs => 10,
            Subject::Handlers => 2,
            Subject::Chains => 24,
            _ => 50,
        }
    }

    /// `size`, from 1 to 3, matters only for `Language`.
    pub fn generate(self, seed: u64, size: usize) -> Kernel {
        match self {
            Subject::Language => kernel::generate(seed, size),
            Subject::Nests => nest::generate(seed),
            Subject::Schedules => nest::shape::generate(seed),
            Subject::Atomics => atomics::generate(seed),
            Subject::Programs => programs::generate(seed),
            Subject::Chains => chains::generate(seed),
            Subject::Handlers => handlers::generate(seed),
        }
    }
}

/// The part of a program that differs between batches. The `.cs` files in this folder are the rest.
pub fn batch_source(kernels: &[Kernel]) -> String {
    let usings = [
        "System",
        "System.Collections.Generic",
        "System.Linq",
        "System.Runtime.CompilerServices",
        "System.Threading",
        "System.Threading.Tasks",
        "Fixtures",
    ];
    let mut text: String = usings.iter().map(|name| format!("using {name};\n")).collect();
    text += "using Hybridizer.Runtime.CUDAImports;\n\npublic partial class Kernels {\n";
    text.extend(kernels.iter().map(|kernel| format!("{}\n", kernel.source)));
    text += "    static void CheckMaps(Check check) {\n";
    text.extend(kernels.iter().map(|kernel| kernel.checks.as_str()));
    text + "    }\n}\n"
}
