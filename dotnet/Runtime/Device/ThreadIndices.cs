namespace Hybridizer.Runtime.CUDAImports;

// A kernel that is called as an ordinary .NET method runs as one block of one thread.

/// <summary>The calling thread's position in its block.</summary>
public static class threadIdx
{
    [IntrinsicConstant("threadIdx.x")]
    public static int x => 0;

    [IntrinsicConstant("threadIdx.y")]
    public static int y => 0;

    [IntrinsicConstant("threadIdx.z")]
    public static int z => 0;
}

/// <summary>The calling thread's block's position in the grid.</summary>
public static class blockIdx
{
    [IntrinsicConstant("blockIdx.x")]
    public static int x => 0;

    [IntrinsicConstant("blockIdx.y")]
    public static int y => 0;

    [IntrinsicConstant("blockIdx.z")]
    public static int z => 0;
}

/// <summary>The size of a block, in threads.</summary>
public static class blockDim
{
    [IntrinsicConstant("blockDim.x")]
    public static int x => 1;

    [IntrinsicConstant("blockDim.y")]
    public static int y => 1;

    [IntrinsicConstant("blockDim.z")]
    public static int z => 1;
}

/// <summary>The size of the grid, in blocks.</summary>
public static class gridDim
{
    [IntrinsicConstant("gridDim.x")]
    public static int x => 1;

    [IntrinsicConstant("gridDim.y")]
    public static int y => 1;

    [IntrinsicConstant("gridDim.z")]
    public static int z => 1;
}
