//! Tiles a contraction: a loop in which each point combines something of its row with something of its column.
//!
//! A block loads those operands into shared memory once for a square of points, and each thread keeps a small square of
//! results in registers. The step can be anything, and each point still takes its terms in the author's order.
//!
//! Legality: the loop has the same length for all points, and nothing before its end writes or throws, so the points'
//! iterations may be interleaved. An operand is loaded only for a row, a column and an iteration that would load it.

use crate::analysis::{Affine, LoopId, Loops, Strides, accesses, is_known_at_launch, is_speculatable};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, FuncId, Function, Level, Module, Native, Op, Role, Value,
};
use crate::nest::{Draft, Guard, Requirement, size_of};
use crate::opt::outline::{MAX_HANDED_VALUES, Piece, packed_type};
use crate::opt::{self, Numbered};
use crate::report::{Report, Run, Spread};
use crate::types::Ty;
use indexmap::IndexSet;
use std::rc::Rc;

/// The sides of the squares that there are copies for, in the order in which they are tried.
pub const TILE_SIDES: [u32; 2] = [128, 64];
pub const TILE_THREADS: u32 = 256;
/// As in `hyb::contract`.
const DEPTH: u32 = 8;
const MAX_OPERAND_BYTES: u32 = 16;
const MIN_TRIPS: u64 = 16;
/// With a shorter side, most of a tile would be idle.
const MIN_SIDE: u64 = 24;
/// The large tiles must be enough to fill a GPU.
const MIN_LARGE_TILES: u64 = 128;

/// What a value is computed from.
#[derive(Clone, Copy, Default, PartialEq)]
struct Sources {
    row: bool,
    column: bool,
    /// A load that changes with the iteration.
    stream: bool,
    iteration: bool,
    /// What the loop carries, or anything that cannot be computed out of turn.
    other: bool,
}

pub fn tile(b: &mut Builder, draft: &mut Draft, side: u32, launch: &mut Guard, report: &mut Report) -> Option<()> {
    let (module, outer, mut source) = (b.module, draft.dims.len().checked_sub(2)?, draft.clone());
    let end = opt::unify_returns(&mut source.body)?;
    opt::add_preheaders(&mut source.body);
    let before = source.clone();
    let loops = Loops::new(&before.body);
    let id = only_loop(module, &before, &loops, end)?;
    let (trips, loc) = (before.to_parent().trips(b, &loops.counter(id)?), loops.loc(id));
    let numbered = opt::number_iterations(module, &mut source.body, &loops, id)?;
    let indices = [outer, outer + 1].map(|dim| source.indices()[dim]);
    let sizes = [outer, outer + 1].map(|dim| size_of(b, source.ranges[dim]));
    let starts = [outer, outer + 1].map(|dim| source.capture(b, source.ranges[dim][0]));
    let contraction = Contraction::new(module, &source, &numbered, indices)?;
    let [left_bytes, right_bytes, state_bytes] =
        [&contraction.left, &contraction.right, &numbered.carried].map(|values| bytes_of(module, &source.body, values));
    // 64 results and 16 operands must fit in a thread's registers.
    let most = if side == TILE_SIDES[0] { 4 } else { MAX_OPERAND_BYTES };
    if [left_bytes, right_bytes, state_bytes].iter().any(|&bytes| bytes > most)
        || indices.iter().any(|&index| source.body[index].ty.bits() != 32)
    {
        return None;
    }
    let pays = pays(b, &source, sizes, trips, side);
    let is_at_launch = is_known_at_launch(b.func, pays);
    if b.func.bits(pays) == Some(0) || !is_at_launch && side == TILE_SIDES[0] {
        return None;
    }
    let pieces = contraction.pieces(module, starts);

    let mut tiled = Draft {
        body: Function::new(source.body.method, Role::Body, Ty::VOID),
        dims: Vec::new(),
        ranges: Vec::new(),
        captures: Vec::new(),
        reductions: Vec::new(),
        otherwise: None,
    };
    let mut inputs: Vec<_> =
        (0..outer).map(|dim| tiled.add_dim(b, dim, source.dims[dim], source.ranges[dim])).collect();
    let corners = [0, 1].map(|axis| {
        let padded = b.binary_with(Binary::AddExact, sizes[axis], (side - 1).into());
        let count = b.binary_with(Binary::Div, padded, side.into());
        let range = [b.zero(Ty::U32), b.convert(count, Ty::U32)];
        let index = tiled.add_dim(b, outer + axis, source.dims[outer + axis], range);
        tiled.body[index].name = Some(["tile_row", "tile_column"][axis].into());
        index
    });
    let threads = [0, TILE_THREADS].map(|bound| b.constant(Ty::U32, bound.into()));
    tiled.add_dim(b, outer + 2, Dim { loc, level: Level::Team }, threads);
    inputs.extend(source.captures.iter().map(|&capture| tiled.capture(b, capture)).collect::<Vec<_>>());
    let extents =
        [b.convert(sizes[0], Ty::U32), b.convert(sizes[1], Ty::U32), trips].map(|size| tiled.capture(b, size));
    let inner = &mut Builder::new(module, &mut tiled.body, Block::ENTRY, loc);
    let bytes = inner.int((2 * DEPTH * (side + 4) * (left_bytes + right_bytes)) as i32);
    let mut args = vec![inner.ins(Op::AllocateShared(u32::MAX), &[bytes], module.types.pointer(Ty::U8))];
    args.extend(corners.map(|corner| inner.binary_with(Binary::Mul, corner, side.into())).into_iter().chain(extents));
    args.extend(pieces.map(|piece| inner.ins(Op::Lambda(piece), &inputs, Ty::DELEGATE)));
    let [left_along, right_along] = contraction.run_along_iterations(module);
    let native = Native::new(
        &format!("hyb::contract<{side}, {left_along}, {right_along}>"),
        Effects::MEMORY | Effects::LANE | Effects::SYNCS,
    );
    let nothing = inner.ins(Op::Native(Rc::new(native)), &args, Ty::VOID);
    inner.ret(nothing);

    if is_at_launch {
        launch.require(module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, pays)
        });
    } else {
        tiled.otherwise = Some((b.named("is_large", pays), Box::new(draft.clone())));
    }
    report.spreads(b.loc, Spread::Tiles { rows: side, columns: side, threads: TILE_THREADS });
    report.runs(loc, Run::FromTiles);
    *draft = tiled;
    Some(())
}

