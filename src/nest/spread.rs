//! Makes a parallel loop of a nest of one point whose body is a plain loop.
//!
//! Legality: no iteration touches what another writes, and none writes what the loop's bound is read from. The checks that
//! stay in the body must all raise the same exception; see [`faults`]. The parent tests what is not proved, and the other
//! checks, and runs the loop as written if a test fails. It tests only what the host knows, so that no launch waits.

use super::checks::exact_test;
use super::conditions::{move_to_parent, require};
use super::legality::{Facts, Group, Obstacle};
use super::{Draft, Guard, Requirement, faults, locals, with_ranks};
use crate::analysis::{
    Affine, Condition, Counter, LoopId, Loops, Memory, MemoryAccess, accesses, are_distinct, follows_from_arguments,
    is_computable, is_speculatable,
};
use crate::ir::{Access, Binary, Block, Builder, Compare, Exit, ExitKind, Function, LoopKind, Op, Value};
use crate::opt::{self, Recomputer};
use crate::report::{Report, Test};
use crate::types::Ty;

/// `original` is what runs if a test fails. After an error, the parent has code that is of no use.
pub fn spread_loop(b: &mut Builder, draft: &Draft, original: &Draft, report: &mut Report) -> Result<Draft, Obstacle> {
    let mut source = draft.clone();
    move_set_up_to_parent(b, &mut source).ok_or(Obstacle::Uncounted)?;
    let captures = source.captured().iter().zip(&source.captures);
    let known: Vec<_> =
        captures.filter(|&(_, &capture)| follows_from_arguments(b.func, capture)).map(|(&param, _)| param).collect();
    let mut tests = Guard::new(&source.body);
    remove_tested_checks(b, &mut source, &known, &mut tests);

    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let facts = Facts { params: &known, ..Facts::before_loop(b.module, &source, &affine) };
    let id = loops.children(None).next().ok_or(Obstacle::Uncounted)?;
    facts.check_form(id)?;
    // Only the loop's iterations are kept. A result that turned out not to depend on them is still stored after it.
    let is_after = |inst: Value| loops.block_of(inst) != Some(Block::ENTRY) && !loops.is_inside(inst, id);
    let is_result = |&inst: &Value| is_after(inst) && matches!(source.body[inst].op, Op::Store(_));
    if let Some(store) = source.body.insts().find(is_result) {
        return Err(Obstacle::Outlives(source.body[source.body[store].args[0]].name.clone()));
    }
    let (group, mut all) = (Group::new(&loops, vec![id]), accesses(b.module, &affine, source.body.insts()));
    let inside: Vec<_> = all.iter().filter(|access| loops.is_inside(access.inst, id)).cloned().collect();
    locals::check_written(&facts, id, &inside)?;
    locals::check(&facts, &group, &all)?;
    all.retain(|access| !is_private(&loops, id, access));
    let independent = given_own_memory(b.func, &source, facts.independence(&group, &all)?);
    if with_ranks(b.module, &source).is_some() {
        return Err(Obstacle::Faults);
    }
    let verdict = faults::check(&facts, &group, &all)?;
    let params = source.body.params();
    require(b, &mut tests, &loops, params, &independent, Requirement::Independent);
    verdict.conditions.iter().for_each(|each| require(b, &mut tests, &loops, params, each, Requirement::NoFault));

    let mut spread = source.clone();
    verdict.apply(b.module, &mut spread.body);
    replace_loop(b, &source, &loops, id, &mut spread);
    let test = Test { module: b.module, func: &tests.func };
    let needs = tests.required.iter().flat_map(|&(condition, why)| test.needs(condition, false, &why.to_author()));
    let needs = needs.collect();
    move_to_parent(b, &mut spread, &source, &mut tests);
    if let Some((holds, otherwise)) = &mut spread.otherwise {
        (b.func.bits(*holds) != Some(0)).then_some(()).ok_or(Obstacle::Faults)?;
        **otherwise = original.clone();
    }
    report.needs(b.loc, needs);
    spread.drop_unused_captures(b.module);
    Ok(spread)
}

