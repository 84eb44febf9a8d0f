//! `Memory<T>`, `ReadOnlyMemory<T>` and `ArraySegment<T>`, where their IL takes an array for an object. On the device, a
//! memory is always over an array.

use super::{Call, Expansion};
use crate::diag::Result;
use crate::ir::{Binary, Builder, Compare, Op, Value};
use crate::refuse;
use crate::types::{FieldRef, Ty};

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    if let ("ThrowHelper", "ThrowArraySegmentCtorValidationFailedExceptions", &[array, offset, count]) =
        (class, call.name, call.args)
    {
        return reject_segment(call.b, array, offset, count).map(Some);
    }
    let (types, owner, result) = (call.types(), call.method.owner, call.result());
    if types.memory_element(owner).is_none() {
        return Ok(None);
    }
    let (layout, parameters) = (types.layout(owner)?, &call.signature.parameters);
    let array = match &layout.fields[..] {
        [array, start, length] if types.as_array(array.ty).is_some() && [start.ty, length.ty] == [Ty::I32; 2] => array,
        _ => refuse!(UnsupportedType, "this version of .NET has a Memory<T> that we do not know"),
    };
    let b = &mut *call.b;
    Ok(Some(match (call.name, call.args) {
        ("get_Span", &[this]) => {
            array.def.into_iter().for_each(|def| b.func.named_fields.add_read(FieldRef { def, owner }));
            let memory = b.load(this);
            let [array, start, length] = [0, 1, 2].map(|field| b.extract(memory, field));
            // The top bit says that the array is pinned.
            let (data, start) = (b.extract(array, 0), b.binary_with(Binary::And, start, i32::MAX as u64));
            let first = b.index(data, start);
            b.ins(Op::Aggregate, &[first, length], result)
        }
        (".ctor", &[this, held, start, length]) if parameters[0] == types.object && b.ty(held) == array.ty => {
            let memory = b.ins(Op::Aggregate, &[held, start, length], owner);
            b.store(this, memory)
        }
        (".ctor", _) if types.category(parameters[0]).is_some() => refuse!(
            UnsupportedOperation,
            "a kernel can make a Memory<T> only of an array";
            "use a span, or make it on the host"
        ),
        ("Pin" | "GetHashCode" | "ToString", _) => {
            refuse!(UnsupportedOperation, "'{}' cannot run on the device", call.display(); "use its Span")
        }
        _ => return Ok(None),
    }))
}

fn reject_segment(b: &mut Builder, array: Value, offset: Value, count: Value) -> Result<Value> {
    let (is_set, either) = (b.is_set(array), b.binary(Binary::Or, offset, count));
    let (is_null, is_negative, always) = (b.not(is_set), b.compare_with(Compare::Lt, either, 0), b.bool(true));
    let text = "The array has no segment of {} elements from index {}.";
    b.fault_if(is_null, "ArgumentNullException", "", &[])?;
    b.fault_if(is_negative, "ArgumentOutOfRangeException", text, &[count, offset])?;
    b.fault_if(always, "ArgumentException", text, &[count, offset]).map(|()| b.nothing())
}
