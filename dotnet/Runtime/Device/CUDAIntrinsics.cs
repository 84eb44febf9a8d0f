namespace Hybridizer.Runtime.CUDAImports;

/// <summary>CUDA's device functions, under their own names. On the CLR they act as in a block of one thread.</summary>
public static partial class CUDAIntrinsics
{
    /// <summary>Waits for every thread of the block that has not ended.</summary>
    [IntrinsicFunction("__syncthreads")]
    public static void __syncthreads() { }
}

/// <summary>The block barrier, under a .NET name.</summary>
public static class ThreadFunctions
{
    /// <inheritdoc cref="CUDAIntrinsics.__syncthreads"/>
    [IntrinsicFunction("__syncthreads")]
    public static void SyncThreads() { }
}