/// The body's one loop, if every point comes to it, runs it equally often, and does nothing that shows before its end.
fn only_loop(module: &Module, draft: &Draft, loops: &Loops, end: Block) -> Option<LoopId> {
    let (func, mut ids) = (loops.func, loops.ids());
    let (Some(id), None, false) = (ids.next(), ids.next(), loops.graph.is_irreducible()) else { return None };
    let (counter, header) = (loops.counter(id)?, loops[id].header);
    let comes_after = |block: Block| !loops[id].contains(block) && loops.graph.dominates(header, block);
    let is_quiet =
        |block: Block| func[block].insts.iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::OBSERVABLE));
    let is_refused =
        |op: &Op| module.effects(op).any(Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::FAULTS);
    let is_counted = counter.always_ends(func)
        && func[counter.bound].ty.bits() == 32
        && counter.values().all(|value| draft.is_uniform(value));
    let is_plain = func.block_ids().all(|block| comes_after(block) || is_quiet(block))
        && !func.has(is_refused)
        && !func.operands().any(|value| matches!(func[value].op, Op::Slot(_)));
    (is_counted && is_plain && loops.has_one_exit(id) && loops.graph.dominates(header, end)).then_some(id)
}

fn bytes_of(module: &Module, func: &Function, values: &[Value]) -> u32 {
    module.types.size(packed_type(module.types, &values.iter().map(|&value| func[value].ty).collect::<Vec<_>>()))
}

fn pays(b: &mut Builder, draft: &Draft, [rows, columns]: [Value; 2], trips: Value, side: u32) -> Value {
    let (shorter, is_long) = (b.binary(Binary::Min, rows, columns), b.compare_with(Compare::Ge, trips, MIN_TRIPS));
    let is_large = side == TILE_SIDES[0];
    let is_wide = b.compare_with(Compare::Ge, shorter, if is_large { side.into() } else { MIN_SIDE });
    let points = draft.ranges.iter().fold(b.constant(Ty::I64, 1), |points, &range| {
        let size = size_of(b, range);
        b.binary(Binary::Mul, points, size)
    });
    let are_many =
        b.compare_with(Compare::Ge, points, if is_large { MIN_LARGE_TILES * u64::from(side * side) } else { 0 });
    let suits = b.binary(Binary::And, is_long, is_wide);
    if is_large { b.binary(Binary::And, suits, are_many) } else { suits }
}

struct Contraction<'a> {
    draft: &'a Draft,
    numbered: &'a Numbered,
    indices: [Value; 2],
    /// The operands that the points of a row have in common, and those of a column.
    left: Vec<Value>,
    right: Vec<Value>,
}

