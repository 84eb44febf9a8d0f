//! Lays out the block of arguments that the host fills in, and keeps a kernel's parameters within CUDA's limit.
//!
//! The block starts with the parameters, as C++ would place them. Arguments that are large, or one too many, are no
//! parameters: they follow, and the kernel reads them from a copy of the block, whose address is its last parameter.

use crate::ir::{Block, Builder, Function, Module, Name, Value};
use crate::types::{Ty, TyKind};
use std::cmp::Reverse;

/// CUDA has room for 4,096 bytes. The rest is for the support code, and for what passes add.
const MAX_PARAMETER_BYTES: u32 = 3072;

pub struct ArgumentBlock {
    /// The method's parameters, and then the statics.
    pub arguments: Vec<Argument>,
    pub size: u32,
    /// Where the host puts the address of the block's copy, if the kernel needs one.
    pub address_offset: Option<u32>,
    /// For each of the kernel's parameters, whether it leads to memory of which the host has a copy.
    pub references: Vec<bool>,
}

pub struct Argument {
    pub name: Option<Name>,
    pub offset: u32,
    pub is_used: bool,
}

/// `declared` has the C# type of each parameter. Takes out of the kernel those that it cannot have.
pub fn lay_out(module: &Module, func: &mut Function, declared: &[Ty]) -> ArgumentBlock {
    let (types, params, uses) = (module.types, func.params().to_vec(), func.use_counts());
    let is_left_out = choose_left_out(module, func, &uses);
    let mut size = 0u32;
    let mut place = |ty: Ty| types.layout_or_opaque(ty).place_after(&mut size);
    let (left_out, kept): (Vec<_>, Vec<_>) = (0..params.len()).partition(|&position| is_left_out[position]);
    let (mut offsets, pointer) = (vec![0; params.len()], types.pointer(Ty::U64));
    kept.iter().for_each(|&position| offsets[position] = place(func[params[position]].ty));
    let address_offset = (!left_out.is_empty()).then(|| place(pointer));
    left_out.iter().for_each(|&position| offsets[position] = place(func[params[position]].ty));

    let describe = |(&param, &offset): (&Value, &u32)| Argument {
        name: func[param].name.clone(),
        offset,
        is_used: uses[param.index()] > 0,
    };
    let arguments = params.iter().zip(&offsets).map(describe).collect();
    let is_reference = |&position: &usize| matches!(types.kind(declared[position]), TyKind::ByRef(_));
    let references = kept.iter().map(is_reference).chain(address_offset.map(|_| true)).collect();
    if address_offset.is_some() {
        func[Block::ENTRY].params = kept.iter().map(|&position| params[position]).collect();
        let block = func.add_param(Block::ENTRY, pointer, Some("argument_block".into()));
        Builder::insert(module, func, Block::ENTRY, 0, module.start_of(func.method), |b| {
            for position in left_out.into_iter().filter(|&position| uses[params[position].index()] > 0) {
                let address = b.at_offset(block, offsets[position], b.ty(params[position]));
                let value = b.load(address);
                b.func.replace(params[position], value);
            }
        });
        func.apply_replacements();
    }
    ArgumentBlock { arguments, size: size.next_multiple_of(16), address_offset, references }
}

/// What guards may test stays longest: arrays, and small values.
fn choose_left_out(module: &Module, func: &Function, uses: &[u32]) -> Vec<bool> {
    let (types, params) = (module.types, func.params());
    let mut order: Vec<_> = params.iter().copied().enumerate().collect();
    order.sort_by_key(|&(_, param)| {
        let ty = func[param].ty;
        (uses[param.index()] == 0, Reverse(types.as_array(ty).is_some()), types.size(ty))
    });
    let (mut is_left_out, mut room) = (vec![false; params.len()], MAX_PARAMETER_BYTES);
    for (position, param) in order {
        let layout = types.layout_or_opaque(func[param].ty);
        // With the most padding that can come before it.
        let rest = room.checked_sub(layout.size.next_multiple_of(8) + layout.align.saturating_sub(8));
        match rest.filter(|_| !super::large_values::is_large(types, func[param].ty)) {
            Some(rest) => room = rest,
            None => is_left_out[position] = true,
        }
    }
    is_left_out
}
