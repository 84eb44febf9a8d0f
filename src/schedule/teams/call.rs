//! Replaces one loop with a call of a template in `builtins/common/teams.h`, which gets the loop's pieces as lambdas.

use super::checks::defer_checks;
use super::merge::Merge;
use super::reduction::Reduction;
use super::sizes::Layout;
use super::{TEAM_THREADS, Team};
use crate::analysis::{LoopId, Loops, is_speculatable};
use crate::ir::{
    Block, Builder, Effects, ExitKind, FuncId, Function, Loc, LoopKind, Module, Op, SCRATCH_REGION, Value,
};
use crate::nest::{Draft, can_check_again};
use crate::opt::outline::{Halves, add_piece, bind, operands_in, pack, unpack};
use crate::opt::{self, Numbered};
use crate::report::Run;
use crate::types::Ty;
use indexmap::IndexSet;

/// The size of `hyb::team_memory`, and how far `hyb::fold` reads ahead.
const HEADER_BYTES: u32 = 8 * TEAM_THREADS + 64;
const READ_AHEAD: u32 = 8;
const MAX_OWNED_VALUES: usize = 16;

/// Gives the block that the whole team must come to, whose parameter is the loop's length, and how the loop now runs.
pub fn share_loop(
    module: &Module,
    draft: &mut Draft,
    header: Block,
    team: &Team,
    layout: Layout,
) -> Option<(Block, Run)> {
    let find = |loops: &Loops, header| loops.ids().find(|&id| loops[id].header == header).expect("the loop is there");
    let source = draft.body.clone();
    let loops = Loops::new(&source);
    let reorders_floats = team.reorders_floats || source[header].loop_kind == LoopKind::Unordered;
    let numbered = opt::number_iterations(module, &mut draft.body, &loops, find(&loops, header))?;
    let source = draft.clone();
    let loops = Loops::new(&source.body);
    let id = find(&loops, numbered.header);
    let reduction = Reduction::new(module, &loops, id, &numbered)?;
    let is_reduction = !numbered.carried.is_empty();
    let merge = Merge::find(&reduction, reorders_floats).filter(|_| is_reduction);
    if team.split.is_some() && merge.is_none() {
        return None;
    }
    let needed = merge.as_ref().map_or(&[][..], |_| &numbered.initial);
    let mut inputs = Inputs::of(&source, &loops, id, needed);
    if inputs.owned.len() > MAX_OWNED_VALUES {
        return None;
    }
    let (b, all) = (&mut Builder::new(module, &mut draft.body, numbered.preheader, loops.loc(id)), inputs.all());
    let (call, count) = inputs.publish(b, team, &numbered);

    let whole = reduction.term(module, &all);
    let halves = Halves::after_loads(module, &module.function(whole)).pieces(module);
    let has_checks = module.effects_of(whole).any(Effects::FAULTS);
    let failed = (has_checks && can_check_again(module, &loops, id)).then(|| b.slot(Ty::BOOL));
    let mut args = vec![count];
    let initial = merge.as_ref().map_or(numbered.initial.clone(), |merge| merge.initial(b.func));
    args.extend(is_reduction.then(|| pack(b, &initial)));
    let state = args.get(1).map_or(Ty::VOID, |&state| b.ty(state));
    let loads = match layout {
        Layout::Ragged => Halves::before_gathers(&module.function(halves[0])).pieces(module).to_vec(),
        _ => vec![halves[0]],
    };
    for (stage, &piece) in loads.iter().chain(&halves[1..]).enumerate() {
        let follows = stage == 1 && loads.len() == 2;
        args.push(inputs.lambda(b, piece, failed.map(|flag| Deferral { flag, follows })));
    }
    let (name, note) = match (&merge, is_reduction, layout) {
        (Some(merge), ..) => {
            args.extend(
                [merge.step(module, &all), merge.start(module, &all)].map(|piece| inputs.lambda(b, piece, None)),
            );
            args.push(bind(b, merge.merge(module), &[]));
            (if layout == Layout::Ragged { "merge_ragged" } else { "reduce_in_any_order" }, Run::TermsByTree)
        }
        (None, true, _) => {
            let step = reduction.step(module, &source.body, &all, [&numbered.carried, &numbered.next]);
            args.push(inputs.lambda(b, step, None));
            let name = if layout == Layout::Ragged { "reduce_ragged" } else { "reduce_in_order" };
            (name, Run::TermsInOrder)
        }
        (None, false, Layout::Ragged) => ("share_ragged", Run::Shared),
        (None, false, _) => ("share_loop", Run::Shared),
    };

    let each = iterations_at_once(module, halves);
    let [term_bytes, state_bytes] = [module.function(whole).result, state].map(|ty| size(module, ty));
    // With the padding of each point's part.
    let buffer = match merge.filter(|_| layout != Layout::Ragged) {
        Some(_) if team.split.is_some() => TEAM_THREADS / 32 * state_bytes,
        Some(_) => (2 * TEAM_THREADS + READ_AHEAD) * state_bytes,
        None => ((each + (each / 8).max(1)) * TEAM_THREADS + READ_AHEAD) * term_bytes,
    };
    let bytes = b.int((HEADER_BYTES + buffer).next_multiple_of(16) as i32);
    let memory = b.ins(Op::AllocateShared(SCRATCH_REGION), &[bytes], module.types.pointer(Ty::U8));
    let goes_on = team.split.map(|_| b.slot(Ty::BOOL));
    let (template, first) = match layout {
        _ if let Some((split, goes_on)) = team.split.zip(goes_on) => {
            let failed = failed.unwrap_or(b.zero(b.ty(goes_on)));
            (format!("hyb::reduce_in_parts<{each}>"), [&[memory], &split[..], &[failed, goes_on]].concat())
        }
        Layout::Ragged => (format!("hyb::{name}<{each}>"), vec![memory]),
        _ => (format!("hyb::{name}<{}, {each}>", layout == Layout::Along), vec![memory, team.points_log2]),
    };
    let waits = Effects::MEMORY | Effects::LANE | Effects::SYNCS;
    let effects = waits | (Effects::CONTEXT | Effects::WORKSPACE).when(team.split.is_some());
    let result = b.native(&template, effects, &[first, args].concat(), state);
    let results = if is_reduction { unpack(b, result, initial.len()) } else { Vec::new() };
    numbered.carried.iter().zip(results).for_each(|(&param, value)| b.func.replace(param, value));

    let any_failed = failed.map(|failed| {
        let own = b.load(failed);
        let own = b.convert(own, Ty::I32);
        b.named("failed", failed);
        let any = b.native("__syncthreads_or", waits, &[own], Ty::I32);
        b.named("any_failed", any)
    });
    let owners_part = b.func.add_block();
    b.jump(owners_part, &[]);
    b.block = owners_part;
    if let Some(any_failed) = any_failed {
        let (any_failed, range) = (b.is_set(any_failed), [b.zero(Ty::U32), count, b.constant(Ty::U32, 1)]);
        let again = |b: &mut Builder, number| {
            b.ins(Op::Call(whole), &[&all[..], &[number]].concat(), module.function(whole).result)
        };
        // The owner whose check failed throws. The others' terms may be wrong too, so they stop.
        b.when(any_failed, |b| {
            b.counted_loop(LoopKind::Share, range, again);
            b.native("hyb::end_thread", Effects::MEMORY | Effects::LANE, &[], Ty::VOID);
        });
    }
    if let Some(goes_on) = goes_on {
        b.named("goes_on", goes_on);
        let goes_on = b.load(goes_on);
        b.exit(ExitKind::Branch, Some(goes_on), &[numbered.after, team.done]);
    } else {
        b.jump(numbered.after, &[]);
    }
    draft.body.apply_replacements();
    Some((call, note))
}

