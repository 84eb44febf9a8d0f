//! Splits a loop that only reads, and may end early, into a reduction and a last iteration.
//!
//! The reduction finds the first iteration that would leave the loop or throw. The loop as written then starts there.
//!
//! Legality: the loop changes nothing and carries nothing, so the iterations before that one have no effect. Those after it
//! run too, and must be harmless: they hold no loop, and each load is checked, whatever the mode.

use super::bounds::BoundsCheck;
use super::legality::Facts;
use super::{Draft, move_set_up_to_parent};
use crate::analysis::{Affine, LoopId, Loops, is_harmless};
use crate::ir::{
    Access, Binary, Block, Builder, Cause, Compare, Edge, Effects, Exit, ExitKind, Fault, LoopKind, Message, Op, Value,
};
use crate::opt::Recomputer;
use crate::types::Ty;

pub struct Search {
    /// A nest of one point, which stores in `slot` the number of that iteration, or else the loop's length.
    pub reduction: Draft,
    slot: Value,
    written: Draft,
}

impl Search {
    /// For a nest of one point whose body is a loop. After `None`, the parent has code that is of no use.
    pub fn new(parent: &mut Builder, draft: &Draft) -> Option<Search> {
        let mut written = draft.clone();
        move_set_up_to_parent(parent, &mut written)?;
        let (func, loops) = (&written.body, Loops::new(&written.body));
        let id = loops.children(None).next().filter(|&id| loops.is_innermost(id) && !loops.has_one_exit(id))?;
        let counter =
            loops.counter(id).filter(|counter| counter.always_ends(func) && func[counter.bound].ty.bits() == 32)?;
        let affine = Affine::in_function(&loops);
        let checks = checks_of_loads(&Facts::before_loop(parent.module, &written, &affine), id)?;
        let is_uniform = |&param: &Value| {
            loops
                .induction(id, param)
                .and_then(|induction| induction.start)
                .is_some_and(|start| written.is_uniform(start))
        };
        (func[loops[id].header].params.iter().all(is_uniform)
            && counter.values().all(|value| written.is_uniform(value)))
        .then_some(())?;

        let (mut reduction, slot) = (written.clone(), parent.slot(Ty::U32));
        parent.named("first", slot);
        let result = reduction.capture(parent, slot);
        let b = &mut Builder::new(parent.module, &mut reduction.body, Block::ENTRY, loops.loc(id));
        let stop = find_first_stop(b, &loops, id, result);
        let any = Fault::new(Cause::Thrown, parent.module.types.object, Message::default()).into();
        Builder::rewrite(b.module, b.func, |b, inst| {
            checks.iter().find(|check| check.access == inst)?.build(b, &any, b.loc);
            None
        });
        Builder::rewrite(b.module, b.func, |b, inst| {
            let fails = matches!(b.func[inst].op, Op::Fault(_)).then(|| b.func[inst].args[0])?;
            let passes = b.func.add_block();
            b.exit(ExitKind::Branch, Some(fails), &[stop, passes]);
            b.block = passes;
            Some(b.nothing())
        });
        reduction.drop_unused_captures(parent.module);
        Some(Search { reduction, slot, written })
    }

    /// Emits both nests.
    pub fn emit(self, parent: &mut Builder) {
        self.reduction.finish(parent);
        let (mut rest, first) = (self.written.clone(), parent.load(self.slot));
        let (first, loops) = (rest.capture(parent, first), Loops::new(&self.written.body));
        let id = loops.children(None).next().expect("the body is a loop");
        start_at(&mut Builder::new(parent.module, &mut rest.body, Block::ENTRY, parent.loc), &loops, id, first);
        rest.emit(parent, true);
    }
}

/// The checks that keep a loop harmless past its end. `None` if none would.
fn checks_of_loads(facts: &Facts, id: LoopId) -> Option<Vec<BoundsCheck>> {
    let (module, func, mut checks) = (facts.module, facts.loops.func, Vec::new());
    let is_object = |value: Value| module.types.class_of(func[value].ty).is_some();
    for inst in facts.loops.insts(id) {
        match &func[inst].op {
            Op::Load(Access::Plain) if let Some(check) = BoundsCheck::new(facts, inst) => checks.push(check),
            Op::Load(Access::Plain) if module.options.checked && is_object(func.base(func[inst].args[0])) => {}
            Op::Binary(_) if module.options.checked => {}
            Op::Fault(_) => {}
            &Op::Call(callee) if module.effects_of(callee) == Effects::NONE && module.options.checked => {
                module.summary(callee).filter(|summary| !summary.loops)?;
            }
            _ => is_harmless(func, inst).then_some(())?,
        }
    }
    Some(checks)
}

/// Goes on from the entry block, with a loop around the old one's iteration. Gives the block for one that would not go on.
fn find_first_stop(b: &mut Builder, loops: &Loops, id: LoopId, result: Value) -> Block {
    let (source, old, counter) = (loops.func, loops[id].header, loops.counter(id).expect("it is counted"));
    let trips = Recomputer::in_place(source, |value| !loops.is_inside(value, id)).trips(b, &counter);
    let [header, body, stop, latch, end] = [(); 5].map(|()| b.func.add_block());
    let [number, first] = ["iteration", "first"].map(|name| b.func.add_param(header, Ty::U32, Some(name.into())));
    let (found, zero) = (b.func.add_param(latch, Ty::U32, None), b.zero(Ty::U32));
    b.jump(header, &[zero, trips]);
    b.block = header;
    let has_more = b.compare(Compare::Lt, number, trips);
    b.exit(ExitKind::Branch, Some(has_more), &[body, end]);
    for &block in &loops[id].blocks {
        for edge in &mut b.func[block].exit.edges {
            match edge.to {
                to if to == old => *edge = Edge { to: latch, args: vec![trips] },
                to if !loops[id].contains(to) => *edge = Edge { to: stop, args: Vec::new() },
                _ => {}
            }
        }
    }
    let into_body = b.func[old].exit.edges.iter().find(|edge| edge.to == counter.body).cloned();
    let into_body = into_body.expect("a loop with another exit has a body");
    (b.func[old].exit, b.func[old].loop_kind) = (Exit::jump(into_body.to, into_body.args, b.loc), LoopKind::Written);
    b.block = body;
    start_at(b, loops, id, number);
    b.block = stop;
    b.jump(latch, &[number]);
    b.block = latch;
    let next = [b.binary_with(Binary::Add, number, 1), b.binary(Binary::Min, first, found)];
    b.jump(header, &next);
    b.block = end;
    b.store(result, first);
    b.exit(ExitKind::Return, None, &[]);
    stop
}

/// Ends the builder's block with a jump to an iteration of a loop that carries nothing.
fn start_at(b: &mut Builder, loops: &Loops, id: LoopId, number: Value) {
    let (header, mut recomputer) =
        (loops[id].header, Recomputer::in_place(loops.func, |value| !loops.is_inside(value, id)));
    let inductions =
        loops.func[header].params.iter().map(|&param| loops.induction(id, param).expect("nothing is carried"));
    let args: Vec<_> = inductions.map(|induction| recomputer.after(b, &induction, number)).collect();
    b.jump(header, &args);
}
