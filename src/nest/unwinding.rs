//! Copies methods so that a failed check returns from them, and from their callers, where it would have ended the thread.
//!
//! The fault waits in the thread's context, for the loop's body to record it with its [rank](super::ranks).

use crate::analysis::reachable;
use crate::ir::{Builder, Effects, Fault, FuncId, Function, Module, Op, Order, Value};
use crate::opt;
use crate::types::Ty;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The copies that have been made.
#[derive(Default)]
pub struct Unwinding(FxHashMap<FuncId, FuncId>);

/// Whether all that can fail in a function, and in what it calls, is a check for which `fits` is true.
pub fn can_unwind(module: &Module, func: &Function, fits: impl Fn(&Fault) -> bool) -> bool {
    let is_fine = |func: &Function| {
        !func.has(|op| match op {
            Op::Fault(fault) => !fits(fault),
            Op::Call(_) => false,
            _ => module.effects(op).any(Effects::FAULTS),
        })
    };
    let callees: Vec<_> = func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect();
    is_fine(func) && reachable(module, &callees).into_iter().all(|id| is_fine(&module.function(id)))
}

pub fn failing_callee(module: &Module, op: &Op) -> Option<FuncId> {
    if let &Op::Call(callee) = op { module.effects(op).any(Effects::FAULTS).then_some(callee) } else { None }
}

pub fn has_deferred_fault(b: &mut Builder) -> Value {
    b.native("hyb::has_deferred_fault", Effects::FAULTS | Effects::CONTEXT, &[], Ty::BOOL)
}

impl Unwinding {
    /// Makes a function call copies. It must look for a deferred fault after each such call.
    pub fn redirect_calls(&mut self, module: &Module, func: &mut Function) {
        for inst in func.insts().collect::<Vec<_>>() {
            if let Some(callee) = failing_callee(module, &func[inst].op) {
                func[inst].op = Op::Call(self.copy_of(module, callee));
            }
        }
    }

    fn copy_of(&mut self, module: &Module, id: FuncId) -> FuncId {
        if let Some(&copy) = self.0.get(&id) {
            return copy;
        }
        let mut func = Function::clone(&module.function(id));
        func.label = Some(format!("{}_unwinding", module.types.method_name(func.method)));
        let copy = module.add(func.clone());
        module.set_summary(copy, module.summary(id).as_deref().expect("a callee has a summary").clone());
        self.0.insert(id, copy);
        opt::remove_needless_checks(&mut func);
        opt::version_loops(module, &mut func);
        Builder::rewrite(module, &mut func, |b, inst| {
            let data = b.func[inst].clone();
            let (result, fails) = match &data.op {
                Op::Fault(_) => (b.nothing(), data.args[0]),
                op if failing_callee(module, op).is_some() => {
                    (b.ins(op.clone(), &data.args, data.ty), has_deferred_fault(b))
                }
                _ => return None,
            };
            let (leaves, goes_on) = (b.func.add_block(), b.func.add_block());
            b.exit(crate::ir::ExitKind::Branch, Some(fails), &[leaves, goes_on]);
            b.block = leaves;
            if let Op::Fault(fault) = &data.op {
                b.ins(
                    Op::Record(Rc::new(Fault { order: Order::Deferred, ..Fault::clone(fault) })),
                    &data.args[1..],
                    Ty::VOID,
                );
            }
            let nothing = b.zero(b.func.result);
            b.ret(nothing);
            b.block = goes_on;
            Some(result)
        });
        self.redirect_calls(module, &mut func);
        opt::clean_up(module, &mut func);
        module.define(copy, func);
        copy
    }
}
