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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tag {
    Class(Ty),
    Method(Method),
}

impl Tag {
    /// The constant that stands for it on the device.
    pub fn id(self) -> Op {
        match self {
            Tag::Class(class) => Op::TypeId(class),
            Tag::Method(method) => Op::MethodId(method, false),
        }
    }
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
    /// Those of the functions that make guarded calls.
    pub dispatchers: Vec<FuncId>,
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

    /// What `root` runs if objects and delegates with the `given` tags exist, besides those that it makes.
    pub fn reach(&self, root: FuncId, given: &IndexSet<Tag>) -> Reach {
        let (mut reach, mut work) = (Reach::default(), vec![root]);
        // The guarded calls that wait for each tag. They are listed only once there is any tag.
        let (mut waiting, mut listed) = (FxHashMap::<Tag, Vec<FuncId>>::default(), 0);
        while !work.is_empty() {
            let known_tags = reach.made.len();
            self.follow_calls(&mut reach, &mut work);
            if given.is_empty() && reach.made.is_empty() {
                break;
            }
            for &id in &reach.dispatchers[std::mem::replace(&mut listed, reach.dispatchers.len())..] {
                for (&tag, &callee) in &self.node(id).guarded {
                    match given.contains(&tag) || reach.made.contains(&tag) {
                        true => work.push(callee),
                        false => waiting.entry(tag).or_default().push(callee),
                    }
                }
            }
            work.extend(reach.made[known_tags..].iter().filter_map(|tag| waiting.remove(tag)).flatten());
        }
        reach
    }

    /// What `root` runs without any guarded call.
    pub fn direct_reach(&self, root: FuncId) -> Reach {
        let mut reach = Reach::default();
        self.follow_calls(&mut reach, &mut vec![root]);
        reach
    }

    /// The tag and the callee of each guarded call of a dispatcher.
    pub fn arms(&self, dispatcher: FuncId) -> Vec<(Tag, FuncId)> {
        self.node(dispatcher).guarded.iter().map(|(&tag, &callee)| (tag, callee)).collect()
    }

    fn follow_calls(&self, reach: &mut Reach, work: &mut Vec<FuncId>) {
        while let Some(id) = work.pop() {
            if reach.functions.insert(id) {
                let node = self.node(id);
                work.extend(node.calls.iter().rev());
                reach.made.extend(&node.made);
                reach.dispatchers.extend((!node.guarded.is_empty()).then_some(id));
            }
        }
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
