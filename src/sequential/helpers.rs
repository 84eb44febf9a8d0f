//! Brings into a program's own function the loops that its sequential code runs, in a form that can be counted.

use crate::analysis::recursive_functions;
use crate::intrinsics::{copy_elements, fill_elements, is_brief_code};
use crate::ir::{Builder, Builtin, Effects, FuncId, Function, Module, Op, Role, Value};
use crate::types::Ty;
use crate::{nest, opt};

const MAX_PROGRAM_SIZE: usize = 20_000;
const MAX_DEPTH: usize = 12;
/// A `memmove` or `memset` of a constant size up to this is left alone.
const MAX_SHORT_BYTES: u64 = 256;

/// `statics` are the program's parameters that are the address of a static field.
pub fn expose_loops(module: &Module, program: &mut Function, statics: &[Value]) {
    inline_helpers(module, program);
    Builder::rewrite(module, program, spell_out_bytes);
    opt::branches_to_selects(module, program);
    super::fields::keep_in_locals(module, program, statics);
    opt::simplify_loop_tests(module, program);
    nest::close_inductions(module, program);
    opt::simplify(module, program);
}

/// Those with a loop, and those that make an array, which is zeroed in parallel only in the program itself.
fn inline_helpers(module: &Module, program: &mut Function) {
    let callees: Vec<_> = program.insts().flat_map(|inst| program[inst].op.callees()).copied().collect();
    let recursive = recursive_functions(module, &callees);
    let is_wanted = |id: FuncId| {
        let (callee, summary) = (module.function(id), module.summary(id).expect("a callee has a summary"));
        let is_heavy = summary.loops || summary.effects.any(Effects::ALLOCATES) || callee.has(moves_bytes);
        // Formatting one number has hundreds of short loops, and each would become a launch.
        let is_brief = is_brief_code(module.types, callee.method);
        is_heavy && !is_brief && matches!(callee.role, Role::Method | Role::Dispatcher) && !recursive.contains(&id)
    };
    let limits = opt::InliningLimits { depth: MAX_DEPTH, size: MAX_PROGRAM_SIZE, measure: Function::size };
    opt::inline_chosen(module, program, &limits, is_wanted);
}

fn moves_bytes(op: &Op) -> bool {
    matches!(op.builtin(), Some(Builtin::MoveBytes | Builtin::FillBytes))
}

/// References must not move as bytes, or the analyses would lose track of them.
fn spell_out_bytes(b: &mut Builder, inst: Value) -> Option<Value> {
    let (op, &[to, source, count]) = (b.func[inst].op.clone(), &b.func[inst].args[..]) else { return None };
    let holds_references = |pointer: Value| {
        b.types().pointee(b.ty(b.func.uncast(pointer))).is_some_and(|pointee| b.types().holds_pointers(pointee))
    };
    let is_short = b.func.bits(count).is_some_and(|bytes| bytes <= MAX_SHORT_BYTES);
    if !moves_bytes(&op) || is_short || [to, source].into_iter().any(holds_references) {
        return None;
    }
    let to = b.cast_pointer(to, Ty::U8);
    if op.builtin() == Some(Builtin::FillBytes) {
        return fill_elements(b, to, count, source).ok();
    }
    let from = b.cast_pointer(source, Ty::U8);
    copy_elements(b, to, from, count).ok()
}
