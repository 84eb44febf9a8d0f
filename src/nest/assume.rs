//! Simplifies a loop's body by what nearly every launch satisfies: a span's array is not null, a counter stays clear of
//! the ends of its type, and a copy does not overlap its source.
//!
//! Legality: the guard tests each assumption.

use super::conditions::assume;
use super::counting::make_plain;
use super::legality::Facts;
use super::normalize::close_inductions;
use super::uniform::expose_uniform_values;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Condition, LoopId, Loops, MemoryAccess, Numbers, Relation, accesses, unless_null};
use crate::ir::{Block, Builder, Compare, Function, LoopKind, Op, Value, has_cycle};
use crate::opt;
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
    let simplified = (0..MAX_LOOPS).take_while(|_| simplify_one_loop(b, draft, launch).is_some()).count();
    if has_spans || simplified > 0 {
        close_inductions(b.module, &mut draft.body);
    }
    has_spans || simplified > 0
}

/// A span of a null array is empty. That choice would be part of each of its addresses and lengths.
fn assume_arrays_behind_spans(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let source = draft.clone();
    let (module, func, loops) = (b.module, &source.body, Loops::new(&source.body));
    let numbers = Numbers::new(func);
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

fn simplify_one_loop(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> Option<()> {
    let mut source = draft.clone();
    opt::add_preheaders(&mut source.body);
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let facts = Facts::before_loop(b.module, &source, &affine);
    let mut changed = source.body.clone();
    loops.ids().find_map(|id| {
        make_plain(b, &facts, &ranges, id, &mut changed, launch)
            .or_else(|| copy_forwards(b, &facts, id, &mut changed, launch))
    })?;
    // The ranges were captured only for the conditions.
    changed[Block::ENTRY].params.truncate(draft.body.params().len());
    draft.body = changed;
    opt::simplify(b.module, &mut draft.body);
    Some(())
}

/// `CopyTo` and `Array.Copy` choose between a loop that goes up and one that goes down. If the iterations of the first
/// are independent, both do the same.
fn copy_forwards(b: &mut Builder, facts: &Facts, id: LoopId, body: &mut Function, launch: &mut Guard) -> Option<()> {
    let (loops, func) = (facts.loops, facts.loops.func);
    let (test, true) =
        loops.branches_to(loops.preheader(id)?).next().filter(|_| loops.kind(id) == LoopKind::Generated)?
    else {
        return None;
    };
    let all = accesses(b.module, facts.affine, loops.insts(id).into_iter());
    let (Op::Compare(Compare::Le), [load, store]) = (&func[test].op, &all[..]) else { return None };
    let starts_at = |access: &MemoryAccess, position: usize| {
        let address = &func[func[access.inst].args[0]];
        address.op == Op::Index && address.args[0] == func[test].args[position]
    };
    // Within one array, such a copy is most often a shift.
    if !starts_at(load, 1) || !starts_at(store, 0) || load.memory == store.memory || loops.loc(id) != func[test].loc {
        return None;
    }
    let condition =
        facts.with_dependence(|dependence| dependence.independent(store, load, Relation::DifferentIterations(id, id)));
    assume(b, facts.draft, loops, &facts.testable(condition), Requirement::Independent, launch).then(|| {
        let always = body.constant(Op::Const(1), Ty::BOOL);
        body.replace(test, always);
        body.apply_replacements();
    })
}
