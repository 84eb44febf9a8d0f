//! What the kernels may make and leave for the host: classes, the methods of delegates, and constants.
//!
//! It goes by types, from the places that a kernel may assign and the host reads back. Too much only lengthens the manifest.

use crate::ir::{Function, GlobalId, Module, NamedFields, Op};
use crate::lower::Lowered;
use crate::program::{ClosedWorld, crossing, delegate_signature, fits_delegate};
use crate::types::{Category, Field, Method, Ty, Types};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Made {
    /// Also boxed types, and those that are only the elements of an array which is held as a wider one.
    pub classes: IndexSet<Ty>,
    /// Those of the classes' fields that can be other than zero.
    pub fields: IndexSet<Field>,
    /// Each with whether it is called virtually.
    pub methods: IndexSet<(Method, bool)>,
    pub constants: IndexSet<GlobalId>,
}

impl Made {
    pub fn find(module: &Module, world: &ClosedWorld, lowered: &Lowered) -> Made {
        let types = module.types;
        let uses = || lowered.kernels.iter().flat_map(|kernel| &kernel.fields);
        let mut search = Search {
            module,
            named: &world.named_fields,
            used: uses().map(|found| found.field).collect(),
            constants: IndexSet::new(),
            places: IndexSet::new(),
            sent: FxHashSet::default(),
            made: Made::default(),
        };
        for kernel in lowered.entry_points().filter(|_| module.options.host.inspects_arguments) {
            let arguments = kernel.entry.arguments.iter().map(|it| (it.value_type(types), it.declared));
            let arguments = arguments.map(|(value, declared)| (value, value != declared));
            let statics = kernel.statics.iter().map(|it| (types.field_type(it.field).unwrap_or(Ty::VOID), it.by_ref));
            for ((declared, by_ref), usage) in arguments.chain(statics).zip(&kernel.usages) {
                search.add_root(declared, by_ref && usage.may_write(), usage.may_write());
            }
        }
        let host_images: FxHashSet<_> = world.host_classes.iter().flat_map(|&class| images(types, class)).collect();
        for found in uses().filter(|it| module.options.host.inspects_arguments && host_images.contains(&it.field.owner))
        {
            search.add_root(types.field(found.field).declared, found.assigns, found.writes);
        }
        if search.places.iter().any(|&declared| types.holds_references(declared) == Ok(true)) {
            lowered.functions.iter().for_each(|&id| search.add_constants(&module.function(id)));
            lowered.plans.values().for_each(|plan| search.add_constants(&plan.func));
            search.follow_places();
        }
        search.made
    }
}

fn images(types: &Types, class: Ty) -> impl Iterator<Item = Ty> {
    std::iter::successors(Some(types.image(class)), |&image| types.layout_or_opaque(image).base)
}

struct Search<'a> {
    module: &'a Module<'a>,
    named: &'a NamedFields,
    used: FxHashSet<Field>,
    /// The ids and the data that the code may put into values.
    constants: IndexSet<Op>,
    /// The declared types of the places where the host may find something new.
    places: IndexSet<Ty>,
    /// The types of the host's values whose arrays may be written.
    sent: FxHashSet<Ty>,
    made: Made,
}

