//! What the runtime itself answers about objects and types, answered at compile time.

use super::helpers::call_helper;
use super::{Call, Expansion};
use crate::diag::Result;
use crate::ir::{Binary, Builder, Compare, Op, Value};
use crate::refuse;
use crate::types::{Category, Field, Method, Storage, Ty, Types};

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let (types, result) = (call.types(), call.result());
    let argument = call.type_arguments().first().copied();
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args, argument) {
        ("Object", ".ctor", ..) | ("GC", "KeepAlive" | "SuppressFinalize", ..) => b.nothing(),
        ("GC", "Collect" | "AddMemoryPressure" | "RemoveMemoryPressure" | "WaitForPendingFinalizers", ..) => {
            b.nothing()
        }
        ("Diagnostics.Tracing.EventSource", "IsEnabled", ..) | ("Diagnostics.Debugger", "get_IsAttached", ..) => {
            b.bool(false)
        }
        ("Object", "GetType", &[object], _) => match (types.as_array(b.ty(object)), b.ty(object)) {
            (Some(_), _) if types.is_library(b.func.method.owner) => type_of_array(b, object)?,
            (Some(_), _) | (_, Ty::DELEGATE) => {
                refuse!(UnsupportedOperation, "an array or a delegate does not know its type on the device")
            }
            _ => b.type_of(object),
        },
        ("Object", "ReferenceEquals", &[left, right], _)
            if ![left, right].iter().any(|&value| b.ty(value) == Ty::DELEGATE) =>
        {
            let [left, right] = [left, right].map(|value| {
                let address = b.identity(value);
                b.convert(address, types.object_pointer())
            });
            b.compare(Compare::Eq, left, right)
        }
        ("Object", "Equals", &[left, right], _) if b.ty(left) == b.ty(right) && !types.is_scalar(b.ty(left)) => {
            if call.signature.has_this {
                b.check_null(left)?;
            }
            are_equal(b, left, right)
        }
        ("Delegate" | "MulticastDelegate", "op_Equality" | "op_Inequality", &[left, right], _) => {
            let same = are_equal(b, left, right);
            if call.name == "op_Equality" { same } else { b.not(same) }
        }
        ("Type" | "RuntimeType", ..) => return expand_type(call),
        ("Enum" | "ValueType", ..) => return expand_boxed(call),
        ("Runtime.CompilerServices.RuntimeHelpers", name, args, _) => match (name, args, argument) {
            ("IsReferenceOrContainsReferences", [], Some(ty)) => b.bool(types.holds_references(ty)?),
            ("IsBitwiseEquatable" | "IsKnownConstant", ..) => b.bool(false),
            ("EnsureSufficientExecutionStack", ..) => b.nothing(),
            ("EnumEquals", &[left, right], _) => b.compare(Compare::Eq, left, right),
            ("EnumCompareTo", &[left, right], Some(ty)) => {
                call_on_value(b, types.underlying(ty), "CompareTo", left, &[right])?
            }
            _ => return Ok(None),
        },
        ("Activator", "CreateInstance", [], Some(ty)) => create_instance(b, ty)?,
        ("Collections.Generic.EqualityComparer`1", "get_Default", [], Some(ty)) => {
            singleton(b, "comparer", default_comparer(types, ty, "EqualityComparer")?, result)
        }
        ("Collections.Generic.ObjectEqualityComparer`1", "GetHashCode", &[_, id], Some(ty))
            if types.is(ty, "System.Type") =>
        {
            call_helper(b, "TypeHashes", "Of", &[], &[id])?
        }
        ("Collections.Generic.Comparer`1", "get_Default", [], Some(ty)) => {
            singleton(b, "comparer", default_comparer(types, ty, "Comparer")?, result)
        }
        (
            "Collections.Generic.ArraySortHelper`1" | "Collections.Generic.ArraySortHelper`2",
            "get_Default",
            [],
            Some(ty),
        ) => {
            let is_comparable = types.is_assignable(ty, types.system("IComparable`1", &[ty])?)?;
            let name = if is_comparable { class.replace(".ArraySort", ".GenericArraySort") } else { class.into() };
            singleton(b, "comparer", types.system(&name, &types.arguments(call.method.owner))?, result)
        }
        // Every channel of a `Color` leads here, but only for `SystemColors`.
        ("Drawing.KnownColorTable", "GetSystemColorArgb", ..) => {
            let (always, text) =
                (b.bool(true), "Only the host knows a system color. Pass Color.FromArgb(color.ToArgb()).");
            b.fault_if(always, "NotSupportedException", text, &[]).map(|()| b.zero(result))?
        }
        // An iterator serves as its own first enumerator on the thread that made it, whose id the lifter takes for 0.
        ("Environment", "get_CurrentManagedThreadId", ..) if types.is_generated(b.func.method.owner) => {
            b.int((types.method_name(b.func.method).ends_with("GetEnumerator")).into())
        }
        _ => return Ok(None),
    }))
}

