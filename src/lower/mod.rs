//! Only what makes code legal: operations that CUDA C++ cannot say become calls to the support code.

mod alignment;
mod arena;
mod expand;
mod fork;
mod services;
mod shared;
mod survivors;

use crate::analysis::Addresses;
use crate::ir::FuncId;
use crate::plan::Kernel;
use crate::program::FloatMode;
pub use alignment::guard_misaligned;
pub use arena::release_early;
pub use expand::expand_abstractions;
pub use fork::fork;
use rustc_hash::FxHashMap;
pub use services::{Site, call_support_code};
pub use shared::lay_out_shared_memory;

/// The program, as the passes work on it and as the printer gets it.
#[derive(Default)]
pub struct Lowered {
    pub kernels: Vec<Kernel>,
    /// Best first.
    pub variants: Vec<Kernel>,
    pub report_text: String,
    /// Callees first.
    pub functions: Vec<FuncId>,
    pub float_modes: FxHashMap<FuncId, FloatMode>,
    pub sites: Vec<Site>,
    pub addresses: Addresses,
}
