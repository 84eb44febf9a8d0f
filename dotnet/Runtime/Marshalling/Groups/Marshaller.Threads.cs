using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The walk on several threads, since one core reads memory only as fast as a loop by hand does. For each link, a first
// pass puts what is new in groups. Those get their places, and a second pass writes every address that is known by
// then. The calling thread follows what is left, and it alone adds nodes.
internal sealed unsafe partial class Marshaller
{
    // A thread's groups end with its share, so this is how many of them can be full.
    const int ItemsInShare = 8;
    const int PrefetchDistance = 16;

    readonly Stack<Bulk> unwalkedBulks = new();

    bool IsForThreads(long count) => count >= Bulk.MinCount && Crew.IsLarge && nodes.UseMap().CanBeShared;

    void WriteOnThreads(in Node node)
    {
        var (array, element) = ((Array)node.Value, node.Element!);
        var elements = new Bulk(parent, node);
        bool isPrepared = element.Kind == TypeKind.Object;
        WalkFirst(elements, isPrepared);
        if (node.IsStreamed && TryStream(elements, node)) return;
        WalkRest(elements, isPrepared);
        if (MayHaveUnevenRows || !HasRowsWithLengths(array, element)) return;
        int length = *(int*)(node.Place.Image + 8);
        Crew.Run(elements.Count, elements.Weight, elements, (rows, i) =>
        {
            if (!MayHaveUnevenRows && !AllHaveLength(rows[i], length)) MayHaveUnevenRows = true;
        });
    }

    void Walk(Bulk bulk)
    {
        parent = bulk.Holder;
        WalkFirst(bulk, isPrepared: false);
        WalkRest(bulk, isPrepared: false);
    }

    Site SiteOf(Bulk bulk, Link link) =>
        nodes.Groups.SiteOf(link, link.AccessWithin(bulk.Access), nodes[parent].Origin);

    /// <summary>The first items find the families.</summary>
    void WalkFirst(Bulk bulk, bool isPrepared)
    {
        if (!isPrepared) bulk.Prepare(0);
        foreach (Link link in bulk.Shape.Links) WriteLink(bulk[0], link, link.AccessWithin(bulk.Access), SiteOf(bulk, link));
    }

    void WalkRest(Bulk bulk, bool isPrepared)
    {
        Link[] links = bulk.Shape.Links;
        bool[][] isLeft = Array.ConvertAll(links, _ => new bool[bulk.Count]);
        Crew.Run(bulk.Count - 1, bulk.Weight, bulk, (bulk, i) =>
        {
            if (!isPrepared) bulk.Prepare(i + 1);
            var recent = new RecentObjects();
            for (int link = 0; link < links.Length; link++)
                isLeft[link][i + 1] = !TryPointAtKnown(bulk[i + 1], links[link], bulk.Access, ref recent);
        });
        foreach (var (link, left) in links.Zip(isLeft))
            if (!link.CanBeGrouped)
                for (int i = 1; i < bulk.Count; i++) WriteLink(bulk[i], link, link.AccessWithin(bulk.Access), SiteOf(bulk, link));
            else if (left.AsSpan().Contains(true)) FollowOnThreads(bulk, link, left);
    }

    /// <summary>
    /// Many items often share a few objects, such as the names of some categories. They then need no further pass.
    /// </summary>
    [MethodImpl(Call.Hot)]
    bool TryPointAtKnown(Items items, Link link, Access holder, ref RecentObjects recent)
    {
        if (link.Member.Layout.Kind != TypeKind.Object) return false;
        var (map, access) = (nodes.UseMap(), holder & Access.Returns);
        nint managed = link.Member.Managed;
        byte* to = items.Image + link.Member.Offset;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
        {
            ref byte reference = ref items.At(i, managed);
            object? value = Bytes.AsReference(ref reference);
            ref var known = ref recent[RecentObjects.IndexOf(Unsafe.As<byte, nint>(ref reference))];
            if (known.Value != value)
            {
                IntPtr address = value == null ? 0 : AddressOfKnownObject(value, map.Peek(value), access);
                if (address == 0 && value != null) return false;
                known = (value, address);
            }
            *(IntPtr*)to = known.Address;
        }
        return true;
    }

    /// <summary><paramref name="isLeft"/> says which of the bulk's items have references with no address yet.</summary>
    void FollowOnThreads(Bulk bulk, Link link, bool[] isLeft)
    {
        Access access = link.AccessWithin(bulk.Access);
        GroupNewOnThreads(bulk, 1, link);
        Crew.Run(bulk.Count, bulk.Weight, link.Member, (member, i) =>
            isLeft[i] = isLeft[i] && !TryPointAt(bulk[i], member, access));
        for (int i = 1; i < bulk.Count; i++)
            if (isLeft[i]) FollowRest(bulk[i], link, access, SiteOf(bulk, link));
    }

