//! Only what makes code legal: operations that CUDA C++ cannot say become calls to the support code.

mod alignment;
mod arena;
mod containment;
mod expand;
mod fork;
mod frames;
mod links;
mod locks;
mod publish;
mod services;
mod shared;
mod shared_calls;
mod survivors;

use crate::analysis::Addresses;
use crate::ir::{Effects, FuncId, Function, Module};
use crate::plan::{Kernel, Plan};
use crate::program::FloatMode;
pub use alignment::guard_misaligned;
pub use arena::{Scope, may_wait_for_others, release_early};
pub use expand::expand_abstractions;
pub use fork::fork;
pub use frames::limit_frames;
use indexmap::IndexMap;
pub use locks::choose_locks;
pub use publish::publish_lazy_values;
use rustc_hash::FxHashMap;
pub use services::{Site, call_support_code};
pub use shared::lay_out_shared_memory;

/// The program, as the passes work on it and as the printer gets it.
#[derive(Default)]
pub struct Lowered {
    /// The general kernel of each entry point, and then the steps.
    pub kernels: Vec<Kernel>,
    /// By the entry point's general kernel.
    pub plans: IndexMap<FuncId, Plan>,
    /// Likewise: the positions of array parameters, each with a host function that says if all its elements are stored.
    pub overwrites: FxHashMap<FuncId, Vec<(usize, Function)>>,
    /// Best first.
    pub variants: Vec<Kernel>,
    pub report_text: String,
    /// Callees first.
    pub functions: Vec<FuncId>,
    pub float_modes: FxHashMap<FuncId, FloatMode>,
    pub sites: Vec<Site>,
    pub addresses: Addresses,
}

impl Lowered {
    pub fn entry_points(&self) -> impl Iterator<Item = &Kernel> {
        self.kernels.iter().filter(|kernel| kernel.step.is_none())
    }

    /// The steps of an entry point's plan, if it has one.
    pub fn steps_of(&self, general: FuncId) -> impl Iterator<Item = &Kernel> {
        let all = if self.plans.contains_key(&general) { &self.kernels[..] } else { &[] };
        all.iter().filter(move |kernel| kernel.step.as_ref().is_some_and(|step| step.of == general))
    }

    /// The copies of a kernel in the order in which they are tried, and then the kernel itself.
    pub fn forms_of<'k>(&'k self, general: &'k Kernel) -> impl Iterator<Item = &'k Kernel> {
        let is_copy = |copy: &&Kernel| copy.variant.as_ref().is_some_and(|variant| variant.of == general.id());
        self.variants.iter().filter(is_copy).chain([general])
    }

    /// Of all that a call of an entry point may launch. A copy may keep in the arena what the general kernel has on its
    /// stack, and a plan may find no room for it.
    pub fn effects_of_call(&self, module: &Module, general: &Kernel) -> Effects {
        let forms = self.steps_of(general.id()).chain([general]).flat_map(|kernel| self.forms_of(kernel));
        forms.fold(Effects::NONE, |effects, form| effects | module.effects_of(form.id()))
    }
}
