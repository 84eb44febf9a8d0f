//! The kernels and the export of each collective that the host runs on resident arrays.

mod algorithms;
mod forms;
mod shapes;

use super::plans::Listed;
use crate::cxx::{Unit, comment};
use crate::ir::{Module, Target};
use crate::program::collectives::{Algorithm, Collective, Operator};
use crate::types::{Ty, Types};
use algorithms::{Items, Kernel, Planner};
use forms::Form;
use indexmap::IndexMap;
use serde::Serialize;

/// What the templates need to know about a program's collectives.
#[derive(Serialize)]
pub struct Collectives {
    pub exports: Vec<Export>,
    operators: Vec<Functor>,
    kernels: Vec<NamedKernel>,
}

#[derive(Serialize)]
pub struct Export {
    title: String,
    pub symbol: String,
    /// How a GPU runs it.
    pub forms: Vec<Form>,
    /// The same, as the statements of the CUDA flavor's export.
    launches: Vec<String>,
    /// What the CPU flavor's export calls.
    on_cpu: String,
}

/// A C# operator, in the form that the support code calls.
#[derive(Serialize)]
struct Functor {
    name: String,
    state: String,
    item: String,
    function: String,
}

#[derive(Serialize)]
struct NamedKernel {
    name: String,
    #[serde(flatten)]
    kernel: Kernel,
}

/// The kernels join `functions`. Collectives share those that are the same.
pub fn describe(module: &Module, unit: &mut Unit, used: &[Collective], functions: &mut Vec<Listed>) -> Collectives {
    let types = module.types;
    let (mut exports, mut operators, mut names) = (Vec::new(), Vec::new(), IndexMap::new());
    for collective in used {
        let shown: Vec<_> = collective.arguments.iter().map(|&ty| types.display(ty)).collect();
        let name = format!("{}_{}", collective.name, shown.join("_"));
        let mut items = items_of(types, unit, collective);
        if let Some(id) = collective.custom_operator() {
            let name = unit.fresh_name(&format!("{name}_operator"));
            let (state, function) =
                (unit.type_name(types.repr(collective.arguments[1])), unit.function_name(id).into());
            operators.push(Functor { name: name.clone(), state, item: items.name.clone(), function });
            items.custom_operator = Some(name);
        }
        let mut number = |kernel: Kernel| {
            let entry = names.entry(kernel);
            let (position, label) = (entry.index(), format!("collective_{}_{}", entry.key().role, shown[0]));
            (functions.len() + position, entry.or_insert_with(|| unit.fresh_name(&label)).clone())
        };
        let forms = match module.options.target {
            Target::Gpu => Planner { items: &items, number: &mut number }.forms(collective.algorithm),
            Target::Cpu => Vec::new(),
        };
        exports.push(Export {
            title: comment(&format!("{}<{}>", collective.name, shown.join(", "))),
            symbol: unit.fresh_name(&format!("hybridizer_run_{name}")),
            launches: forms::print(&forms),
            forms,
            on_cpu: call_on_cpu(unit, collective.algorithm, &items),
        });
    }
    functions.extend(names.values().map(|name| Listed::with_barriers(name.clone())));
    let kernels = names.into_iter().map(|(kernel, name)| NamedKernel { name, kernel }).collect();
    Collectives { exports, operators, kernels }
}

fn items_of(types: &Types, unit: &Unit, collective: &Collective) -> Items {
    let item = types.repr(collective.arguments[0]);
    let (wraps, values) = match collective.algorithm {
        Algorithm::Reduce(operator) | Algorithm::Scan { operator, .. } => {
            (matches!(operator, Operator::Standard("sum")) && item.is_integer(), None)
        }
        Algorithm::Sort { .. } | Algorithm::Top => (false, collective.arguments.get(1)),
    };
    Items {
        // A sum wraps around, which C++ allows of unsigned types only.
        name: unit.type_name(if wraps { item.with_sign(false) } else { item }),
        bytes: types.size(item),
        value_bytes: values.map_or(0, |&ty| types.size(types.repr(ty))),
        custom_operator: None,
    }
}

fn call_on_cpu(unit: &Unit, algorithm: Algorithm, items: &Items) -> String {
    let item = &items.name;
    let given = |operator| items.custom_operator().map_or(items.operator(operator), |operand| operand.read());
    // A resident array's elements lie end to end from an aligned start, so their size gives their alignment.
    let word = 1 << items.value_bytes.trailing_zeros().min(3);
    let value = match items.value_bytes / word {
        0 => "void".into(),
        words => format!("hyb::collective_bytes<{}, {words}>", unit.type_name(Ty::integer(8 * word, false))),
    };
    match algorithm {
        Algorithm::Reduce(operator) => {
            format!("hyb::collective_reduce<{item}>(launch, *arguments, {})", given(operator))
        }
        Algorithm::Scan { operator, inclusive } => {
            format!("hyb::collective_scan<{item}, {inclusive}>(launch, *arguments, {})", given(operator))
        }
        Algorithm::Sort { descending } => {
            format!("hyb::collective_sort<{item}, {value}, {descending}>(launch, *arguments)")
        }
        Algorithm::Top => format!("hyb::collective_top<{item}, {value}>(launch, *arguments)"),
    }
}
