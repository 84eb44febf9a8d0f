//! The passes that settle how the forms of `Parallel` run, and which locks there are.

use super::State;
use crate::analysis::reachable;
use crate::ir::{AtomicOp, Builder, Builtin, Effects, FuncId, Function, Module, Question, Target, Value};
use crate::plan::{Geometry, Kernel};
use crate::program::{Execution, calls::CallKind};
use crate::{check, nest, opt, problem};

fn asks(func: &Function, wanted: Question) -> Option<Value> {
    func.insts().find(|&inst| func[inst].op.question() == Some(wanted))
}

/// A kernel's own loops have all its threads.
pub fn settle_kernels(state: &mut State) {
    let module = state.module;
    for entry in &state.entries {
        let (func, execution) = (module.function(entry.kernel), entry.execution());
        let is_per_thread = matches!(execution, Execution::PerThread | Execution::ByArguments);
        if let Some(question) = asks(&func, Question::StaysOnOneThread).filter(|_| is_per_thread) {
            let problem = problem!(
                ParallelLoop,
                "this kernel reads thread indices, so its loops cannot have options, a loop state or a thread-local value";
                "drop the thread indices, or use Parallel.For(from, to, index => ...)"
            );
            state.diagnostics.push(module.locate(problem, &[func[question].loc]));
        }
        if func.has(|op| op.question().is_some()) {
            module.edit(entry.kernel, |func| opt::answer_questions(module, func, in_kernel));
        }
        let is_one_thread = execution == Execution::Once || entry.call == Some(CallKind::Run);
        if is_one_thread && !func.has_queries() && module.effects_of(entry.kernel).any(Effects::LOCKS) {
            opt::drop_sequential_locks(module, entry.kernel);
        }
    }
}

/// What is asked of a delegate whose method is still not known gets the answer that is always right.
fn in_kernel(question: Question) -> Option<bool> {
    match question {
        Question::StaysOnOneThread => Some(false),
        Question::UsesLoopState | Question::HasEffects | Question::IsHeavy => Some(true),
        Question::CanCountThreads | Question::SpreadsOneTask => None,
    }
}

/// A plan stands for one thread.
pub fn drop_locks_in_programs(state: &mut State) {
    let programs = state.programs.iter().map(|(_, program)| program.id());
    programs
        .filter(|&id| state.module.effects_of(id).any(Effects::LOCKS))
        .for_each(|id| opt::drop_sequential_locks(state.module, id));
}

/// Makes reductions in the programs, and answers all the questions that are left.
pub fn choose_tasks(state: &mut State) {
    let (module, is_gpu) = (state.module, state.module.options.target == Target::Gpu);
    for (_, program) in &mut state.programs {
        let (id, source) = (program.id(), module.function(program.id()));
        if !source.has(|op| op.question().is_some() || module.effects(op).any(Effects::LOCKS)) {
            continue;
        }
        let statics = super::fusion::statics_by_reference(program, &source);
        // Partial results are merged by blocks of the usual size.
        let can_reduce = is_gpu && program.entry.launch_bounds.0 == 0;
        module.edit(id, |func| {
            opt::answer_questions(module, func, in_kernel);
            if can_reduce {
                nest::dissolve_locks(module, func, &statics, &mut program.report);
            }
            let counts = can_count_threads(module, func);
            let limited = asks(func, Question::CanCountThreads).filter(|_| counts && is_gpu);
            limited
                .into_iter()
                .for_each(|question| check::warn_of_limit(module, func[question].loc, state.diagnostics));
            opt::answer_questions(module, func, |question| (question == Question::CanCountThreads).then_some(counts));
            if can_reduce {
                nest::spread_tasks(module, func, &mut program.report);
            }
            opt::answer_questions(module, func, |_| Some(false));
            nest::split_shared_objects(module, func);
        });
    }
    // A loop in a recursive or a virtual method runs on the thread that meets it.
    let roots = state.roots();
    for id in state.functions().into_iter().filter(|&id| module.function(id).has(|op| op.question().is_some())) {
        module.edit(id, |func| {
            let counts = can_count_threads(module, func);
            opt::answer_questions(module, func, |question| match question {
                Question::StaysOnOneThread => Some(!roots.contains(&id)),
                Question::CanCountThreads => Some(counts),
                _ => in_kernel(question).or(Some(false)),
            })
        });
    }
}

/// Whether a parallel loop takes a lock, or looks at the result of an atomic that the author wrote.
fn can_count_threads(module: &Module, func: &Function) -> bool {
    let counts = |id: FuncId| {
        let (func, uses) = (module.function(id), module.function(id).use_counts());
        func.insts().any(|inst| {
            let (op, loc) = (&func[inst].op, func[inst].loc);
            let is_authors = || module.place(loc) == module.user_place(loc);
            op.lock().is_some()
                || matches!(op.builtin(), Some(Builtin::Atomic(_))) && uses[inst.index()] > 0 && is_authors()
        })
    };
    let bodies: Vec<_> = func.nests().filter(|(_, nest)| !nest.is_fallback).map(|(_, nest)| nest.body).collect();
    reachable(module, &bodies).into_iter().any(counts)
}

pub fn warn_of_races(state: &mut State) {
    for kernel in state.out.kernels.iter().filter(|kernel| kernel.geometry != Geometry::Threads) {
        let func = state.module.function(kernel.id());
        check::warn_of_races(state.module, &func, state.diagnostics);
        check::warn_of_shared_random(state.module, &func, state.diagnostics);
    }
}

/// The general kernel behind a plan is seldom run.
pub fn warn_of_busy_locks(state: &mut State) {
    let (module, out) = (state.module, &state.out);
    let is_run = |kernel: &&Kernel| !out.plans.contains_key(&kernel.id()) && module.options.target == Target::Gpu;
    for func in out.kernels.iter().filter(is_run).map(|kernel| module.function(kernel.id())) {
        for (inst, _) in func.nests().filter(|(_, nest)| !nest.is_fallback && can_wait(module, nest.body)) {
            let mut draft = nest::Draft::of(module, &func, inst);
            keep_usual_paths(module, &mut draft);
            check::warn_of_busy_locks(module, &draft.body, draft.dims.len(), state.diagnostics);
        }
    }
}

/// Leaves out the ways in which an iteration under a handler can end before it has come to its lock.
fn keep_usual_paths(module: &Module, draft: &mut nest::Draft) {
    opt::bypass_known_flags(module, &mut draft.body);
    nest::assume_nothing_throws(module, draft);
    Builder::rewrite(module, &mut draft.body, |b, inst| {
        (b.func[inst].op.builtin() == Some(Builtin::HasFailures)).then(|| b.bool(false))
    });
    opt::simplify(module, &mut draft.body);
}

fn can_wait(module: &Module, body: FuncId) -> bool {
    module.effects_of(body).any(Effects::LOCKS)
        || module.function(body).has(|op| op.builtin() == Some(Builtin::Atomic(AtomicOp::Other)))
}
