//! Which loops there are: the passes that give a parallel operation more dimensions, or a better order of them.
//!
//! A pass that needs something that it cannot prove adds it to the kernel's [`Guard`], if the host can test it before
//! the launch. Otherwise the loop's body tests it, and falls back on the author's order.

mod assume;
mod bounds;
mod captures;
mod cells;
mod channels;
mod checks;
mod chunks;
mod closures;
mod conditions;
mod counting;
mod delinearize;
mod draft;
mod faults;
mod fusion;
mod guard;
mod interchange;
mod intervals;
mod legality;
mod locals;
mod normalize;
mod raise;
mod ranges;
mod ranks;
mod reductions;
mod rows;
mod safety;
mod search;
mod share;
mod split;
mod spread;
mod tallies;
mod teams;
mod uniform;
mod unwinding;
mod variables;
mod vectorize;
mod windows;

pub use assume::assume_usual_case;
pub use cells::keep_cells_in_locals;
pub use channels::{CHANNEL_COUNTS, fix_channels};
pub use checks::{Moved, check_at_launch, check_set_up_at_launch, check_threads_at_launch};
pub use chunks::merge_chunks;
pub use closures::split_shared_objects;
pub use delinearize::{delinearize, delinearize_whole_rows};
pub use draft::{Draft, add_function, reopen_fallbacks, rewrite_nests, size_of};
pub use fusion::{fuse, skip_zeroing};
pub use guard::{Guard, Requirement, are_apart, byte_range, host_function};
pub use interchange::interchange;
pub use normalize::{close_inductions, inline_helpers, normalize};
pub use ranks::{is_lookout, is_ranked, record_ranks, stop_after_ranked_loops, with_ranks};
pub use reductions::find_reductions;
pub use search::Search;
pub use share::share_inner_loops;
pub use split::split_at_conflict;
pub use spread::{move_set_up_to_parent, spread_loop};
pub use tallies::{update_by, with_atomic_additions};
pub use teams::{LoopsInTeam, can_check_again};
pub use uniform::divide_safely;
pub use unwinding::Unwinding;
pub use variables::promote_variables;
pub use vectorize::mark_vector_loops;
pub use windows::{WINDOW_SIZES, fix_window};
