//! Facts about functions, for the passes that change them. Nothing here changes code.

mod addresses;
mod calls;
mod incoming;
mod overruns;
mod pointers;

pub use addresses::Addresses;
pub use calls::{call_groups, reachable, summarize_all};
pub use incoming::{Incoming, Located};
pub use overruns::find_overrun;
pub use pointers::{Users, outward_effects, summarize, written_fields};
