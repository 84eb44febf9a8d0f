using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Follows one reference of many items. What it leads to is known already, joins a group, or is sent alone.
internal sealed unsafe partial class Marshaller
{
    const int MaxGroupBytes = 1 << 20, MinPrefetched = 8;

    /// <summary>The references that are being followed. The host may change those that they were copied from.</summary>
    object?[]? gathered;

    /// <summary>Sends the objects or the rows that one member of the items refers to.</summary>
    [MethodImpl(Call.Hot)]
    void Follow(in Items items, Member member, Access access, Site site)
    {
        ObjectMap map = nodes.UseMap();
        Layout layout = member.Layout;
        Span<object?> found = (gathered ??= new object?[Items.MaxCount]).AsSpan(0, items.Count);
        items.Gather(member.Managed, found);
        if (found.Length >= MinPrefetched) map.Prefetch(found);
        byte* to = items.Image + member.Offset;
        for (int taken; !found.IsEmpty; found = found[taken..], to += taken * items.Stride)
        {
            if (found[0] is not { } value || map.SlotOf(value) != 0)
                taken = layout.Kind == TypeKind.Object
                    ? PointAtKnownObjects(found, map, to, items.Stride, access)
                    : PointAtKnownRows(found, map, to, items.Stride, layout.Element, access);
            else
            {
                Site own = SiteFor(value, layout, site);
                taken = own.GroupFor(value) is { } group ? Join(group, own, found, to, items.Stride) : 0;
            }

            if (taken == 0)
            {
                SendAlone(found[0]!, member, to, access, SiteFor(found[0]!, layout, site));
                taken = 1;
            }
            else if (layout.IsCovariant)
                for (int i = 0; i < taken; i++)
                    if (found[i] is { } row) WriteNarrowerType(layout, row, to + i * items.Stride);
        }
    }

    [MethodImpl(Call.Inline)]
    Site SiteFor(object value, Layout layout, Site site) =>
        layout.Kind == TypeKind.Array && gpu != null && layout.Element.IsPlain && value is Array row
        && row.LongLength * layout.Element.Size > MaxBytesToPack
            ? site.LongRows
            : site;

    static void WriteNarrowerType(Layout layout, object row, byte* to) =>
        *(long*)(to + layout.Size - sizeof(long)) = layout.NarrowerType(Unsafe.As<Array>(row));

    [MethodImpl(Call.Hot)]
    int Join(Group group, Site site, ReadOnlySpan<object?> found, byte* to, nint stride)
    {
        long maxBytes = group.Family is { Kind: GroupKind.Rows, Shape: null } ? MaxBytesToPack : MaxPackedArrayBytes;
        int taken;
        while ((taken = group.Add(found, nodes.UseMap(), to, stride, maxBytes)) == 0)
        {
            // If the collector has just moved it, its slot may be another's.
            if (!group.Admits(found[0]!, maxBytes) || nodes.UseMap().SlotOf(found[0]!) != 0) return 0;
            group = OpenNext(group, site, group.BytesOf(found[0]!));
        }
        if (!group.IsListed)
        {
            group.IsListed = true;
            unwalked.Push(group);
        }
        return taken;
    }

    /// <summary>
    /// Takes the nulls and the objects that need no more than their address, up to the first that does.
    /// </summary>
    [MethodImpl(Call.Hot)]
    int PointAtKnownObjects(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride, Access access)
    {
        int i = 0;
        for (; i < found.Length; i++, to += stride)
        {
            IntPtr address = 0;
            if (found[i] is { } value && (address = AddressOfKnownObject(value, map.SlotOf(value), access)) == 0) break;
            *(IntPtr*)to = address;
        }
        return i;
    }

    [MethodImpl(Call.Inline)]
    IntPtr AddressOfKnownObject(object value, int slot, Access access)
    {
        if (slot == 0) return 0;
        if (slot > 0)
        {
            ref Node node = ref nodes[slot - 1];
            bool isDone = node.Value == value && node.Kind == NodeKind.Object && (access & ~node.Access) == 0;
            return isDone ? node.Place.Address : 0;
        }
        Group group = nodes.Groups.Decode(slot, out int position);
        return group.Members[position] == value && group.Family.Class != null && (access & ~group.Family.Access) == 0
            ? group.AddressOf(position)
            : 0;
    }

