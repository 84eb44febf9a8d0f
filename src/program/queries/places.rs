//! Tells a query in a time loop, which should have the whole GPU, from one in a loop over data, each of whose iterations
//! should have a thread. Only speed depends on it.

use super::calls::QueryCall;
use crate::analysis::{LoopId, Loops};
use crate::ir::{Function, Module, Op, QueryMark, Value, is_in_query};
use rustc_hash::FxHashSet;

/// A loop with no more turns cannot keep a GPU busy by itself.
const MAX_FEW_TURNS: i128 = 32;

/// Whether a query at an instruction is likely to run once for each of many items.
pub fn is_for_each_item(module: &Module, loops: &Loops, inst: Value, sources: &[Value], is_blocking: bool) -> bool {
    let takes_items = |id| {
        sources.iter().any(|&source| is_item(module, loops, id, source)) || !is_blocking && has_subscript(loops, id)
    };
    loops.around(inst).any(|id| is_marked(loops, id) || may_be_over_data(module, loops, id) && takes_items(id))
}

/// Whether it is another query's loop over its items, into which a lambda has been inlined.
fn is_marked(loops: &Loops, id: LoopId) -> bool {
    let is_mark = |&inst: &Value| {
        matches!(loops.func[inst].op.query_mark(), Some(QueryMark::Loop | QueryMark::TunedLoop | QueryMark::Reduction))
    };
    loops.insts(id).into_iter().filter(is_mark).any(|mark| loops.around(mark).next() == Some(id))
}

/// The calls that are given an item of the loop around them.
pub fn calls_for_each_item(module: &Module, func: &Function) -> FxHashSet<Value> {
    let loops = Loops::new(func);
    let is_for_each = |&inst: &Value| {
        let references: Vec<_> =
            func[inst].args.iter().copied().filter(|&arg| func[arg].ty.primitive().is_none()).collect();
        matches!(func[inst].op, Op::Call(_)) && is_for_each_item(module, &loops, inst, &references, true)
    };
    func.insts().filter(is_for_each).collect()
}

fn may_be_over_data(module: &Module, loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    let launches = loops.insts(id).iter().any(|&inst| matches!(func[inst].op, Op::Parallel(_)));
    !launches
        && !is_in_query(module, loops.loc(id))
        && !loops.limits(id).any(|counter| counter.trips(func).is_some_and(|trips| trips <= MAX_FEW_TURNS))
}

/// Whether each turn takes a value from an array or an enumerator, or makes it with a constant size.
fn is_item(module: &Module, loops: &Loops, id: LoopId, value: Value) -> bool {
    let data = &loops.func[value];
    loops.is_inside(value, id)
        && match data.op {
            Op::Index | Op::CallVirtual(_) => true,
            // A query's result is as large as its source.
            Op::Call(_) => QueryCall::at(module, loops.func, value).is_none(),
            Op::Allocate => data.args.len() == 1 && loops.func.bits(data.args[0]).is_some_and(|count| count > 1),
            _ => data.args.first().is_some_and(|&from| is_item(module, loops, id, from)),
        }
}

fn has_subscript(loops: &Loops, id: LoopId) -> bool {
    let func = loops.func;
    let is_own = |&inst: &Value| loops.around(inst).next() == Some(id);
    loops
        .insts(id)
        .into_iter()
        .filter(is_own)
        .any(|inst| func[inst].op == Op::Index && loops.is_inside(func[inst].args[1], id))
}
