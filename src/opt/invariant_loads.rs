//! Makes before a loop the loads that all its iterations would make alike, such as that of the row in `rows[r][i]`. The
//! checks that use them are then the same in every iteration, or linear, so that versioning can take them out.
//!
//! Legality: the loop writes nothing that the load could read, and waits for no other thread. The load is made only if the
//! first iteration would get as far as it.

use super::Recomputer;
use crate::analysis::{LoopId, Loops, element_of, is_computable};
use crate::ir::{Access, Binary, Block, Builder, Effects, Function, Module, Op, Value};

/// `loops` are those of a clone of `func`, with preheaders. The caller applies the replacements.
pub fn hoist_invariant_loads(module: &Module, func: &mut Function, loops: &Loops, id: LoopId) {
    let (source, header) = (loops.func, loops[id].header);
    let (Some(preheader), Some((.., body))) = (loops.preheader(id), loops.test(id)) else { return };
    let steps = first_steps(module, loops, id, body);
    let Some(last) = steps.iter().rposition(|step| matches!(step, Step::Load(_))) else { return };

    let entry = source[preheader].exit.clone();
    let mut first = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
    source[header].params.iter().zip(&entry.edges[0].args).for_each(|(&param, &start)| first.bind(param, start));
    let b = &mut Builder::new(module, func, preheader, loops.loc(id));
    let mut gets_here = b.bool(true);
    for step in &steps[..=last] {
        match *step {
            Step::Test { condition, goes_on_if } => {
                let holds = first.value(b, condition);
                let goes_on = if goes_on_if { holds } else { b.not(holds) };
                gets_here = b.binary(Binary::And, gets_here, goes_on);
            }
            Step::Load(load) => {
                let address = first.value(b, source[load].args[0]);
                let early = b.conditional(gets_here, |b| Ok(b.load(address)), |b| Ok(b.zero(source[load].ty)));
                let early = early.expect("neither arm can fail");
                b.func.suggest_name(early, source[load].name.as_deref().map(Into::into));
                first.bind(load, early);
                b.func.replace(load, early);
            }
            Step::Call => unreachable!("the steps end before one"),
        }
    }
    let end = b.func.add_block();
    b.jump(end, &[]);
    b.func[end].exit = entry;
}

enum Step {
    Test {
        condition: Value,
        goes_on_if: bool,
    },
    Load(Value),
    /// Something that may not come back.
    Call,
}

/// What the first iteration does, as far as that can be worked out before the loop.
fn first_steps(module: &Module, loops: &Loops, id: LoopId, body: Block) -> Vec<Step> {
    let (func, header) = (loops.func, &loops.func[loops[id].header]);
    let test = header.exit.value.expect("the header tests");
    let mut all: Vec<_> = header.insts.iter().map(|&inst| step_of(module, func, inst)).collect();
    all.push(Some(Step::Test { condition: test, goes_on_if: header.exit.edges[0].to == body }));
    if body != loops[id].header {
        all.extend(func[body].insts.iter().map(|&inst| step_of(module, func, inst)));
    }

    let (mut steps, mut loads) = (Vec::new(), Vec::new());
    for step in all.into_iter().flatten() {
        let is_fixed = |value| !loops.is_inside(value, id) || loads.contains(&value);
        let is_known = |value| is_fixed(value) || header.params.contains(&value);
        match step {
            Step::Test { condition, .. } if is_computable(func, condition, is_known) => {}
            Step::Test { .. } | Step::Call => break,
            Step::Load(load) if is_computable(func, func[load].args[0], is_fixed) && stays(module, loops, id, load) => {
                loads.push(load)
            }
            Step::Load(_) => continue,
        }
        steps.push(step);
    }
    steps
}

fn step_of(module: &Module, func: &Function, inst: Value) -> Option<Step> {
    match &func[inst].op {
        Op::Fault(_) => Some(Step::Test { condition: func[inst].args[0], goes_on_if: false }),
        Op::Load(Access::Plain) => Some(Step::Load(inst)),
        op => module.effects(op).any(Effects::FAULTS | Effects::FOREIGN).then_some(Step::Call),
    }
}

/// Whether the loop leaves alone what a load reads. A store to an array of numbers changes no reference.
fn stays(module: &Module, loops: &Loops, id: LoopId, load: Value) -> bool {
    let (func, types) = (loops.func, module.types);
    let is_reference = types.as_array(func[load].ty).is_some() || types.class_of(func[load].ty).is_some();
    loops.insts(id).into_iter().all(|inst| match (&func[inst].op, &func[inst].args[..]) {
        (Op::Store(Access::Plain), &[address, value]) => {
            is_reference && func[value].ty.primitive().is_some() && element_of(module, func, address).is_some()
        }
        (op, _) => !module.effects(op).any(Effects::WRITES | Effects::SYNCS | Effects::ALLOCATES),
    })
}
