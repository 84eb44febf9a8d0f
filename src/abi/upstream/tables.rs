//! The tables by which a satellite turns upstream's layouts into ours. `builtins/common/upstream-tables.h` has their rows.

use super::image::Images;
use super::interop::{self, Form};
use super::{Leaf, Survey, names};
use crate::cxx::{Unit, comment, escape};
use crate::diag::{Problem, Result};
use crate::ir::{Loc, Op};
use crate::metadata::Primitive;
use crate::problem;
use crate::program::{ClosedWorld, Program};
use crate::types::{Field, FieldRef, Flavor, Ty, Types};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Parameter,
    /// Inside a struct that is passed by value.
    Marshalled,
    Field,
    Element,
}

#[derive(Clone)]
pub struct Part {
    what: &'static str,
    detail: i64,
    ours: u32,
    theirs: [u32; 2],
    owner: usize,
    note: String,
}

impl Part {
    pub fn new(what: &'static str, detail: i64, ours: u32) -> Part {
        Part { what, detail, ours, theirs: [0; 2], owner: 0, note: String::new() }
    }

    /// Makes it a part of the parameter or field `owner`, which we keep at an offset.
    pub fn within(self, owner: usize, offset: u32, note: &str) -> Part {
        Part { owner, ours: self.ours + offset, note: note.into(), ..self }
    }

    /// For an image that is not known to be initialised, where a class id of 0 proves nothing.
    pub fn without_default_class(self) -> Part {
        Part { detail: if self.what == "instance" { -1 } else { self.detail }, ..self }
    }
}

struct Class {
    ty: Ty,
    name: String,
    id: i32,
}

pub struct Tables<'a> {
    types: &'a Types<'a>,
    world: &'a ClosedWorld,
    survey: &'a Survey,
    hybrid_arrays: bool,
    images: [Images<'a>; 2],
    /// In the order of their ids.
    classes: Vec<Class>,
    /// The class fields that kernels use, whose positions here are their numbers.
    pub fields: &'a IndexSet<Field>,
    pub parts: Vec<String>,
    /// The row of each declared array type.
    pub arrays: IndexMap<Ty, Result<String>>,
    /// The arrays that are sent without a length, each with a use.
    pub bare_arrays: Vec<(Ty, Loc)>,
    /// Those of which the runtime copies a wrong number of bytes to a GPU.
    pub missized: Vec<Ty>,
    /// The classes that parameters name, then those that fields do. Any other class may never be passed.
    named: Vec<Ty>,
    /// Whether some parameter's objects are copied back.
    pub reads_back: bool,
    /// The place that is being described.
    pub loc: Loc,
    pub problems: Vec<(Problem, Loc)>,
    /// The classes whose layouts depend on how the host sorts, each with a use.
    pub sorted: Vec<(Ty, Loc)>,
}

impl<'a> Tables<'a> {
    pub fn new(
        types: &'a Types,
        world: &'a ClosedWorld,
        survey: &'a Survey,
        fields: &'a IndexSet<Field>,
        hybrid_arrays: bool,
    ) -> Self {
        let mut ids = FxHashSet::default();
        let sent = world.host_classes.iter().filter(|&&ty| types.is_reference(ty) && ty != types.string);
        let mut classes: Vec<_> = sent
            .map(|&ty| (ty, names::type_name(types, ty)))
            .map(|(ty, name)| Class { ty, id: names::id(&name, &mut ids), name })
            .collect();
        classes.sort_by_key(|class| class.id);
        let (parts, arrays, bare_arrays, missized, named, reads_back, loc, problems, sorted) = Default::default();
        let images = Images::both(types, survey, hybrid_arrays);
        Tables {
            types,
            world,
            survey,
            hybrid_arrays,
            images,
            classes,
            fields,
            parts,
            arrays,
            bare_arrays,
            missized,
            named,
            reads_back,
            loc,
            problems,
            sorted,
        }
    }

    pub fn warn(&mut self, defect: Problem) {
        self.problems.push((defect, self.loc));
    }

