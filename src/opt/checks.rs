//! Removes a check that an equal one has already made on every path.

use crate::ir::{Effects, Function, Graph, Op, Value, Values};
use crate::types::Ty;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn remove_repeated_checks(func: &mut Function) {
    // Equal pure computations get one number. They are not merged, which would only add temporaries to the output.
    let mut numbers: Vec<Value> = (0..func.values.len() as u32).map(Value).collect();
    let mut known = FxHashMap::<(Op, Values, Ty), Value>::default();
    let (mut passed, mut scopes) = (FxHashSet::default(), Vec::<Vec<Value>>::new());
    for (block, is_leaving) in Graph::new(func).walk() {
        if is_leaving {
            scopes.pop().into_iter().flatten().for_each(|condition| _ = passed.remove(&condition));
            continue;
        }
        let mut scope = Vec::new();
        let mut insts = std::mem::take(&mut func[block].insts);
        insts.retain(|&inst| {
            let data = &func[inst];
            let args: Values = data.args.iter().map(|arg| numbers[arg.index()]).collect();
            if matches!(data.op, Op::Fault(_)) && func.bits(args[0]).is_none() {
                let is_new = passed.insert(args[0]);
                scope.extend(is_new.then_some(args[0]));
                return is_new;
            }
            if data.op.own_effects() == Effects::NONE && data.op.callees().is_empty()
                || matches!(data.op, Op::Register(..))
            {
                numbers[inst.index()] = *known.entry((data.op.clone(), args, data.ty)).or_insert(inst);
            }
            true
        });
        func[block].insts = insts;
        scopes.push(scope);
    }
}
