//! Gathers atomic additions whose results are unused: per thread for one cell, and per block for a short array.
//!
//! Legality: the kernel does nothing else with that array, and its other arguments are arrays or values that the launch
//! finds not to overlap it. No one can then see a partial sum. Floats qualify only under fast math, as the sums round
//! differently.

use super::report::Report;
use crate::analysis::{Users, reachable};
use crate::ir::{
    Binary, Block, Builder, Builtin, Compare, Effects, ExitKind, Function, Graph, Module, Op, Register, Value,
};
use crate::opt;
use crate::types::{Flavor, Ty, TyKind, Types};
use indexmap::IndexMap;

/// All the private bins of a block. More would cost occupancy.
const MAX_BIN_BYTES: u64 = 32 << 10;
const WHAT: &str = "gathering atomic additions";

/// The parameters whose additions were gathered; true for those that have bins.
pub type Targets = Vec<(usize, bool)>;

/// Builds the code that adds the private sums to their target.
type Flush = Box<dyn FnOnce(&mut Builder)>;

struct Addition {
    inst: Value,
    /// `None` for the first element.
    index: Option<Value>,
}

pub struct Settings {
    /// Whether we choose the geometry, and so can add barriers and shared memory.
    pub owns_block: bool,
    pub reorders_floats: bool,
}

pub fn privatize(module: &Module, func: &mut Function, settings: &Settings, report: &mut Report) -> Targets {
    if !func.has(Op::is_atomic_addition) {
        return Targets::new();
    }
    let (users, homes, loops) = (Users::new(module, func), func.homes(), Graph::new(func).loops());
    let is_repeated =
        |inst: Value| homes[inst.index()].is_some_and(|home| loops.iter().any(|found| found.contains(home)));
    let mut chosen = IndexMap::new();
    for inst in func.insts().filter(|&inst| Op::is_atomic_addition(&func[inst].op) && is_repeated(inst)) {
        match choose(module, func, &users, inst, settings) {
            Ok((position, additions)) => {
                let has_bins =
                    additions.iter().any(|addition| addition.index.is_some_and(|index| func.bits(index).is_none()));
                report.applied(
                    func.method,
                    func[inst].loc,
                    if has_bins {
                        "atomic additions go to bins in shared memory, if the array is short"
                    } else {
                        "atomic additions are summed per thread"
                    },
                );
                chosen.insert(position, (has_bins, additions));
            }
            Err(why) => report.blocked(func.method, func[inst].loc, WHAT, why),
        }
    }
    drop(users);
    let Some(end) = (!chosen.is_empty()).then(|| opt::unify_returns(func)).flatten() else { return Targets::new() };
    let mut flushes = Vec::new();
    for (&position, (has_bins, additions)) in &chosen {
        let target = func.params()[position];
        flushes.push(if *has_bins {
            use_bins(module, func, target, additions)
        } else {
            use_cells(module, func, target, additions)
        });
    }
    let end = func.block_ids().find(|&block| func[block].exit.kind == ExitKind::Return).unwrap_or(end);
    Builder::insert(module, func, end, func[end].insts.len(), func[end].exit.loc, |b| {
        flushes.into_iter().for_each(|flush| flush(b))
    });
    opt::clean_up(module, func);
    chosen.into_iter().map(|(position, (has_bins, _))| (position, has_bins)).collect()
}

/// The parameter that an addition goes to, with all the additions to it.
fn choose(
    module: &Module,
    func: &Function,
    users: &Users,
    inst: Value,
    settings: &Settings,
) -> Result<(usize, Vec<Addition>), &'static str> {
    let (types, data) = (module.types, func.base(func[inst].args[0]));
    let root = if func[data].op == Op::Extract(0) && types.as_array(func[func[data].args[0]].ty).is_some() {
        func[data].args[0]
    } else {
        data
    };
    let position =
        func.params().iter().position(|&param| param == root).ok_or("the array is not an argument of the kernel")?;
    if func[inst].ty.bits() < 32 || func[inst].ty.is_float() && !settings.reorders_floats {
        return Err("the sums would round differently; --fast-math allows that");
    }
    let (mut additions, mut work) = (Vec::new(), vec![(root, None)]);
    while let Some((value, index)) = work.pop() {
        for user in users.of(value) {
            match user.map(|(user, operand)| (user, &func[user].op, operand)) {
                Some((_, Op::Extract(1..) | Op::Compare(_), _)) => {}
                Some((user, Op::Extract(0), _)) => work.push((user, None)),
                Some((user, Op::Index, 0)) if index.is_none() && value != root => {
                    work.push((user, Some(func[user].args[1])))
                }
                Some((user, op, 0)) if Op::is_atomic_addition(op) && users.of(user).next().is_some() => {
                    return Err("the result of one is used");
                }
                Some((user, op, 0)) if Op::is_atomic_addition(op) => additions.push(Addition { inst: user, index }),
                _ => return Err("the kernel also uses the array in another way"),
            }
        }
    }
    if !settings.owns_block
        && additions.iter().any(|addition| addition.index.is_some_and(|index| func.bits(index).is_none()))
    {
        return Err("bins need a Parallel.For, whose blocks are ours to arrange");
    }
    let callees: Vec<_> = func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect();
    let is_opaque = |func: &Function| {
        func.insts().any(|inst| {
            func[inst].op.own_effects().any(Effects::FOREIGN)
                || func[inst].op == Op::Convert
                    && func[inst].ty.primitive().is_none()
                    && func[func[inst].args[0]].ty.primitive().is_some()
        })
    };
    let has_raw_pointer =
        types.parameters(func.method).unwrap_or_default().into_iter().any(|declared| types.pointee(declared).is_some());
    let is_bounded =
        |&param: &Value| users.of(param).next().is_none() || extents(types, func[param].ty, true).is_some();
    if has_raw_pointer
        || !func.params().iter().all(is_bounded)
        || is_opaque(func)
        || reachable(module, &callees).into_iter().any(|id| is_opaque(&module.function(id)))
    {
        return Err("an object, a pointer or native code might reach the same memory");
    }
    Ok((position, additions))
}

