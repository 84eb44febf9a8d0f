//! Finds the elements that the points of a patch load and store together, and moves them through local arrays.
//!
//! Legality: the points of a parallel loop may be interleaved in any way. Within one point, a load may move to the start
//! and a store to the end if they pass no access to the same element; that arrays do not overlap is assumed. A window
//! may hold elements that no point loads, and is assumed to lie within its array. It holds none that no point stores.

use super::interior::is_optional;
use super::plane::{Extent, Line, Linear, Plane};
use super::region::{Assumption, Limit};
use crate::analysis::{Atom, LoopId, Memory, MemoryAccess, Mode, Strides, accesses, array_behind};
use crate::ir::{Access, Block, ExitKind, Function, Module, Op, Value};
use crate::nest::Draft;
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// The most bytes from one point's elements to the next point's.
const MAX_STRIDE: i64 = 32;
/// Elements further apart in a row go to windows of their own.
const MAX_GAP: i64 = 16;
const MAX_ELEMENTS: i64 = 256;

/// The elements around one point, in rows of one array.
#[derive(Clone)]
pub struct Window {
    pub array: Value,
    pub element: Ty,
    pub mode: Mode,
    pub line: Line,
    /// From one point's elements to the next point's.
    pub step: i64,
    pub rows: Extent,
    pub offsets: Extent,
    /// Each load or store, with its index and the bytes of the element that it touches.
    pub members: Vec<(Value, Linear, std::ops::Range<u32>)>,
}

pub struct Windows {
    pub list: Vec<Window>,
    /// Whether an access that steps through an array along the row is in no window.
    pub has_strays: bool,
    pub assumptions: Vec<Assumption>,
}

impl Window {
    fn of(module: &Module, plane: &Plane, access: &MemoryAccess) -> Option<Window> {
        let (func, types) = (plane.func, module.types);
        let (Memory::Array(array), Some(element)) = (access.memory, &access.element) else { return None };
        matches!(func[access.inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain)).then_some(())?;
        let address = element_address(func, access.inst);
        let ty = types.pointee(func[address].ty)?;
        let linear = plane.linear(&element.index, access.inst)?;
        let step = linear.line.step.as_constant()?.into();
        let is_plain = element.origin.is_none()
            && array_behind(module, func, address).is_some()
            && types.as_array(func[array].ty)?.0 == ty
            && !types.holds_pointers(ty);
        let is_fixed =
            plane.is_uniform(array) && linear.line.sweeps.iter().all(|sweep| plane.trips(sweep.id).is_some());
        let is_near = (1..=MAX_STRIDE).contains(&(step * i64::from(types.size(ty)))) && !linear.line.pitch.is_zero();
        (is_plain && is_fixed && is_near).then(|| Window {
            array,
            element: ty,
            mode: access.mode,
            line: linear.line.clone(),
            step,
            rows: linear.rows,
            offsets: linear.offsets,
            members: vec![(access.inst, linear, element.bytes.clone())],
        })
    }

    /// How many rectangles it has: one for each iteration of its sweeps.
    pub fn layers(&self, plane: &Plane) -> i64 {
        self.line.sweeps.iter().map(|sweep| plane.trips(sweep.id).expect("it is constant")).fold(1, i64::saturating_mul)
    }

    /// The loads or stores that one point makes of it.
    pub fn taps(&self, plane: &Plane) -> i64 {
        let runs = |inst| plane.loops.around(inst).filter_map(|id| plane.trips(id)).fold(1, i64::saturating_mul);
        self.members.iter().map(|member| runs(member.0)).fold(0, i64::saturating_add)
    }

    /// The loops that choose among its elements.
    pub fn loops(&self) -> impl Iterator<Item = LoopId> {
        let moves = self.members.iter().flat_map(|member| &member.1.moves).map(|&(id, _)| id);
        moves.chain(self.line.sweeps.iter().map(|sweep| sweep.id))
    }

