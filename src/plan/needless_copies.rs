//! Reads a large value where it lies, in place of a slot that it is copied to.
//!
//! Legality: the copy is all that writes the slot, and comes before each use. Nothing keeps the slot's address, and
//! nothing can change the original between the copy and a use.

use crate::analysis::{Users, is_computable, outward_effects};
use crate::ir::{Block, Builder, Builtin, Effects, Function, Graph, Module, Op, Value};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// What the `fixed` parameters lead to does not change while the function runs.
pub fn remove(module: &Module, func: &mut Function, fixed: &[Value]) {
    let is_copy = |&inst: &Value| func[inst].op.builtin() == Some(Builtin::MoveBytes);
    let order = crate::ir::reverse_postorder(func);
    for copy in order.into_iter().flat_map(|block| &func[block].insts).copied().filter(is_copy).collect::<Vec<_>>() {
        let Some((block, slot)) = Search::new(module, func).needless(copy, fixed) else { continue };
        let position = func[block].insts.iter().position(|&inst| inst == copy).expect("it is in its block");
        let original = Builder::insert(module, func, block, position, func[copy].loc, |b| {
            b.convert(b.func.uncast(b.func[copy].args[1]), b.ty(slot))
        });
        let target = func[copy].args[0];
        for block in func.block_ids() {
            let mut insts = func.take_insts(block);
            let is_clear = |inst: Value| func[inst].op == Op::Clear && func[inst].args[0] == slot;
            insts.retain(|&inst| inst != copy && inst != target && !is_clear(inst));
            func[block].insts = insts;
        }
        func.replace(slot, original);
        func.apply_replacements();
    }
}

struct Search<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    users: Users<'a>,
    graph: Graph,
    blocks: Vec<Option<Block>>,
}

impl<'a> Search<'a> {
    fn new(module: &'a Module<'a>, func: &'a Function) -> Search<'a> {
        Search {
            module,
            func,
            users: Users::new(module, func),
            graph: Graph::new(func),
            blocks: func.defining_blocks(),
        }
    }

    fn place(&self, inst: Value) -> (Block, usize) {
        let block = self.blocks[inst.index()].expect("an instruction has a block");
        (block, self.func[block].insts.iter().position(|&other| other == inst).expect("it is in its block"))
    }

    /// The copy's block and slot, if both can go.
    fn needless(&self, copy: Value, fixed: &[Value]) -> Option<(Block, Value)> {
        let (func, types) = (self.func, self.module.types);
        let &[target, original, bytes] = &func[copy].args[..] else { return None };
        let (slot, base) = (func.uncast(target), func.base(original));
        let ty = types.pointee(func[slot].ty).filter(|&ty| super::large_values::is_large(types, ty))?;
        let is_whole = func[slot].op == Op::Slot(1) && func.bits(bytes) == Some(types.size(ty).into());
        let is_constant = fixed.contains(&base) || matches!(func[base].op, Op::Global(_));
        // Another type may be less well aligned.
        let is_alike = (is_constant || func[func.uncast(original)].ty == func[slot].ty) && base != slot;
        if !is_whole || !is_alike || self.users.of(target).count() != 1 {
            return None;
        }
        let (start, readers) = (self.place(copy), self.readers(slot, target)?);
        let follows = |(block, position): (Block, usize)| {
            if block == start.0 { position > start.1 } else { self.graph.dominates(start.0, block) }
        };
        let is_spoilt = |inst: Value| {
            func[inst].op == Op::Clear && func[inst].args[0] == slot || !is_constant && self.may_change(inst, base)
        };
        let is_safe =
            readers.iter().all(|&reader| follows(self.place(reader))) && !self.between(copy, &readers).any(is_spoilt);
        is_safe.then_some((start.0, slot))
    }

    /// All that uses a slot's address, apart from the copy's `target`. `None` if any may do more than read.
    fn readers(&self, slot: Value, target: Value) -> Option<IndexSet<Value>> {
        let (mut readers, mut work) = (IndexSet::new(), vec![slot]);
        while let Some(address) = work.pop() {
            for user in self.users.of(address) {
                let (inst, position) = user?;
                if inst == target || self.func[inst].op == Op::Clear {
                    continue;
                }
                let usage = self.users.usage_by(inst, position);
                // Another slot's address would not compare equal.
                if usage.writes || usage.captures || matches!(self.func[inst].op, Op::Compare(_)) {
                    return None;
                }
                if readers.insert(inst) && usage.returns {
                    work.push(inst);
                }
            }
        }
        Some(readers)
    }

    /// The instructions that can run after the copy, up to the last of the readers.
    fn between(&self, copy: Value, readers: &IndexSet<Value>) -> impl Iterator<Item = Value> {
        let (home, after) = self.place(copy);
        let mut work: Vec<_> = readers.iter().map(|&reader| self.place(reader)).collect();
        let (mut found, mut seen) = (FxHashSet::default(), FxHashSet::default());
        while let Some((block, last)) = work.pop() {
            let first = if block == home { after + 1 } else { 0 };
            found.extend(self.func[block].insts.iter().take(last.saturating_add(1)).skip(first));
            if block != home && seen.insert(block) {
                work.extend(self.graph.preds(block).iter().map(|&pred| (pred, usize::MAX)));
            }
        }
        found.into_iter()
    }

    /// Whether an instruction may write what lies behind `base`.
    fn may_change(&self, inst: Value, base: Value) -> bool {
        let (func, data) = (self.func, &self.func[inst]);
        let is_direct = matches!(data.op, Op::Store(_) | Op::Clear)
            || matches!(data.op.builtin(), Some(Builtin::MoveBytes | Builtin::FillBytes));
        let written = is_direct.then(|| func.base(data.args[0])).filter(|&to| matches!(func[to].op, Op::Slot(_)));
        match written {
            Some(to) if matches!(func[base].op, Op::Slot(_)) => to == base,
            // Any other address may be that of the slot, unless it is older than the call.
            Some(_) => !is_computable(func, base, |value| func.params().contains(&value)),
            None => outward_effects(self.module, func, inst).any(Effects::WRITES | Effects::SYNCS),
        }
    }
}
