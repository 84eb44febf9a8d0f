//! Takes apart an object that a program makes and shares with its loops. Most are closures: once a lambda assigns one captured
//! variable, such as `changed`, all of them lie in memory. Each field then gets memory of its own, which a loop sees as an array
//! of one element, and those that no loop assigns become SSA values.
//!
//! Legality: the program and the loops' bodies do nothing with the object but take the addresses of its fields.

use super::rewrite_nests;
use crate::analysis::Users;
use crate::ir::{Access, Block, Builder, Function, Module, Op, Value};
use crate::opt;
use crate::types::{Field, Storage, authors_name};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

pub fn split_shared_objects(module: &Module, func: &mut Function) {
    // An inner scope's closure holds the outer one's, which is free only once the inner is gone.
    while let objects = splittable(module, func)
        && !objects.is_empty()
    {
        capture_fields(module, func, &objects);
        let objects = splittable(module, func);
        give_fields_memory(module, func, &objects);
        opt::optimize_locally(module, func);
    }
}

fn splittable(module: &Module, func: &Function) -> FxHashSet<Value> {
    let (types, users) = (module.types, Users::new(module, func));
    let is_object = |&inst: &Value| {
        let image = types
            .pointee(func[inst].ty)
            .filter(|&image| types.class_of_image(image).is_some_and(|it| it != types.string));
        func[inst].op == Op::Allocate
            && func.bits(func[inst].args[0]) == Some(1)
            && image.is_some_and(|image| types.layout_or_opaque(image).storage != Storage::Bytes)
    };
    func.insts().filter(is_object).filter(|&object| only_has_fields_used(module, func, &users, object)).collect()
}

fn only_has_fields_used(module: &Module, func: &Function, users: &Users, object: Value) -> bool {
    users.of(object).all(|user| match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
        Some((_, Op::FieldAddress(_), _)) => true,
        Some((cast, Op::Convert, _)) => {
            module.types.pointee(func[cast].ty).is_some() && only_has_fields_used(module, func, users, cast)
        }
        Some((_, Op::Parallel(nest), position)) if !nest.is_fallback => {
            let body = module.function(nest.body);
            let param = body.params()[position - nest.dims.len()];
            body.nests().next().is_none() && only_has_fields_used(module, &body, &Users::new(module, &body), param)
        }
        _ => false,
    })
}

/// Each loop captures the fields that it uses, and no longer the object.
fn capture_fields(module: &Module, func: &mut Function, objects: &FxHashSet<Value>) {
    rewrite_nests(module, func, |b, draft| {
        let captured = draft.captured().iter().copied().zip(draft.captures.iter().map(|&it| b.func.uncast(it)));
        let shared: IndexMap<_, _> = captured.filter(|(_, capture)| objects.contains(capture)).collect();
        let mut addresses = IndexMap::new();
        for inst in draft.body.insts().collect::<Vec<_>>() {
            let Op::FieldAddress(field) = draft.body[inst].op else { continue };
            let Some(&object) = shared.get(&draft.body.uncast(draft.body[inst].args[0])) else { continue };
            let address = *addresses.entry((object, field)).or_insert_with(|| {
                let (address, one) = (b.field_address(object, field), b.int(1));
                let array = b.array_of(b.types().array(b.pointee(address), 1), &[address, one]);
                let array = b.named(authors_name(&b.types().field(field).name), array);
                let param = draft.capture(b, array);
                Builder::insert(module, &mut draft.body, Block::ENTRY, 0, b.loc, |b| b.extract(param, 0))
            });
            draft.body.replace(inst, address);
        }
        draft.body.apply_replacements();
        opt::simplify(module, &mut draft.body);
        for &param in shared.keys() {
            let position = draft.captured().iter().position(|&it| it == param).expect("it is captured");
            draft.captures.remove(position);
            draft.body[Block::ENTRY].params.retain(|&it| it != param);
        }
        !shared.is_empty()
    });
}

fn give_fields_memory(module: &Module, func: &mut Function, objects: &FxHashSet<Value>) {
    let place_of = |func: &Function, inst: Value| match func[inst].op {
        Op::FieldAddress(field) => Some((func.uncast(func[inst].args[0]), field)).filter(|it| objects.contains(&it.0)),
        _ => None,
    };
    let places: IndexMap<Value, (Value, Field)> =
        func.insts().filter_map(|it| Some((it, place_of(func, it)?))).collect();
    for inst in func.insts().collect::<Vec<_>>() {
        // The object is not null, and a slot's loads are promoted only if they are plain.
        if func[inst].op == Op::Load(Access::Speculative) && objects.contains(&func.base(func[inst].args[0])) {
            func[inst].op = Op::Load(Access::Plain);
            func[inst].args.truncate(1);
        }
    }
    let mut memory = IndexMap::new();
    Builder::rewrite(module, func, |b, inst| {
        for (&address, &(object, field)) in places.iter().filter(|(_, place)| place.0 == inst) {
            memory.entry((object, field)).or_insert_with(|| {
                let own = b.ins(Op::Allocate, &[b.func[object].args[0]], b.ty(address));
                b.named(authors_name(&b.types().field(field).name), own)
            });
        }
        places.get(&inst).map(|place| memory[place])
    });
}
