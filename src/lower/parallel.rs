//! Decides how each kernel runs, and gives `Parallel.For` the meaning that goes with that.

use super::slice::{host_function, is_known_at_launch, recompute};
use super::{Geometry, Kernel};
use crate::diag::Diagnostics;
use crate::ir::{
    Binary, Block, Builder, Compare, Effects, ExitKind, FuncId, Function, Graph, Module, Native, Op, Register, Value,
};
use crate::opt::{self, Users, outward_effects, written_fields};
use crate::problem;
use crate::program::{Program, reachable};
use crate::types::{Flavor, Ty};
use std::rc::Rc;

pub fn lower_loops(program: &Program, kernels: &mut [Kernel], diagnostics: &mut Diagnostics) {
    let module = program.module;
    for kernel in kernels.iter_mut() {
        kernel.geometry = choose_geometry(module, kernel.entry.kernel);
        if kernel.geometry == Geometry::Threads {
            check_thread_kernel(module, kernel.entry.kernel, diagnostics);
        }
    }
    // A loop inside another's body, or in a recursive function, runs on the thread that meets it.
    let roots: Vec<_> = kernels.iter().map(|kernel| kernel.entry.kernel).collect();
    for id in reachable(module, &roots).into_iter().filter(|id| !roots.contains(id)) {
        expand_loops(program, id, |b, from, to| (from, to, b.constant(Ty::I64, 1)));
    }
    for kernel in kernels {
        let id = kernel.entry.kernel;
        match kernel.geometry {
            Geometry::Any => {}
            Geometry::Threads => expand_loops(program, id, |b, from, to| {
                let [rank, size] = ["hyb::grid_rank", "hyb::grid_size"].map(|name| {
                    let value = b.native(name, Effects::LANE, &[], Ty::U32);
                    b.convert(value, Ty::I64)
                });
                (b.binary(Binary::Add, from, rank), to, size)
            }),
            Geometry::Loop => {
                kernel.iterations = trip_count(module, &module.function(id));
                expand_loops(program, id, if module.types.flavor == Flavor::Cuda { grid_stride } else { block_share });
            }
            Geometry::Fork => module.edit(id, |func| fork(module, func)),
        }
    }
}

fn loops(func: &Function) -> impl Iterator<Item = (Value, FuncId)> {
    func.insts().filter_map(|inst| if let Op::ParallelFor(body) = func[inst].op { Some((inst, body)) } else { None })
}

fn choose_geometry(module: &Module, kernel: FuncId) -> Geometry {
    let effects = module.effects_of(kernel);
    match (effects.any(Effects::LOOPS_IN_PARALLEL), effects.any(Effects::LANE)) {
        (false, false) => Geometry::Any,
        (false, true) => Geometry::Threads,
        (true, true) if reads_thread_index(module, kernel) => Geometry::Threads,
        _ if can_repeat_set_up(module, &module.function(kernel)) => Geometry::Loop,
        _ => Geometry::Fork,
    }
}

/// A dispatcher also lists targets that belong to other kernels, which must not change what this one means.
fn reads_thread_index(module: &Module, kernel: FuncId) -> bool {
    let (mut work, mut seen) = (vec![kernel], rustc_hash::FxHashSet::default());
    while let Some(id) = work.pop() {
        let func = module.function(id);
        if func.role != Some("dispatch") && seen.insert(id) {
            if func.has(|op| op.own_effects().any(Effects::LANE)) {
                return true;
            }
            work.extend(func.insts().flat_map(|inst| func[inst].op.callees()));
        }
    }
    false
}

/// Whether no one can tell if every thread runs the code around the kernel's only loop.
fn can_repeat_set_up(module: &Module, func: &Function) -> bool {
    let (graph, mut all) = (Graph::new(func), loops(func));
    let (Some((parallel, body)), None, true) =
        (all.next(), all.next(), graph.loops().is_empty() && !graph.is_irreducible())
    else {
        return false;
    };
    let (written, body_writes) = (written_fields(module, body), module.effects_of(body).any(Effects::WRITES));
    let is_harmless = |inst: Value| {
        let (data, effects) = (&func[inst], outward_effects(module, func, inst));
        let is_own = |address: Value| matches!(func[func.base(address)].op, Op::Allocate | Op::Global(_));
        match data.op {
            Op::Allocate => func.bits(data.args[0]).is_some(),
            Op::Load(_) | Op::Store(_) if is_own(data.args[0]) => true,
            Op::Load(_) if effects.any(Effects::READS) && !effects.any(Effects::WRITES) && body_writes => {
                let field = std::iter::successors(Some(data.args[0]), |&address| func[address].args.first().copied())
                    .map_while(
                        |address| if let Op::FieldAddress(field) = func[address].op { Some(field) } else { None },
                    );
                field.last().is_some_and(|field| {
                    field == module.types.header()
                        || module.types.imaged(field.owner).is_some()
                            && written.as_ref().is_some_and(|written| !written.contains(&field))
                })
            }
            _ => !effects.any(
                Effects::WRITES
                    | Effects::PRINTS
                    | Effects::LOOPS_IN_PARALLEL
                    | Effects::ALLOCATES
                    | Effects::READS.when(body_writes),
            ),
        }
    };
    let (before, after): (Vec<_>, Vec<_>) = graph.order.iter().flat_map(|&block| &func[block].insts).copied().fold(
        Default::default(),
        |(mut before, mut after): (Vec<_>, Vec<_>), inst| {
            (if before.last() == Some(&parallel) { &mut after } else { &mut before }).push(inst);
            (before, after)
        },
    );
    before.iter().all(|&inst| inst == parallel || is_harmless(inst))
        && after.iter().all(|&inst| is_harmless(inst) && !module.effects(&func[inst].op).any(Effects::READS))
        && local_written_by(module, func, parallel).is_none()
}

