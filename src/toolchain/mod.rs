//! The outside tools: finding .NET, a C++ compiler and a GPU, and `hybridizer run`, which drives them.

mod cache;
mod dotnet;
mod gpu;
mod run;
mod tools;

pub use dotnet::{Framework, IMPLICIT_USINGS, Sdk, dotnet_roots};
pub use gpu::has_gpu;
pub use run::{RunArgs, run};
pub use tools::Tools;
