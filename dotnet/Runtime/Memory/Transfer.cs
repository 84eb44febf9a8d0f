using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// One range for the <see cref="Stager"/> to copy. <paramref name="Host"/> is an offset into the array's elements, or
/// with no array, an address. It <paramref name="FollowsLast"/> if on the device only padding of the same allocation
/// lies between the range before and this one.
/// </summary>
internal readonly unsafe record struct Transfer(
    Array? Array, IntPtr Host, IntPtr Device, long Bytes, bool FollowsLast = false)
{
    /// <summary>The most for a range that has an <see cref="Original"/>. It is never cut into pieces.</summary>
    public const int MaxComparedBytes = 256 << 10;
    /// <summary>The same for a range of <see cref="Rows"/>.</summary>
    public const int MaxGroupBytes = 2 << 20;

    /// <summary>
    /// Where an upload leaves a copy of what it sent, or 0. A download then stores only the fields of each
    /// <see cref="Element"/> that differ from that.
    /// </summary>
    public IntPtr Original { get; init; }
    public Layout? Element { get; init; }

    /// <summary>If it is set, the host's side is the members of this group.</summary>
    public Group? Rows { get; private init; }

    public static Transfer Of(Group rows) => new(null, 0, rows.Place.Address, rows.Used) { Rows = rows };

    public ref byte Start =>
        ref Array == null ? ref *(byte*)Host : ref Unsafe.Add(ref CUDAImports.Host.Bytes.OfArray(Array), Host);

    public bool IsPageLocked =>
        Bytes > 0 && Rows == null && PageLocked.BytesFrom((IntPtr)Unsafe.AsPointer(ref Start)) >= Bytes;
}
