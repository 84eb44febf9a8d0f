//! Pointers and raw memory: `Unsafe`, and the leaves under `Span<T>`.

use super::helpers::call_helper;
use super::{Call, Expansion, vectors};
use crate::diag::Result;
use crate::ir::{Access, Binary, Builder, Compare, Effects, Op, Value};
use crate::refuse;
use crate::types::Ty;

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let element = call.type_arguments().first().map(|&ty| types.repr(ty));
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        ("Runtime.CompilerServices.Unsafe", ..) => return expand_unsafe(call),
        ("Span`1" | "ReadOnlySpan`1", "get_Item", &[span, index]) => {
            let (data, length) = span_parts(b, span)?;
            b.check_index(index, length)?;
            b.index(data, index)
        }
        ("Span`1", "Clear" | "Fill", &[span, ref value @ ..]) => {
            let (data, length) = span_parts(b, span)?;
            let value = value.first().copied().unwrap_or_else(|| b.zero(b.pointee(data)));
            fill(b, data, length, value)?
        }
        ("SpanHelpers", "Fill", &[data, count, value]) => fill(b, data, count, value)?,
        ("Buffer", "Memmove", &[to, from, count]) if element.is_some() => copy(b, to, from, count)?,
        ("Buffer" | "SpanHelpers", "Memmove", &[to, from, count]) => move_bytes(b, to, from, count),
        ("SpanHelpers", "ClearWithoutReferences", &[data, count]) => {
            let zero = b.zero(Ty::U8);
            fill_bytes(b, data, zero, count)
        }
        ("Buffers.SharedArrayPool`1" | "Buffers.ConfigurableArrayPool`1", "Rent" | "Return", [_, args @ ..]) => {
            call_helper(b, "Pools", call.name, &types.arguments(call.method.owner), args)?
        }
        ("Threading.Volatile", "Read", &[address]) if types.is_scalar(result) => {
            b.ins(Op::Load(Access::Volatile), &[address], result)
        }
        // A full fence: the volatile load holds back what follows it, but not the stores that came before.
        ("Threading.Interlocked", "Read", &[address]) => {
            b.native("__threadfence", Effects::MEMORY, &[], Ty::VOID);
            b.ins(Op::Load(Access::Volatile), &[address], result)
        }
        ("Threading.Volatile", "Write", &[address, value]) if types.is_scalar(b.ty(value)) => {
            b.ins(Op::Store(Access::Volatile), &[address, value], Ty::VOID)
        }
        ("Threading.Volatile", "ReadBarrier" | "WriteBarrier", []) => {
            b.native("__threadfence", Effects::MEMORY, &[], Ty::VOID)
        }
        // The generic overloads, on objects and enums, are those on integers of the same size.
        ("Threading.Interlocked", "Exchange" | "CompareExchange", &[address, ref values @ ..])
            if element.is_some() && types.is_scalar(result) =>
        {
            let bits = if result.is_float() { result } else { Ty::integer(result.bits(), result.bits() > 8) };
            let mut args = vec![b.cast_pointer(address, bits)];
            args.extend(values.iter().map(|&value| b.convert(value, bits)));
            let name =
                if values.len() == 1 { "hyb::interlocked_exchange" } else { "hyb::interlocked_compare_exchange" };
            let old = b.native(name, Effects::MEMORY, &args, bits);
            b.reinterpret(old, result)
        }
        _ => return Ok(None),
    }))
}

/// An array or a delegate is two words, which no instruction moves at once.
pub fn check_atomic(call: &Call, class: &str) -> Result<()> {
    let mut moved = call.args.iter().map(|&arg| call.b.ty(arg)).chain([call.result()]);
    if matches!(class, "System.Threading.Interlocked" | "System.Threading.Volatile")
        && moved.any(|ty| ty == Ty::DELEGATE || call.types().as_array(ty).is_some())
    {
        refuse!(
            UnsupportedOperation,
            "'{}' cannot move an array or a delegate in one step on the device; keep it in an object, and move that",
            call.display()
        );
    }
    Ok(())
}

