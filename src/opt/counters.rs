//! Proves that a loop's counter does not overflow, so that C++ may add it as a signed number.
//!
//! nvcc does not unroll a loop whose counter can wrap, which costs a grid-stride sum 31%.

use crate::analysis::{Affine, Counter, LoopId, Loops, Users, array_behind};
use crate::ir::{Binary, Compare, Effects, Function, Module, Op, Value, eval};
use crate::types::Ty;

pub fn prove_counters(module: &Module, func: &mut Function) {
    prove_offsets(module, func);
    let (loops, uses) = (Loops::new(func), std::cell::LazyCell::new(|| Users::new(module, func)));
    let is_safe = |id, counter: &Counter| {
        let only_counts = || uses.of(counter.induction.next).all(|user| user.is_none());
        stays_in_range(func, counter)
            || would_run_off_an_array(module, &loops, id, counter)
            || would_index_out_of_range(module, &loops, id, counter) && only_counts()
    };
    let counters = loops.ids().filter_map(|id| {
        loops.tested_counter(id).filter(|counter| can_be_exact(&loops, id, counter) && is_safe(id, counter))
    });
    let counters: Vec<_> = counters.collect();
    drop(uses);
    counters.iter().for_each(|counter| make_exact(func, counter.induction.next, counter.induction.param));
}

/// Whether the next value is one signed sum, which is made only after the test has passed. A step in the header, as in
/// `while (i++ < n)`, also runs after the last iteration, where it may wrap.
pub(super) fn can_be_exact(loops: &Loops, id: LoopId, counter: &Counter) -> bool {
    let (func, induction) = (loops.func, &counter.induction);
    func[induction.param].ty.is_signed()
        && counter.op != Compare::Ne
        && counter.offset.values().next().is_none()
        && induction.step.values().count() == 1
        && induction.step.subtracted.iter().all(|&step| func.bits(step).is_some_and(|bits| bits as i64 > 0))
        && loops.is_inside(induction.next, id)
        && loops.block_of(induction.next) != Some(loops[id].header)
}

/// For a sum that [`can_be_exact`].
pub(super) fn make_exact(func: &mut Function, next: Value, counter: Value) {
    let (ty, args) = (func[next].ty, &func[next].args);
    let mut step = if args[0] == counter { args[1] } else { args[0] };
    if let (Op::Binary(Binary::Sub), Some(bits)) = (&func[next].op, func.bits(step)) {
        step = func.constant(Op::Const(eval::normalize(ty, bits.wrapping_neg())), ty);
    }
    (func[next].op, func[next].args) = (Op::Binary(Binary::AddExact), [counter, step][..].into());
}

/// Unlike [`Counter::always_ends`], this allows a step that is not constant, or may be 0.
fn stays_in_range(func: &Function, counter: &Counter) -> bool {
    let ((least, greatest), bound) = (eval::range(func[counter.bound].ty), func.range(counter.bound));
    let Some(step) = counter.induction.step.added.first().map(|&step| func.range(step)) else {
        return counter.always_ends(func);
    };
    let spare = i128::from(!counter.includes_bound());
    match counter.goes_up(func) {
        true => step.0 >= 0 && bound.1 - spare + step.1 <= greatest,
        false => step.1 <= 0 && bound.0 + spare + step.0 >= least,
    }
}

/// Whether the indices among some instructions are in range. Unchecked code is not asked to survive one that is not, and in
/// checked code an index loses its check only to a proof or a guard. A recorded failure is of a check that became a branch.
fn stay_inside(module: &Module, func: &Function, mut insts: impl Iterator<Item = Value>) -> bool {
    !module.options.checked
        || !func.has(|op| matches!(op, Op::Record(_))) && !insts.any(|inst| matches!(func[inst].op, Op::Fault(_)))
}

