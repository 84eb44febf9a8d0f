//! The outside tools: finding .NET, a C++ compiler and a GPU, and the commands that drive them.

mod architectures;
mod cache;
mod csharp;
mod dotnet;
mod gpu;
mod msvc;
mod native;
mod nvrtc;
mod run;
mod satellite;
mod toolkit;
mod tools;

pub use dotnet::{Framework, IMPLICIT_USINGS, Sdk, dotnet_roots};
pub use gpu::has_gpu;
pub use run::{RunArgs, run};
pub use satellite::{SatelliteArgs, satellite};
pub use tools::Tools;
