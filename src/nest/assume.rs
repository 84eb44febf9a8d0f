//! Simplifies a loop's body by what nearly every launch satisfies: a span's array is not null, and a counter stays clear of
//! the ends of its type.
//!
//! Legality: the guard tests each assumption.

use super::conditions::{move_all_to_launch, require};
use super::legality::Facts;
use super::normalize::close_inductions;
use super::ranges::stays_within;
use super::uniform::expose_uniform_values;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Atom, Condition, Counter, LoopId, Loops, Poly, Term, unless_null};
use crate::ir::{Binary, Block, Builder, Compare, Function, Op, Value, has_cycle};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

const MAX_LOOPS: usize = 16;

pub fn assume_usual_case(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    if !has_cycle(&draft.body) {
        return false;
    }
    let has_spans = assume_arrays_behind_spans(b, draft, launch);
    if has_spans {
        expose_uniform_values(b, draft);
    }
    let counted = (0..MAX_LOOPS).take_while(|_| count_one_loop(b, draft, launch).is_some()).count();
    if has_spans || counted > 0 {
        close_inductions(b.module, &mut draft.body);
    }
    has_spans || counted > 0
}

/// Whether the host can test a condition on the captures, which it then does.
fn assume(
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

/// A span of a null array is empty. That choice would be part of each of its addresses and lengths.
fn assume_arrays_behind_spans(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let source = draft.clone();
    let (module, func, loops) = (b.module, &source.body, Loops::new(&source.body));
    let numbers = crate::analysis::Numbers::new(func);
    // The array's address, and what the test gives if that is not null.
    let null_test = |test: Value| match (&func[test].op, &func[test].args[..]) {
        (&Op::Compare(op), &[data, null]) if op.is_equality() && func.bits(null) == Some(0) => {
            let is_array =
                func[data].op == Op::Extract(0) && module.types.as_array(func[func[data].args[0]].ty).is_some();
            (is_array && source.is_uniform(data)).then(|| (numbers.of(data), op == Compare::Ne))
        }
        _ => None,
    };
    // Behind `if (hasBias)`, an array may well be null.
    let is_optional = |inst: Value| {
        let block = loops.block_of(inst).expect("an instruction is in a block");
        loops.branches_to(block).any(|(test, _)| source.is_uniform(test))
    };
    let mut assumed = Vec::new();
    for span in func.insts().filter(|&inst| module.types.pointee(func[inst].ty).is_some()) {
        let test = unless_null(func, span).map(|_| func[span].args[0]);
        if let Some((test, (data, outcome))) = test.and_then(|test| Some((test, null_test(test)?)))
            && !assumed.contains(&data)
            && !is_optional(span)
            && assume(b, &source, &loops, &Condition::Is(test, outcome), Requirement::NoNullSpans, launch)
        {
            assumed.push(data);
        }
    }
    for test in func.insts() {
        if let Some((_, outcome)) = null_test(test).filter(|(data, _)| assumed.contains(data)) {
            let known = draft.body.constant(Op::Const(outcome.into()), Ty::BOOL);
            draft.body.replace(test, known);
        }
    }
    draft.body.apply_replacements();
    opt::simplify(module, &mut draft.body);
    !assumed.is_empty()
}

/// Rewrites the outermost loop that has the same length for all iterations only as long as nothing wraps, such as
/// `for (k = at; k < at + n; k++)` or `for (k = 0; k <= n; k++)`.
fn count_one_loop(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> Option<()> {
    let mut source = draft.clone();
    opt::add_preheaders(&mut source.body);
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let facts = Facts {
        module: b.module,
        draft: &source,
        loops: &loops,
        affine: &affine,
        params: source.captured(),
        hoisted: &[],
        non_rows: None,
    };
    let (id, extent) = loops.ids().find_map(|id| {
        let extent = Extent::of(&facts, id)?;
        assume(b, &source, &loops, &extent.never_wraps(&facts, &ranges, id)?, Requirement::NoWrapping, launch)
            .then_some((id, extent))
    })?;
    // The same values and blocks, without the ranges as captures.
    let params = draft.body.params().len();
    draft.body = source.body.clone();
    draft.body[Block::ENTRY].params.truncate(params);
    let inner = &mut Builder::new(b.module, &mut draft.body, loops.preheader(id)?, loops.loc(id));
    extent.count(inner, &source, &loops, id);
    opt::simplify(b.module, &mut draft.body);
    Some(())
}

/// How far a counter has to go.
struct Extent {
    counter: Counter,
    step: i32,
    /// The value that is tested first, and the bound minus that.
    first: Poly,
    distance: Poly,
}

impl Extent {
    /// `None` if the loop is plain already, or its length varies. One that can end early may well count to `int.MaxValue`.
    fn of(facts: &Facts, id: LoopId) -> Option<Extent> {
        let (func, counter) = (facts.loops.func, facts.loops.counter(id)?);
        let step = i16::try_from(counter.step(func)?).ok().filter(|&step| step != 0)?.into();
        let is_plain = counter.always_ends(func) && counter.values().all(|value| facts.draft.is_uniform(value));
        if is_plain
            || !facts.loops.has_one_exit(id)
            || func[counter.bound].ty != Ty::I32
            || counter.goes_up(func) != (step > 0)
        {
            return None;
        }
        let first = facts.affine.of(counter.induction.start?).plus(&facts.affine.of_sum(&counter.offset));
        let distance = facts.affine.of(counter.bound).minus(&first);
        let is_uniform =
            distance.atoms().all(|atom| matches!(atom, Atom::Value(value) if facts.draft.is_uniform(value)));
        is_uniform.then_some(Extent { counter, step, first, distance })
    }

    /// When the bound is the first value plus the distance, and there is room for a step beyond both.
    fn never_wraps(&self, facts: &Facts, ranges: &[[Value; 2]], id: LoopId) -> Option<Condition> {
        let (distance, room) = (Term::signed(&self.distance), Term::Const((1 << 31) - 1 - i64::from(self.step.abs())));
        let least = room.clone().negated().plus(distance.clone().negated().max(Term::Const(0)));
        let end = room.clone().minus(distance.clone().max(Term::Const(0)));
        let test = facts.loops.func[facts.loops[id].header].exit.value?;
        let stays = stays_within(facts, ranges, self.first.clone(), [least, end], test)?;
        // A loop that tests for equality would otherwise go all the way round.
        let onward = if self.step > 0 { distance.clone() } else { distance.clone().negated() };
        let is_ahead =
            if self.counter.op == Compare::Ne { Condition::less(Term::Const(-1), onward) } else { Condition::TRUE };
        Some(facts.testable(Condition::all([stays, is_ahead, Condition::less(distance.abs(), room)])))
    }

    /// Goes on from the loop's preheader.
    fn count(&self, b: &mut Builder, draft: &Draft, loops: &Loops, id: LoopId) {
        let (source, counter, header) = (loops.func, &self.counter, loops[id].header);
        let mut recomputer = Recomputer::in_place(source, |value| source.params().contains(&value));
        let test = source[header].exit.value.expect("the header tests its counter");
        if self.step.abs() == 1 && counter.includes_bound() && counter.values().all(|value| draft.is_uniform(value)) {
            let (bound, tested) = (recomputer.value(b, counter.bound), other_operand(source, test, counter.bound));
            let end = b.binary_with(Binary::Add, bound, self.step as u64);
            return opt::set_loop_test(
                b,
                loops,
                id,
                (tested, if self.step > 0 { Compare::Lt } else { Compare::Gt }, end),
            );
        }
        let spare = Poly::constant(self.step.abs() - i32::from(!counter.includes_bound()));
        let reach = recomputer.poly(b, &self.distance.times(&Poly::constant(self.step.signum())).plus(&spare));
        let (trips, zero) = (b.binary_with(Binary::Div, reach, self.step.unsigned_abs().into()), b.int(0));
        let number = opt::add_counter(b, loops, id, zero, Some("iteration".into()));
        let old = Builder::insert(b.module, b.func, header, 0, b.loc, |b| {
            let moved = b.binary_with(Binary::Mul, number, self.step as u64);
            b.binary(Binary::Add, counter.induction.start.expect("a counter has one start"), moved)
        });
        b.func.suggest_name(old, source[counter.induction.param].name.clone());
        opt::set_loop_test(b, loops, id, (number, Compare::Lt, trips));
        b.func.replace(counter.induction.param, old);
        b.func.apply_replacements();
    }
}

fn other_operand(func: &Function, test: Value, operand: Value) -> Value {
    func[test].args[usize::from(func[test].args[0] == operand)]
}
