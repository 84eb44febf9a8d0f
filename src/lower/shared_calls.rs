//! Brings the allocations of shared memory that lie behind a call into the kernels, where they are laid out. Ordinary calls
//! have been inlined for that, so these are virtual calls, those of delegates, and recursion.
//!
//! An array of a fixed size that ends with its call is made by the kernel and passed down. That needs no copy of any code, and
//! works below recursive callers too. For any other, the calls that lead to it are inlined.

use super::shared::allocations;
use crate::analysis::{Users, is_known_at_launch, reachable, recursive_functions};
use crate::diag::Diagnostics;
use crate::ir::{Block, Builder, FuncId, Function, Graph, Inst, Loc, Module, Op, Role, Value};
use crate::opt::{self, Recomputer};
use crate::problem;
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_INLINED_VALUES: usize = 100_000;
const OBSTACLE: &str = "shared memory cannot be allocated in a recursive method or below a parallel loop's virtual call; allocate it in the caller and pass the array";

pub fn bring_into_kernels(module: &Module, roots: &[FuncId], diagnostics: &mut Diagnostics) {
    let allocators = || {
        let is_inner = |id: &FuncId| !roots.contains(id) && allocations(&module.function(*id)).next().is_some();
        reachable(module, roots).into_iter().filter(is_inner).collect::<Vec<_>>()
    };
    if allocators().is_empty() {
        return;
    }
    let recursive = recursive_functions(module, roots);
    for id in allocators().into_iter().filter(|id| !recursive.contains(id)) {
        let func = Function::clone(&module.function(id));
        for inst in allocations(&func).filter(|&inst| can_be_passed(module, &func, inst)) {
            pass_down(module, roots, id, &func, inst);
        }
    }
    let mut inlined = callers_of(module, roots, &allocators());
    inlined.retain(|id| !recursive.contains(id));
    roots
        .iter()
        .filter(|id| inlined.contains(id))
        .for_each(|&id| module.edit(id, |func| inline_calls(module, func, &inlined)));

    // A class that the host only might pass must not fail the build.
    let certain = reached_without_dispatch(module, roots);
    for id in allocators() {
        if certain.contains(&id) {
            let func = module.function(id);
            allocations(&func).for_each(|inst| {
                diagnostics.push(module.locate(problem!(SharedMemory, "{OBSTACLE}"), &[func[inst].loc]))
            });
        } else {
            module.edit(id, |func| fail_when_run(module, func));
        }
    }
}

fn can_be_passed(module: &Module, func: &Function, inst: Value) -> bool {
    let (trace, blocks) = (Users::new(module, func).trace(inst), func.defining_blocks());
    let is_kept = blocks[inst.index()].is_none_or(|home| trace.is_carried(&Graph::new(func), &blocks, home));
    let count = func[inst].args[0];
    is_known_at_launch(func, count)
        && !depends_on_parameters(func, count)
        && !(is_kept || trace.usage.captures || trace.usage.returns)
}

fn depends_on_parameters(func: &Function, value: Value) -> bool {
    let (mut seen, mut work) = (FxHashSet::default(), vec![value]);
    while let Some(value) = work.pop() {
        work.extend(func[value].args.iter().filter(|&&arg| seen.insert(arg)));
        if func[value].op == Op::Param {
            return true;
        }
    }
    false
}

/// These functions, and all that lead to one.
fn callers_of(module: &Module, roots: &[FuncId], functions: &[FuncId]) -> FxHashSet<FuncId> {
    let mut callers = FxHashMap::<FuncId, Vec<FuncId>>::default();
    for id in reachable(module, roots) {
        module.callees(id).iter().for_each(|&callee| callers.entry(callee).or_default().push(id));
    }
    let (mut found, mut work) = (FxHashSet::default(), functions.to_vec());
    while let Some(id) = work.pop() {
        work.extend(callers.get(&id).filter(|_| !found.contains(&id)).into_iter().flatten());
        found.insert(id);
    }
    found
}

/// Makes the array a parameter of its function and of each on the way there, unless support code calls one of those.
fn pass_down(module: &Module, roots: &[FuncId], owner: FuncId, source: &Function, inst: Value) {
    let takers = callers_of(module, roots, &[owner]);
    let is_started = |op: &Op| !matches!(op, Op::Call(_)) && op.callees().iter().any(|id| takers.contains(id));
    if takers.iter().any(|&id| module.function(id).has(is_started)) {
        return;
    }
    let Inst { op, ty, args, name, .. } = &source[inst];
    for id in reachable(module, roots).into_iter().filter(|id| takers.contains(id)) {
        module.edit(id, |func| {
            let array = match roots.contains(&id) {
                // With no location it gets a region of its own, since a caller's arrays may be in use meanwhile.
                true => Builder::insert(module, func, Block::ENTRY, 0, Loc::NONE, |b| {
                    let count = Recomputer::new(source, &[], &[]).value(b, args[0]);
                    b.ins(op.clone(), &[count], *ty)
                }),
                false => func.add_param(Block::ENTRY, *ty, name.clone()),
            };
            Builder::rewrite(module, func, |b, found| match b.func[found].op {
                _ if id == owner && found == inst => Some(array),
                Op::Call(callee) if takers.contains(&callee) => {
                    b.func[found].args.push(array);
                    None
                }
                _ => None,
            });
        });
    }
}

fn inline_calls(module: &Module, func: &mut Function, wanted: &FxHashSet<FuncId>) {
    let inline = |b: &mut Builder, inst: Value| {
        let Op::Call(id) = b.func[inst].op else { return None };
        let callee = Some(id).filter(|id| wanted.contains(id) && b.func.values.len() < MAX_INLINED_VALUES)?;
        // Regions are told apart by the calls that lead to them, so a dispatcher's code must get this call's location.
        let mut callee = Function::clone(&module.function(callee));
        callee.role = Role::Method;
        Some(opt::inline(b, &callee, &b.func[inst].args.clone()))
    };
    while Builder::rewrite(module, func, inline) {
        opt::simplify(module, func);
    }
}

fn reached_without_dispatch(module: &Module, roots: &[FuncId]) -> FxHashSet<FuncId> {
    let (mut found, mut work) = (FxHashSet::default(), roots.to_vec());
    while let Some(id) = work.pop() {
        if module.function(id).role != Role::Dispatcher && found.insert(id) {
            work.extend(module.callees(id).iter());
        }
    }
    found
}

fn fail_when_run(module: &Module, func: &mut Function) {
    Builder::rewrite(module, func, |b, inst| {
        matches!(b.func[inst].op, Op::AllocateShared(_)).then(|| {
            let always = b.bool(true);
            b.fault_if(always, "NotSupportedException", OBSTACLE, &[]).expect("the exception is one of .NET's");
            b.zero(b.ty(inst))
        })
    });
    opt::simplify(module, func);
}
