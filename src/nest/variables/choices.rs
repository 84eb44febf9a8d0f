//! Turns a load from one of several known places into a choice among their values.

use super::places::{Places, Root, Variable};
use crate::ir::{Access, Block, Builder, Compare, Function, Module, Op, Value};
use crate::opt;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

const MAX_ROWS: u32 = 4;

/// `buffers[step & 1]`, of a small local array of arrays, becomes a select. The array can then be taken apart.
pub fn select_small_rows(module: &Module, func: &mut Function) {
    let changed = Builder::rewrite(module, func, |b, load| {
        let address = (b.func[load].op == Op::Load(Access::Plain)).then(|| b.func[load].args[0])?;
        let (Op::Index, &[rows, index]) = (&b.func[address].op, &b.func[address].args[..]) else { return None };
        let Op::Slot(count @ ..=MAX_ROWS) = b.func[rows].op else { return None };
        b.types().as_array(b.ty(load)).filter(|_| b.func.bits(index).is_none())?;
        let first = b.load(rows);
        Some((1..count).fold(first, |chosen, row| {
            let row = b.constant(b.ty(index), row.into());
            let (is_this, address) = (b.compare(Compare::Eq, index, row), b.index(rows, row));
            let own = b.load(address);
            b.select(is_this, own, chosen)
        }))
    });
    if changed {
        opt::clean_up(module, func);
    }
}

/// After `(grid, next) = (next, grid)`, `grid.Cells` is carried along with `grid`.
///
/// Legality: the field does not change once its object has left the block that made it.
pub fn follow_objects(module: &Module, func: &mut Function, places: &Places) -> bool {
    let (source, mut changed) = (places.func, false);
    for variable in places.fixed_fields() {
        let Some(joins) = joins_behind(places, &variable) else { continue };
        let add_param = |&(join, object, _): &(Block, Value, usize)| (object, func.add_param(join, variable.ty, None));
        let carried: FxHashMap<_, _> = joins.iter().map(add_param).collect();
        for &(join, _, position) in &joins {
            for (from, edge) in edges_to(source, join) {
                let object = source.uncast(source[from].exit.edges[edge].args[position]);
                let b = &mut Builder::new(module, func, from, source[variable.loads[0]].loc);
                let value = match carried.get(&object) {
                    Some(&param) => param,
                    None if source.bits(object).is_some() => b.zero(variable.ty),
                    None => variable.load_from(b, source, object),
                };
                func[from].exit.edges[edge].args.push(value);
            }
        }
        variable.loads.iter().for_each(|&load| func.replace(load, carried[&variable.object]));
        changed = true;
    }
    func.apply_replacements();
    changed
}

fn edges_to(func: &Function, block: Block) -> impl Iterator<Item = (Block, usize)> {
    let edges = func.block_ids().flat_map(|from| (0..func[from].exit.edges.len()).map(move |edge| (from, edge)));
    edges.filter(move |&(from, edge)| func[from].exit.edges[edge].to == block)
}

/// The block parameters that a variable's object comes through, each with its block and its position there. `None` unless
/// all that flows into them is known.
fn joins_behind(places: &Places, variable: &Variable) -> Option<IndexSet<(Block, Value, usize)>> {
    let (func, blocks) = (places.func, places.func.defining_blocks());
    let (mut work, mut joins) = (vec![variable.object], IndexSet::new());
    while let Some(object) = work.pop() {
        if places.root(variable.holder, object) != Root::Unknown || func.bits(object).is_some() {
            continue;
        }
        let block = blocks[object.index()].filter(|&block| block != Block::ENTRY)?;
        let position = func[block].params.iter().position(|&param| param == object)?;
        if joins.insert((block, object, position)) {
            work.extend(
                edges_to(func, block).map(|(from, edge)| func.uncast(func[from].exit.edges[edge].args[position])),
            );
        }
    }
    (!joins.is_empty()).then_some(joins)
}
