//! Takes the choice of a virtual or delegate call's target out of a kernel's loops.

use super::MAX_COPIED_SIZE;
use crate::analysis::shared_region_owner;
use crate::ir::{Block, Builder, Compare, Function, Graph, Module, Op, Role, Value};
use crate::opt;
use crate::report::{Remark, Report};
use crate::types::Ty;

const MAX_RECEIVERS: usize = 4;

/// Asks once which class or method the host passed, and runs a copy of the kernel that calls it directly. An object's
/// class is in device memory, so the kernel asks and not the launch; every thread gets the same answer.
pub fn unswitch(module: &Module, func: &mut Function, report: &mut Report) -> bool {
    let dispatcher = |func: &Function, inst: Value| match func[inst].op {
        Op::Call(callee) => Some((module.function(callee), func.uncast(*func[inst].args.first()?)))
            .filter(|(callee, _)| callee.role == Role::Dispatcher && callee.blocks.len() > 1),
        _ => None,
    };
    let loops = Graph::new(func).loops();
    let mut calls = loops
        .iter()
        .flat_map(|found| &found.blocks)
        .flat_map(|&block| &func[block].insts)
        .filter_map(|&inst| Some((inst, dispatcher(func, inst)?)));
    let Some((call, (callee, receiver))) = calls.find(|(_, (_, receiver))| func.params().contains(receiver)) else {
        return false;
    };
    let mut last = None;
    let ids: Vec<_> = callee
        .operands()
        .filter(|&value| {
            matches!(callee[value].op, Op::TypeId(_) | Op::MethodId(..)) && last.replace(value) != Some(value)
        })
        .take(MAX_RECEIVERS + 1)
        .map(|value| callee[value].op.clone())
        .collect();
    if ids.len() > MAX_RECEIVERS || func.unchecked_size() > MAX_COPIED_SIZE || !shares_one_layout(module, func) {
        report.remarks(func[call].loc, Remark::CallStays);
        return false;
    }
    report.remarks(func[call].loc, Remark::CallResolvedOnce);
    // A dispatcher takes its last target without asking, and so do we: it is the one that 0 selects.
    let copy_for = |id: &Op| {
        let mut copy = func.clone();
        Builder::rewrite(module, &mut copy, |b, inst| {
            let (callee, _) = dispatcher(b.func, inst)
                .filter(|(found, object)| *object == receiver && std::rc::Rc::ptr_eq(found, &callee))?;
            let mut known = Function::clone(&callee);
            Builder::rewrite(module, &mut known, |inner, inst| {
                let is_id = inner.ty(inst) == Ty::I64 && matches!(inner.func[inst].op, Op::Load(_) | Op::Extract(1));
                is_id.then(|| inner.ins(id.clone(), &[], Ty::I64))
            });
            Some(opt::inline(b, &known, &b.func[inst].args.clone()))
        });
        copy
    };
    let mut whole = Function::new(func.method, func.role, Ty::VOID);
    let args: Vec<_> = func
        .params()
        .iter()
        .map(|&param| whole.add_param(Block::ENTRY, func[param].ty, func[param].name.clone()))
        .collect();
    let b = &mut Builder::new(module, &mut whole, Block::ENTRY, func[call].loc);
    let receiver = args[func.params().iter().position(|&param| param == receiver).expect("it is a parameter")];
    let is_set = b.is_set(receiver);
    let id = match b.ty(receiver) {
        Ty::DELEGATE => b.extract(receiver, 1),
        _ => b.conditional(is_set, |b| Ok(b.type_of(receiver)), |b| Ok(b.zero(Ty::I64))).expect("neither arm can fail"),
    };
    for known in ids.iter().map(Some).chain([None]) {
        let (then, otherwise, constant) =
            (b.func.add_block(), b.func.add_block(), b.ins(known.cloned().unwrap_or(Op::Const(0)), &[], Ty::I64));
        let is_it = if known.is_some() { b.compare(Compare::Eq, id, constant) } else { b.bool(true) };
        b.exit(crate::ir::ExitKind::Branch, Some(is_it), &[then, otherwise]);
        b.block = then;
        let result = opt::inline(b, &copy_for(&b.func[constant].op.clone()), &args);
        b.ret(result);
        b.block = otherwise;
    }
    opt::clean_up(module, &mut whole);
    *func = whole;
    true
}

/// Whether copies of the kernel would use the same regions of shared memory, and not each their own.
fn shares_one_layout(module: &Module, func: &Function) -> bool {
    func.insts()
        .filter(|&inst| matches!(func[inst].op, Op::AllocateShared(_)))
        .all(|inst| shared_region_owner(module, func[inst].loc).is_some())
}
