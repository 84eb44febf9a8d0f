//! Warnings and refusals that need the whole program. Nothing here changes code.

mod barriers;
mod captures;
mod decisions;
mod locks;
mod operators;
mod overlays;
mod polling;
mod races;
mod sequential_loops;
mod serial_loops;
mod shared_random;
mod shared_results;

pub use barriers::warn_of_divergence;
pub use captures::refuse_written_captures;
pub use locks::{warn_of_busy_locks, warn_of_limit};
pub use operators::{check_operator, drop_checks};
pub use overlays::refuse_overlaid_fields;
pub use polling::warn_of_polling;
pub use races::warn_of_races;
pub use sequential_loops::{warn_of_sequential_loops, warn_of_unshared_step};
pub use serial_loops::warn_of_serial_rows;
pub use shared_random::warn_of_shared_random;
pub use shared_results::warn_of_shared_results;
