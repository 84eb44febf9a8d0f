//! Copies parts of a function, for the passes that repeat code.

use crate::ir::{Block, Builder, Edge, Exit, ExitKind, Function, Op, Value};
use rustc_hash::FxHashMap;

pub struct Copier<'a> {
    source: &'a Function,
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
    /// Whether the copy goes into the function that `source` is a clone of, where what is not copied stands for itself.
    in_place: bool,
}

impl<'a> Copier<'a> {
    /// Into another function, with these stand-ins for the source's parameters.
    pub fn new(source: &'a Function, params: impl Iterator<Item = (Value, Value)>) -> Copier<'a> {
        Copier { source, values: params.collect(), blocks: FxHashMap::default(), in_place: false }
    }

    pub fn in_place(source: &'a Function) -> Copier<'a> {
        Copier { in_place: true, ..Copier::new(source, std::iter::empty()) }
    }

    pub fn bind(&mut self, value: Value, copy: Value) {
        self.values.insert(value, copy);
    }

    pub fn redirect(&mut self, block: Block, to: Block) {
        self.blocks.insert(block, to);
    }

    pub fn value(&mut self, b: &mut Builder, value: Value) -> Value {
        match self.values.get(&value) {
            Some(&copy) => copy,
            None if self.in_place => value,
            None => self.inst(b, value),
        }
    }

    pub fn inst(&mut self, b: &mut Builder, inst: Value) -> Value {
        let data = &self.source[inst];
        debug_assert!(data.op != Op::Param);
        let args: Vec<_> = data.args.iter().map(|&arg| self.value(b, arg)).collect();
        b.loc = if data.op.needs_no_block() { b.loc } else { data.loc };
        let copy = b.ins(data.op.clone(), &args, data.ty);
        b.func.suggest_name(copy, data.name.as_deref().map(Into::into));
        self.bind(inst, copy);
        copy
    }

    /// An empty block with the same parameters.
    pub fn block(&mut self, b: &mut Builder, block: Block) -> Block {
        let copy = b.func.add_block_like(&self.source[block]);
        for &param in &self.source[block].params {
            let name = self.source[param].name.as_deref().map(Into::into);
            self.bind(param, b.func.add_param(copy, self.source[param].ty, name));
        }
        self.redirect(block, copy);
        copy
    }

    /// Ends the builder's block as `block` ends.
    pub fn exit(&mut self, b: &mut Builder, block: Block) {
        let exit = &self.source[block].exit;
        let value = exit.value.map(|value| self.value(b, value));
        let edges = exit
            .edges
            .iter()
            .map(|edge| Edge {
                to: self.blocks[&edge.to],
                args: edge.args.iter().map(|&arg| self.value(b, arg)).collect(),
            })
            .collect();
        b.func[b.block].exit = Exit { kind: exit.kind.clone(), value, edges, loc: exit.loc };
    }

    /// Fills the copies of these blocks, which must come with each after those that dominate it.
    pub fn bodies(&mut self, b: &mut Builder, blocks: &[Block]) {
        for &block in blocks {
            b.block = self.blocks[&block];
            self.source[block].insts.iter().for_each(|&inst| _ = self.inst(b, inst));
            self.exit(b, block);
        }
    }
}

/// Makes a function with no result return from one block. `None` if it never returns.
pub fn unify_returns(func: &mut Function) -> Option<Block> {
    let returns: Vec<_> = func.block_ids().filter(|&block| func[block].exit.kind == ExitKind::Return).collect();
    if returns.len() < 2 {
        return returns.first().copied();
    }
    let end = func.add_block();
    func[end].exit = func[returns[0]].exit.clone();
    returns.into_iter().for_each(|block| func[block].exit = Exit::jump(end, Vec::new(), func[block].exit.loc));
    Some(end)
}
