using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// The results in groups and long arrays. Values are stored a field at a time, and only the references that have changed
// take the general way through Read.
internal sealed unsafe partial class Marshaller
{
    const long MinBytesToCompareFirst = 64 << 10;

    /// <summary>
    /// A jagged array counts as written if its rows are, but few kernels change the references. One comparison on
    /// several threads then saves both passes over it.
    /// </summary>
    void SkipUnchangedArrays()
    {
        foreach (ref Node node in nodes.All)
            if (node.Bytes >= MinBytesToCompareFirst && node.Element is { IsPlain: false } && IsCopiedBack(node)
                && Crew.AreEqual(node.Place.Image, node.Place.Image + Pack.ToOriginal(node.Place), node.Bytes))
                node.Access &= ~Access.Returns;
    }

    [MethodImpl(Call.Hot)]
    void ReadGroups()
    {
        GroupTable groups = nodes.Groups;
        if (isStoring)
            Crew.Run(groups.Count, groups.Weight, this, static (self, i) =>
            {
                Group group = self.nodes.Groups[i];
                if (group.IsCopiedBack && group.Place.Image != null)
                    group.StoreValues(self.Pack.ToOriginal(group.Place));
            });
        foreach (Group group in groups.All)
        {
            if (!group.IsCopiedBack || group.Count == 0 || group.Family.Shape is not { } shape) continue;
            (parent, toOriginal) = (group.Family.Leader, Pack.ToOriginal(group.Place));
            if (group.Family.Kind == GroupKind.Objects) ReadLinks(group.ObjectsFrom(0), shape, null);
            else if (HasChanged(group.Place.Image, group.Used))
                for (int i = 0; i < group.Count; i++)
                    ReadElements(group.Members[i], group.Family.Element!, group.ImageOf(i));
        }
    }

    /// <summary>Takes an array whose elements are not plain.</summary>
    [MethodImpl(Call.Hot)]
    void ReadElements(object array, Layout element, byte* image)
    {
        for (long first = 0; first < Unsafe.As<Array>(array).LongLength; first += Items.MaxCount)
        {
            var elements = new Items(ref array, element, first, image);
            if (!HasChanged(elements.Image, elements.Count * element.Size)) continue;
            if (isStoring) elements.StoreValues(element.Shape, toOriginal);
            // The array may be of a more derived type than the kernel declares.
            Type? type = element.Kind == TypeKind.Struct ? null : array.GetType().GetElementType();
            ReadLinks(elements, element.Shape, type);
        }
    }

    [MethodImpl(Call.Hot)]
    void ReadLinks(in Items items, Shape shape, Type? type)
    {
        foreach (Member member in shape.AssignedLinks)
        {
            Layout layout = member.Layout;
            byte* from = items.Image + member.Offset;
            for (nint i = 0; i < items.Count; i++, from += items.Stride)
            {
                if (layout.Size == sizeof(long) && *(long*)from == *(long*)(from + toOriginal)) continue;
                if (!HasChanged(from, layout.Size)) continue;
                field = member.Name;
                Read(layout, type ?? layout.Type, ref items.At(i, member.Managed), from);
            }
        }
    }

    [MethodImpl(Call.Inline)]
    bool HasChanged(byte* image, int bytes) =>
        !new ReadOnlySpan<byte>(image, bytes).SequenceEqual(new ReadOnlySpan<byte>(image + toOriginal, bytes));
}
