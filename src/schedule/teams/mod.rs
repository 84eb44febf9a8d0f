//! Gives a block of threads, a team, the inner loops of several points of a parallel loop.
//!
//! With a thread for each point, a loop along a row loads a row apart from its neighbours, and few points leave most of
//! a GPU idle. So one thread, the point's owner, runs only the code around the loops. The whole team computes a loop's
//! terms, with coalesced loads, and the owner combines them in the author's order, which gives a float sum .NET's bits.
//! [`LoopsInTeam`] has the conditions on memory, and [`reduction`] those on what a loop carries.

mod call;
mod checks;
mod merge;
mod parts;
mod reduction;
mod sizes;

use crate::analysis::{Affine, LoopId, Loops, is_known_at_launch};
use crate::ir::{
    Binary, Block, Builder, Compare, Dim, Effects, ExitKind, Function, Level, LoopKind, Module, Op, Value,
};
use crate::nest::{Draft, Guard, LoopsInTeam, Requirement, size_of};
use crate::opt::{self, outline::split_block};
use crate::report::{Remark, Report, Spread};
use crate::types::Ty;
use rustc_hash::FxHashMap;
use sizes::{Layout, Sizes};

/// As in `builtins/common/teams.h`.
pub const TEAM_THREADS: u32 = 256;
/// What every GPU gives a block.
const MAX_SHARED_BYTES: u64 = 48 << 10;

#[derive(Clone, Copy)]
pub struct Teamwork {
    pub reorders_floats: bool,
    /// Whether a point has several teams; see [`parts`].
    pub is_split: bool,
}

/// Values of the team's body.
struct Team {
    thread: Value,
    points_log2: Value,
    /// If a point has several teams: this one's number, the number of points, and the teams for each. All are `uint`s.
    split: Option<[Value; 3]>,
    /// Where a thread goes that has no more to do.
    done: Block,
    reorders_floats: bool,
}

pub fn form_teams(
    b: &mut Builder,
    draft: &mut Draft,
    how: Teamwork,
    launch: &mut Guard,
    report: &mut Report,
) -> Option<()> {
    let is_narrow = |&(index, _): &(Value, _)| draft.body[index].ty == Ty::I32;
    let ranges: Vec<_> = draft.indices().iter().copied().zip(draft.ranges.clone()).filter(is_narrow).collect();
    let ranges = ranges.into_iter().map(|(index, range)| (index, range.map(|bound| draft.capture(b, bound)))).collect();
    let (module, mut original) = (b.module, draft.clone());
    opt::reuse_values(module, &mut original.body);
    opt::branches_to_selects_of_floats_too(module, &mut original.body);
    let end = opt::unify_returns(&mut original.body)?;
    opt::add_preheaders(&mut original.body);
    let hoisted = opt::hoist_from_headers(&mut original.body, |_, _| Some(true));
    let loops = Loops::new(&original.body);
    let mut affine = Affine::in_function(&loops);
    affine.ranges = ranges;
    let mut found = LoopsInTeam::find(module, &original, &affine, &hoisted)?;
    if how.is_split {
        let repeated = parts::repeated_code(module, &loops, &found.shared)?;
        found = found.sparing(module, &original, &affine, &repeated)?;
    }
    let layout_of = |id| match how.is_split || original.has_one_point(b.func) {
        true => Layout::Along,
        false => Layout::of(module, &original, &affine, id),
    };
    let layouts: Vec<_> = found.shared.iter().map(|&id| (id, layout_of(id))).collect();
    let sizes = match how.is_split {
        true => Sizes::in_parts(b, &original, &affine, found.shared[0])?,
        false => Sizes::choose(b, &original, &affine, &layouts)?,
    };

    let mut changed = original.clone();
    let done = split_block(&mut changed.body, end, original.body[end].insts.len());
    let (team, is_owner) = number_owners(b, &mut changed, &sizes, done, how.reorders_floats);
    let (mut calls, mut notes) = (Vec::new(), Vec::new());
    for &(id, layout) in &layouts {
        let (call, note) = call::share_loop(module, &mut changed, loops[id].header, &team, layout)?;
        calls.push(call);
        notes.push((loops.loc(id), note));
    }
    if scratch_bytes(module, &changed.body) > MAX_SHARED_BYTES {
        return None;
    }
    let owned = changed.body[Block::ENTRY].exit.edges[0].to;
    Builder::new(module, &mut changed.body, Block::ENTRY, b.loc).exit(ExitKind::Branch, Some(is_owner), &[owned, done]);
    opt::route_through(module, &mut changed.body, &calls);

    found.guard(b, &mut changed, draft, &loops, launch);
    if is_known_at_launch(b.func, sizes.pays) {
        launch.require(module, Requirement::Size, (b.func, b.func.params()), |host, recomputer| {
            recomputer.value(host, sizes.pays)
        });
    } else {
        let is_safe = changed.otherwise.take().map_or(b.bool(true), |(is_safe, _)| is_safe);
        let suits = b.binary(Binary::And, is_safe, sizes.pays);
        changed.otherwise = Some((b.named("suits_teams", suits), Box::new(draft.clone())));
    }
    let threads = TEAM_THREADS;
    report.spreads(b.loc, if how.is_split { Spread::Parts { threads } } else { Spread::Teams { threads } });
    if original.has_one_point(b.func) && !how.reorders_floats && adds_floats(&loops, &found.shared) {
        report.remarks(b.loc, Remark::OrderCosts);
    }
    notes.into_iter().for_each(|(loc, run)| report.runs(loc, run));
    *draft = changed;
    Some(())
}

