//! Decides how each kernel runs: on every thread, as one loop, or on one thread that hands out its loops.

use super::{FieldUses, Geometry, Kernel};
use crate::analysis::{Users, array_behind, element_of, is_opaque, outward_effects};
use crate::ir::Usage;
use crate::ir::{Access, Effects, FuncId, Function, Graph, Inst, Module, Nest, Op, Value};
use crate::program::{EntryPoint, Execution};
use crate::types::Field;

/// Code before a loop that makes more than this runs once, and not on every thread.
const MAX_REPEATED_BYTES: u64 = 512;

pub fn choose(module: &Module, uses: &FieldUses, entry: &EntryPoint) -> Geometry {
    let is_repeatable = || set_up_reads(module, uses, entry.kernel).is_some_and(|arrays| arrays.is_empty());
    match entry.execution() {
        Execution::AsLaunched => Geometry::Any,
        Execution::PerThread | Execution::ByArguments => Geometry::Threads,
        // Only a plan can make reductions of what is updated under a lock.
        Execution::Once if module.effects_of(entry.kernel).any(Effects::LOCKS) => Geometry::Fork,
        Execution::Once if is_repeatable() => Geometry::Loop,
        Execution::Once => Geometry::Fork,
    }
}

/// For after large values have gone to memory: what is still copied before a loop is copied once.
pub fn fork_for_large_locals(module: &Module, kernel: &mut Kernel) {
    let (types, func) = (module.types, module.function(kernel.id()));
    let is_large = |value: Value| {
        let is_slot = matches!(func[value].op, Op::Slot(1));
        is_slot && types.pointee(func[value].ty).is_some_and(|ty| super::large_values::is_large(types, ty))
    };
    if kernel.geometry == Geometry::Loop && func.operands().any(is_large) {
        kernel.geometry = Geometry::Fork;
    }
}

/// Whether a kernel may change a field through a `ref` that it was passed.
fn may_be_assigned_by_ref(module: &Module, id: FuncId, field: Field) -> bool {
    let (types, func, ty) = (module.types, module.function(id), module.types.field(field).ty);
    let has_parts = |ty| !types.is_scalar(ty) && types.as_array(ty).is_none();
    let may_refer = |(&param, usage): (&Value, &Usage)| {
        let referred = types.pointee(func[param].ty).filter(|&own| types.class_of_image(own).is_none());
        (usage.writes || usage.captures) && referred.is_some_and(|own| own == ty || has_parts(own) || has_parts(ty))
    };
    let usages = module.summary(id).expect("a kernel has a summary");
    func.params().iter().zip(&usages.params).any(may_refer)
}

/// The bytes that a function's own allocations take; `None` if one has no constant size.
fn allocated_bytes(module: &Module, func: &Function) -> Option<u64> {
    func.insts().filter(|&inst| func[inst].op == Op::Allocate).try_fold(0u64, |sum, inst| {
        let size = module.types.size(module.types.pointee(func[inst].ty)?);
        sum.checked_add(func.bits(func[inst].args[0])?.checked_mul(size.into())?)
    })
}

/// The arrays that a kernel's only loop must not write, for no one to tell if every thread runs the code around it.
/// `None` if someone could tell anyway.
pub fn set_up_reads(module: &Module, uses: &FieldUses, id: FuncId) -> Option<Vec<Value>> {
    let func = &*module.function(id);
    let (graph, mut all) = (Graph::new(func), func.nests());
    let (Some((parallel, nest)), None, false) = (all.next(), all.next(), crate::ir::has_cycle(func)) else {
        return None;
    };
    allocated_bytes(module, func).filter(|&bytes| bytes <= MAX_REPEATED_BYTES)?;
    let body_writes = module.effects_of(nest.body).any(Effects::WRITES);
    let keeps_rows = || {
        !is_opaque(module, &module.function(nest.body))
            && module.summary(nest.body).is_some_and(|summary| summary.keeps_references())
    };
    let is_row = |load: &Inst| {
        let is_reference = module.types.as_array(load.ty).is_some() || module.types.class_of(load.ty).is_some();
        is_reference && element_of(module, func, load.args[0]).is_some()
    };
    let is_harmless = |inst: Value| {
        let (data, effects) = (&func[inst], outward_effects(module, func, inst));
        let is_own = |address: Value| matches!(func[func.base(address)].op, Op::Allocate | Op::Global(_));
        match data.op {
            Op::Allocate => true,
            Op::Load(_) | Op::Store(_) if is_own(data.args[0]) => true,
            Op::Load(Access::Plain) if is_row(data) && keeps_rows() => true,
            Op::Load(_) if effects.any(Effects::READS) && !effects.any(Effects::WRITES) && body_writes => {
                let field = std::iter::successors(Some(data.args[0]), |&address| func[address].args.first().copied())
                    .map_while(
                        |address| if let Op::FieldAddress(field) = func[address].op { Some(field) } else { None },
                    );
                field.last().is_some_and(|field| {
                    field == module.types.header()
                        || module.types.class_of_image(field.owner).is_some()
                            && uses.assigned_by(id).all(|assigned| assigned != field)
                            && !may_be_assigned_by_ref(module, id, field)
                })
            }
            _ => !effects.any(
                Effects::WRITES
                    | Effects::PRINTS
                    | Effects::LOOPS_IN_PARALLEL
                    | Effects::ALLOCATES
                    | Effects::READS.when(body_writes),
            ),
        }
    };
    let insts: Vec<_> = graph.order.iter().flat_map(|&block| &func[block].insts).copied().collect();
    let (before, after) = insts.split_at(insts.iter().position(|&inst| inst == parallel)?);
    let ends_quietly =
        after[1..].iter().all(|&inst| is_harmless(inst) && !module.effects(&func[inst].op).any(Effects::READS));
    if !ends_quietly || local_written_by(module, func, parallel, nest).is_some() {
        return None;
    }
    let array_read = |&inst: &Value| {
        (func[inst].op == Op::Load(Access::Plain)).then(|| array_behind(module, func, func[inst].args[0]))?
    };
    before.iter().filter(|&&inst| !is_harmless(inst)).map(array_read).collect()
}

/// A capture that may lead to the calling thread's own memory, and through which a loop's body may write.
fn local_written_by(module: &Module, func: &Function, parallel: Value, nest: &Nest) -> Option<Value> {
    let (summary, users) = (module.summary(nest.body)?, Users::new(module, func));
    let is_made_here = |value: Value| {
        matches!(func[value].op, Op::Allocate | Op::Slot(_))
            || module.effects(&func[value].op).any(Effects::ALLOCATES)
                && !matches!(func[value].op, Op::AllocateShared(_))
    };
    func.operands()
        .filter(|&value| is_made_here(value))
        .map(|value| users.trace(value).usage)
        .find(|usage| usage.shares || usage.captures)?;
    let is_from_host = |value: Value| {
        let mut work = vec![value];
        for _ in 0..1000 {
            let Some(value) = work.pop() else { return true };
            if is_made_here(value) || func[value].op == Op::Param && !func.params().contains(&value) {
                return false;
            }
            work.extend(func[value].args.iter().filter(|&&arg| module.types.holds_pointers(func[arg].ty)));
        }
        false
    };
    let mut captures = nest.captures(&func[parallel].args).iter().zip(&summary.params[nest.dims.len()..]);
    captures.find(|&(&capture, usage)| usage.may_write() && !is_from_host(capture)).map(|(&capture, _)| capture)
}
