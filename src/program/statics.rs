//! Decides which static fields are constants, and makes their data.
//!
//! A field is compiled in only if the host can never come to hold a different value. The runtime sends the others with
//! each launch, so they are right too, only slower.

use super::host_writes::{HostWrites, may_write_unseen};
use super::{Program, initializers};
use crate::analysis::Users;
use crate::interp::{self, Memory};
use crate::ir::{Global, GlobalId, Op, eval};
use crate::opt;
use crate::types::{Category, FieldRef, Flavor, Storage, Ty, TyKind, authors_name};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Larger tables would slow the C++ compiler more than sending them slows a launch.
const MAX_TABLE_BYTES: u64 = 1 << 20;
/// `ConstantLocation.GlobalMemory`.
const GLOBAL_MEMORY: u64 = 1;

impl Program<'_> {
    pub(super) fn evaluate(&self, field: FieldRef) -> Option<GlobalId> {
        let (types, declared) = (self.module.types, self.module.types.field_type(field).ok()?);
        let is_marked = types.attribute(field.def, "HybridConstant").is_some();
        let is_readonly = types.assembly(field.def).field(field.def.row()).is_readonly();
        // Upstream's runtime cannot send the field, so any proof will do. With the application at hand, we see every use.
        let cannot_be_sent = !self.module.options.host.sends_statics;
        let is_promised = || is_marked || cannot_be_sent && types.loader.runtime_config().is_some();
        let needs_proof = !types.is_library(field.owner) && (types.as_array(declared).is_some() || !is_readonly);
        let may_be_constant = is_readonly || is_marked || cannot_be_sent && needs_proof;
        if !may_be_constant || self.is_symbol(field) || needs_proof && !self.is_never_changed(field, is_promised()) {
            return None;
        }
        let value = self.initial_value(field)?;
        if let Some(&Op::Global(target)) = self.module.global(value).links.get(&0)
            && types.is_reference(declared)
            && types.repr(declared) != Ty::DELEGATE
            && self.module.string_units(target).is_none()
        {
            self.module.provenance.add_origin(target, field);
        }
        Some(value)
    }

    /// Whether the host may set the field's copy in the satellite, with upstream's `CopyToSymbol`.
    pub fn is_symbol(&self, field: FieldRef) -> bool {
        !self.module.options.host.sends_statics
            && self.module.types.attribute(field.def, "HybridConstant").is_some()
            && self.application().own.iter().any(|&id| self.host_writes(id).copies_to_symbols)
    }

    /// Whether some method other than the static constructor may assign the field itself.
    pub fn is_assigned(&self, field: FieldRef) -> bool {
        self.possible_writers(field).iter().any(|writes| writes.exposed.contains(&field.def))
    }

    /// Whether only its own assembly can name a field.
    fn is_hidden(&self, field: FieldRef) -> bool {
        let assembly = self.module.types.assembly(field.def);
        let row = assembly.field(field.def.row());
        row.is_private() || row.is_internal() && assembly.own_attribute("InternalsVisibleTo").is_none()
    }

    fn possible_writers(&self, field: FieldRef) -> Vec<Rc<HostWrites>> {
        match self.is_hidden(field) {
            true => vec![self.host_writes(field.def.assembly)],
            false => self.application().dependents(field.def.assembly).map(|id| self.host_writes(id)).collect(),
        }
    }

    /// What a class's static constructor leaves behind, if we can run it.
    pub(super) fn interpreted(&self, class: Ty) -> Option<Rc<interp::Outcome>> {
        self.initialized.get_acyclic(class, || None, || interp::initialize(self.module, self, class).map(Rc::new))
    }

    /// What the static constructor leaves in a field.
    pub fn initial_value(&self, field: FieldRef) -> Option<GlobalId> {
        let (module, types) = (self.module, self.module.types);
        let (declared, is_library) = (types.field_type(field).ok()?, types.is_library(field.owner));
        let constant = types.attribute(field.def, "HybridConstant");
        let name: Rc<str> = authors_name(&types.field_name(field)).into();
        let in_constant_memory = types.flavor == Flavor::Cuda
            && constant.as_ref().is_some_and(|found| found.number("Location", 0) != Some(GLOBAL_MEMORY));
        let mut global = Global {
            name,
            ty: types.repr(declared),
            count: None,
            bytes: vec![0; 8],
            links: BTreeMap::new(),
            in_constant_memory,
        };
        if field.owner == types.string && declared == types.string {
            global.links.insert(0, Op::Global(module.string_literal(&[])));
            return Some(module.add_global(global));
        }
        // It is only asked whether it is enabled.
        if is_library && types.derives_from(declared, "System.Diagnostics.Tracing.EventSource") {
            global.links.insert(0, Op::Global(module.object_literal("no_events", types.object, &[])));
            return Some(module.add_global(global));
        }
        let has_elements = types.as_array(declared).is_some();
        let outcome = self.interpreted(field.owner).or_else(|| self.initialize_alone(field).map(Rc::new))?;
        let address = *outcome.statics.get(&field)?;
        // Whoever else holds the array could change it.
        if has_elements && !is_library && outcome.memory.count_references(outcome.memory.word(address)?) > 1 {
            return None;
        }
        Exporter { program: self, memory: &outcome.memory, is_library, depth: 0 }.fill(
            global,
            address,
            declared,
            has_elements,
        )
    }

    /// Upstream's runtime cannot send a field whose neighbours need the host, so we run its initialiser without theirs.
    fn initialize_alone(&self, field: FieldRef) -> Option<interp::Outcome> {
        let (module, types) = (self.module, self.module.types);
        let is_wanted = !module.options.host.sends_statics && !types.is_library(field.owner);
        let found = is_wanted.then(|| initializers::find(types, field))??;
        let code = crate::lift::lift_part(module, self.intrinsics, found.constructor, Some(found.range));
        interp::initialize_field(module, self, field, &code, &found.later)
    }

    fn is_never_changed(&self, field: FieldRef, is_promised: bool) -> bool {
        let (module, types) = (self.module, self.module.types);
        if !is_promised && !self.is_hidden(field) {
            return false;
        }
        let writers = self.possible_writers(field);
        let mut methods: Vec<_> =
            writers.iter().filter_map(|writes| writes.mentions.get(&field.def)).flatten().copied().collect();
        methods.dedup();
        let is_hiding = |op: &Op| matches!(op, Op::Unsupported(_) | Op::Unrepresentable(_));
        let only_reads = |&method: &crate::types::Method| {
            if types.is_open(method.owner) || types.signature(method).is_ok_and(|signature| signature.generic_count > 0)
            {
                return false;
            }
            if may_write_unseen(types, method, field) {
                return false;
            }
            let mut func = crate::lift::lift(module, self.intrinsics, method);
            // What we cannot compile drops its operands, and so hides what it does with them.
            // The host may also run code that is not here at all, such as a `finally` after a `throw`.
            if func.has(is_hiding) || !func.operands().any(|value| func[value].op == Op::Static(field)) {
                return false;
            }
            self.aside(|| opt::optimize(module, self, &mut func));
            let address = func.operands().find(|&value| func[value].op == Op::Static(field));
            address.is_none_or(|address| {
                let usage = Users::new(module, &func).trace(address).usage;
                !usage.may_write() && !usage.returns && !func.has(is_hiding)
            })
        };
        let is_plain = types.field_type(field).and_then(|declared| types.holds_references(declared)) == Ok(false);
        let is_only_loaded = is_plain && !self.is_assigned(field);
        is_only_loaded || methods.iter().all(only_reads)
    }
}

