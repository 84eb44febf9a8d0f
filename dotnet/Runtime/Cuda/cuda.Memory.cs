using Hybridizer.Runtime.CUDAImports.Host;
using static Hybridizer.Runtime.CUDAImports.Host.Driver;

namespace Hybridizer.Runtime.CUDAImports;

// Addresses are unified, so the driver knows a copy's direction and `kind` is not needed.
public static unsafe partial class cuda
{
    public static cudaError_t Malloc(out IntPtr dev, size_t size)
    {
        dev = 0;
        if (!Enter()) return lastError;
        return size == 0 ? 0 : Note(Gpu.Get(currentDevice).TryAllocate(out dev, (long)size));
    }

    public static cudaError_t MallocManaged(
        out IntPtr dev, size_t size, cudaMemAttach flags = cudaMemAttach.cudaMemAttachGlobal)
    {
        dev = 0;
        if (!Enter()) return lastError;
        return size == 0 ? 0 : Note(cuMemAllocManaged(out dev, size, (uint)flags));
    }

    public static cudaError_t MallocPitch(out IntPtr devptr, out size_t pitch, size_t width, size_t height)
    {
        (devptr, pitch) = (0, 0);
        if (!Enter()) return lastError;
        return width == 0 || height == 0 ? 0 : Note(cuMemAllocPitch_v2(out devptr, out pitch, width, height, 16));
    }

    public static cudaError_t Free(IntPtr dev) => Enter() ? dev == 0 ? 0 : Note(cuMemFree_v2(dev)) : lastError;

    public static cudaError_t MallocHost(out IntPtr ptr, size_t size) => HostAlloc(out ptr, size, 0);

    public static cudaError_t HostAlloc(out IntPtr ptr, size_t size, cudaHostAllocFlags flags)
    {
        ptr = 0;
        if (!Enter()) return lastError;
        if (size == 0) return 0;
        if (Note(cuMemHostAlloc(out ptr, size, (uint)flags)) != 0) return lastError;
        PageLocked.Add(ptr, (long)size, currentDevice);
        return 0;
    }

    public static cudaError_t FreeHost(IntPtr ptr)
    {
        PageLocked.Remove(ptr);
        return Enter() ? ptr == 0 ? 0 : Note(cuMemFreeHost(ptr)) : lastError;
    }

    /// <summary>Page-locks host memory. An array inside it is then copied with no staging.</summary>
    public static cudaError_t HostRegister(IntPtr ptr, size_t size, uint flags)
    {
        if (!Enter() || Note(cuMemHostRegister_v2(ptr, size, flags)) != 0) return lastError;
        PageLocked.Add(ptr, (long)size, currentDevice);
        return 0;
    }

    public static cudaError_t HostUnregister(IntPtr ptr)
    {
        PageLocked.Remove(ptr);
        return Enter() ? Note(cuMemHostUnregister(ptr)) : lastError;
    }

    public static cudaError_t HostGetDevicePointer(out IntPtr pdev, IntPtr phost, cudaGetDevicePointerFlags flags = 0)
    {
        pdev = 0;
        return Enter() ? Note(cuMemHostGetDevicePointer_v2(out pdev, phost, (uint)flags)) : lastError;
    }

    /// <summary>
    /// An ordinary zeroed array that stays page-locked until it is collected, so that launches copy it at the speed of
    /// the bus. With no GPU, or if the driver cannot lock it, it is only an array.
    /// </summary>
    public static T[] AllocatePinnedArray<T>(int length) where T : unmanaged => PageLocked.NewArray<T>(length);

    public static cudaError_t MemGetInfo(out size_t free, out size_t total)
    {
        (free, total) = (0, 0);
        return Enter() ? Note(cuMemGetInfo_v2(out free, out total)) : lastError;
    }

    public static cudaError_t MemPrefetchAsync(
        IntPtr devptr, size_t count, int dstDevice, cudaStream_t stream = default) =>
        Enter() ? Note(cuMemPrefetchAsync(devptr, count, dstDevice, stream)) : lastError;

    public static cudaError_t Memcpy(IntPtr dest, IntPtr src, size_t size, cudaMemcpyKind kind)
    {
        using var write = new PointerWrite(dest, 0);
        return Begin(write) ? Waited(cuMemcpy(dest, src, size)) : lastError;
    }

    public static cudaError_t MemcpyAsync(
        IntPtr dest, IntPtr src, size_t size, cudaMemcpyKind kind, cudaStream_t stream)
    {
        using var write = new PointerWrite(dest, stream);
        return Begin(write) ? Note(cuMemcpyAsync(dest, src, size, stream)) : lastError;
    }

    public static cudaError_t MemcpyPeer(IntPtr dest, int dstDevice, IntPtr src, int srcDevice, size_t count) =>
        Memcpy(dest, src, count, cudaMemcpyKind.cudaMemcpyDeviceToDevice);

    public static cudaError_t MemcpyPeerAsync(
        IntPtr dest, int dstDevice, IntPtr src, int srcDevice, size_t count, cudaStream_t stream) =>
        MemcpyAsync(dest, src, count, cudaMemcpyKind.cudaMemcpyDeviceToDevice, stream);

    public static cudaError_t Memcpy2D(
        IntPtr dest, size_t dpitch, IntPtr src, size_t spitch, size_t width, size_t height, cudaMemcpyKind kind)
    {
        var copy = new Copy2D(dest, dpitch, src, spitch, width, height);
        using var write = new PointerWrite(dest, 0);
        return Begin(write) ? Waited(cuMemcpy2DUnaligned_v2(&copy)) : lastError;
    }

    public static cudaError_t Memcpy2DAsync(
        IntPtr dest, size_t dpitch, IntPtr src, size_t spitch, size_t width, size_t height, cudaMemcpyKind kind,
        cudaStream_t stream)
    {
        var copy = new Copy2D(dest, dpitch, src, spitch, width, height);
        using var write = new PointerWrite(dest, stream);
        return Begin(write) ? Note(cuMemcpy2DAsync_v2(&copy, stream)) : lastError;
    }

    public static cudaError_t Memset(IntPtr devPtr, int value, size_t count)
    {
        using var write = new PointerWrite(devPtr, 0);
        return Begin(write) ? Note(cuMemsetD8_v2(devPtr, (byte)value, count)) : lastError;
    }

    public static cudaError_t MemsetAsync(IntPtr devPtr, int value, size_t count, cudaStream_t stream)
    {
        using var write = new PointerWrite(devPtr, stream);
        return Begin(write) ? Note(cuMemsetD8Async(devPtr, (byte)value, count, stream)) : lastError;
    }

    static bool Begin(in PointerWrite write) => Enter() && Note(write.Prepare()) == 0;
}
