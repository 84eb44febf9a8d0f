using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// A long array of structs that the kernel only reads needs no image. The stager's threads convert its elements straight
// into their upload buffers, which saves two passes over memory and overlaps the third with the bus. It happens during
// the walk, into memory that only this call has, so the walk can still be repeated.
internal sealed unsafe partial class Marshaller
{
    const long MinStreamedBytes = 4 << 20;
    /// <summary>So little stays in the first cache for all its fields, and is converted while the next is fetched.</summary>
    const int SliceBytes = 2560;

    bool CanStream(Array array, Layout element, Access access) =>
        gpu != null && capture == null && Crew.IsLarge && (access & Access.CopyBack) != Access.CopyBack
        && array.LongLength >= Bulk.MinCount && array.LongLength * element.Size >= MinStreamedBytes
        && element is { Kind: TypeKind.Struct, IsPlain: false, Size: <= Transfer.MaxGroupBytes / Items.MaxCount }
        && Array.TrueForAll(element.Shape.Links, static link => link.Member.Layout.Kind is TypeKind.Object or TypeKind.Opaque);

    /// <summary>Has the array's whole image written, since something needs it after all.</summary>
    void StopStreaming(int index)
    {
        ref Node node = ref nodes[index];
        if (!node.IsStreamed) return;
        node.IsStreamed = false;
        Pack.UseImage(node.Place, node.Bytes);
        unwritten.Push(index);
    }

    /// <summary>
    /// Uploads all but the first <see cref="Items"/>, whose image is written. Gives false if some reference needs the
    /// calling thread, and then the whole image has to be written after all.
    /// </summary>
    bool TryStream(Bulk bulk, in Node node)
    {
        int itemsBytes = Items.MaxCount * node.Element!.Size;
        long sent = Stream(bulk, node, itemsBytes);
        if (sent < node.Bytes)
        {
            foreach (Link link in bulk.Shape.Links)
                if (link.CanBeGrouped) GroupNewOnThreads(bulk, (int)(sent / itemsBytes), link);
            sent = Stream(bulk, node, sent);
        }
        Pack.UseImage(node.Place, sent == node.Bytes ? itemsBytes : node.Bytes);
        return sent == node.Bytes;
    }

    /// <summary>Gives how far it has come when it meets an object that has no address yet, or the end.</summary>
    long Stream(Bulk bulk, Node node, long from)
    {
        Link[] links = bulk.Shape.Links;
        long[] firstHandles = Array.ConvertAll(links, link => link.CanBeGrouped ? 0 : AddColumn(node, link.Member));
        int itemsBytes = Items.MaxCount * node.Element!.Size;
        return from + gpu!.Stager.Upload(node.Place.Address + (nint)from, node.Bytes - from, itemsBytes, (offset, buffer) =>
            TryConvert(bulk, (int)((from + offset) / itemsBytes), buffer, firstHandles));
    }

    [MethodImpl(Call.Hot)]
    bool TryConvert(Bulk bulk, int index, byte* buffer, long[] firstHandles)
    {
        Items all = bulk[index].WithImage(buffer);
        Link[] links = bulk.Shape.Links;
        var recent = new RecentObjects();
        for (int first = 0, step = Math.Max(SliceBytes / (int)all.Stride, 8); first < all.Count; first += step)
        {
            Items items = all.Slice(first, Math.Min(step, all.Count - first));
            long position = (long)index * Items.MaxCount + first;
            items.Prefetch(2 * SliceBytes);
            items.ClearImages();
            items.WriteValues(bulk.Shape);
            for (int i = 0; i < links.Length; i++)
                if (!links[i].CanBeGrouped) WriteHandles(items, links[i].Member, firstHandles[i] + position);
                else if (!TryPointAtKnown(items, links[i], bulk.Access, ref recent)) return false;
        }
        return true;
    }
}
