//! Compiles .NET IL to readable CUDA C++. `docs/architecture.md` maps the modules; `pipeline` shows them in order.

mod abi;
mod analysis;
mod check;
pub mod cli;
mod cxx;
pub mod diag;
mod emit;
mod interp;
pub mod intrinsics;
mod ir;
mod lift;
mod lower;
pub mod metadata;
mod nest;
mod opt;
mod passes;
pub mod pipeline;
mod plan;
mod program;
mod report;
mod schedule;
mod sequential;
pub mod toolchain;
pub mod types;

mod embedded {
    include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
}
