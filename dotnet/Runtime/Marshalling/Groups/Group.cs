using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

internal enum GroupKind
{
    Objects,
    Strings,
    /// <summary>One-dimensional arrays with images in the pack.</summary>
    Rows,
    /// <summary>Plain arrays that the CPU flavor uses in place.</summary>
    PinnedRows,
}

/// <summary>What the members of some groups have in common with their leader, which is an ordinary <see cref="Node"/>.</summary>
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
}

/// <summary>
/// Up to 1,024 objects or rows of one type that were reached in the same way. Their images lie end to end, and each costs
/// a reference here where a node would cost a hundred bytes. Different groups can be copied by different threads.
/// </summary>
internal sealed unsafe class Group
{
    public const int PositionBits = 10, MaxCount = 1 << PositionBits;

    public readonly object[] Members = new object[MaxCount];
    public Family Family;
    /// <summary>Its index in the <see cref="GroupTable"/>.</summary>
    public int Number;
    public int Count;
    /// <summary>Where the images are, with their room and their extent in bytes.</summary>
    public Place Place;
    public int Capacity, Used;

    /// <summary>How many members have had their links followed.</summary>
    public int Walked;
    /// <summary>Whether a new member needs no further work list entry: it has no links, or the group is listed.</summary>
    public bool IsListed;
    /// <summary>For each of the shape's links, once it is walked.</summary>
    public readonly List<Site> Sites = [];
    /// <summary>The open group for another type at the same site.</summary>
    public Group? Next;

    int[] offsets = [];
    GCHandle[] pins = [];

    public bool IsCopiedBack => Family.Kind switch
    {
        GroupKind.Objects => Family.Class!.IsAssigned && (Family.Access & Access.Returns) != 0,
        GroupKind.Rows => MayChange,
        _ => false,
    };

    bool MayChange => (Family.Access & Access.CopyBack) == Access.CopyBack;

    /// <summary>What the next member has in the <see cref="ObjectMap"/>.</summary>
    public int NextSlot => SlotOf(Count);

    public int SlotOf(int position) => ~(Number << PositionBits | position);

    public void Open(in Family family, int number, Place place, int capacity)
    {
        (Family, Number, Place, Capacity) = (family, number, place, capacity);
        IsListed = family.Shape == null || family.Kind == GroupKind.Objects && family.Shape.Links.Length == 0;
        if (family.Kind is GroupKind.Strings or GroupKind.Rows && offsets.Length == 0) offsets = new int[MaxCount];
        if (family.Kind == GroupKind.PinnedRows && pins.Length == 0) pins = new GCHandle[MaxCount];
        if (!IsListed) NativeMemory.Clear(place.Image, (nuint)capacity);
    }

    public void Unpin()
    {
        if (Family.Kind != GroupKind.PinnedRows) return;
        foreach (ref GCHandle pin in pins.AsSpan(0, Count)) pin.Free();
    }

    public void Clear()
    {
        Unpin();
        Array.Clear(Members, 0, Count);
        Sites.Clear();
        (Family, Next, Count, Used, Walked) = (default, null, 0, 0, 0);
    }

    /// <summary>Gives the address of the new member, or 0 if there is no room.</summary>
    [MethodImpl(Call.Inline)]
    public IntPtr TryAddObject(object value)
    {
        // The capacity is for no more than MaxCount.
        int offset = Used;
        if (offset == Capacity) return 0;
        Used = offset + Family.Stride;
        Append(value);
        return Place.Address + offset;
    }

    /// <summary>The same for a string or a row.</summary>
    [MethodImpl(Call.Inline)]
    public IntPtr TryAdd(object value, int bytes)
    {
        int offset = (int)Bytes.Align(Used, Pack.AlignmentFor(bytes, Family.Align)), end = offset + Math.Max(bytes, 1);
        if (end > Capacity || Count == MaxCount) return 0;
        (offsets[Count], Used) = (offset, end);
        Append(value);
        return Place.Address + offset;
    }

    [MethodImpl(Call.Inline)]
    public IntPtr TryPin(object row)
    {
        if (Count == MaxCount) return 0;
        pins[Count] = GCHandle.Alloc(row, GCHandleType.Pinned);
        Append(row);
        return (IntPtr)Unsafe.AsPointer(ref Bytes.OfRow(row));
    }

    // An ordinary store would check the array's type.
    [MethodImpl(Call.Inline)]
    void Append(object value) => Unsafe.Add(ref MemoryMarshal.GetArrayDataReference(Members), Count++) = value;

