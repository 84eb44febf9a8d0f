//! The export of each collective that the host runs on resident arrays.

use crate::cxx::{Unit, comment};
use crate::program::collectives::{Algorithm, Collective, Operator};
use crate::types::{Ty, Types};
use serde::Serialize;

/// What the template needs to know about a collective.
#[derive(Serialize)]
pub struct Export {
    title: String,
    pub symbol: String,
    /// The support code's function, with its template arguments.
    algorithm: String,
    standard_operator: Option<String>,
    operator: Option<Functor>,
}

/// A C# operator, in the form that CUB calls.
#[derive(Serialize)]
struct Functor {
    name: String,
    state: String,
    item: String,
    function: String,
}

pub fn export(types: &Types, unit: &mut Unit, collective: &Collective) -> Export {
    let shown: Vec<_> = collective.arguments.iter().map(|&ty| types.display(ty)).collect();
    let name = format!("{}_{}", collective.name, shown.join("_"));
    let operator = match collective.algorithm {
        Algorithm::Reduce(operator) | Algorithm::Scan { operator, .. } => Some(operator),
        Algorithm::Sort { .. } | Algorithm::Top => None,
    };
    let standard = if let Some(Operator::Standard(name)) = operator { Some(name) } else { None };
    let (item, second) = (types.repr(collective.arguments[0]), collective.arguments.get(1).map(|&ty| types.repr(ty)));
    // A sum wraps around, which C++ allows of unsigned types only.
    let item = unit.type_name(if standard == Some("sum") && item.is_integer() { item.with_sign(false) } else { item });
    let value = || second.map_or("void".into(), |ty| as_bytes(types, unit, ty));
    let algorithm = match collective.algorithm {
        Algorithm::Reduce(_) => format!("hyb::collective_reduce<{item}>"),
        Algorithm::Scan { inclusive, .. } => format!("hyb::collective_scan<{item}, {inclusive}>"),
        Algorithm::Sort { descending } => format!("hyb::collective_sort<{item}, {}, {descending}>", value()),
        Algorithm::Top => format!("hyb::collective_top<{item}, {}>", value()),
    };
    Export {
        title: comment(&format!("{}<{}>", collective.name, shown.join(", "))),
        symbol: unit.fresh_name(&format!("hybridizer_run_{name}")),
        algorithm,
        standard_operator: standard.map(|name| format!("hyb::collective_{name}<{item}>")),
        operator: collective.custom_operator().zip(second).map(|(id, state)| Functor {
            name: unit.fresh_name(&format!("{name}_operator")),
            state: unit.type_name(state),
            item,
            function: unit.function_name(id).to_owned(),
        }),
    }
}

/// A resident array's elements lie end to end from an aligned start, so their size gives their alignment.
fn as_bytes(types: &Types, unit: &Unit, ty: Ty) -> String {
    let size = types.size(ty);
    let word = 1 << size.trailing_zeros().min(3);
    format!("hyb::collective_bytes<{}, {}>", unit.type_name(Ty::integer(8 * word, false)), size / word)
}
