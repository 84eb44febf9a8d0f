//! Answers `Lambdas.EffectsOf`, by which LINQ's substitutes ask whether the order and number of some lambdas' calls can show.

use super::World;
use crate::analysis::outward_effects;
use crate::ir::{Builder, Effects, Op, Value};
use crate::types::{Category, Method, RUNTIME, Ty, Types};

/// As the runtime's enum has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    None,
    MayThrow,
    Any,
}

pub fn is_question(types: &Types, method: Method) -> bool {
    types.is(method.owner, &format!("{RUNTIME}.Substitutes.Linq.Lambdas"))
}

/// `None` while some delegate in the value is not known.
pub fn effects_of(b: &Builder, world: &dyn World, value: Value, declared: Ty) -> Option<Answer> {
    let (types, data) = (b.types(), &b.func[value]);
    match (&data.op, types.category(declared)) {
        (Op::Const(_), _) => Some(Answer::None),
        (_, Some(Category::Interface)) => Some(Answer::Any),
        (Op::Aggregate, Some(Category::Delegate)) => match b.func[data.args[1]].op {
            Op::MethodId(method, false) => Some(of_method(b, world, method)),
            _ => None,
        },
        (Op::Aggregate, Some(Category::Struct)) => {
            let layout = types.layout_or_opaque(declared);
            let mut parts = data.args.iter().zip(&layout.fields);
            parts.try_fold(Answer::None, |most, (&part, field)| {
                Some(most.max(effects_of(b, world, part, field.declared)?))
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

fn of_method(b: &Builder, world: &dyn World, method: Method) -> Answer {
    let Some(func) = world.body(b.module.declare(method)) else { return Answer::Any };
    // Filling in a new object shows nowhere.
    let fills_new =
        |inst: Value| matches!(func[inst].op, Op::Store(_)) && func[func.base(func[inst].args[0])].op == Op::Allocate;
    let insts = func.insts().filter(|&inst| !fills_new(inst));
    let effects = insts.fold(Effects::NONE, |effects, inst| effects | outward_effects(b.module, &func, inst));
    match effects.any(Effects::OBSERVABLE.without(Effects::FAULTS)) {
        true => Answer::Any,
        false if effects.any(Effects::FAULTS) => Answer::MayThrow,
        false => Answer::None,
    }
}
