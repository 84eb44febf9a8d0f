//! Answers what the runtime's C# asks about a parallel loop. See [`Question`].

use super::World;
use crate::ir::{Builder, Effects, Function, Module, Op, Question, Role, Value};

/// If the answer is known while the function is being optimised.
pub fn answer_early(b: &mut Builder, world: &dyn World, inst: Value) -> Option<Value> {
    let (module, question) = (b.module, b.func[inst].op.question()?);
    if question == Question::StaysOnOneThread {
        return (b.func.role == Role::Body).then(|| b.bool(true));
    }
    let Op::MethodId(method, false) = b.func[*b.func[inst].args.first()?].op else { return None };
    let id = module.declare(method);
    let (body, summary) = (world.body(id)?, module.summary(id)?);
    let answer = match question {
        Question::UsesLoopState => {
            let (uses, types) = (body.use_counts(), module.types);
            let is_state = |class| types.is(class, "System.Threading.Tasks.ParallelLoopState");
            let is_used = |&param: &Value| uses[param.index()] > 0;
            // A method group may take it as an `object`.
            let may_be_state = |param: &Value| {
                types.class_of(body[*param].ty).is_some_and(|class| is_state(class) || class == types.object)
            };
            body.params().iter().any(|param| may_be_state(param) && is_used(param))
        }
        Question::HasEffects => summary.effects.any(Effects::OBSERVABLE),
        _ => summary.loops || summary.effects.any(Effects::ALLOCATES | Effects::DISPATCHES),
    };
    Some(b.bool(answer))
}

/// Folds the questions for which there is an answer, and what follows from that.
pub fn answer_questions(module: &Module, func: &mut Function, answer: impl Fn(Question) -> Option<bool>) {
    if Builder::rewrite(module, func, |b, inst| b.func[inst].op.question().and_then(&answer).map(|it| b.bool(it))) {
        super::optimize_locally(module, func);
    }
}
