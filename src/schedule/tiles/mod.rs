//! Tiles a contraction: a loop in which each point combines something of its row with something of its column.
//!
//! A block loads those operands into shared memory once for a tile of points, and each thread keeps a small square of
//! results in registers. The step can be anything, and each point still takes its terms in the author's order. The
//! columns are a dimension of the parallel loop, or a loop around the contraction, as in a search for the nearest centre.
//!
//! Legality: the loops have the same lengths for all points, and nothing before their end writes or throws, so the points'
//! iterations may be interleaved. An operand is loaded only for a row, a column and an iteration that would load it, or
//! else as [`speculate`] allows.

mod contraction;
mod speculate;

use crate::analysis::{LoopId, Loops, is_computable, is_known_at_launch};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, Function, Graph, Level, Module, Op, Role, SCRATCH_REGION, Value,
    has_cycle,
};
use crate::nest::{Draft, Guard, Requirement, size_of};
use crate::opt::outline::{bind, operands_in};
use crate::opt::{self, Numbered};
use crate::report::{Report, Run, Spread};
use crate::types::Ty;
use contraction::Contraction;

/// Those that there are copies for, in the order in which they are tried.
pub const TILE_SHAPES: [[u32; 2]; 3] = [LARGE, SMALL, THIN];
const LARGE: [u32; 2] = [128, 128];
const SMALL: [u32; 2] = [64, 64];
const THIN: [u32; 2] = [256, 16];
pub const TILE_THREADS: u32 = 256;
/// As in `hyb::contract`.
const DEPTH: u32 = 8;
/// Of a thread's results and operands, 16 and 8 of this size fit in its registers; in a large tile it has 64 and 16.
const MAX_BYTES: u32 = 16;
const MAX_BYTES_IN_LARGE: u32 = 4;
/// A thin tile's buffers must fit in the shared memory that every GPU gives a block.
const MAX_BYTES_IN_THIN: u32 = 8;
/// With a shorter side, most of a small tile would be idle.
const MIN_SIDE: u64 = 33;
const MIN_THIN_SIDE: u64 = 4;
/// Tiles other than the small ones must be enough to fill a GPU.
const MIN_TILES: u64 = 128;

