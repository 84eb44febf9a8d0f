//! Finds the functions of .NET's that the C++ compiler must not inline or unroll. nvcc inlines whatever it may, at every level,
//! so a few calls of `Split` or `int.Parse` would keep it busy for minutes.

use crate::intrinsics::is_brief_code;
use crate::ir::{Effects, FuncId, Function, Module, Role};
use crate::types::Types;
use rustc_hash::{FxHashMap, FxHashSet};

/// Beside this many instructions, a call costs next to nothing.
const MAX_INLINED_SIZE: usize = 400;
/// Our substitutes and the dispatchers are on hot paths, so only what would swamp nvcc is called.
const MAX_HOT_SIZE: usize = 1000;
/// The support code for one `new`.
const ALLOCATION_SIZE: usize = 150;
const MAX_SPRAWLING_SIZE: usize = 50;

/// `functions` are in the order of callees first.
pub fn bulky_functions(module: &Module, functions: &[FuncId]) -> FxHashSet<FuncId> {
    let (types, mut inlined_sizes, mut bulky) = (module.types, FxHashMap::default(), FxHashSet::default());
    for &id in functions {
        let func = module.function(id);
        let callees = func.insts().flat_map(|inst| func[inst].op.callees());
        let allocations = func.insts().filter(|&inst| func[inst].op.own_effects().any(Effects::ALLOCATES)).count();
        let own_size = func.size() + allocations * ALLOCATION_SIZE;
        let size = callees.filter_map(|id| inlined_sizes.get(id)).fold(own_size, |sum, size| sum.saturating_add(*size));
        // Any dispatcher for `Object`'s or an interface's method may be on a hot path of the author's.
        let is_library = types.assembly(func.method.def).is_framework && func.role == Role::Method;
        let is_ours =
            func.role == Role::Dispatcher || func.role == Role::Method && types.is_substitute(func.method.owner);
        if size > MAX_SPRAWLING_SIZE && is_sprawling(types, &func)
            || is_library && size > MAX_INLINED_SIZE
            || is_ours && size > MAX_HOT_SIZE
        {
            bulky.insert(id);
        } else if !types.is_never_inlined(func.method) {
            inlined_sizes.insert(id, size);
        }
    }
    bulky
}

/// Whether it is .NET's code for text, big numbers or `Random`, which has many paths and takes few of them.
pub fn is_sprawling(types: &Types, func: &Function) -> bool {
    const WORDS: [&str; 5] =
        ["System.String", "StringEqualityComparer", "System.Ordinal", "BigInteger", "System.Random"];
    let class = types.def(func.method.owner).map(|def| types.info(def)).filter(|class| class.is_library);
    is_brief_code(types, func.method)
        || class.is_some_and(|class| WORDS.iter().any(|word| class.full_name.contains(word)))
}
