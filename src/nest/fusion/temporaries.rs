//! Arrays that the program makes, and that only its parallel loops use, element by element.
//!
//! One that a single unit uses is not needed if each point touches just one element, which no other point does: a local
//! takes its place. Legality: the local starts as zero, so either the array is new each time that the unit runs, or each
//! point writes before it reads. In the second case the originals must never need what a fused run has left unwritten, so
//! whether their ranges cover each other must not change from run to run.

use super::Planner;
use super::independence::{Pairs, require_own_elements};
use super::unit::{Kind, Unit, with_accesses};
use crate::analysis::{Atom, Element, Loops, Memory, Users, is_computable};
use crate::ir::{Access, Binary, Block, Builder, Function, Inst, Module, Op, Value};
use crate::nest::Draft;
use crate::opt;
use indexmap::IndexMap;

/// Each array, with the parallel loops that take it.
pub struct Temporaries(IndexMap<Value, Vec<Value>>);

impl Temporaries {
    pub fn new(module: &Module, func: &Function) -> Temporaries {
        let users = Users::new(module, func);
        Temporaries(func.insts().filter_map(|array| Some((array, loops_of(module, func, &users, array)?))).collect())
    }

    pub fn contains(&self, array: Value) -> bool {
        self.0.contains_key(&array)
    }
}

/// The allocation of an array that has just been made, if its elements hold no references.
pub fn allocation_of(module: &Module, func: &Function, array: Value) -> Option<Value> {
    let (element, _) = module.types.as_array(func[array].ty).filter(|_| func[array].op == Op::Aggregate)?;
    Some(func[array].args[0]).filter(|&data| func[data].op == Op::Allocate && !module.types.holds_pointers(element))
}

/// Makes one value, just after the allocation, of the arrays that different loops have made of the same memory.
pub fn merge_views(module: &Module, func: &mut Function) {
    let source = func.clone();
    let (loops, mut views) = (Loops::new(&source), IndexMap::new());
    for (array, data) in source.insts().filter_map(|array| Some((array, allocation_of(module, &source, array)?))) {
        let Inst { args, ty, loc, .. } = &source[array];
        if !args[1..].iter().all(|&length| comes_before(&loops, length, data)) {
            continue;
        }
        let first = *views.entry((args, ty)).or_insert_with(|| {
            let block = loops.block_of(data).expect("an instruction is in a block");
            let position = func[block].insts.iter().position(|&inst| inst == data).expect("it is in its block");
            Builder::insert(module, func, block, position + 1, *loc, |b| b.ins(Op::Aggregate, args, *ty))
        });
        func.replace(array, first);
        func.blocks.iter_mut().for_each(|block| block.insts.retain(|&inst| inst != array));
    }
    func.apply_replacements();
}

pub fn comes_before(loops: &Loops, value: Value, inst: Value) -> bool {
    let (Some(home), Some(block)) = (loops.block_of(value), loops.block_of(inst)) else { return true };
    let position = |value| loops.func[block].insts.iter().position(|&own| own == value);
    if home == block { position(value) < position(inst) } else { loops.graph.dominates(home, block) }
}

/// Whether an instruction takes an address only to compare it, as a test for overlap does.
pub fn only_measures(func: &Function, users: &Users, inst: Value) -> bool {
    let is_number = func[inst].ty.is_integer() && matches!(func[inst].op, Op::Convert | Op::Binary(Binary::Add));
    matches!(func[inst].op, Op::Compare(_))
        || is_number && users.of(inst).all(|user| user.is_some_and(|(user, _)| only_measures(func, users, user)))
}

