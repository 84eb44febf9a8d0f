using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Where .NET has put a field. Reflection does not say, so it is measured.</summary>
internal static unsafe class FieldOffsets
{
    delegate int Measure(object? instance, ref byte origin);

    /// <summary>In a struct, or in <paramref name="instance"/>.</summary>
    public static int Of(FieldInfo field, object? instance) =>
        RuntimeFeature.IsDynamicCodeSupported ? AskJit(field, instance) : Probe(field, instance?.GetType() ?? field.DeclaringType!);

    // Unlike a probe, this runs no static constructor.
    static int AskJit(FieldInfo field, object? instance)
    {
        var method = new DynamicMethod("OffsetOf", typeof(int), [typeof(object), typeof(byte).MakeByRefType()], true);
        ILGenerator il = method.GetILGenerator();
        il.Emit(instance == null ? OpCodes.Ldarg_1 : OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldflda, field);
        il.Emit(OpCodes.Ldarg_1);
        il.Emit(OpCodes.Sub);
        il.Emit(OpCodes.Conv_I4);
        il.Emit(OpCodes.Ret);
        byte origin = 0;
        return method.CreateDelegate<Measure>()(instance, ref instance == null ? ref origin : ref Bytes.OfObject(instance));
    }

    static int Probe(FieldInfo field, Type owner)
    {
        if (Nullable.GetUnderlyingType(owner) is { } value) return field.Name == "value" ? InNullable(owner, value) : 0;
        object blank = RuntimeHelpers.GetUninitializedObject(owner);
        GC.SuppressFinalize(blank);
        fixed (byte* start = &Bytes.OfObject(blank))
        {
            // A typed reference cannot be made to a primitive, so that is found by the mark that it leaves.
            if (field.FieldType.IsPrimitive)
            {
                field.SetValue(blank, Marked(field.FieldType));
                return FirstMark(ref *start, 0);
            }
            TypedReference reference = TypedReference.MakeTypedReference(blank, [field]);
#pragma warning disable CS8500 // It starts with the address, which is pinned.
            return (int)(*(byte**)&reference - start);
#pragma warning restore CS8500
        }
    }

    // A nullable value has no box of its own. Its flag comes first.
    static int InNullable(Type nullable, Type value)
    {
        if (Layout.HasReferences(value)) return Layout.SizeOf(nullable) - Layout.SizeOf(value);
        Array holder = Array.CreateInstance(nullable, 1);
        holder.SetValue(Marked(value), 0);
        return FirstMark(ref Bytes.OfArray(holder), sizeof(bool));
    }

    static object Marked(Type type)
    {
        object box = RuntimeHelpers.GetUninitializedObject(type);
        Bytes.OfObject(box) = 1;
        return box;
    }

    static int FirstMark(ref byte start, int offset)
    {
        while (Unsafe.Add(ref start, offset) == 0) offset++;
        return offset;
    }
}
