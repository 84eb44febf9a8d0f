using System.Reflection;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What a kernel may do with a value. Each path to an array or object adds its own.</summary>
[Flags]
internal enum Access
{
    None = 0,
    /// <summary>The kernel needs the host's content.</summary>
    Upload = 1,
    Writes = 2,
    /// <summary>Not under <c>[In]</c>: changes go back to the host.</summary>
    Returns = 4,
    CopyBack = Writes | Returns,
    /// <summary>It is a pointer or an integer that the kernel uses as an address, or an array of such.</summary>
    Follows = 8,
    /// <summary>An array that needs no upload if <see cref="Argument.IsOverwritten"/>.</summary>
    MayOverwrite = 16,
}

internal sealed unsafe class Argument(ArgumentEntry entry, Layout layout, string label)
{
    public readonly ArgumentEntry Entry = entry;
    public readonly Layout Layout = layout;
    /// <summary>The name in messages.</summary>
    public readonly string Label = label;
    public FieldInfo? Static;
    Routine? overwrites;

    /// <summary>Whether the referenced value itself is written back.</summary>
    public readonly bool WritesBack = entry.ByRef && entry.Writes && (entry.Out || !entry.In);

    // C#'s `in` and `out` set the same flags as the attributes, but say nothing about what the value refers to.
    public Access Access { get; private set; } =
        (entry.Reads || entry.Writes && (entry.ByRef || entry.In || !entry.Out) ? Access.Upload : 0)
        | (entry.Writes ? Access.Writes : 0)
        | (entry.ByRef || entry.Out || !entry.In ? Access.Returns : 0)
        | (entry.Follows ? Access.Follows : 0);

    /// <summary>
    /// Takes a routine that says whether a launch stores to every element of this array, which it never reads.
    /// </summary>
    public void MayBeOverwritten(Routine test)
    {
        if (Layout.Kind != TypeKind.Array || !Layout.Element.IsPlain || (Access & Access.Upload) == 0) return;
        (overwrites, Access) = (test, Access & ~Access.Upload | Access.MayOverwrite);
    }

    /// <summary>Takes the complete argument block.</summary>
    public bool IsOverwritten(byte* block, int blockBytes)
    {
        if (overwrites == null) return false;
        byte* frame = stackalloc byte[Math.Max(overwrites.FrameBytes, blockBytes)];
        Bytes.Copy(ref *frame, ref *block, blockBytes);
        return overwrites.Evaluate(frame, null) != 0;
    }
}
