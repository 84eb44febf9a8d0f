//! Takes out the locks that no second thread can ask for.

use crate::analysis::Users;
use crate::ir::{Effects, FuncId, Function, Module, Op, Value};
use rustc_hash::FxHashMap;

/// Of the objects on the function's stack, as long as it does all the entering and leaving itself. Says whether any.
pub fn drop_locks_of_locals(module: &Module, func: &mut Function) -> bool {
    let is_on_local =
        |&inst: &Value| func[inst].op.lock().is_some() && matches!(func[func.base(func[inst].args[0])].op, Op::Slot(_));
    let mut locks: Vec<_> = func.insts().filter(is_on_local).collect();
    if locks.is_empty() || func.has_queries() {
        return false;
    }
    let users = Users::new(module, func);
    locks.retain(|&inst| stays_in_sight(module, func, &users, func.base(func[inst].args[0])));
    func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !locks.contains(inst)));
    !locks.is_empty()
}

fn stays_in_sight(module: &Module, func: &Function, users: &Users, object: Value) -> bool {
    users.of(object).all(|user| match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
        Some((cast, Op::Convert, _)) => stays_in_sight(module, func, users, cast),
        Some((_, Op::FieldAddress(_) | Op::Index | Op::Compare(_) | Op::Clear | Op::Load(_) | Op::Store(_), 0)) => true,
        Some((inst, op @ Op::Call(_), _)) => {
            !module.effects(op).any(Effects::LOCKS) && !module.types.holds_pointers(func[inst].ty)
        }
        Some((_, op, _)) => op.lock().is_some(),
        None => false,
    })
}

/// For a kernel whose code outside its parallel loops runs on one thread. It gets its own copies of the methods that lock.
///
/// A loop may then take a lock that the code around it holds. In .NET that would be a deadlock, or the same thread.
pub fn drop_sequential_locks(module: &Module, kernel: FuncId) {
    let mut copies = FxHashMap::from_iter([(kernel, kernel)]);
    let mut work = vec![kernel];
    while let Some(id) = work.pop() {
        module.edit(id, |func| {
            for inst in func.insts().collect::<Vec<_>>() {
                let Op::Call(callee) = func[inst].op else { continue };
                if module.effects_of(callee).any(Effects::LOCKS) {
                    func[inst].op = Op::Call(*copies.entry(callee).or_insert_with(|| {
                        let copy = module.add(Function::clone(&module.function(callee)));
                        work.push(copy);
                        copy
                    }));
                }
            }
            drop_locks(func);
        });
    }
}

/// All that the function itself enters and leaves.
pub fn drop_locks(func: &mut Function) {
    for block in func.block_ids() {
        let mut insts = func.take_insts(block);
        insts.retain(|&inst| func[inst].op.lock().is_none());
        func[block].insts = insts;
    }
}
