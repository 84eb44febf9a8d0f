//! Which field of which object an address is.

use crate::ir::{Function, Module, Op, Value};
use crate::types::Field;

/// A field that exists whenever the object is not null, so it can be read on any path.
pub struct ObjectField {
    pub object: Value,
    /// The class's own field, and the field of a struct in it, if the address goes on into one.
    pub outermost: Field,
    pub innermost: Field,
    /// From the start of the object's image.
    pub offset: u32,
}

impl ObjectField {
    pub fn at(module: &Module, func: &Function, mut address: Value) -> Option<ObjectField> {
        let (types, mut offset) = (module.types, 0);
        let Op::FieldAddress(innermost) = func[address].op else { return None };
        while let Op::FieldAddress(field) = func[address].op {
            address = func[address].args[0];
            offset += types.field(field).offset;
            let Some(owner) = types.class_of_image(field.owner) else { continue };
            // After a cast to a subclass, the field exists only on the paths where a test of the type has passed.
            let object = func.uncast(address);
            let is_derived = |class| types.is_assignable(class, owner).is_ok_and(|is_so| is_so);
            let has_field = matches!(func[object].op, Op::Param | Op::Load(_) | Op::Extract(_))
                && types.class_of(func[object].ty).is_some_and(is_derived);
            return (has_field && field != types.header()).then_some(ObjectField {
                object,
                outermost: field,
                innermost,
                offset,
            });
        }
        None
    }
}
