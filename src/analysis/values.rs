//! Which values are equal, and which can be computed somewhere else than where they stand.

use crate::ir::{Access, Binary, Function, Graph, Op, Register, Value, Values};
use crate::types::Ty;
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that takes more instructions than this is not worth computing again.
const MAX_SLICE: usize = 2000;

/// For each value, the first that the same pure operation makes of the same operands. That one need not dominate it.
pub fn number_values(func: &Function, graph: &Graph, is_pure: impl Fn(Value) -> bool) -> Vec<Value> {
    let mut numbers: Vec<Value> = (0..func.values.len() as u32).map(Value).collect();
    let mut known = FxHashMap::<(&Op, Values, Ty), Value>::default();
    for &inst in graph.order.iter().flat_map(|&block| &func[block].insts) {
        let data = &func[inst];
        if is_pure(inst) {
            let args = data.args.iter().map(|arg| numbers[arg.index()]).collect();
            numbers[inst.index()] = *known.entry((&data.op, args, data.ty)).or_insert(inst);
        }
    }
    numbers
}

/// Whether an instruction gives the same for the same operands, and is harmless even where it would not have run.
pub fn is_speculatable(func: &Function, value: Value) -> bool {
    let data = &func[value];
    match data.op {
        Op::Binary(Binary::Div | Binary::Rem) => data.ty.is_float() || func.range(data.args[1]).0 > 0,
        Op::Binary(_) | Op::Negate | Op::Not | Op::Compare(_) | Op::Overflows(_) | Op::Convert | Op::Bitcast => true,
        Op::Select | Op::Aggregate | Op::Extract(_) | Op::FieldAddress(_) | Op::Index | Op::Subscripts => true,
        Op::Register(..) | Op::Load(Access::Speculative) => true,
        ref op => op.is_constant(),
    }
}

/// Whether a value follows by speculatable instructions from those that are `given`.
pub fn is_computable(func: &Function, value: Value, given: impl Fn(Value) -> bool) -> bool {
    all_behind(func, value, given, |value| is_speculatable(func, value))
}

/// Whether the host can work a value out from the kernel's arguments and the launch's geometry.
pub fn is_known_at_launch(func: &Function, value: Value) -> bool {
    all_behind(
        func,
        value,
        |value| func.params().contains(&value),
        |value| match func[value].op {
            Op::Binary(_) | Op::Negate | Op::Not | Op::Convert | Op::Compare(_) | Op::Select => {
                !func[value].ty.is_float() && is_speculatable(func, value)
            }
            Op::Const(_) | Op::Extract(_) | Op::Index | Op::Register(Register::BlockDim | Register::GridDim, _) => true,
            _ => false,
        },
    )
}

fn all_behind(func: &Function, value: Value, given: impl Fn(Value) -> bool, is_fine: impl Fn(Value) -> bool) -> bool {
    let (mut work, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = work.pop() {
        if given(value) || !seen.insert(value) {
            continue;
        }
        if seen.len() > MAX_SLICE || !is_fine(value) {
            return false;
        }
        work.extend(&func[value].args);
    }
    true
}