fn loops_of(module: &Module, func: &Function, users: &Users, array: Value) -> Option<Vec<Value>> {
    let data = allocation_of(module, func, array)?;
    let is_plain = |(user, _): (Value, usize)| user == array || only_measures(func, users, user);
    users.of(data).all(|user| user.is_some_and(is_plain)).then_some(())?;
    let as_loop = |user: Option<(Value, usize)>| {
        let (inst, position) = user?;
        let Op::Parallel(nest) = &func[inst].op else { return None };
        let body = module.function(nest.body);
        addresses_in(module, &body, body.params()[position - nest.dims.len()]).map(|_| inst)
    };
    users.of(array).map(as_loop).collect()
}

/// The addresses of the elements of an array that a body loads and stores. `None` if it does anything else with them.
pub fn addresses_in(module: &Module, body: &Function, array: Value) -> Option<Vec<Value>> {
    fn only_accessed(body: &Function, users: &Users, address: Value) -> bool {
        users.of(address).all(|user| match user.map(|(inst, position)| (inst, &body[inst].op, position)) {
            Some((_, Op::Load(Access::Plain) | Op::Store(Access::Plain), 0)) => true,
            Some((part, Op::FieldAddress(_), _)) => only_accessed(body, users, part),
            _ => false,
        })
    }
    let (users, mut addresses) = (Users::new(module, body), Vec::new());
    for part in users.of(array) {
        let (part, _) = part.filter(|&(part, _)| matches!(body[part].op, Op::Extract(_)))?;
        for user in users.of(part).filter(|_| body[part].op == Op::Extract(0)) {
            match user.map(|(inst, _)| (inst, &body[inst].op))? {
                (address, Op::Index) if only_accessed(body, &users, address) => addresses.push(address),
                (_, Op::Compare(_)) => {}
                _ => return None,
            }
        }
    }
    Some(addresses)
}

impl Planner<'_> {
    /// The temporaries that a draft takes and that only these members use, each with its parameter.
    pub(super) fn private_to(&self, members: std::ops::Range<usize>, draft: &Draft) -> Vec<(Value, Value)> {
        let is_member =
            |nest: &Value| self.run[members.clone()].iter().any(|member| member.nests().any(|own| own == *nest));
        let is_private = |(array, _): &(Value, Value)| {
            self.temporaries.0.get(array).is_some_and(|nests| nests.iter().all(is_member))
        };
        draft.captures.iter().copied().zip(draft.captured().iter().copied()).filter(is_private).collect()
    }

    /// Whether a zeroed slot of a function can stand for an element of an array, each time that a unit runs.
    pub(super) fn can_start_as_zero(&self, unit: &Unit, array: Value, (func, slot): (&Function, Value)) -> bool {
        let nest = self.run[unit.members.start].nest;
        let Some(id) = self.loops.around(nest).filter(|&id| !self.loops.is_inside(array, id)).last() else {
            return true;
        };
        let is_outside =
            |value: Value| value.index() < self.loops.func.values.len() && !self.loops.is_inside(value, id);
        unit.coverage.iter().all(|&test| is_computable(self.b.func, test, is_outside))
            && !is_read_first(self.b.module, func.clone(), slot)
    }
}

fn is_read_first(module: &Module, mut func: Function, slot: Value) -> bool {
    let first = func.add_param(Block::ENTRY, module.types.pointee(func[slot].ty).expect("a slot is an address"), None);
    Builder::insert(module, &mut func, Block::ENTRY, 0, crate::ir::Loc::NONE, |b| b.store(slot, first));
    opt::clean_up(module, &mut func);
    func.operands().any(|operand| operand == first)
}