/// A capture that may lead to the calling thread's own memory, and through which a loop's body may write.
fn local_written_by(module: &Module, func: &Function, parallel: Value) -> Option<Value> {
    let Op::ParallelFor(body) = func[parallel].op else { return None };
    let (summary, users) = (module.summary(body)?, Users::new(module, func));
    let is_made_here = |value: Value| {
        matches!(func[value].op, Op::Allocate | Op::Slot(_))
            || module.effects(&func[value].op).any(Effects::ALLOCATES)
                && !matches!(func[value].op, Op::AllocateShared(_))
    };
    func.operands()
        .filter(|&value| is_made_here(value))
        .map(|value| users.trace(value).usage)
        .find(|usage| usage.shares || usage.captures)?;
    let is_from_host = |value: Value| {
        let mut work = vec![value];
        for _ in 0..1000 {
            let Some(value) = work.pop() else { return true };
            if is_made_here(value) || func[value].op == Op::Param && !func.params().contains(&value) {
                return false;
            }
            work.extend(func[value].args.iter().filter(|&&arg| module.types.holds_pointers(func[arg].ty)));
        }
        false
    };
    let mut captures = func[parallel].args[2..].iter().zip(&summary.params[1..]);
    captures.find(|&(&capture, usage)| usage.may_write() && !is_from_host(capture)).map(|(&capture, _)| capture)
}

/// In a kernel that runs once per thread, each thread has its own copy of the captured variables.
fn check_thread_kernel(module: &Module, kernel: FuncId, diagnostics: &mut Diagnostics) {
    let (types, func) = (module.types, module.function(kernel));
    for (parallel, body) in loops(&func) {
        let made: Vec<_> = func
            .operands()
            .filter(|&value| func[value].op == Op::Allocate)
            .filter_map(|value| types.pointee(func[value].ty))
            .collect();
        let written = written_fields(module, body).unwrap_or_default();
        let captured = written
            .into_iter()
            .filter(|field| {
                made.contains(&field.owner) && types.imaged(field.owner).is_some_and(|class| types.is_generated(class))
            })
            .min();
        if let Some(field) = captured {
            let problem = problem!(
                ParallelLoop,
                "this loop writes the captured variable '{}', but the kernel reads thread indices, so each thread has its own; write to an array, or drop the thread indices",
                crate::types::authors_name(&types.field(field).name)
            );
            diagnostics.push(module.locate(problem, &[func[parallel].loc]));
        }
    }
    for inst in func.insts().filter(
        |&inst| matches!(func[inst].op, Op::Call(callee) if module.effects_of(callee).any(Effects::LOOPS_IN_PARALLEL)),
    ) {
        let problem = problem!(
            ParallelLoop,
            "this kernel reads thread indices, and reaches a parallel loop by a recursive or virtual call; move the loop out of it"
        );
        diagnostics.push(module.locate(problem, &[func[inst].loc]));
    }
}

fn trip_count(module: &Module, func: &Function) -> Option<Function> {
    let bounds = &func[loops(func).next()?.0].args[..2];
    bounds.iter().all(|&bound| is_known_at_launch(func, bound)).then(|| {
        host_function(module, func, |b| {
            let copies = &mut Default::default();
            let (from, to) = (recompute(b, func, bounds[0], copies), recompute(b, func, bounds[1], copies));
            count(b, from, to)
        })
    })
}

fn count(b: &mut Builder, from: Value, to: Value) -> Value {
    let (has_some, count, none) = (b.compare(Compare::Gt, to, from), b.binary(Binary::Sub, to, from), b.zero(Ty::I64));
    b.select(has_some, count, none)
}

fn register(b: &mut Builder, register: Register) -> Value {
    let value = b.ins(Op::Register(register, 0), &[], Ty::U32);
    b.convert(value, Ty::I64)
}

