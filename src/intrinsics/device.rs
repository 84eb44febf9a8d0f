//! The parts of the runtime library that only a compiler can provide.

use super::loops::parallel_for;
use super::{Call, Expansion};
use crate::ir::{Effects, Native, NativeForm, Op};
use crate::refuse;
use crate::types::{Flavor, Ty};
use std::rc::Rc;

/// `class` starts with a dot, and is in the runtime's namespace.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    if types.resident_element(call.method.owner).is_some() || matches!(class, ".ResidentArray" | ".ResidentArray`1") {
        return expand_resident(call);
    }
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        // Code that has typed calls of its own can itself be given to one.
        (".HybRunner", "For", &[_, from, to, body]) => parallel_for(b, &[from, to], body),
        (".HybRunner", "Run", &[_, body]) => b.ins(Op::CallDelegate, &[body], result),
        (".HybRunner", ..) => refuse!(
            HostOnly,
            "'{}' is for the host", call.display();
            "of a runner's members, a kernel can use only Run and For"
        ),
        (".Substitutes.Queries.Spread", ..) => return super::spread::expand(call),
        (".Parallel2D", "For", &[top, bottom, left, right, body]) => parallel_for(b, &[top, bottom, left, right], body),
        (".SharedMemoryAllocator`1", "allocate" | "Allocate", &[_, count]) => {
            let (element, _) = types.as_array(result).expect("it returns an array");
            let count = b.convert(count, Ty::I32);
            let data = b.ins(Op::AllocateShared(b.func.values.len() as u32), &[count], types.pointer(element));
            b.array_of(result, &[data, count])
        }
        (".SharedMemoryAllocator`1", ".ctor", _) => b.nothing(),
        (".Ptx", _, &[code, ref operands @ ..]) => {
            let Some(code) = b.module.string(b.func, code) else {
                refuse!(BadIntrinsic, "inline PTX must be a string literal or a constant")
            };
            if types.flavor != Flavor::Cuda {
                refuse!(
                    BadIntrinsic,
                    "inline PTX runs only on the GPU; put it in a method marked [HybridizerIgnore(\"OMP\")]"
                );
            }
            let fits_register = |ty: Ty| types.is_scalar(ty) && ty.bits() >= 16;
            if !operands.iter().all(|&operand| fits_register(b.ty(operand)))
                || !fits_register(result) && result != Ty::VOID
            {
                refuse!(BadIntrinsic, "an operand of inline PTX must be a number of 16, 32 or 64 bits");
            }
            let native = Native { form: NativeForm::Ptx, ..Native::new(&code, Effects::MEMORY | Effects::FOREIGN) };
            b.ins(Op::Native(Rc::new(native)), operands, result)
        }
        _ => return Ok(None),
    }))
}

fn expand_resident(call: &mut Call) -> Expansion {
    let (result, b) = (call.result(), &mut *call.b);
    Ok(Some(match (call.name, call.args) {
        ("get_Item", &[array, index]) => b.element_address(array, &[index]).map(|address| b.load(address))?,
        ("set_Item", &[array, index, value]) => {
            b.element_address(array, &[index]).map(|address| b.store(address, value))?
        }
        ("get_Count" | "get_Length", &[array]) => {
            b.check_null(array)?;
            let length = b.extract(array, 1);
            b.convert(length, result)
        }
        _ => refuse!(
            HostOnly,
            "'{}' is for the host", call.display();
            "a kernel can use a resident array's indexer, Count and Length"
        ),
    }))
}