    /// Adds parts to the table, and gives the `shape` that lists them.
    pub fn shape(&mut self, parts: Vec<Part>, our_bytes: u32, their_bytes: [u32; 2]) -> String {
        let (first, mut merged) = (self.parts.len(), Vec::<Part>::new());
        for part in parts {
            let continues = |last: &&mut Part| {
                let end = |start: u32| start + last.detail as u32;
                (last.what, part.what, last.owner) == ("bytes", "bytes", part.owner)
                    && (end(last.ours), last.theirs.map(end)) == (part.ours, part.theirs)
            };
            match merged.last_mut().filter(continues) {
                Some(last) => last.detail += part.detail,
                None => merged.push(part),
            }
        }
        self.parts.extend(merged.iter().map(|Part { what, detail, ours, theirs: [icu, ordinal], owner, note }| {
            format!("{{up::as::{what}, {detail}, {ours}, {{{icu}, {ordinal}}}, {owner}}},  // {}", comment(note))
        }));
        format!("{{{first}, {}, {our_bytes}, {{{}, {}}}}}", merged.len(), their_bytes[0], their_bytes[1])
    }

    pub fn part(&mut self, leaf: Leaf, position: Position) -> Result<Part> {
        let (types, declared) = (self.types, leaf.declared);
        let (what, detail) = match (types.as_array(declared), position) {
            _ if declared == Ty::BOOL => ("flag", leaf.bytes.into()),
            _ if leaf.bytes < types.size(types.repr(declared)) && declared.primitive().is_some() => ("letter", 0),
            _ if !types.is_reference(declared) => ("bytes", leaf.bytes.into()),
            (_, Position::Marshalled) => ("host_text", 0),
            _ if declared == types.string => ("text", 0),
            (_, Position::Element) if types.repr(declared) == Ty::DELEGATE => {
                return Err(limit!("cannot send an array of delegates"; "wrap each in a class"));
            }
            _ if types.repr(declared) == Ty::DELEGATE => ("callback", (position == Position::Field).into()),
            _ if types.resident_element(declared).is_some() => ("resident", 0),
            (Some((_, 2..)), Position::Element) => {
                let name = types.display(declared);
                return Err(limit!(
                    "sends no lengths with a '{name}' that is an array's element";
                    "wrap it in a class"
                ));
            }
            (Some(_), Position::Parameter) if self.hybrid_arrays => ("boxed_items", self.array(declared)?),
            (Some(_), Position::Field) if self.hybrid_arrays => ("sized_items", self.array(declared)?),
            (Some(_), _) => {
                self.bare_arrays.push((declared, self.loc));
                ("items", self.array(declared)?)
            }
            (None, _) => ("instance", self.only_class(declared)?),
        };
        Ok(Part { theirs: [leaf.theirs; 2], ..Part::new(what, detail, leaf.ours) })
    }

    /// The parts of a value, from its leaves in each sort order.
    fn parts_of(&mut self, [mut icu, mut ordinal]: [Vec<Leaf>; 2], position: Position) -> Result<Vec<Part>> {
        [&mut icu, &mut ordinal].into_iter().for_each(|leaves| leaves.sort_by_key(|leaf| leaf.ours));
        let part = |(leaf, other): (Leaf, Leaf)| {
            Ok(Part { theirs: [leaf.theirs, other.theirs], ..self.part(leaf, position)? })
        };
        icu.into_iter().zip(ordinal).map(part).collect()
    }

    fn only_class(&mut self, declared: Ty) -> Result<i64> {
        let types = self.types;
        self.images[0].check_ordinary(declared)?;
        self.named.push(declared);
        let fits = |&&class: &&Ty| types.is_assignable(class, declared) == Ok(true);
        let index = self.classes.iter().position(|class| class.ty == declared);
        Ok(index.filter(|_| self.world.host_classes.iter().filter(fits).count() == 1).map_or(-1, |index| index as i64))
    }

    fn array(&mut self, declared: Ty) -> Result<i64> {
        if !self.arrays.contains_key(&declared) {
            // An element can lead back to its own array type.
            self.arrays.insert(declared, Ok(String::new()));
            self.arrays[&declared] = self.array_row(declared);
        }
        let (index, _, row) = self.arrays.get_full(&declared).expect("it was inserted");
        row.clone().map(|_| index as i64)
    }

