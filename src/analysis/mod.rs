//! Facts about functions, for the passes that change them. Nothing here changes code.

mod accesses;
mod additions;
mod addresses;
mod affine;
mod arguments;
mod calls;
mod conditions;
mod dependence;
mod depths;
mod incoming;
mod locks;
mod loops;
mod objects;
mod overruns;
mod ownership;
mod pointers;
mod shared;
mod strides;
mod values;

pub use accesses::{
    Element, Memory, MemoryAccess, Mode, accesses, are_distinct, array_behind, element_of, is_opaque, unless_null,
};
pub use additions::{Addition, additions_to};
pub use addresses::Addresses;
pub use affine::{Affine, Atom, Poly};
pub use arguments::follows_from_arguments;
pub use calls::{call_groups, reachable, recursive_functions, refresh_summaries};
pub use conditions::{Condition, Term};
pub use dependence::{Dependence, Relation};
pub use depths::LoopDepths;
pub use incoming::{Incoming, Located};
pub use locks::CriticalSections;
pub use loops::{Counter, Induction, LoopId, Loops, Sum};
pub use objects::ObjectField;
pub use overruns::find_overrun;
pub use ownership::is_pure_loop;
pub use pointers::{Users, outward_effects, summarize, written_fields};
pub use shared::shared_region_owner;
pub use strides::{SCATTERED, Strides, dependents};
pub use values::{Numbers, can_regroup, is_computable, is_harmless, is_known_at_launch, is_speculatable};
