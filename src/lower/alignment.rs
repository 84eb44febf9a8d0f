//! Finds the accesses that may be misaligned. .NET allows them; on the GPU they would end the context.
//!
//! Only a cast to a stricter type, or a field of a packed struct, can misalign a pointer. A program without one pays
//! nothing; with one, so does an access whose address can be traced to an array, an object or a slot.

use crate::analysis::Users;
use crate::ir::{Access, Builtin, FuncId, Function, Module, Op, Value};
use crate::types::{Storage, Ty, Types};

#[derive(PartialEq)]
enum Origin {
    Aligned,
    Suspect,
    Unknown,
}

pub fn guard_misaligned(module: &Module, functions: &[FuncId]) {
    let types = module.types;
    // The alignments of the suspects that are passed on or kept, where we lose sight of them.
    let mut loose_sizes = Vec::new();
    for func in functions.iter().map(|&id| module.function(id)) {
        let suspects: Vec<_> = func.insts().filter(|&inst| misaligns(types, &func, inst)).collect();
        let users = (!suspects.is_empty()).then(|| Users::new(module, &func));
        loose_sizes.extend(
            suspects
                .into_iter()
                .filter(|&suspect| users.as_ref().is_some_and(|users| is_handed_on(&func, users, suspect)))
                .map(|suspect| align_of(types, func[suspect].ty)),
        );
    }
    for &id in functions {
        let func = module.function(id);
        let needs_guard = |&inst: &Value| {
            let data = &func[inst];
            matches!(data.op, Op::Load(Access::Plain) | Op::Store(Access::Plain))
                && align_of(types, func[data.args[0]].ty) > 1
                && match origin(types, &func, data.args[0]) {
                    Origin::Unknown => loose_sizes.iter().any(|&loose| loose >= align_of(types, func[data.args[0]].ty)),
                    known => known == Origin::Suspect,
                }
        };
        let guarded: Vec<_> = func.insts().filter(needs_guard).collect();
        if !guarded.is_empty() {
            module.edit(id, |func| {
                for inst in guarded {
                    func[inst].op = if matches!(func[inst].op, Op::Load(_)) {
                        Op::Load(Access::Unaligned)
                    } else {
                        Op::Store(Access::Unaligned)
                    };
                }
            });
        }
    }
}

fn align_of(types: &Types, pointer: Ty) -> u32 {
    types.pointee(pointer).map_or(1, |pointee| types.layout_or_opaque(pointee).align)
}

fn misaligns(types: &Types, func: &Function, value: Value) -> bool {
    let data = &func[value];
    match data.op {
        Op::Convert if types.class_of(data.ty).is_none() => {
            let source = &func[data.args[0]];
            let is_new = source.op == Op::Allocate || source.op.builtin() == Some(Builtin::AllocateLasting);
            !is_new && align_of(types, data.ty) > align_of(types, source.ty)
        }
        Op::FieldAddress(field) => {
            let (owner, align) = (types.layout_or_opaque(field.owner), align_of(types, data.ty));
            owner.storage == Storage::Bytes && (owner.align < align || !types.field(field).offset.is_multiple_of(align))
        }
        _ => false,
    }
}

fn is_handed_on(func: &Function, users: &Users, pointer: Value) -> bool {
    users.of(pointer).any(|user| match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
        Some((_, Op::Load(_) | Op::Store(_), 0) | (_, Op::Compare(_), _)) => false,
        Some((inst, Op::FieldAddress(_) | Op::Index | Op::Convert, 0)) => is_handed_on(func, users, inst),
        _ => true,
    })
}

fn origin(types: &Types, func: &Function, mut address: Value) -> Origin {
    loop {
        let data = &func[address];
        match data.op {
            _ if misaligns(types, func, address) => return Origin::Suspect,
            _ if types.class_of(data.ty).is_some() => return Origin::Aligned,
            Op::Convert | Op::FieldAddress(_) | Op::Index => address = data.args[0],
            Op::Slot(_) | Op::Global(_) | Op::Allocate => return Origin::Aligned,
            Op::Extract(0) if types.as_array(func[data.args[0]].ty).is_some() => return Origin::Aligned,
            ref op if matches!(op.builtin(), Some(Builtin::SharedAddress | Builtin::AllocateLasting)) => {
                return Origin::Aligned;
            }
            _ => return Origin::Unknown,
        }
    }
}
