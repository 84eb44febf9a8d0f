using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The same claim on the first <paramref name="Count"/> of some objects or rows, which all have one type.
/// <paramref name="Size"/> is the extent of an object's data, or the size of a row's element.
/// </summary>
internal readonly unsafe record struct GroupClaim(object[] Members, int Count, int Size, Parts Parts)
{
    public ReadOnlySpan<object> All => new(Members, 0, Count);

    /// <summary>Empty arrays are often shared, and hold nothing to claim.</summary>
    public static bool IsEmpty(object value) => value is Array { LongLength: 0 };

    [MethodImpl(Call.Hot)]
    public bool Contains(object value)
    {
        if (Members[0].GetType() != value.GetType()) return false;
        foreach (object member in All)
            if (member == value) return !IsEmpty(value);
        return false;
    }

    /// <summary>The member whose data hold a pinned address. One that moves meanwhile cannot be it.</summary>
    [MethodImpl(Call.Hot)]
    public static object? HolderOf(ReadOnlySpan<object> members, int size, byte* address, out long offset)
    {
        bool areRows = members is [Array, ..];
        foreach (object member in members)
        {
            offset =
                Unsafe.ByteOffset(ref areRows ? ref Bytes.OfRow(member) : ref Bytes.OfObject(member), ref *address);
            if (offset >= 0 && offset < (areRows ? (long)size * Bytes.LengthOfRow(member) : size)) return member;
        }
        offset = 0;
        return null;
    }
}
