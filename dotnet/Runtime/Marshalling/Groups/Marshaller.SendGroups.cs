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
    const int MaxGroupBytes = 1 << 20;

    readonly Stack<Group> unwalked = new();
    readonly List<Site> nodeSites = [];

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
            if (member.Layout.Kind == TypeKind.Object) SendObjects(items, member, access, sites[i]);
            else if (member.Layout is { Kind: TypeKind.Array, Rank: 1 }) SendRows(items, member, access, sites[i]);
            else
                for (nint item = 0; item < items.Count; item++)
                {
                    field = member.Name;
                    Write(member.Layout, ref items.At(item, member.Managed), items.Image + item * items.Stride + member.Offset, access);
                }
        }
    }

    [MethodImpl(Call.Hot)]
    void SendObjects(Items items, Member member, Access access, Site site)
    {
        ObjectMap map = nodes.UseMap();
        nint managed = member.Managed;
        byte* to = items.Image + member.Offset;
        access &= Access.Returns;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
        {
            IntPtr address = 0;
            if (Bytes.AsReference(ref items.At(i, managed)) is { } value)
            {
                ref int slot = ref map.SlotOf(value);
                if (slot != 0) address = AddressOfKnownObject(value, slot, access);
                else if (site.GroupFor(value) is { } group)
                {
                    int next = group.NextSlot;
                    address = group.Family.Kind == GroupKind.Objects
                        ? group.TryAddObject(value)
                        : TryAddString(group, Unsafe.As<string>(value));
                    if (address != 0) slot = next;
                    if (address != 0 && !group.IsListed) List(group);
                }
                if (address == 0) address = SendOtherObject(value, member, access, site);
            }
            *(IntPtr*)to = address;
        }
    }

    [MethodImpl(Call.Inline)]
    static IntPtr TryAddString(Group group, string text) =>
        text.Length > MaxPackedArrayBytes ? 0 : group.TryAdd(text, (int)ClassLayout.BytesOf(text.Length));

    /// <summary>Gives 0 if there is more to do than to point at it.</summary>
    [MethodImpl(Call.Inline)]
    IntPtr AddressOfKnownObject(object value, int slot, Access access)
    {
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

    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    IntPtr SendOtherObject(object value, Member member, Access access, Site site)
    {
        Group? full = site.GroupFor(value);
        if (full != null && nodes.UseMap().SlotOf(value) == 0 && value is not string { Length: > (int)MaxPackedArrayBytes })
            return AddToNewGroup(value, full.Family.Class!.BytesOf(value), full, site);

        field = member.Name;
        int index = nodes.Count;
        IntPtr address = SendObject(value, access);
        if (full == null && IsNewLeader(index, value, access) && nodes[index].Class is { Entry.Size: <= MaxGroupBytes } layout)
            StartFamily(site, new Family
            {
                Kind = value is string ? GroupKind.Strings : GroupKind.Objects,
                Class = layout,
                Shape = value is string ? null : layout.Shape,
                Stride = (int)Bytes.Align(layout.Entry.Size, Pack.AlignmentFor(0, layout.Entry.Align)),
                Align = layout.Entry.Align,
            }, index);
        return address;
    }

    [MethodImpl(Call.Hot)]
    void SendRows(Items items, Member member, Access access, Site site)
    {
        ObjectMap map = nodes.UseMap();
        var (layout, element, managed) = (member.Layout, member.Layout.Element, member.Managed);
        byte* to = items.Image + member.Offset;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
        {
            object? row = Bytes.AsReference(ref items.At(i, managed));
            IntPtr address = 0;
            if (row != null)
            {
                ref int slot = ref map.SlotOf(row);
                if (slot < 0) address = AddressOfKnownRow(row, slot, element, access);
                else if (slot == 0 && site.GroupFor(row) is { } group && CanJoin(group, row, out int bytes))
                {
                    int next = group.NextSlot;
                    address = group.Family.Kind == GroupKind.Rows ? group.TryAdd(row, bytes) : group.TryPin(row);
                    if (address == 0) address = AddToNewGroup(row, bytes, group, site);
                    else
                    {
                        slot = next;
                        if (!group.IsListed) List(group);
                    }
                }
            }
            if (address == 0) SendOtherRow(row, member, to, access, site);
            else
            {
                *(IntPtr*)to = address;
                *(int*)(to + 8) = Bytes.LengthOfRow(row!);
                if (layout.IsCovariant) *(long*)(to + layout.Size - sizeof(long)) = layout.NarrowerType(Unsafe.As<Array>(row!));
            }
        }
    }

    [MethodImpl(Call.Inline)]
    bool CanJoin(Group group, object row, out int bytes)
    {
        long size = (long)Bytes.LengthOfRow(row) * group.Family.Element!.Size;
        bytes = (int)size;
        if (group.Family.Shape != null) return size <= MaxPackedArrayBytes;
        return (group.Family.Kind == GroupKind.PinnedRows || !IsTooLargeToPack(size)) && !MayBeOnDevice(row);
    }

    [MethodImpl(Call.Inline)]
    static bool MayBeOnDevice(object row) =>
        ResidentMemory.MayStartAt((IntPtr)Unsafe.AsPointer(ref Bytes.OfRow(row))) || KeptArray.Any && KeptArray.Of(row) != null;

    [MethodImpl(Call.Hot)]
    IntPtr AddressOfKnownRow(object row, int slot, Layout element, Access access)
    {
        Group group = nodes.Groups.Decode(slot, out int position);
        if (group.Members[position] != row || group.Family.Element != element || (access & ~group.Family.Access) != 0) return 0;
        if (Bytes.LengthOfRow(row) > 0) MayShareRows |= IsArray(parent) || IsArray(nodes[group.Family.Leader].Parent);
        return group.AddressOf(position);
    }

    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    void SendOtherRow(object? row, Member member, byte* to, Access access, Site site)
    {
        field = member.Name;
        int index = nodes.Count;
        Write(member.Layout, ref Unsafe.As<object?, byte>(ref row), to, access);
        if (row == null || !IsNewLeader(index, row, access) || site.GroupFor(row) != null) return;

        Layout element = member.Layout.Element;
        // The managed heap aligns to 8 only, so on the CPU such rows go both ways.
        if (element.IsPlain && (capture != null || HasFollowedAddresses(element, access) || gpu == null && element.Align > 8)) return;
        if (nodes[index] is { Kind: NodeKind.PackedArray or NodeKind.PinnedArray, Resident: null } leader)
            StartFamily(site, new Family
            {
                Kind = leader.Kind == NodeKind.PackedArray ? GroupKind.Rows : GroupKind.PinnedRows,
                Element = element,
                Shape = element.IsPlain ? null : element.Shape,
                Align = element.Align,
            }, index);
    }

    bool IsNewLeader(int index, object value, Access access) =>
        index < nodes.Count && nodes[index].Value == value && nodes[index].Access == access;

    // The first group has no room, so that a family of one takes none.
    void StartFamily(Site site, Family family, int leader)
    {
        (family.Sample, family.Leader, family.Access) = (nodes[leader].Value, leader, nodes[leader].Access);
        site.Open(nodes.Groups.Open(family, default, 0), null);
    }

    /// <summary>Opens a group for twice as many members as the <paramref name="full"/> one has, of the same sizes.</summary>
    [MethodImpl(Call.Hot | MethodImplOptions.NoInlining)]
    IntPtr AddToNewGroup(object value, long bytes, Group full, Site site)
    {
        ref Family family = ref full.Family;
        long count = Math.Clamp(2 * full.Count, 8, Group.MaxCount), capacity = 0;
        if (family.Kind == GroupKind.Objects) capacity = Math.Clamp(MaxGroupBytes / family.Stride, 1, count) * family.Stride;
        else if (family.Kind != GroupKind.PinnedRows)
        {
            long each = Bytes.Align(Math.Max(bytes, 1), Pack.AlignmentFor(bytes, family.Align));
            capacity = Math.Max(Math.Min((full.Used + each) * count / (full.Count + 1), MaxGroupBytes), each);
        }
        Place place = capacity == 0 ? default : Pack.Allocate(capacity, Pack.AlignmentFor(capacity, family.Align));
        // The family's first group is still empty, and takes the room itself.
        Group group = full;
        if (full.Count == 0) full.Open(family, full.Number, place, (int)capacity);
        else site.Open(group = nodes.Groups.Open(family, place, (int)capacity), full);

        nodes.UseMap().SlotOf(value) = group.NextSlot;
        if (!group.IsListed) List(group);
        return family.Kind switch
        {
            GroupKind.Objects => group.TryAddObject(value),
            GroupKind.PinnedRows => group.TryPin(value),
            _ => group.TryAdd(value, (int)bytes),
        };
    }

    void List(Group group)
    {
        group.IsListed = true;
        unwalked.Push(group);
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
