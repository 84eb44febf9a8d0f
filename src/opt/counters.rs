//! Proves that a loop's counter does not overflow, so that C++ may add it as a signed number.
//!
//! nvcc does not unroll a loop whose counter can wrap, which costs a grid-stride sum 31%.

use crate::analysis::Users;
use crate::ir::{Binary, Block, Compare, ExitKind, Function, Graph, Loop, Module, Op, Value, eval};
use crate::types::Ty;

/// A loop that goes on while `counter <op> bound`, and the block that then runs.
pub(super) struct Test {
    pub counter: Value,
    pub op: Compare,
    pub bound: Value,
    pub body: Block,
}

pub fn prove_counters(module: &Module, func: &mut Function) {
    prove_offsets(module, func);
    let (graph, homes) = (Graph::new(func), func.homes());
    for found in graph.loops() {
        let Some(test) = find_test(func, &graph, &found) else { continue };
        let position = func[found.header].params.iter().position(|&param| param == test.counter).unwrap_or(0);
        let edges =
            found.latches.iter().flat_map(|&latch| &func[latch].exit.edges).filter(|edge| edge.to == found.header);
        for next in edges.map(|edge| edge.args[position]).collect::<Vec<_>>() {
            let (ty, args) = (func[next].ty, func[next].args.clone());
            let step =
                match (&func[next].op, &args[..]) {
                    (Op::Binary(Binary::Add), &[a, b]) if a == test.counter || b == test.counter => {
                        if a == test.counter { b } else { a }
                    }
                    (Op::Binary(Binary::Sub), &[a, b])
                        if a == test.counter && func.range(b).0 > 0 && func.bits(b).is_some() =>
                    {
                        func.constant(Op::Const(eval::normalize(ty, func.bits(b).unwrap_or(0).wrapping_neg())), ty)
                    }
                    _ => continue,
                };
            let is_tested = homes[next.index()].is_some_and(|home| graph.dominates(test.body, home));
            let is_invariant = homes[test.bound.index()].is_none_or(|home| !found.contains(home))
                || matches!(func[test.bound].op, Op::Extract(_))
                    && func[func[test.bound].args[0]].op == Op::Param
                    && !func[found.header].params.contains(&func[test.bound].args[0]);
            if is_tested
                && (stays_in_range(func, &test, step)
                    || is_invariant && would_index_out_of_range(module, func, &test, next))
            {
                (func[next].op, func[next].args) = (Op::Binary(Binary::AddExact), [test.counter, step][..].into());
            }
        }
    }
}

pub(super) fn find_test(func: &Function, graph: &Graph, found: &Loop) -> Option<Test> {
    let exit = &func[found.header].exit;
    let condition = &func[exit.value.filter(|_| exit.kind == ExitKind::Branch)?];
    let (&Op::Compare(op), &[left, right]) = (&condition.op, &condition.args[..]) else { return None };
    let (op, body) =
        if found.contains(exit.edges[0].to) { (op, exit.edges[0].to) } else { (op.negated(), exit.edges[1].to) };
    let is_counter = |value| func[found.header].params.contains(&value) && func[value].ty.is_signed();
    let (counter, op, bound) = if is_counter(left) { (left, op, right) } else { (right, op.swapped(), left) };
    (is_counter(counter) && graph.preds(body).len() == 1).then_some(Test { counter, op, bound, body })
}

fn stays_in_range(func: &Function, test: &Test, step: Value) -> bool {
    let ((least, greatest), bound, step) = (eval::range(func[step].ty), func.range(test.bound), func.range(step));
    match test.op {
        Compare::Lt | Compare::Le => step.0 >= 0 && bound.1 - i128::from(test.op == Compare::Lt) + step.1 <= greatest,
        Compare::Gt | Compare::Ge => step.1 <= 0 && bound.0 + i128::from(test.op == Compare::Gt) + step.0 >= least,
        _ => false,
    }
}

/// Each turn starts by indexing an array with the counter, so the counter is not negative. If the step wrapped it, it
/// would be, and pass the test, and be used as an index: a fault, which unchecked code is not asked to survive.
fn would_index_out_of_range(module: &Module, func: &Function, test: &Test, next: Value) -> bool {
    let indexes = |mut address: Value| {
        while let Op::FieldAddress(_) = func[address].op {
            address = func[address].args[0];
        }
        let (Op::Index, &[data, index]) = (&func[address].op, &func[address].args[..]) else { return false };
        index == test.counter
            && func[data].op == Op::Extract(0)
            && module.types.as_array(func[func[data].args[0]].ty).is_some()
    };
    let accesses = |&inst: &Value| matches!(func[inst].op, Op::Load(_) | Op::Store(_)) && indexes(func[inst].args[0]);
    let only_counts = func.insts().all(|inst| !func[inst].args.contains(&next));
    !module.options.checked
        && matches!(test.op, Compare::Lt | Compare::Le)
        && func[test.body].insts.iter().any(accesses)
        && only_counts
}

/// `a[i + 1]` becomes an offset in the load, if the sum is signed. Had it wrapped, it would be past the end of any array:
/// .NET's longest is 56 short of `int.MaxValue`.
fn prove_offsets(module: &Module, func: &mut Function) {
    if module.options.checked {
        return;
    }
    let (users, homes) = (Users::new(module, func), func.homes());
    let only_use = |value: Value| {
        Some(users.of(value).collect::<Vec<_>>()).and_then(|all| if let [only] = all[..] { only } else { None })
    };
    let offset = |sum: Value| {
        let (address, 1) = only_use(sum).filter(|_| func[sum].ty == Ty::I32)? else { return None };
        let is_accessed = users.of(address).flatten().any(|(user, position)| {
            position == 0
                && matches!(func[user].op, Op::Load(_) | Op::Store(_))
                && homes[user.index()] == homes[sum.index()]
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