/// Library code asks only to learn whether a `T[]` is really an array of a narrower type.
fn type_of_array(b: &mut Builder, array: Value) -> Result<Value> {
    let (types, caller) = (b.types(), b.func.method);
    let (element, rank) = types.as_array(b.ty(array)).expect("an array");
    let arguments = [types.arguments(caller.owner), types.items(caller.arguments)].concat();
    let declared = arguments.into_iter().find(|&ty| types.repr(ty) == element).unwrap_or(element);
    let exact = b.type_id(types.array(declared, rank));
    // `Array.Fill` then checks each store. The others throw, which is done here so that their test still folds.
    match b.has_narrower_type(array).filter(|_| types.is(caller.owner, "System.Array")) {
        Some((is_narrower, id)) => Ok(b.select(is_narrower, id, exact)),
        None => b.check_exact_array(array).map(|()| exact),
    }
}

/// Two arrays, or two delegates.
fn are_equal(b: &mut Builder, left: Value, right: Value) -> Value {
    let [first, second] = [0, 1].map(|field| {
        let (left, right) = (b.extract(left, field), b.extract(right, field));
        b.compare(Compare::Eq, left, right)
    });
    b.binary(Binary::And, first, second)
}

fn expand_type(call: &mut Call) -> Expansion {
    let (types, b) = (call.types(), &mut *call.b);
    let known: Vec<Ty> =
        call.args.iter().map_while(|&arg| if let Op::TypeId(ty) = b.func[arg].op { Some(ty) } else { None }).collect();
    Ok(Some(match (call.name, call.args, &known[..]) {
        ("GetTypeFromHandle", &[handle], _) => handle,
        ("op_Equality", &[left, right], _) => b.compare(Compare::Eq, left, right),
        ("op_Inequality", &[left, right], _) => b.compare(Compare::Ne, left, right),
        ("get_IsValueType", _, &[ty]) => b.bool(!types.is_reference(ty) && types.def(ty).is_some()),
        ("get_IsPrimitive", _, &[ty]) => b.bool(ty.primitive().is_some() && ty != Ty::VOID),
        ("get_IsEnum", _, &[ty]) => b.bool(matches!(types.category(ty), Some(Category::Enum(_)))),
        ("get_IsGenericType", _, &[ty]) => b.bool(!types.arguments(ty).is_empty()),
        ("GetTypeCode", _, &[ty]) => b.int(type_code(types, ty)),
        ("GetEnumUnderlyingType", _, &[ty]) => b.type_id(types.underlying(ty)),
        ("IsAssignableTo", _, &[from, to]) | ("IsAssignableFrom", _, &[to, from]) => {
            b.bool(types.is_assignable(from, to)? || types.nullable_of(to) == Some(from))
        }
        _ => refuse!(
            HostOnly,
            "'{}' is reflection, which cannot run on the device", call.display();
            "only 'typeof' and '==' on types can"
        ),
    }))
}

/// A `System.TypeCode`.
fn type_code(types: &Types, ty: Ty) -> i32 {
    const FROM_2: &str =
        "DBNull Boolean Char SByte Byte Int16 UInt16 Int32 UInt32 Int64 UInt64 Single Double Decimal DateTime - String";
    let position = FROM_2.split(' ').position(|name| types.system(name, &[]) == Ok(types.underlying(ty)));
    position.map_or(1, |position| position as i32 + 2)
}

/// The methods that structs and enums inherit, where the box is in sight.
fn expand_boxed(call: &mut Call) -> Expansion {
    let (display, b) = (call.display(), &mut *call.b);
    if !call.signature.has_this {
        refuse!(UnsupportedOperation, "'{display}' needs reflection"; "do this on the host and pass the result");
    }
    let Some(ty) = call.args.first().and_then(|&this| b.exact_type(this)) else {
        refuse!(
            UnsupportedOperation,
            "'{display}' needs reflection here; for a struct, implement IEquatable<T> or make it a record struct"
        );
    };
    call_inherited(b, ty, call.method, call.args).map(Some)
}

/// Calls the method that a virtual call reaches on an object of this exact class.
pub fn call_override(b: &mut Builder, class: Ty, method: Method, args: &[Value]) -> Result<Value> {
    let is_inherited = ["System.Enum", "System.ValueType"].iter().any(|name| b.types().is(method.owner, name));
    if is_inherited {
        call_inherited(b, class, method, b.call_operands(args).own)
    } else {
        b.call_on_object(method, args)
    }
}

/// Whether `call_override` can compile the method for any enum, although its own IL cannot be.
pub fn is_enum_operation(types: &Types, method: Method) -> bool {
    types.is(method.owner, "System.Enum")
        && matches!(&*types.method_name(method), "Equals" | "CompareTo" | "GetHashCode")
}

