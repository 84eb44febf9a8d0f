//! Brings a loop's body into one form, however it was spelled, so that the analyses can see its subscripts.
//!
//! Helpers and indexers are inlined, structs are carried as their fields, short branches become selects, fields and rows
//! that stay the same are loaded first, a loop gets one plain test, and a running offset gets a formula after its loop.
//! None of this changes what an iteration does.

use super::Draft;
use crate::analysis::{
    Affine, Counter, Loops, ObjectField, Users, element_of, is_computable, summarize, written_fields,
};
use crate::ir::{
    Access, Block, Builder, Compare, Effects, FuncId, Function, Loc, Module, Op, Role, Value, eval, has_cycle,
};
use crate::opt::{self, InliningLimits, Recomputer};
use crate::types::{Field, Ty};
use rustc_hash::FxHashSet;

const MAX_HELPER_SIZE: usize = 600;
const MAX_ARITHMETIC_HELPER_SIZE: usize = 60;
const MAX_HELPER_DEPTH: usize = 6;
pub(super) const MAX_BODY_SIZE: usize = 4000;
/// Each load that is made early holds registers, or goes to the other threads as a capture.
const MAX_LOADED_BYTES: u32 = 32;
const MAX_CAPTURES: usize = 64;

pub fn normalize(b: &mut Builder, draft: &mut Draft) -> bool {
    let module = b.module;
    if draft.body.unchecked_size() > MAX_BODY_SIZE {
        return false;
    }
    super::captures::copy_small_arrays(b, draft);
    // Only now is it known what a recursive method does with a buffer, which may let that move to the stack.
    opt::optimize_locally(module, &mut draft.body);
    inline_helpers(module, &mut draft.body);
    let has_loops = has_cycle(&draft.body);
    if has_loops {
        narrow_indices(b, draft);
        opt::unroll_table_loops(module, &mut draft.body);
        opt::promote_structs(module, &mut draft.body);
        opt::reuse_loads(module, &mut draft.body);
        opt::split_struct_params(module, &mut draft.body);
        opt::branches_to_selects(module, &mut draft.body);
    }
    let may_hoist = !writes_through_interior_pointer(b, draft);
    while may_hoist && hoist_loads(module, &mut draft.body, has_loops) {}
    opt::merge_entry_values(&mut draft.body);
    opt::simplify(module, &mut draft.body);
    capture_uniform_loads(b, draft);
    if has_loops {
        super::uniform::expose_uniform_values(b, draft);
        opt::simplify_loop_tests(module, &mut draft.body);
        close_inductions(module, &mut draft.body);
        opt::carry_best_values(module, &mut draft.body);
    }
    true
}

/// `Parallel.For(0L, array.LongLength, ...)` counts no further than an `int` does.
fn narrow_indices(parent: &mut Builder, draft: &mut Draft) {
    for dim in 0..draft.dims.len() {
        let (wide, (least, greatest)) = (draft.indices()[dim], eval::range(Ty::I32));
        let fits = |&bound: &Value| least <= parent.func.range(bound).0 && parent.func.range(bound).1 <= greatest;
        if draft.body[wide].ty != Ty::I64 || !draft.ranges[dim].iter().all(fits) {
            continue;
        }
        draft.ranges[dim] = draft.ranges[dim].map(|bound| parent.convert(bound, Ty::I32));
        let narrow = draft.body.add(Op::Param, &[], Ty::I32, Loc::NONE);
        draft.body[narrow].name = draft.body[wide].name.clone();
        draft.body[Block::ENTRY].params[dim] = narrow;
        let widened = Builder::insert(parent.module, &mut draft.body, Block::ENTRY, 0, parent.loc, |b| {
            b.convert(narrow, Ty::I64)
        });
        draft.body.replace(wide, widened);
        draft.body.apply_replacements();
    }
}

/// Inlines the author's methods that touch memory or can throw, and small ones that may compute an index.
pub fn inline_helpers(module: &Module, func: &mut Function) {
    let is_wanted = |id: FuncId| {
        let (callee, summary) = (module.function(id), module.summary(id).expect("a callee has a summary"));
        let limit = match summary.effects.any(Effects::MEMORY | Effects::FAULTS) {
            true => MAX_HELPER_SIZE,
            false if summary.loops || callee.result.is_float() => 0,
            false => MAX_ARITHMETIC_HELPER_SIZE,
        };
        callee.role == Role::Method
            && callee.unchecked_size() <= limit
            && !summary.effects.any(Effects::ALLOCATES)
            && !module.types.is_never_inlined(callee.method)
            && !callee.has(|op| op.callees().contains(&id) || matches!(op, Op::Parallel(_)))
    };
    let limits = InliningLimits { depth: MAX_HELPER_DEPTH, size: MAX_BODY_SIZE, measure: Function::unchecked_size };
    opt::inline_chosen(module, func, &limits, is_wanted);
}

