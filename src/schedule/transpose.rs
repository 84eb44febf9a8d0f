//! Takes the loads that run down the columns of a loop through a tile in shared memory, as a transpose needs.
//!
//! A block's threads make those loads with neighbours on neighbouring rows, and the rest of the body with neighbours on
//! neighbouring columns, so that both are coalesced.
//!
//! Legality: a point makes these loads before anything that shows but a check, and the points of a parallel loop may be
//! interleaved in any way.

use crate::analysis::{Affine, Loops, MemoryAccess, Mode, SCATTERED, Strides, accesses, is_known_at_launch};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, ExitKind, FuncId, Function, Level, Module, Op, SCRATCH_REGION, Value,
};
use crate::nest::{Draft, Guard, Requirement, size_of};
use crate::opt;
use crate::opt::outline::{MAX_HANDED_VALUES, Piece, packed_type, split_block};
use crate::report::{Remark, Report, Spread};
use crate::types::Ty;

/// As in `hyb::transpose`.
const THREADS: u64 = 256;
const MAX_FETCHED_BYTES: u32 = 32;
/// With a shorter side, most of a tile would be idle.
const MIN_SIDE: u64 = 16;

pub fn through_tiles(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, report: &mut Report) -> Option<()> {
    let (module, last, mut source) = (b.module, draft.dims.len().checked_sub(1)?, draft.clone());
    let (down, loads) = crosswise_loads(module, draft)?;
    let types: Vec<_> = loads.iter().map(|&load| draft.body[load].ty).collect();
    let bytes = module.types.size(packed_type(module.types, &types));
    let (axes, side) = ([down, last], if bytes <= 4 { 64 } else { 32 });
    let (indices, sizes) = (axes.map(|dim| source.indices()[dim]), axes.map(|dim| size_of(b, source.ranges[dim])));
    let shorter = b.binary(Binary::Min, sizes[0], sizes[1]);
    let suits = b.compare_with(Compare::Ge, shorter, MIN_SIDE);
    if bytes > MAX_FETCHED_BYTES
        || b.func.bits(suits) == Some(0)
        || indices.iter().any(|&index| source.body[index].ty.bits() != 32)
    {
        return None;
    }
    let starts = axes.map(|dim| source.capture(b, source.ranges[dim][0]));
    let pieces = pieces(module, source.body.clone(), &loads, indices, starts);

    let (mut tiled, loc) = (Draft::empty(source.body.method), b.loc);
    let mut inputs = Vec::new();
    for dim in (0..last).filter(|&dim| dim != down) {
        inputs.push(tiled.add_dim(b, inputs.len(), source.dims[dim], source.ranges[dim]));
    }
    let corners = [0, 1].map(|axis| {
        let shift = b.int(u32::ilog2(side) as i32);
        let count = super::space::groups(b, sizes[axis], shift);
        let range = [b.zero(Ty::U32), b.convert(count, Ty::U32)];
        let index = tiled.add_dim(b, last - 1 + axis, source.dims[axes[axis]], range);
        tiled.body[index].name = Some(["tile_row", "tile_column"][axis].into());
        index
    });
    let threads = [0, THREADS].map(|bound| b.constant(Ty::U32, bound));
    tiled.add_dim(b, last + 1, Dim { loc, level: Level::Team }, threads);
    inputs.extend(source.captures.iter().map(|&capture| tiled.capture(b, capture)).collect::<Vec<_>>());
    let extents = sizes.map(|size| {
        let size = b.convert(size, Ty::U32);
        tiled.capture(b, size)
    });
    let inner = &mut Builder::new(module, &mut tiled.body, Block::ENTRY, loc);
    let room = inner.int((side * (side + 4) * bytes) as i32);
    let mut args = vec![inner.ins(Op::AllocateShared(SCRATCH_REGION), &[room], module.types.pointer(Ty::U8))];
    args.extend(corners.map(|corner| inner.binary_with(Binary::Mul, corner, side.into())).into_iter().chain(extents));
    args.extend(pieces.map(|piece| inner.ins(Op::Lambda(piece), &inputs, Ty::DELEGATE)));
    let effects = Effects::MEMORY | Effects::LANE | Effects::SYNCS;
    let nothing = inner.native(&format!("hyb::transpose<{side}>"), effects, &args, Ty::VOID);
    inner.ret(nothing);

    if is_known_at_launch(b.func, suits) {
        launch.require(module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, suits)
        });
    } else {
        tiled.otherwise = Some((b.named("is_large", suits), Box::new(draft.clone())));
    }
    report.spreads(loc, Spread::Tiles { rows: side, columns: side, threads: THREADS as u32 });
    report.remarks(loc, Remark::Transposed);
    *draft = tiled;
    Some(())
}