fn scratch_bytes(module: &Module, body: &Function) -> u64 {
    let mut regions = FxHashMap::<_, u64>::default();
    for data in body.insts().map(|inst| &body[inst]).filter(|data| matches!(data.op, Op::AllocateShared(_))) {
        let size = module.types.size(module.types.pointee(data.ty).expect("an allocation gives a pointer"));
        let most = regions.entry((&data.op, data.ty)).or_default();
        *most = u64::max(*most, body.bits(data.args[0]).expect("its length is a constant") * u64::from(size));
    }
    regions.values().sum()
}

fn adds_floats(loops: &Loops, shared: &[LoopId]) -> bool {
    let is_sum = |inst: Value, id: LoopId| {
        let (data, header) = (&loops.func[inst], &loops.func[loops[id].header]);
        data.op == Op::Binary(Binary::Add)
            && data.ty.is_float()
            && loops.kind(id) != LoopKind::Unordered
            && data.args.iter().any(|arg| header.params.contains(arg))
    };
    shared.iter().any(|&id| loops.insts(id).into_iter().any(|inst| is_sum(inst, id)))
}

fn writes(module: &Module, loops: &Loops, id: LoopId) -> bool {
    loops.insts(id).into_iter().any(|inst| module.effects(&loops.func[inst].op).any(Effects::WRITES))
}

/// Makes the dimensions a team and a thread in it. The entry block then only jumps to the old body, which works out the
/// old indices. Also gives whether this thread has a point.
fn number_owners(
    b: &mut Builder,
    draft: &mut Draft,
    sizes: &Sizes,
    done: Block,
    reorders_floats: bool,
) -> (Team, Value) {
    let (indices, loc) = (draft.indices().to_vec(), draft.dims[0].loc);
    let ranges = std::mem::take(&mut draft.ranges);
    draft.dims.clear();
    draft.body[Block::ENTRY].params.drain(..indices.len());

    let last = b.binary_with(Binary::Sub, sizes.points, 1);
    let last = b.binary(Binary::Shr, last, sizes.points_log2);
    let mut teams = [b.zero(Ty::I64), b.binary_with(Binary::Add, last, 1)];
    if let Some(parts) = sizes.parts {
        let parts = b.convert(parts, Ty::I64);
        teams[1] = b.binary(Binary::MulExact, sizes.points, parts);
    }
    b.named("teams", teams[1]);
    let number = draft.add_dim(b, 0, Dim::free(loc), teams);
    let threads = [0, TEAM_THREADS].map(|bound| b.constant(Ty::U32, bound.into()));
    let thread = draft.add_dim(b, 1, Dim { loc, level: Level::Team }, threads);
    (draft.body[number].name, draft.body[thread].name) = (Some("team".into()), Some("thread".into()));
    let [points, points_log2] = [sizes.points, sizes.points_log2].map(|value| draft.capture(b, value));
    let parts = sizes.parts.map(|parts| draft.capture(b, parts));
    let mut capture = |range: [Value; 2]| [range[0], size_of(b, range)].map(|value| draft.capture(b, value));
    let ranges: Vec<_> = ranges.into_iter().map(&mut capture).collect();

    let owned = split_block(&mut draft.body, Block::ENTRY, 0);
    let (point, is_owner, split) = Builder::insert(b.module, &mut draft.body, Block::ENTRY, 0, loc, |b| {
        let split = parts.map(|parts| [b.convert(number, Ty::U32), b.convert(points, Ty::U32), parts]);
        let number = split.map_or(number, |[team, _, parts]| b.binary(Binary::Div, team, parts));
        let number = b.convert(number, Ty::I64);
        let (first, offset) = (b.binary(Binary::Shl, number, points_log2), b.convert(thread, Ty::I64));
        let (point, beyond) = (b.binary(Binary::AddExact, first, offset), b.binary(Binary::Shr, thread, points_log2));
        let (is_early, exists) = (b.compare_with(Compare::Eq, beyond, 0), b.compare(Compare::Lt, point, points));
        let is_owner = b.binary(Binary::And, is_early, exists);
        (b.named("point", point), b.named("is_owner", is_owner), split)
    });
    Builder::insert(b.module, &mut draft.body, owned, 0, loc, |b| {
        let mut rest = point;
        for (dim, (&index, [start, size])) in indices.iter().zip(ranges).enumerate().rev() {
            let offset = if dim == 0 { rest } else { b.binary(Binary::Rem, rest, size) };
            if dim > 0 {
                rest = b.binary(Binary::Div, rest, size);
            }
            let offset = b.convert(offset, b.ty(start));
            let value = b.binary(Binary::Add, start, offset);
            b.func.replace(index, value);
        }
    });
    draft.body.apply_replacements();
    (Team { thread, points_log2, split, done, reorders_floats }, is_owner)
}
