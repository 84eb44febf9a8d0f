using System.Runtime.InteropServices;
using Hybridizer.Runtime.CUDAImports;

namespace Bench;

interface IBuffer : IDisposable
{
    /// <summary>What to pass to hand-written CUDA.</summary>
    nint Pointer { get; }

    /// <summary>What to pass for an entry point's array parameter.</summary>
    dynamic Array { get; }

    /// <summary>The ordinary array that uploads start from.</summary>
    Array Host { get; }

    void Upload(Array values);

    Array Download();
}

/// <summary>An array that generated and hand-written kernels share. On a GPU it is resident, so no launch copies it.</summary>
sealed unsafe class Buffer<T> : IBuffer where T : unmanaged
{
    readonly ResidentArrayGeneric<T>? resident;
    readonly nint device;
    GCHandle pin;

    public Buffer(int count, bool onGpu)
    {
        Host = new T[count];
        if (!onGpu) return;
        resident = new ResidentArrayGeneric<T>(count);
        device = resident.DevicePointer;
        // This class does the copying, so the runtime must take the device's content to be the newer.
        resident.Status = ResidentArrayStatus.HostNeedsRefresh;
    }

    public T[] Host { get; }

    Array IBuffer.Host => Host;

    public nint Pointer
    {
        get
        {
            if (resident is not null) return device;
            if (!pin.IsAllocated) pin = GCHandle.Alloc(Host, GCHandleType.Pinned);
            return pin.AddrOfPinnedObject();
        }
    }

    public dynamic Array => resident ?? (object)Host;

    long Bytes => (long)Host.Length * sizeof(T);

    public void Upload()
    {
        if (resident is null) return;
        fixed (T* host = Host) Gpu.Check(cuda.Memcpy(device, (nint)host, Bytes, cudaMemcpyKind.cudaMemcpyHostToDevice));
    }

    public void Upload(Array values)
    {
        values.CopyTo(Host, 0);
        Upload();
    }

    Array IBuffer.Download() => Download();

    public T[] Download()
    {
        if (resident is null) return Host;
        fixed (T* host = Host) Gpu.Check(cuda.Memcpy((nint)host, device, Bytes, cudaMemcpyKind.cudaMemcpyDeviceToHost));
        return Host;
    }

    public void Zero() => Fill(0);

    /// <summary>Makes every element NaN, -1 or 255, so that one that a kernel misses is wrong.</summary>
    public void Poison() => Fill(0xFF);

    public void Dispose()
    {
        resident?.Dispose();
        if (pin.IsAllocated) pin.Free();
    }

    void Fill(byte value)
    {
        if (resident is null) MemoryMarshal.AsBytes(Host.AsSpan()).Fill(value);
        else Gpu.Check(cuda.Memset(device, value, Bytes));
    }
}
