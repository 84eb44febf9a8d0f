//! Drops the stores of references that nothing loads again, so that objects which only hold each other can leave the arena.
//! A closure and the LINQ chain that it keeps in a variable are such a pair.
//!
//! Legality: the object that is stored into is made here, and all its uses are in sight: loads and stores at constant
//! offsets, and stores of the object itself that are dropped too.

use crate::analysis::Users;
use crate::ir::{Function, Module, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Default)]
struct Uses {
    loaded: Vec<Range<i64>>,
    /// The stores that put its address somewhere.
    kept_by: Vec<Value>,
}

pub fn drop_unread_links(module: &Module, func: &mut Function) -> bool {
    if !func.has(|op| *op == Op::Allocate) {
        return false;
    }
    let users = Users::new(module, func);
    let made = func.insts().filter(|&inst| func[inst].op == Op::Allocate);
    let mut objects: FxHashMap<_, _> =
        made.filter_map(|object| Some((object, uses_of(module, func, &users, object)?))).collect();
    let is_unread = |objects: &FxHashMap<Value, Uses>, store: Value| {
        bytes_of(module, func, store, func[store].args[1]).is_some_and(|(object, stored)| {
            let is_apart = |loaded: &Range<i64>| loaded.end <= stored.start || stored.end <= loaded.start;
            objects.get(&object).is_some_and(|uses| uses.loaded.iter().all(is_apart))
        })
    };
    loop {
        let is_lost = |(_, uses): &(&Value, &Uses)| !uses.kept_by.iter().all(|&store| is_unread(&objects, store));
        let lost: Vec<_> = objects.iter().filter(is_lost).map(|(&object, _)| object).collect();
        if lost.is_empty() {
            break;
        }
        lost.iter().for_each(|object| _ = objects.remove(object));
    }
    let dropped: FxHashSet<_> = objects.values().flat_map(|uses| &uses.kept_by).collect();
    drop(users);
    func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !dropped.contains(inst)));
    !dropped.is_empty()
}

/// The object that a load or a store of this value touches, and which of its bytes.
fn bytes_of(module: &Module, func: &Function, access: Value, value: Value) -> Option<(Value, Range<i64>)> {
    let (object, offset) = func.constant_offset(module.types, func[access].args[0])?;
    Some((object, offset..offset + i64::from(module.types.size(func[value].ty))))
}

fn uses_of(module: &Module, func: &Function, users: &Users, object: Value) -> Option<Uses> {
    let (mut uses, mut work) = (Uses::default(), vec![object]);
    while let Some(value) = work.pop() {
        for user in users.of(value) {
            match user.map(|(inst, position)| (inst, &func[inst].op, position))? {
                (inst, Op::Convert | Op::FieldAddress(_) | Op::Aggregate, _) if func[inst].ty.primitive().is_none() => {
                    work.push(inst)
                }
                (load, Op::Load(_), _) => uses.loaded.push(bytes_of(module, func, load, load)?.1),
                (store, Op::Store(_), 1) => uses.kept_by.push(store),
                (_, Op::Store(_) | Op::Compare(_), _) => {}
                _ => return None,
            }
        }
    }
    Some(uses)
}
