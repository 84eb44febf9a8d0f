using System.Runtime.InteropServices;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>
/// What an arena grows into unless <see cref="HybRunner.ArenaBytes"/> limits it. Where the system allows, a reserve
/// is only addresses, and gets memory as a kernel touches it.
/// </summary>
internal abstract class Reserves(long bytes, int maxIdle) : Pool(maxIdle * NominalBytes)
{
    /// <summary>What a reserve counts for among pooled and busy blocks, since it is seldom touched.</summary>
    const long NominalBytes = 256;
    const long LeastBytes = 64L << 20;

    long bytes = bytes;

    /// <summary>
    /// Gives a launch a reserve, if there is room, which lasts as long as the pack's other memory. The stream is as for
    /// <see cref="Pack.RentForStream"/>.
    /// </summary>
    public static void Lend(Pack pack, IntPtr stream, ref Launch launch)
    {
        Reserves pool = pack.Gpu?.Reserves ?? HostReserves.Shared;
        Block block = stream == 0 ? pool.Rent(NominalBytes) : pack.Gpu!.RentForStream(pool, NominalBytes, stream);
        pack.Blocks.Add(block);
        // The size only shrinks, so every block has this much.
        (launch.Reserve, launch.ReserveBytes) = (block.Address, block.Address == 0 ? 0 : Volatile.Read(ref pool.bytes));
    }

    /// <summary>Gives 0 if there is no room.</summary>
    protected abstract IntPtr TryAllocate(long bytes);

    protected sealed override Block Allocate(long nominal)
    {
        lock (this)
        {
            IntPtr address;
            while ((address = TryAllocate(bytes)) == 0 && bytes / 2 >= LeastBytes) bytes /= 2;
            return new Block(this, address, 0, nominal);
        }
    }
}

/// <summary>Freed after each call, which gives back whatever the kernel has touched.</summary>
internal sealed unsafe class HostReserves()
    : Reserves(GC.GetGCMemoryInfo().TotalAvailableMemoryBytes / Share, maxIdle: 0)
{
    public static readonly HostReserves Shared = new();

    // Windows counts memory against its limit before it is touched.
    static int Share => OperatingSystem.IsWindows() ? 8 : 2;

    protected override IntPtr TryAllocate(long bytes)
    {
        try
        {
            return (IntPtr)NativeMemory.AlignedAlloc((nuint)bytes, 256);
        }
        catch (OutOfMemoryException)
        {
            return 0;
        }
    }

    protected override void Free(Block block) => NativeMemory.AlignedFree((void*)block.Address);
}

/// <summary>Managed memory of the GPU's size, if that pages on demand, or else an eighth as much plain.</summary>
internal sealed class GpuReserves(Gpu gpu, long deviceBytes, bool pagesOnDemand)
    : Reserves(pagesOnDemand ? deviceBytes : deviceBytes / 8, maxIdle: pagesOnDemand ? 4 : 1)
{
    protected override IntPtr TryAllocate(long bytes)
    {
        const uint attachGlobal = 1;
        using var mode = Driver.IgnoreCaptures();
        cudaError_t error = pagesOnDemand
            ? Driver.cuMemAllocManaged(out IntPtr address, bytes, attachGlobal)
            : Driver.cuMemAlloc_v2(out address, bytes);
        return error == 0 ? address : 0;
    }

    protected override void Free(Block block)
    {
        if (block.Address != 0) gpu.Free(block.Address);
    }
}
