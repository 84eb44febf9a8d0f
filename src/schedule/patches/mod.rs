//! Runs a loop over an image in *patches*: small rectangles of points, each on one thread, which loads the elements
//! that they have in common once and in wide accesses, and knows nothing of borders or of checks.
//!
//! The patches cover the *interior*, a rectangle of the last two dimensions. The points around it run the body as it is.
//!
//! Legality: every point runs once, in one form or the other. What the patches' form assumes is tested by the kernel
//! when it works out the interior, which is empty if an assumption fails. `interior` and `windows` say what they assume.

mod interior;
mod patch;
mod plane;
mod region;
mod typical;
mod windows;

use super::space::groups;
use crate::analysis::{Affine, Loops, MemoryAccess, Mode, Poly, SCATTERED, Strides, accesses, is_known_at_launch};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, FuncId, Function, Graph, Level, Loc, Module, Op, Role, Value,
};
use crate::nest::{Draft, Guard, Requirement, add_function, size_of};
use crate::opt::outline::{pack, unpack};
use crate::opt::{self, Recomputer};
use crate::report::{Remark, Report, Spread};
use crate::types::Ty;
use interior::Interior;
use patch::{Buffer, Shape, WIDE_BYTES};
use plane::{Linear, Plane};
use windows::{Window, Windows};

const MAX_BODY_SIZE: usize = 1500;
/// The instructions of a patch, with its loops unrolled, up to which it is still quick to compile.
const MAX_UNROLLED_SIZE: i64 = 8000;
/// The bytes that a patch may span in a row of any array.
const MAX_RUN_BYTES: i64 = 48;
const MAX_ROWS: i64 = 8;
/// With fewer loads from one array, points have too little in common.
const MIN_TAPS: i64 = 2;
/// With more, sharing loads among rows saves more than wide accesses do.
const MAX_LIGHT_TAPS: i64 = 9;
/// In a smaller plane, too many points are outside the interior.
const MIN_SIDE: u64 = 16;
const MIN_PATCHES_ACROSS: u64 = 8;
/// A thread takes twice as many patches for each 2^19 of them, which spreads the cost of finding the interior.
const PATCHES_PER_DOUBLING_LOG2: u64 = 19;
const MAX_DOUBLINGS: u64 = 2;
const WARP: u64 = 32;
const FLAT_COLUMNS: u64 = 4096;
/// The rows that go in step through a window of unknown size.
const JAMMED_ROWS: i64 = 4;

