using System.Security;
using Hybridizer.Runtime.CUDAImports.Host;

namespace Hybridizer.Runtime.CUDAImports;

/// <summary>Hands out arrays in the block's shared memory: CUDA's <c>__shared__</c>.</summary>
public struct SharedMemoryAllocator<T> where T : struct
{
    /// <summary>
    /// An array that all threads of the block share until the calling method returns. It starts with any content.
    /// Every thread must ask for the same count.
    /// </summary>
    [DynamicSecurityMethod]
    public readonly T[] Allocate(int count) => SharedArrays.Allocate<T>(count);

    /// <inheritdoc cref="Allocate"/>
    [DynamicSecurityMethod]
    public readonly T[] allocate(int count) => SharedArrays.Allocate<T>(count);
}
