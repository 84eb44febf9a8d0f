using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The objects that a walk has been to: a hash set while they are few, and then an <see cref="ObjectMap"/>.
/// </summary>
internal sealed class VisitedSet
{
    const int MaxHashed = 256;

    readonly HashSet<object> first = new(ReferenceEqualityComparer.Instance);
    ObjectMap? map;
    bool isMapped;
    int staleWalks;

    [MethodImpl(Call.Inline)]
    public bool Add(object value)
    {
        if (!isMapped) return AddToFirst(value);
        ref int slot = ref map!.SlotOf(value);
        bool isNew = slot == 0;
        slot = 1;
        return isNew;
    }

    bool AddToFirst(object value)
    {
        bool isNew = first.Add(value);
        if (first.Count < MaxHashed) return isNew;
        (map ??= new ObjectMap()).Open(staleWalks);
        foreach (object earlier in first) map.SlotOf(earlier) = 1;
        isMapped = true;
        return isNew;
    }

    /// <summary>
    /// Empties the set. False means that one object may have been taken for another, so the walk must be repeated.
    /// </summary>
    public bool TryEndWalk()
    {
        first.Clear();
        if (!isMapped) return true;
        staleWalks = map!.MayBeStale ? staleWalks + 1 : 0;
        map.Close();
        isMapped = false;
        return staleWalks == 0;
    }
}