    /// <summary>The same for rows that are in groups. The image of a null one is zeroed already.</summary>
    [MethodImpl(Call.Hot)]
    int PointAtKnownRows(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride, Layout element,
        Access access)
    {
        int i = 0;
        for (; i < found.Length; i++, to += stride)
        {
            if (found[i] is not { } row) continue;
            if (GroupOfKnownRow(row, map.SlotOf(row), element, access, out int position) is not { } group) break;
            if (Bytes.LengthOfRow(row) > 0)
                MayShareRows |= IsArray(parent) || IsArray(nodes[group.Family.Leader].Parent);
            *(IntPtr*)to = group.AddressOf(position);
            *(int*)(to + 8) = Bytes.LengthOfRow(row);
        }
        return i;
    }

    [MethodImpl(Call.Hot | Call.Inline)]
    Group? GroupOfKnownRow(object row, int slot, Layout element, Access access, out int position)
    {
        position = 0;
        if (slot >= 0) return null;
        Group group = nodes.Groups.Decode(slot, out position);
        bool isIt = group.Members[position] == row && group.Family.Element == element;
        return isIt && (access & ~group.Family.Access) == 0 ? group : null;
    }

    /// <summary>
    /// Takes the general way. If that makes a node for the first of its type at the site, it leads a family.
    /// </summary>
    [MethodImpl(Call.Hot)]
    void SendAlone(object value, Member member, byte* to, Access access, Site site)
    {
        field = member.Name;
        int index = nodes.Count;
        Write(member.Layout, ref Unsafe.As<object, byte>(ref value), to, access);
        if (index == nodes.Count || nodes[index].Value != value || nodes[index].Access != access
            || site.GroupFor(value) != null)
            return;
        if (FamilyLike(nodes[index]) is not { } family) return;
        // The first group has no room, so that a family of one takes none.
        site.Open(nodes.Groups.Open(family with { Sample = value, Leader = index, Access = access }, default, 0), null);
    }

    /// <summary>Null if each such value needs a node.</summary>
    Family? FamilyLike(in Node node)
    {
        if (node.Class is { } layout)
            return layout.Entry.Size > MaxGroupBytes ? null : new Family
            {
                Kind = node.Value is string ? GroupKind.Strings : GroupKind.Objects,
                Class = layout,
                Shape = node.Value is string ? null : layout.Shape,
                Stride = (int)Bytes.Align(layout.Entry.Size, Pack.AlignmentFor(0, layout.Entry.Align)),
                Align = layout.Entry.Align,
                WalksEarly = !layout.Shape.MayLinkTo(node.Value),
            };
        if (node is not { Resident: null, Element: { } element }) return null;
        if (node.Kind == NodeKind.LargeArray && nodes.AvoidsLongRows) return null;
        // The managed heap aligns to 8 only, so the CPU flavor can use some such rows in place and not others.
        bool mayBeMisaligned = gpu == null && element.Align > 8;
        if (element.IsPlain && (capture != null || mayBeMisaligned || HasFollowedAddresses(element, node.Access)))
            return null;
        return new Family
        {
            Kind = node.Kind switch
            {
                NodeKind.PackedArray => GroupKind.Rows,
                NodeKind.LargeArray => GroupKind.LongRows,
                _ => GroupKind.PinnedRows,
            },
            Element = element,
            Shape = element.IsPlain ? null : element.Shape,
            Align = element.Align,
        };
    }

    /// <summary>
    /// Makes room for twice as many members as the full group has, the first of which takes these bytes.
    /// </summary>
    [MethodImpl(Call.Hot)]
    Group OpenNext(Group full, Site site, long bytes)
    {
        Family family = full.Family;
        long count = Math.Clamp(2 * full.Count, 8, Group.MaxCount), each = Bytes.Align(Math.Max(bytes, 1), 16);
        long likeEarlier = (full.Used + each) * count / (full.Count + 1);
        long room = family.Kind switch
        {
            GroupKind.Objects => Math.Clamp(MaxGroupBytes / family.Stride, 1, count) * family.Stride,
            GroupKind.PinnedRows => 0,
            GroupKind.LongRows => Math.Clamp(likeEarlier, each, Transfer.MaxGroupBytes),
            _ => Math.Clamp(likeEarlier, each, MaxGroupBytes),
        };
        Place place = room == 0 ? default
            : family.Kind == GroupKind.LongRows ? Pack.AllocateOnDevice(room)
            : Pack.Allocate(room, family.Align);
        int capacity = (int)(family.Kind == GroupKind.Objects ? room / family.Stride : room);
        if (full.Count == 0)
        {
            full.Open(family, full.Number, place, capacity);
            return full;
        }
        if (family.Shape?.Links is null or []) WriteValuesEarly(full);
        Group group = nodes.Groups.Open(family, place, capacity);
        site.Open(group, full);
        return group;
    }
}