/// A thread's first index, its end and its step.
type Share = (Value, Value, Value);

fn grid_stride(b: &mut Builder, from: Value, to: Value) -> Share {
    let [thread, block, size, blocks] = Register::ALL.map(|which| register(b, which));
    let start = b.binary(Binary::Mul, block, size);
    let rank = b.binary(Binary::Add, start, thread);
    (b.binary(Binary::Add, from, rank), to, b.binary(Binary::Mul, size, blocks))
}

/// On the CPU a block is one thread, and runs through memory in order.
fn block_share(b: &mut Builder, from: Value, to: Value) -> Share {
    let (total, block, blocks) = (count(b, from, to), register(b, Register::BlockIdx), register(b, Register::GridDim));
    let next = b.binary_with(Binary::Add, block, 1);
    let [first, end] = [block, next].map(|position| {
        let scaled = b.binary(Binary::Mul, total, position);
        let offset = b.binary(Binary::Div, scaled, blocks);
        b.binary(Binary::Add, from, offset)
    });
    (first, end, b.constant(Ty::I64, 1))
}

/// Puts an ordinary loop, over this thread's share, in place of each parallel one.
fn expand_loops(program: &Program, id: FuncId, share: fn(&mut Builder, Value, Value) -> Share) {
    let module = program.module;
    if loops(&module.function(id)).next().is_none() {
        return;
    }
    module.edit(id, |func| {
        Builder::rewrite(module, func, |b, inst| {
            let (Op::ParallelFor(body), args) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else {
                return None;
            };
            // Counting from zero keeps a range that ends near `long.MaxValue` from overflowing.
            let origin = if b.func.range(args[1]).1 > (i64::MAX / 2).into() { args[0] } else { b.zero(Ty::I64) };
            let (from, to) = if origin == args[0] {
                (b.zero(Ty::I64), if b.func.bits(origin) == Some(0) { args[1] } else { count(b, args[0], args[1]) })
            } else {
                (args[0], args[1])
            };
            let (first, end, step) = share(b, from, to);
            let run = |b: &mut Builder, counter| {
                let index = b.binary(Binary::Add, origin, counter);
                opt::inline(b, &module.function(body), &[&[index], &args[2..]].concat());
                Ok(())
            };
            b.counted_loop(first, end, step, run).ok().map(|()| b.nothing())
        });
        opt::tidy(module, func);
    });
}

/// The other threads wait for loops at the kernel's start, until the first one dismisses them at its end.
fn fork(module: &Module, func: &mut Function) {
    let loc = module.start_of(func.method);
    let service = |name: &str, functions| {
        Op::Native(Rc::new(Native { functions, ..Native::new(name, Effects::MEMORY | Effects::CONTEXT) }))
    };
    move_shared_slots_to_arena(module, func);
    for block in func.block_ids().filter(|&block| func[block].exit.kind == ExitKind::Return).collect::<Vec<_>>() {
        Builder::new(module, func, block, func[block].exit.loc).ins(service("hyb::dismiss", Vec::new()), &[], Ty::VOID);
    }
    let bodies: indexmap::IndexSet<_> = loops(func).map(|(_, body)| body).collect();
    Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
        let is_worker = b.ins(service("hyb::serve", bodies.into_iter().collect()), &[], Ty::BOOL);
        let (end, rest) = (b.func.add_block(), b.func.add_block());
        b.exit(ExitKind::Branch, Some(is_worker), &[end, rest]);
        b.block = end;
        b.exit(ExitKind::Return, None, &[]);
        b.block = rest;
    });
}

/// One thread's stack is out of the others' reach.
fn move_shared_slots_to_arena(module: &Module, func: &mut Function) {
    let users = Users::new(module, func);
    let slots: indexmap::IndexSet<_> = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))).collect();
    let shared: Vec<_> = slots
        .into_iter()
        .filter(|&slot| Some(users.trace(slot).usage).is_some_and(|usage| usage.shares || usage.captures))
        .collect();
    for slot in shared {
        let (Op::Slot(count), ty, loc) = (func[slot].op.clone(), func[slot].ty, module.start_of(func.method)) else {
            continue;
        };
        let memory = Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
            let count = b.constant(Ty::I64, count.into());
            b.ins(Op::Allocate, &[count], ty)
        });
        Builder::rewrite(module, func, |b, inst| {
            (b.func[inst].op == Op::Clear && b.func[inst].args[0] == slot).then(|| {
                let (zero, bytes) =
                    (b.zero(Ty::U8), b.constant(Ty::U64, (b.types().size(b.pointee(slot)) * count).into()));
                crate::intrinsics::fill_bytes(b, memory, zero, bytes)
            })
        });
        func.replace(slot, memory);
        func.apply_replacements();
    }
}
