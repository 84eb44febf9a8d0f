//! Has the host read the fields of the objects that it passes, so that a copy's guard can test sizes and arrays that lie
//! in them. The copy gets the values as further parameters.
//!
//! Legality: in a kernel that is one loop, the code around the loop loads only fields that the kernel never assigns.

use super::{Geometry, Kernel};
use crate::analysis::ObjectField;
use crate::ir::{Access, Block, Builder, Module, Name, Op};
use crate::types::{Ty, authors_name};
use indexmap::IndexMap;

/// CUDA has room for 4,096 bytes of parameters.
const MAX_PARAMETER_BYTES: u32 = 2048;
const MAX_FIELD_BYTES: u32 = 32;

/// What the wrapper reads for one more parameter. It is zero if the object is null.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostField {
    /// The position of the parameter that is the object. That may be an earlier field.
    pub object: usize,
    pub offset: u32,
    ty: Ty,
}

pub fn read_fields_on_host(module: &Module, copy: &mut Kernel) {
    if copy.geometry != Geometry::Loop || !module.options.host.inspects_arguments {
        return;
    }
    let (types, id, mut fields) = (module.types, copy.id(), IndexMap::new());
    let variant = copy.variant.as_mut().expect("a copy has a guard");
    module.edit(id, |func| {
        let mut bytes: u32 = func.params().iter().map(|&param| types.size(func[param].ty).next_multiple_of(8)).sum();
        Builder::rewrite(module, func, |b, inst| {
            let (Op::Load(Access::Plain | Access::Speculative), ty) = (&b.func[inst].op, b.ty(inst)) else {
                return None;
            };
            let found = ObjectField::at(module, b.func, b.func[inst].args[0])?;
            let object = b.func.params().iter().position(|&param| param == found.object)?;
            let field = HostField { object, offset: found.offset, ty };
            if let Some(&param) = fields.get(&field) {
                return Some(param);
            }
            let size = Some(types.size(ty))
                .filter(|&size| size <= MAX_FIELD_BYTES && types.layout_or_opaque(ty).align <= 8)?;
            bytes = Some(bytes + size.next_multiple_of(8)).filter(|&bytes| bytes <= MAX_PARAMETER_BYTES)?;
            let own_name = authors_name(&types.field(found.innermost).name).to_owned();
            let name: Name = match b.func[found.object].name.as_deref() {
                Some(object) if object != "this" => format!("{object}_{own_name}").into(),
                _ => own_name.into(),
            };
            variant.guard.func.add_param(Block::ENTRY, ty, Some(name.clone()));
            Some(*fields.entry(field).or_insert(b.func.add_param(Block::ENTRY, ty, Some(name))))
        });
        crate::opt::simplify(module, func);
    });
    variant.fields = fields.into_keys().collect();
}