/// `for (i = a; i <= b; i++)` wraps only if it never ends. It would then run off any array that it steps through.
fn would_run_off_an_array(module: &Module, loops: &Loops, id: LoopId, counter: &Counter) -> bool {
    let func = loops.func;
    let is_unit = counter.step(func) == Some(if counter.goes_up(func) { 1 } else { -1 });
    if !stay_inside(module, func, loops.insts(id).into_iter())
        || !is_unit
        || !loops.is_invariant(counter.bound, id)
        || !loops.has_one_exit(id)
    {
        return false;
    }
    let (insts, affine) = (loops.insts(id), Affine::in_loop(loops, id));
    let steps_through = |&inst: &Value| {
        let address = &func[func[inst].args[0]];
        address.op == Op::Index
            && array_behind(module, func, address.args[0]).is_some()
            && affine.line(address.args[1], id).is_some_and(|(_, slope)| matches!(slope.as_constant(), Some(1 | -1)))
    };
    let is_access =
        |&&inst: &&Value| matches!(func[inst].op, Op::Load(_) | Op::Store(_)) && loops.always_runs(inst, id);
    insts.iter().all(|&inst| !module.effects(&func[inst].op).any(Effects::FAULTS))
        && insts.iter().filter(is_access).any(steps_through)
}

/// Each iteration starts by indexing an array with the counter, so the counter is not negative. If the step wrapped it,
/// it would be, and pass the test, and be used as an index.
fn would_index_out_of_range(module: &Module, loops: &Loops, id: LoopId, counter: &Counter) -> bool {
    let func = loops.func;
    let indexes = |mut address: Value| {
        while let Op::FieldAddress(_) = func[address].op {
            address = func[address].args[0];
        }
        let (Op::Index, &[data, index]) = (&func[address].op, &func[address].args[..]) else { return false };
        index == counter.induction.param
            && func[data].op == Op::Extract(0)
            && module.types.as_array(func[func[data].args[0]].ty).is_some()
    };
    let accesses = |&inst: &Value| matches!(func[inst].op, Op::Load(_) | Op::Store(_)) && indexes(func[inst].args[0]);
    stay_inside(module, func, loops.insts(id).into_iter())
        && counter.goes_up(func)
        && loops.is_invariant(counter.bound, id)
        && func[counter.body].insts.iter().any(accesses)
}

/// `a[i + 1]` becomes an offset in the load, if the sum is signed. Had it wrapped, it would be past the end of any array:
/// .NET's longest is 56 short of `int.MaxValue`.
fn prove_offsets(module: &Module, func: &mut Function) {
    if !stay_inside(module, func, func.insts()) {
        return;
    }
    let (users, defining_blocks) = (Users::new(module, func), func.defining_blocks());
    let only_use = |value: Value| {
        Some(users.of(value).collect::<Vec<_>>()).and_then(|all| if let [only] = all[..] { only } else { None })
    };
    let offset = |sum: Value| {
        let (address, 1) = only_use(sum).filter(|_| func[sum].ty == Ty::I32)? else { return None };
        let is_accessed = users.of(address).flatten().any(|(user, position)| {
            position == 0
                && matches!(func[user].op, Op::Load(_) | Op::Store(_))
                && defining_blocks[user.index()] == defining_blocks[sum.index()]
        });
        let data = &func[func[address].args[0]];
        let is_array = func[address].op == Op::Index
            && data.op == Op::Extract(0)
            && module.types.as_array(func[data.args[0]].ty).is_some();
        let step = func.bits(*func[sum].args.get(1)?)? as i64;
        let step = match func[sum].op {
            Op::Binary(Binary::Add) => step,
            Op::Binary(Binary::Sub) => -step,
            _ => return None,
        };
        (is_array && is_accessed && (-56..1 << 30).contains(&step)).then_some((sum, step))
    };
    for (sum, step) in func.insts().filter_map(offset).collect::<Vec<_>>() {
        (func[sum].op, func[sum].args[1]) =
            (Op::Binary(Binary::AddExact), func.constant(Op::Const(step as u64), Ty::I32));
    }
}
