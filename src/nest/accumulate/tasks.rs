//! Spreads over all threads a loop that has one thread-local value, so that `localInit` and `localFinally` run only once.
//!
//! The runtime's C# offers that form behind a question, beside one with many tasks. The task's *own memory* is what has been
//! allocated between the question and the loop. That includes the variable which holds the thread-local value.
//!
//! Legality: `localInit` changes nothing else, so it would give every task the same. The body only reads its own memory, or
//! accumulates into it, or adds to bins there.

use super::variables::{direct_accesses, root_of};
use super::{accumulate, bins, replacing};
use crate::analysis::{Affine, Loops, Users, dependents};
use crate::ir::{AtomicOp, Builder, Builtin, Effects, Function, Level, Module, Op, Question, Value};
use crate::nest::Draft;
use crate::nest::tallies::{Tally, make_atomic};
use crate::opt;
use crate::report::{Remark, Report};
use indexmap::IndexSet;

/// Answers each [`Question::SpreadsOneTask`].
pub fn spread_tasks(module: &Module, func: &mut Function, report: &mut Report) {
    loop {
        let Some(question) = func.insts().find(|&inst| is_question(func, inst)) else { return };
        let (loc, changed) = (func[question].loc, spread(module, func, question));
        let is_spread = changed.map(|changed| *func = changed).is_some();
        report.remarks(loc, if is_spread { Remark::Reduction } else { Remark::InTasks });
        Builder::rewrite(module, func, |b, inst| (inst == question).then(|| b.bool(is_spread)));
        opt::optimize_locally(module, func);
    }
}

fn is_question(func: &Function, inst: Value) -> bool {
    func[inst].op.question() == Some(Question::SpreadsOneTask)
}

/// Each round takes the variables out of the memory that the body is given, which shows what those lead to.
fn spread(module: &Module, func: &Function, question: Value) -> Option<Function> {
    let (mut func, mut taken) = (func.clone(), IndexSet::new());
    loop {
        let (nest, made) = find_task(module, &func, question)?;
        let mut is_done = false;
        func = replacing(module, &func, nest, |b, mut draft| {
            fold_null_tests(b, &mut draft, &made);
            let memory = OwnMemory::of(b, &draft, &made)?;
            memory.roots.iter().all(|root| !taken.contains(root)).then_some(())?;
            if !memory.variables.is_empty() {
                taken.extend(memory.variable_roots);
                return accumulate(b, draft, &memory.variables);
            }
            is_done = true;
            make_atomic(module, &mut draft.body, &memory.tallies, AtomicOp::AddToOwn);
            draft.dims[0].level = Level::Free;
            match &memory.copied[..] {
                [] => _ = draft.finish(b),
                copied => bins::run_with_copies(b, &draft, copied),
            }
            Some(())
        })?;
        if is_done {
            return Some(func);
        }
    }
}

/// A test for null would keep an object in memory, and so hide the arrays that it holds.
fn fold_null_tests(parent: &Builder, draft: &mut Draft, made: &[Value]) {
    let source = draft.body.clone();
    for (capture, &param) in draft.captures.iter().zip(&source.params()[draft.dims.len()..]) {
        if made.contains(&parent.func.uncast(*capture)) {
            opt::fold_null_tests(&mut draft.body, &source, param);
        }
    }
    draft.body.apply_replacements();
    opt::simplify(parent.module, &mut draft.body);
}

/// The loop behind a question, and the allocations between the two. `None` if anything else there has an effect.
fn find_task(module: &Module, func: &Function, question: Value) -> Option<(Value, Vec<Value>)> {
    let (loops, users) = (Loops::new(func), Users::new(module, func));
    let is_behind =
        |block| loops.branches_to(block).find(|&(test, _)| is_question(func, test)) == Some((question, true));
    let mut nests = func
        .nests()
        .filter(|&(inst, nest)| nest.dims[0].level == Level::OneTask && loops.block_of(inst).is_some_and(is_behind));
    let (Some((nest, _)), None) = (nests.next(), nests.next()) else { return None };
    let (mut blocks, mut next) = (IndexSet::from([loops.block_of(nest)?]), 0);
    while let Some(&block) = blocks.get_index(next) {
        next += 1;
        blocks.extend(loops.graph.preds(block).iter().copied().filter(|&pred| is_behind(pred)));
    }
    let before: Vec<_> =
        blocks.iter().flat_map(|&block| func[block].insts.iter().copied().take_while(|&it| it != nest)).collect();
    let made: Vec<_> = before.iter().copied().filter(|&inst| func[inst].op == Op::Allocate).collect();
    let is_own = |address: Value| {
        let (base, is_unseen) =
            (func.base(address), |usage: crate::ir::Usage| !usage.shares && !usage.captures && !usage.links);
        made.contains(&base) || matches!(func[base].op, Op::Slot(_)) && is_unseen(users.trace(base).usage)
    };
    let is_harmless = |&inst: &Value| match (&func[inst].op, func[inst].op.builtin()) {
        (Op::Store(_) | Op::Clear, _) | (_, Some(Builtin::FillBytes | Builtin::MoveBytes)) => {
            is_own(func[inst].args[0])
        }
        (Op::Allocate, _) => true,
        (op, _) => !module
            .effects(op)
            .any(Effects::OBSERVABLE.without(Effects::FAULTS) | Effects::ALLOCATES | Effects::LOOPS_IN_PARALLEL),
    };
    before.iter().all(is_harmless).then_some((nest, made))
}

