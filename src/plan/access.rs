//! What a kernel reads and writes of the host's data, so that the runtime copies no more than it must.

use super::Static;
use crate::analysis::{Addresses, Users, call_groups, find_overrun};
use crate::diag::Diagnostics;
use crate::ir::{FuncId, Function, Module, Op, Usage, Value};
use crate::problem;
use crate::program::{Argument, EntryPoint, Source};
use crate::types::{Field, Ty, TyKind, Types};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::LazyCell;
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub struct FieldUse {
    pub field: Field,
    pub assigns: bool,
    /// Writes elements of the arrays that the field holds.
    pub writes: bool,
}

/// What the runtime must check of a parameter or a static before a launch.
#[derive(Clone, Copy, Debug)]
pub struct ParameterUse {
    /// It is a pointer or an integer that the kernel uses as an address, or it leads to some through arrays.
    pub follows: bool,
    /// It is a reference, and the kernel uses more than the one value.
    pub spans: bool,
}

/// The class fields that each function uses, itself or through its callees. Many kernels can share a large call tree,
/// so each function is looked at once.
pub struct FieldUses(FxHashMap<FuncId, Rc<[FieldUse]>>);

impl FieldUses {
    pub fn new(module: &Module, roots: &[FuncId]) -> FieldUses {
        let mut known = FieldUses(FxHashMap::default());
        for group in call_groups(module, roots) {
            let mut fields = IndexMap::<Field, FieldUse, FxBuildHasher>::default();
            for func in group.iter().map(|&id| module.function(id)) {
                let callees: IndexSet<_> = func.insts().flat_map(|inst| func[inst].op.callees()).collect();
                let inherited = callees.into_iter().flat_map(|&callee| known.of(callee)).copied();
                for found in inherited.chain(own_uses(module, &func)) {
                    let merged = fields.entry(found.field).or_insert(found);
                    merged.assigns |= found.assigns;
                    merged.writes |= found.writes;
                }
            }
            let fields: Rc<[_]> = fields.into_values().collect();
            known.0.extend(group.into_iter().map(|id| (id, fields.clone())));
        }
        known
    }

    pub(super) fn of(&self, id: FuncId) -> &[FieldUse] {
        self.0.get(&id).map_or(&[], |fields| fields)
    }

    pub fn find(&self, id: FuncId, field: Field) -> Option<FieldUse> {
        self.of(id).iter().copied().find(|found| found.field == field)
    }

    pub fn assigned_by(&self, id: FuncId) -> impl Iterator<Item = Field> {
        self.of(id).iter().filter(|found| found.assigns).map(|found| found.field)
    }
}

fn own_uses<'a>(module: &'a Module<'a>, func: &'a Function) -> impl Iterator<Item = FieldUse> {
    let users = LazyCell::new(|| Users::new(module, func));
    func.insts().filter_map(move |inst| match func[inst].op {
        Op::FieldAddress(field) if module.types.layout_or_opaque(field.owner).base.is_some() => {
            let usage = users.trace(inst).usage;
            let assigns = usage.writes || usage.captures || usage.returns;
            let may_write = |user: Option<(Value, usize)>| match user {
                Some((load, _))
                    if matches!(func[load].op, Op::Load(_)) && is_array_of_objects(module, func[load].ty) =>
                {
                    let usage = host_usage(module, func[load].ty, users.trace(load).usage);
                    usage.may_write() || usage.returns
                }
                _ => true,
            };
            let writes = (usage.may_write_deep() || usage.returns) && users.of(inst).any(may_write);
            Some(FieldUse { field, assigns, writes })
        }
        _ => None,
    })
}

/// What the runtime must know of a value's usage. An object's own fields tell it what is written behind the object, so
/// copying references out of an array, as a query does, is no reason to copy that array back.
pub(super) fn host_usage(module: &Module, ty: Ty, usage: Usage) -> Usage {
    Usage { captures_deep: usage.captures_deep && !is_array_of_objects(module, ty), ..usage }
}