/// The fields that lead to each array or reference in a value; `None` if it can reach memory beyond those.
fn extents(types: &Types, ty: Ty, is_parameter: bool) -> Option<Vec<Vec<u32>>> {
    match types.kind(ty) {
        _ if !types.holds_pointers(ty) => Some(Vec::new()),
        TyKind::Array(element, _) => (!types.holds_pointers(element)).then(|| vec![Vec::new()]),
        TyKind::Pointer(value) => {
            (is_parameter && !types.holds_pointers(value) && types.imaged(value).is_none()).then(|| vec![Vec::new()])
        }
        TyKind::Named(..) => {
            let mut paths = Vec::new();
            for (field, index) in types.shape(ty).fields.iter().zip(0..) {
                paths.extend(
                    extents(types, field.ty, false)
                        .filter(|_| field.count.is_none())?
                        .into_iter()
                        .map(|path| [vec![index], path].concat()),
                );
            }
            Some(paths)
        }
        _ => None,
    }
}

/// The first byte of an array or a referenced value, and the one after its last.
fn bounds(b: &mut Builder, value: Value) -> (Value, Value) {
    let data = b.identity(value);
    let count = if data == value { b.int(1) } else { b.element_count(value) };
    let (start, count) = (b.convert(data, Ty::U64), b.convert(count, Ty::U64));
    let bytes = b.binary_with(Binary::Mul, count, b.types().size(b.pointee(data)).into());
    (start, b.binary(Binary::Add, start, bytes))
}

/// What the launch must check, in a function with the kernel's parameters.
pub fn guard(b: &mut Builder, targets: &Targets) -> Value {
    let (params, mut holds) = (b.func.params().to_vec(), b.bool(true));
    let bin_bytes = MAX_BIN_BYTES / targets.iter().filter(|(_, has_bins)| *has_bins).count().max(1) as u64;
    for &(position, has_bins) in targets {
        let (start, end) = bounds(b, params[position]);
        let bytes = b.binary(Binary::Sub, end, start);
        let is_short = if has_bins { b.compare_with(Compare::Le, bytes, bin_bytes) } else { b.bool(true) };
        holds = b.binary(Binary::And, holds, is_short);
        for &other in params.iter().filter(|&&other| other != params[position]) {
            for path in extents(b.types(), b.ty(other), true).unwrap_or_default() {
                let other = path.into_iter().fold(other, |value, field| b.extract(value, field));
                let (other_start, other_end) = bounds(b, other);
                let (is_before, is_after) =
                    (b.compare(Compare::Le, end, other_start), b.compare(Compare::Le, other_end, start));
                let is_apart = b.binary(Binary::Or, is_before, is_after);
                holds = b.binary(Binary::And, holds, is_apart);
            }
        }
    }
    holds
}

fn amount(b: &mut Builder, inst: Value) -> Value {
    let is_decrement = b.func[inst].op.builtin() == Some(Builtin::Atomic(crate::ir::AtomicOp::Decrement));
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
    let add = |b: &mut Builder| {
        let data = b.identity(target);
        let address = index.map_or(data, |index| b.index(data, index));
        b.native("hyb::atomic_add", Effects::MEMORY, &[address, sum], b.ty(sum));
        Ok(b.nothing())
    };
    let is_some = b.is_set(sum);
    b.conditional(is_some, add, |b| Ok(b.nothing())).expect("neither arm can fail");
}

fn use_cells(module: &Module, func: &mut Function, target: Value, additions: &[Addition]) -> Flush {
    let mut cells = IndexMap::new();
    Builder::rewrite(module, func, |b, inst| {
        let index = additions.iter().find(|addition| addition.inst == inst)?.index;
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
    let body = |b: &mut Builder, bin| {
        visit(b, bin);
        Ok(())
    };
    b.counted_loop(first, count, step, body).expect("the body cannot fail");
}

fn synchronize(b: &mut Builder) {
    if b.types().flavor == Flavor::Cuda {
        b.native("__syncthreads", Effects::MEMORY | Effects::LANE | Effects::SYNCS, &[], Ty::VOID);
    }
}

fn use_bins(module: &Module, func: &mut Function, target: Value, additions: &[Addition]) -> Flush {
    let (ty, loc) = (func[additions[0].inst].ty, module.start_of(func.method));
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
        let index = additions.iter().find(|addition| addition.inst == inst)?.index;
        let (address, amount) = (index.map_or(bins, |index| b.index(bins, index)), amount(b, inst));
        Some(if module.types.flavor == Flavor::Cuda {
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
