//! Decides how each kernel runs, and gives `Parallel.For` the meaning that goes with that.

use super::access::FieldUses;
use super::report::Report;
use super::sharing::{Team, share_out};
use super::{Geometry, Kernel};
use crate::analysis::{Users, outward_effects, reachable};
use crate::diag::Diagnostics;
use crate::ir::{Block, Builder, Effects, ExitKind, FuncId, Function, Graph, Module, Native, Op, Value};
use crate::problem;
use crate::program::{EntryPoint, Execution};
use crate::types::Ty;
use std::rc::Rc;

pub fn choose_geometries(module: &Module, uses: &FieldUses, kernels: &mut [Kernel], diagnostics: &mut Diagnostics) {
    for kernel in kernels.iter_mut() {
        kernel.geometry = choose_geometry(module, uses, &kernel.entry);
        if kernel.geometry == Geometry::Threads {
            check_thread_kernel(module, uses, kernel.entry.kernel, diagnostics);
        }
    }
    // A loop inside another's body, or in a recursive function, runs on the thread that meets it.
    let roots: Vec<_> = kernels.iter().map(|kernel| kernel.entry.kernel).collect();
    let has_loops = |id: FuncId| loops(&module.function(id)).next().is_some();
    for id in reachable(module, &roots).into_iter().filter(|&id| has_loops(id) && !roots.contains(&id)) {
        module.edit(id, |func| share_out(module, func, Team::Alone));
    }
    for kernel in kernels.iter().filter(|kernel| kernel.geometry == Geometry::Threads && has_loops(kernel.entry.kernel))
    {
        module.edit(kernel.entry.kernel, |func| share_out(module, func, Team::Grid));
    }
}

/// Gives the loops that only the launch shares out their final form.
pub fn finish(module: &Module, kernel: &mut Kernel, report: &mut Report) {
    let (id, method) = (kernel.entry.kernel, kernel.entry.method);
    match kernel.geometry {
        Geometry::Loop => kernel.iterations = module.edit(id, |func| share_out(module, func, Team::Launch(None))),
        Geometry::Fork => {
            let why = "it has several loops, or code around its loop that must run only once";
            report.blocked(method, module.start_of(method), "a thread for each iteration", why);
            module.edit(id, |func| fork(module, func));
        }
        Geometry::Threads | Geometry::Any => {}
    }
}

pub(super) fn loops(func: &Function) -> impl Iterator<Item = (Value, FuncId)> {
    func.insts().filter_map(|inst| if let Op::ParallelFor(body) = func[inst].op { Some((inst, body)) } else { None })
}

fn choose_geometry(module: &Module, uses: &FieldUses, entry: &EntryPoint) -> Geometry {
    match entry.execution() {
        Execution::AsLaunched => Geometry::Any,
        Execution::PerThread | Execution::ByArguments => Geometry::Threads,
        Execution::Once if can_repeat_set_up(module, uses, &module.function(entry.kernel)) => Geometry::Loop,
        Execution::Once => Geometry::Fork,
    }
}

/// Whether no one can tell if every thread runs the code around the kernel's only loop.
fn can_repeat_set_up(module: &Module, uses: &FieldUses, func: &Function) -> bool {
    let (graph, mut all) = (Graph::new(func), loops(func));
    let (Some((parallel, body)), None, true) =
        (all.next(), all.next(), graph.loops().is_empty() && !graph.is_irreducible())
    else {
        return false;
    };
    let body_writes = module.effects_of(body).any(Effects::WRITES);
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
                            && uses.assigned_by(body).all(|assigned| assigned != field)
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
fn check_thread_kernel(module: &Module, uses: &FieldUses, kernel: FuncId, diagnostics: &mut Diagnostics) {
    let (types, func) = (module.types, module.function(kernel));
    for (parallel, body) in loops(&func) {
        let made: Vec<_> = func
            .operands()
            .filter(|&value| func[value].op == Op::Allocate)
            .filter_map(|value| types.pointee(func[value].ty))
            .collect();
        let captured = uses
            .assigned_by(body)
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
