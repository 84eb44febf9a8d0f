//! Lets one thread compute several rows of a stencil before it stores any, so that nvcc loads each neighbour once.
//!
//! Legality: the points of a parallel loop may be interleaved in any way.

use crate::analysis::{Affine, Loops, Memory, Mode, Strides, accesses};
use crate::ir::{Block, FuncId, Function, LoopKind, Module};
use crate::opt::outline::Halves;
use rustc_hash::FxHashMap;

/// The instructions of one point, with its loops unrolled, up to which eight points are still quick to compile.
const MAX_UNROLLED_SIZE: i128 = 1500;
/// Fewer loads from one array have too little in common.
const MIN_NEIGHBOURS: i128 = 3;

pub struct Stencil {
    /// Takes what the body takes, only reads, and gives some numbers.
    pub compute: FuncId,
    /// Takes the same, and then those numbers.
    pub store: FuncId,
    /// How many rows to compute together: a power of two.
    pub rows: u64,
    /// Whether its elements are so small that instructions limit it, and not memory.
    pub is_of_bytes: bool,
}

/// `dims` is the number of the body's indices, of which the last but one is the row.
pub fn as_stencil(module: &Module, body: &Function, dims: usize) -> Option<Stencil> {
    let mut halves = Halves::new(module, body)?;
    let body = &halves.func.clone();
    let loops = Loops::new(body);
    let is_early = |&block: &Block| !loops.graph.dominates(halves.after, block);
    let trips = |id| loops.counter(id)?.trips(body).filter(|_| loops.has_one_exit(id));
    let runs = |inst| loops.around(inst).try_fold(1i128, |runs, id| runs.checked_mul(trips(id)?));
    let insts = || loops.graph.order.iter().copied().filter(is_early).flat_map(|block| &body[block].insts).copied();
    insts()
        .map(runs)
        .sum::<Option<i128>>()
        .filter(|&size| size <= MAX_UNROLLED_SIZE && loops.ids().all(|id| is_early(&loops[id].header)))?;

    let affine = Affine::in_function(&loops);
    let (down, mut neighbours) = (Strides::new(&affine, body.params()[dims - 2]), FxHashMap::<_, i128>::default());
    for access in
        accesses(module, &affine, insts()).iter().filter(|access| access.mode == Mode::Read && down.cost(access) > 0)
    {
        let block = loops.around(access.inst).last().map_or(loops.block_of(access.inst)?, |id| loops[id].header);
        let always_runs = loops.graph.dominates(block, halves.after)
            && loops.around(access.inst).take(1).all(|id| loops.always_runs(access.inst, id));
        if let (Memory::Array(_), Some(element), true) = (access.memory, &access.element, always_runs) {
            *neighbours.entry(element.size).or_default() += runs(access.inst)?;
        }
    }
    let (bytes, _) = neighbours
        .into_iter()
        .filter(|&(_, loads)| loads >= MIN_NEIGHBOURS)
        .max_by_key(|&(bytes, loads)| (loads, bytes))?;
    loops.ids().for_each(|id| halves.func[loops[id].header].loop_kind = LoopKind::Unrolled);
    let ([compute, store], is_of_bytes) = (halves.pieces(module), bytes < 4);
    Some(Stencil { compute, store, rows: if is_of_bytes { 4 } else { 8 }, is_of_bytes })
}
