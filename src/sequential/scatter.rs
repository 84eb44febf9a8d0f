//! Splits a loop that updates elements which its data choose, as `sums[label[i] * d + k] += x[i * d + k]` does, into two.
//!
//! The first does all else, and stores where each update goes and what it brings. In the second, each element goes through
//! those lists and takes its own updates, in the author's order. So it pays only for a short array.
//!
//! Legality: the loop does nothing else with that array, and no other that it touches overlaps it. An update stands in the
//! loop itself, or in every iteration of one inner loop, along which it moves by one element.

use super::strips::{Strips, carry_through, element, limit_to_strip, number_loop, product};
use super::{emit_in_parallel, headed};
use crate::analysis::{Affine, Atom, Element, Loops, Memory, MemoryAccess, Poly, accesses, are_distinct, is_harmless};
use crate::ir::{Binary, Block, Builder, Compare, Dim, ExitKind, Module, Op, Value};
use crate::nest::{self, Draft};
use crate::opt::{self, Numbered};
use crate::report::{Report, Run};
use crate::types::{Field, Ty};
use indexmap::{IndexMap, IndexSet};

/// For each update that one thread could make, the GPU can look at about this many.
const MAX_ELEMENTS_PER_UPDATE: u64 = 4096;
const MAX_UPDATES: usize = 16;
/// The place of an update that an iteration does not come to.
const NOWHERE: i32 = i32::MIN;

/// An array, or a field of its elements.
type Target = (Value, Option<Field>);

/// `target[index] = operation(old, operand)`, or with those two the other way round.
struct Update {
    target: Target,
    store: Value,
    old: Value,
    operation: Value,
    operand: Value,
    /// The header of the inner loop that it is in.
    inner: Option<Block>,
}

/// Arrays of the program: for each iteration, the index of an update's first element, and its operands.
struct Lists {
    places: Value,
    operands: Value,
    /// The operands of one iteration, as a `long`.
    width: Value,
}

/// `whole` is a nest of one point whose body is a loop. After `None`, the parent has code that is of no use.
pub fn emit_by_elements(b: &mut Builder, whole: &Draft, report: &mut Report) -> Option<()> {
    let (mut draft, mut holds) = (whole.clone(), b.bool(true));
    nest::move_set_up_to_parent(b, &mut draft)?;
    opt::add_preheaders(&mut draft.body);
    let updates = find_updates(b, &draft, &mut holds)?;
    let mut number = |draft: &mut Draft, header: Option<Block>| {
        let source = draft.body.clone();
        let loops = Loops::new(&source);
        let id = header.map(|header| headed(&loops, header)).or(loops.children(None).next())?;
        number_loop(b, draft, &loops, id, &mut holds)
    };
    let outer = number(&mut draft, None).filter(|outer| outer.carried.is_empty())?;
    let headers: IndexSet<_> = updates.iter().filter_map(|update| update.inner).collect();
    let inner: IndexMap<_, _> =
        headers.into_iter().map(|header| Some((header, number(&mut draft, Some(header))?))).collect::<Option<_>>()?;

    let (mut to_parent, mut widths) = (draft.to_parent(), Vec::new());
    for update in &updates {
        let trips = update.inner.map(|header| to_parent.value(b, inner[&header].trips));
        let (width, array) = (product(b, trips.as_slice()), to_parent.value(b, update.target.0));
        let (count, most) = (b.element_count(array), b.binary_with(Binary::Mul, width, MAX_ELEMENTS_PER_UPDATE));
        let (count, most) = (b.convert(count, Ty::I64), b.binary_with(Binary::Min, most, i32::MAX as u64));
        let (is_short, has_operands) = (b.compare(Compare::Le, count, most), b.compare_with(Compare::Gt, width, 0));
        holds = [is_short, has_operands].into_iter().fold(holds, |all, test| b.binary(Binary::And, all, test));
        widths.push(width);
    }
    let (turns, one) = (to_parent.value(b, outer.trips), b.constant(Ty::I64, 1));
    let widest = widths.iter().fold(one, |widest, &width| b.binary(Binary::Max, widest, width));
    let strips = Strips::begin(b, whole, holds, turns, widest);
    let lists_of = |(update, width): (&Update, Value)| Lists {
        places: strips.buffer(b, "places", Ty::I32, one),
        operands: strips.buffer(b, "operands", draft.body[update.operand].ty, width),
        width,
    };
    let lists: Vec<_> = updates.iter().zip(widths).map(lists_of).collect();
    let updates: Vec<_> = updates.iter().zip(&lists).collect();
    strips.each(b, &[], |b, strip, _| {
        let listing = listing_updates(b, draft.clone(), (&outer, &inner), strip, &updates);
        emit_in_parallel(b, &listing, report).ok()?;
        let count = b.binary(Binary::Sub, strip[1], strip[0]);
        for target in updates.iter().map(|(update, _)| update.target).collect::<IndexSet<_>>() {
            let own: Vec<_> = updates.iter().copied().filter(|(update, _)| update.target == target).collect();
            emit_taking_updates(b, &draft, count, &own);
        }
        Some(Vec::new())
    })?;
    b.jump(strips.end, &[]);
    b.block = strips.end;
    report.runs(b.loc, Run::ByElements);
    Some(())
}

