//! Gives arena memory back at the end of each turn of a loop, or of a call, if nothing made there can still be reached.
//!
//! A pointer is *fresh* if it may point to memory allocated in the region, and *old* if it may point to any other. The
//! region is contained if no fresh pointer is stored in old memory, or leaves it as a value. One that a loop hands to
//! its next turn is left to [`survivors`].

use super::survivors::{self, Made};
use crate::analysis::{Users, reachable};
use crate::ir::{
    Access, AtomicOp, Binary, Block, Builder, Builtin, Effects, ExitKind, FuncId, Function, Graph, Loop, Module, Op,
    Role, Usage, Value,
};
use crate::types::{Ty, TyKind, Types};
use rustc_hash::FxHashMap;

/// Where a function stands in a thread's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Callee,
    /// It is all that a thread does, or one iteration of a forked loop.
    Whole {
        may_wait_for_others: bool,
    },
}

/// Whether a thread that runs this may wait for another, which could then be waiting for its memory.
pub fn may_wait_for_others(module: &Module, id: FuncId) -> bool {
    // A loop that only tries an atomic again ends whatever the others do, but is not told apart from a lock.
    let may_spin = |id: FuncId| {
        let (func, is_atomic) = (module.function(id), |op: &Op| op.builtin() == Some(Builtin::Atomic(AtomicOp::Other)));
        func.operands().any(|value| func[value].op == Op::Load(Access::Volatile) || is_atomic(&func[value].op))
    };
    module.effects_of(id).any(Effects::SYNCS | Effects::FOREIGN | Effects::LOOPS_IN_PARALLEL)
        || reachable(module, &[id]).into_iter().any(may_spin)
}

/// Lets an iteration that keeps a result still free its other allocations, by taking the result from elsewhere in the
/// arena. Says whether it has.
fn set_results_aside(module: &Module, func: &mut Function) -> bool {
    let all: Vec<_> = func.block_ids().collect();
    if Region::new(module, func, &all, None).is_contained() {
        return false;
    }
    let (users, mut loops) = (Users::new(module, func), Graph::new(func).loops());
    loops.retain(|found| Region::new(module, func, &found.blocks, Some(found)).is_contained());
    let blocks = all.iter().filter(|&&block| !loops.iter().any(|found| found.contains(block)));
    let is_kept = |&inst: &Value| func[inst].op == Op::Allocate && users.trace(inst).usage.captures;
    let results: Vec<_> = blocks.flat_map(|&block| &func[block].insts).copied().filter(is_kept).collect();
    let mut changed = func.clone();
    Builder::rewrite(module, &mut changed, |b, inst| {
        results.contains(&inst).then(|| {
            let bytes = b.binary_with(Binary::Mul, b.func[inst].args[0], b.types().size(b.pointee(inst)).into());
            let effects = Effects::ALLOCATES | Effects::CONTEXT | Effects::FAULTS;
            let memory = b.native("hyb::allocate_lasting", effects, &[bytes], b.types().pointer(Ty::VOID));
            b.convert(memory, b.ty(inst))
        })
    });
    let has_others = changed.has(|op| module.effects(op).any(Effects::ALLOCATES) && op.builtin().is_none());
    let gains = has_others && Region::new(module, &changed, &all, None).is_contained();
    if gains {
        *func = changed;
    }
    gains
}

pub fn release_early(module: &Module, func: &mut Function, scope: Scope) {
    let allocates = |func: &Function, blocks: &[Block]| {
        blocks
            .iter()
            .flat_map(|&block| &func[block].insts)
            .any(|&inst| module.effects(&func[inst].op).any(Effects::ALLOCATES))
    };
    let all: Vec<_> = func.block_ids().collect();
    if !allocates(func, &all) {
        return;
    }
    let keeps_results = scope != Scope::Callee && func.nests().next().is_none() && set_results_aside(module, func);
    let graph = Graph::new(func);
    let releasable = |found: Loop| {
        let mut region = Region::new(module, func, &found.blocks, Some(&found));
        if !region.is_contained() {
            return None;
        }
        let mut carried = func[found.header].params.clone();
        carried.retain(|&param| region.age(param).fresh);
        // What another thread makes stays where it is, and could lead to what we move.
        let others_allocate = found.blocks.iter().flat_map(|&block| &func[block].insts).any(|&inst| {
            matches!(func[inst].op, Op::Parallel(ref nest) if module.summary(nest.body).is_none_or(|summary| summary.params.iter().any(|usage| usage.links)))
        });
        let made = Made::find(module, func, &found.blocks);
        let can_move = !others_allocate && made.can_move(module.types, carried.iter().map(|&param| func[param].ty));
        (carried.is_empty() || can_move).then_some((found, carried, made))
    };
    let loops: Vec<_> =
        graph.loops().into_iter().filter(|found| allocates(func, &found.blocks)).filter_map(releasable).collect();
    let is_contained = Region::new(module, func, &all, None).is_contained();
    let mut collections = Vec::new();
    for (found, carried, made) in loops {
        let before = preheader(func, &graph, &found);
        let mark = service(module, func, before, func[before].insts.len(), "hyb::mark", None);
        if carried.is_empty() {
            service(module, func, found.header, 0, "hyb::release", Some(mark));
        } else {
            collections.push((found.header, carried, made, mark));
        }
    }
    // Only now, since this splits blocks that the graph knows.
    collections
        .into_iter()
        .for_each(|(header, carried, made, mark)| survivors::collect(module, func, header, &carried, &made, mark));
    if is_contained && !keeps_results && scope == (Scope::Whole { may_wait_for_others: false }) {
        service(module, func, Block::ENTRY, 0, "hyb::allow_waiting", None);
    }
    if is_contained {
        let is_kernel = func.role == Role::Kernel;
        let mark = (!is_kernel).then(|| service(module, func, Block::ENTRY, 0, "hyb::mark", None));
        for block in all.into_iter().filter(|&block| func[block].exit.kind == ExitKind::Return).collect::<Vec<_>>() {
            service(
                module,
                func,
                block,
                func[block].insts.len(),
                if is_kernel { "hyb::retire" } else { "hyb::release" },
                mark,
            );
        }
    }
}

