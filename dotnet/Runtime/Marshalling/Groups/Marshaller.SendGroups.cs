using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The walk over a large graph. It follows one link of many items at a time, and puts what it finds in groups. The first
// of each type at a site, and whatever is unusual, take the general way through Write. The walk only gives out
// addresses and writes links: most values are copied later, on several threads.
internal sealed unsafe partial class Marshaller
{
    /// <summary>Calls with fewer nodes than this, and only short arrays of references, have no groups.</summary>
    const int MaxSingleNodes = 64, MinGroupedElements = 16;

    readonly Stack<Group> unwalked = new();
    readonly List<Site> nodeSites = [];

    static bool IsWalkedInBulk(int node, object value) =>
        node >= MaxSingleNodes || value is Array { LongLength: >= MinGroupedElements };

    /// <summary>Writes the image of the node <see cref="parent"/>.</summary>
    [MethodImpl(Call.Hot)]
    void WriteInBulk(in Node node)
    {
        if (KeptArray.Any && TryWriteKeptRows(node)) return;
        if (node.Value is Array array && IsForThreads(array.LongLength))
        {
            WriteOnThreads(node);
            return;
        }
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
                objects.ClearImages();
                WriteLinks(objects, shape, access, group.Sites);
            }
            else
            {
                int row = group.Walked++;
                WriteElements(group.Members[row], group.Family.Element!, group.ImageOf(row), access, group.Sites);
            }
        group.IsListed = false;
        if (group.Family.Kind == GroupKind.Objects && group.Count == group.Capacity) WriteValuesEarly(group);
    }

    void WalkEarly()
    {
        int holder = parent;
        while (unwalked.TryPeek(out Group? group) && group.Family.WalksEarly) Walk(unwalked.Pop());
        parent = holder;
    }

    /// <summary>With few cores to share the copying, it is cheaper while a full group is still in the cache.</summary>
    static void WriteValuesEarly(Group full)
    {
        if (!Crew.IsLarge) full.WriteValues();
    }

    void FindSites(Shape shape, Access access, List<Site> sites)
    {
        foreach (Link link in shape.Links)
            sites.Add(nodes.Groups.SiteOf(link, link.AccessWithin(access), nodes[parent].Origin));
    }

    [MethodImpl(Call.Hot)]
    void WriteElements(object array, Layout element, byte* image, Access access, List<Site> sites)
    {
        Shape shape = element.Shape;
        bool hasLengths = HasRowsWithLengths(Unsafe.As<Array>(array), element);
        for (long first = 0; first < Unsafe.As<Array>(array).LongLength; first += Items.MaxCount)
        {
            var elements = new Items(ref array, element, first, image);
            if (element.Kind != TypeKind.Object) elements.ClearImages();
            if (shape.Runs.Length > 0) elements.WriteValues(shape);
            WriteLinks(elements, shape, access, sites);
            if (hasLengths && !MayHaveUnevenRows) MayHaveUnevenRows = !AllHaveLength(elements, *(int*)(image + 8));
            if (elements.Count == Items.MaxCount) WalkEarly();
        }
    }

    /// <summary>Whether the images will show if an array's rows are even. Any other rows it looks at itself.</summary>
    bool HasRowsWithLengths(Array array, Layout element)
    {
        if (element is { Kind: TypeKind.Array, Rank: 1 } && array is Array[]) return true;
        if (element.Kind is TypeKind.Array or TypeKind.Resident) MayHaveUnevenRows |= !HasEvenRows(array);
        return false;
    }

    // The images are in the cache, and the rows no longer are. A row that is on the device already has no address yet.
    [MethodImpl(Call.Hot)]
    static bool AllHaveLength(in Items rows, int length)
    {
        for (nint i = 0; i < rows.Count; i++)
            if (*(int*)(rows.Image + i * rows.Stride + 8) != length || Bytes.AsReference(ref rows.At(i, 0)) == null)
                return false;
        return true;
    }

    [MethodImpl(Call.Hot)]
    void WriteLinks(in Items items, Shape shape, Access holder, List<Site> sites)
    {
        for (int i = 0; i < shape.Links.Length; i++)
            WriteLink(items, shape.Links[i], shape.Links[i].AccessWithin(holder), sites[i]);
    }

    [MethodImpl(Call.Hot)]
    void WriteLink(in Items items, Link link, Access access, Site site)
    {
        Member member = link.Member;
        if (link.CanBeGrouped)
        {
            Follow(items, member, member.Layout.Kind == TypeKind.Object ? access & Access.Returns : access, site);
            return;
        }
        for (nint i = 0; i < items.Count; i++)
        {
            field = member.Name;
            Write(member.Layout, ref items.At(i, member.Managed), items.Image + i * items.Stride + member.Offset,
                access);
        }
    }

    void ForgetWalk()
    {
        unwalked.Clear();
        unwalkedBulks.Clear();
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
