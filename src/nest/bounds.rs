//! Bounds checks for unchecked code, where an iteration runs that an earlier one's exception would have prevented.
//!
//! Legality: an index that is out of range means that an earlier iteration has thrown, or else that the program's
//! behaviour is undefined. Either way, the check may raise the one exception that the loop can raise anyway.

use super::legality::Facts;
use super::ranges::fixed_length;
use crate::analysis::unless_null;
use crate::ir::{Binary, Builder, Compare, Fault, Loc, Op, Value};
use crate::types::Ty;
use std::rc::Rc;

pub struct BoundsCheck {
    pub access: Value,
    /// These add up to the element's position.
    indices: Vec<Value>,
    length: Length,
}

enum Length {
    OfArray(Value),
    Fixed(u32),
}

impl BoundsCheck {
    /// For a load or a store whose address shows its array and its index.
    pub fn new(facts: &Facts, access: Value) -> Option<BoundsCheck> {
        let (func, types, mut indices) = (facts.loops.func, facts.module.types, Vec::new());
        let mut address = matches!(func[access].op, Op::Load(_) | Op::Store(_)).then(|| func[access].args[0])?;
        while let Op::FieldAddress(field) = func[address].op {
            address = types.class_of_image(field.owner).is_none().then(|| func[address].args[0])?;
        }
        let length = loop {
            let data = &func[address];
            address = match data.op {
                Op::Index => {
                    indices.push(data.args[1]);
                    data.args[0]
                }
                Op::Select => unless_null(func, address)?,
                Op::Extract(0) if types.as_array(func[data.args[0]].ty).is_some() => {
                    break Length::OfArray(data.args[0]);
                }
                _ => break Length::Fixed(fixed_length(facts, address)?),
            };
        };
        Some(BoundsCheck { access, indices, length })
    }

    /// Goes before the access. It reports the place of the check that it stands in for.
    pub fn build(&self, b: &mut Builder, fault: &Rc<Fault>, loc: Loc) {
        let is_narrow = matches!(self.indices[..], [index] if b.ty(index).bits() <= 32);
        let ty = if is_narrow { Ty::U32 } else { Ty::U64 };
        let position = self.indices.iter().fold(b.zero(ty), |sum, &index| {
            let index = b.convert(index, ty);
            b.binary(Binary::Add, sum, index)
        });
        let length = match self.length {
            Length::OfArray(array) => b.element_count(array),
            Length::Fixed(count) => b.constant(ty, count.into()),
        };
        let length = b.convert(length, ty);
        let is_outside = b.compare(Compare::Ge, position, length);
        let own = std::mem::replace(&mut b.loc, loc);
        b.ins(Op::Fault(fault.clone()), &[is_outside], Ty::VOID);
        b.loc = own;
    }
}
