//! Runs a loop over an image in *patches*: small rectangles of points, each on one thread, which loads the elements
//! that they have in common once and in wide accesses, and knows nothing of borders or of checks.
//!
//! The patches cover the *interior*, a rectangle of the last two dimensions. The points around it run the body as it is.
//!
//! Legality: every point runs once, in one form or the other. What the patches' form assumes is tested by the kernel
//! when it works out the interior, which is empty if an assumption fails. `interior` and `windows` say what they assume.

mod axes;
mod interior;
mod patch;
mod plane;
mod region;
mod shapes;
mod typical;
mod windows;

use super::space::groups;
use crate::analysis::{Loops, Mode, is_known_at_launch};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, FuncId, Function, Graph, Level, Loc, LoopKind, Module, Op, Role,
    Value,
};
use crate::nest::{Draft, Guard, Requirement, add_function, size_of};
use crate::opt::outline::{pack, unpack};
use crate::opt::{self, Recomputer};
use crate::report::{Remark, Report, Spread};
use crate::types::Ty;
use axes::{FLAT_COLUMNS, by_row_and_column, in_rows, nearest_rows, suits_packs};
use interior::Interior;
use patch::{Buffer, Shape};
use plane::Plane;

const MAX_BODY_SIZE: usize = 1500;
/// In a smaller plane, too many points are outside the interior.
const MIN_SIDE: u64 = 16;
const MIN_PATCHES_ACROSS: u64 = 8;
/// A thread takes twice as many patches for each 2^19 of them, which spreads the cost of finding the interior.
const PATCHES_PER_DOUBLING_LOG2: u64 = 19;
const MAX_DOUBLINGS: u64 = 2;
const WARP: u64 = 32;

pub fn in_patches(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> Option<()> {
    let (module, is_flat, outer) = (b.module, draft.dims.len() == 1, draft.dims.len().saturating_sub(2));
    let is_refused = |op: &Op| {
        module.effects(op).any(
            Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::FOREIGN | Effects::PRINTS | Effects::LOCKS,
        )
    };
    let is_narrow = draft.indices().iter().all(|&index| draft.body[index].ty.bits() == 32);
    let is_plain = is_narrow && draft.reductions.is_empty() && !draft.body.has(is_refused);
    if draft.body.size() > MAX_BODY_SIZE || !is_plain || is_flat && suits_packs(module, draft) {
        return None;
    }
    let mut source = if is_flat { in_rows(b, draft) } else { nearest_rows(module, draft) };
    let point = by_row_and_column(b, &mut source);
    if Graph::new(&point).is_irreducible() {
        return None;
    }
    let Interior { func, mut region, has_border } = Interior::new(module, b.func, &source, &point);
    let loops = Loops::new(&func);
    let plane = &Plane::new(&loops);
    let (shape, windows) = shapes::choose(module, plane, &source, has_border)?;
    // The rows of a flat loop are not neighbours, and share only the weights of a long window.
    if is_flat && shape.columns == 1 && (shape.rows == 1 || !windows.list.is_empty()) {
        return None;
    }
    let buffers: Vec<_> = windows.list.iter().map(|window| Buffer::new(module, window, shape)).collect();
    for buffer in &buffers {
        let size = i64::from(module.types.size(buffer.window.element));
        let beyond =
            buffer.chunk.filter(|_| buffer.window.mode == Mode::Read).map_or(0, |chunk| (chunk + size - 2) / size);
        region.assume(buffer.window.fits(beyond));
    }
    region.assume(windows.assumptions.clone());
    let sizes = [outer, outer + 1].map(|dim| size_of(b, source.ranges[dim]));
    let suits = if is_flat { suits_flat(b, draft.ranges[0]) } else { suits(b, sizes, shape) };
    if b.func.bits(suits) == Some(0) {
        return None;
    }

    let loc = b.loc;
    let skew = piece(module, &func, "skew", loc, |b| skew(b, plane, &buffers, shape));
    let patch = piece(module, &func, "patch", loc, |b| patch::build(b, plane, &buffers, shape));
    let interior = piece(module, &func, "interior", loc, |b| {
        let params = b.func.params().to_vec();
        let (inputs, &sizes) = params.split_last_chunk::<2>().expect("there are two axes");
        sizes.into_iter().zip(["rows", "columns"]).for_each(|(size, name)| b.func[size].name = Some(name.into()));
        let bounds = region.build(b, &func, inputs, sizes);
        pack(b, &bounds)
    });
    let point = rolled(point);
    let point = piece(module, &point, "point", loc, |b| {
        let params = b.func.params().to_vec();
        opt::inline(b, &point, &params)
    });
    let mut patched = by_thread(b, &source, sizes, shape, interior, [skew, patch, point]);
    if is_known_at_launch(b.func, suits) {
        launch.require(module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, suits)
        });
    } else {
        patched.otherwise = Some((b.named("is_large", suits), Box::new(draft.clone())));
    }
    let points = (shape.rows * shape.columns) as u64;
    report.spreads(loc, if points > 1 { Spread::Stencil { points } } else { Spread::Strips });
    has_border.then(|| report.remarks(loc, Remark::PlainInterior));
    *draft = patched;
    Some(())
}

