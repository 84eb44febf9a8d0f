using static Hybridizer.Runtime.CUDAImports.CUDAIntrinsics;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>A whole warp.</summary>
public readonly struct thread_block_tile_32
{
    private static int First => __laneid() & -32;
    private static uint Mask => FullMask;

    public uint size() => 32;
    public uint thread_rank() => (uint)__laneid() % 32;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 32);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 32);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 32);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 32);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_32 _) => new(Mask);
}

/// <summary>An aligned run of 16 lanes of a warp.</summary>
public readonly struct thread_block_tile_16
{
    private static int First => __laneid() & -16;
    private static uint Mask => 0xFFFFu << First;

    public uint size() => 16;
    public uint thread_rank() => (uint)__laneid() % 16;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 16);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 16);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 16);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 16);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_16 _) => new(Mask);
}

/// <summary>An aligned run of 8 lanes of a warp.</summary>
public readonly struct thread_block_tile_8
{
    private static int First => __laneid() & -8;
    private static uint Mask => 0xFFu << First;

    public uint size() => 8;
    public uint thread_rank() => (uint)__laneid() % 8;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 8);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 8);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 8);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 8);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_8 _) => new(Mask);
}

/// <summary>An aligned run of 4 lanes of a warp.</summary>
public readonly struct thread_block_tile_4
{
    private static int First => __laneid() & -4;
    private static uint Mask => 0xFu << First;

    public uint size() => 4;
    public uint thread_rank() => (uint)__laneid() % 4;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 4);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 4);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 4);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 4);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_4 _) => new(Mask);
}

/// <summary>An aligned run of 2 lanes of a warp.</summary>
public readonly struct thread_block_tile_2
{
    private static int First => __laneid() & -2;
    private static uint Mask => 0x3u << First;

    public uint size() => 2;
    public uint thread_rank() => (uint)__laneid() % 2;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 2);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 2);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 2);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 2);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_2 _) => new(Mask);
}

/// <summary>The calling thread, as a tile.</summary>
public readonly struct thread_block_tile_1
{
    private static int First => __laneid() & -1;
    private static uint Mask => 0x1u << First;

    public uint size() => 1;
    public uint thread_rank() => (uint)__laneid() % 1;
    public void sync() => __syncwarp(Mask);
    public T shfl<T>(T v, uint rank) where T : unmanaged => __shfl_sync(Mask, v, (int)rank, 1);
    public T shfl_up<T>(T v, int delta) where T : unmanaged => __shfl_up_sync(Mask, v, delta, 1);
    public T shfl_down<T>(T v, int delta) where T : unmanaged => __shfl_down_sync(Mask, v, delta, 1);
    public T shfl_xor<T>(T v, uint laneMask) where T : unmanaged => __shfl_xor_sync(Mask, v, (int)laneMask, 1);
    public int any(int predicate) => __any_sync(Mask, predicate != 0) ? 1 : 0;
    public int all(int predicate) => __all_sync(Mask, predicate != 0) ? 1 : 0;
    public int ballot(int predicate) => (int)((__ballot_sync(Mask, predicate != 0) & Mask) >> First);
    public static implicit operator thread_group(thread_block_tile_1 _) => new(Mask);
}
