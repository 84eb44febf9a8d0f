//! Makes the copies of a kernel that the passes then try to speed up.

use super::geometry::set_up_reads;
use super::{FieldUses, Geometry, Kernel, Purpose, Variant, arrays_in};
use crate::analysis::{is_known_at_launch, is_opaque};
use crate::ir::{FuncId, Function, Module, Role, Target};
use crate::nest::{Guard, Requirement, are_apart};
use crate::program::EntryPoint;

/// `None` where a copy could gain nothing. The loops of a forking kernel are improved where they stand.
pub fn fast_copy(module: &Module, uses: &FieldUses, general: &Kernel) -> Option<Kernel> {
    let func = module.function(general.id());
    let (geometry, guard) = match general.geometry {
        _ if func.role != Role::Kernel => return None,
        Geometry::Fork => (Geometry::Loop, guard_set_up(module, uses, general.id())?),
        geometry => (geometry, Guard::new(&func)),
    };
    let variant = Variant {
        of: general.id(),
        guard,
        purpose: Purpose::Fast,
        fields: Vec::new(),
        is_faster: geometry != general.geometry,
    };
    Some(Kernel { geometry, variant: Some(variant), ..general.clone() }.copy(module, Purpose::Fast))
}

impl Kernel {
    /// Another copy that starts as this one now is.
    pub fn copy(&self, module: &Module, purpose: Purpose) -> Kernel {
        let mut func = Function::clone(&module.function(self.id()));
        let suffix = match purpose {
            Purpose::Fast => "fast".into(),
            Purpose::Program => "program".into(),
            Purpose::Small => "small".into(),
            Purpose::Checked => "checked".into(),
            Purpose::Unaligned => "unaligned".into(),
            Purpose::Ungathered => "ungathered".into(),
            Purpose::Window(trips) => format!("window{trips}"),
            Purpose::Teams => "teams".into(),
            Purpose::Parts => "parts".into(),
            Purpose::Tiles([height, width]) => format!("tiles{height}x{width}"),
            Purpose::Patches => "patches".into(),
            Purpose::Channels(count, None) => format!("channels{count}"),
            Purpose::Channels(count, Some(trips)) => format!("window{trips}_channels{count}"),
            Purpose::Transposed => "transposed".into(),
            Purpose::BlockShape(x, y) => format!("{x}x{y}"),
        };
        let name = self.step.as_ref().map_or_else(|| self.entry.name(module), |step| step.name.clone());
        func.label = Some(format!("{name}_{suffix}"));
        let variant = self.variant.clone().map(|variant| Variant { purpose, ..variant });
        Kernel { entry: EntryPoint { kernel: module.add(func), ..self.entry.clone() }, variant, ..self.clone() }
    }
}

/// After `float s = scale[0];`, every thread can repeat that load if the loop writes no array that overlaps `scale`. That
/// saves a plan's extra launch. But a body with loops gains more from a plan, which can fetch their bounds.
fn guard_set_up(module: &Module, uses: &FieldUses, id: FuncId) -> Option<Guard> {
    let (read, func) = (set_up_reads(module, uses, id)?, &*module.function(id));
    let (parallel, nest) = func.nests().next()?;
    let usages = module.summary(nest.body).filter(|_| !is_opaque(module, &module.function(nest.body)))?.params.clone();
    let captures = nest.captures(&func[parallel].args).iter().zip(&usages[nest.dims.len()..]);
    let written: Vec<_> = captures.filter(|(_, usage)| usage.may_write()).map(|(&capture, _)| capture).collect();
    let has_loops = module.summary(nest.body)?.loops && module.options.target == Target::Gpu;
    if has_loops
        || read.iter().any(|array| written.contains(array))
        || !read.iter().chain(&written).all(|&value| is_known_at_launch(func, value))
    {
        return None;
    }
    let mut guard = Guard::new(func);
    for capture in written {
        for (path, &array) in arrays_in(module.types, func[capture].ty, false)?
            .iter()
            .flat_map(|path| read.iter().map(move |array| (path, array)))
        {
            guard.require(module, Requirement::SetUpApart, (func, func.params()), |b, recomputer| {
                let (array, capture) = (recomputer.value(b, array), recomputer.value(b, capture));
                let other = path.iter().fold(capture, |value, &field| b.extract(value, field));
                are_apart(b, array, other)
            });
        }
    }
    Some(guard)
}
