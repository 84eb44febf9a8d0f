using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The short way for a call on a GPU that takes only values and resident arrays. It has no graph to walk and nothing to
/// copy back. Such calls come by the thousand, and the <see cref="Marshaller"/> would add a tenth to each.
/// </summary>
internal sealed unsafe class FlatArguments
{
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
        arguments.All(IsFlat) ? new FlatArguments(arguments) : null;

    static bool IsFlat(Argument argument)
    {
        if (argument.Static != null || argument.Entry.ByRef || argument.Entry.Follows) return false;
        Layout layout = argument.Layout;
        if (layout.Kind is TypeKind.Array or TypeKind.Resident) layout = layout.Element;
        return layout is { IsPlain: true, HoldsAddresses: false };
    }

    /// <summary>Starts the turn and fills in the block, or does neither unless every array is on that GPU.</summary>
    [MethodImpl(Call.Hot)]
    public bool TrySend(Turn turn, Gpu gpu, bool onStream, bool[] isRawPointer, byte** values, byte* block)
    {
        foreach (ref Slot slot in arrays.AsSpan())
        {
            if (isRawPointer[slot.Index] || Bytes.AsReference(ref *values[slot.Index]) is not ResidentArray resident)
                return GiveUp(turn);
            turn.Wanted.Add(resident, slot.Writes);
        }
        turn.Start();
        foreach (ref Slot slot in arrays.AsSpan())
        {
            ResidentArray resident = ResidentAt(values, slot);
            if (resident.MustMoveTo(gpu)) return GiveUp(turn);
            *(IntPtr*)(block + slot.Offset) = resident.UseDevice(gpu, onStream);
            *(int*)(block + slot.Offset + 8) = resident.Elements;
        }
        foreach (ref Slot slot in scalars.AsSpan())
            Bytes.Copy(ref block[slot.Offset], ref *values[slot.Index], slot.Bytes);
        return true;
    }

    [MethodImpl(Call.Inline)]
    public void NoteLaunch(byte** values, bool waited)
    {
        foreach (ref Slot slot in arrays.AsSpan()) ResidentAt(values, slot).NoteLaunch(slot.Writes, waited);
    }

    static ResidentArray ResidentAt(byte** values, in Slot slot) =>
        Unsafe.As<ResidentArray>(Bytes.AsReference(ref *values[slot.Index])!);

    static bool GiveUp(Turn turn)
    {
        turn.End();
        return false;
    }
}