/// Whether the body may write through a captured pointer or span that leads into an object, and so assign a field
/// without naming it.
fn writes_through_interior_pointer(parent: &Builder, draft: &Draft) -> bool {
    let (types, func, users) = (parent.types(), &*parent.func, Users::new(parent.module, &draft.body));
    let can_be_interior = |ty: Ty| {
        types.holds_pointers(ty) && ty != Ty::DELEGATE && types.class_of(ty).is_none() && types.as_array(ty).is_none()
    };
    let may_be_interior = |capture: Value| {
        let (mut work, mut seen) = (vec![capture], FxHashSet::default());
        while let Some(value) = work.pop() {
            match func[value].op {
                _ if !can_be_interior(func[value].ty) || !seen.insert(value) => {}
                Op::FieldAddress(field) if types.class_of_image(field.owner).is_some() => return true,
                Op::Call(_) => return true,
                Op::Param if !func.params().contains(&value) && types.pointee(func[value].ty).is_some() => return true,
                Op::Load(_) => {}
                _ => work.extend(&func[value].args),
            }
        }
        false
    };
    let is_written = |param: Value| Some(users.trace(param).usage).is_some_and(|usage| usage.writes || usage.captures);
    draft.captures.iter().zip(draft.captured()).any(|(&capture, &param)| may_be_interior(capture) && is_written(param))
}

/// Makes at the body's start, where that is safe whatever the path, the loads of fields that the loop never assigns, and
/// those of the rows of a jagged array if it stores no reference.
fn hoist_loads(module: &Module, body: &mut Function, hoists_rows: bool) -> bool {
    let Some(assigned) = written_fields(module, body) else { return false };
    let hoists_rows = hoists_rows && summarize(module, body).keeps_references();
    let is_param = |value| body.params().contains(&value);
    let loads = body.insts().filter(|&inst| {
        body[inst].op == Op::Load(Access::Plain)
            && module.types.size(body[inst].ty) <= MAX_LOADED_BYTES
            && is_computable(body, body[inst].args[0], is_param)
    });
    let source_of =
        |load| stable_field(module, body, load, &assigned).or_else(|| row(module, body, load).filter(|_| hoists_rows));
    let loads: Vec<_> = loads.filter_map(|load| Some((load, source_of(load)?))).collect();
    let (source, loc) = (body.clone(), body[Block::ENTRY].exit.loc);
    let mut recomputer = Recomputer::in_place(&source, |value| source.params().contains(&value));
    Builder::insert(module, body, Block::ENTRY, 0, loc, |b| {
        for (load, origin) in &loads {
            b.loc = source[*load].loc;
            let is_valid = match *origin {
                Origin::Object(object, _) => {
                    let object = recomputer.value(b, object);
                    b.is_set(object)
                }
                Origin::Row { array, index } => {
                    let array = recomputer.value(b, array);
                    let index = index.map_or(b.int(0), |index| recomputer.value(b, index));
                    let length = b.element_count(array);
                    let [index, length] = [index, length].map(|value| b.convert(value, Ty::U32));
                    b.compare(Compare::Lt, index, length)
                }
            };
            let address = recomputer.value(b, source[*load].args[0]);
            let early = b.ins(Op::Load(Access::Speculative), &[address, is_valid], source[*load].ty);
            b.func.replace(*load, early);
            if let Origin::Object(_, field) = *origin {
                b.named(crate::types::authors_name(&module.types.field(field).name), early);
            }
        }
    });
    body.apply_replacements();
    opt::simplify(module, body);
    !loads.is_empty()
}

enum Origin {
    /// With the innermost field.
    Object(Value, Field),
    Row {
        array: Value,
        /// `None` for the first.
        index: Option<Value>,
    },
}