/// In the order in which an iteration makes them. Adds to `holds` that their arrays overlap no others.
fn find_updates(b: &mut Builder, draft: &Draft, holds: &mut Value) -> Option<Vec<Update>> {
    let (module, func, loops) = (b.module, &draft.body, Loops::new(&draft.body));
    let (affine, outermost) = (Affine::in_function(&loops), loops.children(None).next()?);
    let all = accesses(module, &affine, loops.insts(outermost).into_iter());
    (all.len() == accesses(module, &affine, func.insts()).len()).then_some(())?;
    let updates: Vec<_> = all.iter().filter_map(|access| update_at(module, draft, &affine, access)).collect();
    let is_ordered = |(at, one): (usize, &Update)| {
        updates[..at]
            .iter()
            .all(|other| other.target != one.target || other.inner.is_none() || other.inner != one.inner)
    };
    ((1..=MAX_UPDATES).contains(&updates.len()) && updates.iter().enumerate().all(is_ordered)).then_some(())?;
    let mut pairs = IndexSet::new();
    for (update, access) in updates.iter().flat_map(|update| all.iter().map(move |access| (update, access))) {
        let array = update.target.0;
        // The fields of a union may overlap.
        let own_bytes = all.iter().find(|own| own.inst == update.store)?.element.as_ref()?.bytes.clone();
        let misses = |other: &Element| other.bytes.end <= own_bytes.start || own_bytes.end <= other.bytes.start;
        let is_update = updates.iter().any(|it| {
            [it.old, it.store].contains(&access.inst)
                && (it.target == update.target || access.element.as_ref().is_some_and(misses))
        });
        match access.memory {
            Memory::Local(_) | Memory::Constant(_) | Memory::Field(_) => {}
            Memory::Array(other) if other == array => is_update.then_some(())?,
            Memory::Array(other) if draft.is_uniform(other) => _ = pairs.insert([array.min(other), array.max(other)]),
            _ => return None,
        }
    }
    let mut to_parent = draft.to_parent();
    for pair in pairs {
        let [one, other] = pair.map(|array| to_parent.value(b, array));
        let are_apart = if are_distinct(b.func, one, other) { b.bool(true) } else { nest::are_apart(b, one, other) };
        *holds = b.binary(Binary::And, *holds, are_apart);
    }
    Some(updates)
}

/// Sums of integers are left for atomic additions.
fn update_at(module: &Module, draft: &Draft, affine: &Affine, access: &MemoryAccess) -> Option<Update> {
    let (loops, func, store) = (affine.loops, affine.loops.func, access.inst);
    let Memory::Array(array) = access.memory else { return None };
    let (old, operation, operand) = nest::update_by(module, affine, store)?;
    let address = &func[func[store].args[0]];
    let (field, address) = match address.op {
        Op::FieldAddress(field) => (Some(field), &func[address.args[0]]),
        _ => (None, address),
    };
    let (Op::Index, &[data, index]) = (&address.op, &address.args[..]) else { return None };
    let is_loaded = |atom| matches!(atom, Atom::Value(value) if !draft.is_uniform(value));
    let is_tally = matches!(func[operation].op, Op::Binary(Binary::Add | Binary::Sub))
        && matches!(func[old].ty, Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64);
    let is_plain = func[data].op == Op::Extract(0)
        && draft.is_uniform(array)
        && field.is_none_or(|field| module.types.field(field).count.is_none())
        && [old, operand].iter().all(|&value| func[value].ty.primitive().is_some())
        && is_harmless(func, operation)
        && affine.of(index).atoms().any(is_loaded);
    let inner = match loops.around(store).collect::<Vec<_>>()[..] {
        [_] => None,
        [inner, _] if loops.always_runs(store, inner) && loops.block_of(store) != Some(loops[inner].header) => {
            Affine::in_loop(loops, inner).line(index, inner).filter(|(_, slope)| *slope == Poly::constant(1))?;
            Some(loops[inner].header)
        }
        _ => return None,
    };
    (is_plain && !is_tally).then_some(Update { target: (array, field), store, old, operation, operand, inner })
}

