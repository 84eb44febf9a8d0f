//! Gives a record the hash that it has in the host, which starts with that of its `Type`. The host sends those as statics.

use crate::intrinsics::{helper_class, helper_method};
use crate::ir::{Block, Builder, Compare, FuncId, Module, Op};
use crate::types::Ty;

/// Completes the runtime's `TypeHashes.Of`, if it is among the program's `functions`.
pub fn define(module: &Module, functions: &[FuncId], classes: impl Iterator<Item = Ty>) {
    let types = module.types;
    let Some(method) = helper_method(types, "TypeHashes", "Of", &[]) else { return };
    let Some(&id) = functions.iter().find(|&&id| module.method(id) == Some(method)) else { return };
    let records = classes.filter(|&class| !types.methods_named(class, "get_EqualityContract").is_empty());
    let hashes = records
        .filter_map(|record| Some((record, types.fields(helper_class(types, "TypeHash`1", &[record])?).next()?)));
    module.edit(id, |func| {
        let (wanted, exit) = (func.params()[0], func[Block::ENTRY].exit.clone());
        let b = &mut Builder::new(module, func, Block::ENTRY, exit.loc);
        let hash = hashes.fold(exit.value.expect("it has one block"), |otherwise, (record, field)| {
            let (known, address) = (b.type_id(record), b.ins(Op::Static(field), &[], types.pointer(Ty::I32)));
            let (is_it, hash) = (b.compare(Compare::Eq, wanted, known), b.load(address));
            b.select(is_it, hash, otherwise)
        });
        b.ret(hash);
    });
}