fn service(
    module: &Module,
    func: &mut Function,
    block: Block,
    position: usize,
    name: &str,
    mark: Option<Value>,
) -> Value {
    let ty = if name == "hyb::mark" { module.types.pointer(Ty::VOID) } else { Ty::VOID };
    let value = Builder::insert(module, func, block, position, func[block].exit.loc, |b| {
        b.native(name, Effects::MEMORY | Effects::CONTEXT, mark.as_slice(), ty)
    });
    func[value].name = (ty != Ty::VOID).then(|| "mark".into());
    value
}

/// A new block that all the edges into a loop pass through.
fn preheader(func: &mut Function, graph: &Graph, found: &Loop) -> Block {
    let block = func.add_block();
    let args = func[found.header]
        .params
        .clone()
        .into_iter()
        .map(|param| func.add_param(block, func[param].ty, func[param].name.clone()))
        .collect();
    func[block].exit = crate::ir::Exit::jump(found.header, args, func[found.header].exit.loc);
    for &pred in graph.preds(found.header).iter().filter(|&&pred| !found.contains(pred)) {
        func[pred].exit.edges.iter_mut().filter(|edge| edge.to == found.header).for_each(|edge| edge.to = block);
    }
    block
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Age {
    fresh: bool,
    old: bool,
}

struct Region<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    blocks: &'a [Block],
    as_loop: Option<&'a Loop>,
    /// Of the values that the region defines or clears.
    ages: FxHashMap<Value, Age>,
    /// Whether fresh memory may hold an old pointer through which more pointers could be stored.
    fresh_holds_old: bool,
    leaks: bool,
}

/// Whether a pointer could be stored through a value of this type.
fn can_link(types: &Types, ty: Ty) -> bool {
    match types.kind(ty) {
        TyKind::Pointer(inner) | TyKind::Array(inner, _) => {
            inner == Ty::VOID
                || types.holds_pointers(inner)
                || types.class_of_image(inner).is_some_and(|class| !types.is_sealed(class))
        }
        TyKind::Primitive(_) => false,
        _ => types.layout_or_opaque(ty).fields.iter().any(|field| can_link(types, field.ty)),
    }
}

impl<'a> Region<'a> {
    fn new(module: &'a Module<'a>, func: &'a Function, blocks: &'a [Block], as_loop: Option<&'a Loop>) -> Region<'a> {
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
        Region { module, func, blocks, as_loop, ages, fresh_holds_old: false, leaks: false }
    }

    fn age(&self, value: Value) -> Age {
        self.ages.get(&value).copied().unwrap_or_else(|| match &self.func[value].op {
            Op::Slot(_) => Age { fresh: self.as_loop.is_none(), old: self.as_loop.is_some() },
            op => Age { fresh: false, old: !op.is_constant() && self.module.types.holds_pointers(self.func[value].ty) },
        })
    }

    fn is_contained(&mut self) -> bool {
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
        let is_old_link = |position: usize| ages[position].old && can_link(types, self.func[data.args[position]].ty);
        let mut age = Age { fresh: ages.iter().any(|age| age.fresh), old: ages.iter().any(|age| age.old) };
        match &data.op {
            Op::Allocate => age = Age { fresh: true, old: false },
            Op::Load(_) => age.old |= age.fresh && self.fresh_holds_old,
            Op::Store(_) => {
                self.leaks |= ages[0].old && ages[1].fresh;
                self.fresh_holds_old |= ages[0].fresh && is_old_link(1);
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
                    let reaches_old = is_old_link(position) || own.fresh && self.fresh_holds_old;
                    self.leaks |= age.fresh
                        && reaches_old
                        && (usage.links
                            || usage.captures
                            || usage.captures_deep && self.module.effects(op).any(Effects::WRITES));
                    self.fresh_holds_old |= age.fresh && is_old_link(position) && usage.captures_deep;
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
