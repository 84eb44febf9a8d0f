//! Which of the pointers and integers that the host passes are used as addresses. The runtime checks those before a
//! launch, and leaves alone the ones that are only carried, such as handles.
//!
//! Each access is followed backwards to parameters and fields. A field stands for that field of every value.

use super::incoming::{Incoming, Located};
use crate::ir::{Binary, Effects, ExitKind, FuncId, Function, Module, Op, Value};
use crate::types::{Field, Ty, TyKind, Types};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many loads lie between a value and an address: 0 if it is the address, 1 if it points to one.
type Depth = u8;

/// Enough for a `ref` to a jagged array of addresses.
const MAX_DEPTH: Depth = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Value(Located),
    Field(Field),
}

#[derive(Default)]
pub struct Addresses(FxHashSet<(Holder, Depth)>);

impl Addresses {
    pub fn new(module: &Module, functions: &[FuncId]) -> Addresses {
        let mut search = Search {
            module,
            incoming: Incoming::new(module, functions),
            stored: FxHashMap::default(),
            returned: FxHashMap::default(),
            found: FxHashSet::default(),
            work: Vec::new(),
        };
        functions.iter().for_each(|&id| search.survey(id));
        while let Some((holder, depth)) = search.work.pop() {
            match holder {
                Holder::Value(value) => search.follow(value, depth),
                Holder::Field(_) => search.follow_stores(holder, depth),
            }
        }
        let is_from_host = |holder: &Holder| match *holder {
            Holder::Value((id, value)) => module.function(id)[value].op == Op::Param,
            Holder::Field(_) => true,
        };
        Addresses(search.found.into_iter().filter(|(holder, _)| is_from_host(holder)).collect())
    }

    /// Whether a parameter is such an address, or leads to some through arrays and references.
    pub fn has_parameter(&self, types: &Types, param: Located, declared: Ty) -> bool {
        depth_of_number(types, declared).is_some_and(|depth| self.0.contains(&(Holder::Value(param), depth)))
    }

    pub fn has_field(&self, types: &Types, field: Field) -> bool {
        let depth = depth_of_number(types, types.field(field).declared);
        depth.is_some_and(|depth| self.0.contains(&(Holder::Field(field), depth)))
    }
}

/// How many arrays and references lie around a pointer or a 64-bit integer.
fn depth_of_number(types: &Types, declared: Ty) -> Option<Depth> {
    match (types.kind(declared), types.resident_element(declared)) {
        (TyKind::Array(inner, _) | TyKind::ByRef(inner), _) | (_, Some(inner)) => {
            depth_of_number(types, inner)?.checked_add(1)
        }
        (TyKind::Pointer(_), _) => Some(0),
        _ => is_wide_integer(types.repr(declared)).then_some(0),
    }
}

fn is_wide_integer(ty: Ty) -> bool {
    ty.is_integer() && ty.bits() == 64
}

struct Search<'a> {
    module: &'a Module<'a>,
    incoming: Incoming,
    /// What is put in each field, and in the memory that the kernel makes.
    stored: FxHashMap<Holder, Vec<Located>>,
    returned: FxHashMap<FuncId, Vec<Value>>,
    found: FxHashSet<(Holder, Depth)>,
    work: Vec<(Holder, Depth)>,
}

