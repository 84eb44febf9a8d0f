using System.Runtime.CompilerServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

// Plain arrays that have no image in the pack. All of a call's cross in one staged copy each way.
internal sealed unsafe partial class Marshaller
{
    readonly List<Transfer> transfers = [];

    [MethodImpl(Call.Hot)]
    void UploadLargeArrays(byte* block)
    {
        try
        {
            foreach (ref Node node in nodes.All)
            {
                if (node.Kind != NodeKind.LargeArray) continue;
                if (NeedsUpload(node, block)) AddTransfer((Array)node.Value, node);
                // What the kernel skips must not show an earlier call's data.
                else if (IsCopiedBack(node)) gpu!.Stager.Clear(node.Place.Address, node.Bytes);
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

    void AddTransfer(Array array, in Node node)
    {
        if (node.Part is var (from, to))
        {
            var (skipped, bytes) = ((nint)from * node.Element!.Size, (long)(to - from) * node.Element.Size);
            if (bytes > 0) transfers.Add(new Transfer(array, skipped, node.Place.Address + skipped, bytes));
            return;
        }
        bool followsLast = node.Kind == NodeKind.LargeArray && transfers is [.., var last]
            && Pack.Follows(node.Place, last.Device + (nint)last.Bytes);
        transfers.Add(new Transfer(array, 0, node.Place.Address, node.Bytes, followsLast));
    }
}
