using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Arrays that a Keep holds. On a GPU each is a place in a resident array, its block. On the CPU flavor it is an
// ordinary array, whose block has to be on the host.
internal sealed unsafe partial class Marshaller
{
    /// <summary>The image of a jagged array, and the node for each extent of its rows.</summary>
    readonly record struct KeptTable(KeptRows Rows, IntPtr Image, int[] Nodes);

    /// <summary>A one-dimensional array as a kernel has it.</summary>
    readonly record struct RowImage(IntPtr Address, long Length);

    readonly List<KeptTable> keptTables = [];
    bool hasKeptRows;

    /// <summary>Gives false if the array is to be sent as any other is. Its lengths have been written.</summary>
    [MethodImpl(Call.Hot)]
    bool TryWriteKept(Layout layout, Array array, byte* to, Access access)
    {
        if (KeptArray.Of(array) is not { } kept) return false;
        Layout element = layout.Element;
        if (gpu != null && !element.IsPlain)
        {
            Notices.Tell(
                $"Keep cannot hold arrays of {element.Type}, which kernels lay out differently from .NET, so they" +
                " cross with each call.");
            return false;
        }
        int node = UseResident(kept.Block, access | Access.Returns);
        if (gpu == null) return false;
        bool isRow = IsArray(parent);
        residentSlots.Add(new ResidentSlot((IntPtr)to, node, *(int*)(to + 8), kept.Offset, array, isRow));
        hasKeptRows |= isRow;
        hasHiddenAddresses |= HasFollowedAddresses(element, access);
        return true;
    }

    /// <summary>
    /// The same, for the image of the node <see cref="parent"/>, if it is a jagged array with kept rows.
    /// </summary>
    bool TryWriteKeptRows(in Node node)
    {
        if (gpu == null
            || node.Element is not { Kind: TypeKind.Array, Rank: 1, IsCovariant: false, Element.IsPlain: true } row
            || node.Value is not Array?[] array || KeptRows.Of(array) is not { } rows)
            return false;
        var table = new KeptTable(rows, (IntPtr)node.Place.Image, new int[rows.Extents.Count]);
        for (int i = 0; i < table.Nodes.Length; i++)
            table.Nodes[i] = UseResident(rows.Extents[i].Block, node.Access | Access.Returns);
        keptTables.Add(table);
        foreach (int i in rows.Others)
        {
            object? other = rows.Rows[i].Array;
            ((RowImage*)table.Image)[i] = default;
            Write(row, ref Unsafe.As<object?, byte>(ref other), (byte*)((RowImage*)table.Image + i), node.Access);
        }
        hasKeptRows = true;
        MayShareRows |= rows.HasRepeats;
        MayHaveUnevenRows |= rows.IsUneven;
        hasHiddenAddresses |= HasFollowedAddresses(row.Element, node.Access);
        return true;
    }

    /// <summary>The same, for a <c>ref</c> to an element.</summary>
    bool TryReferToKept(Argument argument, byte* value, byte* to)
    {
        if (argument.Entry.Source != ArgumentSource.Parameter
            || KeptArray.Holding(ref *value, out long offset) is not { } kept)
            return false;
        if (gpu == null) UseResident(kept.Block, ContainerAccess(argument));
        else PointAtResident(to, null, kept.Block, kept.Offset + offset, ContainerAccess(argument), Routes.None);
        return gpu != null;
    }

    /// <summary>Writes the rows' addresses, which are known now, and settles <see cref="MayShareRows"/>.</summary>
    [MethodImpl(Call.Hot)]
    void FillKeptRows()
    {
        foreach (var (table, image, blocks) in keptTables)
        {
            var to = (RowImage*)image;
            foreach (ref KeptRows.Row row in table.Rows.AsSpan())
            {
                if (row.Extent >= 0)
                    *to = new RowImage(nodes[blocks[row.Extent]].Place.Address + (nint)row.Offset, row.Length);
                to++;
            }
        }
        MayShareRows = MayShareRows || KeptExtentsOverlap() && SharesKeptRows();
    }

    IEnumerable<(long Start, long End)> KeptExtents()
    {
        foreach (var (table, _, blocks) in keptTables)
            for (int i = 0; i < blocks.Length; i++)
            {
                long block = nodes[blocks[i]].Place.Address;
                yield return (block + table.Extents[i].Start, block + table.Extents[i].End);
            }
    }

    bool IsAmongKeptRows(long address) => KeptExtents().Any(extent => extent.Start <= address && address < extent.End);

    // It is seldom that they do, and then each row has to be looked at.
    bool KeptExtentsOverlap()
    {
        List<(long Start, long End)> extents = [.. KeptExtents()];
        foreach (ResidentSlot slot in residentSlots) extents.Add((AddressOf(slot), AddressOf(slot) + 1));
        extents.Sort();
        for (int i = 1; i < extents.Count; i++)
            if (extents[i].Start < extents[i - 1].End) return true;
        return false;
    }

    void GiveKeptRowsSlots()
    {
        foreach (var (table, image, blocks) in keptTables)
            for (int i = 0; i < table.Rows.Length; i++)
                if (table.Rows[i] is { Extent: >= 0 } row)
                    residentSlots.Add(new ResidentSlot(
                        image + i * sizeof(RowImage), blocks[row.Extent], row.Length, row.Offset, row.Array, true));
        keptTables.Clear();
    }

    // An image that was written twice has two slots for the same place.
    [MethodImpl(Call.Hot)]
    bool SharesKeptRows()
    {
        GiveKeptRowsSlots();
        var first = new Dictionary<IntPtr, int>(residentSlots.Count);
        for (int i = 0; i < residentSlots.Count; i++)
        {
            ResidentSlot slot = residentSlots[i];
            if (slot.Value is not Array || first.TryAdd(AddressOf(slot), i)) continue;
            ResidentSlot other = residentSlots[first[AddressOf(slot)]];
            if (other.To != slot.To && (other.IsRow || slot.IsRow)) return true;
        }
        return false;
    }

    /// <summary>Follows a call on the CPU flavor, before its turn ends.</summary>
    public void WatchKeptArrays()
    {
        foreach (ref Node node in nodes.All) (node.Value as KeptBlock)?.Watch();
    }
}