    [MethodImpl(Call.Inline)]
    int OffsetOf(int position) => Family.Kind == GroupKind.Objects ? position * Family.Stride : offsets[position];

    [MethodImpl(Call.Inline)]
    public IntPtr AddressOf(int position) => Family.Kind == GroupKind.PinnedRows
        ? (IntPtr)Unsafe.AsPointer(ref Bytes.OfRow(Members[position]))
        : Place.Address + OffsetOf(position);

    [MethodImpl(Call.Inline)]
    public byte* ImageOf(int position) => Place.Image + OffsetOf(position);

    public Place PlaceOf(int position) =>
        Family.Kind == GroupKind.PinnedRows ? new Place(AddressOf(position), null, 0) : Place.At(OffsetOf(position));

    public long BytesOf(int position) =>
        Family.Class?.BytesOf(Members[position]) ?? (long)Bytes.LengthOfRow(Members[position]) * Family.Element!.Size;

    /// <summary>The member whose image starts at an offset in this group's.</summary>
    public object? MemberAt(int offset)
    {
        int position = Family.Kind == GroupKind.Objects ? offset / Family.Stride : offsets.AsSpan(0, Count).BinarySearch(offset);
        return position >= 0 && OffsetOf(position) == offset ? Members[position] : null;
    }

    /// <summary>For a group of objects: those from <paramref name="first"/> on.</summary>
    [MethodImpl(Call.Inline)]
    public Items ObjectsFrom(int first) =>
        new(ref Unsafe.Add(ref MemoryMarshal.GetArrayDataReference(Members), first), Count - first, ImageOf(first), Family.Stride);

    public void Claim(Claims claims)
    {
        if (Family.Class is not { } layout) claims.AddAll(Members, Count, Family.Element!.ManagedSize, Parts.Whole(MayChange));
        else if (layout.Members.Length > 0)
            claims.AddAll(Members, Count, layout.ManagedEnd, IsCopiedBack ? layout.Parts : layout.Parts with { Written = 0 });
    }

    /// <summary>Writes all of the images that the walk has not.</summary>
    [MethodImpl(Call.Hot)]
    public void WriteValues()
    {
        if (Family.Kind == GroupKind.Objects) WriteObjects();
        else if (Family.Kind == GroupKind.Strings)
            for (int i = 0; i < Count; i++) Family.Class!.WriteString(Unsafe.As<string>(Members[i]), ImageOf(i));
        else if (Family is { Kind: GroupKind.Rows, Shape: null })
            for (int i = 0, size = Family.Element!.Size; i < Count; i++)
            {
                int bytes = Bytes.LengthOfRow(Members[i]) * size;
                MemoryMarshal.CreateSpan(ref Bytes.OfRow(Members[i]), bytes).CopyTo(new Span<byte>(Place.Image + offsets[i], bytes));
            }
    }

    [MethodImpl(Call.Hot)]
    void WriteObjects()
    {
        if (Family.Shape!.Links.Length == 0) NativeMemory.Clear(Place.Image, (nuint)Used);
        var (id, stride) = (Family.Class!.Entry.Id, Family.Stride);
        for (byte* image = Place.Image, end = image + Used; image < end; image += stride) *(long*)image = id;
        ObjectsFrom(0).WriteValues(Family.Shape);
    }

    /// <summary>Stores what the kernel changed in the objects' plain fields, or in plain rows.</summary>
    [MethodImpl(Call.Hot)]
    public void StoreValues(nint toOriginal)
    {
        if (Family.Kind == GroupKind.Objects) ObjectsFrom(0).StoreValues(Family.Shape!, toOriginal);
        else if (Family.Shape == null)
            for (int i = 0; i < Count; i++)
            {
                byte* now = Place.Image + offsets[i];
                Changes.Store(Family.Element!, Bytes.LengthOfRow(Members[i]), ref Bytes.OfRow(Members[i]), now, now + toOriginal);
            }
    }
}

/// <summary>A field or an element type through which a call reaches many things, with an open group for each type.</summary>
internal sealed class Site
{
    public Group? First;

    [MethodImpl(Call.Inline)]
    public Group? GroupFor(object value)
    {
        Group? group = First;
        while (group != null && group.Family.Sample.GetType() != value.GetType()) group = group.Next;
        return group;
    }

    /// <summary>Adds a group, in place of a <paramref name="full"/> one if there is one.</summary>
    public void Open(Group group, Group? full)
    {
        ref Group? place = ref First;
        while (place != full) place = ref place!.Next;
        (group.Next, place) = (full?.Next, group);
    }
}
