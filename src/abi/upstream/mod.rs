//! The exports that Hybridizer's own runtime calls. `docs/migration.md` says what users can rely on.
//!
//! Kernels are the same for both runtimes. Each export here rewrites that runtime's arguments and objects into our
//! layouts, following tables, and then calls the kernel's ordinary wrapper.

/// An error about Hybridizer's runtime, worded as for `problem!` but starting with a verb.
macro_rules! limit {
    ($($wording:tt)+) => { $crate::abi::host::blame_upstream($crate::problem!(UpstreamLimit, $($wording)+)) };
}

/// Likewise, a warning.
macro_rules! defect {
    ($($wording:tt)+) => { $crate::abi::host::blame_upstream($crate::problem!(UpstreamDefect, $($wording)+)) };
}

mod entries;
mod image;
mod interop;
mod lengths;
mod names;
mod sites;
mod survey;
mod symbols;
mod tables;

use super::Wrapper;
use crate::cxx::Unit;
use crate::diag::Diagnostics;
use crate::ir::Op;
use crate::lower::Lowered;
use crate::metadata::Loader;
use crate::problem;
use crate::program::{ClosedWorld, Program};
use crate::types::{Flavor, Ty};
use entries::{Entries, Entry};
use indexmap::IndexSet;
use serde::Serialize;
pub use survey::Survey;
use tables::Tables;

/// A number or a reference inside a value, with its offset in each layout.
#[derive(Clone, Copy)]
struct Leaf {
    declared: Ty,
    ours: u32,
    theirs: u32,
    /// Of theirs.
    bytes: u32,
}

/// What the template needs to know.
#[derive(Serialize)]
pub struct Exports {
    symbol_data: Vec<String>,
    tables: Vec<Table>,
    format: &'static str,
    fields: usize,
    string_id: usize,
    hybrid_arrays: bool,
    sorting: &'static str,
    structs: Vec<String>,
    entries: Vec<Entry>,
}

#[derive(Serialize)]
struct Table {
    #[serde(rename = "type")]
    ty: &'static str,
    name: &'static str,
    rows: Vec<String>,
}

pub struct Sources<'a> {
    pub program: &'a Program<'a>,
    pub world: &'a ClosedWorld,
    pub lowered: &'a Lowered,
    pub survey: &'a Survey,
    pub wrappers: &'a [Wrapper],
}

pub fn exports(sources: &Sources, unit: &mut Unit, hybrid_arrays: bool, diagnostics: &mut Diagnostics) -> Exports {
    let &Sources { program, world, lowered, survey, wrappers } = sources;
    let (module, types) = (program.module, program.module.types);
    let fields: IndexSet<_> =
        lowered.kernels.iter().flat_map(|kernel| &kernel.fields).map(|found| found.field).collect();
    let mut builder = Entries {
        program,
        survey,
        tables: Tables::new(types, world, survey, &fields, hybrid_arrays),
        hybrid_arrays,
        structs: Default::default(),
        symbols: Default::default(),
        claims: Default::default(),
    };
    for method in lowered.entry_points().map(|kernel| kernel.entry.method) {
        for symbol in
            entries::symbols_of(module, method).into_iter().filter(|_| types.items(method.arguments).is_empty())
        {
            builder.claims.entry(symbol).or_default().push(method);
        }
    }
    let describe = |(kernel, wrapper)| Some((kernel, builder.describe(unit, lowered, kernel, wrapper)?));
    let mut entries: Vec<_> = lowered.entry_points().zip(wrappers).filter_map(describe).collect();
    let classes = builder.tables.class_rows(unit);
    if !hybrid_arrays && lengths::need_descriptors(types, survey, &builder.tables) {
        return exports(sources, unit, true, diagnostics);
    }
    let hidden = lengths::hidden_by_aggregation(types, survey, &builder.tables);
    for (ty, loc) in hidden.into_iter().filter(|_| types.flavor == Flavor::Cuda) {
        let name = types.display(ty);
        builder.tables.loc = loc;
        builder.tables.warn(defect!(
            "hides the length of a '{name}' inside another array if its marshaller aggregates";
            "leave aggregation off"
        ));
    }
    entries.iter_mut().for_each(|(kernel, entry)| builder.mark_measuring(kernel, entry));

    let (methods, Entries { tables, structs, symbols, .. }) = (builder.tables.method_rows(program, unit), builder);
    let sorting = sorting(types.loader);
    let unsure = tables.sorted.iter().filter(|_| sorting.is_none()).map(|&(class, loc)| {
        let name = types.display(class);
        (problem!(FieldOrder, "Hybridizer's runtime sorts the fields of '{name}' differently if the application sets InvariantGlobalization; put its runtimeconfig.json beside this assembly, or give the fields names in one case"), loc)
    });
    for (problem, loc) in tables.problems.into_iter().chain(unsure) {
        diagnostics.push(module.locate(problem, &[loc]));
    }
    let sites: Vec<_> = lowered.sites.iter().map(|site| sites::row(module, site)).collect();
    let (symbol_data, symbols) = symbols.into_values().map(|symbol| (symbol.data, symbol.row)).unzip();
    let table = |ty, name, rows| Table { ty, name, rows };
    Exports {
        symbol_data,
        format: if sites.is_empty() { "nullptr" } else { "hyb::upstream_format" },
        tables: vec![
            table("const up::part", "parts", tables.parts),
            table(
                "const up::array_type",
                "arrays",
                tables.arrays.into_values().map(|row| row.unwrap_or("{},".into())).collect(),
            ),
            table("const up::class_type", "classes", classes),
            table("const up::method_type", "methods", methods),
            table("up::symbol_type", "symbols", symbols),
            table("const up::site_type", "sites", sites),
        ],
        fields: fields.len(),
        string_id: if world.host_classes.contains(&types.string) {
            unit.id_number(&Op::TypeId(types.string))
        } else {
            0
        },
        hybrid_arrays,
        sorting: sorting.unwrap_or("by_variable"),
        structs: structs.into_values().collect(),
        entries: entries.into_iter().map(|(_, entry)| entry).collect(),
    }
}

/// How the application sorts names, as an `up::sorting`; `None` if there is only a library to go by.
fn sorting(loader: &Loader) -> Option<&'static str> {
    let options = &loader.runtime_config()?["runtimeOptions"];
    let setting = &options["configProperties"]["System.Globalization.Invariant"];
    let is_invariant = setting.as_bool().or(setting.as_str().map(|text| text.eq_ignore_ascii_case("true")));
    // From .NET 9 on, the environment variable overrides the file.
    let file_wins = matches!(options["tfm"].as_str(), Some("net5.0" | "net6.0" | "net7.0" | "net8.0"));
    Some(match (is_invariant, file_wins) {
        (Some(true), true) => "ordinal",
        (Some(true), false) => "ordinal_by_default",
        (Some(false), true) => "icu",
        _ => "by_variable",
    })
}
