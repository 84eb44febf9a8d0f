//! The parts of .NET's library whose results can change from one major version to the next. A kernel holds the code of
//! the version that it was compiled from, so the runtime warns when a program that calls one runs on another.

use super::Call;
use crate::types::Ty;

/// What IEEE 754 or plain data movement defines, for numbers and for composites alike. A `*` stands for any ending.
const FIXED: &[&str] = &[
    ".ctor",
    "Abs",
    "Add",
    "CopyTo",
    "Create*",
    "Equals",
    "Is*",
    "Negate",
    "Sqrt",
    "SquareRoot",
    "Subtract",
    "get_*",
    "op_Addition",
    "op_Equality",
    "op_Implicit",
    "op_Inequality",
    "op_Subtraction",
    "op_Unary*",
    "set_*",
];

/// The rest of what is fixed for `float`, `double` and `Half`. The transcendental functions are the device's own.
const FIXED_FOR_NUMBERS: &[&str] = &[
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atan2",
    "Atanh",
    "Bit*",
    "Cbrt",
    "Ceiling",
    "Clamp",
    "CompareTo",
    "CopySign",
    "Cos",
    "Cosh",
    "Exp",
    "Floor",
    "FusedMultiplyAdd",
    "GetHashCode",
    "Log",
    "Log10",
    "Log2",
    "Max*",
    "Min*",
    "Pow",
    "Round",
    "Sign",
    "Sin",
    "SinCos",
    "Sinh",
    "Tan",
    "Tanh",
    "ToString",
    "Truncate",
    "op_*",
];

/// The rest of what is fixed for vectors, which work lane by lane.
const FIXED_FOR_VECTORS: &[&str] = &[
    "As*",
    "BitwiseAnd",
    "BitwiseOr",
    "ConditionalSelect",
    "Divide",
    "GetElement",
    "GreaterThan*",
    "LessThan*",
    "Load*",
    "Multiply",
    "Store*",
    "ToScalar",
    "WithElement",
    "Xor",
    "op_*",
];

/// Notes a call that the user's code makes to a method of `System.{class}`, if its result depends on the version.
pub fn note_dependence(call: &Call, class: &str) {
    let types = call.types();
    if !types.is_library(call.b.func.method.owner) && can_change(call, class) {
        let version = Some(types.loader.dotnet_version(call.method.def.assembly));
        call.b.module.provenance.add_dependence(&call.display(), version, version);
    }
}

fn can_change(call: &Call, class: &str) -> bool {
    // An explicit implementation has its interface in front.
    let name = call.name.rsplit_once('.').filter(|(before, _)| !before.is_empty()).map_or(call.name, |(_, name)| name);
    let is_in = |list: &[&str]| {
        list.iter().any(|entry| entry.strip_suffix('*').map_or(name == *entry, |start| name.starts_with(start)))
    };
    let has_float = |types: &[Ty]| types.iter().any(|ty| ty.is_float());
    match class {
        "Math" | "MathF" if !has_float(&call.signature.parameters) => false,
        "Math" | "MathF" | "Single" | "Double" | "Half" => !is_in(FIXED) && !is_in(FIXED_FOR_NUMBERS),
        "Numerics.Vector2" | "Numerics.Vector3" | "Numerics.Vector4" => !is_in(FIXED) && !is_in(FIXED_FOR_VECTORS),
        _ if class.starts_with("Runtime.Intrinsics.Vector") => {
            has_float(&call.type_arguments()) && !is_in(FIXED) && !is_in(FIXED_FOR_VECTORS)
        }
        // Here `Create...` works out rotations and projections.
        "Numerics.Matrix3x2" | "Numerics.Matrix4x4" | "Numerics.Plane" | "Numerics.Quaternion" | "Numerics.Complex" => {
            !is_in(FIXED) || name.starts_with("Create") || matches!(name, "Abs" | "Sqrt" | "get_Magnitude")
        }
        _ => false,
    }
}
