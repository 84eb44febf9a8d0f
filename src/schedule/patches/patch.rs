//! Builds the function that runs one patch: it loads the windows, computes each point from them, and stores the results.

use super::plane::{Linear, Plane};
use super::windows::{Window, element_address};
use crate::analysis::{LoopId, Mode, Poly};
use crate::ir::{Binary, Block, Builder, Effects, Function, LoopKind, Module, Op, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

/// The widest access that a GPU has.
pub const WIDE_BYTES: i64 = 16;
const MAX_JAMMED_SIZE: usize = 200;

/// How many points a patch has along each axis.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: i64,
    pub columns: i64,
}

/// A window for all the points of a patch.
pub struct Buffer<'a> {
    pub window: &'a Window,
    rows: i64,
    /// The elements of a row.
    length: i64,
    /// The bytes of each access, unless the elements move one by one.
    pub chunk: Option<i64>,
}

impl<'a> Buffer<'a> {
    pub fn new(module: &Module, window: &'a Window, shape: Shape) -> Buffer<'a> {
        let length = (shape.columns - 1) * window.step + window.offsets.count();
        let size = i64::from(module.types.size(window.element));
        let chunk = match window.mode {
            _ if shape.columns == 1 => None,
            // A wider load is fewer instructions, but each halving of the misalignment costs one for every word.
            Mode::Read => {
                Some((2 * i64::from(module.types.layout_or_opaque(window.element).align)).clamp(4, WIDE_BYTES))
            }
            _ => [WIDE_BYTES, 8, 4].into_iter().find(|chunk| length * size % chunk == 0),
        };
        Buffer { window, rows: window.rows.count() + shape.rows - 1, length, chunk }
    }

    /// The address of its first element, for the patch at the point that the recomputer's parameters give.
    pub fn start(&self, b: &mut Builder, plane: &Plane, recomputer: &mut Recomputer) -> Value {
        let Window { array, line, rows, offsets, .. } = self.window;
        let [row, column] = plane.axes.map(|axis| Poly::atom(crate::analysis::Atom::Value(axis)));
        let down = line.pitch.times(&row.plus(&Poly::constant(rows.0 as i32)));
        let index = line.origin.plus(&down).plus(&line.step.times(&column)).plus(&Poly::constant(offsets.0 as i32));
        let (array, index) = (recomputer.value(b, *array), recomputer.poly(b, &index));
        // Only an array of several dimensions can have 2^31 elements or more.
        let is_vector = b.types().as_array(b.ty(array)).is_some_and(|(_, rank)| rank == 1);
        let (data, index) = (b.extract(array, 0), if is_vector { index } else { b.convert(index, Ty::U32) });
        b.index(data, index)
    }

    /// Moves it from or to its array. Each level is a count, and the distance between its parts in the array.
    fn transfer(&self, b: &mut Builder, levels: &[(i64, Value)], address: Value, elements: Value) {
        let Some((&(count, distance), inner)) = levels.split_first() else {
            let (verb, args) = if self.window.mode == Mode::Read {
                ("load", [elements, address])
            } else {
                ("store", [address, elements])
            };
            let name = match self.chunk {
                Some(chunk) => format!("hyb::{verb}_run<{}, {chunk}>", self.length),
                None => format!("hyb::copy_run<{}>", self.length),
            };
            b.native(&name, Effects::MEMORY, &args, Ty::VOID);
            return;
        };
        let held = inner.iter().map(|level| level.0).product::<i64>() * self.length;
        unrolled(b, "line", count, |b, number| {
            let (wide, skipped) = (b.convert(number, Ty::I64), b.binary_with(Binary::MulExact, number, held as u64));
            let moved = b.binary(Binary::MulExact, wide, distance);
            let (address, elements) = (b.index(address, moved), b.index(elements, skipped));
            self.transfer(b, inner, address, elements);
        });
    }

    /// Where an access finds its element, for the point at `place` in the patch.
    fn position(&self, b: &mut Builder, plane: &Plane, linear: &Linear, place: [Value; 2]) -> Value {
        let (window, mut layer) = (self.window, self.rows * self.length);
        let mut by_loop: Vec<_> = linear.moves.iter().map(|&(id, [rows, by])| (id, rows * self.length + by)).collect();
        for sweep in window.line.sweeps.iter().rev() {
            by_loop.push((sweep.id, layer));
            layer *= plane.trips(sweep.id).expect("it is constant");
        }
        let mut first = (linear.first[0] - window.rows.0) * self.length + linear.first[1] - window.offsets.0;
        let mut terms = vec![(place[0], self.length), (place[1], window.step)];
        for (id, factor) in by_loop.into_iter().rev() {
            let (number, start) = iteration(b, plane, id);
            terms.push((number, factor));
            first -= start * factor;
        }
        let sum = terms.into_iter().fold(b.int(0), |sum, (number, factor)| {
            let term = b.binary_with(Binary::MulExact, number, factor as u64);
            b.binary(Binary::AddExact, sum, term)
        });
        b.binary_with(Binary::AddExact, sum, first as u64)
    }
}

/// An `int` that counts the iterations of a loop of constant length, and the small number that it starts from.
fn iteration(b: &mut Builder, plane: &Plane, id: LoopId) -> (Value, i64) {
    let counter = plane.loops.counter(id).expect("the loop is counted");
    let (now, start) = (counter.induction.param, counter.induction.start.expect("a counter has one start"));
    let step = counter.step(plane.func).expect("its step is constant");
    if let (Ty::I32, 1, Some(start @ -64..=64)) = (b.ty(now), step, b.func.bits(start).map(|bits| bits as i64)) {
        return (now, start);
    }
    let [now, start] = [now, start].map(|value| b.convert(value, Ty::I64));
    let moved = b.binary(Binary::Sub, now, start);
    let number = b.binary_with(Binary::Div, moved, step as u64);
    (b.convert(number, Ty::I32), 0)
}

fn unrolled(b: &mut Builder, name: &str, count: i64, body: impl FnOnce(&mut Builder, Value)) {
    let range = [0, count, 1].map(|number| b.int(number as i32));
    if count == 1 {
        return body(b, range[0]);
    }
    b.counted_loop(LoopKind::Unrolled, range, |b, number| {
        b.func[number].name = Some(name.into());
        body(b, number)
    });
}

/// The interior's function, which takes also its place in the patch and the buffers, and uses those for its windows.
fn on_buffers(module: &Module, plane: &Plane, buffers: &[Buffer]) -> Function {
    let mut func = plane.func.clone();
    let place = [(); 2].map(|()| func.add_param(Block::ENTRY, Ty::I32, None));
    let held: Vec<_> = buffers
        .iter()
        .map(|buffer| func.add_param(Block::ENTRY, module.types.pointer(buffer.window.element), None))
        .collect();
    for id in buffers.iter().flat_map(|buffer| buffer.window.loops()) {
        func[plane.loops[id].header].loop_kind = LoopKind::Unrolled;
    }
    Builder::rewrite(module, &mut func, |b, inst| {
        let (buffer, &elements, member) = buffers.iter().zip(&held).find_map(|(buffer, elements)| {
            Some((buffer, elements, buffer.window.members.iter().find(|member| member.0 == inst)?))
        })?;
        let position = buffer.position(b, plane, &member.1, place);
        let (old, new) = (element_address(plane.func, inst), b.index(elements, position));
        let mut fields = Recomputer::in_place(plane.func, |_| false);
        fields.bind(old, new);
        b.func[inst].args[0] = fields.value(b, plane.func[inst].args[0]);
        None
    });
    func
}

/// How the points of a column go through their loops in step, if they can: with several loads in flight, and one for a
/// weight that they share.
pub fn jam(module: &Module, plane: &Plane) -> Option<opt::Jam> {
    let is_small = plane.func.size() <= MAX_JAMMED_SIZE && plane.loops.ids().next().is_some();
    is_small.then(|| opt::Jam::new(module, plane.func, &plane.axes[..1]))?.filter(opt::Jam::keeps_loops_together)
}

/// Fills a function that takes what the plane's does, for the patch's first point.
pub fn build(b: &mut Builder, plane: &Plane, buffers: &[Buffer], shape: Shape) -> Value {
    let (point, params) = (on_buffers(b.module, plane, buffers), b.func.params().to_vec());
    if let Some(jam) = jam(b.module, plane).filter(|_| buffers.is_empty()) {
        let lane = |down| {
            let mut args = params.clone();
            args[params.len() - 2] = b.binary_with(Binary::Add, params[params.len() - 2], down as u64);
            plane.func.params().iter().copied().zip(args).collect()
        };
        let lanes: Vec<_> = (0..shape.rows).map(lane).collect();
        jam.build(b, &lanes);
        return b.nothing();
    }
    let mut recomputer = Recomputer::new(plane.func, plane.func.params(), &params);
    let slot = |buffer: &Buffer| {
        let (window, pointer) = (buffer.window, b.types().pointer(buffer.window.element));
        let slot = b.ins(Op::Slot((window.layers(plane) * buffer.rows * buffer.length) as u32), &[], pointer);
        let way = if window.mode == Mode::Read { "from" } else { "for" };
        b.named(&format!("{way}_{}", plane.func[window.array].name.as_deref().unwrap_or("array")), slot)
    };
    let slots: Vec<_> = buffers.iter().map(slot).collect();
    let mut transfer = |b: &mut Builder, mode: Mode| {
        for (buffer, &slot) in buffers.iter().zip(&slots).filter(|(buffer, _)| buffer.window.mode == mode) {
            let line = &buffer.window.line;
            let sweeps = line.sweeps.iter().map(|sweep| (plane.trips(sweep.id).expect("it is constant"), &sweep.slope));
            let level = |(count, distance)| {
                let distance = recomputer.poly(b, distance);
                (count, b.convert(distance, Ty::I64))
            };
            let levels: Vec<_> = sweeps.chain([(buffer.rows, &line.pitch)]).map(level).collect();
            let start = buffer.start(b, plane, &mut recomputer);
            buffer.transfer(b, &levels, start, slot);
        }
    };
    transfer(b, Mode::Read);
    let (inputs, &corner) = params.split_last_chunk::<2>().expect("there are a row and a column");
    unrolled(b, "down", shape.rows, |b, down| {
        unrolled(b, "across", shape.columns, |b, across| {
            let axes = [(corner[0], down), (corner[1], across)].map(|(first, offset)| {
                let offset = b.convert(offset, Ty::U32);
                b.binary(Binary::Add, first, offset)
            });
            opt::inline(b, &point, &[inputs, &axes, &[down, across], &slots].concat());
        })
    });
    transfer(b, Mode::Write);
    b.nothing()
}
