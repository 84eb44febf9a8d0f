//! The exports of one entry point.

use super::interop::{self, Form};
use super::tables::{Part, Position, Tables};
use super::{Leaf, Survey, names, symbols};
use crate::abi::Wrapper;
use crate::cxx::{Unit, escape};
use crate::diag::Result;
use crate::ir::{Effects, Module, Usage};
use crate::lower::Lowered;
use crate::metadata::ParamRow;
use crate::plan::{Geometry, Kernel};
use crate::program::{Program, entry_attribute};
use crate::refuse;
use crate::types::{Category, FieldRef, Flavor, Method, Ty, TyKind};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Serialize)]
pub struct Entry {
    title: String,
    quoted_title: String,
    name: String,
    symbol: String,
    /// The runtime asks for this one by the mangled name, whatever the attribute says.
    occupancy_symbols: Vec<String>,
    launcher: String,
    arguments_type: String,
    parameters: Vec<Parameter>,
    shape: String,
    fields: Vec<usize>,
    needs: Vec<&'static str>,
}

#[derive(Serialize)]
struct Parameter {
    #[serde(rename = "type")]
    ty: String,
    name: String,
}

pub struct Entries<'a> {
    pub program: &'a Program<'a>,
    pub survey: &'a Survey,
    pub tables: Tables<'a>,
    pub hybrid_arrays: bool,
    /// The C definitions of what is passed by value.
    pub structs: IndexMap<Ty, String>,
    pub symbols: IndexMap<FieldRef, symbols::Symbol>,
    /// The methods that want each symbol.
    pub claims: FxHashMap<String, Vec<Method>>,
}

/// The name that the attribute gives, if any, and the mangled one.
pub fn symbols_of(module: &Module, method: Method) -> Vec<String> {
    let attribute = entry_attribute(module, method.def).unwrap_or_default();
    let given = attribute.text("Name", 0).filter(|name| !name.is_empty()).map(String::from);
    let mut symbols: Vec<_> = given.into_iter().chain([names::mangled(module.types, method)]).collect();
    symbols.dedup();
    symbols
}

