using System.Numerics;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// The device memory that a plan takes. It is the call's, and so goes back to the pool when the call has ended.
/// </summary>
internal sealed unsafe class Scratch
{
    const int Alignment = 256;
    /// <summary>Buffers up to this size are cut from chunks, which grow from the first size to the second.</summary>
    const long Small = 256 << 10, FirstChunk = 64 << 10, LargestChunk = 16 << 20;
    /// <summary>More than any GPU has, and little enough to be rounded up.</summary>
    const long Absurd = 1L << 48;

    /// <summary>As it lies in the frame. The pointers that the plan still needs follow it.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public readonly struct Request
    {
        public readonly long Site, Bytes;
        public readonly bool IsZeroed;
    }

    /// <summary>
    /// It can hold <c>Room</c> bytes, of which <c>Counted</c> count towards a limit. A small one has no block.
    /// </summary>
    readonly record struct Buffer(long Site, IntPtr Address, long Room, long Counted, Block? Block);

    /// <summary>Those that their site may use again.</summary>
    readonly List<Buffer> buffers = [];
    Pack memory = null!;
    IntPtr stream;
    bool isCaptured;
    long? limit;
    long counted, chunkUsed;
    Block? chunk;

    public void Start(Pack memory, IntPtr stream, bool isCaptured, long? limit)
    {
        (this.memory, this.stream, this.isCaptured, this.limit) = (memory, stream, isCaptured, limit);
        (counted, chunk) = (0, null);
        buffers.Clear();
    }

    static bool IsIdle(in Buffer buffer, Request* request, int livePointers)
    {
        if (buffer.Site != request->Site) return false;
        foreach (IntPtr pointer in new ReadOnlySpan<IntPtr>(request + 1, livePointers))
            if ((ulong)(pointer - buffer.Address) <= (ulong)buffer.Room) return false;
        return true;
    }

    /// <summary>A buffer that can serve again, or 0.</summary>
    public IntPtr FindIdle(Request* request, int livePointers)
    {
        foreach (Buffer buffer in buffers)
            if ((ulong)request->Bytes <= (ulong)buffer.Room && IsIdle(buffer, request, livePointers))
                return buffer.Address;
        return 0;
    }

    /// <summary>Whether a new buffer that turns out not to be needed would do no harm.</summary>
    public bool IsCheap(Request* request) => limit == null && request->Bytes < Small;

    /// <summary>
    /// Whether <see cref="DropIdle"/> would free memory. A graph that is being captured needs all of it.
    /// </summary>
    public bool WouldFree(Request* request, int livePointers)
    {
        foreach (Buffer buffer in buffers)
            if (!isCaptured && buffer.Block != null && IsIdle(buffer, request, livePointers)) return true;
        return false;
    }

    /// <summary>Gives up the buffers that a site has outgrown.</summary>
    public void DropIdle(Request* request, int livePointers)
    {
        for (int i = buffers.Count - 1; i >= 0; i--)
        {
            if (!IsIdle(buffers[i], request, livePointers)) continue;
            if (!isCaptured && buffers[i].Block is { } block && memory.Blocks.Remove(block)) block.Return();
            counted -= buffers[i].Counted;
            buffers.RemoveAt(i);
        }
    }

    /// <summary>0 if there is no room.</summary>
    public IntPtr Allocate(Request* request)
    {
        long bytes = request->Bytes;
        if (bytes < 0 || bytes > Absurd || bytes > limit - counted) return 0;
        // One byte more, so that a pointer to the end is in no other buffer. A row may grow from turn to turn.
        long size = Bytes.Align(bytes + 1, Alignment);
        if (size <= Small && request->Site >= 0) size = (long)BitOperations.RoundUpToPowerOf2((ulong)size);
        Block? own = size > Small ? TryRent(size) : null;
        IntPtr address = size > Small ? own?.Address ?? 0 : CutFromChunk(size);
        if (address == 0) return 0;
        counted += bytes;
        long room = limit != null ? bytes : (own?.Bytes ?? size) - 1;
        if (request->Site >= 0) buffers.Add(new Buffer(request->Site, address, room, bytes, own));
        return address;
    }

    IntPtr CutFromChunk(long size)
    {
        if (chunk == null || chunkUsed + size > chunk.Bytes)
        {
            long usual = chunk == null ? FirstChunk : Math.Min(4 * chunk.Bytes, LargestChunk);
            if (TryRent(Math.Max(size, usual)) is not { } next) return 0;
            (chunk, chunkUsed) = (next, 0);
        }
        chunkUsed += size;
        return chunk.Address + (nint)(chunkUsed - size);
    }

    Block? TryRent(long bytes)
    {
        try
        {
            return memory.RentForStream(bytes, isCaptured ? 0 : stream);
        }
        catch (CudaException error) when (error.Error == cudaError_t.cudaErrorMemoryAllocation)
        {
            return null;
        }
    }
}
