//! Lets a thread that walks along rows of its own load them 16 bytes at a time. The threads of a warp are then in 32 rows,
//! and such a load costs the same whatever its width.
//!
//! The loop runs in unrolled groups, each of which tells the compiler that its rows are aligned. That merges the loads,
//! and starts them all before the first is needed.
//!
//! Legality: the same iterations run in the same order. A test before the loop finds the rows aligned, and that no index
//! wraps.

use super::groups::{self, copy_iteration, repeat};
use super::{add_preheaders, simplify};
use crate::analysis::{Affine, LoopId, Loops, Poly, is_computable};
use crate::ir::{Access, Binary, Compare, Effects, Function, Loc, LoopKind, Module, Op, Role, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;

const WIDE_BYTES: u32 = 16;
/// A cache line. More loads in flight would take too many registers.
const GROUP_BYTES: u32 = 128;
const MAX_GROUP_TRIPS: u32 = 16;
const MAX_GROUP_SIZE: usize = 600;
const MAX_ROWS: usize = 4;

/// Elements that a loop loads one after another: `base[start + slope * iteration + offset]`.
struct Row {
    base: Value,
    start: Poly,
    slope: u32,
    /// The `Index` instructions, each with its offset.
    addresses: Vec<(Value, i32)>,
    element_bytes: u32,
    /// In one iteration.
    loaded_bytes: u32,
}

impl Row {
    fn stride_bytes(&self) -> u32 {
        self.slope * self.element_bytes
    }
}

/// Gives the loops that changed.
pub fn widen_loads(module: &Module, func: &mut Function) -> Vec<Loc> {
    let mut source = func.clone();
    add_preheaders(&mut source);
    let loops = Loops::new(&source);
    let plan = |id| {
        let rows = can_gain(module, &loops, id).then(|| rows_of(module, &loops, id))?;
        Some((id, group_trips(&loops, id, &rows)?, rows))
    };
    let chosen: Vec<_> = loops.ids().filter_map(plan).collect();
    if !chosen.is_empty() {
        *func = source.clone();
        chosen.iter().for_each(|(id, trips, rows)| run_in_groups(module, func, &loops, *id, *trips, rows));
        simplify(module, func);
        add_preheaders(func);
    }
    chosen.iter().map(|&(id, ..)| loops.loc(id)).collect()
}

/// A check or a store would keep the loads after it from moving up.
fn can_gain(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let is_in_the_way = |inst: Value| module.effects(&loops.func[inst].op).any(Effects::OBSERVABLE);
    matches!(loops.kind(id), LoopKind::Written | LoopKind::Unordered)
        && loops.is_innermost(id)
        && loops.has_one_exit(id)
        && loops.counter(id).is_some_and(|counter| loops.func[counter.bound].ty == Ty::I32)
        && !loops.insts(id).into_iter().any(is_in_the_way)
}

fn rows_of(module: &Module, loops: &Loops, id: LoopId) -> Vec<Row> {
    let (func, affine, mut rows) = (loops.func, Affine::in_loop(loops, id), Vec::<Row>::new());
    let is_load = |&inst: &Value| {
        matches!(func[inst].op, Op::Load(Access::Plain | Access::Unaligned)) && loops.always_runs(inst, id)
    };
    for load in loops.insts(id).into_iter().filter(is_load) {
        let address = element_behind(loops, id, func[load].args[0]);
        let (Op::Index, &[base, index]) = (&func[address].op, &func[address].args[..]) else { continue };
        let is_narrow = func[index].ty.bits() == 32
            || func[index].op == Op::Convert && matches!(func[func[index].args[0]].ty, Ty::I32 | Ty::U32);
        let Some((start, slope)) = affine.line(index, id).filter(|_| is_narrow && loops.is_invariant(base, id)) else {
            continue;
        };
        let Some(slope @ 1..=128) = slope.as_constant() else { continue };
        let (base, slope) = (affine.canonical(base), slope as u32);
        let offset_in = |row: &Row| {
            let offset = start.minus(&row.start).as_constant().filter(|offset| (0..slope as i32).contains(offset));
            offset.filter(|_| row.base == base && row.slope == slope)
        };
        let loaded_bytes = module.types.size(func[load].ty);
        match rows.iter_mut().find_map(|row| Some((offset_in(row)?, row))) {
            Some((offset, row)) => {
                row.addresses.push((address, offset));
                row.loaded_bytes += loaded_bytes;
            }
            None => {
                let element = module.types.pointee(func[address].ty).filter(|&ty| !module.types.holds_pointers(ty));
                let element_bytes = element.map_or(0, |ty| module.types.size(ty));
                rows.push(Row { base, start, slope, addresses: vec![(address, 0)], element_bytes, loaded_bytes })
            }
        }
    }
    rows.retain(|row| (1..=GROUP_BYTES).contains(&row.stride_bytes()) && row.loaded_bytes >= row.stride_bytes());
    rows
}

/// The element that moves with the loop, of which an address is a field or a neighbour, as a vector's lane is.
fn element_behind(loops: &Loops, id: LoopId, mut address: Value) -> Value {
    loop {
        address = match (&loops.func[address].op, &loops.func[address].args[..]) {
            (Op::FieldAddress(_) | Op::Convert, &[base]) => base,
            (Op::Index, &[base, offset]) if loops.func.bits(offset).is_some() && !loops.is_invariant(base, id) => base,
            _ => return address,
        }
    }
}

/// The iterations in a group. `None` if groups would gain nothing, as when all threads read the same rows.
fn group_trips(loops: &Loops, id: LoopId, rows: &[Row]) -> Option<u32> {
    let func = loops.func;
    let is_common = |value| func.role == Role::Kernel && is_computable(func, value, |at| func.params().contains(&at));
    let is_own = |row: &Row| !is_common(row.base) || row.start.as_constant().is_none();
    let widest = rows.iter().map(Row::stride_bytes).max().filter(|_| rows.len() <= MAX_ROWS)?;
    let most = (GROUP_BYTES / widest).min(MAX_GROUP_TRIPS).min((MAX_GROUP_SIZE / loops.insts(id).len()) as u32);
    let length = loops.counter(id)?.trips(func).unwrap_or(i128::MAX);
    let fits = |&trips: &u32| {
        i128::from(trips) <= length && rows.iter().all(|row| (trips * row.stride_bytes()).is_multiple_of(WIDE_BYTES))
    };
    (1..=most).rev().find(fits).filter(|_| rows.iter().any(is_own))
}

fn run_in_groups(module: &Module, func: &mut Function, loops: &Loops, id: LoopId, group_trips: u32, rows: &[Row]) {
    let (mut outside, mut b, trips) = groups::before(module, func, loops, id);
    let (b, like) = (&mut b, &loops.func[loops[id].header].params);
    let (mut is_safe, mut firsts) = (outside.ends(b, &loops.counter(id).expect("it is counted")), Vec::new());
    let wide_trips = b.convert(trips, Ty::U64);
    for row in rows {
        let (base, start) = (outside.value(b, row.base), outside.poly(b, &row.start));
        firsts.push(b.index(base, start));
        let start = b.convert(start, Ty::U32);
        let (start, rise) = (b.convert(start, Ty::U64), b.binary_with(Binary::Mul, wide_trips, row.slope.into()));
        let end = b.binary(Binary::Add, start, rise);
        let stays_inside = b.compare_with(Compare::Le, end, i32::MAX as u64);
        is_safe = b.binary(Binary::And, is_safe, stays_inside);
    }
    let is_aligned = b.native("hyb::warp_is_aligned", Effects::NONE, &firsts, Ty::BOOL);
    let applies = b.binary(Binary::And, is_safe, is_aligned);
    groups::run_first(b, loops, id, applies, |b, initial| {
        let (groups, count) = (b.binary_with(Binary::Div, trips, group_trips.into()), b.int(group_trips as i32));
        b.named("groups", groups);
        repeat(b, (LoopKind::Rolled, "group"), groups, initial, like, |b, group, state| {
            let aligned = |(row, &first): (&Row, &Value)| {
                let skipped = b.binary_with(Binary::Mul, group, (group_trips * row.slope).into());
                let address = b.index(first, skipped);
                let address = b.native("hyb::assume_aligned", Effects::NONE, &[address], b.ty(address));
                b.named("row", address)
            };
            let starts: Vec<_> = rows.iter().zip(&firsts).map(aligned).collect();
            repeat(b, (LoopKind::Unrolled, "member"), count, state, like, |b, member, state| {
                let mut addresses = FxHashMap::default();
                for (row, &start) in rows.iter().zip(&starts) {
                    let position = b.binary_with(Binary::MulExact, member, row.slope.into());
                    for &(address, offset) in &row.addresses {
                        let index = b.binary_with(Binary::AddExact, position, offset as u64);
                        addresses.insert(address, b.index(start, index));
                    }
                }
                copy_iteration(b, loops, id, state, &addresses)
            })
        })
    });
}