/// A method of `Enum` or `ValueType` on a box that holds a `ty`.
fn call_inherited(b: &mut Builder, ty: Ty, method: Method, args: &[Value]) -> Result<Value> {
    let (types, display) = (b.types(), b.types().display_method(method));
    let value_in = |b: &mut Builder, object| {
        let address = b.unboxed(object, ty);
        b.load(address)
    };
    let (this, is_enum) = (value_in(b, args[0]), types.underlying(ty) != ty);
    Ok(match (&*types.method_name(method), &args[1..]) {
        ("Equals", &[other]) if types.is_scalar(b.ty(other)) => {
            let is_same_type = b.ins(Op::IsInstance(ty), &[other], Ty::BOOL);
            let compare = |b: &mut Builder| {
                let other = value_in(b, other);
                fields_equal(b, ty, this, other)
            };
            b.conditional(is_same_type, compare, |b| Ok(b.bool(false)))?
        }
        ("HasFlag", &[flag]) if b.exact_type(flag) == Some(ty) => {
            let flag = value_in(b, flag);
            let [this, flag] =
                [this, flag].map(|value| b.convert(value, Ty::integer(b.ty(value).bits().max(32), false)));
            let common = b.binary(Binary::And, this, flag);
            b.compare(Compare::Eq, common, flag)
        }
        ("CompareTo", &[other]) if types.is_scalar(b.ty(other)) => {
            let compare = |b: &mut Builder| {
                let fits = b.ins(Op::IsInstance(ty), &[other], Ty::BOOL);
                let misfits = b.not(fits);
                b.fault_if(misfits, "ArgumentException", "Object must be the same type as the enum.", &[])?;
                let other = value_in(b, other);
                call_on_value(b, types.underlying(ty), "CompareTo", this, &[other])
            };
            let is_set = b.is_set(other);
            b.conditional(is_set, compare, |b| Ok(b.int(1)))?
        }
        ("GetHashCode", []) if is_enum => call_on_value(b, types.underlying(ty), "GetHashCode", this, &[])?,
        _ => refuse!(UnsupportedOperation, "'{display}' needs reflection; override it in '{}'", types.display(ty)),
    })
}

/// Calls a method of a primitive whose parameters are all of that type.
fn call_on_value(b: &mut Builder, ty: Ty, name: &str, this: Value, others: &[Value]) -> Result<Value> {
    let method = b.types().find_method(ty, name, &[], &vec![ty; others.len()])?;
    let this = b.spill(this);
    b.call(method, &[&[this], others].concat())
}

/// `ValueType.Equals`: each field's own `Equals`.
fn fields_equal(b: &mut Builder, declared: Ty, left: Value, right: Value) -> Result<Value> {
    let (types, ty) = (b.types(), b.ty(left));
    if ty.is_float() {
        return call_on_value(b, ty, "Equals", left, &[right]);
    }
    if ty.primitive().is_some() {
        return Ok(b.compare(Compare::Eq, left, right));
    }
    let layout = types.layout(ty)?;
    if layout.storage != Storage::Fields || layout.holds_pointers || !types.methods_named(declared, "Equals").is_empty()
    {
        refuse!(
            UnsupportedOperation,
            "the default Equals of a struct that holds a '{}' needs reflection; implement IEquatable<T>",
            types.display(declared)
        );
    }
    let mut all = b.bool(true);
    for index in 0..layout.fields.len() as u32 {
        let (left, right) = (b.extract(left, index), b.extract(right, index));
        let equal = fields_equal(b, types.field(Field { owner: ty, index }).declared, left, right)?;
        all = b.binary(Binary::And, all, equal);
    }
    Ok(all)
}

/// `new T()`.
fn create_instance(b: &mut Builder, ty: Ty) -> Result<Value> {
    let types = b.types();
    let constructor = types.find_method(ty, ".ctor", &[], &[]);
    types.layout(types.storage_of(ty))?;
    if types.is_reference(ty) {
        let object = b.new_object(ty);
        return b.call(constructor?, &[object]).map(|_| object);
    }
    let zero = b.zero(types.repr(ty));
    let value = b.spill(zero);
    if let Ok(constructor) = constructor {
        b.call(constructor, &[value])?;
    }
    Ok(b.load(value))
}

/// The class that .NET picks for a default comparer. `kind` is `Comparer` or `EqualityComparer`.
pub fn default_comparer(types: &Types, ty: Ty, kind: &str) -> Result<Ty> {
    // From .NET 9 on.
    if ty == types.string
        && let Ok(own) = types.system(&format!("Collections.Generic.String{kind}"), &[])
    {
        return Ok(own);
    }
    let interface = if kind == "Comparer" { "IComparable`1" } else { "IEquatable`1" };
    let (prefix, argument) = match types.nullable_of(ty) {
        _ if types.is_assignable(ty, types.system(interface, &[ty])?)? => ("Generic", ty),
        Some(inner) => ("Nullable", inner),
        None if types.underlying(ty) != ty => ("Enum", ty),
        None => ("Object", ty),
    };
    types.system(&format!("Collections.Generic.{prefix}{kind}`1"), &[argument])
}

pub(super) fn singleton(b: &mut Builder, name: &str, class: Ty, ty: Ty) -> Value {
    let object = b.global(b.module.object_literal(name, class, &[]));
    b.convert(object, ty)
}
