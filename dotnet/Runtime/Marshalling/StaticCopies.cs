using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// One call's pinned copies of the static fields that it sends, where it cannot have or hold the fields' own addresses.
/// They are loaded and stored within the call's <see cref="Turn"/>.
/// </summary>
internal sealed unsafe class StaticCopies : IDisposable
{
    readonly List<StaticCopy> sent = [];
    readonly List<IDisposable> pins = [];

    /// <summary>Points the static arguments at copies. One that the launch does not use keeps its default value.</summary>
    public StaticCopies(CompiledKernel kernel, byte** values)
    {
        for (int i = 0; i < kernel.Arguments.Length; i++)
        {
            if (kernel.Arguments[i] is not { Static: { } field } argument) continue;
            var copy = new StaticCopy(field);
            pins.Add(Pin.Of(copy.Holder));
            values[i] = (byte*)Unsafe.AsPointer(ref Bytes.OfArray(copy.Holder));
            if (argument.Entry.IsUsed && StaticConstructors.FailureOf(field.DeclaringType!) == null) sent.Add(copy);
        }
    }

    public void Load() => sent.ForEach(static copy => copy.Load());

    public void Store() => sent.ForEach(static copy => copy.StoreIfChanged());

    public void Dispose() => pins.ForEach(static pin => pin.Dispose());
}

/// <summary>A static field's value, in an array of one element.</summary>
internal sealed unsafe class StaticCopy(FieldInfo field)
{
    public readonly Array Holder = NewHolder(field.FieldType);
    readonly Array loaded = NewHolder(field.FieldType);

    static Array NewHolder(Type type) =>
        type.IsValueType ? Array.CreateInstance(type, 1) : Layout.HasReferences(type) ? new object[1] : new IntPtr[1];

    public ref byte Load()
    {
        object? value = field.GetValue(null);
        Holder.SetValue(field.FieldType.IsPointer ? (IntPtr)Pointer.Unbox(value!) : value, 0);
        Holder.CopyTo(loaded, 0);
        return ref Bytes.OfArray(Holder);
    }

    /// <summary>What the host has written meanwhile stays, unless the kernel has changed the field too.</summary>
    public void StoreIfChanged()
    {
        if (!HasChanged()) return;
        object? value = Holder.GetValue(0);
        field.SetValue(null, field.FieldType.IsPointer ? Pointer.Box((void*)(IntPtr)value!, field.FieldType) : value);
    }

    bool HasChanged()
    {
        int size = Layout.SizeOf(field.FieldType), collections;
        ReadOnlySpan<byte> BytesOf(Array holder) => MemoryMarshal.CreateReadOnlySpan(ref Bytes.OfArray(holder), size);
        bool isSame;
        // A collection in the middle of the comparison can move what both copies refer to.
        do (collections, isSame) = (GC.CollectionCount(0), BytesOf(Holder).SequenceEqual(BytesOf(loaded)));
        while (collections != GC.CollectionCount(0));
        return !isSame;
    }
}