    /// <summary>Gives places to what a link leads to, in the bulk's items from <paramref name="first"/> on.</summary>
    void GroupNewOnThreads(Bulk bulk, int first, Link link)
    {
        var (site, firstGroup) = (SiteOf(bulk, link), nodes.Groups.Count);
        int Start(int share) => Math.Min(first + share * ItemsInShare, bulk.Count);
        Crew.Run((bulk.Count - first - 1) / ItemsInShare + 1, bulk.Weight, link.Member, (member, share) =>
            GroupNew(bulk, Start(share), Start(share + 1), member, site));
        PlaceGroups(firstGroup);
    }

    [MethodImpl(Call.Hot)]
    void GroupNew(Bulk bulk, int first, int end, Member member, Site site)
    {
        var (map, own, room) = (nodes.UseMap(), new Site(), default(ObjectMap.Room));
        bool areRows = member.Layout.Kind == TypeKind.Array;
        long maxBytes = areRows && member.Layout.Element.IsPlain ? SmallArrayBytes : MaxPackedArrayBytes;
        for (int index = first; index < end; index++)
        {
            Items items = bulk[index];
            for (nint i = 0; i < items.Count; i++)
            {
                // The processor does not read ahead past an atomic operation.
                if (i + PrefetchDistance < items.Count)
                    map.Prefetch(Unsafe.As<byte, nint>(ref items.At(i + PrefetchDistance, member.Managed)));
                if (Bytes.AsReference(ref items.At(i, member.Managed)) is not { } value) continue;
                ref int slot = ref map.SlotOf(value, ref room);
                if (slot == 0)
                {
                    Group? group = own.GroupFor(value);
                    if ((group ?? site.GroupFor(value)) is not { } like || !like.Admits(value, maxBytes)) continue;
                    if (group == null || group.Count == Group.MaxCount || group.Used >= MaxGroupBytes)
                    {
                        Group next = nodes.Groups.OpenOnAnyThread(like.Family);
                        own.Open(next, group);
                        group = next;
                    }
                    if (group.TryClaim(value, ref slot)) continue;
                }
                if (areRows && !MayShareRows && slot < 0 && Bytes.LengthOfRow(value) > 0) MayShareRows = true;
            }
        }
    }

    void PlaceGroups(int first)
    {
        Dictionary<int, List<Group>> linked = [];
        foreach (Group group in nodes.Groups.All[first..])
        {
            if (group.Used > 0) group.Place = Pack.Allocate(group.Used, group.Family.Align);
            if (!group.IsListed && group.Count > 0 && !linked.TryAdd(group.Family.Leader, [group]))
                linked[group.Family.Leader].Add(group);
        }
        foreach (List<Group> family in linked.Values)
            if (family[0].Family.Kind == GroupKind.Objects
                && IsForThreads(family.Sum(static group => (long)group.Count)))
                unwalkedBulks.Push(new Bulk(family));
            else family.ForEach(unwalked.Push);
    }

    /// <summary>Gives false if it has left some reference's address 0.</summary>
    [MethodImpl(Call.Hot)]
    bool TryPointAt(in Items items, Member member, Access access)
    {
        var (map, layout, isComplete) = (nodes.UseMap(), member.Layout, true);
        byte* to = items.Image + member.Offset;
        for (nint i = 0; i < items.Count; i++, to += items.Stride)
        {
            IntPtr address = 0;
            if (Bytes.AsReference(ref items.At(i, member.Managed)) is { } value)
            {
                int slot = map.Peek(value);
                if (layout.Kind == TypeKind.Object)
                    address = AddressOfKnownObject(value, slot, access & Access.Returns);
                else if (GroupOfKnownRow(value, slot, layout.Element, access, out int position) is { } group)
                {
                    address = group.AddressOf(position);
                    *(int*)(to + 8) = Bytes.LengthOfRow(value);
                    if (layout.IsCovariant) WriteNarrowerType(layout, value, to);
                }
                isComplete &= address != 0;
            }
            *(IntPtr*)to = address;
        }
        return isComplete;
    }

    [MethodImpl(Call.Hot)]
    void FollowRest(in Items items, Link link, Access access, Site site)
    {
        byte* addresses = items.Image + link.Member.Offset;
        for (int first = 0, end; first < items.Count; first = end + 1)
        {
            for (end = first; end < items.Count && *(IntPtr*)(addresses + end * items.Stride) == 0;) end++;
            if (end > first) WriteLink(items.Slice(first, end - first), link, access, site);
        }
    }
}
