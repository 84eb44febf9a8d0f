//! Gives an inlined enumerator back the loops that it stands for.
//!
//! After `MoveNext` is inlined and its object taken apart, a `foreach` is one loop around a state machine. [`states`] follows
//! the states at compile time, and [`resumed`] makes one counted loop of what is left. Flags of the author's own stay as written.

mod resumed;
mod split;
mod states;

use super::clean_up;
use crate::ir::{Block, Function, Module, Place, verify};
use rustc_hash::FxHashSet;

/// Each round takes all the states that are apart, so this is about how deep enumerators may nest.
const MAX_ROUNDS: usize = 100;

/// The function must be cleaned up, and is left so.
pub fn unfold_enumerators(module: &Module, func: &mut Function) -> bool {
    if !func.block_ids().any(|block| origin(module, func, block) != Origin::Other) {
        return false;
    }
    let (mut given_up, mut rounds) = (FxHashSet::default(), 0);
    while rounds < MAX_ROUNDS
        && (states::follow_states(module, func, &mut given_up)
            || resumed::merge_resumed_loops(module, func)
            || resumed::count_in_latches(module, func))
    {
        verify(module, func, "unfolding enumerators");
        clean_up(module, func);
        rounds += 1;
    }
    rounds > 0
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A method that gives the next item.
    Step,
    /// The rest of an enumerator, or of our LINQ.
    Plumbing,
    Other,
}

/// Whose code ends a block.
fn origin(module: &Module, func: &Function, block: Block) -> Origin {
    origins(module, func, block).next().unwrap_or(Origin::Other)
}

/// The same, and then whose code that was inlined into.
fn origins(module: &Module, func: &Function, block: Block) -> impl Iterator<Item = Origin> {
    module.places(func[block].exit.loc).map(|Place { method, .. }| {
        let (assembly, is_ours) = (module.types.assembly(method.def), module.types.is_substitute(method.owner));
        match assembly.method(method.def.row()).name.rsplit('.').next() {
            Some("MoveNext") => Origin::Step,
            Some("TryGet") if is_ours => Origin::Step,
            Some("Dispose") => Origin::Plumbing,
            _ if is_ours => Origin::Plumbing,
            _ => Origin::Other,
        }
    })
}