/// The same for a loop whose iterations are known to be independent. `None` unless it counts, and carries nothing else.
pub fn spread_unordered_loop(b: &mut Builder, draft: &Draft) -> Option<Draft> {
    let mut source = draft.clone();
    move_set_up_to_parent(b, &mut source)?;
    let header = Some(Loops::new(&source.body)).and_then(|loops| Some(loops[loops.children(None).next()?].header))?;
    opt::absorb_dead_ends(b.module, &mut source.body, header);
    let loops = Loops::new(&source.body);
    let id = loops.children(None).next()?;
    Facts::before_loop(b.module, &source, &Affine::in_function(&loops)).check_form(id).ok()?;
    let mut spread = source.clone();
    replace_loop(b, &source, &loops, id, &mut spread);
    spread.drop_unused_captures(b.module);
    Some(spread)
}

/// Has the parent make the loads and checks that come before the loop's first test, such as those of `row.Length`. The loads
/// stay in the body too, unused, for the dependence test.
pub fn move_set_up_to_parent(b: &mut Builder, draft: &mut Draft) -> Option<()> {
    opt::thin_out_checks(b.module, &mut draft.body);
    opt::add_preheaders(&mut draft.body);
    opt::hoist_from_headers(&mut draft.body, |loops, id| loops.parent(id).is_none().then_some(true));
    let source = draft.clone();
    let (func, loops) = (&source.body, Loops::new(&source.body));
    (loops.preheader(loops.children(None).next()?)? == Block::ENTRY).then_some(())?;
    let (mut to_parent, mut given) = (source.to_parent(), source.captured().to_vec());
    for &inst in func[Block::ENTRY].insts.iter().filter(|&&inst| !is_speculatable(func, inst)) {
        let is_local = |&address: &Value| matches!(func[func.base(address)].op, Op::Slot(_));
        match func[inst].op {
            // Each point fills its own copy of a small table.
            Op::Clear | Op::Store(_) if is_local(&func[inst].args[0]) => continue,
            Op::Fault(_) | Op::Load(Access::Plain) | Op::Binary(_) => {}
            _ => return None,
        }
        let is_given = |&arg: &Value| is_computable(func, arg, |value| given.contains(&value));
        func[inst].args.iter().all(is_given).then_some(())?;
        let loc = std::mem::replace(&mut b.loc, func[inst].loc);
        let value = to_parent.value(b, inst);
        b.loc = loc;
        if func[inst].ty == Ty::VOID {
            draft.body[Block::ENTRY].insts.retain(|&other| other != inst);
        } else {
            let captured = draft.capture(b, value);
            draft.body.replace(inst, captured);
            given.push(inst);
        }
    }
    draft.body.apply_replacements();
    Some(())
}

/// A launch that would fail one of these then runs in order, and stops at the very element at which .NET does.
fn remove_tested_checks(b: &Builder, draft: &mut Draft, known: &[Value], tests: &mut Guard) {
    let source = draft.clone();
    let (func, loops) = (&source.body, Loops::new(&source.body));
    let affine = Affine::in_function(&loops);
    let facts = Facts { params: known, ..Facts::before_loop(b.module, &source, &affine) };
    for check in super::checks::movable_checks(func) {
        let passes = exact_test(&facts, &[], check);
        if passes != Condition::FALSE {
            require(b, tests, &loops, func.params(), &passes, Requirement::NoFault);
            draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|&inst| inst != check));
        }
    }
}

/// Each point has its own locals. Another iteration could come to what this one allocates only by loading its address.
fn is_private(loops: &Loops, id: LoopId, access: &MemoryAccess) -> bool {
    let func = loops.func;
    let is_made = |value: Value| func[value].op == Op::Allocate && loops.is_inside(value, id);
    match access.memory {
        Memory::Local(_) => true,
        Memory::Pointer(pointer) => is_made(pointer),
        _ => {
            matches!(func[access.inst].op, Op::Load(_) | Op::Store(_)) && is_made(func.base(func[access.inst].args[0]))
        }
    }
}

