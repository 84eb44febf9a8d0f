using System.Numerics;
using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// Pooled memory, at <see cref="Address"/> for kernels and, unless that is null, at <see cref="Host"/> for us.
/// </summary>
internal sealed unsafe class Block(Pool pool, IntPtr address, IntPtr host, long bytes)
{
    public readonly Pool Pool = pool;
    public readonly IntPtr Address = address;
    public readonly byte* Host = (byte*)host;
    public readonly long Bytes = bytes;

    public void Return() => Pool.Return(this);
}

/// <summary>Keeps idle blocks for reuse, up to a bound, and frees the oldest first.</summary>
internal abstract class Pool(long maxIdleBytes)
{
    const int MaxIdleBlocks = 4096;

    readonly List<Block> idle = [];
    long idleBytes;
    /// <summary>The least that has been idle since <see cref="TrimUnused"/>.</summary>
    long unusedBytes;

    protected abstract Block Allocate(long bytes);

    protected abstract void Free(Block block);

    /// <summary>Told the idle bytes each time that they grow, under the pool's lock.</summary>
    protected virtual void NoteIdle(long bytes)
    {
    }

    public Block Rent(long bytes)
    {
        bytes = SizeClass(bytes);
        lock (idle)
            for (int i = idle.Count - 1; i >= 0; i--)
                if (idle[i].Bytes == bytes) return Take(i);
        return Allocate(bytes);
    }

    public void Return(Block block)
    {
        if (block.Bytes > maxIdleBytes)
        {
            Free(block);
            return;
        }
        lock (idle)
        {
            idle.Add(block);
            idleBytes += block.Bytes;
            NoteIdle(idleBytes);
            if (idleBytes <= maxIdleBytes && idle.Count <= MaxIdleBlocks) return;
        }
        Trim(maxIdleBytes);
    }

    public void Trim(long keepBytes = 0)
    {
        while (true)
        {
            Block oldest;
            lock (idle)
            {
                if (idleBytes <= keepBytes && idle.Count <= MaxIdleBlocks) return;
                oldest = Take(0);
            }
            // Freeing device memory waits for the GPU, which must not hold up other threads' calls.
            Free(oldest);
        }
    }

    /// <summary>Frees what no call has needed since the last time, but for <paramref name="keepBytes"/>.</summary>
    protected void TrimUnused(long keepBytes)
    {
        lock (idle) keepBytes = Math.Max(keepBytes, idleBytes - unusedBytes);
        Trim(keepBytes);
        lock (idle) NoteIdle(unusedBytes = idleBytes);
    }

    Block Take(int index)
    {
        Block block = idle[index];
        idle.RemoveAt(index);
        idleBytes -= block.Bytes;
        unusedBytes = Math.Min(unusedBytes, idleBytes);
        return block;
    }

    // Eight classes to each power of two waste at most an eighth.
    public static long SizeClass(long bytes) => Bytes.Align(bytes, Math.Max(256, 1L << BitOperations.Log2((ulong)bytes) >> 3));
}

/// <summary>
/// Ordinary memory, which the CPU flavor's kernels see at the same address. What a large call leaves here goes back to
/// the system a few seconds after its last use.
/// </summary>
internal sealed unsafe class HostPool() : Pool(1L << 30)
{
    const long LastingBytes = 16 << 20;
    const int TrimMilliseconds = 2000;

    public static readonly HostPool Shared = new();

    Timer? trimmer;
    volatile bool willTrim;

    protected override void NoteIdle(long bytes)
    {
        if (bytes <= LastingBytes || willTrim) return;
        willTrim = true;
        if (trimmer == null)
            using (AsyncFlowControl? flow = ExecutionContext.IsFlowSuppressed() ? null : ExecutionContext.SuppressFlow())
                trimmer = new Timer(_ =>
                {
                    willTrim = false;
                    TrimUnused(LastingBytes);
                });
        trimmer.Change(TrimMilliseconds, Timeout.Infinite);
    }

    protected override Block Allocate(long bytes)
    {
        var address = (IntPtr)NativeMemory.AlignedAlloc((nuint)bytes, 256);
        return new Block(this, address, address, bytes);
    }

    protected override void Free(Block block) => NativeMemory.AlignedFree(block.Host);
}

/// <summary>Device memory, with a page-locked mirror on the host if <paramref name="mirrored"/>.</summary>
internal sealed unsafe class GpuPool(Gpu gpu, bool mirrored, long maxIdleBytes) : Pool(maxIdleBytes)
{
    protected override Block Allocate(long bytes)
    {
        IntPtr address = gpu.Allocate(bytes);
        try
        {
            return new Block(this, address, mirrored ? Gpu.AllocatePageLocked(bytes) : 0, bytes);
        }
        catch
        {
            gpu.Free(address);
            throw;
        }
    }

    protected override void Free(Block block) => gpu.Free(block.Address, (IntPtr)block.Host);
}
