//! Parallel loops, and the parts of the runtime library that only a compiler can provide.

use super::{Call, Expansion};
use crate::ir::{Block, Builder, Dim, Effects, Function, Native, NativeForm, Nest, Op, Role, Value};
use crate::refuse;
use crate::types::{Flavor, Ty};
use std::rc::Rc;

/// `class` is a name below `System`, or starts with a dot and is in the runtime's namespace.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    if types.resident_element(call.method.owner).is_some() || matches!(class, ".ResidentArray" | ".ResidentArray`1") {
        return expand_resident(call);
    }
    let takes_plain_body =
        |count| call.signature.parameters.last().is_some_and(|&body| types.is(body, &format!("System.Action`{count}")));
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        ("Threading.Tasks.Parallel", "For", &[from, to, body]) if takes_plain_body(1) => {
            parallel_for(b, &[from, to], body);
            let fields = types
                .layout(result)?
                .fields
                .iter()
                .map(|field| if field.ty == Ty::BOOL { b.bool(true) } else { b.zero(field.ty) })
                .collect::<Vec<_>>();
            b.ins(Op::Aggregate, &fields, result)
        }
        ("Threading.Tasks.Parallel", ..) => {
            refuse!(
                ParallelLoop,
                "of 'Parallel', only For(from, to, index => ...) runs on the device; drop the options and the loop state"
            )
        }
        // Code that has typed calls of its own can itself be given to one.
        (".HybRunner", "For", &[_, from, to, body]) => parallel_for(b, &[from, to], body),
        (".HybRunner", "Run", &[_, body]) => b.ins(Op::CallDelegate, &[body], result),
        (".HybRunner", ..) => refuse!(
            HostOnly,
            "'{}' is for the host", call.display();
            "of a runner's members, a kernel can use only Run and For"
        ),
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

/// A nest over ranges, given as `from` and `to`, whose body calls a delegate with the innermost index first.
fn parallel_for(b: &mut Builder, bounds: &[Value], delegate: Value) -> Value {
    let mut function = Function::new(b.func.method, Role::Body, Ty::VOID);
    let mut args: Vec<_> =
        bounds.chunks(2).map(|range| function.add_param(Block::ENTRY, b.ty(range[0]), None)).collect();
    let dims = vec![Dim::free(b.loc); args.len()];
    args.push(function.add_param(Block::ENTRY, b.ty(delegate), None));
    args.reverse();
    let inner = &mut Builder::new(b.module, &mut function, Block::ENTRY, b.loc);
    let result = inner.ins(Op::CallDelegate, &args, Ty::VOID);
    inner.ret(result);
    let nest = Nest { body: b.module.add(function), dims, reductions: Vec::new(), is_fallback: false };
    b.ins(Op::Parallel(Rc::new(nest)), &[bounds, &[delegate]].concat(), Ty::VOID)
}