/// An array that the program has made overlaps no argument, and no other that it has made.
fn given_own_memory(parent: &Function, draft: &Draft, condition: Condition) -> Condition {
    let in_parent = |array| draft.captured().iter().position(|&param| param == array).map(|at| draft.captures[at]);
    let of_parts = |parts: Vec<Condition>| parts.into_iter().map(|part| given_own_memory(parent, draft, part));
    match condition {
        Condition::All(parts) => Condition::all(of_parts(parts)),
        Condition::Any(parts) => Condition::any(of_parts(parts)),
        Condition::Apart(one, other)
            if in_parent(one).zip(in_parent(other)).is_some_and(|(one, other)| are_distinct(parent, one, other)) =>
        {
            Condition::TRUE
        }
        condition => condition,
    }
}

/// The loop's own counter becomes the index where it can, as it would be in a `Parallel.For`.
fn replace_loop(parent: &mut Builder, source: &Draft, loops: &Loops, id: LoopId, spread: &mut Draft) {
    let (func, header, counter) = (loops.func, loops[id].header, loops.counter(id).expect("its form was checked"));
    let own_range = own_range(parent, source, &counter);
    let range = own_range.unwrap_or_else(|| {
        let trips = source.to_parent().trips(parent, &counter);
        [parent.zero(Ty::U32), parent.convert(trips, Ty::U32)]
    });
    let dim = spread.dims[0];
    spread.drop_first_dim();
    let index = spread.add_dim(parent, 0, dim, range);
    let name = func[counter.induction.param].name.clone().filter(|_| own_range.is_some());
    spread.body[index].name = name.or(Some("iteration".into()));

    let b = &mut Builder::new(parent.module, &mut spread.body, Block::ENTRY, loops.loc(id));
    let mut recomputer = Recomputer::in_place(func, |value| !loops.is_inside(value, id));
    let first = counter.induction.start.filter(|_| own_range.is_some());
    let number = first.map_or(index, |first| b.binary(Binary::Sub, index, first));
    let number = b.convert(number, Ty::U32);
    let value_of = |&param: &Value| match own_range {
        Some(_) if param == counter.induction.param => index,
        _ => recomputer.after(b, &loops.induction(id, param).expect("nothing else is carried"), number),
    };
    let args: Vec<_> = func[header].params.iter().map(value_of).collect();
    b.jump(header, &args);
    let into_body = func[header].exit.edges.iter().find(|edge| edge.to == counter.body).expect("it has a body");
    b.func[header].loop_kind = LoopKind::Written;
    b.func[header].exit = Exit::jump(counter.body, into_body.args.clone(), b.loc);
    b.block = b.func.add_block();
    b.exit(ExitKind::Return, None, &[]);
    // Checks that were added may have split a latch.
    let (end, blocks) = (b.block, &mut b.func.blocks[1..]);
    for edge in blocks.iter_mut().flat_map(|block| &mut block.exit.edges).filter(|edge| edge.to == header) {
        (edge.to, edge.args) = (end, Vec::new());
    }
}

/// Of an `int` that goes up by 1, in the parent.
fn own_range(b: &mut Builder, draft: &Draft, counter: &Counter) -> Option<[Value; 2]> {
    let is_plain = matches!(counter.op, Compare::Lt | Compare::Le)
        && (counter.step(&draft.body), draft.body[counter.bound].ty) == (Some(1), Ty::I32)
        && counter.offset.values().next().is_none();
    let (ends, mut to_parent) = (is_plain.then_some([counter.induction.start?, counter.bound])?, draft.to_parent());
    let [start, bound] = ends.map(|value| to_parent.value(b, value));
    Some([start, b.binary_with(Binary::Add, bound, counter.includes_bound().into())])
}
