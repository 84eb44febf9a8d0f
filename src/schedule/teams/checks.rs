//! Defers the checks of a loop that changes nothing. They only set a flag, and the owners then make them again in order.
//! That finds .NET's exception, and a check no longer keeps the loads after it from being started early.

use crate::analysis::is_harmless;
use crate::ir::{Access, Binary, Block, Builder, Cause, ExitKind, Fault, Function, Loc, Message, Module, Op, Value};
use crate::types::Ty;

/// Gives the function a new first parameter, the flag's address. After a check that fails, its result means nothing.
/// One that `follows` other checks loads nothing once the flag is set, since it may rely on them.
pub fn defer_checks(module: &Module, func: &mut Function, follows: bool) {
    let failed = func.add(Op::Param, &[], module.types.pointer(Ty::BOOL), Loc::NONE);
    func[failed].name = Some("failed".into());
    func[Block::ENTRY].params.insert(0, failed);
    if follows {
        Builder::insert(module, func, Block::ENTRY, 0, Loc::NONE, |b| {
            let (has_failed, any) =
                (b.load(failed), Fault::new(Cause::Thrown, module.types.object, Message::default()));
            b.ins(Op::Fault(any.into()), &[has_failed], Ty::VOID)
        });
    }
    let can_go_on =
        |inst: Value| matches!(func[inst].op, Op::Fault(_) | Op::Load(Access::Plain)) || is_harmless(func, inst);
    match () {
        () if !func.has(|op| matches!(op, Op::Fault(_))) => {}
        () if func[Block::ENTRY].exit.kind == ExitKind::Return && func.insts().all(can_go_on) => {
            skip_loads(module, func, failed)
        }
        () => return_early(module, func, failed),
    }
}

fn skip_loads(module: &Module, func: &mut Function, failed: Value) {
    let mut fails = func.zero(Ty::BOOL);
    Builder::rewrite(module, func, |b, inst| {
        let (args, ty) = (b.func[inst].args.clone(), b.ty(inst));
        match b.func[inst].op {
            Op::Fault(_) => {
                fails = b.binary(Binary::Or, fails, args[0]);
                Some(b.nothing())
            }
            Op::Load(_) => {
                Some(b.conditional(fails, |b| Ok(b.zero(ty)), |b| Ok(b.load(args[0]))).expect("neither arm can fail"))
            }
            _ => None,
        }
    });
    let end = func.block_ids().find(|&block| func[block].exit.kind == ExitKind::Return).expect("the function returns");
    let last = func[end].insts.len();
    Builder::insert(module, func, end, last, Loc::NONE, |b| {
        let before = b.load(failed);
        let either = b.binary(Binary::Or, before, fails);
        b.store(failed, either);
    });
}

fn return_early(module: &Module, func: &mut Function, failed: Value) {
    let give_up = func.add_block();
    let b = &mut Builder::new(module, func, give_up, Loc::NONE);
    let (yes, nothing) = (b.bool(true), b.zero(b.func.result));
    b.store(failed, yes);
    b.ret(nothing);
    Builder::rewrite(module, func, |b, inst| {
        let fails = matches!(b.func[inst].op, Op::Fault(_)).then(|| b.func[inst].args[0])?;
        let rest = b.func.add_block();
        b.exit(ExitKind::Branch, Some(fails), &[give_up, rest]);
        b.block = rest;
        Some(b.nothing())
    });
}
