//! What a launch needs only if the host passes a certain class or delegate: static fields and fields to send, static
//! constructors to run, a log to wait for, and a different geometry. A candidate that is not passed must cost nothing.
//!
//! The runtime repeats our reachability analysis on what it is given, over the few dispatch arms for which that matters.

use super::execution::Classifier;
use super::hazards::Hazards;
use super::problems::in_one_line;
use super::reach::{CallGraph, Reach, Tag};
use super::static_constructors::{Initialization, StaticConstructors};
use crate::diag::Diagnostics;
use crate::ir::{Effects, FuncId, Module, Op};
use crate::types::{Field, FieldRef, Ty};
use indexmap::{IndexMap, IndexSet};
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};
use rustc_hash::{FxHashMap, FxHashSet};

/// Something of the host's that can be large, or impossible to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HostData {
    Static(FieldRef),
    /// One that holds references.
    Field(Field),
}

/// The target of a dispatch arm, with all that it calls directly.
#[derive(Default)]
pub struct TargetNeeds {
    pub data: IndexSet<HostData>,
    pub initializations: Vec<Initialization>,
    pub reads_thread_index: bool,
    pub loops_in_parallel: bool,
    pub prints: bool,
    pub made: IndexSet<Tag>,
    pub dispatchers: Vec<FuncId>,
}

/// What a kernel needs whatever is passed, and where its dispatch starts.
#[derive(Default)]
pub struct KernelNeeds {
    pub initializations: Vec<Initialization>,
    /// Classes that a candidate uses, and why their static constructors must not run before this kernel.
    pub hazards: Vec<(Ty, String)>,
    pub prints: bool,
    pub made: IndexSet<Tag>,
    pub dispatchers: Vec<FuncId>,
    data: IndexSet<HostData>,
}

/// Holds only the targets, tags and dispatchers that can lead to a need.
#[derive(Default)]
pub struct LaunchNeeds {
    pub kernels: FxHashMap<FuncId, KernelNeeds>,
    /// The arms of each.
    pub dispatchers: IndexMap<FuncId, Vec<(Tag, FuncId)>>,
    pub targets: IndexMap<FuncId, TargetNeeds>,
    /// All that the targets use.
    pub data: IndexSet<HostData>,
}

impl LaunchNeeds {
    pub(super) fn new(
        graph: &CallGraph,
        classifier: &mut Classifier,
        mut constructors: StaticConstructors,
        hazards: &Hazards,
        kernels: &[(FuncId, Reach)],
        host_classes: &IndexSet<Ty>,
        diagnostics: &mut Diagnostics,
    ) -> LaunchNeeds {
        let (module, mut needs) = (graph.module, LaunchNeeds::default());
        let mut functions_of = FxHashMap::default();
        let mut work: Vec<_> = kernels.iter().flat_map(|(_, reach)| &reach.dispatchers).copied().collect();
        while let Some(dispatcher) = work.pop() {
            if needs.dispatchers.contains_key(&dispatcher) {
                continue;
            }
            let arms = graph.arms(dispatcher);
            for &(_, target) in &arms {
                needs.targets.entry(target).or_insert_with(|| {
                    let Reach { functions, made, dispatchers } = graph.direct_reach(target);
                    let effects = classifier.effects(functions.iter().copied());
                    let found = TargetNeeds {
                        data: IndexSet::new(),
                        initializations: constructors.plan(target, &functions),
                        reads_thread_index: effects.any(Effects::LANE),
                        loops_in_parallel: effects.any(Effects::LOOPS_IN_PARALLEL),
                        prints: effects.any(Effects::PRINTS),
                        made,
                        dispatchers,
                    };
                    work.extend(&found.dispatchers);
                    functions_of.insert(target, functions);
                    found
                });
            }
            needs.dispatchers.insert(dispatcher, arms);
        }

        let initializations = needs.targets.values().flat_map(|target| &target.initializations);
        let mut risky: IndexSet<_> = initializations.map(|found| found.class).collect();
        risky.retain(|&class| hazards.is_possible(class));
        for (kernel, reach) in kernels {
            let initializations = constructors.plan(*kernel, &reach.functions);
            for found in &initializations {
                hazards
                    .find(*kernel, found.class, Some(&reach.functions))
                    .into_iter()
                    .for_each(|warning| diagnostics.push(warning));
            }
            let others = risky.iter().filter(|&&class| initializations.iter().all(|found| found.class != class));
            let others = others.filter(|_| !reach.dispatchers.is_empty());
            let reasons = others.filter_map(|&class| Some((class, in_one_line(&hazards.find(*kernel, class, None)?))));
            let prints = classifier.effects(reach.functions.iter().copied()).any(Effects::PRINTS);
            let (hazards, made, dispatchers) = (reasons.collect(), reach.made.clone(), reach.dispatchers.clone());
            needs.kernels.insert(
                *kernel,
                KernelNeeds { initializations, hazards, prints, made, dispatchers, data: IndexSet::new() },
            );
        }
        // This adds static fields of its own.
        constructors.finish();

        let mut uses = DataUses::new(module, host_classes);
        let arms = needs.dispatchers.values().flatten();
        let own_fields: FxHashSet<_> =
            arms.flat_map(|&(tag, target)| uses.own_fields(tag, &functions_of[&target])).collect();
        for (target, found) in &mut needs.targets {
            found.data = uses.of(&functions_of[target]);
            found.data.retain(|data| !own_fields.contains(data));
        }
        needs.prune();
        needs.data = needs.targets.values().flat_map(|target| &target.data).copied().collect();
        for (kernel, reach) in kernels.iter().filter(|_| !needs.data.is_empty()) {
            needs.kernels.get_mut(kernel).expect("it was added").data = uses.of(&reach.functions);
        }
        needs
    }