/// The loop that replaces `source`: for each plane, a point for each thread, which calls `hyb::in_patches`.
fn by_thread(
    b: &mut Builder,
    source: &Draft,
    sizes: [Value; 2],
    shape: Shape,
    interior: FuncId,
    pieces: [FuncId; 3],
) -> Draft {
    let (module, outer, loc) = (b.module, source.dims.len() - 2, b.loc);
    let (height, warps) = division(b, source, sizes, shape);
    let mut patched = Draft::empty(source.body.method);
    let mut inputs: Vec<_> =
        (0..outer).map(|dim| patched.add_dim(b, dim, source.dims[dim], source.ranges[dim])).collect();
    let (zero, lanes) = (b.zero(Ty::U32), b.constant(Ty::U32, WARP));
    let warp = patched.add_dim(b, outer, source.dims[outer], [zero, warps]);
    let lane = patched.add_dim(b, outer + 1, Dim { loc, level: Level::Team }, [zero, lanes]);
    inputs.extend(source.captures.iter().map(|&capture| patched.capture(b, capture)).collect::<Vec<_>>());
    let [warps, height, rows, columns] =
        [("warps", warps), ("height", height), ("rows", sizes[0]), ("columns", sizes[1])].map(|(name, size)| {
            let size = b.convert(size, Ty::U32);
            b.named(name, size);
            patched.capture(b, size)
        });
    let inner = &mut Builder::new(module, &mut patched.body, Block::ENTRY, loc);
    let [first, threads] = [warp, warps].map(|warps| inner.binary_with(Binary::Mul, warps, WARP));
    let thread = inner.binary(Binary::Add, first, lane);
    let mut args = vec![inner.named("thread", thread), threads, height, rows, columns];
    let bounds =
        inner.ins(Op::Call(interior), &[&inputs[..], &[rows, columns]].concat(), module.function(interior).result);
    inner.named("interior", bounds);
    args.extend(unpack(inner, bounds, 4));
    args.extend(pieces.map(|piece| inner.ins(Op::Lambda(piece), &inputs, Ty::DELEGATE)));
    let nothing =
        inner.native(&format!("hyb::in_patches<{}, {}>", shape.rows, shape.columns), Effects::MEMORY, &args, Ty::VOID);
    inner.ret(nothing);
    patched
}

fn suits(b: &mut Builder, [rows, columns]: [Value; 2], shape: Shape) -> Value {
    let least = (MIN_PATCHES_ACROSS * shape.columns as u64).max(2 * MIN_SIDE);
    let [tall, wide] = [rows, columns].map(|size| b.convert(size, Ty::U64));
    let points = b.binary(Binary::Mul, tall, wide);
    all_hold(b, &[(rows, Compare::Ge, MIN_SIDE), (columns, Compare::Ge, least), (points, Compare::Lt, 1 << 31)])
}

fn suits_flat(b: &mut Builder, range: [Value; 2]) -> Value {
    let count = size_of(b, range);
    all_hold(b, &[(count, Compare::Ge, MIN_SIDE * FLAT_COLUMNS), (count, Compare::Lt, (1 << 31) - FLAT_COLUMNS)])
}

