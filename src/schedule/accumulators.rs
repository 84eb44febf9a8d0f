//! Gives each thread its own partial result to [accumulate](crate::nest::accumulate) into, and merges those at the kernel's end.
//!
//! They are merged by the numbers of their threads and blocks, so a float sum has the same bits on every run.

use super::TEAM_THREADS;
use crate::analysis::{Users, reachable};
use crate::ir::{Binary, Block, Builder, Builtin, Effects, FuncId, Function, Module, Op, Value};
use crate::nest::{MAX_PARTIALS, host_function};
use crate::opt;
use crate::plan::Kernel;
use crate::types::Ty;

/// For a loop whose length the host does not know.
const USUAL_BLOCKS: u64 = 2048;

fn accumulates(op: &Op) -> bool {
    op.builtin() == Some(Builtin::Accumulate)
}

pub fn merge_accumulators(module: &Module, kernels: Vec<&mut Kernel>) {
    let mut functions = reachable(module, &kernels.iter().map(|kernel| kernel.id()).collect::<Vec<_>>());
    functions.retain(|&id| module.function(id).has(accumulates));
    for kernel in kernels.into_iter().filter(|kernel| kernel.step.is_some() && !functions.is_empty()) {
        let source = module.function(kernel.id());
        let with_functions = |&param: &Value| Some((param, functions_behind(module, &source, param)?));
        let all_states: Vec<_> = source.params().iter().filter_map(with_functions).collect();
        if !all_states.is_empty() {
            module.edit(kernel.id(), |func| all_states.into_iter().for_each(|it| merge_at_end(module, func, it)));
            kernel.iterations = Some(limit_threads(module, &source, kernel.iterations.as_ref()));
        }
    }
    for id in functions {
        module.edit(id, |func| {
            Builder::rewrite(module, func, |b, inst| {
                let step = accumulates(&b.func[inst].op).then(|| b.func[inst].op.callees()[0])?;
                Some(opt::inline(b, &module.function(step), &b.func[inst].args.clone()))
            });
            opt::clean_up(module, func);
        });
    }
}

/// If accumulations go to an array: the functions that start and merge its states.
fn functions_behind(module: &Module, func: &Function, states: Value) -> Option<[FuncId; 2]> {
    let users = Users::new(module, func);
    let mut work = vec![states];
    while let Some(value) = work.pop().filter(|&value| module.types.holds_pointers(func[value].ty)) {
        for (user, position) in users.of(value).flatten() {
            match (&func[user].op, func[user].op.binding()) {
                (op, _) if accumulates(op) => return Some([op.callees()[1], op.callees()[2]]),
                (Op::Extract(0), _) if value == states => work.push(user),
                (_, Some((callee, first_operand, first_param)))
                    if module.function(callee).role != crate::ir::Role::Method =>
                {
                    let callee = module.function(callee);
                    let found =
                        functions_behind(module, &callee, callee.params()[position - first_operand + first_param]);
                    if found.is_some() {
                        return found;
                    }
                }
                _ => {}
            }
        }
    }
    None
}

fn merge_at_end(module: &Module, func: &mut Function, (states, [start, merge]): (Value, [FuncId; 2])) {
    let (state, loc) = (module.function(start).result, module.start_of(func.method));
    let Some(end) = opt::unify_returns(func) else { return };
    let (own, identity) = Builder::insert(module, func, Block::ENTRY, 0, loc, |b| {
        let (identity, one) = (opt::inline(b, &module.function(start), &[]), b.int(1));
        let own = b.spill(identity);
        let stand_in = b.array_of(b.ty(states), &[own, one]);
        b.named("partial", own);
        b.func.replace(states, stand_in);
        (own, identity)
    });
    func.apply_replacements();
    let b = &mut Builder::new(module, func, end, loc);
    let count = b.int((TEAM_THREADS / 32) as i32);
    let warps = b.ins(Op::AllocateShared(states.0), &[count], module.types.pointer(state));
    let args = [
        b.extract(states, 0),
        b.named("of_warps", warps),
        b.load(own),
        identity,
        b.ins(Op::Lambda(merge), &[], Ty::DELEGATE),
    ];
    b.native("hyb::merge_blocks", Effects::MEMORY | Effects::LANE | Effects::SYNCS, &args, Ty::VOID);
}

/// Each block needs a state of its own.
fn limit_threads(module: &Module, kernel: &Function, iterations: Option<&Function>) -> Function {
    host_function(module, iterations.unwrap_or(kernel), |b, recomputer| {
        let wanted = iterations.and_then(|func| func[Block::ENTRY].exit.value).map(|it| recomputer.value(b, it));
        let wanted = wanted.unwrap_or_else(|| b.constant(Ty::I64, USUAL_BLOCKS * u64::from(TEAM_THREADS)));
        let some = b.binary_with(Binary::Max, wanted, 1);
        b.binary_with(Binary::Min, some, MAX_PARTIALS * u64::from(TEAM_THREADS))
    })
}
