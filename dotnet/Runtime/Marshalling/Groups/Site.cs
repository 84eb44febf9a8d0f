using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// A field or an element type through which a call reaches many things, with an open group for each type.
/// </summary>
internal sealed class Site
{
    public Group? First;
    Site? longRows;

    /// <summary>For the rows that are not packed, which may have the same type as those that are.</summary>
    public Site LongRows => longRows ??= new Site();

    public void Clear()
    {
        First = null;
        longRows?.Clear();
    }

    [MethodImpl(Call.Inline)]
    public Group? GroupFor(object value)
    {
        Group? group = First;
        while (group != null && group.Family.Sample.GetType() != value.GetType()) group = group.Next;
        return group;
    }

    /// <summary>Adds a group, in place of a <paramref name="full"/> one if there is one.</summary>
    public void Open(Group group, Group? full)
    {
        ref Group? place = ref First;
        while (place != full) place = ref place!.Next;
        (group.Next, place) = (full?.Next, group);
    }
}
