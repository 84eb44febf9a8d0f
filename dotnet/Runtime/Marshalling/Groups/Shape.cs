namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>A field, at any depth of structs, that takes more than copying: a reference or an address.</summary>
internal sealed class Link(Member member, Access added, Access removed)
{
    /// <summary>Its offsets are from the start of the object or element.</summary>
    public readonly Member Member = member;

    public bool CanBeGrouped => Member.Layout is { Kind: TypeKind.Object } or { Kind: TypeKind.Array, Rank: 1 };

    public Access AccessWithin(Access holder) => holder & ~removed | added;
}

/// <summary>
/// A class or an element type as flat lists of fields, so that many values can be copied a field at a time.
/// </summary>
internal sealed class Shape
{
    /// <summary>Bytes that are the same on both sides.</summary>
    public readonly record struct Run(int Managed, int Offset, int Bytes);

    public readonly Run[] Runs;
    public readonly Link[] Links;
    /// <summary>The fields that the kernel may assign: those with plain layouts, and the others.</summary>
    public readonly Member[] AssignedValues, AssignedLinks;

    /// <summary>For the elements of an array.</summary>
    public Shape(Layout element) : this([new Member("", element, 0, 0) { Assigns = true }], isClass: false)
    {
    }

    public Shape(Member[] members, bool isClass)
    {
        List<Run> runs = [];
        List<Link> links = [];
        List<Member> assigned = [];
        foreach (Member top in members)
            foreach (Member leaf in Leaves(top))
            {
                if (top.Assigns) assigned.Add(leaf);
                if (leaf.Layout.IsPlain && !leaf.Layout.HoldsAddresses && !leaf.IsFollowed)
                {
                    runs.Add(new Run(leaf.Managed, leaf.Offset, leaf.Layout.Size));
                    continue;
                }
                Access added = (leaf.IsFollowed ? Access.Follows : 0) | (isClass ? Access.Upload : 0)
                    | (top.Writes ? Access.Writes : 0);
                bool isField = isClass || top.Layout.Kind == TypeKind.Struct;
                links.Add(new Link(leaf, added, isField ? Access.Follows : 0));
            }
        (Runs, Links) = (Merge(runs), [.. links]);
        AssignedValues = [.. assigned.FindAll(static leaf => leaf.Layout.IsPlain)];
        AssignedLinks = [.. assigned.FindAll(static leaf => !leaf.Layout.IsPlain)];
    }

    /// <summary>Whether a link may lead straight to an object like this one, or through an array.</summary>
    public bool MayLinkTo(object value)
    {
        foreach (Link link in Links)
            if (link.Member.Layout is { Kind: TypeKind.Array, Element.IsPlain: false }
                || link.Member.Layout.Type.IsInstanceOfType(value))
                return true;
        return false;
    }

    static IEnumerable<Member> Leaves(Member member) =>
        member.Layout is { Kind: TypeKind.Struct, IsPlain: false, IsSlice: false }
            ? member.Layout.Members.SelectMany(inner =>
                Leaves(inner with { Managed = member.Managed + inner.Managed, Offset = member.Offset + inner.Offset }))
            : [member];

    static Run[] Merge(List<Run> runs)
    {
        runs.Sort(static (a, b) => a.Offset - b.Offset);
        List<Run> merged = [];
        foreach (Run run in runs)
            if (merged is [.., var last] && last.Managed + last.Bytes == run.Managed
                && last.Offset + last.Bytes == run.Offset)
                merged[^1] = last with { Bytes = last.Bytes + run.Bytes };
            else merged.Add(run);
        return [.. merged];
    }
}