/// Copies from the interpreter's memory into globals. Gives `None` for anything that can change or has an identity.
struct Exporter<'a> {
    program: &'a Program<'a>,
    memory: &'a Memory,
    is_library: bool,
    depth: u32,
}

impl Exporter<'_> {
    fn fill(&mut self, mut global: Global, address: u64, declared: Ty, may_be_array: bool) -> Option<GlobalId> {
        let (module, types) = (self.program.module, self.program.module.types);
        let size = types.layout(global.ty).ok()?.size;
        let total = Some(u64::from(size) * u64::from(global.count.unwrap_or(1)))
            .filter(|&total| total <= MAX_TABLE_BYTES && self.depth < 32)?;
        global.bytes = self.memory.read(address, total)?.to_vec();
        self.depth += 1;
        for index in 0..if global.ty.primitive().is_some() && declared.primitive().is_some() {
            0
        } else {
            global.count.unwrap_or(1)
        } {
            self.link(&mut global, index * size, declared, may_be_array)?;
        }
        self.depth -= 1;
        Some(module.add_global(global))
    }

    /// Finds the references in the value at an offset.
    fn link(&mut self, global: &mut Global, offset: u32, declared: Ty, may_be_array: bool) -> Option<()> {
        let types = self.program.module.types;
        let word = |offset: u32| eval::from_bytes(Ty::U64, &global.bytes[offset as usize..]);
        let target = match (types.kind(declared), types.kind(types.repr(declared))) {
            (TyKind::Primitive(_), _) => return Some(()),
            _ if matches!(types.category(declared), Some(Category::Enum(_))) => return Some(()),
            (TyKind::Image(_), _) | (_, TyKind::Named(..)) => {
                return self.link_fields(global, offset, types.repr(declared));
            }
            _ if word(offset) == 0 && types.repr(declared) != Ty::DELEGATE => return Some(()),
            (TyKind::Array(element, rank), _) if may_be_array || self.is_library => {
                // An array that is held as a wider type is left to the runtime, which knows the id of its own.
                let narrower = types.narrower_type_field(types.repr(declared));
                if narrower.is_some_and(|_| word(offset + types.size(types.repr(declared)) - 8) != 0) {
                    return None;
                }
                let lengths = (0..rank)
                    .map(|dimension| eval::from_bytes(Ty::U32, &global.bytes[(offset + 8 + 4 * dimension) as usize..]));
                let (data, count) = (word(offset), lengths.product::<u64>() as u32);
                let table = Global {
                    ty: types.repr(element),
                    count: Some(count.max(1)),
                    links: BTreeMap::new(),
                    ..global.clone()
                };
                let empty = || Global { bytes: vec![0; types.size(table.ty) as usize], ..table.clone() };
                Op::Global(if count == 0 {
                    self.program.module.add_global(empty())
                } else {
                    self.fill(table, data, element, false)?
                })
            }
            (_, TyKind::Delegate) => {
                let method = word(offset + 8);
                global.links.extend((method != 0).then(|| Some((offset + 8, self.memory.unlink(method)?))).flatten());
                return self.link(global, offset, types.object, false);
            }
            (_, TyKind::Primitive(_)) => self.memory.unlink(word(offset))?,
            (TyKind::Named(..), TyKind::Pointer(_)) => {
                self.memory.unlink(word(offset)).or_else(|| self.object(word(offset), &global.name))?
            }
            _ => return None,
        };
        global.links.insert(offset, target);
        Some(())
    }

    fn link_fields(&mut self, global: &mut Global, offset: u32, ty: Ty) -> Option<()> {
        let types = self.program.module.types;
        let layout = types.layout(ty).ok().filter(|layout| {
            !matches!(layout.storage, Storage::Native(_)) || layout.fields.iter().all(|field| field.count.is_none())
        })?;
        if let Some(base) = layout.base {
            self.link_fields(global, offset, base)?;
        }
        for field in &layout.fields {
            let is_mutable = field.def.is_some_and(|def| !types.assembly(def).field(def.row()).is_readonly());
            if layout.base.is_some() && is_mutable {
                return None;
            }
            for index in 0..field.count.unwrap_or(1) {
                self.link(global, offset + field.offset + index * types.size(field.ty), field.declared, false)?;
            }
        }
        Some(())
    }

    /// The host can pass one of the user's objects to a kernel, where a copy of it would not be the same object.
    fn object(&mut self, address: u64, name: &Rc<str>) -> Option<Op> {
        let types = self.program.module.types;
        let class = self
            .memory
            .class_at(address)
            .filter(|&class| types.is_reference(class) && (self.is_library || types.is_generated(class)))?;
        let (ty, links) = (types.image(class), [(0, Op::TypeId(class))].into());
        let name = if types.is_generated(class) { "lambdas".into() } else { name.clone() };
        self.fill(
            Global { name, ty, count: None, bytes: Vec::new(), links, in_constant_memory: false },
            address,
            ty,
            false,
        )
        .map(Op::Global)
    }
}
