using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The short way for a call on a GPU that takes only values, and resident or kept arrays. It has no graph to walk and
/// nothing to copy back. Such calls come by the thousand, and the <see cref="Marshaller"/> would add a tenth to each.
/// </summary>
internal sealed unsafe class FlatArguments
{
    const int MaxArrays = 24;

    /// <summary>The resident array behind each array of one call.</summary>
    [InlineArray(MaxArrays)]
    public struct Found
    {
        ResidentArray first;
    }

    readonly record struct Slot(int Index, int Offset, int Bytes, bool Writes);

    readonly Slot[] arrays, scalars;

    FlatArguments(Argument[] arguments)
    {
        var slots = arguments
            .Select((a, i) => new Slot(i, a.Entry.Offset, a.Layout.Size, (a.Access & Access.Writes) != 0))
            .ToLookup(slot => arguments[slot.Index].Layout.IsPlain);
        (scalars, arrays) = ([.. slots[true]], [.. slots[false]]);
    }

    /// <summary>Null if a kernel with these arguments can never be called that way.</summary>
    public static FlatArguments? Of(Argument[] arguments) =>
        arguments.All(IsFlat) && new FlatArguments(arguments) is { arrays.Length: <= MaxArrays } flat ? flat : null;

    static bool IsFlat(Argument argument)
    {
        if (argument.Static != null || argument.Entry.ByRef || argument.Entry.Follows) return false;
        Layout layout = argument.Layout;
        if (layout.Kind is TypeKind.Array or TypeKind.Resident) layout = layout.Element;
        return layout is { IsPlain: true, HoldsAddresses: false };
    }

    /// <summary>Starts the turn and fills in the block, or does neither unless every array is on that GPU.</summary>
    [MethodImpl(Call.Hot)]
    public bool TrySend(
        Turn turn, Gpu gpu, bool onStream, bool[] isRawPointer, byte** values, byte* block, ref Found found)
    {
        for (int i = 0; i < arrays.Length; i++)
        {
            ref Slot slot = ref arrays[i];
            object? value = isRawPointer[slot.Index] ? null : Bytes.AsReference(ref *values[slot.Index]);
            if (Describe(value, block + slot.Offset) is not { } whole) return GiveUp(turn);
            turn.Wanted.Add(found[i] = whole, slot.Writes);
        }
        turn.Start();
        for (int i = 0; i < arrays.Length; i++)
        {
            // That includes one that was disposed of, or is no longer kept, since it was found.
            if (found[i].MustMoveTo(gpu)) return GiveUp(turn);
            *(IntPtr*)(block + arrays[i].Offset) += found[i].UseDevice(gpu, onStream);
        }
        foreach (ref Slot slot in scalars.AsSpan())
            Bytes.Copy(ref block[slot.Offset], ref *values[slot.Index], slot.Bytes);
        return true;
    }

    /// <summary>
    /// Gives the resident array that holds a value, and writes the value's offset there and its lengths.
    /// </summary>
    [MethodImpl(Call.Inline)]
    static ResidentArray? Describe(object? value, byte* to)
    {
        var lengths = (int*)(to + sizeof(IntPtr));
        if (KeptArray.Any && value != null && KeptArray.Of(value) is { } kept)
        {
            *(long*)to = kept.Offset;
            for (int d = 0; d < kept.Array.Rank; d++) lengths[d] = kept.Array.GetLength(d);
            return kept.Block;
        }
        if (value is not ResidentArray resident) return null;
        *(long*)to = resident.Offset;
        *lengths = resident.Elements;
        return resident.Whole;
    }

    [MethodImpl(Call.Inline)]
    public void NoteLaunch(in Found found, bool waited)
    {
        for (int i = 0; i < arrays.Length; i++) found[i].NoteLaunch(arrays[i].Writes, waited);
    }

    static bool GiveUp(Turn turn)
    {
        turn.End();
        return false;
    }
}