/// Puts a slot in the place of the one element of an array that a point touches. Gives the slot and that element.
pub fn localize(module: &Module, draft: &mut Draft, kind: Kind, array: Value) -> Option<(Value, Element)> {
    let addresses = addresses_in(module, &draft.body, array)?;
    let element = with_accesses(module, &draft.body, |affine, all| {
        let mut own = all.into_iter().filter(|access| access.memory == Memory::Array(array));
        let first = own.next()?.element?;
        let is_fixed = |atom| match atom {
            Atom::Value(value) => draft.indices().contains(&value) || draft.is_uniform(value),
            Atom::Iteration(id) => kind == Kind::Reduction && affine.loops.parent(id).is_none(),
        };
        let is_only = own.all(|access| access.element.is_some_and(|element| element.index == first.index));
        (is_only && first.index.atoms().all(is_fixed)).then_some(first)
    })?;
    let slot = draft.body.add(Op::Slot(1), &[], draft.body[addresses[0]].ty, crate::ir::Loc::NONE);
    for address in addresses {
        draft.body.replace(address, slot);
    }
    draft.body.apply_replacements();
    draft.body[slot].name = None;
    Some((slot, element))
}

/// Has a body take only the lengths of an array that it no longer indexes. `None` if it still looks at the address.
pub fn forget(planner: &mut Planner, draft: &mut Draft, array: Value, param: Value) -> Option<()> {
    let (module, lengths) = (planner.b.module, planner.b.func[array].args[1..].to_vec());
    opt::clean_up(module, &mut draft.body);
    let lengths: Vec<_> = lengths.into_iter().map(|length| draft.capture(&planner.b, length)).collect();
    Builder::rewrite(module, &mut draft.body, |b, inst| match b.func[inst].op {
        Op::Extract(field @ 1..) if b.func[inst].args[0] == param => Some(lengths[field as usize - 1]),
        _ => None,
    });
    draft.drop_unused_captures(module);
    (!draft.captures.contains(&array)).then_some(())
}

pub fn keep_in_locals(planner: &mut Planner, unit: &mut Unit) {
    for (array, param) in planner.private_to(unit.members.clone(), &unit.draft) {
        if let Some(smaller) = without(planner, unit, array, param) {
            *unit = smaller;
        }
    }
}

fn without(planner: &mut Planner, unit: &Unit, array: Value, param: Value) -> Option<Unit> {
    let mut smaller = unit.clone();
    let (slot, _) = localize(planner.b.module, &mut smaller.draft, unit.kind, param)?;
    planner.can_start_as_zero(unit, array, (&smaller.draft.body, slot)).then_some(())?;
    match unit.kind {
        Kind::Map => require_own_elements(planner, &mut smaller, [&unit.draft; 2], Pairs::Of(array))?,
        // Its iterations run in order and share the slot, so each must write before it reads.
        Kind::Reduction => (!is_read_first(planner.b.module, smaller.draft.body.clone(), slot)).then_some(())?,
    }
    forget(planner, &mut smaller.draft, array, param)?;
    opt::forward_stores(planner.b.module, &mut smaller.draft.body);
    smaller.left_out.push((array, false));
    planner.can_test(&smaller.tests).then_some(smaller)
}

/// Moves the `new` of each temporary down to the branch that uses it, but into no loop.
pub fn make_where_used(module: &Module, func: &mut Function) {
    let source = func.clone();
    let (loops, users) = (Loops::new(&source), Users::new(module, &source));
    for (array, nests) in Temporaries::new(module, &source).0 {
        let (data, home) = (source[array].args[0], loops.block_of(array).expect("an instruction is in a block"));
        let blocks: Vec<_> = nests.iter().filter_map(|&nest| loops.block_of(nest)).collect();
        let is_above_all = |&block: &Block| blocks.iter().all(|&user| loops.graph.dominates(block, user));
        let is_in_same_loops =
            |&block: &Block| loops.ids().all(|id| loops[id].contains(block) == loops[id].contains(home));
        let mut above = std::iter::successors(blocks.first().copied(), |&block| loops.graph.parent(block));
        let lowest = above.find(|block| is_above_all(block) && is_in_same_loops(block));
        if let Some(block) = lowest.filter(|&block| block != home && users.of(data).count() == 1) {
            func.blocks.iter_mut().for_each(|block| block.insts.retain(|&inst| inst != array && inst != data));
            func[block].insts.splice(0..0, [data, array]);
        }
    }
}