pub fn in_patches(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> Option<()> {
    let (module, is_flat, outer) = (b.module, draft.dims.len() == 1, draft.dims.len().saturating_sub(2));
    let is_refused = |op: &Op| {
        module.effects(op).any(Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::FOREIGN | Effects::PRINTS)
    };
    let is_narrow = draft.indices()[outer..].iter().all(|&index| draft.body[index].ty.bits() == 32);
    if draft.body.size() > MAX_BODY_SIZE || draft.body.has(is_refused) || !draft.reductions.is_empty() || !is_narrow {
        return None;
    }
    if is_flat && suits_packs(module, draft) {
        return None;
    }
    let mut source = if is_flat { in_rows(b, draft) } else { draft.clone() };
    let point = by_row_and_column(b, &mut source);
    if Graph::new(&point).is_irreducible() {
        return None;
    }
    let Interior { func, mut region, has_border } = Interior::new(module, b.func, &source, &point);
    let loops = Loops::new(&func);
    let plane = &Plane::new(&loops);
    let (shape, windows) = choose(module, plane, &source, has_border)?;
    // The rows of a flat loop are not neighbours.
    if is_flat && shape.columns == 1 {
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
    let suits = match is_flat {
        true => {
            let count = size_of(b, draft.ranges[0]);
            let (is_long, fits) = (
                b.compare_with(Compare::Ge, count, MIN_SIDE * FLAT_COLUMNS),
                b.compare_with(Compare::Lt, count, (1 << 31) - FLAT_COLUMNS),
            );
            b.binary(Binary::And, is_long, fits)
        }
        false => suits(b, sizes, shape),
    };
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
    let point = piece(module, &point, "point", loc, |b| opt::inline(b, &point, &b.func.params().to_vec()));
    let (height, warps) = division(b, &source, sizes, shape);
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
    args.extend([skew, patch, point].map(|piece| inner.ins(Op::Lambda(piece), &inputs, Ty::DELEGATE)));
    let nothing =
        inner.native(&format!("hyb::in_patches<{}, {}>", shape.rows, shape.columns), Effects::MEMORY, &args, Ty::VOID);
    inner.ret(nothing);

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

/// Whether a loop of one dimension has no neighbours and no channels, but only its own element of each array.
fn suits_packs(module: &Module, draft: &Draft) -> bool {
    let (loops, index) = (Loops::new(&draft.body), draft.indices()[0]);
    let affine = Affine::in_function(&loops);
    let (along, mut all) = (Strides::new(&affine, index), accesses(module, &affine, draft.body.insts()));
    all.retain(|access| (1..SCATTERED).contains(&along.cost(access)));
    let index_of = |access: &MemoryAccess| access.element.as_ref().map(|element| element.index.clone());
    let is_own = |access: &MemoryAccess| {
        let is_pixel = access.element.as_ref().is_some_and(|element| element.size == 3 || element.bytes.len() < element.size as usize);
        along.cost(access) == 1 && !is_pixel && index_of(access) == index_of(&all[0])
    };
    all.iter().all(is_own)
}

/// A loop of one dimension, cut into rows of a fixed length.
fn in_rows(b: &mut Builder, flat: &Draft) -> Draft {
    let (mut draft, [from, _]) = (Draft::empty(flat.body.method), flat.ranges[0]);
    let (count, shift) = (size_of(b, flat.ranges[0]), b.int(FLAT_COLUMNS.ilog2() as i32));
    let sizes = [groups(b, count, shift), b.constant(Ty::I64, FLAT_COLUMNS)];
    let [row, column] = [0, 1].map(|dim| {
        let range = [b.zero(Ty::U32), b.convert(sizes[dim], Ty::U32)];
        draft.add_dim(b, dim, flat.dims[0], range)
    });
    let count = b.convert(count, Ty::U32);
    let mut args: Vec<_> = [from].iter().chain(&flat.captures).map(|&value| draft.capture(b, value)).collect();
    let count = draft.capture(b, count);
    let inner = &mut Builder::new(b.module, &mut draft.body, Block::ENTRY, b.loc);
    let first = inner.binary_with(Binary::Mul, row, FLAT_COLUMNS);
    let number = inner.binary(Binary::Add, first, column);
    let (is_inside, offset) = (inner.compare(Compare::Lt, number, count), inner.convert(number, inner.ty(args[0])));
    args[0] = inner.binary(Binary::Add, args[0], offset);
    inner.when(is_inside, |b| _ = opt::inline(b, &flat.body, &args));
    let nothing = inner.nothing();
    inner.ret(nothing);
    opt::clean_up(b.module, &mut draft.body);
    draft
}

/// The body as a [`Plane`] takes it: the outer indices, the captures, a row and a column.
fn by_row_and_column(b: &Builder, draft: &mut Draft) -> Function {
    let outer = draft.dims.len() - 2;
    let starts = [outer, outer + 1].map(|dim| draft.capture(b, draft.ranges[dim][0]));
    let (mut func, loc) = (draft.body.clone(), draft.body[Block::ENTRY].exit.loc);
    let indices: Vec<_> = func[Block::ENTRY].params.drain(outer..outer + 2).collect();
    let axes = ["row", "column"].map(|name| func.add_param(Block::ENTRY, Ty::U32, Some(name.into())));
    Builder::insert(b.module, &mut func, Block::ENTRY, 0, loc, |b| {
        for ((index, start), axis) in indices.into_iter().zip(starts).zip(axes) {
            let offset = b.convert(axis, b.ty(index));
            let value = b.binary(Binary::Add, start, offset);
            b.func.replace(index, value);
        }
    });
    func.apply_replacements();
    opt::simplify(b.module, &mut func);
    func
}

/// The shape of a patch and its windows, if they would gain anything.
///
/// A run along a row is aligned for its stores, whatever the row's own alignment, but shares nothing with other rows. A
/// column shares its loads with all its rows, and needs no alignment, but moves one element at a time.
fn choose(module: &Module, plane: &Plane, draft: &Draft, has_border: bool) -> Option<(Shape, Windows)> {
    let (of_run, size_of) =
        (Windows::new(module, plane, draft, 1), |window: &Window| i64::from(module.types.size(window.element)));
    let (loads, stores): (Vec<_>, Vec<_>) = of_run.list.iter().partition(|window| window.mode == Mode::Read);
    let taps_of = |array| {
        loads
            .iter()
            .filter(|window| window.array == array)
            .map(|window| window.taps(plane))
            .fold(0, i64::saturating_add)
    };
    let taps = loads.iter().map(|window| taps_of(window.array)).max().unwrap_or(0);
    let is_small = of_run.list.iter().any(|window| size_of(window) < 4 || window.step > 1);
    let is_one_row = loads.iter().all(|window| window.rows == loads[0].rows && window.rows.count() == 1);
    let most = unrolled_size(plane).map_or(0, |size| MAX_UNROLLED_SIZE / size);
    if let Some(store) = stores.first().filter(|_| !of_run.has_strays && !loads.is_empty())
        && (is_small || taps >= MIN_TAPS && (taps <= MAX_LIGHT_TAPS || is_one_row))
    {
        let strides = || of_run.list.iter().map(|window| window.step * size_of(window));
        let grain = (store.step * size_of(store)).trailing_zeros();
        let mut widths = [WIDE_BYTES, 8, 4].into_iter().map(|chunk| chunk >> grain).filter(|&columns| columns > 1);
        if let Some(columns) =
            widths.find(|&columns| columns <= most && strides().all(|stride| columns * stride <= MAX_RUN_BYTES))
        {
            return Some((Shape { rows: 1, columns }, of_run));
        }
    }
    if taps >= MIN_TAPS && most > 0 {
        let rows = 1 << most.min(MAX_ROWS).ilog2();
        return Some((Shape { rows, columns: 1 }, Windows::new(module, plane, draft, rows)));
    }
    let none = Windows { list: Vec::new(), has_strays: true, assumptions: Vec::new() };
    let rows = if patch::jam(module, plane).is_some() { JAMMED_ROWS } else { 1 };
    ((has_border || rows > 1) && slides(module, plane)).then_some((Shape { rows, columns: 1 }, none))
}

/// The instructions that one point runs. `None` if a loop has no constant length.
fn unrolled_size(plane: &Plane) -> Option<i64> {
    let runs = |inst| plane.loops.around(inst).try_fold(1i64, |runs, id| runs.checked_mul(plane.trips(id)?));
    plane.func.insts().try_fold(1i64, |size, inst| size.checked_add(runs(inst)?))
}

/// Whether an inner loop loads the elements around a point.
fn slides(module: &Module, plane: &Plane) -> bool {
    accesses(module, &plane.affine, plane.func.insts()).iter().any(|access| {
        let linear = access.element.as_ref().and_then(|element| plane.linear(&element.index, access.inst));
        linear.is_some_and(|Linear { line, moves, .. }| {
            let is_along = |slope: &Poly| {
                [&line.step, &line.pitch].iter().any(|&axis| slope == axis || slope.plus(axis).is_zero())
            };
            let is_around = !moves.is_empty() || line.sweeps.iter().any(|sweep| is_along(&sweep.slope));
            is_around && !line.step.is_zero() && !line.pitch.is_zero()
        })
    })
}

fn suits(b: &mut Builder, [rows, columns]: [Value; 2], shape: Shape) -> Value {
    let least = (MIN_PATCHES_ACROSS * shape.columns as u64).max(2 * MIN_SIDE);
    let [tall, wide] = [rows, columns].map(|size| b.convert(size, Ty::U64));
    let points = b.binary(Binary::Mul, tall, wide);
    let tests = [(Compare::Ge, rows, MIN_SIDE), (Compare::Ge, columns, least), (Compare::Lt, points, 1 << 31)];
    tests.into_iter().fold(b.bool(true), |all, (op, size, bound)| {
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
    let most = MAX_DOUBLINGS.saturating_sub(shape.rows.ilog2().saturating_sub(2).into());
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

/// How many columns on from a point the first stores are aligned.
fn skew(b: &mut Builder, plane: &Plane, buffers: &[Buffer], shape: Shape) -> Value {
    let mut stores = buffers.iter().filter(|buffer| buffer.window.mode != Mode::Read);
    let Some((buffer, chunk)) = stores.next().and_then(|buffer| Some((buffer, buffer.chunk?))) else {
        return b.zero(Ty::U32);
    };
    let stride = buffer.window.step * i64::from(b.types().size(buffer.window.element));
    debug_assert!(chunk >> stride.trailing_zeros() <= shape.columns);
    let start =
        buffer.start(b, plane, &mut Recomputer::new(plane.func, plane.func.params(), &b.func.params().to_vec()));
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
