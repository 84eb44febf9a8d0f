//! Has a step zero the arrays that each turn of a convergence loop makes.
//!
//! The runtime launches such a loop's turns before it knows that they are wanted. A step does nothing once the loop has
//! ended, but a memset would wipe a buffer that the last real turn has filled, so each would need a wait.

use crate::ir::{Access, Block, Builder, Dim, ExitKind, Function, Graph, Loop, Module, Op, Value};
use crate::nest::Draft;
use crate::types::Ty;
use rustc_hash::{FxHashMap, FxHashSet};

/// A thread stores one element.
const MAX_ELEMENT_BYTES: u32 = 64;

pub fn zero_by_steps(module: &Module, func: &mut Function) {
    let source = func.clone();
    let (graph, homes) = (Graph::new(&source), source.defining_blocks());
    let (loops, home) = (graph.loops(), |inst: Value| homes[inst.index()].expect("an instruction is in a block"));
    // One with a second operand is seldom zeroed at all.
    for allocate in source.insts().filter(|&inst| source[inst].op == Op::Allocate && source[inst].args.len() == 1) {
        let block = home(allocate);
        let around: Vec<_> = loops.iter().filter(|found| found.contains(block)).collect();
        // Otherwise it may lie in sequential code that is better left as one step.
        let leads_to_nest = around.last().is_some_and(|innermost| {
            source.nests().any(|(nest, _)| innermost.contains(home(nest)) && graph.dominates(block, home(nest)))
        });
        let is_small = has_small_elements(module, &source, allocate);
        if leads_to_nest && is_small && around.iter().any(|found| ends_on_data(&source, found)) {
            // The array that is made of it must stay just after it.
            let rest = func[block].insts.iter().skip_while(|&&inst| inst != allocate).skip(1);
            let later = rest.skip_while(|&&inst| func[inst].op == Op::Aggregate).count();
            let position = func[block].insts.len() - later;
            Builder::insert(module, func, block, position, source[allocate].loc, |b| {
                zero_in_parallel(b, allocate, source[allocate].args[0]);
                let is_overwritten = b.bool(true);
                b.func[allocate].args.push(is_overwritten);
            });
        }
    }
}

/// Whether one of its exit tests follows from what the loop loads.
fn ends_on_data(func: &Function, found: &Loop) -> bool {
    let blocks = || func.block_ids().filter(|&block| found.contains(block));
    let mut sources = FxHashMap::<_, Vec<Value>>::default();
    for block in blocks() {
        sources.extend(func[block].insts.iter().map(|&inst| (inst, func[inst].args.to_vec())));
        for edge in &func[block].exit.edges {
            func[edge.to]
                .params
                .iter()
                .zip(&edge.args)
                .for_each(|(&to, &arg)| sources.entry(to).or_default().push(arg));
        }
    }
    let leaves = |block: &Block| func[*block].exit.edges.iter().any(|edge| !found.contains(edge.to));
    let (mut work, mut seen) =
        (Vec::from_iter(blocks().filter(leaves).filter_map(|it| func[it].exit.value)), FxHashSet::default());
    while let Some(value) = work.pop() {
        let Some(operands) = sources.get(&value) else { continue };
        if matches!(func[value].op, Op::Load(Access::Plain | Access::Volatile) | Op::Call(_)) {
            return true;
        }
        work.extend(operands.iter().filter(|&&operand| seen.insert(operand)));
    }
    false
}

pub fn has_small_elements(module: &Module, func: &Function, pointer: Value) -> bool {
    module.types.pointee(func[pointer].ty).is_some_and(|it| module.types.size(it) <= MAX_ELEMENT_BYTES)
}

pub fn zero_in_parallel(parent: &mut Builder, start: Value, count: Value) {
    let (mut draft, range) = (Draft::empty(parent.func.method), [parent.zero(Ty::I64), count]);
    let (index, start) = (draft.add_dim(parent, 0, Dim::free(parent.loc), range), draft.capture(parent, start));
    let b = &mut Builder::new(parent.module, &mut draft.body, Block::ENTRY, parent.loc);
    b.named("index", index);
    let (element, zero) = (b.index(start, index), b.zero(b.pointee(start)));
    b.store(element, zero);
    b.exit(ExitKind::Return, None, &[]);
    // As a fallback it gets no faster copies, which it has no use for.
    draft.emit(parent, true);
}