    fn array_row(&mut self, declared: Ty) -> Result<String> {
        let (types, name) = (self.types, self.types.display(declared));
        let (element, rank) = types.as_array(declared).expect("an array type");
        let stride = types.layout(types.repr(element))?.size;
        let shape = if types.holds_references(element)? {
            let [icu, ordinal] = [self.images[0].element(element)?, self.images[1].element(element)?];
            let position = if types.is_reference(element) { Position::Element } else { Position::Field };
            let parts = self.parts_of([icu.0, ordinal.0], position)?;
            let parts = parts.into_iter().map(|part| part.within(0, 0, &format!("an element of a {name}"))).collect();
            self.shape(parts, stride, [icu.1, ordinal.1])
        } else {
            if !interop::place(types, element, Form::Managed)?.is_ours {
                return Err(limit!(
                    "sends a '{name}' as .NET lays it out, where a vector field lacks the alignment that CUDA needs";
                    "put such fields first, and pad the struct to a multiple of their size"
                ));
            }
            let is_left_out = self.images[0].is_left_out(element)?;
            if is_left_out {
                self.warn(defect!(
                    "sends a '{name}' as null, because P/Invoke cannot lay out its elements";
                    "use neither tuples nor LayoutKind.Auto in them"
                ));
            }
            let copied = if is_left_out { Some(stride) } else { self.images[0].size(element).ok() };
            self.missized.extend((copied != Some(stride)).then_some(declared));
            match copied {
                _ if types.flavor != Flavor::Cuda || copied == Some(stride) => {}
                Some(bytes) => self.warn(defect!(
                    "takes the size of each element of a '{name}' for {bytes}, not {stride}, and so corrupts memory"
                )),
                None => {
                    self.warn(defect!("may get the size of each element of a '{name}' wrong, and so corrupt memory"))
                }
            }
            self.shape(Vec::new(), stride, [stride; 2])
        };
        Ok(format!("{{{shape}, {rank}}},  // {}", comment(&name)))
    }

