using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The walk over a large graph. It follows one link of many items at a time, and puts what it finds in groups. The first
// of each type at a site, and whatever is unusual, take the general way through Write. The walk only gives out addresses
// and writes links: most values are copied later, on several threads.
internal sealed unsafe partial class Marshaller
{
    /// <summary>Calls with fewer nodes than this, and only short arrays of references, have no groups.</summary>
    const int MaxSingleNodes = 64, MinGroupedElements = 16;
    const int MaxGroupBytes = 1 << 20, MinPrefetched = 8;

    readonly Stack<Group> unwalked = new();
    readonly List<Site> nodeSites = [];
    /// <summary>The references that are being followed. The host may change those that they were copied from.</summary>
    object?[]? gathered;

    static bool IsWalkedInBulk(int node, object value) =>
        node >= MaxSingleNodes || value is Array { LongLength: >= MinGroupedElements };

    /// <summary>Writes the image of the node <see cref="parent"/>.</summary>
    [MethodImpl(Call.Hot)]
    void WriteInBulk(in Node node)
    {
        if (KeptArray.Any && TryWriteKeptRows(node)) return;
        object value = node.Value;
        Shape shape = node.Class?.Shape ?? node.Element!.Shape;
        nodeSites.Clear();
        FindSites(shape, node.Access, nodeSites);
        if (node.Class == null)
        {
            WriteElements(value, node.Element!, node.Place.Image, node.Access, nodeSites);
            return;
        }
        node.Class.WriteHeader(value, node.Place.Image);
        var one = new Items(ref value, 1, node.Place.Image, 0);
        one.WriteValues(shape);
        WriteLinks(one, shape, node.Access, nodeSites);
    }

    [MethodImpl(Call.Hot)]
    void Walk(Group group)
    {
        var (shape, access) = (group.Family.Shape!, group.Family.Access);
        parent = group.Family.Leader;
        if (group.Walked == 0) FindSites(shape, access, group.Sites);
        // Along a chain, the group grows meanwhile.
        while (group.Walked < group.Count)
            if (group.Family.Kind == GroupKind.Objects)
            {
                Items objects = group.ObjectsFrom(group.Walked);
                group.Walked = group.Count;
                WriteLinks(objects, shape, access, group.Sites);
            }
            else
            {
                int row = group.Walked++;
                WriteElements(group.Members[row], group.Family.Element!, group.ImageOf(row), access, group.Sites);
            }
        group.IsListed = false;
    }

    void FindSites(Shape shape, Access access, List<Site> sites)
    {
        foreach (Link link in shape.Links) sites.Add(nodes.Groups.SiteOf(link, link.AccessWithin(access), nodes[parent].Origin));
    }

    [MethodImpl(Call.Hot)]
    void WriteElements(object array, Layout element, byte* image, Access access, List<Site> sites)
    {
        Shape shape = element.Shape;
        bool holdsRows = element.Kind is TypeKind.Array or TypeKind.Resident;
        bool hasLengths = element is { Kind: TypeKind.Array, Rank: 1 } && array is Array[];
        if (holdsRows && !hasLengths) MayHaveUnevenRows |= !HasEvenRows((Array)array);
        for (long first = 0; first < Unsafe.As<Array>(array).LongLength; first += Items.MaxCount)
        {
            var elements = new Items(ref array, element, first, image);
            if (element.Kind != TypeKind.Object) new Span<byte>(elements.Image, elements.Count * element.Size).Clear();
            if (shape.Runs.Length > 0) elements.WriteValues(shape);
            WriteLinks(elements, shape, access, sites);
            if (hasLengths && !MayHaveUnevenRows) MayHaveUnevenRows = !AllHaveLength(elements, *(int*)(image + 8));
        }
    }

    // The images are in the cache, and the rows no longer are. A row that is on the device already has no address yet.
    [MethodImpl(Call.Hot)]
    static bool AllHaveLength(in Items rows, int length)
    {
        for (nint i = 0; i < rows.Count; i++)
            if (*(int*)(rows.Image + i * rows.Stride + 8) != length || Bytes.AsReference(ref rows.At(i, 0)) == null) return false;
        return true;
    }

    [MethodImpl(Call.Hot)]
    void WriteLinks(in Items items, Shape shape, Access holder, List<Site> sites)
    {
        for (int i = 0; i < shape.Links.Length; i++)
        {
            var (member, access) = (shape.Links[i].Member, shape.Links[i].AccessWithin(holder));
            if (member.Layout.Kind == TypeKind.Object) Follow(items, member, access & Access.Returns, sites[i]);
            else if (member.Layout is { Kind: TypeKind.Array, Rank: 1 }) Follow(items, member, access, sites[i]);
            else
                for (nint item = 0; item < items.Count; item++)
                {
                    field = member.Name;
                    Write(member.Layout, ref items.At(item, member.Managed), items.Image + item * items.Stride + member.Offset, access);
                }
        }
    }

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
            else taken = site.GroupFor(value) is { } group ? Join(group, site, found, to, items.Stride) : 0;

