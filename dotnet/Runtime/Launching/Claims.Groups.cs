using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Claims on whole groups. They cost nothing for each member, until another call runs at the same time.
internal sealed unsafe partial class Claims
{
    // Conflicts are looked for under the queue's lock, so one of each serves all.
    static ObjectMap? map;
    static HashSet<Parts>? distinct;

    readonly List<GroupClaim> groups = [];

    /// <summary>The members must stay as they are for as long as they are claimed.</summary>
    public void AddAll(object[] members, int memberCount, int size, Parts parts)
    {
        if (memberCount > 0) groups.Add(new GroupClaim(members, memberCount, size, parts));
    }

    void AddWrittenGroups(Claims other)
    {
        foreach (GroupClaim group in other.groups)
            if (group.Parts.Written != 0)
                groups.Add(group with { Members = group.All.ToArray(), Parts = group.Parts with { Used = 0 } });
    }

    bool GroupsConflictWith(Variable variable)
    {
        foreach (GroupClaim group in groups)
            if (GroupClaim.HolderOf(group.All, group.Size, (byte*)variable.Start, out long offset) != null
                && group.Parts.ConflictsWith(Parts.Of(offset, variable.Bytes, variable.Writes)))
                return true;
        return false;
    }

    /// <summary>
    /// Compares these groups with the other's single claims, and with its <paramref name="groupsToo"/>.
    /// </summary>
    bool GroupsConflictWith(Claims other, bool groupsToo)
    {
        if (groups.Count == 0) return false;
        ReadOnlySpan<GroupClaim> theirs = groupsToo ? CollectionsMarshal.AsSpan(other.groups) : [];
        if (other.count <= MaxScanned && theirs.IsEmpty)
        {
            foreach (ref Claim claim in other.claims.AsSpan(0, other.count))
                foreach (GroupClaim group in groups)
                    if (group.Parts.ConflictsWith(claim.Parts) && group.Contains(claim.Value)) return true;
            return false;
        }
        Parts all = default;
        foreach (ref Claim claim in other.claims.AsSpan(0, other.count)) all |= claim.Parts;
        foreach (GroupClaim group in theirs) all |= group.Parts;
        HashSet<Parts> compared = distinct ??= [];
        compared.Clear();
        foreach (GroupClaim group in groups)
            if (group.Parts.ConflictsWith(all) && compared.Add(group.Parts) && ShareMember(group.Parts, other, theirs))
                return true;
        return false;
    }

    bool ShareMember(Parts parts, Claims other, ReadOnlySpan<GroupClaim> theirs)
    {
        map ??= new ObjectMap();
        for (int attempt = 0; ; attempt++)
            try
            {
                map.Open(attempt);
                bool isShared = ShareMember(map, parts, other, theirs);
                if (!map.MayBeStale) return isShared;
            }
            finally
            {
                map.Close();
            }
    }

    [MethodImpl(Call.Hot)]
    bool ShareMember(ObjectMap marks, Parts parts, Claims other, ReadOnlySpan<GroupClaim> theirs)
    {
        foreach (GroupClaim group in groups)
            if (group.Parts == parts)
                foreach (object member in group.All) marks.SlotOf(member) = 1;
        foreach (ref Claim claim in other.claims.AsSpan(0, other.count))
            if (claim.Parts.ConflictsWith(parts) && marks.SlotOf(claim.Value) != 0) return true;
        foreach (GroupClaim group in theirs)
            if (group.Parts.ConflictsWith(parts))
                foreach (object member in group.All)
                    if (marks.SlotOf(member) != 0 && !GroupClaim.IsEmpty(member)) return true;
        return false;
    }
}
