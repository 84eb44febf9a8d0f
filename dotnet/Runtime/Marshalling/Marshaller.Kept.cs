using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Arrays that a Keep holds. On a GPU each is a place in a resident array, its block. On the CPU flavor it is an ordinary
// array, whose block has to be on the host.
internal sealed unsafe partial class Marshaller
{
    bool hasKeptRows;

    /// <summary>Gives false if the array is to be sent as any other is. Its lengths have been written.</summary>
    [MethodImpl(Call.Hot)]
    bool TryWriteKept(Layout layout, Array array, byte* to, Access access)
    {
        if (KeptArray.Of(array) is not { } kept) return false;
        Layout element = layout.Element;
        if (gpu != null && !element.IsPlain)
        {
            Notices.Tell($"arrays of {element.Type} cross with each call, in spite of Keep: kernels lay it out differently from .NET");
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

    /// <summary>The same, for a <c>ref</c> to an element.</summary>
    bool TryReferToKept(Argument argument, byte* value, byte* to)
    {
        if (argument.Entry.Source != ArgumentSource.Parameter || KeptArray.Holding(ref *value, out long offset) is not { } kept)
            return false;
        if (gpu == null) UseResident(kept.Block, ContainerAccess(argument));
        else PointAtResident(to, null, kept.Block, kept.Offset + offset, ContainerAccess(argument), Routes.None);
        return gpu != null;
    }

    /// <summary>See <see cref="MayShareRows"/>. An image that was written twice has two slots for the same place.</summary>
    [MethodImpl(Call.Hot)]
    bool SharesKeptRows()
    {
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
