//! Which launches there are: each entry point's kernel, what it needs from the host, and its faster copies.

mod access;
mod arguments;
mod copies;
mod cover;
mod fields;
mod geometry;
mod large_values;
mod modes;
mod needless_copies;
mod overlap;
pub mod routine;
mod statics;
mod steps;

use crate::analysis::Addresses;
use crate::diag::Diagnostics;
use crate::ir::{Builtin, Effects, FuncId, Function, Module, PlanOp, Usage};
use crate::nest::Guard;
use crate::program::EntryPoint;
use crate::report::Report;
use crate::types::FieldRef;
pub use access::{FieldUse, FieldUses, ParameterUse};
pub use arguments::ArgumentBlock;
pub use copies::fast_copy;
pub use cover::{Cover, Gap, RegisterUses, find_cover};
pub use fields::{HostField, Part, read_fields_for_plan, read_fields_on_host};
pub use geometry::fork_for_large_locals;
pub use large_values::{is_large, keep_in_memory};
pub use modes::separate_float_modes;
pub use overlap::arrays_in;
pub use statics::pass_statics;
use std::rc::Rc;
pub use steps::{Checks, Cut, Plan, Step, StepCode, cut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    /// Reads thread indices, and runs once per thread.
    Threads,
    /// Runs once per thread, but cannot tell them apart.
    Any,
    /// One parallel loop, whose set-up every thread repeats.
    Loop,
    /// Sequential code on one thread, which hands its loops to the others.
    Fork,
}

/// A static field that the host sends with each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Static {
    pub field: FieldRef,
    pub by_ref: bool,
}

/// A copy of a kernel for some of its launches. The wrapper takes the first whose guard holds, and otherwise the general
/// kernel, which stays as the author wrote it.
#[derive(Clone)]
pub struct Variant {
    pub of: FuncId,
    pub guard: Guard,
    pub purpose: Purpose,
    /// For the parameters that it has after those of the general kernel. All copies of a kernel have the same.
    pub fields: Vec<HostField>,
    /// Whether a pass has made it faster than the general kernel. If none does, it is dropped.
    pub is_faster: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Fast,
    /// The whole of a kernel with several loops, until it is cut into steps.
    Program,
    /// A thread for each point, for a step whose points are too few to fill the GPU.
    Small,
    /// Keeps the checks that the first copy bets will pass.
    Checked,
    /// Gathers additions where the arrays are not aligned for the first copy.
    Unaligned,
    /// Shares out loops where the additions of the first copy cannot be gathered.
    Ungathered,
    BlockShape(u64, u64),
    /// For inner loops of this length.
    Window(i128),
    /// A block shares the inner loops of several points.
    Teams,
    /// Several blocks share the reduction of one point.
    Parts,
    /// A block computes a tile of this many rows and columns.
    Tiles([u32; 2]),
    /// A thread takes a patch of an image at a time.
    Patches,
    /// The same, for pixels of this many channels, and perhaps for a window.
    Channels(u32, Option<i128>),
    /// Loads that run across the stores go through shared memory.
    Transposed,
}

#[derive(Clone)]
pub struct Kernel {
    pub entry: EntryPoint,
    /// They follow the method's parameters.
    pub statics: Vec<Static>,
    /// For each parameter and static.
    pub usages: Vec<Usage>,
    pub parameter_uses: Vec<ParameterUse>,
    pub fields: Vec<FieldUse>,
    pub block: Rc<ArgumentBlock>,
    pub geometry: Geometry,
    /// The default grid, for a kernel that tests its thread indices.
    pub cover: Option<Rc<Cover>>,
    /// Host functions of the kernel's parameters and the geometry: the bytes of shared memory, and the threads that the
    /// loop can keep busy.
    pub shared_bytes: Option<Function>,
    pub iterations: Option<Function>,
    pub has_unsized_shared: bool,
    /// For how many rows of the block that the caller asked for each row of threads does the work.
    pub merged_rows: u32,
    pub variant: Option<Variant>,
    pub step: Option<Step>,
    pub report: Report,
}

impl Kernel {
    pub fn new(
        module: &Module,
        uses: &FieldUses,
        addresses: &Addresses,
        statics: Vec<Static>,
        entry: EntryPoint,
        diagnostics: &mut Diagnostics,
    ) -> Kernel {
        access::warn_of_wrong_directions(module, &entry, diagnostics);
        let declared = access::declared_types(module, &statics, &entry);
        let (func, summary) = (module.function(entry.kernel), module.summary(entry.kernel));
        let usages = func.params().iter().zip(&summary.as_ref().expect("a kernel has a summary").params);
        Kernel {
            parameter_uses: access::parameter_uses(module, addresses, &declared, &entry, diagnostics),
            statics,
            usages: usages.map(|(&param, &usage)| access::host_usage(module, func[param].ty, usage)).collect(),
            fields: uses.of(entry.kernel).to_vec(),
            geometry: geometry::choose(module, uses, &entry),
            // Last, since it may take parameters away.
            block: Rc::new(module.edit(entry.kernel, |func| arguments::lay_out(module, func, &declared))),
            cover: None,
            entry,
            shared_bytes: None,
            iterations: None,
            has_unsized_shared: false,
            merged_rows: 1,
            variant: None,
            step: None,
            report: Report::default(),
        }
    }

    pub fn id(&self) -> FuncId {
        self.entry.kernel
    }

    /// Of a step: whether those that are launched after it may have to do nothing.
    pub fn can_stop_plan(&self, module: &Module) -> bool {
        let decides = || module.function(self.id()).has(|op| op.builtin() == Some(Builtin::Plan(PlanOp::Decide)));
        let can_fail = || module.effects_of(self.id()).any(Effects::FAULTS);
        self.step.as_ref().is_some_and(|step| step.checks == Checks::OnDevice && can_fail() || decides())
    }
}
