using System.Runtime.CompilerServices;
using System.Security;
using Hybridizer.Runtime.CUDAImports.Host;
using static Hybridizer.Runtime.CUDAImports.CUDAIntrinsics;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's cooperative groups: sets of threads that can number themselves and wait for each other.</summary>
public static class cooperative_groups
{
    public static thread_group this_thread() => new(1u << __laneid());
    public static thread_block this_thread_block() => default;
    public static grid_group this_grid() => default;

    /// <summary>The lanes that happen to make this call together.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)] // the CPU flavor tells groups apart by the place of the call
    [DynamicSecurityMethod]
    public static coalesced_group coalesced_threads() => new(__activemask());

    public static void sync(thread_group group) => group.sync();
    public static void sync(thread_block group) => group.sync();
    public static void sync(grid_group group) => group.sync();

    /// <summary>Splits a group into runs of <paramref name="tilesz"/> threads, a power of two up to 32.</summary>
    public static thread_group tiled_partition(thread_block parent, uint tilesz) =>
        new(FullMask >> (int)(32 - tilesz) << (__laneid() & -(int)tilesz));

    public static thread_group tiled_partition(thread_group parent, uint tilesz) =>
        parent.IsBlock ? tiled_partition(this_thread_block(), tilesz) : tiled_partition(parent.Lanes, tilesz);

    public static coalesced_group tiled_partition(coalesced_group parent, uint tilesz) => parent.Tile(tilesz);

    public static thread_block_tile_32 tile_partition_32(thread_block group) => default;
    public static thread_block_tile_16 tile_partition_16(thread_block group) => default;
    public static thread_block_tile_8 tile_partition_8(thread_block group) => default;
    public static thread_block_tile_4 tile_partition_4(thread_block group) => default;
    public static thread_block_tile_2 tile_partition_2(thread_block group) => default;
    public static thread_block_tile_1 tile_partition_1(thread_block group) => default;
}

/// <summary>A block, or some lanes of a warp.</summary>
public readonly struct thread_group
{
    private readonly uint mask;

    internal thread_group(uint mask) => this.mask = mask;

    internal bool IsBlock => mask == 0;
    internal coalesced_group Lanes => new(mask);

    public uint size() => IsBlock ? thread_block.Size() : Lanes.size();
    public uint thread_rank() => IsBlock ? thread_block.Rank() : Lanes.thread_rank();

    public void sync()
    {
        if (IsBlock) __syncthreads();
        else __syncwarp(mask);
    }
}

/// <summary>The calling thread's block.</summary>
public readonly struct thread_block
{
    public uint size() => Size();
    public uint thread_rank() => Rank();
    public void sync() => __syncthreads();
    public dim3 group_index() => new(blockIdx.x, blockIdx.y, blockIdx.z);
    public dim3 thread_index() => new(threadIdx.x, threadIdx.y, threadIdx.z);
    public dim3 group_dim() => new(blockDim.x, blockDim.y, blockDim.z);
    public static implicit operator thread_group(thread_block _) => default;

    // Natives, because a kernel that reads a y index in C# is taken to want a two-dimensional launch.
    [IntrinsicFunction("hyb::block_size")]
    internal static uint Size() => (uint)(GpuThread.Current?.Block.Grid.ThreadsPerBlock ?? 1);

    [IntrinsicFunction("hyb::block_rank")]
    internal static uint Rank() => (uint)(GpuThread.Current?.Rank ?? 0);
}

/// <summary>All threads of the launch.</summary>
public readonly struct grid_group
{
    public uint size() => Size();
    public uint thread_rank() => Rank();
    public dim3 group_dim() => new(gridDim.x, gridDim.y, gridDim.z);

    /// <summary>Always true: a kernel that calls <see cref="sync"/> is launched so that it can.</summary>
    public bool is_valid() => true;

    /// <summary>
    /// Waits for every thread of the grid that has not ended. All blocks must fit on the GPU at once.
    /// </summary>
    public void sync() => Sync();

    [IntrinsicFunction("hyb::grid_size")]
    private static uint Size() => (uint)(GpuThread.Current?.Block.Grid.ThreadCount ?? 1);

    [IntrinsicFunction("hyb::grid_rank")]
    private static uint Rank() => (uint)(GpuThread.Current?.RankInGrid ?? 0);

    [IntrinsicFunction("hyb::grid_sync")]
    private static void Sync() => Synchronization.SyncGrid();
}

/// <summary>Any set of lanes of one warp, ranked in the order of the lanes.</summary>
public readonly struct coalesced_group
{
    private readonly uint mask;

    internal coalesced_group(uint mask) => this.mask = mask;

    public uint size() => (uint)__popc(mask);
    public uint thread_rank() => (uint)__popc(mask & (1u << __laneid()) - 1);
    public void sync() => __syncwarp(mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(mask, v, __ffs((int)From(rank)) - 1);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => shfl(v, RankOrOwn(thread_rank() - (uint)delta));
    public T shfl_down<T>(T v, int delta) where T : unmanaged => shfl(v, RankOrOwn(thread_rank() + (uint)delta));
    public int any(int predicate) => __any_sync(mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(mask, predicate != 0) ? 1 : 0;
    public static implicit operator thread_group(coalesced_group group) => new(group.mask);

    /// <summary>A bit for each rank that passes a value other than 0.</summary>
    public int ballot(int predicate)
    {
        int ranks = 0;
        for (uint lanes = __ballot_sync(mask, predicate != 0) & mask; lanes != 0; lanes &= lanes - 1)
            ranks |= 1 << __popc(mask & ~lanes & lanes - 1);
        return ranks;
    }

    internal coalesced_group Tile(uint count)
    {
        uint first = thread_rank() / count * count;
        return new(From(first) & ~From(first + count));
    }

    private uint RankOrOwn(uint rank) => rank < size() ? rank : thread_rank();

    /// <summary>The lanes of this rank and above.</summary>
    private uint From(uint rank)
    {
        if (mask == FullMask) return rank < 32 ? FullMask << (int)rank : 0;
        uint lanes = mask;
        for (; rank > 0 && lanes != 0; rank--) lanes &= lanes - 1;
        return lanes;
    }
}