impl Search<'_> {
    fn add_root(&mut self, declared: Ty, is_assigned: bool, is_written: bool) {
        let types = self.module.types;
        if is_assigned {
            self.places.insert(declared);
        } else if is_written && self.sent.insert(declared) {
            self.places
                .extend(types.as_array(declared).map(|(element, _)| element).or(types.resident_element(declared)));
            if types.category(declared) == Some(Category::Struct) {
                types.layout_or_opaque(declared).fields.iter().for_each(|it| self.add_root(it.declared, false, true));
            }
        }
    }

    fn add_constants(&mut self, func: &Function) {
        let stored = func.insts().filter(|&inst| !matches!(func[inst].op, Op::Compare(_)));
        let operands = stored.flat_map(|inst| func[inst].args.iter().copied());
        for value in operands.chain(func.blocks.iter().flat_map(|block| block.exit.operands())) {
            self.add_constant(&func[value].op);
        }
    }

    fn add_constant(&mut self, op: &Op) {
        let is_new =
            matches!(op, Op::TypeId(_) | Op::MethodId(..) | Op::Global(_)) && self.constants.insert(op.clone());
        if let (&Op::Global(id), true) = (op, is_new) {
            let (types, global) = (self.module.types, self.module.global(id));
            global.links.values().for_each(|link| self.add_constant(link));
            // No code has to name the fields of a constant object.
            for owner in types.class_of_image(global.ty).into_iter().flat_map(|class| images(types, class)) {
                self.used.extend(fields_of(types, owner));
            }
        }
    }

    fn follow_places(&mut self) {
        let (types, mut next) = (self.module.types, 0);
        while let Some(&declared) = self.places.get_index(next) {
            next += 1;
            if !crossing::can_cross(types, self.named, declared) {
                continue;
            }
            if let Some((element, _)) = types.as_array(declared) {
                self.places.insert(element);
                self.add_globals(|ty, count| count.is_some() && ty == types.repr(element));
            } else if types.repr(declared) == Ty::DELEGATE {
                self.add_methods(declared);
            } else if types.is_reference(declared) {
                self.add_classes(declared);
            } else if types.category(declared) == Some(Category::Struct) {
                self.places.extend(types.layout_or_opaque(declared).fields.iter().map(|field| field.declared));
            }
        }
    }

    fn add_globals(&mut self, fits: impl Fn(Ty, Option<u32>) -> bool) {
        let ids = self.constants.iter().filter_map(|op| if let Op::Global(id) = op { Some(*id) } else { None });
        self.made.constants.extend(ids.filter(|&id| {
            let global = self.module.global(id);
            !global.in_constant_memory && fits(global.ty, global.count)
        }));
    }

    fn add_classes(&mut self, declared: Ty) {
        let types = self.module.types;
        let ids = self.constants.iter().filter_map(|op| if let Op::TypeId(class) = op { Some(*class) } else { None });
        let fits = |&class: &Ty| {
            // `typeof` gives an id to any type, also to one that no object on the device has.
            let is_object = !types.is_reference(class)
                || types.as_array(class).is_some()
                || types.class_of(types.repr(class)) == Some(class);
            types.is_assignable(class, declared) == Ok(true) && is_object && types.layout(types.image(class)).is_ok()
        };
        for class in ids.filter(fits).collect::<Vec<_>>() {
            if !self.made.classes.insert(class) {
                continue;
            }
            self.add_globals(|ty, _| ty == types.image(class));
            let owners = images(types, class).filter(|&image| image != types.header().owner && class != types.string);
            for field in owners.flat_map(|owner| fields_of(types, owner)).filter(|field| self.used.contains(field)) {
                self.made.fields.insert(field);
                self.places.insert(types.field(field).declared);
            }
        }
    }

    fn add_methods(&mut self, declared: Ty) {
        let types = self.module.types;
        let Some(signature) = delegate_signature(types, declared) else { return };
        for op in self.constants.clone() {
            let Op::MethodId(method, is_virtual) = op else { continue };
            if fits_delegate(types, method, &signature) && self.made.methods.insert((method, is_virtual)) {
                let parameters = types.parameters(method).expect("it fits the delegate");
                // The signature counts the result, so here the first parameter is the delegate's target.
                if parameters.len() == signature.len() {
                    self.add_classes(if types.is_reference(parameters[0]) { parameters[0] } else { method.owner });
                }
            }
        }
    }
}

fn fields_of(types: &Types, owner: Ty) -> impl Iterator<Item = Field> + use<> {
    (0..types.layout_or_opaque(owner).fields.len() as u32).map(move |index| Field { owner, index })
}
