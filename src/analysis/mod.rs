//! Facts about functions, for the passes that change them. Nothing here changes code.

mod calls;
mod pointers;

pub use calls::{call_groups, reachable, summarize_all};
pub use pointers::{Users, outward_effects, summarize, written_fields};
