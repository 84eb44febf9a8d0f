//! Copies the arithmetic behind a value, so that it can be done at a kernel's start, or by the host before the launch.

use crate::ir::{Binary, Block, Builder, Function, Loc, Module, Op, Register, Role, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;

const MAX_SIZE: u32 = 200;

/// Whether a value depends only on the kernel's arguments and the launch's geometry, and cannot trap.
pub fn is_known_at_launch(func: &Function, value: Value) -> bool {
    let mut work = vec![value];
    for _ in 0..MAX_SIZE {
        let Some(value) = work.pop() else { return true };
        let data = &func[value];
        let is_fine = match data.op {
            Op::Param => func.params().contains(&value),
            Op::Binary(Binary::Div | Binary::Rem) => data.ty.is_integer() && func.range(data.args[1]).0 > 0,
            Op::Binary(_) | Op::Negate | Op::Not | Op::Convert | Op::Compare(_) | Op::Select => !data.ty.is_float(),
            Op::Const(_) | Op::Extract(_) | Op::Register(Register::BlockDim | Register::GridDim, _) => true,
            _ => false,
        };
        if !is_fine {
            return false;
        }
        work.extend(&data.args);
    }
    false
}

/// Builds a value of `source` again. The builder's function has the same parameters.
pub fn recompute(b: &mut Builder, source: &Function, value: Value, copies: &mut FxHashMap<Value, Value>) -> Value {
    if let Some(position) = source.params().iter().position(|&param| param == value) {
        return b.func.params()[position];
    }
    if let Some(&copy) = copies.get(&value) {
        return copy;
    }
    let args: Vec<_> = source[value].args.iter().map(|&arg| recompute(b, source, arg, copies)).collect();
    *copies.entry(value).insert_entry(b.ins(source[value].op.clone(), &args, source[value].ty)).get()
}

/// A function of a kernel's parameters that gives a `long`.
pub fn host_function(module: &Module, kernel: &Function, build: impl FnOnce(&mut Builder) -> Value) -> Function {
    let mut func = Function::new(kernel.method, Role::Launch, Ty::I64);
    kernel
        .params()
        .iter()
        .for_each(|&param| _ = func.add_param(Block::ENTRY, kernel[param].ty, kernel[param].name.clone()));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    let result = build(b);
    b.ret(result);
    crate::opt::simplify(module, &mut func);
    func
}
