//! Turns the conditions that the analyses give into code, and decides where that runs.

use super::{Draft, Guard, Requirement, are_apart};
use crate::analysis::{Condition, Loops, Term, is_computable, is_known_at_launch};
use crate::ir::{Binary, Builder, Compare, Value};
use crate::opt::Recomputer;
use crate::types::Ty;

/// As much of a condition as follows from these parameters of the loops' function.
pub fn testable(condition: Condition, loops: &Loops, params: &[Value]) -> Condition {
    let is_available = |value| is_computable(loops.func, value, |value| params.contains(&value));
    condition
        .restricted(&is_available, &|id| loops.counter(id).is_some_and(|counter| counter.values().all(is_available)))
}

/// Adds a [`testable`] condition to the guard of a loop's body.
pub fn require(
    b: &Builder,
    tests: &mut Guard,
    loops: &Loops,
    params: &[Value],
    condition: &Condition,
    reason: Requirement,
) {
    tests.needs_unshared_rows |= condition.parts().contains(&Condition::UnsharedRows);
    for part in condition.parts().iter().filter(|&part| *part != Condition::UnsharedRows) {
        tests.require(b.module, reason, (loops.func, params), |b, recomputer| {
            Evaluator { loops, recomputer }.condition(b, part)
        });
    }
}

/// Moves the conditions that the host can test from the guard of a loop's body, as `draft` has it, to that of the kernel.
pub fn move_to_launch(b: &mut Builder, draft: &Draft, tests: &mut Guard, launch: &mut Guard) {
    let (func, captured) = (&tests.func, &tests.func.params()[draft.dims.len()..]);
    launch.needs_unshared_rows |= tests.needs_unshared_rows;
    let mut to_parent = Recomputer::new(func, captured, &draft.captures);
    tests.required.retain(|&(condition, reason)| {
        let in_parent =
            is_computable(func, condition, |value| captured.contains(&value)).then(|| to_parent.value(b, condition));
        let Some(known) = in_parent.filter(|&condition| is_known_at_launch(b.func, condition)) else { return true };
        launch.require(b.module, reason, (b.func, b.func.params()), |host, recomputer| recomputer.value(host, known));
        false
    });
}

/// Has the parent test the conditions that are the same for all iterations, and run `original` in place of `draft` if one fails.
pub fn move_to_parent(b: &mut Builder, draft: &mut Draft, original: &Draft, tests: &mut Guard) {
    let (func, captured) = (&tests.func, &tests.func.params()[original.dims.len()..]);
    let (mut to_parent, mut holds) = (Recomputer::new(func, captured, &original.captures), b.bool(true));
    for (condition, _) in tests
        .required
        .extract_if(.., |(condition, _)| is_computable(func, *condition, |value| captured.contains(&value)))
    {
        let condition = to_parent.value(b, condition);
        holds = b.binary(Binary::And, holds, condition);
    }
    draft.otherwise = b
        .func
        .bits(holds)
        .is_none_or(|bits| bits == 0)
        .then(|| (b.named("is_safe", holds), Box::new(original.clone())));
}

/// The same as [`move_to_launch`] if the host can test all of them, and otherwise nothing. Says which.
pub fn move_all_to_launch(b: &mut Builder, draft: &Draft, mut tests: Guard, launch: &mut Guard) -> bool {
    let (known, needed_unshared_rows) = (launch.required.len(), launch.needs_unshared_rows);
    move_to_launch(b, draft, &mut tests, launch);
    if !tests.required.is_empty() {
        launch.required.truncate(known);
        launch.needs_unshared_rows = needed_unshared_rows;
    }
    tests.required.is_empty()
}

/// Whether the host can test a [`testable`] condition, which it then does.
pub fn assume(
    b: &mut Builder,
    draft: &Draft,
    loops: &Loops,
    condition: &Condition,
    reason: Requirement,
    launch: &mut Guard,
) -> bool {
    let mut tests = Guard::new(&draft.body);
    require(b, &mut tests, loops, draft.body.params(), condition, reason);
    *condition != Condition::FALSE && move_all_to_launch(b, draft, tests, launch)
}

struct Evaluator<'a, 'r> {
    loops: &'a Loops<'a>,
    recomputer: &'a mut Recomputer<'r>,
}

impl Evaluator<'_, '_> {
    fn condition(&mut self, b: &mut Builder, condition: &Condition) -> Value {
        match condition {
            &Condition::Apart(one, other) => {
                let [one, other] = [one, other].map(|array| self.recomputer.value(b, array));
                are_apart(b, one, other)
            }
            &Condition::Coincide(one, other) => {
                let arrays = [one, other].map(|array| self.recomputer.value(b, array));
                let (_, rank) = b.types().as_array(b.ty(arrays[0])).expect("an array");
                [0].into_iter().chain(2..=rank).fold(b.bool(true), |all, field| {
                    let [one, other] = arrays.map(|array| b.extract(array, field));
                    let is_equal = b.compare(Compare::Eq, one, other);
                    b.binary(Binary::And, all, is_equal)
                })
            }
            Condition::Less(left, right) => {
                let (left, right) = (self.term(b, left), self.term(b, right));
                b.compare(Compare::Lt, left, right)
            }
            &Condition::Is(flag, wanted) => {
                let flag = self.recomputer.value(b, flag);
                if wanted { flag } else { b.not(flag) }
            }
            &Condition::Ends(id) => self.recomputer.ends(b, &self.loops.counter(id).expect("the loop is counted")),
            Condition::UnsharedRows => unreachable!("the wrapper tests this"),
            Condition::All(parts) => self.joined(b, Binary::And, parts),
            Condition::Any(parts) => self.joined(b, Binary::Or, parts),
        }
    }

    fn joined(&mut self, b: &mut Builder, op: Binary, parts: &[Condition]) -> Value {
        parts.iter().fold(b.bool(op == Binary::And), |whole, part| {
            let part = self.condition(b, part);
            b.binary(op, whole, part)
        })
    }

    fn term(&mut self, b: &mut Builder, term: &Term) -> Value {
        let value = match term {
            &Term::Const(value) => b.constant(Ty::I64, value as u64),
            Term::Signed(poly) => self.recomputer.poly(b, poly),
            Term::Unsigned(poly) => {
                let value = self.recomputer.poly(b, poly);
                b.convert(value, Ty::U32)
            }
            &Term::Length(array) => {
                let array = self.recomputer.value(b, array);
                b.element_count(array)
            }
            &Term::Last(id) => {
                let trips = self.recomputer.trips(b, &self.loops.counter(id).expect("the loop is counted"));
                let trips = b.convert(trips, Ty::I64);
                let last = b.binary_with(Binary::Sub, trips, 1);
                let last = b.binary_with(Binary::Max, last, 0);
                b.named("last", last)
            }
            Term::Binary(op, operands) => {
                let (left, right) = (self.term(b, &operands[0]), self.term(b, &operands[1]));
                b.binary(*op, left, right)
            }
        };
        b.convert(value, Ty::I64)
    }
}
