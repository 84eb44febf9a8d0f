//! Gathers atomic additions whose results are unused: per thread for single cells, and per block for a short array.
//!
//! Legality: the kernel does nothing else with that array, and its other arguments are arrays or values that the launch
//! finds not to overlap it. No one can then see a partial sum. A thread that faults hands in its sums before it ends.
//! Floats qualify only under fast math, as the sums round differently.

use crate::analysis::{Addition, Loops, Users, additions_to, array_behind, is_opaque};
use crate::ir::{
    AtomicOp, Binary, Block, Builder, Builtin, Compare, Effects, Exit, ExitKind, FuncId, Function, LoopKind, Module,
};
use crate::ir::{Op, Register, Target, Value};
use crate::nest::{Guard, Requirement, are_apart, byte_range};
use crate::opt;
use crate::plan::arrays_in;
use crate::report::{Remark, Report};
use crate::types::Ty;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// All the private bins of a block. More would cost occupancy.
const MAX_BIN_BYTES: u64 = 32 << 10;
/// Each takes a register or two.
const MAX_CELLS: usize = 32;

/// Builds the code that adds the private sums to their target.
type Flush = Box<dyn FnOnce(&mut Builder)>;

pub struct Gathering {
    /// Whether we choose the geometry, and so can add barriers and shared memory.
    pub owns_block: bool,
    pub reorders_floats: bool,
}

/// The additions to one parameter of the kernel, each with its index.
struct Sums {
    indices: FxHashMap<Value, Option<Value>>,
    ty: Ty,
    has_bins: bool,
}

/// Says whether any were gathered.
pub fn gather_additions(module: &Module, id: FuncId, how: &Gathering, guard: &mut Guard, report: &mut Report) -> bool {
    let source = module.function(id);
    if !source.has(Op::is_atomic_addition) {
        return false;
    }
    let (users, loops) = (Users::new(module, &source), Loops::new(&source));
    let (alias, loss) = (possible_alias(module, id, &users), possible_loss(module, id));
    let mut targets = IndexMap::new();
    for inst in
        source.insts().filter(|&inst| source[inst].op.is_atomic_addition() && loops.around(inst).next().is_some())
    {
        let address = source[inst].args[0];
        let target = array_behind(module, &source, address).unwrap_or(source.base(address));
        let obstacle =
            alias.filter(|_| source[inst].op.builtin() != Some(Builtin::Atomic(AtomicOp::AddToOwn))).or(loss);
        let choose = || sums_of(&source, &users, target, how).and_then(|sums| obstacle.map_or(Ok(sums), Err));
        let remark = match targets.entry(target).or_insert_with(choose) {
            Ok(Sums { has_bins: true, .. }) => Remark::AtomicsInBins,
            Ok(_) => Remark::AtomicsPerThread,
            Err(why) => Remark::AtomicsStay(why),
        };
        report.remarks(source[inst].loc, remark);
    }
    let targets: Vec<_> = targets.into_iter().filter_map(|(target, sums)| Some((target, sums.ok()?))).collect();
    if targets.is_empty() {
        return false;
    }
    require_privacy(module, &source, &targets, guard);
    module.edit(id, |func| {
        let gather = |(target, sums): &(Value, Sums)| {
            if sums.has_bins { use_bins(module, func, *target, sums) } else { use_cells(module, func, *target, sums) }
        };
        let flushes: Vec<_> = targets.iter().map(gather).collect();
        let (end, loc) = (end_in_one_block(module, func), module.start_of(func.method));
        Builder::insert(module, func, end, 0, loc, |b| flushes.into_iter().for_each(|flush| flush(b)));
        opt::clean_up(module, func);
    });
    true
}