impl Entries<'_> {
    /// Leaves the problems in `tables`.
    pub fn describe(
        &mut self,
        unit: &mut Unit,
        lowered: &Lowered,
        kernel: &Kernel,
        wrapper: &Wrapper,
    ) -> Option<Entry> {
        let (module, types, method) = (self.program.module, self.program.module.types, kernel.entry.method);
        let start = module.start_of(method);
        self.tables.loc = start;
        if !types.items(method.arguments).is_empty() {
            self.tables.warn(defect!("cannot call the generic method '{}', so it is not exported", wrapper.title));
            return None;
        }
        let mut symbols = symbols_of(module, method);
        let symbol = symbols[0].clone();
        self.check_symbol(method, &symbol).unwrap_or_else(|problem| self.tables.problems.push((problem, start)));
        symbols.retain(|wanted| self.claims[wanted].len() == 1 || *wanted == symbol);

        let (declared, block) = (types.parameters(method).ok()?, &kernel.block);
        let (assembly, has_this) = (types.assembly(method.def), types.signature(method).ok()?.has_this);
        let (mut parts, mut parameters) = (Vec::new(), Vec::new());
        parts.extend(block.address_offset.map(|offset| Part::new("block", 0, 0).within(0, offset, &wrapper.title)));
        let names =
            unit.member_names(block.arguments.iter().map(|argument| argument.name.as_deref().unwrap_or("argument")));
        for (position, (argument, name)) in block.arguments.iter().zip(names).enumerate() {
            let own = if let Some(&declared) = declared.get(position) {
                let row = position.checked_sub(has_this.into()).and_then(|at| assembly.parameter(method.def.row(), at));
                let usage = argument.is_used.then(|| kernel.usages[position]);
                self.parameter(declared, row, usage).map(|(ty, own)| {
                    // No C# name can hide what the export's body refers to.
                    parameters.push(Parameter { ty, name: format!("_{position}_{name}") });
                    own
                })
            } else {
                let found = kernel.statics[position - declared.len()];
                self.tables.loc = self.survey.statics.get(&found.field).copied().unwrap_or(start);
                let index = self.symbols.get_index_of(&found.field).unwrap_or(self.symbols.len());
                symbols::describe(self.program, found, kernel.usages[position], index).map(|symbol| {
                    if !self.program.is_symbol(found.field) {
                        let name = types.display_field(found.field);
                        self.tables.warn(defect!(
                            "never sends static fields, so kernels see only the initial elements of '{name}'";
                            "if the host changes them, call Marshaller.CopyToSymbol"
                        ));
                    }
                    self.symbols.insert(found.field, symbol);
                    vec![Part::new("symbol", index as i64, 0)]
                })
            };
            let note = format!("{}: {name}", wrapper.title);
            match own {
                Ok(own) => parts.extend(own.into_iter().map(|part| part.within(position, argument.offset, &note))),
                Err(problem) => self.tables.problems.push((problem, self.tables.loc)),
            }
        }
        let number = |found: &crate::plan::FieldUse| {
            Some(2 * self.tables.fields.get_index_of(&found.field)? + usize::from(found.assigns))
        };
        let effects = lowered.effects_of_call(module, kernel);
        let forks = kernel.geometry == Geometry::Fork || lowered.plans.contains_key(&kernel.id());
        let needs = [
            ("can_fault", effects.any(Effects::FAULTS)),
            ("needs_arena", effects.any(Effects::ALLOCATES)),
            ("needs_workspace", effects.any(Effects::SYNCS_GRID | Effects::WORKSPACE) || forks),
            ("needs_log", effects.any(Effects::PRINTS)),
        ];
        Some(Entry {
            title: wrapper.title.clone(),
            quoted_title: escape(&wrapper.title),
            name: unit.fresh_name(&format!("{}_entry", wrapper.kernel)),
            symbol,
            occupancy_symbols: symbols,
            launcher: wrapper.symbol.clone(),
            arguments_type: wrapper.arguments_type.clone(),
            parameters,
            fields: kernel.fields.iter().filter_map(number).collect(),
            shape: self.tables.shape(parts, block.size, [0; 2]),
            needs: needs.into_iter().filter_map(|(name, is_so)| is_so.then_some(name)).collect(),
        })
    }

    /// Says which entries read the length of an array that the host sends. All classes must have been described.
    pub fn mark_measuring(&self, kernel: &Kernel, entry: &mut Entry) {
        let (types, measured) = (self.program.module.types, &self.survey.measured[&kernel.entry.kernel]);
        entry
            .needs
            .extend(self.tables.arrays.keys().any(|&ty| measured.contains(&types.repr(ty))).then_some("reads_lengths"));
    }

    fn check_symbol(&self, method: Method, symbol: &str) -> Result<()> {
        let types = self.program.module.types;
        if symbol.starts_with(|c: char| c.is_ascii_digit()) || names::escape(symbol) != symbol {
            refuse!(
                BadEntryPoint,
                "the name '{}' cannot be exported; use ASCII letters, digits and '_'",
                symbol.escape_debug()
            );
        }
        if self.claims[symbol]
            .iter()
            .any(|&other| other != method && symbols_of(self.program.module, other)[0] == symbol)
        {
            return Err(limit!(
                "calls '{}' and another entry point by the same symbol, '{symbol}'", types.display_method(method);
                "give each its own, as in [EntryPoint(\"name\")]"
            ));
        }
        Ok(())
    }

    /// Its C type, and its parts. `usage` is `None` if the kernel does not use it.
    fn parameter(&mut self, declared: Ty, row: Option<ParamRow>, usage: Option<Usage>) -> Result<(String, Vec<Part>)> {
        let types = self.program.module.types;
        let (name, is_in, is_out) = row.map_or(("this", false, false), |row| (row.name, row.is_in, row.is_out));
        if matches!(types.kind(declared), TyKind::ByRef(_)) || types.nullable_of(declared).is_some() {
            let shown = types.display(declared);
            return Err(limit!("cannot pass '{name}', which is a '{shown}'"; "use an array of one element"));
        }
        if !types.is_reference(declared) {
            let placed = interop::place(types, declared, Form::Marshalled)?;
            let ty = match types.category(declared) {
                Some(Category::Struct) => self.define(declared, placed.members(types)),
                _ => interop::scalar(placed.size, declared.is_float()).into(),
            };
            let parts = match usage {
                None => Vec::new(),
                Some(_) if placed.is_ours => vec![Part::new("bytes", placed.size.into(), 0)],
                Some(_) => placed
                    .leaves
                    .iter()
                    .map(|&leaf| self.tables.part(leaf, Position::Marshalled))
                    .collect::<Result<_>>()?,
            };
            return Ok((ty, parts));
        }
        let ty = match types.repr(declared) {
            Ty::DELEGATE => self.define(Ty::DELEGATE, " void *target, *method; int unused;".into()),
            _ => "void*".into(),
        };
        let Some(usage) = usage else { return Ok((ty, Vec::new())) };
        let mut part = self.tables.part(Leaf { declared, ours: 0, theirs: 0, bytes: 8 }, Position::Parameter)?;
        let is_resident = types.resident_element(declared).is_some();
        let has_image = types.as_array(declared).is_none_or(|(element, _)| types.holds_references(element) == Ok(true));
        if types.flavor == Flavor::Cuda && is_out && !is_in && has_image {
            self.tables.warn(defect!(
                "does not upload the pointers inside '{name}', which is marked [Out], so the launch fails";
                "remove the attribute"
            ));
            part = part.without_default_class();
        } else if types.flavor == Flavor::Cuda
            && self.hybrid_arrays
            && is_resident
            && types.arguments(declared).is_empty()
            && (is_out || !is_in)
        {
            self.tables.warn(defect!(
                "throws when it copies '{name}' back in a program with hybrid arrays";
                "use a ResidentArrayGeneric<T>"
            ));
        }
        self.tables.reads_back |= has_image && (is_out || !is_in);
        if usage.links && has_image && !is_resident {
            self.tables.warn(defect!("does not copy back the references that this kernel may store into '{name}'"));
        }
        Ok((ty, vec![part]))
    }

    fn define(&mut self, ty: Ty, members: String) -> String {
        let (index, shown) =
            (self.structs.get_index_of(&ty).unwrap_or(self.structs.len()), self.program.module.types.display(ty));
        self.structs.insert(ty, format!("struct _value{index} {{{members} }};  // {}", crate::cxx::comment(&shown)));
        format!("_value{index}")
    }
}