fn expand_unsafe(call: &mut Call) -> Expansion {
    let (types, result, arguments) = (call.types(), call.result(), call.type_arguments());
    let element = arguments.first().map_or(Ty::U8, |&ty| types.repr(ty));
    let size = types.layout(element)?.size;
    let b = &mut *call.b;
    // Fields of one type then go by the names of the other's.
    if arguments.len() == 2 && arguments.iter().all(|&ty| types.holds_references(ty) == Ok(true)) {
        arguments.iter().for_each(|&ty| b.func.named_fields.add_whole(types, ty));
    }
    let access = if call.name.ends_with("Unaligned") { Access::Unaligned } else { Access::Plain };
    Ok(Some(match (call.name, call.args) {
        ("As" | "AsRef" | "AsPointer", &[value]) => match (b.ty(value), types.as_array(result)) {
            (from, _) if from == result => value,
            (from, None) if types.is_scalar(from) && types.is_scalar(result) => b.convert(value, result),
            (from, Some(_)) if types.is_scalar(from) => {
                let address = b.unboxed(value, arguments[0]);
                b.load(address)
            }
            (from, _) => refuse!(
                UnsupportedOperation,
                "Unsafe.As cannot make a '{}' of a '{}' on the device",
                types.display(result),
                types.display(from)
            ),
        },
        ("Add" | "Subtract" | "AddByteOffset" | "SubtractByteOffset", &[pointer, mut count]) => {
            if call.name.starts_with("Subtract") {
                let wide = b.convert(count, Ty::I64);
                count = b.ins(Op::Negate, &[wide], Ty::I64);
            }
            let pointer = b.cast_pointer(pointer, element);
            let moved =
                if call.name.ends_with("Offset") { b.offset_bytes(pointer, count) } else { b.index(pointer, count) };
            b.convert(moved, result)
        }
        ("ByteOffset", &[from, to]) => {
            let (from, to) = (b.convert(from, Ty::I64), b.convert(to, Ty::I64));
            b.binary(Binary::Sub, to, from)
        }
        ("AreSame", &[left, right]) => b.compare(Compare::Eq, left, right),
        ("IsAddressLessThan", &[left, right]) => b.compare(Compare::Lt, left, right),
        ("IsAddressGreaterThan", &[left, right]) => b.compare(Compare::Gt, left, right),
        ("IsNullRef", &[pointer]) => b.compare_with(Compare::Eq, pointer, 0),
        ("NullRef" | "SkipInit", _) => b.zero(result),
        ("SizeOf", []) => b.int(size as i32),
        ("BitCast", &[value]) if types.layout(result)?.size == size => b.reinterpret(value, result),
        ("BitCast", _) => {
            let always = b.bool(true);
            b.fault_if(always, "NotSupportedException", "", &[])?;
            b.zero(result)
        }
        ("Read" | "ReadUnaligned", &[address]) => {
            let address = b.cast_pointer(address, element);
            vectors::load(b, address, element, access)
        }
        ("Write" | "WriteUnaligned", &[address, value]) => {
            let address = b.cast_pointer(address, element);
            vectors::store(b, address, value, access)
        }
        ("Copy", &[to, from]) => {
            let (to, from) = (b.cast_pointer(to, element), b.cast_pointer(from, element));
            let value = b.load(from);
            b.store(to, value)
        }
        ("CopyBlock" | "CopyBlockUnaligned", &[to, from, count]) => move_bytes(b, to, from, count),
        ("InitBlock" | "InitBlockUnaligned", &[to, byte, count]) => fill_bytes(b, to, byte, count),
        ("Unbox", &[object]) => b.unboxed(object, arguments[0]),
        _ => return Ok(None),
    }))
}

/// The pointer and the length of the span at an address.
pub fn span_parts(b: &mut Builder, span: Value) -> Result<(Value, Value)> {
    let owner = b.pointee(span);
    if !matches!(&b.types().layout(owner)?.fields[..], [_, length] if length.ty == Ty::I32) {
        refuse!(UnsupportedType, "this version of .NET has a Span<T> that we do not know");
    }
    let [data, length] = [0, 1].map(|index| {
        let address = b.field_address(span, crate::types::Field { owner, index });
        b.load(address)
    });
    Ok((data, length))
}

/// nvcc would unroll a loop of such a constant length at each place, which takes it seconds and the kernel its registers.
fn is_large(b: &Builder, count: Value) -> bool {
    b.func.bits(count).is_some_and(|bytes| bytes > 512)
}

pub fn move_bytes(b: &mut Builder, to: Value, from: Value, count: Value) -> Value {
    let args = [b.cast_pointer(to, Ty::VOID), b.cast_pointer(from, Ty::VOID), b.convert(count, Ty::U64)];
    b.native(
        if is_large(b, count) { "hyb::move_many_bytes" } else { "hyb::move_bytes" },
        Effects::MEMORY,
        &args,
        Ty::VOID,
    )
}

pub fn fill_bytes(b: &mut Builder, to: Value, byte: Value, count: Value) -> Value {
    let args = [b.cast_pointer(to, Ty::VOID), b.convert(byte, Ty::U8), b.convert(count, Ty::U64)];
    b.native(
        if is_large(b, count) { "hyb::fill_many_bytes" } else { "hyb::fill_bytes" },
        Effects::MEMORY,
        &args,
        Ty::VOID,
    )
}

fn each_index(b: &mut Builder, count: Value, mut body: impl FnMut(&mut Builder, Value)) -> Result<Value> {
    let (zero, one) = (b.zero(b.ty(count)), b.constant(b.ty(count), 1));
    b.counted_loop(crate::ir::LoopKind::Generated, [zero, count, one], &mut body);
    Ok(b.nothing())
}

// These go element by element, so that nvcc can unroll them and keep a small local array in registers.

pub fn fill(b: &mut Builder, data: Value, count: Value, value: Value) -> Result<Value> {
    each_index(b, count, |b, index| {
        let address = b.index(data, index);
        b.store(address, value);
    })
}

/// The ranges may overlap.
pub fn copy(b: &mut Builder, to: Value, from: Value, count: Value) -> Result<Value> {
    let copy_one = move |b: &mut Builder, index| {
        let (source, target) = (b.index(from, index), b.index(to, index));
        let value = b.load(source);
        b.store(target, value);
    };
    let forwards = b.compare(Compare::Le, to, from);
    let backwards = |b: &mut Builder| {
        let last = b.binary_with(Binary::Sub, count, 1);
        each_index(b, count, |b, step| {
            let index = b.binary(Binary::Sub, last, step);
            copy_one(b, index);
        })
    };
    b.conditional(forwards, |b| each_index(b, count, copy_one), backwards)
}
