//! Makes `counts[bin]++` an atomic addition, so that iterations which share a bin no longer depend on each other.
//!
//! Legality: on one thread it does the same. Integers wrap, so any order of the additions gives the same sum.

use super::Draft;
use crate::analysis::{Affine, Atom, Loops, Memory, Mode, accesses};
use crate::ir::{Access, AtomicOp, Binary, Builder, Builtin, Effects, Function, Module, Native, Op, Value};
use crate::opt;

/// For a body that is one loop. `None` if it has no such addition to an element that several iterations may choose.
pub fn with_atomic_additions(module: &Module, draft: &Draft) -> Option<Draft> {
    let loops = Loops::new(&draft.body);
    let (affine, outermost) = (Affine::in_function(&loops), loops.children(None).next()?);
    let mut tallies = Vec::new();
    for access in accesses(module, &affine, loops.insts(outermost).into_iter()) {
        let is_own = access.element.as_ref().is_some_and(|element| {
            let is_fixed = |atom| !matches!(atom, Atom::Value(value) if !draft.is_uniform(value));
            element.index.atoms().all(is_fixed) && element.index.atoms().any(|atom| atom == Atom::Iteration(outermost))
        });
        if access.mode == Mode::Write && matches!(access.memory, Memory::Array(_) | Memory::Field(_)) && !is_own {
            tallies.extend(Tally::at(module, &affine, access.inst).filter(|tally| tally.is_exact));
        }
    }
    let mut changed = draft.clone();
    make_atomic(module, &mut changed.body, &tallies, AtomicOp::Add);
    opt::simplify(module, &mut changed.body);
    (!tallies.is_empty()).then_some(changed)
}

/// `element += amount` or `element -= amount`, of numbers that have atomics.
#[derive(Clone, Copy)]
pub struct Tally {
    pub old: Value,
    pub store: Value,
    /// Whether the order of the additions does not show.
    pub is_exact: bool,
    op: Binary,
    amount: Value,
}

impl Tally {
    pub fn at(module: &Module, affine: &Affine, store: Value) -> Option<Tally> {
        let (func, (old, sum, amount)) = (affine.loops.func, update_by(module, affine, store)?);
        let is_exact = func[sum].ty.is_integer();
        (func[sum].ty.primitive().is_some() && func[sum].ty.bits() >= 32).then_some(())?;
        match func[sum].op {
            Op::Binary(op @ (Binary::Add | Binary::Sub)) if op == Binary::Add || func[sum].args[0] == old => {
                Some(Tally { old, store, is_exact, op, amount })
            }
            _ => None,
        }
    }
}

pub fn make_atomic(module: &Module, body: &mut Function, tallies: &[Tally], kind: AtomicOp) {
    let native = Native { builtin: Some(Builtin::Atomic(kind)), ..Native::new("hyb::atomic_add", Effects::MEMORY) };
    let atomic = Op::Native(native.into());
    Builder::rewrite(module, body, |b, inst| {
        let &Tally { op, amount, .. } = tallies.iter().find(|tally| tally.store == inst)?;
        let amount = if op == Binary::Sub { b.ins(Op::Negate, &[amount], b.ty(amount)) } else { amount };
        b.ins(atomic.clone(), &[b.func[inst].args[0], amount], b.ty(amount));
        Some(b.nothing())
    });
}

/// For `a[i] = operation(a[i], operand)`: the load, the operation and the operand. Nothing else uses the first two.
pub fn update_by(module: &Module, affine: &Affine, store: Value) -> Option<(Value, Value, Value)> {
    let func = affine.loops.func;
    let (Op::Store(Access::Plain), &[address, new]) = (&func[store].op, &func[store].args[..]) else { return None };
    let is_old = |value: Value| {
        func[value].op == Op::Load(Access::Plain) && affine.canonical(func[value].args[0]) == affine.canonical(address)
    };
    let (old, operand) = match func[new].args[..] {
        [old, operand] | [operand, old] if is_old(old) => (old, operand),
        _ => return None,
    };
    let insts = &func[affine.loops.block_of(store)?].insts;
    let [first, last] = [old, store].map(|inst| insts.iter().position(|&other| other == inst));
    let is_undisturbed = insts[first?..last?].iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::WRITES));
    let is_used_once = |&value: &Value| func.operands().filter(|&used| used == value).count() == 1;
    (is_undisturbed && [old, new].iter().all(is_used_once)).then_some((old, new, operand))
}
