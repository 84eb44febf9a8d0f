//! Finds, by types, through which values some code could store a pointer. It goes by the stores that the code has, so a graph
//! of objects that is only read cannot keep anything alive, wherever its references go.

use crate::analysis::reachable;
use crate::ir::{Effects, Function, Module, Op, Value};
use crate::types::{Field, Ty, TyKind, Types};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Links {
    /// The fields of classes that hold pointers, and that the code names.
    used: FxHashSet<Field>,
    assigned: FxHashSet<Field>,
    /// The types of the pointers that it stores into elements, or through a `ref`, which may be to any field.
    stored: FxHashSet<Ty>,
    /// Native code may store anything anywhere.
    is_open: bool,
}

/// Whether a value's type has any place for a pointer behind it.
pub fn has_places(types: &Types, ty: Ty) -> bool {
    match types.kind(ty) {
        TyKind::Pointer(inner) | TyKind::Array(inner, _) => {
            inner == Ty::VOID
                || types.holds_pointers(inner)
                || types.class_of_image(inner).is_some_and(|class| !types.is_sealed(class))
        }
        TyKind::Primitive(_) => false,
        _ => types.layout_or_opaque(ty).fields.iter().any(|field| has_places(types, field.ty)),
    }
}

/// The references and pointers inside a value.
fn pointers_in(types: &Types, ty: Ty) -> Vec<Ty> {
    match types.kind(ty) {
        TyKind::Pointer(_) | TyKind::Array(..) => vec![ty],
        TyKind::Primitive(_) => Vec::new(),
        _ => types.layout_or_opaque(ty).fields.iter().flat_map(|field| pointers_in(types, field.ty)).collect(),
    }
}

fn are_related(types: &Types, one: Ty, other: Ty) -> bool {
    let derives = |image: Ty, base: Ty| {
        std::iter::successors(Some(image), |&image| types.layout_or_opaque(image).base).any(|it| it == base)
    };
    derives(one, other) || derives(other, one)
}

/// Whether one place can be seen as both types, as an element of a covariant array can.
fn are_alike(types: &Types, one: Ty, other: Ty) -> bool {
    match (types.kind(one), types.kind(other)) {
        (TyKind::Array(one, _), TyKind::Array(other, _)) => are_alike(types, one, other),
        (TyKind::Pointer(one), TyKind::Pointer(other)) => match [one, other].map(|it| types.class_of_image(it)) {
            [Some(_), Some(_)] => are_related(types, one, other),
            [first, second] => first == second,
        },
        _ => one == other,
    }
}

impl Links {
    /// Of a function and all that it calls.
    pub fn find(module: &Module, func: &Function) -> Links {
        let mut links = Links::default();
        links.add(module, func);
        let callees: Vec<_> = func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect();
        reachable(module, &callees).into_iter().for_each(|id| links.add(module, &module.function(id)));
        links
    }

    fn add(&mut self, module: &Module, func: &Function) {
        let types = module.types;
        for data in func.insts().map(|inst| &func[inst]) {
            match &data.op {
                &Op::FieldAddress(field)
                    if types.class_of_image(field.owner).is_some() && types.holds_pointers(types.field(field).ty) =>
                {
                    self.used.insert(field);
                }
                Op::Store(_) if types.holds_pointers(func[data.args[1]].ty) && !func[data.args[1]].op.is_constant() => {
                    self.add_store(types, func, data.args[0])
                }
                Op::Native(native) if native.effects.any(Effects::FOREIGN) => self.is_open = true,
                Op::Native(native) if native.effects.any(Effects::WRITES) => {
                    let is_address = |arg: &&Value| types.pointee(func[**arg].ty).is_some();
                    data.args.iter().filter(is_address).for_each(|&arg| self.add_store(types, func, arg))
                }
                _ => {}
            }
        }
    }

    fn add_store(&mut self, types: &Types, func: &Function, address: Value) {
        let base = func.base(address);
        // Whoever asks knows the age of such memory.
        if matches!(func[base].op, Op::Slot(_) | Op::Allocate) {
            return;
        }
        let path = std::iter::successors(Some(address), |&step| (step != base).then(|| func[step].args[0]));
        let field = path.into_iter().find_map(|step| match func[step].op {
            Op::FieldAddress(field) => types.class_of_image(field.owner).map(|_| field),
            _ => None,
        });
        match field {
            Some(field) => _ = self.assigned.insert(field),
            None => {
                let seen_as = [address, func.uncast(address)].into_iter().filter_map(|it| types.pointee(func[it].ty));
                self.stored.extend(seen_as.flat_map(|place| pointers_in(types, place)))
            }
        }
    }

    /// Whether a pointer may be stored in the memory that a value leads to, at any depth.
    pub fn reach(&self, types: &Types, ty: Ty) -> bool {
        self.is_open || self.search(types, vec![ty])
    }

    /// Likewise, but through the pointers that are loaded from that memory.
    pub fn reach_beyond(&self, types: &Types, ty: Ty) -> bool {
        let places = pointers_in(types, ty).into_iter().flat_map(|pointer| self.places_behind(types, pointer));
        let loaded: Vec<_> = places.map(|(place, _)| place).collect();
        self.is_open || loaded.contains(&Ty::VOID) || self.search(types, loaded)
    }

    fn search(&self, types: &Types, mut work: Vec<Ty>) -> bool {
        let mut seen = FxHashSet::default();
        while let Some(ty) = work.pop() {
            for pointer in pointers_in(types, ty).into_iter().filter(|&pointer| seen.insert(pointer)) {
                for (place, is_assigned) in self.places_behind(types, pointer) {
                    let is_stored = |held| self.stored.iter().any(|&stored| are_alike(types, held, stored));
                    if is_assigned || place == Ty::VOID || pointers_in(types, place).into_iter().any(is_stored) {
                        return true;
                    }
                    work.push(place);
                }
            }
        }
        false
    }

    /// The types of the fields or elements that a pointer leads to, each with whether the code assigns it by name.
    fn places_behind(&self, types: &Types, pointer: Ty) -> Vec<(Ty, bool)> {
        let (TyKind::Pointer(inner) | TyKind::Array(inner, _)) = types.kind(pointer) else { return Vec::new() };
        if types.class_of_image(inner).is_none() {
            return vec![(inner, false)];
        }
        let fields = self.used.iter().filter(|field| are_related(types, field.owner, inner));
        fields.map(|field| (types.field(*field).ty, self.assigned.contains(field))).collect()
    }
}
