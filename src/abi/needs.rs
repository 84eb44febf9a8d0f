//! The part of the manifest that says what a launch needs only for some arguments.

use crate::cxx::Unit;
use crate::ir::FuncId;
use crate::plan::Kernel;
use crate::program::{ClosedWorld, Execution, HostData, Initialization, LaunchNeeds, Tag};
use crate::types::{Field, Types};
use indexmap::IndexSet;
use serde_json::{Value as Json, json};

pub struct NeedsWriter<'a> {
    types: &'a Types<'a>,
    world: &'a ClosedWorld,
    needs: &'a LaunchNeeds,
    /// Those that some dispatcher chooses by.
    tags: IndexSet<Tag>,
}

impl<'a> NeedsWriter<'a> {
    pub fn new(types: &'a Types<'a>, world: &'a ClosedWorld) -> NeedsWriter<'a> {
        let needs = &world.launch_needs;
        NeedsWriter { types, world, needs, tags: needs.dispatchers.values().flatten().map(|&(tag, _)| tag).collect() }
    }

    pub fn tags(&self, unit: &Unit) -> Vec<Json> {
        let can_be_passed = |tag| match tag {
            Tag::Class(class) => self.world.host_classes.contains(&class),
            Tag::Method(method) => self.world.host_methods.contains(&method),
        };
        self.tags.iter().map(|&tag| json!({ "id": can_be_passed(tag).then(|| unit.id_number(&tag.id())) })).collect()
    }

    pub fn dispatchers(&self) -> Vec<Json> {
        let arm = |(tag, target): &(Tag, FuncId)| json!({ "tag": listed(self.tags.get_index_of(tag)), "target": listed(self.needs.targets.get_index_of(target)) });
        let dispatchers = self.needs.dispatchers.values();
        dispatchers.map(|arms| json!({ "arms": arms.iter().map(arm).collect::<Vec<_>>() })).collect()
    }

    pub fn targets(&self) -> Vec<Json> {
        let mut rows = Vec::new();
        for target in self.needs.targets.values() {
            let data: Vec<_> = target.data.iter().map(|data| listed(self.needs.data.get_index_of(data))).collect();
            rows.push(json!({
                "makes": self.made(&target.made),
                "dispatchers": self.reached(&target.dispatchers),
                "initializes": self.initializations(&target.initializations),
                "data": data,
                "readsThreadIndex": target.reads_thread_index,
                "loops": target.loops_in_parallel,
                "prints": target.prints,
            }));
        }
        rows
    }

    /// Null if every launch needs the same. `field_ids` are the class fields that the manifest lists.
    pub fn kernel(&self, kernel: &Kernel, field_ids: &IndexSet<Field>) -> Json {
        let (id, execution) = (kernel.entry.kernel, kernel.entry.execution());
        let needs = self.needs.kernels.get(&id);
        let Some(needs) = needs.filter(|needs| !needs.dispatchers.is_empty() || !needs.initializations.is_empty())
        else {
            return Json::Null;
        };
        let first_static = kernel.usages.len() - kernel.statics.len();
        let statics = kernel.statics.iter().zip(first_static..).filter_map(|(found, argument)| {
            Some(json!({ "argument": argument, "data": self.needs.optional(id, HostData::Static(found.field))? }))
        });
        let fields = kernel.fields.iter().filter_map(|found| {
            let data = self.needs.optional(id, HostData::Field(found.field))?;
            Some(json!({ "id": field_ids.get_index_of(&found.field)?, "data": data }))
        });
        let hazards = needs.hazards.iter();
        let hazards =
            hazards.map(|(class, reason)| json!({ "class": self.types.reflection_name(*class), "reason": reason }));
        json!({
            "makes": self.made(&needs.made),
            "dispatchers": self.reached(&needs.dispatchers),
            "initializes": self.initializations(&needs.initializations),
            "readsThreadIndex": execution == Execution::PerThread,
            "prints": needs.prints,
            "once": execution == Execution::Once,
            "statics": statics.collect::<Vec<_>>(),
            "fields": fields.collect::<Vec<_>>(),
            "hazards": hazards.collect::<Vec<_>>(),
        })
    }

    fn made(&self, tags: &IndexSet<Tag>) -> Vec<usize> {
        tags.iter().map(|tag| listed(self.tags.get_index_of(tag))).collect()
    }

    fn reached(&self, dispatchers: &[FuncId]) -> Vec<usize> {
        dispatchers.iter().map(|id| listed(self.needs.dispatchers.get_index_of(id))).collect()
    }

    fn initializations(&self, all: &[Initialization]) -> Vec<Json> {
        let row = |found: &Initialization| json!({ "class": self.types.reflection_name(found.class), "checked": found.is_checked });
        all.iter().map(row).collect()
    }
}

fn listed(index: Option<usize>) -> usize {
    index.expect("pruning keeps all that leads to a need")
}
