//! Gives a loop's body its own copy of the small arrays that it captures, so that it can see their lengths and elements.
//!
//! Legality: such an array is constant, or was filled just before the loop, and nothing else can lead to it or write it.

use super::Draft;
use crate::analysis::Users;
use crate::ir::{Access, Block, Builder, Op, Value};
use crate::opt::Recomputer;

const MAX_ELEMENTS: u64 = 64;

pub fn copy_small_arrays(parent: &mut Builder, draft: &mut Draft) {
    for position in 0..draft.captures.len() {
        let (param, capture) = (draft.captured()[position], draft.captures[position]);
        let is_constant = |&value: &Value| parent.func[value].op.is_constant();
        let (Op::Aggregate, [data, lengths @ ..]) = (&parent.func[capture].op, &parent.func[capture].args[..]) else {
            continue;
        };
        let stores = if is_constant(data) { Some(Vec::new()) } else { stores_to(parent, draft, position) };
        let Some(stores) = stores.filter(|_| lengths.iter().all(is_constant)) else { continue };
        let values: Vec<_> = stores.iter().map(|&store| draft.capture(parent, parent.func[store].args[1])).collect();
        let copy = Builder::insert(parent.module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| {
            let mut recomputer = Recomputer::new(parent.func, &[], &[]);
            for (&store, value) in stores.iter().zip(values) {
                let address = recomputer.value(b, parent.func[store].args[0]);
                b.store(address, value);
            }
            recomputer.value(b, capture)
        });
        draft.body.replace(param, copy);
        draft.body.apply_replacements();
        draft.captures[position] = parent.zero(parent.ty(capture));
    }
}

/// Those that fill an array which the parent has just made, as in `int[] offsets = { -1, 1, -width, width }`.
fn stores_to(parent: &Builder, draft: &Draft, position: usize) -> Option<Vec<Value>> {
    let (types, func, array) = (parent.types(), &*parent.func, draft.captures[position]);
    let (data, block) = (func[array].args[0], &func[parent.block].insts);
    let holds_numbers = types.as_array(func[array].ty)?.0.primitive().is_some();
    if func[data].op != Op::Allocate || !holds_numbers || func.bits(func[data].args[0])? > MAX_ELEMENTS {
        return None;
    }
    let leads_there = |value: Value| value == array || func.base(value) == data;
    let mut stores = Vec::new();
    for &inst in &block[block.iter().position(|&inst| inst == data)?..] {
        let args = &func[inst].args;
        match func[inst].op {
            _ if inst == array || !args.iter().any(|&arg| leads_there(arg)) => {}
            Op::Index | Op::Load(Access::Plain) => {}
            Op::Store(Access::Plain) if !leads_there(args[1]) && func.constant_offset(types, args[0]).is_some() => {
                stores.push(inst)
            }
            _ => return None,
        }
    }
    let usage = Users::new(parent.module, &draft.body).trace(draft.captured()[position]).usage;
    let is_alone = draft.captures.iter().filter(|&&capture| leads_there(capture)).count() == 1;
    (is_alone && !usage.may_write() && !usage.captures).then_some(stores)
}