/// Gives how many blocks a multiprocessor should have registers for. They hide each other's barriers.
pub fn tile(
    b: &mut Builder,
    draft: &mut Draft,
    shape: [u32; 2],
    launch: &mut Guard,
    report: &mut Report,
) -> Option<u32> {
    let (module, mut source) = (b.module, draft.clone());
    opt::reuse_values(module, &mut source.body);
    let end = opt::unify_returns(&mut source.body)?;
    opt::add_preheaders(&mut source.body);
    let clamped_arrays = speculate::speculate(b, &mut source, end);
    let before = source.clone();
    let loops = Loops::new(&before.body);
    let ids = first_loops(module, &before, &loops, end).filter(|ids| ids.len() == 1 || shape == THIN)?;
    let trips = ids.iter().map(|&id| before.to_parent().trips(b, &loops.counter(id).expect("the loop is counted")));
    let (trips, loc) = (trips.collect::<Vec<_>>(), loops.loc(ids[ids.len() - 1]));
    let number = |&id: &LoopId| number_iterations(module, &mut source.body, loops[id].header);
    let mut numbered = ids.iter().map(number).collect::<Option<Vec<_>>>()?;
    numbered.iter_mut().for_each(|numbered| carry_loaded_starts(&source.body, numbered));

    // The last one or two dimensions become tiles.
    let (inner, around) = numbered.split_last().map(|(inner, around)| (inner, around.first()))?;
    let outer = source.dims.len().checked_sub(2 - usize::from(around.is_some()))?;
    let mut sizes: Vec<_> = source.ranges[outer..].iter().map(|&range| size_of(b, range)).collect();
    sizes.extend(trips.iter().map(|&trips| b.convert(trips, Ty::I64)));
    let starts: Vec<_> = (outer..source.dims.len()).map(|dim| source.capture(b, source.ranges[dim][0])).collect();
    let contraction = Contraction::new(module, &source, inner, around, &starts)?;
    let [left_bytes, right_bytes, state_bytes] = contraction.bytes();
    let most = match shape {
        LARGE => MAX_BYTES_IN_LARGE,
        SMALL => MAX_BYTES,
        _ => MAX_BYTES_IN_THIN,
    };
    let pays = pays(b, &source.ranges[..outer], [sizes[0], sizes[1], sizes[2]], shape, around.is_some());
    let pays = clamped_arrays.into_iter().fold(pays, |all, array| {
        let length = b.element_count(array);
        let has_elements = b.compare_with(Compare::Gt, length, 0);
        b.binary(Binary::And, all, has_elements)
    });
    let is_at_launch = is_known_at_launch(b.func, pays);
    // A kernel that must choose for itself has room for one tiled form.
    let is_the_one = shape == SMALL || around.is_some();
    if left_bytes.max(right_bytes).max(state_bytes) > most
        || b.func.bits(pays) == Some(0)
        || !is_at_launch && !is_the_one
    {
        return None;
    }

    // A piece that needs what an earlier loop gave would repeat that loop, which only the first and the last can afford.
    let pieces = contraction.pieces();
    let runs_once = |position: usize| position + 1 == pieces.len() || around.is_some() && position + 3 == pieces.len();
    if pieces.iter().enumerate().any(|(position, &piece)| !runs_once(position) && has_cycle(&module.function(piece))) {
        return None;
    }

    let body = Function::new(source.body.method, Role::Body, Ty::VOID);
    let (dims, ranges, captures, reductions) = Default::default();
    let mut tiled = Draft { body, dims, ranges, captures, reductions, otherwise: None };
    let mut inputs: Vec<_> =
        (0..outer).map(|dim| tiled.add_dim(b, dim, source.dims[dim], source.ranges[dim])).collect();
    let tile_along = |axis: usize| {
        let padded = b.binary_with(Binary::AddExact, sizes[axis], (shape[axis] - 1).into());
        let count = b.binary_with(Binary::Div, padded, shape[axis].into());
        let range = [b.zero(Ty::U32), b.convert(count, Ty::U32)];
        let index = tiled.add_dim(b, outer + axis, source.dims[outer + axis], range);
        tiled.body[index].name = Some(["tile_row", "tile_column"][axis].into());
        index
    };
    let corners: Vec<_> = (0..starts.len()).map(tile_along).collect();
    let threads = [0, TILE_THREADS].map(|bound| b.constant(Ty::U32, bound.into()));
    tiled.add_dim(b, source.dims.len(), Dim { loc, level: Level::Team }, threads);
    inputs.extend(source.captures.iter().map(|&capture| tiled.capture(b, capture)));
    let sizes: Vec<_> = sizes.into_iter().map(|size| b.convert(size, Ty::U32)).collect();
    let sizes: Vec<_> = sizes.into_iter().map(|size| tiled.capture(b, size)).collect();

    let inner = &mut Builder::new(module, &mut tiled.body, Block::ENTRY, loc);
    let buffers = 2 * DEPTH * ((shape[0] + 4) * left_bytes + (shape[1] + 4) * right_bytes);
    let results = around.map_or(0, |_| shape[0] * (shape[1] + 1) * state_bytes);
    let bytes = inner.int(buffers.max(results) as i32);
    let mut args = vec![inner.ins(Op::AllocateShared(SCRATCH_REGION), &[bytes], module.types.pointer(Ty::U8))];
    args.extend(corners.iter().zip(shape).map(|(&corner, side)| inner.binary_with(Binary::Mul, corner, side.into())));
    args.extend(sizes);
    args.extend(pieces.into_iter().map(|piece| bind(inner, piece, &inputs)));
    let ([left_along, right_along], [height, width]) = (contraction.run_along_iterations(), shape);
    let template = match around {
        Some(_) => format!("hyb::contract_and_fold<{left_along}, {right_along}>"),
        None => format!("hyb::contract<{height}, {width}, {left_along}, {right_along}>"),
    };
    let nothing = inner.native(&template, Effects::MEMORY | Effects::LANE | Effects::SYNCS, &args, Ty::VOID);
    inner.ret(nothing);

    if is_at_launch {
        launch.require(module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, pays)
        });
    } else {
        tiled.otherwise = Some((b.named("is_large", pays), Box::new(draft.clone())));
    }
    report.spreads(
        b.loc,
        if around.is_some() {
            Spread::OneEach
        } else {
            Spread::Tiles { rows: height, columns: width, threads: TILE_THREADS }
        },
    );
    report.runs(loc, Run::FromTiles);
    around.inspect(|_| report.runs(loops.loc(ids[0]), Run::Ahead { iterations: width }));
    *draft = tiled;
    Some(match left_bytes.max(right_bytes).max(state_bytes) {
        ..=4 if shape != LARGE => 4,
        5..=8 => 3,
        _ => 2,
    })
}