impl<'a> Contraction<'a> {
    fn new(module: &Module, draft: &'a Draft, numbered: &'a Numbered, indices: [Value; 2]) -> Option<Contraction<'a>> {
        let (func, loops) = (&draft.body, Loops::new(&draft.body));
        let mut sources = vec![Sources::default(); func.values.len()];
        let mut operands = IndexSet::new();
        let is_shared = |of: Sources| of.stream && !of.other && !(of.row && of.column);
        for &block in &loops.graph.order {
            for &param in &func[block].params {
                let (row, column, iteration) = (param == indices[0], param == indices[1], param == numbered.number);
                sources[param.index()] =
                    Sources { row, column, iteration, stream: false, other: block != Block::ENTRY && !iteration };
            }
            for &inst in &func[block].insts {
                let any = |has: fn(Sources) -> bool| func[inst].args.iter().any(|arg| has(sources[arg.index()]));
                let is_movable = is_speculatable(func, inst) || loops.graph.dominates(block, numbered.latch);
                let reads = module.effects(&func[inst].op).any(Effects::READS);
                let own = Sources {
                    row: any(|of| of.row),
                    column: any(|of| of.column),
                    stream: any(|of| of.stream) || reads && any(|of| of.iteration),
                    iteration: any(|of| of.iteration),
                    other: any(|of| of.other) || !is_movable,
                };
                sources[inst.index()] = own;
                operands
                    .extend(func[inst].args.iter().filter(|arg| !is_shared(own) && is_shared(sources[arg.index()])));
            }
            operands.extend(func[block].exit.operands().filter(|operand| is_shared(sources[operand.index()])));
        }
        operands.retain(|&operand: &Value| func[operand].ty.primitive().is_some());
        let (right, left): (Vec<_>, Vec<_>) = operands.into_iter().partition(|operand| sources[operand.index()].column);
        let can_hand = |values: &[Value]| {
            (1..=MAX_HANDED_VALUES).contains(&values.len())
                && values.iter().all(|&value| func[value].ty.primitive().is_some())
        };
        let has_rows = left.iter().any(|operand| sources[operand.index()].row);
        (has_rows && [&left, &right, &numbered.carried].iter().all(|values| can_hand(values))).then_some(Contraction {
            draft,
            numbered,
            indices,
            left,
            right,
        })
    }

    /// For the left operands and the right, whether the next iteration's lie closer in memory than the next point's.
    fn run_along_iterations(&self, module: &Module) -> [bool; 2] {
        let loops = Loops::new(&self.draft.body);
        let affine = Affine::in_function(&loops);
        let all = accesses(module, &affine, loops.ids().flat_map(|id| loops.insts(id)));
        let along = Strides::new(&affine, self.numbered.number);
        self.indices.map(|index| {
            let across = Strides::new(&affine, index);
            let own = all.iter().filter(|access| across.cost(access) > 0);
            own.map(|access| along.cost(access) as i64 - across.cost(access) as i64).sum::<i64>() < 0
        })
    }

    /// `left(row, k)`, `right(column, k)`, `start(row, column)`, `step(row, column, k, state, left, right)` and
    /// `finish(row, column, state)`. Each takes the outer indices and the captures first, and rows and columns from 0.
    fn pieces(&self, module: &Module, starts: [Value; 2]) -> [FuncId; 5] {
        let (func, numbered) = (&self.draft.body, self.numbered);
        let inputs: Vec<_> = func.params().iter().copied().filter(|param| !self.indices.contains(param)).collect();
        let piece = |name: &str, axes: &[usize], has_iteration: bool| {
            let mut piece = Piece::new(module, func, name, &inputs);
            for axis in 0..2 {
                let (index, ty) = (self.indices[axis], func[self.indices[axis]].ty);
                let offset = match axes.contains(&axis) {
                    true => piece.func.add_param(Block::ENTRY, Ty::U32, Some(["row", "column"][axis].into())),
                    false => piece.func.zero(Ty::U32),
                };
                let b = &mut Builder::new(module, &mut piece.func, Block::ENTRY, func[numbered.header].exit.loc);
                let offset = b.convert(offset, ty);
                let value = b.binary(Binary::Add, starts[axis], offset);
                b.func.replace(index, value);
            }
            if has_iteration {
                let number = piece.func.add_param(Block::ENTRY, Ty::U32, Some("iteration".into()));
                piece.func.replace(numbered.number, number);
            }
            piece
        };
        let operands = [("left", 0, &self.left), ("right", 1, &self.right)].map(|(name, axis, values)| {
            let mut operand = piece(name, &[axis], true);
            operand.end_at_start(values);
            operand.finish()
        });
        let mut start = piece("start", &[0, 1], false);
        start.start_at(Block::ENTRY);
        start.end_at(numbered.preheader, &numbered.initial);

        // The step and the end repeat what they need of the code before the loop, which only reads.
        let skip_to = |piece: &mut Piece, block: Block| {
            piece.start_at(Block::ENTRY);
            let preheader = piece.block(numbered.preheader);
            Builder::new(module, &mut piece.func, preheader, func[block].exit.loc).jump(block, &[]);
        };
        let mut step = piece("step", &[0, 1], true);
        [("state", &numbered.carried), ("left", &self.left), ("right", &self.right)]
            .iter()
            .for_each(|(name, values)| step.receive(name, values));
        skip_to(&mut step, numbered.body);
        step.end_at(numbered.latch, &numbered.next);
        let mut finish = piece("finish", &[0, 1], false);
        finish.receive("state", &numbered.carried);
        skip_to(&mut finish, numbered.after);
        [operands[0], operands[1], start.finish(), step.finish(), finish.finish()]
    }
}
