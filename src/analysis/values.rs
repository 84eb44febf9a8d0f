//! Which values are equal, and which can be computed somewhere else than where they stand.

use crate::ir::{Access, Binary, Builtin, Function, Op, Register, Value, Values, reverse_postorder};
use crate::types::Ty;
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that takes more instructions than this is not worth computing again.
const MAX_SLICE: usize = 2000;

/// Value numbering: for each pure instruction, the first that is the same operation on the same operands. That one need
/// not dominate it.
pub struct Numbers(FxHashMap<Value, Value>);

impl Numbers {
    /// Each instruction must come after those of its operands that are among them.
    pub fn among(func: &Function, insts: impl Iterator<Item = Value>) -> Numbers {
        let (mut numbers, mut known) =
            (Numbers(FxHashMap::default()), FxHashMap::<(&Op, Values, Ty), Value>::default());
        for inst in insts {
            let args = func[inst].args.iter().map(|&arg| numbers.of(arg)).collect();
            let first = *known.entry((&func[inst].op, args, func[inst].ty)).or_insert(inst);
            numbers.0.extend((first != inst).then_some((inst, first)));
        }
        numbers
    }

    /// Of all that is speculatable in a function.
    pub fn new(func: &Function) -> Numbers {
        let insts = reverse_postorder(func).into_iter().flat_map(|block| &func[block].insts).copied();
        Numbers::among(func, insts.filter(|&inst| is_speculatable(func, inst)))
    }

    pub fn of(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }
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

/// Whether an instruction does no harm, whatever its operands.
pub fn is_harmless(func: &Function, inst: Value) -> bool {
    is_speculatable(func, inst)
        || matches!(func[inst].op.builtin(), Some(Builtin::Math(_) | Builtin::Min | Builtin::Max))
}

/// Whether an operation is associative and commutative. A float sum counts, so the caller must know if it may round differently.
pub fn can_regroup(op: &Op, ty: Ty) -> bool {
    match op {
        Op::Binary(Binary::Add | Binary::And | Binary::Or | Binary::Xor | Binary::Min | Binary::Max) => true,
        Op::Binary(Binary::Mul) => ty.is_integer(),
        _ => matches!(op.builtin(), Some(Builtin::Min | Builtin::Max)),
    }
}

/// Whether a value follows by speculatable instructions from those that are `given`.
pub fn is_computable(func: &Function, value: Value, given: impl Fn(Value) -> bool) -> bool {
    all_behind(func, value, given, |value| is_speculatable(func, value))
}

/// Whether the host can work a value out from the kernel's arguments and the launch's geometry. It must guard
/// its divisions, since the kernel's checks have not run.
pub fn is_known_at_launch(func: &Function, value: Value) -> bool {
    all_behind(
        func,
        value,
        |value| func.params().contains(&value),
        |value| match func[value].op {
            Op::Binary(_) | Op::Negate | Op::Not | Op::Convert | Op::Compare(_) | Op::Select => {
                !func[value].ty.is_float()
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
