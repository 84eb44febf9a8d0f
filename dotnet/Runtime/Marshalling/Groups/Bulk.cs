using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Enough items of one shape for several threads to walk: the elements of a long array, or the objects of many groups
/// that will not grow.
/// </summary>
internal sealed unsafe class Bulk
{
    /// <summary>Fewer items take less time than waking the threads does.</summary>
    public const int MinCount = 32 << 10;

    public readonly Shape Shape;
    public readonly Access Access;
    /// <summary>The array's node, or the groups' leader.</summary>
    public readonly int Holder;
    /// <summary>How many <see cref="Items"/> it has.</summary>
    public readonly int Count;

    readonly List<Group>? groups;
    readonly Layout element = null!;
    readonly byte* image;
    object array = null!;

    public Bulk(int index, in Node node)
    {
        (array, element, Shape, Access, Holder) = (node.Value, node.Element!, node.Element!.Shape, node.Access, index);
        image = node.Place.Image;
        Count = (int)((((Array)array).LongLength + Items.MaxCount - 1) / Items.MaxCount);
    }

    public Bulk(List<Group> groups)
    {
        Family family = groups[0].Family;
        (this.groups, Shape, Access, Holder, Count) =
            (groups, family.Shape!, family.Access, family.Leader, groups.Count);
    }

    /// <summary>Roughly the memory that a pass touches.</summary>
    public long Weight => 128L * Items.MaxCount * Count;

    public Items this[int index]
    {
        [MethodImpl(Call.Inline)]
        get => groups?[index] is { } group
            ? group.ObjectsFrom(0)
            : new Items(ref array, element, (long)index * Items.MaxCount, image);
    }

    /// <summary>Readies some images for their links.</summary>
    public void Prepare(int index)
    {
        Items items = this[index];
        items.ClearImages();
        if (groups != null) groups[index].WriteValues();
        else items.WriteValues(Shape);
    }
}
