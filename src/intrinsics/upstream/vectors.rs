//! Vectors as lists of lanes, and the vector members whose C# bodies are wrong.

use crate::intrinsics::{Call, Expansion};
use crate::ir::{Binary, Builder, Compare, Op, Value};
use crate::types::{Category, Storage, Ty, Types};

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (result, b) = (call.result(), &mut *call.b);
    Ok(match (class, call.name, call.args) {
        // These take `y` for `z`.
        ("float3", "op_Multiply" | "op_Division", &[left, right]) => {
            let op = if call.name == "op_Multiply" { Binary::Mul } else { Binary::Div };
            let pairs = pairs(&lanes(b, left), &lanes(b, right));
            let all: Vec<_> = pairs.into_iter().map(|(left, right)| b.binary(op, left, right)).collect();
            assemble(b, &all, result)
        }
        _ => None,
    })
}

/// The types of a vector's lanes. A scalar has one.
fn lane_types(types: &Types, ty: Ty) -> Vec<Ty> {
    if types.category(ty) != Some(Category::Struct) {
        return Vec::from_iter(ty.primitive().map(|_| ty).filter(|&ty| ty != Ty::VOID));
    }
    let layout = types.layout_or_opaque(ty);
    let is_plain = matches!(layout.storage, Storage::Fields | Storage::Native(_))
        && layout.fields.iter().all(|field| field.ty.primitive().is_some() && field.count.is_none());
    layout.fields.iter().filter(|_| is_plain).map(|field| field.ty).collect()
}

/// Empty for a value that is neither a scalar nor a struct of them.
pub fn lanes(b: &mut Builder, vector: Value) -> Vec<Value> {
    match b.ty(vector).primitive() {
        Some(_) => vec![vector],
        None => (0..lane_types(b.types(), b.ty(vector)).len() as u32).map(|lane| b.extract(vector, lane)).collect(),
    }
}

/// A vector from all its lanes, or from one that fills it.
pub fn assemble(b: &mut Builder, lanes: &[Value], ty: Ty) -> Option<Value> {
    let wanted = lane_types(b.types(), ty);
    let fits = !wanted.is_empty()
        && [1, wanted.len()].contains(&lanes.len())
        && lanes
            .iter()
            .cycle()
            .zip(&wanted)
            .all(|(&lane, &to)| b.ty(lane) == to || b.ty(lane).is_integer() && to.is_integer());
    let all: Vec<_> =
        lanes.iter().cycle().zip(wanted).filter(|_| fits).map(|(&lane, to)| b.convert(lane, to)).collect();
    fits.then(|| if ty.primitive().is_some() { all[0] } else { b.ins(Op::Aggregate, &all, ty) })
}

/// The operands of each lane, where a scalar meets every lane of a vector.
pub fn pairs(left: &[Value], right: &[Value]) -> Vec<(Value, Value)> {
    left.iter().copied().cycle().zip(right.iter().copied().cycle()).take(left.len().max(right.len())).collect()
}

/// The lane at an index, or the first if there is none there.
pub fn pick(b: &mut Builder, lanes: &[Value], index: Value) -> Option<Value> {
    let first = *lanes.first().filter(|&&first| lanes.iter().all(|&lane| b.ty(lane) == b.ty(first)))?;
    b.ty(index).is_integer().then(|| {
        lanes.iter().zip(0..).skip(1).fold(first, |otherwise, (&lane, position)| {
            let is_it = b.compare_with(Compare::Eq, index, position);
            b.select(is_it, lane, otherwise)
        })
    })
}
