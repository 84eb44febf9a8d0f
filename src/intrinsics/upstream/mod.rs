//! The members of Hybridizer's own runtime library. Its native names are defined by headers that do not exist here,
//! and some are wrong, so a member is given its meaning here, or is compiled from its C# body, or is refused.

mod groups;
mod half;
pub mod names;
mod random;
mod vectors;

use super::{Call, Expansion};
use crate::diag::Result;
use crate::refuse;
use crate::types::Category;

/// The classes whose other methods have true C# bodies. Every other class is for the host.
const COMPILED: [&str; 4] = ["JavaRandom", "JavaRuntime", "LLVMVectorIntrinsics", "curand_device.BoxMuller"];

/// `class` is a name below the runtime's namespace.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let types = call.types();
    let attribute = ["IntrinsicFunction", "IntrinsicConstant"]
        .into_iter()
        .find_map(|class| types.flavored_attribute(call.method.def, class));
    let native = attribute.as_ref().and_then(|attribute| attribute.text("Name", 0)).unwrap_or_default();
    if let Some(value) = names::expand(call, native)? {
        return Ok(Some(value));
    }
    let (result, is_class) = (call.result(), types.category(call.method.owner) == Some(Category::Class));
    match (class, call.name) {
        ("half" | "half2" | "half8", _) => half::expand(call, class, native),
        _ if class.starts_with("curand_device.curandState") && !class.contains('+') => {
            random::expand(call, class, native)
        }
        _ if class.contains("_group") || class.starts_with("thread_block") => groups::expand(call, class),
        _ if types.is_aligned_storage(call.method.owner) => storage(call),
        (_, "__syncthreads") | ("VectorUnit", "Barrier") => Ok(Some(call.native("__syncthreads", &[], result))),
        ("VectorUnit", "get_WarpSize") => Ok(Some(call.b.int(32))),
        ("VectorUnit", _) => {
            refuse!(NoBody, "'{}' exists only for the AVX flavors; add with a tile's shfl_down", call.display())
        }
        // The C# body is the inverse of another function.
        ("HybMath", "InvErfC") => names::math(call, "erfcinv"),
        ("IntPtrExtension", "ToInt64") => Ok(call.args.first().copied()),
        ("ForgedFunc" | "ForgedAction", _) => {
            refuse!(HostOnly, "'{}' needs a raw function pointer", call.display(); "pass a Func or an Action")
        }
        _ if is_class && !COMPILED.contains(&class) => refuse!(
            HostOnly,
            "'{}' cannot run on the device", call.display();
            "call it on the host, before or after the kernel"
        ),
        _ => vectors::expand(call, class),
    }
}

/// Refuses the attributes that would give an author's method another meaning than its C# has.
pub fn check_attributes(call: &Call) -> Result<()> {
    const BLOCK_SHARED: u64 = 1;
    let (types, method) = (call.types(), call.method);
    if !call.is_own_body() && types.attribute(method.def, "CUDADynamicParallelism").is_some() {
        refuse!(UnsupportedOperation, "a kernel cannot launch '{}'; launch it from the host", call.display());
    }
    let stack = types.attribute(method.def, "StackAllocBehavior");
    if stack.is_some_and(|attribute| attribute.number("Behavior", 0) == Some(BLOCK_SHARED)) {
        refuse!(
            UnsupportedOperation,
            "'{}' asks for a stack that its block shares; use SharedMemoryAllocator<T>",
            call.display()
        );
    }
    Ok(())
}

/// The device has only the address of an aligned storage's elements, so no index is checked.
fn storage(call: &mut Call) -> Expansion {
    let (result, b) = (call.result(), &mut *call.b);
    let ("get_Item" | "set_Item", &[this, index, ref stored @ ..]) = (call.name, call.args) else {
        refuse!(HostOnly, "'{}' is for the host", call.display(); "a kernel can use an aligned storage's indexer")
    };
    let (this, element) = (b.load(this), stored.first().map_or(result, |&value| b.ty(value)));
    let Some(index) = vectors::lanes(b, index).pop() else {
        refuse!(UnsupportedType, "an aligned storage's index must be a number on the device")
    };
    let data = b.extract(this, 0);
    let data = b.cast_pointer(data, element);
    let address = b.index(data, index);
    Ok(Some(if let &[value] = stored { b.store(address, value) } else { b.load(address) }))
}