            if (taken == 0)
            {
                SendAlone(found[0]!, member, to, access, site);
                taken = 1;
            }
            else if (layout.IsCovariant)
                for (int i = 0; i < taken; i++)
                    if (found[i] is { } row)
                        *(long*)(to + i * items.Stride + layout.Size - sizeof(long)) = layout.NarrowerType(Unsafe.As<Array>(row));
        }
    }

    [MethodImpl(Call.Hot)]
    int Join(Group group, Site site, ReadOnlySpan<object?> found, byte* to, nint stride)
    {
        long maxBytes = group.Family.Element is { IsPlain: true } ? MaxBytesToPack : MaxPackedArrayBytes;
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

    /// <summary>Takes the nulls and the objects that need no more than their address, up to the first that does.</summary>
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
            return node.Value == value && node.Kind == NodeKind.Object && (access & ~node.Access) == 0 ? node.Place.Address : 0;
        }
        Group group = nodes.Groups.Decode(slot, out int position);
        return group.Members[position] == value && group.Family.Class != null && (access & ~group.Family.Access) == 0
            ? group.AddressOf(position)
            : 0;
    }

    /// <summary>The same for rows that are in groups. The image of a null one is zeroed already.</summary>
    [MethodImpl(Call.Hot)]
    int PointAtKnownRows(ReadOnlySpan<object?> found, ObjectMap map, byte* to, nint stride, Layout element, Access access)
    {
        int i = 0;
        for (; i < found.Length; i++, to += stride)
        {
            if (found[i] is not { } row) continue;
            if (map.SlotOf(row) is not (< 0 and var slot)) break;
            Group group = nodes.Groups.Decode(slot, out int position);
            if (group.Members[position] != row || group.Family.Element != element || (access & ~group.Family.Access) != 0) break;
            if (Bytes.LengthOfRow(row) > 0) MayShareRows |= IsArray(parent) || IsArray(nodes[group.Family.Leader].Parent);
            *(IntPtr*)to = group.AddressOf(position);
            *(int*)(to + 8) = Bytes.LengthOfRow(row);
        }
        return i;
    }

    /// <summary>Takes the general way. If that makes a node for the first of its type at the site, it leads a family.</summary>
    [MethodImpl(Call.Hot)]
    void SendAlone(object value, Member member, byte* to, Access access, Site site)
    {
        field = member.Name;
        int index = nodes.Count;
        Write(member.Layout, ref Unsafe.As<object, byte>(ref value), to, access);
        if (index == nodes.Count || nodes[index].Value != value || nodes[index].Access != access || site.GroupFor(value) != null) return;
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
            };
        if (node is not { Kind: NodeKind.PackedArray or NodeKind.PinnedArray, Resident: null, Element: { } element }) return null;
        // The managed heap aligns to 8 only, so the CPU flavor can use some such rows in place and not others.
        bool mayBeMisaligned = gpu == null && element.Align > 8;
        if (element.IsPlain && (capture != null || mayBeMisaligned || HasFollowedAddresses(element, node.Access))) return null;
        return new Family
        {
            Kind = node.Kind == NodeKind.PackedArray ? GroupKind.Rows : GroupKind.PinnedRows,
            Element = element,
            Shape = element.IsPlain ? null : element.Shape,
            Align = element.Align,
        };
    }

    /// <summary>Makes room for twice as many members as the full group has, the first of which takes these bytes.</summary>
    [MethodImpl(Call.Hot)]
    Group OpenNext(Group full, Site site, long bytes)
    {
        Family family = full.Family;
        long count = Math.Clamp(2 * full.Count, 8, Group.MaxCount), each = Bytes.Align(Math.Max(bytes, 1), 16);
        long room = family.Kind switch
        {
            GroupKind.Objects => Math.Clamp(MaxGroupBytes / family.Stride, 1, count) * family.Stride,
            GroupKind.PinnedRows => 0,
            _ => Math.Max(Math.Min((full.Used + each) * count / (full.Count + 1), MaxGroupBytes), each),
        };
        Place place = room == 0 ? default : Pack.Allocate(room, family.Align);
        int capacity = (int)(family.Kind == GroupKind.Objects ? room / family.Stride : room);
        if (full.Count == 0)
        {
            full.Open(family, full.Number, place, capacity);
            return full;
        }
        // With few cores to share the copying, it is cheaper now that the members are in the cache.
        if (Environment.ProcessorCount <= 4) full.WriteValues();
        Group group = nodes.Groups.Open(family, place, capacity);
        site.Open(group, full);
        return group;
    }

    void ForgetWalk()
    {
        unwalked.Clear();
        if (gathered != null) Array.Clear(gathered);
    }

    void LoadGroups()
    {
        GroupTable groups = nodes.Groups;
        Crew.Run(groups.Count, groups.Weight, groups, static (groups, i) => groups[i].WriteValues());
        foreach (Group group in groups.All)
        {
            if (!group.IsCopiedBack || group.Count == 0) continue;
            Pack.MarkForDownload(group.Place, group.Used);
            HasResults = true;
            hasReferenceResults |= group.Family.Class?.AssignsReferences ?? group.Family.Element!.HoldsReferences;
        }
    }

    /// <summary>Gives a node to the member that a by-reference argument points into, if there is one.</summary>
    [MethodImpl(Call.Hot)]
    void SingleOutHolderOf(byte* value)
    {
        foreach (Group group in nodes.Groups.All)
        {
            int size = group.Family.Class?.ManagedEnd ?? group.Family.Element!.ManagedSize;
            if (size > 0 && GroupClaim.HolderOf(group.Members.AsSpan(0, group.Count), size, value, out _) is { } holder)
                nodes.Find(holder);
        }
    }
}