fn size(module: &Module, ty: Ty) -> u32 {
    if ty == Ty::VOID { 0 } else { module.types.size(ty) }
}

/// Enough to hide the memory's latency, as far as registers, shared memory and the size of the code allow.
fn iterations_at_once(module: &Module, halves: [FuncId; 2]) -> u32 {
    let [load, term] = halves.map(|half| module.function(half));
    let is_costly = |op: &Op| matches!(op, Op::Call(_) | Op::Native(_));
    let work = (load.size() + term.size()) as u32 + if term.has(is_costly) { 32 } else { 0 };
    let limits = [16, 128 / size(module, load.result), 64 / size(module, term.result).max(1), 512 / work.max(1)];
    1 << limits.into_iter().min().expect("there are limits").max(2).ilog2()
}

/// The arguments of [`defer_checks`].
struct Deferral {
    flag: Value,
    follows: bool,
}

/// What a loop uses from the code before it.
struct Inputs {
    /// Captures, which every thread has.
    common: Vec<Value>,
    /// What only the owner has, and an array in shared memory for each.
    owned: Vec<Value>,
    arrays: Vec<Value>,
}

impl Inputs {
    fn of(draft: &Draft, loops: &Loops, id: LoopId, also: &[Value]) -> Inputs {
        let (func, mut blocks) = (loops.func, loops.blocks(id));
        blocks.retain(|&block| block != loops[id].header);
        let mut work: Vec<_> = operands_in(func, &blocks).chain(also.iter().copied()).collect();
        let (mut common, mut owned, mut seen) = (Vec::new(), Vec::new(), IndexSet::new());
        work.reverse();
        while let Some(value) = work.pop() {
            // An address is computed again, since nvcc could not tell which memory one from shared memory points to.
            let is_address = func[value].ty.primitive().is_none() && is_speculatable(func, value);
            match () {
                () if !seen.insert(value) || loops.is_inside(value, id) => {}
                () if draft.captured().contains(&value) => common.push(value),
                () if is_address || draft.is_uniform(value) => work.extend(&func[value].args),
                () => owned.push(value),
            }
        }
        Inputs { common, owned, arrays: Vec::new() }
    }

