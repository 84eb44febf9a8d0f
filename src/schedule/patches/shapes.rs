//! Chooses how many rows and columns a patch has.

use super::patch::{self, Shape, WIDE_BYTES};
use super::plane::{Linear, Plane};
use super::windows::{Window, Windows};
use crate::analysis::{Mode, Poly, accesses, dependents};
use crate::ir::{Module, Op, Value};
use crate::nest::Draft;

/// The instructions of a patch, with its loops unrolled, up to which it is still quick to compile.
const MAX_UNROLLED_SIZE: i64 = 3500;
/// The bytes that a patch may span in a row of any array.
const MAX_RUN_BYTES: i64 = 48;
const CALL_SIZE: i64 = 10;
const MAX_ROWS: i64 = 8;
const BLOCK_ROWS: i64 = 4;
/// The rows that go in step through a window of unknown size.
const JAMMED_ROWS: i64 = 4;
/// With fewer loads from one array, points have too little in common.
const MIN_TAPS: i64 = 2;
/// With more, sharing loads among rows saves more than wide accesses do.
const MAX_LIGHT_TAPS: i64 = 9;

/// The shape of a patch and its windows, if they would gain anything.
///
/// A run along a row is aligned for its stores, whatever the row's own alignment, but shares nothing with other rows. A
/// column shares its loads with all its rows, and needs no alignment, but moves one element at a time. A large square
/// window gets both, since the stores that then miss their alignment are little beside its arithmetic.
pub fn choose(module: &Module, plane: &Plane, draft: &Draft, has_border: bool) -> Option<(Shape, Windows)> {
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
    let is_square = loads.iter().any(|window| window.offsets.count() > 1) && taps > MAX_LIGHT_TAPS;
    if let Some(columns) =
        stores.first().filter(|_| is_square && !is_small && !of_run.has_strays).map(|store| WIDE_BYTES / size_of(store))
        && (2..=most / BLOCK_ROWS).contains(&columns)
    {
        return Some((Shape { rows: BLOCK_ROWS, columns }, Windows::new(module, plane, draft, BLOCK_ROWS)));
    }
    if taps >= MIN_TAPS && most > 0 {
        let rows = 1 << most.min(MAX_ROWS).ilog2();
        return Some((Shape { rows, columns: 1 }, Windows::new(module, plane, draft, rows)));
    }
    let none = Windows { list: Vec::new(), has_strays: true, assumptions: Vec::new() };
    let rows = if patch::jam(module, plane).is_some() { JAMMED_ROWS } else { 1 };
    ((has_border || rows > 1) && slides(module, plane)).then_some((Shape { rows, columns: 1 }, none))
}

/// The instructions that one point runs, but for those on positions, which unrolling folds away. `None` if a loop has no
/// constant length.
fn unrolled_size(plane: &Plane) -> Option<i64> {
    let func = plane.func;
    let loads: Vec<_> = func.insts().filter(|&inst| matches!(func[inst].op, Op::Load(_))).collect();
    let is_data = dependents(func, &loads);
    let cost = |inst: Value| match func[inst].op {
        Op::Call(_) | Op::Native(_) | Op::Fault(_) => CALL_SIZE,
        _ => i64::from(is_data[inst.index()] || func[inst].ty.is_float()),
    };
    let size_of = |inst| plane.loops.around(inst).try_fold(cost(inst), |size, id| size.checked_mul(plane.trips(id)?));
    func.insts().try_fold(1i64, |size, inst| size.checked_add(size_of(inst)?))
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
