//! Finds the runs of parallel loops that have nothing between them that could not be done, or tested, first.

use crate::analysis::{Loops, is_speculatable};
use crate::ir::{Binary, Block, Exit, ExitKind, Function, Graph, Op, Value};

/// Just before an instruction, or the exit.
#[derive(Clone, Copy, PartialEq)]
pub struct Cursor {
    pub block: Block,
    pub position: usize,
}

/// A parallel loop, or the `if` that chooses between one and its fallback.
#[derive(Clone)]
pub struct Member {
    pub nest: Value,
    pub choice: Option<Choice>,
    /// The instructions since the member before it.
    pub between: Vec<Value>,
    pub start: Cursor,
    pub end: Cursor,
}

#[derive(Clone)]
pub struct Choice {
    /// The loop runs if this has that value.
    pub test: (Value, bool),
    pub fallback: Value,
    /// Those of the loop, and of the fallback.
    pub arms: [Block; 2],
}

impl Member {
    pub fn nests(&self) -> impl Iterator<Item = Value> {
        [self.nest].into_iter().chain(self.choice.as_ref().map(|choice| choice.fallback))
    }
}

/// Gives each choice a block that only its two arms lead to.
pub fn add_joins(func: &mut Function) {
    let graph = Graph::new(func);
    for &block in &graph.order {
        let Some((_, Choice { arms, .. })) = choice_at(func, &graph, block) else { continue };
        let (join, exit) = (func.add_block(), func[arms[0]].exit.clone());
        arms.iter().for_each(|&arm| func[arm].exit = Exit::jump(join, Vec::new(), exit.loc));
        func[join].exit = exit;
    }
}

/// A field that is loaded twice may have been assigned in between, so no load counts.
pub fn is_arithmetic(func: &Function, inst: Value) -> bool {
    is_speculatable(func, inst) && !matches!(func[inst].op, Op::Load(_))
}

/// With its parallel loop.
fn choice_at(func: &Function, graph: &Graph, block: Block) -> Option<(Value, Choice)> {
    let exit = Some(&func[block].exit).filter(|exit| exit.kind == ExitKind::Branch)?;
    let only_nest = |side: usize, is_fallback: bool| {
        let arm =
            Some(exit.edges[side].to).filter(|&arm| graph.preds(arm).len() == 1 && func[arm].params.is_empty())?;
        let mut others = func[arm].insts.iter().filter(|&&inst| !is_arithmetic(func, inst));
        let (Some(&inst), None) = (others.next(), others.next()) else { return None };
        matches!(&func[inst].op, Op::Parallel(nest) if nest.is_fallback == is_fallback).then_some(inst)
    };
    (0..2).find_map(|side| {
        let (nest, fallback) = (only_nest(side, false)?, only_nest(1 - side, true)?);
        let arms = [side, 1 - side].map(|side| exit.edges[side].to);
        let [one, other] = arms.map(|arm| &func[arm].exit);
        let meet = one.kind == other.kind && one.edges == other.edges && one.value.or(other.value).is_none();
        meet.then_some((nest, Choice { test: (exit.value?, side == 0), fallback, arms }))
    })
}

/// All the loops of a function that has its joins, in order. Most runs have only one.
pub fn find(loops: &Loops) -> Vec<Vec<Member>> {
    let (func, mut runs) = (loops.func, Vec::<Vec<Member>>::new());
    // The run that goes on in each join.
    let mut open = rustc_hash::FxHashMap::<Block, usize>::default();
    let mut is_arm = vec![false; func.blocks.len()];
    for &block in &loops.graph.order {
        if is_arm[block.index()] {
            continue;
        }
        let (mut run, mut between) = (open.get(&block).copied(), Vec::new());
        let mut add = |run: Option<usize>, member: Member| {
            let run = run.unwrap_or_else(|| {
                runs.push(Vec::new());
                runs.len() - 1
            });
            runs[run].push(member);
            run
        };
        for (position, &inst) in func[block].insts.iter().enumerate() {
            match &func[inst].op {
                Op::Parallel(nest) if !nest.is_fallback => {
                    let [start, end] = [position, position + 1].map(|position| Cursor { block, position });
                    let between = std::mem::take(&mut between);
                    run = Some(add(run, Member { nest: inst, choice: None, between, start, end }));
                }
                Op::Fault(_) | Op::Allocate | Op::Binary(Binary::Div | Binary::Rem) => between.push(inst),
                _ if is_arithmetic(func, inst) => between.push(inst),
                _ => run = None,
            }
        }
        if let Some((nest, choice)) = choice_at(func, &loops.graph, block) {
            choice.arms.iter().for_each(|arm| is_arm[arm.index()] = true);
            let start = Cursor { block, position: func[block].insts.len() };
            let end = Cursor { block: func[choice.arms[0]].exit.edges[0].to, position: 0 };
            open.insert(end.block, add(run, Member { nest, choice: Some(choice), between, start, end }));
        }
    }
    runs
}
