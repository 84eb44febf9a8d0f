namespace Hybridizer.Runtime.CUDAImports.Host;

internal enum GroupKind
{
    Objects,
    Strings,
    /// <summary>One-dimensional arrays with images in the pack.</summary>
    Rows,
    /// <summary>Plain arrays with room on the device but no image, which the <see cref="Stager"/> gathers.</summary>
    LongRows,
    /// <summary>Plain arrays that the CPU flavor uses in place.</summary>
    PinnedRows,
}

/// <summary>
/// What the members of some groups have in common with their leader, which is an ordinary <see cref="Node"/>.
/// </summary>
internal struct Family
{
    public GroupKind Kind;
    /// <summary>The leader's value. Every member has exactly its type.</summary>
    public object Sample;
    public int Leader;
    public Access Access;
    public ClassLayout? Class;
    public Layout? Element;
    /// <summary>That of the class or the element. Null for strings and plain rows, which are only bytes.</summary>
    public Shape? Shape;
    /// <summary>For objects, the distance between their images.</summary>
    public int Stride;
    public int Align;
    /// <summary>
    /// Whether its groups can be walked as soon as they fill, while they are in the cache. Objects that link to their
    /// own class wait, so that the array which holds them all decides their order in memory.
    /// </summary>
    public bool WalksEarly;
}