fn stable_field(module: &Module, body: &Function, load: Value, assigned: &FxHashSet<Field>) -> Option<Origin> {
    let found = ObjectField::at(module, body, body[load].args[0])?;
    (!assigned.contains(&found.outermost)).then_some(Origin::Object(found.object, found.innermost))
}

fn row(module: &Module, body: &Function, load: Value) -> Option<Origin> {
    let (types, (array, index)) = (module.types, element_of(module, body, body[load].args[0])?);
    let is_reference = types.as_array(body[load].ty).is_some() || types.class_of(body[load].ty).is_some();
    (is_reference && index.is_none_or(|index| body[index].ty == Ty::I32)).then_some(Origin::Row { array, index })
}

/// What every iteration would load alike is loaded once, before the loop.
fn capture_uniform_loads(b: &mut Builder, draft: &mut Draft) {
    let is_uniform_load =
        |&inst: &Value| draft.body[inst].op == Op::Load(Access::Speculative) && draft.is_uniform(inst);
    let loads = draft.body.insts().filter(is_uniform_load).take(MAX_CAPTURES.saturating_sub(draft.captures.len()));
    let mut to_parent = draft.to_parent();
    let loads: Vec<_> = loads.map(|load| (load, to_parent.value(b, load))).collect();
    drop(to_parent);
    for (load, value) in loads {
        let captured = draft.capture(b, value);
        draft.body.replace(load, captured);
    }
    draft.body.apply_replacements();
    opt::simplify(b.module, &mut draft.body);
}

/// After `for (x = 0; x < w; x++) a[at++] = ...`, `at` is its start plus the number of iterations. Once that is written
/// out, the loop around sees `at` grow by the same in each of its own.
pub fn close_inductions(module: &Module, body: &mut Function) {
    opt::add_preheaders(body);
    for _ in 0..MAX_CAPTURES {
        let source = body.clone();
        let (loops, users) = (Loops::new(&source), Users::new(module, &source));
        let is_used_after = |id, param: Value| {
            let by_exit = |block: Block| {
                source[block].exit.edges.iter().any(|edge| !loops[id].contains(edge.to) && edge.args.contains(&param))
            };
            let in_exit = |block: Block| !loops[id].contains(block) && source[block].exit.value == Some(param);
            users.of(param).flatten().any(|(user, _)| !loops.is_inside(user, id))
                || source.block_ids().any(|block| by_exit(block) || in_exit(block))
        };
        // The count of `x - r` to `x + r` would seem to depend on `x`. It waits until that loop counts from zero.
        let is_window = |counter: &Counter| {
            let affine = Affine::in_function(&loops);
            let (start, bound) = (counter.induction.start.map(|start| affine.of(start)), affine.of(counter.bound));
            start.is_some_and(|start| start.atoms().any(|atom| bound.atoms().any(|other| other == atom)))
        };
        let found = loops.ids().rev().filter(|&id| loops.has_one_exit(id)).find_map(|id| {
            // With a step of 1 the counter cannot pass its bound, so nothing comes after a loop that wraps.
            let is_exact = |counter: &Counter| {
                let onwards = if counter.goes_up(&source) { 1 } else { -1 };
                counter.always_ends(&source) || counter.step(&source) == Some(onwards) && !is_window(counter)
            };
            let counter = loops.counter(id).filter(is_exact)?;
            let params = source[loops[id].header].params.iter().filter(|&&param| is_used_after(id, param));
            Some((id, counter, params.into_iter().find_map(|&param| loops.induction(id, param))?))
        });
        let Some((id, counter, induction)) = found else { return };
        let b = &mut Builder::new(module, body, loops.preheader(id).expect("preheaders were added"), loops.loc(id));
        let mut recomputer = Recomputer::in_place(&source, |value| !loops.is_inside(value, id));
        let trips = recomputer.trips(b, &counter);
        let last = recomputer.after(b, &induction, trips);
        let substitute = |value: &mut Value| *value = if *value == induction.param { last } else { *value };
        for block in source.block_ids() {
            let leaving = body[block]
                .exit
                .edges
                .iter_mut()
                .filter(|edge| !loops[id].contains(block) || !loops[id].contains(edge.to));
            leaving.flat_map(|edge| &mut edge.args).for_each(substitute);
            if !loops[id].contains(block) {
                body[block].exit.value.iter_mut().for_each(substitute);
                source[block].insts.iter().for_each(|&inst| body[inst].args.iter_mut().for_each(substitute));
            }
        }
    }
}