/// A dimension, and the loads, in order, that are contiguous along it but scattered along the last.
fn crosswise_loads(module: &Module, draft: &Draft) -> Option<(usize, Vec<Value>)> {
    let (func, (&last, others)) = (&draft.body, draft.indices().split_last()?);
    let is_refused =
        |op: &Op| module.effects(op).any(Effects::ALLOCATES | Effects::SYNCS | Effects::LANE | Effects::FOREIGN);
    if others.is_empty()
        || func.has(is_refused)
        || !draft.reductions.is_empty()
        || func.operands().any(|value| matches!(func[value].op, Op::Slot(_)))
    {
        return None;
    }
    let loops = Loops::new(func);
    let (affine, graph) = (Affine::in_function(&loops), &loops.graph);
    let in_order = || graph.order.iter().flat_map(|&block| &func[block].insts).copied();
    let shows = |&inst: &Value| {
        !matches!(func[inst].op, Op::Fault(_)) && module.effects(&func[inst].op).any(Effects::OBSERVABLE)
    };
    let shown: Vec<_> = in_order().filter(shows).filter_map(|inst| loops.block_of(inst)).collect();
    let mut all = accesses(module, &affine, in_order().take_while(|inst| !shows(inst)));
    let across = Strides::new(&affine, last);
    all.retain(|access| {
        let is_first = |block| !graph.is_on_cycle(block) && shown.iter().all(|&later| graph.dominates(block, later));
        access.mode == Mode::Read
            && matches!(func[access.inst].op, Op::Load(_))
            && !module.types.holds_pointers(func[access.inst].ty)
            && across.cost(access) == SCATTERED
            && loops.block_of(access.inst).is_some_and(is_first)
    });
    let along = |&index: &Value| {
        let down = Strides::new(&affine, index);
        let is_near = |access: &&MemoryAccess| (1..SCATTERED).contains(&down.cost(access));
        all.iter().filter(is_near).map(|access| access.inst).collect::<Vec<_>>()
    };
    let (down, loads) = others.iter().map(along).enumerate().max_by_key(|(_, loads)| loads.len())?;
    let can_hand = loads.len() == 1
        || loads.len() <= MAX_HANDED_VALUES && loads.iter().all(|&load| func[load].ty.primitive().is_some());
    (!shown.is_empty() && !loads.is_empty() && can_hand).then_some((down, loads))
}

/// One gives the loads' values. The other takes those, and runs the whole body with them.
fn pieces(
    module: &Module,
    mut func: Function,
    loads: &[Value],
    indices: [Value; 2],
    starts: [Value; 2],
) -> [FuncId; 2] {
    let last = *loads.last().expect("there is a load");
    let block = func.defining_blocks()[last.index()].expect("a load is in a block");
    let position = func[block].insts.iter().position(|&inst| inst == last).expect("it is in its block");
    split_block(&mut func, block, position + 1);
    let mut fetch = piece(module, &func, "fetch", indices, starts);
    fetch.start_at(Block::ENTRY);
    // A point may end between its loads. The second piece needs those that it has made, to go the same way.
    let (done, loaded) = (fetch.func.add_block(), fetch.block(block));
    for from in fetch.func.block_ids().filter(|&from| from != done) {
        if from == loaded || fetch.func[from].exit.kind == ExitKind::Return {
            Builder::new(module, &mut fetch.func, from, func[last].loc).jump(done, &[]);
        }
    }
    fetch.end_at(done, loads);
    // Every thread must come to the barrier. The second piece makes the same checks, and raises what fails.
    Builder::rewrite(module, &mut fetch.func, |b, inst| {
        let (fails, go_on) =
            (matches!(b.func[inst].op, Op::Fault(_)).then(|| b.func[inst].args[0])?, b.func.add_block());
        b.exit(ExitKind::Branch, Some(fails), &[done, go_on]);
        b.block = go_on;
        Some(b.nothing())
    });
    opt::repair_ssa(module, &mut fetch.func);
    let mut finish = piece(module, &func, "finish", indices, starts);
    finish.receive("fetched", loads);
    finish.func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !loads.contains(inst)));
    finish.start_at(Block::ENTRY);
    [fetch.finish(), finish.finish()]
}

/// Takes the other indices and the captures, and then a row and a column from 0.
fn piece<'a>(
    module: &'a Module<'a>,
    func: &Function,
    name: &str,
    indices: [Value; 2],
    starts: [Value; 2],
) -> Piece<'a> {
    let inputs: Vec<_> = func.params().iter().copied().filter(|param| !indices.contains(param)).collect();
    let mut piece = Piece::new(module, func, name, &inputs);
    for ((index, start), name) in indices.into_iter().zip(starts).zip(["row", "column"]) {
        let offset = piece.func.add_param(Block::ENTRY, Ty::U32, Some(name.into()));
        let b = &mut Builder::new(module, &mut piece.func, Block::ENTRY, func[Block::ENTRY].exit.loc);
        let offset = b.convert(offset, func[index].ty);
        let value = b.binary(Binary::Add, start, offset);
        b.func.replace(index, value);
    }
    piece
}
