//! The members of Hybridizer's own runtime library. Its native names are defined by headers that do not exist here,
//! and some are wrong, so a member is given its meaning here, or is compiled from its C# body, or is refused.

mod groups;
mod half;
pub mod names;
mod random;
mod vectors;

use super::{Call, Expansion};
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
        _ if class.starts_with("curand_device.curandState") && !class.contains('+') => random::expand(call, class, native),
        _ if class.contains("_group") || class.starts_with("thread_block") => groups::expand(call, class),
        (_, "__syncthreads") | ("VectorUnit", "Barrier") => Ok(Some(call.native("__syncthreads", &[], result))),
        ("VectorUnit", "get_WarpSize") => Ok(Some(call.b.int(32))),
        ("VectorUnit", _) => {
            refuse!(NoBody, "'{}' exists only for the AVX flavors; add with a tile's shfl_down", call.display())
        }
        // The C# body is the inverse of another function.
        ("HybMath", "InvErfC") => names::math(call, "erfcinv"),
        ("IntPtrExtension", "ToInt64") => Ok(call.args.first().copied()),
        ("ForgedFunc" | "ForgedAction", _) => {
            refuse!(HostOnly, "'{}' needs a raw function pointer; pass a Func or an Action", call.display())
        }
        _ if is_class && !COMPILED.contains(&class) => refuse!(
            HostOnly,
            "'{}' cannot run on the device; call it on the host, before or after the kernel",
            call.display()
        ),
        _ => vectors::expand(call, class),
    }
}