    /// The position in `data` of what a kernel uses only for some candidates.
    pub fn optional(&self, kernel: FuncId, data: HostData) -> Option<usize> {
        self.data.get_index_of(&data).filter(|_| !self.kernels[&kernel].data.contains(&data))
    }

    /// Drops what leads to no need.
    fn prune(&mut self) {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        enum Node {
            Need,
            Function(FuncId),
            Tag(Tag),
        }
        // An edge says that its target can lead to its source.
        let mut causes = DiGraphMap::<Node, ()>::new();
        causes.add_node(Node::Need);
        for (&target, found) in &self.targets {
            let has_need = !found.data.is_empty()
                || !found.initializations.is_empty()
                || found.reads_thread_index
                || found.loops_in_parallel
                || found.prints;
            let effects = found
                .made
                .iter()
                .map(|&tag| Node::Tag(tag))
                .chain(found.dispatchers.iter().map(|&id| Node::Function(id)));
            for effect in effects.chain(has_need.then_some(Node::Need)) {
                causes.add_edge(effect, Node::Function(target), ());
            }
        }
        for (&dispatcher, arms) in &self.dispatchers {
            for &(tag, target) in arms {
                causes.add_edge(Node::Function(target), Node::Function(dispatcher), ());
                causes.add_edge(Node::Function(target), Node::Tag(tag), ());
            }
        }
        let kept: FxHashSet<_> = Dfs::new(&causes, Node::Need).iter(&causes).collect();
        let is_kept = |id: &FuncId| kept.contains(&Node::Function(*id));
        self.targets.retain(|target, _| is_kept(target));
        self.dispatchers.retain(|dispatcher, _| is_kept(dispatcher));
        self.dispatchers.values_mut().for_each(|arms| arms.retain(|(_, target)| is_kept(target)));
        let of_targets = self.targets.values_mut().map(|found| (&mut found.made, &mut found.dispatchers));
        for (made, dispatchers) in
            of_targets.chain(self.kernels.values_mut().map(|kernel| (&mut kernel.made, &mut kernel.dispatchers)))
        {
            made.retain(|&tag| kept.contains(&Node::Tag(tag)));
            dispatchers.retain(is_kept);
        }
    }
}

/// The host's data that each function uses itself.
struct DataUses<'a> {
    module: &'a Module<'a>,
    /// The host's classes and their bases.
    classes: FxHashSet<Ty>,
    known: FxHashMap<FuncId, IndexSet<HostData>>,
}

impl<'a> DataUses<'a> {
    fn new(module: &'a Module<'a>, host_classes: &IndexSet<Ty>) -> DataUses<'a> {
        let mut classes = FxHashSet::default();
        // A box is always sent whole.
        for &class in host_classes.iter().filter(|&&class| module.types.is_reference(class)) {
            // A sealed class is listed even if its base cannot be loaded, and is then never sent.
            let Ok(lineage) = module.types.lineage(class) else { continue };
            lineage.iter().take_while(|&&base| classes.insert(base)).for_each(drop);
        }
        DataUses { module, classes, known: FxHashMap::default() }
    }

    /// The fields that a class declares and its own method uses. They are sent only with an object of that class, so
    /// the runtime need not search a large graph to find out.
    fn own_fields(&mut self, tag: Tag, functions: &IndexSet<FuncId>) -> IndexSet<HostData> {
        let Tag::Class(class) = tag else { return IndexSet::new() };
        let (image, mut fields) = (self.module.types.image(class), self.of(functions));
        fields.retain(|data| matches!(data, HostData::Field(field) if field.owner == image));
        fields
    }

    fn of(&mut self, functions: &IndexSet<FuncId>) -> IndexSet<HostData> {
        let (module, types, mut all) = (self.module, self.module.types, IndexSet::new());
        let data = |op: &Op| match *op {
            Op::Static(field) => Some(HostData::Static(field)),
            Op::FieldAddress(field)
                if types.class_of_image(field.owner).is_some_and(|class| self.classes.contains(&class)) =>
            {
                types.holds_pointers(types.field(field).ty).then_some(HostData::Field(field))
            }
            _ => None,
        };
        for &id in functions {
            all.extend(&*self.known.entry(id).or_insert_with(|| {
                let func = module.function(id);
                func.insts().chain(func.operands()).filter_map(|value| data(&func[value].op)).collect()
            }));
        }
        all
    }
}
