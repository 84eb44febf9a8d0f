//! Reports what has to go to the device, or come back in a result, and cannot. That depends on which fields the kernels
//! name, so it waits until the program has stopped growing.

use super::subtypes::Subtypes;
use super::{EntryPoint, Source, crossing};
use crate::diag::{Diagnostics, Problem, Result};
use crate::ir::{Loc, Module, NamedFields};
use crate::problem;
use crate::types::{Field, FieldRef, Ty};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

pub struct Traffic<'a> {
    pub module: &'a Module<'a>,
    pub named: &'a NamedFields,
    /// The classes that the kernels make.
    pub made: &'a Subtypes,
    /// The first use of each field of a class, and of each static field.
    pub fields: &'a IndexMap<Field, Loc>,
    pub statics: &'a IndexMap<FieldRef, Loc>,
    pub sent_fields: &'a FxHashSet<Field>,
}

impl Traffic<'_> {
    pub fn report(&self, entries: &[EntryPoint], diagnostics: &mut Diagnostics) {
        let (module, types) = (self.module, self.module.types);
        let mut report = |problem, loc| diagnostics.push(module.locate(problem, &[loc]));
        entries.iter().for_each(|entry| self.check_arguments(entry, &mut report));
        for (&field, &loc) in self.fields.iter().filter(|(field, _)| self.sent_fields.contains(field)) {
            if let Err(problem) = self.references_in(types.field(field).declared, &crossing::path_of(types, field)) {
                report(problem, loc);
            }
        }
        // One that could never cross is among its function's own problems.
        let check = |named, field| crossing::check_static(types, named, field);
        let none = NamedFields::default();
        for (&field, &loc) in self.statics.iter().filter(|&(&field, _)| check(&none, field).is_ok()) {
            check(self.named, field).unwrap_or_else(|problem| report(problem, loc));
        }
    }

    fn references_in(&self, declared: Ty, path: &str) -> Result<Vec<Ty>> {
        let mut references = Vec::new();
        crossing::check(self.module.types, self.named, declared, path, &mut references)?;
        Ok(references.into_iter().map(|(declared, _)| declared).collect())
    }

    fn check_arguments(&self, entry: &EntryPoint, report: &mut impl FnMut(Problem, Loc)) {
        let (module, kernel) = (self.module, self.module.function(entry.kernel));
        for (argument, &param) in entry.arguments.iter().zip(kernel.params()) {
            let name = kernel[param].name.as_deref().unwrap_or_default();
            let path = match argument.source {
                Source::Result => "the result".into(),
                Source::Captured(_) => format!("the captured variable '{name}'"),
                _ => format!("the parameter '{name}'"),
            };
            match self.references_in(argument.value_type(module.types), &path) {
                Err(problem) => report(problem, module.start_of(entry.method)),
                Ok(references) if argument.source == Source::Result => self.check_result(entry, references, report),
                Ok(_) => {}
            }
        }
    }

    /// Looks at the used fields of the classes that the kernels make, and that the references in a result may lead to.
    fn check_result(&self, entry: &EntryPoint, references: Vec<Ty>, report: &mut impl FnMut(Problem, Loc)) {
        let types = self.module.types;
        // Each with whether it is the only class that can be in its place.
        let mut classes = IndexMap::<Ty, bool>::new();
        let add = |classes: &mut IndexMap<Ty, bool>, references: Vec<Ty>, is_certain: bool| {
            // Nearly any class could be meant by `object`, so there only the runtime tells.
            for declared in references.into_iter().filter(|&declared| declared != types.object) {
                let found = self.made.of(types, declared);
                found.iter().for_each(|&class| _ = classes.entry(class).or_insert(is_certain && found.len() == 1));
            }
        };
        add(&mut classes, references, true);
        let mut next = 0;
        while let Some((&class, &is_certain)) = classes.get_index(next) {
            next += 1;
            let images: Vec<_> =
                std::iter::successors(Some(types.image(class)), |&image| types.layout_or_opaque(image).base).collect();
            for (&field, &loc) in self.fields.iter().filter(|(field, _)| images.contains(&field.owner)) {
                match self.references_in(types.field(field).declared, "") {
                    Ok(references) => add(&mut classes, references, is_certain),
                    Err(_) if self.sent_fields.contains(&field) => {}
                    Err(_) => report(self.cannot_come_back(entry, field, is_certain), loc),
                }
            }
        }
    }

    fn cannot_come_back(&self, entry: &EntryPoint, field: Field, is_certain: bool) -> Problem {
        let (types, name) = (self.module.types, entry.name(self.module));
        let (path, held) = (crossing::path_of(types, field), types.display(types.field(field).declared));
        let advice = "use a number or an enum in its place";
        match is_certain {
            true => {
                problem!(CannotCross, "{path} is a '{held}', which cannot come back in the result of '{name}'"; "{advice}")
            }
            false => problem!(
                CannotComeBack,
                "'{name}' will throw if its result has {path} set, because a '{held}' cannot come back"; "{advice}"
            ),
        }
    }
}
