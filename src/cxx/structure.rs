//! From a graph of statements to nested ones, by the dominator tree (after Ramsey, "Beyond Relooper").
//!
//! A block with one way in is written where that edge is. Any other follows its dominator, or the loop that it leaves,
//! under a label. Every jump starts as a `goto` to an enclosing list, and `tidy` turns most into something better.

use super::tree::{Expr, Line, Loop, Stmt};
use crate::ir::{Block, BlockData, Edge, Function, Graph, Loc, Role};

/// MSVC takes 128 nested blocks. From this depth on, an arm follows its test under a label, unless it is short.
const MAX_DEPTH: usize = 48;
const SHORT_ARM: usize = 8;

/// A way out of a node: the copies to block parameters, and then the jump, unless the lines end in one of their own.
#[derive(Clone, PartialEq)]
pub struct Arm {
    pub lines: Vec<Line>,
    pub to: Option<Block>,
}

#[derive(Default)]
pub struct Node {
    pub lines: Vec<Line>,
    /// What chooses among the arms: a condition for two of them, or a value for `cases`.
    pub test: Option<Expr>,
    /// The labels of each arm, if this is a `switch`.
    pub cases: Option<Vec<Vec<String>>>,
    pub arms: Vec<Arm>,
    pub loc: Loc,
}

/// Gives the statements, and whether a `goto` may jump backwards.
pub fn structure(func: &Function, mut nodes: Vec<Node>) -> (Vec<Line>, bool) {
    merge_conditions(&mut nodes);
    let mut skeleton = Function::new(func.method, Role::Method, func.result);
    skeleton.blocks = nodes
        .iter()
        .map(|node| {
            let mut block = BlockData::default();
            block.exit.edges =
                node.arms.iter().filter_map(|arm| Some(Edge { to: arm.to?, args: Vec::new() })).collect();
            block
        })
        .collect();
    let graph = Graph::new(&skeleton);
    let count = nodes.len();
    let mut builder = Structurer {
        nodes,
        graph: &graph,
        is_inline: vec![false; count],
        followers: vec![Vec::new(); count],
        after_loop: vec![Vec::new(); count],
    };
    builder.place();
    let mut lines = Vec::new();
    builder.write(Block::ENTRY, &mut lines);
    (lines, graph.is_irreducible())
}

/// Finds `&&` and `||`: a test that leads to nothing but another test, with which it shares its other arm.
fn merge_conditions(nodes: &mut [Node]) {
    let mut arrivals = vec![0; nodes.len()];
    nodes.iter().flat_map(|node| &node.arms).filter_map(|arm| arm.to).for_each(|to| arrivals[to.index()] += 1);
    let is_test = |node: &Node| node.test.is_some() && node.cases.is_none();
    for first in (0..nodes.len()).rev() {
        while is_test(&nodes[first]) {
            let found = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().find_map(|(onward, shared): (usize, usize)| {
                let arms = &nodes[first].arms;
                let second = arms[onward]
                    .to
                    .filter(|to| arms[onward].lines.is_empty() && arrivals[to.index()] == 1 && to.index() > first)?;
                let next = &nodes[second.index()];
                let is_short = next.test.as_ref().is_some_and(|test| test.size() < 200);
                (is_test(next) && is_short && next.lines.is_empty() && next.arms[shared] == arms[1 - onward])
                    .then_some((onward, shared, second))
            });
            let Some((onward, shared, second)) = found else { break };
            let mut next = std::mem::take(&mut nodes[second.index()]);
            let node = &mut nodes[first];
            let holds = |test: Option<Expr>, arm: usize| test.map(|test| if arm == 0 { test } else { test.negated() });
            node.test = holds(node.test.take(), onward)
                .zip(holds(next.test, 1 - shared))
                .map(|(left, right)| Expr::binary("&&", left, right));
            next.arms[shared].to.into_iter().for_each(|to| arrivals[to.index()] -= 1);
            next.arms.rotate_left(1 - shared);
            node.arms = next.arms;
        }
    }
}

struct Structurer<'a> {
    nodes: Vec<Node>,
    graph: &'a Graph,
    is_inline: Vec<bool>,
    /// The labelled blocks that follow each block's own code, and those that follow the loop that it heads.
    followers: Vec<Vec<Block>>,
    after_loop: Vec<Vec<Block>>,
}

