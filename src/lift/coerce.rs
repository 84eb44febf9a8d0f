//! The conversions that IL leaves implicit: when a value is stored or passed, and where paths join.

use crate::ir::{Builder, Op, Value, eval};
use crate::problem;
use crate::types::Ty;

/// A small integer or a `bool` as the `int` that it is on IL's stack.
pub fn promote(b: &mut Builder, value: Value) -> Value {
    if b.ty(value).primitive().is_some() && b.ty(value).bits() < 32 { b.convert(value, Ty::I32) } else { value }
}

/// An integer or a pointer as an integer of at least `bits`, read and extended as signed or as unsigned.
pub fn view(b: &mut Builder, value: Value, bits: u32, signed: bool) -> Value {
    let value = promote(b, value);
    let own = b.convert(value, b.ty(value).with_sign(signed));
    b.convert(own, Ty::integer(bits.max(b.ty(own).bits()), signed))
}

/// Whether an array or a delegate is being used as an object, which it is not on the device.
pub fn is_misfit(b: &Builder, value: Value, declared: Ty) -> bool {
    let (types, ty) = (b.types(), b.ty(value));
    types.class_of(types.repr(declared)).is_some() && types.class_of(ty).is_none() && types.pointee(ty).is_none()
}

const CONCURRENT_DICTIONARY: &str = "System.Collections.Concurrent.ConcurrentDictionary`2";

pub fn coerce(b: &mut Builder, value: Value, declared: Ty) -> Value {
    let types = b.types();
    let (from, to) = (b.ty(value), types.repr(declared));
    let is_whole = |ty: Ty| ty.is_integer() || ty == Ty::BOOL;
    let is_pointer = |ty: Ty| types.pointee(ty).is_some();
    match (types.as_array(from), types.as_array(to)) {
        _ if from == to => value,
        _ if b.func.bits(value) == Some(0) && !from.is_float() => b.zero(to),
        _ if to == Ty::BOOL && is_whole(from) => b.is_set(value),
        _ if from.is_float() && to.is_float() || is_pointer(from) && is_pointer(to) => b.convert(value, to),
        _ if is_whole(from) && is_whole(to) && to.bits() <= from.bits().max(32) => b.convert(value, to),
        _ if (is_whole(from) || is_pointer(from)) && (is_whole(to) || is_pointer(to)) && types.class_of(to).is_none() => {
            let wide = view(b, value, 64, true);
            if to == Ty::BOOL { b.is_set(wide) } else { b.convert(wide, to) }
        }
        (Some((element, rank)), Some((to_element, to_rank))) if rank == to_rank && types.size(element) == types.size(to_element) => {
            b.convert_array(value, to)
        }
        // Its first lock is the array of all locks, for which any new object will do.
        (Some(_), None) if to == types.object_pointer() && types.is(b.func.method.owner, CONCURRENT_DICTIONARY) => {
            let gate = b.new_object(types.object);
            b.convert(gate, to)
        }
        _ => b.box_array(value, declared).unwrap_or_else(|| {
            let (from_name, to_name) = (types.display(from), types.display(declared));
            let problem = match is_misfit(b, value, declared) {
                true => problem!(
                    UnsupportedType,
                    "{} is not an object on the device, so it cannot become a '{to_name}'", types.display_reference(from);
                    "keep its own type, or use a generic parameter"
                ),
                false => problem!(InvalidIl, "a '{from_name}' is used as a '{to_name}'"),
            };
            b.ins(Op::Unrepresentable(problem), &[], to)
        }),
    }
}

/// A representation that holds each of these values, which meet at one place on the stack.
pub fn join(b: &Builder, values: &[Value]) -> Ty {
    let types = b.types();
    let is_null = |value: Value| b.func.bits(value) == Some(0) && b.ty(value) == types.object_pointer();
    let (constants, others): (Vec<Value>, Vec<Value>) =
        values.iter().partition(|&&value| is_null(value) || b.func.bits(value).is_some() && b.ty(value).is_integer());
    let joined = others.iter().map(|&value| b.ty(value)).reduce(|left, right| join_two(b, left, right));
    let holds = |ty: Ty, constant: Value| {
        if is_null(constant) || !b.types().is_scalar(ty) {
            return true;
        }
        let (least, greatest) = eval::range(ty);
        ty.bits() >= b.ty(constant).bits().max(32) || (least..=greatest).contains(&b.func.range(constant).0)
    };
    constants.iter().fold(joined.unwrap_or(b.ty(values[0])), |ty, &constant| {
        if holds(ty, constant) { ty } else { join_two(b, ty, b.ty(constant)) }
    })
}

fn join_two(b: &Builder, left: Ty, right: Ty) -> Ty {
    let types = b.types();
    let is_class = |ty: Ty| types.class_of(ty).is_some();
    if let (Some((left, rank)), Some((right, _))) = (types.as_array(left), types.as_array(right))
        && is_class(left)
        && is_class(right)
    {
        return types.array(join_two(b, left, right), rank);
    }
    match (types.class_of(left), types.class_of(right)) {
        _ if left == right => left,
        (Some(left), Some(right)) => types.repr(types.common_base(left, right)),
        _ if left.is_float() => Ty::F64,
        _ if left.primitive().is_none() => left,
        _ if right.primitive().is_none() => right,
        _ => Ty::integer(left.bits().max(right.bits()).max(32), true),
    }
}
