using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Up to 1,024 objects or rows of one type that were reached in the same way. Their images lie end to end, and each
/// costs a reference here where a node would cost a hundred bytes. Different groups can be copied by different threads.
/// </summary>
internal sealed unsafe partial class Group
{
    public const int PositionBits = 10, MaxCount = 1 << PositionBits;

    public readonly object[] Members = new object[MaxCount];
    public Family Family;
    /// <summary>Its index in the <see cref="GroupTable"/>.</summary>
    public int Number;
    public int Count;
    /// <summary>Where the images are, and their extent in bytes.</summary>
    public Place Place;
    public int Used;
    /// <summary>The room there: for how many objects, or for how many bytes of strings or rows.</summary>
    public int Capacity;
    /// <summary>For long rows, see <see cref="Transfer.Original"/>.</summary>
    public IntPtr Original;

    /// <summary>How many members have had their links followed.</summary>
    public int Walked;
    /// <summary>
    /// Whether a new member needs no further work list entry: it has no links, or the group is listed.
    /// </summary>
    public bool IsListed;
    /// <summary>For each of the shape's links, once it is walked.</summary>
    public readonly List<Site> Sites = [];
    /// <summary>The open group for another type at the same site.</summary>
    public Group? Next;

    int[] offsets = [];
    Pins? pins;
    bool hasValues;

    public bool IsCopiedBack => Family.Kind switch
    {
        GroupKind.Objects => Family.Class!.IsAssigned && (Family.Access & Access.Returns) != 0,
        GroupKind.Rows or GroupKind.LongRows => MayChange,
        _ => false,
    };

    bool MayChange => (Family.Access & Access.CopyBack) == Access.CopyBack;

    /// <summary>What a member has in the <see cref="ObjectMap"/>. The next has one less.</summary>
    public int SlotOf(int position) => ~(Number << PositionBits | position);

    public void Open(in Family family, int number, Place place, int capacity)
    {
        (Family, Number, Place, Capacity, Original) = (family, number, place, capacity, 0);
        IsListed = family.Shape == null || family.Kind == GroupKind.Objects && family.Shape.Links.Length == 0;
        if (family.Kind is not (GroupKind.Objects or GroupKind.PinnedRows) && offsets.Length == 0)
            offsets = new int[MaxCount];
        if (family.Kind == GroupKind.PinnedRows) pins ??= new Pins();
    }

    public void Unpin()
    {
        if (Family.Kind == GroupKind.PinnedRows) pins!.Release(Count);
    }

    public void Clear()
    {
        Unpin();
        Array.Clear(Members, 0, Count);
        Sites.Clear();
        (Family, Next, Count, Used, Walked, hasValues) = (default, null, 0, 0, 0, false);
    }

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

    [MethodImpl(Call.Inline)]
    public long BytesOf(object value) =>
        Family.Class?.BytesOf(value) ?? (long)Bytes.LengthOfRow(value) * Family.Element!.Size;

    /// <summary>The member whose image starts at an offset in this group's.</summary>
    public object? MemberAt(int offset)
    {
        int position =
            Family.Kind == GroupKind.Objects ? offset / Family.Stride : offsets.AsSpan(0, Count).BinarySearch(offset);
        return position >= 0 && OffsetOf(position) == offset ? Members[position] : null;
    }

    /// <summary>For a group of objects: those from <paramref name="first"/> on.</summary>
    [MethodImpl(Call.Inline)]
    public Items ObjectsFrom(int first) =>
        new(ref Unsafe.Add(ref MemoryMarshal.GetArrayDataReference(Members), first), Count - first, ImageOf(first),
            Family.Stride);

    [MethodImpl(Call.Hot)]
    public Transfer TransferOf(int position) =>
        new(Unsafe.As<Array>(Members[position]), 0, AddressOf(position), BytesOf(Members[position]))
        {
            Original = Original == 0 ? 0 : Original + offsets[position],
            Element = Original == 0 ? null : Family.Element,
        };

    public void Claim(Claims claims)
    {
        if (Family.Class is not { } layout)
            claims.AddAll(Members, Count, Family.Element!.ManagedSize, Parts.Whole(MayChange));
        else if (layout.Members.Length > 0)
            claims.AddAll(Members, Count, layout.ManagedEnd,
                IsCopiedBack ? layout.Parts : layout.Parts with { Written = 0 });
    }

    /// <summary>Writes all of the images but the links, once the last member has joined.</summary>
    [MethodImpl(Call.Hot)]
    public void WriteValues()
    {
        if (hasValues) return;
        hasValues = true;
        if (Family.Kind == GroupKind.Objects) WriteObjects();
        else if (Family.Kind == GroupKind.Strings)
            for (int i = 0; i < Count; i++) Family.Class!.WriteString(Unsafe.As<string>(Members[i]), ImageOf(i));
        else if (Family is { Kind: GroupKind.Rows, Shape: null })
            for (int i = 0, size = Family.Element!.Size; i < Count; i++)
            {
                int bytes = Bytes.LengthOfRow(Members[i]) * size;
                MemoryMarshal.CreateSpan(ref Bytes.OfRow(Members[i]), bytes)
                    .CopyTo(new Span<byte>(Place.Image + offsets[i], bytes));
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
                Changes.Store(Family.Element!, Bytes.LengthOfRow(Members[i]), ref Bytes.OfRow(Members[i]), now,
                    now + toOriginal);
            }
    }
}
