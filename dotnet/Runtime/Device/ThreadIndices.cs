using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

// The bodies of the device API serve HybRunner.Managed. A kernel that is called directly runs as one block of one thread.

/// <summary>The calling thread's position in its block.</summary>
public static class threadIdx
{
    [IntrinsicConstant("threadIdx.x")]
    public static int x => GpuThread.Current?.Index.x ?? 0;

    [IntrinsicConstant("threadIdx.y")]
    public static int y => GpuThread.Current?.Index.y ?? 0;

    [IntrinsicConstant("threadIdx.z")]
    public static int z => GpuThread.Current?.Index.z ?? 0;
}

/// <summary>The calling thread's block's position in the grid.</summary>
public static class blockIdx
{
    [IntrinsicConstant("blockIdx.x")]
    public static int x => GpuThread.Current?.Block.Index.x ?? 0;

    [IntrinsicConstant("blockIdx.y")]
    public static int y => GpuThread.Current?.Block.Index.y ?? 0;

    [IntrinsicConstant("blockIdx.z")]
    public static int z => GpuThread.Current?.Block.Index.z ?? 0;
}

/// <summary>The size of a block, in threads.</summary>
public static class blockDim
{
    [IntrinsicConstant("blockDim.x")]
    public static int x => GpuThread.Current?.Block.Grid.Threads.x ?? 1;

    [IntrinsicConstant("blockDim.y")]
    public static int y => GpuThread.Current?.Block.Grid.Threads.y ?? 1;

    [IntrinsicConstant("blockDim.z")]
    public static int z => GpuThread.Current?.Block.Grid.Threads.z ?? 1;
}

/// <summary>The size of the grid, in blocks.</summary>
public static class gridDim
{
    [IntrinsicConstant("gridDim.x")]
    public static int x => GpuThread.Current?.Block.Grid.Blocks.x ?? 1;

    [IntrinsicConstant("gridDim.y")]
    public static int y => GpuThread.Current?.Block.Grid.Blocks.y ?? 1;

    [IntrinsicConstant("gridDim.z")]
    public static int z => GpuThread.Current?.Block.Grid.Blocks.z ?? 1;
}