/// What a body does with its task's own memory.
#[derive(Default)]
struct OwnMemory {
    /// The allocations that it loads from or stores to.
    roots: IndexSet<Value>,
    /// Those that it uses only at fixed places, and those uses.
    variable_roots: Vec<Value>,
    variables: Vec<Value>,
    tallies: Vec<Tally>,
    /// The positions of the captures that are [`bins`].
    copied: Vec<usize>,
}

impl OwnMemory {
    fn of(parent: &Builder, draft: &Draft, made: &[Value]) -> Option<OwnMemory> {
        let (module, types, body) = (parent.module, parent.types(), &draft.body);
        let (users, loops, is_own) = (Users::new(module, body), Loops::new(body), dependents(parent.func, made));
        let (affine, mut memory) = (Affine::in_function(&loops), OwnMemory::default());
        for (position, &capture) in draft.captures.iter().enumerate().filter(|(_, it)| is_own[it.index()]) {
            let param = draft.captured()[position];
            let usage = users.trace(param).usage;
            let lists_failures = users.of(param).all(|user| user.is_some_and(|(it, _)| body[it].op.is_on_failures()));
            if !usage.may_read() && !usage.may_write() || lists_failures || only_accumulates(body, &users, param) {
                continue;
            }
            let root =
                Some(root_of(parent.func, capture)).filter(|root| made.contains(root) && memory.roots.insert(*root))?;
            let (element, accesses) = (parent.pointee(root), direct_accesses(body, &users, param));
            let start = if parent.func[capture].op == Op::Aggregate { parent.func[capture].args[0] } else { capture };
            let room = parent.func.bits(parent.func[root].args[0]).filter(|_| parent.func.uncast(start) == root);
            let is_at_fixed_place = |&inst: &Value| {
                let (address, size) = (body[inst].args[0], |ty| i64::from(types.size(ty)));
                let (Some((_, offset)), Some(count)) = (body.constant_offset(types, address), room) else {
                    return false;
                };
                offset >= 0
                    && offset + size(types.pointee(body[address].ty).expect("an address"))
                        <= count as i64 * size(element)
            };
            match accesses {
                Some(accesses) if accesses.iter().all(is_at_fixed_place) => {
                    memory.variable_roots.push(root);
                    memory.variables.extend(accesses);
                }
                _ if types.holds_pointers(element) => return None,
                _ if !usage.may_write() => {}
                accesses => {
                    let accesses = accesses?;
                    let tallies = accesses.iter().filter_map(|&inst| Tally::at(module, &affine, inst));
                    let tallies: Vec<_> = tallies.filter(|tally| tally.is_exact).collect();
                    if accesses.len() == 2 * tallies.len() {
                        memory.tallies.extend(tallies);
                    } else {
                        let is_whole = start == root && types.as_array(parent.ty(capture)).is_some();
                        (is_whole && bins::only_adds(module, &affine, &users, element, &accesses)).then_some(())?;
                        memory.copied.push(position);
                    }
                }
            }
        }
        Some(memory)
    }
}

/// Whether a capture is the memory for partial results.
fn only_accumulates(body: &Function, users: &Users, captured: Value) -> bool {
    let accumulates = |(user, _): (Value, usize)| body[user].op.builtin() == Some(Builtin::Accumulate);
    users.of(captured).all(|user| {
        user.is_some_and(|(data, _)| {
            users.of(data).next().is_some() && users.of(data).all(|user| user.is_some_and(accumulates))
        })
    })
}
