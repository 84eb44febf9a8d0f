using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>Managed objects seen as bytes.</summary>
internal static unsafe class Bytes
{
    sealed class AnyObject
    {
        public byte First = 0;
    }

    /// <summary>The first byte of an object's fields, or of a boxed value.</summary>
    public static ref byte OfObject(object value) => ref Unsafe.As<AnyObject>(value).First;

    public static ref byte OfArray(Array array) => ref MemoryMarshal.GetArrayDataReference(array);

    /// <summary>The same for a one-dimensional array, whose elements start at one offset whatever their type.</summary>
    public static ref byte OfRow(object row) => ref MemoryMarshal.GetArrayDataReference(Unsafe.As<byte[]>(row));

    public static int LengthOfRow(object row) => Unsafe.As<byte[]>(row).Length;

    /// <summary>Where an object is now. The collector may move it at once.</summary>
    public static nint AddressOf(object value) => (nint)Unsafe.AsPointer(ref OfObject(value));

    public static ref object? AsReference(ref byte slot) => ref Unsafe.As<byte, object?>(ref slot);

    public static long Align(long offset, long alignment) => (offset + alignment - 1) & -alignment;

    public static void Copy(ref byte to, ref byte from, long count)
    {
        if (count == 4) Unsafe.WriteUnaligned(ref to, Unsafe.ReadUnaligned<int>(ref from));
        else if (count == 8) Unsafe.WriteUnaligned(ref to, Unsafe.ReadUnaligned<long>(ref from));
        else
            fixed (byte* target = &to, source = &from)
                NativeMemory.Copy(source, target, (nuint)count);
    }
}