/// Whether it is an array whose elements hold no other pointers than references to objects.
fn is_array_of_objects(module: &Module, ty: Ty) -> bool {
    fn has_only_objects(types: &Types, ty: Ty) -> bool {
        let is_struct = matches!(types.kind(ty), TyKind::Named(..));
        !types.holds_pointers(ty)
            || types.class_of(ty).is_some()
            || is_struct
                && types.layout(ty).is_ok_and(|it| it.fields.iter().all(|field| has_only_objects(types, field.ty)))
    }
    let element = module.types.as_array(ty).filter(|_| module.options.host.inspects_arguments);
    element.is_some_and(|(element, _)| has_only_objects(module.types, element))
}

/// The C# types of a kernel's parameters and statics.
pub(super) fn declared_types(module: &Module, statics: &[Static], entry: &EntryPoint) -> Vec<Ty> {
    let types = module.types;
    let mut declared: Vec<_> = entry.arguments.iter().map(|argument| argument.declared).collect();
    declared.extend(statics.iter().map(|found| {
        let ty = types.field_type(found.field).unwrap_or(Ty::VOID);
        if found.by_ref { types.intern(TyKind::ByRef(ty)) } else { ty }
    }));
    declared
}

pub(super) fn parameter_uses(
    module: &Module,
    addresses: &Addresses,
    declared: &[Ty],
    entry: &EntryPoint,
    diagnostics: &mut Diagnostics,
) -> Vec<ParameterUse> {
    let (types, func) = (module.types, module.function(entry.kernel));
    let describe = |(declared, &param)| {
        let is_reference = matches!(types.kind(declared), TyKind::ByRef(_));
        let overrun = is_reference.then(|| find_overrun(module, entry.kernel, param)).flatten();
        if let Some(locs) = &overrun {
            let name = func[param].name.as_deref().unwrap_or("this");
            let problem = problem!(
                ReferenceOverrun,
                "this goes beyond the one value that '{name}' refers to, so a launch on a GPU is refused unless it \
                 also sends the array that holds it";
                "pass the array and an index"
            );
            diagnostics.push(module.locate(problem, locs));
        }
        ParameterUse {
            follows: addresses.has_parameter(types, (entry.kernel, param), declared),
            spans: overrun.is_some(),
        }
    };
    declared.iter().copied().zip(func.params()).map(describe).collect()
}

pub(super) fn warn_of_wrong_directions(module: &Module, entry: &EntryPoint, diagnostics: &mut Diagnostics) {
    let (types, method, func) = (module.types, entry.method, module.function(entry.kernel));
    let (assembly, users) = (types.assembly(method.def), Users::new(module, &func));
    for (argument, &param) in entry.arguments.iter().zip(func.params()) {
        let &Argument { declared, source: Source::Parameter(position) } = argument else { continue };
        // `in` and `out` set the same flags, and the C# compiler checks those.
        let Some(row) = assembly
            .parameter(method.def.row(), position)
            .filter(|_| !matches!(types.kind(declared), TyKind::ByRef(_)))
        else {
            continue;
        };
        let (trace, name) = (users.trace(param), row.name);
        let (problem, inst) = match (row.is_in, row.is_out, trace.read, trace.write) {
            // Even writing an object's arrays reads the object.
            (false, true, Some(read), _) if types.class_of(func[param].ty).is_none() => (
                problem!(
                    ReadsOut,
                    "this reads '{name}', which is marked [Out], so {}; remove the attribute",
                    match module.options.host.uploads_what_is_read {
                        true => "it is uploaded all the same",
                        false => "Hybridizer's runtime neither uploads nor clears it",
                    }
                ),
                read,
            ),
            (true, false, _, Some(write)) => (
                problem!(
                    WritesIn,
                    "this writes '{name}', which is marked [In], so the host will not see it; remove the attribute"
                ),
                write,
            ),
            _ => continue,
        };
        diagnostics.push(module.locate(problem, &[func[inst].loc]));
    }
}