    fn all(&self) -> Vec<Value> {
        [&self.common[..], &self.owned].concat()
    }

    /// Has the owner show its values and go on to a new block, which is left to be built. Gives that and its parameter.
    fn publish(&mut self, b: &mut Builder, team: &Team, numbered: &Numbered) -> (Block, Value) {
        for (region, &value) in (1..).zip(&self.owned) {
            let (pointer, name) = (b.types().pointer(b.ty(value)), owners_name(b.func, value));
            let array = Builder::insert(b.module, b.func, Block::ENTRY, 0, b.loc, |b| {
                let length = b.int(TEAM_THREADS as i32);
                b.ins(Op::AllocateShared(SCRATCH_REGION + region), &[length], pointer)
            });
            let place = b.index(array, team.thread);
            b.store(place, value);
            self.arrays.push(b.named(&name, array));
        }
        let call = b.func.add_block();
        b.jump(call, &[numbered.trips]);
        b.block = call;
        (call, b.func.add_param(call, Ty::U32, Some("trips".into())))
    }

    /// From a piece that takes the inputs first, a lambda that takes a point's number in their place.
    fn lambda(&self, b: &mut Builder, piece: FuncId, deferral: Option<Deferral>) -> Value {
        let mut func = Function::clone(&b.module.function(piece));
        let mut bound = [&self.common[..], &self.arrays].concat();
        if let Some(Deferral { flag, follows }) = deferral {
            defer_checks(b.module, &mut func, follows);
            bound.insert(0, flag);
        }
        let point = func.add(Op::Param, &[], Ty::U32, Loc::NONE);
        func[point].name = Some("point".into());
        func[Block::ENTRY].params.insert(bound.len(), point);
        for (position, &array) in (bound.len() - self.arrays.len()..).zip(&self.arrays) {
            let (old, array) = (func.params()[position], func.add(Op::Param, &[], b.ty(array), Loc::NONE));
            func[array].name = Some(owners_name(&func, old).as_str().into());
            func[Block::ENTRY].params[position] = array;
            let value = Builder::insert(b.module, &mut func, Block::ENTRY, 0, Loc::NONE, |b| {
                let place = b.index(array, point);
                b.load(place)
            });
            func.replace(old, value);
        }
        func.apply_replacements();
        bind(b, add_piece(b.module, func), &bound)
    }
}

fn owners_name(func: &Function, value: Value) -> String {
    format!("{}_of", func[value].name.as_deref().unwrap_or("value"))
}
