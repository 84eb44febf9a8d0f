//! Keeps in SSA values the fields, statics and captured variables that a program uses between its loops. The host then
//! knows which of two swapped arrays a loop gets, and each loop sees plain parameters.
//!
//! Legality: a load takes the value that was last stored if nothing else can write the variable: no loop, no callee, and
//! no store through another reference that may be to the same object. The stores stay, unless `write_back` moves them.

mod choices;
mod places;
mod write_back;

use super::{Draft, inline_helpers, normalize, rewrite_nests};
use crate::analysis::{Users, reachable};
use crate::ir::{Block, Builder, Effects, Function, Module, Op, Value};
use crate::opt;
use places::{Places, Root, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each round can show which object the next field is of, as in `this.grid.Cells`.
const MAX_ROUNDS: usize = 6;
const MAX_STATIC_BYTES: u32 = 32;

/// `statics` are the program's parameters that are the address of a static field.
pub fn promote_variables(module: &Module, func: &mut Function, statics: &[Value]) {
    choices::select_small_rows(module, func);
    if statics.is_empty() && !uses_fields(module, func) || has_foreign_code(module, func) {
        return;
    }
    inline_helpers(module, func);
    let mut first_loads = FxHashSet::default();
    let unwritten = Places::new(module, func, statics, &first_loads).statics_that_only_it_writes();
    rewrite_nests(module, func, |b, draft| {
        pass_by_value(b, draft, &unwritten);
        normalize(b, draft);
        draft.drop_unused_captures(module);
        true
    });
    for _ in 0..MAX_ROUNDS {
        let source = func.clone();
        let places = Places::new(module, &source, statics, &first_loads);
        if !forward_stores(module, func, &places, &mut first_loads) && !choices::follow_objects(module, func, &places) {
            drop_unread_stores(module, func, &places);
            break;
        }
        opt::clean_up(module, func);
    }
    opt::optimize_locally(module, func);
    opt::merge_equal_params(module, func);
    write_back::write_back_late(module, func, statics, &first_loads);
}

fn uses_fields(module: &Module, func: &Function) -> bool {
    let is_field =
        |op: &Op| matches!(op, Op::FieldAddress(field) if module.types.class_of_image(field.owner).is_some());
    let callees: Vec<_> = func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect();
    func.has(is_field) || reachable(module, &callees).into_iter().any(|id| module.function(id).has(is_field))
}

/// Native code may read or write any field of an object that it gets.
fn has_foreign_code(module: &Module, func: &Function) -> bool {
    func.has(|op| module.effects(op).any(Effects::FOREIGN | Effects::DISPATCHES))
}

/// Has the parent load those of these statics that a loop takes.
fn pass_by_value(b: &mut Builder, draft: &mut Draft, statics: &[Value]) {
    for position in 0..draft.captures.len() {
        let (address, param) = (draft.captures[position], draft.captured()[position]);
        if !statics.contains(&address) || b.types().size(b.pointee(address)) > MAX_STATIC_BYTES {
            continue;
        }
        let value = b.load(address);
        b.func[value].name = b.func[address].name.clone();
        let captured = draft.capture(b, value);
        let copy = Builder::insert(b.module, &mut draft.body, Block::ENTRY, 0, b.loc, |b| b.spill(captured));
        draft.body.replace(param, copy);
        draft.body.apply_replacements();
    }
}

/// Gives each variable a slot, which every store updates too and every load reads. Cleaning up then promotes the slots.
fn forward_stores(module: &Module, func: &mut Function, places: &Places, first_loads: &mut FxHashSet<Value>) -> bool {
    let is_loaded_again = |variable: &Variable| variable.loads.iter().any(|load| !first_loads.contains(load));
    let variables: Vec<_> = places.variables().into_iter().filter(is_loaded_again).collect();
    let mut slots = FxHashMap::default();
    for variable in &variables {
        let (slot, first_load) = variable.mirror(func, places);
        first_loads.extend(first_load);
        slots.extend(variable.loads.iter().chain(&variable.stores).map(|&inst| (inst, slot)));
    }
    Builder::rewrite(module, func, |b, inst| {
        let &slot = slots.get(&inst).filter(|_| !first_loads.contains(&inst))?;
        if matches!(b.func[inst].op, Op::Load(_)) {
            return Some(b.load(slot));
        }
        b.store(slot, b.func[inst].args[1]);
        None
    })
}

/// Of an object that was made here and does not get out, such as a closure that a loop needs for one of its variables.
fn drop_unread_stores(module: &Module, func: &mut Function, places: &Places) {
    let users = Users::new(module, places.func);
    for variable in places.variables() {
        let gets_out = || {
            let usage = users.trace(variable.object).usage;
            usage.captures || usage.returns
        };
        if variable.root == Root::Made && !places.is_read(variable.holder) && !gets_out() {
            func.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !variable.stores.contains(inst)));
        }
    }
}
