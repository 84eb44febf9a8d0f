//! Frees, at each turn of a plan's loop, what its steps have left in the arena and nothing leads to any more, such as the
//! rows of the last turn's jagged array.
//!
//! It marks and sweeps, and moves nothing: one step marks the parts of the arena that the program's live values lead to, and
//! another lets the next allocations have the largest part between them.

use super::tracer::{Root, Tracer, WORKERS};
use crate::analysis::{Users, reachable};
use crate::ir::{Block, Builder, Dim, Effects, Function, Graph, Module, Nest, Op, Value};
use crate::plan::{FieldUses, Kernel};
use crate::types::Ty;
use indexmap::IndexSet;

/// Says whether it could do so for every loop that needs it. Regions have become calls.
pub fn collect_in_loops(module: &Module, uses: &FieldUses, program: &Kernel, func: &mut Function) -> bool {
    let mut with_rings = func.clone();
    if super::rings::move_to_arena(module, &mut with_rings) && add_collections(module, uses, program, &mut with_rings) {
        *func = with_rings;
        return true;
    }
    add_collections(module, uses, program, func)
}

fn add_collections(module: &Module, uses: &FieldUses, program: &Kernel, func: &mut Function) -> bool {
    let (graph, tracer) = (Graph::new(func), std::cell::LazyCell::new(|| Tracer::new(module, uses, program)));
    let loops = graph.loops();
    let leaking = func.block_ids().filter(|&block| func[block].insts.iter().any(|&inst| hands_on(module, func, inst)));
    let innermost = |block: Block| loops.iter().rfind(|found| found.contains(block)).map(|found| found.header);
    let headers: IndexSet<_> = leaking.filter_map(innermost).collect();
    if !headers.is_empty() && hides_pointers(module, program, func) {
        return false;
    }
    let marking = |&header: &Block| {
        let roots = roots_at(module, func, &graph, header)?;
        Some((header, tracer.marker(func, &roots)?))
    };
    let Some(markers) = headers.iter().map(marking).collect::<Option<Vec<_>>>() else { return false };
    for (header, (body, captures)) in markers {
        Builder::insert(module, func, header, 0, func[header].exit.loc, |b| {
            let nest = Nest { body, dims: vec![Dim::free(b.loc)], reductions: Vec::new(), is_fallback: true };
            let range = [b.int(0), b.int(WORKERS)];
            b.ins(Op::Parallel(nest.into()), &[&range[..], &captures].concat(), Ty::VOID);
            b.native("hyb::sweep", Effects::ALLOCATES | Effects::FAULTS | Effects::CONTEXT, &[], Ty::VOID);
        });
    }
    // The marker may look at references before the program has set them.
    for inst in func.insts().filter(|_| !headers.is_empty()).collect::<Vec<_>>() {
        if func[inst].op == Op::Allocate && super::fixed::holds_pointers(module, func, inst) {
            func[inst].args.truncate(1);
        }
    }
    true
}

/// Whether a pointer into the arena may lie where no type says so: in a number, or behind the block of large arguments.
fn hides_pointers(module: &Module, program: &Kernel, func: &Function) -> bool {
    let makes_pointer = |func: &Function, inst: Value| {
        func[inst].op == Op::Convert
            && module.types.pointee(func[inst].ty).is_some()
            && func[func[inst].args[0]].ty.is_integer()
    };
    let block = program.block.address_offset.map(|_| func.params()[program.block.references.len() - 1]);
    block.is_some_and(|block| Users::new(module, func).trace(block).usage.links)
        || reachable(module, &[program.id()])
            .into_iter()
            .map(|id| module.function(id))
            .any(|func| func.insts().any(|inst| makes_pointer(&func, inst)))
}

/// Whether a loop or a call may allocate what outlives it.
fn hands_on(module: &Module, func: &Function, inst: Value) -> bool {
    let summary = func[inst].op.binding().and_then(|(callee, ..)| module.summary(callee));
    summary.is_some_and(|summary| {
        summary.effects.any(Effects::ALLOCATES)
            && (summary.params.iter().any(|usage| usage.links) || module.types.holds_pointers(func[inst].ty))
    })
}

/// What may lead into the arena and be used after a block's start. `None` if one is a pointer to who knows what.
fn roots_at(module: &Module, func: &Function, graph: &Graph, header: Block) -> Option<Vec<Root>> {
    let (types, users, homes) = (module.types, Users::new(module, func), func.defining_blocks());
    let (mut later, mut next) = (IndexSet::from([header]), 0);
    while let Some(&block) = later.get_index(next) {
        later.extend(func[block].exit.edges.iter().map(|edge| edge.to));
        next += 1;
    }
    let exists = |&value: &Value| match homes[value.index()] {
        Some(home) if home == header => func[value].op == Op::Param,
        Some(home) => graph.dominates(home, header),
        None => matches!(func[value].op, Op::Slot(_)),
    };
    let later = Vec::from_iter(later);
    let used = crate::opt::outline::operands_in(func, &later).filter(exists);
    let mut values: IndexSet<_> = used.chain(func.params().iter().copied()).collect();
    let (mut roots, mut next) = (Vec::new(), 0);
    while let Some(&value) = values.get_index(next) {
        next += 1;
        let (data, is_address) = (&func[value], types.pointee(func[value].ty).is_some());
        match data.op {
            _ if !types.holds_pointers(data.ty) || data.op.is_constant() => {}
            Op::Slot(count) => roots.push(Root::Several(value, count)),
            Op::Allocate => roots.push(Root::Allocation(value, data.args[0])),
            Op::Convert | Op::Extract(_) | Op::Index | Op::FieldAddress(_) | Op::Aggregate | Op::Select => {
                values.extend(&data.args)
            }
            // What the host has sent leads into the arena only by what the program stores in it.
            Op::Param if func.params().contains(&value) => {
                let usage = users.trace(value).usage;
                let is_reference = is_address && types.class_of(data.ty).is_none();
                let root = if is_reference { Root::Several(value, 1) } else { Root::Value(value) };
                roots.extend((usage.links || usage.captures || usage.captures_deep).then_some(root));
            }
            _ => roots.push(Root::Value(value)),
        }
    }
    Some(roots)
}