    /// The `class_type` rows. A class that cannot be used is an error only if a parameter leads to it by name.
    pub fn class_rows(&mut self, unit: &Unit) -> Vec<String> {
        let (types, mut rows, mut refused) = (self.types, Vec::new(), Vec::new());
        let (mut certain, mut leads_to) = (IndexSet::<Ty>::from_iter(self.named.drain(..)), FxHashMap::default());
        for index in 0..self.classes.len() {
            let ty = self.classes[index].ty;
            let rest = self.class_shape(ty).map(|shape| format!("nullptr, {shape}")).unwrap_or_else(|problem| {
                refused.push((ty, problem.clone(), self.loc));
                format!(
                    r#""a {} cannot be used: {}", {{}}"#,
                    escape(&types.display(ty)),
                    escape(&problem.message.to_string())
                )
            });
            let Class { name, id, .. } = &self.classes[index];
            rows.push(format!(r#"{{"{}", {id}, {}, {rest}}},"#, escape(name), unit.id_number(&Op::TypeId(ty))));
            leads_to.insert(ty, std::mem::take(&mut self.named));
        }
        let mut next = 0;
        while let Some(class) = certain.get_index(next) {
            certain.extend(leads_to.remove(class).unwrap_or_default());
            next += 1;
        }
        for (ty, problem, loc) in refused {
            if certain.contains(&ty) {
                self.problems.push((problem, loc));
            } else if !types.is_library(ty) && !types.is_generated(ty) {
                let (name, why) = (types.display(ty), problem.message);
                self.problems
                    .push((problem!(RefusedClass, "a launch will fail if it is passed a '{name}': {why}"), loc));
            }
        }
        rows
    }

    fn class_shape(&mut self, class: Ty) -> Result<String> {
        let (types, mut parts) = (self.types, Vec::new());
        let owners = types.lineage(class)?;
        let declared_in = |&owner: &Ty| {
            let owner = types.image(owner);
            (0..types.layout_or_opaque(owner).fields.len() as u32).map(move |index| Field { owner, index })
        };
        let used: Vec<_> =
            owners.iter().flat_map(declared_in).filter_map(|field| self.fields.get_full(&field)).collect();
        let our_bytes = types.size(types.image(class));
        let Some(&(_, &first)) = used.first() else { return Ok(self.shape(parts, our_bytes, [8; 2])) };
        self.loc = self.survey.place_of(first);
        self.images[0].check_ordinary(class)?;
        let [mut icu, mut ordinal] = [self.images[0].class(class)?, self.images[1].class(class)?];
        let is_unsendable = |leaf: &&Leaf| match types.underlying(leaf.declared).primitive() {
            Some(Primitive::Char | Primitive::U16 | Primitive::I8 | Primitive::NUInt) => true,
            Some(Primitive::U8 | Primitive::I16) => leaf.declared.primitive().is_none(),
            _ => false,
        };
        if let Some(leaf) = icu.fields.values().flatten().flatten().find(is_unsendable) {
            let (class, field) = (types.display(class), types.display(leaf.declared));
            self.warn(defect!(
                "throws when it sends a '{class}', which has a field that is a '{field}'";
                "make that an int"
            ));
        }
        if icu.is_misread && self.reads_back {
            let class = types.display(class);
            self.warn(defect!(
                "cannot read a '{class}' back, because of a field whose size is no multiple of 8";
                "mark the parameter [In]"
            ));
        }
        for (number, &field) in used {
            let layout = types.field(field);
            let (Some(def), Some(owner)) = (layout.def, types.class_of_image(field.owner)) else { continue };
            let declared = FieldRef { def, owner };
            self.loc = self.survey.place_of(field);
            let [first, second] =
                [&mut icu, &mut ordinal].map(|image| image.fields.swap_remove(&declared).unwrap_or(Ok(Vec::new())));
            let own = self.parts_of([first?, second?], Position::Field)?;
            if own.iter().any(|part| part.theirs[0] != part.theirs[1])
                && self.sorted.last().is_none_or(|last| last.0 != class)
            {
                self.sorted.push((class, self.loc));
            }
            parts
                .extend(own.into_iter().map(|part| part.within(number, layout.offset, &types.display_field(declared))));
        }
        Ok(self.shape(parts, our_bytes, [icu.end, ordinal.end]))
    }

    /// The `method_type` rows.
    pub fn method_rows(&self, program: &Program, unit: &Unit) -> Vec<String> {
        let (mut keys, mut ids) = (IndexMap::new(), FxHashSet::default());
        let usable =
            self.world.host_methods.iter().map(|&method| (method, Ok(unit.id_number(&Op::MethodId(method, false)))));
        for (method, outcome) in
            usable.chain(self.world.refused_methods.iter().map(|(&method, why)| (method, Err(&**why))))
        {
            let shared = Err("Hybridizer's runtime cannot tell the instances of a generic method apart");
            keys.entry(names::delegate_key(self.types, method)).and_modify(|known| *known = shared).or_insert(outcome);
        }
        // The runtime sends fields that no kernel uses too, and throws if a delegate's method has no token.
        let is_idle = |owner: Ty| {
            let owner = self.types.image(owner);
            let mut fields =
                (0..self.types.layout_or_opaque(owner).fields.len() as u32).map(|index| Field { owner, index });
            fields.any(|field| self.types.field(field).ty == Ty::DELEGATE && !self.fields.contains(&field))
        };
        if self.classes.iter().flat_map(|class| self.types.lineage(class.ty).unwrap_or_default().to_vec()).any(is_idle)
        {
            for method in program.delegated_methods() {
                keys.entry(names::delegate_key(self.types, method)).or_insert(Err("no kernel calls it"));
            }
        }
        let row = |(key, outcome): (String, std::result::Result<usize, &str>)| {
            let rest = outcome.map_or_else(|why| format!(r#"0, "{}""#, escape(why)), |ours| format!("{ours}, nullptr"));
            let id = names::id(&key, &mut ids);
            (id, format!(r#"{{"{key}", {id}, {rest}}},"#))
        };
        let mut rows: Vec<_> = keys.into_iter().map(row).collect();
        rows.sort();
        rows.into_iter().map(|(_, row)| row).collect()
    }
}
