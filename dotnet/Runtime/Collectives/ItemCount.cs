namespace Hybridizer.Runtime.CUDAImports;

/// <summary>
/// How many of an array's first elements a collective takes: an <c>int</c>, or a number that a kernel has left in a
/// resident array. The default is all of them.
/// </summary>
public readonly struct ItemCount
{
    internal readonly ResidentArray? Source;
    internal readonly int Index;
    internal readonly int? Bound;

    public ItemCount(int count)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        Bound = count;
    }

    /// <summary>A count that is read on the device when the collective runs.</summary>
    /// <param name="counts">Where it is. It is clamped between 0 and <paramref name="atMost"/>.</param>
    /// <param name="index">Its position there.</param>
    /// <param name="atMost">A bound, by default the items' length. A few items are done sooner with a low one.</param>
    public ItemCount(ResidentArray<int> counts, int index = 0, int? atMost = null)
    {
        ArgumentNullException.ThrowIfNull(counts);
        ArgumentOutOfRangeException.ThrowIfNegative(index);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(index, counts.Elements);
        ArgumentOutOfRangeException.ThrowIfNegative(atMost ?? 0, nameof(atMost));
        (Source, Index, Bound) = (counts, index, atMost);
    }

    public static implicit operator ItemCount(int count) => new(count);

    /// <summary>The array's first element, read on the device.</summary>
    public static implicit operator ItemCount(ResidentArray<int> counts) => new(counts);
}
