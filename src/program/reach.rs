//! What a function can lead to.
//!
//! A dispatcher lists every target that any launch may need. One launch reaches a target only if it meets an object of
//! that class or a delegate of that method, because its own code makes one or because the host passes one.

use crate::ir::{FuncId, Function, Module, Op};
use crate::types::{Memo, Method, Ty};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// What a dispatcher chooses by: the class of an object, or the method of a delegate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    Class(Ty),
    Method(Method),
}

/// A call that a dispatcher makes only for one tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GuardedCall {
    pub tag: Tag,
    pub callee: FuncId,
}

/// What some code runs, whatever the host passes.
#[derive(Default)]
pub struct Reach {
    pub functions: IndexSet<FuncId>,
    /// The tags of the objects and delegates that these functions make.
    pub made: IndexSet<Tag>,
    /// The dispatchers among the functions.
    dispatchers: Vec<FuncId>,
}

/// What one function does itself.
#[derive(Default)]
struct Node {
    calls: Vec<FuncId>,
    made: Vec<Tag>,
    guarded: IndexMap<Tag, FuncId>,
}

pub struct CallGraph<'a> {
    pub module: &'a Module<'a>,
    /// Of each dispatcher.
    guarded: FxHashMap<FuncId, Vec<GuardedCall>>,
    nodes: Memo<FuncId, Rc<Node>>,
}

impl<'a> CallGraph<'a> {
    pub fn new(module: &'a Module<'a>, guarded: FxHashMap<FuncId, Vec<GuardedCall>>) -> CallGraph<'a> {
        CallGraph { module, guarded, nodes: Memo::default() }
    }

    pub fn is_dispatcher(&self, id: FuncId) -> bool {
        self.guarded.contains_key(&id)
    }

    /// What `root` runs if objects and delegates with the `given` tags exist. Leaves out the functions in `known`.
    pub fn reach(&self, root: FuncId, given: &IndexSet<Tag>, known: &IndexSet<FuncId>) -> Reach {
        let (mut reach, mut work) = (Reach::default(), vec![root]);
        while let Some(id) = work.pop() {
            if known.contains(&id) || !reach.functions.insert(id) {
                continue;
            }
            let node = self.node(id);
            work.extend(node.calls.iter().rev());
            for &tag in &node.made {
                if !given.contains(&tag) && reach.made.insert(tag) {
                    work.extend(reach.dispatchers.iter().filter_map(|&id| self.node(id).guarded.get(&tag).copied()));
                }
            }
            if !node.guarded.is_empty() {
                reach.dispatchers.push(id);
                let has_tags = !given.is_empty() || !reach.made.is_empty();
                let taken = node.guarded.iter().take_while(|_| has_tags);
                let taken = taken.filter(|(tag, _)| given.contains(*tag) || reach.made.contains(*tag));
                work.extend(taken.map(|(_, &callee)| callee));
            }
        }
        reach
    }

    fn node(&self, id: FuncId) -> Rc<Node> {
        self.nodes.get(id, || {
            let func = self.module.function(id);
            let mut calls: IndexSet<_> = func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect();
            let guarded = self.guarded.get(&id).into_iter().flatten().filter(|call| calls.contains(&call.callee));
            let guarded: IndexMap<_, _> = guarded.map(|call| (call.tag, call.callee)).collect();
            guarded.values().for_each(|callee| _ = calls.swap_remove(callee));
            Rc::new(Node { calls: calls.into_iter().collect(), made: self.tags_made_by(&func), guarded })
        })
    }

    fn tags_made_by(&self, func: &Function) -> Vec<Tag> {
        // An id that is only compared with gets into no object.
        let stored = func.insts().filter(|&inst| !matches!(func[inst].op, Op::Compare(_)));
        let stored = stored.flat_map(|inst| func[inst].args.iter().copied());
        let operands = stored.chain(func.blocks.iter().flat_map(|block| block.exit.operands()));
        let mut work: Vec<Op> = operands.map(|value| &func[value].op).filter(|op| op.is_constant()).cloned().collect();
        let (mut tags, mut globals) = (IndexSet::new(), FxHashSet::default());
        while let Some(op) = work.pop() {
            match op {
                Op::TypeId(class) => _ = tags.insert(Tag::Class(class)),
                Op::MethodId(method, _) => _ = tags.insert(Tag::Method(method)),
                Op::Global(id) if globals.insert(id) => work.extend(self.module.global(id).links.values().cloned()),
                _ => {}
            }
        }
        tags.into_iter().collect()
    }
}
