//! Takes the variables that a loop's body keeps at fixed addresses out of memory. Each number in a struct is one.

use crate::analysis::{Numbers, Users};
use crate::ir::{Access, Block, Builder, Effects, Function, Module, Op, Value};
use crate::nest::Draft;
use crate::opt;
use crate::types::{Field, Storage, Ty, TyKind};
use indexmap::IndexMap;

const MAX_VARIABLES: usize = 128;

#[derive(Clone, Copy)]
pub struct Variable {
    /// In the parent: its address, and what it holds before the loop.
    pub address: Value,
    pub initial: Value,
    /// In the body: what it holds when an iteration starts, which is a parameter, and when that ends.
    pub before: Value,
    pub after: Value,
    /// Among the operands of [`Variables::end`].
    pub position: usize,
}

pub struct Variables {
    list: Vec<Variable>,
    /// An instruction at the body's end that takes all the last values, and must be taken out again.
    pub end: Value,
}

/// A value that an address is a constant number of bytes from, and that number.
pub fn place_of(module: &Module, func: &Function, numbers: &Numbers, address: Value) -> (Value, i64) {
    let (base, offset) = func.constant_offset(module.types, address).unwrap_or((address, 0));
    (numbers.of(base), offset)
}

/// The slot that stands for each variable, and its address in the parent.
type Slots = IndexMap<(Value, i64), (Value, Value)>;

impl Variables {
    pub fn promote(parent: &mut Builder, draft: &mut Draft, accesses: &[Value]) -> Option<Variables> {
        let (module, source, mut slots) = (parent.module, draft.clone(), Slots::new());
        let (numbers, mut to_parent, mut fits) = (Numbers::new(&source.body), source.to_parent(), true);
        Builder::rewrite(module, &mut draft.body, |b, inst| {
            let address = accesses.contains(&inst).then(|| source.body[inst].args[0])?;
            let (place, address) =
                (place_of(module, &source.body, &numbers, address), to_parent.value(parent, address));
            let (stored, mut splitter) = (b.func[inst].args.get(1).copied(), Splitter { parent, slots: &mut slots });
            let result = splitter.access(b, place, address, stored);
            fits &= result.is_some();
            result
        });
        let size =
            |slot: Value| i64::from(module.types.size(module.types.pointee(draft.body[slot].ty).expect("an address")));
        let overlaps = |(&(base, offset), &(slot, _)): (&(Value, i64), &(Value, Value))| {
            slots.keys().any(|&(other, at)| other == base && offset < at && at < offset + size(slot))
        };
        (fits && slots.len() <= MAX_VARIABLES && !slots.iter().any(overlaps)).then_some(())?;

        let (last, mut list) = (opt::unify_returns(&mut draft.body)?, Vec::new());
        for (position, &(slot, address)) in slots.values().enumerate() {
            let initial = parent.load(address);
            draft.captures.push(initial);
            let before = draft.body.add_param(Block::ENTRY, parent.ty(initial), None);
            Builder::insert(module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| b.store(slot, before));
            list.push(Variable { address, initial, before, after: before, position });
        }
        let b = &mut Builder::new(module, &mut draft.body, last, parent.loc);
        let values: Vec<_> = slots.values().map(|&(slot, _)| b.load(slot)).collect();
        let end = b.native("end of iteration", Effects::WRITES, &values, Ty::VOID);
        flatten(module, &mut draft.body);
        draft.body.insts().any(|inst| inst == end).then_some(())?;
        list.iter_mut().for_each(|variable| variable.after = draft.body[end].args[variable.position]);
        Some(Variables { list, end })
    }

    pub fn changed(&self) -> impl Iterator<Item = Variable> {
        self.list.iter().copied().filter(|variable| variable.after != variable.before)
    }
}

struct Splitter<'a, 'b> {
    parent: &'a mut Builder<'b>,
    slots: &'a mut Slots,
}

impl Splitter<'_, '_> {
    /// Loads or stores the variables at an address of the parent. `None` if one is seen as two types.
    fn access(&mut self, b: &mut Builder, place: (Value, i64), address: Value, stored: Option<Value>) -> Option<Value> {
        let (types, ty) = (b.types(), self.parent.pointee(address));
        if !matches!(types.kind(ty), TyKind::Named(..)) || types.layout_or_opaque(ty).storage != Storage::Fields {
            let (slot, _) = *self.slots.entry(place).or_insert_with(|| (b.slot(ty), address));
            return (b.pointee(slot) == ty).then(|| match stored {
                Some(value) => b.store(slot, value),
                None => b.load(slot),
            });
        }
        let mut parts = Vec::new();
        for (field, index) in types.layout_or_opaque(ty).fields.iter().zip(0..) {
            let (address, part) =
                (self.parent.field_address(address, Field { owner: ty, index }), stored.map(|it| b.extract(it, index)));
            parts.push(self.access(b, (place.0, place.1 + i64::from(field.offset)), address, part)?);
        }
        Some(if stored.is_some() { b.nothing() } else { b.ins(Op::Aggregate, &parts, ty) })
    }
}

/// Leaves no struct and no short branch between a variable's values.
fn flatten(module: &Module, body: &mut Function) {
    opt::clean_up(module, body);
    opt::promote_structs(module, body);
    opt::reuse_loads(module, body);
    loop {
        opt::split_struct_params(module, body);
        opt::branches_to_selects_of_floats_too(module, body);
        if !Builder::rewrite(module, body, split_choice) {
            return opt::reuse_values(module, body);
        }
        opt::simplify(module, body);
    }
}

/// A choice of structs becomes a struct of choices.
fn split_choice(b: &mut Builder, inst: Value) -> Option<Value> {
    let (Op::Select, &[test, then, otherwise]) = (&b.func[inst].op, &b.func[inst].args[..]) else { return None };
    let is_struct =
        |&it: &Value| b.func[it].op == Op::Aggregate && matches!(b.types().kind(b.ty(it)), TyKind::Named(..));
    let count = b.func[[then, otherwise].into_iter().find(is_struct)?].args.len() as u32;
    let choose = |index| {
        let [then, otherwise] = [then, otherwise].map(|whole| b.extract(whole, index));
        b.select(test, then, otherwise)
    };
    let parts: Vec<_> = (0..count).map(choose).collect();
    Some(b.ins(Op::Aggregate, &parts, b.ty(inst)))
}

/// The plain loads and stores through a captured pointer or array. `None` if the body does anything else with its memory.
pub fn direct_accesses(func: &Function, users: &Users, captured: Value) -> Option<Vec<Value>> {
    let (mut found, mut work) = (Vec::new(), vec![captured]);
    while let Some(value) = work.pop() {
        for user in users.of(value) {
            let (inst, position) = user?;
            match (&func[inst].op, position) {
                (Op::Extract(1..) | Op::Compare(_), _) => {}
                (Op::Convert, _) if func[inst].ty.primitive().is_some() => return None,
                (Op::Extract(0) | Op::Convert | Op::FieldAddress(_) | Op::Index, 0) => work.push(inst),
                (Op::Load(Access::Plain) | Op::Store(Access::Plain), 0) => found.push(inst),
                _ => return None,
            }
        }
    }
    Some(found)
}

/// The memory that a captured pointer or array leads into.
pub fn root_of(func: &Function, capture: Value) -> Value {
    let is_array =
        func[capture].op == Op::Aggregate && func[capture].args[1..].iter().all(|&it| func[it].ty.is_integer());
    func.base(if is_array { func[capture].args[0] } else { capture })
}
