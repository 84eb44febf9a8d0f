//! Which thread does what. These passes ask for the target, and never for the flavor, so the CPU flavor can run them all.

mod accumulators;
mod atomics;
mod block_shapes;
mod distribute;
mod few;
mod lookahead;
mod patches;
mod space;
mod sparse;
mod stencil;
mod strips;
mod teams;
mod tiles;
mod transpose;
mod unroll;
mod unswitch;

pub use accumulators::merge_accumulators;
pub use atomics::{Gathering, gather_additions};
pub use block_shapes::copies_for_block_shapes;
pub use distribute::{Team, distribute, flatten};
pub use patches::in_patches;
pub use teams::{TEAM_THREADS, Teamwork, form_teams};
pub use tiles::{TILE_SHAPES, TILE_THREADS, tile};
pub use transpose::through_tiles;
pub use unroll::{Pack, choose_pack, require_alignment};
pub use unswitch::unswitch;

/// Larger kernels would take nvcc too long to compile three times.
const MAX_COPIED_SIZE: usize = 600;
pub use few::require_few_points;
