//! The contract with the host runtime: exported wrappers, and the manifest. `docs/satellite.md` is the specification.

mod collectives;
mod cover;
mod host;
mod made;
mod manifest;
mod needs;
mod plans;
mod stack;
mod steps;
pub mod upstream;

use crate::cxx::{HostInput, Unit, comment};
use crate::ir::{Effects, Function, Module};
use crate::lower::Lowered;
use crate::plan::{Geometry, HostField, Kernel, Part};
use crate::program::ClosedWorld;
use crate::program::collectives::Collective;
pub use host::Host;
use serde::Serialize;

/// What the wrapper template needs to know about a kernel.
#[derive(Serialize)]
pub struct Wrapper {
    title: String,
    kernel: String,
    symbol: String,
    arguments_type: String,
    arguments: Vec<Argument>,
    /// What a copy gets after the arguments.
    fields: Vec<Field>,
    geometry: &'static str,
    traits: Vec<&'static str>,
    max_threads: u32,
    stack_margin: u64,
    merged_rows: u32,
    shared_bytes: Option<HostFunction>,
    iterations: Option<HostFunction>,
    guard: Option<HostFunction>,
    cover: Option<cover::CoverCode>,
    needs_unshared_rows: bool,
    needs_even_rows: bool,
    needs_geometry: bool,
    /// A `ref` may lead to a field, which a copy takes for unchanged. The runtime says when one does.
    takes_references: bool,
    /// The copies to try first.
    variants: Vec<Wrapper>,
    /// What is tried after those.
    plan: Option<steps::PlanWrapper>,
}

#[derive(Serialize)]
struct Argument {
    #[serde(rename = "type")]
    ty: String,
    name: String,
}

#[derive(Serialize)]
struct Field {
    #[serde(flatten)]
    parameter: Argument,
    /// As the wrapper writes it.
    object: String,
    offset: u32,
}

#[derive(Serialize)]
struct HostFunction {
    code: String,
    /// As the wrapper writes it.
    call: String,
}

pub struct Exports {
    pub wrappers: Vec<Wrapper>,
    pub collectives: collectives::Collectives,
    pub functions: Vec<plans::Listed>,
    /// The names of the data whose addresses the runtime can ask for.
    pub constants: Vec<String>,
    /// JSON, in pieces that each make a line.
    pub manifest: Vec<String>,
    pub upstream: Option<upstream::Exports>,
}

pub fn exports(
    module: &Module,
    unit: &mut Unit,
    world: &ClosedWorld,
    lowered: &Lowered,
    used: &[Collective],
) -> Exports {
    let with_plan = |kernel: &Kernel| {
        let wrapper = with_variants(module, unit, lowered, kernel);
        Wrapper { plan: steps::wrap_plan(module, unit, lowered, kernel), ..wrapper }
    };
    let wrappers: Vec<_> = lowered.entry_points().map(with_plan).collect();
    let symbols: Vec<_> = wrappers.iter().map(|wrapper| wrapper.symbol.as_str()).collect();
    let mut plans = plans::describe(module, unit, lowered);
    let collectives = collectives::describe(module, unit, used, &mut plans.functions);
    let listed: Vec<_> = used.iter().zip(&collectives.exports).collect();
    let made = made::Made::find(module, world, lowered);
    let exported = manifest::Exported { symbols: &symbols, collectives: &listed, plans: &plans, made: &made };
    Exports {
        manifest: manifest::write(module, unit, world, lowered, exported),
        constants: made.constants.iter().map(|&id| unit.global_name(id).to_owned()).collect(),
        functions: plans.functions,
        wrappers,
        collectives,
        upstream: None,
    }
}

fn geometry_name(geometry: Geometry) -> &'static str {
    match geometry {
        Geometry::Threads => "threads",
        Geometry::Any => "any",
        Geometry::Loop => "loop",
        Geometry::Fork => "fork",
    }
}

/// By their names in the support code, which the manifest uses too.
fn traits(module: &Module, kernel: &Kernel) -> Vec<&'static str> {
    let effects = module.effects_of(kernel.id());
    let traits = [
        ("syncs", effects.any(Effects::SYNCS)),
        ("syncs_grid", effects.any(Effects::SYNCS_GRID)),
        ("merges_parts", effects.any(Effects::WORKSPACE)),
        ("recurses", effects.any(Effects::RECURSES)),
        ("allocates", effects.any(Effects::ALLOCATES)),
        ("prints", effects.any(Effects::PRINTS)),
        ("unsized_shared", kernel.has_unsized_shared),
        ("two_dimensional", effects.any(Effects::TWO_DIMENSIONAL)),
        ("stops", kernel.can_stop_plan(module)),
    ];
    traits.into_iter().filter_map(|(name, is_so)| is_so.then_some(name)).collect()
}

