//! Copies a kernel for the usual shapes of a block, so that nvcc can unroll the loops that run over one.
//!
//! In a square block, one thread also stands in for several of a column, and loads only once what they have in common.
//!
//! Legality: the guard tests the shape. Threads of a block may be interleaved in any way that keeps their barriers,
//! unless they wait for each other in some other way or ask which warp they are in.

use super::MAX_COPIED_SIZE;
use crate::ir::{
    Access, Binary, Block, Builder, Builtin, Compare, Effects, Function, Graph, Loc, Module, Op, Register, Target,
    Value,
};
use crate::nest::Requirement;
use crate::opt;
use crate::plan::{Kernel, Purpose};
use crate::report::Remark;
use crate::types::Ty;

const ROW_SHAPES: [[u64; 2]; 2] = [[128, 1], [256, 1]];
const SQUARE_SHAPES: [[u64; 2]; 2] = [[16, 16], [32, 32]];
const MERGED_ROWS: u64 = 4;

pub fn copies_for_block_shapes(module: &Module, kernel: &Kernel) -> Vec<Kernel> {
    let (func, most) = (module.function(kernel.id()), u64::from(kernel.entry.launch_bounds.0));
    let Some(loc) = tiled_loop(module, &func) else { return Vec::new() };
    let shapes = if module.effects_of(kernel.id()).any(Effects::TWO_DIMENSIONAL) { SQUARE_SHAPES } else { ROW_SHAPES };
    let shapes: Vec<_> = shapes.into_iter().filter(|[x, y]| most == 0 || x * y <= most).collect();
    let copy_for = |&[x, y]: &[u64; 2]| {
        let mut copy = kernel.copy(module, Purpose::BlockShape(x, y));
        copy.report.remarks(loc, Remark::BlockShapes(shapes.clone()));
        module.edit(copy.id(), |func| assume_block(module, func, [x, y, 1]));
        if y > 1 && module.edit(copy.id(), |func| merge_rows(module, func, y)).is_some() {
            copy.merged_rows = MERGED_ROWS as u32;
            copy.report.remarks(loc, Remark::MergedThreads(MERGED_ROWS));
        }
        let variant = copy.variant.as_mut().expect("only a copy is copied");
        variant.guard.require(module, Requirement::BlockShape(x, y), (&func, &[]), |b, _| has_block(b, [x, y, 1]));
        variant.is_faster = true;
        copy
    };
    shapes.iter().map(copy_for).collect()
}

fn has_block(b: &mut Builder, shape: [u64; 3]) -> Value {
    shape.into_iter().zip(0..).fold(b.bool(true), |holds, (wanted, axis)| {
        let size = b.ins(Op::Register(Register::BlockDim, axis), &[], Ty::U32);
        let is_it = b.compare_with(Compare::Eq, size, wanted);
        b.binary(Binary::And, holds, is_it)
    })
}

/// A loop without barriers that counts up to a block's size, which nvcc would unroll if it knew that.
fn tiled_loop(module: &Module, func: &Function) -> Option<Loc> {
    let is_block_size = |mut value: Value| {
        while func[value].op == Op::Convert {
            value = func[value].args[0];
        }
        matches!(func[value].op, Op::Register(Register::BlockDim, _))
    };
    let waits =
        |block: &Block| func[*block].insts.iter().any(|&inst| module.effects(&func[inst].op).any(Effects::SYNCS));
    let loops = if module.options.target == Target::Gpu && func.unchecked_size() <= MAX_COPIED_SIZE {
        Graph::new(func).loops()
    } else {
        Vec::new()
    };
    let mut exits = loops.iter().filter(|found| !found.blocks.iter().any(waits)).map(|found| &func[found.header].exit);
    exits
        .find(|exit| {
            exit.value.is_some_and(|test| {
                matches!(func[test].op, Op::Compare(_)) && func[test].args.iter().any(|&arg| is_block_size(arg))
            })
        })
        .map(|exit| exit.loc)
}

fn assume_block(module: &Module, func: &mut Function, shape: [u64; 3]) {
    Builder::rewrite(module, func, |b, inst| match b.func[inst].op {
        Op::Register(Register::BlockDim, axis) => Some(b.constant(Ty::U32, shape[usize::from(axis)])),
        // The mask changes nothing, but tells range analysis, ours and nvcc's, which checks cannot fail.
        Op::Register(Register::ThreadIdx, axis) => {
            let index = b.ins(Op::Register(Register::ThreadIdx, axis), &[], Ty::U32);
            Some(b.binary_with(Binary::And, index, shape[usize::from(axis)] - 1))
        }
        _ => None,
    });
    opt::simplify(module, func);
}

/// Makes each thread run the work of [`MERGED_ROWS`] in a block of this many rows, which then has that much fewer.
fn merge_rows(module: &Module, func: &mut Function, rows: u64) -> Option<()> {
    let is_plain = |inst: Value| match &func[inst].op {
        Op::Register(..)
        | Op::AllocateShared(_)
        | Op::Fault(_)
        | Op::Load(Access::Plain)
        | Op::Store(Access::Plain) => true,
        Op::Native(native) if matches!(native.builtin, Some(Builtin::Barrier(_))) => {
            func[inst].ty == Ty::VOID && !native.effects.any(Effects::SYNCS_GRID)
        }
        op => module.effects(op) == Effects::NONE,
    };
    let seeds: Vec<_> = func.insts().filter(|&inst| func[inst].op == Op::Register(Register::ThreadIdx, 1)).collect();
    func.insts().all(is_plain).then_some(())?;
    let jam = opt::Jam::new(module, func, &seeds).filter(|jam| jam.shares_loads() && jam.keeps_loops_together())?;
    let mut merged = Function::new(func.method, func.role, Ty::VOID);
    merged.label = func.label.clone();
    let params = func
        .params()
        .iter()
        .map(|&param| (param, merged.add_param(Block::ENTRY, func[param].ty, func[param].name.clone())));
    let params: Vec<_> = params.collect();
    let (b, left) =
        (&mut Builder::new(module, &mut merged, Block::ENTRY, func[*seeds.first()?].loc), rows / MERGED_ROWS);
    let own = b.ins(Op::Register(Register::ThreadIdx, 1), &[], Ty::U32);
    let own = b.binary_with(Binary::And, own, left - 1);
    let lane = |lane| {
        let row = b.binary_with(Binary::Add, own, lane * left);
        params.iter().copied().chain(seeds.iter().map(|&seed| (seed, row))).collect()
    };
    let lanes: Vec<_> = (0..MERGED_ROWS).map(lane).collect();
    for (made, lane) in jam.build(b, &lanes).into_iter().zip(0..) {
        for value in made {
            if let Op::Fault(fault) = &mut b.func[value].op {
                std::rc::Rc::make_mut(fault).rows_down = (lane * left) as u8;
            }
        }
    }
    let nothing = b.nothing();
    b.ret(nothing);
    opt::clean_up(module, &mut merged);
    *func = merged;
    Some(())
}
