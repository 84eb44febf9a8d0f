using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Stores back what a kernel changed in plain data, and nothing else, so that what the host wrote meanwhile is kept.
/// A field that changed is stored whole: merging by bytes could make a value that neither side wrote.
/// </summary>
internal static unsafe class Changes
{
    /// <summary>Takes <paramref name="count"/> values of a plain layout.</summary>
    [MethodImpl(Call.Hot)]
    public static void Store(Layout layout, long count, ref byte to, byte* now, byte* before)
    {
        long bytes = count * layout.Size;
        switch (layout.CommonFieldSize)
        {
            case 1: StoreAll<byte>(bytes, ref to, now, before); return;
            case 2: StoreAll<short>(bytes, ref to, now, before); return;
            case 4: StoreAll<int>(bytes, ref to, now, before); return;
            case 8: StoreAll<long>(bytes, ref to, now, before); return;
        }
        for (nint at = 0; at < bytes;)
            foreach (byte size in layout.FieldSizes)
            {
                if (size == 8) StoreOne<long>(at, ref to, now, before);
                else if (size == 4) StoreOne<int>(at, ref to, now, before);
                else if (size == 2) StoreOne<short>(at, ref to, now, before);
                else StoreOne<byte>(at, ref to, now, before);
                at += size;
            }
    }

    /// <summary>
    /// Cuts a plain struct into pieces of 1, 2, 4 or 8 bytes that never span two fields. Bytes in no field may still
    /// hold data, as in a struct with a declared size, so each is a piece.
    /// </summary>
    public static byte[] FieldSizesOf(int size, Member[] members)
    {
        var (startsField, inField) = (new bool[size + 1], new bool[size]);
        foreach (Member member in members)
        {
            int at = member.Offset;
            startsField[at] = true;
            foreach (byte part in member.Layout.FieldSizes) startsField[at += part] = true;
            inField.AsSpan(member.Offset, member.Layout.Size).Fill(true);
        }
        var sizes = new List<byte>();
        for (int at = 0; at < size; at += sizes[^1])
        {
            int length = 1;
            while (inField[at] && !startsField[at + length]) length++;
            sizes.Add((byte)(1 << BitOperations.Log2((uint)length)));
        }
        return [.. sizes];
    }

    [MethodImpl(Call.Hot)]
    static void StoreAll<T>(long bytes, ref byte to, byte* now, byte* before) where T : unmanaged, IEquatable<T>
    {
        uint everyLane = uint.MaxValue >> (32 - Vector256<T>.Count);
        nint at = 0;
        for (; at + Vector256<byte>.Count <= bytes; at += Vector256<byte>.Count)
        {
            Vector256<T> values = Vector256.Load((T*)(now + at));
            uint changed = ~Vector256.Equals(values, Vector256.Load((T*)(before + at))).ExtractMostSignificantBits();
            if ((changed &= everyLane) == everyLane) values.AsByte().StoreUnsafe(ref to, (nuint)at);
            else
                for (; changed != 0; changed &= changed - 1)
                    StoreOne<T>(at + BitOperations.TrailingZeroCount(changed) * sizeof(T), ref to, now, before);
        }
        for (; at < bytes; at += sizeof(T)) StoreOne<T>(at, ref to, now, before);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void StoreOne<T>(nint at, ref byte to, byte* now, byte* before) where T : unmanaged, IEquatable<T>
    {
        T value = Unsafe.ReadUnaligned<T>(now + at);
        if (!value.Equals(Unsafe.ReadUnaligned<T>(before + at)))
            Unsafe.WriteUnaligned(ref Unsafe.Add(ref to, at), value);
    }
}
