//! What each wrapper decides, as data for the manifest, so that the runtime can launch through the driver by itself.

use super::{geometry_name, stack, traits};
use crate::cxx::Unit;
use crate::ir::{Effects, FuncId, Function, Module, Target};
use crate::lower::Lowered;
use crate::plan::routine::{Routine, encode, lay_out};
use crate::plan::{Cover, Geometry, HostField, Kernel, Part};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value as Json, json};

/// A kernel in the table of `hybridizer_function`.
#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    geometry: &'static str,
    traits: Vec<&'static str>,
}

impl Listed {
    /// A kernel of the support code's, whose threads wait for each other.
    pub fn with_barriers(name: String) -> Listed {
        Listed { name, geometry: geometry_name(Geometry::Threads), traits: vec!["syncs"] }
    }
}

#[derive(Default)]
pub struct Plans {
    /// More members for the manifest's entry of each kernel.
    pub members: FxHashMap<FuncId, Json>,
    pub routines: IndexSet<Routine>,
    pub functions: Vec<Listed>,
}

struct Writer<'a> {
    module: &'a Module<'a>,
    unit: &'a Unit<'a>,
    lowered: &'a Lowered,
    plans: Plans,
}

/// Only a GPU is driven by a plan.
pub fn describe(module: &Module, unit: &Unit, lowered: &Lowered) -> Plans {
    let mut writer = Writer { module, unit, lowered, plans: Plans::default() };
    for kernel in lowered.entry_points().filter(|_| module.options.target == Target::Gpu) {
        let members = writer.entry_point(kernel);
        writer.plans.members.insert(kernel.id(), members);
    }
    writer.plans
}

/// Where the parameters of a function lie, the last of which are fields that the host reads.
struct Frame {
    parameters: Vec<u32>,
    size: u32,
    fields: Vec<Json>,
}

impl Frame {
    fn new(module: &Module, func: &Function, fields: &[HostField]) -> Frame {
        let types: Vec<_> = func.params().iter().map(|&param| func[param].ty).collect();
        let (offsets, passed) = (lay_out(module.types, types.iter().copied()).0, types.len() - fields.len());
        let describe = |(field, position): (&HostField, usize)| {
            json!({
                "holder": offsets[field.holder],
                "firstRow": field.part == Part::FirstRow,
                "offset": if let Part::Field(offset) = field.part { offset } else { 0 },
                "to": offsets[position],
                "size": module.types.size(types[position]),
            })
        };
        let (parameters, size) = lay_out(module.types, types[..passed].iter().copied());
        Frame { parameters, size, fields: fields.iter().zip(passed..).map(describe).collect() }
    }
}

fn unless_zero(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}

impl Writer<'_> {
    fn entry_point(&mut self, kernel: &Kernel) -> Json {
        let launch = self.step(kernel);
        let overwrites = self.overwrites(kernel);
        let Some(plan) = self.lowered.plans.get(&kernel.id()) else {
            return json!({ "launch": launch, "overwrites": overwrites });
        };
        let steps: Vec<_> = self.lowered.steps_of(kernel.id()).collect();
        let ids: Vec<_> = steps.iter().map(|step| step.id()).collect();
        let plan = json!({
            "routine": self.routine(Some(&plan.func), &ids),
            "fields": Frame::new(self.module, &plan.func, &plan.fields).fields,
            "needsOneThread": plan.needs_one_thread,
            "waits": plan.waits,
            "steps": steps.iter().map(|step| self.step(step)).collect::<Vec<_>>(),
        });
        json!({ "launch": launch, "overwrites": overwrites, "plan": plan })
    }

    fn overwrites(&mut self, kernel: &Kernel) -> Vec<Json> {
        let found = self.lowered.overwrites.get(&kernel.id()).into_iter().flatten();
        found
            .map(|(position, test)| json!({ "argument": position, "routine": self.routine(Some(test), &[]) }))
            .collect()
    }

    fn routine(&mut self, func: Option<&Function>, steps: &[FuncId]) -> Json {
        let Some(func) = func else { return Json::Null };
        let routine = encode(self.module.types, &|id| self.unit.id_number(id), func, steps);
        self.plans.routines.insert_full(routine.expect("the pass `routines` leaves only what can be encoded")).0.into()
    }

    fn step(&mut self, general: &Kernel) -> Json {
        let forms: Vec<_> = self.lowered.forms_of(general).collect();
        // The copies have the general kernel's parameters, and then one for each field.
        let fields = forms[0].variant.as_ref().map_or(&[][..], |variant| &variant.fields);
        let frame = Frame::new(self.module, &self.module.function(forms[0].id()), fields);
        json!({
            "size": frame.size,
            "parameters": frame.parameters,
            "fields": frame.fields,
            "cover": general.cover.as_ref().map_or(Json::Null, |cover| self.cover(cover)),
            "copies": forms.iter().map(|form| self.copy(form)).collect::<Vec<_>>(),
        })
    }

    fn cover(&mut self, cover: &Cover) -> Json {
        let Some(first) = cover.blocks.iter().flatten().next() else { return Json::Null };
        let [x, y, z] = cover.blocks.each_ref().map(|func| self.routine(func.as_ref(), &[]));
        json!({ "x": x, "y": y, "z": z, "fields": Frame::new(self.module, first, &cover.fields).fields })
    }

    fn copy(&mut self, kernel: &Kernel) -> Json {
        let (module, guard) = (self.module, kernel.variant.as_ref().map(|variant| &variant.guard));
        let (geometry, traits) = (geometry_name(kernel.geometry), traits(module, kernel));
        let tested = guard.filter(|guard| !guard.required.is_empty());
        let entry = json!({
            "function": self.plans.functions.len(),
            "geometry": geometry,
            "traits": traits,
            "services": module.effects_of(kernel.id()).any(Effects::CONTEXT),
            "fields": kernel.variant.as_ref().is_some_and(|variant| !variant.fields.is_empty()),
            "unsharedRows": guard.is_some_and(|guard| guard.needs_unshared_rows),
            "evenRows": guard.is_some_and(|guard| guard.needs_even_rows),
            "needsGeometry": guard.is_some_and(|guard| guard.needs_geometry),
            "guard": self.routine(tested.map(|guard| guard.for_host(module)).as_ref(), &[]),
            "iterations": self.routine(kernel.iterations.as_ref(), &[]),
            "sharedBytes": self.routine(kernel.shared_bytes.as_ref(), &[]),
            "maxThreads": unless_zero(kernel.entry.launch_bounds.0.into()),
            "stackMargin": unless_zero(stack::margin(module, kernel.id())),
            "mergedRows": (kernel.merged_rows > 1).then_some(kernel.merged_rows),
        });
        self.plans.functions.push(Listed { name: self.unit.function_name(kernel.id()).to_owned(), geometry, traits });
        entry
    }
}
