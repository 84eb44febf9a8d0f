//! Has the host read the fields of the objects that it passes, so that a copy's guard can test sizes and arrays that lie
//! in them. The copy gets the values as further parameters.
//!
//! Legality: in a kernel that is one loop, the code around the loop loads only fields and rows that the kernel never assigns.
//! In a step, no other step of its plan may assign them either.

use super::{Geometry, Kernel};
use crate::analysis::{ObjectField, element_of};
use crate::ir::{Access, Block, Builder, Function, Module, Name, Op, Value, has_cycle};
use crate::nest::Guard;
use crate::types::{Ty, authors_name};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

/// CUDA has room for 4,096 bytes of parameters.
const MAX_PARAMETER_BYTES: u32 = 2048;
const MAX_FIELD_BYTES: u32 = 32;

/// What the wrapper reads for one more parameter. It is zero if there is no such object or row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostField {
    /// The position of the parameter that holds it. That may be an earlier field.
    pub holder: usize,
    pub part: Part,
    pub ty: Ty,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// At this offset in an object.
    Field(u32),
    /// Of a jagged array. Its length often stands for that of all rows.
    FirstRow,
}

pub fn read_fields_on_host(module: &Module, copy: &mut Kernel) {
    if copy.geometry != Geometry::Loop || !module.options.host.inspects_arguments {
        return;
    }
    let (id, variant) = (copy.id(), copy.variant.as_mut().expect("a copy has a guard"));
    let mut reader = Reader { module, guard: &mut variant.guard, fields: IndexMap::new() };
    let is_as_sent = |func: &Function, load: Value| {
        let field = ObjectField::at(module, func, func[load].args[0]).filter(|_| copy.step.is_some());
        field.is_none_or(|field| !copy.fields.iter().any(|found| found.assigns && found.field == field.outermost))
    };
    module.edit(id, |func| {
        reader.replace_loads(func, is_as_sent);
        // The checks of a body that has loops will want these.
        if func.nests().any(|(_, nest)| nest.dims.len() > 1 || has_cycle(&module.function(nest.body))) {
            func.params().to_vec().into_iter().for_each(|param| _ = reader.first_row(func, param));
        }
        crate::opt::simplify(module, func);
    });
    variant.fields = reader.fields.into_keys().collect();
}

/// Likewise for a program, of the loads that give what the host sent.
pub fn read_fields_for_plan(
    module: &Module,
    func: &mut Function,
    is_as_sent: impl Fn(&Function, Value) -> bool,
) -> Vec<HostField> {
    if !module.options.host.inspects_arguments {
        return Vec::new();
    }
    // A row among a step's arguments would pass for an array that is no row.
    let guard = &mut Guard { knows_rows: false, ..Guard::new(func) };
    let mut reader = Reader { module, guard, fields: IndexMap::new() };
    reader.replace_loads(func, is_as_sent);
    reader.fields.into_keys().collect()
}

struct Reader<'a> {
    module: &'a Module<'a>,
    guard: &'a mut Guard,
    fields: IndexMap<HostField, Value>,
}

impl Reader<'_> {
    fn replace_loads(&mut self, func: &mut Function, is_as_sent: impl Fn(&Function, Value) -> bool) {
        let is_wanted = |&inst: &Value| {
            matches!(func[inst].op, Op::Load(Access::Plain | Access::Speculative)) && is_as_sent(func, inst)
        };
        let loads: FxHashSet<_> = func.insts().filter(is_wanted).collect();
        Builder::rewrite(self.module, func, |b, inst| {
            loads.contains(&inst).then(|| self.replace_load(b.func, inst))?
        });
    }

    fn replace_load(&mut self, func: &mut Function, load: Value) -> Option<Value> {
        let address = func[load].args[0];
        if let Some((array, None)) = element_of(self.module, func, address) {
            return self.first_row(func, array);
        }
        let found = ObjectField::at(self.module, func, address)?;
        let name = self.module.types.field(found.innermost).name;
        self.read(func, found.object, Part::Field(found.offset), func[load].ty, authors_name(&name))
    }

    fn first_row(&mut self, func: &mut Function, array: Value) -> Option<Value> {
        let (types, (row, 1)) = (self.module.types, self.module.types.as_array(func[array].ty)?) else { return None };
        let holds_numbers = types.as_array(row).is_some_and(|(element, _)| !types.holds_pointers(element));
        let param = (holds_numbers && self.guard.knows_rows)
            .then(|| self.read(func, array, Part::FirstRow, row, "first_row"))??;
        self.guard.first_rows.insert(array, param);
        Some(param)
    }

    fn read(&mut self, func: &mut Function, holder: Value, part: Part, ty: Ty, name: &str) -> Option<Value> {
        let types = self.module.types;
        let field = HostField { holder: func.params().iter().position(|&param| param == holder)?, part, ty };
        if let Some(&param) = self.fields.get(&field) {
            return Some(param);
        }
        let taken: u32 = func.params().iter().map(|&param| types.size(func[param].ty).next_multiple_of(8)).sum();
        if taken > MAX_PARAMETER_BYTES || types.size(ty) > MAX_FIELD_BYTES || types.layout_or_opaque(ty).align > 8 {
            return None;
        }
        let name: Name = match func[holder].name.as_deref() {
            Some(holder) if holder != "this" => format!("{holder}.{name}").into(),
            _ => name.into(),
        };
        self.guard.func.add_param(Block::ENTRY, ty, Some(name.clone()));
        Some(*self.fields.entry(field).or_insert(func.add_param(Block::ENTRY, ty, Some(name))))
    }
}
