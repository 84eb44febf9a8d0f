//! Gives each shared-memory allocation a direct offset, and works out the launch's total.
//!
//! Each `allocate` in the source has a region of its own, as each `__shared__` array has in CUDA; calls of the method
//! that holds it reuse that region. Two different callees never overlap, so they need no barrier between them.

use crate::analysis::{Users, is_known_at_launch, shared_region_owner};
use crate::nest::host_function;
use crate::plan::Kernel;

use crate::diag::Diagnostics;
use crate::ir::{
    Binary, Block, Builder, Compare, Effects, Function, Graph, Loc, Module, Native, Op, SCRATCH_REGION, Value,
};
use crate::opt;
use crate::problem;
use crate::types::Ty;
use indexmap::IndexMap;
use std::rc::Rc;

struct SharedRegion {
    element: Ty,
    /// A schedule's own. It is a multiple of 16 bytes, which support code uses for any type.
    is_scratch: bool,
    allocations: Vec<Value>,
}

pub fn lay_out_shared_memory(module: &Module, kernels: Vec<&mut Kernel>, diagnostics: &mut Diagnostics) {
    let roots: Vec<_> = kernels.iter().map(|kernel| kernel.entry.kernel).collect();
    super::shared_calls::bring_into_kernels(module, &roots, diagnostics);
    for kernel in kernels {
        let source = module.function(kernel.entry.kernel);
        let regions = find_regions(module, &source, diagnostics);
        if regions.is_empty() {
            continue;
        }
        let is_sized = |region: &SharedRegion| {
            region.allocations.iter().all(|&inst| is_known_at_launch(&source, source[inst].args[0]))
        };
        let (mut sized, others): (Vec<_>, Vec<_>) = regions.into_iter().partition(is_sized);
        // From the strictest alignment down, no region needs padding.
        sized.sort_by_key(|region| {
            std::cmp::Reverse((region.is_scratch, module.types.layout_or_opaque(region.element).align))
        });
        kernel.shared_bytes =
            Some(host_function(module, &source, |b, _| offsets(b, &source, &sized, Ty::I64)[sized.len()]));
        kernel.has_unsized_shared = !others.is_empty();
        module.edit(kernel.entry.kernel, |func| replace_allocations(module, func, &source, &sized, &others));
    }
}

pub(super) fn allocations(func: &Function) -> impl Iterator<Item = Value> {
    func.insts().filter(|&inst| matches!(func[inst].op, Op::AllocateShared(_)))
}

fn find_regions(module: &Module, func: &Function, diagnostics: &mut Diagnostics) -> Vec<SharedRegion> {
    if allocations(func).next().is_none() {
        return Vec::new();
    }
    let (users, graph, defining_blocks) = (Users::new(module, func), Graph::new(func), func.defining_blocks());
    let mut regions = IndexMap::new();
    for inst in allocations(func) {
        let (data, Some(home)) = (&func[inst], defining_blocks[inst.index()]) else { continue };
        let trace = users.trace(inst);
        if (trace.usage.captures || trace.is_carried(&graph, &defining_blocks, home)) && graph.is_on_cycle(home) {
            let problem = problem!(
                SharedMemory,
                "each turn of this loop would get the same shared memory, but the array is kept; allocate one large array before the loop"
            );
            diagnostics.push(module.locate(problem, &[data.loc]));
        }
        let method = shared_region_owner(module, data.loc);
        let element = module.types.pointee(data.ty).unwrap_or(Ty::U8);
        // Through a lambda, a method can be entered again while its array is in use.
        let depth = module.places(data.loc).filter(|place| Some(place.method) == method).count();
        let is_scratch = matches!(data.op, Op::AllocateShared(number) if number >= SCRATCH_REGION);
        let key = ((!is_scratch).then_some((method.ok_or(inst), depth)), data.op.clone(), element);
        regions
            .entry(key)
            .or_insert(SharedRegion { element, is_scratch, allocations: Vec::new() })
            .allocations
            .push(inst);
    }
    regions.into_values().collect()
}

/// The offset of each region, and then the total.
fn offsets(b: &mut Builder, source: &Function, regions: &[SharedRegion], ty: Ty) -> Vec<Value> {
    let (mut offsets, mut recomputer) =
        (vec![b.zero(ty)], opt::Recomputer::new(source, source.params(), b.func.params()));
    for region in regions {
        let mut counts: Vec<_> =
            region.allocations.iter().map(|&inst| recomputer.value(b, source[inst].args[0])).collect();
        counts.dedup();
        let least = if counts.iter().any(|&count| b.func.range(count).0 >= 0) { counts[0] } else { b.int(0) };
        let count = counts.into_iter().fold(least, |most, count| {
            let is_more = b.compare(Compare::Gt, count, most);
            b.select(is_more, count, most)
        });
        let count = b.convert(count, ty);
        let bytes = b.binary_with(Binary::Mul, count, b.types().size(region.element).into());
        offsets.push(b.binary(Binary::Add, offsets[offsets.len() - 1], bytes));
    }
    offsets
}

fn replace_allocations(
    module: &Module,
    func: &mut Function,
    source: &Function,
    sized: &[SharedRegion],
    others: &[SharedRegion],
) {
    let starts = Builder::insert(module, func, Block::ENTRY, 0, Loc::NONE, |b| offsets(b, source, sized, Ty::I32));
    let states: Vec<_> =
        others.iter().map(|_| func.add(Op::Slot(2), &[], module.types.pointer(Ty::I32), Loc::NONE)).collect();
    Builder::rewrite(module, func, |b, inst| {
        let holds = |region: &SharedRegion| region.allocations.contains(&inst);
        let (offset, element) = match sized.iter().position(holds) {
            Some(index) => (starts[index], sized[index].element),
            None => {
                let index = others.iter().position(holds)?;
                let count = b.convert(b.func[inst].args[0], Ty::I64);
                let bytes = b.binary_with(Binary::Mul, count, b.types().size(others[index].element).into());
                let effects = Effects::MEMORY | Effects::FAULTS | Effects::CONTEXT | Effects::LANE;
                (
                    b.native("hyb::shared_allocate", effects, &[states[index], starts[sized.len()], bytes], Ty::I32),
                    others[index].element,
                )
            }
        };
        let native = Native { type_arguments: vec![element], ..Native::new("hyb::shared", Effects::LANE) };
        Some(b.ins(Op::Native(Rc::new(native)), &[offset], b.ty(inst)))
    });
    opt::simplify(module, func);
}
