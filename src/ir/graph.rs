//! Views of a function's control flow: order, predecessors, dominators and loops.

use super::{Block, Function};
use smallvec::SmallVec;

type Blocks = SmallVec<[Block; 4]>;

/// The blocks that can be reached, each before its successors except along back edges. Otherwise, as they were made.
pub fn reverse_postorder(func: &Function) -> Vec<Block> {
    let mut seen = vec![false; func.blocks.len()];
    let (mut order, mut stack) = (Vec::new(), vec![(Block::ENTRY, false)]);
    while let Some((block, is_finished)) = stack.pop() {
        if is_finished {
            order.push(block);
        } else if !std::mem::replace(&mut seen[block.index()], true) {
            stack.push((block, true));
            let start = stack.len();
            stack.extend(func[block].exit.edges.iter().map(|edge| (edge.to, false)));
            stack[start..].sort_unstable();
        }
    }
    order.reverse();
    order
}

/// Unlike [`Graph::loops`], this also sees a cycle that has several ways in.
pub fn has_cycle(func: &Function) -> bool {
    let mut is_behind = vec![false; func.blocks.len()];
    reverse_postorder(func).into_iter().any(|block| {
        is_behind[block.index()] = true;
        func[block].exit.edges.iter().any(|edge| is_behind[edge.to.index()])
    })
}

/// Cooper, Harvey and Kennedy's iteration. petgraph's takes a join's predecessors in any order, which is quadratic
/// after a long `else if` chain; from the last one back, their common dominator climbs the chain only once.
fn immediate_dominators(order: &[Block], preds: &[Blocks], position: &[u32]) -> Vec<Option<Block>> {
    let mut parents: Vec<Option<Block>> = vec![None; preds.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &order[1..] {
            let common = |mut a: Block, mut b: Block| {
                while a != b {
                    let later = if position[a.index()] > position[b.index()] { &mut a } else { &mut b };
                    *later = parents[later.index()].expect("only the entry has no parent");
                }
                a
            };
            let is_placed = |pred: &Block| *pred == Block::ENTRY || parents[pred.index()].is_some();
            let parent = preds[block.index()].iter().rev().copied().filter(is_placed).reduce(common);
            changed |= std::mem::replace(&mut parents[block.index()], parent) != parent;
        }
    }
    parents
}

pub struct Graph {
    pub order: Vec<Block>,
    /// A predecessor appears once per edge.
    preds: Vec<Blocks>,
    position: Vec<u32>,
    parents: Vec<Option<Block>>,
    children: Vec<Blocks>,
    /// The times at which a walk of the dominator tree enters and leaves each block.
    visits: Vec<(u32, u32)>,
}

/// A natural loop.
pub struct Loop {
    pub header: Block,
    /// Sorted, with the header and the blocks of inner loops.
    pub blocks: Vec<Block>,
    /// The blocks that go back to the header.
    pub latches: Vec<Block>,
}

impl Loop {
    pub fn contains(&self, block: Block) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}

impl Graph {
    pub fn new(func: &Function) -> Graph {
        let (count, order) = (func.blocks.len(), reverse_postorder(func));
        let (mut preds, mut position) = (vec![Blocks::new(); count], vec![u32::MAX; count]);
        for (&block, at) in order.iter().zip(0..) {
            position[block.index()] = at;
            for edge in &func[block].exit.edges {
                preds[edge.to.index()].push(block);
            }
        }
        let parents = immediate_dominators(&order, &preds, &position);
        let mut children = vec![Blocks::new(); count];
        for &block in &order {
            parents[block.index()].into_iter().for_each(|parent| children[parent.index()].push(block));
        }
        let mut graph = Graph { order, preds, position, parents, children, visits: vec![(u32::MAX, 0); count] };
        for ((block, is_leaving), time) in graph.walk().into_iter().zip(0..) {
            let (enters, leaves) = &mut graph.visits[block.index()];
            *(if is_leaving { leaves } else { enters }) = time;
        }
        graph
    }

    /// The dominator tree, depth first: each block on entering it (false) and on leaving it (true).
    pub fn walk(&self) -> Vec<(Block, bool)> {
        let (mut steps, mut stack) = (Vec::new(), vec![(Block::ENTRY, false)]);
        while let Some((block, is_leaving)) = stack.pop() {
            steps.push((block, is_leaving));
            if !is_leaving {
                stack.push((block, true));
                stack.extend(self.children(block).iter().rev().map(|&child| (child, false)));
            }
        }
        steps
    }

    pub fn preds(&self, block: Block) -> &[Block] {
        &self.preds[block.index()]
    }

    /// In `order`.
    pub fn position(&self, block: Block) -> u32 {
        self.position[block.index()]
    }

    /// The immediate dominator.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parents[block.index()]
    }

    /// The blocks that it immediately dominates, in `order`.
    pub fn children(&self, block: Block) -> &[Block] {
        &self.children[block.index()]
    }

    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (outer, inner) = (self.visits[a.index()], self.visits[b.index()]);
        outer.0 <= inner.0 && inner.1 <= outer.1
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        self.preds(block).iter().any(|&pred| self.dominates(block, pred))
    }

    /// Whether an edge goes back to the block. Every cycle has such a block, also one that is no natural loop.
    pub fn is_returned_to(&self, block: Block) -> bool {
        self.preds(block).iter().any(|&pred| self.position(pred) >= self.position(block))
    }

    pub fn is_on_cycle(&self, block: Block) -> bool {
        let (mut seen, mut work) = (vec![false; self.preds.len()], self.preds(block).to_vec());
        while let Some(pred) = work.pop() {
            if !std::mem::replace(&mut seen[pred.index()], true) {
                work.extend(self.preds(pred));
            }
        }
        seen[block.index()]
    }

    /// Whether some cycle has more than one way in.
    pub fn is_irreducible(&self) -> bool {
        let goes_back = |from, to| self.position(from) >= self.position(to) && !self.dominates(to, from);
        self.order.iter().any(|&block| self.preds(block).iter().any(|&pred| goes_back(pred, block)))
    }

    /// For each block, the joins at which its dominance ends.
    pub fn frontiers(&self) -> Vec<Vec<Block>> {
        let mut frontiers = vec![Vec::new(); self.preds.len()];
        for &join in self.order.iter().filter(|&&block| self.preds(block).len() > 1) {
            for &pred in self.preds(join) {
                let mut runner = Some(pred);
                while let Some(block) = runner
                    .filter(|&block| runner != self.parent(join) && frontiers[block.index()].last() != Some(&join))
                {
                    frontiers[block.index()].push(join);
                    runner = self.parent(block);
                }
            }
        }
        frontiers
    }

    /// Outer loops come before those inside them. A cycle with several ways in is not among them.
    pub fn loops(&self) -> Vec<Loop> {
        let mut member_of = vec![None; self.preds.len()];
        let mut loops = Vec::new();
        for &header in self.order.iter().filter(|&&block| self.is_loop_header(block)) {
            let mut latches = self.preds(header).to_vec();
            latches.retain(|&pred| self.dominates(header, pred));
            latches.dedup();
            member_of[header.index()] = Some(header);
            let (mut blocks, mut work) = (vec![header], latches.clone());
            while let Some(block) = work.pop() {
                if member_of[block.index()].replace(header) != Some(header) {
                    blocks.push(block);
                    work.extend(self.preds(block));
                }
            }
            blocks.sort_unstable();
            loops.push(Loop { header, blocks, latches });
        }
        loops
    }
}
