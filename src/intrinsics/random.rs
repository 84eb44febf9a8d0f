//! `System.Random`. A seeded one is compiled from .NET's IL. All others draw from their thread's own generator and not from
//! their state, so threads can share one.

use super::helpers::helper_method;
use super::objects::singleton;
use super::{Call, Expansion, memory};
use crate::diag::Result;
use crate::ir::{Builder, Op, Value};
use crate::types::{Method, Ty};

/// `class` is a name below `System`, or `Interop`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    Ok(Some(match (class, call.name, call.args) {
        ("Random+XoshiroImpl", "NextUInt64", [_]) => call.native("hyb::random_bits", &[], Ty::U64),
        ("Random+XoshiroImpl", "NextBytes", &[_, span]) if call.types().as_array(call.b.ty(span)).is_none() => {
            let span = call.b.spill(span);
            let (data, length) = memory::span_parts(call.b, span)?;
            call.native("hyb::random_bytes", &[data, length], Ty::VOID)
        }
        ("Random+ThreadSafeRandom", "get_LocalRandom", []) => {
            let ty = call.result();
            singleton(call.b, "shared_random", call.signature.result, ty)
        }
        ("Random+CompatPrng", "Initialize", &[this, seed])
            if let Some(fill) = helper_method(call.types(), "Seeding", "Fill", &[]) =>
        {
            seed_generator(call.b, this, seed, fill)?
        }
        // It seeds a new generator, which may go on in the host, and a dictionary's randomised comparer.
        ("Interop", "GetRandomBytes", &[data, length]) => call.native("hyb::random_bytes", &[data, length], Ty::VOID),
        _ => return Ok(None),
    }))
}

/// The generator is an array and two positions in it.
fn seed_generator(b: &mut Builder, generator: Value, seed: Value, fill: Method) -> Result<Value> {
    let (length, first, second) = (b.int(56), b.int(0), b.int(21));
    let state = b.new_array(b.types().array(Ty::I32, 1), &[length])?;
    let data = b.extract(state, 0);
    b.call(fill, &[data, seed])?;
    let seeded = b.ins(Op::Aggregate, &[state, first, second], b.pointee(generator));
    Ok(b.store(generator, seeded))
}
