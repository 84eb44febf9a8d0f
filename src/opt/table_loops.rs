//! Unrolls a short loop that takes its indices from a table, as `foreach (var (dx, dy) in Neighbours)` does. The
//! analyses then see each index.

use super::{Copier, add_preheaders, clean_up};
use crate::analysis::{LoopId, Loops, dependents};
use crate::ir::{Builder, Exit, Function, LoopKind, Module, Op, Value};

const MAX_TRIPS: i128 = 27;
const MAX_UNROLLED_SIZE: usize = 1200;
const MAX_LOOPS: usize = 4;

pub fn unroll_table_loops(module: &Module, func: &mut Function) {
    for _ in 0..MAX_LOOPS {
        let mut source = func.clone();
        add_preheaders(&mut source);
        let loops = Loops::new(&source);
        let Some((id, trips)) = loops.ids().find_map(|id| Some((id, trips_over_table(&loops, id)?))) else { return };
        *func = source.clone();
        unroll(
            &mut Builder::new(module, func, loops.preheader(id).expect("preheaders were added"), loops.loc(id)),
            &loops,
            id,
            trips,
        );
        clean_up(module, func);
    }
}

fn trips_over_table(loops: &Loops, id: LoopId) -> Option<usize> {
    let (func, counter, insts) = (loops.func, loops.counter(id)?, loops.insts(id));
    let trips = counter.trips(func).filter(|&trips| trips <= MAX_TRIPS)? as usize;
    if !loops.is_innermost(id) || !loops.has_one_exit(id) || trips * insts.len() > MAX_UNROLLED_SIZE {
        return None;
    }
    let is_in_table = |address: Value| matches!(func[func.base(address)].op, Op::Global(_) | Op::Slot(_));
    let is_entry = |&inst: &Value| matches!(func[inst].op, Op::Load(_)) && is_in_table(func[inst].args[0]);
    let entries: Vec<_> = insts.iter().copied().filter(is_entry).collect();
    let (from_table, from_counter) = (dependents(func, &entries), dependents(func, &[counter.induction.param]));
    let is_index =
        |&inst: &Value| func[inst].op == Op::Index && !is_in_table(inst) && from_table[func[inst].args[1].index()];
    (entries.iter().all(|entry| from_counter[entry.index()]) && insts.iter().any(is_index)).then_some(trips)
}

/// Goes on from the preheader. The loop's own header stays, to run for the last time.
fn unroll(b: &mut Builder, loops: &Loops, id: LoopId, trips: usize) {
    let (source, header, blocks, preheader) = (loops.func, loops[id].header, loops.blocks(id), b.block);
    let (into_body, way_out) =
        source[header].exit.edges.iter().partition::<Vec<_>, _>(|edge| loops[id].contains(edge.to));
    let mut once = source.clone();
    once[header].exit = Exit::jump(into_body[0].to, into_body[0].args.clone(), b.loc);
    once[header].loop_kind = LoopKind::Written;
    let mut next = header;
    for _ in 0..trips {
        let mut copier = Copier::in_place(&once);
        let copies: Vec<_> = blocks.iter().map(|&block| copier.block(b, block)).collect();
        copier.bodies(b, &blocks);
        for &copy in &copies {
            b.func[copy].exit.edges.iter_mut().filter(|edge| edge.to == copies[0]).for_each(|edge| edge.to = next);
        }
        next = copies[0];
    }
    b.func[preheader].exit.edges[0].to = next;
    b.func[header].exit = Exit::jump(way_out[0].to, way_out[0].args.clone(), b.loc);
    b.func[header].loop_kind = LoopKind::Written;
}
