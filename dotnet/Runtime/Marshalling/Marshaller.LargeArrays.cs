using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Plain arrays that have no image in the pack. All of a call's cross in one staged copy each way.
internal sealed unsafe partial class Marshaller
{
    // To tell its changes, an array takes its size again on the host.
    const long MaxComparedBytes = 256 << 20;

    readonly List<Transfer> transfers = [];
    long comparedBytes;

    /// <summary>
    /// Whether an array is to come back as it would have from the pack, with only its changes stored.
    /// </summary>
    bool IsWorthComparing(long bytes) => bytes <= MaxPackedArrayBytes && HasRoomToCompare(bytes);

    bool HasRoomToCompare(long bytes)
    {
        if (Pack.PackedBytes + comparedBytes >= MaxComparedBytes) return false;
        comparedBytes += bytes;
        return true;
    }

    [MethodImpl(Call.Hot)]
    void UploadLargeArrays(byte* block)
    {
        try
        {
            foreach (ref Node node in nodes.All)
            {
                if (node.Kind != NodeKind.LargeArray) continue;
                if (node.IsCompared && IsCopiedBack(node)) node.Original = Pack.AllocateOnHost(node.Bytes);
                if (node.Original != 0 || NeedsUpload(node, block)) AddTransfer((Array)node.Value, node);
                // What the kernel skips must not show an earlier call's data.
                else if (IsCopiedBack(node)) gpu!.Stager.Clear(node.Place.Address, node.Bytes);
            }
            foreach (Group group in nodes.Groups.All)
            {
                if (group.Family.Kind != GroupKind.LongRows || group.Count == 0) continue;
                if (group.IsCopiedBack && HasRoomToCompare(group.Used))
                    group.Original = Pack.AllocateOnHost(group.Used);
                transfers.Add(Transfer.Of(group));
            }
            gpu!.Stager.Upload(transfers);
        }
        finally
        {
            transfers.Clear();
        }
    }

    bool NeedsUpload(in Node node, byte* block)
    {
        if ((node.Access & Access.Upload) != 0) return true;
        // [Out] gives up the elements that the kernel skips, but not the other fields of those that it sets.
        if ((node.Access & Access.MayOverwrite) == 0) return IsCopiedBack(node) && node.Element!.FieldSizes.Length > 1;
        foreach (Argument argument in kernel.Arguments)
            if ((argument.Access & Access.MayOverwrite) != 0
                && *(IntPtr*)(block + argument.Entry.Offset) == node.Place.Address
                && argument.IsOverwritten(block, kernel.Entry.Size))
                return false;
        return true;
    }

    [MethodImpl(Call.Hot)]
    void DownloadLargeArrays()
    {
        foreach (ref Node node in nodes.All)
            if (node.Place.Image == null && IsCopiedBack(node))
                AddTransfer(node.Value as Array ?? ((ResidentArray)node.Value).HostCopy, node);
        foreach (Group group in nodes.Groups.All)
            if (group is { Family.Kind: GroupKind.LongRows, IsCopiedBack: true, Count: > 0 })
                transfers.Add(Transfer.Of(group));
        if (transfers.Count == 0) return;
        try
        {
            gpu!.Stager.Download(transfers);
        }
        finally
        {
            transfers.Clear();
        }
    }

    [MethodImpl(Call.Hot)]
    void AddTransfer(Array array, in Node node)
    {
        var (skipped, bytes) = ((nint)0, node.Bytes);
        if (node.Part is var (from, to))
            (skipped, bytes) = ((nint)from * node.Element!.Size, (long)(to - from) * node.Element.Size);
        bool followsLast = node is { Kind: NodeKind.LargeArray, Part: null } && transfers is [.., var last]
            && Pack.Follows(node.Place, last.Device + (nint)last.Bytes);
        transfers.Add(new Transfer(array, skipped, node.Place.Address + skipped, bytes, followsLast)
        {
            Original = node.Original,
            Element = node.Original == 0 ? null : node.Element,
        });
    }
}