impl Search<'_> {
    fn add(&mut self, holder: Holder, depth: Depth) {
        if depth <= MAX_DEPTH && self.found.insert((holder, depth)) {
            self.work.push((holder, depth));
        }
    }

    fn add_value(&mut self, (id, value): Located, depth: Depth) {
        let ty = self.module.function(id)[value].ty;
        if is_wide_integer(ty) || self.module.types.holds_pointers(ty) {
            self.add(Holder::Value((id, value)), depth);
        }
    }

    /// Starts at each access, and notes where values are kept.
    fn survey(&mut self, id: FuncId) {
        let (types, func) = (self.module.types, self.module.function(id));
        for inst in func.insts() {
            let (data, is_pointer) = (&func[inst], |value: Value| types.pointee(func[value].ty).is_some());
            match &data.op {
                Op::Load(_) => self.add_value((id, data.args[0]), 0),
                Op::Store(_) => {
                    self.add_value((id, data.args[0]), 0);
                    self.stored.entry(holder_at(id, &func, data.args[0])).or_default().push((id, data.args[1]));
                }
                Op::Convert if is_pointer(inst) && !is_pointer(data.args[0]) => self.add_value((id, inst), 0),
                Op::Native(native) if native.effects.any(Effects::MEMORY) => {
                    data.args.iter().filter(|&&arg| is_pointer(arg)).for_each(|&arg| self.add_value((id, arg), 0));
                }
                Op::Aggregate if types.as_array(data.ty).is_none() => {
                    for (&arg, index) in data.args.iter().zip(0..) {
                        self.stored.entry(Holder::Field(Field { owner: data.ty, index })).or_default().push((id, arg));
                    }
                }
                _ => {}
            }
        }
        let exits = func.blocks.iter().map(|block| &block.exit).filter(|exit| exit.kind == ExitKind::Return);
        self.returned.insert(id, exits.filter_map(|exit| exit.value).collect());
    }

    fn follow(&mut self, (id, value): Located, depth: Depth) {
        let (types, func) = (self.module.types, self.module.function(id));
        let args = &func[value].args[..];
        let is_array = |value: Value| types.as_array(func[value].ty).is_some();
        let sources = match func[value].op {
            Op::Param => {
                return self.incoming.to((id, value)).to_vec().into_iter().for_each(|arg| self.add_value(arg, depth));
            }
            Op::Call(callee) => {
                let results = self.returned.get(&callee).cloned().unwrap_or_default();
                return results.into_iter().for_each(|result| self.add_value((callee, result), depth));
            }
            Op::Load(_) => return self.add_value((id, args[0]), depth + 1),
            Op::FieldAddress(field) if depth > 0 => return self.add(Holder::Field(field), depth - 1),
            Op::Slot(_) | Op::Allocate | Op::AllocateShared(_) if depth > 0 => {
                return self.follow_stores(Holder::Value((id, value)), depth - 1);
            }
            Op::Extract(index) if !is_array(args[0]) => {
                return self.add(Holder::Field(Field { owner: func[args[0]].ty, index }), depth);
            }
            Op::Aggregate if is_array(value) => &args[..1],
            Op::Convert | Op::Bitcast | Op::Index | Op::FieldAddress(_) | Op::Extract(_) | Op::Binary(Binary::Sub) => {
                &args[..1]
            }
            Op::Select => &args[1..],
            // Unless one operand was a pointer, either may be the address and the other its offset.
            Op::Binary(Binary::Add | Binary::AddExact | Binary::And | Binary::Or) => {
                args.iter().find(|&&arg| was_pointer(types, &func, arg)).map_or(args, std::slice::from_ref)
            }
            _ => &[],
        };
        sources.iter().for_each(|&source| self.add_value((id, source), depth));
    }

    fn follow_stores(&mut self, holder: Holder, depth: Depth) {
        let values = self.stored.get(&holder).cloned().unwrap_or_default();
        values.into_iter().for_each(|value| self.add_value(value, depth));
    }
}

/// The field that an address is of, or else the value that it is an element of.
fn holder_at(id: FuncId, func: &Function, mut address: Value) -> Holder {
    loop {
        address = func.uncast(address);
        match func[address].op {
            Op::FieldAddress(field) => return Holder::Field(field),
            Op::Index => address = func[address].args[0],
            _ => return Holder::Value((id, address)),
        }
    }
}

fn was_pointer(types: &Types, func: &Function, mut number: Value) -> bool {
    while matches!(func[number].op, Op::Convert | Op::Binary(Binary::Add | Binary::Sub)) {
        number = func[number].args[0];
    }
    types.pointee(func[number].ty).is_some()
}
