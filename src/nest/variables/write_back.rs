//! Takes the stores of promoted variables out of a time loop, where each would cost a launch.
//!
//! Legality: memory is brought up to date before anything can see it: a callee or a loop that reads the variable, and the
//! program's end. A call that throws copies no field or static back, so a fault cannot.

use super::places::{Holder, Places, Root, Variable};
use crate::analysis::{Loops, follows_from_arguments};
use crate::ir::{Block, Builder, ExitKind, Function, Module, Value};
use crate::opt;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The positions of the variables whose memory may be out of date.
type Stale = BTreeSet<usize>;

struct WriteBack<'a> {
    places: &'a Places<'a>,
    variables: Vec<Variable>,
    slots: Vec<Value>,
    /// For each block, whether it is in a loop that holds no parallel one. Such a loop keeps its stores.
    is_sequential: Vec<bool>,
}

pub fn write_back_late(module: &Module, func: &mut Function, statics: &[Value], first_loads: &FxHashSet<Value>) {
    let mut source = func.clone();
    opt::add_preheaders(&mut source);
    let (places, loops) = (Places::new(module, &source, statics, first_loads), Loops::new(&source));
    let has_nest = |id| source.nests().any(|(nest, _)| loops.is_inside(nest, id));
    let gains = |variable: &Variable| {
        let is_repeated = |&store: &Value| loops.around(store).next().is_some_and(has_nest);
        // A value that the device computes has a launch already.
        let is_known = |&store: &Value| follows_from_arguments(&source, source[store].args[1]);
        variable.root == Root::Given
            && variable.loads.iter().all(|load| first_loads.contains(load))
            && places.others_at(variable).next().is_none()
            && variable.stores.iter().any(is_repeated)
            && variable.stores.iter().all(is_known)
    };
    let variables: Vec<_> = places.variables().into_iter().filter(gains).collect();
    if variables.is_empty() || loops.graph.is_irreducible() {
        return;
    }
    *func = source.clone();
    let slots = variables.iter().map(|variable| variable.mirror(func, &places).0).collect();
    let is_sequential = |block| loops.ids().any(|id| loops[id].contains(block) && !has_nest(id));
    let is_sequential = source.block_ids().map(is_sequential).collect();
    WriteBack { places: &places, variables, slots, is_sequential }.apply(module, func, &loops.graph.order);
    opt::clean_up(module, func);
    opt::merge_equal_params(module, func);
}

impl WriteBack<'_> {
    fn apply(&self, module: &Module, func: &mut Function, order: &[Block]) {
        let source = self.places.func;
        let (mut at_start, mut changed) = (vec![Stale::new(); source.blocks.len()], true);
        while std::mem::take(&mut changed) {
            for &block in order {
                let mut stale = at_start[block.index()].clone();
                source[block].insts.iter().for_each(|&inst| _ = self.pass(block, inst, &mut stale));
                for edge in source[block].exit.edges.iter().filter(|edge| !self.is_sequential[edge.to.index()]) {
                    changed |= !stale.is_subset(&at_start[edge.to.index()]);
                    at_start[edge.to.index()].extend(&stale);
                }
            }
        }
        for &block in order {
            let (insts, exit) = (func.take_insts(block), std::mem::take(&mut func[block].exit));
            let (b, mut stale) = (&mut Builder::new(module, func, block, exit.loc), at_start[block.index()].clone());
            for inst in insts {
                b.loc = b.func[inst].loc;
                let due = self.pass(block, inst, &mut stale);
                self.store(b, &due);
                let stored = self.stored_by(inst);
                stored.into_iter().for_each(|position| _ = b.store(self.slots[position], source[inst].args[1]));
                if stored.is_none() || self.is_sequential[block.index()] {
                    b.func[b.block].insts.push(inst);
                }
            }
            if exit.kind == ExitKind::Return || exit.edges.iter().any(|edge| self.is_sequential[edge.to.index()]) {
                self.store(b, &stale);
            }
            b.func[b.block].exit = exit;
        }
    }

    fn stored_by(&self, inst: Value) -> Option<usize> {
        self.variables.iter().position(|variable| variable.stores.contains(&inst))
    }

    /// Goes past an instruction, and gives the variables that must be stored before it.
    fn pass(&self, block: Block, inst: Value, stale: &mut Stale) -> Stale {
        let is_due = |&position: &usize| self.places.may_read(inst, self.variables[position].holder);
        let due;
        (due, *stale) = stale.iter().partition(|&position| is_due(position));
        stale.extend(self.stored_by(inst).filter(|_| !self.is_sequential[block.index()]));
        due
    }

    fn store(&self, b: &mut Builder, positions: &Stale) {
        let mut by_object = indexmap::IndexMap::<_, Vec<_>>::new();
        positions.iter().for_each(|&at| by_object.entry(self.variables[at].object).or_default().push(at));
        for (object, positions) in by_object {
            let is_static = self.variables[positions[0]].holder == Holder::Static(object);
            let exists = if is_static { b.bool(true) } else { b.is_set(object) };
            b.when(exists, |b| {
                for position in positions {
                    let address = self.variables[position].address_in(b, self.places.func, object);
                    let value = b.load(self.slots[position]);
                    b.store(address, value);
                }
            });
        }
    }
}