fn number_iterations(module: &Module, func: &mut Function, header: Block) -> Option<Numbered> {
    let source = func.clone();
    let loops = Loops::new(&source);
    opt::number_iterations(module, func, &loops, loops.ids().find(|&id| loops[id].header == header)?)
}

/// The code after a loop may compare its result with what it started from, to store only a change. Loading that again
/// could find what another point has stored since, so it goes through the loop as state.
fn carry_loaded_starts(func: &Function, numbered: &mut Numbered) {
    let graph = Graph::new(func);
    let later: Vec<_> = graph.order.iter().copied().filter(|&block| graph.dominates(numbered.after, block)).collect();
    for start in numbered.initial.clone() {
        let is_loaded = !is_computable(func, start, |value| func.params().contains(&value));
        if is_loaded && operands_in(func, &later).any(|value| value == start) && !numbered.carried.contains(&start) {
            for values in [&mut numbered.carried, &mut numbered.initial, &mut numbered.next] {
                values.push(start);
            }
        }
    }
}

/// The body's first loop that holds another, with that one, or else its first loop. Every point must come to them, run
/// them equally often, and do nothing that shows before their end.
fn first_loops(module: &Module, draft: &Draft, loops: &Loops, end: Block) -> Option<Vec<LoopId>> {
    let func = loops.func;
    let order = |&id: &LoopId| (loops.is_innermost(id), loops.graph.position(loops[id].header));
    let first = loops.children(None).min_by_key(order)?;
    let ids: Vec<_> = [first].into_iter().chain(loops.children(Some(first))).collect();
    let header = loops[first].header;
    let is_even = |&id: &LoopId| {
        let is_counted = loops.counter(id).is_some_and(|counter| {
            counter.always_ends(func)
                && func[counter.bound].ty.bits() == 32
                && counter.values().all(|value| draft.is_uniform(value))
        });
        let goals = if id == first { &[end][..] } else { &loops[first].latches };
        is_counted && loops.has_one_exit(id) && goals.iter().all(|&goal| loops.graph.dominates(loops[id].header, goal))
    };
    let comes_after = |block: Block| !loops[first].contains(block) && loops.graph.dominates(header, block);
    let is_quiet =
        |block: Block| func[block].insts.iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::OBSERVABLE));
    // A thread that throws at the end leaves the others with wrong operands for their next tile. Checks make that harmless.
    let refused = Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::FAULTS.when(!module.options.checked);
    let is_plain = func.block_ids().all(|block| comes_after(block) || is_quiet(block))
        && !func.has(|op| module.effects(op).any(refused))
        && !func.operands().any(|value| matches!(func[value].op, Op::Slot(_)))
        && !loops.graph.is_irreducible();
    (ids.len() <= 2 && loops.is_innermost(ids[ids.len() - 1]) && is_plain && ids.iter().all(is_even)).then_some(ids)
}

fn pays(
    b: &mut Builder,
    batches: &[[Value; 2]],
    [rows, columns, trips]: [Value; 3],
    shape: [u32; 2],
    folds: bool,
) -> Value {
    let all_rows = batches.iter().fold(rows, |points, &range| {
        let size = size_of(b, range);
        b.binary(Binary::Mul, points, size)
    });
    let (points, shorter) = (b.binary(Binary::Mul, all_rows, columns), b.binary(Binary::Min, rows, columns));
    let ([height, width], depth) = (shape.map(u64::from), u64::from(DEPTH));
    let least = match shape {
        LARGE => vec![(trips, 2 * depth), (shorter, height), (points, MIN_TILES * height * width)],
        SMALL => vec![(trips, 2 * depth), (shorter, MIN_SIDE)],
        // The other form of such a loop has no more threads.
        _ if folds => vec![(trips, depth), (columns, MIN_THIN_SIDE), (rows, MIN_SIDE)],
        _ => vec![(trips, depth), (columns, MIN_THIN_SIDE), (rows, height), (all_rows, MIN_TILES * height)],
    };
    least.into_iter().fold(b.bool(true), |all, (size, least)| {
        let is_enough = b.compare_with(Compare::Ge, size, least);
        b.binary(Binary::And, all, is_enough)
    })
}