fn all_hold(b: &mut Builder, tests: &[(Value, Compare, u64)]) -> Value {
    tests.iter().fold(b.bool(true), |all, &(size, op, bound)| {
        let holds = b.compare_with(op, size, bound);
        b.binary(Binary::And, all, holds)
    })
}

/// The rows that a thread takes, and the warps that a plane then needs.
fn division(b: &mut Builder, draft: &Draft, [rows, columns]: [Value; 2], shape: Shape) -> (Value, Value) {
    let points = draft.ranges.iter().fold(b.constant(Ty::I64, 1), |points, &range| {
        let size = size_of(b, range);
        b.binary(Binary::Mul, points, size)
    });
    let wanted =
        b.binary_with(Binary::Shr, points, PATCHES_PER_DOUBLING_LOG2 + u64::from((shape.rows * shape.columns).ilog2()));
    // In a volume, a tall strip would push the neighbouring planes out of the cache.
    let most = MAX_DOUBLINGS - u64::from(shape.rows > 1 || draft.dims.len() > 2);
    let doublings = b.binary_with(Binary::Min, wanted, most);
    let doublings = b.convert(doublings, Ty::I32);
    b.named("doublings", doublings);
    let shift = b.binary_with(Binary::Add, doublings, shape.rows.ilog2().into());
    let [of_columns, of_warp] = [shape.columns.ilog2(), WARP.ilog2()].map(|shift| b.int(shift as i32));
    let (bands, across) = (groups(b, rows, shift), groups(b, columns, of_columns));
    let threads = b.binary(Binary::Mul, bands, across);
    let (one, warps) = (b.constant(Ty::U32, 1), groups(b, threads, of_warp));
    let (height, warps) = (b.binary(Binary::Shl, one, shift), b.convert(warps, Ty::U32));
    (b.named("strip_height", height), b.named("warps", warps))
}

/// For the few points outside the interior.
fn rolled(mut func: Function) -> Function {
    let loops = Loops::new(&func);
    let is_short = |id| {
        loops.is_innermost(id)
            && loops.counter(id).and_then(|counter| counter.trips(&func)).is_some_and(|trips| trips <= 9)
    };
    let kinds: Vec<_> = loops
        .ids()
        .map(|id| (loops[id].header, if is_short(id) { LoopKind::Unrolled } else { LoopKind::Rolled }))
        .collect();
    kinds.into_iter().for_each(|(header, kind)| func[header].loop_kind = kind);
    func
}

/// How many columns on from a point the first stores are aligned.
fn skew(b: &mut Builder, plane: &Plane, buffers: &[Buffer], shape: Shape) -> Value {
    let mut stores = buffers.iter().filter(|buffer| buffer.window.mode != Mode::Read);
    let Some((buffer, chunk)) = stores.next().and_then(|buffer| Some((buffer, buffer.chunk?))) else {
        return b.zero(Ty::U32);
    };
    let stride = buffer.window.step * i64::from(b.types().size(buffer.window.element));
    debug_assert!(chunk >> stride.trailing_zeros() <= shape.columns);
    let mut recomputer = Recomputer::new(plane.func, plane.func.params(), b.func.params());
    let start = buffer.start(b, plane, &mut recomputer);
    b.native(&format!("hyb::steps_to_alignment<{chunk}, {stride}>"), Effects::NONE, &[start], Ty::U32)
}

/// A function with the parameters of another.
fn piece(module: &Module, like: &Function, name: &str, loc: Loc, build: impl FnOnce(&mut Builder) -> Value) -> FuncId {
    let mut func = Function::new(like.method, Role::Piece, Ty::VOID);
    func.label = Some(format!("{}_{name}", module.types.method_name(func.method)));
    for &param in like.params() {
        func.add_param(Block::ENTRY, like[param].ty, like[param].name.as_deref().map(Into::into));
    }
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, loc);
    let result = build(b);
    b.ret(result);
    func.result = func[result].ty;
    opt::merge_entry_values(&mut func);
    opt::clean_up(module, &mut func);
    add_function(module, func)
}