/// The nest of one point that runs a strip of the iterations, and lists their updates.
fn listing_updates(
    parent: &mut Builder,
    mut draft: Draft,
    (outer, inner): (&Numbered, &IndexMap<Block, Numbered>),
    strip: [Value; 2],
    updates: &[(&Update, &Lists)],
) -> Draft {
    let (module, turn) = (parent.module, limit_to_strip(parent, &mut draft, outer, strip));
    for (update, lists) in updates {
        let [places, operands] = [lists.places, lists.operands].map(|list| draft.capture(parent, list));
        let after_turn = draft.body[outer.body].insts.iter().position(|&inst| inst == turn).map_or(0, |at| at + 1);
        Builder::insert(module, &mut draft.body, outer.body, after_turn, parent.loc, |b| {
            let (place, nowhere) = (element(b, places, turn), b.int(NOWHERE));
            b.store(place, nowhere)
        });
        Builder::rewrite(module, &mut draft.body, |b, inst| {
            // Numbering the loops has replaced their counters in the operands.
            let address = b.func[(inst == update.store).then_some(inst)?].args[0];
            let whole = if update.target.1.is_some() { b.func[address].args[0] } else { address };
            let operand = *b.func[update.operation].args.iter().find(|&&arg| arg != update.old)?;
            let (mut first, mut position) = (b.convert(b.func[whole].args[1], Ty::U32), turn);
            if let Some(inner) = update.inner.map(|header| &inner[&header]) {
                let start = b.binary(Binary::Mul, turn, inner.trips);
                (first, position) =
                    (b.binary(Binary::Sub, first, inner.number), b.binary(Binary::Add, start, inner.number));
            }
            let (first, place, own) =
                (b.convert(first, Ty::I32), element(b, places, turn), element(b, operands, position));
            b.store(place, first);
            Some(b.store(own, operand))
        });
    }
    draft.drop_unused_captures(module);
    nest::normalize(parent, &mut draft);
    draft
}

/// The parallel loop over the elements of one target, each of which takes its updates from `count` iterations.
fn emit_taking_updates(parent: &mut Builder, source: &Draft, count: Value, updates: &[(&Update, &Lists)]) {
    let (array, field) = updates[0].0.target;
    let (array, mut draft) = (source.to_parent().value(parent, array), Draft::empty(parent.func.method));
    let elements = parent.element_count(array);
    let range = [parent.int(0), parent.convert(elements, Ty::I32)];
    let index = draft.add_dim(parent, 0, Dim::free(parent.loc), range);
    let count = parent.convert(count, Ty::I32);
    let [array, count] = [array, count].map(|value| draft.capture(parent, value));
    let capture = |(_, lists): &(&Update, &Lists)| {
        [lists.places, lists.operands, parent.convert(lists.width, Ty::U32)].map(|value| draft.capture(parent, value))
    };
    let lists: Vec<_> = updates.iter().map(capture).collect();
    let b = &mut Builder::new(parent.module, &mut draft.body, Block::ENTRY, parent.loc);
    b.named("element", index);
    let address = element(b, array, index);
    let address = field.map_or(address, |field| b.field_address(address, field));
    let (range, first) = ([count, b.int(1)], b.load(address));
    let last = carry_through(b, range, &[first], |b, turn, state| {
        let take = |value: Value, ((update, _), [places, operands, width]): (&(&Update, &Lists), [Value; 3])| {
            let place = element(b, places, turn);
            let place = b.load(place);
            let offset = b.binary(Binary::Sub, index, place);
            let [offset, turn] = [offset, turn].map(|number| b.convert(number, Ty::U32));
            // A load that needs no branch overlaps with those of the next iterations.
            let (is_own, start, none) =
                (b.compare(Compare::Lt, offset, width), b.binary(Binary::Mul, turn, width), b.zero(Ty::U32));
            let position = b.binary(Binary::Add, start, offset);
            let position = b.select(is_own, position, none);
            let operand = element(b, operands, position);
            let (operand, data) = (b.load(operand), &source.body[update.operation]);
            let args: Vec<_> = data.args.iter().map(|&arg| if arg == update.old { value } else { operand }).collect();
            let updated = b.ins(data.op.clone(), &args, data.ty);
            b.select(is_own, updated, value)
        };
        Some(vec![updates.iter().zip(lists).fold(state[0], take)])
    });
    b.store(address, last.expect("the body cannot fail")[0]);
    b.exit(ExitKind::Return, None, &[]);
    draft.finish(parent);
}