fn sums_of(func: &Function, users: &Users, target: Value, how: &Gathering) -> Result<Sums, &'static str> {
    if !func.params().contains(&target) {
        return Err("the array is not an argument of the kernel");
    }
    let additions = additions_to(func, users, target)?;
    let ty = func[additions.first().ok_or("the kernel also uses the array in another way")?.inst].ty;
    if ty.bits() < 32 || ty.is_float() && !how.reorders_floats {
        return Err("the sums would round differently; --fast-math allows that");
    }
    let cells: rustc_hash::FxHashSet<_> = additions.iter().filter_map(|addition| addition.index).collect();
    let has_bins = cells.len() > MAX_CELLS || cells.iter().any(|&index| func.bits(index).is_none());
    if has_bins && !how.owns_block {
        return Err("bins need a Parallel.For, whose blocks are ours to arrange");
    }
    Ok(Sums { indices: additions.into_iter().map(|Addition { inst, index }| (inst, index)).collect(), ty, has_bins })
}

fn possible_alias(module: &Module, id: FuncId, users: &Users) -> Option<&'static str> {
    let (types, func) = (module.types, module.function(id));
    let declared = types.parameters(func.method).expect("the kernel was lifted");
    // The parameters of a step or a typed call are not the method's, and one may point into an array.
    let is_indexed = |param: Value| func.insts().any(|inst| func[inst].op == Op::Index && func.base(inst) == param);
    let is_bounded = |&param: &Value| {
        users.of(param).next().is_none() || arrays_in(types, func[param].ty, true).is_some() && !is_indexed(param)
    };
    let is_open = declared.into_iter().any(|declared| types.pointee(declared).is_some())
        || !func.params().iter().all(is_bounded)
        || is_opaque(module, &module.function(id));
    is_open.then_some("an object, a pointer or native code might reach the same memory")
}

fn possible_loss(module: &Module, id: FuncId) -> Option<&'static str> {
    let func = module.function(id);
    let is_recursive = || !crate::analysis::recursive_functions(module, &[id]).is_empty();
    let ends_thread = |op: &Op| match op {
        Op::Fault(_) | Op::Record(_) | Op::AllocateShared(_) => false,
        _ if crate::nest::is_lookout(op) => false,
        _ => module.effects(op).any(Effects::FAULTS | Effects::ALLOCATES),
    };
    (func.has(ends_thread) || is_recursive())
        .then_some("a call or an allocation could throw, and the sums would be lost")
}

fn require_privacy(module: &Module, kernel: &Function, targets: &[(Value, Sums)], guard: &mut Guard) {
    let bin_bytes = MAX_BIN_BYTES / targets.iter().filter(|(_, sums)| sums.has_bins).count().max(1) as u64;
    for &(target, ref sums) in targets {
        if sums.has_bins {
            guard.require(module, Requirement::FewBins, (kernel, kernel.params()), |b, recomputer| {
                let target = recomputer.value(b, target);
                let (start, end) = byte_range(b, target);
                let bytes = b.binary(Binary::Sub, end, start);
                b.compare_with(Compare::Le, bytes, bin_bytes)
            });
        }
        for &other in kernel.params().iter().filter(|&&other| other != target) {
            // A parameter with no such paths is not used.
            for path in arrays_in(module.types, kernel[other].ty, true).unwrap_or_default() {
                guard.require(module, Requirement::SumsApart, (kernel, kernel.params()), |b, recomputer| {
                    let (target, other) = (recomputer.value(b, target), recomputer.value(b, other));
                    let other = path.into_iter().fold(other, |value, field| b.extract(value, field));
                    are_apart(b, target, other)
                });
            }
        }
    }
}

/// Sends every return to one new block, and every fault too, once it has been recorded.
fn end_in_one_block(module: &Module, func: &mut Function) -> Block {
    let end = func.add_block();
    for block in func.block_ids().filter(|&block| func[block].exit.kind == ExitKind::Return).collect::<Vec<_>>() {
        func[block].exit = Exit::jump(end, Vec::new(), func[block].exit.loc);
    }
    func[end].exit.kind = ExitKind::Return;
    Builder::rewrite(module, func, |b, inst| {
        let (Op::Fault(fault), args) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else { return None };
        let (fails, passes) = (b.func.add_block(), b.func.add_block());
        b.exit(ExitKind::Branch, Some(args[0]), &[fails, passes]);
        b.block = fails;
        b.ins(Op::Record(fault), &args[1..], Ty::VOID);
        b.jump(end, &[]);
        b.block = passes;
        Some(b.nothing())
    });
    end
}