    /// That it lies within its array, with this many elements to spare at each end.
    pub fn fits(&self, spare: i64) -> Vec<Assumption> {
        let whole = Linear { rows: self.rows, offsets: self.offsets, ..self.members[0].1.clone() };
        Assumption::between(&whole, &Limit::constant(spare), &Limit::of(self.array).plus(-1 - spare))
    }

    /// Whether a point stores, on every path, each byte from its own first element to the next point's, and no other.
    fn is_filled(&self, module: &Module, plane: &Plane) -> bool {
        if self.rows.count() != 1 || self.offsets.count() != self.step || !self.line.sweeps.is_empty() {
            return false;
        }
        // The two arms of a branch may each store the element.
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for (inst, linear, bytes) in &self.members {
            let key = (plane.loops.around(*inst).collect::<Vec<_>>(), linear.first[1], &linear.moves, bytes.clone());
            alike.entry(key).or_default().extend(plane.loops.block_of(*inst));
        }
        let mut filled = IndexSet::new();
        for ((around, first, moves, bytes), blocks) in alike {
            let offsets = moves.iter().fold(IndexSet::from([first]), |offsets, &(id, [_, by])| {
                let trips = plane.trips(id).expect("it is constant");
                offsets.iter().flat_map(|offset| (0..trips).map(move |trip| offset + trip * by)).collect()
            });
            let is_sure = always_passes(plane, &around, blocks);
            filled.extend(
                offsets.iter().filter(|_| is_sure).flat_map(|&offset| bytes.clone().map(move |byte| (offset, byte))),
            );
        }
        filled.len() as i64 == self.step * i64::from(module.types.size(self.element))
    }
}

/// The address of the whole element that a load or a store touches.
pub fn element_address(func: &Function, access: Value) -> Value {
    let outer = |&address: &Value| matches!(func[address].op, Op::FieldAddress(_)).then(|| func[address].args[0]);
    std::iter::successors(Some(func[access].args[0]), outer).last().expect("there is an address")
}

/// The blocks that control can go on to from these, without passing a barrier.
fn reached(func: &Function, from: &[Block], barriers: &[Block]) -> IndexSet<Block> {
    let (mut work, mut seen) = (from.to_vec(), IndexSet::new());
    while let Some(block) = work.pop() {
        let next = func[block].exit.edges.iter().map(|edge| edge.to).filter(|_| !barriers.contains(&block));
        work.extend(next.filter(|&next| seen.insert(next)));
    }
    seen
}

/// Whether every iteration of these loops, innermost first, passes one of the blocks, and every point runs them all.
fn always_passes(plane: &Plane, around: &[LoopId], mut blocks: Vec<Block>) -> bool {
    let (func, loops) = (plane.func, plane.loops);
    for &id in around {
        let (header, Some(counter)) = (loops[id].header, loops.counter(id)) else { return false };
        let can_skip = counter.body == header || reached(func, &[counter.body], &blocks).contains(&header);
        if can_skip || !loops.has_one_exit(id) || plane.trips(id).is_none() {
            return false;
        }
        blocks = vec![header];
    }
    let mut met = reached(func, &[Block::ENTRY], &blocks).into_iter().chain([Block::ENTRY]);
    met.all(|block| blocks.contains(&block) || func[block].exit.kind != ExitKind::Return)
}

