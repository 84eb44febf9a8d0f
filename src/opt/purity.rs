//! Answers the runtime's `Substitutes.Linq.Purity`, by which LINQ asks whether a shortcut could show. A question that is
//! still open when its function is finished gets the cautious answer that its C# body gives.

use super::World;
use crate::analysis::{Users, outward_effects};
use crate::ir::{Builder, Cause, Effects, FuncId, Function, Graph, Module, Op, Value};
use crate::types::{Category, Method, RUNTIME, Ty, Types};
use indexmap::IndexSet;

/// Calls nested deeper than this may do anything that their summaries allow.
const MAX_DEPTH: usize = 4;

/// The runtime's enum `Effects`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    None,
    MayFailChecks,
    MayThrow,
    Any,
}

pub fn is_question(types: &Types, method: Method) -> bool {
    types.is_substitute(method.owner) && types.is(method.owner, &format!("{RUNTIME}.Substitutes.Linq.Purity"))
}

pub fn answer_questions(module: &Module, world: &dyn World, func: &mut Function) -> bool {
    let answer = |inst: Value| {
        let Op::CallVirtual(method) = func[inst].op else { return None };
        let declared = is_question(module.types, method).then(|| module.types.items(method.arguments)[0])?;
        let effects = effects_of(module, world, func, func[inst].args[0], declared)?;
        match &*module.types.method_name(method) {
            "EffectsOf" => Some((inst, effects as u64)),
            _ => (effects == Answer::None && is_read_before_any_write(module, func, inst)).then_some((inst, 0)),
        }
    };
    let answers: Vec<_> = func.insts().filter_map(answer).collect();
    !answers.is_empty()
        && Builder::rewrite(module, func, |b, inst| {
            answers.iter().find(|(question, _)| *question == inst).map(|&(_, bits)| b.constant(b.ty(inst), bits))
        })
}

/// `None` while some delegate in the value is not known.
fn effects_of(module: &Module, world: &dyn World, func: &Function, value: Value, declared: Ty) -> Option<Answer> {
    let (types, data) = (module.types, &func[value]);
    match (&data.op, types.category(declared)) {
        (Op::Const(_), _) => Some(Answer::None),
        (_, Some(Category::Interface)) => Some(Answer::Any),
        (Op::Aggregate, Some(Category::Delegate)) => match func[data.args[1]].op {
            Op::MethodId(method, false) => Some(effects_of_call(module, world, module.declare(method), MAX_DEPTH)),
            _ => None,
        },
        (Op::Aggregate, Some(Category::Struct)) => {
            let layout = types.layout_or_opaque(declared);
            let mut parts = data.args.iter().zip(&layout.fields);
            parts.try_fold(Answer::None, |most, (&part, field)| {
                Some(most.max(effects_of(module, world, func, part, field.declared)?))
            })
        }
        _ => (!holds_code(types, declared)).then_some(Answer::None),
    }
}

/// Whether it is a delegate or an interface, or a struct with one inside.
pub fn holds_code(types: &Types, declared: Ty) -> bool {
    match types.category(declared) {
        Some(Category::Struct) => {
            types.layout_or_opaque(declared).fields.iter().any(|field| holds_code(types, field.declared))
        }
        category => matches!(category, Some(Category::Delegate | Category::Interface)),
    }
}

fn effects_of_call(module: &Module, world: &dyn World, id: FuncId, depth: usize) -> Answer {
    let Some(func) = world.body_to_inline(id) else { return Answer::Any };
    let of = |inst: Value| match (&func[inst].op, outward_effects(module, &func, inst)) {
        (_, effects) if !effects.any(Effects::OBSERVABLE) => Answer::None,
        // Filling in a new object shows nowhere.
        (Op::Store(_), _) if func[func.base(func[inst].args[0])].op == Op::Allocate => Answer::None,
        (Op::Fault(fault), _) if fault.cause != Cause::Thrown => Answer::MayFailChecks,
        (&Op::Call(callee), _) if depth > 0 => effects_of_call(module, world, callee, depth - 1),
        (_, effects) if effects.any(Effects::OBSERVABLE.without(Effects::FAULTS)) => Answer::Any,
        _ => Answer::MayThrow,
    };
    func.insts().map(of).max().unwrap_or(Answer::None)
}

/// Whether an array is only read, here, and nothing that is older changes on the way from its making to a use.
fn is_read_before_any_write(module: &Module, func: &Function, array: Value) -> bool {
    let (users, graph, defining_blocks) = (Users::new(module, func), Graph::new(func), func.defining_blocks());
    let block_of = |value: Value| defining_blocks[value.index()].expect("an instruction is in a block");
    let (mut derived, mut blocks) = (vec![array], IndexSet::from([block_of(array)]));
    while let Some(value) = derived.pop() {
        for user in users.of(value) {
            match user.map(|(inst, _)| (inst, &func[inst].op)) {
                Some((inst, Op::Extract(_) | Op::Index)) if func[inst].ty.primitive().is_none() => derived.push(inst),
                Some((inst, Op::Extract(_) | Op::Load(_) | Op::Compare(_))) => _ = blocks.insert(block_of(inst)),
                _ => return false,
            }
        }
    }
    let mut next = 1;
    while let Some(&block) = blocks.get_index(next) {
        blocks.extend(graph.preds(block));
        next += 1;
    }
    let between: IndexSet<_> = blocks
        .iter()
        .flat_map(|&block| &func[block].insts)
        .copied()
        .skip_while(|&inst| inst != array)
        .skip(1)
        .collect();
    let is_harmless = |&inst: &Value| match func[inst].op {
        Op::Store(_) => Some(func.base(func[inst].args[0]))
            .is_some_and(|base| func[base].op == Op::Allocate && between.contains(&base)),
        ref op => !module.effects(op).any(Effects::WRITES | Effects::SYNCS),
    };
    between.iter().all(is_harmless)
}
