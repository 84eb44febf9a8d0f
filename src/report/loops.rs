//! Lists the loops that the author wrote in a kernel and in all that it calls, before any pass has rearranged them.

use super::Obstacle;
use super::source::{Source, enclosed};
use crate::analysis::{LoopId, Loops};
use crate::ir::{Block, Effects, FuncId, Loc, LoopKind, Module, Name, Op, Place, Role};
use crate::types::Method;
use rustc_hash::FxHashSet;

pub struct SourceLoop {
    pub(super) loc: Loc,
    pub(super) indices: Vec<Name>,
    pub(super) kind: Kind,
    /// The method that it is in, if that was not inlined.
    pub(super) helper: Option<Method>,
    pub(super) inner: Vec<SourceLoop>,
    /// Whether it has a barrier.
    pub(super) waits: bool,
    /// Where it comes among its neighbours: its own place, or that of the call that leads to it.
    anchor: Loc,
}

pub(super) enum Kind {
    /// With its number of iterations.
    Parallel(String),
    /// A parallel loop that the thread which meets it runs alone.
    Nested,
    /// With what its form alone says against sharing it, for when no pass has looked at it.
    Plain { trips: String, obstacle: Option<Obstacle> },
}

/// In the order of the source.
pub fn survey(module: &Module, kernel: FuncId) -> Vec<SourceLoop> {
    Survey { module, seen: FxHashSet::default() }.function(kernel, None, false)
}

/// A LINQ chain is as much the author's loop as a `foreach` is.
fn is_query(module: &Module, loc: Loc) -> bool {
    let is_step = |place: Place| {
        module.types.is_substitute(place.method.owner) && module.types.method_name(place.method) == "MoveNext"
    };
    module.place(loc).is_some_and(is_step) && module.user_place(loc).is_some()
}

struct Survey<'a> {
    module: &'a Module<'a>,
    /// A helper is listed once inside parallel loops, and once outside.
    seen: FxHashSet<(FuncId, bool)>,
}

impl Survey<'_> {
    fn function(&mut self, id: FuncId, helper: Option<Method>, is_in_parallel: bool) -> Vec<SourceLoop> {
        if !self.module.summary(id).is_some_and(|summary| summary.loops) || !self.seen.insert((id, is_in_parallel)) {
            return Vec::new();
        }
        self.inside(&Loops::new(&self.module.function(id)), None, helper, is_in_parallel)
    }

    /// The loops directly inside one, or inside none.
    fn inside(
        &mut self,
        loops: &Loops,
        parent: Option<LoopId>,
        helper: Option<Method>,
        is_in_parallel: bool,
    ) -> Vec<SourceLoop> {
        let (module, func, mut found) = (self.module, loops.func, Vec::new());
        for id in loops.children(parent) {
            let (loc, mut inner) = (loops.loc(id), self.inside(loops, Some(id), helper, is_in_parallel));
            let counter = loops.tested_counter(id);
            let mut indices =
                Vec::from_iter(counter.as_ref().and_then(|counter| func[counter.induction.param].name.clone()));
            let kind = match loops.kind(id) {
                LoopKind::Unordered => Kind::Nested,
                LoopKind::Written if module.place(loc) == module.user_place(loc) || is_query(module, loc) => {
                    let trips =
                        Source::new(module, func).trips(loops, id).map_or("several".into(), |trips| enclosed(&trips));
                    Kind::Plain { trips, obstacle: Obstacle::in_form(loops, id) }
                }
                _ => {
                    found.extend(inner);
                    continue;
                }
            };
            // The two loops of a `Parallel2D.For` are one to the author.
            if let Some(second) = inner.pop_if(|second| second.loc == loc && matches!(second.kind, Kind::Nested)) {
                indices.extend(second.indices);
                inner.extend(second.inner);
            }
            let waits = loops.insts(id).iter().any(|&inst| module.effects(&func[inst].op).any(Effects::SYNCS));
            found.push(SourceLoop { loc, indices, kind, helper, inner, waits, anchor: loc });
        }
        let is_own = |block: &Block| loops.children(parent).all(|id| !loops[id].contains(*block));
        let blocks = parent.map_or(loops.graph.order.clone(), |id| loops.blocks(id));
        for data in blocks.into_iter().filter(is_own).flat_map(|block| &func[block].insts).map(|&inst| &func[inst]) {
            let Op::Parallel(nest) = &data.op else {
                for &callee in data.op.callees() {
                    let called = self.function(callee, Some(module.function(callee).method), is_in_parallel);
                    found.extend(called.into_iter().map(|each| SourceLoop { anchor: data.loc, ..each }));
                }
                continue;
            };
            let body = module.function(nest.body);
            let indices =
                body.params()[..nest.dims.len()].iter().filter_map(|&index| body[index].name.clone()).collect();
            let size = |&range| Source::new(module, func).size(range).map_or("several".into(), |size| enclosed(&size));
            let kind = match func.role {
                Role::Kernel => {
                    Kind::Parallel(nest.ranges(&data.args).iter().map(size).collect::<Vec<_>>().join(" x "))
                }
                _ => Kind::Nested,
            };
            let inner = self.function(nest.body, helper, true);
            found.push(SourceLoop { loc: data.loc, indices, kind, helper, inner, waits: false, anchor: data.loc });
        }
        found.sort_by_cached_key(|each| {
            let places: Vec<_> = module.places(each.anchor).collect();
            places.into_iter().rev().map(|place| module.span(place)).collect::<Vec<_>>()
        });
        found
    }
}
