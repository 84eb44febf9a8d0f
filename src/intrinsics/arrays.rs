//! `System.Array`, and constant data. An array is not an object on the device, so none of this has usable IL.

use super::{Call, Expansion, memory};
use crate::diag::Result;
use crate::ir::{Binary, Builder, Compare, Global, Op, Value};
use crate::refuse;
use crate::types::{FieldRef, Ty};

/// Up to this many elements of a literal are stored one by one, which lets them fold.
const MAX_STORED: u64 = 64;

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        ("Array", "Empty", []) => {
            let (element, _) = types.as_array(result).expect("it returns an array");
            let fields = [constant(b, element, &vec![0; types.layout(element)?.size as usize]), b.int(0)];
            b.array_of(result, &fields)
        }
        ("GC", "AllocateUninitializedArray" | "AllocateArray", &[length, _]) => b.new_array(result, &[length])?,
        ("Runtime.CompilerServices.RuntimeHelpers", "CreateSpan", &[handle]) => {
            let Some(element) = types.layout(result)?.fields.first().and_then(|data| types.pointee(data.ty)) else {
                refuse!(UnsupportedType, "this version of .NET has a Span<T> that we do not know")
            };
            let field = handled_field(b, handle)?;
            let count = types.layout(types.field_type(field)?)?.size / types.size(element);
            let fields = [constant_data(b, field, element, count.into())?, b.int(count as i32)];
            b.ins(Op::Aggregate, &fields, result)
        }
        ("Runtime.CompilerServices.RuntimeHelpers", "InitializeArray", &[array, handle]) => {
            initialize(b, array, handle)?
        }
        ("Runtime.InteropServices.MemoryMarshal", "GetArrayDataReference", &[array])
            if types.as_array(b.ty(array)).is_some() =>
        {
            b.check_null(array)?;
            let data = b.extract(array, 0);
            b.convert(data, result)
        }
        ("Array" | "Buffer", _, &[array, ..])
            if types.as_array(b.ty(array)).is_some() && types.items(call.method.arguments).is_empty() =>
        {
            return expand_member(call, array);
        }
        _ => return Ok(None),
    }))
}

fn expand_member(call: &mut Call, array: Value) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let b = &mut *call.b;
    let (element, rank) = types.as_array(b.ty(array)).expect("checked by the caller");
    if call.signature.has_this {
        b.check_null(array)?;
    }
    for &argument in &call.args[call.signature.has_this.into()..] {
        if types.as_array(b.ty(argument)).is_some() {
            b.check_null_as(argument, "ArgumentNullException")?;
        }
    }
    let (zero, count) = (b.int(0), b.element_count(array));
    let value = match (call.name, &call.args[1..]) {
        ("get_Length", []) if rank > 1 => {
            let is_huge = b.compare_with(Compare::Gt, count, i32::MAX as u64);
            let text = "The array has {} elements, which is too many for Length; use LongLength.";
            b.fault_if(is_huge, "OverflowException", text, &[count]).map(|()| count)?
        }
        ("get_Length" | "get_LongLength" | "get_NativeLength", []) => count,
        ("get_Rank", []) => b.int(rank as i32),
        ("GetLength" | "GetLongLength", &[dimension]) => length(b, array, rank, dimension)?,
        ("GetLowerBound", &[dimension]) => length(b, array, rank, dimension).map(|_| zero)?,
        ("GetUpperBound", &[dimension]) => {
            length(b, array, rank, dimension).map(|length| b.binary_with(Binary::Sub, length, 1))?
        }
        ("Clone", []) => {
            let lengths: Vec<_> = (1..=rank).map(|field| b.extract(array, field)).collect();
            let clone = b.new_array(b.ty(array), &lengths)?;
            copy(b, (array, zero), (clone, zero), count)?;
            // Left as an array, for the cast that follows.
            return Ok(Some(b.typed_like(clone, array)));
        }
        ("Clear", range) => {
            let (start, count) = if let &[start, count] = range { (start, count) } else { (zero, count) };
            let (data, value) = (slice(b, array, start, count, 1, "IndexOutOfRangeException")?, b.zero(element));
            memory::fill(b, data, count, value)?
        }
        ("Copy", &[to, count]) => copy(b, (array, zero), (to, zero), count)?,
        ("Copy" | "ConstrainedCopy", &[start, to, at, count]) => copy(b, (array, start), (to, at), count)?,
        ("CopyTo", &[to, at]) => copy(b, (array, zero), (to, at), count)?,
        ("ByteLength", []) if element.primitive().is_some() => {
            let count = b.convert(count, Ty::I64);
            let bytes = b.binary_with(Binary::Mul, count, types.size(element).into());
            let is_huge = b.compare_with(Compare::Gt, bytes, i32::MAX as u64);
            b.fault_if(is_huge, "OverflowException", "", &[]).map(|()| bytes)?
        }
        ("BlockCopy", &[start, to, at, count]) if types.as_array(b.ty(to)).is_some() => {
            let [from, to] = [(array, start), (to, at)].map(|(array, start)| {
                let (element, _) = types.as_array(b.ty(array)).expect("both are arrays");
                slice(b, array, start, count, types.size(element), "ArgumentException")
            });
            memory::move_bytes(b, to?, from?, count)
        }
        _ => refuse!(
            UnsupportedOperation,
            "'{}' treats an array as an object; use its generic overload, or a Span<T>",
            call.display()
        ),
    };
    Ok(Some(b.convert(value, result)))
}

