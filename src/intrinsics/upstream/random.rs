//! cuRAND's generators. Only XORWOW's state has cuRAND's layout, and only MRG32k3a has C# bodies.

use super::vectors::assemble;
use crate::diag::Result;
use crate::intrinsics::native::counterparts;
use crate::intrinsics::{Call, Expansion};
use crate::ir::{Binary, Compare, Effects, Native, Op, Value, eval};
use crate::refuse;
use crate::types::{Field, Flavor, Ty};
use std::rc::Rc;

/// Stretches MRG32k3a's range, which ends at its modulus, over 32 bits.
const MRG_BITS_SCALE: f64 = 1.000000048662;

pub fn expand(call: &mut Call, class: &str, native: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let generator = class.trim_start_matches("curand_device.curandState").trim_end_matches("_t");
    // The native name tells the precision where an overload does not.
    let name = native.split('<').next().filter(|name| !name.is_empty()).unwrap_or(call.name);
    match (generator, name, call.args) {
        ("XORWOW", ..) if types.flavor == Flavor::Cuda => {
            let mut native = Native::new(name, Effects::MEMORY);
            counterparts(types, call.method, &mut native)?;
            Ok(Some(call.b.ins(Op::Native(Rc::new(native)), call.args, result)))
        }
        (_, "curand_poisson", _) => {
            refuse!(NoBody, "'{}' is not available here; only curandStateXORWOW_t has it, on the GPU", call.display())
        }
        ("MRG32k3a", "curand", &[state]) => {
            let draw = call.b.call(types.find_method(call.method.owner, "NextDouble", &[], &[])?, &[state])?;
            let scaled = call.b.binary_with(Binary::Mul, draw, eval::from_float(Ty::F64, MRG_BITS_SCALE));
            Ok(Some(call.b.convert(scaled, result)))
        }
        ("MRG32k3a", "curand_log_normal_double", [_, _, _]) => log_normal(call).map(Some),
        ("MRG32k3a", ..) => Ok(None),
        _ if generator == "XORWOW" || generator.contains("Sobol") => {
            let family = if generator == "XORWOW" { "xorwow" } else { "sobol" };
            let operation = name.trim_start_matches("curand").trim_end_matches("_double").trim_start_matches('_');
            let name = format!("hyb::{family}_{}", if operation.is_empty() { "next" } else { operation });
            if !call.support.knows(&name) {
                return unsupported(call);
            }
            if operation.is_empty() {
                let point = call.native(&name, call.args, if generator.ends_with("64") { Ty::U64 } else { Ty::U32 });
                return Ok(Some(call.b.convert(point, result)));
            }
            if !operation.contains("normal") && operation != "uniform" {
                return Ok(Some(call.native(&name, call.args, result)));
            }
            // A distribution stores its one or two values, and takes its precision from where.
            let count = if operation.ends_with('2') { 2 } else { 1 };
            let precision = if native.ends_with("_double") { Ty::F64 } else { Ty::F32 };
            let slots: Vec<_> = (0..count).map(|_| call.b.slot(precision)).collect();
            call.native(&name, &[call.args, &slots].concat(), Ty::VOID);
            let values: Vec<_> = slots.into_iter().map(|slot| call.b.load(slot)).collect();
            assemble(call.b, &values, result).map_or_else(|| unsupported(call), |value| Ok(Some(value)))
        }
        _ => unsupported(call),
    }
}

fn unsupported(call: &Call) -> Expansion {
    refuse!(NoBody, "'{}' is not supported; use curandStateXORWOW_t, MRG32k3a or Sobol", call.display())
}

/// One of a pair, whose other the state keeps for the next call. The C# body mixes that up with the spare `float`.
fn log_normal(call: &mut Call) -> Result<Value> {
    let (types, owner, args, b) = (call.types(), call.method.owner, call.args, &mut *call.b);
    let draw_pair = types.find_method(owner, "curand_log_normal2_double", &[], &[Ty::F64; 2])?;
    let [Some(kind), Some(spare)] = ["boxmuller_flag_double", "boxmuller_extra_double"].map(|name| {
        let index = types.layout_or_opaque(owner).fields.iter().position(|field| &*field.name == name)?;
        Some(b.field_address(args[0], Field { owner, index: index as u32 }))
    }) else {
        refuse!(MissingReference, "'{}' has no room for a spare value", types.display(owner))
    };
    let (kept, none, log_normal) = (b.load(kind), b.int(0), b.int(2));
    let has_spare = b.compare(Compare::Eq, kept, log_normal);
    let next = b.select(has_spare, none, log_normal);
    b.store(kind, next);
    b.conditional(
        has_spare,
        |b| Ok(b.load(spare)),
        |b| {
            let pair = b.call(draw_pair, args)?;
            let second = b.extract(pair, 1);
            b.store(spare, second);
            Ok(b.extract(pair, 0))
        },
    )
}
