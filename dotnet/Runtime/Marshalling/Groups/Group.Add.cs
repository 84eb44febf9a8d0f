using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The loops that every member passes through, on one thread. They are kept short, and leave all else to their caller.
internal sealed unsafe partial class Group
{
    /// <summary>
    /// Takes the values from the start of <paramref name="found"/> for as long as they are new, of the family's type
    /// and fit. Their addresses go <paramref name="to"/> places that are <paramref name="stride"/> apart, and a row's
    /// length after its address. No string or row of over <paramref name="maxBytes"/> joins. Gives their number.
    /// </summary>
    [MethodImpl(Call.Inline)]
    public int Add(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride, long maxBytes)
    {
        int room = (Family.Kind == GroupKind.Objects ? Capacity : MaxCount) - Count;
        if (found.Length > room) found = found[..room];
        int taken = Family.Kind switch
        {
            GroupKind.Objects => PlaceObjects(found, map, to, stride),
            GroupKind.PinnedRows => PinRows(found, map, to, stride),
            _ => PlaceRows(found, map, to, stride, maxBytes),
        };
        // One block copy is much cheaper than a write barrier for each.
        if (taken == 1) Members[Count] = found[0]!;
        else found[..taken].CopyTo(Members.AsSpan(Count)!);
        Count += taken;
        return taken;
    }

    /// <summary>Takes a value into a group that has no place yet, unless another thread has taken its slot.</summary>
    [MethodImpl(Call.Hot | Call.Inline)]
    public bool TryClaim(object value, ref int slot)
    {
        if (Interlocked.CompareExchange(ref slot, SlotOf(Count), 0) != 0) return false;
        if (Family.Kind == GroupKind.Objects) Used += Family.Stride;
        else if (Family.Kind == GroupKind.PinnedRows) pins!.Set(Count, value);
        else
        {
            long bytes = BytesOf(value), start = Bytes.Align(Used, Pack.AlignmentFor(bytes, Family.Align));
            (offsets[Count], Used) = ((int)start, (int)(start + Math.Max(bytes, 1)));
        }
        // A store into the array itself would call .NET's check for covariance.
        Members.AsSpan()[Count++] = value;
        return true;
    }

    /// <summary>Whether only room could keep out a new value of the family's type.</summary>
    [MethodImpl(Call.Inline)]
    public bool Admits(object value, long maxBytes) =>
        (Family.Kind is GroupKind.Objects or GroupKind.PinnedRows || IsWithin(BytesOf(value), maxBytes))
        && !(HasPlainRows && MayBeOnDevice(value));

    [MethodImpl(Call.Inline)]
    bool IsWithin(long bytes, long maxBytes) =>
        bytes <= maxBytes && (Family.Kind != GroupKind.LongRows || bytes > Marshaller.SmallArrayBytes);

    bool HasPlainRows => Family is { Class: null, Shape: null };

    [MethodImpl(Call.Inline)]
    static bool MayBeOnDevice(object row) =>
        ResidentMemory.MayStartAt((IntPtr)Unsafe.AsPointer(ref Bytes.OfRow(row)))
            || KeptArray.Any && KeptArray.Of(row) != null;

    [MethodImpl(Call.Hot)]
    int PlaceObjects(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride)
    {
        object sample = Family.Sample;
        var (address, size, first, i) = (Place.Address + Used, (nint)Family.Stride, SlotOf(Count), 0);
        for (; i < found.Length; i++, to += stride, address += size)
        {
            if (found[i] is not { } value || value.GetType() != sample.GetType()) break;
            ref int slot = ref map.SlotOf(value);
            if (slot != 0) break;
            slot = first - i;
            *(IntPtr*)to = address;
        }
        Used = (int)(address - Place.Address);
        return i;
    }

    /// <summary>Strings are placed as rows are.</summary>
    [MethodImpl(Call.Hot)]
    int PlaceRows(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride, long maxBytes)
    {
        object sample = Family.Sample;
        bool areStrings = Family.Kind == GroupKind.Strings;
        bool asksDevice = HasPlainRows && (ResidentMemory.Any || KeptArray.Any);
        var (used, size, first, i) = ((long)Used, (long)(Family.Element?.Size ?? 0), SlotOf(Count), 0);
        ref int starts = ref Unsafe.Add(ref MemoryMarshal.GetArrayDataReference(offsets), Count);
        for (; i < found.Length; i++, to += stride)
        {
            if (found[i] is not { } value || value.GetType() != sample.GetType()) break;
            if (asksDevice && MayBeOnDevice(value)) break;
            long bytes =
                areStrings ? ClassLayout.BytesOf(Unsafe.As<string>(value).Length) : size * Bytes.LengthOfRow(value);
            long start = Bytes.Align(used, Pack.AlignmentFor(bytes, Family.Align)), end = start + Math.Max(bytes, 1);
            ref int slot = ref map.SlotOf(value);
            if (slot != 0 || end > Capacity || !IsWithin(bytes, maxBytes)) break;
            (slot, Unsafe.Add(ref starts, i), used) = (first - i, (int)start, end);
            *(IntPtr*)to = Place.Address + (nint)start;
            if (!areStrings) *(int*)(to + 8) = Bytes.LengthOfRow(value);
        }
        Used = (int)used;
        return i;
    }

    [MethodImpl(Call.Hot)]
    int PinRows(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride)
    {
        int i = 0;
        for (; i < found.Length; i++, to += stride)
        {
            if (found[i] is not { } row || row.GetType() != Family.Sample.GetType() || MayBeOnDevice(row)) break;
            ref int slot = ref map.SlotOf(row);
            if (slot != 0) break;
            slot = SlotOf(Count + i);
            pins!.Set(Count + i, row);
            *(void**)to = Unsafe.AsPointer(ref Bytes.OfRow(row));
            *(int*)(to + 8) = Bytes.LengthOfRow(row);
        }
        return i;
    }
}
