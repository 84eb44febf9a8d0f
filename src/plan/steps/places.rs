//! Where each value of a program is computed: by the plan, or by the steps.

use super::{FixedLoads, plan_op};
use crate::analysis::{is_harmless, is_speculatable};
use crate::ir::{Access, Binary, Block, Function, Op, PlanOp, Value, reverse_postorder};
use rustc_hash::FxHashMap;

/// A longer chain of instructions is not computed again by each step that needs its result.
pub const MAX_RECOMPUTED_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The plan knows it.
    Host,
    /// Only the device can compute it, but has no effect in doing so. Each step that uses it does.
    Recomputed,
    /// One step computes it, or it is a block's parameter that may get such a value.
    Device,
}

pub struct Places(Vec<Place>);

impl Places {
    pub fn new(func: &Function, fixed: &FixedLoads) -> Places {
        Places::find(func, fixed, MAX_RECOMPUTED_DEPTH)
    }

    /// The long chains have been cut by then, and no further value may need a cell.
    pub fn once_in_cells(func: &Function, fixed: &FixedLoads) -> Places {
        Places::find(func, fixed, u32::MAX)
    }

    fn find(func: &Function, fixed: &FixedLoads, max_depth: u32) -> Places {
        // The host does not know the address of the satellite's data.
        let at_first =
            |op: &Op| if op.is_constant() && !matches!(op, Op::Const(_)) { Place::Recomputed } else { Place::Host };
        let mut places = Places(func.values.iter().map(|data| at_first(&data.op)).collect());
        let (order, mut changed) = (reverse_postorder(func), true);
        while std::mem::take(&mut changed) {
            let mut depths = FxHashMap::default();
            for &block in &order {
                for &inst in &func[block].insts {
                    let depth = 1 + func[inst].args.iter().filter_map(|arg| depths.get(arg)).max().unwrap_or(&0);
                    let place = match places.by_operation(func, fixed, inst).max(places.of(inst)) {
                        Place::Recomputed if depth > max_depth => Place::Device,
                        place => place,
                    };
                    depths.extend((place == Place::Recomputed).then_some((inst, depth)));
                    places.0[inst.index()] = place;
                }
                for edge in &func[block].exit.edges {
                    for (&arg, &param) in edge.args.iter().zip(&func[edge.to].params) {
                        if !places.is_host(arg) && places.is_host(param) {
                            (places.0[param.index()], changed) = (Place::Device, true);
                        }
                    }
                }
            }
        }
        places
    }

    fn by_operation(&self, func: &Function, fixed: &FixedLoads, inst: Value) -> Place {
        let data = &func[inst];
        match data.op {
            Op::Allocate => Place::Host,
            ref op if plan_op(op).is_some_and(|op| op != PlanOp::Decide) => Place::Host,
            _ if suits_host(func, inst) && data.args.iter().all(|&arg| self.is_host(arg)) => Place::Host,
            Op::Load(_) if fixed.contains(func, inst) => Place::Recomputed,
            Op::Load(Access::Speculative) => Place::Device,
            // The check of a divisor comes before its first use.
            Op::Binary(_) | Op::Lambda(_) => Place::Recomputed,
            _ if is_harmless(func, inst) => Place::Recomputed,
            _ => Place::Device,
        }
    }

    pub fn of(&self, value: Value) -> Place {
        self.0[value.index()]
    }

    pub fn is_host(&self, value: Value) -> bool {
        self.of(value) == Place::Host
    }

    /// The instructions of a block that become each step. A parallel loop is a run of its own.
    /// What the plan does in order with the device ends a run.
    pub fn runs(&self, func: &Function, block: Block) -> Vec<Vec<Value>> {
        let (mut runs, mut is_open) = (Vec::<Vec<_>>::new(), false);
        for &inst in &func[block].insts {
            let is_nest = matches!(func[inst].op, Op::Parallel(_));
            match self.of(inst) {
                Place::Device if is_open && !is_nest => runs.last_mut().expect("one is open").push(inst),
                Place::Device => {
                    runs.push(vec![inst]);
                    is_open = !is_nest;
                }
                _ => is_open &= func[inst].op != Op::Allocate && plan_op(&func[inst].op).is_none(),
            }
        }
        runs
    }
}

/// Whether a plan can have this instruction, and gets the device's result from it.
pub fn suits_host(func: &Function, inst: Value) -> bool {
    match func[inst].op {
        Op::Binary(Binary::Rem) => !func[inst].ty.is_float(),
        Op::Binary(_) => true,
        Op::Overflows(_) | Op::Bitcast | Op::Subscripts | Op::Register(..) | Op::Load(_) => false,
        _ => is_speculatable(func, inst),
    }
}
