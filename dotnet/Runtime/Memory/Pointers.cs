using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports.Host;

/// <summary>What the driver knows of an address that the application gives us.</summary>
internal static unsafe class Pointers
{
    const int MemoryType = 2, DevicePointer = 3, IsManaged = 8, DeviceMemory = 2;

    /// <summary>
    /// The address at which kernels in the current context reach this memory, or 0 if they cannot. On some systems it
    /// differs from the host's for memory that was given to <see cref="cuda.HostRegister(IntPtr, size_t, uint)"/>.
    /// </summary>
    public static IntPtr ForKernels(IntPtr address)
    {
        IntPtr mapped = 0;
        return Knows(cuPointerGetAttribute(&mapped, DevicePointer, address)) ? mapped : 0;
    }

    /// <summary>The bytes from an address to the end of its allocation, or -1 if the driver did not make it.</summary>
    public static long BytesFrom(IntPtr address)
    {
        if (PageLocked.BytesFrom(address) is >= 0 and var locked) return locked;
        IntPtr start;
        long bytes;
        return Knows(cuMemGetAddressRange_v2(&start, &bytes, address)) ? start + bytes - address : -1;
    }

    /// <summary>Whether the host would crash on this address. It never starts the driver.</summary>
    public static bool IsOnlyOnGpu(IntPtr address)
    {
        if (Gpu.AnyInUse is not { } gpu) return false;
        using var scope = gpu.Enter();
        long type = 0, isManaged = 0;
        return cuPointerGetAttribute(&type, MemoryType, address) == 0 && type == DeviceMemory
            && cuPointerGetAttribute(&isManaged, IsManaged, address) == 0 && isManaged == 0;
    }

    // A lost context must not pass for a bad pointer.
    static bool Knows(cudaError_t error)
    {
        if (error != 0 && (ContextLoss.IsFatal(error) || ContextLoss.Explanation != null))
            throw CudaException.From(error, "look up a pointer");
        return error == 0;
    }
}
