//! `System.Numerics.Vector<T>`, whose width is that of the host's registers. Like `Vector128<T>` it has a field for each lane,
//! and most of its members are compiled from .NET's software fallbacks.

use super::{Call, Expansion};
use crate::ir::{Access, Binary, Builder, Function, Op, Value};
use crate::types::{FieldRef, Ty, Types};

const PORTABLE: &str = "System.Numerics.Vector`1";

/// Code that depends on the width names this field, which then follows it wherever it is inlined.
fn width_marker(types: &Types) -> Option<FieldRef> {
    types.fields(types.system("Numerics.Vector`1", &[Ty::U8]).ok()?).next()
}

pub fn depends_on_vector_width(types: &Types, func: &Function) -> bool {
    width_marker(types).is_some_and(|marker| func.named_fields.is_read(marker))
}

/// What .NET's own code computes is the same for any width.
pub fn note_width(call: &mut Call) {
    let types = call.types();
    let mentioned = [call.method.owner, call.signature.result].into_iter().chain(call.type_arguments());
    if !types.is_library(call.b.func.method.owner) && mentioned.into_iter().any(|ty| types.is(ty, PORTABLE)) {
        width_marker(types).into_iter().for_each(|marker| call.b.func.named_fields.add_read(marker));
    }
}

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let types = call.types();
    if !matches!(class, "Numerics.Vector" | "Numerics.Vector`1") || types.vector_bytes.is_none() {
        return Ok(None);
    }
    let b = &mut *call.b;
    let takes_lanes = call.args.first().is_some_and(|&first| types.lanes(b.ty(first)).is_some());
    Ok(Some(match (call.name, call.args) {
        // The author's two branches add in different orders, so a kernel must take the host's.
        ("get_IsHardwareAccelerated", []) => b.bool(!types.is_library(b.func.method.owner)),
        _ if !takes_lanes => return Ok(None),
        ("Sum", &[vector]) if call.signature.result.is_float() => {
            let terms = lanes_of(b, vector);
            sum_in_pairs(b, &terms)
        }
        ("Dot", &[left, right]) if call.signature.result.is_float() => {
            let terms = zip_lanes(b, left, right, |b, left, right| b.binary(Binary::Mul, left, right));
            sum_in_pairs(b, &terms)
        }
        // The fallbacks take any lanes for `ulong`s, which would keep the vectors in memory.
        ("op_BitwiseAnd", &[left, right]) => bitwise(b, Binary::And, left, right),
        ("op_BitwiseOr", &[left, right]) => bitwise(b, Binary::Or, left, right),
        ("op_ExclusiveOr", &[left, right]) => bitwise(b, Binary::Xor, left, right),
        ("op_OnesComplement", &[vector]) => {
            on_bits(b, vector, vector, |b, bits, _| b.binary_with(Binary::Xor, bits, u64::MAX))
        }
        _ => return Ok(None),
    }))
}

fn lanes_of(b: &mut Builder, vector: Value) -> Vec<Value> {
    let count = b.types().layout_or_opaque(b.ty(vector)).fields.len() as u32;
    (0..count).map(|lane| b.extract(vector, lane)).collect()
}

fn zip_lanes(
    b: &mut Builder,
    left: Value,
    right: Value,
    combine: impl Fn(&mut Builder, Value, Value) -> Value,
) -> Vec<Value> {
    let (left, right) = (lanes_of(b, left), lanes_of(b, right));
    left.into_iter().zip(right).map(|(left, right)| combine(b, left, right)).collect()
}

/// As the JIT's instructions add, on x86 and on Arm. The IL adds from left to right.
fn sum_in_pairs(b: &mut Builder, terms: &[Value]) -> Value {
    if let [only] = *terms {
        return only;
    }
    let (lower, upper) = terms.split_at(terms.len() / 2);
    let (lower, upper) = (sum_in_pairs(b, lower), sum_in_pairs(b, upper));
    b.binary(Binary::Add, lower, upper)
}

fn bitwise(b: &mut Builder, op: Binary, left: Value, right: Value) -> Value {
    on_bits(b, left, right, |b, left, right| b.binary(op, left, right))
}

fn on_bits(b: &mut Builder, left: Value, right: Value, combine: impl Fn(&mut Builder, Value, Value) -> Value) -> Value {
    let lanes = zip_lanes(b, left, right, |b, left, right| {
        let lane = b.ty(left);
        let [left, right] = [left, right].map(|value| b.reinterpret(value, Ty::integer(lane.bits().max(32), true)));
        let bits = combine(b, left, right);
        b.reinterpret(bits, lane)
    });
    b.ins(Op::Aggregate, &lanes, b.ty(left))
}

/// The address of each lane of a `Vector<T>` that lies among `T`s. Those accesses are aligned, and the loop passes follow them.
fn lane_addresses(b: &mut Builder, address: Value, vector: Ty) -> Option<Vec<Value>> {
    let (types, first) = (b.types(), b.func.uncast(address));
    let (lane, bytes) = types.lanes(vector).filter(|_| types.is(vector, PORTABLE))?;
    (types.pointee(b.ty(first)) == Some(types.repr(lane))).then_some(())?;
    let address_of = |index| {
        let index = b.int(index as i32);
        b.index(first, index)
    };
    Some((0..bytes / types.size(lane)).map(address_of).collect())
}

pub fn load(b: &mut Builder, address: Value, ty: Ty, access: Access) -> Value {
    let Some(addresses) = lane_addresses(b, address, ty) else { return b.ins(Op::Load(access), &[address], ty) };
    let lanes: Vec<_> = addresses.into_iter().map(|address| b.load(address)).collect();
    b.ins(Op::Aggregate, &lanes, ty)
}

pub fn store(b: &mut Builder, address: Value, value: Value, access: Access) -> Value {
    let Some(addresses) = lane_addresses(b, address, b.ty(value)) else {
        return b.ins(Op::Store(access), &[address, value], Ty::VOID);
    };
    for (address, lane) in addresses.into_iter().zip(lanes_of(b, value)) {
        b.store(address, lane);
    }
    b.nothing()
}
