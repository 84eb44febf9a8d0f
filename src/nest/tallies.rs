//! Makes `counts[bin]++` an atomic addition, so that iterations which share a bin no longer depend on each other.
//!
//! Legality: on one thread it does the same. Integers wrap, so any order of the additions gives the same sum.

use super::Draft;
use crate::analysis::{Affine, Atom, Loops, Memory, Mode, accesses};
use crate::ir::{Access, Binary, Builder, Effects, Function, Module, Op, Value};
use crate::opt;
use rustc_hash::FxHashMap;

/// For a body that is one loop. `None` if it has no such addition to an element that several iterations may choose.
pub fn with_atomic_additions(module: &Module, draft: &Draft) -> Option<Draft> {
    let (func, loops) = (&draft.body, Loops::new(&draft.body));
    let (affine, uses, outermost) = (Affine::in_function(&loops), func.use_counts(), loops.children(None).next()?);
    let mut additions = FxHashMap::default();
    for access in accesses(module, &affine, loops.insts(outermost).into_iter()) {
        let is_own = access.element.as_ref().is_some_and(|element| {
            let is_fixed = |atom| !matches!(atom, Atom::Value(value) if !draft.is_uniform(value));
            element.index.atoms().all(is_fixed) && element.index.atoms().any(|atom| atom == Atom::Iteration(outermost))
        });
        if access.mode == Mode::Write && matches!(access.memory, Memory::Array(_) | Memory::Field(_)) && !is_own {
            additions.extend(addition(module, &affine, &uses, access.inst).map(|found| (access.inst, found)));
        }
    }
    let mut changed = draft.clone();
    let any = Builder::rewrite(module, &mut changed.body, |b, store| {
        let &(op, amount) = additions.get(&store)?;
        let amount = if op == Binary::Sub { b.ins(Op::Negate, &[amount], b.ty(amount)) } else { amount };
        b.native("hyb::atomic_add", Effects::MEMORY, &[func[store].args[0], amount], b.ty(amount));
        Some(b.nothing())
    });
    opt::simplify(module, &mut changed.body);
    any.then_some(changed)
}

/// What a store adds to its element, or subtracts, if nothing else uses the old value or the new.
fn addition(module: &Module, affine: &Affine, uses: &[u32], store: Value) -> Option<(Binary, Value)> {
    let func: &Function = affine.loops.func;
    let (Op::Store(Access::Plain), &[address, sum]) = (&func[store].op, &func[store].args[..]) else { return None };
    let (&Op::Binary(op), &[left, right]) = (&func[sum].op, &func[sum].args[..]) else { return None };
    let is_old = |value: Value| {
        func[value].op == Op::Load(Access::Plain) && affine.canonical(func[value].args[0]) == affine.canonical(address)
    };
    let (old, amount) = match op {
        Binary::Add | Binary::Sub if is_old(left) => (left, right),
        Binary::Add if is_old(right) => (right, left),
        _ => return None,
    };
    let insts = &func[affine.loops.block_of(store)?].insts;
    let [first, last] = [old, store].map(|inst| insts.iter().position(|&other| other == inst));
    let is_undisturbed = insts[first?..last?].iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::WRITES));
    let is_whole = func[sum].ty.is_integer() && func[sum].ty.bits() >= 32;
    (is_whole && is_undisturbed && [old, sum].iter().all(|value| uses[value.index()] == 1)).then_some((op, amount))
}