fn amount(b: &mut Builder, inst: Value) -> Value {
    let is_decrement = b.func[inst].op.builtin() == Some(Builtin::Atomic(AtomicOp::Decrement));
    b.func[inst].args.get(1).copied().unwrap_or_else(|| b.constant(b.ty(inst), if is_decrement { u64::MAX } else { 1 }))
}

fn add_to(b: &mut Builder, address: Value, amount: Value) -> Value {
    let old = b.load(address);
    let sum = b.binary(Binary::Add, old, amount);
    b.store(address, sum);
    b.zero(b.ty(amount))
}

/// Adds a private sum to an element of the target, unless there is nothing to add.
fn flush(b: &mut Builder, target: Value, index: Option<Value>, private: Value) {
    let sum = b.load(private);
    let is_some = b.is_set(sum);
    b.when(is_some, |b| {
        let data = b.identity(target);
        let address = index.map_or(data, |index| b.index(data, index));
        b.native("hyb::atomic_add", Effects::MEMORY, &[address, sum], b.ty(sum));
    });
}

fn use_cells(module: &Module, func: &mut Function, target: Value, sums: &Sums) -> Flush {
    let mut cells = IndexMap::new();
    Builder::rewrite(module, func, |b, inst| {
        let index = *sums.indices.get(&inst)?;
        let cell = *cells.entry(index).or_insert_with(|| b.slot(b.ty(inst)));
        b.func[cell].name = Some("gathered".into());
        let amount = amount(b, inst);
        Some(add_to(b, cell, amount))
    });
    Box::new(move |b| cells.into_iter().for_each(|(index, cell)| flush(b, target, index, cell)))
}

/// Each thread of the block takes its part of the bins. On the CPU a block is one thread, and needs no barrier.
fn each_bin(b: &mut Builder, target: Value, visit: impl FnOnce(&mut Builder, Value)) {
    let [first, step] =
        [Register::ThreadIdx, Register::BlockDim].map(|which| b.ins(Op::Register(which, 0), &[], Ty::U32));
    let count = b.element_count(target);
    let count = b.convert(count, Ty::U32);
    b.counted_loop(LoopKind::Share, [first, count, step], visit);
}

fn synchronize(b: &mut Builder) {
    if b.module.options.target == Target::Gpu {
        b.native("__syncthreads", Effects::MEMORY | Effects::LANE | Effects::SYNCS, &[], Ty::VOID);
    }
}

fn use_bins(module: &Module, func: &mut Function, target: Value, sums: &Sums) -> Flush {
    let (ty, loc) = (sums.ty, module.start_of(func.method));
    let bins = Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
        let count = b.element_count(target);
        let count = b.convert(count, Ty::I32);
        let bins = b.ins(Op::AllocateShared(target.0), &[count], module.types.pointer(ty));
        b.func[bins].name = Some("private_bins".into());
        each_bin(b, target, |b, bin| {
            let (address, zero) = (b.index(bins, bin), b.zero(ty));
            b.store(address, zero);
        });
        synchronize(b);
        bins
    });
    Builder::rewrite(module, func, |b, inst| {
        let index = *sums.indices.get(&inst)?;
        let (address, amount) = (index.map_or(bins, |index| b.index(bins, index)), amount(b, inst));
        Some(if module.options.target == Target::Gpu {
            b.native("hyb::atomic_add", Effects::MEMORY, &[address, amount], ty)
        } else {
            add_to(b, address, amount)
        })
    });
    Box::new(move |b| {
        synchronize(b);
        each_bin(b, target, |b, bin| {
            let private = b.index(bins, bin);
            flush(b, target, Some(bin), private);
        });
    })
}
