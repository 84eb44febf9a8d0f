//! A seeded generator of C# kernels, for programs in the protocol of the fixtures.

mod expression;
mod kernel;
mod statement;
mod types;

pub use kernel::{Kernel, generate};

/// The part of a program that is the same in every batch.
pub const PROGRAM: &str = include_str!("program.cs");

/// The other part.
pub fn batch_source(kernels: &[Kernel]) -> String {
    let usings = ["System", "System.Runtime.CompilerServices", "System.Threading.Tasks", "Fixtures"];
    let mut text: String = usings.iter().map(|name| format!("using {name};\n")).collect();
    text += "using Hybridizer.Runtime.CUDAImports;\n\npublic partial class Kernels {\n";
    text.extend(kernels.iter().map(|kernel| format!("{}\n", kernel.source)));
    text += "    static void CheckMaps(Check check) {\n";
    text.extend(kernels.iter().map(|kernel| kernel.checks.as_str()));
    text + "    }\n}\n"
}