fn with_variants(module: &Module, unit: &mut Unit, lowered: &Lowered, kernel: &Kernel) -> Wrapper {
    let mut variants: Vec<_> = lowered.forms_of(kernel).map(|form| wrapper(module, unit, form)).collect();
    let general = variants.pop().expect("a kernel is its own last form");
    Wrapper { variants, ..general }
}

/// Of a function whose last parameters are `host_fields`: the others, those, and how a wrapper writes each of them all.
/// It keeps the fields in the variable `holder`.
fn parameters(
    unit: &Unit,
    func: &Function,
    host_fields: &[HostField],
    holder: &str,
) -> (Vec<Argument>, Vec<Field>, Vec<String>) {
    let names = unit.member_names(func.params().iter().map(|&param| func[param].name.as_deref().unwrap_or("argument")));
    let mut arguments: Vec<_> = func
        .params()
        .iter()
        .zip(names)
        .map(|(&param, name)| Argument { ty: unit.type_name(func[param].ty), name })
        .collect();
    let passed = arguments.len() - host_fields.len();
    let spelled: Vec<_> = (arguments.iter().enumerate())
        .map(|(position, argument)| {
            if position < passed {
                format!("arguments->{}", argument.name)
            } else {
                format!("{holder}.{}", argument.name)
            }
        })
        .collect();
    let fields = (arguments.drain(passed..).zip(host_fields))
        .map(|(parameter, field)| match (&spelled[field.holder], field.part) {
            (object, Part::Field(offset)) => Field { parameter, object: object.clone(), offset },
            (array, Part::FirstRow) => {
                Field { parameter, object: format!("{array}.length ? {array}.data : nullptr"), offset: 0 }
            }
        })
        .collect();
    (arguments, fields, spelled)
}

fn wrapper(module: &Module, unit: &mut Unit, kernel: &Kernel) -> Wrapper {
    let func = module.function(kernel.entry.kernel);
    let name = unit.function_name(kernel.entry.kernel).to_owned();
    let host_fields = kernel.variant.as_ref().map_or(&[][..], |variant| &variant.fields);
    let (arguments, fields, spelled) = parameters(unit, &func, host_fields, "fields");
    let guard = kernel.variant.as_ref().map(|variant| variant.guard.for_host(module));
    let mut host_function = |func: Option<&Function>, what: &str, [grid, block]: [&str; 2]| {
        let (func, name) = (func?, unit.fresh_name(&format!("{name}_{what}")));
        let (code, inputs) = unit.print_host_function(func, &name);
        let values = inputs.into_iter().map(|input| match input {
            HostInput::Grid => grid.to_owned(),
            HostInput::Block => block.to_owned(),
            HostInput::Argument(position) => spelled[position].clone(),
        });
        Some(HostFunction { code, call: format!("{name}({})", values.collect::<Vec<_>>().join(", ")) })
    };
    // Only the shared memory is worked out once the geometry is chosen.
    let shared_bytes = host_function(kernel.shared_bytes.as_ref(), "shared_bytes", ["grid", "block"]);
    let iterations = host_function(kernel.iterations.as_ref(), "iterations", ["dim3()", "dim3()"]);
    let guard = host_function(guard.as_ref(), "fits", ["hyb::extent(launch->grid)", "hyb::extent(launch->block)"]);
    Wrapper {
        title: comment(&module.types.display_method(func.method)),
        symbol: unit.fresh_name(&format!("{}launch_{name}", if kernel.step.is_some() { "" } else { "hybridizer_" })),
        arguments_type: unit.fresh_name(&format!("{name}_arguments")),
        kernel: name,
        arguments,
        fields,
        geometry: geometry_name(kernel.geometry),
        traits: traits(module, kernel),
        max_threads: kernel.entry.launch_bounds.0,
        merged_rows: kernel.merged_rows,
        stack_margin: stack::margin(module, kernel.entry.kernel),
        shared_bytes,
        iterations,
        guard,
        cover: cover::describe(unit, kernel),
        needs_unshared_rows: kernel.variant.as_ref().is_some_and(|variant| variant.guard.needs_unshared_rows),
        needs_even_rows: kernel.variant.as_ref().is_some_and(|variant| variant.guard.needs_even_rows),
        needs_geometry: kernel.variant.as_ref().is_some_and(|variant| variant.guard.needs_geometry),
        takes_references: kernel.step.is_none() && kernel.block.references.contains(&true),
        variants: Vec::new(),
        plan: None,
    }
}
