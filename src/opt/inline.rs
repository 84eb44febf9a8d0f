//! Copies a function's body into its caller. Whether to is decided elsewhere.

use crate::ir::{Block, Builder, Edge, Exit, ExitKind, Function, Loc, Name, Op, Place, Role, Value, reverse_postorder};
use crate::types::Ty;
use rustc_hash::{FxHashMap, FxHashSet};

struct Inliner<'a, 'b> {
    b: &'a mut Builder<'b>,
    callee: &'a Function,
    call: Loc,
    values: FxHashMap<Value, Value>,
    locs: FxHashMap<Loc, Loc>,
    /// The callee's variables become new ones at each call. Those of a library's straight-line code lose their names.
    names: FxHashMap<*const str, Name>,
    keeps_names: bool,
}

/// Leaves the builder after the call, and gives the result.
pub fn inline(b: &mut Builder, callee: &Function, args: &[Value]) -> Value {
    let (call, keeps_names) = (b.loc, !b.types().is_library(callee.method.owner));
    b.func.named_fields.extend(&callee.named_fields);
    // A lambda's parameters are often the only names that its arguments have.
    for (&param, &arg) in callee
        .params()
        .iter()
        .zip(args)
        .filter(|_| keeps_names && b.types().is_generated(callee.method.owner))
        .skip(1)
        .collect::<Vec<_>>()
    {
        b.func.suggest_name(
            arg,
            callee[param].name.as_deref().filter(|_| callee[param].ty.primitive().is_some()).map(Name::from),
        );
    }
    let values = callee.params().iter().copied().zip(args.iter().copied()).collect();
    let mut inliner =
        Inliner { b, callee, call, values, locs: FxHashMap::default(), names: FxHashMap::default(), keeps_names };
    inliner.copy_slots();
    let result = inliner.copy_blocks();
    b.loc = call;
    result
}

impl Inliner<'_, '_> {
    fn copy_slots(&mut self) {
        let callee = self.callee;
        let mut cleared: FxHashSet<Value> =
            callee.insts().filter(|&inst| callee[inst].op == Op::Clear).map(|inst| callee[inst].args[0]).collect();
        for slot in callee.operands().filter(|&value| matches!(callee[value].op, Op::Slot(_))) {
            let copy = self.value(slot);
            if cleared.insert(slot) {
                self.b.ins(Op::Clear, &[copy], Ty::VOID);
            }
        }
    }

    fn copy_blocks(&mut self) -> Value {
        let (callee, order) = (self.callee, reverse_postorder(self.callee));
        let mut blocks = vec![self.b.block; callee.blocks.len()];
        for &block in &order[1..] {
            blocks[block.index()] = self.b.func.add_block_like(&callee[block]);
            for &param in &callee[block].params {
                let name = self.name(param);
                self.values.insert(param, self.b.func.add_param(blocks[block.index()], callee[param].ty, name));
            }
        }
        let mut after: Option<Block> = None;
        for block in order {
            self.b.block = blocks[block.index()];
            callee[block].insts.iter().for_each(|&inst| self.copy_inst(inst));
            let exit = &callee[block].exit;
            let (value, loc) = (exit.value.map(|value| self.value(value)), self.loc(exit.loc));
            if exit.kind == ExitKind::Return && callee.blocks.len() == 1 {
                return value.unwrap_or_else(|| self.b.nothing());
            }
            self.b.func[self.b.block].exit = if exit.kind == ExitKind::Return {
                Exit::jump(*after.get_or_insert_with(|| self.b.func.add_block()), Vec::from_iter(value), loc)
            } else {
                let edges = exit.edges.iter().map(|edge| Edge {
                    to: blocks[edge.to.index()],
                    args: edge.args.iter().map(|&arg| self.value(arg)).collect(),
                });
                Exit { kind: exit.kind.clone(), value, edges: edges.collect(), loc }
            };
        }
        self.b.block = after.unwrap_or_else(|| self.b.func.add_block());
        if callee.result == Ty::VOID {
            self.b.nothing()
        } else {
            self.b.func.add_param(self.b.block, callee.result, None)
        }
    }

    fn copy_inst(&mut self, inst: Value) {
        let data = &self.callee[inst];
        let args: Vec<_> = data.args.iter().map(|&arg| self.value(arg)).collect();
        self.b.loc = self.loc(data.loc);
        let (copy, name) = (self.b.ins(data.op.clone(), &args, data.ty), self.name(inst));
        if !args.contains(&copy) {
            self.b.func.suggest_name(copy, name.filter(|_| self.keeps_names));
            self.b.func.suggest_part_name(copy, data.part_name.clone().filter(|_| self.keeps_names));
        }
        self.values.insert(inst, copy);
    }

    fn value(&mut self, value: Value) -> Value {
        if let Some(&copy) = self.values.get(&value) {
            return copy;
        }
        let (copy, name) = (self.b.ins(self.callee[value].op.clone(), &[], self.callee[value].ty), self.name(value));
        self.b.func.suggest_name(copy, name.filter(|_| self.keeps_names));
        self.values.insert(value, copy);
        copy
    }

    fn name(&mut self, value: Value) -> Option<Name> {
        let name = self.callee[value].name.as_ref()?;
        Some(self.names.entry(Name::as_ptr(name)).or_insert_with(|| Name::from(&**name)).clone())
    }

    fn loc(&mut self, loc: Loc) -> Loc {
        // A function that we derived from the caller's method already has that method's locations.
        if self.callee.role != Role::Method && self.callee.method == self.b.func.method {
            return loc;
        }
        let Some(place) = self.b.module.place(loc) else { return self.call };
        if let Some(&known) = self.locs.get(&loc) {
            return known;
        }
        let inlined_at = self.loc(place.inlined_at);
        *self.locs.entry(loc).insert_entry(self.b.module.loc(Place { inlined_at, ..place })).get()
    }
}
