//! What `--report` says: for each loop of the author's, how it runs, and what keeps it in order.
//!
//! Each copy of a kernel has a [`Report`], in which a pass notes what it made of a loop, by the loop's place. A copy
//! starts with the notes of its original, and those of a copy that is dropped go with it. [`render`] sets the notes
//! beside the loops that the source has. A loop with no note runs as it is written.

mod loops;
mod needs;
mod obstacle;
mod render;
mod source;
mod verdicts;

use crate::analysis::{LoopId, Loops};
use crate::ir::{Loc, Module};
pub use loops::{SourceLoop, survey};
pub use needs::{Need, Test};
pub use obstacle::{Effect, Obstacle};
pub use render::{Alternative, Launch, Step, Subject, render};
use source::Source;
pub use verdicts::{Remark, Run, Spread};

#[derive(Clone, Default)]
pub struct Report {
    spreads: Vec<(Loc, Spread)>,
    /// For a parallel loop, what the inner loops multiply its threads by.
    factors: Vec<(Loc, String)>,
    /// What the kernel itself tests, before it runs a parallel loop in the way that is noted.
    needs: Vec<(Loc, Need)>,
    runs: Vec<(Loc, Run)>,
    obstacles: Vec<(Loc, Obstacle)>,
    remarks: Vec<(Loc, Remark)>,
}

impl Report {
    /// How a parallel loop's iterations go to threads, if not one to each. The last note counts.
    pub fn spreads(&mut self, parallel: Loc, how: Spread) {
        self.spreads.push((parallel, how));
    }

    /// How a loop inside a parallel one runs. The last note counts.
    pub fn runs(&mut self, inner: Loc, how: Run) {
        self.runs.push((inner, how));
    }

    /// Some inner loops have together become a dimension of a parallel loop. Unless it `is_full`, a thread may take
    /// several of their iterations.
    pub fn shares(&mut self, module: &Module, parallel: Loc, loops: &Loops, group: &[LoopId], is_full: bool) {
        let source = Source::new(module, loops.func);
        let counts: Option<indexmap::IndexSet<_>> = group.iter().map(|&id| source.trips(loops, id)).collect();
        let count = counts.map(Vec::from_iter).map(|counts| match &counts[..] {
            [only] => source::enclosed(only),
            _ => format!("max({})", counts.join(", ")),
        });
        let factor = count.map_or("several".into(), |count| if is_full { count } else { format!("up to {count}") });
        self.factors.push((parallel, factor));
        group.iter().for_each(|&id| self.runs(loops.loc(id), if is_full { Run::Parallel } else { Run::Shared }));
    }

    pub fn needs(&mut self, parallel: Loc, needs: Vec<Need>) {
        self.needs.extend(needs.into_iter().map(|need| (parallel, need)));
    }

    /// Why a loop's iterations cannot go to different threads. It is told only if no pass says how the loop runs.
    pub fn stays_in_order(&mut self, inner: Loc, why: Obstacle) {
        self.obstacles.push((inner, why));
    }

    pub fn run(&self, inner: Loc) -> Option<Run> {
        self.runs.iter().rfind(|(loc, _)| *loc == inner).map(|&(_, how)| how)
    }

    pub fn obstacle(&self, inner: Loc) -> Option<&Obstacle> {
        self.obstacles.iter().rfind(|(loc, _)| *loc == inner).map(|(_, why)| why)
    }

    /// Anything else that was done to a loop or a statement.
    pub fn remarks(&mut self, loc: Loc, remark: Remark) {
        self.remarks.push((loc, remark));
    }

    /// A copy that gained nothing still knows why.
    pub fn inherit_obstacles(&mut self, dropped: Report) {
        self.obstacles.extend(dropped.obstacles);
    }
}
