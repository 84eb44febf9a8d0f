//! A copy of a kernel in which its tests of thread indices can be seen, wherever the author put them. It is never run.

use crate::ir::{Binary, Builder, Effects, FuncId, Function, Module, Op, Register, Role, Value};
use crate::opt;
use crate::types::Ty;

const MAX_INLINED_SIZE: usize = 2000;
const MAX_DEPTH: usize = 6;
/// Of a helper that only computes, and so can give no more than an index or a bound.
const MAX_PURE_SIZE: usize = 100;

pub fn flattened(module: &Module, kernel: &Function) -> Function {
    let (mut func, mut room) = (kernel.clone(), MAX_INLINED_SIZE);
    let is_wanted = |id: FuncId, callee: &Function| {
        let may_test = module.effects_of(id).any(Effects::LANE | Effects::WRITES | Effects::PRINTS);
        callee.role == Role::Method
            && (may_test || !callee.result.is_float() && callee.unchecked_size() <= MAX_PURE_SIZE)
            && !callee.has(|op| op.callees().contains(&id))
    };
    for _ in 0..MAX_DEPTH {
        let changed = Builder::rewrite(module, &mut func, |b, inst| match b.func[inst].op.clone() {
            Op::Call(id) => {
                let callee = Some(module.function(id)).filter(|callee| is_wanted(id, callee))?;
                room = room.checked_sub(callee.size())?;
                Some(opt::inline(b, &callee, &b.func[inst].args.clone()))
            }
            Op::Native(native) => spell_out(b, &native.name).map(|value| b.convert(value, b.ty(inst))),
            _ => None,
        });
        if !changed {
            break;
        }
        opt::optimize_locally(module, &mut func);
    }
    opt::promote_structs(module, &mut func);
    opt::split_struct_params(module, &mut func);
    opt::branches_to_selects(module, &mut func);
    func
}

/// What a grid group says of its threads, if the grid is one row of blocks.
fn spell_out(b: &mut Builder, native: &str) -> Option<Value> {
    let blocks = match native {
        "hyb::grid_rank" => Register::BlockIdx,
        "hyb::grid_size" => Register::GridDim,
        _ => return None,
    };
    let [blocks, size, thread] = [blocks, Register::BlockDim, Register::ThreadIdx]
        .map(|register| b.ins(Op::Register(register, 0), &[], Ty::U32));
    let threads = b.binary(Binary::Mul, blocks, size);
    Some(if native == "hyb::grid_rank" { b.binary(Binary::Add, threads, thread) } else { threads })
}
