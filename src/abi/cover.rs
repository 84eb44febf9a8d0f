//! The part of a wrapper that gives the default grid a thread for each element.

use super::{Field, HostFunction, parameters};
use crate::cxx::{HostInput, Unit};
use crate::plan::Kernel;
use serde::Serialize;

#[derive(Serialize)]
pub struct CoverCode {
    fields: Vec<Field>,
    functions: Vec<HostFunction>,
    /// The blocks along each axis, as the wrapper writes them.
    blocks: Vec<String>,
}

pub fn describe(unit: &mut Unit, kernel: &Kernel) -> Option<CoverCode> {
    let cover = kernel.cover.as_ref().filter(|_| kernel.variant.is_none())?;
    let first = cover.blocks.iter().flatten().next()?;
    let (_, fields, spelled) = parameters(unit, first, &cover.fields, "bounds");
    let mut code = CoverCode { fields, functions: Vec::new(), blocks: Vec::new() };
    for (func, axis) in cover.blocks.iter().zip(['x', 'y', 'z']) {
        let Some(func) = func else {
            code.blocks.push(format!("grid.{axis}"));
            continue;
        };
        let name = unit.fresh_name(&format!("{}_blocks_{axis}", unit.function_name(kernel.id())));
        let (text, inputs) = unit.print_host_function(func, &name);
        let values = inputs.into_iter().map(|input| match input {
            HostInput::Grid => "grid",
            HostInput::Block => "block",
            HostInput::Argument(position) => &spelled[position],
        });
        let call = format!("{name}({})", values.collect::<Vec<_>>().join(", "));
        code.blocks.push(call.clone());
        code.functions.push(HostFunction { code: text, call });
    }
    Some(code)
}
