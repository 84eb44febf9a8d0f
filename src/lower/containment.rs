//! Finds whether what a function or a turn of a loop allocates can outlive it.
//!
//! A pointer is *fresh* if it may point to memory allocated in the region, and *old* if it may point to any other. The
//! region is contained if no fresh pointer is stored in old memory, or leaves it as a value.

use super::links::{Links, has_places};
use crate::ir::{Block, Builtin, Effects, ExitKind, Function, Loop, Module, Op, Usage, Value};
use crate::types::{Memo, Ty};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Age {
    pub fresh: bool,
    old: bool,
}

pub struct Region<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    blocks: &'a [Block],
    as_loop: Option<&'a Loop>,
    /// Of the values that the region defines or clears.
    ages: FxHashMap<Value, Age>,
    /// Whether fresh memory may hold an old pointer through which more pointers could be stored.
    fresh_holds_old: bool,
    leaks: bool,
    links: OnceCell<Links>,
    can_link: Memo<(Ty, Depth), bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Depth {
    Any,
    /// Through the pointers that are loaded through the value.
    Beyond,
}

impl<'a> Region<'a> {
    pub fn new(
        module: &'a Module<'a>,
        func: &'a Function,
        blocks: &'a [Block],
        as_loop: Option<&'a Loop>,
    ) -> Region<'a> {
        let mut ages = FxHashMap::default();
        let entry = as_loop.map_or(Block::ENTRY, |found| found.header);
        for &block in blocks {
            func[block]
                .params
                .iter()
                .filter(|_| block != entry)
                .chain(&func[block].insts)
                .for_each(|&value| _ = ages.insert(value, Age::default()));
            // A slot that is zeroed in each turn carries nothing over.
            for &clear in func[block].insts.iter().filter(|&&inst| func[inst].op == Op::Clear) {
                ages.insert(func[clear].args[0], Age { fresh: true, old: false });
            }
        }
        let (links, can_link) = Default::default();
        Region { module, func, blocks, as_loop, ages, fresh_holds_old: false, leaks: false, links, can_link }
    }

    /// Whether a pointer could be stored through a value, into old memory.
    fn is_old_link(&self, value: Value, depth: Depth) -> bool {
        let (types, ty) = (self.module.types, self.func[value].ty);
        let can_link = || {
            let links = self.links.get_or_init(|| Links::find(self.module, self.func));
            if depth == Depth::Any { links.reach(types, ty) } else { links.reach_beyond(types, ty) }
        };
        self.age(value).old && has_places(types, ty) && self.can_link.get((ty, depth), can_link)
    }

    pub fn age(&self, value: Value) -> Age {
        self.ages.get(&value).copied().unwrap_or_else(|| match &self.func[value].op {
            Op::Slot(_) => Age { fresh: self.as_loop.is_none(), old: self.as_loop.is_some() },
            op => Age { fresh: false, old: !op.is_constant() && self.module.types.holds_pointers(self.func[value].ty) },
        })
    }

    pub fn is_contained(&mut self) -> bool {
        loop {
            let before = (self.ages.clone(), self.fresh_holds_old);
            self.blocks.iter().for_each(|&block| self.visit(block));
            if self.leaks || before == (self.ages.clone(), self.fresh_holds_old) {
                return !self.leaks;
            }
        }
    }

    fn join(&mut self, value: Value, age: Age) {
        if self.module.types.holds_pointers(self.func[value].ty) {
            let own = self.age(value);
            self.ages.insert(value, Age { fresh: own.fresh | age.fresh, old: own.old | age.old });
        }
    }

    fn visit(&mut self, block: Block) {
        let func = self.func;
        func[block].insts.iter().for_each(|&inst| self.visit_inst(inst));
        let exit = &func[block].exit;
        self.leaks |= self.as_loop.is_none()
            && exit.kind == ExitKind::Return
            && exit.value.is_some_and(|value| self.age(value).fresh);
        for edge in &exit.edges {
            for (&arg, &param) in edge.args.iter().zip(&func[edge.to].params) {
                match self.as_loop {
                    Some(found) if !found.contains(edge.to) => {}
                    _ => self.join(param, self.age(arg)),
                }
            }
        }
    }

    fn visit_inst(&mut self, inst: Value) {
        let (types, data) = (self.module.types, &self.func[inst]);
        let ages: Vec<_> = data.args.iter().map(|&arg| self.age(arg)).collect();
        let mut age = Age { fresh: ages.iter().any(|age| age.fresh), old: ages.iter().any(|age| age.old) };
        match &data.op {
            Op::Allocate => age = Age { fresh: true, old: false },
            Op::Load(_) => age.old |= age.fresh && self.fresh_holds_old,
            Op::Store(_) => {
                self.leaks |= ages[0].old && ages[1].fresh;
                self.fresh_holds_old |= ages[0].fresh && self.is_old_link(data.args[1], Depth::Any);
            }
            Op::Convert if types.pointee(data.ty).is_none() => self.leaks |= age.fresh,
            Op::Convert => age.old |= types.pointee(self.func[data.args[0]].ty).is_none(),
            Op::Native(native) if native.builtin == Some(Builtin::Serve) => {}
            Op::Native(native) if native.builtin == Some(Builtin::AllocateLasting) => {
                age = Age { fresh: false, old: true }
            }
            op if op.binding().is_some() || matches!(op, Op::Native(_)) => {
                age.fresh |= self.module.effects(op).any(Effects::ALLOCATES);
                for (position, own) in ages.iter().enumerate() {
                    let usage = self.usage(inst, position);
                    let is_old_link = |depth| self.is_old_link(data.args[position], depth);
                    let reaches_old = |depth| own.fresh && self.fresh_holds_old || is_old_link(depth);
                    let writes = self.module.effects(op).any(Effects::WRITES);
                    let leaks = age.fresh
                        && ((usage.links || usage.captures) && reaches_old(Depth::Any)
                            || usage.captures_deep && writes && reaches_old(Depth::Beyond));
                    let holds_old = age.fresh && usage.captures_deep && is_old_link(Depth::Beyond);
                    self.leaks |= leaks;
                    self.fresh_holds_old |= holds_old;
                }
                age.old |= matches!(op, Op::Native(_)) || age.fresh && self.fresh_holds_old;
            }
            _ => {}
        }
        self.join(inst, age);
    }

    fn usage(&self, inst: Value, position: usize) -> Usage {
        let op = &self.func[inst].op;
        let of_callee = |(callee, first_operand, first_param)| {
            self.module.summary(callee)?.params.get(position.checked_sub(first_operand)? + first_param).copied()
        };
        let holds_pointers = self
            .module
            .types
            .pointee(self.func[self.func.uncast(self.func[inst].args[position])].ty)
            .is_some_and(|pointee| self.module.types.holds_pointers(pointee));
        op.binding().map_or(
            Usage { links: op.own_effects().any(Effects::WRITES) && holds_pointers, ..Usage::default() },
            |binding| of_callee(binding).unwrap_or_default(),
        )
    }
}
