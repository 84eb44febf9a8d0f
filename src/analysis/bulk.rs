//! Finds the functions of .NET's that the C++ compiler must not inline. nvcc inlines whatever it may, at every level, so a few
//! calls of `Split` or `int.Parse` would keep it busy for minutes.

use crate::ir::{FuncId, Module, Role};
use rustc_hash::{FxHashMap, FxHashSet};

/// Beside this many instructions, a call costs next to nothing.
const MAX_INLINED_SIZE: usize = 400;

/// `functions` are in the order of callees first.
pub fn bulky_functions(module: &Module, functions: &[FuncId]) -> FxHashSet<FuncId> {
    let (types, mut inlined_sizes, mut bulky) = (module.types, FxHashMap::default(), FxHashSet::default());
    for &id in functions {
        let func = module.function(id);
        let size = module
            .callees(id)
            .iter()
            .filter_map(|callee| inlined_sizes.get(callee))
            .fold(func.size(), |sum, size| sum.saturating_add(*size));
        // Any dispatcher for `Object`'s or an interface's method may be on a hot path of the author's.
        let is_library = types.assembly(func.method.def).is_framework
            && (func.role == Role::Method || types.full_name(func.method.owner).starts_with("System.Random"));
        if is_library && size > MAX_INLINED_SIZE {
            bulky.insert(id);
        } else if !types.is_never_inlined(func.method) {
            inlined_sizes.insert(id, size);
        }
    }
    bulky
}
