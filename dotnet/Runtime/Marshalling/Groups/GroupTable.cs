using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A call's groups and their sites. It keeps a few between calls, and the rest until the collector wants them.
/// </summary>
internal sealed unsafe class GroupTable
{
    const int MaxIdle = 64;

    readonly record struct SiteKey(Link Link, Access Access, int Origin)
    {
        public bool Equals(SiteKey other) => Link == other.Link && Access == other.Access && Origin == other.Origin;

        public override int GetHashCode() => RuntimeHelpers.GetHashCode(Link) + 16 * Origin + (int)Access;
    }

    /// <summary>The first <see cref="Count"/> are in use.</summary>
    List<Group> groups = [];
    WeakReference<List<Group>?>? many;
    readonly Dictionary<SiteKey, Site> sites = [];
    readonly Stack<Site> idleSites = new();

    // Built at the first search by address.
    readonly List<IntPtr> starts = [];
    readonly List<int> byStart = [];
    Dictionary<IntPtr, object>? pinnedRows;

    public int Count { get; private set; }

    /// <summary>Whether <see cref="Claims"/> still read the members, so that the groups cannot be used again.</summary>
    public bool AreClaimed { get; set; }

    public Group this[int number] => groups[number];

    public Span<Group> All => CollectionsMarshal.AsSpan(groups)[..Count];

    /// <summary>Roughly the memory that a pass over all members touches.</summary>
    public long Weight
    {
        get
        {
            long bytes = 0;
            foreach (Group group in All) bytes += (group.Place.Image == null ? 0 : group.Used) + 32 * group.Count;
            return bytes;
        }
    }

    public Group Open(in Family family, Place place, int capacity)
    {
        if (Count == MaxIdle && many != null && many.TryGetTarget(out List<Group>? more)) groups = more;
        if (Count == groups.Count) groups.Add(new Group());
        Group group = groups[Count];
        group.Open(family, Count++, place, capacity);
        return group;
    }

    /// <summary>It gets its place once it has its members.</summary>
    public Group OpenOnAnyThread(in Family family)
    {
        lock (sites) return Open(family, default, 0);
    }

    /// <summary>The group and the position that a negative slot of the <see cref="ObjectMap"/> stands for.</summary>
    [MethodImpl(Call.Inline)]
    public Group Decode(int slot, out int position)
    {
        position = ~slot & Group.MaxCount - 1;
        return groups[~slot >> Group.PositionBits];
    }

    /// <summary>For the holders that have this <see cref="Node.Origin"/>.</summary>
    public Site SiteOf(Link link, Access access, int origin) =>
        CollectionsMarshal.GetValueRefOrAddDefault(sites, new SiteKey(link, access, origin), out _) ??=
            idleSites.TryPop(out Site? site) ? site : new Site();

    /// <summary>The member that starts at one of the kernel's addresses. Call it only after the walk.</summary>
    [MethodImpl(Call.Hot)]
    public object? MemberAt(IntPtr address)
    {
        if (Count == 0) return null;
        if (starts.Count == 0) IndexAddresses();
        int found = CollectionsMarshal.AsSpan(starts).BinarySearch(address);
        if (found < 0) found = ~found - 1;
        if (found >= 0 && groups[byStart[found]] is var group && address - starts[found] < group.Used)
            return group.MemberAt((int)(address - starts[found]));
        return pinnedRows?.GetValueOrDefault(address);
    }

    void IndexAddresses()
    {
        foreach (Group group in All)
        {
            starts.Add(group.Place.Address);
            byStart.Add(group.Number);
            if (group.Family.Kind != GroupKind.PinnedRows) continue;
            pinnedRows ??= [];
            for (int i = 0; i < group.Count; i++) pinnedRows[group.AddressOf(i)] = group.Members[i];
        }
        CollectionsMarshal.AsSpan(starts).Sort(CollectionsMarshal.AsSpan(byStart));
    }

    public void Claim(Claims claims)
    {
        foreach (Group group in All) group.Claim(claims);
        AreClaimed = true;
    }

    public void Reset()
    {
        if (AreClaimed)
        {
            foreach (Group group in All) group.Unpin();
            (groups, many) = ([], null);
        }
        else Crew.Run(Count, 8L * Group.MaxCount * Count, groups, static (groups, i) => groups[i].Clear());
        if (groups.Count > MaxIdle) (many, groups) = (new(groups), groups.GetRange(0, MaxIdle));

        foreach (Site site in sites.Values)
        {
            site.Clear();
            idleSites.Push(site);
        }
        sites.Clear();
        starts.Clear();
        byStart.Clear();
        (Count, AreClaimed, pinnedRows) = (0, false, null);
    }
}
