//! Gives each thread its part of a parallel loop, as plain loops.

use super::Pack;
use super::lookahead::looking_ahead;
use super::space::{Space, split};
use super::sparse::follows_indices;
use super::stencil::as_stencil;
use crate::analysis::is_known_at_launch;
use crate::ir::{Block, Builder, Function, Module, Op, Role, Target, has_cycle};
use crate::nest::{Draft, host_function, rewrite_nests};
use crate::opt;
use crate::report::{Report, Spread};
use crate::types::Ty;

#[derive(Clone, Copy)]
pub enum Team<'a> {
    /// The thread that meets the loop runs all of it.
    Alone,
    /// The grid that the user chose, of any shape.
    Grid,
    /// A grid of one dimension that the launch chooses for this loop.
    Launch(Option<&'a Pack>),
    /// The same on a GPU, for a loop that is known to be small.
    Few,
}

/// Replaces the function's parallel loops. Gives how many threads the last one can keep busy, if the host can tell.
pub fn distribute(module: &Module, func: &mut Function, team: Team, report: &mut Report) -> Option<Function> {
    let (mut items, has_several) = (None, func.nests().count() > 1);
    Builder::rewrite(module, func, |b, inst| {
        let (Op::Parallel(nest), operands) = (b.func[inst].op.clone(), b.func[inst].args.clone()) else { return None };
        if let Team::Alone = team {
            return Some(opt::run_in_order(b, &nest, &operands));
        }
        let body = module.function(nest.body);
        let space = Space::new(b, &body, nest.ranges(&operands), nest.captures(&operands));
        let loc = b.loc;
        if let Team::Grid = team {
            report.spreads(loc, Spread::Grid);
        }
        items = Some(match (team, module.options.target) {
            _ if nest.has_teams() => space.one_by_one(b, team),
            (Team::Few, _) => space.few(b),
            (Team::Launch(Some(pack)), _) => {
                report.spreads(loc, Spread::Packs { size: pack.size });
                space.in_packs(b, pack)
            }
            (Team::Launch(None), Target::Gpu)
                if nest.dims.len() > 1
                    && let Some(stencil) = as_stencil(module, &body, nest.dims.len()) =>
            {
                report.spreads(loc, Spread::Stencil { points: stencil.rows });
                space.in_strips(b, Some(&stencil))
            }
            (Team::Launch(None), Target::Cpu) if nest.dims.len() > 1 => space.in_runs(b),
            (Team::Launch(None), Target::Gpu) if nest.dims.len() > 1 && is_long(module, &body) => space.in_tiles(b),
            (Team::Launch(None), Target::Gpu) if nest.dims.len() > 1 => {
                report.spreads(loc, Spread::Strips);
                space.in_strips(b, None)
            }
            (Team::Launch(None), Target::Gpu)
                if follows_indices(&body)
                    && let Some(in_warp) = looking_ahead(module, &body) =>
            {
                report.spreads(loc, Spread::LookingAhead);
                space.in_warps(b, &in_warp)
            }
            (Team::Launch(None), Target::Gpu) if follows_indices(&body) => {
                report.spreads(loc, Spread::Sparse);
                space.sparsely(b)
            }
            _ => space.one_by_one(b, team),
        });
        Some(b.nothing())
    });
    let items = items.filter(|&items| !has_several && is_known_at_launch(func, items));
    let items = items.map(|items| host_function(module, func, |b, recomputer| recomputer.value(b, items)));
    opt::optimize_locally(module, func);
    items
}

/// Gives each parallel loop one dimension, which is all that a forking kernel can hand out.
pub fn flatten(module: &Module, func: &mut Function) {
    crate::nest::reopen_fallbacks(func);
    rewrite_nests(module, func, |parent, draft| {
        if draft.dims.len() == 1 {
            return false;
        }
        let count = Space::new(parent, &draft.body, &draft.ranges, &[]).count(parent);
        let (body, mut flat) = (draft.body.clone(), Function::new(draft.body.method, Role::Body, Ty::VOID));
        let number = flat.add_param(Block::ENTRY, Ty::I64, Some("item".into()));
        let old = std::mem::replace(
            draft,
            Draft {
                body: flat,
                dims: vec![draft.dims[0]],
                ranges: vec![[parent.zero(Ty::I64), count]],
                captures: Vec::new(),
                reductions: Vec::new(),
                otherwise: None,
            },
        );
        let ranges: Vec<_> = old.ranges.iter().map(|range| range.map(|bound| draft.capture(parent, bound))).collect();
        let captures: Vec<_> = old.captures.iter().map(|&capture| draft.capture(parent, capture)).collect();
        let b = &mut Builder::new(module, &mut draft.body, Block::ENTRY, parent.loc);
        let space = Space::new(b, &body, &ranges, &captures);
        let offsets = split(b, number, &space.sizes);
        space.run(b, &body, &offsets);
        let nothing = b.nothing();
        b.ret(nothing);
        true
    });
}

/// Whether one point is much work. What a body falls back on is rare, and does not count.
pub(super) fn is_long(module: &Module, body: &Function) -> bool {
    let has_loops =
        |&id: &_| module.function(id).role != Role::Fallback && module.summary(id).is_none_or(|summary| summary.loops);
    has_cycle(body) || body.has(|op| op.callees().iter().any(has_loops))
}