impl Windows {
    /// For patches of this many rows. Nothing, if the body's accesses cannot be told apart.
    pub fn new(module: &Module, plane: &Plane, draft: &Draft, patch_rows: i64) -> Windows {
        let mut all = accesses(module, &plane.affine, plane.func.insts());
        all.retain(|access| !matches!(access.memory, Memory::Local(_) | Memory::Constant(_) | Memory::Partial));
        let Some(assumptions) = reordering(plane, &all) else {
            return Windows { list: Vec::new(), has_strays: true, assumptions: Vec::new() };
        };
        let mut list = Vec::<Window>::new();
        for access in all.iter().filter(|access| !is_optional(plane, draft, access.inst)) {
            let Some(mut new) = Window::of(module, plane, access) else { continue };
            let is_near = |new: &Window, old: &Window| {
                (old.array, old.mode, &old.line) == (new.array, new.mode, &new.line)
                    && old.rows.gap(new.rows) < patch_rows - 1
                    && old.offsets.gap(new.offsets) <= MAX_GAP
            };
            while let Some(position) = list.iter().position(|old| is_near(&new, old)) {
                let old = list.remove(position);
                (new.rows, new.offsets) = (new.rows.union(old.rows), new.offsets.union(old.offsets));
                new.members.splice(0..0, old.members);
            }
            list.push(new);
        }
        let stores_to = |array| {
            all.iter().filter(|access| access.mode != Mode::Read && access.memory == Memory::Array(array)).count()
        };
        list.retain(|window| match window.mode {
            Mode::Read => {
                let counts = [window.layers(plane), window.rows.count(), window.offsets.count()];
                counts.into_iter().fold(1, i64::saturating_mul) <= MAX_ELEMENTS
            }
            _ => window.members.len() == stores_to(window.array) && window.is_filled(module, plane),
        });
        let across = Strides::new(&plane.affine, plane.axes[1]);
        let is_stray = |access: &MemoryAccess| {
            let is_held = list.iter().flat_map(|window| &window.members).any(|member| member.0 == access.inst);
            // A look-up in a table goes anywhere, whichever points a thread takes.
            let is_lookup = access.mode == Mode::Read && across.cost(access) == crate::analysis::SCATTERED;
            !is_held && !is_lookup && across.cost(access) > 0
        };
        Windows { has_strays: all.iter().any(is_stray), list, assumptions }
    }
}

/// What lets each load of a point come before all of its stores, and its stores to different arrays come in any order.
fn reordering(plane: &Plane, all: &[MemoryAccess]) -> Option<Vec<Assumption>> {
    let (func, mut assumptions) = (plane.func, Vec::new());
    let array_of = |access: &MemoryAccess| match access.memory {
        Memory::Array(array) if plane.is_uniform(array) => Some(array),
        _ => None,
    };
    for store in all.iter().filter(|access| access.mode != Mode::Read) {
        let (array, block) = (array_of(store)?, plane.loops.block_of(store.inst)?);
        let (later, rest) =
            (reached(func, &[block], &[]), func[block].insts.iter().skip_while(|&&inst| inst != store.inst));
        let follows = |inst: Value| {
            rest.clone().any(|&other| other == inst)
                || plane.loops.block_of(inst).is_some_and(|block| later.contains(&block))
        };
        for other in all.iter().filter(|other| !matches!(other.memory, Memory::Field(_)) && follows(other.inst)) {
            match array_of(other)? {
                same if same == array && other.mode == Mode::Read && !misses(plane, other, store) => return None,
                same if same == array => {}
                different => assumptions.push(Assumption::Apart(array, different)),
            }
        }
    }
    Some(assumptions)
}

/// Whether a load finds nothing that a store of its own point has put in their array, as in a loop over channels.
fn misses(plane: &Plane, load: &MemoryAccess, store: &MemoryAccess) -> bool {
    let (Some(read), Some(written)) = (&load.element, &store.element) else { return false };
    let (loops, around) = (plane.loops, |inst| plane.loops.around(inst).collect::<Vec<_>>());
    let Some(distance) = read.index.minus(&written.index).as_constant() else { return false };
    if read.origin.is_some() || written.origin.is_some() || around(load.inst) != around(store.inst) {
        return false;
    }
    match around(load.inst)[..] {
        [] => distance != 0 || read.bytes.end <= written.bytes.start || written.bytes.end <= read.bytes.start,
        [id] => {
            let slope = read.index.split(Atom::Iteration(id)).and_then(|(slope, _)| slope.as_constant());
            let first = loops.insts(id).into_iter().find(|&inst| inst == load.inst || inst == store.inst);
            let is_fixed = plane.linear(&read.index, load.inst).is_some() && plane.trips(id).is_some();
            distance == 0 && slope == Some(1) && is_fixed && first == Some(load.inst)
        }
        _ => false,
    }
}