impl Structurer<'_> {
    fn place(&mut self) {
        let (graph, loops) = (self.graph, self.graph.loops());
        let mut enclosing = vec![Vec::new(); self.nodes.len()];
        loops
            .iter()
            .enumerate()
            .for_each(|(index, found)| found.blocks.iter().for_each(|block| enclosing[block.index()].push(index)));
        // The exit that `break` will mean: where the loop's own test goes, at its top or its bottom, or else the last.
        let main_exit = |found: &crate::ir::Loop| {
            let exits = |from: &[Block]| {
                from.iter()
                    .flat_map(|block| &self.nodes[block.index()].arms)
                    .filter_map(|arm| arm.to)
                    .filter(|&to| !found.contains(to))
                    .max()
            };
            let is_bare = self.nodes[found.header.index()].lines.is_empty();
            exits(&[found.header]).filter(|_| is_bare).or(exits(&found.latches)).or(exits(&found.blocks))
        };
        let main_exits: Vec<_> = loops.iter().map(main_exit).collect();
        let (mut heights, mut depths) = (vec![0; self.nodes.len()], vec![0; self.nodes.len()]);
        for &block in graph.order[1..].iter().rev() {
            let parent = graph.parent(block).expect("only the entry has no dominator").index();
            heights[parent] = heights[parent].max(heights[block.index()] + 1);
        }
        for &block in &graph.order[1..] {
            let parent = graph.parent(block).expect("only the entry has no dominator");
            let is_join = graph.preds(block).iter().filter(|&&pred| !graph.dominates(block, pred)).count() > 1;
            let mut left = enclosing[parent.index()].iter().filter(|&&index| !loops[index].contains(block));
            depths[block.index()] = depths[parent.index()] + usize::from(!is_join);
            let is_too_deep = depths[block.index()] > MAX_DEPTH && heights[block.index()] > SHORT_ARM;
            match left.find(|&&index| is_join || main_exits[index] == Some(block)) {
                Some(&index) => self.after_loop[loops[index].header.index()].push(block),
                None if is_join || is_too_deep => self.followers[parent.index()].push(block),
                None => self.is_inline[block.index()] = true,
            }
        }
    }

    fn write(&mut self, first: Block, out: &mut Vec<Line>) {
        // What follows is kept on a stack, so that a long chain of statements does not nest our own calls.
        let mut rest = vec![first];
        while let Some(block) = rest.pop() {
            let loc = self.nodes[block.index()].loc;
            out.extend((block != first).then(|| Stmt::Label(block).at(loc)));
            if self.graph.is_loop_header(block) {
                out.push(self.write_loop(block));
                rest.extend(self.after_loop[block.index()].iter().rev());
            } else {
                self.write_node(block, out);
                rest.extend(self.followers[block.index()].iter().rev());
            }
        }
    }

    fn write_loop(&mut self, header: Block) -> Line {
        let node = &mut self.nodes[header.index()];
        let (loc, after) =
            (node.lines.first().map_or(node.loc, |line| line.loc), self.after_loop[header.index()].first().copied());
        let leaves = node.arms.iter().position(|arm| arm.lines.is_empty() && arm.to.is_some() && arm.to == after);
        let condition = leaves
            .filter(|_| node.lines.is_empty() && node.cases.is_none() && node.test.is_some())
            .and_then(|leaves| {
                node.arms.remove(leaves);
                node.test.take().map(|test| if leaves == 0 { test.negated() } else { test })
            });
        let mut body = Vec::new();
        self.write_node(header, &mut body);
        for follower in self.followers[header.index()].clone() {
            body.push(Stmt::Label(follower).at(loc));
            self.write(follower, &mut body);
        }
        Stmt::Loop(Box::new(Loop { header, init: Vec::new(), step: Vec::new(), condition, tests_last: false, body }))
            .at(loc)
    }

    fn write_node(&mut self, block: Block, out: &mut Vec<Line>) {
        let Node { lines, test, cases, mut arms, loc } = std::mem::take(&mut self.nodes[block.index()]);
        out.extend(lines);
        let Some(mut test) = test else { return arms.into_iter().for_each(|arm| self.write_arm(arm, loc, out)) };
        // The arm that comes first in the source comes first here.
        let is_written_here = |arm: &Arm| arm.to.is_none_or(|to| self.is_inline[to.index()]);
        if cases.is_none() && (!is_written_here(&arms[1]), arms[1].to) < (!is_written_here(&arms[0]), arms[0].to) {
            arms.reverse();
            test = test.negated();
        }
        let mut bodies = arms.into_iter().map(|arm| {
            let mut body = Vec::new();
            self.write_arm(arm, loc, &mut body);
            body
        });
        let stmt = match cases {
            Some(cases) => Stmt::Switch(test, cases.into_iter().zip(bodies).collect()),
            None => {
                let [then, otherwise] = [(); 2].map(|()| bodies.next().expect("a branch has two arms"));
                Stmt::If(test, then, otherwise)
            }
        };
        out.push(stmt.at(loc));
    }

    fn write_arm(&mut self, arm: Arm, loc: Loc, out: &mut Vec<Line>) {
        out.extend(arm.lines);
        match arm.to {
            // A loop's header is written once, at the edge that enters it.
            Some(to) if std::mem::take(&mut self.is_inline[to.index()]) => self.write(to, out),
            Some(to) => out.push(Stmt::Goto(to).at(loc)),
            None => {}
        }
    }
}
