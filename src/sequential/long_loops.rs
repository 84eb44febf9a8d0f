//! Cuts a loop that counts in 64 bits into strips, since teams count in 32. The iterations keep their order.

use super::headed;
use crate::analysis::Loops;
use crate::ir::{Binary, Block, Builder, Compare, Edge, ExitKind, Function, LoopKind, Module, Value};
use crate::opt::{self, Recomputer, outline::operands_in};
use crate::types::Ty;

const STRIP_TRIPS: u64 = 1 << 30;

/// `header` then heads the loop over one strip. `None`, and no change, unless the loop goes up by 1 and has one exit.
pub fn cut_into_strips(module: &Module, func: &mut Function, header: Block) -> Option<()> {
    let source = func.clone();
    let (loops, params) = (Loops::new(&source), &source[header].params);
    let id = headed(&loops, header);
    let (preheader, counter) = (loops.preheader(id)?, loops.counter(id)?);
    let way_out = source[header].exit.edges.iter().find(|edge| !loops[id].contains(edge.to))?;
    let outside: Vec<_> = loops.graph.order.iter().copied().filter(|&block| !loops[id].contains(block)).collect();
    let mut used_after = operands_in(&source, &outside).chain(way_out.args.iter().copied());
    let is_plain = (counter.op, counter.step(&source), source[counter.bound].ty.bits()) == (Compare::Lt, Some(1), 64)
        && counter.offset.values().next().is_none()
        && loops.has_one_exit(id)
        && source[header].insts.iter().all(|&inst| crate::analysis::is_speculatable(&source, inst))
        && used_after.all(|value| params.contains(&value) || !loops.is_inside(value, id));
    is_plain.then_some(())?;

    let [outer, inside, again] = [(); 3].map(|()| func.add_block());
    let own: Vec<_> =
        params.iter().map(|&param| func.add_param(outer, source[param].ty, source[param].name.clone())).collect();
    let in_outer = |value: Value| params.iter().position(|&param| param == value).map_or(value, |at| own[at]);
    outside.iter().for_each(|&block| func.substitute_in(block, in_outer));
    (func[preheader].exit.edges[0].to, func[outer].loop_kind) = (outer, LoopKind::Generated);
    let b = &mut Builder::new(module, func, outer, loops.loc(id));
    let (index, bound) = (
        in_outer(counter.induction.param),
        Recomputer::in_place(&source, |value| !loops.is_inside(value, id)).value(b, counter.bound),
    );
    let has_more = b.compare(Compare::Lt, index, bound);
    b.exit(ExitKind::Branch, Some(has_more), &[inside, way_out.to]);
    b.func[outer].exit.edges[1].args = way_out.args.iter().map(|&arg| in_outer(arg)).collect();

    b.block = inside;
    let left = b.binary(Binary::Sub, bound, index);
    let left = b.convert(left, Ty::U64);
    let trips = b.binary_with(Binary::Min, left, STRIP_TRIPS);
    let (trips, zero) = (b.convert(trips, Ty::I32), b.int(0));
    b.jump(header, &own);
    let number = opt::add_counter(b, &loops, id, zero, Some("iteration".into()));
    opt::set_loop_test(b, &loops, id, (number, Compare::Lt, trips));
    let leaving = b.func[header].exit.edges.iter_mut().find(|edge| edge.to == way_out.to)?;
    *leaving = Edge { to: again, args: Vec::new() };
    b.block = again;
    b.jump(outer, params);
    crate::nest::close_inductions(module, func);
    Some(())
}