fn length(b: &mut Builder, array: Value, rank: u32, dimension: Value) -> Result<Value> {
    let unsigned = b.convert(dimension, Ty::U32);
    let is_outside = b.compare_with(Compare::Ge, unsigned, rank.into());
    b.fault_if(is_outside, "IndexOutOfRangeException", "The array does not have the dimension {}.", &[dimension])?;
    let first = b.extract(array, 1);
    Ok((1..rank).fold(first, |otherwise, candidate| {
        let (is_it, length) =
            (b.compare_with(Compare::Eq, dimension, candidate.into()), b.extract(array, candidate + 1));
        b.select(is_it, length, otherwise)
    }))
}

/// The start of a checked range of an array. With a `scale` above 1, the range is in bytes.
fn slice(b: &mut Builder, array: Value, start: Value, count: Value, scale: u32, exception: &str) -> Result<Value> {
    let total = b.element_count(array);
    let [first, wanted, total] = [start, count, total].map(|value| b.convert(value, Ty::I64));
    let either = b.binary(Binary::Or, first, wanted);
    let is_negative = b.compare_with(Compare::Lt, either, 0);
    let of_negative = if exception == "ArgumentException" { "ArgumentOutOfRangeException" } else { exception };
    b.fault_if(is_negative, of_negative, "", &[])?;
    let total = b.binary_with(Binary::Mul, total, scale.into());
    let room = b.binary(Binary::Sub, total, first);
    let is_too_long = b.compare(Compare::Gt, wanted, room);
    b.fault_if(
        is_too_long,
        exception,
        "{} elements from index {} do not fit in an array of {}.",
        &[count, start, total],
    )?;
    let data = b.extract(array, 0);
    let data = if scale > 1 { b.cast_pointer(data, Ty::U8) } else { data };
    Ok(b.index(data, start))
}

fn copy(b: &mut Builder, (from, start): (Value, Value), (to, at): (Value, Value), count: Value) -> Result<Value> {
    if b.ty(from) != b.ty(to) {
        refuse!(
            UnsupportedOperation,
            "on the device, arrays are copied only to arrays of the same type; copy the elements in a loop"
        );
    }
    let (source, target) =
        (slice(b, from, start, count, 1, "ArgumentException")?, slice(b, to, at, count, 1, "ArgumentException")?);
    if let Some((is_narrower, _)) = b.has_narrower_type(to) {
        let (zero, one) = (b.zero(b.ty(count)), b.constant(b.ty(count), 1));
        let tested = b.select(is_narrower, count, zero);
        b.counted_loop(crate::ir::LoopKind::Generated, [zero, tested, one], |b, index| {
            let address = b.index(source, index);
            let element = b.load(address);
            b.check_array_store(to, element, "InvalidCastException")
        })?;
    }
    memory::copy(b, target, source, count)
}

fn initialize(b: &mut Builder, array: Value, handle: Value) -> Result<Value> {
    let (Some((element, _)), field) = (b.types().as_array(b.ty(array)), handled_field(b, handle)?) else {
        refuse!(InvalidIl, "InitializeArray needs an array");
    };
    let total = b.element_count(array);
    let Some(count) = b.func.bits(total) else {
        refuse!(InvalidIl, "InitializeArray needs an array of a constant length")
    };
    let (from, to) = (constant_data(b, field, element, count)?, b.extract(array, 0));
    let one = |b: &mut Builder, index: Value| {
        let (source, target) = (b.index(from, index), b.index(to, index));
        let value = b.load(source);
        b.store(target, value);
        Ok(())
    };
    let (zero, step) = (b.zero(b.ty(total)), b.constant(b.ty(total), 1));
    if count > MAX_STORED {
        b.counted_loop(crate::ir::LoopKind::Generated, [zero, total, step], one)?;
    } else {
        for index in 0..count {
            let index = b.int(index as i32);
            one(b, index)?;
        }
    }
    Ok(b.nothing())
}

fn handled_field(b: &Builder, handle: Value) -> Result<FieldRef> {
    match b.func[handle].op {
        Op::FieldHandle(field) => Ok(field),
        _ => refuse!(UnsupportedOperation, "a field handle must be a constant on the device"),
    }
}

/// The address of the data that the assembly holds for a field, as `count` elements.
pub fn constant_data(b: &mut Builder, field: FieldRef, element: Ty, count: u64) -> Result<Value> {
    let assembly = b.types().assembly(field.def);
    let size = count.saturating_mul(b.types().size(element).into());
    match assembly.field_data(field.def.row()).and_then(|data| data.get(..size as usize)) {
        Some(bytes) if element.primitive().is_some() && !bytes.is_empty() => Ok(constant(b, element, bytes)),
        _ => refuse!(InvalidIl, "the constant data of '{}' is missing", b.types().display_field(field)),
    }
}

fn constant(b: &mut Builder, ty: Ty, bytes: &[u8]) -> Value {
    let count = Some(bytes.len() as u32 / b.types().size(ty));
    let global = Global {
        name: "table".into(),
        ty,
        count,
        bytes: bytes.to_vec(),
        links: Default::default(),
        in_constant_memory: false,
    };
    b.global(b.module.literal(global))
}
